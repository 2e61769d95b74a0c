"""Comparisons and arithmetic between each element and a scalar."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence

from ..conditions import TESTS
from ..records import LANES
from ..reducer import ElementwiseOp
from ..simd.control import Fields, Variable, Variables, patch, repeat, when
from ..simd.elementary import power
from ..simd.maths import (
    finite_log,
    fused,
    is_finite,
    is_nan,
    log,
    long_log,
    multiply_add,
    sqrt,
)
from ..simd.vector import F32, F64, Value, constant, intrinsic, larger, smaller, where


class Compare(ElementwiseOp):
    """Takes the tolerance."""

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        return TESTS[self.formula](inputs[0], inputs[1], self.params[0])


def _divisor(s: Value) -> Value:
    """A divisor that cannot trap; callers mend the lanes where it differs from ``s``."""
    return where((s == 0) | _is_minus_one(s), 1, s)


def _is_minus_one(s: Value) -> Value:
    return (s < 0) & (s == -1)


def _divide(x: Value, s: Value) -> Value:
    if x.floating:
        return x / s
    return where(s == 0, 0, where(_is_minus_one(s), -x, x // _divisor(s)))


def _remainder(x: Value, s: Value, nearest: bool) -> Value:
    if not x.floating:
        rest = x % _divisor(s)
        if not nearest:
            return rest
        size, other = abs(rest), abs(_divisor(s)) - abs(rest)
        over = (size > other) | ((size == other) & ((x // _divisor(s)) & 1 != 0))
        return where(over, where(rest < 0, other, -other).view(x.dtype), rest)
    x, s = x.to(F64), s.to(F64)
    size, unit = abs(x), abs(s)
    # The rounded quotient is at most one off, and the fused product is exact.
    quotient = intrinsic("rint" if nearest else "trunc", size / unit)
    rest = fused(-quotient, unit, size)
    if nearest:
        rest = where(2 * abs(rest) > unit, rest - intrinsic("copysign", unit, rest), rest)
    else:
        rest = where(rest < 0, rest + unit, rest)
    rare = ~((quotient < 2.0**52) & is_finite(unit)) & ~is_nan(x)
    return patch(
        rest * intrinsic("copysign", x.like(1), x), rare, "remainder" if nearest else "fmod", x, s
    )


def _integer_power(x: Value, s: Value) -> Value:
    result, base, rest = Variable(x.like(1)), Variable(x), Variable(abs(s))
    with repeat(lambda: (rest != 0).any()):
        result.set(where(rest & 1 != 0, result * base, result))
        base.set(base * base)
        rest.set(rest >> 1)
    return where((s < 0) & (abs(x) != 1), 0, result)


def _power(x: Value, s: Value) -> Value:
    if not x.floating:
        return _integer_power(x, s)
    narrow = x.dtype != F64
    x, s = x.to(F64), s.to(F64)
    root = (s == 0.5) & (x > 0)
    simple = (s == 2) | (s == 1) | root
    result = Variable(where(s == 2, x * x, x))
    with when(root.any()):
        result.set(where(root, sqrt(x), result))
    with when(~simple.all()):
        result.set(where(simple, result, power(x, s, narrow)))
    return result.get()


def _power_derivative(x: Value, s: Value) -> Value:
    if not x.floating:
        return s * _power(x, s - 1)
    lowered = _power(x, s.to(F64) - 1)
    return where(s == 0, 0, s.to(F64) * lowered)


def _maximum(x: Value, s: Value) -> Value:
    return where(is_nan(x), x, larger(x, s))


class Formula(enum.Enum):
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    REVERSE_SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    REVERSE_DIVIDE = enum.auto()
    FMOD = enum.auto()
    REMAINDER = enum.auto()
    POWER = enum.auto()
    POWER_DERIVATIVE = enum.auto()
    MAXIMUM = enum.auto()
    MINIMUM = enum.auto()
    RELU6 = enum.auto()
    LEAKY = enum.auto()
    GATE = enum.auto()
    SET = enum.auto()
    REPLACE_NANS = enum.auto()
    LOGARITHM = enum.auto()


FORMULAS: dict[Formula, Callable[[Value, Value], Value]] = {
    Formula.ADD: lambda x, s: x + s,
    Formula.SUBTRACT: lambda x, s: x - s,
    Formula.REVERSE_SUBTRACT: lambda x, s: s - x,
    Formula.MULTIPLY: lambda x, s: x * s,
    Formula.DIVIDE: _divide,
    Formula.REVERSE_DIVIDE: lambda x, s: _divide(s, x),
    Formula.FMOD: lambda x, s: _remainder(x, s, nearest=False),
    Formula.REMAINDER: lambda x, s: _remainder(x, s, nearest=True),
    Formula.POWER: _power,
    Formula.POWER_DERIVATIVE: _power_derivative,
    Formula.MAXIMUM: _maximum,
    Formula.MINIMUM: lambda x, s: where(is_nan(x), x, smaller(x, s)),
    Formula.RELU6: lambda x, s: smaller(6, _maximum(x, s)),
    Formula.LEAKY: lambda x, s: where(x < 0, s * x, x),
    Formula.GATE: lambda x, y: where(x > 0, y, 0),
    Formula.SET: lambda x, s: s,
    Formula.REPLACE_NANS: lambda x, s: where(is_nan(x), s, x),
}


class Same(ElementwiseOp):
    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        return inputs[0]


class Differs(ElementwiseOp):
    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        return inputs[0] != inputs[1]


class Calculate(ElementwiseOp):
    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        return FORMULAS[self.formula](*inputs)


class Logarithm(ElementwiseOp):
    """To a base that seldom changes, and whose own logarithm is kept until it does."""

    def begin(self) -> None:
        unknown = constant(math.nan, F64, LANES)
        self.kept = Variables(Fields(base=unknown, log=unknown, log_low=unknown))

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        narrow = inputs[0].dtype == F32
        x, base = (value.to(F64) for value in inputs)
        with when((base != self.kept.get().base).any(), likely=False):
            high, low = [log(base)] * 2 if narrow else long_log(base)
            self.kept.set(Fields(base=base, log=high, log_low=low))
        unit, unit_low = self.kept.get().log, self.kept.get().log_low
        if narrow:
            result = Variable(finite_log(x, subnormals=False) / unit)
        else:  # with both in two parts, an exact power of the base gives its exact exponent
            high, low = long_log(x)
            ratio = high / unit
            result = Variable(ratio + (fused(-ratio, unit, high) + low - ratio * unit_low) / unit)
        usual = (x > 0) & (x < math.inf)
        if not narrow:
            usual = usual & (base > 0) & (base < math.inf) & (base != 1)
        with when(~usual.all(), likely=False):
            result.set(where(usual, result, log(x) / log(base)))
        return result.get()


class MeanOfSums(ElementwiseOp):
    """From a count, a sum and a sum of squares. Takes the shift."""

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        return inputs[1].to(F64) / inputs[0].to(F64) + self.params[0]


class VarianceOfSums(ElementwiseOp):
    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        count, first, second = (x.to(F64) for x in inputs)
        mean = first / count
        lost = fused(-mean, count, first)
        return multiply_add(-mean, lost, multiply_add(-mean, first, second)) / count
