"""The route to a graph: a function's call on variables becomes a node of its spec's class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from nd4numba.call import Call
from nd4numba.ops.reduction import CLASSES, SliceOp
from nd4numba.spec import Takes


def run(calls: Sequence[Call], found: Mapping[str, Any], outs: Sequence[Any]) -> list[Any]:
    if unknown := [call for call in calls if call.spec not in CLASSES]:
        raise NotImplementedError(
            f"{unknown[0].caller}: this reduction has no node in a graph, and no gradient; "
            "call it on the evaluated array"
        )
    return [_node(call, found, out).exec() for call, out in zip(calls, outs, strict=True)]


def _node(call: Call, found: Mapping[str, Any], out: Any) -> SliceOp:
    op = CLASSES[call.spec]()
    op.called_as(call.caller)
    fields = {
        **found,
        "z": out,
        "weights": found["weights"] if call.weighted else None,
        "dataType": call.dtype,
        "skipna": call.skipna,
        "initial": call.initial and call.initial.value,
        "fill": call.fill and call.fill.value,
        "ddof": call.ddof if call.spec.takes is Takes.DDOF else None,
    }
    if call.spec.scans:
        fields.update(exclusive=call.exclusive, reverse=call.reverse)
    else:
        fields.update(keepDims=call.keepdims)
    vars(op).update({name: value for name, value in fields.items() if value is not None})
    rank = op.rank()
    if call.axis is not None and not (rank == 0 and call.axis in (0, -1)):
        given = (call.axis,) if isinstance(call.axis, int) else call.axis
        op._dimensions = (given if rank is None else call.axes(rank)) or None
        if not given:
            op.isEmptyReduce = True
    return op
