"""Means and variances."""

from __future__ import annotations

from typing import Any

from nd4numba import arrays
from nd4numba import spec as specs
from nd4numba.dtypes import is_float

from .descriptors import OpType
from .reduction import Reduction
from .sums import FloatReduction


class Mean(FloatReduction, name="reduce_mean", num=0, onnx="ReduceMean", tensorflow="Mean"):
    """``sum(x) / n``"""

    spec = specs.MEAN


class AMean(FloatReduction, name="amean", num=1):
    """``sum(abs(x)) / n``"""

    spec = specs.ABS_MEAN


class Variance(Reduction, name="var", num=0):
    """``sum((x - mean)**2) / (n - 1)``, or over ``n`` without ``biasCorrected``"""

    op_type = OpType["VARIANCE"]
    spec = specs.VAR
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
        if isinstance(x, bool) and dimensions is None:  # Java's blank Variance(biasCorrected)
            x, biasCorrected = None, x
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
            else arrays.number(self.caller, "ddof", self.ddof)
        )

    def validateDataTypes(self) -> bool:
        """As in ND4J, False for an ``x`` or ``z`` that is not floating. Integer ``x`` does run."""
        self._require_input()
        return all(
            is_float(array.dtype)
            for array in (self.operands()["x"], *self.targets())
            if array is not None
        )


class StandardDeviation(Variance, name="std", num=1):
    """the square root of ``Variance``"""

    op_type = OpType["SUMMARYSTATS"]
    spec = specs.STD


class VarianceAbout(Variance, name="var_about", listed=False):
    """``Variance`` about the mean ``y``"""

    spec = specs.VAR_ABOUT
    operand_names = ("x", "y", "weights", "where", "axesInput")


class DeviationAbout(VarianceAbout, name="std_about", listed=False):
    """the square root of ``VarianceAbout``"""

    spec = specs.STD_ABOUT


class TotalWeight(Reduction, name="total_weight", listed=False):
    """the sum of the weights of the elements that count"""

    spec = specs.TOTAL_WEIGHT
