"""Order statistics over moving windows: short ones are sorted whole, and long ones slide."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

from numpy.lib.stride_tricks import sliding_window_view

from ..order import catalog, keys, statistics, tallies
from ..order.sliding import SLIDERS
from ..runtime.launch import Array
from ..simd.vector import F64, I64
from . import engine, ordering
from .engine import Step, Trip
from .order_job import Launch, remembered_job, specialize
from .ordering import Fields
from .windows import Window, pieces

_LONGEST_SORTED = 192  # a window of so many bytes is sorted whole, with its neighbours in the lanes
_FEW_ELEMENTS = 256  # for so many, one job that slides is quicker than one for each short window
# A rank has no function, since it is no statistic of a whole slice.
_TALLIED = {None: tallies.RANK, statistics.mode: tallies.MODE, statistics.nunique: tallies.NUNIQUE}


def statistic(function: Any, trip: Trip, window: Window, skipna: bool, fields: Fields) -> Step:
    """The ``fields`` say whether the results are exact, and so of the dtype of the fill."""
    fields |= {"min_count": window.min_count, "fill": window.fill[0].view(I64)}
    inputs = trip.inputs
    is_long = window.length * max(inputs.data[0].itemsize, 2) > _LONGEST_SORTED
    can_slide = function in SLIDERS and len(inputs.data) == 1
    slides = can_slide and (is_long or math.prod(inputs.shape) <= _FEW_ELEMENTS)
    if function in _TALLIED:
        slides, fields = True, fields | {"tallied": _TALLIED[function], "after": window.after}
    return engine.in_turn(
        list((_sliding if slides else _sorted)(function, trip, window, skipna, fields))
    )


def _sliding(
    function: Any, trip: Trip, window: Window, skipna: bool, fields: Fields
) -> Iterator[Step]:
    specialization = specialize([trip.inputs.data[0].dtype], trip.inputs.masked)
    word = ordering.word_type(specialization, fields["is_exact"], function)
    word = F64 if function is None else word
    fields |= ordering.counted(
        specialization, keys.key_type(specialization.inputs[0]), skipna, function
    )
    kernel_for = (
        catalog.sliding_tallies
        if function in _TALLIED
        else functools.partial(catalog.sliding, function)
    )
    for number, out in enumerate(trip.results[0]):
        q = {"q": fields["q"][number:]} if "q" in fields else {}
        for piece in pieces(trip.inputs, out, window, max(3 * window.length, 512)):
            shape, operands = piece.inputs.shape, piece.operands(specialization.inputs, word)
            kernel, axes = kernel_for(shape[-1]), (len(shape) - 1,)
            job = remembered_job(shape, axes, kernel, specialization, operands, piece.ragged)
            rows = {"rows": piece.rows, "skipped": shape[-1] - piece.out.shape[-1]}
            launch = Launch.of(job, fields | q | rows | {"window": window.length})
            yield launch.within(trip.arrays(), piece.arrays())


def _sorted(
    function: Any, trip: Trip, window: Window, skipna: bool, fields: Fields
) -> Iterator[Step]:
    (axis, before, after, least, (fill, _)), shape = window, trip.inputs.shape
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
