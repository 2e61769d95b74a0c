"""Running results: of each slice, or of each group of its elements, left where they lie.

Few slices are cut into segments. Groups are gathered if there are slices enough to fill the lanes,
and are otherwise taken element by element.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd4numba.shape import Shape, slice_length

from ..loops.counting import MOST_COUNTED
from ..reducer import Mode
from ..runtime.launch import Array
from ..simd.vector import I64, U8, DType
from . import engine, groups, partials, segments
from .engine import Bound, Inputs, Step, Trip, pack
from .grouping import Grouping
from .job import Job

_ENOUGH_SLICES = 64  # to share among threads, so that a second reading would not pay


class Course(NamedTuple):
    """How a scan goes."""

    output: DType  # as the kernel writes it
    exclusive: bool = False
    reverse: bool = False
    size: int = 0  # more than any label, if the inputs have labels
    min_count: int = 0  # which only a ``counted`` op heeds
    fill: tuple[Any, Any] = (np.int64(0), np.float64(0))  # as for a window
    shows_mask: bool = False
    # For a chunk of a longer slice: how many elements come before it, and how many there are.
    place: tuple[int, int] | None = None

    def forwards(self, array: Array, axes: Shape) -> Array:
        return np.flip(array, axes) if self.reverse and axes else array

    def inputs(self, inputs: Inputs, axes: Shape) -> Inputs:
        """In the order in which they are taken, and numbered so."""
        if self.reverse:
            inputs = inputs.viewed(lambda array: self.forwards(array, axes))
        return inputs.placed(axes, self.place[0]) if self.place else inputs

    def scanning(self, op: Bound, length: int) -> Bound:
        origin = (self.place[1] if self.place else length) - 1 if self.reverse else 0
        numbers = np.int64(origin), np.int64(min(self.min_count, MOST_COUNTED))
        params = (*op.params, np.bool_(self.exclusive), *numbers, *self.fill)
        return op._replace(params=params).specialized(
            mode=Mode.SCAN,
            output=self.output,
            shows_mask=self.shows_mask,
            params=tuple(value.dtype for value in params),
        )


def scan(trip: Trip, course: Course) -> Step:
    """The step of a chunk that has a ``place`` takes its carry: the fields of accumulators, in the
    full shape of a reduction's result. A result may be one of the inputs exactly."""
    inputs, axes = trip.inputs, trip.axes
    is_indexed = trip.ops[0].specialization.arithmetic.indexed
    if inputs.labels is None or is_indexed or not groups.can_gather(inputs, axes):
        return _in_place(trip, course)
    view = trip.viewer()

    def facts(_: Any, by: tuple[Grouping, Any]) -> tuple[int, bool] | None:
        return groups.gathering(by[0]) if by[0].sizes().sum() == by[0].labels.size else None

    def plan(trip: Trip, known: tuple[int, bool] | None) -> Step:
        if known is not None:
            return _gathered(trip, course, *known)
        one_by_one = _in_place(trip, course)  # which also writes the elements of no group
        return lambda arrays, by: one_by_one(arrays, by[1])

    chosen = engine.by_facts(trip, facts, plan)

    def step(arrays: tuple[Array, ...], carry: Any) -> None:
        labels = groups.shared_labels(course.inputs(view(arrays).inputs, axes), axes)
        chosen(arrays, (Grouping(labels, course.size), carry))

    return step


def _blank_carry(trip: Trip, course: Course) -> dict[str, Array]:
    """For its layout. A scan of whole slices has none."""
    shape = (
        groups.full_shape(trip.inputs.shape, trip.axes, course.size or 1) if course.place else ()
    )
    return partials.blanks(trip.ops, shape)[0].arrays() if course.place else {}


def _job(
    op: Bound, inputs: Inputs, axes: Shape, out: Array, carry: Mapping[str, Array], size: int,
    any_length: bool = False,
) -> Job:  # fmt: skip
    others = [engine.written(op, inputs, out), *engine.carried(carry, inputs.shape, axes, size)]
    if size:
        return groups.in_place(op, inputs, axes, others, size)
    return engine.job_for([op], inputs, axes, others, any_length)


def _in_place(trip: Trip, course: Course) -> Step:
    """Each element is taken where it lies."""
    (op,), axes, size = trip.ops, trip.axes, course.size
    inputs, out = course.inputs(trip.inputs, axes), course.forwards(trip.results[0], axes)
    scanning = course.scanning(op, slice_length(inputs.shape, axes))
    params = pack([scanning])
    can_cut = op.specialization.arithmetic.can_be_cut and not trip.any_length
    count = segments.wanted(inputs.shape, axes, _ENOUGH_SLICES, size) if can_cut else 0
    if not count:
        job = _job(scanning, inputs, axes, out, _blank_carry(trip, course), size, trip.any_length)
        if not course.place:
            return engine.launching(job, [scanning])
        return lambda arrays, carry: job.run(params, (*arrays, *carry.values()))

    cut, wholes = segments.Segments(inputs, axes, count, size), trip.arrays()
    totals, blank, jobs = cut.totals(op, inputs, wholes[:-1]), cut.blank(op), []
    for part in cut.parts:
        own, fields = part.inputs(inputs, axes), cut.fields(blank, part, is_before=True)
        job = _job(scanning, own, part.axes, part.view(out), fields, size)
        parts: Sequence[Array] = (*own.arrays(), part.view(out), *fields.values())
        jobs.append(job.within([*wholes, *[blank.memory] * len(fields)], parts))

    def step(arrays: tuple[Array, ...], carry: Any) -> None:
        table = totals(arrays[:-1], carry)
        for job in jobs:
            job.run(params, (*arrays, *[table.memory] * len(table.fields)))

    return step


def _gathered(trip: Trip, course: Course, typical: int, is_broken: bool) -> Step:
    """Its step takes a ``Grouping`` and the carry."""
    axes, place = trip.axes, trip.inputs.labels_place
    inputs = course.inputs(trip.inputs._replace(labels=None), axes)
    out, carry = course.forwards(trip.results[0], axes), _blank_carry(trip, course)
    op = course.scanning(trip.ops[0], 0)
    others = [
        engine.written(op, inputs, out),
        *engine.carried(carry, inputs.shape, axes, course.size),
    ]
    job = groups.gathered_job([op], inputs, axes, others, course.size, typical, is_broken)
    template = pack([op]).view(I64)

    def step(arrays: tuple[Array, ...], by: tuple[Grouping, Any]) -> None:
        params, fields = np.append(template, by[0].index().address), by[1] or {}
        job.run(params.view(U8), (*arrays[:place], *arrays[place + 1 :], *fields.values()))

    return step
