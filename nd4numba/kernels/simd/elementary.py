"""The elementary functions of float64 that only ``nd.math`` and ``pow`` need in full: over the
whole range, with IEEE's special values, and without a branch."""

from __future__ import annotations

import math

from .maths import (
    EXP_SERIES,
    LN2,
    exp,
    exp_parts,
    exp_steps,
    finite_log,
    finite_log1p,
    fused,
    is_finite,
    log_parts,
    long_log,
    multiply_add,
    polynomial,
    power_of_two,
    reduced_log,
    two_sum,
    with_special_logs,
)
from .vector import F64, Value, intrinsic, larger, smaller, where

_EXP_REACH = 750  # past this, an exponential is 0 or infinite


def log2(x: Value) -> Value:
    """Exact for a power of two."""
    exponent, f = log_parts(x)
    return with_special_logs(x, multiply_add(reduced_log(f), 1 / math.log(2), exponent))


def log1p(x: Value) -> Value:
    return where(x == 0, x, with_special_logs(1 + x, finite_log1p(x)))


def expm1(x: Value) -> Value:
    """Beyond 40 either way, the 1 or the exponential is lost in rounding."""
    scale, p = exp_parts(larger(-40, smaller(40, x)))
    near = multiply_add(scale, p, scale - 1)
    return where(x == 0, x, where(x > 40, exp(x), near))


def _long_exp(high: Value, low: Value) -> Value:
    """``exp(high + low)``, with so little error before it is rounded that exact powers are."""
    lift = where(high > 0, high.like(-64), 64)
    scale, steps, near = exp_steps(larger(-_EXP_REACH, smaller(720, high)), lift)
    rest = multiply_add(steps, -LN2[F64][1], low)
    r = near + rest
    head, lost = two_sum(near.like(1), near)
    tail = multiply_add(r * r, polynomial(r, EXP_SERIES[F64]), rest + lost)
    return (head + tail) * scale * power_of_two(-lift)


def power(x: Value, y: Value, is_narrow: bool = False) -> Value:
    """With ``is_narrow`` it is quicker, and only good enough to be rounded to float32."""
    size = abs(x)
    high, low = (finite_log(size), size) if is_narrow else long_log(size)
    high = with_special_logs(size, high)
    exponent = where(size == 1, 0, y * high)
    if is_narrow:
        result = exp(exponent)
    else:
        lost = multiply_add(y, low, fused(y, high, -exponent))
        result = _long_exp(exponent, where((abs(exponent) < _EXP_REACH) & (size != 1), lost, 0))
    is_whole = intrinsic("floor", y) == y
    is_odd = is_whole & (intrinsic("floor", y * 0.5) * 2 != y)
    result = intrinsic("copysign", result, where(is_odd, x, 1))
    is_imaginary = (x < 0) & is_finite(x) & ~is_whole
    return where(y == 0, 1, where(is_imaginary, math.nan, result))
