"""The ``k`` largest keys of each slice, and their indices. The smallest are found by flipping keys.

A row's accumulator holds candidates in the order of their indices: their keys, and then the
indices. Whenever it is full it is thinned to the best ``k``, which raises the ``floor`` that later
keys must reach.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any

import numpy as np

from ..compiler.intrinsics import call, local, pointer
from ..compiler.numba_internals import helper, inlined
from ..records import BATCH, INDEX, LAST_BLOCK, MASK, REDUCE, Record
from .gathering import keys_after, results_of, row_at, run_of, sift_positions
from .records import FEW, PADDING, TALLY
from .selection import key_at, rank_of, read, sort, unsorted, write
from .statistics import put_element, put_nothing


def room_for(k: int) -> int:
    """How many candidates a row takes before it is thinned."""
    return 2 * k + 2 * FEW


@inlined
def _indices_of(request: Record, keys: int) -> Any:
    return pointer(keys + request.length * request.key_size + PADDING, np.int64)


@inlined
def _ordered_copy(request: Record, keys: int, count: int, scratch: int) -> Any:
    copy, source = pointer(scratch + request.keys, np.int64), pointer(keys, np.int64)
    for word in range((count * request.key_size + 7) >> 3):
        copy[word] = source[word]
    return unsorted(request, scratch + request.keys, count, scratch)


@helper
def _thin(request: Record, head: Record, keys: int, scratch: int) -> None:
    """Keep the best ``k`` candidates. Of those that tie for the last places, the first stay."""
    size, k, indices = request.key_size, request.words >> 1, _indices_of(request, keys)
    if head.size <= k:
        return
    row = _ordered_copy(request, keys, head.size, scratch)
    worst, ties = key_at(request, row, head.size - k), 0
    for rank in range(head.size - k, head.size):
        ties += read(request, row.keys + rank * size) == worst
    kept = 0
    for candidate in range(head.size):
        key = read(request, keys + candidate * size)
        write(request, keys + kept * size, key)
        indices[kept] = indices[candidate]
        ties -= key == worst
        kept += (key > worst) | ((key == worst) & (ties >= 0))
    head.size, head.missing = k, worst == request.missing  # then nothing can beat them
    head.floor = worst + 1 - head.missing


def gather_top(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    size, k, count = request.key_size, request.words >> 1, cursor.block[REDUCE]
    groups, positions = (2 * k + FEW - 1) & -FEW, scratch + request.positions
    tally = local(TALLY)
    for entry in range(cursor.block[BATCH]):
        head = row_at(request, accumulators, entry, flags)
        keys = keys_after(head)
        indices, start, floor = _indices_of(request, keys), 0, head.floor
        # The k-th of the peaks of some groups is a floor that few keys reach, in any order of data.
        is_worth_a_look, has_looked = head.size < k, count < 2 * groups
        while start < count and not head.missing:
            if is_worth_a_look and not has_looked:
                data, mask = run_of(plan, cursor, 0, entry), run_of(plan, cursor, MASK, entry)
                call(request.peaks, request, data, mask, count, groups, scratch + request.keys)
                peaks = unsorted(request, scratch + request.keys, groups, scratch)
                floor, has_looked = key_at(request, peaks, groups - k), True
            sift_positions(
                plan, cursor, request, entry, floor if floor > head.floor else head.floor,
                request.high, keys + head.size * size, positions, start,
                request.length - head.size, tally,
            )  # fmt: skip
            for found in range(tally.kept):
                position = read(request, positions + found * size)
                index = cursor.places[INDEX].data + position * plan.slots[INDEX].reduce
                indices[head.size + found] = index
            head.size += tally.kept
            start, is_worth_a_look = tally.reached, tally.reached < count >> 1
            if head.size > request.length:
                _thin(request, head, keys, scratch)
        if flags & LAST_BLOCK:
            _rank(request, head, keys, scratch)


@helper
def _rank(request: Record, head: Record, keys: int, scratch: int) -> None:
    """Leave only the best ``k`` candidates, best first."""
    size, k, indices = request.key_size, request.words >> 1, _indices_of(request, keys)
    if head.size > FEW:
        _thin(request, head, keys, scratch)
    count = head.size
    row = _ordered_copy(request, keys, count, scratch)
    sort(request, row)
    taken = pointer(scratch + request.positions, np.int64)  # by equal keys, at the first of them
    ranked = pointer(scratch + request.positions + 8 * count, np.int64)
    for rank in range(count):
        taken[rank] = 0
    for candidate in range(count - 1, -1, -1):
        rank = rank_of(request, row, read(request, keys + candidate * size))
        ranked[rank + taken[rank]] = indices[candidate]
        taken[rank] += 1
    head.size = k if k < count else count
    for place in range(head.size):
        write(request, keys + place * size, read(request, row.keys + (count - 1 - place) * size))
        indices[place] = ranked[count - 1 - place]


def combine_top(
    a: int, b: int, capacity: int, first: int, left: int, right: int, count: int, paired: int,
    request: Record,
) -> None:  # fmt: skip
    """Merge ranked candidates, from the back. Those of ``b`` have the higher indices."""
    size, k = request.key_size, request.words >> 1
    for entry in range(first, first + count):
        head, other = row_at(request, a, entry, 0), row_at(request, b, entry, 0)
        keys, others = keys_after(head), keys_after(other)
        indices, other_indices = _indices_of(request, keys), _indices_of(request, others)
        i, j = head.size - 1, other.size - 1
        while j >= 0:
            key, index = read(request, others + j * size), other_indices[j]
            place = i + j + 1
            if i >= 0 and read(request, keys + i * size) < key:
                key, index, i = read(request, keys + i * size), indices[i], i - 1
            else:
                j -= 1
            write(request, keys + place * size, key)
            indices[place] = index
        head.size = k if k < head.size + other.size else head.size + other.size


def finalize_top(accumulators: int, _: int, count: int, request: Record, scratch: int) -> None:
    """The ``k`` values, and then the ``k`` indices. An index of -1 stands for no element."""
    k = request.words >> 1
    for entry in range(count):
        head = row_at(request, accumulators, entry, 0)
        keys = keys_after(head)
        indices, results = _indices_of(request, keys), results_of(request, scratch, entry)
        if head.size < k:
            put_nothing(request, results)
        for place in range(k):
            results.integers[k + place] = indices[place] if place < head.size else -1
        for place in range(head.size):
            key = read(request, keys + place * request.key_size) ^ request.flip
            put_element(request, results, place, key)
