"""Sums, products and norms."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba import spec
from nd4numba.arrays import Array
from nd4numba.core.route import reduce

from .registry import Axis, Result, function


@function(spec.SUM)
def sum(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    skipna: bool = False,
) -> Result:
    """The sum of each slice; 0 if it is empty. Small integers widen to 64 bits.

    >>> sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    """
    return reduce(spec.SUM, "sum", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.SUM, skipna=True)
def nansum(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    skipna: bool = True,
) -> Result:
    """:func:`sum` with ``skipna=True``."""
    return reduce(spec.SUM, "nansum", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.ABS_SUM)
def abs_sum(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    skipna: bool = False,
) -> Result:
    """``sum(abs(x))``, with the dtype of :func:`sum`."""
    return reduce(spec.ABS_SUM, "abs_sum", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.PROD)
def prod(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    skipna: bool = False,
) -> Result:
    """The product of each slice; 1 if it is empty. Only the result can overflow."""
    return reduce(spec.PROD, "prod", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.PROD, skipna=True)
def nanprod(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    skipna: bool = True,
) -> Result:
    """:func:`prod` with ``skipna=True``."""
    return reduce(spec.PROD, "nanprod", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.NORM1)
def norm1(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sum(abs(x))``, as a float."""
    return reduce(spec.NORM1, "norm1", x, axis, dtype, out, keepdims, where, skipna)


@function(spec.NORM2)
def norm2(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sqrt(sum(x**2))``. The squares neither overflow nor vanish.

    >>> float(norm2([3e200, 4e200]) / 1e200)
    5.0
    """
    return reduce(spec.NORM2, "norm2", x, axis, dtype, out, keepdims, where, skipna)


@function(spec.SQUARED_NORM)
def squared_norm(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sum(x**2)``, as a float."""
    return reduce(spec.SQUARED_NORM, "squared_norm", x, axis, dtype, out, keepdims, where, skipna)
