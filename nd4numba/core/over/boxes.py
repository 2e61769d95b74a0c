"""One result for each element: that of a window over several axes, or with a mode at the edges."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nd4numba.kernels.boxes import MODES, SHORT
from nd4numba.kernels.loops.counting import MOST_COUNTED
from nd4numba.kernels.plans import boxes, order_boxes
from nd4numba.kernels.plans.boxes import Side
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.kernels.plans.ordering import Fields
from nd4numba.shape import Shape, axis_number

from .base import Sources, by_axis, one_for_each
from .windows import Moving, fill_of, least_of, reach_of

if TYPE_CHECKING:
    from ..call import Aligned, Call


@dataclasses.dataclass(frozen=True)
class Boxes(Moving):
    axis: Shape
    sides: tuple[Side, ...]  # one for each of ``axis``

    @classmethod
    def of(
        cls, caller: str, axis: Any, window: Any, min_count: Any, center: Any, mode: Any, fill: Any
    ) -> Self:
        axes = tuple(
            axis_number(caller, one) for one in (axis if isinstance(axis, tuple | list) else [axis])
        )
        given = {"window": window, "center": center, "mode": mode}
        sides = []
        for length, is_centred, name in zip(
            *(one_for_each(caller, key, value, len(axes)) for key, value in given.items()),
            strict=True,
        ):
            if not (name is None or (isinstance(name, str) and name in MODES)):
                raise ValueError(
                    f"{caller}: mode={name!r} is not one of {', '.join(map(repr, MODES))}"
                )
            before, after = reach_of(caller, length, is_centred)
            sides.append(Side(before, before + 1 + after, MODES.index(name)))
        least = least_of(caller, min_count, math.prod(side.window for side in sides))
        return cls(axes, least, fill_of(caller, fill), tuple(sides))

    def check(self, call: Call, aligned: Aligned) -> None:
        super().check(call, aligned)
        if (size := math.prod(side.window for side in self.along(aligned.shape))) > MOST_COUNTED:
            raise ValueError(
                f"{call.caller}: a window may have at most {MOST_COUNTED:,} elements, and this "
                f"has {size:,}"
            )

    def along(self, shape: Shape) -> list[Side]:
        """One for every axis. A short window reaches no further than the array does."""
        sides = by_axis(self.axis, self.sides, len(shape), Side())
        for axis, (before, window, mode) in enumerate(sides):
            if mode == SHORT:
                before, after = (
                    min(n, max(shape[axis] - 1, 0)) for n in (before, window - 1 - before)
                )
                sides[axis] = Side(before, before + 1 + after)
        return sides

    def slide(self, trip: Trip) -> Step:
        return boxes.reducers(trip, self.along(trip.inputs.shape))

    def slide_statistic(self, function: Any, trip: Trip, skipna: bool, fields: Fields) -> Step:
        return order_boxes.statistic(function, trip, self.along(trip.inputs.shape), skipna, fields)

    def sources(self, axis: int, aligned: Aligned, start: int, end: int) -> Sources:
        side = self.along(aligned.shape)[axis]
        places = side.positions(start, end, aligned.shape[axis]) if start < end else np.arange(0)
        first = int((places[: side.before] >= 0).sum())
        return Sources(places[places >= 0], slice(first, first + end - start))

    def of_chunk(self) -> Self:
        return dataclasses.replace(
            self, sides=tuple(side._replace(mode=SHORT) for side in self.sides)
        )
