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


@inlined
def _weights_of(request: Record, keys: int) -> Any:
    return pointer(keys + request.length * request.key_size + PADDING, np.float64)


@inlined
def checked(request: Record, weight: float) -> float:
    if not 0 <= weight < math.inf:
        request.fault |= BAD_WEIGHT
    return weight


def gather_weighted(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    size, positions, tally = request.key_size, scratch + request.positions, local(TALLY)
    for entry in range(cursor.block[BATCH]):
        head = row_at(request, accumulators, entry, flags)
        keys = keys_after(head)
        given = pointer(run_of(plan, cursor, 1, entry), np.float64)
        weights = _weights_of(request, keys)
        compact_positions(
            plan, cursor, request, entry, request.low, request.high,
            keys + head.size * size, positions, 0, RUN, tally,
        )  # fmt: skip
        for index in range(tally.kept):
            position = read(request, positions + index * size)
            weights[head.size + index] = checked(request, given[position])
        head.size += tally.kept
        head.missing += tally.missing


def finalize_weighted(accumulators: int, _: int, count: int, request: Record, scratch: int) -> None:
    size, qs = request.key_size, pointer(request.q, np.float64)
    ordered = scratch + request.keys
    shares, ranks = _weights_of(request, ordered), pointer(scratch + request.positions, np.int32)
    for entry in range(count):
        head = row_at(request, accumulators, entry, 0)
        keys = keys_after(head)
        weights, results = _weights_of(request, keys), results_of(request, scratch, entry)
        if not has_elements(request, head.size, head.missing, results):
            continue
        for index in range(head.size):
            write(request, ordered + index * size, read(request, keys + index * size))
            shares[index] = 0.0
        row = unsorted(request, ordered, head.size, scratch)
        sort(request, row)
        call(request.search, ordered, keys, head.size, scratch + request.positions)
        for index in range(head.size):  # the first of equal keys gets the weight of them all
            shares[ranks[index]] += weights[index]
        for rank in range(1, head.size):
            shares[rank] += shares[rank - 1]
        if not 0 < shares[head.size - 1] < math.inf:
            request.fault |= NO_WEIGHT
        for word in range(request.words):
            put_element(
                request, results, word, key_at(request, row, _reaching(shares, head.size, qs[word]))
            )


@helper
def _reaching(totals: Any, count: int, q: float) -> int:
    """The first running total that is above 0, and is at least ``q`` of the last."""
    first, last = 0, count - 1
    while first < last:
        middle = (first + last) >> 1
        if totals[middle] > 0 and totals[middle] / totals[count - 1] >= q:
            last = middle
        else:
            first = middle + 1
    return first
