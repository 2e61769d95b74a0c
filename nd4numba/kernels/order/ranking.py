"""The rank of every element of a slice, or of each of its groups.

The slice's keys lie by position, as int64. Beside each is a *word*, which holds from the top down:
0, the element's label, the leading bits of its key, one bit that is kept for :func:`untie`, and its
position. So a sort of plain integers sorts the elements, and the ranks then replace the keys.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir

from ..compiler.intrinsics import address, call, highest_bit, local, pointer, record_at
from ..compiler.numba_internals import helper, inlined
from ..loops.block import Block
from ..records import FIRST_BLOCK, INDEX, LABELS, LANES, MASK, OUTPUT, Record
from ..reducer import Specialization
from ..simd import control
from ..simd.control import Variable, function, loop, narrowed, repeat, when
from ..simd.formats import is_missing
from ..simd.maths import across, highest
from ..simd.vector import (
    F64,
    I32,
    I64,
    U64,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    opaque,
    prefetch,
    smaller,
    store,
    where,
)
from .keys import Keys, key_type, to_keys
from .records import INTEGER, PADDING, RANKED, REQUEST, ROW_BYTES, TALLY, TILE

METHODS = ("average", "min", "max", "dense", "ordinal")
AVERAGE, MIN, MAX, DENSE, ORDINAL = range(5)

LAST = 2**63 - 1  # the word of an element that does not count
_LANES = 8
_ONE_BY_ONE = 16  # words that are taken so after a tie, before vectors are tried again


def write_gather(specialization: Specialization, labels: DType | None, module: ir.Module) -> None:
    """The ``process`` that stores each key, and its label as its word. An element that does not
    count gets NaN, which stays as its rank, and -1. A huge slice has memory of its own for both."""
    dtype = specialization.inputs[0]
    with function(module, "process", 6) as (plan, cursor, heads, params, flags, _):
        block, request = (
            Block(specialization, plan, cursor, labels),
            control.Record(REQUEST, params),
        )
        whole, first = block.reduce & -_LANES, 8 * block.places[INDEX].data
        for entry in loop(0, block.batch):
            start, starts = heads + entry * request.stride, block.addresses(entry, 0, 0)
            with when(flags & FIRST_BLOCK != 0):
                control.Record(RANKED, start).set(size=0, least=LAST, most=~LAST)
            own = start + ROW_BYTES
            keys = first + where(request.ranked != 0, request.ranked, own)
            words = keys + 8 * request.length + PADDING
            for lanes, begin, end in ((_LANES, constant(0), whole), (1, whole, block.reduce)):
                head = control.Record(RANKED, start)
                size, least = Variable(constant(0, I64, lanes)), Variable(head.least.splat(lanes))
                most = Variable(head.most.splat(lanes))
                for at in loop(begin, end, lanes):
                    places = {s: starts[s] + at * d.itemsize for s, d in block.dtypes.items()}
                    prefetch(places[0] + 2048)
                    with narrowed(lanes):
                        read = block.elements(places)
                    key = to_keys(read[0], dtype, key_type(dtype)).to(I64) ^ -request.descending
                    label = read[LABELS].to(I64) if labels else key.like(0)
                    counts = ~is_missing(read[0], dtype) & (label >= 0)
                    counts = counts & (read[MASK] != 0) if MASK in read else counts
                    store(keys + 8 * at, where(counts, key, key.like(math.nan, F64).view(I64)))
                    store(words + 8 * at, where(counts, label, -1))
                    size.set(size + counts.to(I64))
                    least.set(smaller(least, where(counts, key, LAST)))
                    most.set(larger(most, where(counts, key, ~LAST)))
                ends = {"least": across(least.get(), smaller), "most": across(most.get(), larger)}
                head.set(size=head.size + across(size.get()), **ends)


def write_pack(module: ir.Module) -> None:
    """``pack(request, keys, words, start, end, least, shift)`` makes words of the labels. It goes
    on to the end of a vector."""
    with function(module, "pack", 7) as (params, keys, words, start, end, least, shift):
        request = control.Record(REQUEST, params)
        for at in loop(start, end, _LANES):
            key, label = (load(array + 8 * at, I64, _LANES) for array in (keys, words))
            leading = ((key - least).view(U64) >> shift.view(U64)).view(I64)
            word = label << 63 - request.label_bits | leading << request.position_bits + 1
            store(words + 8 * at, where(label < 0, LAST, word | lane_numbers(I64, _LANES) + at))


def write_singles(module: ir.Module) -> None:
    """``singles(request, words, count, ranks, below, total, tally)`` goes through whole vectors of
    sorted words, until it has ``reached`` one with a tie. Given ``ranks`` it writes theirs."""
    with function(module, "singles", 7) as (params, words, count, ranks, below, total, tally):
        bits, at = control.Record(REQUEST, params).position_bits, Variable(0)

        def goes_on() -> Value:
            these, after = (load(words + 8 * (at + step), I64, _LANES) for step in (0, 1))
            return (at + _LANES < count) & ((these ^ after) >= constant(2) << bits).all()

        with repeat(goes_on):
            with when(ranks != 0):
                rank = Variable(lane_numbers(F64, _LANES) + (below + at + 1).to(F64))
                with when(total != 1):
                    rank.set(rank / total.to(F64))
                # A load may have to wait until the addresses of earlier stores are known.
                positions = [
                    load(words + 8 * (at + n)) & (constant(1) << bits) - 1 for n in range(_LANES)
                ]
                for lane, position in enumerate(positions):
                    store(ranks + 8 * position, rank[lane])
            at.set(at + _LANES)
        control.Record(TALLY, tally).set(reached=at)


@inlined
def _shift_for(least: int, most: int, room: int) -> int:
    """That leaves no more bits of any key's distance from the least than there is ``room`` for."""
    return 0 if least >= most else max(0, highest_bit(most - least) + 1 - room)


def untie(request: Record, keys: int, start: int, count: int, spare: int) -> None:
    """Sort each run of words whose leading bits agree by the rest of their keys, and set the kept
    bit of each whose key then differs from the one before. ``spare`` has room for them twice."""
    words, low, tally, first = pointer(start, np.int64), request.position_bits + 1, local(TALLY), 0
    while first < count:
        call(request.singles, request, start + 8 * first, count - first, 0, 0, 1, tally)
        first += tally.reached
        stop = min(first + _ONE_BY_ONE, count)
        while first < stop:
            end = first + 1
            while end < count and not (words[end] ^ words[first]) >> low:
                end += 1
            if end - first > 1:
                _untie_run(request, keys, start + 8 * first, end - first, spare)
            first = end


@helper
def _untie_run(request: Record, keys: int, start: int, count: int, spare: int) -> None:
    """It is sorted in a copy, since a sort touches what follows, which may be another thread's."""
    words, copies, low = (
        pointer(start, np.int64),
        pointer(spare, np.int64),
        request.position_bits + 1,
    )
    kept, least, most = 1 << request.position_bits, LAST, ~LAST
    for number in range(count):
        key = copies[number] = pointer(keys, np.int64)[words[number] & kept - 1]
        least, most = key if key < least else least, key if key > most else most
    if least == most:
        return
    shift, leading = _shift_for(least, most, 63 - low), words[0] >> low << low
    for number in range(count):
        rest = np.int64(np.uint64(copies[number] - least) >> np.uint64(shift))
        copies[number] = rest << low | words[number] & kept - 1
    call(request.sort, request, spare, count, spare + 8 * count + PADDING)
    for number in range(count):
        words[number] = copies[number]
    if shift:
        call(request.untie, request, keys, start, count, spare)
    before = words[0]
    for number in range(count):
        word = words[number]
        words[number] = leading | word & 2 * kept - 1 | kept * ((word ^ before) >> low != 0)
        before = word


@inlined
def _is_tied(words: Any, number: int, position_bits: int) -> bool:
    """With the one before."""
    return words[number] >> position_bits == words[number - 1] >> position_bits & -2


@inlined
def rank_of(method: int, below: int, equal: int, distinct_below: int) -> float:
    """Of the last of some ``equal`` keys."""
    if method == AVERAGE:
        return below + 0.5 * (equal + 1)
    return float(distinct_below + 1 if method == DENSE else below + (1 if method == MIN else equal))


def assign(request: Record, ranks: int, start: int, count: int, before: int, total: int) -> None:
    """Write the ranks for some sorted words. These are whole groups, or else a part of one that has
    a ``total``, of which so much comes ``before``: elements, or keys for dense ranks."""
    words, bits, first = pointer(start, np.int64), request.position_bits, 0
    while first < count:
        end = first + 1 if request.label_bits else count
        while end < count and (words[end] ^ words[first]) >> 63 - request.label_bits == 0:
            end += 1
        size = (total or end - first) if request.pct else 1
        if request.pct and request.method == DENSE and not total:
            for number in range(first + 1, end):
                size -= _is_tied(words, number, bits)
        _assign_group(request, ranks, start + 8 * first, end - first, before, size)
        first = end


@inlined
def _assign_group(
    request: Record, ranks: int, start: int, count: int, before: int, size: int
) -> None:
    words, targets, tally = pointer(start, np.int64), pointer(ranks, np.float64), local(TALLY)
    method, bits, first, distinct = request.method, request.position_bits, 0, before
    while first < count:
        below = distinct if method == DENSE else before + first
        call(request.singles, request, start + 8 * first, count - first, ranks, below, size, tally)
        first, distinct = first + tally.reached, distinct + tally.reached
        stop = min(first + _ONE_BY_ONE, count)
        while first < stop:
            end = first + 1
            while end < count and method != ORDINAL and _is_tied(words, end, bits):
                end += 1
            rank = rank_of(method, before + first, end - first, distinct) / size
            for number in range(first, end):
                targets[words[number] & (1 << bits) - 1] = rank
            first, distinct = end, distinct + 1


def finalize_ranks(accumulators: int, _: int, count: int, request: Record, scratch: int) -> None:
    room, spare = 62 - request.label_bits - request.position_bits, scratch + request.spare
    for entry in range(count):
        head = record_at(accumulators + entry * request.stride, RANKED)
        keys = address(head) + ROW_BYTES
        words, shift = keys + 8 * request.length + PADDING, _shift_for(head.least, head.most, room)
        call(request.pack, request, keys, words, 0, request.length, head.least, shift)
        call(request.sort, request, words, request.length, spare)
        if shift:
            call(request.untie, request, keys, words, head.size, spare)
        call(request.assign, request, keys, words, head.size, 0, 0)


def write_map_rows(module: ir.Module) -> None:
    """The ``map`` that copies a block's ranks to its output."""
    with function(module, "map", 6) as (plan, cursor, heads, params, _, _):
        block = Block(Specialization(Keys, ()), plan, cursor)
        request, whole = control.Record(REQUEST, params), block.reduce & -_LANES
        for entry in loop(0, block.batch):
            ranks = heads + entry * request.stride + ROW_BYTES + 8 * block.places[INDEX].data
            target = block.address(OUTPUT, entry, 0, 0)
            for lanes, begin, end in ((_LANES, constant(0), whole), (1, whole, block.reduce)):
                for at in loop(begin, end, lanes):
                    store(target + 8 * at, load(ranks + 8 * at, F64, lanes))


def write_map_lanes(kind: int, key: DType, module: ir.Module) -> None:
    """The ``map`` for slices in lanes, which are so short that each key is compared with all of
    the others. It has no dense ranks, and needs the largest key for what does not count."""
    pitch = LANES * key.itemsize
    with function(module, "map", 6) as (plan, cursor, bundles, params, _, scratch):
        block = Block(Specialization(Keys, (), output=F64), plan, cursor)
        request, filled = control.Record(REQUEST, params), control.Record(TILE, scratch).filled
        # A rank is ``below + share * equal + (1 - share)``, in which the element itself is equal.
        share = where(
            request.method == AVERAGE, constant(0.5, F64), (request.method != MIN).to(F64)
        )
        bundle, one = Variable(bundles), opaque(constant(1, key, LANES))  # for a masked addition
        for lane, _ in block.vectors():
            sizes, rows = load(bundle, key, LANES), bundle + pitch
            for row in loop(0, block.reduce):
                mine = rows + (block.places[INDEX].data + row) * pitch
                own = load(mine, key, LANES)
                below, equal, so_far = (Variable(own.like(0)) for _ in range(3))
                for start, end in ((rows, mine + pitch), (mine + pitch, rows + filled * pitch)):
                    so_far.set(equal)
                    for other in loop(start, end, pitch):
                        keys = load(other, key, LANES)
                        below.set(where(keys < own, below + one, below))
                        equal.set(where(keys == own, equal + one, equal))
                before = where(request.descending != 0, sizes - below - equal, below)
                ties = where(request.method == ORDINAL, so_far, equal)
                rank = Variable(
                    before.to(I32).to(F64) + (share * ties.to(I32).to(F64) + (1 - share))
                )
                with when(request.pct != 0):
                    rank.set(rank / sizes.to(I32).to(F64))
                counts = own != highest(key) if kind != INTEGER else sizes > 0
                block.write(constant(0), row, lane, where(counts, rank, math.nan))
            bundle.set(bundle + request.stride)


def combine_heads(
    a: int, b: int, capacity: int, first: int, left: int, right: int, count: int, paired: int,
    request: Record,
) -> None:  # fmt: skip
    head, other = record_at(a, RANKED), record_at(b, RANKED)
    head.size += other.size
    head.least, head.most = min(head.least, other.least), max(head.most, other.most)
