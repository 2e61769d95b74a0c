"""Order statistics of windows over several axes, or with a mode.

The results are taken in slabs. One that lies inside the array is a view of it, and one at an edge a
small copy with its margins. Small windows are then the slices of a view, and are sorted whole. For
large ones each row of a window is laid out after the last, so that the window slides along one
axis.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nd4numba.shape import Shape, ceil_div, flat_strides

from ..order.ranking import ORDINAL
from ..order.sliding import SLIDERS
from ..runtime.launch import Array
from ..simd.vector import I64
from . import order_windows, ordering
from .boxes import Side
from .engine import Inputs, Step, Trip
from .ordering import Fields
from .windows import Window

_LONGEST_SORTED = 40  # along any axis of a window that is sorted whole
_SLAB = 1 << 18  # elements, that are copied at a time


def statistic(
    function: Any, trip: Trip, sides: Sequence[Side], skipna: bool, fields: Fields
) -> Step:
    """There is one of the ``sides`` for every axis. The ``fields`` are as along one axis."""
    shape, axes, view = trip.inputs.shape, trip.axes, trip.viewer()
    is_ordinal = function is None and fields["method"] == ORDINAL  # which needs C order
    along = axes[0] if is_ordinal else max(axes, key=lambda axis: sides[axis].window)
    can_slide = function in SLIDERS and len(trip.inputs.data) == 1
    slides = function in order_windows.TALLIED or (
        can_slide and sides[along].window > _LONGEST_SORTED
    )
    copies = math.prod(sides[axis].window for axis in axes if axis != along) if slides else 1
    plans: dict[Any, Step] = {}

    def run(part: Trip, plan: Callable[[Trip], Step]) -> Any:
        key = tuple((array.shape, array.strides) for array in part.arrays())
        return (plans.get(key) or plans.setdefault(key, plan(part)))(part.arrays(), None)

    def sort(inputs: Inputs, results: list[Array]) -> Any:
        windows, inner = (
            [sides[axis].window for axis in axes],
            range(len(shape), len(shape) + len(axes)),
        )
        spread = inputs.viewed(lambda array: sliding_window_view(array, windows, axes))
        part = Trip(spread, tuple(inner), results)
        request = fields | {"fill": fields["fill"].view(I64)}
        return run(part, lambda part: ordering.statistic(function, part, skipna, request))

    def slide(inputs: Inputs, results: list[Array]) -> Any:
        others = tuple(axis for axis in axes if axis != along)
        windows = tuple(sides[axis].window for axis in others)

        def laid_out(array: Array) -> Array:
            spread = np.moveaxis(sliding_window_view(array, windows, others), along, len(shape) - 1)
            return spread.reshape(*spread.shape[: len(shape) - 1], -1)

        inputs, apart = inputs.viewed(laid_out), flat_strides(windows, range(len(windows)))
        before = sides[along].before * copies + sum(
            sides[a].before * n for a, n in zip(others, apart, strict=True)
        )
        window = Window(len(shape) - 1, before, sides[along].window * copies - 1 - before)
        outs = [np.empty((len(result), *inputs.shape), result.dtype) for result in results]
        part = Trip(inputs, (window.axis,), outs)
        fault = run(
            part, lambda part: order_windows.statistic(function, part, window, skipna, fields)
        )
        for result, out in zip(results, outs, strict=True):
            own = out[..., before::copies][..., : result.shape[1 + along]]
            np.moveaxis(result, 1 + along, -1)[...] = own
        return fault

    def step(arrays: tuple[Array, ...], _: Any) -> Any:
        whole = view(arrays)
        for slab in _slabs(shape, sides, copies, along if slides else None):
            results = [result[(slice(None), *slab)] for result in whole.results]
            if fault := (slide if slides else sort)(
                _with_margins(whole.inputs, sides, slab), results
            ):
                return fault
        return None

    return step


def _slabs(
    shape: Shape, sides: Sequence[Side], copies: int, along: int | None
) -> Iterator[tuple[slice, ...]]:
    """The inside is apart from the edges. A slab that is copied has so many ``copies`` of each of
    its elements, and has margins only ``along`` an axis that it slides on."""
    cuts = []
    for extent, (before, window, _) in zip(shape, sides, strict=True):
        is_cut = along is None and extent > 4 * window > 4
        edges = sorted({0, extent, *([before, extent - window + 1 + before] if is_cut else [])})
        cuts.append(list(itertools.starmap(range, itertools.pairwise(edges))))
    for region in itertools.product(*cuts):
        margins = [
            side.window - 1 if along in (None, axis) else 0 for axis, side in enumerate(sides)
        ]
        sizes = list(map(len, region))
        is_view = along is None and all(
            span.start >= side.before and span.stop + side.window - 1 - side.before <= extent
            for span, side, extent in zip(region, sides, shape, strict=True)
        )
        while (
            not is_view and copies * math.prod(map(sum, zip(sizes, margins, strict=True))) > _SLAB
        ):
            axis = max(
                range(len(shape)), key=lambda axis: (sizes[axis] - 1) / (1 + 4 * margins[axis])
            )
            if sizes[axis] <= max(1, margins[axis]):
                break
            sizes[axis] = ceil_div(sizes[axis], 2)
        pieces = (
            [slice(start, min(start + size, span.stop)) for start in span[::size]]
            for span, size in zip(region, sizes, strict=True)
        )
        yield from itertools.product(*pieces)


def _with_margins(inputs: Inputs, sides: Sequence[Side], slab: Sequence[slice]) -> Inputs:
    """What a slab's windows hold. Where they are short, the margins are masked."""
    spans, picks, absent = [], dict[int, Array](), []
    for axis, (side, own, extent) in enumerate(zip(sides, slab, inputs.shape, strict=True)):
        places = side.positions(own.start, own.stop, extent)
        first = own.start - side.before
        is_inside = first >= 0 and first + len(places) <= extent
        spans.append(slice(first, first + len(places)) if is_inside else slice(None))
        picks |= {} if is_inside else {axis: places}
        if places.min() < 0:
            absent.append((places < 0).reshape(-1, *[1] * (len(sides) - axis - 1)))

    def padded(array: Array) -> Array:
        array = array[tuple(spans)]
        if len(picks) > 1:  # one axis at a time would copy the whole of the others
            return array[np.ix_(*(picks.get(axis, range(n)) for axis, n in enumerate(array.shape)))]
        return array[tuple(picks.get(axis, slice(None)) for axis in range(array.ndim))]

    inputs = inputs.viewed(padded)
    return inputs._replace(masks=(*inputs.masks, *absent))
