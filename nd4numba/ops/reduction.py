"""The bases of the reductions and scans: descriptors that make a :class:`Call` and dispatch it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nd4numba import arrays, dispatch
from nd4numba.arrays import Symbol
from nd4numba.call import Aligned, Call, Comparison, Convention, describe
from nd4numba.dtypes import DType, element_dtype, is_integer
from nd4numba.shape import slice_length
from nd4numba.spec import Spec, Takes

from .axes import AxisOp
from .base import redefines

CLASSES: dict[Spec, type[SliceOp]] = {}

# An op with no other fields than these can make its call just as a function does.
_PLAIN = {"x", "z", "_own_z", "_dimensions", "keepDims", "isEmptyReduce", "biasCorrected"}


class SliceOp(AxisOp):
    """An op that runs its spec's reducer over slices."""

    spec: ClassVar[Spec]
    inputs: ClassVar[tuple[str, ...]]
    operand_names: ClassVar[tuple[str, ...]] = ("x", "weights", "where", "axesInput")

    takes_dtype = staticmethod(element_dtype)

    keepDims = isEmptyReduce = exclusive = reverse = False
    axesInput: Any = None  # a graph may supply the axes at run time
    # A function's options, which a graph's node keeps.
    dataType: Any = None
    skipna = False
    where: Any = None
    weights: Any = None
    initial: Any = None
    fill: Any = None

    def __init_subclass__(cls, **names: Any) -> None:
        super().__init_subclass__(**names)
        if "spec" in vars(cls):
            if cls.spec not in CLASSES or redefines(cls, CLASSES[cls.spec]):
                CLASSES[cls.spec] = cls
            cls.inputs = cls.spec.inputs

    def lost_degrees(self) -> float:
        return 0

    def comparison(self) -> Comparison | None:
        return None

    def call(self) -> Call:
        axis = self._dimensions if self.convention is Convention.ND4J else self.dimensions
        return describe(
            self.spec, self.caller, self.convention, () if self.isEmptyReduce else axis,
            self.keepDims, self.dataType, self.skipna, self.weights is not None,
            self.lost_degrees(), self.initial, self.fill, self.comparison(), self.exclusive,
            self.reverse,
        )  # fmt: skip

    def operands(self) -> dict[str, Any]:
        given = {name: vars(self).get(name) for name in self.operand_names}
        return arrays.operands(self.caller, given, self.numbers())

    def getValue(self, name: str) -> Any:
        """A field that this op would ignore is no property of it."""
        fills = name == "fill" and self.spec.takes is Takes.FILL
        if (
            name in ("keepDims", "exclusive", "reverse", "fill")
            and name not in vars(self)
            and not fills
        ):
            raise AttributeError(f"{self.caller} has no property {name!r}")
        return super().getValue(name)

    def described(self) -> tuple[Call, dict[str, Any]]:
        """The call, and the operands to send with it."""
        found = self.operands()
        found.pop("axesInput", None)
        return self.call(), found

    def resolved(self) -> Self:
        """This op with the value of ``axesInput``, if it has one, as its dimensions."""
        if self.axesInput is None or isinstance(self.axesInput, Symbol):
            return self
        axes = np.ravel(self.axesInput).tolist()
        return self.detached(
            axesInput=None, dimensions=axes, isEmptyReduce=self.isEmptyReduce and not axes
        )

    def aligned(self) -> Aligned:
        call, found = self.described()
        if self.axesInput is not None:
            return Aligned(found, call.common_shape(found), None)
        return call.align(found)

    def output_shapes(self) -> list[Any]:
        op = self.resolved()
        aligned = op.aligned()
        if aligned.axes is None:
            return [op.unknown_shape(aligned.shape)] * self.output_count
        return [op.described()[0].output_shape(aligned)] * self.output_count

    def unknown_shape(self, shape: Any) -> Any:
        """What can be said of the result while the rank or the axes are unknown."""
        if self.keepDims:
            return shape and (None,) * len(shape)
        whole = self.axesInput is None and self._dimensions is None and not self.isEmptyReduce
        return () if whole else None

    def input_types(self) -> list[DType]:
        found = self.operands()
        return [found[name].dtype for name in (*self.inputs, "weights") if name in found]

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        count = len(self.inputs) + (self.weights is not None)
        if len(dtypes) > count + 1 or not all(map(is_integer, dtypes[count:])):
            raise ValueError(
                f"{self.caller}: expected {count} input dtype(s) and perhaps an integer one for "
                f"axes, got {dtypes}"
            )
        return [self.call().output_type(dtypes[:count])]

    def check_target_type(self, given: DType, declared: DType) -> None:
        self.call().check_out_type(given, declared)

    def route(self) -> tuple[dispatch.Route, dict[str, Any], dispatch.Outs]:
        (call, found), outs = self.described(), self.outs()
        return dispatch.route((call,), found, outs), found, outs

    def run(self, route: dispatch.Route, found: dict[str, Any], outs: dispatch.Outs) -> list[Any]:
        return route.run(found, outs)

    def compute(self) -> list[Any]:
        op = self.resolved()
        return op.run(*op.route())


class Reduction(SliceOp):
    """One result per slice."""

    def __init__(
        self,
        x: Any = None,
        dimensions: Any = None,
        *,
        keepDims: bool = False,
        isEmptyReduce: bool = False,
        z: Any = None,
    ) -> None:
        self.x, self.z = x, z
        self.dimensions, self.keepDims, self.isEmptyReduce = dimensions, keepDims, isEmptyReduce
        if type(x) is not np.ndarray or self.operand_names is not SliceOp.operand_names:
            self.attach()

    @property
    def isComplex(self) -> bool:
        """ND4J's name for ``allDistances``. It has nothing to do with complex numbers."""
        return bool(getattr(self, "allDistances", False))

    def isComplexAccumulation(self) -> bool:
        return self.isComplex

    def isKeepDims(self) -> bool:
        return self.keepDims

    def setKeepDims(self, keepDims: bool) -> None:
        self.update(keepDims=keepDims)

    def exec(self) -> Any:
        x = self.x
        plain = type(x) is np.ndarray and vars(self).keys() <= _PLAIN and self.z is self._own_z
        if not plain or self.isEmptyReduce or not x.ndim or 1 in x.shape or self.output_count > 1:
            return super().exec()
        result = dispatch.reduce(
            self.spec, self.caller, x, self._dimensions, None, None, self.keepDims, True, False,
            ddof=self.lost_degrees(), convention=self.convention,
        )  # fmt: skip
        self.z = self._own_z = np.asarray(result)
        return self.z

    def noOp(self) -> Any:
        """The result when every slice has one element. It is computed element by element, with
        no reduction, and equals what the reduction would give."""
        self._require_input()
        if self.sameDiff is not None or any(map(arrays.is_chunked, self.operands().values())):
            return self.exec()
        _, shape, axes = self.resolved().aligned()
        if slice_length(shape, axes) != 1:
            raise ValueError(f"{self.caller}: noOp() needs slices of one element; use exec()")
        return self._packed(super().compute())

    def compute(self) -> list[Any]:
        op = self.resolved()
        route, found, outs = op.route()
        if not route.is_trivial:
            return op.run(route, found, outs)
        return [self.noOp()] if self.output_count == 1 else list(self.noOp())
