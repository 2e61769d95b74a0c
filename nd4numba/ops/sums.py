"""Sums, products and norms."""

from __future__ import annotations

from nd4numba import spec as specs

from .descriptors import OpType
from .reduction import Reduction


class Sum(Reduction, name="reduce_sum", num=0, onnx="ReduceSum", tensorflow="Sum"):
    """``sum(x)``"""

    op_type = OpType["REDUCE_SAME"]
    spec = specs.SUM


class ASum(Reduction, name="asum", num=4, onnx="ReduceL1"):
    """``sum(abs(x))``"""

    op_type = OpType["REDUCE_SAME"]
    spec = specs.ABS_SUM


class Prod(Reduction, name="reduce_prod", num=3, onnx="ReduceProd", tensorflow="Prod"):
    """``prod(x)``"""

    op_type = OpType["REDUCE_SAME"]
    spec = specs.PROD


class FloatReduction(Reduction):
    op_type = OpType["REDUCE_FLOAT"]


class Norm1(FloatReduction, name="reduce_norm1", num=2, onnx="ReduceL1"):
    """``sum(abs(x))``, as a float"""

    spec = specs.NORM1


class Norm2(
    FloatReduction, name="reduce_norm2", num=3, onnx="ReduceL2", tensorflow="EuclideanNorm"
):
    """``sqrt(sum(x**2))``"""

    spec = specs.NORM2


class SquaredNorm(FloatReduction, name="reduce_sqnorm", num=7, onnx="ReduceSumSquare"):
    """``sum(x**2)``"""

    spec = specs.SQUARED_NORM
