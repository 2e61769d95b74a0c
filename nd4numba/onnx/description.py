"""The saved format: an op's class and settings, as JSON on the node that calls its function.

Other runtimes run the function's body and ignore this; we rebuild the op and ignore the body.
``ops/schema.py`` names the fields. A change to those needs a new ``VERSION``, and every earlier one
must still be read.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba import arrays, ops
from nd4numba.ops import schema
from nd4numba.ops.checks import AllFinite, AllNaN, Count
from nd4numba.ops.extremes import PeakToPeak
from nd4numba.ops.several import ShiftedSum
from nd4numba.ops.statistics import DeviationAbout, TotalWeight, VarianceAbout
from nd4numba.samediff.glue import Var
from nd4numba.samediff.slices import Recurrence, Slope

DOMAIN, VERSION, ATTRIBUTE = "org.nd4numba", 1, "op"

_UNLISTED = {
    cls.opName(): cls
    for cls in (
        AllFinite,
        AllNaN,
        Count,
        DeviationAbout,
        PeakToPeak,
        Recurrence,
        ShiftedSum,
        Slope,
        TotalWeight,
        VarianceAbout,
    )
}


def _plain(value: Any) -> Any:
    if isinstance(value, ops.Condition):
        return dataclasses.asdict(value)
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    return arrays.number("save", "a setting", value)


def _setting(name: str, value: Any) -> Any:
    if name == "condition":
        return ops.Condition(**value)
    return tuple(value) if isinstance(value, list) else value


def describe(op: ops.Op) -> str:
    inputs = op.arg_fields()
    left_out = {*inputs, *schema.STATE}
    settings = {k: v for k, v in schema.stored(op).items() if k not in left_out and v is not None}
    return json.dumps(
        {"name": op.opName(), "inputs": inputs, "settings": settings},
        default=_plain,
        sort_keys=True,
    )


def rebuild(text: str, inputs: Sequence[Var]) -> ops.Op:
    """Only known classes are made, and only their own settings are set, to plain data."""
    try:
        saved = json.loads(text)
    except RecursionError:
        raise ValueError("its description is nested too deeply") from None
    op = (_UNLISTED.get(saved["name"]) or ops.lookup(saved["name"]))()
    allowed = {name for name, attribute in schema.OPTIONS.items() if hasattr(op, attribute)}
    allowed |= schema.stored(op).keys() - schema.STATE.keys()
    if unknown := (saved["settings"].keys() - allowed) | (
        set(saved["inputs"]) - set(op.operand_names)
    ):
        raise ValueError(f"{op.caller} has no field named {', '.join(sorted(unknown))}")
    schema.restore(op, {name: _setting(name, value) for name, value in saved["settings"].items()})
    schema.restore(op, dict(zip(saved["inputs"], inputs, strict=True)))
    return op
