"""Order statistics by group.

Groups are gathered by an index of their runs, as a reducer's are. But the index of short runs is
larger than the data, and slow to follow. Those groups are first *dealt* into a copy, some at a
time, where each is one run. A group that is too large for a worker is taken as a huge slice.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from nd4numba.shape import reduced_shape

from .. import labels as sorting
from ..compiler import llvm
from ..runtime import threads
from ..runtime.launch import Array
from ..simd.vector import I64
from . import engine, ordering
from .engine import Inputs, Step, Trip
from .grouping import FEW, Grouping
from .work import Ragged

Planner = Callable[..., Step]  # of a trip, and with ``groups`` if it has any

_WORTH_DEALING = 1 << 15  # labels
_SHORT_RUN_BYTES = 256
_DEALT_AT_ONCE = 1 << 15
_BYTES_EACH = 96  # of what counts and indexes a group
_LEAST_ROOM = 8 << 20


def statistic(plan: Planner, trip: Trip) -> Step:
    """The step takes a ``Grouping``."""
    inputs, view = trip.inputs, trip.viewer()
    most, is_tiny = ordering.longest_group(inputs), math.prod(inputs.shape) <= FEW
    row_bytes = math.prod(reduced_shape(inputs.shape, trip.axes, False)) * inputs.data[0].itemsize

    def longest(_: Any, by: Grouping) -> tuple[int, int]:
        """One plan serves any labels of a tiny array."""
        return max(by.labels.size if is_tiny else by.index().longest, 1), by.size

    gathered = engine.by_facts(trip, longest, lambda trip, known: plan(trip, groups=Ragged(*known)))

    def step(given: tuple[Array, ...], grouping: Grouping) -> Any:
        is_many = grouping.labels.size > _WORTH_DEALING
        if is_many and grouping.run_length() * row_bytes < _SHORT_RUN_BYTES:
            return _dealt(plan, _along_last(view(given)), grouping, most)
        if grouping.index().longest <= most:
            return gathered(given, grouping)
        trip = _along_last(view(given))
        huge = np.flatnonzero(grouping.sizes() > most)
        starts, ends = (grouping.places(huge, n) for n in (0, grouping.sizes()[huge] - 1))
        if len(trip.axes) > 1 or (ends - starts >= grouping.sizes()[huge]).any():
            return _dealt(plan, trip, grouping, most)
        return _in_runs(plan, trip, grouping, most)

    return step


def deal_address() -> int:
    return llvm.address_of(sorting.deal, sorting.DEAL)


def _along_last(trip: Trip) -> Trip:
    """With the reduced axes last, and joined into one if every array allows it."""
    count, rank = len(trip.axes), len(trip.inputs.shape)
    last = tuple(range(rank - count, rank))
    inputs = trip.inputs.viewed(lambda array: np.moveaxis(array, trip.axes, last))
    results = [np.moveaxis(one, np.add(trip.axes, 1), np.add(last, 1)) for one in trip.results]
    moving = [axis for axis in last if inputs.shape[axis] > 1] or [rank - 1]
    if any(
        array.strides[outer] != array.strides[inner] * array.shape[inner]
        for array in inputs.arrays()
        for outer, inner in itertools.pairwise(moving)
    ):
        return Trip(inputs, last, results)
    shape = (*inputs.shape[:-count], math.prod(inputs.shape[-count:]))
    joined = inputs.viewed(
        lambda array: as_strided(array, shape, (*array.strides[:-count], array.strides[moving[-1]]))
    )
    return Trip(
        joined, last[:1], [result.squeeze(tuple(range(1 - count, 0))) for result in results]
    )


def _results_of(trip: Trip, first: int, end: int) -> list[Array]:
    return [
        result[(*[slice(None)] * (1 + trip.axes[0]), slice(first, end))] for result in trip.results
    ]


def _alone(plan: Planner, trip: Trip, inputs: Inputs, group: int) -> int:
    part = Trip(inputs, trip.axes, _results_of(trip, group, group + 1))
    return plan(part)(part.arrays(), None)


def _in_runs(plan: Planner, trip: Trip, grouping: Grouping, most: int) -> int:
    """For one reduced axis, along which each group of more than ``most`` elements is one run."""
    sizes = grouping.sizes()
    huge = np.flatnonzero(sizes > most)
    rest = grouping.without(huge) if len(huge) else grouping
    ragged = Ragged(max(rest.index().longest, 1), rest.size)
    fault = plan(trip, groups=ragged)(trip.arrays(), rest)
    for group, start in zip(huge.tolist(), grouping.places(huge, 0).tolist(), strict=True):
        run = (..., slice(start, start + sizes[group]))
        fault |= _alone(plan, trip, trip.inputs.viewed(lambda array, run=run: array[run]), group)  # type: ignore[misc]
    return fault


def _dealt(plan: Planner, trip: Trip, grouping: Grouping, most: int) -> int:
    """Each thread deals a span of the labels. A group's elements keep their order all the same."""
    inputs, labels, fault = trip.inputs, grouping.labels, 0
    parts = min(threads.count(), max(1, labels.size // (8 * max(grouping.size, _DEALT_AT_ONCE))))
    spans = list(itertools.pairwise(labels.size * part // parts for part in range(parts + 1)))
    counts = np.zeros((parts, grouping.size + 1), I64)
    threads.each(lambda part: all(dealt(labels, spans[part], 0, counts[part])), range(parts))

    row_bytes = math.prod(inputs.shape[: trip.axes[0]]) * inputs.data[0].itemsize
    for first, end in _batches(counts[:, :-1].sum(0), row_bytes):
        if end == first:
            others = (labels != first).reshape(inputs.shape[trip.axes[0] :])
            fault |= _alone(plan, trip, inputs._replace(masks=(*inputs.masks, others)), first)
            del others
            continue
        runs = Grouping.of_runs(counts[:, first:end].sum(0))
        results = [
            one.reshape(one.shape[: 2 + trip.axes[0]]) for one in _results_of(trip, first, end)
        ]
        copy = _copied(trip, labels, spans, first, counts[:, first:end])
        fault |= _in_runs(plan, Trip(copy, trip.axes[:1], results), runs, most)
        del copy
    return fault


def _batches(sizes: Array, row_bytes: int) -> Iterator[tuple[int, int]]:
    """Ranges of groups to copy together. An empty one stands for a group that has so much of the
    array that it is read where it lies. The ``sizes`` are overwritten."""
    data_bytes, costs, first = int(sizes.sum()) * row_bytes, sizes, 0
    costs *= row_bytes
    costs += _BYTES_EACH
    np.cumsum(costs, out=costs)
    room = max(data_bytes * 2 // 5, costs.item(-1) // 8, _LEAST_ROOM)
    while first < len(costs):
        end = int(costs.searchsorted(room + (costs.item(first - 1) if first else 0), "right"))
        yield first, end
        first = max(end, first + 1)


def dealt(
    labels: Array, span: tuple[int, int], first: int, places: Array
) -> Iterator[tuple[slice, Array, Array]]:
    """Deal a span of the labels, for the groups from ``first`` on that have ``places``. Yields
    pieces of the span, with the positions in each that move, and where to."""
    flat = labels.reshape(-1) if labels.ndim == 1 or labels.flags.c_contiguous else labels.flat
    moves = np.empty(2 * _DEALT_AT_ONCE + 1, I64)
    for start in range(*span, _DEALT_AT_ONCE):
        piece = slice(start, min(start + _DEALT_AT_ONCE, span[1]))
        count = len(these := np.ascontiguousarray(flat[piece], I64))
        llvm.invoke(deal_address(), these, count, first, len(places) - 1, places, moves)
        yield piece, moves[: moves[2 * count]], moves[count : count + moves[2 * count]]


def _copied(
    trip: Trip, labels: Array, spans: list[tuple[int, int]], first: int, counts: Array
) -> Inputs:
    """The elements of the groups from ``first`` on, of which each span has so many ``counts``."""
    inputs, kept, total = trip.inputs, trip.axes[0], int(counts.sum())
    places = np.zeros((len(spans), counts.shape[1] + 1), I64)
    places[:, :-1] = counts.T.cumsum().reshape(-1, len(spans)).T - counts
    sources, copies = [], []
    for array in inputs.arrays():  # what is broadcast along a kept axis stays so
        compact = array[(*(slice(None if step else 1) for step in array.strides[:kept]), ...)]
        sources.append(np.moveaxis(compact, range(kept), range(-kept, 0)))
        copies.append(np.empty((total, *compact.shape[:kept]), array.dtype))

    def move(part: int) -> None:
        for piece, positions, targets in dealt(labels, spans[part], first, places[part]):
            for source, copy in zip(sources, copies, strict=True):
                if len(trip.axes) == 1:
                    copy[targets] = source[piece].take(positions, 0)
                else:
                    copy[targets] = source[np.unravel_index(piece.start + positions, labels.shape)]

    threads.each(move, range(len(spans)))
    copied = inputs.replaced(np.moveaxis(one, 0, -1) for one in copies)
    return copied._replace(shape=(*inputs.shape[:kept], total))
