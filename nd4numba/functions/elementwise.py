"""The functions that reduce nothing. Each builds its op, and runs it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba.arrays import Array, Symbol, operand
from nd4numba.dtypes import checked_dtype, float_type, promote
from nd4numba.ops import Linspace, ScalarEps
from nd4numba.shape import normalize_axes

from .registry import Axis, Result, function, register


@function(ScalarEps)
def scalar_eps(
    x: Any, scalar: Any = 0, eps: float = 1e-5, *, axis: Axis = None, out: Array | None = None
) -> Result:
    """Where ``x == scalar or abs(x - scalar) <= eps``. With ``axis``, each slice has its own
    scalar.

    >>> scalar_eps([0.5, 0.500001, 0.6], 0.5)
    array([ True,  True, False])
    """
    op = ScalarEps(None, None, eps=eps, z=out)
    op.called_as("scalar_eps")
    op.x, op.scalarValue = operand("scalar_eps", x), scalar
    if axis is not None:
        op.dimensions = axes = normalize_axes(op.label, axis, op.x.ndim)
        op._each = not axes
    result = op.exec()
    return (
        result[()]
        if isinstance(result, np.ndarray) and result.ndim == 0 and out is None
        else result
    )


@register(Linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int | None = None,
    endpoint: bool = True,
    *,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array | tuple[Array, np.float64]:
    """``num`` evenly spaced values: 50, or as many as ``out`` holds. Both ends are exact.

    Integer dtypes are exact too, and round down.

    >>> linspace(0, 1, 5, dtype="float32")
    array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
    """
    op = Linspace(dataType=dtype, z=out)
    op.called_as("linspace")
    op.endpoint = bool(endpoint)
    if start is None or stop is None:
        raise TypeError("linspace: start and stop must be real numbers, not None")
    typed = [
        end.dtype for end in (start, stop) if isinstance(end, np.generic | np.ndarray | Symbol)
    ]
    if dtype is None and out is None and typed:
        op.dataType = float_type(promote(*(checked_dtype(op.label, t) for t in typed)))
    op.update(from_=start, to=stop, length=getattr(out, "size", 50) if num is None else num)
    result = op.exec()
    if not retstep:
        return result
    return result, np.float64(op.spacing(op.length) if op.length > op.endpoint else math.nan)
