"""What every op shares: its names, its operands, its properties and its results."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Symbol, is_chunked
from nd4numba.core import route
from nd4numba.core.call import Convention
from nd4numba.dtypes import DType, checked_dtype, element_dtype

from . import java, schema
from .custom import CustomOp
from .descriptors import LongShapeDescriptor, OpType
from .nodes import Node

REGISTRY: dict[str, type[Op]] = {}

_INTERNAL = ("_own_z", "_caller", "_each")


class NoOpNameFoundError(LookupError):
    """An op has no name in ONNX or TensorFlow, or no op has the name asked for."""


def lookup(opName: str) -> type[Op]:
    """The op class that ND4J knows by the name ``opName``."""
    if opName not in REGISTRY:
        raise NoOpNameFoundError(f"no op is named {opName!r}; nd4numba.ops.REGISTRY lists them")
    return REGISTRY[opName]


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("nd4numba.")


def redefines(new: type, old: type) -> bool:
    """Whether a user has run their definition again, as a notebook's cell or a reload does."""
    return new.__module__ == old.__module__ and not is_ours(old)


class Op(Node):
    """An op's descriptor: what it reads, what it will produce, and how to run it."""

    op_type: ClassVar[OpType] = OpType["CUSTOM"]
    extra_names: ClassVar[tuple[str, ...]] = ()  # attributes behind extraArgs
    output_count: ClassVar[int] = 1
    _names: ClassVar[tuple[str, int | None, str | None, str | None]]

    takes_dtype = staticmethod(checked_dtype)

    z: Any = None
    scalarValue: Any = None
    inPlace = False
    convention = Convention.ND4J
    _caller: str | None = None
    _own_z: Any = None

    def __init_subclass__(
        cls,
        name: str = "",
        num: int | None = None,
        onnx: str | None = None,
        tensorflow: str | None = None,
        listed: bool = True,
    ) -> None:
        if name:
            cls._names = (name, num, onnx, tensorflow)
            if listed and name in REGISTRY and not redefines(cls, REGISTRY[name]):
                raise ValueError(f"{cls.__name__}: an op named {name!r} already exists")
            if listed:
                REGISTRY[name] = cls
        if "__init__" in vars(cls) and is_ours(cls):
            cls.__init__ = java.explaining(cls.__init__)  # type: ignore[method-assign]

    # Names

    @classmethod
    def opName(cls) -> str:
        return cls._names[0]

    @classmethod
    def opNum(cls) -> int | None:
        return cls._names[1]

    @classmethod
    def opType(cls) -> OpType:
        return cls.op_type

    def getOpType(self) -> OpType | None:
        """The coarser type by which ND4J picks an executor."""
        coarser = {OpType["SCALAR_BOOL"]: OpType["SCALAR"], OpType["RANDOM"]: None}
        return coarser.get(self.op_type, self.op_type)

    @classmethod
    def onnxName(cls) -> str:
        return cls._foreign_name(cls._names[2], "ONNX")

    @classmethod
    def tensorflowName(cls) -> str:
        return cls._foreign_name(cls._names[3], "TensorFlow")

    @classmethod
    def onnxNames(cls) -> list[str]:
        return [cls.onnxName()]

    @classmethod
    def tensorflowNames(cls) -> list[str]:
        return [cls.tensorflowName()]

    @classmethod
    def _foreign_name(cls, name: str | None, library: str) -> str:
        if name is None:
            raise NoOpNameFoundError(f"{cls.__name__} has no operator in {library}")
        return name

    @property
    def caller(self) -> str:
        return self._caller or type(self).__name__

    def called_as(self, function: str) -> None:
        """Stand for a function's call: errors use its name, and NumPy's conventions hold."""
        self._caller, self.convention = function, Convention.NUMPY

    def __getstate__(self) -> dict[str, Any]:
        return schema.stored(self)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        schema.restore(self, state)

    # Results

    def output_shapes(self) -> list[Any]:
        raise NotImplementedError

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        raise NotImplementedError

    def input_types(self) -> list[DType]:
        return [value.dtype for value in self.operands().values()]

    def calculateOutputShape(self) -> list[LongShapeDescriptor]:
        """One descriptor per output, or none while the input is unknown. Runs nothing."""
        if self.is_blank():
            return []
        if self.sameDiff is not None:
            return [LongShapeDescriptor(out.shape, out.dtype) for out in self.outputVariables()]
        return list(
            map(
                LongShapeDescriptor,
                self.output_shapes(),
                self.calculateOutputDataTypes(self.input_types()),
            )
        )

    def calculateOutputDataTypes(self, dataTypes: Sequence[Any]) -> list[DType]:
        """The outputs' dtypes from the inputs'. Needs no array."""
        if isinstance(dataTypes, str) or not isinstance(dataTypes, Sequence):
            raise TypeError(f"{self.caller}: expected a list of dtypes, got {dataTypes!r}")
        dtypes = [self.takes_dtype(self.caller, dtype) for dtype in dataTypes]
        fewest = min(1, self.operand_names.count("x"))
        if not fewest <= len(dtypes) <= len(self.operand_names):
            raise ValueError(f"{self.caller}: expected one dtype for each input, got {len(dtypes)}")
        return self.output_types(dtypes)

    def resultType(self) -> DType:
        self._require_input()
        return self.calculateOutputDataTypes(self.input_types())[0]

    def validateDataTypes(self) -> bool:
        """Return True, or raise ``TypeError`` if an input or ``z`` has the wrong dtype."""
        self._require_input()
        for out, dtype in zip(
            self.targets(), self.calculateOutputDataTypes(self.input_types()), strict=True
        ):
            if out is not None:
                self.check_target_type(element_dtype(self.caller, out.dtype), dtype)
        return True

    def check_target_type(self, given: DType, declared: DType) -> None:
        if given != declared:
            raise TypeError(
                f"{self.caller}: {self.target_name} has dtype {given}, expected {declared}"
            )

    @property
    def target_name(self) -> str:
        return self.convention.output_name

    def targets(self) -> list[Any]:
        """Where the caller wants each output. A result of an earlier run is never written over."""
        z = self.x if self.inPlace and (self.z is None or self.z is self._own_z) else self.z
        if z is None or (z is self._own_z and not self.inPlace):
            return [None] * self.output_count
        if self.output_count == 1:
            return [z]
        if not isinstance(z, tuple | list) or len(z) != self.output_count:
            raise TypeError(
                f"{self.caller}: {self.target_name} must be a tuple of {self.output_count} arrays"
            )
        return list(z)

    def outs(self) -> route.Outs:
        return None if self.z is None and not self.inPlace else route.given(self.targets())

    def exec(self) -> Any:
        """Run the op, store the result in ``z`` and return it. A graph's node returns its
        variable."""
        self._require_input()
        if self.sameDiff is None:
            self.attach()
        if self.sameDiff is not None:
            return self._packed(self.outputVariables())
        allocated = self.outs() is None
        self.z = self._packed(self.compute())
        self._own_z = self.z if allocated else None
        return self.z

    def _packed(self, results: Sequence[Any]) -> Any:
        return results[0] if self.output_count == 1 else tuple(results)

    def _require_input(self) -> None:
        if self.is_blank():
            raise ValueError(
                f"{self.caller}: an input is missing; pass it, or set it on the op first"
            )

    def getFinalResult(self) -> Any:
        """The result as one Python number."""
        if getattr(self.z, "size", None) != 1:
            state = (
                "there is no result yet; call exec() first"
                if self.z is None
                else "the result is not one number"
            )
            raise ValueError(f"{self.caller}: {state}")
        return self.z.item()

    def getNumOutputs(self) -> int:
        return self.output_count

    # Operands

    def operands(self) -> dict[str, Any]:
        """The inputs that are set, by attribute, each checked and in array form."""
        given = {name: getattr(self, name) for name in self.operand_names}
        return arrays.operands(self.caller, given, self.numbers())

    def numbers(self) -> dict[str, Any]:
        """What is no operand, but must share the operands' unit."""
        return {} if self.z is None or self.z is self._own_z else {self.target_name: self.z}

    def setX(self, x: Any) -> None:
        self.update(x=x)

    def setY(self, y: Any) -> None:
        self.update(y=y)

    def setZ(self, z: Any) -> None:
        self.update(z=z, _own_z=None)

    def getInputArgument(self, index: int) -> Any:
        if index not in (0, 1):
            raise IndexError(f"{self.caller}: input {index} does not exist; use 0 for x or 1 for y")
        return self.y if index else self.x

    def clearArrays(self) -> None:
        self.x = self.y = self.z = self._own_z = None

    def isInPlace(self) -> bool:
        both = isinstance(self.x, np.ndarray) and isinstance(self.z, np.ndarray)
        return self.inPlace or (both and np.may_share_memory(self.x, self.z))

    # Properties

    @property
    def extraArgs(self) -> list[Any] | None:
        """The op's numeric parameters, in ND4J's order."""
        return [getattr(self, name) for name in self.extra_names] or None

    @extraArgs.setter
    def extraArgs(self, values: Sequence[Any] | None) -> None:
        if len(values or ()) != len(self.extra_names):
            raise ValueError(
                f"{self.caller}: extraArgs are {list(self.extra_names)}, got {values!r}"
            )
        for name, value in zip(self.extra_names, values or (), strict=True):
            setattr(self, name, value)

    def setExtraArgs(self, values: Sequence[Any] | None) -> None:
        self.update(extraArgs=values)

    def propertiesForFunction(self) -> dict[str, Any]:
        """The op's settings by name: everything but its arrays and its place in a graph."""
        unlisted = ("x", "y", "z", "sameDiff", "ownName", "ownNameSetWithDefault")
        names = [name.lstrip("_") for name in vars(self) if name not in (*unlisted, *_INTERNAL)]
        return {name: getattr(self, name) for name in names}

    def setPropertiesForFunction(self, properties: Mapping[str, Any]) -> None:
        for name in properties:
            self.getValue(name)
        self.update(**properties)

    def getValue(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self, name) or callable(getattr(self, name)):
            raise AttributeError(
                f"{self.caller} has no property {name!r}; it has "
                f"{list(self.propertiesForFunction())}"
            )
        return getattr(self, name)

    def setValueFor(self, name: str, value: Any) -> None:
        self.setPropertiesForFunction({name: value})

    def toCustomOp(self) -> CustomOp:
        extra = [value for value in self.extraArgs or () if value is not None]
        whole = [isinstance(value, int | np.integer) for value in extra]
        return CustomOp(
            self.detached(),
            iArgs=[value for value, integer in zip(extra, whole, strict=True) if integer],
            tArgs=[value for value, integer in zip(extra, whole, strict=True) if not integer],
        )

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        assert isinstance(other, Op)
        mine, theirs = (
            {"x": op.x, "y": op.y, "z": op.z, **op.propertiesForFunction()} for op in (self, other)
        )
        return all(
            _same(getattr(self, name, None), getattr(other, name, None))
            for name in {*mine, *theirs}
        )

    def __hash__(self) -> int:
        return hash(type(self))  # everything else may change

    def __str__(self) -> str:
        return self.opName()

    def __repr__(self) -> str:
        def brief(value: Any) -> str:
            return f"<{value.dtype} {value.shape}>" if getattr(value, "ndim", 0) else repr(value)

        fields = {"x": self.x, "y": self.y, **self.propertiesForFunction()}
        shown = ", ".join(f"{k}={brief(v)}" for k, v in fields.items() if v is not None)
        return f"{type(self).__name__}({shown})"


def _same(a: Any, b: Any) -> bool:
    if a is b or isinstance(a, Symbol) or isinstance(b, Symbol) or is_chunked(a) or is_chunked(b):
        return a is b
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        if np.shape(a) != np.shape(b) or np.asarray(a).dtype != np.asarray(b).dtype:
            return False
        masks = np.array_equal(np.ma.getmaskarray(a), np.ma.getmaskarray(b))
        return masks and np.array_equal(np.ma.filled(a, 0), np.ma.filled(b, 0), equal_nan=True)
    if a is None or b is None:
        return False
    return bool(np.all(a == b)) or (
        isinstance(a, float) and isinstance(b, float) and math.isnan(a) and math.isnan(b)
    )
