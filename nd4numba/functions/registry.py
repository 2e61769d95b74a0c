"""The registry of functions, and the types of their arguments and results."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

import numpy as np

from nd4numba.arrays import Array, Symbol
from nd4numba.foreign import frames
from nd4numba.ops import Op
from nd4numba.ops.reduction import CLASSES
from nd4numba.parameters import described, meanings_of
from nd4numba.spec import Spec

Axis: TypeAlias = int | Sequence[int] | None
Result: TypeAlias = "Array | np.generic"  # for arrays in memory


class _Default(int):
    """An axis that the caller did not choose."""


LAST = _Default(-1)


def axis_of(caller: str, axis: Any, x: Any) -> Any:
    """Of a function whose default is ``LAST``. A data frame's own methods go down its rows."""
    if axis is LAST and _has_frame(x):
        frames.warn(
            f"{caller}: with no axis it goes across the frame's columns; pass axis=0 to go down "
            "its rows, or axis=1"
        )
    return -1 if axis is LAST else axis


def chosen_axis(caller: str, axis: Any, x: Any) -> Any:
    """The same, for a function that refuses to guess."""
    if axis is LAST and _has_frame(x):
        raise ValueError(
            f"{caller}: a data frame needs an axis; pass axis=0 to go down its rows, or axis=1 to "
            "go across its columns"
        )
    return -1 if axis is LAST else axis


def _has_frame(x: Any) -> bool:
    items = x if type(x) in (tuple, list) and len(x) == 2 else [x]
    return type(x) is not np.ndarray and any(map(frames.is_frame, items))


@dataclasses.dataclass(frozen=True)
class Function:
    function: Callable[..., Any]
    source: Spec | type[Op]  # the reduction that it calls, or the element-wise op that it builds
    parameters: frozenset[str]
    skipna: bool  # fixed by its name

    @property
    def op(self) -> type[Op] | None:
        """ND4J's class for it. The order statistics and some moments have none."""
        return CLASSES.get(self.source) if isinstance(self.source, Spec) else self.source

    @property
    def is_order_statistic(self) -> bool:
        return isinstance(self.source, Spec) and self.source.is_order_statistic


FUNCTIONS: dict[str, Function] = {}


class _Chunked(Protocol):
    def __dask_graph__(self) -> Any: ...


_Lazy = TypeVar("_Lazy", bound=Symbol | _Chunked)
_Rest = ParamSpec("_Rest")
_Callable = TypeVar("_Callable", bound=Callable[..., Any])


class ArrayFunction(Protocol[_Rest]):
    """A graph's variable gives a variable, and a Dask array a Dask array."""

    @overload
    def __call__(self, x: _Lazy, *args: _Rest.args, **kwargs: _Rest.kwargs) -> _Lazy: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, x: object, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Result: ...


def register(source: Spec | type[Op], skipna: bool = False) -> Callable[[_Callable], _Callable]:
    """Make a function known to ``aggregate``, the warm-up, the tests and the docs."""

    def decorate(function: _Callable) -> _Callable:
        parameters = frozenset(inspect.signature(function).parameters)
        if meanings_of(function) is None:
            described()(function)
        FUNCTIONS[function.__name__] = Function(function, source, parameters, skipna)
        return function

    return decorate


def function(
    source: Spec | type[Op], skipna: bool = False
) -> Callable[[Callable[Concatenate[Any, _Rest], Result]], ArrayFunction[_Rest]]:
    """:func:`register`, for a function whose first argument is an array."""
    return cast(Any, register(source, skipna))
