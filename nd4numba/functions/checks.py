"""Checks and counts."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba import spec
from nd4numba.arrays import Array
from nd4numba.core.route import reduce

from .registry import Axis, Result, function


@function(spec.ANY)
def any(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """Whether some element is non-zero; NaN is."""
    return reduce(spec.ANY, "any", x, axis, None, out, keepdims, where, skipna)


@function(spec.ALL)
def all(
    x: Any,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """Whether every element is non-zero; NaN is."""
    return reduce(spec.ALL, "all", x, axis, None, out, keepdims, where, skipna)


@function(spec.ANYNAN)
def anynan(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
) -> Result:
    """Whether some element is NaN. It stops reading at the first.

    >>> anynan([[1, float("nan")], [2, 3]], axis=0)
    array([False,  True])
    """
    return reduce(spec.ANYNAN, "anynan", x, axis, None, out, keepdims, where, False)


@function(spec.ALLNAN)
def allnan(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
) -> Result:
    """Whether every element is NaN; true for an empty slice."""
    return reduce(spec.ALLNAN, "allnan", x, axis, None, out, keepdims, where, False)


@function(spec.ANYINF)
def anyinf(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """Whether some element is infinite."""
    return reduce(spec.ANYINF, "anyinf", x, axis, None, out, keepdims, where, skipna)


@function(spec.ALLFINITE)
def allfinite(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """Whether no element is infinite or NaN."""
    return reduce(spec.ALLFINITE, "allfinite", x, axis, None, out, keepdims, where, skipna)


@function(spec.COUNT)
def count(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """How many elements are not masked, excluded or skipped, as int64. It is never masked.

    >>> int(count([1, float("nan"), 3], skipna=True))
    2
    """
    return reduce(spec.COUNT, "count", x, axis, None, out, keepdims, where, skipna)


@function(spec.COUNT_NONZERO)
def count_nonzero(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """How many elements are non-zero, as int64; NaN is."""
    return reduce(spec.COUNT_NONZERO, "count_nonzero", x, axis, None, out, keepdims, where, skipna)


@function(spec.COUNT_ZERO)
def count_zero(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """How many elements are zero, as int64."""
    return reduce(spec.COUNT_ZERO, "count_zero", x, axis, None, out, keepdims, where, skipna)


@function(spec.ZERO_FRACTION)
def zero_fraction(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The share of elements that are zero; NaN for an empty slice."""
    return reduce(spec.ZERO_FRACTION, "zero_fraction", x, axis, dtype, out, keepdims, where, skipna)
