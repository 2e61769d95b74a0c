"""Windows within groups.

The elements of some groups are copied side by side, as the slices of a small array whose short
rows are padded with elements that do not count. Any plan for windows then runs on that, and the
results are copied back to where their elements lie.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd4numba.shape import Shape, slabs

from ..records import LANES
from ..runtime.launch import Array
from ..simd.vector import F64, I32, I64
from .engine import Inputs, Step, Trip
from .grouping import Grouping
from .order_groups import dealt

_BATCH = 1 << 16  # elements, that are copied at a time
_SHORTEST_CUT = 1 << 12  # a group of no more elements is never cut into pieces


class _Pieces(NamedTuple):
    """Of groups, by their places in the sorted order. Each has its own, and the halo of those."""

    first: Array
    own_first: Array
    own_end: Array
    end: Array


def _sorted(labels: Array) -> tuple[Array, Array]:
    """For rows of labels: the flat positions of those in a group, by group, row and position; and
    where each group of each row starts among them, and the last ends."""
    span, places = (0, labels.size), np.zeros(Grouping(labels, 0).largest() + 2, I64)
    for _ in dealt(labels, span, 0, places):  # which counts each group's elements
        pass
    edges = np.append(0, places[:-1].cumsum())
    order = np.empty(edges[-1], I32 if labels.size < 2**31 else I64)
    for piece, sources, targets in dealt(labels, span, 0, edges.copy()):
        order[targets] = sources + piece.start
    if len(labels) > 1:
        edges = np.append(edges, 1 + np.flatnonzero(np.diff(order // labels.shape[1])))
    return order, np.unique(edges)


def _batches(edges: Array, reach: tuple[int, int], slices: int) -> Iterator[tuple[_Pieces, int]]:
    """Pieces that fill more than half of one width, and that width."""
    (before, after), sizes = reach, np.diff(edges)
    each = (1 << (max(4 * sum(reach), _SHORTEST_CUT) - 1).bit_length()) - sum(reach)
    counts = (sizes + each - 1) // each
    group = np.repeat(np.arange(len(sizes)), counts)
    first, end = edges[group], edges[group + 1]
    own = first + each * (np.arange(len(group)) - (np.cumsum(counts) - counts)[group])
    first, own_end = np.maximum(first, own - before), np.minimum(end, own + each)
    pieces = _Pieces(first, own, own_end, np.minimum(end, own_end + after))
    bits = np.frexp(pieces.end - pieces.first - 1)[1]
    for exponent in np.unique(bits).tolist():
        alike, most = np.flatnonzero(bits == exponent), max(1, (_BATCH >> exponent) // slices)
        for start in range(0, len(alike), most):
            yield _Pieces(*(field[alike[start : start + most]] for field in pieces)), 1 << exponent


def within_groups(
    trip: Trip, reach: tuple[int, int], plan: Callable[[Trip], Step], fills: Sequence[Any],
    are_indices: Sequence[bool],
) -> Step:  # fmt: skip
    """``plan`` takes a trip with no labels. Where it finds indices it must write float64, with NaN
    for none. Each of the ``fills`` is a scalar of its result's dtype."""
    shape, (axis,), view = trip.inputs.shape, trip.axes, trip.viewer()
    assert trip.inputs.labels is not None
    strides = np.broadcast_to(trip.inputs.labels, shape).strides
    varying = [*(a for a in range(len(shape)) if strides[a] and shape[a] > 1 and a != axis), axis]
    grid = tuple(shape[a] for a in varying)
    reach = min(reach[0], shape[axis] - 1), min(reach[1], shape[axis] - 1)
    ops, plans = [op.specialized(masked=True) for op in trip.ops], dict[Shape, Step]()

    def moved(array: Array) -> Array:
        """With the axes along which the labels vary last."""
        return np.moveaxis(array, [a - len(shape) for a in varying], range(-len(varying), 0))

    def places(flat: Array) -> Any:
        return (..., *np.unravel_index(flat, grid)) if len(grid) > 1 else (..., flat)

    def run(inputs: Inputs, results: list[Array], order: Array, pieces: _Pieces, width: int) -> Any:
        first, own_first, own_end, end = (field[:, None] for field in pieces)
        numbers = first + np.arange(width)
        positions = order[np.minimum(numbers, end - 1)]
        index, is_element = places(positions), numbers < end
        copies = inputs.viewed(lambda array: array[index])
        where = is_element if copies.where is None else is_element & copies.where
        extra = results[0].shape[: -len(shape)]
        dtypes = (F64 if flag else r.dtype for r, flag in zip(results, are_indices, strict=True))
        outs = [np.empty((*extra, *copies.shape), dtype) for dtype in dtypes]
        part = Trip(copies._replace(where=where), (len(copies.shape) - 1,), outs, ops)
        key = tuple(n for array in part.arrays() for n in (*array.shape, *array.strides))
        if fault := (plans.get(key) or plans.setdefault(key, plan(part)))(part.arrays(), None):
            return fault
        is_own = (numbers >= own_first) & (numbers < own_end)
        for result, out, fill, is_index in zip(results, outs, fills, are_indices, strict=True):
            values = out[..., is_own]
            if is_index:
                starts = np.broadcast_to(first, is_own.shape)[is_own]
                chosen = order[starts + np.nan_to_num(values).astype(np.int64)] % shape[axis]
                values = np.where(np.isnan(values), fill, chosen)
            result[places(positions[is_own])] = values
        return None

    def step(arrays: tuple[Array, ...], _: Any) -> Any:
        whole = view(arrays)
        inputs, results = whole.inputs.viewed(moved), list(map(moved, whole.results))
        assert inputs.labels is not None
        labels = inputs.labels[(0,) * (len(shape) - len(grid))].reshape(-1, shape[axis])
        order, edges = _sorted(labels)
        for result, fill in zip(results, fills, strict=True) if len(order) < labels.size else ():
            result[places(np.flatnonzero(labels < 0))] = fill
        if len(plans) > 64:
            plans.clear()
        inputs, alike = inputs._replace(labels=None), inputs.shape[: -len(grid)]
        for pieces, width in _batches(edges, reach, math.prod(alike)):
            for slab in slabs(alike, (), max(LANES, _BATCH // width)):
                cut = operator.itemgetter((..., *slab, *[slice(None)] * len(grid)))
                if fault := run(inputs.viewed(cut), list(map(cut, results)), order, pieces, width):
                    return fault
        return None

    return step
