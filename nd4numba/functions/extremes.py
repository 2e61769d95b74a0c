"""Largest and smallest elements, and their indices."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba import spec
from nd4numba.arrays import Array
from nd4numba.core.route import reduce

from .registry import Axis, Result, function


@function(spec.MAX)
def max(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    dtype: DTypeLike | None = None,
    skipna: bool = False,
) -> Result:
    """The largest element; NaN if there is one. An empty slice needs ``initial``."""
    return reduce(spec.MAX, "max", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.MAX, skipna=True)
def nanmax(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    dtype: DTypeLike | None = None,
    skipna: bool = True,
) -> Result:
    """:func:`max` with ``skipna=True``."""
    return reduce(spec.MAX, "nanmax", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.MIN)
def min(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    dtype: DTypeLike | None = None,
    skipna: bool = False,
) -> Result:
    """The smallest element; NaN if there is one. An empty slice needs ``initial``."""
    return reduce(spec.MIN, "min", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.MIN, skipna=True)
def nanmin(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    dtype: DTypeLike | None = None,
    skipna: bool = True,
) -> Result:
    """:func:`min` with ``skipna=True``."""
    return reduce(spec.MIN, "nanmin", x, axis, dtype, out, keepdims, where, skipna, (initial,))


amax, amin = max, min  # NumPy's older names


@function(spec.PTP)
def ptp(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``max(x) - min(x)``, in one pass; a duration for dates.

    As in NumPy the result has the dtype of ``x``, where a signed integer can wrap. With a wider
    ``dtype`` it is right.

    >>> import numpy as np
    >>> int(ptp(np.int8([-100, 100]), dtype="int16"))
    200
    """
    return reduce(spec.PTP, "ptp", x, axis, dtype, out, keepdims, where, skipna)


@function(spec.ABS_MAX)
def abs_max(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    dtype: DTypeLike | None = None,
    skipna: bool = False,
) -> Result:
    """``max(abs(x))``; unsigned for signed integers, so that it always fits."""
    return reduce(spec.ABS_MAX, "abs_max", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.ABS_MIN)
def abs_min(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    dtype: DTypeLike | None = None,
    skipna: bool = False,
) -> Result:
    """``min(abs(x))``; unsigned for signed integers."""
    return reduce(spec.ABS_MIN, "abs_min", x, axis, dtype, out, keepdims, where, skipna, (initial,))


@function(spec.NORM_MAX)
def norm_max(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``max(abs(x))`` as a float; 0 for an empty slice."""
    return reduce(spec.NORM_MAX, "norm_max", x, axis, dtype, out, keepdims, where, skipna)


@function(spec.ARGMAX)
def argmax(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    fill: int | None = None,
) -> Result:
    """The flat C-order index, within the axes, of the first largest element or the first NaN.

    ``fill`` answers a slice with nothing to choose from, which is otherwise a ``ValueError``.

    >>> argmax([[1, 7, 7], [9, 2, 3]], axis=1)
    array([1, 0])
    """
    return reduce(spec.ARGMAX, "argmax", x, axis, None, out, keepdims, where, skipna, (fill,))


@function(spec.ARGMAX, skipna=True)
def nanargmax(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = True,
    fill: int | None = None,
) -> Result:
    """:func:`argmax` with ``skipna=True``."""
    return reduce(spec.ARGMAX, "nanargmax", x, axis, None, out, keepdims, where, skipna, (fill,))


@function(spec.ARGMIN)
def argmin(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    fill: int | None = None,
) -> Result:
    """Like :func:`argmax`, for the smallest element."""
    return reduce(spec.ARGMIN, "argmin", x, axis, None, out, keepdims, where, skipna, (fill,))


@function(spec.ARGMIN, skipna=True)
def nanargmin(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = True,
    fill: int | None = None,
) -> Result:
    """:func:`argmin` with ``skipna=True``."""
    return reduce(spec.ARGMIN, "nanargmin", x, axis, None, out, keepdims, where, skipna, (fill,))


@function(spec.ABS_ARGMAX)
def abs_argmax(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    fill: int | None = None,
) -> Result:
    """``argmax(abs(x))``."""
    return reduce(
        spec.ABS_ARGMAX, "abs_argmax", x, axis, None, out, keepdims, where, skipna, (fill,)
    )


@function(spec.ABS_ARGMIN)
def abs_argmin(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    fill: int | None = None,
) -> Result:
    """``argmin(abs(x))``."""
    return reduce(
        spec.ABS_ARGMIN, "abs_argmin", x, axis, None, out, keepdims, where, skipna, (fill,)
    )
