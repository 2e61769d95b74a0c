"""Filling gaps from their neighbours. These serve exclusive scans, and take the longest reach."""

from __future__ import annotations

from typing import NamedTuple

from ..reducer import Stepwise
from ..rows import Row
from ..simd.control import Fields, chosen
from ..simd.formats import is_missing
from ..simd.maths import fused, halves, is_finite, two_sum
from ..simd.vector import (
    F64,
    I64,
    U64,
    Value,
    complex_of,
    intrinsic,
    larger,
    smaller,
    where,
)
from .ends import as_flag, held, released


class Reach(NamedTuple):
    """The formula: how the distance to a neighbour is measured, if it matters."""

    by_count: bool = False
    by_time: bool = False  # the last input is then the time

    @property
    def name(self) -> str:
        return "by_count" if self.by_count else "by_time" if self.by_time else "any_distance"


class Fill(Stepwise):
    """The accumulator is the last element that counts, if one is ``found``; and its ``time``, or
    its ``age``, which is the number of elements after it.

    With an output of bools for other data, it shows which masked elements are left unfilled.
    """

    formula: Reach
    forgets = "found"

    def counts(self, row: Row) -> Value:
        return row.valid & ~is_missing(row.x, self.specialization.inputs[0])

    def element(self, row: Row) -> Fields:
        counts = self.counts(row)
        age = where(row.present & ~counts, counts.like(1, F64), 0)
        return held(row.x).replace(
            found=as_flag(counts, row.x),
            age=age if self.formula.by_count else None,
            time=row.inputs[-1] if self.formula.by_time else None,
        )

    def combine(self, a: Fields, b: Fields) -> Fields:
        if self.formula.by_count:
            a = a.replace(age=a.age + b.age)
        return chosen(b.found < 0, b, a).replace(found=a.found | b.found)

    def finalize(self, accumulator: Fields) -> Value:
        return released(accumulator)

    def distance(self, neighbour: Fields, row: Row) -> Value:
        """Exactly: for times that are integers it is a uint64."""
        if self.formula.by_count:
            return neighbour.age + 1
        now, then = row.inputs[-1], neighbour.time
        if now.floating:
            return abs(now - then)
        return where(now < then, then - now, now - then).view(U64)

    def reaches(self, neighbour: Fields, row: Row) -> Value:
        if not any(self.formula):
            return neighbour.found < 0
        return (neighbour.found < 0) & (self.distance(neighbour, row) <= self.params[0])

    def filling(self, neighbour: Fields, row: Row) -> tuple[Value, Value]:
        """The lanes that can be filled, and with what."""
        return self.reaches(neighbour, row), released(neighbour)

    def shown(self, accumulator: Fields, row: Row) -> Value:
        can_fill, value = self.filling(accumulator, row)
        if self.specialization.shows_mask:
            return ~(can_fill | row.valid)
        return where(can_fill & ~self.counts(row), value, row.x)

    def outside(self, row: Row) -> Value:
        return ~row.valid if self.specialization.shows_mask else row.x


class Marks(Fill):
    """The first of an interpolation's two scans. It leaves in each gap the element before it, and
    on the element after it the distance between those two: 0 if the gap is to be left."""

    def shown(self, accumulator: Fields, row: Row) -> Value:
        assert self.specialization.output is not None
        output, span = self.specialization.output, self.distance(accumulator, row)
        span = where(self.reaches(accumulator, row), larger(span, 0), 0)
        mark = span.to(F64).to(output) if output.kind in "fc" else span.view(row.x.dtype)
        return where(self.counts(row), mark, released(accumulator).to(mark.dtype))


class Interpolated(Fill):
    """The second, which runs back. Its ``y`` is what the first has left."""

    def element(self, row: Row) -> Fields:
        mark = row.y.real if row.y.dtype.kind == "c" else row.y
        return super().element(row).replace(span=mark)

    def filling(self, neighbour: Fields, row: Row) -> tuple[Value, Value]:
        back, span = self.distance(neighbour, row), neighbour.span
        span = span.to(F64) if span.floating else span.view(back.dtype)
        before, after = row.y, released(neighbour)
        share = _ratio(back, span)
        if after.dtype.kind == "c":
            parts = zip((before.real, before.imag), (after.real, after.imag), strict=True)
            value = complex_of(*(_between(a, b, share[0]) for a, b in parts))
        elif before.floating:
            value = _between(before, after, share[0])
            value = value if after.floating else intrinsic("rint", value)
        else:
            value = _whole_between(before, after, share)
        return (neighbour.found < 0) & (span > 0), value.to(after.dtype)


def _ratio(a: Value, b: Value) -> tuple[Value, Value]:
    """``a / b``, and what rounding has taken from it."""
    (a, a_low), (b, b_low) = ((x, x.like(0)) if x.floating else two_sum(*halves(x)) for x in (a, b))
    ratio = a / b
    return ratio, (fused(-ratio, b, a) + (a_low - ratio * b_low)) / b


def _between(before: Value, after: Value, share: Value) -> Value:
    """The point that lies a ``share`` of the way back. Halves of the two cannot overflow."""
    a, b = before.to(F64), after.to(F64)
    half = share * (0.5 * a - 0.5 * b)
    point = smaller(larger(b + half + half, smaller(a, b)), larger(a, b))
    return where(is_finite(a) & is_finite(b), point, a + b)


def _whole_between(before: Value, after: Value, share: tuple[Value, Value]) -> Value:
    """The same for 64-bit integers, to the nearest. The step is kept in two float64."""
    rises = before > after
    size = where(rises, before - after, after - before).view(U64)
    high, low = two_sum(*halves(size))
    step = high * share[0]
    whole = intrinsic("floor", smaller(step, 2.0**64 - 2048))
    rest = (step - whole) + (fused(high, share[0], -step) + (high * share[1] + low * share[0]))
    moved = whole.to(U64) + intrinsic("rint", rest).to(I64).view(U64)
    moved = smaller(moved, size).view(after.dtype)
    return where(rises, after + moved, after - moved)
