"""Nodes that join reductions together, run by NumPy; here, the element-wise ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Symbol
from nd4numba.dtypes import INT64, DType, checked_dtype, is_float, promote
from nd4numba.ops.base import Op
from nd4numba.ops.descriptors import LongShapeDescriptor
from nd4numba.shape import broadcast_shapes

Var = Any  # an SDVariable, or what can become a constant beside one


class Kind(NamedTuple):
    run: Callable[..., Any]  # (*arrays, **settings)
    infer: Callable[..., tuple[Any, DType]]  # (*variables, **settings) -> shape, dtype
    # The vector-Jacobian product:
    # (gradient, output, *variables, **settings) -> gradients of the leading inputs, which may
    # still be broadcast and of another dtype
    vjp: Callable[..., Sequence[Var]] | None = None
    elementwise: bool = False


KINDS: dict[str, Kind] = {}


class Glue(Op, name="glue", listed=False):
    def __init__(self, kind: str, inputs: Sequence[Var], settings: dict[str, Any]) -> None:
        self.kind, self._inputs, self.settings = kind, list(inputs), settings

    def opName(self) -> str:  # type: ignore[override]
        return self.kind

    @property
    def caller(self) -> str:
        return self.kind

    def is_blank(self) -> bool:
        return False

    def attach(self) -> None:
        graph_of(self._inputs).addOp(self)

    def args(self) -> list[Var]:
        return list(self._inputs)

    def replaceArg(self, index: int, variable: Var) -> None:
        self.arg(index)
        self.update(_inputs=[variable if i == index else old for i, old in enumerate(self._inputs)])

    def propertiesForFunction(self) -> dict[str, Any]:
        return {"kind": self.kind, "_inputs": self.args(), **self.settings}

    def __eq__(self, other: object) -> bool:
        return self is other

    __hash__ = Op.__hash__

    def operands(self) -> dict[str, Any]:
        return {}

    def calculateOutputShape(self) -> list[LongShapeDescriptor]:
        return [LongShapeDescriptor(*KINDS[self.kind].infer(*self._inputs, **self.settings))]

    def run_on(self, values: Sequence[Any], **fields: Any) -> list[Any]:
        return [np.asarray(KINDS[self.kind].run(*values, **self.settings))]


def graph_of(values: Sequence[Var]) -> Any:
    for value in values:
        if isinstance(value, Symbol):
            return value.sameDiff
    raise TypeError("expected an SDVariable among the arguments")


def node(kind: str, *inputs: Var, **settings: Any) -> Var:
    graph = graph_of(inputs)
    op = Glue(kind, [graph.lift(value) for value in inputs], settings)
    return graph.addOp(op)[0]


def apply(kind: str, *inputs: Var) -> Var:
    """An element-wise node. Python numbers take the others' dtype, as in NumPy."""
    values = inputs[1:] if kind == "where" else inputs
    typed = [arrays.operand(kind, v).dtype for v in values if type(v) not in (bool, int, float)]
    beside = promote(*typed) if typed else None
    values = tuple(arrays.operand(kind, value, beside) for value in values)
    return node(kind, *inputs[: len(inputs) - len(values)], *values)


def cast(x: Var, dtype: Any) -> Var:
    dtype = checked_dtype("astype", dtype)
    return x if x.dtype == dtype else node("cast", x, dtype=dtype)


def identity(x: Var) -> Var:
    return node("identity", x)


def stop_gradient(x: Var) -> Var:
    """The value of ``x``, treated as a constant by gradients."""
    return node("stop_gradient", x) if isinstance(x, Symbol) else x


def chain(gradient: Var, slope: Var) -> Var:
    """``gradient * slope``, but 0 where the gradient is 0, so that a skipped NaN stays skipped."""
    return apply("chain", gradient, slope)


def power(x: Var, exponent: Var) -> Var:
    """An integer to a negative integer power is 0, as in C, unless it is 1 or -1."""
    if is_float(x.dtype) or is_float(exponent.dtype):
        return x**exponent
    x, exponent = cast(x, INT64), cast(exponent, INT64)
    return np.where((exponent < 0) & (abs(x) != 1), 0, x ** abs(exponent))


def required(x: Var, condition: Var, message: str) -> Var:
    """``x``, but a ``ValueError`` unless ``condition`` holds everywhere: at once, if known."""
    if condition.known is None:
        return node("required", x, condition, message=message)
    _required(None, condition.known, message)
    return x


def _required(x: Any, condition: Any, message: str) -> Any:
    if not condition.all():
        raise ValueError(message)
    return x


def _chain(gradient: Any, slope: Any) -> Any:
    product = np.asarray(gradient * slope)
    np.copyto(product, np.zeros((), product.dtype), where=gradient == 0)
    return product


def _truncated_divide(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def _register(name: str, vjp: Callable[..., Sequence[Var]] | None = None, run: Any = None) -> None:
    run = run or getattr(np, name)

    @functools.cache
    def result_type(*dtypes: DType) -> DType:
        return checked_dtype(name, run(*(np.ones(1, dtype) for dtype in dtypes)).dtype)

    def infer(*inputs: Var) -> tuple[Any, DType]:
        shape = broadcast_shapes(name, [x.shape for x in inputs])
        return shape, result_type(*(x.dtype for x in inputs))

    KINDS[name] = Kind(run, infer, vjp, elementwise=True)


def _slopes(slopes: Callable[..., Sequence[Var]]) -> Callable[..., Sequence[Var]]:
    return lambda g, out, *inputs: [chain(g, slope) for slope in slopes(out, *inputs)]


def _share(g: Var, out: Var, a: Var, b: Var) -> list[Var]:
    each = np.where(a == b, g * 0.5, g)
    return [np.where(x == out, each, 0) for x in (a, b)]


def _power_slopes(out: Var, x: Var, s: Var) -> list[Var]:
    x, s = cast(x, out.dtype), cast(s, out.dtype)
    return [s * x ** np.where((s == 0) & (x == 0), 1, s - 1), out * np.log(np.where(x == 0, 1, x))]


_register("add", lambda g, out, a, b: [g, g])
_register("subtract", lambda g, out, a, b: [g, -g])
_register("negative", lambda g, out, x: [-g])
_register("multiply", _slopes(lambda out, a, b: [b, a]))
_register("chain", _slopes(lambda out, a, b: [b, a]), _chain)
_register("divide", _slopes(lambda out, a, b: [1 / cast(b, out.dtype), -out / b]))
_register("power", _slopes(_power_slopes))
_register("fmod", _slopes(lambda out, a, b: [1, stop_gradient(np.rint((out - a) / b))]))
_register("remainder", KINDS["fmod"].vjp)
_register("absolute", _slopes(lambda out, x: [np.sign(x)]))
_register("exp", _slopes(lambda out, x: [out]))
_register("log", _slopes(lambda out, x: [1 / x]))
_register("sqrt", _slopes(lambda out, x: [0.5 / out]))
_register("tanh", _slopes(lambda out, x: [1 - out * out]))
_register("maximum", _share)
_register("minimum", _share)
_register("where", lambda g, out, test, a, b: [None, np.where(test, g, 0), np.where(test, 0, g)])
_register("identity", lambda g, out, x: [g], lambda x: x)
_register("stop_gradient", None, lambda x: x)
_register("truncated_divide", None, _truncated_divide)
_FLAT = (
    "sign floor ceil rint floor_divide isnan isinf isfinite equal not_equal less less_equal "
    "greater greater_equal logical_and logical_or logical_xor logical_not"
)
for _name in _FLAT.split():
    _register(_name)

KINDS["cast"] = Kind(
    lambda x, dtype: x.astype(dtype),
    lambda x, dtype: (x.shape, dtype),
    lambda g, out, x, dtype: [g],
    True,
)
KINDS["required"] = Kind(_required, lambda x, *_, **__: (x.shape, x.dtype), lambda g, *_, **__: [g])


def _chopped(x: Any, bits: int) -> Any:
    """Floats with so many of their last bits cleared."""
    words = x.astype(x.dtype.newbyteorder("=")).view(f"u{x.itemsize}")
    return np.where(
        np.isnan(x), x, np.asarray(words >> bits << bits).view(x.dtype.newbyteorder("="))
    )


KINDS["chopped"] = Kind(
    _chopped, lambda x, bits: (x.shape, x.dtype), lambda g, out, x, bits: [g], True
)
