"""Floats with an exponent of their own, for sums of products that would leave float64's range."""

from __future__ import annotations

from typing import NamedTuple

from .control import Fields, Variables, when
from .maths import normalized, power_of_two, settle, sqrt, times_power_of_two, two_sum
from .vector import Value, intrinsic, larger, where


class Wide(NamedTuple):
    """``(high + low) * 2**exponent``. Sums keep their rounding errors in ``low``."""

    high: Value
    low: Value
    exponent: Value

    @classmethod
    def plain(cls, high: Value, low: Value | None = None) -> Wide:
        """A float64 that is known to be far from the ends of the range."""
        return cls(high, high.like(-0.0) if low is None else low, high.like(0))

    @classmethod
    def of(cls, x: Value) -> Wide:
        """Any float64."""
        return cls.plain(x).rounded()

    @classmethod
    def field(cls, accumulator: Fields, name: str) -> Wide:
        return cls(*(accumulator[f"{name}_{part}"] for part in cls._fields))

    def fields(self, name: str) -> dict[str, Value]:
        return {f"{name}_{part}": value for part, value in self._asdict().items()}

    def rounded(self) -> Wide:
        """The same number with no ``low``, and with a ``high`` near 1."""
        factor, exponent = normalized(settle(self.high, self.low))
        return Wide(factor, factor.like(-0.0), self.exponent + exponent)

    def value(self) -> Value:
        return times_power_of_two(settle(self.high, self.low), self.exponent)

    def shifted(self, power: int) -> Wide:
        return self._replace(exponent=self.exponent + power)

    def eased(self) -> Wide:
        """A product, with the exponent 0 if it is moderate: sums of those need no rescaling."""
        moderate = abs(self.exponent) < 400
        high = self.high * power_of_two(where(moderate, self.exponent, 0))
        return Wide(high, self.low, where(moderate | (high == 0), 0, self.exponent))

    def at(self, exponent: Value) -> Fields:
        """``high`` and ``low`` for another exponent."""
        parts = Fields(high=self.high, low=self.low)
        return parts.map(lambda x: times_power_of_two(x, self.exponent - exponent))

    def plus(self, other: Wide) -> Wide:
        common = where(other.high == 0, self.exponent, larger(self.exponent, other.exponent))
        common = where(self.high == 0, other.exponent, common)
        sides = [Variables(Fields(high=side.high, low=side.low)) for side in (self, other)]
        with when((self.exponent != other.exponent).any(), likely=False):
            for variables, side in zip(sides, (self, other), strict=True):
                variables.set(side.at(common))
        a, b = (variables.get() for variables in sides)
        high, lost = two_sum(a.high, b.high)
        return Wide(high, a.low + b.low + lost, common)

    # These take rounded numbers, or products of a few.

    def times(self, other: Wide) -> Wide:
        return Wide(self.high * other.high, self.low, self.exponent + other.exponent)

    def over(self, other: Wide) -> Wide:
        return Wide(self.high / other.high, self.low, self.exponent - other.exponent)

    def root(self) -> Wide:
        half = intrinsic("floor", self.exponent * 0.5)
        return Wide(sqrt(self.high * (1 + self.exponent - 2 * half)), self.low, half)
