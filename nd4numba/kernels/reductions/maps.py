"""Each element against its slice: what becomes of it, once a reducer has been through them all."""

from __future__ import annotations

import math
from typing import Any

from ..reducer import SliceMap
from ..rows import Row
from ..simd.control import Fields
from ..simd.maths import (
    EXP_SERIES,
    LN2,
    difference,
    exp_steps,
    finite_log1p,
    hypot,
    is_nan,
    multiply_add,
    polynomial,
    two_sum,
)
from ..simd.vector import F32, F64, Value, complex_of, larger, where
from .scaled import scaled, unscaled


def _scale(fit: Fields, name: str = "scale") -> Value | None:
    return vars(fit).get(name)


class Demean(SliceMap):
    """On a variance, whose mean is in two parts. So an offset cancels before anything is
    rounded."""

    def fit(self, accumulator: Fields) -> Fields:
        standard = self.reducer.standard(accumulator).replace(deviation=None)
        if self.reducer.precise:
            return standard
        return Fields(mean=standard.shift.to(F64) + standard.mean)

    def gap(self, fit: Fields, x: Value) -> Value:
        """From the mean, in the fit's scale."""
        if not self.reducer.precise:
            return x.to(F64) - fit.mean
        return difference(scaled(x, _scale(fit)), fit.shift) - fit.mean

    def mapped(self, fit: Fields, row: Row) -> Value:
        return unscaled(self.gap(fit, row.x), _scale(fit))


class ZScore(Demean):
    def fit(self, accumulator: Fields) -> Fields:
        return self.with_deviation(accumulator, self.reducer.standard(accumulator).deviation)

    def with_deviation(self, accumulator: Fields, deviation: Value) -> Fields:
        fit, deviation = super().fit(accumulator), where(deviation > 0, deviation, math.nan)
        if self.reducer.precise:
            return fit.replace(deviation=deviation)
        return fit.replace(inverse=1 / deviation)

    def mapped(self, fit: Fields, row: Row) -> Value:
        gap = self.gap(fit, row.x)
        return gap / fit.deviation if self.reducer.precise else gap * fit.inverse


class ComplexDemean(SliceMap):
    """The real parts and the imaginary ones each have a map of their own."""

    of_part: type[Demean] = Demean

    def _part(self, name: str) -> Any:
        return self.of_part(self.reducer.of_part(name))

    def fit_part(self, accumulator: Fields, name: str) -> Fields:
        return self._part(name).fit(self.reducer.fields_of(accumulator, name))

    def fit(self, accumulator: Fields) -> Fields:
        return self.reducer.joined(lambda name: self.fit_part(accumulator, name))

    def mapped(self, fit: Fields, row: Row) -> Value:
        def part(name: str) -> Value:
            own = row._replace(inputs=[getattr(row.x, name)])
            return self._part(name).mapped(self.reducer.fields_of(fit, name), own)

        return complex_of(part("real"), part("imag"))


class ComplexZScore(ComplexDemean):
    of_part = ZScore

    def fit_part(self, accumulator: Fields, name: str) -> Fields:
        own, other = (
            self.reducer.of_part(part).standard(self.reducer.fields_of(accumulator, part))
            for part in sorted(("real", "imag"), key=name.__ne__)
        )
        beside = scaled(unscaled(other.deviation, _scale(other)), _scale(own))
        deviation = where(is_nan(own.deviation), math.nan, hypot(own.deviation, beside))
        return self._part(name).with_deviation(self.reducer.fields_of(accumulator, name), deviation)


class Detrend(SliceMap):
    """On the covariance of ``x`` with its times, ``y``. If those have no spread the line is
    level."""

    def fit(self, accumulator: Fields) -> Fields:
        slope = where(accumulator.yy == 0, accumulator.xx * 0, accumulator.xy / accumulator.yy)
        return accumulator.replace(slope=slope, weight=None, xx=None, xy=None, yy=None)

    def mapped(self, fit: Fields, row: Row) -> Value:
        x, time = (
            difference(scaled(value, _scale(fit, f"{name}_scale")), fit[f"{name}_shift"])
            - fit[f"{name}_mean"]
            for name, value in zip("xy", row.inputs, strict=True)
        )
        return unscaled(multiply_add(-fit.slope, time, x), _scale(fit, "x_scale"))


class LogSoftmax(SliceMap):
    """On ``logsumexp``, which keeps the largest element apart from what the ``rest`` add to it."""

    absent = -math.inf

    def _fit(self, accumulator: Fields, number: Value) -> Fields:
        """A slice of nothing but ``-inf`` has nothing to share out."""
        top, is_void = accumulator.top, is_nan(accumulator.rest)
        if top.floating:
            is_void = is_void | (top == -math.inf)
        number = where(is_void, math.nan, number)
        return Fields(top=top, number=number.to(top.dtype) if top.floating else number)

    def fit(self, accumulator: Fields) -> Fields:
        return self._fit(accumulator, finite_log1p(larger(0, accumulator.rest)))

    def gap(self, fit: Fields, x: Value) -> Value:
        """Between equal infinities it is 0."""
        return where(x == fit.top, 0, x - fit.top) if x.floating else difference(x, fit.top)

    def mapped(self, fit: Fields, row: Row) -> Value:
        return self.gap(fit, row.x) - fit.number


class Softmax(LogSoftmax):
    absent = 0

    def fit(self, accumulator: Fields) -> Fields:
        return self._fit(accumulator, 1 / (1 + accumulator.rest))

    def mapped(self, fit: Fields, row: Row) -> Value:
        """The exponential would magnify the rounding of its argument, which is therefore kept."""
        gap = self.gap(fit, row.x)
        lift = 26 if gap.dtype == F32 else 55  # so that only the last product can be subnormal
        scale, steps, near = exp_steps(gap, lift)
        if row.x.floating:
            lost = two_sum(row.x, -fit.top)[1]
            near = near + where(abs(lost) < 2.0**-10, lost, 0)  # or the result is 0 in any case
        r = multiply_add(steps, -LN2[gap.dtype][1], near)
        more, share = multiply_add(r * r, polynomial(r, EXP_SERIES[r.dtype]), r), scale * fit.number
        return multiply_add(share, more, share) * 2.0**-lift
