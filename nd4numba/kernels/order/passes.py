"""Kernels that each make one threaded pass over a slice too large to gather.

``plans/huge.py`` chooses the passes. Each one's accumulator is also its result.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

import numpy as np

from ..compiler.intrinsics import atomic_add, call, local, pointer, record_at
from ..compiler.numba_internals import helper, inlined
from ..records import BATCH, FIRST_BLOCK, Record, record
from .gathering import compact, compact_positions, results_of, run_of
from .records import POOL, RUN, SPREAD, TALLY
from .selection import read, write
from .weighted import is_skipped

# How many keys lie below a window, at its ends and inside it; and how many count, and are NaN.
WINDOW = record("below", "at_low", "inside", "at_high", "size", "missing")
# Each bucket's size, ends and weight; and how many keys count, and are NaN.
BUCKETS = 1 << 15
TABLE = record(
    *((name, np.int64, BUCKETS) for name in ("sizes", "least", "most")),
    ("weights", np.float64, BUCKETS),
    *("size", "missing"),
)

_WINDOW_BYTES, _POOL_BYTES = WINDOW.itemsize, POOL.itemsize


@inlined
def _begin(request: Record, accumulators: int, flags: int) -> None:
    for word in range(request.words if flags & FIRST_BLOCK else 0):
        pointer(accumulators, np.int64)[word] = 0


@helper
def _pour(request: Record, pool: Record, keys: int, count: int) -> int:
    """Add keys to a pool that all workers share, and return where they start. Their order there
    changes no result."""
    start = atomic_add(pool.size, count) if count else 0
    for index in range(count if start + count <= pool.room else 0):
        key = read(request, keys + index * request.key_size)
        write(request, pool.keys + (start + index) * request.key_size, key)
    return start


def collect_windows(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    """Pool the keys inside some windows. Those at the ends may be many, and are only counted.

    This pass can take several slices, which then lie along one axis.
    """
    first = cursor.loops[0].position if plan.kept_loops else 0
    tally, keys = local(TALLY), scratch + request.keys
    for entry in range(cursor.block[BATCH]):
        accumulator = accumulators + entry * request.stride
        pool = record_at(request.pools + (first + entry) * _POOL_BYTES, POOL)
        _begin(request, accumulator, flags)
        low_infinities = infinities = 0
        if request.is_finite:
            compact(plan, cursor, request, entry, request.low, request.high, keys, tally)
            low_infinities, infinities = tally.below, tally.valid - tally.missing - tally.kept
        for number in range(pool.windows):
            window = record_at(accumulator + number * _WINDOW_BYTES, WINDOW)
            low, high = pool.bounds[2 * number], pool.bounds[2 * number + 1]
            compact(plan, cursor, request, entry, low, high, keys, tally)
            window.below += tally.below - low_infinities
            window.size += tally.valid - tally.missing - infinities
            window.missing += tally.missing
            _share_out(request, pool, window, low, high, tally, scratch)


@inlined
def _share_out(
    request: Record, pool: Record, window: Record, low: int, high: int, tally: Record, scratch: int
) -> None:
    """The keys that have been compacted for a window."""
    keys, count, spare = scratch + request.keys, tally.kept, scratch + request.spare
    if low < high and count:
        call(request.partition, keys, count, low, spare, tally)
    window.at_low += tally.kept
    keys, count = keys + tally.kept * request.key_size, count - tally.kept
    if count:
        call(request.partition, keys, count, high - 1, spare, tally)
        window.inside += tally.kept
        window.at_high += count - tally.kept
        _pour(request, pool, keys, tally.kept)


def combine_windows(
    a: int, b: int, capacity: int, first: int, left: int, right: int, count: int, paired: int,
    request: Record,
) -> None:  # fmt: skip
    for word in range(first * request.words, (first + count) * request.words):
        pointer(a, np.int64)[word] += pointer(b, np.int64)[word]


@inlined
def _widen(table: Record, number: int, least: int, most: int) -> None:
    if least < table.least[number]:
        table.least[number] = least
    if most > table.most[number]:
        table.most[number] = most


def count_buckets(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    """Count the keys by their leading bits. A key of weight 0 is left out."""
    _begin(request, accumulators, flags)
    table, sizes = record_at(accumulators, TABLE), pointer(accumulators, np.int64)
    for number in range(BUCKETS if flags & FIRST_BLOCK else 0):
        table.least[number], table.most[number] = request.missing, ~request.missing
    size, low, high, tally = request.key_size, request.low, request.high, local(TALLY)
    keys, positions = scratch + request.keys, scratch + request.positions
    weights = pointer(run_of(plan, cursor, 1, 0), np.float64)
    numbers = pointer(scratch + request.spare, np.uint32)
    if request.weighting:
        compact_positions(plan, cursor, request, 0, low, high, keys, positions, 0, RUN, tally)
    else:
        compact(plan, cursor, request, 0, low, high, keys, tally)
    table.size += tally.kept
    table.missing += tally.missing
    call(request.buckets, request, keys, tally.kept, scratch + request.spare)
    if not request.finds_ends:
        for index in range(tally.kept):
            sizes[numbers[index]] += 1
        return
    for index in range(tally.kept):
        number, key = numbers[index], read(request, keys + index * size)
        if request.weighting:
            weight = weights[read(request, positions + index * size)]
            table.size -= is_skipped(request, weight)
            if not weight > 0:
                continue
            table.weights[number] += weight * request.scale
        sizes[number] += 1
        _widen(table, number, key, key)


def combine_buckets(
    a: int, b: int, capacity: int, first: int, left: int, right: int, count: int, paired: int,
    request: Record,
) -> None:  # fmt: skip
    table, other = record_at(a, TABLE), record_at(b, TABLE)
    table.size += other.size
    table.missing += other.missing
    for number in range(BUCKETS):
        table.sizes[number] += other.sizes[number]
        table.weights[number] += other.weights[number]
        _widen(table, number, other.least[number], other.most[number])


def collect_buckets(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    """Pool the keys of the buckets that are marked, with any weights that are above 0."""
    _begin(request, accumulators, flags)
    size, keys, tally, kept = request.key_size, scratch + request.keys, local(TALLY), 0
    numbers, marks = pointer(scratch + request.spare, np.uint32), pointer(request.marks, np.uint8)
    low, high, pool = request.low, request.high, record_at(request.pools, POOL)
    positions, weights = (
        scratch + request.positions,
        pointer(run_of(plan, cursor, 1, 0), np.float64),
    )
    if request.weighting:
        compact_positions(plan, cursor, request, 0, low, high, keys, positions, 0, RUN, tally)
    else:
        compact(plan, cursor, request, 0, low, high, keys, tally)
    call(request.buckets, request, keys, tally.kept, scratch + request.spare)
    for index in range(tally.kept):
        is_wanted = marks[numbers[index]] != 0
        write(request, keys + kept * size, read(request, keys + index * size))
        if request.weighting:
            position = read(request, positions + index * size)
            write(request, positions + kept * size, position)
            is_wanted &= weights[position] > 0
        kept += is_wanted
    start = _pour(request, pool, keys, kept)
    for index in range(kept if request.weighting and start + kept <= pool.room else 0):
        weight = weights[read(request, positions + index * size)]
        pointer(pool.weights, np.float64)[start + index] = weight * request.scale


def measure_spread(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    for word in range(request.words if flags & FIRST_BLOCK else 0):
        pointer(accumulators, np.int64)[word] = pointer(request.spread, np.int64)[word]
    keys, tally = scratch + request.keys, local(TALLY)
    compact(plan, cursor, request, 0, request.low, request.high, keys, tally)
    call(request.moments, keys, tally.kept, request.key_size, accumulators)


def combine_spreads(
    a: int, b: int, capacity: int, first: int, left: int, right: int, count: int, paired: int,
    request: Record,
) -> None:  # fmt: skip
    spread, other = record_at(a, SPREAD), record_at(b, SPREAD)
    spread.below += other.below
    spread.count += other.count
    spread.total += other.total
    spread.squares += other.squares
    spread.least = other.least if other.least < spread.least else spread.least
    spread.most = other.most if other.most > spread.most else spread.most


def finalize_pass(accumulators: int, _: int, count: int, request: Record, scratch: int) -> None:
    words = results_of(request, scratch, 0).integers
    for word in range(count * request.words):
        words[word] = pointer(accumulators, np.int64)[word]
