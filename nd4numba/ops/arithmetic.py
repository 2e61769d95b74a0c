"""The scalar ops, one short class each, and the few element-wise ops of several arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.dtypes import FLOAT64, DType, checked_dtype, float_type, promote
from nd4numba.kernels.conditions import Test
from nd4numba.kernels.elementwise import scalars
from nd4numba.kernels.elementwise.scalars import Formula
from nd4numba.kernels.plans import engine
from nd4numba.kernels.plans.engine import Bound
from nd4numba.shape import Shape

from .elementwise import Elementwise
from .scalars import BoolScalarOp, Comparing, ScalarOp


class ScalarEquals(BoolScalarOp, name="equals_scalar", num=0, onnx="Equal", tensorflow="Equal"):
    """``x == s``"""

    formula = Test.equals


class ScalarNotEquals(BoolScalarOp, name="notequals_scalar", num=6, tensorflow="NotEqual"):
    """``x != s``"""

    formula = Test.notEquals


class ScalarNot(BoolScalarOp, name="not_scalar", num=10, onnx="NotScalar", tensorflow="NotEqual"):
    """``x != s``"""

    formula = Test.notEquals


class ScalarGreaterThan(
    BoolScalarOp, name="greaterthan_scalar", num=1, onnx="Greater", tensorflow="Greater"
):
    """``x > s``"""

    formula = Test.greaterThan


class ScalarGreaterThanOrEqual(
    BoolScalarOp,
    name="greaterthanorequal_scalar",
    num=4,
    onnx="GreaterOrEqual",
    tensorflow="GreaterEqual",
):
    """``x >= s``"""

    formula = Test.greaterThanOrEqual


class ScalarLessThan(BoolScalarOp, name="lessthan_scalar", num=2, onnx="Less", tensorflow="Less"):
    """``x < s``"""

    formula = Test.lessThan


class ScalarLessThanOrEqual(
    BoolScalarOp, name="lessthanorequal_scalar", num=11, onnx="LessOrEqual", tensorflow="LessEqual"
):
    """``x <= s``"""

    formula = Test.lessThanOrEqual


class ScalarAnd(BoolScalarOp, name="and_scalar", num=7, onnx="And", tensorflow="LogicalAnd"):
    """``x != 0 and s != 0``"""

    formula = Test.both


class ScalarOr(BoolScalarOp, name="or_scalar", num=8, onnx="Or", tensorflow="LogicalOr"):
    """``x != 0 or s != 0``"""

    formula = Test.either


class ScalarXor(BoolScalarOp, name="xor_scalar", num=9, onnx="Xor"):
    """``(x != 0) != (s != 0)``"""

    formula = Test.differ


class Step(Comparing, name="step", num=41):
    """``1 if x > s else 0``"""

    formula = Test.greaterThan
    extra_names = ("scalarValue",)


class ScalarAdd(ScalarOp, name="add_scalar", num=0, onnx="Add", tensorflow="AddV2"):
    """``x + s``"""

    formula = Formula.ADD


class ScalarSubtraction(ScalarOp, name="sub_scalar", num=1, onnx="Sub", tensorflow="Sub"):
    """``x - s``"""

    formula = Formula.SUBTRACT


class ScalarReverseSubtraction(ScalarOp, name="rsub_scalar", num=5):
    """``s - x``"""

    formula = Formula.REVERSE_SUBTRACT


class ScalarMultiplication(ScalarOp, name="mul_scalar", num=2, onnx="Mul", tensorflow="Mul"):
    """``x * s``"""

    formula = Formula.MULTIPLY


class ScalarDivision(ScalarOp, name="div_scalar", num=3, onnx="Div", tensorflow="Div"):
    """``x / s``, toward zero for integers"""

    formula = Formula.DIVIDE


class ScalarReverseDivision(ScalarOp, name="rdiv_scalar", num=4, onnx="RDiv", tensorflow="RDiv"):
    """``s / x``, toward zero for integers"""

    formula = Formula.REVERSE_DIVIDE


class ScalarFMod(ScalarOp, name="fmod_scalar", num=18, onnx="Mod", tensorflow="TruncateMod"):
    """``x - s * trunc(x / s)``"""

    formula = Formula.FMOD


class ScalarRemainder(ScalarOp, name="remainder_scalar", num=17):
    """``x - s * round(x / s)``, IEEE's remainder"""

    formula = Formula.REMAINDER


class ScalarMax(ScalarOp, name="max_scalar", num=6, onnx="Max", tensorflow="Maximum"):
    """``max(x, s)``"""

    formula = Formula.MAXIMUM


class ScalarMin(ScalarOp, name="scalar_min", num=13, onnx="Min", tensorflow="Minimum"):
    """``min(x, s)``"""

    formula = Formula.MINIMUM


class ScalarSet(ScalarOp, name="set_scalar", num=14):
    """``s``"""

    formula = Formula.SET


class ScalarSetValue(
    ScalarOp, name="setvalorless_scalar", num=14, onnx="Max", tensorflow="Maximum"
):
    """``max(x, s)``"""

    formula = Formula.MAXIMUM


class Pow(ScalarOp, name="pow", num=31, onnx="Pow", tensorflow="Pow"):
    """``x**s``"""

    formula = Formula.POWER
    extra_names = ("scalarValue",)


class PowDerivative(ScalarOp, name="_powderivative", num=32):
    """``s * x**(s - 1)``"""

    formula = Formula.POWER_DERIVATIVE
    extra_names = ("scalarValue",)


class RectifiedLinear(ScalarOp, name="relu", num=39, onnx="Relu", tensorflow="Relu"):
    """``max(x, s)``"""

    formula = Formula.MAXIMUM


class Relu6(ScalarOp, name="relu6", num=40, tensorflow="Relu6"):
    """``min(max(x, s), 6)``"""

    formula = Formula.RELU6


class LeakyReLU(ScalarOp, name="leakyrelu", num=35, onnx="LeakyRelu", tensorflow="LeakyRelu"):
    """``s * x if x < 0 else x``"""

    formula = Formula.LEAKY
    extra_names = ("scalarValue",)
    default = 0.01


class ReplaceNans(ScalarOp, name="replace_nans", num=37):
    """``s if x is NaN else x``"""

    formula = Formula.REPLACE_NANS
    extra_names = ("scalarValue",)


class LogX(ScalarOp, name="log_x", num=38):
    """``log(x) / log(s)``, as a float"""

    arithmetic, formula = scalars.Logarithm, Formula.LOGARITHM
    extra_names = ("scalarValue",)
    default = math.e

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [float_type(dtypes[0])]

    def converted(self, value: Any, dtype: DType) -> Any:
        return super().converted(value, float_type(dtype))

    def scalar_type(self, given: DType, dtype: DType) -> DType:
        return float_type(dtype)


class _Binary(Elementwise):
    """Both inputs are read as the float type of ``x``."""

    operand_names = ("x", "y")
    formula: Formula

    def is_blank(self) -> bool:
        return self.x is None or self.y is None

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [float_type(dtypes[0])]

    def bind(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Bound]:
        return [engine.bind(scalars.Calculate, [result] * 2, formula=self.formula, output=result)]


class RectifiedLinearDerivative(_Binary, name="relu_bp"):
    """``y if x > 0 else 0``, where ``y`` is the incoming gradient"""

    formula = Formula.GATE

    def __init__(self, x: Any = None, y: Any = None, *, z: Any = None) -> None:
        self.x, self.y, self.z = x, y, z
        self.attach()


class PRelu(_Binary, name="prelu", onnx="PRelu"):
    """``alpha * x if x < 0 else x``; ``alpha`` has the shape ``x.shape[1:]``, with 1 on
    shared axes"""

    formula = Formula.LEAKY
    extra_names = ("sharedAxes",)

    def __init__(
        self, x: Any = None, alpha: Any = None, sharedAxes: Sequence[int] = (), *, z: Any = None
    ) -> None:
        self.x, self.y, self.z = x, alpha, z
        self.sharedAxes = tuple(np.ravel(sharedAxes).astype(int).tolist())
        self.attach()

    def sources(self) -> list[Any]:
        x, alpha = super().sources()
        if x.shape is None or alpha.shape is None:
            return [x, alpha]
        shared = {axis + x.ndim - 1 if axis <= 0 else axis for axis in self.sharedAxes}
        if not shared <= set(range(1, x.ndim)):
            raise ValueError(
                f"{self.caller}: sharedAxes={self.sharedAxes} must lie from 1 to {x.ndim - 1}"
            )
        expected = tuple(1 if axis in shared else n for axis, n in enumerate(x.shape) if axis)
        if None in expected or None in alpha.shape or alpha.shape == expected:
            return [x, alpha]
        if math.prod(alpha.shape) != math.prod(expected):
            raise ValueError(f"{self.caller}: alpha has shape {alpha.shape}, expected {expected}")
        return [x, alpha.reshape(expected)]


class NormalizeMoments(Elementwise, name="normalize_moments"):
    """the mean and the variance from ``SufficientStatistics``"""

    operand_names = ("counts", "x", "y")
    extra_names = ("shift",)
    output_count = 2

    def __init__(
        self,
        counts: Any = None,
        means: Any = None,
        variances: Any = None,
        shift: float = 0.0,
        *,
        z: Any = None,
    ) -> None:
        self.counts, self.x, self.y, self.shift, self.z = counts, means, variances, shift, z
        self.attach()

    def is_blank(self) -> bool:
        return self.counts is None or self.x is None or self.y is None

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [float_type(dtypes[min(1, len(dtypes) - 1)])] * 2

    def bind(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Bound]:
        shift = arrays.cast(self.caller, "shift", self.shift, FLOAT64)
        sums = promote(result, checked_dtype(self.caller, sources[2].dtype))
        return [
            engine.bind(moment, [FLOAT64, sums, sums], [shift], output=result)
            for moment in (scalars.MeanOfSums, scalars.VarianceOfSums)
        ]
