"""What each standard ONNX operator becomes, from opset 11 on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from nd4numba import importing, ops
from nd4numba.dtypes import FLOAT32, FLOAT64, INT64, DType, checked_dtype, is_float
from nd4numba.ops.extremes import ArgExtreme
from nd4numba.ops.reduction import Reduction
from nd4numba.ops.scans import Scan
from nd4numba.samediff import glue, views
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


def dtype_of(name: str, element: int) -> DType:
    try:
        return checked_dtype(name, helper.tensor_dtype_to_np_dtype(element))
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{name}: ONNX element type {element} is not supported; "
            "only bool, integers and floats of 16 bits or more are"
        ) from error


class Node(importing.Node):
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
            raise ValueError(f"{op.label} does not read ONNX's {self.operator}")
        axes = importing.axes_fields(self.listed("axes", 1), bool(flag("noop_with_empty_axes")))
        return {"x": x, "keepDims": bool(flag("keepdims", 1)), **axes}

    def build(self, cls: type[ops.Op], **fields: Any) -> Var:
        op = cls()
        vars(op).update(fields)
        op.initFromOnnx(self)
        return op.outputVariable()


def _reduce(node: Node) -> Var:
    x, cls = node.inputs[0], STANDARD[node.operator]
    if not is_float(x.dtype) and cls is ops.Norm1:
        cls = ops.ASum
    return cast(node.build(cls), x.dtype)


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
    ((name, value),) = node.attributes.items()
    return node.graph.constant(
        value if name == "value" else np.array(value, INT64 if "int" in name else FLOAT32)
    )


def _shape(node: Node) -> Var:
    x, window = node.inputs[0], slice(node.attributes.get("start"), node.attributes.get("end"))
    if x.shape is not None and None not in x.shape[window]:
        return node.graph.constant(np.array(x.shape[window], INT64))
    return views.shape_of(x)[window]


def _slice(node: Node) -> Var:
    x, starts, ends = node.inputs[:3]
    axes = range(len(views.entries(starts))) if node.input(3) is None else node.known(3)
    steps = [1] * len(axes) if node.input(4) is None else node.known(4)
    for index, (axis, step) in enumerate(zip(axes, steps, strict=True)):
        x = views.sliced(x, slice(starts[index], ends[index], step), axis)
    return x


def _flatten(node: Node) -> Var:
    shape, axis = views.shape_of(node.inputs[0]), node.attributes.get("axis", 1)
    return node.inputs[0].reshape(
        [ops.Prod(part).outputVariable() for part in (shape[:axis], shape[axis:])]
    )


def _gemm(node: Node) -> Var:
    a, b = (
        views.swap_last(x) if node.attributes.get(flag) else x
        for x, flag in zip(node.inputs, ("transA", "transB"), strict=False)
    )
    product = a @ b * node.attributes.get("alpha", 1)
    return (
        product
        if node.input(2) is None
        else product + node.inputs[2] * node.attributes.get("beta", 1)
    )


HANDLERS: dict[str, Callable[[Node], Var]] = {
    **dict.fromkeys(STANDARD, _reduce),
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "ArgMax": _arg_extreme,
    "ArgMin": _arg_extreme,
    "ReduceLogSum": lambda n: cast(np.log(n.build(ops.Sum, dataType=FLOAT64)), n.inputs[0].dtype),
    "IsInf": _is_inf,
    "Relu": lambda n: n.build(ops.RectifiedLinear),
    "LeakyRelu": lambda n: n.build(ops.LeakyReLU),
    "PRelu": lambda n: np.where(n.inputs[0] < 0, n.inputs[0] * n.inputs[1], n.inputs[0]),
    "Sum": lambda n: functools.reduce(np.add, n.inputs),
    "Div": lambda n: glue.apply(
        "divide" if is_float(n.inputs[0].dtype) else "truncated_divide", *n.inputs
    ),
    "Mod": lambda n: glue.apply("fmod" if n.attributes.get("fmod") else "remainder", *n.inputs),
    "Pow": lambda n: cast(np.power(*n.inputs), n.inputs[0].dtype),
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
    "MatMul": lambda n: views.matmul(*n.inputs),
    "Gemm": _gemm,
}
