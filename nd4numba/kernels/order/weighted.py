"""Weighted quantiles of slices that fit a worker's memory.

A row's accumulator holds its keys, and then their weights. The weights are the second input.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..compiler.intrinsics import call, local, pointer
from ..compiler.numba_internals import helper, inlined
from ..records import BATCH, Record
from .gathering import compact_positions, has_elements, keys_after, results_of, row_at, run_of
from .records import BAD_WEIGHT, NO_WEIGHT, PADDING, RUN, TALLY
from .selection import key_at, read, sort, unsorted, write
from .statistics import put_element

SMALL_SCALE = 2.0**-64  # for weights whose total overflows


@inlined
def _weights_of(request: Record, keys: int) -> Any:
    return pointer(keys + request.length * request.key_size + PADDING, np.float64)


@inlined
def is_skipped(request: Record, weight: float) -> bool:
    """Whether it is a NaN to be left out with its element. Any other bad weight is a fault."""
    if weight != weight and not request.propagates:
        return True
    if not 0 <= weight < math.inf:
        request.fault |= BAD_WEIGHT
    return False


def gather_weighted(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    size, positions, tally = request.key_size, scratch + request.positions, local(TALLY)
    for entry in range(cursor.block[BATCH]):
        head = row_at(request, accumulators, entry, flags)
        keys = keys_after(head)
        given = pointer(run_of(plan, cursor, 1, entry), np.float64)
        weights, new_keys = _weights_of(request, keys), keys + head.size * size
        compact_positions(
            plan, cursor, request, entry, request.low, request.high, new_keys, positions, 0, RUN,
            tally,
        )  # fmt: skip
        kept = head.size
        for index in range(tally.kept):
            weights[kept] = given[read(request, positions + index * size)]
            if kept != head.size + index:
                write(request, keys + kept * size, read(request, new_keys + index * size))
            kept += not is_skipped(request, weights[kept])
        head.size = kept
        head.missing += tally.missing


def finalize_weighted(accumulators: int, _: int, count: int, request: Record, scratch: int) -> None:
    size, qs = request.key_size, pointer(request.q, np.float64)
    ordered = scratch + request.keys
    totals, ranks = _weights_of(request, ordered), pointer(scratch + request.positions, np.int32)
    for entry in range(count):
        head = row_at(request, accumulators, entry, 0)
        keys = keys_after(head)
        weights, results = _weights_of(request, keys), results_of(request, scratch, entry)
        if not has_elements(request, head.size, head.missing, results):
            continue
        for index in range(head.size):
            write(request, ordered + index * size, read(request, keys + index * size))
        row = unsorted(request, ordered, head.size, scratch)
        sort(request, row)
        call(request.search, ordered, keys, head.size, scratch + request.positions)
        first, last = _add_up(totals, ranks, weights, head.size, 1.0)
        if totals[head.size - 1] == math.inf:
            _add_up(totals, ranks, weights, head.size, SMALL_SCALE)
        if first > last:
            request.fault |= NO_WEIGHT
            continue
        for word in range(request.words):
            rank = _reaching(totals, first, last, qs[word])
            put_element(request, results, word, key_at(request, row, rank))


@helper
def _add_up(totals: Any, ranks: Any, weights: Any, count: int, scale: float) -> tuple[int, int]:
    """The running total at each rank. Returns the first rank that has any weight, and the last."""
    first, last = count, -1
    for rank in range(count):
        totals[rank] = 0.0
    for index in range(count):  # the first of equal keys gets the weight of them all
        rank = int(ranks[index])
        totals[rank] += weights[index] * scale
        if weights[index] > 0:
            first, last = rank if rank < first else first, rank if rank > last else last
    for rank in range(1, count):
        totals[rank] += totals[rank - 1]
    return first, last


@helper
def _reaching(totals: Any, first: int, last: int, q: float) -> int:
    """The first rank whose total is at least ``q`` of the last's. All of the weight is reached only
    at the last, however little that adds."""
    total = totals[last]
    while first < last and q < 1:
        middle = (first + last) >> 1
        if totals[middle] / total >= q:
            last = middle
        else:
            first = middle + 1
    return last
