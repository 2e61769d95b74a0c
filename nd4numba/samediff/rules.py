"""Gradients of reductions and scans, built from graph ops so that they can be differentiated.

A rule takes the op's :class:`Slices`, the incoming gradient in float64 with the axes restored,
and the inputs, in which what does not count has been replaced. It returns a gradient for each
input, and then for the weights. Rules recompute what they need of the result in float64, and
on scaled data, since a rounded or overflowed result can spoil a gradient that itself fits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd4numba import arrays, ops
from nd4numba.dtypes import FLOAT32, FLOAT64, float_type
from nd4numba.options.reducers import Spread

from .expansions import scale_for
from .glue import Var, chain, stop_gradient
from .slices import Recurrence, Slices, Slope, wide


def _slope(x: Var, formula: str = "linear", **fields: Any) -> Var:
    return Slope(x, formula, **fields).outputVariable()


def _over(numerator: Var, denominator: Var) -> Var:
    """A quotient that is 0 at a kink, where the denominator is."""
    return np.where(denominator == 0, 0, numerator / np.where(denominator == 0, 1, denominator))


def _counted(s: Slices, cls: Any, x: Var, **fields: Any) -> Var:
    return s.along(cls, x, where=s.valid, dataType=FLOAT64, **fields)


def _mean(s: Slices, g: Var, x: Var, signs: Var = None) -> Sequence[Var]:
    share = g / s.count()
    each = share if signs is None else share * signs
    if s.weights is None:
        return [each]
    half = wide(x) * 0.5
    return [each * s.weights, (half - _counted(s, ops.Mean, half, weights=s.weights)) * share * 2]


def _variance(s: Slices, g: Var, x: Var) -> Sequence[Var]:
    dtype, root = x.dtype, isinstance(s.op, ops.StandardDeviation)
    scale, mean = scale_for(s, x), _counted(s, ops.Mean, x, weights=s.weights)
    if dtype == FLOAT64:  # the mean is rounded, so centre once and take out what is left
        x = _slope(x, s=scale, a=stop_gradient(mean) * scale)
        mean = _counted(s, ops.Mean, x, weights=s.weights)
    ddof = s.op.lost_degrees()
    freedom = s.count() - ddof
    share = np.where(
        freedom > 0, g / np.where(freedom > 0, freedom, 1), Spread.exhausted(s.op.call())
    )
    variance = _counted(s, ops.Variance, x, weights=s.weights, ddof=ddof)
    if root:
        share = (
            np.where(variance == 0, 0, share / np.sqrt(np.where(variance == 0, 1, variance))) * 0.5
        )
    if s.weights is None and (root or dtype != FLOAT64):
        return [_slope(x, a=mean, c=share * 2, dataType=float_type(dtype))]
    if s.weights is None:
        return [_slope(_slope(x, a=mean, c=share * 2), c=1 / scale)]
    centred, unscale = _slope(x, a=mean), 1 if root else scale
    return [
        centred * (share * 2) * s.weights / unscale,
        (centred * centred - variance) * share / scale / unscale,
    ]


def _unit(s: Slices, x: Var) -> tuple[Var, Callable[[Var], Var]]:
    """``x`` over its norm, and a function that divides by that norm."""
    scale = scale_for(s, x)
    x = _slope(x, s=scale)
    norm = s.along(ops.Norm2, x)
    inverse = _over(1, norm)
    return _slope(x, c=inverse), lambda value: value * inverse * scale


def _euclidean(s: Slices, g: Var, x: Var, y: Var) -> Sequence[Var]:
    half = np.where(s.along(ops.IsInf, wide(x) - wide(y)), 0.5, 1.0)
    slope = _unit(s, wide(x) * half - wide(y) * half)[0] * g
    return [slope, -slope]


def _cosine(s: Slices, g: Var, x: Var, y: Var) -> Sequence[Var]:
    (x, over_x), (y, over_y) = _unit(s, x), _unit(s, y)
    cosine = s.total(x * y)
    return [over_x((y - cosine * x) * g), over_y((x - cosine * y) * g)]


def _extreme(s: Slices, g: Var, x: Var) -> Sequence[Var]:
    op = s.op
    if op.initial is not None and op.dataType is not None:  # which may hold more than x can
        x = wide(x)
    key = abs(x) if op.spec.formula.absolute else x
    best = s.along(
        ops.Max if op.spec.formula.largest else ops.Min,
        stop_gradient(key),
        where=s.valid,
        initial=op.initial,
    )
    tied = wide((key == best) | np.isnan(key))
    ties = s.total(tied)
    if op.initial is not None and np.isfinite(float(op.initial)):
        ties = ties + wide(best == arrays.cast(op.caller, "initial", op.initial, key.dtype))
    slope = tied * _over(g, ties)
    return [slope if key is x else slope * np.sign(x)]


def _logsumexp(s: Slices, g: Var, x: Var) -> Sequence[Var]:
    x = s.only(x, -math.inf)
    top = _counted(s, ops.Max, stop_gradient(x))
    terms = _slope(x, "exp", a=top, dataType=FLOAT64 if x.dtype == FLOAT64 else FLOAT32)
    share = np.where(top == -math.inf, 0, _over(g, _counted(s, ops.Sum, terms)))
    return [_slope(terms, c=share, dataType=float_type(x.dtype))]


def _entropy(s: Slices, g: Var, x: Var) -> Sequence[Var]:
    return [_slope(x, "entropy", c=-g, dataType=float_type(x.dtype))]


def _times_power_of_two(x: Var, n: Var) -> Var:
    """Each factor is finite, so a zero stays one."""
    n = np.clip(n, -3000.0, 3000.0)
    third = np.floor(n / 3)
    factor = 2.0**third
    return x * factor * factor * 2.0 ** (n - 2 * third)


def _product(s: Slices, g: Var, x: Var) -> Sequence[Var]:
    """The product of the other elements. Each first gives up a power of two, chosen so that every
    running product stays near 1."""
    x = s.only(wide(x), 1)
    size = abs(stop_gradient(x))
    bits = np.log(np.where((size > 0) & np.isfinite(size), size, 1)) / math.log(2)
    through, until = (np.rint(s.along(ops.CumSum, bits, exclusive=e)) for e in (False, True))
    x = _times_power_of_two(x, until - through)
    before, after = (s.along(ops.CumProd, x, exclusive=True, reverse=end) for end in (False, True))
    power = s.along(ops.Sum, through - until) - (through - until)
    factor = g * (1.0 if s.op.initial is None else float(s.op.initial))
    return [chain(factor, _times_power_of_two(before * after, power))]


def _backwards(s: Slices, x: Var, g: Var) -> Var:
    return s.along(Recurrence, x, y=g, exclusive=True, reverse=not s.op.reverse)


def _running_product(s: Slices, g: Var, x: Var) -> Sequence[Var]:
    x = s.only(wide(x), 1)
    before = s.along(ops.CumProd, x, exclusive=True, reverse=s.op.reverse)
    after = _backwards(s, x, g) if s.op.exclusive else g + _backwards(s, x, g * x)
    # A zero on one side cancels a product that overflowed on the other.
    before = np.where(np.isinf(before) & (after == 0), 0, before)
    return [before * np.where(np.isinf(after) & (before == 0), 0, after)]


def _recurrence(s: Slices, g: Var, x: Var, y: Var) -> Sequence[Var]:
    later = _backwards(s, x, g)
    return [later * s.along(Recurrence, x, y=y, exclusive=True, reverse=s.op.reverse), later]


def _signs(g: Var, x: Var, y: Var) -> Sequence[Var]:
    slope = g * np.sign(wide(x) - wide(y))
    return [slope, -slope]


RULES: dict[type, Callable[..., Sequence[Var]]] = {
    ops.Sum: lambda s, g, x: [g],
    ops.ASum: lambda s, g, x: [g * np.sign(x)],
    ops.Norm1: lambda s, g, x: [g * np.sign(x)],
    ops.Mean: _mean,
    ops.AMean: lambda s, g, x: _mean(s, g, abs(x), np.sign(x)),
    ops.Variance: _variance,
    ops.StandardDeviation: _variance,
    ops.Norm2: lambda s, g, x: [_slope(_unit(s, x)[0], c=g, dataType=float_type(x.dtype))],
    ops.SquaredNorm: lambda s, g, x: [_slope(x, c=2 * g, dataType=float_type(x.dtype))],
    ops.Prod: _product,
    **dict.fromkeys((ops.Max, ops.Min, ops.AMax, ops.AMin, ops.NormMax), _extreme),
    ops.Entropy: _entropy,
    ops.ShannonEntropy: lambda s, g, x: _entropy(s, g / math.log(2), x),
    ops.LogEntropy: lambda s, g, x: _entropy(s, g / _counted(s, ops.Entropy, x), x),
    ops.LogSumExp: _logsumexp,
    ops.Dot: lambda s, g, x, y: [chain(g, y), chain(g, x)],
    ops.CosineSimilarity: _cosine,
    ops.CosineDistance: lambda s, g, x, y: _cosine(s, -g, x, y),
    ops.EuclideanDistance: _euclidean,
    ops.ManhattanDistance: lambda s, g, x, y: _signs(g, x, y),
    ops.CumSum: lambda s, g, x: [
        s.along(ops.CumSum, g, exclusive=s.op.exclusive, reverse=not s.op.reverse)
    ],
    ops.CumProd: _running_product,
    Recurrence: _recurrence,
}
