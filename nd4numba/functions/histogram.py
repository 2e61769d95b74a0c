"""Histograms of a whole array, or of each slice."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from nd4numba import arrays, spec
from nd4numba.arrays import NO_VALUE, Array, Symbol
from nd4numba.core import literals, route
from nd4numba.core.call import Call, Operands, describe
from nd4numba.core.over.axes import Axes
from nd4numba.core.sharing import TINY
from nd4numba.dtypes import (
    FLOAT64,
    NATIVE,
    DType,
    element_dtype,
    is_complex,
    is_time,
    limits,
    promote,
)
from nd4numba.foreign import units
from nd4numba.kernels.runtime import threads
from nd4numba.options import bins as edges_of
from nd4numba.options.order import Histogram
from nd4numba.options.reducers import Bounding
from nd4numba.parameters import described

from .average import placed_weights
from .checks import anynan
from .registry import Axis, register

_NAME = "histogram"


@register(spec.HISTOGRAM)
@described(
    bins="The edges, or a number of equal bins, or the name of one of NumPy's rules.",
    range="The first and the last edge, as a pair, if ``bins`` does not give them.",
    density="Scale the counts so that the area under them is 1.",
    weights="What each element adds to its bin, in place of 1.",
    out="An array to write the counts into.",
)
def histogram(
    x: Any,
    bins: Any = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: Any = None,
    *,
    axis: Axis = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> tuple[Array, Array]:
    """How many elements, or how much of the ``weights``, each bin holds; and the bins' edges.

    ``bins`` is an array of edges, or a number of equal bins over ``range``, or the name of one of
    NumPy's rules. Only the last bin includes its right edge. ``range`` is by default from the least
    element to the most, which needs ``skipna`` if there are NaNs. ``density`` scales the area to 1.
    With ``axis`` each slice has its own counts, along the last axis, on the same edges.

    >>> histogram([[1, 2, 2], [4, 4, 5]], 2, axis=1)
    (array([[3, 0],
           [0, 3]]), array([1., 3., 5.]))
    """
    if type(x) is not np.ndarray or type(bins) not in (int, np.ndarray) or range is not None:
        units.check(_NAME, {"x": x, "bins": bins, "range": range})
    if weights is not None:
        weights = placed_weights(_NAME, x, weights, axis)
    operands = route.take_in(_ANY_HISTOGRAM, x, None, weights, where, None, None)
    if skipna and "weights" in operands:
        operands = _without_nan_weights(operands, axis)
    (edges, covers), weights = _edges(operands, bins, range, skipna), operands.get("weights")
    is_weighted, out = weights is not None, None if out is NO_VALUE else out
    calls = literals.parsed(_calls, max(0, len(edges) - 1), covers, axis, keepdims, is_weighted)

    def count(out: Any, **changed: Any) -> Any:
        chosen = route.route(calls, operands | changed, outs := None if out is None else (out,))
        return chosen.run(operands | changed, outs, edges)[0]

    if weights is not None and is_complex(weights.dtype):
        counts = count(None, weights=weights.real) + 1j * count(None, weights=weights.imag)
    elif density:
        counts = count(None)
    else:
        return count(out), edges
    if density:
        counts = density_of(counts, edges)
    if out is not None:
        arrays.check_output(_NAME, "out", out, counts.shape)
        if not np.can_cast(counts.dtype, out.dtype, "same_kind"):
            raise TypeError(f"{_NAME}: out has dtype {out.dtype}, expected {counts.dtype}")
    return arrays.deliver(counts, out), edges


def _without_nan_weights(operands: Operands, axis: Axis) -> Operands:
    weights = operands["weights"]
    if isinstance(weights, np.ndarray) and not anynan(np.asarray(weights)):
        return operands
    (call,) = _calls(1, False, axis, False, True)
    weights = call.align(operands).operands["weights"]
    return operands | {"where": operands.get("where", True) & (weights == weights)}


def density_of(counts: Any, edges: Any) -> Any:
    """NumPy's arithmetic, but no width or total wraps, and any that overflows is scaled first."""
    with np.errstate(all="ignore"):
        widths = edges_of.widths(edges)
        halves = widths / 2 if edges.dtype.kind in "iumM" else np.diff(edges.astype(FLOAT64) / 2)
        counts = counts.astype(promote(counts.dtype, FLOAT64))
        total, small = counts.sum(-1, keepdims=True), counts * 2.0**-64
        plain = counts / widths / total
        is_right = np.isfinite(plain) & np.isfinite(total) & np.isfinite(widths) | (widths == 0)
        return np.where(is_right, plain, small / small.sum(-1, keepdims=True) / 2 / halves)


def _calls(bins: int, covers: bool, axis: Axis, keepdims: Any, is_weighted: bool) -> tuple[Call]:
    over = Axes.of(_NAME, axis, keepdims)
    return (describe(spec.HISTOGRAM, _NAME, Histogram(bins, covers), over, weighted=is_weighted),)


(_ANY_HISTOGRAM,) = _calls(1, False, None, False, False)


def _edges(operands: Operands, bins: Any, span: Any, skipna: bool) -> tuple[Any, bool]:
    """The edges, and whether they came from the data."""
    x = operands["x"]
    is_alone = type(x) is np.ndarray and len(operands) == 1
    dtype = x.dtype if x.dtype in NATIVE else element_dtype(_NAME, x.dtype)
    if is_complex(dtype) or (
        not is_alone and any(isinstance(a, Symbol) for a in operands.values())
    ):
        return np.arange(2), False  # the route will say why it is refused
    if is_time(dtype) or (type(bins) not in (int, str) and np.ndim(bins)):
        return edges_of.given_edges(_NAME, bins, dtype), False
    if isinstance(bins, str):
        counted = _counted(operands, skipna)
        edges = threads.aside(counted.size, edges_of.numpy_edges, _NAME, counted, bins, span)
        return edges, span is None
    bins = arrays.whole_number(_NAME, "bins", bins, least=1)
    if span is not None:
        return edges_of.over_range(_NAME, span, dtype, bins), False
    if is_alone and 0 < x.size <= TINY and not skipna:  # two trips are quicker to start than one
        least = route.reduce(spec.MIN, _NAME, x, None, None, None, False, True, False)
        most = route.reduce(spec.MAX, _NAME, x, None, None, None, False, True, False)
        return edges_of.between(_NAME, least, most, bins), True
    return edges_spanning(_NAME, operands, dtype, bins, skipna), True


def edges_spanning(caller: str, operands: Operands, dtype: DType, bins: int, skipna: bool) -> Any:
    """From the least element that counts to the most. They are lazy if ``x`` is."""
    least, most = _extremes(operands, dtype, skipna)
    if isinstance(least, np.ndarray):
        return _spanning(caller, least, most, bins)
    like = edges_of.numpy_edges(caller, np.empty(0, dtype), 1, None).dtype
    return route.adapter("dask").of_scalars(_spanning, (caller, least, most, bins), bins + 1, like)


def _spanning(caller: str, least: Any, most: Any, bins: int) -> Array:
    if np.ma.is_masked(least) or least > most:
        return edges_of.numpy_edges(caller, np.empty(0, least.dtype), bins, None)
    return edges_of.between(caller, arrays.data_of(least)[()], arrays.data_of(most)[()], bins)


@functools.cache
def _extreme_calls(dtype: DType, skipna: bool) -> tuple[Call, ...]:
    return tuple(
        describe(source, _NAME, Bounding.of(_NAME, start), Axes(None), None, skipna)
        for source, start in zip((spec.MIN, spec.MAX), limits(dtype)[::-1], strict=True)
    )


def _extremes(operands: Operands, dtype: DType, skipna: bool) -> list[Any]:
    """The least and the most that count, in one trip through memory."""
    counted = {name: array for name, array in operands.items() if name != "weights"}
    weights: Any = operands.get("weights")
    if weights is not None and np.ma.is_masked(weights) and weights.shape == counted["x"].shape:
        counted["where"] = counted.get("where", True) & ~np.ma.getmaskarray(weights)
    return route.route(_extreme_calls(dtype, bool(skipna)), counted).run(counted)


def _counted(operands: Operands, skipna: bool) -> Array:
    """The elements that count, for one of NumPy's rules to look at."""
    if "weights" in operands:
        raise TypeError(f"{_NAME}: a named rule for bins takes no weights; pass a number or edges")
    if any(map(arrays.is_chunked, operands.values())):
        raise TypeError(
            f"{_NAME}: a named rule for bins needs the data, which is lazy; pass a number or edges"
        )
    x = operands["x"]
    if "where" in operands:
        x = x[np.broadcast_to(np.ma.filled(operands["where"], False), x.shape)]
    x = x.compressed() if isinstance(x, np.ma.MaskedArray) else x
    return x[x == x] if skipna else x
