"""Our reductions inside a user's ``@njit`` function.

Importing the package only tells Numba whom to ask. The other modules load at the first such call.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from numba.extending import overload, typeof_impl

from nd4numba.functions.custom import CustomReduction
from nd4numba.functions.named import Reduction
from nd4numba.kernels.compiler.numba_internals import function_type

_OPTIONS = {"fastmath": False, "forceinline": True, "no_cpython_wrapper": True}


def _chooser(op: Reduction, function: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*arguments: Any, **keywords: Any) -> Any:
        from .calls import implementation

        return implementation(op, function, arguments, keywords)

    return choose


def register(public: Mapping[str, Any]) -> None:
    """Those that are no reductions are listed too, so that their error can say why."""
    for name, function in public.items():
        if inspect.isfunction(function) and function.__name__ == name:  # not an alias
            decorate = overload(function, _OPTIONS, strict=False, prefer_literal=True)
            decorate(_chooser(name, function))


@functools.cache
def _type_of(reduction: CustomReduction) -> Any:
    return function_type(_chooser(reduction, reduction), _OPTIONS)


typeof_impl.register(CustomReduction, lambda reduction, context: _type_of(reduction))
