"""Variance and standard deviation, in one trip through memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ..flow import State
from ..fold import Block, Row, Term
from ..maths import difference, multiply_add, settle, sqrt, two_sum
from ..vector import F64, Value, larger, where
from .scaled import LARGEST_SQUARE, Scale, Scaled, moderate, scaled, unscaled


class Variance(Scaled):
    """Takes ``ddof``, and the answer when elements remain but no degrees of freedom do.

    The state is a count, a *pivot*, the mean's offset from it, and the sum of squares about the
    mean. The pivot starts as one of the elements, so constant data gives exact zeros, and a large
    offset (or a 64-bit integer) is subtracted before anything is rounded.
    """

    @property
    def one_pass(self) -> bool:
        """Sums about the pivot cancel by at most a block's depth, which narrow data can afford."""
        return not self.precise or (self.dtypes[0].itemsize <= 2 and not self.variant.weighted)

    @property
    def depth(self) -> int:
        return 128 if self.one_pass else 16

    def powers(self) -> Sequence[Sequence[int]]:
        return [(0, 1), (1, 0), (1, 0), (2, 1), (2, 1), (0, 1)][: 5 + self.variant.weighted]

    def trusted(self, fields: State) -> Value:
        _, pivot, _, squares, _ = fields
        return moderate(larger(pivot * pivot, squares), 2)

    def scaled_part(self, block: Block, scales: Sequence[Scale]) -> Sequence[Value]:
        sample = block.sample()
        pivot = scaled(sample, scales[0])

        def offset(row: Row) -> Value:
            return difference(scaled(row.x, scales[0]), pivot)

        if self.one_pass:
            first, second = block.total(lambda row: [(d := offset(row)), (d, d)], sample)
            count = block.count()
            share = 1 / larger(count, 1)
            mean, squares = first * share, multiply_add(count, second, -first * first) * share
        elif not self.variant.weighted:
            mean = block.total(lambda row: [offset(row)], sample, ahead=False)[0] / larger(
                block.count(), 1
            )

            def square(row: Row) -> list[Term]:
                rest = where(row.valid, offset(row) - mean, 0)
                return [(rest, rest)]

            count, (squares,) = block.count(), block.total(square, sample)
        else:

            def weight(row: Row) -> Value:
                assert row.weight is not None
                return scaled(row.weight, scales[1])

            count, first = block.total(
                lambda row: [weight(row), (weight(row), offset(row))], sample, ahead=False
            )
            mean = where(count == 0, first, first / count)
            (squares,) = block.total(
                lambda row: [((d := offset(row) - mean) * weight(row), d)], sample
            )
        lows = [squares.like(-0.0)] * (self.precise + self.variant.weighted)
        return [count, pivot, mean, squares, *lows]

    def extend(self, state: Callable[[], State], block: Block) -> tuple[State, Value] | None:
        """One pass about the mean so far, which cannot cancel much if that has the more weight."""
        if self.dtypes[0].kind != "f" or self.variant.weighted:
            return None
        _, pivot, mean, *_, scale = state()
        centre = pivot.to(F64) + mean

        def terms(row: Row) -> list[Term]:
            x = row.x.to(F64)
            gap = multiply_add(x, scale, -centre) if self.precise else x - centre
            return [(gap := where(row.valid, gap, 0)), (gap, gap)]

        first, second = block.total(terms)
        added, (count, pivot, mean, squares, *rest) = block.count(), state()
        failed = count + count < added
        if self.precise:
            failed = failed | (second > LARGEST_SQUARE)
        first, second, added = (where(failed, 0, sum_) for sum_ in (first, second, added))
        if self.precise:  # the centre becomes the pivot, and what rounding took from it counts
            pivot, lost = two_sum(pivot, mean)
            mean = mean.like(-0.0)
            first, second = first + count * lost, multiply_add(count * lost, lost, second)
        shift = first / larger(count + added, 1)
        squares, lost = two_sum(squares, multiply_add(-first, shift, second))
        rest = [rest[0] + lost, rest[1]] if self.precise else []
        return (count + added, pivot, mean + shift, squares, *rest), failed

    def scaled_merge(self, a: State, b: State) -> Sequence[Value]:
        (a_count, a_pivot, a_mean), (b_count, b_pivot, b_mean) = a[:3], b[:3]
        count, count_lost = two_sum(a_count, b_count)
        # The heavier side's pivot is kept; an empty side's is noise.
        swap = b_count > a_count
        gap = difference(b_pivot, a_pivot) + (b_mean - a_mean)
        light = where(swap, a_count, b_count)
        gap = where(light == 0, 0, gap)
        shift = gap * where(light == 0, 0, light / count)
        pivot, mean = where(swap, b_pivot, a_pivot), where(swap, b_mean - shift, a_mean + shift)
        squares, lost = two_sum(
            a[3], multiply_add(gap * shift, where(swap, b_count, a_count), b[3])
        )
        lows = [
            p + q + error for p, q, error in zip(a[4:], b[4:], (lost, count_lost), strict=False)
        ]
        return [count, pivot, mean, squares, *lows]

    def variance(self, state: State, scales: Sequence[Scale]) -> Value:
        ddof, exhausted = self.params
        count = settle(state[0], state[5]) if self.variant.weighted else state[0]
        squares = settle(state[3], state[4]) if self.precise else state[3]
        freedom = count - scaled(ddof.to(F64), scales[1])
        answer = where(freedom > 0, squares / freedom, exhausted + squares * 0)
        return where(count == 0, exhausted if not self.variant.weighted else math.nan, answer)

    def scaled_finish(self, state: State, scales: Sequence[Scale]) -> Value:
        return unscaled(unscaled(self.variance(state, scales), scales[0]), scales[0])


class StandardDeviation(Variance):
    def scaled_finish(self, state: State, scales: Sequence[Scale]) -> Value:
        return unscaled(sqrt(self.variance(state, scales)), scales[0])
