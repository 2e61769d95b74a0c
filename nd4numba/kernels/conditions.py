"""Tests on one element, shared by counts, searches and element-wise comparisons.

Each takes the element, a value to compare with, and a tolerance.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable

from .simd.control import Variable, when
from .simd.maths import comparable, difference, is_finite, is_infinite, is_nan
from .simd.vector import BOOL, F32, I32, Value, constant, tied

Predicate = Callable[[Value, Value, Value], Value]


class Test(enum.IntEnum):
    """The first sixteen are ND4J's conditions, under its names and its numbers."""

    epsEquals = 0
    epsNotEquals = 1
    lessThan = 2
    greaterThan = 3
    lessThanOrEqual = 4
    greaterThanOrEqual = 5
    absLessThan = 6
    absGreaterThan = 7
    isInfinite = 8
    isNan = 9
    equals = 10
    notEquals = 11
    absGreaterThanOrEqual = 12
    absLessThanOrEqual = 13
    isFinite = 14
    notFinite = 15

    zero = 100
    nonzero = 101
    both = 102
    either = 103
    differ = 104
    notNan = 105
    always = 106


def _compare(relation: Callable[[Value, Value], Value]) -> Predicate:
    return lambda x, value, eps: relation(*comparable(x, value))


def _compare_size(relation: Callable[[Value, Value], Value]) -> Predicate:
    return lambda x, value, eps: relation(*comparable(abs(x), value))


def near(x: Value, value: Value, eps: Value) -> Value:
    def exact() -> Value:
        left, right = comparable(x, value)
        return (left == right) | (abs(difference(x, value)) <= eps)

    if x.dtype != F32:
        return exact()
    # Rounding keeps order, so float32 settles all but a tie, or infinity against itself.
    gap, limit = abs(x - value), eps.to(F32)
    passed = Variable(-(gap < limit).to(I32))
    with when(tied(gap, limit).any(), likely=False):
        passed.set(-exact().to(I32))
    return passed < 0


TESTS: dict[Test, Predicate] = {
    Test.epsEquals: near,
    Test.epsNotEquals: lambda x, value, eps: abs(difference(x, value)) > eps,
    Test.lessThan: _compare(operator.lt),
    Test.greaterThan: _compare(operator.gt),
    Test.lessThanOrEqual: _compare(operator.le),
    Test.greaterThanOrEqual: _compare(operator.ge),
    Test.absLessThan: _compare_size(operator.lt),
    Test.absGreaterThan: _compare_size(operator.gt),
    Test.isInfinite: lambda x, value, eps: is_infinite(x),
    Test.isNan: lambda x, value, eps: is_nan(x),
    Test.equals: _compare(operator.eq),
    Test.notEquals: _compare(operator.ne),
    Test.absGreaterThanOrEqual: _compare_size(operator.ge),
    Test.absLessThanOrEqual: _compare_size(operator.le),
    Test.isFinite: lambda x, value, eps: is_finite(x),
    Test.notFinite: lambda x, value, eps: ~is_finite(x),
    Test.zero: lambda x, value, eps: x == 0,
    Test.nonzero: lambda x, value, eps: x != 0,
    Test.both: lambda x, value, eps: (x != 0) & (value != 0),
    Test.either: lambda x, value, eps: (x != 0) | (value != 0),
    Test.differ: lambda x, value, eps: (x != 0) ^ (value != 0),
    Test.notNan: lambda x, value, eps: ~is_nan(x),
    Test.always: lambda x, value, eps: constant(True, BOOL, x.lanes),
}


def is_extreme(x: Value) -> Value:
    """Whether a float64, other than 0 and NaN, is too large or small to go without a scale."""
    return (abs(x) > 2.0**100) | ((abs(x) < 2.0**-100) & (abs(x) > 0))
