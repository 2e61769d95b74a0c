"""One result for each element: that of a moving window around it."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any, Self

from nd4numba import arrays
from nd4numba.dtypes import FLOAT64, DType, is_integer
from nd4numba.kernels.plans import order_windows, windows
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.kernels.plans.windows import Window
from nd4numba.kernels.plans.within import within_groups
from nd4numba.options.base import Number
from nd4numba.options.order import Ranking, Statistic
from nd4numba.shape import axis_number

from .base import Chunking, Over

if TYPE_CHECKING:
    from ..call import Aligned, Call


@dataclasses.dataclass(frozen=True)
class Windows(Over):
    """A run may go ``by`` the position that its indices count from."""

    chunking, shares_a_trip, masks_results = Chunking.HALO, False, False
    can_rank = True

    axis: int
    min_count: int
    reach: tuple[int, int]
    fill: Number | None

    @classmethod
    def of(
        cls, caller: str, axis: Any, window: Any, min_count: Any, center: Any, fill: Any
    ) -> Self:
        length = least = arrays.whole_number(caller, "window", window, least=1)
        if min_count is not None:
            least = arrays.whole_number(caller, "min_count", min_count, least=0)
        if least > length:
            raise ValueError(f"{caller}: min_count={least} is more than the window, {length}")
        after = (length - 1) // 2 if center else 0
        reach = length - 1 - after, after
        return cls(axis_number(caller, axis), least, reach, fill_of(caller, fill))

    @property
    def answers_failures(self) -> bool:
        return True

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

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        if trip.inputs.labels is not None:
            return self._within_groups(call, trip, declared, working)
        (axis,), options = trip.axes, call.options
        length = trip.inputs.shape[axis]
        least = min(max(self.min_count, call.needs_an_element), length + 1)
        before, after = (min(reach, length - 1) for reach in self.reach)
        fill = arrays.fill_words(call.caller, self.fill and self.fill.value, declared)
        window = Window(axis, before, after, least, fill)
        if not isinstance(options, Statistic | Ranking):
            return windows.reducer(trip, window, working)
        function, fields = options.statistic()
        fields["is_exact"] = is_integer(declared)
        return order_windows.statistic(function, trip, window, call.skipna, fields)

    def _within_groups(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        fill = arrays.fill_or_zero(call.caller, self.fill and self.fill.value, declared)
        over = self
        if is_indexed := call.spec.reducer.indexed:
            over, declared, working = dataclasses.replace(self, fill=None), FLOAT64, FLOAT64
        plan = functools.partial(over.plan, call, declared=declared, working=working)
        return within_groups(trip, self.reach, plan, fill, is_indexed)


def fill_of(caller: str, fill: Any) -> Number | None:
    """NaN is the default."""
    value = math.nan if fill is None else arrays.scalar(caller, "fill", fill)
    return None if isinstance(value, float) and value != value else Number.of(value)
