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
from ..records import BATCH, INDEX, LANES, LAST_BLOCK, MASK, REDUCE, Record
from .gathering import compact_positions, keys_after, results_of, row_at, run_of
from .records import FEW, PADDING, TALLY
from .selection import key_at, read, sort, unsorted, write
from .statistics import put_element, put_nothing

_MOST_COMPARED = 192  # candidates that are ranked by comparing every pair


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


@inlined
def _kth_largest(request: Record, count: int, k: int, scratch: int) -> int:
    """Of the keys in the scratch."""
    keys = scratch + request.keys
    if count > FEW:
        return key_at(request, unsorted(request, keys, count, scratch), count - k)
    call(request.sort_few, keys, count)
    return read(request, keys + (count - k) * request.key_size)


def gather_top(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    size, k, count = request.key_size, request.words >> 1, cursor.block[REDUCE]
    groups, positions = (2 * k + LANES - 1) & -LANES, scratch + request.positions
    tally = local(TALLY)
    for entry in range(cursor.block[BATCH], plan.capacity):  # a short tile is combined as a whole
        row_at(request, accumulators, entry, flags)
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
                floor, has_looked = _kth_largest(request, groups, k, scratch), True
            compact_positions(
                plan, cursor, request, entry, floor if floor > head.floor else head.floor,
                request.high, keys + head.size * size, positions, start,
                request.length - head.size, tally,
            )  # fmt: skip
            for candidate in range(tally.kept):
                position = read(request, positions + candidate * size)
                index = cursor.places[INDEX].data + position * plan.slots[INDEX].reduce
                indices[head.size + candidate] = index
            head.size += tally.kept
            start, is_worth_a_look = tally.reached, tally.reached < count >> 1
            if head.size > request.length:
                _thin(request, head, keys, scratch)
        if flags & LAST_BLOCK:
            _rank(request, head, keys, scratch)


@helper
def place_many(request: Record, keys: int, count: int, address: int, scratch: int) -> None:
    """What the microkernel ``rank`` does, in less than quadratic time. The keys are left sorted in
    the scratch."""
    row = _ordered_copy(request, keys, count, scratch)
    sort(request, row)
    call(request.search, row.keys, keys, count, address)
    places = pointer(address, np.int32)
    taken = pointer(row.spare, np.int32)  # by equal keys, at the first of them
    for rank in range(count):
        taken[rank] = 0
    for candidate in range(count - 1, -1, -1):
        rank = places[candidate]
        places[candidate] = count - 1 - rank - taken[rank]
        taken[rank] += 1


@helper
def _rank(request: Record, head: Record, keys: int, scratch: int) -> None:
    """Leave only the best ``k`` candidates, best first."""
    size, k, indices = request.key_size, request.words >> 1, _indices_of(request, keys)
    if head.size > 2 * k + FEW or head.size > _MOST_COMPARED:
        _thin(request, head, keys, scratch)
    count, places = head.size, pointer(scratch + request.positions, np.int32)
    if count > _MOST_COMPARED:
        place_many(request, keys, count, scratch + request.positions, scratch)
    else:
        call(request.rank, keys, count, scratch + request.positions)
    ranked = scratch + request.keys
    ranked_indices = _indices_of(request, ranked)
    for candidate in range(count):
        write(request, ranked + places[candidate] * size, read(request, keys + candidate * size))
        ranked_indices[places[candidate]] = indices[candidate]
    head.size = k if k < count else count
    for place in range(head.size):
        write(request, keys + place * size, read(request, ranked + place * size))
        indices[place] = ranked_indices[place]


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
