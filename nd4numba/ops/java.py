"""Constructor calls in Java's spelling, whose overloads Python writes as keywords."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd4numba.dtypes import is_float


def explaining(init: Callable[..., None]) -> Callable[..., None]:
    """Make a constructor refuse Java's overloads, with the Python spelling."""
    parameters = list(inspect.signature(init).parameters.values())[1:]
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    place = positional.index("dimensions") if "dimensions" in positional else len(positional)

    @functools.wraps(init)
    def checked(self: Any, *args: Any, **named: Any) -> None:
        is_plain = not args or (type(args[0]) is np.ndarray and len(args) <= len(positional))
        if not is_plain or (len(args) > place and type(args[place]) not in (int, tuple)):
            name = type(self).__name__
            if advice := _advice(args, len(positional), place):
                spelling = ", ".join([*positional, *(f"{keyword}=..." for keyword in keywords)])
                raise TypeError(f"{name}: {advice}; the Python spelling is {name}({spelling})")
        init(self, *args, **named)

    return checked


def _advice(args: Sequence[Any], most: int, place: int) -> str | None:
    """``place`` is that of ``dimensions``."""
    if hasattr(type(args[0]), "addOp"):
        return "leave out the SameDiff, since an op joins the graph of its variables"
    axes = args[place] if len(args) > place else None
    is_output = isinstance(axes, np.ndarray) and (is_float(axes.dtype) or axes.dtype == bool)
    if len(args) > most or is_output or isinstance(axes, bool):
        return "the output z and the flags go by keyword, and the axes are one argument"
    return None
