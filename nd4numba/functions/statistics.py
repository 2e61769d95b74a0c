"""Means and variances."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba import spec
from nd4numba.arrays import NO_VALUE, Array
from nd4numba.core.route import reduce

from .registry import Axis, Result, function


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
    source, mean = (spec.VAR, None) if mean is None or mean is NO_VALUE else (spec.VAR_ABOUT, mean)
    return reduce(
        source,
        "var",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        skipna,
        (ddof, correction),
        weights,
        mean,
    )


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
    source, mean = (spec.VAR, None) if mean is None or mean is NO_VALUE else (spec.VAR_ABOUT, mean)
    return reduce(
        source,
        "nanvar",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        skipna,
        (ddof, correction),
        weights,
        mean,
    )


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
    source, mean = (spec.STD, None) if mean is None or mean is NO_VALUE else (spec.STD_ABOUT, mean)
    return reduce(
        source,
        "std",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        skipna,
        (ddof, correction),
        weights,
        mean,
    )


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
    source, mean = (spec.STD, None) if mean is None or mean is NO_VALUE else (spec.STD_ABOUT, mean)
    return reduce(
        source,
        "nanstd",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        skipna,
        (ddof, correction),
        weights,
        mean,
    )
