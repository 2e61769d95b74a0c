"""Largest and smallest elements, and where they are."""

from __future__ import annotations

import enum
import math

from ..reducer import Reducer
from ..rows import Alarm, Row, Rows
from ..simd.control import Fields, Variables, chosen, when
from ..simd.maths import highest, is_nan, lowest, small_to_integer
from ..simd.vector import F64, Value, constant, larger, signed, smaller, unsigned, where


class Extremum(enum.Enum):
    """Which element is the best."""

    MAX = (True, False)
    MIN = (False, False)
    ABS_MAX = (True, True)
    ABS_MIN = (False, True)

    def __init__(self, largest: bool, absolute: bool) -> None:
        self.largest, self.absolute = largest, absolute


class Comparing(Reducer):
    formula: Extremum

    def key(self, x: Value) -> Value:
        return abs(x) if self.formula.absolute else x

    def exceeds(self, a: Value, b: Value) -> Value:
        return a > b if self.formula.largest else a < b

    def worst(self) -> Value:
        dtype = self.key(constant(0, self.dtypes[0])).dtype
        return constant(lowest(dtype) if self.formula.largest else highest(dtype), dtype)


class Extreme(Comparing):
    """Takes ``initial``. With ``skipna``, NaN stands for a slice with nothing in it."""

    def init(self, rows: Rows) -> Fields:
        def update(seen: Fields, row: Row) -> Fields:
            x = where(row.valid, self.key(row.x), self.worst())
            best = where(self.exceeds(x, seen.best), x, seen.best)
            return Fields(best=best, nans=rows.flag(seen.nans, is_nan(x)))

        seen = rows.accumulate(
            update, Fields(best=self.worst(), nans=constant(0, signed(rows.dtype)))
        )
        if not seen.best.floating:
            return Fields(best=seen.best)
        void = rows.count() == 0 if self.specialization.skipna else seen.nans != 0
        return Fields(best=where(void, math.nan, seen.best))

    def single(self, rows: Rows) -> Fields:
        row = rows.only()
        is_void = row.x.floating and self.specialization.skipna
        nothing = self.worst().like(math.nan) if is_void else self.worst()
        return Fields(best=where(rows.unskipped(row), self.key(row.x), nothing))

    def combine(self, a: Fields, b: Fields) -> Fields:
        a = chosen(is_nan(a.best if self.specialization.skipna else b.best), b, a)
        return chosen(self.exceeds(b.best, a.best), b, a)

    def finalize(self, accumulator: Fields) -> Value:
        initial = self.params[0].to(accumulator.best.dtype).splat()
        return self.combine(accumulator, Fields(best=initial)).best


class PeakToPeak(Reducer):
    """The largest element minus the smallest: unsigned for integers, so that it always fits."""

    def init(self, rows: Rows) -> Fields:
        low, high = (constant(end(rows.dtype), rows.dtype) for end in (lowest, highest))

        def update(seen: Fields, row: Row) -> Fields:
            return Fields(
                least=smaller(where(row.valid, row.x, high), seen.least),
                most=larger(where(row.valid, row.x, low), seen.most),
                nans=rows.flag(seen.nans, is_nan(row.x)),
            )

        start = Fields(least=high, most=low, nans=constant(0, signed(rows.dtype)))
        seen = rows.accumulate(update, start)
        most = where(seen.nans != 0, math.nan, seen.most) if low.floating else seen.most
        return Fields(least=seen.least, most=most)

    def combine(self, a: Fields, b: Fields) -> Fields:
        most = where(is_nan(a.most), a.most, larger(a.most, b.most))
        return Fields(least=smaller(a.least, b.least), most=most)

    def finalize(self, accumulator: Fields) -> Value:
        least, most = accumulator.least, accumulator.most
        if most.floating:
            return where(most < least, math.nan, most.to(F64) - least.to(F64))
        return where(most < least, 0, most - least).view(unsigned(most.dtype))


class ArgExtreme(Comparing):
    """The first extreme, or the first NaN. Takes the answer for a slice with nothing in it."""

    indexed = True

    def beats(self, a: Value, b: Value) -> Value:
        not_worse = b >= a if self.formula.largest else b <= a
        return ~not_worse & ~is_nan(b)

    def init(self, rows: Rows) -> Fields:
        narrow = unsigned(rows.dtype)

        def update(seen: Fields, row: Row) -> Fields:
            x = self.key(row.x)
            better = self.beats(x, seen.best)
            better = row.valid & (better | (seen.row == 255) if rows.has_gaps else better)
            return chosen(better, Fields(best=x, row=row.number.to(narrow)), seen)

        def quick_update(seen: Fields, row: Row) -> Fields:
            nans.note_nans(row.x)
            x = where(row.valid, self.key(row.x), self.worst())
            return chosen(
                self.exceeds(x, seen.best), Fields(best=x, row=row.number.to(narrow)), seen
            )

        start = Fields(best=self.worst(), row=constant(255 if rows.has_gaps else 0, narrow))
        if rows.has_gaps or rows.dtype.kind != "f":
            seen = rows.accumulate(update, start)
        else:
            nans = Alarm(rows.dtype)
            leaders = Variables(rows.accumulate(quick_update, start))
            with when(nans.raised(), likely=False):
                leaders.set(rows.accumulate(update, start, prefetch=False))
            seen = leaders.get()
        return Fields(
            best=seen.best, index=where(rows.count() == 0, math.inf, rows.index(seen.row))
        )

    def combine(self, a: Fields, b: Fields) -> Fields:
        earlier = b.index < a.index  # infinity, for none, is last
        return chosen(self.beats(b.best, a.best) | (earlier & ~self.beats(a.best, b.best)), b, a)

    def finalize(self, accumulator: Fields) -> Value:
        index = accumulator.index
        return where(index < math.inf, small_to_integer(index), self.params[0])
