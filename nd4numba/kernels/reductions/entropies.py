"""Sums of ``x * log(x)``."""

from __future__ import annotations

import math

from ..rows import Alarm, Row, Rows
from ..simd.control import Fields, Variable, when
from ..simd.maths import QUICK_LOG_UNIT, add_product, finite_log, is_finite, is_nan, log, quick_log
from ..simd.vector import F32, F64, Value, constant, where
from .scaled import Scales
from .totals import Terms, Total


class Entropy(Total):
    """The logarithm stays finite, so 0 gives 0, and NaN and infinity pass through ``x``."""

    compute_bound = True

    def terms(self, row: Row, scales: Scales) -> Terms:
        x = row.x if row.x.floating else row.x.to(F64)
        return {"sum": (x, where(x < 0, math.nan, finite_log(x)))}

    def group_totals(self, rows: Rows, scales: Scales) -> Fields:
        """Most data needs no care for negatives or the range's ends, and its sum shows as much."""
        dtype = rows.dtype
        if dtype.kind != "f":
            return super().group_totals(rows, scales)

        negative = Alarm(dtype)

        def update(sums: Fields, row: Row) -> Fields:
            negative.note_signs(row.x)
            total, lost = add_product(sums.total, sums.lost, row.x, quick_log(row.x))
            return Fields(total=total, lost=lost)

        sums = rows.accumulate(update, Fields(total=constant(0, dtype), lost=constant(0, dtype)))
        total, lost = sums.total, sums.lost
        # A subnormal's term is wrong but not 0, and too small to matter beside a normal one.
        tiny = (abs(total) < (2.0**-60 if dtype == F32 else 2.0**-900)) & (total != 0)
        odd = tiny | ~is_finite(total)
        result = Variable((total.to(F64) + lost.to(F64)) * QUICK_LOG_UNIT[dtype])
        with when(rows.anywhere(odd) | negative.raised(), likely=False):
            careful = super().group_totals(rows, scales).sum
            result.set(where(odd | is_nan(careful), careful, result))
        return Fields(sum=result.get())

    def result(self, totals: Fields, scales: Scales) -> Value:
        return 0 - totals.sum


class ShannonEntropy(Entropy):
    def result(self, totals: Fields, scales: Scales) -> Value:
        return 0 - totals.sum / math.log(2)


class LogEntropy(Entropy):
    def result(self, totals: Fields, scales: Scales) -> Value:
        return log(0 - totals.sum)
