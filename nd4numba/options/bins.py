"""A histogram's edges: NumPy's choice of them, and the elements at which they fall."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    is_float,
    is_time,
    limits,
)

_WIDE = 2.0**53  # below this, float64 holds every integer
_FINE = 2.0**-20  # bins this narrow, beside their edges, may be too many to tell apart


def given_edges(caller: str, bins: Any, data: DType) -> Array:
    if is_time(data):
        edges = np.array(bins)
        if edges.dtype.kind != data.kind:
            raise TypeError(f"{caller}: bins must be an array of {data.type.__name__}, as x is")
    else:
        edges = arrays.real_numbers(caller, "bins", bins).copy()
    if edges.ndim != 1:
        raise ValueError(f"{caller}: bins must be a number or have one axis, not {edges.ndim}")
    if not ((edges == edges).all() and (edges[:-1] <= edges[1:]).all()):
        raise ValueError(f"{caller}: bins must increase monotonically, with no NaN")
    return edges


def numpy_edges(caller: str, values: Any, bins: Any, span: Any) -> Array:
    """For a number of bins, ``values`` need hold only the least and the most."""
    wider = {BOOL: np.dtype("u1"), BFLOAT16: FLOAT32}.get(values.dtype, values.dtype)
    try:
        return np.histogram_bin_edges(values.astype(wider, copy=False), bins, span)
    except (TypeError, ValueError) as error:
        advice = "; pass range=, or skipna=True" * ("autodetected" in str(error))
        raise type(error)(f"{caller}: bins={bins!r}, range={span!r}: {error}{advice}") from None


def equal_edges(caller: str, ends: Any, dtype: DType, bins: int, are_elements: bool) -> Array:
    """NumPy's edges for so many equal bins, for data of ``dtype``. The ``ends`` are a user's
    ``range``, or else elements as Python numbers. The usual case takes a tenth of NumPy's time."""
    is_pair = type(ends) is tuple and len(ends) == 2 and {*map(type, ends)} <= {int, float}
    least, most = (
        ends if is_pair and (dtype in (FLOAT32, FLOAT64) or dtype.kind in "iu") else (0, 0)
    )
    if not (
        -_WIDE < least < most < _WIDE and most - least > bins * _FINE * max(-least, most, _FINE)
    ):
        values = np.array(ends if are_elements else (), dtype)
        return numpy_edges(caller, values, bins, None if are_elements else ends)
    kind = np.float32 if dtype == FLOAT32 and are_elements else float
    edges = np.arange(bins + 1, dtype=kind)
    edges *= (kind(most) - kind(least)) / bins
    edges += least
    edges[-1] = most
    return edges.astype(FLOAT32, copy=False) if dtype == FLOAT32 else edges


def as_elements(edges: Array, dtype: DType, covers: bool) -> Array:
    """The first element that each bin can hold, and then the last that any can.

    The bins at the end that can hold none are left out.
    """
    if edges.dtype == dtype and dtype.kind == "f":  # so no edge was rounded
        return edges
    if is_time(dtype):
        firsts, last = edges[:-1].astype(dtype), edges[-1:].astype(dtype)  # both round down
        firsts = (firsts.view(INT64) + (firsts < edges[:-1])).view(dtype)
        return np.concatenate([firsts[firsts <= last], last])
    are_exact = edges.dtype == FLOAT64 and -_WIDE < edges.item(0) <= edges.item(-1) < _WIDE
    if dtype == INT64 and are_exact and edges.item(-1).is_integer():
        return np.ceil(edges).astype(INT64)
    exact = edges.astype(np.longdouble)
    if covers:
        exact[[0, -1]] = -math.inf, math.inf
    if is_float(dtype):
        firsts, last = _float_toward(exact[:-1], dtype, 1), _float_toward(exact[-1:], dtype, -1)
        return np.concatenate([firsts[firsts <= last], last])
    low, high = map(np.longdouble, limits(dtype))
    firsts, last = np.maximum(np.ceil(exact[:-1]), low), np.minimum(np.floor(exact[-1:]), high)
    return np.concatenate([firsts[firsts <= last], last[last >= low]]).astype(dtype)


def _float_toward(exact: Array, dtype: DType, sign: int) -> Array:
    with np.errstate(all="ignore"):
        near = exact.astype(float).astype(dtype)
        is_short = sign * near.astype(float) < sign * exact
        return np.where(is_short, np.nextafter(near, dtype.type(sign * math.inf)), near)
