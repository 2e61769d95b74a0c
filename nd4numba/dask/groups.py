"""Groups of Dask arrays.

The result has a chunk for each *range* of groups, which reads only the chunks that hold some of
them. A partial result has only the groups that its chunks hold. So the work grows with the data,
whether the labels come in runs, as in a resample, or come round again, as in a climatology.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.core.call import Aligned, Call, leading
from nd4numba.core.labels import grouping_of, labels_of
from nd4numba.core.over.groups import Groups, spread
from nd4numba.core.partial import Kernels, PartialResult
from nd4numba.kernels.plans import groups
from nd4numba.kernels.plans.grouping import Grouping
from nd4numba.kernels.runtime import threads
from nd4numba.shape import Shape, along

from . import joined, merge
from .chunks import (
    assembled,
    block_key,
    chunk_grid,
    chunked,
    in_memory,
    ordered_axes,
    outputs_of,
    taken_in,
)

_MOST_READS = 4  # of a chunk, on average, by the ranges that it holds groups of
_JOINED_AT_ONCE = 4


class Range(NamedTuple):
    first: int
    end: int
    holders: list[Shape]  # chunks, by their numbers along the reduced axes


def _label_chunks(labels: Array, grid: Sequence[Shape]) -> dict[Shape, Array]:
    cuts = [itertools.pairwise(itertools.accumulate(sizes, initial=0)) for sizes in grid]
    spans = itertools.product(*(list(itertools.starmap(slice, cut)) for cut in cuts))
    return {
        block: labels[span] for block, span in zip(np.ndindex(*map(len, grid)), spans, strict=True)
    }


def ranges(labels: Any, grid: Sequence[Shape], size: int) -> list[Range]:
    """They are cut where the set of chunks that hold a group changes, as far as that pays."""
    blocks = list(np.ndindex(*map(len, grid)))
    if arrays.is_chunked(labels):
        return [Range(0, size, blocks)]
    held = [groups.present(Grouping(chunk, size)) for chunk in _label_chunks(labels, grid).values()]
    group, holder = np.concatenate(held), np.repeat(np.arange(len(held)), list(map(len, held)))
    # Groups whose holders differ are all but sure to have different sums of their random marks.
    present, numbers = np.unique(group, return_inverse=True)
    sums = np.bincount(numbers, np.random.default_rng(0).random(len(held))[holder])
    cuts = present[1:][sums[1:] != sums[:-1]]
    while True:
        within = cuts.searchsorted(group, "right")
        reads = np.flatnonzero(np.diff(holder * (len(cuts) + 1) + within, prepend=-1))
        if len(reads) <= len(held) * min(_MOST_READS, 1 + 0.75 * (len(cuts) - 1)) or not len(cuts):
            break
        cuts = cuts[1::2]
    made = [Range(*ends, []) for ends in itertools.pairwise([0, *cuts.tolist(), size])]
    for number, block in zip(within[reads].tolist(), holder[reads].tolist(), strict=True):
        made[number].holders.append(blocks[block])
    return [one if one.holders else one._replace(holders=blocks[:1]) for one in made]


def _size(call: Call) -> int:
    assert isinstance(call.over, Groups)
    return call.over.size


def _with_labels(call: Call, aligned: Aligned, by: Any, ordered: Shape = ()) -> list[Any]:
    """The operands, and then the labels, with an axis for each of theirs."""
    operands, shape, axes = aligned
    index = along(axes, len(shape))
    if arrays.is_chunked(by):
        return chunked(call.caller, [*operands.values(), by[index]], len(shape), True, ordered)
    parts = chunked(call.caller, list(operands.values()), len(shape), True, ordered)
    labels = np.maximum(by.labels, -1 if by.labels.dtype.kind == "i" else 0)
    labels = labels.astype(np.min_scalar_type(-_size(call) - 1))[index]
    chunks = [sizes if axis in axes else (1,) for axis, sizes in enumerate(chunk_grid(parts))]
    return [*parts, da.from_array(labels, tuple(chunks))]


def _grouping(call: Call, labels: Any, size: int) -> Grouping:
    """From a chunk of the labels, which has every axis of the input."""
    shape = [labels.shape[axis] for axis in call.axes(labels.ndim)]
    return grouping_of(call.caller, labels_of(call.caller, labels).reshape(shape), size)


def _for(call: Call, size: int, shape: Shape) -> Call:
    """The same call, for another number of groups and other labels."""
    assert isinstance(call.over, Groups)
    return call._replace(over=dataclasses.replace(call.over, size=size, labels_shape=shape))


def _result_chunks(grid: Sequence[Shape], axes: Shape, made: Sequence[Range]) -> tuple[Shape, ...]:
    reduced = dict.fromkeys(axes, (1,)) | {axes[0]: tuple(one.end - one.first for one in made)}
    return tuple(reduced.get(axis, sizes) for axis, sizes in enumerate(grid))


@dataclasses.dataclass
class _Held:
    """A partial result of some ``groups`` of a range, and then of an empty one."""

    partial: PartialResult
    groups: Array  # counted from the range's first
    has_labels: Array  # for each of them, and for the empty one
    axis: int
    first: int
    size: int  # of the range

    @property
    def present(self) -> Array:
        return self.groups[self.has_labels[:-1]]

    def of(self, groups: Array) -> _Held:
        """For more groups, of which the new ones are empty."""
        if len(groups) == len(self.groups):
            return self
        places = np.full(len(groups) + 1, len(self.groups))
        places[groups.searchsorted(self.groups)] = np.arange(len(self.groups))
        partial = self.partial.mapped(lambda array: array.take(places, self.axis))
        return dataclasses.replace(
            self, partial=partial, groups=groups, has_labels=self.has_labels[places]
        )

    def result(self, call: Call, number: int) -> Any:
        def expand(compact: Array) -> Array:
            shape = (*compact.shape[: self.axis], self.size, *compact.shape[self.axis + 1 :])
            spread(compact, self.groups, whole := np.empty(shape, compact.dtype), self.axis)
            return whole

        return self.partial.result(_for(call, self.size, ()), number, self, expand)


@dataclasses.dataclass
class _Reducers:
    calls: Sequence[Call]
    declared: Kernels
    grid: tuple[Shape, ...]
    size: int

    def chunk(self, block_id: Shape, first: int, end: int, *blocks: Any) -> _Held:
        grouping = _grouping(self.calls[0], blocks[-1], self.size)
        present = groups.present(grouping)
        held = present = present[slice(*present.searchsorted([first, end]))]
        if end - first == self.size <= 2 * len(present):  # then the labels can stay as they are
            held = np.arange(self.size)
        has_labels = np.zeros(len(held) + 1, bool)
        has_labels[slice(-1) if held is present else present] = True
        calls = tuple([_for(call, len(held) + 1, grouping.labels.shape) for call in self.calls])
        by, axis = grouping.among(held), calls[0].axes(len(block_id))[0]
        partial = merge.partial_result(calls, self.declared, blocks[:-1], self.grid, block_id, by)
        return _Held(partial, held - first, has_labels, axis, first, end - first)

    def join(self, *parts: _Held) -> _Held:
        total, *others = parts
        for other in others:
            is_alike = np.array_equal(total.groups, other.groups)
            union = total.groups if is_alike else np.union1d(total.groups, other.groups)
            a, b = total.of(union), other.of(union)
            partial = a.partial.joined(b.partial, self.calls[0].caller)
            total = dataclasses.replace(a, partial=partial, has_labels=a.has_labels | b.has_labels)
        return total


def reducers(calls: Sequence[Call], aligned: Aligned, by: Any) -> list[Any]:
    (operands, _, axes), lead = aligned, leading(calls)
    declared = Kernels.declared(calls, operands)
    parts = _with_labels(lead, aligned, by, ordered_axes(calls, axes))
    grid, size = chunk_grid(parts), _size(lead)
    made = ranges(getattr(by, "labels", by), [grid[axis] for axis in axes], size)
    steps, chunks = _Reducers(calls, declared, grid, size), _result_chunks(grid, axes, made)
    name, layer = f"{lead.spec.name}-{tokenize(steps, parts)}", dict[Any, Any]()
    for block in np.ndindex(*map(len, chunks)):
        (first, end, holders), tasks = made[block[axes[0]]], list[Any]()
        for holder in holders:
            source = tuple(holder[axes.index(a)] if a in axes else n for a, n in enumerate(block))
            task = functools.partial(threads.alone, steps.chunk, source, first, end)
            tasks.append((task, *(block_key(x, source) for x in parts)))
        while len(tasks) > 1:
            keys = [(f"partial-{name}", len(layer) + number) for number in range(len(tasks))]
            layer.update(zip(keys, tasks, strict=True))
            starts = range(0, len(keys), _JOINED_AT_ONCE)
            tasks = [(steps.join, *keys[start : start + _JOINED_AT_ONCE]) for start in starts]
        layer[(name, *block)] = tasks[0]
    return assembled(name, layer, chunks, merge.finalized(calls, declared), parts)


def _of_range(call: Call, names: Sequence[str], size: int, wanted: range, *blocks: Any) -> Any:
    labels = threads.alone(_grouping, call, blocks[-1], size).labels
    if len(wanted) < size:
        labels = np.where(labels < wanted.stop, labels.astype(np.int64) - wanted.start, -1)
    call, by = _for(call, len(wanted), labels.shape), Grouping(labels, len(wanted), wanted.start)
    return tuple(in_memory(call, taken_in(call.caller, names, blocks[:-1]), by))


def statistic(call: Call, aligned: Aligned, by: Any) -> list[Any]:
    """Each range joins its rows of its holders. If those would be too many, slices are joined."""
    (operands, shape, axes), labels = aligned, getattr(by, "labels", by)
    parts = joined.in_whole_slices(call.caller, _with_labels(call, aligned, by), axes[1:])
    grid, size = [chunk_grid(parts)[axis] for axis in axes], _size(call)
    made, pieces, is_too_large = ranges(labels, grid, size), [], True
    if len(made) > 1:
        chunks = _label_chunks(labels, grid)
        pieces = [[(block[0], _rows(chunks[block], one)) for block in one.holders] for one in made]
        share = max(sum(rows.stop - rows.start for _, rows in some) for some in pieces) / max(
            grid[0]
        )
        chunk_bytes = math.prod(parts[0].chunksize) * parts[0].itemsize
        is_too_large = share > 2 and share * chunk_bytes > joined.JOINED_BYTES
    if is_too_large:
        parts = joined.in_whole_slices(call.caller, parts, axes)
        made, pieces = [Range(0, size, [])], [[(0, slice(0, shape[axes[0]]))]]
    task = functools.partial(_of_range, call, list(operands), size)
    tasks = [functools.partial(task, range(one.first, one.end)) for one in made]
    outputs, cut = outputs_of(call, operands), _result_chunks(chunk_grid(parts), axes, made)
    return joined.from_pieces(outputs, parts, axes[0], cut, list(zip(tasks, pieces, strict=True)))


def _rows(labels: Array, wanted: Range) -> slice:
    """From the first that has a group of the range to the last."""
    is_wanted = (labels >= wanted.first) & (labels < wanted.end)
    rows = np.flatnonzero(is_wanted.reshape(len(labels), -1).any(1)).tolist()
    return slice(rows[0], rows[-1] + 1)
