"""The route for reductions by group, of arrays in memory."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import arrays, checks, dispatch, memory
from .arrays import Array
from .call import Aligned, Call, bind_all, leading
from .dtypes import is_integer
from .kernels.plans import ordering
from .kernels.plans.engine import Inputs
from .kernels.plans.groups import Grouping
from .order import route as order
from .shape import Shape
from .spec import Empty, Takes

_FEW_GROUPS = 1 << 16


def labels_of(name: str, labels: Any, aligned: Aligned) -> Any:
    """Integers shaped like the reduced axes. A masked one is in no group."""
    labels, (_, shape, axes) = arrays.operand(f"{name}: labels", labels), aligned
    if labels.dtype.kind not in "iu" and labels.size:
        raise TypeError(
            f"{name}: labels must be integers, not {labels.dtype}; number them with "
            "np.unique(labels, return_inverse=True)"
        )
    if not axes:
        raise ValueError(f"{name}: there is no axis to group along, in shape {shape}")
    if labels.shape != (expected := tuple(shape[axis] for axis in axes)):
        raise ValueError(
            f"{name}: labels have shape {labels.shape}, but the reduced axes {axes} of x have "
            f"{expected}; axis= says which axes the labels lie along"
        )
    if isinstance(labels, np.ma.MaskedArray) or labels.dtype.kind not in "iu":
        return np.ma.filled(labels.astype(np.int64), -1)
    return labels


def grouping_of(name: str, labels: Array, size: int | None) -> Grouping:
    grouping = Grouping(labels, size)
    if size is not None and grouping.largest >= size:
        raise ValueError(f"{name}: the label {grouping.largest} is not below size={size}")
    return grouping


def check_room(name: str, grouping: Grouping, shape: Shape, axes: Shape) -> None:
    """One stray label must not take the machine's memory."""
    # A result, and what counts and indexes each group, even where no slice is kept.
    size = 8 * (math.prod(grouping.result_shape(shape, axes)) + 3 * grouping.size)
    if size > arrays.machine_bytes():
        raise MemoryError(
            f"{name}: {grouping.size:,} groups need {size / 2**30:,.1f} GiB, which is more than "
            f"this machine has; the largest label is {grouping.largest:,}, so number them from 0"
        )


def reduce(
    calls: Sequence[Call], given: Mapping[str, Any], grouping: Grouping, fill: Any
) -> list[list[Any]]:
    """Each call's results, with the axes of ``Grouping.result_shape`` after any for members."""
    lead = leading(calls)
    found, shape, axes = lead.align(given)
    check_room(lead.caller, grouping, shape, axes)
    if grouping.size > max(4 * grouping.labels.size, _FEW_GROUPS):
        return _sparsely(calls, found, grouping, fill, axes[0] - len(shape))
    inputs, masked = memory.inputs_of(lead, found, shape), arrays.is_masked(found.values())
    emptied = checks.emptied_groups(inputs, axes, grouping) if inputs.masks else np.False_
    ending = Ending(grouping, axes, fill, masked, "where" in found)
    reducers = [call for call in calls if call.order is None]
    raw = iter(_reducers(reducers, found, inputs, axes, grouping) if reducers else ())
    results = []
    for call in calls:
        if call.order is None:
            results.append([ending.finish(call, next(raw), emptied)])
            continue
        own = {name: array for name, array in found.items() if call.weighted or name != "weights"}
        parts = _order_statistic(call, Aligned(own, shape, axes), ending, emptied)
        results.append([ending.finish(call, part, emptied) for part in parts])
    return results


def _sparsely(
    calls: Sequence[Call], found: Mapping[str, Any], grouping: Grouping, fill: Any, axis: int
) -> list[list[Any]]:
    """Nearly every group is empty, so only the others are reduced, and the first empty one."""
    labels = grouping.labels.astype(np.int64)
    present = np.unique(labels[labels >= 0])
    empty = int(np.count_nonzero(present == np.arange(len(present))))
    present = np.insert(present, empty, empty)
    dense = Grouping(np.where(labels < 0, -1, present.searchsorted(labels)), len(present))

    def spread(result: Any) -> Any:
        if np.ma.isMaskedArray(result):
            return np.ma.MaskedArray(spread(result.data), spread(np.ma.getmaskarray(result)))
        whole = np.repeat(np.take(result, [empty], axis), grouping.size, axis)
        np.moveaxis(whole, axis, 0)[present] = np.moveaxis(result, axis, 0)
        return whole

    return [list(map(spread, own)) for own in reduce(calls, found, dense, fill)]


def _strides(inputs: Inputs) -> Sequence[int]:
    return inputs.data[0].strides if inputs.data[0].shape == inputs.shape else ()


def _reducers(
    calls: Sequence[Call], found: Mapping[str, Any], inputs: Inputs, axes: Shape, grouping: Grouping
) -> list[Array]:
    dtypes = [call.output_type(call.input_types(found)) for call in calls]
    inputs = inputs if leading(calls).weighted else inputs._replace(weights=None)
    for call in calls:
        check_options(call, "where" in found)
        if call.refuses_negative_weights:
            checks.check_weights(call, found["weights"], lambda: inputs)
    ops = bind_all(calls, dtypes, found, inputs.masked)
    if arrays.is_masked(found.values()):
        ops = list(map(checks.marking_exhausted, calls, ops))
    shape = grouping.result_shape(inputs.shape, axes)
    results = [arrays.allocate(calls[0].caller, shape, dtype, _strides(inputs)) for dtype in dtypes]
    grouping.reduce(ops, inputs, axes, results)
    return results


def check_options(call: Call, has_where: bool) -> None:
    call.check_slices((1,), (0,), has_where)


def _order_statistic(call: Call, aligned: Aligned, ending: Ending, emptied: Any) -> list[Array]:
    (found, shape, axes), grouping = aligned, ending.grouping
    inputs, dtypes = order.inputs_of(call, found, shape), order.declared(call, aligned)[1]
    own, members = grouping.result_shape(shape, axes), call.order.members
    results = [arrays.allocate(call.caller, (math.prod(members), *own), dtype) for dtype in dtypes]
    if results[0].size:
        sizes = grouping.runs.sizes
        if is_integer(dtypes[0]) and "where" in found:
            checks.check_not_empty(
                call, inputs, axes, emptied | ending.empty_groups(len(own)), grouping
            )
        huge = np.flatnonzero(sizes > ordering.longest_group(inputs)).tolist()
        rest = grouping.without(huge) if huge else grouping
        launch = call.order.plan(inputs, axes, results, call.skipna, grouping=rest)
        order.check_fault(call.caller, launch(inputs, results))
        for group in huge:  # each is a huge slice, with the other groups left out
            kept = [axis for axis in range(len(shape)) if axis not in axes]
            where = np.expand_dims(grouping.labels == group, kept) & found.get("where", True)
            alone, plain = {**found, "where": where}, call._replace(keepdims=True)
            parts = dispatch.route((plain,), alone, None).run(alone, None)
            for result, part in zip(results, parts, strict=True):
                place = result[(*[slice(None)] * (1 + axes[0]), slice(group, group + 1))]
                place[...] = arrays.data_of(part).reshape(place.shape)
    return [result.reshape(*members, *own) for result in results]


class Ending:
    """What is left to do to a result: empty groups, indices of nothing, and masks."""

    def __init__(
        self, grouping: Any, axes: Shape, fill: Any, masked: bool, has_where: bool
    ) -> None:
        """Of the ``grouping``, only the ``sizes`` are needed."""
        self.grouping, self.axes, self.fill = grouping, axes, fill
        self.masked, self.has_where = masked, has_where

    def empty_groups(self, rank: int) -> Array:
        return (self.grouping.sizes == 0).reshape(-1, *[1] * (rank - self.axes[0] - 1))

    def finish(self, call: Call, result: Array, emptied: Any) -> Any:
        mask, rank = None, result.ndim - len(call.order.members if call.order else ())
        if self.masked:
            mask = checks.result_mask(call, result, np.broadcast_to(emptied, result.shape).copy())
        has_value = call.spec.empty is Empty.ANSWERED or call.initial is not None
        has_value = has_value and not (call.order and is_integer(result.dtype))
        needs_nan = not has_value and not (call.skipna and not is_integer(result.dtype))
        if self.fill is not None or needs_nan or self.masked:
            empty = np.broadcast_to(self.empty_groups(rank), result.shape)
            if call.spec.takes is Takes.FILL and self.fill is not None:
                empty = result < 0
            mask = self._fill(call, result, empty, mask, has_value)
        if call.may_fail(self.has_where) and self.fill is None:
            checks.check_indices(call, result, False if mask is None else mask)
        return arrays.deliver(result, None, mask)

    def _fill(self, call: Call, result: Array, empty: Array, mask: Any, has_value: bool) -> Any:
        """Returns the mask."""
        if self.fill is not None:
            np.copyto(result, arrays.fill_value(call.caller, self.fill, result.dtype), where=empty)
            return None if mask is None else mask & ~empty
        if not has_value and not is_integer(result.dtype):
            np.copyto(result, arrays.fill_value(call.caller, None, result.dtype), where=empty)
        elif not has_value and mask is None and empty.any():
            group = int(np.argmin(self.grouping.sizes))
            raise ValueError(
                f"{call.caller}: group {group} is empty, and so has no result; pass fill="
            )
        return None if mask is None else mask | empty
