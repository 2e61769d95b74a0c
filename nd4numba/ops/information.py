"""Entropies and log-sum-exp."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from nd4numba.arrays import Array
from nd4numba.kernels.folds import entropies, products

from .reduction import Axis, Reduction, Result, reduce
from .spellings import spelling
from .sums import FloatReduction


class Entropy(FloatReduction, name="entropy", num=8):
    """``-sum(x * log(x))``"""

    fold = entropies.Entropy

    @staticmethod
    def grad(sd: Any, arg: Any, grad: Any, dimensions: Any = None) -> list[Any]:
        """The gradient at ``arg``, given that of its entropy over ``dimensions``."""
        return sd.differentiate(Entropy(arg, dimensions), [grad])


class ShannonEntropy(FloatReduction, name="shannonentropy", num=10, tensorflow="entropy_shannon"):
    """``-sum(x * log2(x))``"""

    fold = entropies.ShannonEntropy


class LogEntropy(FloatReduction, name="logentropy", num=9):
    """``log(-sum(x * log(x)))``"""

    fold = entropies.LogEntropy


class LogSumExp(Reduction, name="reduce_logsumexp", onnx="ReduceLogSumExp"):
    """``log(sum(exp(x)))``"""

    fold = products.LogSumExp


@spelling(Entropy)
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
    return reduce(Entropy, "entropy", x, axis, dtype, out, keepdims, where, skipna=skipna)


@spelling(ShannonEntropy)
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
        ShannonEntropy, "shannon_entropy", x, axis, dtype, out, keepdims, where, skipna=skipna
    )


@spelling(LogEntropy)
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
    return reduce(LogEntropy, "log_entropy", x, axis, dtype, out, keepdims, where, skipna=skipna)


@spelling(LogSumExp)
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
    return reduce(LogSumExp, "logsumexp", x, axis, dtype, out, keepdims, where, skipna=skipna)
