"""Tests on one element, shared by counts, searches and element-wise comparisons.

Each takes the element, a value to compare with, and a tolerance.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from .flow import Variable, when
from .maths import comparable, difference, is_finite, is_infinite, is_nan
from .vector import F32, I32, Value, tied

Test = Callable[[Value, Value, Value], Value]


def _compare(relation: Callable[[Value, Value], Value]) -> Test:
    return lambda x, value, eps: relation(*comparable(x, value))


def _compare_size(relation: Callable[[Value, Value], Value]) -> Test:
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


TESTS: dict[str, Test] = {
    "epsEquals": near,
    "epsNotEquals": lambda x, value, eps: abs(difference(x, value)) > eps,
    "lessThan": _compare(operator.lt),
    "greaterThan": _compare(operator.gt),
    "lessThanOrEqual": _compare(operator.le),
    "greaterThanOrEqual": _compare(operator.ge),
    "absLessThan": _compare_size(operator.lt),
    "absGreaterThan": _compare_size(operator.gt),
    "isInfinite": lambda x, value, eps: is_infinite(x),
    "isNan": lambda x, value, eps: is_nan(x),
    "equals": _compare(operator.eq),
    "notEquals": _compare(operator.ne),
    "absGreaterThanOrEqual": _compare_size(operator.ge),
    "absLessThanOrEqual": _compare_size(operator.le),
    "isFinite": lambda x, value, eps: is_finite(x),
    "notFinite": lambda x, value, eps: ~is_finite(x),
    # The rest are not among ND4J's conditions, whose modes number those above.
    "zero": lambda x, value, eps: x == 0,
    "nonzero": lambda x, value, eps: x != 0,
    "and": lambda x, value, eps: (x != 0) & (value != 0),
    "or": lambda x, value, eps: (x != 0) | (value != 0),
    "xor": lambda x, value, eps: (x != 0) ^ (value != 0),
}
