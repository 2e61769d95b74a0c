"""The one route of a call: from frozen :class:`Call` objects and their operands to the results.

Calls in memory are prepared once for each layout, and kept in the memo. The others go to Dask or
to a graph. A job on 1 MiB flushes Python's own code from the cache, so every step from a function
to the tile loop shows in its time.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import empty, ndarray

from nd4numba import arrays
from nd4numba.arrays import NO_VALUE, Symbol
from nd4numba.foreign import frames
from nd4numba.kernels.runtime.memo import recall, remember
from nd4numba.spec import Spec

from . import sharing
from .call import Call, Convention, Operands, describe
from .literals import EXACT, key_of
from .over.axes import Axes
from .over.base import Over
from .over.maps import Maps
from .over.running import Running
from .prepared import Prepared
from .sharing import bare_envelope, serves

Outs: TypeAlias = tuple[Any, ...] | None  # an array or None for each output, if any is an array

# The package names the outer layers here, so that this one need not import them.
ADAPTERS: dict[str, str] = {}


class Lazy(NamedTuple):
    """The route to Dask or to a graph."""

    calls: tuple[Call, ...]
    name: str
    is_trivial: bool = False

    def run(self, operands: Operands, outs: Outs = None, by: Any = None) -> list[Any]:
        return adapter(self.name).run(self.calls, operands, outs or (), by)


Route: TypeAlias = Prepared | Lazy


def adapter(name: str) -> Any:
    return importlib.import_module(ADAPTERS[name])


def route(calls: tuple[Call, ...], operands: Operands, outs: Outs = None) -> Route:
    """Where calls go that share their operands, and their way of choosing elements."""
    for array in operands.values():
        if not isinstance(array, ndarray):
            return lazy(calls, list(operands.values()))
    envelope = sharing.envelope_of(calls, operands)
    # An ``out`` is checked against the very shape.
    key = (calls, envelope, *layouts(operands, envelope if outs is None else None))
    key += tuple(map(_layout, outs)) if outs else ()
    if known := recall(key):
        return known
    prepared = Prepared(calls, operands, outs, envelope)
    return remember(key, prepared) if all(call.options.is_small for call in calls) else prepared


def lazy(calls: tuple[Call, ...], values: Sequence[Any]) -> Lazy:
    return Lazy(calls, "graph" if any(isinstance(value, Symbol) for value in values) else "dask")


def layouts(operands: Operands, envelope: sharing.Envelope | None) -> list[Any]:
    """All that a plan depends on, but for what the ``envelope`` says."""
    key: list[Any] = []
    for name, array in operands.items():
        if type(array) is not ndarray:
            key += (name, _layout(array), _layout(np.ma.getmask(array)))
        elif envelope is None:
            key += (name, array.shape, array.strides, array.dtype)
        else:
            key += (name, envelope.longest and array.strides, array.dtype)
    return key


def _layout(array: Any) -> Any:
    if isinstance(array, ndarray):
        return array.shape, array.strides, array.dtype, array.flags.writeable
    return type(array)


def run(
    calls: tuple[Call, ...], operands: Operands, outs: Sequence[Any], by: Any = None
) -> list[Any]:
    """Each output as a function returns it. ``outs`` has an array or None for each."""
    wanted = given(outs)
    return list(map(unwrapped, route(calls, operands, wanted).run(operands, wanted, by), outs))


def reduce(
    spec: Spec, name: str, x: Any, axis: Any, dtype: Any, out: Any, keepdims: Any, where: Any,
    skipna: Any, values: tuple[Any, ...] = (), weights: Any = None, y: Any = None,
    running: tuple[bool, bool] = (False, False), convention: Convention = Convention.NUMPY,
) -> Any:  # fmt: skip
    """What a function with one result calls, and a class that has no more to say than one.

    The ``values`` are those of the spec's options. ``running`` has a scan's ``exclusive`` and
    ``reverse``.

    Describing a call takes as long as a small reduction. So the memo also knows a step by the bare
    arguments, where these are plain arrays and values that cannot be misread as keys.
    """
    asked: Any = values
    for value in values:
        if type(value) not in EXACT:
            asked = key_of(values)
            break
    axes = axis if axis is None or type(axis) is int else key_of((axis,)) or NO_VALUE
    is_bare = where is True and weights is None and asked is not None and axes is not NO_VALUE
    if y is not None:
        are_alike = type(x) is type(y) is ndarray and _layout(y) == _layout(x)
        is_bare = is_bare and are_alike and out is None
    bare: Any = None
    is_matrix = False
    if type(x) is not ndarray:
        is_matrix = isinstance(x, np.matrix) and convention is Convention.NUMPY
        if is_matrix:
            keepdims = keeps_two_axes(axis, keepdims)
        elif is_bare and out is None:  # no unit or label matters
            if spec.compares:
                frames.check_order(name, x)
            x = arrays.operand(name, x)
    if is_bare and dtype is None and type(x) is ndarray:
        shape = x.shape
        layout = out is None and x.size <= sharing.LARGEST_STRETCHED and bare_envelope(spec, x)
        flags = keepdims is NO_VALUE or not keepdims, not skipna, y is None, running, convention
        bare = (spec, layout or (shape, x.strides), x.dtype, axes, asked, flags)
        if out is not None:
            is_apart = type(out) is ndarray and not np.may_share_memory(out, x)
            bare = (bare, _layout(out)) if is_apart else None
        if known := recall(bare):
            step, shape_for, result_type = known
            if out is not None:
                step((x, out), None)
                return out
            result = empty(shape := shape_for(shape), result_type)
            step((x, result) if y is None else (x, y, result), None)
            return result if shape else result[()]

    weights, out = None if weights is NO_VALUE else weights, None if out is NO_VALUE else out
    over: Over = Maps.of(name, axis) if spec.maps else Axes.of(name, axis, keepdims)
    over = Running.of(name, axis, *running) if spec.scans else over
    options = spec.options.of(name, *values)
    call = describe(spec, name, options, over, dtype, skipna, weights is not None, convention)
    initial = values[0] if options.initial else None
    operands, outs = take_in(call, x, y, weights, where, initial, out), given((out,))
    chosen = route((call,), operands, outs)
    result = unwrapped(chosen.run(operands, outs)[0], out)
    if bare and isinstance(chosen, Prepared) and chosen.plain and serves(chosen.envelope, layout):
        remember(bare, (chosen.plain, chosen.outputs[0].shape_for, chosen.outputs[0].declared))
    return arrays.as_matrix(result) if is_matrix and out is None else result


def keeps_two_axes(axis: Any, keepdims: Any) -> Any:
    """``keepdims`` for an ``np.matrix``, of which only a reduction of every axis is a scalar."""
    return keepdims if axis is None else True


def take_in(
    call: Call, x: Any, y: Any, weights: Any, where: Any, initial: Any, out: Any,
    times: Any = None, labels: Any = None,
) -> Operands:  # fmt: skip
    arrays.required(call.caller, y if x is not None and "y" in call.spec.inputs else x)
    if call.spec.compares and type(x) is not ndarray:
        frames.check_order(call.caller, x)
    is_alone = where is True and y is weights is initial is times is labels is None
    if is_alone and (out is None or type(out) is ndarray):
        return {"x": arrays.operand(call.caller, x)}
    where = None if where is True or where is NO_VALUE else where
    operands = {"x": x, "y": y, "times": times, "weights": weights, "where": where}
    if labels is not None:
        operands["labels"] = frames.codes_of(labels)
    numbers = {"initial": initial, "out": out}
    return arrays.operands(call.caller, operands, numbers, not call.spec.y_is_mean, call.over.axis)


def unwrapped(result: Any, out: Any) -> Any:
    """A function returns a scalar in place of a new array with no axes."""
    return result[()] if out is None and isinstance(result, ndarray) and not result.ndim else result


def given(outs: Sequence[Any]) -> Outs:
    for out in outs:
        if out is not None:
            return tuple(outs)
    return None
