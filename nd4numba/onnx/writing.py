"""Saving a graph as an ONNX model."""

from __future__ import annotations

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper

from nd4numba.ops.random import RandomOp
from nd4numba.ops.sequences import Progression
from nd4numba.parameters import described
from nd4numba.samediff import SameDiff, importing
from nd4numba.samediff.glue import Var
from nd4numba.samediff.topology import ops_behind
from nd4numba.samediff.variable import PLACEHOLDER, VARIABLE

from . import description
from .emitting import OPSET, Emitter, element_type

_IR_VERSION = 10


class _ModelEmitter(Emitter):
    """Writes the main graph, where an op with no standard operator calls a function."""

    def __init__(self, graph: SameDiff) -> None:
        super().__init__()
        self.graph = graph
        self.functions: dict[bytes, onnx.FunctionProto] = {}

    def fresh(self) -> str:
        while self.graph.hasVariable(name := super().fresh()):
            pass
        return name

    def other(self, op: Any) -> Sequence[str]:
        if isinstance(op, RandomOp):
            raise ValueError(
                f"{op.ownName!r} cannot be saved: {op.caller} draws random numbers, which another "
                "runtime could not repeat"
            )
        outputs = [self.fresh() for _ in op.outputVariables()]
        inputs = [self.read(argument) for argument in op.args()]
        described: dict[str, Any] = {description.ATTRIBUTE: description.describe(op)}
        self.nodes.append(
            helper.make_node(
                self.function_for(op), inputs, outputs, domain=description.DOMAIN, **described
            )
        )
        return outputs

    def function_for(self, op: Any) -> str:
        """Write the op out for this node's dtypes and settings; equal bodies are shared."""
        scratch, body = SameDiff(), Emitter()
        fields = {
            name: scratch.placeHolder(name, x.dtype, x.shape)
            for name, x in zip(op.arg_fields(), op.args(), strict=True)
        }
        body.names = {variable: name for name, variable in fields.items()}
        twin = op.detached(**fields)
        if "axesInput" in fields and op.axesInput.known is not None:
            twin = twin.detached(axesInput=op.axesInput.known).resolved()
        if isinstance(twin, Progression):
            twin.from_ = scratch.lift(twin.from_)
        outputs = [
            body.add("Identity", name)
            for name in body.expanded(twin, [out.dtype for out in op.outputVariables()])
        ]
        opsets = [helper.make_opsetid("", OPSET)]
        function = helper.make_function(
            description.DOMAIN,
            type(op).__name__,
            list(fields),
            outputs,
            body.nodes,
            opsets,
            [description.ATTRIBUTE],
        )
        key = function.SerializeToString()
        if key not in self.functions:
            twins = sum(
                other.name.partition("_")[0] == function.name for other in self.functions.values()
            )
            function.name += f"_{twins}" if twins else ""
            self.functions[key] = function
        return self.functions[key].name


def _declared(variable: Var) -> onnx.ValueInfoProto:
    if variable.shape is None:
        raise ValueError(
            f"{variable.name!r} has an unknown rank, which an ONNX model's inputs and outputs may "
            "not; give the placeholders shapes"
        )
    return helper.make_tensor_value_info(
        variable.name, element_type(variable.dtype), variable.shape
    )


def _model(graph: SameDiff, outputs: Sequence[Var]) -> onnx.ModelProto:
    emitter = _ModelEmitter(graph)
    used = {*outputs, *(x for op in ops_behind(outputs) for x in op.args())}
    inputs, weights = (
        [v for v in graph.variables() if v in used and v.variableType == kind]
        for kind in (PLACEHOLDER, VARIABLE)
    )
    declared = [list(map(_declared, variables)) for variables in (inputs, outputs)]
    emitter.names = {variable: variable.name for variable in (*inputs, *weights)}
    emitter.emit(outputs)
    for output in outputs:
        if output.mask is not None:
            raise ValueError(
                f"{output.name!r} is masked, and ONNX has no masks; pass the mask as where= instead"
            )
        emitter.read(output)

    # Values take their variables' names. Two variables that are one value need a node between.
    renamed: dict[str, str] = {}
    for variable in (*inputs, *weights, *outputs, *emitter.names):
        name = emitter.names[variable]
        if renamed.setdefault(name, variable.name) != variable.name and any(
            variable is out for out in outputs
        ):
            emitter.names[variable] = emitter.add("Identity", name)
            renamed[emitter.names[variable]] = variable.name
    for node in emitter.nodes:
        node.input[:], node.output[:] = (
            [renamed.get(name, name) for name in names] for names in (node.input, node.output)
        )

    initializers = [
        numpy_helper.from_array(v.array.astype(v.dtype), v.name)
        for v in weights
        if v.array is not None
    ]
    opsets = [("", OPSET), *[(description.DOMAIN, description.VERSION)] * bool(emitter.functions)]
    return helper.make_model(
        helper.make_graph(emitter.nodes, "nd4numba", declared[0], declared[1], initializers),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets],
        functions=list(emitter.functions.values()),
        producer_name="nd4numba",
    )


@described(
    graph="The ``SameDiff`` to export.",
    path="The file to write.",
    outputs="Variables or their names; by default the graph's own outputs.",
)
def save(
    graph: SameDiff, path: str | os.PathLike[str], outputs: Sequence[Any] | None = None
) -> None:
    """Write what ``outputs`` depend on, at opset 18. The file is replaced whole, or left alone."""
    names = (
        graph.outputs()
        if outputs is None
        else outputs
        if isinstance(outputs, list | tuple)
        else [outputs]
    )
    if not names:
        raise ValueError("save: there are no outputs to save; name some with outputs=")
    if (
        sum(v.array.nbytes for v in graph.variables() if v.array is not None)
        > importing.MOST_FILE_BYTES
    ):
        raise ValueError(
            "save: the graph's arrays exceed the 2 GiB that an ONNX file holds; "
            "feed the largest through placeholders"
        )
    data = _model(graph, list(dict.fromkeys(map(graph.getVariable, names)))).SerializeToString()
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
