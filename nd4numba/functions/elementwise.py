"""The functions that reduce nothing. Each builds its op, and runs it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays
from nd4numba.arrays import Array, Symbol, operand
from nd4numba.core.route import unwrapped
from nd4numba.dtypes import (
    COMPLEX64,
    COMPLEX128,
    element_dtype,
    float_type,
    is_complex,
    promote,
    real_type,
)
from nd4numba.foreign import units
from nd4numba.ops import Linspace, ScalarEps
from nd4numba.parameters import described
from nd4numba.shape import normalize_axes

from .registry import Axis, Result, function, register


@function(ScalarEps)
@described(
    scalar="The value to compare with, or one for each slice along ``axis``.",
    eps="The largest difference that counts as equal.",
    axis="The axes of the slices, if each has a scalar of its own.",
)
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
    op.x, op.scalarValue = x, scalar
    if axis is not None:
        op.dimensions = axes = normalize_axes(op.caller, axis, operand(op.caller, x).ndim)
        op._each = not axes
    result = op.exec()
    return unwrapped(result, out)


@register(Linspace)
@described(
    start="The first value.",
    stop="The last value, or the one after it if ``endpoint`` is false.",
    num="How many values there are.",
    endpoint="Whether ``stop`` is among the values.",
    retstep="Give a pair: the values, and the step between them.",
    dtype="The result's dtype.",
    axis="Where the values lie in the result, if the ends are arrays.",
    device='``None`` or ``"cpu"``, for the array API.',
)
def linspace(
    start: Any,
    stop: Any,
    num: int | None = None,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: str | None = None,
    out: Array | None = None,
) -> Array | tuple[Array, np.inexact[Any]]:
    """``num`` evenly spaced values: 50, or as many as ``out`` holds. Both ends are exact.

    Integer dtypes are exact too, and round down.

    >>> linspace(0, 1, 5, dtype="float32")
    array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float32)
    """
    if start is None or stop is None:
        raise TypeError("linspace: start and stop must be numbers, not None")
    if device not in (None, "cpu"):
        raise ValueError(f"linspace: arrays are made on the CPU, not on {device!r}")
    normalize_axes("linspace", axis, 1)
    units.check("linspace", {"start": start, "stop": stop, "out": out})
    typed = [e.dtype for e in (start, stop) if isinstance(e, np.generic | np.ndarray | Symbol)]
    typed = [element_dtype("linspace", given) for given in typed]
    if isinstance(start, complex) or isinstance(stop, complex):
        typed.append(COMPLEX64 if typed else COMPLEX128)
    wanted: Any = getattr(out, "dtype", None) if dtype is None else element_dtype("linspace", dtype)
    if wanted is None and typed:
        wanted = float_type(promote(*typed))
    length = getattr(out, "size", 50) if num is None else num
    spaced = _complex if wanted is not None and is_complex(wanted) else _real
    result, step = spaced(start, stop, length, bool(endpoint), wanted, out)
    return (result, step()) if retstep else result


def _op(start: Any, stop: Any, length: Any, endpoint: bool, dtype: Any, out: Any) -> Linspace:
    op = Linspace(dataType=dtype, z=out)
    op.called_as("linspace")
    op.endpoint = endpoint
    op.update(from_=start, to=stop, length=length)
    return op


def _step(op: Linspace) -> np.float64:
    return np.float64(op.spacing(op.length) if op.length > op.endpoint else math.nan)


def _real(start: Any, stop: Any, length: Any, endpoint: bool, dtype: Any, out: Any) -> Any:
    """The values, and a function that gives their step, which a graph does not know."""
    op = _op(start, stop, length, endpoint, dtype, out)
    return op.exec(), lambda: _step(op)


def _complex(start: Any, stop: Any, length: Any, endpoint: bool, dtype: Any, out: Any) -> Any:
    """Each part is spaced on its own."""
    start, stop = (arrays.scalar("linspace", *end) for end in (("start", start), ("stop", stop)))
    real = _op(start.real, stop.real, length, endpoint, real_type(dtype), None)
    imag = _op(start.imag, stop.imag, length, endpoint, real_type(dtype), None)
    (shape,), steps = real.output_shapes(), []
    for op in (real, imag):  # any error comes before anything is written
        op.spacing(length)
        steps.append(_step(op))
    if out is not None:
        arrays.check_output("linspace", "out", out, shape)
        if out.dtype.type != dtype.type:
            raise TypeError(f"linspace: out has dtype {out.dtype}, expected {dtype}")
    result = arrays.allocate("linspace", shape, dtype) if out is None else arrays.data_of(out)
    real.detached(z=result.real).exec()
    imag.detached(z=result.imag).exec()
    return arrays.deliver(result, out), lambda: np.complex128(*steps)
