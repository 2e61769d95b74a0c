"""Running sums and products."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba import spec
from nd4numba.arrays import Array
from nd4numba.dispatch import reduce

from .registry import Axis, Result, function


@function(spec.CUMSUM)
def cumsum(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The running sum, flattened if no axis is given. It does not drift.

    ``exclusive`` leaves each element out of its own sum; ``reverse`` runs from the end.

    >>> cumsum([1, 2, 3], exclusive=True)
    array([0, 1, 3])
    """
    return reduce(
        spec.CUMSUM,
        "cumsum",
        x,
        axis,
        dtype,
        out,
        False,
        where,
        skipna,
        exclusive=exclusive,
        reverse=reverse,
    )


@function(spec.CUMPROD)
def cumprod(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The running product; see :func:`cumsum`."""
    return reduce(
        spec.CUMPROD,
        "cumprod",
        x,
        axis,
        dtype,
        out,
        False,
        where,
        skipna,
        exclusive=exclusive,
        reverse=reverse,
    )
