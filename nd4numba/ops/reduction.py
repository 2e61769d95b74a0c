"""The bases of the reductions and scans: descriptors that make a :class:`Call` and route it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Symbol
from nd4numba.core import route as routes
from nd4numba.core.call import Aligned, Call, Convention, describe
from nd4numba.core.over.axes import Axes
from nd4numba.core.over.base import Over
from nd4numba.core.over.running import Running
from nd4numba.dtypes import DType, element_dtype, is_integer
from nd4numba.foreign import frames
from nd4numba.options.reducers import Indexing, Spread
from nd4numba.shape import slice_length
from nd4numba.spec import Spec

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

    def keywords(self) -> dict[str, Any]:
        """Among these are those of its spec's options."""
        return {"initial": self.initial, "fill": self.fill, "ddof": self.lost_degrees()}

    def over(self) -> Over:
        axis = self._dimensions if self.convention is Convention.ND4J else self.dimensions
        axis = () if self.isEmptyReduce else axis
        if self.spec.scans:
            return Running.of(self.caller, axis, self.exclusive, self.reverse)
        return Axes.of(self.caller, axis, self.keepDims)

    def call(self) -> Call:
        options = self.spec.options.among(self.caller, self.keywords())
        rest = self.dataType, self.skipna, self.weights is not None, self.convention
        return describe(self.spec, self.caller, options, self.over(), *rest)

    def operands(self) -> dict[str, Any]:
        given = {name: vars(self).get(name) for name in self.operand_names}
        if self.spec.compares:
            frames.check_order(self.caller, self.x)
        return arrays.operands(self.caller, given, self.numbers(), axis=self._dimensions)

    def getValue(self, name: str) -> Any:
        """A field that this op would ignore is no property of it."""
        fills = name == "fill" and self.spec.options is Indexing
        if (
            name in ("keepDims", "exclusive", "reverse", "fill")
            and name not in vars(self)
            and not fills
        ):
            raise AttributeError(f"{self.caller} has no property {name!r}")
        return super().getValue(name)

    def described(self) -> tuple[Call, dict[str, Any]]:
        """The call, and the operands to send with it."""
        operands = self.operands()
        operands.pop("axesInput", None)
        return self.call(), operands

    def resolved(self) -> Self:
        """This op with the value of ``axesInput``, if it has one, as its dimensions."""
        if self.axesInput is None or isinstance(self.axesInput, Symbol):
            return self
        axes = np.ravel(self.axesInput).tolist()
        return self.detached(
            axesInput=None, dimensions=axes, isEmptyReduce=self.isEmptyReduce and not axes
        )

    def aligned(self) -> Aligned:
        call, operands = self.described()
        if self.axesInput is not None:
            return Aligned(operands, call.common_shape(operands), None)
        return call.align(operands)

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
        operands = self.operands()
        return [operands[name].dtype for name in (*self.inputs, "weights") if name in operands]

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        count = len(self.inputs) + (self.weights is not None)
        if len(dtypes) > count + 1 or not all(map(is_integer, dtypes[count:])):
            raise ValueError(
                f"{self.caller}: expected {count} input dtype(s) and perhaps an integer one for "
                f"axes, got {dtypes}"
            )
        return [self.call().reducer_type(dtypes[:count])]

    def check_target_type(self, given: DType, declared: DType) -> None:
        self.call().check_out_type(given, declared)

    def route(self) -> tuple[routes.Route, dict[str, Any], routes.Outs]:
        (call, operands), outs = self.described(), self.outs()
        return routes.route((call,), operands, outs), operands, outs

    def run(self, chosen: routes.Route, operands: dict[str, Any], outs: routes.Outs) -> list[Any]:
        return chosen.run(operands, outs)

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
        values = (self.lost_degrees(),) if self.spec.options is Spread else ()
        result = routes.reduce(
            self.spec, self.caller, x, self._dimensions, None, None, self.keepDims, True, False,
            values, convention=self.convention,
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
        chosen, operands, outs = op.route()
        if not chosen.is_trivial:
            return op.run(chosen, operands, outs)
        return [self.noOp()] if self.output_count == 1 else list(self.noOp())
