"""A formula that was written for vectors, as a function of numbers in Numba code."""

# mypy: allow-untyped-decorators
from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from numba import TypingError, types
from numba.extending import intrinsic

from ..compiler.linking import expire_on_upgrade
from ..compiler.numba_internals import compiled_as
from .control import written_with
from .vector import F64, Value

_Function = TypeVar("_Function", bound=Callable[..., Any])


def in_numba(formula: Callable[..., Value]) -> Callable[[_Function], _Function]:
    """Compiled calls of the decorated function use ``formula``. It is worked in float64, and
    rounded to float32 if every argument is one. A caller's ``fastmath`` does not reach it."""

    def implement(*given: Any) -> Any:
        if not all(isinstance(kind, types.Float | types.Integer | types.Boolean) for kind in given):
            raise TypingError(f"nd.math takes real numbers in compiled code, not {given}")
        result = types.float32 if set(given) == {types.float32} else types.float64

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            expire_on_upgrade(context)
            with written_with(builder):
                wide = (
                    context.cast(builder, builder.extract_value(values[0], index), kind, types.f8)
                    for index, kind in enumerate(signature.args[0])
                )
                answer = formula(*(Value(number, F64) for number in wide))
            return context.cast(builder, answer.raw, types.float64, result)

        emit = intrinsic(lambda typing, numbers: (result(numbers), generate))
        return (lambda x: emit((x,))) if len(given) == 1 else lambda x, y: emit((x, y))

    def choose(x: Any, y: Any = None) -> Any:
        return implement(x) if y is None else implement(x, y)

    return compiled_as(choose)
