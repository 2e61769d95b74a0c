"""Means and variances."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba import spec
from nd4numba.arrays import NO_VALUE, Array
from nd4numba.core.route import reduce

from .registry import Axis, Result, function

_ABOUT_A_MEAN = {spec.VAR: spec.VAR_ABOUT, spec.STD: spec.STD_ABOUT}


@function(spec.MEAN)
def mean(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> Result:
    """The mean of each slice; NaN if it is empty or its weights add up to 0.

    >>> float(mean([1, 4], weights=[2, 1]))
    2.0
    """
    return reduce(spec.MEAN, "mean", x, axis, dtype, out, keepdims, where, skipna, weights=weights)


@function(spec.MEAN, skipna=True)
def nanmean(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = True,
    weights: Any = None,
) -> Result:
    """:func:`mean` with ``skipna=True``."""
    return reduce(
        spec.MEAN, "nanmean", x, axis, dtype, out, keepdims, where, skipna, weights=weights
    )


@function(spec.ABS_MEAN)
def abs_mean(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> Result:
    """``mean(abs(x))``."""
    return reduce(
        spec.ABS_MEAN, "abs_mean", x, axis, dtype, out, keepdims, where, skipna, weights=weights
    )


def _spread(source: spec.Spec, name: str, *arguments: Any) -> Any:
    """The ``arguments`` are the rest of those of ``reduce``. The last is the mean, or None."""
    if arguments[-1] is None or arguments[-1] is NO_VALUE:
        return reduce(source, name, *arguments[:-1])
    return reduce(_ABOUT_A_MEAN[source], name, *arguments)


@function(spec.VAR)
def var(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
    mean: Any = None,
    correction: float | None = None,
) -> Result:
    """``sum((x - mean)**2) / (n - ddof)``; NaN with no degrees of freedom left.

    Weights are frequencies, so ``n`` is their sum. Constant data gives exactly 0. A ``mean``
    that is given broadcasts to ``x``, so it should have its axes kept.

    >>> var([[1, 10], [3, 10]], axis=0, ddof=1)
    array([2., 0.])
    """
    options = (ddof, correction), weights, mean
    return _spread(spec.VAR, "var", x, axis, dtype, out, keepdims, where, skipna, *options)


@function(spec.VAR, skipna=True)
def nanvar(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = True,
    weights: Any = None,
    mean: Any = None,
    correction: float | None = None,
) -> Result:
    """:func:`var` with ``skipna=True``."""
    options = (ddof, correction), weights, mean
    return _spread(spec.VAR, "nanvar", x, axis, dtype, out, keepdims, where, skipna, *options)


@function(spec.STD)
def std(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
    mean: Any = None,
    correction: float | None = None,
) -> Result:
    """The square root of :func:`var`, right even where that would overflow."""
    options = (ddof, correction), weights, mean
    return _spread(spec.STD, "std", x, axis, dtype, out, keepdims, where, skipna, *options)


@function(spec.STD, skipna=True)
def nanstd(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = True,
    weights: Any = None,
    mean: Any = None,
    correction: float | None = None,
) -> Result:
    """:func:`std` with ``skipna=True``."""
    options = (ddof, correction), weights, mean
    return _spread(spec.STD, "nanstd", x, axis, dtype, out, keepdims, where, skipna, *options)
