"""A slice's keys, which are sorted only as far as the ranks that are asked for need.

It is a quickselect that remembers its work. A bit is set in ``cuts`` at each position before which
no key is larger than any after it. A key with a cut on each side is *settled* at its rank.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..compiler.intrinsics import call, highest_bit, local, lowest_bit, pointer
from ..compiler.numba_internals import helper, inlined
from ..records import Record
from .records import FEW, RUN, TALLY

_SAMPLED = 512  # a longer part is worth the time that a good pivot takes to find


class Slice(NamedTuple):
    keys: int  # an address
    size: int
    step: int  # bytes from one key to the next
    cuts: int  # an address, or 0 if the keys are sorted
    spare: int  # the address of room for as many keys again


class Replay(NamedTuple):
    """A slice that is asked twice. The first time it lists the ranks that are wanted, and the
    second it gives the keys that have been put in their places."""

    size: int
    listed: int  # the address of a count, which the list follows
    is_first: int


@inlined
def read(request: Record, address: int) -> int:
    """The key at an address, whatever its width."""
    unused = 64 - 8 * request.key_size
    return pointer(address, np.int64)[0] << unused >> unused


@inlined
def write(request: Record, address: int, key: int) -> None:
    if request.key_size == 4:
        pointer(address, np.int32)[0] = key
    else:
        pointer(address, np.int64)[0] = key


@inlined
def unsorted(request: Record, keys: int, size: int, scratch: int) -> Slice:
    cuts = pointer(scratch + request.cuts, np.int64)
    for word in range((size >> 6) + 1):
        cuts[word] = 0
    _cut(cuts, 0)
    _cut(cuts, size)
    return Slice(keys, size, request.key_size, scratch + request.cuts, scratch + request.spare)


@inlined
def key_at(request: Record, row: Slice, rank: int) -> int:
    """The key that would be at ``rank`` if the slice were sorted."""
    if row.cuts:
        cuts = pointer(row.cuts, np.int64)
        if not (_is_cut(cuts, rank) and _is_cut(cuts, rank + 1)):
            call(request.settle, request, row.keys, rank, row.cuts, row.spare)
    return read(request, row.keys + rank * row.step)


@inlined
def key_replayed(request: Record, row: Replay, rank: int) -> int:
    listed = pointer(row.listed, np.int64)
    listed[0] += 1
    if row.is_first:
        listed[listed[0]] = rank
    return listed[listed[0]]


@inlined
def sort(request: Record, row: Slice) -> None:
    if row.cuts:
        call(request.sort, request, row.keys, row.size, row.spare)
        _cut_all(pointer(row.cuts, np.int64), 0, row.size)


@inlined
def tally_keys(request: Record, row: Slice) -> tuple[int, int]:
    """The least of the commonest keys, and the number of distinct ones."""
    sort(request, row)
    best = before = read(request, row.keys)
    longest = run = distinct = 1
    for rank in range(1, row.size):
        key = read(request, row.keys + rank * row.step)
        distinct += key != before
        run, before = run + 1 if key == before else 1, key
        best, longest = key if run > longest else best, run if run > longest else longest
    return best, distinct


@helper
def add_moments(request: Record, row: Slice, spread: Record) -> None:
    for first in range(0, row.size, RUN):  # short runs keep rounding errors small
        count = row.size - first if row.size - first < RUN else RUN
        call(request.moments, row.keys + first * row.step, count, row.step, spread)


def settle(request: Record, keys: int, rank: int, bits: int, spare: int) -> None:
    """Partition the keys between the cuts on either side of ``rank``, until it is settled."""
    cuts, size, tally = pointer(bits, np.int64), request.key_size, local(TALLY)
    start, end = _cut_at_or_before(cuts, rank), _cut_after(cuts, rank)
    while end - start > FEW:
        part, count = keys + start * size, end - start
        target = rank - start if request.aims else count >> 1
        pivot = _pivot(request, part, count, target, spare)
        call(request.partition, part, count, pivot, spare, tally)
        if tally.kept < count:
            middle = start + tally.kept
            _cut(cuts, middle)
        else:  # the pivot is the largest, so its equals are settled once they are at the end
            middle = start
            if pivot != ~request.missing:
                call(request.partition, part, count, pivot - 1, spare, tally)
                middle += tally.kept
            _cut_all(cuts, middle, end)
            if rank >= middle:
                return
        start, end = (start, middle) if rank < middle else (middle, end)
    call(request.sort_few, keys + start * size, end - start)
    _cut_all(cuts, start, end)


def sort_keys(request: Record, keys: int, count: int, spare: int) -> None:
    """A quicksort, which calls itself for the shorter side."""
    size, tally = request.key_size, local(TALLY)
    while count > request.many:
        pivot = _pivot(request, keys, count, count >> 1, spare)
        call(request.partition, keys, count, pivot, spare, tally)
        lower, upper = tally.kept, count - tally.kept
        if not upper:  # the pivot is the largest, so its equals are in place at the end
            if pivot == ~request.missing:
                return
            call(request.partition, keys, count, pivot - 1, spare, tally)
            count = tally.kept
        elif lower < upper:
            call(request.sort, request, keys, lower, spare)
            keys, count = keys + lower * size, upper
        else:
            call(request.sort, request, keys + lower * size, upper, spare)
            count = lower
    call(request.sort_few if count <= FEW else request.sort_many, keys, count)


@inlined
def _pivot(request: Record, keys: int, count: int, target: int, spare: int) -> int:
    """A key that is likely to leave the rank ``target`` near the end of the shorter side.

    It comes from places that follow no period, so no common order of the data is a bad case.
    """
    size, noise = request.key_size, count * 0x2545_F491_4F6C_DD1D
    if count <= _SAMPLED:
        third = count // 3
        first = keys + ((noise >> 40 & 0xFFFF) * third >> 16) * size
        a, b = read(request, first), read(request, first + third * size)
        c = read(request, keys + (count - 1 - ((noise >> 24 & 0xFFFF) * third >> 16)) * size)
        low, high = (a if a < b else b), (b if a < b else a)
        high = high if high < c else c
        return low if low > high else high

    stratum = count // FEW
    for index in range(FEW):
        noise += 0x3C6E_F372_FE94_F82B
        place = index * stratum + ((noise >> 40 & 0xFFFFF) * stratum >> 20)
        write(request, spare + index * size, read(request, keys + place * size))
    call(request.sort_few, spare, FEW)
    index = target * FEW // count
    if index < FEW // 2 - 3:
        index += 2
    elif index >= FEW // 2 + 3:
        index -= 2
    return read(request, spare + index * size)


@inlined
def _is_cut(cuts: Any, position: int) -> int:
    return cuts[position >> 6] >> (position & 63) & 1


@inlined
def _cut(cuts: Any, position: int) -> None:
    cuts[position >> 6] |= 1 << (position & 63)


@helper
def _cut_all(cuts: Any, start: int, end: int) -> None:
    word, bits = start >> 6, -1 << (start & 63)
    while word < end >> 6:
        cuts[word] |= bits
        word, bits = word + 1, -1
    cuts[word] |= bits & ~(-1 << (end & 63))


@inlined
def _cut_at_or_before(cuts: Any, position: int) -> int:
    word = position >> 6
    bits = cuts[word] & ~(-2 << (position & 63))
    while not bits:
        word -= 1
        bits = cuts[word]
    return 64 * word + highest_bit(bits)


@inlined
def _cut_after(cuts: Any, position: int) -> int:
    word = position >> 6
    bits = cuts[word] & -2 << (position & 63)
    while not bits:
        word += 1
        bits = cuts[word]
    return 64 * word + lowest_bit(bits)
