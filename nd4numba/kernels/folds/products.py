"""Products, and the logarithm of a sum of exponentials."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ..flow import State, Variables, chosen, when
from ..fold import Block, Fold, Row
from ..maths import (
    add_product,
    count_to_float,
    difference,
    exp_factors,
    exp_parts,
    exponent_of,
    is_finite,
    is_nan,
    log1p,
    lowest,
    multiply_add,
    power_of_two,
    two_sum,
)
from ..vector import F64, I64, Value, constant, intrinsic, larger, smaller, unsigned, where


def _normalized(x: Value) -> tuple[Value, Value]:
    """``x`` as a factor in [2**-52, 4) and a power of two. Zero, infinity and NaN stay."""
    exponent = smaller(exponent_of(x), 1022)
    return x * power_of_two(-exponent), exponent


class Product(Fold):
    """The exponent is kept apart, so the order of the factors cannot overflow. Takes
    ``initial``."""

    @property
    def depth(self) -> int:
        return 16  # so many factors of 2**-52 stay in range

    def _plainly(self, block: Block, start: Value) -> tuple[Value, Value]:
        """A product with no care taken, and the lanes that needed none."""

        def step(state: State, row: Row) -> list[Value]:
            product = state[0] * row.x.to(F64)
            return [product, smaller(abs(product), state[1])]

        product, least = block.run(step, [start, constant(1, F64)], fill=1)
        return product, (least > 2.0**-900) & (abs(product) < 2.0**900)

    def extend(self, state: Callable[[], State], block: Block) -> tuple[State, Value]:
        product, in_range = self._plainly(block, state()[0])
        (factor, exponent), old = _normalized(product), state()
        in_range = in_range | (old[0] == 0) | ~is_finite(old[0])  # these have no range to leave
        return chosen(in_range, [factor, old[1] + exponent], old), ~in_range

    def part(self, block: Block) -> Sequence[Value]:
        def step(state: State, row: Row) -> list[Value]:
            factor, exponent = _normalized(row.x.to(F64))
            return [state[0] * factor, state[1] + exponent]

        product, in_range = self._plainly(block, constant(1, F64))
        state = Variables([product, product.like(0)])
        with when(block.anywhere(~in_range), likely=False):
            slow = block.run(step, [constant(1, F64), constant(0, F64)], fill=1, ahead=False)
            state.set(chosen(in_range, state.get(), slow))
        return state.get()

    def merge(self, a: State, b: State) -> Sequence[Value]:
        left, left_exponent = _normalized(a[0])
        factor, exponent = _normalized(left * b[0])
        return [factor, (a[1] + left_exponent) + (b[1] + exponent)]

    def finish(self, state: State) -> Value:
        factor, exponent = self.merge(state, _normalized(self.params[0].spread()))
        exponent = larger(smaller(exponent, 2000), -2000)
        half = intrinsic("floor", exponent * 0.5)
        return factor * power_of_two(half) * power_of_two(exponent - half)


class IntegerProduct(Fold):
    """Exact modulo 2**64. Takes ``initial``."""

    def part(self, block: Block) -> Sequence[Value]:
        return block.run(lambda state, row: [state[0] * row.x.to(I64)], [constant(1)], fill=1)

    def merge(self, a: State, b: State) -> Sequence[Value]:
        return [a[0] * b[0]]

    def finish(self, state: State) -> Value:
        return state[0].view(self.params[0].dtype) * self.params[0]


class Recurrence(Fold):
    """``r = x * r + y`` from ``r = 0``: what the gradient of a running product is made of."""

    commutes = False

    def part(self, block: Block) -> Sequence[Value]:
        def step(state: State, row: Row) -> Sequence[Value]:
            return [where(row.valid, row.x, 1), row.y]

        return block.run(step, [constant(1, F64), constant(0, F64)])

    def merge(self, a: State, b: State) -> Sequence[Value]:
        return [a[0] * b[0], multiply_add(b[0], a[1], b[1])]

    def finish(self, state: State) -> Value:
        return state[1]


# Exponentials are computed 2**_LIFT too large, so that none that matters is subnormal.
_LIFT = 64


class LogSumExp(Fold):
    """The state is the largest element and the sum of ``exp(x - largest)`` over the others.

    Leaving the largest out keeps a small remainder that ``1 + rest`` would round away.
    """

    laborious = True

    @property
    def depth(self) -> int:
        return 32 if self.precise else 128

    def part(self, block: Block) -> Sequence[Value]:
        floor = lowest(block.dtype)
        (top,) = block.run(
            lambda s, row: [larger(row.x, s[0])], [constant(floor, block.dtype)], floor, ahead=False
        )
        narrow = unsigned(block.dtype)

        def step(state: State, row: Row) -> list[Value]:
            gap = row.x - top if top.floating else difference(row.x, top)
            scale, factor = exp_factors(gap, _LIFT)
            tie = row.x == top
            terms = add_product(state[:2], scale, where(tie | ~row.valid, 0, factor))
            return [*terms, state[2] + (tie & row.valid).to(narrow)]

        zero = constant(0, top.dtype if top.floating else F64)
        total, lost, ties = block.run(step, [zero, zero, constant(0, narrow)], floor)
        rest = total.to(F64) + lost.to(F64)
        # With no element at all this is -1: the total, 1 + rest, is 0.
        rest = multiply_add(rest, 2.0**-_LIFT, count_to_float(ties) - 1)
        return [top, rest, *([rest.like(0)] if self.precise else [])]

    def merge(self, a: State, b: State) -> Sequence[Value]:
        swap = (b[0] > a[0]) | (a[1] == -1)
        high = [where(swap, q, p) for p, q in zip(a, b, strict=True)]
        low = [where(swap, p, q) for p, q in zip(a, b, strict=True)]
        scale, p = exp_parts(where(low[0] < high[0], difference(low[0], high[0]), 0), _LIFT)
        if not self.precise:
            return [
                high[0],
                multiply_add(multiply_add(scale, p, scale) * 2.0**-_LIFT, 1 + low[1], high[1]),
            ]
        # Rising data rescales the total at every merge; adding only the change keeps it from
        # drifting.
        total, lost = two_sum(low[1].like(1), low[1])
        change = multiply_add(p, total, (lost + low[2]) * (1 + p))
        rest, lost = two_sum(high[1], total * scale * 2.0**-_LIFT)
        return [high[0], *two_sum(rest, high[2] + lost + change * scale * 2.0**-_LIFT)]

    def finish(self, state: State) -> Value:
        top, rest = state[0].to(F64), state[1]
        result = where(is_finite(top), top + log1p(larger(0, rest)), top)
        return where(is_nan(rest), math.nan, where(rest == -1, -math.inf, result))
