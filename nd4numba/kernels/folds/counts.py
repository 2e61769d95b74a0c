"""Reductions that test each element. The option names the test."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..conditions import TESTS
from ..flow import State
from ..fold import Block, Fold, Row
from ..maths import comparable, difference, is_finite, small_to_integer
from ..vector import F64, U8, Value, constant, larger, signed, smaller, unsigned, where


class _Tested(Fold):
    """Takes the value to compare with and the tolerance, if the test has them."""

    def test(self, row: Row) -> Value:
        value, eps = self.params or (row.x, row.x)
        return TESTS[self.variant.option](row.x, value, eps)


class Some(_Tested):
    stops = True

    def part(self, block: Block) -> Sequence[Value]:
        (found,) = block.run(
            lambda s, row: [block.flag(s[0], self.test(row) & row.valid)],
            [constant(0, signed(block.dtype))],
        )
        return [-(found < 0).to(U8)]

    def merge(self, a: State, b: State) -> Sequence[Value]:
        return [a[0] | b[0]]

    def finish(self, state: State) -> Value:
        return state[0] != 0


class NoneOf(Some):
    def finish(self, state: State) -> Value:
        return state[0] == 0


class Count(_Tested):
    def part(self, block: Block) -> Sequence[Value]:
        return [block.tally(self.test)]

    def merge(self, a: State, b: State) -> Sequence[Value]:
        return [p + q for p, q in zip(a, b, strict=True)]

    def finish(self, state: State) -> Value:
        return state[0]


class Fraction(Count):
    def part(self, block: Block) -> Sequence[Value]:
        return [block.tally(self.test).to(U8).to(F64), block.count()]

    def finish(self, state: State) -> Value:
        return state[0] / state[1]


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

    def part(self, block: Block) -> Sequence[Value]:
        narrow = unsigned(block.dtype)

        def step(state: State, row: Row) -> list[Value]:
            return [
                where(
                    self.test(row) & row.valid & self.replaces(state[0]),
                    row.number.to(narrow),
                    state[0],
                )
            ]

        (number,) = block.run(step, [constant(255, narrow)])
        return [where(number == 255, self.nothing, block.index(number))]

    def merge(self, a: State, b: State) -> Sequence[Value]:
        return [smaller(a[0], b[0])]

    def finish(self, state: State) -> Value:
        return where(is_finite(state[0]), small_to_integer(state[0]), -1)


class Last(First):
    nothing = -math.inf

    def replaces(self, number: Value) -> Value:
        return number == number

    def merge(self, a: State, b: State) -> Sequence[Value]:
        return [larger(a[0], b[0])]
