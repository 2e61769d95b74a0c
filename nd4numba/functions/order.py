"""Medians, quantiles and the robust statistics that stand on them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nd4numba import arrays, spec
from nd4numba.arrays import NO_VALUE, Array
from nd4numba.core import route
from nd4numba.core.call import Call, describe
from nd4numba.core.over.axes import Axes
from nd4numba.core.route import reduce
from nd4numba.parameters import described

from .average import placed_weights
from .registry import LAST, Axis, Result, axis_of, function, register

_PERCENT = "A percentage, or an array of them, whose axes come first in the result."


@function(spec.MEDIAN)
def median(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The middle element of each slice, or the mean of the middle two; NaN if it is empty.

    ``x`` is never changed, whatever ``overwrite_input`` says.

    >>> median([[1, 9, 4], [8, 2, 3]], axis=1)
    array([4., 3.])
    """
    return reduce(spec.MEDIAN, "median", x, axis, None, out, keepdims, where, skipna)


@function(spec.MEDIAN, skipna=True)
def nanmedian(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = NO_VALUE,
    *,
    where: Any = True,
    skipna: bool = True,
) -> Result:
    """:func:`median` with ``skipna=True``."""
    return reduce(spec.MEDIAN, "nanmedian", x, axis, None, out, keepdims, where, skipna)


def _quantile(
    source: spec.Spec, name: str, x: Any, q: Any, axis: Axis, out: Any, method: str, keepdims: bool,
    weights: Any, where: Any, skipna: bool,
) -> Result:  # fmt: skip
    if weights is not None:
        weights = placed_weights(name, x, weights, axis)
    x = x.A if isinstance(x, np.matrix) and np.ndim(q) else x  # as in NumPy
    return reduce(source, name, x, axis, None, out, keepdims, where, skipna, (q, method), weights)


def _call(source: spec.Spec, axis: Axis, keepdims: Any, skipna: Any, *values: Any) -> Call:
    options, over = source.options.of(source.name, *values), Axes.of(source.name, axis, keepdims)
    return describe(source, source.name, options, over, None, skipna)


def _several(call: Call, x: Any, out: Any, where: Any) -> Any:
    """For a function with several results."""
    outs = arrays.several_outs(call.caller, out, call.options.outputs)
    return tuple(route.run((call,), route.take_in(call, x, None, None, where, None, outs[0]), outs))


@function(spec.QUANTILE)
def quantile(
    x: Any,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The value below which a share ``q``, from 0 to 1, of each slice lies. The axes of ``q`` come
    first in the result.

    ``method`` is any of NumPy's thirteen, and ``weights`` need ``"inverted_cdf"``. ``x`` is never
    changed, whatever ``overwrite_input`` says.

    >>> quantile([[1, 9, 4], [8, 2, 3]], [0.25, 1], axis=1)
    array([[2.5, 2.5],
           [9. , 8. ]])
    """
    return _quantile(
        spec.QUANTILE, "quantile", x, q, axis, out, method, keepdims, weights, where, skipna
    )


@function(spec.QUANTILE, skipna=True)
def nanquantile(
    x: Any,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = NO_VALUE,
    *,
    weights: Any = None,
    where: Any = True,
    skipna: bool = True,
) -> Result:
    """:func:`quantile` with ``skipna=True``."""
    return _quantile(
        spec.QUANTILE, "nanquantile", x, q, axis, out, method, keepdims, weights, where, skipna
    )


@function(spec.PERCENTILE)
@described(q=_PERCENT)
def percentile(
    x: Any,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """:func:`quantile`, with ``q`` from 0 to 100."""
    return _quantile(
        spec.PERCENTILE, "percentile", x, q, axis, out, method, keepdims, weights, where, skipna
    )


@function(spec.PERCENTILE, skipna=True)
@described(q=_PERCENT)
def nanpercentile(
    x: Any,
    q: ArrayLike,
    axis: Axis = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = NO_VALUE,
    *,
    weights: Any = None,
    where: Any = True,
    skipna: bool = True,
) -> Result:
    """:func:`percentile` with ``skipna=True``."""
    return _quantile(
        spec.PERCENTILE, "nanpercentile", x, q, axis, out, method, keepdims, weights, where, skipna
    )


@function(spec.MEDIAN_ABS_DEVIATION)
@described(
    scale='What to divide the result by: a number, or ``"normal"``.',
)
def median_abs_deviation(
    x: Any,
    axis: Axis = None,
    *,
    scale: float | str = 1.0,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``median(abs(x - median(x))) / scale``. With ``scale="normal"`` it estimates the standard
    deviation of normal data.

    >>> float(median_abs_deviation([1, 2, 4, 7, 1000]))
    3.0
    """
    source, x = spec.MEDIAN_ABS_DEVIATION, x.A if isinstance(x, np.matrix) else x
    return reduce(source, source.name, x, axis, None, out, keepdims, where, skipna, (scale,))


@register(spec.SIGMA_CLIPPED_STATS)
@described(
    sigma="How many standard deviations from the median an element may lie.",
    maxiters="The most rounds of clipping, or ``None``.",
    out="Three arrays to write the results into.",
    skipna="Ignored, as NaN is always left out.",
)
def sigma_clipped_stats(
    x: Any,
    axis: Axis = None,
    *,
    sigma: float = 3,
    maxiters: int | None = 5,
    out: tuple[Array, Array, Array] | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = True,
) -> tuple[Result, Result, Result]:
    """The mean, median and standard deviation of each slice, without its outliers.

    Each round drops what lies more than ``sigma`` standard deviations from the median, until a
    round drops nothing or ``maxiters`` have been made; ``None`` sets no limit. NaN and infinities
    are always left out, whatever ``skipna`` says.

    >>> [float(value) for value in sigma_clipped_stats([1, 3] * 10 + [500])]
    [2.0, 2.0, 1.0]
    """
    return _several(
        _call(spec.SIGMA_CLIPPED_STATS, axis, keepdims, True, sigma, maxiters), x, out, where
    )


@register(spec.TOPK)
@described(
    k="How many elements to take from each slice.",
    largest="If false, take the smallest.",
    axis="The axis to choose along, or a tuple of them. ``None`` is all of them.",
    out="A pair of arrays to write the values and the indices into.",
)
def topk(
    x: Any,
    k: int,
    axis: Axis = LAST,
    *,
    largest: bool = True,
    out: tuple[Array, Array] | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> tuple[Array, Array]:
    """The ``k`` largest elements of each slice, or the smallest, best first; and their indices.

    The lower index wins a tie, and NaN is the largest unless it is skipped. Over several axes the
    indices are flat, as those of :func:`argmax` are, and ``k`` takes the place of the first.

    >>> topk([3, 9, 1, 9], 3)
    (array([9, 9, 3]), array([1, 3, 0]))
    """
    axis = axis_of("topk", axis, x)
    return _several(_call(spec.TOPK, axis, keepdims, skipna, k, largest), x, out, where)


@function(spec.MODE)
def mode(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The least of the commonest values of each slice; NaN if it has one that is not skipped.

    >>> mode([[7, 2, 7, 3], [5, 5, 1, 1]], axis=1)
    array([7, 1])
    """
    return reduce(spec.MODE, "mode", x, axis, None, out, keepdims, where, skipna)


@function(spec.NUNIQUE)
def nunique(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """How many distinct values each slice has. All NaNs are one, and so are the two zeros.

    >>> int(nunique([0.0, -0.0, np.nan, np.nan, 4]))
    3
    """
    return reduce(spec.NUNIQUE, "nunique", x, axis, None, out, keepdims, where, skipna)
