"""Reducing each slice, or each group of its elements, and then mapping those elements.

A task that has a whole tile does both, while the tile is still in the cache. Where tasks share
their tiles, one job finds the accumulators and a second one is *carried* them, as a Dask chunk is.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nd4numba.shape import reduced_shape

from ..loops.maps import reducing
from ..runtime.launch import Array
from ..simd.vector import I64, U8
from . import engine, groups, partials
from .engine import Bound, Step, Trip, pack
from .grouping import Grouping
from .job import Job
from .work import Operand

# For an op, and the operands that follow the inputs.
Planner = Callable[[Bound, Sequence[Operand]], Job]
Runner = Callable[[Array, tuple[Array, ...], Any], None]  # of the params, the arrays and a carry


def mapping(trip: Trip, size: int, is_carried: bool) -> Step:
    """``size`` is more than any label, if the inputs have labels. A step that ``is_carried`` takes
    the fields of accumulators, in the full shape of a reduction's result."""
    inputs, axes, params = trip.inputs, trip.axes, pack(trip.ops)
    if inputs.labels is None:

        def job_for(op: Bound, others: Sequence[Operand]) -> Job:
            return engine.job_for([op], inputs, axes, others, trip.any_length)

        run = _in_rounds(trip, 0, is_carried, job_for)
        return lambda arrays, carry: run(params, arrays, carry)

    if not groups.can_gather(inputs, axes):
        return _scattered(trip, size, is_carried)
    view = trip.viewer()

    def plan(trip: Trip, known: tuple[int, bool]) -> Step:
        return _gathered(trip, size, is_carried, *known)

    chosen = engine.by_facts(trip, lambda _, by: groups.gathering(by[0]), plan)
    absent = trip.ops[0].specialization.map.absent  # type: ignore[union-attr]

    def step(arrays: tuple[Array, ...], carry: Any) -> None:
        given = view(arrays)
        grouping = Grouping(groups.shared_labels(given.inputs, axes), size)
        chosen(arrays, (grouping, carry))
        if grouping.sizes().sum() < grouping.labels.size:
            np.moveaxis(given.results[0], axes, range(len(axes)))[grouping.labels < 0] = absent

    return step


def _scattered(trip: Trip, size: int, is_carried: bool) -> Step:
    inputs, axes, params = trip.inputs, trip.axes, pack(trip.ops)
    run = _in_rounds(
        trip, size, is_carried, lambda op, others: groups.in_place(op, inputs, axes, others, size)
    )
    return lambda arrays, carry: run(params, arrays, carry)


def _gathered(trip: Trip, size: int, is_carried: bool, typical: int, is_broken: bool) -> Step:
    """Its step takes a ``Grouping`` and the carry."""
    place, template = trip.inputs.labels_place, pack(trip.ops).view(I64)
    inputs, axes = trip.inputs._replace(labels=None), trip.axes

    def job_for(op: Bound, others: Sequence[Operand]) -> Job:
        return groups.gathered_job([op], inputs, axes, others, size, typical, is_broken)

    run = _in_rounds(trip, size, is_carried, job_for)

    def step(arrays: tuple[Array, ...], by: tuple[Grouping, Any]) -> None:
        params = np.append(template, by[0].index().address).view(U8)
        run(params, (*arrays[:place], *arrays[place + 1 :]), by[1])

    return step


def _in_rounds(trip: Trip, size: int, is_carried: bool, job_for: Planner) -> Runner:
    (op,), (out,), shape, axes = trip.ops, trip.results, trip.inputs.shape, trip.axes
    written = engine.written(op, trip.inputs, out)
    if not is_carried and (both := job_for(op, [written])).tables.plan.partials == 1:
        return lambda params, arrays, _: both.run(params, arrays)

    first = Bound(reducing(op.specialization), op.params)
    full = groups.full_shape(shape, axes, size) if size else reduced_shape(shape, axes, True)
    fields = partials.blanks([first], full)[0].arrays()
    totals = None if is_carried else job_for(first, engine.accumulators(fields, shape, axes, size))
    second = job_for(op, [written, *engine.carried(fields, shape, axes, size)])

    def run(params: Array, arrays: tuple[Array, ...], carry: Mapping[str, Array]) -> None:
        if totals:
            carry = partials.blanks([first], full)[0].arrays()
            totals.run(params, (*arrays[:-1], *carry.values()))
        second.run(params, (*arrays, *carry.values()))

    return run
