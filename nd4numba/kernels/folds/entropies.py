"""Sums of ``x * log(x)``."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..flow import State, Variable, when
from ..fold import Alarm, Block, Row, Term
from ..maths import QUICK_LOG_UNIT, add_product, finite_log, is_finite, is_nan, log, quick_log
from ..vector import F32, F64, Value, constant, where
from .scaled import Scale
from .totals import Total


class Entropy(Total):
    """The logarithm stays finite, so 0 gives 0, and NaN and infinity pass through ``x``."""

    laborious = True

    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        x = row.x if row.x.floating else row.x.to(F64)
        return [(x, where(x < 0, math.nan, finite_log(x)))]

    def block_totals(self, block: Block, scales: Sequence[Scale]) -> State:
        """Most data needs no care for negatives or the range's ends, and its sum shows as much."""
        dtype = block.dtype
        if dtype.kind != "f":
            return super().block_totals(block, scales)

        negative = Alarm(dtype)

        def step(state: State, row: Row) -> list[Value]:
            negative.note_signs(row.x)
            return add_product(state, row.x, quick_log(row.x))

        total, lost = block.run(step, [constant(0, dtype)] * 2)
        # A subnormal's term is wrong but not 0, and too small to matter beside a normal one.
        tiny = (abs(total) < (2.0**-60 if dtype == F32 else 2.0**-900)) & (total != 0)
        odd = tiny | ~is_finite(total)
        result = Variable((total.to(F64) + lost.to(F64)) * QUICK_LOG_UNIT[dtype])
        with when(block.anywhere(odd) | negative.raised(), likely=False):
            (careful,) = super().block_totals(block, scales)
            result.set(where(odd | is_nan(careful), careful, result))
        return (result.get(),)

    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return 0 - totals[0]


class ShannonEntropy(Entropy):
    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return 0 - totals[0] / math.log(2)


class LogEntropy(Entropy):
    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return log(0 - totals[0])
