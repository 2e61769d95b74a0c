"""Kernels that each make one threaded pass over a slice too large to gather.

``runtime/huge.py`` chooses the passes. Each one's accumulator is a few records, and is its result.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

import numpy as np

from ..compiler.intrinsics import atomic_add, call, local, pointer, record_at
from ..compiler.numba_internals import helper, inlined
from ..records import FIRST_BLOCK, Record, record
from .gathering import results_of, run_of, sift, sift_positions
from .records import RUN, SPREAD, TALLY
from .selection import read, write
from .weighted import checked

# How many keys lie below a window, at its ends and inside it; and how many count, and are NaN.
WINDOW = record("below", "at_low", "inside", "at_high", "size", "missing")
BUCKET = record("size", "least", "most", ("weight", np.float64))
BUCKETS = 1 << 15  # one more record counts the NaNs as its size, and the others as its weight

_WINDOW_BYTES, _BUCKET_BYTES = WINDOW.itemsize, BUCKET.itemsize


@inlined
def _begin(request: Record, accumulators: int, flags: int) -> None:
    for word in range(request.words if flags & FIRST_BLOCK else 0):
        pointer(accumulators, np.int64)[word] = 0


@helper
def _pour(request: Record, keys: int, count: int) -> None:
    """Add keys to the pool that all workers share. Their order there changes no result."""
    start = atomic_add(request.pool_size, count) if count else 0
    for index in range(count if start + count <= request.pool_room else 0):
        key = read(request, keys + index * request.key_size)
        write(request, request.pool + (start + index) * request.key_size, key)


def collect_windows(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    """Pool the keys inside some windows. Those at the ends may be many, and are only counted."""
    _begin(request, accumulators, flags)
    bounds, tally, spare = pointer(request.windows, np.int64), local(TALLY), scratch + request.spare
    low_infinities = infinities = 0
    if request.is_finite:
        sift(plan, cursor, request, 0, request.low, request.high, scratch + request.keys, tally)
        low_infinities, infinities = tally.below, tally.valid - tally.missing - tally.kept
    for number in range(request.window_count):
        window = record_at(accumulators + number * _WINDOW_BYTES, WINDOW)
        low, high, keys = bounds[2 * number], bounds[2 * number + 1], scratch + request.keys
        sift(plan, cursor, request, 0, low, high, keys, tally)
        window.below += tally.below - low_infinities
        window.size += tally.valid - tally.missing - infinities
        window.missing += tally.missing
        count = tally.kept
        if low < high and count:
            call(request.partition, keys, count, low, spare, tally)
        window.at_low += tally.kept
        keys, count = keys + tally.kept * request.key_size, count - tally.kept
        if count:
            call(request.partition, keys, count, high - 1, spare, tally)
            window.inside += tally.kept
            window.at_high += count - tally.kept
            _pour(request, keys, tally.kept)


def combine_windows(
    a: int, b: int, capacity: int, first: int, left: int, right: int, count: int, paired: int,
    request: Record,
) -> None:  # fmt: skip
    for word in range(request.words):
        pointer(a, np.int64)[word] += pointer(b, np.int64)[word]


@inlined
def _bucket_of(key: int, low: int, high: int, shift: int) -> int:
    key = low if key < low else key
    return ((high if key > high else key) >> shift) - (low >> shift)


@inlined
def _add_to(bucket: Record, size: int, least: int, most: int) -> None:
    is_empty = bucket.size == 0
    bucket.least = least if is_empty | (least < bucket.least) else bucket.least
    bucket.most = most if is_empty | (most > bucket.most) else bucket.most
    bucket.size += size


def count_buckets(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    """Count the keys by their leading bits. A key of weight 0 is left out."""
    _begin(request, accumulators, flags)
    size, low, high, tally = request.key_size, request.low, request.high, local(TALLY)
    keys, positions = scratch + request.keys, scratch + request.positions
    first, last, shift = request.bucket_low, request.bucket_high, request.bucket_shift
    weights, is_weighted = pointer(run_of(plan, cursor, 1, 0), np.float64), request.weighting
    if is_weighted:
        sift_positions(plan, cursor, request, 0, low, high, keys, positions, 0, RUN, tally)
    else:
        sift(plan, cursor, request, 0, low, high, keys, tally)
    record_at(accumulators + BUCKETS * _BUCKET_BYTES, BUCKET).size += tally.missing
    record_at(accumulators + BUCKETS * _BUCKET_BYTES, BUCKET).weight += tally.kept
    for index in range(tally.kept):
        key = read(request, keys + index * size)
        bucket = record_at(
            accumulators + _bucket_of(key, first, last, shift) * _BUCKET_BYTES, BUCKET
        )
        if is_weighted:
            weight = checked(request, weights[read(request, positions + index * size)])
            if weight == 0:
                continue
            bucket.weight += weight
        _add_to(bucket, 1, key, key)


def combine_buckets(
    a: int, b: int, capacity: int, first: int, left: int, right: int, count: int, paired: int,
    request: Record,
) -> None:  # fmt: skip
    for offset in range(0, (BUCKETS + 1) * _BUCKET_BYTES, _BUCKET_BYTES):
        own, other = record_at(a + offset, BUCKET), record_at(b + offset, BUCKET)
        own.weight += other.weight
        if other.size:
            _add_to(own, other.size, other.least, other.most)


def collect_buckets(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    """Pool the keys of the buckets that are marked."""
    size, keys, tally = request.key_size, scratch + request.keys, local(TALLY)
    first, last, shift = request.bucket_low, request.bucket_high, request.bucket_shift
    sift(plan, cursor, request, 0, request.low, request.high, keys, tally)
    marks, kept = pointer(request.marks, np.uint8), 0
    for index in range(tally.kept):
        key = read(request, keys + index * size)
        write(request, keys + kept * size, key)
        kept += np.int64(marks[_bucket_of(key, first, last, shift)])
    _begin(request, accumulators, flags)
    _pour(request, keys, kept)


def measure_spread(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    for word in range(request.words if flags & FIRST_BLOCK else 0):
        pointer(accumulators, np.int64)[word] = pointer(request.spread, np.int64)[word]
    keys, tally = scratch + request.keys, local(TALLY)
    sift(plan, cursor, request, 0, request.low, request.high, keys, tally)
    call(request.moments, keys, tally.kept, request.key_size, accumulators)


def combine_spreads(
    a: int, b: int, capacity: int, first: int, left: int, right: int, count: int, paired: int,
    request: Record,
) -> None:  # fmt: skip
    own, other = record_at(a, SPREAD), record_at(b, SPREAD)
    own.below += other.below
    own.count += other.count
    own.total += other.total
    own.squares += other.squares


def finalize_pass(accumulators: int, _: int, count: int, request: Record, scratch: int) -> None:
    words = results_of(request, scratch, 0).integers
    for word in range(request.words):
        words[word] = pointer(accumulators, np.int64)[word]
