"""Few long slices, cut into *segments* that fill the lanes and the threads.

Where order matters, a slice can have only one lane. So each segment is made a slice of its own, and
their totals are then combined from the first to the last. What has been combined by the start of a
segment is the carry of its scan, and the whole is the result of a reduction.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nd4numba.shape import Shape, ceil_div, flat_strides, reduced_shape, round_up, slice_length

from ..records import LANES
from ..runtime.launch import Array
from . import engine, groups, partials
from .engine import Bound, Inputs, Step, Trip, pack
from .job import Job
from .partials import Partial
from .work import Numbering

SHORTEST = 1 << 15  # elements in all, that repay the further jobs
_LANES_WANTED = 256
_GROUPED_TASKS = 16
_LEAST_EACH = 64  # elements in a segment, and so many for each group that it may hold


def wanted(shape: Shape, axes: Shape, enough: int, size: int = 0) -> int:
    """How many segments a slice should have, or 0. So many slices are ``enough`` without any.

    With groups, of which there are ``size``, they only feed the threads.
    """
    length = slice_length(shape, axes)
    slices = math.prod(shape) // max(length, 1)
    if not 0 < slices < enough or length * slices <= SHORTEST:
        return 0
    most = ceil_div(_GROUPED_TASKS, slices) if size else round_up(_LANES_WANTED // slices, LANES)
    count = min(most, length // (_LEAST_EACH * max(size, 1)))
    return count if count >= 4 else 0


def totals_job(trip: Trip, size: int) -> Job:
    """For slices as they are, or for ``size`` groups of each."""
    return groups.scattered_job(trip, has_runs=False) if size else engine.reducers_job(trip)


class Part:
    """Segments of one length: the *head* has most of them, and the *rest* what those leave."""

    def __init__(self, cut: Segments, first: int, count: int, each: int) -> None:
        self.axis, self.first, self.count, self.each = cut.axis, first, count, each
        self.start = first * cut.each
        self.axes = tuple([axis + 1 for axis in cut.axes if axis >= cut.axis])

    def view(self, array: Array) -> Array:
        """The cut axis becomes two: which segment, and where in it."""
        axis, span = self.axis, slice(self.start, self.start + self.count * self.each)
        shape = (*array.shape[:axis], self.count, self.each, *array.shape[axis + 1 :])
        return array[(*[slice(None)] * axis, span)].reshape(shape)

    def inputs(self, whole: Inputs, axes: Shape) -> Inputs:
        strides, first = whole.numbering or Numbering(flat_strides(whole.shape, axes))
        axis, step = self.axis, strides[self.axis]
        strides = (*strides[:axis], self.each * step, *strides[axis:])
        return whole.viewed(self.view)._replace(
            numbering=Numbering(strides, first + self.start * step)
        )


class Segments:
    """A table has a row of accumulators for each segment, after one for what came before all."""

    def __init__(self, inputs: Inputs, axes: Shape, count: int, size: int = 0) -> None:
        """There will be about ``count``. Any reduced axes before the cut one are all segments."""
        shape, outer = inputs.shape, 1
        for self.axis in axes:
            if outer * shape[self.axis] >= count:
                break
            outer *= shape[self.axis]
        self.axes, self.size, extent = axes, size, shape[self.axis]
        # An odd length keeps them out of each other's cache sets.
        self.each = max(1, extent // ceil_div(count, outer)) - 1 | 1
        whole, left = divmod(extent, self.each)
        self.parts = [Part(self, 0, whole, self.each), *([Part(self, whole, 1, left)] * (left > 0))]
        self.outer = [shape[axis] for axis in axes if axis < self.axis]
        self.along = whole + (left > 0)
        self.rows = 1 + outer * self.along
        self.full = groups.full_shape(shape, axes, size or 1)
        self.pitch = round_up(math.prod(self.full), LANES)

    def blank(self, op: Bound) -> Partial:
        """A table of identities."""
        return partials.identities(op, (self.rows, self.pitch))

    def row(self, table: Partial, number: int) -> dict[str, Array]:
        """Views of its fields, in the full shape of a result."""
        size = math.prod(self.full)
        return {n: a[number, :size].reshape(self.full) for n, a in table.arrays().items()}

    def fields(self, table: Partial, part: Part, is_before: bool) -> dict[str, Array]:
        """Views of each segment's own row, or of the one before, as the part's jobs take them."""
        axes, rank, views = self.axes, len(self.full), {}
        kept = [axis for axis in range(rank) if axis not in axes[1:]]
        # The groups move from the first reduced axis to the one within a segment.
        places = [self.axis + 1 if a == axes[0] else a + (a > self.axis) for a in kept]
        places = [*(axis for axis in axes if axis <= self.axis), *places]
        ones = [axis for axis in range(rank + 1) if axis not in places]
        for name, field in table.arrays().items():
            rows = (field[:-1] if is_before else field[1:])[:, : math.prod(self.full)]
            rows = rows.reshape(*self.outer, self.along, *(self.full[axis] for axis in kept))
            own = rows[
                (*[slice(None)] * len(self.outer), slice(part.first, part.first + part.count))
            ]
            views[name] = np.expand_dims(own.transpose(np.argsort(places)), ones)
        return views

    def _jobs(self, op: Bound, inputs: Inputs, wholes: Sequence[Array], last: int = 0) -> list[Job]:
        """For the totals of whole segments, or of only so many ``last`` elements of each."""
        blank, jobs, span = (
            self.blank(op),
            [],
            (*[slice(None)] * (self.axis + 1), slice(-last, None)),
        )
        for part in self.parts:
            fields = self.fields(blank, part, is_before=False)
            roles = [{"kernel": 0, "field": name} for name in fields]
            own = part.inputs(inputs, self.axes)
            own = own.viewed(lambda array: array[span]) if last else own
            trip = Trip(own, part.axes, [*fields.values()], [op], roles)
            tables = [blank.memory] * len(fields)
            jobs.append(totals_job(trip, self.size).within([*wholes, *tables], trip.arrays()))
        return jobs

    def totals(self, op: Bound, inputs: Inputs, wholes: Sequence[Array]) -> Callable[..., Partial]:
        """A function from arrays like the ``wholes``, of which the ``inputs`` are views, and from
        any carry. In its table each row has all of the segments up to its own."""
        params, ways = pack([op]), [self._jobs(op, inputs, wholes)]
        forgets = getattr(op.specialization.arithmetic, "forgets", None)
        if forgets and self.each > 4 * _LEAST_EACH and not (self.size or op.specialization.counted):
            ways.insert(0, self._jobs(op, inputs, wholes, last=_LEAST_EACH))

        def run(arrays: Sequence[Array], carry: Mapping[str, Array] | None = None) -> Partial:
            table = self.blank(op)
            for name, field in self.row(table, 0).items() if carry else ():
                field[...] = carry[name]  # type: ignore[index]
            for jobs in ways:
                for job in jobs:
                    job.run(params, (*arrays, *[table.memory] * len(table.fields)))
                if forgets and (table.arrays()[forgets][1:, : math.prod(self.full)] < 0).all():
                    break
            partials.run_on(op, table)
            return table

        return run


def reducers(trip: Trip, size: int = 0) -> Step:
    """Like ``engine.reducers``. With a ``size``, it goes by the labels among the inputs."""
    inputs, axes, ops = trip.inputs, trip.axes, trip.ops
    commute = all(op.specialization.arithmetic.commutes for op in ops)
    count = 0 if commute or size or trip.any_length else wanted(inputs.shape, axes, 2 * LANES)
    if not count:
        return engine.launching(totals_job(trip, size), ops)
    cut, view, given = Segments(inputs, axes, count), trip.viewer(), len(inputs.arrays())
    tables = [cut.totals(op, inputs, inputs.arrays()) for op in ops]

    def step(arrays: tuple[Array, ...], _: Any) -> None:
        totals = [Partial.of(cut.row(table(arrays[:given]), -1)) for table in tables]
        for result, role in view(arrays).result_roles():
            op, total = ops[role["kernel"]], totals[role["kernel"]]
            value = (
                total.arrays()[role["field"]] if "field" in role else partials.finalize(op, total)
            )
            with np.errstate(all="ignore"):
                np.copyto(result, value.reshape(result.shape), "unsafe")

    return step


def total(op: Bound, inputs: Inputs, axes: Shape, size: int = 0) -> Partial:
    """Of each slice, with the reduced axes kept, or of each of its groups. It runs at once."""
    shape = groups.full_shape(inputs.shape, axes, size) if size else None
    partial = partials.identities(op, shape or reduced_shape(inputs.shape, axes, True))
    if math.prod(inputs.shape):
        trip = partials.into(Trip(inputs, axes, (), [op]), [partial])
        reducers(trip, size)(trip.arrays(), None)
    return partial


def found(op: Bound, inputs: Inputs, axes: Shape, size: int = 0) -> Array:
    """The same, finalized, for a check whose results are bools."""
    return partials.finalize(op, total(op, inputs, axes, size))
