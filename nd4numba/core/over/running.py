"""One result for each element: that of the elements so far along some axes, in C order."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.dtypes import BOOL, DType, element_dtype, is_integer
from nd4numba.kernels.plans import engine, scans, segments
from nd4numba.kernels.plans.engine import Bound, Inputs, Step, Trip
from nd4numba.kernels.plans.scans import Course
from nd4numba.kernels.reductions.series import OpensWithGap
from nd4numba.options.base import Number
from nd4numba.shape import Shape, axis_number, known_size

from .base import Chunking, EachElement, Finder, Result, frozen_axis
from .windows import Windows, fill_of

if TYPE_CHECKING:
    from ..call import Aligned, Call, Operands


@dataclasses.dataclass(frozen=True)
class Running(EachElement):
    """As ``cumsum`` runs. The run of a chunk that has a ``place`` goes ``by`` its carry."""

    chunking = Chunking.CARRY
    advice: ClassVar[str] = "nd.running takes fill="

    exclusive: bool = False
    reverse: bool = False

    @classmethod
    def of(cls, caller: str, axis: Any, exclusive: Any, reverse: Any) -> Self:
        return cls(frozen_axis(caller, axis), bool(exclusive), bool(reverse))

    def can_stretch(self) -> bool:
        return not (self.reverse or self.size or self.place)

    def reshaped(self, call: Call, shape: Shape) -> Any:
        return (known_size(shape),) if call.flattens(len(shape)) else shape

    def works_in_place(self, call: Call) -> bool:
        return not call.spec.is_order_statistic

    def course(self, caller: str, declared: DType, working: DType) -> Course:
        fill = arrays.fill_words(caller, self.fill and self.fill.value, declared)
        return Course(working, self.exclusive, self.reverse, self.size, 0, fill, place=self.place)

    def taken(self, inputs: Inputs, axes: Shape) -> Inputs:
        return Course(BOOL, reverse=self.reverse, place=self.place).inputs(inputs, axes)

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        course, (op,) = self.course(call.caller, declared, working), trip.ops
        is_moderate = not (self.place or trip.any_length) and engine.moderation(op, trip.inputs)
        if not is_moderate:
            return scans.scan(trip, course)

        def plan(trip: Trip, moderate: bool) -> Step:
            return scans.scan(trip._replace(ops=[op.specialized(moderate=moderate)]), course)

        return engine.by_facts(trip, lambda arrays, _: is_moderate(arrays), plan)

    def guard(self, call: Call, dtype: DType, operands: Operands) -> Callable[..., None] | None:
        if self.fill is not None or not is_integer(dtype) or "labels" not in operands:
            return None
        return functools.partial(self._refuse_outsiders, call.caller, dtype)

    def _refuse_outsiders(self, caller: str, dtype: DType, operands: Operands, _: Any) -> None:
        labels = operands["labels"]
        if labels.size and engine.any_negative(Inputs(labels.shape, (labels,))):
            raise ValueError(
                f"{caller}: an element is in no group, and {dtype} has no NaN for it; {self.advice}"
            )


@dataclasses.dataclass(frozen=True)
class Expanding(Running):
    """As ``running`` does: a result with too few elements is the fill, and none is masked."""

    masks_results, advice = False, "pass fill="
    can_rank = True

    min_count: int = 0
    fill: Number | None = None

    @classmethod
    def of(cls, caller: str, axis: Any, reverse: Any, min_count: Any, fill: Any) -> Self:  # type: ignore[override]
        least = arrays.whole_number(caller, "min_count", min_count, least=0)
        axis, value = axis_number(caller, axis), fill_of(caller, fill)
        return cls(axis, False, bool(reverse), min_count=least, fill=value)

    @property
    def answers_failures(self) -> bool:
        return True

    def check(self, call: Call, aligned: Aligned) -> None:
        if not aligned.axes:
            raise ValueError(f"{call.caller}: x is a scalar, and has no axis to run along")

    def result_type(self, call: Call, plain: DType, out: Any, has_gaps: bool) -> DType:
        if self.fill is not None:
            arrays.fill_value(call.caller, self.fill.value, plain)
        elif is_integer(plain) and (self.min_count > 1 or call.options.may_find_nothing):
            raise ValueError(
                f"{call.caller}: the first elements may have no result, and {plain} has no NaN for "
                "them; pass fill="
            )
        return plain

    def _least(self, call: Call) -> int:
        return max(self.min_count, call.needs_an_element)

    def carried(self, op: Bound) -> Bound:
        """Only the chunks will show whether they have masks."""
        return op.specialized(counted=True)

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        (axis,), least = trip.axes, self._least(call)
        length = trip.inputs.shape[axis]
        if call.spec.is_order_statistic:
            reach = (0, length) if self.reverse else (length, 0)
            results = [Result(call, declared, working)] * len(trip.results)
            return Windows(axis, least, self.fill, reach).plan_together(call, trip, results)
        (op,) = trip.ops
        has_gaps = op.specialization.masked or op.specialization.skipna
        if self.place or least > 1 or (least and has_gaps):
            trip = trip._replace(ops=[self.carried(op)])
        if least != self.min_count:
            return dataclasses.replace(self, min_count=least).plan(call, trip, declared, working)
        return super().plan(call, trip, declared, working)

    def course(self, caller: str, declared: DType, working: DType) -> Course:
        return super().course(caller, declared, working)._replace(min_count=self.min_count)

    def guard(self, call: Call, dtype: DType, operands: Operands) -> Callable[..., None] | None:
        outsiders = super().guard(call, dtype, operands)
        can_skip = call.skipna and not all(is_integer(one.dtype) for one in operands.values())
        has_gaps = can_skip or "where" in operands or arrays.masks_of(operands.values())
        if self.fill is not None or not (is_integer(dtype) and has_gaps and self._least(call)):
            return outsiders

        def refuse(operands: Operands, carry: Mapping[str, Array] | None) -> None:
            if outsiders:
                outsiders(operands, carry)
            opens = self._opens_with_gap(call, operands)
            if (opens & (carry["counted"] == 0) if carry else opens).any():
                raise ValueError(
                    f"{call.caller}: a series starts with an element that does not count, and "
                    f"{dtype} has no NaN for it; pass fill="
                )

        return refuse

    def _opens_with_gap(self, call: Call, operands: Operands) -> Array:
        operands, shape, (axis,) = call.align(operands)
        inputs = Course(BOOL, reverse=self.reverse).inputs(call.inputs(operands, shape), (axis,))
        if inputs.labels is None:
            inputs = inputs.viewed(lambda array: array[(*[slice(None)] * axis, slice(1))])
        data = (*inputs.data, *([] if inputs.weights is None else [inputs.weights]))
        dtypes = [element_dtype("", array.dtype) for array in data]
        op = engine.bind(OpensWithGap, dtypes, masked=inputs.masked, skipna=call.skipna)
        return segments.found(op, inputs._replace(data=data, weights=None), (axis,), self.size)


@dataclasses.dataclass(frozen=True)
class Filling(Running):
    """Each gap takes something of the elements before it, or else keeps its mask."""

    def check(self, call: Call, aligned: Aligned) -> None:
        if not aligned.axes:
            raise ValueError(f"{call.caller}: x is a scalar, and has no axis to fill along")

    def guard(self, call: Call, dtype: DType, operands: Operands) -> None:
        """An element of no group stays as it was."""

    def emptied(self, inputs: Inputs, axes: Shape, op: Bound | None) -> Finder:
        assert op is not None
        course = self.course("", BOOL, BOOL)._replace(shows_mask=True)
        mask = arrays.allocate("", inputs.shape, BOOL, inputs.data[0].strides)
        step = scans.scan(Trip(inputs, axes, [mask], [op]), course) if mask.size else None
        shape, strides = mask.shape, mask.strides

        def find(given: Any, carry: Any) -> Array:
            left = arrays.allocate("", shape, BOOL, strides)
            if step:
                step((*given, left), carry)
            return left

        return find


@dataclasses.dataclass(frozen=True)
class Marking(Filling):
    """For a first scan, whose result is only for the second to read."""

    masks_results = False
