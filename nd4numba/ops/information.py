"""Entropies and log-sum-exp."""

from __future__ import annotations

from typing import Any

from nd4numba import spec as specs

from .reduction import Reduction
from .sums import FloatReduction


class Entropy(FloatReduction, name="entropy", num=8):
    """``-sum(x * log(x))``"""

    spec = specs.ENTROPY

    @staticmethod
    def grad(sd: Any, arg: Any, grad: Any, dimensions: Any = None) -> list[Any]:
        """The gradient at ``arg``, given that of its entropy over ``dimensions``."""
        return sd.differentiate(Entropy(arg, dimensions), [grad])


class ShannonEntropy(FloatReduction, name="shannonentropy", num=10, tensorflow="entropy_shannon"):
    """``-sum(x * log2(x))``"""

    spec = specs.SHANNON_ENTROPY


class LogEntropy(FloatReduction, name="logentropy", num=9):
    """``log(-sum(x * log(x)))``"""

    spec = specs.LOG_ENTROPY


class LogSumExp(Reduction, name="reduce_logsumexp", onnx="ReduceLogSumExp"):
    """``log(sum(exp(x)))``"""

    spec = specs.LOGSUMEXP
