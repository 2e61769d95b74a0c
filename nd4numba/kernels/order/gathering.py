"""Kernels for slices that fit a worker's memory: gather their keys, then take a statistic."""

# mypy: allow-untyped-decorators
from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.intrinsics import address, call, local, pointer, record_at
from ..compiler.numba_internals import inlined
from ..records import BATCH, FIRST_BLOCK, LANES, MASK, REDUCE, Record
from . import statistics
from .records import ROW, ROW_BYTES, SPOILED, SPREAD, TALLY, TILE
from .selection import Replay, Slice, read, unsorted
from .statistics import Results, put_fill, put_nothing


@inlined
def run_of(plan: Record, cursor: Record, slot: int, entry: int) -> int:
    """The address of an operand's elements, for one of the block's slices."""
    return cursor.places[slot].data + entry * plan.slots[slot].batch


@inlined
def compact(
    plan: Record, cursor: Record, request: Record, entry: int, low: int, high: int,
    keys: int, tally: Record,
) -> None:  # fmt: skip
    """Store the keys from ``low`` to ``high`` of one of the block's slices."""
    data, mask = run_of(plan, cursor, 0, entry), run_of(plan, cursor, MASK, entry)
    call(request.compact, data, mask, 0, cursor.block[REDUCE], low, high, 0, keys, 0, 0, tally)


@inlined
def compact_positions(
    plan: Record, cursor: Record, request: Record, entry: int, low: int, high: int,
    keys: int, positions: int, start: int, room: int, tally: Record,
) -> None:  # fmt: skip
    """:func:`compact`, from ``start`` on, with each key's position in the block."""
    data, mask = run_of(plan, cursor, 0, entry), run_of(plan, cursor, MASK, entry)
    function, end, flip = request.compact_positions, cursor.block[REDUCE], request.flip
    call(function, data, mask, start, end, low, high, flip, keys, positions, room, tally)


@inlined
def row_at(request: Record, accumulators: int, entry: int, flags: int) -> Record:
    """The head of a slice's accumulator, which the first block finds empty."""
    head = record_at(accumulators + entry * request.stride, ROW)
    if flags & FIRST_BLOCK:
        head.size, head.missing, head.floor = 0, 0, request.low
    return head


@inlined
def keys_after(head: Record) -> int:
    return address(head) + ROW_BYTES


@inlined
def results_of(request: Record, scratch: int, number: int) -> Results:
    start = scratch + request.results + 8 * number * request.words
    return Results(pointer(start, np.float64), pointer(start, np.int64))


@inlined
def has_elements(request: Record, size: int, missing: int, results: Results) -> bool:
    """Whether a slice has a statistic to take. If not, its results have been written."""
    nans = missing if request.propagates else 0
    if size + nans < request.min_count:
        put_fill(request, results)
    elif size == 0 or nans:
        put_nothing(request, results)
    else:
        return True
    return False


def gather_rows(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    tally = local(TALLY)
    for entry in range(cursor.block[BATCH]):
        head = row_at(request, accumulators, entry, flags)
        keys = keys_after(head)
        end = keys + head.size * request.key_size
        compact(plan, cursor, request, entry, request.low, request.high, end, tally)
        head.size += tally.kept
        head.missing += tally.missing


def _finalizer(statistic: Callable[..., None]) -> Any:
    def finalize(accumulators: int, _: int, count: int, request: Record, scratch: int) -> None:
        qs, spread = pointer(request.q, np.float64), local(SPREAD)
        if not request.in_lanes:
            for entry in range(count):
                head = row_at(request, accumulators, entry, 0)
                keys = keys_after(head)
                results = results_of(request, scratch, entry)
                if has_elements(request, head.size, head.missing, results):
                    row = unsorted(request, keys, head.size, scratch)
                    statistic(request, row, qs, spread, results)
            return

        tile, pitch = record_at(scratch, TILE), LANES * request.key_size
        for first in range(0, tile.slices, LANES):
            bundle = accumulators + first // LANES * request.stride
            call(request.sort_lanes, request, bundle + pitch, tile.filled)
            if first and first + LANES > tile.slices:  # the last bundle overlaps its neighbour
                first = tile.slices - LANES
            for lane in range(LANES if tile.slices > LANES else tile.slices):
                top = bundle + lane * request.key_size
                size, results = read(request, top), results_of(request, scratch, first + lane)
                nans = size // SPOILED
                if has_elements(request, size % SPOILED - nans, nans, results):
                    row = Slice(top + pitch, size, pitch, 0, 0)
                    statistic(request, row, qs, spread, results)

    finalize.__name__ = f"finalize_{statistic.__name__}"
    return finalize


def replay_quantiles(request: Record, size: int, listed: int, is_first: int, words: int) -> None:
    """For a huge slice with more ``q`` than Python could go through."""
    pointer(listed, np.int64)[0] = 0
    results = Results(pointer(words, np.float64), pointer(words, np.int64))
    row, qs = Replay(size, listed, is_first), pointer(request.q, np.float64)
    statistics.quantiles(request, row, qs, local(SPREAD), results)


FINALIZERS = {
    statistic: _finalizer(statistic)
    for statistic in (
        statistics.quantiles,
        statistics.median_abs_deviation,
        statistics.sigma_clipped_stats,
        statistics.mode,
        statistics.nunique,
    )
}
