"""Groups whose results take a further step: with a ``min_count``, or with labels that vary along
the kept axes. Each slice's groups are then numbered apart, as groups of one larger slice."""

from __future__ import annotations

import dataclasses
import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba import arrays, spec
from nd4numba.arrays import Array
from nd4numba.core import route
from nd4numba.core.call import Call, Operands, describe, leading
from nd4numba.core.labels import grouping_of, labels_of
from nd4numba.core.over.base import Over
from nd4numba.core.over.groups import Groups
from nd4numba.dtypes import DType, is_integer
from nd4numba.kernels.plans.grouping import Grouping
from nd4numba.options.base import NoOptions, Number
from nd4numba.shape import Shape, flat_strides, slice_length

Declared = Sequence[tuple[Call, DType]]  # for each output


def run(calls: Sequence[Call], operands: Operands, outs: Sequence[Any], by: Any) -> list[Any]:
    """``by`` is a ``Grouping``, or else lazy labels."""
    if isinstance(by, Grouping):
        return route.run(tuple(calls), operands, outs, by)
    return route.lazy(tuple(calls), [by, *operands.values()]).run(operands, route.given(outs), by)


def run_in_steps(
    calls: Sequence[Call], operands: Operands, outs: Sequence[Any], by: Any, min_count: int
) -> list[Any]:
    lead = leading(calls)
    (operands, shape, axes), over = lead.align(operands), lead.over
    assert isinstance(over, Groups)
    varying: Shape = ()
    if is_broadcast := bool(axes) and by.shape != tuple(shape[axis] for axis in axes):
        varying, labels = _numbered_apart(lead, getattr(by, "labels", by), operands, over.size)
    wider = tuple(sorted((*axes, *varying)))
    size = over.size * slice_length(shape, varying)
    if is_broadcast:
        by = grouping_of(lead.caller, labels, size) if isinstance(by, Grouping) else labels
    inner = Groups(wider, by.shape, size, True, over.fill, over.size)

    def reduced(some: Sequence[Call], fill: Number | None, places: Sequence[Any]) -> list[Any]:
        some = [call._replace(over=dataclasses.replace(inner, fill=fill)) for call in some]
        return run(some, operands, places, by) if some else []

    @functools.cache
    def counts(skipna: bool) -> Any:
        return reduced([counting(calls, inner, skipna)], None, [None])[0]

    declared = [(call, dtype) for call in calls for dtype in call.output_types(operands)]
    # An index's fill must not be taken for an index, so it is put in last.
    indexing = [call for call in calls if call.spec.reducer.indexed]
    others = [call for call in calls if not call.spec.reducer.indexed]
    pairs = zip(declared, scratches(declared, outs, inner.full_shape(shape, wider)), strict=True)
    places = [place for (call, _), place in pairs if not call.spec.reducer.indexed]
    values = iter(reduced(others, over.fill, places))
    indices = iter(reduced(indexing, over.fill and Number.of(-1), [None] * len(indexing)))
    results = []
    for call, _ in declared:
        result = next(indices if call.spec.reducer.indexed else values)
        finish = functools.partial(_finished, call, shape, wider, min_count)
        parts = (result, counts(call.skipna)) if min_count else (result,)
        results.append(_apart(elementwise(finish, parts), shape, axes, varying, over))
    return delivered(declared, results, outs, operands)


def counting(calls: Sequence[Call], over: Over, skipna: bool) -> Call:
    """The call that counts their elements."""
    source = spec.COUNT if len(calls[0].spec.inputs) == 1 else spec.COUNT_PAIRS
    return describe(source, calls[0].caller, NoOptions(), over, None, skipna)


def scratches(declared: Declared, outs: Sequence[Any], full: Shape | None = None) -> list[Any]:
    """What to write to in place of each ``out``. A wider one must get the digits that the declared
    dtype would lose. By default they have the very shapes."""
    return [
        np.empty(out.shape if full is None else (*call.options.extra_shape, *full), out.dtype)
        if isinstance(out, np.ndarray) and not is_integer(dtype)
        else None
        for (call, dtype), out in zip(declared, outs, strict=True)
    ]


def delivered(
    declared: Declared, results: Sequence[Any], outs: Sequence[Any], operands: Operands
) -> list[Any]:
    """No ``out`` is written until all have been checked."""
    for (call, dtype), result, out in zip(declared, results, outs, strict=True):
        if out is not None:
            if not isinstance(result, np.ndarray):
                route.adapter("dask").refuse_outs(call.caller, "out", outs)
            call.check_out(out, result.shape, dtype, slice_length(*call.align(operands)[1:]))
    masks = (np.ma.getmask(result) if arrays.is_masked([result]) else None for result in results)
    return [
        result if out is None else arrays.deliver(arrays.data_of(result), out, mask)
        for result, out, mask in zip(results, outs, masks, strict=True)
    ]


def elementwise(function: Any, parts: Sequence[Any], dtype: Any = None) -> Any:
    if isinstance(parts[0], np.ndarray):
        return function(*parts)
    return sys.modules["dask.array"].core.elemwise(function, *parts, dtype=dtype or parts[0].dtype)


def _numbered_apart(call: Call, labels: Any, operands: Operands, size: int) -> tuple[Shape, Any]:
    """The kept axes along which the labels vary, and labels for those and the reduced ones."""
    aligned, shape, axes = call.align({**operands, "labels": labels})
    labels = aligned["labels"]
    varying = tuple(a for a, extent in enumerate(labels.shape) if extent != 1 and a not in axes)
    extents = [extent if axis in varying else 1 for axis, extent in enumerate(shape)]
    dtype = np.int32 if size * math.prod(extents) < 2**31 else np.int64
    firsts = (size * np.arange(math.prod(extents), dtype=dtype)).reshape(extents)
    labels = elementwise(functools.partial(_shifted, call.caller, size), (labels, firsts), dtype)
    wider = [axis for axis in range(len(shape)) if axis in axes or axis in varying]
    index = tuple(slice(None) if axis in wider else 0 for axis in range(len(shape)))
    return varying, np.broadcast_to(labels[index], tuple(shape[axis] for axis in wider))


def _shifted(caller: str, size: int, labels: Any, firsts: Array) -> Array:
    labels = grouping_of(caller, labels_of(caller, labels), size).labels
    shifted = np.add(labels, firsts, dtype=firsts.dtype, casting="unsafe")
    np.copyto(shifted, -1, where=labels < 0)
    return shifted


def _finished(
    call: Call, shape: Shape, wider: Shape, min_count: int, result: Array, counts: Any = None
) -> Array:
    """Give an index its place within the call's own axes, and a short group its fill."""
    if not call.spec.reducer.indexed:
        return filled(call, call.over.fill, min_count, result, counts)
    old, new = flat_strides(shape, wider), flat_strides(shape, call.axes(len(shape)))
    flat = arrays.data_of(result)
    places = (flat // max(old[a], 1) % max(shape[a], 1) * new[a] for a in wider)
    return filled(
        call, call.over.fill, min_count, result, counts, functools.reduce(np.add, places), flat < 0
    )


def filled(
    call: Call, fill: Number | None, min_count: int, result: Array, counts: Any,
    values: Array | None = None, is_short: Any = False,
) -> Array:  # fmt: skip
    """The result, or other ``values`` with its mask, with the fill where too few elements count."""
    values = np.array(result) if values is None else values
    is_short = (
        np.broadcast_to(False if counts is None else counts < min_count, values.shape) | is_short
    )
    if is_masked := arrays.is_masked([result]):
        mask = np.ma.getmaskarray(result)
        mask = mask & ~is_short if fill else mask | is_short
    if fill or not is_integer(values.dtype):
        values[is_short] = arrays.fill_value(call.caller, fill and fill.value, values.dtype)
    elif not is_masked and is_short.any():
        raise ValueError(
            f"{call.caller}: a {call.over.noun} has fewer than min_count={min_count} elements, and "
            f"{values.dtype} has no NaN for it; pass fill="
        )
    return np.ma.MaskedArray(values, mask) if is_masked else values


def _apart(result: Any, shape: Shape, axes: Shape, varying: Shape, over: Groups) -> Any:
    """From a result that keeps every axis, and has all of the groups along the first reduced."""
    rank, extra = len(shape), result.shape[: result.ndim - len(shape)]
    first = min(*axes, *varying, rank)
    others = [axis for axis in range(rank) if axis not in axes and axis not in varying]
    order = [
        *(a for a in others if a < first),
        *varying,
        axes[0],
        *(a for a in others if a > first),
    ]
    extents = [over.size if axis == axes[0] else shape[axis] for axis in order]
    places = [*range(len(extra)), *(len(extra) + np.argsort(order)).tolist()]
    result, shown = result.reshape((*extra, *extents)).transpose(places), over.shown(rank, axes)
    return result[(..., *(None if axis in axes[1:] else slice(None) for axis in shown))]
