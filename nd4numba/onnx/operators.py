"""What each standard ONNX operator becomes, from opset 11 on."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from nd4numba import ops
from nd4numba.dtypes import FLOAT32, FLOAT64, INT64, DType, checked_dtype, is_float, promote
from nd4numba.ops.extremes import ArgExtreme
from nd4numba.ops.reduction import Reduction
from nd4numba.ops.scans import Scan
from nd4numba.samediff import glue, importing, views
from nd4numba.samediff.glue import Var, cast

# These classes are both read and written under their standard names.
STANDARD: dict[str, type[ops.Op]] = {
    cls.onnxName(): cls
    for cls in (
        ops.Sum,
        ops.Mean,
        ops.Max,
        ops.Min,
        ops.Prod,
        ops.Norm1,
        ops.Norm2,
        ops.SquaredNorm,
        ops.LogSumExp,
        ops.ArgMax,
        ops.ArgMin,
        ops.CumSum,
        ops.CumProd,
        ops.Range,
    )
}

ELEMENTWISE = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Neg": "negative",
    "Abs": "absolute",
    "Sign": "sign",
    "Exp": "exp",
    "Log": "log",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
    "Floor": "floor",
    "Ceil": "ceil",
    "Round": "rint",
    "Max": "maximum",
    "Min": "minimum",
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "And": "logical_and",
    "Or": "logical_or",
    "Xor": "logical_xor",
    "Not": "logical_not",
    "IsNaN": "isnan",
    "Where": "where",
    "Identity": "identity",
}

_FIRST_WITH_BATCHED_GEMM = 29


def dtype_of(name: str, element: int) -> DType:
    try:
        return checked_dtype(name, helper.tensor_dtype_to_np_dtype(element))
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{name}: ONNX element type {element} is not supported; "
            "only bool, integers and floats of 16 bits or more are"
        ) from error


@dataclasses.dataclass
class Node(importing.Node):
    opset: int

    def listed(self, name: str, index: int) -> Any:
        """What was an attribute in early opsets and is an input in later ones."""
        return self.attributes.get(name, self.input(index))

    def fields_for(self, op: ops.Op) -> dict[str, Any]:
        x, flag = self.inputs[0], self.attributes.get
        if isinstance(op, ops.Range):
            return dict(zip(op.operand_names, self.inputs, strict=True), dataType=x.dtype)
        if isinstance(op, Scan):
            return {
                "x": x,
                "exclusive": bool(flag("exclusive")),
                "reverse": bool(flag("reverse")),
                **importing.axes_fields(self.inputs[1], False),
            }
        if isinstance(op, ArgExtreme):
            return {"x": x, "keepDims": bool(flag("keepdims", 1)), "dimensions": flag("axis", 0)}
        if isinstance(op, ops.LeakyReLU | ops.RectifiedLinear):
            return {"x": x, "scalarValue": flag("alpha", op.default)}
        if not isinstance(op, Reduction):
            raise ValueError(f"{op.caller} does not read ONNX's {self.operator}")
        axes = importing.axes_fields(self.listed("axes", 1), bool(flag("noop_with_empty_axes")))
        return {"x": x, "keepDims": bool(flag("keepdims", 1)), **axes}

    def build(self, cls: type[ops.Op], **fields: Any) -> Var:
        op = cls()
        vars(op).update(fields)
        op.initFromOnnx(self)
        return op.outputVariable()


def _reduce(node: Node) -> Var:
    x, cls = node.inputs[0], STANDARD[node.operator]
    return cast(node.build(cls, **importing.fields_of_result(cls, x.dtype)), x.dtype)


def _arg_extreme(node: Node) -> Var:
    if not node.attributes.get("select_last_index"):
        return node.build(STANDARD[node.operator])
    axis, x = node.attributes.get("axis", 0), node.inputs[0]
    node.inputs = [views.sliced(x, slice(None, None, -1), axis)]
    return views.extent(x, axis) - 1 - node.build(STANDARD[node.operator])


def _is_inf(node: Node) -> Var:
    x = node.inputs[0]
    sides = [
        x == sign * np.inf
        for sign, flag in ((1, "detect_positive"), (-1, "detect_negative"))
        if node.attributes.get(flag, 1)
    ]
    return functools.reduce(np.logical_or, sides, np.zeros_like(x, bool))


def _elementwise(node: Node) -> Var:
    apply = functools.partial(glue.apply, ELEMENTWISE[node.operator])
    return (
        functools.reduce(apply, node.inputs)
        if node.operator in ("Max", "Min")
        else apply(*node.inputs)
    )


def _constant(node: Node) -> Var:
    if len(node.attributes) != 1:
        raise ValueError(f"it must have one value, not {sorted(node.attributes)}")
    ((name, value),) = node.attributes.items()
    array = value if name == "value" else np.asarray(value, INT64 if "int" in name else FLOAT32)
    return node.graph.adopt(node.graph.fresh("constant"), array)


def _shape(node: Node) -> Var:
    x, window = node.inputs[0], slice(node.attributes.get("start"), node.attributes.get("end"))
    if x.shape is not None and None not in x.shape[window]:
        return node.graph.constant(np.array(x.shape[window], INT64))
    return views.shape_of(x)[window]


def _slice(node: Node) -> Var:
    x, starts, ends = node.inputs[:3]
    axes = range(len(views.entries(starts))) if node.input(3) is None else node.known(3)
    steps = [1] * len(axes) if node.input(4) is None else node.known(4)
    if len(set(axes)) < len(axes):
        raise ValueError(f"it names an axis twice in {axes}")
    for index, (axis, step) in enumerate(zip(axes, steps, strict=True)):
        start = views.take(starts, index)
        if step < 0:  # a start before the first element means that element, unlike in Python
            start = np.maximum(start, -views.extent(x, axis))
        x = views.sliced(x, slice(start, views.take(ends, index), step), axis)
    return x


def _flatten(node: Node) -> Var:
    (x,), axis = node.inputs, node.attributes.get("axis", 1)
    if x.shape is not None and abs(axis) > len(x.shape):
        raise ValueError(f"axis {axis} does not fit shape {x.shape}")
    shape = views.shape_of(x)
    return x.reshape([ops.Prod(part).outputVariable() for part in (shape[:axis], shape[axis:])])


def _gemm(node: Node) -> Var:
    dtype, flag = node.inputs[0].dtype, node.attributes.get

    def times(x: Var, factor: float) -> Var:
        return x if factor == 1 else x * (int(factor) if factor.is_integer() else factor)

    a, b = node.inputs[0], importing.matrix(node.inputs[1])
    a = a if node.opset >= _FIRST_WITH_BATCHED_GEMM else importing.matrix(a)
    a = views.swap_last(a) if flag("transA") and a.ndim > 1 else a
    b = b.T if flag("transB") else b
    work = promote(dtype, FLOAT32) if is_float(dtype) else dtype  # so that halves round once
    result = times(cast(a, work) @ cast(b, work), flag("alpha", 1))
    if node.input(2) is not None and flag("beta", 1) != 0:
        term = times(cast(node.inputs[2], work), flag("beta", 1))
        result += importing.broadcast_to(term, views.shape_of(result), "C is larger than A @ B")
    return cast(result, dtype)


def _prelu(node: Node) -> Var:
    x, slope = node.inputs
    slope = importing.broadcast_to(slope, views.shape_of(x), "the slope is larger than X")
    return np.where(x < 0, x * slope, x)


HANDLERS: dict[str, Callable[[Node], Var]] = {
    **dict.fromkeys(STANDARD, _reduce),
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "ArgMax": _arg_extreme,
    "ArgMin": _arg_extreme,
    "ReduceLogSum": lambda n: cast(np.log(n.build(ops.Sum, dataType=FLOAT64)), n.inputs[0].dtype),
    "IsInf": _is_inf,
    "Relu": lambda n: n.build(ops.RectifiedLinear),
    "LeakyRelu": lambda n: n.build(ops.LeakyReLU),
    "PRelu": _prelu,
    "Sum": lambda n: functools.reduce(np.add, n.inputs),
    "Div": lambda n: glue.apply(
        "divide" if is_float(n.inputs[0].dtype) else "truncated_divide", *n.inputs
    ),
    "Mod": lambda n: glue.apply("fmod" if n.attributes.get("fmod") else "remainder", *n.inputs),
    "Pow": lambda n: cast(glue.power(*n.inputs), n.inputs[0].dtype),
    "Reciprocal": lambda n: 1 / n.inputs[0],
    "Clip": lambda n: np.clip(n.inputs[0], n.input(1), n.input(2)),
    "Cast": lambda n: cast(n.inputs[0], dtype_of("to", n.attributes["to"])),
    "CastLike": lambda n: cast(n.inputs[0], n.inputs[1].dtype),
    "Constant": _constant,
    "ConstantOfShape": lambda n: views.broadcast(
        np.reshape(n.attributes.get("value", np.float32(0)), ()), n.inputs[0]
    ),
    "Shape": _shape,
    "Size": lambda n: ops.Prod(views.shape_of(n.inputs[0])).outputVariable(),
    "Reshape": lambda n: views.reshape(n.inputs[0], n.inputs[1], not n.attributes.get("allowzero")),
    "Flatten": _flatten,
    "Transpose": lambda n: views.transpose(n.inputs[0], n.attributes.get("perm")),
    "Squeeze": lambda n: views.squeeze(n.inputs[0], n.listed("axes", 1)),
    "Unsqueeze": lambda n: views.unsqueeze(n.inputs[0], n.listed("axes", 1)),
    "Expand": lambda n: views.broadcast(*n.inputs),
    "Concat": lambda n: views.concatenate(n.inputs, n.attributes["axis"]),
    "Gather": lambda n: views.take(n.inputs[0], n.inputs[1], n.attributes.get("axis", 0)),
    "Slice": _slice,
    "MatMul": lambda n: cast(views.matmul(*n.inputs), n.inputs[0].dtype),
    "Gemm": _gemm,
}
