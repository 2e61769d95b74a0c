"""One result for each element: that of a moving window around it."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nd4numba import arrays
from nd4numba.dtypes import FLOAT64, INT64, UINT64, DType, is_integer, is_time
from nd4numba.kernels.plans import order_windows, windows
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.kernels.plans.windows import Window
from nd4numba.options.base import Number
from nd4numba.options.order import Statistic
from nd4numba.shape import axis_number

from .base import Chunking, Over

if TYPE_CHECKING:
    from ..call import Aligned, Call


@dataclasses.dataclass(frozen=True)
class Windows(Over):
    """A run may go ``by`` the position that its indices count from."""

    chunking, shares_a_trip, masks_results = Chunking.HALO, False, False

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
        value = None if fill is None else arrays.scalar(caller, "fill", fill)
        is_default = value is None or (isinstance(value, float) and value != value)
        reach = length - 1 - after, after
        return cls(
            axis_number(caller, axis), least, reach, None if is_default else Number.of(value)
        )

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
        is_sure = self.min_count <= 1 and not (has_gaps or call.skipna)
        takes_indices = call.spec.reducer.indexed and out is not None and is_integer(out.dtype)
        needs_nan = self.fill is None and not (is_sure and takes_indices)
        return FLOAT64 if needs_nan and is_integer(plain) else plain

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        (axis,), options = trip.axes, call.options
        length = trip.inputs.shape[axis]
        needs_one = isinstance(options, Statistic) or not call.answers_empty_slices
        least = min(max(self.min_count, needs_one), length + 1)
        before, after = (min(reach, length - 1) for reach in self.reach)
        window = Window(axis, before, after, least, self._words(call.caller, declared))
        if not isinstance(options, Statistic):
            return windows.reducer(trip, window, working)
        function, fields = options.statistic()
        fields["is_exact"] = is_integer(declared)
        return order_windows.statistic(function, trip, window, call.skipna, fields)

    def _words(self, caller: str, dtype: DType) -> tuple[Any, Any]:
        """The fill, as the kernels take it."""
        given = self.fill.value if self.fill else 0 if is_integer(dtype) else None
        fill = arrays.fill_value(caller, given, dtype)
        if is_time(dtype):
            return fill.view(INT64), np.float64(0)
        if is_integer(dtype):
            return fill.astype(UINT64 if dtype == UINT64 else INT64), np.float64(0)
        return np.float64(complex(fill).real), np.float64(complex(fill).imag)
