"""Reductions of two arrays: dot products and distances."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba import spec
from nd4numba.arrays import Array
from nd4numba.core.route import reduce

from .registry import Axis, Result, function


@function(spec.SUM_PRODUCT)
def sum_product(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sum(x * y)``, with the dtype of :func:`sum`. This is ND4J's ``Dot``.

    >>> sum_product([[1, 2], [3, 4]], [10, 1], axis=1)
    array([12, 34])
    """
    source = spec.SUM_PRODUCT
    return reduce(
        source, source.name, x, axis, dtype, out, keepdims, where, skipna, (initial,), y=y
    )


@function(spec.COSINE_SIMILARITY)
def cosine_similarity(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sum(x * y) / (norm2(x) * norm2(y))``; NaN with a zero vector."""
    source = spec.COSINE_SIMILARITY
    return reduce(source, source.name, x, axis, dtype, out, keepdims, where, skipna, y=y)


@function(spec.COSINE_DISTANCE)
def cosine_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``1 - cosine_similarity``, accurate for nearly parallel vectors too."""
    source = spec.COSINE_DISTANCE
    return reduce(source, source.name, x, axis, dtype, out, keepdims, where, skipna, y=y)


@function(spec.EUCLIDEAN_DISTANCE)
def euclidean_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``norm2(x - y)``."""
    source = spec.EUCLIDEAN_DISTANCE
    return reduce(source, source.name, x, axis, dtype, out, keepdims, where, skipna, y=y)


@function(spec.MANHATTAN_DISTANCE)
def manhattan_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``norm1(x - y)``."""
    source = spec.MANHATTAN_DISTANCE
    return reduce(source, source.name, x, axis, dtype, out, keepdims, where, skipna, y=y)


@function(spec.HAMMING_DISTANCE)
def hamming_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The share of positions where ``x != y``."""
    source = spec.HAMMING_DISTANCE
    return reduce(source, source.name, x, axis, dtype, out, keepdims, where, skipna, y=y)


@function(spec.JACCARD_DISTANCE)
def jaccard_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``1 - sum(minimum(x, y)) / sum(maximum(x, y))``; NaN if both are all zero."""
    source = spec.JACCARD_DISTANCE
    return reduce(source, source.name, x, axis, dtype, out, keepdims, where, skipna, y=y)
