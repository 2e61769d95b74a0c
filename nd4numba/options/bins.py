"""A histogram's edges: NumPy's choice of them, and the elements at which they fall."""

from __future__ import annotations

import contextlib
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
    UINT64,
    DType,
    is_float,
    is_time,
    limits,
)

_WIDE = 2.0**53  # below this, float64 holds every integer
_FINE = 2.0**-20  # bins this narrow, beside their edges, may be too many to tell apart
_EDGE_TYPES = {np.dtype(code).type: FLOAT64 for code in "bBhHiIlLd"} | {np.float32: FLOAT32}


def given_edges(caller: str, bins: Any, data: DType) -> Array:
    if is_time(data):
        edges = np.array(bins)
        if edges.dtype.kind != data.kind:
            raise TypeError(f"{caller}: bins must be an array of {data.type.__name__}, as x is")
    else:
        edges = arrays.real_numbers(caller, "bins", bins).copy()
    if edges.ndim != 1:
        raise ValueError(f"{caller}: bins must be a number or have one axis, not {edges.ndim}")
    later = edges[1:] if len(edges) > 1 else edges
    if np.count_nonzero(edges[: len(later)] <= later) < len(later):
        raise ValueError(f"{caller}: bins must increase monotonically, with no NaN")
    return edges


def numpy_edges(caller: str, values: Any, bins: Any, span: Any) -> Array:
    """For a number of bins, ``values`` need hold only the least and the most."""
    wider = {BOOL: np.dtype("u1"), BFLOAT16: FLOAT32}.get(values.dtype, values.dtype)
    try:
        return _without_overflow(values.astype(wider, copy=False), bins, span)
    except (TypeError, ValueError) as error:
        advice = "; pass range=" + ", or skipna=True" * (caller == "histogram")
        advice = advice if "autodetected" in str(error) else ""
        raise type(error)(f"{caller}: bins={bins!r}, range={span!r}: {error}{advice}") from None


def _without_overflow(values: Array, bins: Any, span: Any) -> Array:
    """Where NumPy's widths or squares overflow, it is given the data over a power of two."""
    with np.errstate(over="raise"), contextlib.suppress(FloatingPointError):
        return np.histogram_bin_edges(values, bins, span)
    low, high = map(float, (values.min(), values.max()) if span is None else span)
    scale = 2.0 ** (math.frexp(max(-low, high))[1] - 1)
    edges = np.histogram_bin_edges(
        values.astype(FLOAT64) / scale, bins, (low / scale, high / scale)
    )
    edges *= scale
    edges[[0, -1]] = low, high
    return edges


def _spaced(least: float, most: float, bins: int, dtype: DType) -> Array | None:
    """``np.linspace``, in a tenth of its time, unless the edges could be too close or too large."""
    size = -least if -least > most else most
    if not (least < most and size < _WIDE and most - least > bins * _FINE * (size + _FINE)):
        return None
    edges = np.arange(bins + 1.0, dtype=dtype)
    edges *= (most - least) / bins if dtype is FLOAT64 else (dtype.type(most) - least) / bins
    edges += least
    edges[bins] = most
    return edges


def between(caller: str, least: Any, most: Any, bins: int) -> Array:
    """NumPy's edges for data with these extremes, which are NumPy scalars."""
    dtype = _EDGE_TYPES.get(type(least))
    edges = None if dtype is None else _spaced(float(least), float(most), bins, dtype)
    return numpy_edges(caller, np.array([least, most]), bins, None) if edges is None else edges


def over_range(caller: str, span: Any, data: DType, bins: int) -> Array:
    """NumPy's edges for a user's ``range``."""
    is_pair = type(span) is tuple and len(span) == 2 and {int, float}.issuperset(map(type, span))
    dtype = _EDGE_TYPES.get(data.type)
    if (
        is_pair
        and dtype is not None
        and (edges := _spaced(span[0], span[1], bins, FLOAT64)) is not None
    ):
        return edges.astype(dtype, copy=False)
    return numpy_edges(caller, np.empty(0, data), bins, span)


def widths(edges: Any) -> Any:
    """Of the bins, as float64. Those of integers and dates do not wrap."""
    if edges.dtype.kind in "iumM":
        return np.diff(edges.astype(INT64).view(UINT64)).astype(FLOAT64)
    return np.diff(edges.astype(FLOAT64))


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
