"""A total over a total weight: weighted means and variances, and means that stay integers.

A weight and its element may lie at opposite ends of float64's range, where no one scale suits
both. So these totals are :class:`Wide`, and rare data is added with an exponent for each term.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import ClassVar

from ..reducer import Reducer
from ..rows import Row, Rows
from ..simd.control import Fields, Variables, chosen, when
from ..simd.formats import NAT, TIME
from ..simd.maths import (
    difference,
    fused,
    halves,
    is_finite,
    is_nan,
    multiply_add,
    times_power_of_two,
    two_sum,
)
from ..simd.vector import F64, I64, U64, Value, constant, intrinsic, where
from ..simd.wide import Wide
from .scaled import RANGE, moderate


def _weight(row: Row) -> Value:
    return where(row.valid, row.x.like(1, F64), 0) if row.weight is None else row.weight


def _quarter_gap(a: Value, b: Value) -> Value:
    """``(a - b) / 4``, which cannot overflow."""
    gap = difference(a, b)
    return where(is_finite(gap), gap * 0.25, a.to(F64) * 0.25 - b.to(F64) * 0.25)


class _Weighted(Reducer):
    """The accumulator has a ``total`` and a ``weight``. With no weights, each element has 1."""

    @property
    def depth(self) -> int:
        return 16

    @abstractmethod
    def plain_init(self, rows: Rows) -> Fields:
        """The accumulator by float64 arithmetic, which may leave the range."""

    @abstractmethod
    def exact_row(self, row: Row) -> Fields:
        """The accumulator of one row, whatever its size."""

    def totals(self, total: Wide, weight: Wide) -> Fields:
        return Fields(**total.fields("total"), **weight.fields("weight"))

    def init(self, rows: Rows) -> Fields:
        def note_extremes(flags: Value, row: Row) -> Value:
            for x in (*row.inputs, _weight(row)):
                if x.dtype == F64:
                    flags = flags | -(~moderate(x) & is_finite(x) & (x != 0)).to(I64)
            return flags

        quick = self.plain_init(rows)
        accumulator = Variables(quick)
        doubtful = ~(moderate(quick.total_high, 3 * RANGE) & moderate(quick.weight_high))
        with when(rows.anywhere(doubtful), likely=False):  # most often for zeros, or a NaN
            extreme = doubtful & (rows.accumulate(note_extremes, constant(0), prefetch=False) != 0)
            with when(rows.anywhere(extreme), likely=False):
                slow = rows.accumulate(
                    lambda seen, row: self.combine(seen, self.exact_row(row)),
                    quick.map(lambda field: field.like(0)),
                    prefetch=False,
                )
                accumulator.set(chosen(extreme, slow, quick))
        return accumulator.get()

    def combine(self, a: Fields, b: Fields) -> Fields:
        return self.totals(*(Wide.field(a, n).plus(Wide.field(b, n)) for n in ("total", "weight")))


class Mean(_Weighted):
    def element(self, row: Row) -> Value:
        return row.x

    def plain_init(self, rows: Rows) -> Fields:
        if self.dtypes[0].kind != "f" and self.dtypes[0].itemsize >= 4:
            return self.exact_init(rows)
        sums = rows.total(
            lambda row: {"total": (self.element(row).to(F64), _weight(row)), "weight": _weight(row)}
        )
        return self.totals(Wide.plain(sums.total), Wide.plain(sums.weight))

    def exact_parts(self, row: Row) -> tuple[Value, Value]:
        """An integer as the nearest float64, and the rest."""
        x = self.element(row)
        near, rest = two_sum(*halves(x)) if x.dtype in (I64, U64) else (x.to(F64), x.like(0, F64))
        if self.specialization.inputs[0] == TIME:
            near = where(x == NAT, math.nan, near)
        return near, rest

    def exact_init(self, rows: Rows) -> Fields:
        """Every rounding error is kept, so that large integers cancel."""

        def update(sums: Fields, row: Row) -> Fields:
            (near, rest), weight = self.exact_parts(row), _weight(row)
            product = near * weight
            total, lost = two_sum(sums.total, product)
            lost += multiply_add(rest, weight, fused(near, weight, -product))
            weight, weight_lost = two_sum(sums.weight, weight)
            return Fields(
                total=total, low=sums.low + lost, weight=weight, lost=sums.lost + weight_lost
            )

        start = Fields(**dict.fromkeys(("total", "low", "weight", "lost"), constant(0, F64)))
        sums = rows.accumulate(update, start)
        return self.totals(Wide.plain(sums.total, sums.low), Wide.plain(sums.weight, sums.lost))

    def exact_row(self, row: Row) -> Fields:
        x, weight = self.element(row), Wide.of(_weight(row))
        if x.floating:
            return self.totals(Wide.of(x.to(F64)).times(weight), weight)
        near, rest = self.exact_parts(row)
        product = near * weight.high
        low = multiply_add(rest, weight.high, fused(near, weight.high, -product))
        return self.totals(Wide(product, low, weight.exponent), weight)

    def finalize(self, accumulator: Fields) -> Value:
        total, weight = (Wide.field(accumulator, name).rounded() for name in ("total", "weight"))
        return where(weight.high == 0, math.nan, total.over(weight).value())


class AbsMean(Mean):
    def element(self, row: Row) -> Value:
        return abs(row.x)


class TotalWeight(Mean):
    """Of the elements that count, whatever they are."""

    def plain_init(self, rows: Rows) -> Fields:
        weight = Wide.plain(rows.total(lambda row: {"weight": _weight(row)}).weight)
        return self.totals(weight, weight)

    def exact_row(self, row: Row) -> Fields:
        return self.totals(weight := Wide.of(_weight(row)), weight)

    def finalize(self, accumulator: Fields) -> Value:
        return Wide.field(accumulator, "weight").value()


class IntegerMean(Mean):
    """The exact mean of integers or durations, rounded toward zero as NumPy's is."""

    floors: ClassVar[bool] = False

    @property
    def depth(self) -> int:
        return 16 if self.weighted else 128

    def init(self, rows: Rows) -> Fields:
        if self.weighted:
            return super().init(rows)

        def update(sums: Fields, row: Row) -> Fields:
            x = self.element(row)
            x = x if x.dtype == U64 else x.to(I64)
            return Fields(
                top=sums.top + (x >> 32).view(I64),
                rest=sums.rest + (x & 0xFFFFFFFF).view(I64),
                nats=sums.nats | -(x == NAT).to(I64) if is_time else sums.nats,
            )

        is_time = self.specialization.inputs[0] == TIME
        sums = rows.accumulate(update, Fields(top=constant(0), rest=constant(0), nats=constant(0)))
        high, low = two_sum(sums.top.to(F64) * 2.0**32, sums.rest.to(F64))
        total = Wide.plain(where(sums.nats != 0, math.nan, high), low)
        return self.totals(total, Wide.plain(rows.count()))

    def plain_init(self, rows: Rows) -> Fields:
        return self.exact_init(rows)

    def finalize(self, accumulator: Fields) -> Value:
        """Guess the quotient in float64, and correct it by the exact remainder."""
        weight = Wide.field(accumulator, "weight")
        total = Wide.field(accumulator, "total").at(weight.exponent)
        divisor = weight.high + weight.low
        mean = (total.high + total.low) / divisor
        guess = intrinsic("floor", mean * 2.0**-16) * 2.0**16
        product = guess * weight.high
        rest = (total.high - product) + (total.low - fused(guess, weight.high, -product))
        rest = multiply_add(-guess, weight.low, rest) / divisor
        slack = 2.0**-30 * self.weighted  # fractional weights must not move constant data
        down = intrinsic("floor", rest + slack)
        rest = down if self.floors else where(mean < 0, intrinsic("ceil", rest - slack), down)
        whole = ((guess * 2.0**-16).to(I64) << 16) + rest.to(I64)
        none = NAT if self.specialization.inputs[0] == TIME else 0
        whole = where(is_nan(mean) | (divisor == 0), none, whole)
        return whole.view(U64) if self.dtypes[0] == U64 else whole


class IntegerAbsMean(IntegerMean, AbsMean):
    pass


class DateMean(IntegerMean):
    """Rounded down, since the epoch is no zero to round toward."""

    floors = True


class _Squares(_Weighted):
    """The ``total`` is a sum of squares. Takes what :class:`..variance.Variance` does."""

    root: ClassVar[bool] = False

    def finalize(self, accumulator: Fields) -> Value:
        return self.spread(accumulator, self.root)

    def spread(self, accumulator: Fields, root: bool) -> Value:
        ddof, exhausted = self.params
        total, weight = (
            Wide.field(accumulator, "total").rounded(),
            Wide.field(accumulator, "weight"),
        )
        freedom = weight.plus(Wide.of(-ddof.splat())).rounded()
        variance = total.over(freedom)
        answer = (variance.root() if root else variance).value()
        answer = where(freedom.high > 0, answer, exhausted + total.high * 0)
        return where(weight.high == 0, exhausted, answer)


class Variance(_Squares):
    """As in the plain variance there is a ``shift``, the heaviest element. ``mean`` is that of
    ``(x - shift) / 4``."""

    def plain_init(self, rows: Rows) -> Fields:
        shift = rows.sample()

        def update(sums: Fields, row: Row) -> Fields:
            weight, lost = two_sum(sums.weight, _weight(row))  # ddof may cancel most of it
            first = multiply_add(_weight(row), difference(row.x, shift), sums.first)
            return Fields(weight=weight, low=sums.low + lost, first=first)

        def square(row: Row) -> dict[str, tuple[Value, Value]]:
            gap = difference(row.x, shift) - mean
            return {"m2": (gap * _weight(row), gap)}

        zero = constant(0, F64)
        sums = rows.accumulate(update, Fields(weight=zero, low=zero, first=zero), shift, False)
        mean = where(sums.weight == 0, sums.first, sums.first / sums.weight)
        m2, weight = Wide.plain(rows.total(square, shift).m2), Wide.plain(sums.weight, sums.low)
        return self.totals(m2, weight).replace(shift=shift, mean=mean * 0.25)

    def exact_row(self, row: Row) -> Fields:
        nothing = row.x.to(F64) * 0  # or NaN
        totals = self.totals(Wide.plain(nothing), Wide.of(_weight(row)))
        return totals.replace(shift=row.x, mean=nothing)

    def combine(self, a: Fields, b: Fields) -> Fields:
        both = super().combine(a, b)
        first, second, weight = (Wide.field(side, "weight").rounded() for side in (a, b, both))
        # The heavier side's shift is kept; an empty side's is noise.
        first_high = times_power_of_two(first.high, first.exponent - second.exponent)
        swap = (second.high > first_high) | (first.high == 0)
        light = Wide(*(where(swap, p, q) for p, q in zip(first, second, strict=True)))
        heavy = Wide(*(where(swap, q, p) for p, q in zip(first, second, strict=True)))
        alone = light.high == 0
        gap = Wide.of(where(alone, 0, _quarter_gap(b.shift, a.shift) + (b.mean - a.mean)))
        change = gap.times(light.over(weight._replace(high=where(alone, 1, weight.high))))
        m2 = Wide.field(both, "total").plus(gap.times(change).times(heavy).shifted(4).eased())
        return both.replace(
            **m2.fields("total"),
            shift=where(swap, b.shift, a.shift),
            mean=where(swap, b.mean - change.value(), a.mean + change.value()),
        )

    def standard(self, accumulator: Fields) -> Fields:
        """As in the plain variance. Only data near the top of the range has a scale below 1."""
        total, shift = Wide.field(accumulator, "total"), accumulator.shift
        mean, deviation = accumulator.mean + total.high * 0, self.spread(accumulator, True)
        mean = where(accumulator.weight_high == 0, math.nan, mean)
        if shift.dtype != F64:
            return Fields(shift=shift, mean=mean * 4, deviation=deviation)
        scale = where((abs(shift) > 2.0**900) | (deviation > 2.0**900), shift.like(0.25), 1)
        return Fields(
            scale=scale, shift=shift * scale, mean=mean * (4 * scale), deviation=deviation * scale
        )


class StandardDeviation(Variance):
    root = True


class VarianceAbout(_Squares):
    """About a mean that is given, as ``y``."""

    def plain_init(self, rows: Rows) -> Fields:
        def terms(row: Row) -> dict[str, Value | tuple[Value, Value]]:
            gap = difference(row.x, row.y)
            if row.weight is None:
                return {"total": (gap, gap)}
            return {"total": (gap * row.weight, gap), "weight": row.weight}

        sums = rows.total(terms)
        weight = sums.weight if self.weighted else rows.count()
        return self.totals(Wide.plain(sums.total), Wide.plain(weight))

    def exact_row(self, row: Row) -> Fields:
        gap, weight = Wide.of(_quarter_gap(row.x, row.y)).shifted(2), Wide.of(_weight(row))
        return self.totals(gap.times(gap).times(weight), weight)


class DeviationAbout(VarianceAbout):
    root = True
