"""The one path for a call: from a frozen :class:`Call` and its operands to a route.

A route is ``noOp``, a reduction, a scan or an order statistic in memory, Dask, or a graph. Those in
memory are prepared once for each layout, and kept in the memo. A job on 1 MiB flushes Python's own
code from the cache, so every step from a function to the tile loop shows in its time.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy import empty, ndarray

from . import arrays, memory
from .arrays import NO_VALUE, Symbol
from .call import Call, Convention, describe, is_plain_tuple
from .kernels.runtime.memo import recall, remember
from .order.options import Options
from .order.route import Ordered
from .shape import Shape
from .spec import QUANTILE, Spec, Takes

Found: TypeAlias = dict[str, Any]  # operands by name: x, and perhaps y, weights and where
Outs: TypeAlias = tuple[Any, ...] | None  # an array or None for each call, if any is an array

# The package names the outer layers here, so that this one need not import them.
ADAPTERS: dict[str, str] = {}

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
    convention: Convention = Convention.NUMPY, switches: Sequence[Any] = (),
) -> Any:  # fmt: skip
    """What a function calls, and a class that has no more to say than one.

    Describing a call takes as long as a small reduction. So the memo also knows a route's job by
    the bare arguments, where these are plain arrays and options that cannot be misread as keys.
    """
    bare: Any = None
    is_matrix = False
    if type(x) is not ndarray:
        is_matrix = isinstance(x, np.matrix) and convention is Convention.NUMPY
        if is_matrix:
            keepdims = keeps_two_axes(axis, keepdims)
        elif where is True and weights is y is initial is out is None:  # no unit or label matters
            x = arrays.operand(name, x)
    if (
        type(x) is ndarray
        and where is True
        and dtype is initial is weights is fill is y is None
        and exclusive is reverse is False
        and not switches
        and type(ddof) is int
        and keepdims is not NO_VALUE
        and (axis is None or type(axis) is int or is_plain_tuple(axis))
    ):
        shape: Any = x.shape
        if shape and shape[0] >= _SHORTEST_ELASTIC and x.size <= _LARGEST_ELASTIC and out is None:
            shape = _envelope(x) or shape
        bare = (spec, convention, shape, x.strides, x.dtype, axis, ddof, not keepdims, not skipna)
        if out is not None:
            apart = type(out) is ndarray and not np.may_share_memory(out, x)
            bare = (bare, _layout(out)) if apart else None
        if known := recall(bare):
            job, params, shape, result_type, growth = known
            if out is not None:
                job.run(params, (x, out))
                return out
            result = empty((len(x) * growth, *shape[1:]) if growth else shape, result_type)
            job.run(params, (x, result))
            return result if shape else result[()]

    weights = None if weights is NO_VALUE else weights
    out = None if out is NO_VALUE else out
    call = describe(
        spec, name, convention, axis, keepdims, dtype, skipna, weights is not None, ddof,
        initial, fill, None, exclusive, reverse, None, switches,
    )  # fmt: skip
    found, outs = take_in(call, x, y, weights, where, initial, out), None if out is None else (out,)
    chosen = route((call,), found, outs)
    if bare and isinstance(chosen, memory.Prepared) and chosen.is_plain:
        job, params, _ = chosen.launches[0]
        remember(bare, (job, params, chosen.shape, chosen.dtypes[0], chosen.growth))
    result = unwrapped(chosen.run(found, outs)[0], out)
    return arrays.as_matrix(result) if is_matrix and out is None else result


def ordered(
    spec: Spec, name: str, options: Options, x: Any, axis: Any, outs: Sequence[Any],
    keepdims: bool, where: Any, skipna: bool, weights: Any = None,
) -> list[Any]:  # fmt: skip
    """What an order statistic's function calls. There is one of ``outs`` for each result."""
    is_matrix = isinstance(x, np.matrix) and spec is QUANTILE and not options.members
    keepdims = keeps_two_axes(axis, keepdims) if is_matrix else keepdims
    call = describe(
        spec, name, Convention.NUMPY, axis, keepdims, None, skipna, weights is not None, 0, None,
        None, order=options,
    )  # fmt: skip
    outs = [None if out is NO_VALUE else out for out in outs]
    found, wanted = take_in(call, x, None, weights, where, None, outs[0]), given(outs)
    results = list(map(unwrapped, route((call,), found, wanted).run(found, wanted), outs))
    return list(map(arrays.as_matrix, results)) if is_matrix and not wanted else results


def keeps_two_axes(axis: Any, keepdims: Any) -> Any:
    """``keepdims`` for an ``np.matrix``, of which only a reduction of every axis is a scalar."""
    return keepdims if axis is None else True


def take_in(call: Call, x: Any, y: Any, weights: Any, where: Any, initial: Any, out: Any) -> Found:
    arrays.required(call.caller, y if x is not None and "y" in call.spec.inputs else x)
    if where is True and y is weights is initial is None and (out is None or type(out) is ndarray):
        return {"x": arrays.operand(call.caller, x)}
    where = None if where is True or where is NO_VALUE else where
    given = {"x": x, "y": y, "weights": weights, "where": where}
    joins = call.spec.takes is not Takes.DDOF
    return arrays.operands(call.caller, given, {"initial": initial, "out": out}, joins)


def unwrapped(result: Any, out: Any) -> Any:
    """A function returns a scalar in place of a new array with no axes."""
    return result[()] if out is None and isinstance(result, ndarray) and not result.ndim else result


def given(outs: Sequence[Any]) -> Outs:
    for out in outs:
        if out is not None:
            return tuple(outs)
    return None


def route(calls: tuple[Call, ...], found: Found, outs: Outs) -> Route:
    """Where calls that share their operands go."""
    key: tuple[Any, ...] = calls
    lead = calls[0]
    is_rigid = lead.reverse or lead.matrix is not None or lead.order is not None
    envelope = None if is_rigid else _common_envelope(found)
    shared = envelope if outs is None else None  # an ``out`` is checked against the very shape
    for name, array in found.items():
        if type(array) is ndarray:
            key += (name, shared or array.shape, array.strides, array.dtype)
        elif isinstance(array, ndarray):
            key += (name, _layout(array), _layout(np.ma.getmask(array)))
        else:
            symbolic = any(isinstance(value, Symbol) for value in found.values())
            return Lazy(calls, "graph" if symbolic else "dask_order" if lead.order else "dask")
    for out in outs or ():
        key += (_layout(out),)
    if lead.order is not None:
        chosen = recall(key) or Ordered(lead, found, outs)
        return remember(key, chosen) if lead.order.is_reusable else chosen
    return recall(key) or remember(
        key, memory.prepare(calls, found, outs, envelope[0] if envelope else 0)
    )


def _layout(array: Any) -> Any:
    if isinstance(array, ndarray):
        return array.shape, array.strides, array.dtype, array.flags.writeable
    return type(array)


def _envelope(x: Any) -> tuple[int, Shape] | None:
    """For a small array that can share an *elastic* plan: a bound on its length, and the rest of
    its shape. Planning takes far longer than a small reduction, so one plan is made for the next
    power of two, and serves every length above a half of that.
    """
    if type(x) is not ndarray or not 0 < x.size <= _LARGEST_ELASTIC:
        return None
    shape = x.shape
    if not shape or shape[0] < _SHORTEST_ELASTIC:
        return None
    in_order = x.strides[0] > 0 if len(shape) == 1 else x.flags.c_contiguous
    return (1 << (shape[0] - 1).bit_length(), shape[1:]) if in_order else None


def _common_envelope(found: Found) -> tuple[int, Shape] | None:
    x = found["x"]
    for array in found.values():
        if array is not x and (array.shape != x.shape or not _envelope(array)):
            return None
    return _envelope(x)
