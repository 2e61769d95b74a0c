"""Walking a graph without recursion."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .glue import Var


def ops_behind(
    outputs: Iterable[Var], is_leaf: Callable[[Var], bool] = lambda variable: False
) -> list[Any]:
    """The ops that ``outputs`` depend on, each after those that feed it, depth first."""
    ordered, seen = [], set()
    stack = [(variable, False) for variable in outputs][::-1]
    while stack:
        variable, fed = stack.pop()
        op = variable.op
        if fed:
            ordered.append(op)
        elif op is not None and id(op) not in seen and not is_leaf(variable):
            seen.add(id(op))
            stack.append((variable, True))
            stack += [(argument, False) for argument in op.args()[::-1]]
    return ordered
