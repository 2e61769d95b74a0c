"""One result for each element: that of a moving window around it, of a count or of a time."""

from __future__ import annotations

import bisect
import dataclasses
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nd4numba import arrays
from nd4numba.dtypes import FLOAT64, DType, Duration, is_integer
from nd4numba.kernels.plans import order_windows, timed, windows
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.kernels.plans.ordering import Fields
from nd4numba.kernels.plans.windows import Span, Window
from nd4numba.kernels.plans.within import within_groups
from nd4numba.options.base import Number
from nd4numba.options.order import Ranking, Statistic
from nd4numba.shape import axis_number

from .base import Chunking, EachElement, Result, Sources

if TYPE_CHECKING:
    from ..call import Aligned, Call


@dataclasses.dataclass(frozen=True)
class Moving(EachElement):
    """What every kind of window has."""

    chunking, shares_a_trip, masks_results, can_rank = Chunking.HALO, True, False, True

    min_count: int
    fill: Number | None = dataclasses.field()  # with no default, as the fields after it have none

    @property
    def answers_failures(self) -> bool:
        return True

    def works_in_place(self, call: Call) -> bool:
        return False

    def check(self, call: Call, aligned: Aligned) -> None:
        if not aligned.axes:
            raise ValueError(f"{call.caller}: x is a scalar, and has no axis to move along")

    def result_type(self, call: Call, plain: DType, out: Any, has_gaps: bool) -> DType:
        """With no ``fill`` there must be a NaN to give. But indices may go into integers if every
        window is sure to have one."""
        if self.fill is not None:
            arrays.fill_value(call.caller, self.fill.value, plain)
        is_sure = self.min_count <= 1 and not (
            has_gaps or call.skipna or call.options.may_find_nothing
        )
        takes_indices = call.spec.reducer.indexed and out is not None and is_integer(out.dtype)
        needs_nan = self.fill is None and not (is_sure and takes_indices)
        return FLOAT64 if needs_nan and is_integer(plain) else plain

    def slide(self, trip: Trip) -> Step:
        """For ops that are ``windowed``."""
        raise NotImplementedError

    def slide_statistic(self, function: Any, trip: Trip, skipna: bool, fields: Fields) -> Step:
        raise NotImplementedError

    def plan_together(self, lead: Call, trip: Trip, results: Sequence[Result]) -> Step:
        if trip.inputs.labels is not None:
            return self._within_groups(lead, trip, results)
        return self._planned(lead, trip, results, [self.fill and self.fill.value] * len(results))

    def _planned(
        self, lead: Call, trip: Trip, results: Sequence[Result], given: Sequence[Any]
    ) -> Step:
        """With the fill that is ``given`` for each result."""
        pairs = zip(results, given, strict=True)
        fills = [arrays.fill_words(one.call.caller, fill, one.declared) for one, fill in pairs]
        counts = [max(self.min_count, result.call.needs_an_element) for result in results]
        if isinstance(lead.options, Statistic | Ranking):
            function, fields = lead.options.statistic()
            fields |= {"min_count": min(counts[0], 1 << 62), "fill": fills[0][0]}
            fields["is_exact"] = is_integer(results[0].declared)
            return self.slide_statistic(function, trip, lead.skipna, fields)
        outputs = (result.working for result in results)
        ops = list(map(windows.windowed, trip.ops, outputs, counts, fills))
        return self.slide(trip._replace(ops=ops))

    def _within_groups(self, lead: Call, trip: Trip, results: Sequence[Result]) -> Step:
        """An index is found within its group, and its fill is put in last."""
        fill = self.fill and self.fill.value
        fills = [arrays.fill_or_zero(call.caller, fill, declared) for call, declared, _ in results]
        are_indices = [result.call.spec.reducer.indexed for result in results]
        results = [
            Result(result.call, FLOAT64, FLOAT64) if is_index else result
            for result, is_index in zip(results, are_indices, strict=True)
        ]

        def plan(trip: Trip) -> Step:
            return self._planned(
                lead, trip, results, [None if flag else fill for flag in are_indices]
            )

        reach = getattr(self, "reach", (math.prod(trip.inputs.shape),) * 2)
        return within_groups(trip, reach, plan, fills, are_indices)


@dataclasses.dataclass(frozen=True)
class Windows(Moving):
    """Of a count, along one axis."""

    reach: tuple[int, int]  # how many of its elements come before its own, and how many after

    @classmethod
    def of(
        cls, caller: str, axis: Any, window: Any, min_count: Any, center: Any, fill: Any
    ) -> Self:
        reach = reach_of(caller, window, center)
        least = least_of(caller, min_count, 1 + sum(reach))
        return cls(axis_number(caller, axis), least, fill_of(caller, fill), reach)

    def window(self, trip: Trip) -> Window:
        (axis,) = trip.axes
        return Window(axis, *(min(reach, trip.inputs.shape[axis] - 1) for reach in self.reach))  # type: ignore[arg-type]

    def slide(self, trip: Trip) -> Step:
        return windows.reducers(trip, self.window(trip))

    def slide_statistic(self, function: Any, trip: Trip, skipna: bool, fields: Fields) -> Step:
        return order_windows.statistic(function, trip, self.window(trip), skipna, fields)

    def sources(self, axis: int, aligned: Aligned, start: int, end: int) -> Sources:
        first, last = max(0, start - self.reach[0]), min(aligned.shape[axis], end + self.reach[1])
        return Sources(np.arange(first, last), slice(start - first, end - first))


@dataclasses.dataclass(frozen=True)
class TimeWindows(Moving):
    """The ``times`` are among the operands."""

    clock: DType
    length: Fraction | None  # in their unit; None for a window with no end
    is_centred: bool

    @classmethod
    def of(
        cls, caller: str, axis: Any, clock: str, length: tuple[int, int] | None, min_count: Any,
        center: Any, fill: Any,
    ) -> Self:  # fmt: skip
        least = arrays.whole_number(caller, "min_count", 1 if min_count is None else min_count, 0)
        start = axis_number(caller, axis), least, fill_of(caller, fill)
        return cls(*start, np.dtype(clock), length and Fraction(*length), bool(center))

    def span(self, place: int) -> Span:
        length: Any = math.inf if self.length is None else self.length / (1 + self.is_centred)
        if self.clock == FLOAT64:
            back = ahead = float(arrays.rounded(length, FLOAT64))
        else:
            length = min(length, 2**64)
            back, ahead = math.ceil(length) - 1, min(math.floor(length), 2**64 - 1)
        return Span(self.clock, back, ahead, self.is_centred, place)

    def slide(self, trip: Trip) -> Step:
        return timed.reducers(
            trip, Window(trip.axes[0], 0, 0, self.span(len(trip.inputs.data) - 1))
        )

    def slide_statistic(self, function: Any, trip: Trip, skipna: bool, fields: Fields) -> Step:
        window = Window(trip.axes[0], 0, 0, self.span(1))
        return order_windows.statistic(function, trip, window, skipna, fields)

    def sources(self, axis: int, aligned: Aligned, start: int, end: int) -> Sources:
        """With a few more than they need, if rounding leaves a doubt."""
        times, span = aligned.operands["times"].ravel(), self.span(0)
        first, last = start, end
        if start < end:
            slack = 1 + 1e-9 if self.clock == FLOAT64 else 1
            own = times.item(start), times.item(end - 1)
            first = bisect.bisect_left(
                times, True, 0, start, key=lambda t: own[0] - t.item() <= span.back * slack
            )
            most = len(times) if self.is_centred else end
            last = bisect.bisect_left(
                times, True, end, most, key=lambda t: t.item() - own[1] > span.ahead * slack
            )
        return Sources(np.arange(first, last), slice(start - first, end - first))


def reach_of(caller: str, window: Any, center: Any) -> tuple[int, int]:
    if isinstance(window, Duration):
        raise TypeError(f"{caller}: window={window!r} is a length of time, so it needs times=")
    length = arrays.whole_number(caller, "window", window, least=1)
    after = (length - 1) // 2 if center else 0
    return length - 1 - after, after


def least_of(caller: str, min_count: Any, size: int) -> int:
    """For a window of that ``size``, all of which is the default."""
    least = size if min_count is None else arrays.whole_number(caller, "min_count", min_count, 0)
    if least > size:
        raise ValueError(f"{caller}: min_count={least} is more than the window, {size}")
    return least


def fill_of(caller: str, fill: Any) -> Number | None:
    """NaN is the default."""
    value = math.nan if fill is None else arrays.scalar(caller, "fill", fill)
    return None if isinstance(value, float) and value != value else Number.of(value)
