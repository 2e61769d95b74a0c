"""Entropies and log-sum-exp."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba import spec
from nd4numba.arrays import Array
from nd4numba.core.route import reduce

from .registry import Axis, Result, function


@function(spec.ENTROPY)
def entropy(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``-sum(x * log(x))`` in nats. ``x`` is not normalised; 0 adds nothing, a negative gives NaN.

    >>> float(entropy([0.5, 0.5, 0]).round(4))
    0.6931
    """
    return reduce(spec.ENTROPY, "entropy", x, axis, dtype, out, keepdims, where, skipna)


@function(spec.SHANNON_ENTROPY)
def shannon_entropy(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """:func:`entropy` in bits."""
    return reduce(
        spec.SHANNON_ENTROPY, "shannon_entropy", x, axis, dtype, out, keepdims, where, skipna
    )


@function(spec.LOG_ENTROPY)
def log_entropy(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The natural logarithm of :func:`entropy`."""
    return reduce(spec.LOG_ENTROPY, "log_entropy", x, axis, dtype, out, keepdims, where, skipna)


@function(spec.LOGSUMEXP)
def logsumexp(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``log(sum(exp(x)))`` without overflow; ``-inf`` for an empty slice.

    >>> float(logsumexp([1000, 1000]).round(4))
    1000.6931
    """
    return reduce(spec.LOGSUMEXP, "logsumexp", x, axis, dtype, out, keepdims, where, skipna)
