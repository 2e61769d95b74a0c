"""Order statistics over moving windows: short ones are sorted whole, and long ones slide."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..loops.bounds import bounds_address
from ..order import catalog, keys, statistics, tallies
from ..order.catalog import OrderKernel
from ..order.sliding import SLIDERS
from ..runtime.launch import Array
from ..simd.vector import F64, I64
from . import engine, ordering
from .engine import Step, Trip
from .order_job import Launch, remembered_job, specialize
from .ordering import Fields
from .timed import by_reach
from .windows import Window, pieces

_LONGEST_SORTED = 192  # a window of so many bytes is sorted whole, with its neighbours in the lanes
_FEW_ELEMENTS = 256  # for so many, one job that slides is quicker than one for each short window
# A rank has no function, since it is no statistic of a whole slice.
TALLIED = {None: tallies.RANK, statistics.mode: tallies.MODE, statistics.nunique: tallies.NUNIQUE}


def statistic(function: Any, trip: Trip, window: Window, skipna: bool, fields: Fields) -> Step:
    """The ``fields`` have a ``min_count``, and a ``fill`` as a NumPy scalar of eight bytes. They
    say whether the results are exact, and so of the dtype of the fill."""

    def plan(trip: Trip, window: Window, _: bool = False) -> Step:
        inputs = trip.inputs
        is_long = window.length * max(inputs.data[0].itemsize, 2) > _LONGEST_SORTED
        can_slide = function in SLIDERS and len(inputs.data) == 1
        slides = can_slide and (is_long or math.prod(inputs.shape) <= _FEW_ELEMENTS)
        way = _sliding if slides or window.span or function in TALLIED else _sorted
        return engine.in_turn(list(way(function, trip, window, skipna, dict(fields))))

    return by_reach(trip, window, plan) if window.span else plan(trip, window)


def _kernel(function: Any, is_weighted: bool, words: int, rows: int) -> OrderKernel:
    if function in TALLIED:
        return catalog.sliding_tallies(rows)
    if is_weighted:
        return catalog.window_by_window(catalog.weighted_quantiles(rows, words))
    if function in SLIDERS:
        return catalog.sliding(function, rows)
    return catalog.window_by_window(catalog.gathered(function, rows, words, False))


def _sliding(
    function: Any, trip: Trip, window: Window, skipna: bool, fields: Fields
) -> Iterator[Step]:
    """A job for each word of the results."""
    is_weighted = len(trip.inputs.data) > 1 + bool(window.span)
    seen = [trip.inputs.data[0].dtype, F64][: 1 + is_weighted]
    specialization = specialize(seen, trip.inputs.masked)
    word = (
        F64
        if function is None
        else ordering.word_type(specialization, fields["is_exact"], function)
    )
    fields |= ordering.counted(
        specialization, keys.key_type(specialization.inputs[0]), skipna, function
    )
    fields |= {"window": window.length, "after": window.after, "fill": fields["fill"].view(I64)}
    fields["tallied"] = TALLIED.get(function, 0)
    if window.span:
        words = bounds_address(window.span.clock), *window.span.words()
        fields |= zip(("bounds", "back", "ahead", "centred"), words, strict=True)
    count = len(trip.inputs.arrays())
    for output, number in np.ndindex(len(trip.results), len(trip.results[0])):
        pick = operator.itemgetter(*range(count), count + output)
        which = {"word": output} | ({"q": fields["q"][number:]} if "q" in fields else {})
        outs = {0: trip.results[output][number]}
        for piece in pieces(trip.inputs, outs, window, max(3 * window.length, 512)):
            shape, operands = piece.inputs.shape, piece.operands(specialization.inputs, [word])
            kernel, axes = (
                _kernel(function, is_weighted, len(trip.results), shape[-1]),
                (len(shape) - 1,),
            )
            job = remembered_job(shape, axes, kernel, specialization, operands, piece.ragged)
            launch = Launch.of(job, fields | which | {"rows": piece.rows, "skipped": piece.skipped})
            yield functools.partial(_run, launch.within(pick(trip.arrays()), piece.arrays()), pick)


def _run(step: Step, pick: Any, arrays: tuple[Array, ...], by: Any) -> Any:
    return step(pick(arrays), by)


def _sorted(
    function: Any, trip: Trip, window: Window, skipna: bool, fields: Fields
) -> Iterator[Step]:
    (axis, before, after, _), shape, least = window, trip.inputs.shape, fields["min_count"]
    fill, fields["fill"] = fields["fill"], fields["fill"].view(I64)
    length, outer = shape[axis], (slice(None),) * axis

    def launch(view: Callable[[Array], Array], reduced: int, places: int | slice) -> Step:
        results = [result[(slice(None), *outer, places)] for result in trip.results]
        part = Trip(trip.inputs.viewed(view), (reduced,), results)
        step = ordering.statistic(function, part, skipna, dict(fields))
        assert isinstance(step, Launch)
        return step.within(trip.arrays(), part.arrays())

    if window.length <= length:
        whole = slice(before, length - after)
        yield launch(lambda x: sliding_window_view(x, window.length, axis), len(shape), whole)
    too_short = []
    for place in {*range(before), *range(length - after, length)}:  # the array's ends cut these
        span = slice(max(0, place - before), min(length, place + after + 1))
        if span.stop - span.start < least:
            too_short.append(place)
        else:
            yield launch(lambda x, span=span: x[(*outer, span)], axis, place)  # type: ignore[misc]
    view = trip.viewer()
    places: Any = (slice(None), *outer, too_short)

    def fill_in(arrays: tuple[Array, ...], _: Any) -> None:
        for result in view(arrays).results:
            is_time = result.dtype.kind in "mM"
            result[places] = fill.item() if is_time else fill

    if too_short:
        yield fill_in
