"""One result for each group of the elements that share a label."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import NO_VALUE, Array
from nd4numba.dtypes import DType, is_integer
from nd4numba.kernels.plans import groups, order_groups
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.kernels.plans.grouping import Grouping
from nd4numba.options.base import Number, OrderOptions
from nd4numba.shape import Shape, reduced_shape

from .base import Chunking, Over, frozen_axis

if TYPE_CHECKING:
    from ..call import Aligned, Call

_FEW_GROUPS = 1 << 16
BYTES_EACH = 24  # of what indexes a group, besides its results


@dataclasses.dataclass(frozen=True)
class Groups(Over):
    """A run goes ``by`` a ``Grouping``. The groups take the place of the first reduced axis."""

    chunking, rereads_results, noun = Chunking.BY_GROUP, True, "group"

    axis: int | Shape | None
    labels_shape: Shape
    size: int
    keepdims: bool
    fill: Number | None
    # If each slice's groups were numbered apart, the user knows only so many.
    size_as_given: int = 0

    @classmethod
    def of(cls, caller: str, axis: Any, keepdims: Any, shape: Shape, size: int, fill: Any) -> Self:
        value = None if fill is None else Number.of(arrays.scalar(caller, "fill", fill))
        keeps = keepdims is not NO_VALUE and bool(keepdims)
        return cls(frozen_axis(caller, axis), shape, size, keeps, value)

    def check(self, call: Call, aligned: Aligned) -> None:
        (operands, shape, axes), caller = aligned, call.caller
        if not axes:
            raise ValueError(f"{caller}: there is no axis to group along, in shape {shape}")
        if self.labels_shape != tuple(shape[axis] for axis in axes):
            raise call.misplaced_labels(self.labels_shape, shape, axes)
        call.check_slices((1,), (0,), "where" in operands)
        is_lazy = any(map(arrays.is_chunked, operands.values()))
        slices = 1 if is_lazy else math.prod(reduced_shape(shape, axes, False))
        if (needed := self.size * (8 * slices + BYTES_EACH)) > arrays.machine_bytes():
            raise MemoryError(
                f"{caller}: {self.size:,} groups need {needed / 2**30:,.1f} GiB, which is more "
                "than this machine has; there are size= of them, or one more than the largest label"
            )

    def full_shape(self, shape: Shape, axes: Shape) -> Shape:
        return groups.full_shape(shape, axes, self.size)

    def shown(self, rank: int, axes: Shape) -> Shape:
        return tuple([axis for axis in range(rank) if self.keepdims or axis not in axes[1:]])

    def reducers(self, trip: Trip) -> Step:
        return self._of_present_groups(groups.reducers, trip)

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        if not isinstance(call.options, OrderOptions):
            return self.reducers(trip)
        plan = functools.partial(call.options.plan, skipna=call.skipna)
        return self._of_present_groups(functools.partial(order_groups.statistic, plan), trip)

    def _of_present_groups(self, plan: Callable[[Trip], Step], trip: Trip) -> Step:
        """If nearly every group is empty, only the others are reduced, and one that is."""
        if self.size <= max(4 * math.prod(self.labels_shape) + 1, _FEW_GROUPS):
            return plan(trip)
        view, axis = trip.viewer(), trip.axes[0] - len(trip.inputs.shape)

        def step(given: tuple[Array, ...], grouping: Grouping) -> Any:
            whole, present = view(given), groups.present(grouping)
            few = [result.take(np.append(present, 0), axis) for result in whole.results]
            part = whole._replace(results=few)
            fault = plan(part)(part.arrays(), grouping.among(present))
            for result, compact in zip(whole.results, few, strict=True):
                spread(compact, present, result, axis)
            return fault

        return step

    def _has_value(self, call: Call, dtype: DType) -> bool:
        """Whether the kernels give an empty group its result."""
        is_nan = call.skipna and not is_integer(dtype)
        return is_nan or (call.answers_empty_slices and not call.options.needs_an_element(dtype))

    def fills_in(self, call: Call, dtype: DType) -> bool:
        return self.fill is not None or not self._has_value(call, dtype)

    def can_fail(self, call: Call, dtype: DType) -> bool:
        return self.fill is None and is_integer(dtype) and not self._has_value(call, dtype)

    def absent(self, rank: int, axes: Shape, by: Any) -> Array:
        is_empty = np.ones(self.size, bool)
        is_empty[_present(by)] = False
        return is_empty.reshape([-1 if axis == axes[0] else 1 for axis in range(rank)])

    def result_type(self, call: Call, plain: DType, out: Any, has_gaps: bool) -> DType:
        if self.fill is not None:
            arrays.fill_value(call.caller, self.fill.value, plain)
        return plain

    def fill_in(
        self, call: Call, result: Array, dtype: DType, rank: int, mask: Any, by: Any
    ) -> Any:
        if mask is None and not self.fill and len(_present(by)) == self.size:
            return None
        absent = self.absent(rank, call.axes(rank), by)
        is_empty = call.beside(absent, result)
        if self.fill is not None:
            is_empty = result < 0 if call.spec.reducer.indexed else is_empty
            fill = arrays.fill_value(call.caller, self.fill.value, dtype)
            np.copyto(result, fill, "unsafe", is_empty)
            return None if mask is None else mask & ~is_empty
        if self.can_fail(call, dtype) and mask is None and result.size:
            group = by.first + absent.argmax()
            group = group % self.size_as_given if self.size_as_given else group
            raise ValueError(
                f"{call.caller}: group {group} is empty, and so has no result; pass fill="
            )
        if not (is_integer(dtype) or self._has_value(call, dtype)):
            np.copyto(result, arrays.fill_value(call.caller, None, dtype), "unsafe", is_empty)
        return None if mask is None else mask | is_empty


def _present(by: Any) -> Array:
    """A Dask task has no labels by the end, and knows which groups they had."""
    return groups.present(by) if isinstance(by, Grouping) else by.present


def spread(compact: Array, present: Array, whole: Array, axis: int) -> None:
    """``compact`` has the results of the groups that are ``present``, and then of an empty one."""
    source, target = np.moveaxis(compact, axis, 0), np.moveaxis(whole, axis, 0)
    if len(present) < len(target):
        target[...] = source[-1:]
    target[present] = source[:-1]
