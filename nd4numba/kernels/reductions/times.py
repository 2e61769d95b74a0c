"""Dates and durations: counts of their unit, of which the least, ``NAT``, stands for a NaN."""

from __future__ import annotations

from ..rows import Row, Rows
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
        """One that does not fit is NaT, as a float's would be infinite."""
        least, most = accumulator.least, accumulator.most
        return where((least == NAT) | (most < least) | (most - least < 0), NAT, most - least)


class Sum(totals.IntegerSum):
    """The exact total is ``sum + wraps * 2**64``. One that does not fit is NaT."""

    def init(self, rows: Rows) -> Fields:
        def update(seen: Fields, row: Row) -> Fields:
            total, wrap = _wrapping_sum(seen.sum, row.x)
            return Fields(
                sum=total, nats=rows.flag(seen.nats, row.x == NAT), wraps=seen.wraps + wrap
            )

        zero = constant(0, I64)
        return rows.accumulate(update, Fields(sum=zero, nats=zero, wraps=zero))

    def combine(self, a: Fields, b: Fields) -> Fields:
        total, wrap = _wrapping_sum(a.sum, b.sum)
        return Fields(sum=total, nats=a.nats | b.nats, wraps=a.wraps + b.wraps + wrap)

    def finalize(self, accumulator: Fields) -> Value:
        initial = self.params[0].splat()
        total, wrap = _wrapping_sum(accumulator.sum, initial)
        is_missing = (accumulator.nats != 0) | (initial == NAT)
        return where(is_missing | (accumulator.wraps + wrap != 0), NAT, total)


def _wrapping_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """And 1 if it has wrapped past the top, -1 past the bottom, or else 0."""
    total = a + b
    return total, (total < a).to(I64) - (b < 0).to(I64)
