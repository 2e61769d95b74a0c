"""The route to a graph: a function's call on variables becomes a node of its spec's class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from nd4numba.core.call import Call
from nd4numba.core.over.axes import Axes
from nd4numba.core.over.running import Running
from nd4numba.ops.reduction import CLASSES, SliceOp


def run(
    calls: Sequence[Call], operands: Mapping[str, Any], outs: Sequence[Any], by: Any
) -> list[Any]:
    if unknown := [
        call
        for call in calls
        if call.spec not in CLASSES
        or not (isinstance(call.over, Axes) or type(call.over) is Running)
        or "labels" in operands
    ]:
        raise NotImplementedError(
            f"{unknown[0].caller}: this reduction has no node in a graph, and no gradient; "
            "call it on the evaluated array"
        )
    return [
        _node(call, operands, out).exec()
        for call, out in zip(calls, outs or [None] * len(calls), strict=True)
    ]


def _node(call: Call, operands: Mapping[str, Any], out: Any) -> SliceOp:
    op = CLASSES[call.spec]()
    op.called_as(call.caller)
    fields = {
        **operands,
        "z": out,
        "weights": operands["weights"] if call.weighted else None,
        "dataType": call.dtype,
        "skipna": call.skipna,
        **call.options.as_keywords(),
    }
    if isinstance(call.over, Running):
        fields.update(exclusive=call.over.exclusive, reverse=call.over.reverse)
    else:
        fields.update(keepDims=call.over.keepdims)
    vars(op).update({name: value for name, value in fields.items() if value is not None})
    rank = op.rank()
    if call.over.axis is not None and not (rank == 0 and call.over.axis in (0, -1)):
        given = (call.over.axis,) if isinstance(call.over.axis, int) else call.over.axis
        op._dimensions = (given if rank is None else call.axes(rank)) or None
        if not given:
            op.isEmptyReduce = True
    return op
