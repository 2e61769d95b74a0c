"""The scalar ops, one short class each, and the few element-wise ops of several arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import FLOAT64, DType
from nd4numba.kernels import engine
from nd4numba.kernels.engine import Task
from nd4numba.kernels.maps import scalars
from nd4numba.shape import Shape

from .elementwise import Elementwise
from .scalars import BoolScalarOp, Comparing, ScalarOp


class ScalarEquals(BoolScalarOp, name="equals_scalar", num=0, onnx="Equal", tensorflow="Equal"):
    """``x == s``"""

    formula = "equals"


class ScalarNotEquals(BoolScalarOp, name="notequals_scalar", num=6, tensorflow="NotEqual"):
    """``x != s``"""

    formula = "notEquals"


class ScalarNot(BoolScalarOp, name="not_scalar", num=10, onnx="NotScalar", tensorflow="NotEqual"):
    """``x != s``"""

    formula = "notEquals"


class ScalarGreaterThan(
    BoolScalarOp, name="greaterthan_scalar", num=1, onnx="Greater", tensorflow="Greater"
):
    """``x > s``"""

    formula = "greaterThan"


class ScalarGreaterThanOrEqual(
    BoolScalarOp,
    name="greaterthanorequal_scalar",
    num=4,
    onnx="GreaterOrEqual",
    tensorflow="GreaterEqual",
):
    """``x >= s``"""

    formula = "greaterThanOrEqual"


class ScalarLessThan(BoolScalarOp, name="lessthan_scalar", num=2, onnx="Less", tensorflow="Less"):
    """``x < s``"""

    formula = "lessThan"


class ScalarLessThanOrEqual(
    BoolScalarOp, name="lessthanorequal_scalar", num=11, onnx="LessOrEqual", tensorflow="LessEqual"
):
    """``x <= s``"""

    formula = "lessThanOrEqual"


class ScalarAnd(BoolScalarOp, name="and_scalar", num=7, onnx="And", tensorflow="LogicalAnd"):
    """``x != 0 and s != 0``"""

    formula = "and"


class ScalarOr(BoolScalarOp, name="or_scalar", num=8, onnx="Or", tensorflow="LogicalOr"):
    """``x != 0 or s != 0``"""

    formula = "or"


class ScalarXor(BoolScalarOp, name="xor_scalar", num=9, onnx="Xor"):
    """``(x != 0) != (s != 0)``"""

    formula = "xor"


class Step(Comparing, name="step", num=41):
    """``1 if x > s else 0``"""

    formula = "greaterThan"
    extra_names = ("scalarValue",)


class ScalarAdd(ScalarOp, name="add_scalar", num=0, onnx="Add", tensorflow="AddV2"):
    """``x + s``"""

    formula = "add"


class ScalarSubtraction(ScalarOp, name="sub_scalar", num=1, onnx="Sub", tensorflow="Sub"):
    """``x - s``"""

    formula = "subtract"


class ScalarReverseSubtraction(ScalarOp, name="rsub_scalar", num=5):
    """``s - x``"""

    formula = "reverse_subtract"


class ScalarMultiplication(ScalarOp, name="mul_scalar", num=2, onnx="Mul", tensorflow="Mul"):
    """``x * s``"""

    formula = "multiply"


class ScalarDivision(ScalarOp, name="div_scalar", num=3, onnx="Div", tensorflow="Div"):
    """``x / s``, toward zero for integers"""

    formula = "divide"


class ScalarReverseDivision(ScalarOp, name="rdiv_scalar", num=4, onnx="RDiv", tensorflow="RDiv"):
    """``s / x``, toward zero for integers"""

    formula = "reverse_divide"


class ScalarFMod(ScalarOp, name="fmod_scalar", num=18, onnx="Mod", tensorflow="TruncateMod"):
    """``x - s * trunc(x / s)``"""

    formula = "fmod"


class ScalarRemainder(ScalarOp, name="remainder_scalar", num=17):
    """``x - s * round(x / s)``, IEEE's remainder"""

    formula = "remainder"


class ScalarMax(ScalarOp, name="max_scalar", num=6, onnx="Max", tensorflow="Maximum"):
    """``max(x, s)``"""

    formula = "maximum"


class ScalarMin(ScalarOp, name="scalar_min", num=13, onnx="Min", tensorflow="Minimum"):
    """``min(x, s)``"""

    formula = "minimum"


class ScalarSet(ScalarOp, name="set_scalar", num=14):
    """``s``"""

    formula = "set"


class ScalarSetValue(
    ScalarOp, name="setvalorless_scalar", num=14, onnx="Max", tensorflow="Maximum"
):
    """``max(x, s)``"""

    formula = "maximum"


class Pow(ScalarOp, name="pow", num=31, onnx="Pow", tensorflow="Pow"):
    """``x**s``"""

    formula = "power"
    extra_names = ("scalarValue",)


class PowDerivative(ScalarOp, name="_powderivative", num=32):
    """``s * x**(s - 1)``"""

    formula = "power_derivative"
    extra_names = ("scalarValue",)


class RectifiedLinear(ScalarOp, name="relu", num=39, onnx="Relu", tensorflow="Relu"):
    """``max(x, s)``"""

    formula = "maximum"


class Relu6(ScalarOp, name="relu6", num=40, tensorflow="Relu6"):
    """``min(max(x, s), 6)``"""

    formula = "relu6"


class LeakyReLU(ScalarOp, name="leakyrelu", num=35, onnx="LeakyRelu", tensorflow="LeakyRelu"):
    """``s * x if x < 0 else x``"""

    formula = "leaky"
    extra_names = ("scalarValue",)
    default = 0.01


class ReplaceNans(ScalarOp, name="replace_nans", num=37):
    """``s if x is NaN else x``"""

    formula = "replace_nans"
    extra_names = ("scalarValue",)


class LogX(ScalarOp, name="log_x", num=38):
    """``log(x) / log(s)``, as a float"""

    arithmetic, formula = scalars.Logarithm, "logarithm"
    extra_names = ("scalarValue",)
    default = math.e

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [arrays.float_type(dtypes[0])]

    def converted(self, value: Any, dtype: DType) -> Any:
        return super().converted(value, arrays.float_type(dtype))

    def scalar_type(self, given: DType, dtype: DType) -> DType:
        return arrays.float_type(dtype)


class _Binary(Elementwise):
    """Both inputs are read as the float type of ``x``."""

    operand_names = ("x", "y")
    formula: str

    def is_blank(self) -> bool:
        return self.x is None or self.y is None

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [arrays.float_type(dtypes[0])]

    def tasks(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Task]:
        return [engine.task(scalars.Formula, [result] * 2, option=self.formula, output=result)]


class RectifiedLinearDerivative(_Binary, name="relu_bp"):
    """``y if x > 0 else 0``, where ``y`` is the incoming gradient"""

    formula = "gate"

    def __init__(self, x: Any = None, y: Any = None, *, z: Any = None) -> None:
        self.x, self.y, self.z = x, y, z
        self.attach()


class PRelu(_Binary, name="prelu", onnx="PRelu"):
    """``alpha * x if x < 0 else x``; ``alpha`` has the shape ``x.shape[1:]``, with 1 on
    shared axes"""

    formula = "leaky"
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
                f"{self.label}: sharedAxes={self.sharedAxes} must lie from 1 to {x.ndim - 1}"
            )
        expected = tuple(1 if axis in shared else n for axis, n in enumerate(x.shape) if axis)
        if None in expected or None in alpha.shape or alpha.shape == expected:
            return [x, alpha]
        if math.prod(alpha.shape) != math.prod(expected):
            raise ValueError(f"{self.label}: alpha has shape {alpha.shape}, expected {expected}")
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
        return [arrays.float_type(dtypes[min(1, len(dtypes) - 1)])] * 2

    def tasks(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Task]:
        shift = arrays.cast(self.label, "shift", self.shift, FLOAT64)
        sums = arrays.promote(result, arrays.checked_dtype(self.label, sources[2].dtype))
        return [
            engine.task(scalars.Moment, [FLOAT64, sums, sums], [shift], option=part, output=result)
            for part in ("mean", "variance")
        ]
