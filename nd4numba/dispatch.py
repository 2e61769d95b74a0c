"""The one path for a call: from a frozen :class:`Call` and its operands to a route.

A route is ``noOp``, a reduction or a scan in memory, Dask, or a graph. Those in memory are
prepared once for each layout, and kept in the memo. A job on 1 MiB flushes Python's own code from
the cache, so every step from a function to the tile loop shows in its time.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from . import arrays, memory
from .arrays import Symbol
from .call import Call, Convention, describe
from .memo import recall, remember
from .spec import Spec

Found: TypeAlias = dict[str, Any]  # operands by name: x, and perhaps y, weights and where
Outs: TypeAlias = tuple[Any, ...] | None  # an array or None for each call, if any is an array

# The package names the outer layers here, so that this one need not import them.
ADAPTERS: dict[str, str] = {}

_NUMPY = Convention.NUMPY
_SHORTEST_ELASTIC, _LARGEST_ELASTIC = 17, 1 << 15


class Route(Protocol):
    @property
    def is_trivial(self) -> bool:
        """Whether every slice has one element."""

    def run(self, found: Found, outs: Outs) -> list[Any]:
        """The result of each call."""


class Lazy(NamedTuple):
    """The route to Dask or to a graph."""

    calls: tuple[Call, ...]
    name: str
    is_trivial: bool = False

    def run(self, found: Found, outs: Outs) -> list[Any]:
        return adapter(self.name).run(self.calls, found, outs or (None,) * len(self.calls))


def adapter(name: str) -> Any:
    return importlib.import_module(ADAPTERS[name])


def reduce(
    spec: Spec, name: str, x: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, where: Any,
    skipna: bool, initial: Any = None, ddof: float = 0, weights: Any = None, fill: Any = None,
    y: Any = None, exclusive: bool = False, reverse: bool = False,
) -> Any:  # fmt: skip
    """What a function calls."""
    call = describe(
        spec, name, _NUMPY, axis, keepdims, dtype, skipna, weights is not None, ddof, initial, fill,
        None, exclusive, reverse,
    )  # fmt: skip
    found = {"x": x}
    if (
        type(x) is not np.ndarray
        or where is not True
        or weights is not None
        or len(spec.inputs) > 1
    ):
        found = _take_in(call, x, y, weights, where)
    outs = None if out is None else (out,)
    (result,) = route((call,), found, outs).run(found, outs)
    return result if result.shape else unwrapped(result, out)


def _take_in(call: Call, x: Any, y: Any, weights: Any, where: Any) -> Found:
    if x is None or (y is None and "y" in call.spec.inputs):
        raise TypeError(f"{call.label}: expected an array, got None")
    if y is not None and type(x) in (bool, int, float):
        x = arrays.operand(call.label, x, arrays.operand(call.label, y).dtype)
    where = None if where is True else where
    return arrays.operands(call.label, {"x": x, "y": y, "weights": weights, "where": where})


def unwrapped(result: Any, out: Any) -> Any:
    """A function returns a scalar in place of a new array with no axes."""
    return (
        result[()] if out is None and isinstance(result, np.ndarray) and not result.ndim else result
    )


def given(outs: Sequence[Any]) -> Outs:
    for out in outs:
        if out is not None:
            return tuple(outs)
    return None


def route(calls: tuple[Call, ...], found: Found, outs: Outs) -> Route:
    """Where calls that share their operands go."""
    key: tuple[Any, ...] = calls
    for name, array in found.items():
        if type(array) is np.ndarray:
            key += (name, array.shape, array.strides, array.dtype)
        elif isinstance(array, np.ndarray):
            key += (name, _layout(array), _layout(np.ma.getmask(array)))
        else:
            symbolic = any(isinstance(value, Symbol) for value in found.values())
            return Lazy(calls, "graph" if symbolic else "dask")
    if outs is not None:
        key += tuple([(_layout(out), _is_writable(out)) for out in outs])
    return recall(key) or remember(key, _prepare(calls, found, outs))


def _layout(array: Any) -> Any:
    return (
        (array.shape, array.strides, array.dtype) if isinstance(array, np.ndarray) else type(array)
    )


def _is_writable(out: Any) -> bool:
    return isinstance(out, np.ndarray) and out.flags.writeable


def _prepare(calls: tuple[Call, ...], found: Found, outs: Outs) -> Route:
    """Planning takes far longer than a small reduction. So small arrays that differ only in
    ``len(x)`` share an *elastic* plan, made for the next power of two."""
    x, call = found["x"], calls[0]
    shape = x.shape
    small = shape and shape[0] >= _SHORTEST_ELASTIC and 0 < x.size <= _LARGEST_ELASTIC
    if not small or outs is not None or call.reverse or call.matrix is not None:
        return memory.prepare(calls, found, outs)
    envelope = (1 << (shape[0] - 1).bit_length(), *shape[1:])
    key: tuple[Any, ...] = (envelope, *calls)
    for name, array in found.items():
        in_order = array.strides[0] > 0 if array.ndim == 1 else array.flags.c_contiguous
        if type(array) is not np.ndarray or array.shape != shape or not in_order:
            return memory.prepare(calls, found, outs)
        key += (name, array.strides, array.dtype)
    if shared := recall(key):
        return shared
    layouts = {name: as_strided(a, envelope, a.strides) for name, a in found.items()}  # never read
    return remember(key, memory.prepare(calls, layouts, None, elastic=True))
