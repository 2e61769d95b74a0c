"""Histograms: a row's accumulator is its bins.

The edges are keys, so every element is placed by exact comparisons. Few are needed, since a fine
even grid says which bins an element can be in: most of its cells lie within one. For even bins of
floats, vectors find nearly every element's bin with no table.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any

import numpy as np

from ..compiler.intrinsics import call, local, pointer
from ..compiler.numba_internals import inlined
from ..records import BATCH, FIRST_BLOCK, REDUCE, Record
from .gathering import compact, compact_positions, results_of, run_of
from .records import RUN, TALLY
from .selection import read

# A bin of float weights has a second word, for what rounding has lost.
UNWEIGHTED, INTEGER_WEIGHTS, FLOAT_WEIGHTS = range(3)
_AT_ONCE = 4


@inlined
def _bin_of(request: Record, first_bins: Any, number: int, address: int) -> Any:
    """Of the key at ``address``. Its ``number`` is its bin, or the complement of its cell.
    ``first_bins`` has a cell's bin, or the complement of the first of several."""
    if number >= 0:
        return np.int64(number)
    cell = ~number
    first = np.int64(first_bins[cell])
    if first >= 0:
        return first
    first, last = ~first, np.int64(pointer(request.last_bins, np.int32)[cell])
    while first < last:
        middle = (first + last + 1) >> 1
        is_past = read(request, address) >= pointer(request.edges, np.int64)[middle]
        first, last = middle if is_past else first, last if is_past else middle - 1
    return first


@inlined
def _add(sums: Any, place: int, weight: float) -> None:
    before = sums[2 * place]
    total = before + weight
    part = total - before
    sums[2 * place] = total
    sums[2 * place + 1] += (before - (total - part)) + (weight - part)


@inlined
def _count_sure(counts: Any, bins: Any, done: int, end: int) -> int:
    """Go on from ``done``, until some of the next few bins are not sure. Returns where that is."""
    while done + _AT_ONCE <= end:
        a, b, c, d = bins[done], bins[done + 1], bins[done + 2], bins[done + 3]
        if a | b | c | d < 0:
            break
        counts[a] += 1
        counts[b] += 1
        counts[c] += 1
        counts[d] += 1
        done += _AT_ONCE
    return done


def count_bins(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    size, low, high, tally = request.key_size, request.low, request.high, local(TALLY)
    keys, positions = scratch + request.keys, scratch + request.positions
    cells = pointer(scratch + request.spare, np.int32)
    first_bins = pointer(request.first_bins, np.int32)
    for entry in range(cursor.block[BATCH]):
        start, weights = accumulators + entry * request.stride, run_of(plan, cursor, 1, entry)
        counts = pointer(start, np.int64)
        for word in range(request.stride >> 3 if flags & FIRST_BLOCK else 0):
            counts[word] = 0
        if request.weighting == UNWEIGHTED:
            compact(plan, cursor, request, entry, low, high, keys, tally)
        else:
            compact_positions(
                plan, cursor, request, entry, low, high, keys, positions, 0, RUN, tally
            )
        upcoming = run_of(plan, cursor, 0, entry) + cursor.block[REDUCE] * size
        call(request.cells, request, keys, tally.kept, scratch + request.spare, upcoming)

        if request.weighting == UNWEIGHTED:
            done = 0
            while done < tally.kept:
                end = tally.kept
                if request.sure_reach:
                    done = _count_sure(counts, cells, done, end)
                    end = min(done + _AT_ONCE, end)
                for i in range(done, end):
                    counts[_bin_of(request, first_bins, cells[i], keys + i * size)] += 1
                done = end
            continue
        for i in range(tally.kept):
            place = _bin_of(request, first_bins, cells[i], keys + i * size)
            position = read(request, positions + i * size)
            if request.weighting == INTEGER_WEIGHTS:
                counts[place] += pointer(weights, np.int64)[position]
            else:
                _add(pointer(start, np.float64), place, pointer(weights, np.float64)[position])


def combine_bins(
    a: int, b: int, capacity: int, first: int, left: int, right: int, count: int, paired: int,
    request: Record,
) -> None:  # fmt: skip
    for entry in range(first, first + count):
        target, other = a + entry * request.stride, b + entry * request.stride
        sums, others = pointer(target, np.float64), pointer(other, np.float64)
        for place in range(request.words):
            if request.weighting == FLOAT_WEIGHTS:
                _add(sums, place, others[2 * place])
                sums[2 * place + 1] += others[2 * place + 1]
            else:
                pointer(target, np.int64)[place] += pointer(other, np.int64)[place]


def finalize_bins(accumulators: int, _: int, count: int, request: Record, scratch: int) -> None:
    for entry in range(count):
        start, results = accumulators + entry * request.stride, results_of(request, scratch, entry)
        sums = pointer(start, np.float64)
        for place in range(request.words):
            if request.weighting == FLOAT_WEIGHTS:
                lost = sums[2 * place + 1]  # NaN, once the sum is not finite
                results.floats[place] = sums[2 * place] + (lost if lost == lost else 0.0)
            else:
                results.integers[place] = pointer(start, np.int64)[place]
