"""Arithmetic and comparisons between each element and a scalar."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from nd4numba import arrays
from nd4numba.core.call import Convention
from nd4numba.dtypes import BOOL, FLOAT64, DType, checked_dtype, is_float, sum_type
from nd4numba.kernels.conditions import Test
from nd4numba.kernels.elementwise import scalars
from nd4numba.kernels.plans import engine
from nd4numba.kernels.plans.engine import Bound
from nd4numba.kernels.reducer import ElementwiseOp
from nd4numba.shape import Shape, reduced_shape

from .axes import AxisOp
from .descriptors import OpType
from .elementwise import Elementwise


class ScalarOp(Elementwise, AxisOp):
    """The scalar is cast to the dtype of ``x``. With ``dimensions`` there is one for each slice."""

    op_type = OpType["SCALAR"]
    operand_names = ("x", "y", "scalarValue")
    arithmetic: ClassVar[type[ElementwiseOp]] = scalars.Calculate
    formula: ClassVar[Any]  # a Formula, or a Test
    default: ClassVar[float] = 0
    _each = False  # the function's axis=(): every element is a slice

    def __init__(
        self,
        x: Any = None,
        scalar: Any = None,
        *,
        dimensions: Any = None,
        inPlace: bool = False,
        z: Any = None,
    ) -> None:
        self.x, self.z, self.inPlace = x, z, inPlace
        self.scalarValue, self.dimensions = self.default if scalar is None else scalar, dimensions
        self.attach()

    def scalar(self) -> Any:
        return self.scalarValue if self.y is None else self.y

    def setScalar(self, scalar: Any) -> None:
        self.update(scalarValue=scalar, y=None)

    def getDimension(self) -> Shape | None:
        return self.dimensions

    setDimension = AxisOp.setDimensions

    def operands(self) -> dict[str, Any]:
        scalar, given = self.scalar(), {"x": self.x}
        if not isinstance(scalar, int | float | np.generic):
            given["scalarValue" if self.y is None else "y"] = scalar
        return arrays.operands(self.caller, given, self.numbers())

    def numbers(self) -> dict[str, Any]:
        return {} if self.op_type is OpType["SCALAR_BOOL"] else super().numbers()

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [dtypes[0]]

    def output_shapes(self) -> list[Any]:
        return [self.sources()[0].shape]

    def converted(self, value: Any, dtype: DType) -> Any:
        """One scalar as the kernel takes it."""
        return arrays.cast(self.caller, "scalar", value, dtype)

    def scalar_type(self, given: DType, dtype: DType) -> DType:
        return dtype

    def sources(self) -> list[Any]:
        x, *rest = self.operands().values()
        values = rest[0] if rest else self.scalar()
        if not rest or (type(values) is np.ndarray and values.size == 1):
            return [
                x,
                np.asarray(
                    self.converted(
                        values.reshape(()) if rest else values, checked_dtype(self.caller, x.dtype)
                    )
                ),
            ]
        if values.shape == ():
            return [x, values]
        if self.dimensions is None and not self._each:
            if values.shape is not None and set(values.shape) <= {1}:
                return [x, values.reshape(())]
            keyword = "axis" if self.convention is Convention.NUMPY else "dimensions"
            raise ValueError(
                f"{self.caller}: got scalars of shape {values.shape}; "
                f"pass one, or {keyword}= for one per slice"
            )
        axes = self.dimensions or ()
        dropped, kept = (reduced_shape(x.shape, axes, keep) for keep in (False, True))
        if None in dropped and len(values.shape) == len(dropped):
            return [
                x,
                values[tuple(None if axis in axes else slice(None) for axis in range(x.ndim))],
            ]
        if values.shape != kept and values.shape not in (
            dropped,
            (math.prod(n or 0 for n in dropped),),
        ):
            raise ValueError(
                f"{self.caller}: got scalars of shape {values.shape}, expected {dropped}: one for "
                f"each slice along {axes}"
            )
        return [x, values if values.shape == kept else values.reshape(kept)]

    def seen_types(self, sources: Sequence[Any]) -> list[DType]:
        x, given = (checked_dtype(self.caller, source.dtype) for source in sources)
        return [x, self.scalar_type(given, x)]

    def bind(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Bound]:
        seen = self.seen_types(sources)
        if sources[1].size and not is_float(seen[1]) and sources[1].dtype != seen[1]:
            for extreme in (sources[1].min(), sources[1].max()):
                self.converted(extreme, seen[1])
        return [engine.bind(self.arithmetic, seen, formula=self.formula, output=result)]


class Comparing(ScalarOp):
    """The scalar is rounded to a floating ``x``, but never truncated for an integer one."""

    eps = 0.0

    def converted(self, value: Any, dtype: DType) -> Any:
        return arrays.comparand(self.caller, value, dtype)

    def scalar_type(self, given: DType, dtype: DType) -> DType:
        if is_float(dtype) or (not is_float(given) and np.can_cast(given, dtype)):
            return dtype
        return FLOAT64 if is_float(given) else sum_type(given)

    def bind(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Bound]:
        eps = arrays.tolerance(self.caller, self.eps)
        return [
            engine.bind(
                scalars.Compare,
                self.seen_types(sources),
                [eps],
                formula=self.formula,
                output=result,
            )
        ]


class BoolScalarOp(Comparing):
    op_type = OpType["SCALAR_BOOL"]

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [BOOL]


class ScalarEps(BoolScalarOp, name="eps_scalar", num=3, onnx="ScalarEps"):
    """``x == s or abs(x - s) <= eps``"""

    formula = Test.epsEquals

    def __init__(
        self,
        x: Any = None,
        scalar: Any = 0,
        *,
        eps: float = 1e-5,
        dimensions: Any = None,
        inPlace: bool = False,
        z: Any = None,
    ) -> None:
        self.eps = eps
        super().__init__(x, scalar, dimensions=dimensions, inPlace=inPlace, z=z)
