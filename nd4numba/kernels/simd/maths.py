"""Branch-free elementary functions and error-free arithmetic on vectors.

Unless they say otherwise, the polynomials are Chebyshev fits (``mpmath.chebyfit``) over the reduced
ranges named beside them, lowest power first.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from .vector import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
    DType,
    Value,
    ValueLike,
    builders,
    constant,
    intrinsic,
    larger,
    llvm_type,
    shuffle,
    signed,
    smaller,
    stored,
    unsigned,
    where,
)

# (log1p(f) - f) / f**2 for 1 + f in [sqrt(1/2), sqrt(2)]
_LOG_32 = (
    -0.49999997132727997, 0.33333670610157023, -0.2500114767763388, 0.19972049709984188,
    -0.16588488531898676, 0.1483478683882001, -0.14159647010229592, 0.08787265491105985,
)  # fmt: skip
# log2(1 + f) / f over the same range: a minimax fit, each coefficient rounded before the next
_LOG2_32 = (
    1.4426950216293335, -0.7213473916053772, 0.48090896010398865, -0.3607005774974823,
    0.2879534959793091, -0.23901484906673431, 0.2154807597398758, -0.20678749680519104,
    0.12584349513053894,
)  # fmt: skip
QUICK_LOG_UNIT = {F32: math.log(2) / 2**23, F64: 1.0}
# (2 * atanh(s) / s - 2) / s**2 as a polynomial in s**2, for s = f / (2 + f)
_LOG_64 = (
    0.666666666666667, 0.39999999999899505, 0.28571428625975487, 0.2222221113479508,
    0.18182889125261723, 0.15331721600556042, 0.14616449685043406,
)  # fmt: skip
# What is left of it after the first term, 2 / 3, divided by s**2
_LONG_LOG = (
    0.4, 0.28571428571429364, 0.22222222221655885, 0.18181818335392802, 0.1538459496251843,
    0.1333480469384731, 0.11706236339491206, 0.11723178623876518,
)  # fmt: skip
_TWO_THIRDS_LOW = 3.700743415417188e-17  # what float64 loses of 2 / 3
# (expm1(r) - r) / r**2 for abs(r) <= log(2) / 2
EXP_SERIES = {
    F32: (
        0.5, 0.1666657702559799, 0.041666554662050534, 0.008363173074513711, 0.001392617611993558,
    ),
    F64: (
        0.5000000000000001, 0.16666666666666669, 0.041666666666624164, 0.008333333333330065,
        0.0013888888917196719, 0.00019841269863040545, 2.4801521322368692e-05,
        2.7557268480310024e-06, 2.7620075879983367e-07, 2.5100375832561234e-08,
    ),
}  # fmt: skip
# log(2) in two parts; the first is short enough that any exponent times it is exact.
LN2 = {
    F32: (0.693359375, -2.1219444005469057e-04),
    F64: (0.6931471803691238, 1.9082149292705877e-10),
}


def lowest(dtype: DType) -> float:
    return -math.inf if dtype.kind == "f" else int(np.iinfo(dtype).min)


def highest(dtype: DType) -> float:
    return math.inf if dtype.kind == "f" else int(np.iinfo(dtype).max)


def multiply_add(a: ValueLike, b: ValueLike, c: ValueLike) -> Value:
    """``a * b + c``, fused where the CPU can."""
    return intrinsic("fmuladd", a, b, c)


def fused(a: ValueLike, b: ValueLike, c: ValueLike) -> Value:
    """``a * b + c`` with one rounding, on any CPU."""
    return intrinsic("fma", a, b, c)


def across(x: Value, join: Callable[[Value, Value], Value] = operator.add) -> Value:
    """Join a vector's lanes, by halves."""
    while (half := x.lanes // 2) > 0:
        x = join(shuffle(x, None, range(half)), shuffle(x, None, range(half, 2 * half)))
    return x[0]


def truncated(x: Value) -> Value:
    """The int32 toward 0 from a float that is known to be in range."""
    return Value(builders[-1].fptosi(x.raw, llvm_type(I32, x.lanes)), I32)


def lowest_bit(word: Value) -> Value:
    """The place of the lowest bit that is set, in an int64 that is not 0."""
    return Value(builders[-1].cttz(word.raw, constant(True, BOOL).raw), I64)


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def is_nan(x: Value) -> Value:
    return x != x


def is_finite(x: Value) -> Value:
    if x.dtype.kind == "c":
        return is_finite(x.real) & is_finite(x.imag)
    return abs(x) < math.inf if x.floating else x == x


def is_infinite(x: Value) -> Value:
    if x.dtype.kind == "c":
        return is_infinite(x.real) | is_infinite(x.imag)
    return abs(x) == math.inf if x.floating else x != x


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum and exactly what the rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def settle(high: Value, low: Value) -> Value:
    """Add a compensation term, which is NaN once the sum has left the finite range."""
    return where(is_finite(high), high + low, high)


def halves(x: Value) -> tuple[Value, Value]:
    """A 64-bit integer as two float64 whose sum it is exactly."""
    top = (x >> 32).to(I32 if x.dtype == I64 else U32)
    return top.to(F64) * 2.0**32, x.to(U32).to(F64)


def difference(a: Value, b: Value) -> Value:
    """``a - b`` in float64. Integers are subtracted before they are rounded."""
    long = [x.dtype in (I64, U64) for x in (a, b)]
    if all(long):
        (a_top, a_rest), (b_top, b_rest) = halves(a), halves(b)
        return (a_top - b_top) + (a_rest - b_rest)
    if long[0]:
        near, rest = two_sum(*halves(a))
        return (near - b.to(F64)) + rest
    return -difference(b, a) if long[1] else a.to(F64) - b.to(F64)


def comparable(a: Value, b: Value) -> tuple[Value, Value]:
    """Two values of one type that compare exactly as ``a`` and ``b`` do."""
    if a.dtype == b.dtype:
        return a, b
    if a.floating and b.floating:
        return a.to(F64), b.to(F64)
    gap = difference(a, b)
    return gap, gap.like(0)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = stored(coefficients[-1], x)
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, stored(coefficient, x))
    return total


def _bits_of(number: float, dtype: DType) -> int:
    return int(np.array(number, dtype).view(signed(dtype)))


def log_parts(x: Value, subnormals: bool = True) -> tuple[Value, Value]:
    """``e`` and ``f`` with ``x = 2**e * (1 + f)``. Both are finite for every ``x``."""
    digits, bias = (23, 127) if x.dtype == F32 else (52, 1023)
    bits = x.view(unsigned(x.dtype))
    if subnormals:
        # A subnormal's bits, read as an integer, are its value times 2**(bias + digits - 1), so
        # converting them normalises it, with none of the slow arithmetic on subnormals. For a
        # normal number the part converted is a constant, which cancels.
        if x.dtype == F32:
            low = smaller(bits, 1 << digits)
            count = low.view(I32).to(F32)
        else:
            low = smaller(x, 2.0 ** (1 - bias)).view(U64)
            count = (low + _bits_of(2.0**52, F64)).view(F64) - 2.0**52
        bits = bits - low + count.view(bits.dtype) - ((bias + digits - 1) << digits)
    # AVX2 cannot shift a negative 64-bit integer, so there the exponent is offset.
    offset, root = 0 if x.dtype == F32 else bias + digits + 1, _bits_of(math.sqrt(0.5), x.dtype)
    moved = bits + ((offset << digits) - root)
    mantissa = ((moved & ((1 << digits) - 1)) + root).view(x.dtype)
    if x.dtype == F32:
        return (moved.view(I32) >> digits).to(F32), mantissa - 1
    return ((moved >> digits) | _bits_of(2.0**52, F64)).view(F64) - (2.0**52 + offset), mantissa - 1


def small_to_float(n: Value) -> Value:
    """An integer below 2**52 as float64, without the conversion that AVX2 lacks."""
    return (n | _bits_of(2.0**52, F64)).view(F64) - 2.0**52


def count_to_float(n: Value) -> Value:
    """A count of rows, in unsigned lanes of any width, as float64."""
    return small_to_float(n) if n.dtype == U64 else n.to(I32).to(F64)


def small_to_integer(x: Value) -> Value:
    """The reverse of :func:`small_to_float`."""
    return (x + 2.0**52).view(I64) & ((1 << 52) - 1)


def reduced_log(f: Value) -> Value:
    """``log(1 + f)`` for the ``f`` of :func:`log_parts`."""
    if f.dtype == F32:
        return multiply_add(f * f, polynomial(f, _LOG_32), f)
    s = f / (2 + f)
    square = s * s
    return multiply_add(s, multiply_add(square, polynomial(square, _LOG_64), -f), f)


def finite_log(x: Value, subnormals: bool = True) -> Value:
    """``log(x)`` within 1.5 ULP for positive, finite ``x``, and some finite number otherwise."""
    exponent, f = log_parts(x, subnormals)
    return multiply_add(exponent, math.log(2), reduced_log(f))


def quick_log(x: Value) -> Value:
    """:func:`finite_log` of a normal number, in units of ``QUICK_LOG_UNIT``, which saves steps."""
    if x.dtype == F64:
        return finite_log(x, subnormals=False)
    exponent = (x.view(I32) - _bits_of(math.sqrt(0.5), F32)) & -(1 << 23)
    f = (x.view(I32) - exponent).view(F32) - 1
    return multiply_add(polynomial(f, [c * 2**23 for c in _LOG2_32]), f, exponent.to(F32))


def with_special_logs(x: Value, ordinary: Value) -> Value:
    """A logarithm of ``x``, given its ``ordinary`` value for a positive, finite one."""
    ordinary = where(is_finite(x), ordinary, x)
    return where(x > 0, ordinary, where(x == 0, x.like(-math.inf), math.nan))


def log(x: Value) -> Value:
    return with_special_logs(x, finite_log(x))


def finite_log1p(x: Value) -> Value:
    """``log(1 + x)`` for finite ``x > -1``."""
    near, lost = two_sum(x.like(1), x)
    return finite_log(near, subnormals=False) + lost / near


def long_log(x: Value) -> tuple[Value, Value]:
    """``log(x)`` of a positive, finite float64 as two parts, good to about 2**-64."""
    exponent, f = log_parts(x)
    base, base_low = two_sum(f.like(2), f)
    inverse = 1 / base
    s = f * inverse
    s_low = (fused(-s, base, f) - s * base_low) * inverse
    # The series is 2 * s + 2 / 3 * s**3 and so on. Its second term needs two parts as well.
    square = s * s
    cube = s * square
    cube_low = multiply_add(s, fused(s, s, -square), fused(s, square, -cube))
    second = cube * (2 / 3)
    rest = multiply_add(cube, _TWO_THIRDS_LOW, fused(cube, 2 / 3, -second) + cube_low * (2 / 3))
    rest = multiply_add(2 * s_low, multiply_add(square, 1 + square, 1), rest)
    rest = multiply_add(cube * square, polynomial(square, _LONG_LOG), rest)
    head = 2 * s + second
    rest = rest + (second - (head - 2 * s))
    high, low = two_sum(exponent * LN2[F64][0], head)
    return two_sum(high, low + multiply_add(exponent, LN2[F64][1], rest))


def exp_steps(x: Value, lift: ValueLike) -> tuple[Value, Value, Value]:
    """``2**(n + lift)``, ``n``, and what ``n`` times the first part of ``LN2`` leaves of ``x``."""
    digits, bias = (23, 127) if x.dtype == F32 else (52, 1023)
    x = larger(-(bias + lift) * math.log(2), x)
    magic = 1.5 * 2.0**digits + bias + lift
    shifted = multiply_add(x, 1 / math.log(2), magic)
    n, scale = shifted - magic, (shifted.view(signed(x.dtype)) << digits).view(x.dtype)
    return scale, n, multiply_add(n, -LN2[x.dtype][0], x)


def _exp_reduced(x: Value, lift: ValueLike) -> tuple[Value, Value]:
    scale, n, near = exp_steps(x, lift)
    return scale, multiply_add(n, -LN2[x.dtype][1], near)


def exp_parts(x: Value, lift: ValueLike = 0) -> tuple[Value, Value]:
    """``scale`` and ``p`` with ``exp(x) * 2**lift = scale * (1 + p)``, ``scale`` a power of two.

    ``scale`` is 0 where it would be subnormal, and must not overflow. NaN makes ``p`` NaN.
    """
    scale, r = _exp_reduced(x, lift)
    return scale, multiply_add(r * r, polynomial(r, EXP_SERIES[x.dtype]), r)


def exp_factors(x: Value, lift: ValueLike = 0) -> tuple[Value, Value]:
    """Like :func:`exp_parts`, but with ``1 + p``: quicker, and good to about 1 ULP."""
    scale, r = _exp_reduced(x, lift)
    return scale, polynomial(r, (1, 1, *EXP_SERIES[x.dtype]))


def add_product(total: Value, lost: Value, a: Value, b: Value) -> tuple[Value, Value]:
    """Add ``a * b`` to a sum and its correction. Only float32 keeps one, by Kahan's method."""
    if total.dtype == F64:
        return multiply_add(a, b, total), lost
    term = multiply_add(a, b, lost)
    after = total + term
    return after, (total - after) + term


def exp(x: Value) -> Value:
    """``exp(x)`` over the whole float64 range."""
    lift = where(x > 0, x.like(-64), 64)
    scale, p = exp_parts(smaller(720, x), lift)
    return multiply_add(scale, p, scale) * power_of_two(-lift)


def power_of_two(n: Value) -> Value:
    """``2**n`` for a whole float64 ``n`` in [-1022, 1023]."""
    return ((n + (1.5 * 2.0**52 + 1023)).view(I64) << 52).view(F64)


def exponent_of(x: Value) -> Value:
    """The binary exponent of a float64, as float64; -1023 for zero and subnormals."""
    return small_to_float(abs(x).view(U64) >> 52) - 1023


def normalized(x: Value) -> tuple[Value, Value]:
    """A float64 as a factor in [2**-52, 4) and a power of two. Zero, infinity and NaN stay."""
    exponent = smaller(exponent_of(x), 1022)
    return x * power_of_two(-exponent), exponent


def times_power_of_two(x: Value, n: Value) -> Value:
    """``x * 2**n`` for any whole float64 ``n``, if ``x`` is far from the ends of the range."""
    n = larger(smaller(n, 2044), -2044)
    half = intrinsic("floor", n * 0.5)
    return x * power_of_two(half) * power_of_two(n - half)


def hypot(a: Value, b: Value) -> Value:
    """``sqrt(a**2 + b**2)`` in float64, with no overflow. An infinity outranks a NaN."""
    if a.dtype == F32:
        wide_a, wide_b = a.to(F64), b.to(F64)
        size = sqrt(multiply_add(wide_a, wide_a, wide_b * wide_b))
    else:
        exponent = smaller(larger(exponent_of(larger(abs(a), abs(b))), -1022), 1022)
        near_a, near_b = a * power_of_two(-exponent), b * power_of_two(-exponent)
        size = sqrt(near_a * near_a + near_b * near_b) * power_of_two(exponent)
    return where(is_infinite(a) | is_infinite(b), math.inf, size)
