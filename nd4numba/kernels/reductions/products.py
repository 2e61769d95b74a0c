"""Products, and the logarithm of a sum of exponentials."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..reducer import Reducer
from ..rows import Row, Rows
from ..simd.control import Fields, Variables, chosen, when
from ..simd.maths import (
    add_product,
    count_to_float,
    difference,
    exp_factors,
    exp_parts,
    finite_log1p,
    is_finite,
    is_infinite,
    is_nan,
    lowest,
    multiply_add,
    normalized,
    times_power_of_two,
    two_sum,
)
from ..simd.vector import F64, I64, Value, constant, larger, smaller, unsigned, where


def _normalized(x: Value) -> Fields:
    factor, exponent = normalized(x)
    return Fields(factor=factor, exponent=exponent)


class Product(Reducer):
    """The exponent is kept apart, so the order of the factors cannot overflow. Takes
    ``initial``."""

    @property
    def depth(self) -> int:
        return 16  # so many factors of 2**-52 stay in range

    def _plainly(self, rows: Rows, start: Value) -> tuple[Value, Value]:
        """A product with no care taken, and the lanes that needed none."""

        def update(seen: Fields, row: Row) -> Fields:
            product = seen.product * row.x.to(F64)
            return Fields(product=product, least=smaller(abs(product), seen.least))

        seen = rows.accumulate(update, Fields(product=start, least=constant(1, F64)), fill=1)
        return seen.product, (seen.least > 2.0**-900) & (abs(seen.product) < 2.0**900)

    def step(self, load: Callable[[], Fields], rows: Rows) -> tuple[Fields, Value]:
        product, in_range = self._plainly(rows, load().factor)
        new, old = _normalized(product), load()
        in_range = in_range | (old.factor == 0) | ~is_finite(old.factor)  # no range to leave
        return chosen(in_range, new.replace(exponent=old.exponent + new.exponent), old), ~in_range

    def init(self, rows: Rows) -> Fields:
        def update(old: Fields, row: Row) -> Fields:
            new = _normalized(row.x.to(F64))
            return Fields(factor=old.factor * new.factor, exponent=old.exponent + new.exponent)

        one = Fields(factor=constant(1, F64), exponent=constant(0, F64))
        product, in_range = self._plainly(rows, one.factor)
        accumulator = Variables(one.replace(factor=product))
        with when(rows.anywhere(~in_range), likely=False):
            slow = rows.accumulate(update, one, fill=1, prefetch=False)
            accumulator.set(chosen(in_range, accumulator.get(), slow))
        return accumulator.get()

    def combine(self, a: Fields, b: Fields) -> Fields:
        left = _normalized(a.factor)
        both = _normalized(left.factor * b.factor)
        return both.replace(exponent=(a.exponent + left.exponent) + (b.exponent + both.exponent))

    def finalize(self, accumulator: Fields) -> Value:
        product = self.combine(accumulator, _normalized(self.params[0].splat()))
        return times_power_of_two(product.factor, product.exponent)


class IntegerProduct(Reducer):
    """Exact modulo 2**64. Takes ``initial``."""

    def init(self, rows: Rows) -> Fields:
        product = rows.accumulate(lambda product, row: product * row.x.to(I64), constant(1), fill=1)
        return Fields(product=product)

    def combine(self, a: Fields, b: Fields) -> Fields:
        return Fields(product=a.product * b.product)

    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.product.view(self.params[0].dtype) * self.params[0]


class Recurrence(Reducer):
    """``r = x * r + y`` from ``r = 0``: what the gradient of a running product is made of."""

    commutes = False
    can_be_cut = False  # the product of a segment's factors may overflow where no term does

    def init(self, rows: Rows) -> Fields:
        return rows.accumulate(
            lambda _, row: Fields(factor=where(row.valid, row.x, 1), term=row.y),
            Fields(factor=constant(1, F64), term=constant(0, F64)),
        )

    def combine(self, a: Fields, b: Fields) -> Fields:
        # An infinity here is a product that overflowed, so a zero still cancels it.
        before = where((b.factor == 0) & is_infinite(a.term), 0, a.term)
        return Fields(factor=a.factor * b.factor, term=multiply_add(b.factor, before, b.term))

    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.term


# Exponentials are computed 2**_LIFT too large, so that none that matters is subnormal.
_LIFT = 64


class LogSumExp(Reducer):
    """``top`` is the largest element, and ``rest`` the sum of ``exp(x - top)`` over the others.

    Leaving the largest out keeps a small remainder that ``1 + rest`` would round away.
    """

    compute_bound = True

    @property
    def depth(self) -> int:
        return 32 if self.precise else 128

    def init(self, rows: Rows) -> Fields:
        floor, narrow = lowest(rows.dtype), unsigned(rows.dtype)
        top = rows.accumulate(
            lambda top, row: larger(row.x, top), constant(floor, rows.dtype), floor, prefetch=False
        )

        def update(sums: Fields, row: Row) -> Fields:
            gap = row.x - top if top.floating else difference(row.x, top)
            scale, factor = exp_factors(gap, _LIFT)
            tie = row.x == top
            factor = where(tie | ~row.valid, 0, factor)
            total, lost = add_product(sums.total, sums.lost, scale, factor)
            return Fields(total=total, lost=lost, ties=sums.ties + (tie & row.valid).to(narrow))

        zero = constant(0, top.dtype if top.floating else F64)
        sums = rows.accumulate(
            update, Fields(total=zero, lost=zero, ties=constant(0, narrow)), floor
        )
        rest = sums.total.to(F64) + sums.lost.to(F64)
        # With no element at all this is -1: the total, 1 + rest, is 0.
        rest = multiply_add(rest, 2.0**-_LIFT, count_to_float(sums.ties) - 1)
        return Fields(top=top, rest=rest, rest_low=rest.like(0) if self.precise else None)

    def combine(self, a: Fields, b: Fields) -> Fields:
        swap = (b.top > a.top) | (a.rest == -1)
        high, low = chosen(swap, b, a), chosen(swap, a, b)
        scale, p = exp_parts(where(low.top < high.top, difference(low.top, high.top), 0), _LIFT)
        if not self.precise:
            ratio = multiply_add(scale, p, scale) * 2.0**-_LIFT
            return high.replace(rest=multiply_add(ratio, 1 + low.rest, high.rest))
        # Rising data rescales the total again and again; adding only the change keeps it from
        # drifting.
        total, lost = two_sum(low.rest.like(1), low.rest)
        change = multiply_add(p, total, (lost + low.rest_low) * (1 + p))
        rest, lost = two_sum(high.rest, total * scale * 2.0**-_LIFT)
        rest, lost = two_sum(rest, high.rest_low + lost + change * scale * 2.0**-_LIFT)
        return high.replace(rest=rest, rest_low=lost)

    def finalize(self, accumulator: Fields) -> Value:
        top, rest = accumulator.top.to(F64), accumulator.rest
        result = where(is_finite(top), top + finite_log1p(larger(0, rest)), top)
        return where(is_nan(rest), math.nan, where(rest == -1, -math.inf, result))

    def no_op(self, rows: Rows) -> Value:
        return rows.accumulate(
            lambda none, row: where(row.valid, row.x.to(F64) + 0, none), constant(-math.inf, F64)
        )
