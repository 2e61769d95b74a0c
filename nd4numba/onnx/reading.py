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

from nd4numba.arrays import Array
from nd4numba.dtypes import is_float
from nd4numba.parameters import described
from nd4numba.samediff import SameDiff, importing
from nd4numba.samediff.glue import Var
from nd4numba.samediff.variable import KNOWN_SIZE

from . import description, signatures
from .operators import HANDLERS, Node, dtype_of
from .survey import Survey

_LISTS = {onnx.AttributeProto.INTS: np.int64, onnx.AttributeProto.FLOATS: np.float32}
_FIRST_IR_WITH_DEFAULTS = 4  # before it, every initializer had to be listed as an input


@described(model="An ONNX ``ModelProto``, its bytes, or the path of its file.")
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


def _shape(given: onnx.ValueInfoProto) -> Any:
    kind = given.type.tensor_type
    shape = (d.dim_value if d.HasField("dim_value") else None for d in kind.shape.dim)
    return tuple(None if n == -1 else n for n in shape) if kind.HasField("shape") else None


def _fits(shape: Sequence[int], declared: Any) -> bool:
    if declared is None or len(declared) != len(shape):
        return False
    return all(n in (None, m) for n, m in zip(declared, shape, strict=True))


class _Reader:
    def __init__(self, model: onnx.ModelProto, folder: Path | None) -> None:
        self.model, self.folder = model, folder
        self.graph, self.survey = SameDiff(), Survey(model)
        # What a function's nodes hold is read once, and shared by all of its calls.
        self._parsed: dict[Any, dict[str, Any]] = {}

    def read(self) -> SameDiff:
        body = self.model.graph
        self.survey.check()
        declared = {given.name: given for given in body.input}
        values: dict[str, Var] = {}
        for tensor in body.initializer:
            array, name = self.array(tensor), tensor.name
            is_default = name in declared and self.model.ir_version >= _FIRST_IR_WITH_DEFAULTS
            make = self.graph.var if is_default or is_float(array.dtype) else self.graph.adopt
            values[name] = make(name, array)
            if is_default and _fits(array.shape, shape := _shape(declared[name])):
                values[name].shape = shape
        for name, given in declared.items():
            if name not in values:
                dtype = dtype_of(name, given.type.tensor_type.elem_type)
                values[name] = self.graph.placeHolder(name, dtype, _shape(given))
        self.add_nodes((), body.node, values, {})
        self.graph.declared_outputs = [output.name for output in body.output]
        if missing := set(self.graph.declared_outputs) - values.keys():
            raise ValueError(f"nothing in the model produces its output(s) {sorted(missing)}")
        importing.adopt_names(self.graph, values)
        return self.graph

    def add_nodes(
        self,
        owner: Any,
        nodes: Sequence[onnx.NodeProto],
        values: dict[str, Var],
        outer: Mapping[str, Any],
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
                inputs = [values[name] if name else None for name in node.input]
                attributes = self.attributes((owner, index), node.attribute, outer)
                outputs = self.add_node(node, inputs, attributes)
                if len(outputs) < len(node.output):
                    raise ValueError(f"it has {len(outputs)} output(s), not {len(node.output)}")
                values.update(
                    (name, output)
                    for name, output in zip(node.output, outputs, strict=False)
                    if name
                )

    def add_node(
        self, node: onnx.NodeProto, inputs: list[Var], attributes: dict[str, Any]
    ) -> Sequence[Var]:
        if self.survey.is_ours(node):
            importing.refuse_attributes(attributes, [description.ATTRIBUTE])
            return self.graph.addOp(description.rebuild(attributes[description.ATTRIBUTE], inputs))
        if key := self.survey.called(node):
            function = self.survey.functions[key]
            values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
            defaults = self.attributes((key, "defaults"), function.attribute_proto, {})
            self.add_nodes(key, function.node, values, defaults | attributes)
            return [values[name] for name in function.output]
        signatures.check(node.op_type, inputs, attributes)
        resolved = Node(node.op_type, inputs, attributes, self.graph, self.survey.opset)
        return [HANDLERS[node.op_type](resolved)]

    def attributes(
        self, place: Any, given: Sequence[onnx.AttributeProto], outer: Mapping[str, Any]
    ) -> dict[str, Any]:
        if place not in self._parsed:
            self._parsed[place] = {a.name: self.value(a) for a in given if not a.ref_attr_name}
        passed = {a.name: outer[a.ref_attr_name] for a in given if a.ref_attr_name in outer}
        return self._parsed[place] | passed

    def value(self, attribute: onnx.AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, list) and len(value) > KNOWN_SIZE and attribute.type in _LISTS:
            return np.array(value, _LISTS[attribute.type])  # only a constant is so long
        return self.array(value) if isinstance(value, onnx.TensorProto) else value

    def array(self, tensor: onnx.TensorProto) -> Array:
        dtype = dtype_of(tensor.name, tensor.data_type)
        try:
            if tensor.data_location != onnx.TensorProto.EXTERNAL:
                return np.array(numpy_helper.to_array(tensor))
            entries = {entry.key: entry.value for entry in tensor.external_data}
            path = self.external_path(entries.get("location", ""))
            offset = int(entries.get("offset", 0))
            count = math.prod(tensor.dims)
            if int(entries.get("length", count * dtype.itemsize)) != count * dtype.itemsize:
                raise ValueError(
                    f"its external data has the length {entries['length']}, but its shape needs "
                    f"{count * dtype.itemsize} bytes"
                )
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
