"""Importing frozen TensorFlow graphs. Needs the ``tensorflow`` extra, but not TensorFlow."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from . import ops
from .arrays import Array
from .dtypes import BFLOAT16, DType, is_float
from .ops.extremes import ArgExtreme
from .ops.reduction import SliceOp
from .ops.scans import Scan
from .parameters import described
from .samediff import SameDiff, glue, importing, views
from .samediff.glue import Var, cast
from .samediff.importing import UnsupportedOperatorError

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


def _size(name: str, tensor: Any) -> int:
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    return importing.constant_bytes(name, shape, _dtype(tensor.dtype).itemsize)


def _array(tensor: Any) -> Array:
    """A short list of values repeats its last, and an empty one stands for zeros."""
    dtype, shape = _dtype(tensor.dtype), [dim.size for dim in tensor.tensor_shape.dim]
    if tensor.tensor_content:
        return np.frombuffer(tensor.tensor_content, dtype).reshape(shape)
    field = _DTYPES[tensor.dtype][1]
    listed = list(getattr(tensor, field)) or [0]
    values = np.array(listed, "u2").view(dtype) if field == "half_val" else np.array(listed, dtype)
    if values.size == 1:
        return np.broadcast_to(values[0], shape)
    return np.pad(values, (0, math.prod(shape) - values.size), "edge").reshape(shape)


@dataclasses.dataclass
class _Node(importing.Node):
    producer: int = 0  # the version of the format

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
            raise ValueError(f"{op.caller} does not read TensorFlow's {self.operator}")
        fields = {"x": x, **importing.axes_fields(self.inputs[1], True)}
        if isinstance(op, Scan):
            return fields | {"exclusive": self.flag("exclusive"), "reverse": self.flag("reverse")}
        if isinstance(op, ArgExtreme) and is_float(x.dtype):  # NaN is passed over
            fields |= {"skipna": True, "fill": 0}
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
    "Maximum": "maximum",
    "Minimum": "minimum",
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
    op, indices = _OPS[node.operator](), node.operator.startswith("Arg")
    vars(op).update(importing.fields_of_result(type(op), node.inputs[0].dtype))
    op.initFromTensorFlow(node)
    return cast(
        op.outputVariable(), node.type("output_type", "i8") if indices else node.inputs[0].dtype
    )


def _range(node: _Node) -> Var:
    """The length is worked out in the dtype of the ends."""
    start, limit, delta = node.inputs
    forward = np.where(delta > 0, start <= limit, start >= limit)
    node.inputs[0] = start = glue.required(start, forward, "delta leads away from the limit")
    if not is_float(start.dtype):
        return _op(node)
    delta = glue.required(delta, delta != 0, "delta must not be 0")
    length = cast(np.ceil((limit - start) / delta), "i8")
    return ops.Linspace(start, None, length, step=delta, dataType=start.dtype).outputVariable()


def _divide(a: Var, b: Var) -> Var:
    return glue.apply("divide" if is_float(a.dtype) else "truncated_divide", a, b)


def _rounding(kind: str) -> Callable[[_Node], Var]:
    return lambda n: glue.apply(kind if is_float(n.inputs[0].dtype) else "identity", *n.inputs)


def _equality(kind: str) -> Callable[[_Node], Var]:
    def compare(node: _Node) -> Var:
        try:
            return glue.apply(kind, *node.inputs)
        except ValueError:
            if "incompatible_shape_error" not in node.attributes or node.flag(
                "incompatible_shape_error"
            ):
                raise
            return node.graph.constant(kind == "not_equal")

    return compare


def _cast(node: _Node) -> Var:
    (x,), dtype = node.inputs, _dtype(node.attributes["DstT"].type)
    if node.flag("Truncate") and is_float(x.dtype) and is_float(dtype):
        lost = ml_dtypes.finfo(x.dtype).nmant - ml_dtypes.finfo(dtype).nmant
        x = glue.node("chopped", x, bits=lost) if lost > 0 else x
    return cast(x, dtype)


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
    shape = views.shape_of(x)
    end = np.where(size == -1, shape, begin + size)
    inside = (begin >= 0) & (begin <= end) & (end <= shape)
    x = glue.required(x, inside, "begin and size reach outside the input")
    for axis in range(len(views.entries(begin))):
        x = views.sliced(x, slice(begin[axis], end[axis]), axis)
    return x


def _matmul(*flags: str) -> Callable[[_Node], Var]:
    def multiply(node: _Node) -> Var:
        given = map(importing.matrix, node.inputs) if node.operator == "MatMul" else node.inputs
        a, b = (
            views.swap_last(x) if node.flag(f) else x for x, f in zip(given, flags, strict=True)
        )
        if any(x.shape is not None and len(x.shape) < 2 for x in (a, b)):
            raise ValueError(f"it takes matrices, not shapes {a.shape} and {b.shape}")
        return cast(a @ b, a.dtype)

    return multiply


def _gather(node: _Node) -> Var:
    if node.number("batch_dims"):
        raise ValueError("batch_dims is not supported")
    indices = glue.required(node.inputs[1], node.inputs[1] >= 0, "an index is negative")
    return views.take(node.inputs[0], indices, node.known(2))


def _bias_add(node: _Node) -> Var:
    x, bias = node.inputs
    layout = node.attributes["data_format"].s if "data_format" in node.attributes else b"NHWC"
    if layout not in (b"NHWC", b"NCHW"):
        raise ValueError(f"data_format {layout!r} is not supported")
    return x + (views.unsqueeze(bias, range(1, x.ndim - 1)) if layout == b"NCHW" else bias)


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
    if shape == [] and node.producer < _FIRST_WITH_SCALAR_PLACEHOLDERS:
        shape = None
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
    **dict.fromkeys(("Div", "RealDiv"), lambda n: _divide(*n.inputs)),
    "FloorDiv": lambda n: (
        np.floor(_divide(*n.inputs)) if is_float(n.inputs[0].dtype) else np.floor_divide(*n.inputs)
    ),
    "Floor": _rounding("floor"),
    "Ceil": _rounding("ceil"),
    "Round": _rounding("rint"),
    "Equal": _equality("equal"),
    "NotEqual": _equality("not_equal"),
    "Range": _range,
    "DivNoNan": lambda n: np.where(n.inputs[1] == 0, 0, n.inputs[0] / n.inputs[1]),
    "Reciprocal": lambda n: cast(1 / n.inputs[0], n.inputs[0].dtype),
    "Rsqrt": lambda n: 1 / np.sqrt(n.inputs[0]),
    "Square": lambda n: np.square(n.inputs[0]),
    "SquaredDifference": lambda n: np.square(n.inputs[0] - n.inputs[1]),
    "Relu": lambda n: ops.RectifiedLinear(n.inputs[0]).outputVariable(),
    "Relu6": lambda n: ops.Relu6(n.inputs[0]).outputVariable(),
    "ClipByValue": lambda n: np.maximum(np.minimum(n.inputs[0], n.inputs[2]), n.inputs[1]),
    "Select": _select,
    "Cast": _cast,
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
    "BroadcastTo": lambda n: importing.broadcast_to(
        n.inputs[0], n.inputs[1], "the input is larger than the shape"
    ),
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


_FIRST_WITH_SCALAR_PLACEHOLDERS = 22  # before it, an empty shape meant any shape

# What each op type honours, apart from dtypes. The grad_ flags only tell a compiler about rounding.
_ATTRIBUTES = {
    **dict.fromkeys(
        ("Sum", "Mean", "Max", "Min", "Prod", "All", "Any", "EuclideanNorm"), "keep_dims"
    ),
    **dict.fromkeys(("Cumsum", "Cumprod"), "exclusive reverse"),
    **dict.fromkeys(("Equal", "NotEqual"), "incompatible_shape_error"),
    **dict.fromkeys(("AddN", "ConcatV2"), "N"),
    "ApproximateEqual": "tolerance",
    "BatchMatMulV2": "adj_x adj_y grad_x grad_y",
    "BiasAdd": "data_format",
    "Cast": "Truncate",
    "Const": "value",
    "GatherV2": "batch_dims",
    "MatMul": "transpose_a transpose_b grad_a grad_b",
    "Pack": "N axis",
    "Placeholder": "shape",
    "Squeeze": "squeeze_dims",
    "StridedSlice": "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
}


def _check_attributes(node: Any) -> None:
    """A name that starts with ``_`` is a note for TensorFlow's runtime."""
    given = (name for name, a in node.attr.items() if name[:1] != "_" and not a.HasField("type"))
    importing.refuse_attributes(given, _ATTRIBUTES.get(node.op, "").split())


def _check_size(nodes: Any) -> None:
    """An op type of any number of inputs builds a node or two for each."""
    importing.check_node_count(len(nodes))
    importing.check_node_count(sum(1 + 2 * len(node.input) for node in nodes))
    size = 0
    for node in nodes:
        if node.op == "Const":
            with importing.blaming(node.name, node.op):
                size += _size(node.name, dict(node.attr)["value"].tensor)
    importing.check_constant_bytes(size)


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
        return _text_format.Parse(
            data.decode("utf-8-sig"), _protos.GraphDef(), allow_unknown_field=True
        )
    except (_text_format.ParseError, RecursionError, ValueError) as error:
        raise ValueError(
            f"not a frozen TensorFlow GraphDef, or a truncated one: {str(error)[:200]}"
        ) from None


@described(model="A ``GraphDef``, its bytes, or the path of a binary or text file.")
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
    parsed = _parse(model)
    listed, producer = parsed.node, parsed.versions.producer
    _check_size(listed)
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
    graph = SameDiff()
    values: dict[str, Var] = {}
    for name in importing.in_order(needs):
        node = nodes[name]
        with importing.blaming(name, node.op):
            _check_attributes(node)
            if node.op == "Const":
                values[name] = graph.adopt(
                    graph.fresh("constant"), _array(node.attr["value"].tensor)
                )
            else:
                values[name] = _HANDLERS[node.op](
                    _Node(
                        node.op, [values[i] for i in needs[name]], dict(node.attr), graph, producer
                    )
                )
        importing.check_node_count(graph.size())
    importing.adopt_names(graph, values)
    read = {name for names in needs.values() for name in names}
    graph.declared_outputs = [
        name
        for name in needs
        if name not in read and nodes[name].op not in ("Const", "Placeholder")
    ]
    return graph
