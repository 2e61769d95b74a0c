"""Importing frozen TensorFlow graphs. Needs the ``tensorflow`` extra, but not TensorFlow."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from . import importing, ops
from .arrays import Array
from .dtypes import BFLOAT16, DType, is_float
from .importing import UnsupportedOperatorError
from .ops.reduction import SliceOp
from .ops.scans import Scan
from .samediff import SameDiff, glue, views
from .samediff.glue import Var, cast

_protos = importing.require("tensorboard.compat.proto.graph_pb2", "tensorflow")
_text_format = importing.require("google.protobuf.text_format", "tensorflow")
_DecodeError = importing.require("google.protobuf.message", "tensorflow").DecodeError

__all__ = ["UnsupportedOperatorError", "load"]

# TensorFlow's number for each dtype, and the field in which a constant lists its values.
_DTYPES: dict[int, tuple[Any, str]] = {
    1: ("f4", "float_val"),
    2: ("f8", "double_val"),
    3: ("i4", "int_val"),
    4: ("u1", "int_val"),
    5: ("i2", "int_val"),
    6: ("i1", "int_val"),
    9: ("i8", "int64_val"),
    10: ("?", "bool_val"),
    14: (BFLOAT16, "half_val"),
    17: ("u2", "int_val"),
    19: ("f2", "half_val"),
    22: ("u4", "uint32_val"),
    23: ("u8", "uint64_val"),
}


def _dtype(number: int) -> DType:
    if number not in _DTYPES:
        raise ValueError(
            f"TensorFlow's dtype {number} is not supported; only bool, integers and real floats are"
        )
    return np.dtype(_DTYPES[number][0])


def _array(name: str, tensor: Any, budget: importing.Budget) -> Array:
    """A short list of values repeats its last, and an empty one stands for zeros."""
    dtype, shape = _dtype(tensor.dtype), [dim.size for dim in tensor.tensor_shape.dim]
    budget.charge(name, shape, dtype.itemsize)
    if tensor.tensor_content:
        return np.frombuffer(tensor.tensor_content, dtype).reshape(shape)
    field = _DTYPES[tensor.dtype][1]
    listed = list(getattr(tensor, field)) or [0]
    values = np.array(listed, "u2").view(dtype) if field == "half_val" else np.array(listed, dtype)
    if values.size == 1:
        return np.broadcast_to(values[0], shape)
    return np.pad(values, (0, math.prod(shape) - values.size), "edge").reshape(shape)


class _Node(importing.Node):
    def flag(self, name: str) -> bool:
        return name in self.attributes and bool(self.attributes[name].b)

    def number(self, name: str) -> int:
        return int(self.attributes[name].i) if name in self.attributes else 0

    def type(self, name: str, default: Any = "i4") -> DType:
        return _dtype(self.attributes[name].type) if name in self.attributes else np.dtype(default)

    def fields_for(self, op: ops.Op) -> dict[str, Any]:
        x = self.inputs[0]
        if isinstance(op, ops.Range | ops.Linspace):
            return dict(zip(op.operand_names, self.inputs, strict=False), dataType=x.dtype)
        if not isinstance(op, SliceOp):
            raise ValueError(f"{op.label} does not read TensorFlow's {self.operator}")
        fields = {"x": x, **importing.axes_fields(self.inputs[1], True)}
        if isinstance(op, Scan):
            return fields | {"exclusive": self.flag("exclusive"), "reverse": self.flag("reverse")}
        return fields | {"keepDims": self.flag("keep_dims")}


_OPS: dict[str, type[ops.Op]] = {
    cls.tensorflowName(): cls
    for cls in (
        ops.Sum,
        ops.Mean,
        ops.Max,
        ops.Min,
        ops.Prod,
        ops.All,
        ops.Any,
        ops.Norm2,
        ops.ArgMax,
        ops.ArgMin,
        ops.CumSum,
        ops.CumProd,
        ops.Linspace,
        ops.Range,
    )
}
_ELEMENTWISE = {
    "Add": "add",
    "AddV2": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "RealDiv": "divide",
    "FloorDiv": "floor_divide",
    "FloorMod": "remainder",
    "TruncateMod": "fmod",
    "Pow": "power",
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
    "Maximum": "maximum",
    "Minimum": "minimum",
    "Equal": "equal",
    "NotEqual": "not_equal",
    "Less": "less",
    "LessEqual": "less_equal",
    "Greater": "greater",
    "GreaterEqual": "greater_equal",
    "LogicalAnd": "logical_and",
    "LogicalOr": "logical_or",
    "LogicalNot": "logical_not",
    "IsNan": "isnan",
    "IsInf": "isinf",
    "IsFinite": "isfinite",
    "SelectV2": "where",
    "Identity": "identity",
    "StopGradient": "stop_gradient",
}


def _op(node: _Node) -> Var:
    op = _OPS[node.operator]()
    op.initFromTensorFlow(node)
    indices = node.operator.startswith("Arg")
    return cast(
        op.outputVariable(), node.type("output_type", "i8") if indices else node.inputs[0].dtype
    )


def _select(node: _Node) -> Var:
    """The old form: a vector of conditions picks rows."""
    test, yes, no = node.inputs
    if test.shape is not None and len(test.shape) == 1:
        test = views.unsqueeze(test, range(1, yes.ndim))
    return np.where(test, yes, no)


def _strided_slice(node: _Node) -> Var:
    x, begin, end, _ = node.inputs
    key: list[Any] = []
    for index, step in enumerate(node.known(3)):
        masks = {
            name
            for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
            if node.number(f"{name}_mask") >> index & 1
        }
        if masks & {"ellipsis", "new_axis"}:
            key.append(... if "ellipsis" in masks else None)
        elif "shrink_axis" in masks:
            key.append(begin[index])
        else:
            key.append(
                slice(
                    None if "begin" in masks else begin[index],
                    None if "end" in masks else end[index],
                    step,
                )
            )
    return x[tuple(key)]


def _slice(node: _Node) -> Var:
    x, begin, size = node.inputs
    for axis in range(len(views.entries(begin))):
        x = views.sliced(
            x,
            slice(
                begin[axis],
                np.where(size[axis] < 0, views.extent(x, axis), begin[axis] + size[axis]),
            ),
            axis,
        )
    return x


def _matmul(*flags: str) -> Callable[[_Node], Var]:
    return lambda n: views.matmul(
        *(
            views.swap_last(x) if n.flag(flag) else x
            for x, flag in zip(n.inputs, flags, strict=True)
        )
    )


def _gather(node: _Node) -> Var:
    if node.number("batch_dims"):
        raise ValueError("batch_dims is not supported")
    return views.take(node.inputs[0], node.inputs[1], node.known(2))


def _bias_add(node: _Node) -> Var:
    x, bias = node.inputs
    first = "data_format" in node.attributes and node.attributes["data_format"].s == b"NCHW"
    return x + (views.unsqueeze(bias, range(1, x.ndim - 1)) if first else bias)


def _approximately_equal(node: _Node) -> Var:
    """Strictly within the tolerance, unlike ``ScalarEps``."""
    return abs(node.inputs[0] - node.inputs[1]) < (
        node.attributes["tolerance"].f if "tolerance" in node.attributes else 1e-5
    )


def _broadcast_args(node: _Node) -> Var:
    both = functools.reduce(views.broadcast, node.inputs, False)
    return cast(views.shape_of(both), node.inputs[0].dtype)


def _placeholder(node: _Node) -> Var:
    given = node.attributes["shape"].shape if "shape" in node.attributes else None
    shape = None if given is None or given.unknown_rank else [dim.size for dim in given.dim]
    return node.graph.placeHolder(
        node.graph.fresh("input"), _dtype(node.attributes["dtype"].type), shape
    )


_HANDLERS: dict[str, Callable[[_Node], Var]] = {
    **dict.fromkeys(_OPS, _op),
    **dict.fromkeys(_ELEMENTWISE, lambda n: glue.apply(_ELEMENTWISE[n.operator], *n.inputs)),
    "Placeholder": _placeholder,
    "ApproximateEqual": _approximately_equal,
    "AddN": lambda n: functools.reduce(np.add, n.inputs),
    "BiasAdd": _bias_add,
    "Div": lambda n: glue.apply(
        "divide" if is_float(n.inputs[0].dtype) else "truncated_divide", *n.inputs
    ),
    "DivNoNan": lambda n: np.where(n.inputs[1] == 0, 0, n.inputs[0] / n.inputs[1]),
    "Reciprocal": lambda n: 1 / n.inputs[0],
    "Rsqrt": lambda n: 1 / np.sqrt(n.inputs[0]),
    "Square": lambda n: np.square(n.inputs[0]),
    "SquaredDifference": lambda n: np.square(n.inputs[0] - n.inputs[1]),
    "Relu": lambda n: ops.RectifiedLinear(n.inputs[0]).outputVariable(),
    "Relu6": lambda n: ops.Relu6(n.inputs[0]).outputVariable(),
    "ClipByValue": lambda n: np.clip(*n.inputs),
    "Select": _select,
    "Cast": lambda n: cast(n.inputs[0], _dtype(n.attributes["DstT"].type)),
    "Shape": lambda n: cast(views.shape_of(n.inputs[0]), n.type("out_type")),
    "Rank": lambda n: cast(views.extent(views.shape_of(n.inputs[0]), 0), "i4"),
    "Size": lambda n: cast(
        ops.Prod(views.shape_of(n.inputs[0])).outputVariable(), n.type("out_type")
    ),
    "Reshape": lambda n: views.reshape(*n.inputs),
    "Transpose": lambda n: views.transpose(n.inputs[0], n.known(1)),
    "Squeeze": lambda n: views.squeeze(
        n.inputs[0],
        ("squeeze_dims" in n.attributes and list(n.attributes["squeeze_dims"].list.i)) or None,
    ),
    "ExpandDims": lambda n: views.unsqueeze(*n.inputs),
    "BroadcastTo": lambda n: views.broadcast(*n.inputs),
    "BroadcastArgs": _broadcast_args,
    "Fill": lambda n: views.broadcast(n.inputs[1], n.inputs[0]),
    "ZerosLike": lambda n: np.zeros_like(n.inputs[0]),
    "OnesLike": lambda n: np.ones_like(n.inputs[0]),
    "ConcatV2": lambda n: views.concatenate(n.inputs[:-1], n.known(-1)),
    "Pack": lambda n: views.stack(n.inputs, n.number("axis")),
    "StridedSlice": _strided_slice,
    "Slice": _slice,
    "GatherV2": _gather,
    "MatMul": _matmul("transpose_a", "transpose_b"),
    "BatchMatMulV2": _matmul("adj_x", "adj_y"),
}


def _parse(data: bytes) -> Any:
    try:
        graph = _protos.GraphDef.FromString(data)
        if graph.node:
            return graph
    except _DecodeError:
        pass  # it may be text
    try:
        if len(data) > importing.MOST_TEXT_BYTES:
            raise ValueError(
                f"it is not binary, and text is limited to {importing.MOST_TEXT_BYTES:,} bytes"
            )
        return _text_format.Parse(data.decode(), _protos.GraphDef(), allow_unknown_field=True)
    except (_text_format.ParseError, RecursionError, ValueError) as error:
        raise ValueError(
            f"not a frozen TensorFlow GraphDef, or a truncated one: {str(error)[:200]}"
        ) from None


def load(model: Any) -> SameDiff:
    """Import a frozen GraphDef: the message, its bytes, or a binary or text file.

    Variables keep the nodes' names, with or without ``:0``. Raises ``ValueError`` for a damaged
    file, and ``UnsupportedOperatorError`` listing every operator that is missing.
    """
    if isinstance(model, str | os.PathLike):
        model = importing.read_file(model)
    elif hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    if not isinstance(model, bytes):
        raise TypeError(f"load: expected a GraphDef, bytes or a path, got {type(model).__name__}")
    listed = _parse(model).node
    importing.check_node_count(len(listed))
    nodes = {node.name: node for node in listed}
    if not nodes or len(nodes) < len(listed) or not all(node.name and node.op for node in listed):
        raise ValueError(
            "not a frozen TensorFlow GraphDef: it has no nodes, or nodes without names of their own"
        )
    importing.refuse_unsupported({node.op for node in listed} - {*_HANDLERS, "Const", "NoOp"})

    # Control inputs only order side effects, and a frozen graph has none.
    needs = {
        name: [i.removesuffix(":0") for i in node.input if i[:1] != "^"]
        for name, node in nodes.items()
        if node.op != "NoOp"
    }
    graph, budget = SameDiff(), importing.Budget()
    values: dict[str, Var] = {}
    for name in importing.in_order(needs):
        node = nodes[name]
        with importing.blaming(name, node.op):
            if node.op == "Const":
                values[name] = graph.constant(_array(name, dict(node.attr)["value"].tensor, budget))
            else:
                values[name] = _HANDLERS[node.op](
                    _Node(node.op, [values[i] for i in needs[name]], dict(node.attr), graph)
                )
    importing.adopt_names(graph, values)
    read = {name for names in needs.values() for name in names}
    graph.declared_outputs = [
        name
        for name in needs
        if name not in read and nodes[name].op not in ("Const", "Placeholder")
    ]
    return graph
