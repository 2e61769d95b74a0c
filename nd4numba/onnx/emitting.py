"""A graph's ops as standard ONNX nodes, at the pinned opset."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nd4numba import arrays, ops
from nd4numba.core.call import Convention
from nd4numba.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType, is_float, promote
from nd4numba.ops.extremes import ArgExtreme
from nd4numba.ops.scans import Scan
from nd4numba.samediff import glue
from nd4numba.samediff.expansions import expand
from nd4numba.samediff.glue import Glue, Var
from nd4numba.samediff.slices import Recurrence
from nd4numba.samediff.topology import ops_behind
from nd4numba.samediff.views import END

from .operators import ELEMENTWISE, STANDARD

OPSET = 18
_NAMES = {kind: name for name, kind in ELEMENTWISE.items()} | {
    "divide": "Div",
    "truncated_divide": "Div",
    "power": "Pow",
    "matmul": "MatMul",
}
_EXACT = (ops.Sum, ops.Prod, ops.Max, ops.Min, ops.CumSum, ops.CumProd)


def element_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def _computed_in(dtype: DType) -> DType:
    """Runtimes have kernels for few dtypes, and these three are always among them."""
    return INT64 if not is_float(dtype) else FLOAT64 if dtype == FLOAT64 else FLOAT32


def is_standard(op: Any) -> bool:
    """Whether one standard operator does exactly what ``op`` does."""
    if isinstance(op, ops.Range):
        return op.outputVariable().dtype == INT64 and not any(
            is_float(np.dtype(getattr(value, "dtype", type(value)))) for value in op.extraArgs or ()
        )
    if type(op) not in STANDARD.values() or isinstance(op, ops.CumProd):
        return False
    options = (op.where, op.weights, op.initial, op.fill)
    exact = type(op) in _EXACT
    if (
        op.skipna
        or any(option is not None for option in options)
        or op.x.dtype not in (FLOAT32, FLOAT64, *[INT64] * exact)
    ):
        return False
    same_type = op.outputVariable().dtype == op.x.dtype
    if isinstance(op, ArgExtreme | Scan):
        one_axis = len(op.dimensions or ()) == 1 and op.axesInput is None and not op.isEmptyReduce
        return one_axis and (same_type or isinstance(op, ArgExtreme))
    return same_type and (exact or not op.isEmptyReduce)


class Emitter:
    """Writes nodes for a function's body. What has no standard operator is expanded in place."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.names: dict[Var, str] = {}
        self._numbers = itertools.count()

    def fresh(self) -> str:
        return f"nd4_{next(self._numbers)}"

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [self.fresh()], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value: Any, dtype: DType = INT64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value, dtype)))

    def cast(self, name: str, source: DType, target: DType) -> str:
        return name if source == target else self.add("Cast", name, to=element_type(target))

    def read(self, variable: Var, dtype: DType | None = None) -> str:
        if variable not in self.names:
            self.names[variable] = self.constant(
                variable.array if variable.known is None else variable.known, variable.dtype
            )
        return (
            self.names[variable]
            if dtype is None
            else self.cast(self.names[variable], variable.dtype, dtype)
        )

    def is_leaf(self, variable: Var) -> bool:
        return variable in self.names or (
            variable.known is not None and isinstance(variable.op, Glue)
        )

    def emit(self, outputs: Iterable[Var]) -> None:
        for op in ops_behind(outputs, self.is_leaf):
            if isinstance(op, Glue):
                names: Sequence[str] = [self.glue(op)]
            else:
                names = [self.standard(op)] if is_standard(op) else self.other(op)
            self.names.update(zip(op.outputVariables(), names, strict=True))

    def other(self, op: Any) -> Sequence[str]:
        if (
            isinstance(op, ops.CumProd | Recurrence)
            and op.dimensions == (0,)
            and op.convention is Convention.ND4J
            and op.where is None
            and op.x.dtype in (FLOAT64, INT64)
        ):
            return [self.recurrence(op)]
        return self.expanded(op.detached(), [output.dtype for output in op.outputVariables()])

    def expanded(self, op: Any, dtypes: Sequence[DType]) -> Sequence[str]:
        outputs = list(map(glue.cast, expand(op), dtypes))
        self.emit(outputs)
        return list(map(self.read, outputs))

    def standard(self, op: Any) -> str:
        name = op.onnxName()
        if isinstance(op, ops.Range):
            return self.add(
                name,
                *(
                    self.read(op.sameDiff.lift(v), INT64)
                    if isinstance(v, arrays.Symbol)
                    else self.constant(v)
                    for v in op.extraArgs or ()
                ),
            )
        x = self.read(op.x)
        if isinstance(op, ArgExtreme):
            return self.add(name, x, axis=(op.dimensions or ())[0], keepdims=int(op.keepDims))
        if isinstance(op, Scan):
            return self.add(
                name,
                x,
                self.constant((op.dimensions or ())[0]),
                exclusive=int(op.exclusive),
                reverse=int(op.reverse),
            )
        axes = []
        if op.axesInput is not None:
            axes = [self.add("Reshape", self.read(op.axesInput, INT64), self.constant([-1]))]
        elif op.dimensions and not op.isEmptyReduce:
            axes = [self.constant(op.dimensions)]
        return self.add(
            name, x, *axes, keepdims=int(op.keepDims), noop_with_empty_axes=int(op.isEmptyReduce)
        )

    def recurrence(self, op: Any) -> str:
        """The pinned opset has no running product, so loop along axis 0."""
        dtype, direction = op.x.dtype, int(op.reverse)
        inputs = [self.padded(self.read(x), dtype, op.reverse) for x in op.args()]
        before, after, shown, product, *items = (self.fresh() for _ in range(4 + len(inputs)))
        steps = [
            helper.make_node("Mul", [before, items[0]], [product]),
            helper.make_node("Add" if items[1:] else "Identity", [product, *items[1:]], [after]),
            helper.make_node("Identity", [before if op.exclusive else after], [shown]),
        ]
        given, made = (
            [helper.make_tensor_value_info(name, element_type(dtype), None) for name in names]
            for names in ([before, *items], [after, shown])
        )
        start = self.add(
            "Expand",
            self.constant(isinstance(op, ops.CumProd), dtype),
            self.add("Shape", inputs[0], start=1),
        )
        self.nodes.append(
            helper.make_node(
                "Scan",
                [start, *inputs],
                [self.fresh(), self.fresh()],
                body=helper.make_graph(steps, "step", given, made),
                num_scan_inputs=len(inputs),
                scan_input_directions=[direction] * len(inputs),
                scan_output_directions=[direction],
            )
        )
        bounds = (1, END) if op.reverse else (0, -1)
        return self.add("Slice", self.nodes[-1].output[1], *(self.constant([n]) for n in bounds))

    def padded(self, name: str, dtype: DType, in_front: bool) -> str:
        """With one more row, for the end of a scan: onnxruntime cannot scan none."""
        shape = self.add("Concat", self.constant([1]), self.add("Shape", name, start=1), axis=0)
        row = self.add("Expand", self.constant(1, dtype), shape)
        return self.add("Concat", *((row, name) if in_front else (name, row)), axis=0)

    def glue(self, op: Glue) -> str:
        inputs, out = op.args(), op.outputVariable()
        if op.kind in _VIEWS:
            return _VIEWS[op.kind](self, out, *inputs, **op.settings)
        if op.kind not in _NAMES and op.kind not in _COMPOSED:
            raise ValueError(
                f"{out.name!r} cannot be saved: ONNX has nothing for {op.kind}, which gradients "
                "of indexing and of unknown shapes use"
            )
        tests = [self.read(inputs.pop(0), BOOL)] if op.kind == "where" else []
        work = _computed_in(promote(*(x.dtype for x in inputs), out.dtype))
        if op.kind.startswith("logical"):
            work = BOOL
        elif work == INT64 and op.kind in ("isnan", "isinf", "isfinite", "floor", "ceil"):
            work = FLOAT64
        names = [*tests, *(self.read(x, work) for x in inputs)]
        result = (
            _COMPOSED[op.kind](self, work, *names)
            if op.kind in _COMPOSED
            else self.add(_NAMES[op.kind], *names)
        )
        is_test = op.kind.startswith(("is", "less", "greater", "logical")) or op.kind.endswith(
            "equal"
        )
        return result if is_test else self.cast(result, work, out.dtype)


def _fmod(e: Emitter, work: DType, a: str, b: str) -> str:
    if is_float(work):
        return e.add("Mod", a, b, fmod=1)
    return e.add("Sub", a, e.add("Mul", e.add("Div", a, b), b))


def _remainder(e: Emitter, work: DType, a: str, b: str) -> str:
    rest = _fmod(e, work, a, b)
    opposite = e.add(
        "Less", e.add("Mul", e.add("Sign", rest), e.add("Sign", b)), e.constant(0, work)
    )
    return e.add("Where", opposite, e.add("Add", rest, b), rest)


def _floor_divide(e: Emitter, work: DType, a: str, b: str) -> str:
    quotient = e.add("Div", e.add("Sub", a, _remainder(e, work, a, b)), b)
    return e.add("Round", quotient) if is_float(work) else quotient


def _chain(e: Emitter, work: DType, g: str, slope: str) -> str:
    return e.add("Where", e.add("Equal", g, e.constant(0, work)), g, e.add("Mul", g, slope))


_COMPOSED: dict[str, Callable[..., str]] = {
    "not_equal": lambda e, work, a, b: e.add("Not", e.add("Equal", a, b)),
    "isinf": lambda e, work, x: e.add("IsInf", x),
    "isfinite": lambda e, work, x: e.add("Less", e.add("Abs", x), e.constant(np.inf, work)),
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "chain": _chain,
}


def _vector(e: Emitter, x: Var) -> str:
    name = e.read(x, INT64)
    return (
        name
        if x.shape is not None and len(x.shape) == 1
        else e.add("Reshape", name, e.constant([-1]))
    )


def _squeezing(operator: str) -> Callable[..., str]:
    def write(e: Emitter, out: Var, x: Var, *axes: Var) -> str:
        if axes and axes[0].shape == (0,):
            return e.add("Identity", e.read(x))
        return e.add(operator, e.read(x), *(_vector(e, given) for given in axes))

    return write


def _slice(e: Emitter, out: Var, x: Var, start: Var, stop: Var, step: int, axis: int) -> str:
    first, last = _vector(e, start), _vector(e, stop)
    if step < 0 and (start.known is None or start.known.item() < -1):
        # From before the first element Python takes nothing, where ONNX takes that element.
        extent = e.add("Gather", e.add("Shape", e.read(x)), e.constant([axis]))
        last = e.add("Where", e.add("Less", first, e.add("Neg", extent)), e.constant([0]), last)
    return e.add("Slice", e.read(x), first, last, e.constant([axis]), e.constant([step]))


_VIEWS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(("identity", "stop_gradient"), lambda e, out, x: e.add("Identity", e.read(x))),
    "cast": lambda e, out, x, dtype: e.read(x, dtype),
    "shape": lambda e, out, x: e.add("Shape", e.read(x)),
    "reshape": lambda e, out, x, shape, zero_copies: e.add(
        "Reshape", e.read(x), _vector(e, shape), allowzero=int(not zero_copies)
    ),
    "shaped_as": lambda e, out, x, like: e.add(
        "Reshape", e.read(x), e.add("Shape", e.read(like)), allowzero=1
    ),
    "transpose": lambda e, out, x, axes: e.add(
        "Transpose", e.read(x), **({"perm": axes} if axes else {})
    ),
    "squeeze": _squeezing("Squeeze"),
    "unsqueeze": _squeezing("Unsqueeze"),
    "broadcast": lambda e, out, x, shape: e.add("Expand", e.read(x), _vector(e, shape)),
    "concatenate": lambda e, out, *parts, axis: e.add(
        "Concat", *(e.read(part, out.dtype) for part in parts), axis=axis
    ),
    "slice": _slice,
    "required": lambda e, out, x, condition, message: e.add("Identity", e.read(x)),
    "take": lambda e, out, x, indices, axis: e.add(
        "Gather", e.read(x), e.read(indices, INT64), axis=axis
    ),
}
