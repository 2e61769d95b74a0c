"""A graph's variable, and the operators and NumPy functions that it answers to."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array, Symbol
from nd4numba.dtypes import BOOL, DType
from nd4numba.functions.registry import FUNCTIONS

from . import glue, views
from .glue import Var

PLACEHOLDER, VARIABLE, CONSTANT, ARRAY = "PLACEHOLDER", "VARIABLE", "CONSTANT", "ARRAY"
KNOWN_SIZE = 64  # values this small are worked out as the graph is built: shapes and axes


def _operator(kind: str, swap: bool = False) -> Callable[..., SDVariable]:
    def method(*operands: Var) -> SDVariable:
        if kind.startswith("logical") and any(
            arrays.operand(kind, x).dtype != BOOL for x in operands
        ):
            raise TypeError("&, |, ^ and ~ take bool variables only; compare with 0 first")
        return glue.apply(kind, *(operands[::-1] if swap else operands))

    return method


def _pair(kind: str) -> tuple[Callable[..., SDVariable], Callable[..., SDVariable]]:
    return _operator(kind), _operator(kind, swap=True)


class SDVariable(Symbol):
    """A named array in a :class:`SameDiff`. An extent, or the whole shape, may be ``None``."""

    def __init__(
        self, sameDiff: Any, name: str, variableType: str, shape: Any, dtype: DType
    ) -> None:
        self.sameDiff, self.name, self.variableType = sameDiff, name, variableType
        self.shape, self.dtype = shape, dtype
        self.op: Any = None  # that computes it
        self.array: Array | None = None  # of a variable or a constant
        self.known: Array | None = None  # a small value that no feed can change
        self.mask: SDVariable | None = None  # True where an element is masked
        self.gradient: SDVariable | None = None  # as ``Op.diff`` or ``calculateGradients`` left it

    @property
    def ndim(self) -> int:
        if self.shape is None:
            raise ValueError(f"the rank of {self.name!r} is unknown; give its placeholder a shape")
        return len(self.shape)

    @property
    def size(self) -> int | None:
        return math.prod(self.shape) if views.is_static(self.shape) else None

    def dataType(self) -> DType:
        return self.dtype

    def eval(self, placeholders: Mapping[Any, Any] | None = None) -> Any:
        """The value, given those of the placeholders."""
        return self.sameDiff.output(placeholders, self)[self.name]

    def getArr(self) -> Array | None:
        return self.array

    def setArray(self, array: Any) -> None:
        """Give a variable a new value of the same shape."""
        if self.variableType != VARIABLE:
            raise TypeError(
                f"{self.name!r} is a {self.variableType.lower()}; only what var() made can be set"
            )
        self.array = self.sameDiff.checked_value(self, array)

    def freeze(self) -> None:
        """Make the array that it holds a constant."""
        assert self.array is not None
        self.variableType, self.shape = CONSTANT, self.array.shape
        if self.array.size <= KNOWN_SIZE:
            self.array = self.known = self.array.copy()

    def rename(self, name: str) -> SDVariable:
        self.sameDiff.renameVariable(self, name)
        return self

    def __repr__(self) -> str:
        kind = self.variableType.lower()
        return f"SDVariable({self.name!r}, {kind}, {self.dtype}, shape={self.shape})"

    __add__, __radd__ = _pair("add")
    __sub__, __rsub__ = _pair("subtract")
    __mul__, __rmul__ = _pair("multiply")
    __truediv__, __rtruediv__ = _pair("divide")
    __floordiv__, __rfloordiv__ = _pair("floor_divide")
    __mod__, __rmod__ = _pair("remainder")
    __pow__, __rpow__ = _pair("power")
    __and__, __rand__ = _pair("logical_and")
    __or__, __ror__ = _pair("logical_or")
    __xor__, __rxor__ = _pair("logical_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __abs__, __invert__ = map(_operator, ("negative", "absolute", "logical_not"))
    __matmul__, squeeze = views.matmul, views.squeeze

    def __getitem__(self, key: Any) -> Var:
        return _apart(views.index(self, key), [self])

    def astype(self, dtype: Any) -> Var:
        return _apart(glue.cast(self, dtype), [self])

    def __eq__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, str | None) else glue.apply("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return (
            NotImplemented
            if isinstance(other, str | None)
            else glue.apply("not_equal", self, other)
        )

    __hash__ = object.__hash__

    def __rmatmul__(self, other: Var) -> Var:
        return views.matmul(other, self)

    def __bool__(self) -> bool:
        # So that `variable in variables` works, a comparison of two variables is their identity.
        if self.op is not None and self.op.opName() in ("equal", "not_equal"):
            left, right = self.op.args()
            if CONSTANT not in (left.variableType, right.variableType) or left is right:
                return (left is right) == (self.op.opName() == "equal")
        raise TypeError(
            f"{self.name!r} has no value yet, so it is neither true nor false; "
            "use np.where, or `is` to compare variables"
        )

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"{self.name!r} has shape {self.shape}, so its length is unknown")
        return int(self.shape[0])

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def reshape(self, *shape: Any) -> Var:
        return views.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Var:
        return views.transpose(
            self, axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None
        )

    @property
    def T(self) -> Var:
        return views.transpose(self)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError(
            f"{self.name!r} has no value yet; call eval(), or join variables with np.stack"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Var, **keywords: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or keywords:
            return NotImplemented
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](*inputs)
        if name.startswith("bitwise_"):
            return _operator(name.replace("bitwise", "logical"))(*inputs)
        return glue.apply(name, *inputs) if name in glue.KINDS else NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        name = function.__name__
        name = {"amax": "max", "amin": "min"}.get(name, name)
        if name in FUNCTIONS:
            return FUNCTIONS[name].function(*args, **keywords)
        if name not in _FUNCTIONS:
            return NotImplemented
        return _apart(_FUNCTIONS[name](*args, **keywords), args)


def _apart(result: Var, inputs: Any) -> Var:
    """A step that changes nothing still gives a new variable, with a name of its own."""
    return glue.identity(result) if any(result is given for given in inputs) else result


def _clip(x: Var, a_min: Var = None, a_max: Var = None) -> Var:
    x = x if a_min is None else np.maximum(x, a_min)
    return x if a_max is None else np.minimum(x, a_max)


def _filled(value: int) -> Callable[..., Var]:
    return lambda x, dtype=None: views.broadcast_like(
        np.array(value, x.dtype if dtype is None else dtype), x
    )


_FUNCTIONS: dict[str, Any] = {
    "where": lambda *operands: glue.apply("where", *operands),
    "square": lambda x: x * x,
    "clip": _clip,
    "matmul": views.matmul,
    "astype": glue.cast,
    "shape": views.shape_of,
    "reshape": views.reshape,
    "ravel": lambda x: views.reshape(x, -1),
    "transpose": views.transpose,
    "squeeze": views.squeeze,
    "expand_dims": views.unsqueeze,
    "broadcast_to": views.broadcast,
    "concatenate": views.concatenate,
    "stack": views.stack,
    "take": lambda x, indices, axis=None: views.take(
        x.reshape(-1) if axis is None else x, indices, axis or 0
    ),
    "zeros_like": _filled(0),
    "ones_like": _filled(1),
}
