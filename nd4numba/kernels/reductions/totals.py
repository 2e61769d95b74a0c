"""Reductions that add up a term: sums, means, norms and distances."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from ..reducer import Reducer
from ..rows import Row, Rows, Term
from ..simd.control import Fields
from ..simd.maths import comparable, difference, halves, multiply_add, settle, sqrt, two_sum
from ..simd.vector import BOOL, F64, I64, U64, Value, larger, smaller, where
from .scaled import RANGE, Powers, Scaled, Scales, moderate, scaled, unscaled

Terms = Mapping[str, Term]

_CLOSE = 0.9  # above this cosine, ``1 - cos`` has lost too many bits


class Total(Scaled):
    """Sums of named terms in float64.

    For a float64 result, at most 16 terms are added plainly, as in NumPy's pairwise sum. Their
    totals are joined without rounding error, which is kept in a field such as ``sum_low``.
    """

    term_powers: ClassVar[Mapping[str, Powers]] = {}  # empty if no operand needs a scale
    # For all pairs at once: the term that needs both arrays, and those of ``x`` and ``y`` alone.
    crossed: ClassVar[tuple[str, ...]] = ()
    uncrossed: ClassVar[tuple[str, ...]] = ()
    plane_count: ClassVar[int] = 1  # in which each array is staged

    @abstractmethod
    def terms(self, row: Row, scales: Scales) -> Terms:
        """What each element adds. It must be 0 for an element of 0."""

    def result(self, totals: Fields, scales: Scales) -> Value:
        return totals.sum

    def plain_terms(self, row: Row) -> Terms:
        return self.terms(row, Scales())

    def plain_result(self, totals: Fields) -> tuple[Value, Value]:
        """From the sums of the :meth:`plain_terms`; and the lanes in which it is accurate."""
        result = self.result(totals, Scales())
        return result, self.trusted(totals) if self.scaled_operands() else result.like(True, BOOL)

    @property
    def depth(self) -> int:
        return 16 if self.precise else 128

    def scaled_operands(self) -> Sequence[str]:
        used = self.term_powers.values()
        return [name for name in super().scaled_operands() if any(getattr(p, name) for p in used)]

    def powers(self) -> Mapping[str, Powers]:
        return {name + end: p for name, p in self.term_powers.items() for end in ("", "_low")}

    def trusted(self, fields: Fields) -> Value:
        """A sum of squares shows the size of its operand."""
        squares = [
            moderate(fields[name], 2 * RANGE) for name, p in self.term_powers.items() if 2 in p
        ]
        return squares[0] & squares[-1]

    def compensated(self, accumulator: Fields) -> Sequence[str]:
        """Integers must cancel exactly."""
        return _compensated(accumulator) if all(d.kind == "f" for d in self.dtypes) else ()

    def group_totals(self, rows: Rows, scales: Scales) -> Fields:
        is_unscaled = all(scale is None for scale in scales)
        return rows.total(lambda row: self.terms(row, scales), is_uniform=is_unscaled)

    def scaled_init(self, rows: Rows, scales: Scales) -> Fields:
        totals = self.group_totals(rows, scales).map(lambda total: total.to(F64))
        lows = {f"{name}_low": x.like(-0.0) for name, x in vars(totals).items() if self.precise}
        count = rows.count() if self.counted else None
        return totals.replace(**lows, count=count)

    def scaled_combine(self, a: Fields, b: Fields) -> Fields:
        fields = vars(a.map(lambda left, right: left + right, b))
        for name in _compensated(a):
            fields[name], lost = two_sum(a[name], b[name])
            fields[f"{name}_low"] += lost
        return Fields(**fields)

    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        settled = {
            n: settle(accumulator[n], accumulator[f"{n}_low"]) for n in _compensated(accumulator)
        }
        return self.result(accumulator.replace(**settled), scales)


def _compensated(fields: Fields) -> list[str]:
    return [name for name in vars(fields) if f"{name}_low" in vars(fields)]


class _Linear(Total):
    """Its terms are ones that float64 holds exactly, so that integers cancel before rounding."""

    @property
    def depth(self) -> int:
        return 128 if self.dtypes[0].itemsize <= 2 else super().depth

    def exact_terms(self, x: Value) -> Terms:
        if x.dtype in (I64, U64):
            return dict(zip(("sum", "rest"), halves(x), strict=True))
        return {"sum": x.to(F64) if x.dtype.itemsize == 4 else x}

    def whole(self, totals: Fields) -> Value:
        return totals.sum + totals.rest if "rest" in vars(totals) else totals.sum


class Sum(_Linear):
    """Takes ``initial``."""

    def terms(self, row: Row, scales: Scales) -> Terms:
        return self.exact_terms(row.x)

    def result(self, totals: Fields, scales: Scales) -> Value:
        return self.whole(totals) + self.params[0]


class AbsSum(Sum):
    def terms(self, row: Row, scales: Scales) -> Terms:
        return self.exact_terms(abs(row.x))


class Dot(Sum):
    crossed = ("sum",)

    def terms(self, row: Row, scales: Scales) -> Terms:
        return {"sum": (row.x.to(F64), row.y.to(F64))}


class IntegerSum(Reducer):
    """Exact modulo 2**64, so right whenever the result fits. Takes ``initial``."""

    def term(self, row: Row) -> Term:
        return row.x

    def init(self, rows: Rows) -> Fields:
        return Fields(sum=rows.total(lambda row: {"sum": self.term(row)}).sum.to(I64))

    def combine(self, a: Fields, b: Fields) -> Fields:
        return Fields(sum=a.sum + b.sum)

    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.sum.view(self.params[0].dtype) + self.params[0]


class IntegerAbsSum(IntegerSum):
    def term(self, row: Row) -> Term:
        return abs(row.x)


class IntegerDot(IntegerSum):
    def term(self, row: Row) -> Term:
        return (row.x, row.y)


class IntegerSquares(IntegerSum):
    def term(self, row: Row) -> Term:
        return (row.x, row.x)


class IntegerManhattan(IntegerSum):
    def term(self, row: Row) -> Term:
        left, right = comparable(row.x, row.y)
        gap = row.x.to(I64) - row.y.to(I64)
        return where(left < right, -gap, gap)


class ShiftedSum(Total):
    """The sum of ``x - y``."""

    def terms(self, row: Row, scales: Scales) -> Terms:
        return {"sum": difference(row.x, row.y)}


class ShiftedSquares(Total):
    def terms(self, row: Row, scales: Scales) -> Terms:
        return {"sum": ((gap := difference(row.x, row.y)), gap)}


class IntegerShiftedSum(IntegerSum):
    def term(self, row: Row) -> Term:
        return row.x.to(I64) - row.y.to(I64)


class IntegerShiftedSquares(IntegerSum):
    def term(self, row: Row) -> Term:
        return ((gap := row.x.to(I64) - row.y.to(I64)), gap)


class Mean(_Linear):
    term_powers: ClassVar = {"sum": Powers(x=1)}
    counted = True

    def element(self, x: Value) -> Value:
        return x

    def trusted(self, fields: Fields) -> Value:
        return abs(fields.sum) < 2.0**900  # any number of these can still be added

    def needs_scale(self, x: Value) -> Value:
        return abs(x) > 2.0**800  # tiny terms lose nothing in a sum

    def terms(self, row: Row, scales: Scales) -> Terms:
        return self.exact_terms(scaled(self.element(row.x), scales.x))

    def result(self, totals: Fields, scales: Scales) -> Value:
        mean = unscaled(self.whole(totals) / totals.count, scales.x)
        return where(totals.count == 0, math.nan, mean)


class AbsMean(Mean):
    def element(self, x: Value) -> Value:
        return abs(x)


class SquaredNorm(Total):
    term_powers: ClassVar = {"squares": Powers(x=2)}

    def element(self, row: Row) -> Value:
        return row.x.to(F64)

    def size(self, row: Row, operand: str) -> Value:
        return self.element(row)

    def terms(self, row: Row, scales: Scales) -> Terms:
        x = scaled(self.element(row), scales.x)
        return {"squares": (x, x)}

    def result(self, totals: Fields, scales: Scales) -> Value:
        return unscaled(unscaled(totals.squares, scales.x), scales.x)


class Norm2(SquaredNorm):
    def result(self, totals: Fields, scales: Scales) -> Value:
        return unscaled(sqrt(totals.squares), scales.x)


class Euclidean(Norm2):
    crossed = ("squares",)

    def element(self, row: Row) -> Value:
        return difference(row.x, row.y)


class Manhattan(Total):
    crossed = ("sum",)

    def terms(self, row: Row, scales: Scales) -> Terms:
        return {"sum": abs(difference(row.x, row.y))}


class Jaccard(Total):
    """``sum(abs(x - y)) / sum(max(x, y))``: the same as 1 minus a ratio, without cancelling."""

    term_powers: ClassVar = {"gaps": Powers(x=1), "union": Powers(x=1)}

    def trusted(self, fields: Fields) -> Value:
        return abs(fields.gaps) + abs(fields.union) < 2.0**900

    def size(self, row: Row, operand: str) -> Value:
        return larger(abs(row.x.to(F64)), abs(row.y.to(F64)))

    def terms(self, row: Row, scales: Scales) -> Terms:
        x, y = (scaled(value, scales.x) for value in row.inputs)
        left, right = comparable(x, y)
        return {"gaps": abs(difference(x, y)), "union": where(left > right, x.to(F64), y.to(F64))}

    def result(self, totals: Fields, scales: Scales) -> Value:
        return totals.gaps / totals.union


class Cosine(Total):
    term_powers: ClassVar = {"xx": Powers(x=2), "xy": Powers(x=1, y=1), "yy": Powers(y=2)}
    crossed, uncrossed = ("xy",), ("xx", "yy")

    def pair(self, row: Row, scales: Scales) -> tuple[Value, Value]:
        return scaled(row.x, scales.x).to(F64), scaled(row.y, scales.y).to(F64)

    def terms(self, row: Row, scales: Scales) -> Terms:
        x, y = self.pair(row, scales)
        return {"xx": (x, x), "xy": (x, y), "yy": (y, y)}

    def result(self, totals: Fields, scales: Scales) -> Value:
        return larger(-1, smaller(1, totals.xy / sqrt(totals.xx * totals.yy)))


class CosineDistance(Cosine):
    """``1 - cos`` cancels for close vectors, so the accumulator also splits ``y`` against ``x``.

    ``along`` is the length of its projection on ``x`` and ``across`` the squared length of the
    rest. Two parts are joined by a rotation, as in a QR factorisation.
    """

    def powers(self) -> Mapping[str, Powers]:
        return {**super().powers(), "along": Powers(y=1), "across": Powers(y=2)}

    def plain_result(self, totals: Fields) -> tuple[Value, Value]:
        """A narrow result can spare 20 of float64's bits."""
        cos, is_trusted = super().plain_result(totals)
        return 1 - cos, is_trusted & ~(cos > (_CLOSE if self.precise else 1 - 2.0**-20))

    def scaled_init(self, rows: Rows, scales: Scales) -> Fields:
        totals = super().scaled_init(rows, scales)
        slope = where(totals.xx > 0, totals.xy / totals.xx, 0)

        def residual(row: Row) -> Terms:
            x, y = self.pair(row, scales)
            rest = multiply_add(-slope, x, y)
            return {"across": (rest, rest)}

        return totals.replace(along=slope * sqrt(totals.xx), **rows.total(residual, prefetch=False))

    def scaled_combine(self, a: Fields, b: Fields) -> Fields:
        both = a.xx + b.xx
        cos, sin = where(both > 0, sqrt(a.xx / both), 1), where(both > 0, sqrt(b.xx / both), 0)
        lost = cos * b.along - sin * a.along
        totals = super().scaled_combine(a, b)
        along = cos * a.along + sin * b.along
        return totals.replace(along=along, across=totals.across + lost * lost)

    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        cos = super().scaled_finalize(accumulator, scales)
        sin_squared = accumulator.across / accumulator.yy
        close = where(sin_squared < 2.0**-92, 0, sin_squared / (1 + cos))  # below this is rounding
        return where(cos > _CLOSE, close, 1 - cos)
