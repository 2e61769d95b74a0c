"""Dates and durations: counts of their unit, of which the least, ``NAT``, stands for a NaN."""

from __future__ import annotations

from ..reducer import Row, Rows
from ..simd.control import Fields
from ..simd.formats import NAT
from ..simd.vector import I64, Value, constant, where
from . import extremes, totals


class _Keyed(extremes.Comparing):
    """NaT is the best of all elements, or with ``skipna`` the worst. It is the least count as it
    stands, and subtracting 1 wraps it round to the largest."""

    @property
    def offset(self) -> int:
        return int(self.formula.largest != self.specialization.skipna)

    def key(self, x: Value) -> Value:
        return x - self.offset


class Extreme(_Keyed, extremes.Extreme):
    def finalize(self, accumulator: Fields) -> Value:
        initial = Fields(best=self.key(self.params[0]).splat())
        return self.combine(accumulator, initial).best + self.offset


class ArgExtreme(_Keyed, extremes.ArgExtreme):
    pass


class PeakToPeak(extremes.PeakToPeak):
    def finalize(self, accumulator: Fields) -> Value:
        least, most = accumulator.least, accumulator.most
        return where((least == NAT) | (most < least), NAT, most - least)


class Sum(totals.IntegerSum):
    def init(self, rows: Rows) -> Fields:
        def update(seen: Fields, row: Row) -> Fields:
            return Fields(sum=seen.sum + row.x, nats=rows.flag(seen.nats, row.x == NAT))

        return rows.accumulate(update, Fields(sum=constant(0, I64), nats=constant(0, I64)))

    def combine(self, a: Fields, b: Fields) -> Fields:
        return Fields(sum=a.sum + b.sum, nats=a.nats | b.nats)

    def finalize(self, accumulator: Fields) -> Value:
        missing = (accumulator.nats != 0) | (self.params[0].splat() == NAT)
        return where(missing, NAT, super().finalize(accumulator))
