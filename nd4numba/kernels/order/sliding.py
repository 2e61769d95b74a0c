"""Order statistics over long moving windows.

A segment of the axis is sorted once. A window is then a ``Subset`` of the segment's ranks, and
moving it lets one in and another out.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.intrinsics import address, call, local, pointer
from ..compiler.numba_internals import inlined
from ..loops.bounds import ROOM
from ..records import BATCH, FIRST_BLOCK, MASK, OUTPUT, REDUCE, TIMES, Record
from . import statistics
from .gathering import compact_positions, keys_after, results_of, row_at, run_of
from .records import INTEGER, PADDING, PRESENT, RUN, SPREAD, TALLY
from .selection import read
from .statistics import Results, put_fill, put_nothing
from .subset import Subset, clear, toggle
from .top import place_many


@inlined
def find_bounds(plan: Record, cursor: Record, request: Record, entry: int, scratch: int) -> Any:
    """For windows by time. A result's first row is at its number, and its end ``length`` on."""
    ends, times = scratch + request.ends, run_of(plan, cursor, TIMES, entry)
    if request.bounds and (entry == 0 or plan.slots[TIMES].batch):
        first, count = request.skipped - request.after, cursor.block[REDUCE] - request.skipped
        call(
            request.bounds, times, request.rows, first, count, request.back, request.ahead,
            request.centred, ends, ends + 4 * (request.length + ROOM),
        )  # fmt: skip
    return pointer(ends, np.int32)


@inlined
def bounds_at(request: Record, bounds: Any, step: int) -> tuple[Any, Any]:
    """The first row of the window whose result is written at this step, and its end."""
    if not request.bounds:
        return step + 1 - request.window, step + 1
    number = step - request.skipped
    return np.int64(bounds[number]), np.int64(bounds[request.length + ROOM + number])


@inlined
def _toggle(request: Record, row: Subset, present: Record, rank: int, change: int) -> int:
    """Let a rank in, or out. Returns the change in the number of NaNs."""
    toggle(row.bits, present, rank, change)
    is_nan = read(request, row.keys + rank * request.key_size) == request.missing
    return change * (is_nan & (request.kind != INTEGER))


def _slider(statistic: Callable[..., None]) -> Any:
    def slide(
        plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
    ) -> None:
        size = request.key_size
        positions = scratch + request.positions
        qs = pointer(request.q, np.float64)
        tally, present, spread = local(TALLY), local(PRESENT), local(SPREAD)
        high = request.missing if request.propagates else request.high
        keys = keys_after(row_at(request, accumulators, 0, FIRST_BLOCK))
        payload = keys + request.length * size + PADDING
        places = pointer(payload, np.int32)
        rows, bits = cursor.block[REDUCE], scratch + request.spare
        for entry in range(cursor.block[BATCH]):
            cursor.block[REDUCE] = request.rows
            compact_positions(
                plan, cursor, request, entry, request.low, high, keys, positions, 0, rows, tally
            )
            cursor.block[REDUCE], count = rows, tally.kept
            place_many(request, keys, count, payload, scratch)
            clear(bits, present, count)
            spread.below = entered = left = nans = 0
            out = run_of(plan, cursor, OUTPUT, entry)
            bounds = find_bounds(plan, cursor, request, entry, scratch)
            for step in range(request.skipped, rows):
                row = Subset(scratch + request.keys, 0, bits, address(present))
                first, end = bounds_at(request, bounds, step)
                while entered < count and read(request, positions + entered * size) < end:
                    nans += _toggle(request, row, present, count - 1 - places[entered], 1)
                    entered += 1
                while left < entered and read(request, positions + left * size) < first:
                    nans += _toggle(request, row, present, count - 1 - places[left], -1)
                    left += 1
                results = Results(
                    pointer(out + 8 * step, np.float64), pointer(out + 8 * step, np.int64)
                )
                if entered - left < request.min_count:
                    put_fill(request, results)
                elif nans or entered == left:
                    put_nothing(request, results)
                else:
                    row = Subset(row.keys, entered - left, bits, row.present)
                    statistic(request, row, qs, spread, results)

    slide.__name__ = f"slide_{statistic.__name__}"
    return slide


def window_by_window(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    """For a statistic that cannot slide. Its own kernel is shown each window as a whole slice."""
    batch, rows, places = cursor.block[BATCH], cursor.block[REDUCE], cursor.places
    x, weights, mask = places[0].data, places[1].data, places[MASK].data
    for entry in range(batch):
        cursor.block[REDUCE] = rows
        bounds = find_bounds(plan, cursor, request, entry, scratch)
        out, cursor.block[BATCH] = pointer(run_of(plan, cursor, OUTPUT, entry), np.int64), 1
        for step in range(request.skipped, rows):
            first, end = bounds_at(request, bounds, step)
            for row in range(first, end, RUN):
                for slot, start in ((0, x), (1, weights), (MASK, mask)):
                    strides = plan.slots[slot]
                    places[slot].data = start + entry * strides.batch + row * strides.reduce
                cursor.block[REDUCE], is_first = min(RUN, end - row), FIRST_BLOCK * (row == first)
                call(request.own_process, plan, cursor, accumulators, request, is_first, scratch)
            call(request.own_finalize, accumulators, 0, 1, request, scratch)
            out[step] = results_of(request, scratch, 0).integers[request.word]
    cursor.block[BATCH], cursor.block[REDUCE] = batch, rows


SLIDERS = {one: _slider(one) for one in (statistics.quantiles, statistics.median_abs_deviation)}
