"""Evenly spaced values, each computed from its own index."""

from __future__ import annotations

from collections.abc import Sequence

from ..reducer import ElementwiseOp
from ..simd.maths import multiply_add, small_to_float, small_to_integer, two_sum
from ..simd.vector import F64, I64, U64, Value, intrinsic, where


class FloatSequence(ElementwiseOp):
    """Counts from the point nearest zero, so nothing cancels, in twice the result's precision."""

    indexed = True

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        anchor, base, base_low, step, step_low, scale, first, last, end = self.params
        position = small_to_float(index.view(U64))
        steps = position - anchor
        if self.specialization.output == F64:
            product = steps * step
            high, lost = two_sum(base.splat(), product)
            low = multiply_add(steps, step_low, multiply_add(steps, step, -product) + base_low)
            value = high + (lost + low)
        else:
            value = multiply_add(steps, step, base)
        return where(position == 0, first, where(position == end, last, value * scale))


class IntegerSequence(ElementwiseOp):
    """``floor(base + index * step)`` exactly, each a whole part plus a numerator over
    ``divisor``."""

    indexed = True

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        base, base_part, step, step_part, divisor = self.params
        guess = multiply_add(small_to_float(index.view(U64)), step_part.to(F64), base_part.to(F64))
        carry = small_to_integer(intrinsic("floor", guess / divisor.to(F64)))
        # The guess is at most one off. The true remainder is small, so wrapping does it no harm.
        rest = base_part + index * step_part - carry * divisor
        return base + index * step + carry + (rest >= divisor).to(I64) - (rest < 0).to(I64)
