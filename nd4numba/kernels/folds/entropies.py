"""Sums of ``x * log(x)``."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..flow import State, Variable, when
from ..fold import Block, Row, Term
from ..maths import add_product, finite_log, log
from ..vector import F32, F64, Value, constant, larger, smaller, unsigned, where
from .scaled import Scale
from .totals import Total


class Entropy(Total):
    """The logarithm stays finite, so 0 gives 0, and NaN and infinity pass through ``x``."""

    laborious = True

    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        x = row.x if row.x.floating else row.x.to(F64)
        return [(x, where(x < 0, math.nan, finite_log(x)))]

    def block_totals(self, block: Block, scales: Sequence[Scale]) -> State:
        """A look over the block lets most data skip the care for negatives and the range's ends."""
        dtype = block.dtype
        if dtype.kind != "f":
            return super().block_totals(block, scales)
        tiny = 2.0**-110 if dtype == F32 else 2.0**-1021

        def look(state: State, row: Row) -> list[Value]:
            below = (row.x.view(unsigned(dtype)) - 1).view(dtype)  # for 0 a NaN, which is ignored
            return [smaller(below, state[0]), larger(row.x, state[1])]

        def step(state: State, row: Row) -> list[Value]:
            return add_product(state, row.x, finite_log(row.x, subnormals=False))

        least, most = block.run(look, [constant(1, dtype)] * 2, ahead=False)
        odd = block.anywhere(least < tiny if dtype == F64 else (least < tiny) | (most > 2.0**100))
        result = Variable(least.like(0, F64))
        with when(odd):
            result.set(super().block_totals(block, scales)[0])
        with when(~odd):
            total, lost = block.run(step, [constant(0, dtype)] * 2)
            result.set(total.to(F64) + lost.to(F64))
        return (result.get(),)

    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return 0 - totals[0]


class ShannonEntropy(Entropy):
    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return 0 - totals[0] / math.log(2)


class LogEntropy(Entropy):
    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return log(0 - totals[0])
