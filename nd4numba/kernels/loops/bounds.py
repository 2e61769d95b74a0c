"""Which rows a window by time holds: a merge of the times with themselves, moved by its length."""

from __future__ import annotations

import functools

from llvmlite import ir

from ..compiler import llvm
from ..records import LANES
from ..simd.control import Variable, function, loop, repeat, when
from ..simd.maths import highest, lowest, two_sum
from ..simd.vector import (
    BOOL,
    F64,
    I32,
    I64,
    U64,
    DType,
    Value,
    constant,
    lane_numbers,
    load,
    smaller,
    store,
    where,
)

ROOM = 2 * LANES  # elements that must follow the staged times, and each array of bounds
_RESULTS, _STAMPS = 8, 16  # that are compared with each other at a time


@functools.cache
def bounds_address(clock: DType) -> int:
    return llvm.code(f"bounds {clock}", functools.partial(write_bounds, clock)).addresses["bounds"]


def write_bounds(clock: DType, module: ir.Module) -> None:
    """``bounds(times, rows, first, count, back, ahead, centred, starts, ends)`` writes two int32
    for each of ``count`` rows from ``first`` on: its window's first row, and the end of it.

    Of integers, ``back`` is the most that a time in it may be before the row's own, and ``ahead``
    the most after. Of floats both are the bits of a length, and a time just so far back is outside.
    """
    with function(module, "bounds", 9) as arguments:
        times, rows, first, count, back, ahead, centred, starts, ends = arguments
        for offset in range(0, ROOM, LANES):
            store(times + 8 * (rows + offset), constant(highest(clock), clock, LANES))
        for at in loop(0, count, LANES):
            store(ends + 4 * at, lane_numbers(I32) + (first + at + 1).to(I32))
        for side in loop(0, 1 + centred):
            passed = Variable(0)  # rows, that come before every bound still to be found
            for at in loop(0, count, _RESULTS):
                own = load(times + 8 * (first + at), clock, _RESULTS)
                is_real = lane_numbers(I64, _RESULTS) < count - at
                limit, is_any = _last_before(where(is_real, own, own[0]), side != 0, back, ahead)
                bound = _count_up_to(times, rows, passed.get(), limit)
                bound = where(is_any, bound, 0)
                store(where(side != 0, ends, starts) + 4 * at, bound.to(I32))
                passed.set(bound[_RESULTS - 1])


def _last_before(own: Value, is_end: Value, back: Value, ahead: Value) -> tuple[Value, Value]:
    """The latest time that comes before each bound, and whether there is any such."""
    if own.floating:
        near, lost = two_sum(own, where(is_end, ahead.view(F64), -back.view(F64)).splat(own.lanes))
        bits = near.view(I64)
        lower = (bits + where(near > 0, bits.like(-1), 1)).view(F64)
        return where(lost < 0, lower, near), constant(True, BOOL, own.lanes)
    above, below = (own - lowest(own.dtype)).view(U64), (highest(own.dtype) - own).view(U64)
    later = own + smaller(below, ahead.view(U64)).view(own.dtype)
    earlier = own - back.view(own.dtype) - 1
    is_any = (above > back.view(U64)) | is_end.splat(own.lanes)
    return where(is_end, later, where(is_any, earlier, lowest(own.dtype))), is_any


def _count_up_to(times: Value, rows: Value, passed: Value, limits: Value) -> Value:
    """Lanes past the last result repeat the first limit, so the highest may be in any of them."""
    at, counts = Variable(passed), Variable(passed.splat(limits.lanes))
    goes_on = Variable(constant(True, BOOL))
    with repeat(goes_on.get):
        with when(at < rows, likely=True):
            stamps = [load(times + 8 * (at + n), limits.dtype) for n in range(_STAMPS)]
            counts.set(counts + sum((limits >= stamp).to(I64) for stamp in stamps))
        at.set(at + _STAMPS)
        goes_on.set((at < rows) & (counts == at.get()).any())
    return smaller(counts.get(), rows)
