"""Gradients of plain Python functions, by running them once on variables."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

from nd4numba import arrays
from nd4numba.dtypes import FLOAT64, is_float
from nd4numba.parameters import described

from . import backward, glue
from .graph import SameDiff
from .variable import SDVariable

_tracing: contextvars.ContextVar[SameDiff | None] = contextvars.ContextVar("tracing", default=None)

_MEANINGS = {
    "function": "A function of arrays, made of our ops and NumPy's, that returns one number.",
    "argnums": "The position of the argument to differentiate by, or a sequence of them.",
}


def _differentiated(
    function: Callable[..., Any], argnums: int | Sequence[int], with_value: bool
) -> Callable[..., Any]:
    single = isinstance(argnums, int)
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)
    name = "value_and_grad" if with_value else "grad"

    @functools.wraps(function)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        if not numbers or not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(
                f"{name}: argnums={argnums} does not fit {len(args)} positional argument(s)"
            )
        outer = next(
            (x.sameDiff for x in (*args, *keywords.values()) if isinstance(x, SDVariable)),
            _tracing.get(),
        )
        graph = outer or SameDiff()
        given = list(args)
        for number in {number % len(args) for number in numbers}:
            value = arrays.operand(name, args[number])
            if isinstance(value, SDVariable):
                given[number] = glue.identity(value)
            else:
                plain = isinstance(args[number], int | list | tuple) and not is_float(value.dtype)
                given[number] = graph.var(
                    graph.fresh(f"argument {number}"), value.astype(FLOAT64) if plain else value
                )
            backward.require_float(given[number])
        token = _tracing.set(graph)
        try:
            loss = graph.lift(function(*given, **keywords))
        finally:
            _tracing.reset(token)
        if loss.shape != ():
            raise ValueError(
                f"{name}: the function must return one number, not shape {loss.shape}; "
                "reduce it with nd.sum"
            )
        backward.require_float(loss)
        results = [loss] * with_value + backward.gradients(
            [loss], [given[number] for number in numbers]
        )
        if outer is None:
            values = graph.output(None, results)
            results = [
                value[()] if value.ndim == 0 else value
                for value in (values[r.name] for r in results)
            ]
        slopes = results[-1] if single else tuple(results[with_value:])
        return (results[0], slopes) if with_value else slopes

    return wrapper


@described(**_MEANINGS)
def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The gradient of a function that returns one number. It can itself be differentiated.

    >>> import nd4numba as nd
    >>> nd.grad(nd.norm2)([3.0, 4.0])
    array([0.6, 0.8])
    """
    return _differentiated(function, argnums, with_value=False)


@described(**_MEANINGS)
def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0
) -> Callable[..., Any]:
    """Like :func:`grad`, but returns the value too: what ``minimize(..., jac=True)`` wants."""
    return _differentiated(function, argnums, with_value=True)
