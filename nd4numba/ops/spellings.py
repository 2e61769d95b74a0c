"""The registry of functions."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .base import Op


@dataclasses.dataclass(frozen=True)
class Spelling:
    """A function, the class that it runs, and the options that its name fixes."""

    function: Callable[..., Any]
    op: type[Op]
    fixed: Mapping[str, Any]


FUNCTIONS: dict[str, Spelling] = {}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def spelling(op: type[Op], **fixed: Any) -> Callable[[_Function], _Function]:
    """Register a function, so that ``aggregate``, the warm-up and the docs know of it."""

    def register(function: _Function) -> _Function:
        FUNCTIONS[function.__name__] = Spelling(function, op, fixed)
        return function

    return register
