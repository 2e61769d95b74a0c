"""Reductions that add up a term: sums, means, norms and distances."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from ..flow import State
from ..fold import Block, Fold, Row, Term
from ..maths import (
    comparable,
    difference,
    halves,
    multiply_add,
    settle,
    sqrt,
    two_sum,
)
from ..vector import F64, I64, U64, Value, larger, smaller, where
from .scaled import Scale, Scaled, moderate, scaled, unscaled


class Total(Scaled):
    """Sums of terms in float64.

    For a float64 result, at most 16 terms are added plainly, as in NumPy's pairwise sum, and
    their totals are joined without rounding error.
    """

    term_powers: ClassVar[Sequence[Sequence[int]]] = ()  # per term; empty if it needs no scales
    counted: ClassVar[bool] = False

    @abstractmethod
    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        """What each element adds. It must be 0 for an element of 0."""

    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        """The result from each term's total, followed by the count if there is one."""
        return totals[0]

    @property
    def depth(self) -> int:
        return 16 if self.precise else 128

    def live(self) -> Sequence[bool]:
        return super().live()[: len(self.term_powers[0])] if self.term_powers else []

    def powers(self) -> Sequence[Sequence[int]]:
        terms = self.term_powers[: None if self.variant.weighted or not self.counted else 1]
        return [*terms, *terms] + [()] * self._has_count()

    def trusted(self, fields: State) -> Value:
        """A sum of squares shows the size of its operand."""
        squares = [
            moderate(field, 2)
            for field, powers in zip(fields, self.term_powers, strict=False)
            if 2 in powers
        ]
        return squares[0] & squares[-1]

    def _has_count(self) -> bool:
        return self.counted and not self.variant.weighted

    def _fields(self, state: State) -> tuple[State, State, State]:
        end = len(state) - self._has_count()
        middle = end // 2 if self.precise else end
        return state[:middle], state[middle:end], state[end:]

    def block_totals(self, block: Block, scales: Sequence[Scale]) -> State:
        return block.total(lambda row: self.terms(row, scales))

    def scaled_part(self, block: Block, scales: Sequence[Scale]) -> Sequence[Value]:
        totals = [total.to(F64) for total in self.block_totals(block, scales)]
        lows = [total.like(-0.0) for total in totals] if self.precise else []
        return [*totals, *lows, *([block.count()] if self._has_count() else [])]

    def scaled_merge(self, a: State, b: State) -> Sequence[Value]:
        (a_high, a_low, a_count), (b_high, b_low, b_count) = self._fields(a), self._fields(b)
        sums = [two_sum(*pair) for pair in zip(a_high, b_high, strict=True)]
        lows = [p + q + lost for p, q, (_, lost) in zip(a_low, b_low, sums, strict=False)]
        return [
            *(high for high, _ in sums),
            *lows,
            *(p + q for p, q in zip(a_count, b_count, strict=True)),
        ]

    def scaled_finish(self, state: State, scales: Sequence[Scale]) -> Value:
        high, low, count = self._fields(state)
        totals = tuple(map(settle, high, low)) if self.precise else high
        return self.result((*totals, *count), scales)


def _exact_terms(x: Value) -> Sequence[Term]:
    """``x`` as terms that float64 holds exactly, so that integers cancel before rounding."""
    if x.dtype in (I64, U64):
        return halves(x)
    return [x.to(F64) if x.dtype.itemsize == 4 else x]


class _Linear(Total):
    @property
    def depth(self) -> int:
        exact = self.dtypes[0].itemsize <= 2 and not self.variant.weighted
        return 128 if exact else super().depth


class Sum(_Linear):
    """Takes ``initial``."""

    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        return _exact_terms(row.x)

    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return sum(totals[1:], totals[0]) + self.params[0]


class AbsSum(Sum):
    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        return _exact_terms(abs(row.x))


class Dot(Sum):
    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        return [(row.x.to(F64), row.y.to(F64))]


class IntegerSum(Fold):
    """Exact modulo 2**64, so right whenever the result fits. Takes ``initial``."""

    def term(self, row: Row) -> Term:
        return row.x

    def part(self, block: Block) -> Sequence[Value]:
        return [block.total(lambda row: [self.term(row)])[0].to(I64)]

    def merge(self, a: State, b: State) -> Sequence[Value]:
        return [a[0] + b[0]]

    def finish(self, state: State) -> Value:
        return state[0].view(self.params[0].dtype) + self.params[0]


class IntegerAbsSum(IntegerSum):
    def term(self, row: Row) -> Term:
        return abs(row.x)


class IntegerDot(IntegerSum):
    def term(self, row: Row) -> Term:
        return (row.x, row.y)


class ShiftedSum(Total):
    """The sum of ``x - y``, or of its square if the option is ``squares``."""

    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        gap = difference(row.x, row.y)
        return [(gap, gap) if self.variant.option == "squares" else gap]


class IntegerShiftedSum(IntegerSum):
    def term(self, row: Row) -> Term:
        gap = row.x.to(I64) - row.y.to(I64)
        return (gap, gap) if self.variant.option == "squares" else gap


class Mean(_Linear):
    term_powers = ((1, 1), (0, 1))
    counted = True

    def element(self, x: Value) -> Value:
        return x

    def trusted(self, fields: State) -> Value:
        return abs(fields[0]) < 2.0**900  # any number of these can still be added

    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        x = scaled(self.element(row.x), scales[0])
        if row.weight is None:
            return _exact_terms(x)
        weight = scaled(row.weight, scales[1])
        return [(x.to(F64), weight), weight]

    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        *parts, count = totals
        return where(count == 0, math.nan, unscaled(sum(parts[1:], parts[0]) / count, scales[0]))


class AbsMean(Mean):
    def element(self, x: Value) -> Value:
        return abs(x)


class SquaredNorm(Total):
    term_powers = ((2,),)

    def element(self, row: Row) -> Value:
        return row.x.to(F64)

    def sizes(self, row: Row) -> Sequence[Value]:
        return [self.element(row)]

    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        x = scaled(self.element(row), scales[0])
        return [(x, x)]

    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return unscaled(unscaled(totals[0], scales[0]), scales[0])


class Norm2(SquaredNorm):
    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return unscaled(sqrt(totals[0]), scales[0])


class Euclidean(Norm2):
    def element(self, row: Row) -> Value:
        return difference(row.x, row.y)


class Manhattan(Total):
    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        return [abs(difference(row.x, row.y))]


class Jaccard(Total):
    """``sum(abs(x - y)) / sum(max(x, y))``: the same as 1 minus a ratio, without cancelling."""

    term_powers = ((1,), (1,))

    def trusted(self, fields: State) -> Value:
        return abs(fields[0]) + abs(fields[1]) < 2.0**900

    def sizes(self, row: Row) -> Sequence[Value]:
        return [larger(abs(row.x.to(F64)), abs(row.y.to(F64)))]

    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        x, y = (scaled(value, scales[0]) for value in row.inputs)
        left, right = comparable(x, y)
        return [abs(difference(x, y)), where(left > right, x.to(F64), y.to(F64))]

    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return totals[0] / totals[1]


class Cosine(Total):
    term_powers = ((2, 0), (1, 1), (0, 2))

    def pair(self, row: Row, scales: Sequence[Scale]) -> tuple[Value, Value]:
        return scaled(row.x, scales[0]).to(F64), scaled(row.y, scales[1]).to(F64)

    def terms(self, row: Row, scales: Sequence[Scale]) -> Sequence[Term]:
        x, y = self.pair(row, scales)
        return [(x, x), (x, y), (y, y)]

    def result(self, totals: State, scales: Sequence[Scale]) -> Value:
        return larger(-1, smaller(1, totals[1] / sqrt(totals[0] * totals[2])))


class CosineDistance(Cosine):
    """``1 - cos`` cancels for close vectors, so the state also splits ``y`` against ``x``.

    ``along`` is the length of its projection on ``x`` and ``across`` the squared length of the
    rest. Two parts are joined by a rotation, as in a QR factorisation.
    """

    def powers(self) -> Sequence[Sequence[int]]:
        return [*super().powers(), (0, 1), (0, 2)]

    def scaled_part(self, block: Block, scales: Sequence[Scale]) -> Sequence[Value]:
        totals = super().scaled_part(block, scales)
        slope = where(totals[0] > 0, totals[1] / totals[0], 0)

        def residual(row: Row) -> list[Term]:
            x, y = self.pair(row, scales)
            rest = multiply_add(-slope, x, y)
            return [(rest, rest)]

        return [*totals, slope * sqrt(totals[0]), *block.total(residual, ahead=False)]

    def scaled_merge(self, a: State, b: State) -> Sequence[Value]:
        both = a[0] + b[0]
        cos, sin = where(both > 0, sqrt(a[0] / both), 1), where(both > 0, sqrt(b[0] / both), 0)
        lost = cos * b[-2] - sin * a[-2]
        return [
            *super().scaled_merge(a[:-2], b[:-2]),
            cos * a[-2] + sin * b[-2],
            a[-1] + b[-1] + lost * lost,
        ]

    def scaled_finish(self, state: State, scales: Sequence[Scale]) -> Value:
        cos = super().scaled_finish(state[:-2], scales)
        sin_squared = state[-1] / state[2]
        close = where(sin_squared < 2.0**-92, 0, sin_squared / (1 + cos))  # below this is rounding
        return where(cos > 0.9, close, 1 - cos)
