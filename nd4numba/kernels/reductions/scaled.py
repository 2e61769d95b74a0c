"""Keeping float64 intermediates in range, by exact powers of two."""

from __future__ import annotations

import functools
import operator
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from ..conditions import is_extreme
from ..reducer import LightForm, Reducer
from ..rows import Row, Rows
from ..simd.control import Fields, Variables, chosen, when
from ..simd.maths import exponent_of, power_of_two
from ..simd.vector import F64, I64, Value, constant, larger, smaller, where

# Data is brought within 2**200 of 1, so that a product of two sums of squares can neither
# overflow nor vanish. ``conditions.is_extreme`` allows half of this range.
RANGE = 200
LARGEST_SQUARE = 2.0 ** (2 * RANGE + 8)


class Scales(NamedTuple):
    """What each operand is multiplied by. ``None`` is 1, and costs nothing."""

    x: Value | None = None
    y: Value | None = None
    weight: Value | None = None


class Powers(NamedTuple):
    """The power to which a field of the accumulator holds each scale."""

    x: int = 0
    y: int = 0
    weight: int = 0


def scaled(x: Value, scale: Value | None) -> Value:
    return x if scale is None else x * scale


def unscaled(x: Value, scale: Value | None) -> Value:
    return x if scale is None else x * ((2046 << 52) - scale.view(I64)).view(F64)


def moderate(x: Value, bits: int = RANGE) -> Value:
    """Whether the size of ``x`` is within so many powers of two of 1."""
    return (abs(x) >= 2.0**-bits) & (abs(x) <= 2.0**bits)


class UnscaledForm(LightForm):
    """Its records have no scales, so an element that needs one goes to the accumulator."""

    def __init__(self, scaled: Scaled) -> None:
        unscaled = type(scaled)(scaled.specialization._replace(moderate=True), scaled.params)
        super().__init__(unscaled)
        self.operands, self.powers = scaled.scaled_operands(), scaled.powers()
        self.needs_scale = scaled.needs_scale

    def is_odd(self, row: Row) -> Value | None:
        if not self.operands:
            return None
        tests = (self.needs_scale(x) for x in row.inputs if x.dtype == F64)
        return functools.reduce(operator.or_, tests)

    def accumulator(self, record: Fields, identity: Fields) -> Fields:
        """Zeros keep the identity's scale, which gives way to that of tiny elements."""
        scales = {}
        for operand in self.operands:
            powers = self.powers.items()
            held = [record[n] != 0 for n, p in powers if getattr(p, operand) and n in vars(record)]
            name = f"{operand}_scale"
            scales[name] = where(functools.reduce(operator.or_, held), 1, identity[name])
        return super().accumulator(record.replace(**scales), identity)


class Scaled(Reducer):
    """A reducer whose float64 operands are each multiplied by a scale, such as ``x_scale``, that
    the accumulator carries. Narrower operands cannot leave float64's range, and have none."""

    reach: ClassVar[int] = RANGE

    @abstractmethod
    def powers(self) -> Mapping[str, Powers]:
        """For each field that holds a scale."""

    @abstractmethod
    def scaled_init(self, rows: Rows, scales: Scales) -> Fields: ...

    @abstractmethod
    def scaled_combine(self, a: Fields, b: Fields) -> Fields: ...

    @abstractmethod
    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value: ...

    @abstractmethod
    def trusted(self, fields: Fields) -> Value:
        """The lanes in which unscaled fields show that they stayed in range."""

    def scaled_operands(self) -> Sequence[str]:
        wide = [name for name, dtype in zip("xy", self.dtypes, strict=False) if dtype == F64]
        return [] if self.specialization.moderate else wide

    def needs_scale(self, x: Value) -> Value:
        """Which float64 elements a ``moderate`` kernel cannot take."""
        return is_extreme(x)

    def light_form(self) -> LightForm:
        return UnscaledForm(self)

    def size(self, row: Row, operand: str) -> Value:
        """The value that sets an operand's scale."""
        return getattr(row, operand)

    def _joined(self, fields: Fields, scales: Fields) -> Fields:
        return fields.replace(**{f"{name}_scale": scales[name] for name in self.scaled_operands()})

    def _parted(self, accumulator: Fields) -> tuple[Fields, Fields]:
        scales = {name: accumulator[f"{name}_scale"] for name in self.scaled_operands()}
        return accumulator.replace(**{f"{name}_scale": None for name in scales}), Fields(**scales)

    def _each_operand(self, number: float) -> Fields:
        return Fields(**dict.fromkeys(self.scaled_operands(), constant(number, F64)))

    def init(self, rows: Rows) -> Fields:
        if not self.scaled_operands():
            return self.scaled_init(rows, Scales())
        quick = self.scaled_init(rows, Scales())
        trusted = self.trusted(quick)
        accumulator = Variables(self._joined(quick, self._each_operand(1)))
        with when(~trusted.all(), likely=False):
            accumulator.set(chosen(trusted, accumulator.get(), self._careful_init(rows)))
        return accumulator.get()

    def _careful_init(self, rows: Rows) -> Fields:
        def update(most: Fields, row: Row) -> Fields:
            sizes = Fields(**{name: abs(self.size(row, name)) for name in self.scaled_operands()})
            return sizes.map(larger, most)

        def scale_for(most: Value) -> Value:
            exponent = exponent_of(most)
            return power_of_two(larger(smaller(exponent, self.reach), -self.reach) - exponent)

        scales = rows.accumulate(update, self._each_operand(0), prefetch=False).map(scale_for)
        return self._joined(self.scaled_init(rows, Scales(**scales)), scales)

    def combine(self, a: Fields, b: Fields) -> Fields:
        if not self.scaled_operands():
            return self.scaled_combine(a, b)
        (left, left_scales), (right, right_scales) = self._parted(a), self._parted(b)
        sides = Variables(left), Variables(right)
        common = left_scales.map(smaller, right_scales)
        differ = vars(left_scales.map(operator.ne, right_scales)).values()
        with when(functools.reduce(operator.or_, differ).any(), likely=False):
            for side, side_scales in zip(sides, (left_scales, right_scales), strict=True):
                side.set(self._rescaled(side.get(), Scales(**common.map(unscaled, side_scales))))
        return self._joined(self.scaled_combine(sides[0].get(), sides[1].get()), common)

    def _rescaled(self, fields: Fields, ratios: Scales) -> Fields:
        values = dict(vars(fields))
        for name in values:
            for ratio, power in zip(ratios, self.powers().get(name, ()), strict=False):
                for _ in range(power):
                    values[name] = scaled(values[name], ratio)
        return Fields(**values)

    def finalize(self, accumulator: Fields) -> Value:
        fields, scales = self._parted(accumulator)
        return self.scaled_finalize(fields, Scales(**scales))
