"""Histograms of a whole array, or of each slice."""

from __future__ import annotations

from typing import Any

import numpy as np

from nd4numba import arrays, dispatch, spec
from nd4numba.arrays import Array, Symbol
from nd4numba.call import Convention, describe
from nd4numba.dtypes import FLOAT64, element_dtype, is_complex, is_time, limits
from nd4numba.foreign import units
from nd4numba.order import bins as edges_of
from nd4numba.order.options import Histogram
from nd4numba.parameters import described

from .average import placed_weights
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
    units.check(_NAME, {"x": x, "bins": bins, "range": range})
    if weights is not None:
        weights = placed_weights(_NAME, x, weights, axis)
    given = {"x": x, "weights": weights, "where": None if where is True else where}
    found = arrays.operands(_NAME, {**given, "x": arrays.required(_NAME, x)})
    options = _edges(found, bins, range, skipna)

    def count(weights: Any, out: Any) -> Any:
        return dispatch.ordered(
            spec.HISTOGRAM, _NAME, options, found["x"], axis, (out,), keepdims,
            found.get("where", True), True, weights,
        )[0]  # fmt: skip

    weights = found.get("weights")
    if weights is not None and is_complex(weights.dtype):
        counts = count(weights.real, None) + 1j * count(weights.imag, None)
    elif density:
        counts = count(weights, None)
    else:
        return count(weights, out), options.edges
    if density:
        with np.errstate(all="ignore"):
            edges = options.edges if is_time(options.edges.dtype) else options.edges.astype(FLOAT64)
            counts = counts / np.diff(edges).astype(FLOAT64) / counts.sum(-1, keepdims=True)
    if out is not None:
        arrays.check_output(_NAME, "out", out, counts.shape)
        if not np.can_cast(counts.dtype, out.dtype, "same_kind"):
            raise TypeError(f"{_NAME}: out has dtype {out.dtype}, expected {counts.dtype}")
    return arrays.deliver(counts, out), options.edges


def _edges(found: dict[str, Any], bins: Any, span: Any, skipna: bool) -> Histogram:
    x = found["x"]
    dtype = element_dtype(_NAME, x.dtype)
    if is_complex(dtype) or any(isinstance(array, Symbol) for array in found.values()):
        return Histogram(np.arange(2), False)  # the route will say why these are refused
    if is_time(dtype) or (not isinstance(bins, str) and np.ndim(bins)):
        return Histogram(edges_of.given_edges(_NAME, bins, dtype), False)
    if isinstance(bins, str):
        edges = edges_of.numpy_edges(_NAME, _counted(found, skipna), bins, span)
        return Histogram(edges, span is None)
    bins = arrays.whole_number(_NAME, "bins", bins, least=1)
    if span is not None:
        return Histogram(edges_of.numpy_edges(_NAME, np.empty(0, dtype), bins, span), False)

    least, most = _extremes(found, dtype, skipna)
    if not arrays.is_chunked(least):
        return Histogram(_spanning(least, most, bins), True)
    lazily = dispatch.adapter("dask_order").of_scalars
    like = edges_of.numpy_edges(_NAME, np.empty(0, dtype), 1, None)
    return Histogram(lazily(_spanning, (least, most, bins), bins + 1, like.dtype), True)


def _spanning(least: Any, most: Any, bins: int) -> Array:
    ends = np.array([arrays.data_of(least), arrays.data_of(most)])
    is_empty = np.ma.is_masked(least) or ends[0] > ends[1]
    return edges_of.numpy_edges(_NAME, ends[:0] if is_empty else ends, bins, None)


def _extremes(found: dict[str, Any], dtype: Any, skipna: bool) -> list[Any]:
    """The least and the most that count, in one trip through memory."""
    calls = tuple(
        describe(source, _NAME, Convention.NUMPY, None, False, None, skipna, False, 0, start, None)
        for source, start in zip((spec.MAX, spec.MIN), limits(dtype), strict=True)
    )
    own = {name: array for name, array in found.items() if name != "weights"}
    weights: Any = found.get("weights")
    if np.ma.is_masked(weights) and weights.shape == found["x"].shape:
        own["where"] = own.get("where", True) & ~np.ma.getmaskarray(weights)
    return dispatch.route(calls, own, None).run(own, None)[::-1]


def _counted(found: dict[str, Any], skipna: bool) -> Array:
    """The elements that count, for one of NumPy's rules to look at."""
    if "weights" in found:
        raise TypeError(f"{_NAME}: a named rule for bins takes no weights; pass a number or edges")
    if any(map(arrays.is_chunked, found.values())):
        raise TypeError(
            f"{_NAME}: a named rule for bins needs the data, which is lazy; pass a number or edges"
        )
    x = found["x"]
    if "where" in found:
        x = x[np.broadcast_to(np.ma.filled(found["where"], False), x.shape)]
    x = x.compressed() if isinstance(x, np.ma.MaskedArray) else x
    return x[x == x] if skipna else x
