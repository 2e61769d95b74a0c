"""The route to a graph: a function's call on variables becomes a node of its spec's class."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nd4numba import spec
from nd4numba.core import route
from nd4numba.core.call import Call
from nd4numba.core.over.axes import Axes
from nd4numba.core.over.running import Running
from nd4numba.ops.reduction import CLASSES, SliceOp

from .glue import Var, cast, graph_of, stop_gradient
from .slices import wide


def run(
    calls: Sequence[Call], operands: Mapping[str, Any], outs: Sequence[Any], by: Any
) -> list[Any]:
    if calls[0].spec in (spec.SOFTMAX, spec.LOG_SOFTMAX) and "labels" not in operands:
        return [_softmax(calls[0], operands, outs)]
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


def _softmax(call: Call, operands: Mapping[str, Any], outs: Sequence[Any]) -> Var:
    """In ops that have gradients, and that can be exported. As in the kernel, a small probability
    and the logarithm of a large one both keep their accuracy."""
    if outs:
        raise TypeError(f"{call.caller}: a graph's variable has no memory, so there is no out")
    (dtype,), x = call.output_types(operands), graph_of([*operands.values()]).lift(operands["x"])
    counts, x = operands.get("where"), wide(x)
    if call.skipna:
        counts = ~np.isnan(x) if counts is None else counts & ~np.isnan(x)
    x = x if counts is None else np.where(counts, x, -math.inf)

    def along(source: spec.Spec, value: Var, *options: Any) -> Var:
        axis = call.over.axis
        return route.reduce(
            source, call.caller, value, axis, None, None, True, True, False, options
        )

    top = along(spec.MAX, stop_gradient(x), -math.inf)
    gaps = np.where((x == math.inf) & (top == math.inf), 0, x - top)
    if call.spec is spec.SOFTMAX:
        result = (terms := np.exp(gaps)) / along(spec.SUM, terms)
    else:
        result = gaps - along(spec.LOGSUMEXP, gaps)
    assert call.spec.map is not None
    return cast(result if counts is None else np.where(counts, result, call.spec.map.absent), dtype)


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
