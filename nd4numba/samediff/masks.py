"""Masked arrays in a graph: a variable's mask is a second variable that travels beside it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.core.call import Convention
from nd4numba.ops import All
from nd4numba.ops.elementwise import Elementwise
from nd4numba.ops.extremes import ArgExtreme, Extreme
from nd4numba.ops.reduction import Reduction, SliceOp
from nd4numba.ops.scans import Scan
from nd4numba.ops.statistics import TotalWeight
from nd4numba.options.reducers import Bounding, Spread

from . import glue, views
from .glue import Glue, Var

_VIEWS = ("reshape", "transpose", "squeeze", "unsqueeze", "broadcast", "slice", "take")


def honour(op: Any, masked: list[Var]) -> Var:
    """Make ``op`` leave out what is masked, and return the mask of its result."""
    if isinstance(op, Glue) and op.kind in ("shape", "shaped_as", "untake"):
        return None
    if isinstance(op, Glue) and op.kind in _VIEWS:
        x, *others = op.args()
        if len(masked) == 1 and masked[0] is x:
            return glue.node(op.kind, x.mask, *others, **op.settings)
    mask = functools.reduce(np.logical_or, (x.mask for x in masked))
    single = len(masked) == 1 and masked[0] is op.x
    if (isinstance(op, Glue) and glue.KINDS[op.kind].elementwise) or (
        isinstance(op, Elementwise) and single
    ):
        return views.broadcast_like(
            mask, *map(_bare, op.args() if isinstance(op, Glue) else masked)
        )
    if (
        not isinstance(op, SliceOp)
        or not (op.convention is Convention.NUMPY or single)
        or op.output_count > 1
        or getattr(op, "allDistances", False)
    ):
        raise TypeError(
            f"{op.caller}: a graph cannot carry a mask through this op; "
            "use np.where or where= instead"
        )
    if op.weights is not None and op.weights.mask is not None:
        raise TypeError(f"{op.caller}: a graph takes no masked weights; pass weights.filled(0)")
    mask = views.broadcast_like(mask, *(_bare(getattr(op, name)) for name in op.inputs))
    op.where = ~mask if op.where is None else np.where(mask, False, _bare(op.where))
    if isinstance(op, Scan):
        return mask.reshape(-1) if op.flattens() else mask
    if isinstance(op, Extreme) and op.initial is None:
        start = Bounding.start(op.call()._replace(skipna=False), op.x.dtype, False)
        op.initial = arrays.number(op.caller, "initial", start)
    if isinstance(op, ArgExtreme) and op.fill is None:
        op.fill = -1
    assert isinstance(op, Reduction)
    if not op.spec.masks_result:
        return None
    along = {"keepDims": op.keepDims, "isEmptyReduce": op.isEmptyReduce}
    if not (op.spec.options is Spread and op.convention is Convention.NUMPY):
        return All(mask, op.dimensions, **along).outputVariable()
    count = TotalWeight(None, op.dimensions, **along)
    count.update(x=_bare(op.x), where=op.where, weights=op.weights, skipna=op.skipna, dataType="f8")
    return count.outputVariable() <= max(op.lost_degrees(), 0)


def _bare(x: Var) -> Var:
    with x.sameDiff.ignoring_masks():
        return glue.identity(x)
