"""The shape of a distribution, and how two arrays vary together."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba import arrays, spec
from nd4numba.arrays import Array
from nd4numba.core.route import reduce
from nd4numba.parameters import described

from .registry import Axis, Result, function, register
from .several import run_together


@function(spec.SKEW)
def skew(
    x: Any,
    axis: Axis = None,
    *,
    bias: bool = True,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> Result:
    """The third standardised moment of each slice; NaN if it has no spread.

    ``bias=False`` corrects it for a small sample, as SciPy does.

    >>> round(float(skew([0, 0, 0, 4])), 4)
    1.1547
    """
    return reduce(
        spec.SKEW, "skew", x, axis, dtype, out, keepdims, where, skipna,
        (bias,), weights,
    )  # fmt: skip


@function(spec.KURTOSIS)
def kurtosis(
    x: Any,
    axis: Axis = None,
    *,
    fisher: bool = True,
    bias: bool = True,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> Result:
    """The fourth standardised moment of each slice, less 3 if ``fisher``; NaN if it has no spread.

    ``bias=False`` corrects it for a small sample, as SciPy does.

    >>> float(kurtosis([-1, 1]))
    -2.0
    """
    return reduce(
        spec.KURTOSIS, "kurtosis", x, axis, dtype, out, keepdims, where, skipna,
        (bias, fisher), weights,
    )  # fmt: skip


@function(spec.COVARIANCE)
def covariance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    ddof: float = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> Result:
    """The covariance of each slice of ``x`` with the same slice of ``y``, over ``n - ddof``.

    >>> float(covariance([1, 2, 3], [2, 4, 9], ddof=1))
    3.5
    """
    return reduce(
        spec.COVARIANCE, "covariance", x, axis, dtype, out, keepdims, where, skipna,
        (ddof,), weights, y,
    )  # fmt: skip


@function(spec.CORRELATION)
def correlation(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> Result:
    """Pearson's correlation, from -1 to 1, of each pair of slices; NaN if one has no spread.

    >>> correlation([[1, 2, 3], [5, 5, 5]], [6, 4, 2], axis=1)
    array([-1., nan])
    """
    return reduce(
        spec.CORRELATION, "correlation", x, axis, dtype, out, keepdims, where, skipna,
        weights=weights, y=y,
    )  # fmt: skip


@register(spec.SLOPE)
@described(
    x="The array that the line is a function of, such as time.",
    y="The array that is fitted. It broadcasts with ``x``.",
    out="A pair of arrays to write the slope and the intercept into.",
)
def linear_fit(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: tuple[Array, Array] | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> tuple[Result, Result]:
    """The slope and intercept of the least-squares line of ``y`` on ``x``, for each slice.

    The ``weights`` multiply the squared errors. Both are NaN if ``x`` has no spread.

    >>> linear_fit([0, 1, 2], [[1, 3, 5], [4, 4, 4]], axis=1)
    (array([2., 0.]), array([1., 4.]))
    """
    keywords = {"dtype": dtype, "keepdims": keepdims, "where": where, "skipna": skipna}
    keywords["weights"] = weights
    return run_together(
        "linear_fit", x, "linear_fit", axis, out, keywords, arrays.required("linear_fit", y)
    )
