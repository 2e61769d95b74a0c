"""Windows and blocks of Dask arrays. Each chunk takes what it reaches from any of its neighbours,
and runs as an array in memory does."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from dask.base import tokenize

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.core.call import Aligned, Call
from nd4numba.core.over.base import Sources
from nd4numba.options.base import Number
from nd4numba.shape import Shape, flat_strides

from .chunks import assembled, block_key, chunk_grid, chunked, in_memory, outputs_of, taken_in

Pieces = list[tuple[int, Any]]  # the number of a chunk along an axis, and an index of its rows

_NONE = Number.of(-1)  # the index of nothing


def _pieces(positions: Array, sizes: Shape) -> Pieces:
    edges = np.cumsum([0, *sizes])
    numbers, pieces = edges.searchsorted(positions, "right") - 1, []
    for run in np.split(positions, np.flatnonzero(np.diff(numbers)) + 1) if len(positions) else ():
        rows = run - edges[number := int(edges.searchsorted(run[0], "right")) - 1]
        is_even = (np.diff(rows) == 1).all()
        pieces.append((number, slice(rows.item(0), rows.item(-1) + 1) if is_even else rows))
    return pieces or [(0, slice(0))]


def _joined(caller: str, chunks: Any, pieces: Sequence[tuple[int, Pieces]], index: Any = ()) -> Any:
    """The ``chunks`` are nested in a list for each of the axes that have ``pieces``."""
    if not pieces:
        chunk = arrays.operand(caller, chunks)
        for axis, rows in index:
            chunk = chunk[(*[slice(None)] * axis, rows)]
        return chunk
    (axis, along), *inner = pieces
    pairs = zip(chunks, along, strict=True)
    parts = [_joined(caller, one, inner, (*index, (axis, rows))) for one, (_, rows) in pairs]
    concatenate: Any = np.ma.concatenate if arrays.is_masked(parts) else np.concatenate
    return parts[0] if len(parts) == 1 else concatenate(parts, axis)


def _keys(x: Any, block: Shape, pieces: Sequence[tuple[int, Pieces]]) -> Any:
    if not pieces:
        return block_key(x, block)
    (axis, along), *inner = pieces
    return [_keys(x, (*block[:axis], number, *block[axis + 1 :]), inner) for number, _ in along]


@dataclasses.dataclass
class _Reach:
    """What one chunk of the result needs along one axis. A run of positions is kept as a range."""

    positions: range | Array
    wanted: slice
    pieces: Pieces

    @classmethod
    def of(cls, sources: Sources, sizes: Shape) -> _Reach:
        positions: Any = sources.positions
        if len(positions) and (np.diff(positions) == 1).all():
            positions = range(positions[0], positions[-1] + 1)
        return cls(positions, sources.wanted, _pieces(sources.positions, sizes))


@dataclasses.dataclass
class _Halo:
    call: Call
    names: list[str]
    shapes: list[Shape]  # of the operands
    strides: Shape  # of an index in the whole array

    def pieces(self, reaches: Mapping[int, _Reach]) -> list[list[tuple[int, Pieces]]]:
        """For each operand. One that is broadcast along an axis stays so."""
        each = [(axis, reach.pieces) for axis, reach in reaches.items()]
        whole = np.broadcast_shapes(*self.shapes)
        return [[one for one in each if shape[one[0]] == whole[one[0]]] for shape in self.shapes]

    def chunk(self, reaches: Mapping[int, _Reach], *chunks: Any) -> tuple[Any, ...]:
        call, caller = self.call._replace(over=self.call.over.of_chunk()), self.call.caller
        blocks = map(functools.partial(_joined, caller), chunks, self.pieces(reaches))
        operands, rank = taken_in(caller, self.names, list(blocks)), len(self.strides)
        wanted = (..., *(reaches[a].wanted if a in reaches else slice(None) for a in range(rank)))
        fill = call.over.fill or call.options.fill
        if call.spec.reducer.indexed and fill:  # which must not be taken for an index
            over = dataclasses.replace(call.over, fill=_NONE) if call.over.fill else call.over  # type: ignore[type-var]
            call = call._replace(over=over).with_fill(call.options.fill and _NONE)
        results = [result[wanted] for result in in_memory(call, operands)]
        if call.spec.reducer.indexed:
            self._place(arrays.data_of(results[0]), reaches, fill)
        return tuple(results)

    def _place(self, indices: Array, reaches: Mapping[int, _Reach], fill: Number | None) -> None:
        """Count them in the whole array."""
        is_index = indices >= 0
        extents = [max(len(reach.positions), 1) for reach in reaches.values()]
        places = np.unravel_index(indices[is_index].astype(np.int64), extents)
        pairs = zip(reaches.items(), places, strict=True)
        indices[is_index] = sum(np.asarray(r.positions)[p] * self.strides[a] for (a, r), p in pairs)
        if fill:
            indices[~is_index] = fill.value


def with_halo(call: Call, aligned: Aligned) -> list[Any]:
    operands, shape, axes = aligned
    parts = chunked(call.caller, list(operands.values()), len(shape), True)
    chunks, reaches = list(chunk_grid(parts)), {}
    for axis in axes:
        spans = itertools.pairwise(itertools.accumulate(chunks[axis], initial=0))
        every = [_Reach.of(call.over.sources(axis, aligned, *span), chunks[axis]) for span in spans]
        reaches[axis] = [one for one in every if one.wanted.stop > one.wanted.start] or every[:1]
        chunks[axis] = tuple(one.wanted.stop - one.wanted.start for one in reaches[axis])
    halo = _Halo(call, list(operands), [x.shape for x in parts], flat_strides(shape, axes))
    name, layer = f"{call.spec.name}-{tokenize(halo, parts)}", dict[Any, Any]()
    for block in np.ndindex(*map(len, chunks)):
        own = {axis: reaches[axis][block[axis]] for axis in axes}
        keys = [_keys(x, block, pieces) for x, pieces in zip(parts, halo.pieces(own), strict=True)]
        layer[(name, *block)] = (functools.partial(halo.chunk, own), *keys)
    return assembled(name, layer, chunks, outputs_of(call, operands), parts)
