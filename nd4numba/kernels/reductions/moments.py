"""Skew and kurtosis, and the covariance of two arrays with what follows from it.

As in the variance, each operand has a ``shift``, which is one of its elements, and its ``mean`` is
that of what is left. So constant data has no spread at all, and an offset cancels exactly.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from ..reducer import Specialization
from ..rows import Row, Rows, Term
from ..simd.control import Fields, chosen
from ..simd.maths import difference, exponent_of, multiply_add, sqrt, times_power_of_two
from ..simd.vector import F32, F64, Value, constant, larger, smaller, where
from .scaled import Powers, Scaled, Scales, moderate, scaled, unscaled


class _Centred(Scaled):
    """The accumulator has a ``weight``; an ``x_shift`` and an ``x_mean``, and the same for any
    ``y``; and ``sums`` of products of distances from the means."""

    reach = 100  # a weight times a fourth power must stay in range
    sums: ClassVar[Mapping[str, Powers]]

    @property
    def depth(self) -> int:
        return 16 if self.precise else 64

    @property
    def operands(self) -> str:
        return "xy"[: len(self.dtypes)]

    @abstractmethod
    def cross_terms(self, a: Fields, b: Fields, gaps: Fields, shares: Fields) -> Fields:
        """What each sum gains when parts are joined whose means are ``gaps`` apart."""

    def operand(self, rows: Rows, row: Row, name: str) -> Value:
        return getattr(row, name)

    def scaled_operands(self) -> Sequence[str]:
        return [*super().scaled_operands(), *["weight"] * self.weighted]

    def powers(self) -> Mapping[str, Powers]:
        places = {f"{n}_{part}": Powers(**{n: 1}) for n in "xy" for part in ("shift", "mean")}
        sums = {name: powers._replace(weight=1) for name, powers in self.sums.items()}
        return {**places, **sums, "weight": Powers(weight=1)}

    def trusted(self, fields: Fields) -> Value:
        trusted = moderate(fields.weight, self.reach)
        for name in set(self.scaled_operands()) & set("xy"):
            square = fields[f"{name}_shift"] * fields[f"{name}_shift"]
            size = larger(square * fields.weight, fields[name * 2])
            trusted = trusted & moderate(size / fields.weight, 2 * self.reach)
        return trusted

    def scaled_init(self, rows: Rows, scales: Scales) -> Fields:
        def weight(row: Row) -> Value:
            return row.valid.to(F64) if row.weight is None else scaled(row.weight, scales.weight)

        def elements(row: Row) -> Fields:
            return Fields(
                **{n: scaled(self.operand(rows, row, n), getattr(scales, n)) for n in self.operands}
            )

        def heaviest(best: Fields, row: Row) -> Fields:
            return chosen(
                weight(row) > best.weight, elements(row).replace(weight=weight(row)), best
            )

        def offsets(row: Row) -> Fields:
            return elements(row).map(
                lambda x, shift: where(row.valid, difference(x, shift), 0), shifts
            )

        def first(row: Row) -> dict[str, Term]:
            return {"weight": weight(row), **vars(offsets(row).map(weight(row).__mul__))}

        def central(row: Row) -> dict[str, Term]:
            gaps = offsets(row).map(lambda offset, mean: offset - mean, means)
            return {name: _product(weight(row), gaps, powers) for name, powers in self.sums.items()}

        zeros = {name: constant(0, d) for name, d in zip("xy", self.dtypes, strict=False)}
        shifts = rows.accumulate(heaviest, Fields(**zeros, weight=constant(0, F64)), prefetch=False)
        totals = rows.total(first, prefetch=False)
        total = totals.weight
        means = totals.replace(weight=None).map(lambda x: where(total == 0, x, x / total))
        places = {f"{n}_shift": shifts[n] for n in self.operands}
        places |= {f"{n}_mean": means[n] for n in self.operands}
        return rows.total(central).replace(weight=total, **places)

    def scaled_combine(self, a: Fields, b: Fields) -> Fields:
        # The heavier side's shifts are kept; an empty side's are noise.
        swap = b.weight > a.weight
        a, b = chosen(swap, b, a), chosen(swap, a, b)
        weight, alone = a.weight + b.weight, b.weight == 0
        light = where(alone, 0, b.weight / weight)
        apart = {
            n: difference(b[f"{n}_shift"], a[f"{n}_shift"]) + (b[f"{n}_mean"] - a[f"{n}_mean"])
            for n in self.operands
        }
        gaps = Fields(**apart).map(lambda gap: where(alone, 0, gap))
        gained = self.cross_terms(a, b, gaps, Fields(a=1 - light, b=light, both=a.weight * light))
        means = {f"{n}_mean": multiply_add(gaps[n], light, a[f"{n}_mean"]) for n in self.operands}
        sums = gained.map(lambda extra, left, right: left + (right + extra), a, b)
        return a.replace(weight=weight, **means, **sums)


def _product(weight: Value, gaps: Fields, powers: Powers) -> Value:
    for name in "x" * powers.x + "y" * powers.y:
        weight = weight * gaps[name]
    return weight


def rescaled(x: Value, up: Sequence[Value | None], down: Sequence[Value | None]) -> Value:
    """``x`` times some scales and over others, with no overflow on the way."""
    signed = [(sign, s) for sign, some in ((1, up), (-1, down)) for s in some if s is not None]
    exponents = [sign * exponent_of(scale) for sign, scale in signed]
    return times_power_of_two(x, sum(exponents[1:], exponents[0])) if exponents else x


class Skew(_Centred):
    """Takes whether to leave the bias in."""

    sums: ClassVar[Mapping[str, Powers]] = {"xx": Powers(x=2), "xxx": Powers(x=3)}

    def cross_terms(self, a: Fields, b: Fields, gaps: Fields, shares: Fields) -> Fields:
        """Pébay's formulas (Sandia report SAND2008-6212)."""
        second = gaps.x * gaps.x * shares.both
        third = second * (shares.a - shares.b) + 3 * (shares.a * b.xx - shares.b * a.xx)
        return Fields(xx=second, xxx=gaps.x * third)

    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        skew = accumulator.xxx / accumulator.xx / sqrt(accumulator.xx / accumulator.weight)
        n = unscaled(accumulator.weight, scales.weight)
        corrected = skew * sqrt(1 - 1 / n) / (1 - 2 / n)
        return where((n > 2) & (self.params[0].splat() == 0), corrected, skew)


class Kurtosis(Skew):
    """Takes whether to leave the bias in, and whether to subtract 3."""

    sums: ClassVar[Mapping[str, Powers]] = {**Skew.sums, "xxxx": Powers(x=4)}

    def cross_terms(self, a: Fields, b: Fields, gaps: Fields, shares: Fields) -> Fields:
        lower, gap = super().cross_terms(a, b, gaps, shares), gaps.x
        squares = shares.a * shares.a * b.xx + shares.b * shares.b * a.xx
        even = lower.xx * (1 - 3 * shares.a * shares.b) + 6 * squares
        return lower.replace(xxxx=gap * (gap * even + 4 * (shares.a * b.xxx - shares.b * a.xxx)))

    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        ratio = accumulator.xxxx / accumulator.xx / (accumulator.xx / accumulator.weight)
        share = 1 / unscaled(accumulator.weight, scales.weight)
        corrected = ((1 + share) * (ratio - 3) + 6 * share) * (1 - share)
        corrected = corrected / ((1 - 2 * share) * (1 - 3 * share))
        is_corrected = (3 * share < 1) & (self.params[0].splat() == 0)
        excess = where(is_corrected, corrected, ratio - 3)
        return where(self.params[1] != 0, excess, where(is_corrected, corrected + 3, ratio))


class Covariance(_Centred):
    """Takes ``ddof``."""

    sums: ClassVar[Mapping[str, Powers]] = {
        "xx": Powers(x=2),
        "xy": Powers(x=1, y=1),
        "yy": Powers(y=2),
    }

    def cross_terms(self, a: Fields, b: Fields, gaps: Fields, shares: Fields) -> Fields:
        return Fields(**{name: _product(shares.both, gaps, p) for name, p in self.sums.items()})

    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        freedom = accumulator.weight - scaled(self.params[0].splat(), scales.weight)
        covariance = rescaled(accumulator.xy / freedom, (), (scales.x, scales.y))
        return where((freedom > 0) & (accumulator.weight > 0), covariance, math.nan)


class Trend(Covariance):
    """Of one array with its positions, which stand as ``y``."""

    indexed = True

    def __init__(self, specialization: Specialization, params: Sequence[Value]) -> None:
        super().__init__(specialization, params)
        self.dtypes.append(F64)

    @property
    def precise(self) -> bool:
        return self.dtypes[0] != F32

    def scaled_operands(self) -> Sequence[str]:
        return [name for name in super().scaled_operands() if name != "y"]

    def operand(self, rows: Rows, row: Row, name: str) -> Value:
        return row.x if name == "x" else rows.index(row.number).splat()


class Correlation(Covariance):
    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        xx, xy, yy = (accumulator[name] / accumulator.weight for name in self.sums)
        return smaller(1, larger(-1, xy / sqrt(xx * yy)))


class Slope(Covariance):
    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        return rescaled(accumulator.xy / accumulator.xx, (scales.x,), (scales.y,))


class Intercept(Covariance):
    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        slope = accumulator.xy / accumulator.xx
        near = multiply_add(-slope, accumulator.x_shift.to(F64), accumulator.y_shift.to(F64))
        rest = multiply_add(-slope, accumulator.x_mean, accumulator.y_mean)
        return unscaled(near + rest, scales.y)
