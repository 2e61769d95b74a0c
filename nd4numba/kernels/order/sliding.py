"""Order statistics over long moving windows.

A segment of the axis is sorted once. A window is then a ``Subset`` of the segment's ranks, and
moving it lets one in and another out.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.intrinsics import address, local, pointer
from ..compiler.numba_internals import inlined
from ..records import BATCH, FIRST_BLOCK, OUTPUT, REDUCE, Record
from . import statistics
from .gathering import compact_positions, keys_after, row_at, run_of
from .records import INTEGER, PADDING, PRESENT, SPREAD, TALLY
from .selection import read
from .statistics import Results, put_fill, put_nothing
from .subset import Subset, clear, toggle
from .top import place_many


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
            for step in range(rows):
                row = Subset(scratch + request.keys, 0, bits, address(present))
                if entered < count and read(request, positions + entered * size) == step:
                    nans += _toggle(request, row, present, count - 1 - places[entered], 1)
                    entered += 1
                if (
                    left < entered
                    and read(request, positions + left * size) == step - request.window
                ):
                    nans += _toggle(request, row, present, count - 1 - places[left], -1)
                    left += 1
                if step < request.skipped:
                    continue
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


SLIDERS = {one: _slider(one) for one in (statistics.quantiles, statistics.median_abs_deviation)}
