"""Comparisons and arithmetic between each element and a scalar. The option names the formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from nd4numba.shape import LANES

from ..conditions import TESTS
from ..flow import Variable, Variables, patch, repeat, when
from ..fold import Map
from ..maths import (
    exp_parts,
    finite_log,
    fused,
    is_finite,
    is_nan,
    log,
    long_log,
    multiply_add,
    sqrt,
)
from ..vector import F32, F64, Value, constant, intrinsic, larger, smaller, where


class Compare(Map):
    """Takes the tolerance."""

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        return TESTS[self.variant.option](inputs[0], inputs[1], self.params[0])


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
        if narrow:
            exponent = s * log(abs(x))
            scale, p = exp_parts(exponent)
        else:
            high, low = long_log(abs(x))
            exponent = s * high
            scale, p = exp_parts(exponent)
            p = multiply_add(fused(s, high, -exponent) + s * low, 1 + p, p)
        odd = intrinsic("floor", s * 0.5) * 2 != s
        general = intrinsic("copysign", multiply_add(scale, p, scale), where(odd, x, 1))
        real = (x > 0) | ((x < 0) & (intrinsic("floor", s) == s))
        # Past these bounds the logarithm's error, or the range, needs the C library's care.
        usual = real & is_finite(x) & (abs(exponent) < 700) & (abs(s) <= 32)
        result.set(where(simple, result, patch(general, ~usual & ~simple, "pow", x, s)))
    return result.get()


def _power_derivative(x: Value, s: Value) -> Value:
    if not x.floating:
        return s * _power(x, s - 1)
    lowered = _power(x, s.to(F64) - 1)
    return where(s == 0, 0, s.to(F64) * lowered)


def _maximum(x: Value, s: Value) -> Value:
    return where(is_nan(x), x, larger(x, s))


FORMULAS: dict[str, Callable[[Value, Value], Value]] = {
    "add": lambda x, s: x + s,
    "subtract": lambda x, s: x - s,
    "reverse_subtract": lambda x, s: s - x,
    "multiply": lambda x, s: x * s,
    "divide": _divide,
    "reverse_divide": lambda x, s: _divide(s, x),
    "fmod": lambda x, s: _remainder(x, s, nearest=False),
    "remainder": lambda x, s: _remainder(x, s, nearest=True),
    "power": _power,
    "power_derivative": _power_derivative,
    "maximum": _maximum,
    "minimum": lambda x, s: where(is_nan(x), x, smaller(x, s)),
    "relu6": lambda x, s: smaller(6, _maximum(x, s)),
    "leaky": lambda x, s: where(x < 0, s * x, x),
    "gate": lambda x, y: where(x > 0, y, 0),
    "set": lambda x, s: s,
    "replace_nans": lambda x, s: where(is_nan(x), s, x),
}


class Formula(Map):
    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        return FORMULAS[self.variant.option](*inputs)


class Logarithm(Map):
    """To a base that seldom changes, and whose own logarithm is kept until it does."""

    def begin(self) -> None:
        self.kept = Variables([constant(math.nan, F64, LANES)] * 3)

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        narrow = inputs[0].dtype == F32
        x, base = (value.to(F64) for value in inputs)
        with when((base != self.kept.get()[0]).any(), likely=False):
            self.kept.set([base, *([log(base)] * 2 if narrow else long_log(base))])
        _, unit, unit_low = self.kept.get()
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


class Moment(Map):
    """The ``mean`` or ``variance`` from a count and two sums. Takes the shift."""

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        count, first, second = (x.to(F64) for x in inputs)
        mean = first / count
        if self.variant.option == "mean":
            return mean + self.params[0]
        lost = fused(-mean, count, first)
        return multiply_add(-mean, lost, multiply_add(-mean, first, second)) / count
