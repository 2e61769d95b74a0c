"""Results with the shape of a Dask array. A scan carries to each chunk the accumulators of those
before it, and a map those of its whole slices."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from nd4numba.core.call import Aligned, Call, Operands
from nd4numba.core.over.base import EachElement
from nd4numba.core.partial import Kernels
from nd4numba.kernels.plans import groups, partials, segments
from nd4numba.kernels.plans.engine import Bound, Inputs
from nd4numba.kernels.plans.partials import Partial
from nd4numba.kernels.runtime import threads
from nd4numba.shape import Shape, slice_length

from .chunks import block_key, chunk_grid, chunked, in_memory, meta_of, taken_in

_JOINED_AT_ONCE = 8


def can_carry(call: Call, has_labels: bool) -> bool:
    """Not without a reducer, nor for lazy labels, of which any number of groups may come."""
    assert isinstance(call.over, EachElement)
    return not call.spec.is_order_statistic and (call.over.size > 0 or not has_labels)


class _Carry(NamedTuple):
    kernels: Kernels
    total: Partial  # of the chunks so far


class _Chunk(NamedTuple):
    call: Call
    over: EachElement  # the call's, which knows the chunk's place
    operands: Operands
    kernels: Kernels

    def carried(self) -> tuple[Bound, Inputs, Shape]:
        """The op whose accumulators are handed on, its inputs in their order, and the axes."""
        operands, shape, axes = self.call.align(self.operands)
        inputs = self.over.taken(self.call.inputs(operands, shape), axes)
        op = self.kernels.ops[0].specialized(masked=inputs.masked)
        return self.over.carried(op), inputs, axes

    def nothing_before(self) -> Partial:
        op, inputs, axes = self.carried()
        return partials.identities(op, groups.full_shape(inputs.shape, axes, self.over.size or 1))


@dataclasses.dataclass
class _Scanner:
    call: Call
    declared: Kernels
    length: int  # of a whole slice

    def _opened(self, carry: _Carry | None, start: int, blocks: Any) -> _Chunk:
        """The chunk's elements come after ``start`` others."""
        assert isinstance(self.call.over, EachElement)
        place = (start, self.length) if self.call.spec.reducer.indexed else (0, 0)
        over = dataclasses.replace(self.call.over, place=place)
        call = self.call._replace(over=over)
        operands = taken_in(call.caller, list(self.declared.read), blocks)
        kernels = self.declared.for_chunk([call], operands)
        if carry is not None:
            kernels.require_like(carry.kernels, call.caller)
        for name, block in operands.items():
            if name in call.spec.inputs and block.dtype.newbyteorder("=") != kernels.read[name]:
                operands[name] = block.astype(kernels.read[name])
        return _Chunk(call, over, operands, kernels)

    def carry(self, before: _Carry | None, start: int, *blocks: Any) -> _Carry:
        chunk = self._opened(before, start, blocks)
        op, inputs, axes = chunk.carried()
        total = threads.alone(segments.total, op, inputs, axes, chunk.over.size)
        return _Carry(chunk.kernels, partials.combine(op, before.total, total) if before else total)

    def joined(self, carries: Sequence[_Carry]) -> _Carry:
        kernels = carries[0].kernels
        for carry in carries:
            carry.kernels.require_like(kernels, self.call.caller)
        combine = functools.partial(partials.combine, kernels.ops[0])
        return _Carry(kernels, functools.reduce(combine, (carry.total for carry in carries)))

    def chunk(self, carry: _Carry | None, start: int, *blocks: Any) -> Any:
        chunk = self._opened(carry, start, blocks)
        total = carry.total if carry else chunk.nothing_before()
        return in_memory(chunk.call, chunk.operands, total.arrays())[0]

    def assembled(self, name: str, layer: dict[Any, Any], parts: Sequence[Any]) -> Any:
        grid, graph = chunk_grid(parts), HighLevelGraph.from_collections(name, layer, parts)
        masks = parts if self.call.over.masks_results else ()
        return da.Array(graph, name, grid, meta=meta_of(len(grid), self.declared.results[0], masks))


def scan(call: Call, aligned: Aligned) -> Any:
    (operands, shape, axes), declared = aligned, Kernels.declared([call], aligned.operands)
    parts = chunked(call.caller, list(operands.values()), len(shape), True, axes)
    grid, scanner = chunk_grid(parts), _Scanner(call, declared, slice_length(shape, axes))
    name, layer = f"{call.spec.name}-{tokenize(scanner, parts)}", dict[Any, Any]()
    way = -1 if getattr(call.over, "reverse", False) else 1
    sizes = grid[axes[0]][::way] if axes else ()
    starts = list(itertools.accumulate(sizes, initial=0))[:-1][::way]
    for block in np.ndindex(*map(len, grid)):
        keys, carry = [block_key(x, block) for x in parts], None
        start = starts[block[axes[0]]] * slice_length(shape, axes[1:]) if axes else 0
        if axes and 0 <= (previous := block[axes[0]] - way) < len(sizes):
            carry = (f"carry-{name}", *block[: axes[0]], previous, *block[axes[0] + 1 :])
        layer[(f"carry-{name}", *block)] = (scanner.carry, carry, start, *keys)
        layer[(name, *block)] = (scanner.chunk, carry, start, *keys)
    return scanner.assembled(name, layer, parts)


def mapped(call: Call, aligned: Aligned) -> Any:
    (operands, shape, axes), declared = aligned, Kernels.declared([call], aligned.operands)
    parts = chunked(call.caller, list(operands.values()), len(shape), True)
    grid, scanner = chunk_grid(parts), _Scanner(call, declared, slice_length(shape, axes))
    name, layer = f"{call.spec.name}-{tokenize(scanner, parts)}", dict[Any, Any]()
    starts = list(itertools.accumulate(grid[axes[0]] if axes else (), initial=0))
    shares = collections.defaultdict(list)  # the keys of the chunks' totals, by their slices
    for block in np.ndindex(*map(len, grid)):
        keys, start = [block_key(x, block) for x in parts], starts[block[axes[0]] if axes else 0]
        total = (f"total-{name}", *(0 if a in axes else n for a, n in enumerate(block)))
        shares[total].append(own := (f"share-{name}", *block))
        layer[own] = (scanner.carry, None, start, *keys)
        layer[(name, *block)] = (scanner.chunk, total, start, *keys)
    for total, keys in shares.items():
        while len(keys) > _JOINED_AT_ONCE:
            runs = [keys[n : n + _JOINED_AT_ONCE] for n in range(0, len(keys), _JOINED_AT_ONCE)]
            keys = [(f"join-{name}", len(layer) + number) for number in range(len(runs))]
            layer |= {key: (scanner.joined, run) for key, run in zip(keys, runs, strict=True)}
        layer[total] = (scanner.joined, keys)
    return scanner.assembled(name, layer, parts)
