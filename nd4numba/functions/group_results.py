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
from nd4numba.core.over.groups import Groups
from nd4numba.dtypes import DType, is_integer
from nd4numba.kernels.plans.grouping import Grouping
from nd4numba.options.base import NoOptions, Number
from nd4numba.shape import Shape, flat_strides, slice_length


def run(calls: Sequence[Call], operands: Operands, outs: Sequence[Any], by: Any) -> list[Any]:
    """``by`` is a ``Grouping``, or else lazy labels."""
    if isinstance(by, Grouping):
        return route.run(tuple(calls), operands, outs, by)
    return route.lazy(tuple(calls), [by, *operands.values()]).run(operands, route.given(outs), by)


def run_in_steps(
    calls: Sequence[Call], operands: Operands, outs: Sequence[Any], by: Any, min_count: int
) -> list[Any]:
    lead, labels = leading(calls), getattr(by, "labels", by)
    (operands, shape, axes), over = lead.align(operands), lead.over
    assert isinstance(over, Groups)
    varying: Shape = ()
    if axes and labels.shape != tuple(shape[axis] for axis in axes):
        varying, labels = _numbered_apart(lead, labels, operands, over.size)
    wider = tuple(sorted((*axes, *varying)))
    size = over.size * slice_length(shape, varying)
    inner = Groups(wider, labels.shape, size, True, over.fill, over.size)
    if not isinstance(by, Grouping):
        by = labels
    elif labels is not by.labels:
        by = grouping_of(lead.caller, labels, size)

    def scratch(call: Call, dtype: DType, out: Any) -> Array | None:
        """A wider ``out`` must get the digits that the declared dtype would lose."""
        if not isinstance(out, np.ndarray) or is_integer(dtype):
            return None
        return np.empty((*call.options.extra_shape, *inner.full_shape(shape, wider)), out.dtype)

    def reduced(some: Sequence[Call], fill: Number | None, places: Sequence[Any]) -> list[Any]:
        some = [call._replace(over=dataclasses.replace(inner, fill=fill)) for call in some]
        return run(some, operands, places, by) if some else []

    @functools.cache
    def counts(skipna: bool) -> Any:
        source = spec.COUNT if len(lead.spec.inputs) == 1 else spec.COUNT_PAIRS
        counting = describe(source, lead.caller, NoOptions(), inner, None, skipna)
        return reduced([counting], None, [None])[0]

    declared = [(call, dtype) for call in calls for dtype in call.output_types(operands)]
    outputs = [(*pair, out) for pair, out in zip(declared, outs, strict=True)]
    # An index's fill must not be taken for an index, so it is put in last.
    indexing = [call for call in calls if call.spec.reducer.indexed]
    others = [call for call in calls if not call.spec.reducer.indexed]
    places = [scratch(*output) for output in outputs if not output[0].spec.reducer.indexed]
    values = iter(reduced(others, over.fill, places))
    indices = iter(reduced(indexing, over.fill and Number.of(-1), [None] * len(indexing)))
    results = []
    for call, dtype, out in outputs:
        result = next(indices if call.spec.reducer.indexed else values)
        finish = functools.partial(_finished, call, shape, wider, min_count)
        parts = (result, counts(call.skipna)) if min_count else (result,)
        result = _apart(_elementwise(finish, parts), shape, axes, varying, over)
        if out is not None:
            if not isinstance(result, np.ndarray):
                route.adapter("dask").refuse_outs(call.caller, "out", outs)
            call.check_out(out, result.shape, dtype, slice_length(shape, axes))
        results.append(result)
    return [
        result if out is None else _delivered(result, out)
        for result, out in zip(results, outs, strict=True)
    ]


def _delivered(result: Array, out: Array) -> Any:
    mask = np.ma.getmask(result) if arrays.is_masked([result]) else None
    return arrays.deliver(arrays.data_of(result), out, mask)


def _elementwise(function: Any, parts: Sequence[Any], dtype: Any = None) -> Any:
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
    labels = _elementwise(functools.partial(_shifted, call.caller, size), (labels, firsts), dtype)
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
    values, fill = np.array(result), call.over.fill
    is_short = np.broadcast_to(False if counts is None else counts < min_count, values.shape)
    if call.spec.reducer.indexed:
        old, new = flat_strides(shape, wider), flat_strides(shape, call.axes(len(shape)))
        is_short = is_short | (values < 0)
        places = (values // max(old[a], 1) % max(shape[a], 1) * new[a] for a in wider)
        values = functools.reduce(np.add, places)
    if is_masked := arrays.is_masked([result]):
        mask = np.ma.getmaskarray(result)
        mask = mask & ~is_short if fill else mask | is_short
    if fill or not is_integer(values.dtype):
        values[is_short] = arrays.fill_value(call.caller, fill and fill.value, values.dtype)
    elif not is_masked and is_short.any():
        raise ValueError(
            f"{call.caller}: a group has fewer than min_count={min_count} elements, and "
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
