"""Variance and standard deviation, in one trip through memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..reducer import LightForm
from ..rows import Row, Rows, Term
from ..simd.control import Fields
from ..simd.maths import difference, multiply_add, settle, sqrt, two_sum
from ..simd.vector import F64, Value, constant, larger, where
from .scaled import (
    LARGEST_SQUARE,
    RANGE,
    Powers,
    Scaled,
    Scales,
    UnscaledForm,
    moderate,
    scaled,
    unscaled,
)


def _with_square(gap: Value) -> dict[str, Term]:
    return {"first": gap, "second": (gap, gap)}


def _of_sums(count: Value, first: Value, second: Value) -> tuple[Value, Value]:
    """The mean and ``m2``, from the sums of some values and of their squares."""
    share = 1 / larger(count, 1)
    return first * share, multiply_add(count, second, -first * first) * share


class _Welford(UnscaledForm):
    """Welford's update about the first element. A record is too short to need ``m2_low``."""

    most = 64

    def blank(self) -> Fields:
        return super().blank().replace(m2_low=None)

    def with_one(self, record: Fields, element: Rows) -> Fields:
        x, count = element.only().x, record.count + 1
        shift = where(record.count == 0, x, record.shift)
        gap = difference(x, shift) - record.mean
        change = gap * (1 / count)  # so that the next element need not wait for a division
        m2 = multiply_add(gap, gap - change, record.m2)
        return Fields(count=count, shift=shift, mean=record.mean + change, m2=m2)


class _PlainSums(_Welford):
    """For narrow data. Until the end, ``mean`` and ``m2`` are sums about the shift."""

    most = 128

    def with_one(self, record: Fields, element: Rows) -> Fields:
        x = element.only().x
        gap = difference(x, shift := where(record.count == 0, x, record.shift))
        m2 = multiply_add(gap, gap, record.m2)
        return Fields(count=record.count + 1, shift=shift, mean=record.mean + gap, m2=m2)

    def accumulator(self, record: Fields, identity: Fields) -> Fields:
        mean, m2 = _of_sums(record.count, record.mean, record.m2)
        return super().accumulator(record.replace(mean=mean, m2=m2), identity)


class Variance(Scaled):
    """Takes ``ddof``, and the answer when elements remain but no degrees of freedom do.
    That answer may be ``-inf``, which no variance is, to mark a slice for masking.

    The accumulator is a ``count``, a ``shift``, the ``mean`` of ``x - shift``, and ``m2``, the sum
    of squares about the mean. The shift starts as one of the elements, so constant data gives
    exact zeros, and a large offset (or a 64-bit integer) is subtracted before anything is rounded.
    """

    counted = True

    def compensated(self, accumulator: Fields) -> Sequence[str]:
        return ["m2"] * self.precise

    @property
    def one_pass(self) -> bool:
        """Sums about the shift cancel by at most a group's depth, which narrow data can afford."""
        return not self.precise or self.dtypes[0].itemsize <= 2

    @property
    def depth(self) -> int:
        return 128 if self.one_pass else 16

    def light_form(self) -> LightForm:
        return (_PlainSums if self.one_pass else _Welford)(self)

    def powers(self) -> Mapping[str, Powers]:
        return {
            **dict.fromkeys(("shift", "mean"), Powers(x=1)),
            **dict.fromkeys(("m2", "m2_low"), Powers(x=2)),
        }

    def trusted(self, fields: Fields) -> Value:
        return moderate(larger(fields.shift * fields.shift, fields.m2), 2 * RANGE)

    def scaled_init(self, rows: Rows, scales: Scales) -> Fields:
        sample = rows.sample()
        shift = scaled(sample, scales.x)

        def offset(row: Row) -> Value:
            return difference(scaled(row.x, scales.x), shift)

        if self.one_pass:
            sums = rows.total(lambda row: _with_square(offset(row)), sample)
            count = rows.count()
            mean, m2 = _of_sums(count, sums.first, sums.second)
        else:
            sums = rows.total(lambda row: {"first": offset(row)}, sample, prefetch=False)
            count = rows.count()
            mean = sums.first / larger(count, 1)
            m2 = rows.total(
                lambda row: {"m2": ((gap := where(row.valid, offset(row) - mean, 0)), gap)}, sample
            ).m2
        return Fields(
            count=count,
            shift=shift,
            mean=mean,
            m2=m2,
            m2_low=m2.like(-0.0) if self.precise else None,
        )

    def single(self, rows: Rows) -> Fields:
        if self.scaled_operands() or rows.dtype.kind == "c":
            return self.init(rows)
        x = rows.accumulate(lambda _, row: row.x, constant(0, rows.dtype))
        nothing = x.to(F64) * 0  # or NaN
        low = nothing.like(-0.0) if self.precise else None
        return Fields(
            count=rows.count(), shift=x, mean=nothing.like(0), m2=abs(nothing), m2_low=low
        )

    def step(self, load: Callable[[], Fields], rows: Rows) -> tuple[Fields, Value] | None:
        """One pass about the mean so far, which cannot cancel much if that has the more weight."""
        if self.dtypes[0].kind != "f":
            return None
        before = load()
        centre = before.shift.to(F64) + before.mean

        def terms(row: Row) -> dict[str, Term]:
            x = row.x.to(F64)
            gap = multiply_add(x, before.x_scale, -centre) if self.precise else x - centre
            return _with_square(where(row.valid, gap, 0))

        sums = rows.total(terms)
        added, old = rows.count(), load()
        failed = old.count + old.count < added
        if self.precise:
            failed = failed | (sums.second > LARGEST_SQUARE)
        first, second, added = (where(failed, 0, sum_) for sum_ in (sums.first, sums.second, added))
        shift, mean = old.shift, old.mean
        if self.precise:  # the centre becomes the shift, and what rounding took from it counts
            shift, lost = two_sum(shift, mean)
            mean = mean.like(-0.0)
            first, second = first + old.count * lost, multiply_add(old.count * lost, lost, second)
        change = first / larger(old.count + added, 1)
        m2, lost = two_sum(old.m2, multiply_add(-first, change, second))
        m2_low = old.m2_low + lost if self.precise else None
        count = old.count + added
        return old.replace(
            count=count, shift=shift, mean=mean + change, m2=m2, m2_low=m2_low
        ), failed

    def scaled_combine(self, a: Fields, b: Fields) -> Fields:
        count = a.count + b.count
        # The heavier side's shift is kept; an empty side's is noise.
        swap = b.count > a.count
        light, heavy = where(swap, a.count, b.count), where(swap, b.count, a.count)
        gap = where(light == 0, 0, difference(b.shift, a.shift) + (b.mean - a.mean))
        change = gap * where(light == 0, 0, light / count)
        m2, lost = two_sum(a.m2, multiply_add(gap * change, heavy, b.m2))
        return Fields(
            count=count,
            shift=where(swap, b.shift, a.shift),
            mean=where(swap, b.mean - change, a.mean + change),
            m2=m2,
            m2_low=a.m2_low + b.m2_low + lost if self.precise else None,
        )

    def variance(self, fields: Fields) -> Value:
        ddof, exhausted = self.params
        m2 = settle(fields.m2, fields.m2_low) if self.precise else fields.m2
        freedom = fields.count - ddof
        answer = where(freedom > 0, m2 / freedom, exhausted + m2 * 0)
        return where(fields.count == 0, exhausted, answer)

    def standard(self, accumulator: Fields) -> Fields:
        """The mean as ``shift + mean``, and the standard ``deviation``, all times any ``scale``."""
        mean, deviation = accumulator.mean + accumulator.m2 * 0, sqrt(self.variance(accumulator))
        scale = vars(accumulator).get("x_scale")
        return Fields(scale=scale, shift=accumulator.shift, mean=mean, deviation=deviation)

    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        return unscaled(unscaled(self.variance(accumulator), scales.x), scales.x)


class StandardDeviation(Variance):
    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        variance = self.variance(accumulator)
        return where(variance < 0, variance, unscaled(sqrt(variance), scales.x))
