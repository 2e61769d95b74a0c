"""Exponentially weighted sums, means and second moments.

A part is a mixture of its elements. Joining two gives the earlier one a *share* of the weight, so
every field is an average, and none grows or vanishes with the length of the series.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from ..reducer import Stepwise
from ..rows import Row, Rows
from ..simd.control import Fields, chosen
from ..simd.maths import (
    difference,
    exp_parts,
    is_finite,
    is_nan,
    multiply_add,
    sqrt,
)
from ..simd.vector import F64, Value, constant, larger, smaller, where
from .moments import rescaled
from .scaled import Powers, Scaled, Scales, moderate, scaled, unscaled

_VANISHED = 2.0**-1000  # a smaller weight is dropped, as it would soon be subnormal and slow


class Decay(NamedTuple):
    """The formula."""

    adjust: bool
    ignore_na: bool
    by_time: bool  # the last input is then the time

    @property
    def name(self) -> str:
        return "_".join(["decay", *(name for name in self._fields if getattr(self, name))])


class Shares(NamedTuple):
    """How two parts are mixed."""

    earlier: Value
    later: Value  # 1 less that, but with its own accuracy
    # Without ``adjust`` the earlier share is taken from the later part's first element alone,
    # which had so much of the weight, and is left with so much.
    first_had: Value | None = None
    first_has: Value | None = None


class _Decaying(Stepwise):
    """Takes the decay of one step, or its logarithm for a unit of time; ``alpha``; and ``bias``.

    ``lead`` is the decay up to a part's first element that counts, ``span`` from there to its last,
    and ``trail`` after that. If none counts, ``weight`` is 0, and both ends have the whole decay.
    Without ``adjust``, ``weight`` is 1, and ``span`` is the share of that first element.
    """

    formula: Decay
    right_fields = ("lead", "span", "first_time", "first_x", "first_y")
    least_decay: ClassVar[float] = _VANISHED  # across a gap, however long

    @property
    def operands(self) -> str:
        return "xy"[: len(self.dtypes) - self.formula.by_time]

    @abstractmethod
    def moments(self, elements: Fields) -> Fields:
        """The other fields, for one element of each operand."""

    @abstractmethod
    def mixed(self, a: Fields, b: Fields, shares: Shares) -> Fields:
        """Those of two parts, in each of which an element counts."""

    def counts(self, row: Row) -> Value:
        counts = row.valid
        for x in row.inputs[: len(self.operands)] if self.specialization.skipna else ():
            counts = counts & ~is_nan(x)
        return counts

    def element(self, row: Row, scales: Scales = Scales()) -> Fields:  # noqa: B008 - a tuple
        counts, one = self.counts(row), row.valid.like(1, F64)
        is_step = counts if self.formula.ignore_na else row.present
        lead = one if self.formula.by_time else where(is_step, self.params[0], one)
        fields = Fields(
            weight=where(counts, one, 0), lead=lead, span=one, trail=where(counts, one, lead)
        )
        if self.formula.by_time:  # ``steps`` is -1 if there is no element, or 1 if it is a step
            steps = where(is_step, one, where(row.present, one.like(0), -1))
            fields = fields.replace(first_time=row.inputs[-1], time=row.inputs[-1], steps=steps)
        elements = {
            name: scaled(where(counts, x, 0), getattr(scales, name))
            for name, x in zip(self.operands, row.inputs, strict=False)
        }
        return fields.replace(**self.moments(Fields(**elements)))

    def _clock(self, a: Fields, b: Fields) -> tuple[Value, Fields]:
        """The decay from the last element of ``a`` to the first of ``b``, and their times."""
        is_step = (a.steps >= 0) & (b.steps > 0)
        scale, rest = exp_parts(
            where(is_step, difference(b.first_time, a.time), 0) * self.params[0]
        )
        opening = chosen(
            a.steps < 0, *(Fields(first_time=p.first_time, steps=p.steps) for p in (b, a))
        )
        time = where(b.steps < 0, a.time, b.time)
        return multiply_add(scale, rest, scale), opening.replace(time=time)

    def mixture(self, a: Fields, b: Fields) -> Fields:
        has_a, has_b, gap, times = a.weight > 0, b.weight > 0, a.trail * b.lead, Fields()
        if self.formula.by_time:
            step, times = self._clock(a, b)
            gap = gap * step
        gap = larger(gap, where(self.params[1] < 1, constant(self.least_decay, F64), 0))
        is_both = has_a & has_b
        if self.formula.adjust:
            span = _flushed(gap * b.span)
            earlier = a.weight * span
            weight = earlier + b.weight
            inverse = 1 / weight
            shares = Shares(earlier * inverse, b.weight * inverse)
            span = _flushed(a.span * span)
        else:
            inverse, weight = b.span / (gap + self.params[1]), b.weight
            left = self.params[1] * inverse
            shares = Shares(_flushed(gap * inverse), (1 - b.span) + left, b.span, left)
            span = _flushed(a.span * shares.earlier)
        both = self.mixed(a, b, shares).replace(weight=weight, span=span)
        return both.map(lambda x, p, q: where(is_both, x, where(has_b, q, p)), a, b).replace(
            lead=where(has_a, a.lead, gap), trail=where(has_b, b.trail, gap), **times
        )


def _flushed(weight: Value) -> Value:
    return where(weight > 2 * _VANISHED, weight, 0)


class Mean(_Decaying):
    def moments(self, elements: Fields) -> Fields:
        x = elements.x.to(F64)
        return Fields(mean=x, first_x=None if self.formula.adjust else x)

    def mixed(self, a: Fields, b: Fields, shares: Shares) -> Fields:
        """It moves from the heavier side, so that constant data stays exact."""
        if self.formula.adjust:
            is_later = shares.later > shares.earlier
            start, share = where(is_later, b.mean, a.mean), smaller(shares.earlier, shares.later)
            mean = start + (where(is_later, a.mean, b.mean) * share - start * share)
        else:
            mean = b.mean + (a.mean * shares.earlier - b.first_x * shares.earlier)
        first = None if self.formula.adjust else a.first_x
        return Fields(mean=where(is_finite(mean), mean, a.mean + b.mean), first_x=first)

    def combine(self, a: Fields, b: Fields) -> Fields:
        return self.mixture(a, b)

    def finalize(self, accumulator: Fields) -> Value:
        return where(accumulator.weight > 0, accumulator.mean, math.nan)


class Sum(Mean):
    def finalize(self, accumulator: Fields) -> Value:
        weight = accumulator.weight * _flushed(accumulator.trail)
        mean = super().finalize(accumulator)
        return where(is_finite(mean), mean * weight, mean)


class _Centred(_Decaying, Scaled):
    """Each operand has its ``last`` element, and the ``mean`` less that, so that a large offset
    cancels exactly. ``pairs`` is 1 less the sum of the squared shares, which corrects the bias.

    After a long gap that and the moments are both tiny, and their ratio is still wanted. So the
    decay across a gap has a floor, at which neither can underflow.
    """

    least_decay, reach = 2.0**-680, 100
    products: ClassVar[Sequence[str]]

    def scaled_operands(self) -> Sequence[str]:
        return [name for name in super().scaled_operands() if name in self.operands]

    def powers(self) -> Mapping[str, Powers]:
        parts = ("last", "mean", "first")
        places = {f"{part}_{n}": Powers(**{n: 1}) for n in self.operands for part in parts}
        return places | {name: Powers(name.count("x"), name.count("y")) for name in self.products}

    def trusted(self, fields: Fields) -> Value:
        sizes = [moderate(fields[f"last_{name}"], self.reach) for name in self.scaled_operands()]
        return sizes[0] & sizes[-1]

    def single(self, rows: Rows) -> Fields:
        return Scaled.init(self, rows)

    def scaled_init(self, rows: Rows, scales: Scales) -> Fields:
        return self.element(rows.only(), scales)

    def moments(self, elements: Fields) -> Fields:
        zeros = elements.map(lambda x: abs(x.to(F64) * 0))  # or NaN
        fields = {name: zeros[name[0]] + zeros[name[1]] for name in self.products}
        for name, x in vars(elements).items():
            fields |= {f"last_{name}": x, f"mean_{name}": zeros[name].like(0)}
            fields |= {} if self.formula.adjust else {f"first_{name}": x}
        return Fields(**fields, pairs=zeros.x.like(0))

    def mixed(self, a: Fields, b: Fields, shares: Shares) -> Fields:
        earlier, later, had, has = shares
        fields, gaps, offsets = {}, {}, {}
        for n in self.operands:
            last, mean = f"last_{n}", f"mean_{n}"
            if had is None:
                gaps[n] = difference(a[last], b[last]) + (a[mean] - b[mean])
            else:
                gaps[n] = difference(a[last], first := b[f"first_{n}"]) + a[mean]
                offsets[n] = difference(first, b[last]) - b[mean]
                fields[f"first_{n}"] = a[f"first_{n}"]
            fields |= {last: b[last], mean: multiply_add(earlier, gaps[n], b[mean])}
        for name in self.products:
            p, q = name[0], name[1]
            old = multiply_add(later * gaps[p], gaps[q], a[name])
            if had is not None:
                old = old + (gaps[p] * offsets[q] + gaps[q] * offsets[p])
            fields[name] = multiply_add(earlier, old, later * b[name] if had is None else b[name])
        kept, met = (later * later * b.pairs, later) if has is None else (b.pairs, has)
        pairs = multiply_add(earlier, multiply_add(earlier, a.pairs, met + met), kept)
        return Fields(**fields, pairs=pairs)

    def scaled_combine(self, a: Fields, b: Fields) -> Fields:
        return self.mixture(a, b)

    def corrected(self, accumulator: Fields, name: str) -> Value:
        biased = where(accumulator.weight > 0, accumulator.pairs.like(1), 0)
        return accumulator[name] / where(self.params[2] != 0, biased, accumulator.pairs)


class Variance(_Centred):
    products = ("xx",)

    def variance(self, accumulator: Fields) -> Value:
        return larger(0, self.corrected(accumulator, "xx"))

    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        return unscaled(unscaled(self.variance(accumulator), scales.x), scales.x)


class StandardDeviation(Variance):
    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        return unscaled(sqrt(self.variance(accumulator)), scales.x)


class Covariance(_Centred):
    products: ClassVar[Sequence[str]] = ("xy",)

    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        return rescaled(self.corrected(accumulator, "xy"), (), (scales.x, scales.y))


class Correlation(_Centred):
    products = ("xx", "xy", "yy")

    def scaled_finalize(self, accumulator: Fields, scales: Scales) -> Value:
        ratio = accumulator.xy / (sqrt(accumulator.xx) * sqrt(accumulator.yy))
        return smaller(1, larger(-1, ratio))
