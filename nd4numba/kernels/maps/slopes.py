"""The full-size step of the commonest gradients, in one pass and in float64."""

from __future__ import annotations

from collections.abc import Sequence

from ..fold import Map
from ..maths import exp, is_infinite, log
from ..vector import F64, Value, where


class Slope(Map):
    """``c * f(x * s - a)``, where the option names ``f``: ``linear``, ``exp`` or ``entropy``."""

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        x, s, a, c = (value.to(F64) for value in inputs)
        moved = x * s - a
        if self.variant.option == "exp":
            return exp(where(is_infinite(a) & (x == a), 0, moved)) * c
        if self.variant.option == "entropy":
            return where(moved == 0, 0, (log(moved) + 1) * c)
        return moved * c
