"""One result for each block of neighbouring elements."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.dtypes import DType
from nd4numba.kernels.plans import segments
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.kernels.plans.work import Numbering
from nd4numba.options.base import OrderOptions
from nd4numba.shape import Shape, ceil_div, flat_strides

from .base import Chunking, Over, Sources, by_axis, frozen_axis, one_for_each

if TYPE_CHECKING:
    from ..call import Aligned, Call

BOUNDARIES = ("partial", "trim", "exact")


def _split(spans: tuple[slice, ...], shape: list[int], array: Array) -> Array:
    return array[spans].reshape(shape)


@dataclasses.dataclass(frozen=True)
class Blocks(Over):
    """The whole blocks are the slices of a view, and so are those at each ragged end."""

    chunking, noun = Chunking.HALO, "block"

    axis: Shape | None
    sizes: Shape | int  # one for each of ``axis``, or for all
    boundary: str

    @classmethod
    def of(cls, caller: str, axis: Any, size: Any, boundary: Any) -> Self:
        if not isinstance(boundary, str) or boundary not in BOUNDARIES:
            raise ValueError(
                f"{caller}: boundary={boundary!r} is not one of {', '.join(BOUNDARIES)}"
            )
        axes = None if axis is None else frozen_axis(caller, (axis,) if type(axis) is int else axis)
        is_one = not isinstance(size, tuple | list)
        sizes = tuple(
            arrays.whole_number(caller, "size", n, least=1) for n in ([size] if is_one else size)
        )
        return cls(axes, sizes[0] if is_one else sizes, boundary)  # type: ignore[arg-type]

    def along(self, rank: int, caller: str = "") -> list[int]:
        """The size along every axis."""
        axes = range(rank) if self.axis is None else self.axis
        return by_axis(axes, one_for_each(caller, "size", self.sizes, len(axes)), rank, 1)

    def check(self, call: Call, aligned: Aligned) -> None:
        operands, shape, axes = aligned
        if not shape:
            raise ValueError(f"{call.caller}: x is a scalar, and has no axis to cut into blocks")
        sizes = self.along(len(shape), call.caller)
        for axis in axes if self.boundary == "exact" else ():
            if shape[axis] % sizes[axis]:
                raise ValueError(
                    f"{call.caller}: axis {axis} has {shape[axis]} elements, which blocks of "
                    f"{sizes[axis]} do not divide; pass boundary='partial' or 'trim'"
                )
        call.check_slices((1,), (0,), "where" in operands)

    def count(self, extent: int, size: int) -> int:
        return extent // size if self.boundary == "trim" else ceil_div(extent, size)

    def full_shape(self, shape: Shape, axes: Shape) -> Shape:
        return tuple(map(self.count, shape, self.along(len(shape))))

    def reducers(self, trip: Trip) -> Step:
        return self._in_parts(trip, segments.reducers)

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        if not isinstance(options := call.options, OrderOptions):
            return self.reducers(trip)
        return self._in_parts(trip, lambda part: options.plan(part, call.skipna))

    def _in_parts(self, trip: Trip, plan: Callable[[Trip], Step]) -> Step:
        view, steps = trip.viewer(), list(map(plan, self._parts(trip)))

        def step(given: tuple[Array, ...], _: Any) -> Any:
            for one, part in zip(steps, self._parts(view(given)), strict=True):
                if fault := one(part.arrays(), None):
                    return fault
            return None

        return step

    def _parts(self, trip: Trip) -> Iterator[Trip]:
        """In each, every axis has become two: which block, and where in it."""
        shape, runs = trip.inputs.shape, []
        for extent, size in zip(shape, self.along(len(shape)), strict=True):
            whole, rest = divmod(extent, size)
            ends = [(0, whole, size), (whole, int(self.boundary != "trim"), rest)]
            runs.append(
                [(first, first * size, count, each) for first, count, each in ends if count * each]
            )
        strides = flat_strides(shape, trip.axes)
        for part in itertools.product(*runs):
            read = tuple(slice(start, start + count * each) for _, start, count, each in part)
            split = [extent for _, _, *extents in part for extent in extents]
            written = (
                ...,
                *(i for first, _, count, _ in part for i in (slice(first, first + count), None)),
            )
            numbering = Numbering(
                tuple(
                    n
                    for step, (*_, each) in zip(strides, part, strict=True)
                    for n in (step * each, step)
                ),
                sum(step * start for step, (_, start, *_) in zip(strides, part, strict=True)),
            )
            inputs = trip.inputs.viewed(functools.partial(_split, read, split))
            axes, results = (
                tuple(range(1, len(split), 2)),
                [result[written] for result in trip.results],
            )
            yield trip._replace(
                inputs=inputs._replace(numbering=numbering), axes=axes, results=results
            )

    def sources(self, axis: int, aligned: Aligned, start: int, end: int) -> Sources:
        """A chunk has the blocks that start in it."""
        extent, size = aligned.shape[axis], self.along(len(aligned.shape))[axis]
        first, last = (min(ceil_div(n, size), self.count(extent, size)) for n in (start, end))
        return Sources(np.arange(first * size, min(last * size, extent)), slice(0, last - first))
