"""One result for each slice along some axes."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Self

from nd4numba import spec
from nd4numba.arrays import NO_VALUE
from nd4numba.dtypes import DType, element_dtype
from nd4numba.kernels.plans import engine, matrices, segments, tiny
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.kernels.reducer import Mode
from nd4numba.options.base import OrderOptions
from nd4numba.shape import Shape, known_size, reduced_shape, slice_length

from .base import Chunking, Over, frozen_axis

if TYPE_CHECKING:
    from ..call import Aligned, Call


@dataclasses.dataclass(frozen=True)
class Axes(Over):
    chunking = Chunking.MERGE

    axis: int | Shape | None
    keepdims: bool = False

    @classmethod
    def of(cls, caller: str, axis: Any, keepdims: Any) -> Self:
        return cls(frozen_axis(caller, axis), keepdims is not NO_VALUE and bool(keepdims))

    @property
    def is_whole_array(self) -> bool:
        return self.axis is None

    def can_stretch(self) -> bool:
        return True

    def check(self, call: Call, aligned: Aligned) -> None:
        call.check_slices(aligned.shape, aligned.axes, "where" in aligned.operands)

    def full_shape(self, shape: Shape, axes: Shape) -> Shape:
        return reduced_shape(shape, axes, True)

    def shown(self, rank: int, axes: Shape) -> Shape:
        return tuple([axis for axis in range(rank) if self.keepdims or axis not in axes])

    def is_trivial(self, shape: Shape, axes: Shape) -> bool:
        return slice_length(shape, axes) == 1

    def reducers(self, trip: Trip) -> Step:
        return segments.reducers(trip)

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        if isinstance(options := call.options, OrderOptions):
            if trip.is_tiny and (statistic := options.statistic()):
                return tiny.statistic(statistic[0], trip, call.skipna, statistic[1])
            return options.plan(trip, call.skipna)
        if trip.is_tiny:
            return tiny.reducer(trip)
        return (
            _no_op(trip) if self.is_trivial(trip.inputs.shape, trip.axes) else self.reducers(trip)
        )


@dataclasses.dataclass(frozen=True)
class AllPairs(Axes):
    """ND4J's ``allDistances``, whose result is a matrix."""

    row_axes: int = 0  # so many of the kept axes make its rows, and the rest its columns

    def can_stretch(self) -> bool:
        return False

    def reshaped(self, call: Call, shape: Shape) -> Any:
        return known_size(shape[: self.row_axes]), known_size(shape[self.row_axes :])


@dataclasses.dataclass(frozen=True)
class Matrix(Axes):
    """Each series of ``x``, along its first axis, against each of ``y``, along its second."""

    chunking, masks_results = Chunking.PAIRS, False

    axis: int = 2
    is_symmetric: bool = False  # they are the same series

    def can_stretch(self) -> bool:
        return False

    def is_trivial(self, shape: Shape, axes: Shape) -> bool:
        return False

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        fields = {**vars(call.options), "is_correlation": call.spec is spec.CORRCOEF}
        return matrices.matrix(trip, fields, self.is_symmetric)


def _no_op(trip: Trip) -> Step:
    """Every slice has one element, so the result is an element-wise op: the reducer's ``finalize``
    of its ``init``. Nothing is accumulated or combined."""
    (op,), (result,) = trip.ops, trip.results
    op = op.specialized(mode=Mode.NO_OP, output=element_dtype("", result.dtype))
    job = engine.elementwise_job(op, trip.inputs, result, trip.any_length)
    return engine.launching(job, [op])
