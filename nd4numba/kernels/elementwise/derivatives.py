"""The full-size step of the commonest gradients, in one pass and in float64."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from ..reducer import ElementwiseOp
from ..simd.maths import exp, is_infinite, log
from ..simd.vector import F64, Value, where


class Curve(enum.StrEnum):
    """The values are part of the saved formats."""

    LINEAR = "linear"
    EXP = "exp"
    ENTROPY = "entropy"


class Slope(ElementwiseOp):
    """``c * f(x * s - a)``, where ``f`` is a :class:`Curve`."""

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        x, s, a, c = (value.to(F64) for value in inputs)
        moved = x * s - a
        if self.formula is Curve.EXP:
            return exp(where(is_infinite(a) & (x == a), 0, moved)) * c
        if self.formula is Curve.ENTROPY:
            return where(moved == 0, 0, (log(moved) + 1) * c)
        return moved * c
