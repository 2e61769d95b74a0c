"""Means and spreads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays
from nd4numba.arrays import BOOL, Array, DType, is_float
from nd4numba.kernels import engine
from nd4numba.kernels.engine import Operands
from nd4numba.kernels.fold import Fold
from nd4numba.kernels.folds import counts, spread, totals

from .descriptors import OpType
from .reduction import Axis, Reduction, Result, reduce
from .spellings import spelling
from .sums import FloatReduction


class Mean(FloatReduction, name="reduce_mean", num=0, onnx="ReduceMean", tensorflow="Mean"):
    """``sum(x) / n``"""

    fold = totals.Mean


class AMean(FloatReduction, name="amean", num=1):
    """``sum(abs(x)) / n``"""

    fold = totals.AbsMean


class Variance(Reduction, name="var", num=0):
    """``sum((x - mean)**2) / (n - 1)``, or over ``n`` without ``biasCorrected``"""

    op_type = OpType["VARIANCE"]
    fold = spread.Variance
    ddof: Any = None  # a function's, in place of biasCorrected

    def __init__(
        self,
        x: Any = None,
        dimensions: Any = None,
        *,
        keepDims: bool = False,
        biasCorrected: bool = True,
        isEmptyReduce: bool = False,
        z: Any = None,
    ) -> None:
        self.biasCorrected = biasCorrected
        super().__init__(x, dimensions, keepDims=keepDims, isEmptyReduce=isEmptyReduce, z=z)

    def isBiasCorrected(self) -> bool:
        return self.biasCorrected

    def setBiasCorrected(self, biasCorrected: bool) -> None:
        self.update(biasCorrected=biasCorrected)

    def lost_degrees(self) -> float:
        return (
            int(bool(self.biasCorrected))
            if self.ddof is None
            else arrays.number(self.label, "ddof", self.ddof)
        )

    def validateDataTypes(self) -> bool:
        """As in ND4J, False for an ``x`` or ``z`` that is not floating. Integer ``x`` does run."""
        self._require_input()
        return all(
            is_float(array.dtype)
            for array in (self.operands()["x"], *self.targets())
            if array is not None
        )

    def choose(self, seen: Sequence[DType], result: DType) -> tuple[type[Fold], Sequence[Any]]:
        return self.fold, [
            np.float64(self.lost_degrees()),
            np.float64(math.nan if self.function else 0),
        ]

    def is_repeatable(self, operands: Operands) -> bool:
        return self.weights is None

    def check_operands(self, operands: Operands) -> None:
        if self.weights is None or operands.weights is None:
            return
        weights = self.operands()["weights"]
        dtype, masks = arrays.checked_dtype(self.label, weights.dtype), arrays.masks_of([weights])
        task = engine.task(
            counts.Some,
            [dtype],
            [dtype.type(0), np.float64(0)],
            option="lessThan",
            masked=bool(masks),
        )
        negative = np.empty((), BOOL)
        engine.reduce(
            [task],
            Operands(weights.shape, (arrays.data_of(weights),), hidden=masks),
            tuple(range(weights.ndim)),
            [negative],
        )
        if negative:
            raise ValueError(
                f"{self.label}: some weights are negative; weights are frequencies, so pass 0 or "
                "more"
            )


class StandardDeviation(Variance, name="std", num=1):
    """the square root of ``Variance``"""

    op_type = OpType["SUMMARYSTATS"]
    fold = spread.StandardDeviation


def _ddof(name: str, ddof: float, correction: float | None) -> float:
    if correction is None:
        return ddof
    if ddof != 0:
        raise ValueError(f"{name}: ddof and correction mean the same; pass only one")
    return correction


@spelling(Mean)
def mean(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> Result:
    """The mean of each slice; NaN if it is empty or its weights add up to 0.

    >>> float(mean([1, 4], weights=[2, 1]))
    2.0
    """
    return reduce(
        Mean, "mean", x, axis, dtype, out, keepdims, where, skipna=skipna, weights=weights
    )


@spelling(Mean, skipna=True)
def nanmean(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
) -> Result:
    """:func:`mean` with ``skipna=True``."""
    return reduce(
        Mean, "nanmean", x, axis, dtype, out, keepdims, where, skipna=True, weights=weights
    )


@spelling(AMean)
def abs_mean(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> Result:
    """``mean(abs(x))``."""
    return reduce(
        AMean, "abs_mean", x, axis, dtype, out, keepdims, where, skipna=skipna, weights=weights
    )


@spelling(Variance)
def var(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
    correction: float | None = None,
) -> Result:
    """``sum((x - mean)**2) / (n - ddof)``; NaN with no degrees of freedom left.

    Weights are frequencies, so ``n`` is their sum. Constant data gives exactly 0.

    >>> var([[1, 10], [3, 10]], axis=0, ddof=1)
    array([2., 0.])
    """
    return reduce(
        Variance,
        "var",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        skipna=skipna,
        ddof=_ddof("var", ddof, correction),
        weights=weights,
    )


@spelling(Variance, skipna=True)
def nanvar(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    correction: float | None = None,
) -> Result:
    """:func:`var` with ``skipna=True``."""
    return reduce(
        Variance,
        "nanvar",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        skipna=True,
        ddof=_ddof("nanvar", ddof, correction),
        weights=weights,
    )


@spelling(StandardDeviation)
def std(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
    correction: float | None = None,
) -> Result:
    """The square root of :func:`var`, right even where that would overflow."""
    return reduce(
        StandardDeviation,
        "std",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        skipna=skipna,
        ddof=_ddof("std", ddof, correction),
        weights=weights,
    )


@spelling(StandardDeviation, skipna=True)
def nanstd(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    correction: float | None = None,
) -> Result:
    """:func:`std` with ``skipna=True``."""
    return reduce(
        StandardDeviation,
        "nanstd",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        skipna=True,
        ddof=_ddof("nanstd", ddof, correction),
        weights=weights,
    )
