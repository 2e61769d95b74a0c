"""Groups and moving windows of Dask arrays."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from . import arrays, groups, windows
from .arrays import Array
from .call import Aligned, Call, leading
from .dask import Reduction, chunk_grid, chunked, meta_of, taken_in
from .dask_order import in_whole_slices, separated
from .kernels.plans.groups import Grouping
from .kernels.runtime import threads
from .order.route import declared
from .progress import Kernels, Progress
from .shape import Shape

_NAME = "group_reduce"


def _grouping(labels: Any, axes: Shape, size: int) -> Grouping:
    """From a chunk of the labels, which has every axis of the input."""
    own = arrays.operand(_NAME, labels).reshape([labels.shape[axis] for axis in axes])
    own = np.ma.filled(own.astype(np.int64), -1) if np.ma.isMaskedArray(own) else own
    return threads.alone(groups.grouping_of, _NAME, own, size)


class _Counted(NamedTuple):
    progress: Progress
    sizes: Array  # how many labels each group has had


@dataclasses.dataclass
class _Grouped(Reduction):
    size: int
    fill: Any

    def chunk(self, *blocks: Any, block_id: Shape) -> Any:
        grouping = _grouping(blocks[-1], self.axes, self.size)
        progress = self.begun(blocks[:-1], block_id, grouping)
        return _Held(_Counted(progress, threads.alone(getattr, grouping, "sizes")))

    def combine(
        self, parts: Any, axis: Any = None, keepdims: bool = True, computing_meta: bool = False
    ) -> Any:
        if computing_meta:
            return parts
        progress, sizes = zip(*(part.value for part in flatten([parts])), strict=True)
        return _Held(_Counted(super().combine(list(progress)), sum(sizes[1:], sizes[0])))

    def results(self, held: _Held) -> list[Any]:
        progress, has_where = held.value.progress, "where" in self.declared.read
        ending = groups.Ending(held.value, self.axes, self.fill, progress.masked, has_where)
        return [
            threads.alone(ending.finish, call, *progress.raw_result(call, member))
            for member, call in enumerate(self.calls)
        ]


@dataclasses.dataclass
class _Held:
    """Dask would take a tuple apart."""

    value: _Counted


def by_group(
    calls: Sequence[Call], aligned: Aligned, labels: Any, size: int | None, fill: Any
) -> list[list[Any]]:
    found, shape, axes = aligned
    if arrays.is_chunked(labels) and size is None:
        raise ValueError(
            f"{_NAME}: the labels are lazy, so size= must say how many groups there are"
        )
    if not arrays.is_chunked(labels):
        grouping = groups.grouping_of(_NAME, labels, size)
        groups.check_room(_NAME, grouping, (1,) * len(shape), axes)
        size = grouping.size
    assert size is not None
    labels = labels[tuple(slice(None) if axis in axes else None for axis in range(len(shape)))]
    reducers = [call for call in calls if call.order is None]
    in_turn = iter(_merged(reducers, aligned, labels, size, fill) if reducers else ())
    return [
        _of_whole_slices(call, found, labels, size, fill) if call.order else [next(in_turn)]
        for call in calls
    ]


def _result_chunks(grid: Sequence[Shape], axes: Shape, size: int) -> tuple[Shape, ...]:
    reduced = {**dict.fromkeys(axes, (1,)), axes[0]: (size,)}
    return tuple(reduced.get(axis, own) for axis, own in enumerate(grid))


def _merged(
    calls: Sequence[Call], aligned: Aligned, labels: Any, size: int, fill: Any
) -> list[Any]:
    found, shape, axes = windows.own_operands(leading(calls), aligned.found)
    for call in calls:
        groups.check_options(call, "where" in found)
    parts, kernels = (
        chunked(_NAME, [*found.values(), labels], len(shape)),
        Kernels.declared(calls, found),
    )
    reduction = _Grouped(calls, kernels, axes, chunk_grid(parts), size, fill)
    together = reduction.joined(parts).map_blocks(
        reduction.results,
        chunks=_result_chunks(reduction.grid, axes, size),
        meta=meta_of(len(shape), object),
    )
    return separated(together, kernels.results, parts[:-1])


def _group_chunk(call: Call, names: Sequence[str], size: int, fill: Any, *blocks: Any) -> list[Any]:
    found = taken_in(call.caller, names, blocks[:-1])
    grouping = _grouping(blocks[-1], call.axes(blocks[0].ndim), size)
    return threads.alone(groups.reduce, [call], found, grouping, fill)[0]


def _of_whole_slices(
    call: Call, given: Mapping[str, Any], labels: Any, size: int, fill: Any
) -> list[Any]:
    found, shape, axes = aligned = windows.own_operands(call, given)
    parts = in_whole_slices(
        call.caller, chunked(_NAME, [*found.values(), labels], len(shape)), axes
    )
    members = call.order.members
    together = da.map_blocks(
        functools.partial(_group_chunk, call, list(found), size, fill),
        *parts,
        new_axis=list(range(len(members))),
        chunks=(*((n,) for n in members), *_result_chunks(chunk_grid(parts), axes, size)),
        meta=meta_of(len(members) + len(shape), object),
    )
    return separated(together, declared(call, aligned)[1], parts[:-1])


@dataclasses.dataclass
class _Windows:
    call: Call
    names: list[str]
    moving: windows.Moving
    axis: int

    def chunk(self, own: slice, first: int, *operands: Sequence[Any]) -> list[Any]:
        """Each operand comes as pieces, which together start at the position ``first``."""
        joined = [_joined(self.call.caller, pieces, self.axis) for pieces in operands]
        found = taken_in(self.call.caller, self.names, joined)
        results = threads.alone(windows.reduce, self.call, found, self.moving, first)
        index: Any = (..., own, *[slice(None)] * (joined[0].ndim - self.axis - 1))
        return [result[index] for result in results]


def _joined(caller: str, pieces: Sequence[Any], axis: int) -> Any:
    found = [arrays.operand(caller, piece) for piece in pieces]
    join: Any = np.ma.concatenate if arrays.is_masked(found) else np.concatenate
    return found[0] if len(found) == 1 else join(found, axis)


def _rows(block: Any, axis: int, start: int, end: int) -> Any:
    return block[(*[slice(None)] * axis, slice(start, end))]


def by_window(call: Call, given: Mapping[str, Any], moving: windows.Moving) -> list[Any]:
    """Each chunk takes the rows that its windows reach from any of its neighbours."""
    found, shape, (axis,) = aligned = windows.own_operands(call, given)
    parts, dtypes = (
        chunked(call.caller, list(found.values()), len(shape), True),
        moving.dtypes(call, aligned),
    )
    grid, members = chunk_grid(parts), call.order.members if call.order else ()
    step, edges = _Windows(call, list(found), moving, axis), np.cumsum([0, *grid[axis]]).tolist()
    name, layer = f"rolling-{tokenize(step, parts)}", dict[Any, Any]()
    for block in np.ndindex(*map(len, grid)):
        start, end = edges[block[axis] : block[axis] + 2]
        first, last = max(0, start - moving.before), min(edges[-1], end + moving.after)
        reached = range(np.searchsorted(edges, first, "right") - 1, np.searchsorted(edges, last))
        operands = []
        for x in parts:
            own = [min(index, count - 1) for index, count in zip(block, x.numblocks, strict=True)]
            pieces: list[Any] = []
            for number in reached if x.shape[axis] > 1 else ():
                key = (x.name, *own[:axis], number, *own[axis + 1 :])
                pieces.append(
                    (_rows, key, axis, max(0, first - edges[number]), last - edges[number])
                )
            operands.append(pieces or [(x.name, *own)])
        task = functools.partial(step.chunk, slice(start - first, end - first), first)
        layer[(name, *[0] * len(members), *block)] = (task, *operands)
    graph, chunks = (
        HighLevelGraph.from_collections(name, layer, parts),
        (*((n,) for n in members), *grid),
    )
    return separated(da.Array(graph, name, chunks, meta=meta_of(len(chunks), object)), dtypes, ())
