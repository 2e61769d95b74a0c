"""What gradient rules and expansions need of a reduction: its operands, lined up, and its axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba import spec as specs
from nd4numba.dtypes import FLOAT64, DType, checked_dtype, is_float
from nd4numba.kernels.elementwise import derivatives
from nd4numba.kernels.plans import engine
from nd4numba.kernels.plans.engine import Bound
from nd4numba.ops import Sum
from nd4numba.ops.elementwise import Elementwise
from nd4numba.ops.reduction import SliceOp
from nd4numba.ops.scans import Scan
from nd4numba.shape import Shape

from . import views
from .glue import Var, cast, graph_of


def wide(x: Var) -> Var:
    return cast(x, FLOAT64)


class Slices:
    """``op`` is in no graph, but its operands are variables."""

    def __init__(self, op: SliceOp) -> None:
        self.op: Any = op
        self.operands, _, self.axes = op.aligned()
        self.graph = graph_of([op.x, op.y])
        self.operands = {name: self.graph.lift(value) for name, value in self.operands.items()}
        self.inputs = [self.operands[name] for name in op.inputs]
        if len(self.inputs) > 1:
            self.inputs = [views.broadcast_like(x, *self.inputs) for x in self.inputs]
        skipped = [
            *self.inputs,
            *([self.operands["weights"]] if "weights" in self.operands else []),
        ]
        tests = [~np.isnan(x) for x in skipped if op.skipna and is_float(x.dtype)]
        tests += [self.operands["where"]] if "where" in self.operands else []
        self.valid = functools.reduce(np.logical_and, tests) if tests else None
        self.weights = (
            self.only(wide(self.operands["weights"])) if "weights" in self.operands else None
        )

    def only(self, value: Var, otherwise: Any = 0) -> Var:
        """``value`` where an element counts."""
        return value if self.valid is None else np.where(self.valid, value, otherwise)

    def along(self, cls: type[SliceOp], x: Var, **fields: Any) -> Var:
        """Another op over the same axes, which a reduction keeps."""
        op = cls()
        if self.axes is None:
            fields.update(
                _dimensions=self.op._dimensions,
                axesInput=self.op.axesInput,
                isEmptyReduce=self.op.isEmptyReduce,
            )
        else:
            fields.update(_dimensions=self.axes or None, isEmptyReduce=not self.axes)
        op.update(x=x, **({} if issubclass(cls, Scan) else {"keepDims": True}), **fields)
        return op.outputVariable()

    def total(self, x: Var) -> Var:
        """The sum of the elements of ``x`` that count."""
        return self.along(Sum, self.only(views.broadcast_like(x, self.inputs[0])))

    def count(self) -> Var:
        return self.total(np.float64(1) if self.weights is None else self.weights)

    def restore(self, result: Var) -> Var:
        """Put back the axes that the op's result lacks."""
        op = self.op
        if getattr(op, "allDistances", False):
            return views.reshape(result, views.shape_of(self.count()))
        axes = op.axesInput if op.axesInput is not None else self.axes or op._dimensions
        return (
            result
            if op.keepDims or axes is None or self.axes == ()
            else views.unsqueeze(result, axes)
        )


class Slope(Elementwise, name="slope", listed=False):
    """``c * f(x * s - a)`` in one pass; see the kernel."""

    operand_names = ("x", "s", "a", "c")

    def __init__(
        self,
        x: Var = None,
        formula: str = "linear",
        s: Var = 1.0,
        a: Var = 0.0,
        c: Var = 1.0,
        dataType: Any = FLOAT64,
    ) -> None:
        self.x, self.formula, self.s, self.a, self.c, self.dataType = x, formula, s, a, c, dataType

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [checked_dtype(self.caller, self.dataType)]

    def bind(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Bound]:
        seen = [checked_dtype(self.caller, sources[0].dtype), *[FLOAT64] * 3]
        curve = derivatives.Curve(self.formula)
        return [engine.bind(derivatives.Slope, seen, formula=curve, output=result)]


class Recurrence(Scan, name="recurrence", listed=False):
    """``r = x * r + y`` along the axes, from 0, giving each element the ``r`` before it."""

    spec = specs.RECURRENCE
    operand_names = ("x", "y", "axesInput")
