"""Sums, products and norms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays
from nd4numba.arrays import FLOAT64, Array, DType, is_float
from nd4numba.kernels.fold import Fold
from nd4numba.kernels.folds import products, totals

from .descriptors import OpType
from .reduction import Axis, Folding, Reduction, Result, reduce
from .spellings import spelling


class Accumulating(Folding):
    """A sum or a product: exact on integers, and in float64 on floats."""

    integer_fold: ClassVar[type[Fold]]
    identity: ClassVar[int] = 0

    def natural_type(self, dtype: DType) -> DType:
        return arrays.sum_type(dtype) if self.function else dtype

    def choose(self, seen: Sequence[DType], result: DType) -> tuple[type[Fold], Sequence[Any]]:
        initial = self.identity if self.initial is None else self.initial
        if is_float(result):
            return self.fold, [arrays.cast(self.label, "initial", initial, FLOAT64)]
        return self.integer_fold, [
            arrays.cast(self.label, "initial", initial, arrays.sum_type(result))
        ]


class Sum(Accumulating, Reduction, name="reduce_sum", num=0, onnx="ReduceSum", tensorflow="Sum"):
    """``sum(x)``"""

    op_type = OpType["REDUCE_SAME"]
    fold, integer_fold = totals.Sum, totals.IntegerSum


class ASum(Accumulating, Reduction, name="asum", num=4, onnx="ReduceL1"):
    """``sum(abs(x))``"""

    op_type = OpType["REDUCE_SAME"]
    fold, integer_fold = totals.AbsSum, totals.IntegerAbsSum


class Prod(
    Accumulating, Reduction, name="reduce_prod", num=3, onnx="ReduceProd", tensorflow="Prod"
):
    """``prod(x)``"""

    op_type = OpType["REDUCE_SAME"]
    fold, integer_fold, identity = products.Product, products.IntegerProduct, 1


class FloatReduction(Reduction):
    op_type = OpType["REDUCE_FLOAT"]


class Norm1(FloatReduction, name="reduce_norm1", num=2, onnx="ReduceL1"):
    """``sum(abs(x))``, as a float"""

    def choose(self, seen: Sequence[DType], result: DType) -> tuple[type[Fold], Sequence[Any]]:
        return totals.AbsSum, [np.float64(0)]


class Norm2(
    FloatReduction, name="reduce_norm2", num=3, onnx="ReduceL2", tensorflow="EuclideanNorm"
):
    """``sqrt(sum(x**2))``"""

    fold = totals.Norm2


class SquaredNorm(FloatReduction, name="reduce_sqnorm", num=7, onnx="ReduceSumSquare"):
    """``sum(x**2)``"""

    fold = totals.SquaredNorm


@spelling(Sum)
def sum(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The sum of each slice; 0 if it is empty. Small integers widen to 64 bits.

    >>> sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    """
    return reduce(Sum, "sum", x, axis, dtype, out, keepdims, where, skipna=skipna, initial=initial)


@spelling(Sum, skipna=True)
def nansum(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Result:
    """:func:`sum` with ``skipna=True``."""
    return reduce(Sum, "nansum", x, axis, dtype, out, keepdims, where, skipna=True, initial=initial)


@spelling(ASum)
def abs_sum(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sum(abs(x))``, with the dtype of :func:`sum`."""
    return reduce(
        ASum, "abs_sum", x, axis, dtype, out, keepdims, where, skipna=skipna, initial=initial
    )


@spelling(Prod)
def prod(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The product of each slice; 1 if it is empty. Only the result can overflow."""
    return reduce(
        Prod, "prod", x, axis, dtype, out, keepdims, where, skipna=skipna, initial=initial
    )


@spelling(Prod, skipna=True)
def nanprod(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Result:
    """:func:`prod` with ``skipna=True``."""
    return reduce(
        Prod, "nanprod", x, axis, dtype, out, keepdims, where, skipna=True, initial=initial
    )


@spelling(Norm1)
def norm1(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sum(abs(x))``, as a float."""
    return reduce(Norm1, "norm1", x, axis, dtype, out, keepdims, where, skipna=skipna)


@spelling(Norm2)
def norm2(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sqrt(sum(x**2))``. The squares neither overflow nor vanish.

    >>> float(norm2([3e200, 4e200]) / 1e200)
    5.0
    """
    return reduce(Norm2, "norm2", x, axis, dtype, out, keepdims, where, skipna=skipna)


@spelling(SquaredNorm)
def squared_norm(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sum(x**2)``, as a float."""
    return reduce(SquaredNorm, "squared_norm", x, axis, dtype, out, keepdims, where, skipna=skipna)
