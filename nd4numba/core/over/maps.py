"""One result for each element: that element against the whole of its slice, or of its group."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Self

from nd4numba.dtypes import DType
from nd4numba.kernels.plans import maps
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.kernels.reducer import Mode
from nd4numba.options.base import OrderOptions

from .base import Chunking, EachElement, frozen_axis

if TYPE_CHECKING:
    from ..call import Call


@dataclasses.dataclass(frozen=True)
class Maps(EachElement):
    """The run of a chunk that has a ``place`` goes ``by`` the accumulators of its whole slices."""

    chunking = Chunking.TOTAL

    @classmethod
    def of(cls, caller: str, axis: object) -> Self:
        return cls(frozen_axis(caller, axis))

    def can_stretch(self) -> bool:
        return not (self.size or self.place)

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        if isinstance(call.options, OrderOptions):
            return call.options.plan(trip, call.skipna, size=self.size)
        op = trip.ops[0].specialized(mode=Mode.MAP, map=call.spec.map_for(declared), output=working)
        inputs = self.taken(trip.inputs, trip.axes)
        return maps.mapping(trip._replace(inputs=inputs, ops=[op]), self.size, bool(self.place))
