"""Checking a model's names, operators and size, before anything of it is built."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import onnx

from nd4numba.samediff import importing

from . import description
from .operators import HANDLERS, dtype_of

_OLDEST_OPSET = 11
_MOST_AXES = 64

# The most variables that an operator adds to a graph, beside one for each of its inputs.
_USUAL_NODES = 2
_NODES = {
    **dict.fromkeys(("ArgMax", "ArgMin", "Flatten", "Gemm", "Pow"), 24),
    **dict.fromkeys(("IsInf", "PRelu"), 12),
    **dict.fromkeys(("ConstantOfShape", "ReduceLogSum", "Shape"), 4),
}
_NODES_PER_SLICED_AXIS = 16


def _is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


@dataclasses.dataclass
class Cost:
    """Of a graph or a function, with the functions that it calls expanded."""

    nodes: int = 0
    bytes: int = 0
    depth: int = 0
    # How often each of a function's attributes becomes a constant.
    uses: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


def _tensor_bytes(tensor: onnx.TensorProto) -> int:
    itemsize = dtype_of(tensor.name, tensor.data_type).itemsize
    return importing.constant_bytes(tensor.name, tensor.dims, itemsize)


def _attribute_bytes(attribute: onnx.AttributeProto) -> int:
    if attribute.HasField("t"):
        return _tensor_bytes(attribute.t)
    return 8 * len(attribute.ints) + 4 * len(attribute.floats) + len(attribute.s)


def _literal_sizes(nodes: Iterable[onnx.NodeProto]) -> Iterator[tuple[str, int]]:
    for node in nodes:
        for attribute in node.attribute if node.op_type == "Constant" and node.output else ():
            if not attribute.ref_attr_name:
                yield node.output[0], len(attribute.ints) or math.prod(attribute.t.dims)


def _check_names(names: Iterable[Any]) -> None:
    """Protobuf hands back as bytes a string that it cannot decode."""
    for name in names:
        if isinstance(name, bytes):
            raise ValueError(f"the model is damaged: the name {name!r} is not UTF-8")


class Survey:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.version = {o.domain: o.version for o in model.opset_import}.get(description.DOMAIN, 0)
        self.opset = max(
            (o.version for o in model.opset_import if _is_standard(o.domain)), default=0
        )

    def is_ours(self, node: onnx.NodeProto) -> bool:
        """A later version of our domain is read like anyone's functions, by their bodies."""
        return (
            node.domain == description.DOMAIN
            and self.version <= description.VERSION
            and any(attribute.name == description.ATTRIBUTE for attribute in node.attribute)
        )

    def called(self, node: onnx.NodeProto) -> Any:
        key = (node.domain, node.op_type, node.overload)
        return key if key in self.functions and not self.is_ours(node) else None

    def check(self) -> Cost:
        graph = self.model.graph
        if not graph.output or not self.model.opset_import:
            raise ValueError("not an ONNX model, or a truncated one: it has no outputs or no opset")
        if graph.sparse_initializer:
            raise ValueError("the model has a sparse_initializer, which is not supported")
        _check_names(value.name for value in (*graph.input, *graph.output, *graph.initializer))
        bodies, calls = self._reached()
        costs: dict[Any, Cost] = {}
        for key in importing.in_order(calls, lambda key: key[1]):
            tensors = () if key else graph.initializer
            cost = Cost(len(tensors), sum(map(_tensor_bytes, tensors)))
            sizes = {tensor.name: math.prod(tensor.dims) for tensor in tensors}
            sizes.update(_literal_sizes(bodies[key]))
            for node in bodies[key]:
                self._add(cost, node, costs, sizes)
            importing.check_constant_bytes(cost.bytes)
            costs[key] = cost
        importing.refuse_unsupported(
            node.op_type if _is_standard(node.domain) else f"{node.domain}.{node.op_type}"
            for body in bodies.values()
            for node in body
            if not self._is_supported(node)
        )
        return costs[()]

    def _is_supported(self, node: onnx.NodeProto) -> bool:
        standard = _is_standard(node.domain) and node.op_type in HANDLERS
        return standard or self.is_ours(node) or bool(self.called(node))

    def _reached(self) -> tuple[dict[Any, Sequence[onnx.NodeProto]], dict[Any, set[Any]]]:
        """The nodes of the graph, whose key is ``()``, and of each function that it leads to;
        and what each of those calls."""
        bodies: dict[Any, Any] = {(): self.model.graph.node}
        pending: list[Any] = [()]
        calls: dict[Any, set[Any]] = {}
        while pending:
            key = pending.pop()
            importing.check_node_count(_USUAL_NODES * len(bodies[key]))
            for opset in (self.functions[key] if key else self.model).opset_import:
                if _is_standard(opset.domain) and opset.version < _OLDEST_OPSET:
                    raise ValueError(
                        f"opset {opset.version} is too old; convert the model to {_OLDEST_OPSET} "
                        "or later with onnx.version_converter"
                    )
            calls[key] = set(map(self.called, bodies[key])) - {None}
            for callee in calls[key] - bodies.keys():
                bodies[callee] = self.functions[callee].node
                pending.append(callee)
        return bodies, calls

    def _add(
        self, cost: Cost, node: onnx.NodeProto, costs: Mapping[Any, Cost], sizes: Mapping[str, int]
    ) -> None:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        _check_names([node.name, node.op_type, node.domain, *node.input, *node.output, *attributes])
        cost.nodes += _NODES.get(node.op_type, _USUAL_NODES) + len(node.input) + len(attributes)
        uses: Mapping[str, int] = dict.fromkeys(attributes, 1)
        if key := self.called(node):
            callee, function = costs[key], self.functions[key]
            cost.nodes += callee.nodes + len(function.input) + len(function.output)
            cost.bytes += callee.bytes
            cost.depth = max(cost.depth, callee.depth + 1)
            attributes = {a.name: a for a in function.attribute_proto} | attributes
            uses = callee.uses
        elif node.op_type == "Slice":
            counts = (sizes.get(name, _MOST_AXES) for name in node.input[1:])
            cost.nodes += _NODES_PER_SLICED_AXIS * min(counts, default=0)
        for name, attribute in attributes.items():
            if attribute.ref_attr_name:
                cost.uses[attribute.ref_attr_name] += uses[name]
            else:
                cost.bytes += _attribute_bytes(attribute) * max(uses[name], 1)
        importing.check_node_count(cost.nodes)
        if cost.depth > importing.MOST_NESTING:
            raise ValueError(
                f"the functions are nested deeper than the limit of {importing.MOST_NESTING}"
            )
