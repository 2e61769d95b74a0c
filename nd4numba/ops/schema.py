"""Format 1 of an op's saved fields, in pickles and in ONNX files.

The names on the left are fixed for good. An attribute may be renamed only along with its entry.
A pickle also names the op's class by its module, so those paths are fixed too.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nd4numba.core.call import Convention


def _unchanged(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


# Each maps a stored name to an attribute.
OPERANDS = _unchanged(
    "x y weights where axesInput shift counts scalarValue from_ to step length mean stddev p s a c"
)
SETTINGS = {
    **_unchanged("keepDims biasCorrected allDistances exclusive reverse condition eps inPlace"),
    **_unchanged("sharedAxes formula shape seed trials b alphaPrime"),
}
# What a function or another op may set, beyond what a blank op of the class has.
OPTIONS = {
    "function": "_caller",  # its name; it also stands for NumPy's conventions
    **_unchanged("dataType skipna initial fill ddof endpoint power"),
    **_unchanged("isEmptyReduce _dimensions _each"),
}
# Only a pickle has these: the result, and the op's place in its graph.
STATE = _unchanged("z _own_z sameDiff ownName ownNameSetWithDefault kind settings _inputs")

FIELDS = OPERANDS | SETTINGS | OPTIONS | STATE
_STORED = {attribute: name for name, attribute in FIELDS.items()}


def stored(op: Any) -> dict[str, Any]:
    """An op's fields under their stored names. Attributes of the user's own keep theirs."""
    fields = {_STORED.get(attribute, attribute): value for attribute, value in vars(op).items()}
    if fields.pop("convention", None) is Convention.NUMPY:
        fields["function"] = op.caller
    return fields


def restore(op: object, fields: Mapping[str, Any]) -> None:
    vars(op).update({FIELDS.get(name, name): value for name, value in fields.items()})
    if fields.get("function"):
        vars(op)["convention"] = Convention.NUMPY
