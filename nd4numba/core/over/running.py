"""One result for each element: that of the elements so far along some axes, in C order."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nd4numba.arrays import Array
from nd4numba.dtypes import DType
from nd4numba.kernels.plans import engine, scans
from nd4numba.kernels.plans.engine import Inputs, Step, Trip
from nd4numba.shape import Shape, known_size

from .base import Chunking, Over, frozen_axis

if TYPE_CHECKING:
    from ..call import Call


@dataclasses.dataclass(frozen=True)
class Running(Over):
    chunking, shares_a_trip, works_in_place = Chunking.CARRY, False, True

    axis: int | Shape | None
    exclusive: bool = False
    reverse: bool = False

    @classmethod
    def of(cls, caller: str, axis: Any, exclusive: Any, reverse: Any) -> Self:
        return cls(frozen_axis(caller, axis), bool(exclusive), bool(reverse))

    def can_stretch(self) -> bool:
        return not self.reverse

    def reshaped(self, call: Call, shape: Shape) -> Any:
        return (known_size(shape),) if call.flattens(len(shape)) else shape

    def _forwards(self, trip: Trip) -> tuple[Inputs, Array]:
        inputs, axes, (out,), *_ = trip
        if self.reverse and axes:
            return inputs.viewed(lambda array: np.flip(array, axes)), np.flip(out, axes)
        return inputs, out

    def scan(self, trip: Trip, working: DType, carry: Mapping[str, Array] | None = None) -> None:
        """Plan and run at once, from the accumulators in ``carry``."""
        inputs, out = self._forwards(trip)
        scans.scan(trip.ops[0], inputs, trip.axes, out, working, self.exclusive, carry)

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        if scans.is_segmented(trip.ops[0], trip.inputs.shape, trip.axes):
            view = trip.viewer()  # it takes several jobs, each of which the memo has
            return lambda given, _: self.scan(view(given), working)
        (inputs, out) = self._forwards(trip)
        op = scans.as_scan(trip.ops[0], working, self.exclusive)
        job = engine.streaming_job(op, inputs, trip.axes, out, (), trip.any_length)
        return engine.launching(job, [op])

    def masks_each_element(self, shape: Shape, axes: Shape) -> bool:
        return True
