"""Reductions that test each element. The formula is a :class:`..conditions.Test`."""

from __future__ import annotations

import math
import operator

from ..conditions import TESTS, is_extreme
from ..reducer import Reducer
from ..rows import Row, Rows
from ..simd.control import Fields
from ..simd.formats import NAT, TIME
from ..simd.maths import comparable, difference, is_finite, small_to_integer
from ..simd.vector import F64, U8, Value, constant, larger, signed, smaller, unsigned, where


class _Tested(Reducer):
    """Takes the value to compare with and the tolerance, if the test has them."""

    def test(self, row: Row) -> Value:
        x = row.x
        if self.specialization.inputs[0] == TIME:  # a float that is zero or NaN when the time is
            x = where(x == NAT, math.nan, where(x == 0, x.like(0, F64), 1))
        value, eps = self.params or (x, x)
        return TESTS[self.formula](x, value, eps)


class Some(_Tested):
    short_circuits = True

    def init(self, rows: Rows) -> Fields:
        flags = rows.accumulate(
            lambda flags, row: rows.flag(flags, self.test(row) & row.valid),
            constant(0, signed(rows.dtype)),
        )
        return Fields(found=-(flags < 0).to(U8))

    def combine(self, a: Fields, b: Fields) -> Fields:
        return Fields(found=a.found | b.found)

    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.found != 0


class NoneOf(Some):
    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.found == 0


class SomeExtreme(Some):
    def test(self, row: Row) -> Value:
        return is_extreme(row.x) & is_finite(row.x)


class Count(_Tested):
    def init(self, rows: Rows) -> Fields:
        return Fields(passed=rows.tally(self.test))

    def combine(self, a: Fields, b: Fields) -> Fields:
        return a.map(operator.add, b)

    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.passed


class Fraction(Count):
    def init(self, rows: Rows) -> Fields:
        return Fields(passed=rows.tally(self.test).to(U8).to(F64), count=rows.count())

    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.passed / accumulator.count


class Hamming(Fraction):
    def test(self, row: Row) -> Value:
        x, y = comparable(row.x, row.y)
        return x != y


class Mismatches(Count):
    """Pairs that are close neither absolutely nor relatively. Takes the tolerance."""

    def test(self, row: Row) -> Value:
        (eps,) = self.params
        x, y = comparable(row.x, row.y)
        size = larger(1, larger(abs(row.x.to(F64)), abs(row.y.to(F64))))
        close = is_finite(size) & (abs(difference(row.x, row.y)) <= eps * size)
        return ~(close | (x == y))


class First(_Tested):
    """The index of the first element that passes, or -1."""

    indexed = True
    nothing = math.inf

    def replaces(self, number: Value) -> Value:
        return number == 255

    def init(self, rows: Rows) -> Fields:
        narrow = unsigned(rows.dtype)

        def update(number: Value, row: Row) -> Value:
            taken = self.test(row) & row.valid & self.replaces(number)
            return where(taken, row.number.to(narrow), number)

        number = rows.accumulate(update, constant(255, narrow))
        return Fields(index=where(number == 255, self.nothing, rows.index(number)))

    def combine(self, a: Fields, b: Fields) -> Fields:
        return a.map(smaller, b)

    def finalize(self, accumulator: Fields) -> Value:
        return where(is_finite(accumulator.index), small_to_integer(accumulator.index), -1)


class Last(First):
    nothing = -math.inf

    def replaces(self, number: Value) -> Value:
        return number == number

    def combine(self, a: Fields, b: Fields) -> Fields:
        return a.map(larger, b)
