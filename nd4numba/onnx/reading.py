"""Reading an ONNX model as a graph. A file is data: nothing in it is run as code."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from nd4numba import importing
from nd4numba.arrays import Array
from nd4numba.dtypes import is_float
from nd4numba.samediff import SameDiff
from nd4numba.samediff.glue import Var

from . import description
from .operators import HANDLERS, Node, dtype_of

_OLDEST_OPSET = 11
_STANDARD_DOMAINS = ("", "ai.onnx")


def load(model: onnx.ModelProto | bytes | str | os.PathLike[str]) -> SameDiff:
    """Import a model, its bytes or its file. Variables keep the model's names.

    Floating initializers become variables, so that they can be trained. Raises ``ValueError``
    for a damaged file, and ``UnsupportedOperatorError`` listing every operator that is missing.
    """
    folder = None
    if isinstance(model, str | os.PathLike):
        folder, model = Path(model).absolute().parent.resolve(), importing.read_file(model)
    if isinstance(model, bytes):
        try:
            model = onnx.ModelProto.FromString(model)
        except DecodeError as error:
            raise ValueError(f"not an ONNX model, or a truncated one: {error}") from error
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"load: expected a ModelProto, bytes or a path, got {type(model).__name__}")
    return _Reader(model, folder).read()


class _Reader:
    def __init__(self, model: onnx.ModelProto, folder: Path | None) -> None:
        self.model, self.folder = model, folder
        self.graph, self.budget = SameDiff(), importing.Budget()
        self.opsets = {
            "" if o.domain in _STANDARD_DOMAINS else o.domain: o.version for o in model.opset_import
        }
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def read(self) -> SameDiff:
        body = self.model.graph
        if not body.output or not self.opsets:
            raise ValueError("not an ONNX model, or a truncated one: it has no outputs or no opset")
        if self.opsets.get("", _OLDEST_OPSET) < _OLDEST_OPSET:
            raise ValueError(
                f"opset {self.opsets['']} is too old; convert the model to {_OLDEST_OPSET} or "
                "later with onnx.version_converter"
            )
        self.survey()
        values: dict[str, Var] = {}
        for tensor in body.initializer:
            array = self.array(tensor)
            values[tensor.name] = (
                self.graph.var if is_float(array.dtype) else self.graph.constant
            )(tensor.name, array)
        for given in body.input:
            if given.name not in values:
                kind = given.type.tensor_type
                shape = [d.dim_value if d.HasField("dim_value") else None for d in kind.shape.dim]
                values[given.name] = self.graph.placeHolder(
                    given.name,
                    dtype_of(given.name, kind.elem_type),
                    shape if kind.HasField("shape") else None,
                )
        self.add_nodes(body.node, values, {})
        self.graph.declared_outputs = [output.name for output in body.output]
        if missing := set(self.graph.declared_outputs) - values.keys():
            raise ValueError(f"nothing in the model produces its output(s) {sorted(missing)}")
        importing.adopt_names(self.graph, values)
        return self.graph

    def is_ours(self, node: onnx.NodeProto) -> bool:
        """A later version of our domain is read like anyone's functions, by their bodies."""
        described = any(attribute.name == description.ATTRIBUTE for attribute in node.attribute)
        return (
            described
            and node.domain == description.DOMAIN
            and self.opsets.get(node.domain, 0) <= description.VERSION
        )

    def called(self, node: onnx.NodeProto) -> Any:
        key = (node.domain, node.op_type, node.overload)
        return key if key in self.functions and not self.is_ours(node) else None

    def survey(self) -> None:
        """Check operators, size and nesting before anything is built."""
        importing.check_node_count(len(self.model.graph.node))
        bodies: dict[Any, Any] = {(): self.model.graph.node}
        pending: list[Any] = [()]
        calls = {}
        while pending:
            key = pending.pop()
            calls[key] = [callee for callee in map(self.called, bodies[key]) if callee]
            for callee in calls[key]:
                if callee not in bodies:
                    bodies[callee] = self.functions[callee].node
                    pending.append(callee)
        sizes: dict[Any, int] = {}
        depths: dict[Any, int] = {}
        for key in importing.in_order(calls, lambda key: key[1]):
            sizes[key] = len(bodies[key]) + sum(sizes[callee] for callee in calls[key])
            depths[key] = max((depths[callee] + 1 for callee in calls[key]), default=0)
            importing.check_node_count(sizes[key])
            if depths[key] > importing.MOST_NESTING:
                raise ValueError(
                    "the model's functions are nested deeper than the limit of "
                    f"{importing.MOST_NESTING}"
                )
        importing.refuse_unsupported(
            node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
            for body in bodies.values()
            for node in body
            if not (
                self.is_ours(node)
                or self.called(node)
                or (node.domain in _STANDARD_DOMAINS and node.op_type in HANDLERS)
            )
        )

    def add_nodes(
        self, nodes: Sequence[onnx.NodeProto], values: dict[str, Var], outer: Mapping[str, Any]
    ) -> None:
        makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
        needs = {
            index: [makers[name] for name in node.input if name in makers]
            for index, node in enumerate(nodes)
        }
        for index in importing.in_order(needs, lambda index: nodes[index].output[0]):
            node = nodes[index]
            with importing.blaming(node.name or "".join(node.output[:1]), node.op_type):
                if clash := [name for name in node.output if name in values]:
                    raise ValueError(f"{clash[0]!r} is produced twice")
                outputs = self.add_node(
                    node, [values[name] if name else None for name in node.input], outer
                )
                if len(outputs) < len(node.output):
                    raise ValueError(f"it has {len(outputs)} output(s), not {len(node.output)}")
                values.update(
                    (name, output)
                    for name, output in zip(node.output, outputs, strict=False)
                    if name
                )

    def add_node(
        self, node: onnx.NodeProto, inputs: list[Var], outer: Mapping[str, Any]
    ) -> Sequence[Var]:
        attributes = self.attributes(node.attribute, outer)
        if self.is_ours(node):
            return self.graph.addOp(description.rebuild(attributes[description.ATTRIBUTE], inputs))
        if key := self.called(node):
            function = self.functions[key]
            values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
            self.add_nodes(
                function.node, values, self.attributes(function.attribute_proto, {}) | attributes
            )
            return [values[name] for name in function.output]
        return [HANDLERS[node.op_type](Node(node.op_type, inputs, attributes, self.graph))]

    def attributes(
        self, given: Sequence[onnx.AttributeProto], outer: Mapping[str, Any]
    ) -> dict[str, Any]:
        found = {}
        for attribute in given:
            if not attribute.ref_attr_name:
                value = helper.get_attribute_value(attribute)
                found[attribute.name] = (
                    self.array(value) if isinstance(value, onnx.TensorProto) else value
                )
            elif attribute.ref_attr_name in outer:
                found[attribute.name] = outer[attribute.ref_attr_name]
        return found

    def array(self, tensor: onnx.TensorProto) -> Array:
        dtype = dtype_of(tensor.name, tensor.data_type)
        self.budget.charge(tensor.name, tensor.dims, dtype.itemsize)
        try:
            if tensor.data_location != onnx.TensorProto.EXTERNAL:
                return np.array(numpy_helper.to_array(tensor))
            entries = {entry.key: entry.value for entry in tensor.external_data}
            path, offset = (
                self.external_path(entries.get("location", "")),
                int(entries.get("offset", 0)),
            )
            count = math.prod(tensor.dims)
            if not 0 <= offset <= path.stat().st_size - count * dtype.itemsize:
                raise ValueError(f"{path.name} is too short")
            return np.fromfile(path, dtype, count, offset=offset).reshape(tensor.dims)
        except ValueError as error:
            raise ValueError(f"cannot read constant {tensor.name!r}: {error}") from error

    def external_path(self, location: str) -> Path:
        if self.folder is None:
            raise ValueError("its data is external, so load the model by its path")
        path = (self.folder / location).resolve()
        if not path.is_relative_to(self.folder):
            raise ValueError(f"its external data, {location!r}, lies outside the model's folder")
        if not path.is_file():
            raise ValueError(f"its external data, {location!r}, is not a file beside the model")
        return path
