"""Whether a node is one that its handler understands: its attributes, inputs and their dtypes."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from nd4numba.dtypes import DType
from nd4numba.samediff import importing
from nd4numba.samediff.glue import Var

# The attributes that each operator honours. Those of Cast concern 8-bit floats, which are refused,
# and Range is exact whatever its stash_type.
_ATTRIBUTES = {
    **dict.fromkeys(("ArgMax", "ArgMin"), "axis keepdims select_last_index"),
    **dict.fromkeys(("CumSum", "CumProd"), "exclusive reverse"),
    **dict.fromkeys(("Concat", "Flatten", "Gather"), "axis"),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), "axes"),
    "Cast": "to saturate round_mode",
    "CastLike": "saturate round_mode",
    "Constant": "value value_float value_floats value_int value_ints",
    "ConstantOfShape": "value",
    "Gemm": "alpha beta transA transB",
    "IsInf": "detect_negative detect_positive",
    "LeakyRelu": "alpha",
    "Mod": "fmod",
    "Range": "stash_type",
    "Reshape": "allowzero",
    "Shape": "start end",
    "Transpose": "perm",
}
_OF_REDUCTIONS = "axes keepdims noop_with_empty_axes"


@functools.cache
def _formal_inputs(operator: str) -> tuple[list[str], int]:
    """The type variable of each, by the newest specification, and how many there may be."""
    if not onnx.defs.has(operator):  # CumProd is newer than some versions of the onnx package
        operator = "CumSum"
    schema = onnx.defs.get_schema(operator)
    return [formal.type_str for formal in schema.inputs], schema.max_input


def check(operator: str, inputs: Sequence[Var], attributes: Mapping[str, Any]) -> None:
    honoured = _OF_REDUCTIONS if operator.startswith("Reduce") else _ATTRIBUTES.get(operator, "")
    importing.refuse_attributes(attributes, honoured.split())
    kinds, most = _formal_inputs(operator)
    if len(inputs) > most:
        raise ValueError(f"it has {len(inputs)} inputs, but takes at most {most}")
    bound: dict[str, DType] = {}
    for index, x in enumerate(inputs):
        kind = kinds[min(index, len(kinds) - 1)]
        if x is not None and "(" not in kind and bound.setdefault(kind, x.dtype) != x.dtype:
            raise ValueError(f"its inputs must have one dtype, not {bound[kind]} and {x.dtype}")
