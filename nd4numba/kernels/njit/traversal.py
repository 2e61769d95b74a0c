"""Going through the slices of any layout on one thread. It is compiled once, for every op."""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any

import numpy as np

from ..compiler.intrinsics import address, call, layout_of, local, pointer, record_at, stacked
from ..compiler.numba_internals import helper, inlined
from ..order.gathering import keys_after, row_at
from ..order.records import FEW, PADDING, REQUEST, ROW_BYTES, TALLY
from ..records import FIRST_BLOCK, LANES, Record
from .records import (
    BAD_AXIS,
    BAD_SHAPES,
    DIM,
    IN_ORDER,
    INDEXED,
    LAYOUT,
    NARROW,
    REPEATED_AXIS,
    ROOM,
    ROUTINE,
    SHAPED,
    STAGE,
    STAGED,
    TINY,
)

_WORTH_FOLDING = 64  # elements of a slice; shorter ones go side by side even if that gathers
_REQUEST_WORDS, _DIM_WORDS = REQUEST.itemsize // 8, DIM.itemsize // 8


def prepare(
    layout: Record, x: int, y: int, axes: int, count: int, keepdims: int, needs: int, size: int
) -> None:
    """Sort the axes into kept and reduced ones, and fuse them. A ``count`` of -1 reduces them all.

    ``x`` and ``y`` each point to an array's address, rank, shape and strides. ``size`` is that of
    an element of the result, which is in C order.
    """
    xs, ys = pointer(x, np.int64), pointer(y, np.int64)
    rank = xs[1] if xs[1] > ys[1] else ys[1]
    layout.x, layout.y, layout.out, layout.index, layout.fault = xs[0], ys[0], 0, 0, 0
    layout.in_order = needs & IN_ORDER
    is_reduced = -1 if count < 0 else 0  # a bit for each axis
    for number in range(count):
        axis = pointer(axes, np.int64)[number]
        if not -rank <= axis < rank:
            layout.fault = BAD_AXIS
            return
        bit = 1 << (axis + rank if axis < 0 else axis)
        if is_reduced & bit:
            layout.fault = REPEATED_AXIS
        is_reduced |= bit

    kept = reduced = 0
    slices = length = 1
    place = rank if keepdims else 0 if count < 0 else rank - count
    for back in range(1, rank + 1):
        x_extent, x_stride = _axis(xs, back)
        y_extent, y_stride = _axis(ys, back)
        extent = y_extent if x_extent == 1 else x_extent
        if y_extent != 1 and y_extent != extent:
            layout.fault = BAD_SHAPES
        reduces = is_reduced >> (rank - back) & 1
        if keepdims or not reduces:
            place -= 1
            layout.shape[place] = 1 if reduces else extent
        if reduces:
            _set(layout.reduced[reduced], extent, x_stride, y_stride, 0, length * (needs & INDEXED))
            reduced = _add(layout.reduced, reduced, not layout.in_order)
            length *= extent
        else:
            _set(layout.kept[kept], extent, x_stride, y_stride, slices * size, 0)
            kept = _add(layout.kept, kept, True)
            slices *= extent
    layout.slices, layout.length = slices, length
    layout.kept_count = _fuse(layout.kept, kept, slices)
    layout.reduced_count = _fuse(layout.reduced, reduced, length)


@inlined
def _axis(array: Any, back: int) -> tuple[int, int]:
    """The extent and the stride of an axis that is counted from the last, as broadcast."""
    rank = array[1]
    if back > rank or array[2 + rank - back] == 1:
        return 1, 0
    return array[2 + rank - back], array[2 + 2 * rank - back]


@inlined
def _distance(dim: Record) -> int:
    return abs(dim.x) + abs(dim.y)


@helper
def _swap(dims: Any, first: int, second: int) -> None:
    a, b = pointer(address(dims[first]), np.int64), pointer(address(dims[second]), np.int64)
    for word in range(_DIM_WORDS):
        a[word], b[word] = b[word], a[word]


@inlined
def _set(dim: Record, extent: int, x: int, y: int, out: int, index: int) -> None:
    dim.extent, dim.position, dim.x, dim.y, dim.out, dim.index = extent, 0, x, y, out, index


@helper
def _add(dims: Any, count: int, sorts: bool) -> int:
    """Take in the axis that follows the ``count`` others, and return their new number."""
    if dims[count].extent == 1:
        return count
    place = count
    while sorts and place and _distance(dims[place]) < _distance(dims[place - 1]):
        _swap(dims, place, place - 1)
        place -= 1
    return count + 1


@helper
def _fuse(dims: Any, count: int, size: int) -> int:
    """Join the axes that follow on from each other. At least one is left."""
    if size <= 1:
        _set(dims[0], size, 0, 0, 0, 0)
        return 1
    last = 0
    for number in range(1, count):
        a, b = dims[last], dims[number]
        n = a.extent
        if b.x == n * a.x and b.y == n * a.y and b.out == n * a.out and b.index == n * a.index:
            a.extent *= b.extent
        else:
            last += 1
            _swap(dims, last, number)
    return last + 1


@inlined
def _move(layout: Record, dim: Record, steps: int) -> None:
    layout.x += steps * dim.x
    layout.y += steps * dim.y
    layout.out += steps * dim.out
    layout.index += steps * dim.index


@inlined
def _advance(layout: Record, dims: Any, first: int, end: int) -> bool:
    """The odometer over some axes. After their last position it is back at their first."""
    for number in range(first, end):
        dim = dims[number]
        if dim.position + 1 < dim.extent:
            dim.position += 1
            _move(layout, dim, 1)
            return True
        _move(layout, dim, -dim.position)
        dim.position = 0
    return False


@helper
def _lead_with_a_long_axis(dims: Any, count: int) -> None:
    """The nearest that fills a vector, or else the longest."""
    best = 0
    for number in range(1, count):
        if dims[best].extent < LANES and dims[number].extent > dims[best].extent:
            best = number
    if best:
        _swap(dims, 0, best)


def reduce_slices(layout: Record, routine: Record, params: int, out: int) -> None:
    if not layout.slices:
        return
    room, kept, run = local(ROOM), layout.kept[0], layout.reduced[0]
    if not layout.in_order:
        _lead_with_a_long_axis(layout.reduced, layout.reduced_count)
    is_short = layout.length < _WORTH_FOLDING or run.extent < LANES
    if is_short or kept.extent < NARROW:
        _lead_with_a_long_axis(layout.kept, layout.kept_count)
    are_near = is_short or _distance(kept) < _distance(run)
    if (kept.extent > 1 and are_near) or (layout.in_order and layout.reduced_count > 1):
        while True:
            _side_by_side(layout, routine, room, params, out)
            if not _advance(layout, layout.kept, 1, layout.kept_count):
                return

    while True:
        result = out + layout.out
        if layout.reduced_count == 1:
            call(routine.line, layout.x, run.x, layout.y, run.y, run.extent, params, result)
        else:
            call(routine.along, layout, room, params, False)
            while _advance(layout, layout.reduced, 1, layout.reduced_count):
                call(routine.along, layout, room, params, True)
            call(routine.fold, room, params, result)
        if not _advance(layout, layout.kept, 0, layout.kept_count):
            return


@inlined
def _side_by_side(layout: Record, routine: Record, room: Record, params: int, out: int) -> None:
    """The slices along the first kept axis, as many at a time as there is room for."""
    kept, done = layout.kept[0], 0
    while done < kept.extent:
        left = kept.extent - done
        count = left if left < routine.capacity else routine.capacity
        strips = routine.wide if count >= LANES else routine.narrow
        _move(layout, kept, done)
        call(strips.across, layout, count, room, params, False)
        while _advance(layout, layout.reduced, 1, layout.reduced_count):
            call(strips.across, layout, count, room, params, True)
        call(strips.finish, layout, count, room, params, out)
        _move(layout, kept, -done)
        done += count


@inlined
def _shaped(views: Any, index: int, place: Record) -> int:
    start, rank, shape, strides = layout_of(views, index)
    words = pointer(address(place), np.int64)
    words[0], words[1] = start, rank
    for axis in range(rank):
        words[2 + axis], words[2 + rank + axis] = shape[axis], strides[axis]
    return address(place)


def run_tiny(views: Any, place: int) -> None:
    """A call from Python, by the ``TINY`` at ``place``. ``views`` has its inputs and outputs."""
    job, layout, room = record_at(place, TINY), local(LAYOUT), local(ROOM)
    x, y = _shaped(views, 0, local(SHAPED)), _shaped(views, job.inputs - 1, local(SHAPED))
    call(job.prepare, layout, x, y, job.axes, job.axis_count, False, job.needs, job.size)
    first = layout_of(views, job.inputs)[0]
    if not job.routine:
        second = layout_of(views, job.inputs + job.outputs // 2)[0]
        outs = stacked((first, second, layout_of(views, job.inputs + job.outputs - 1)[0]))
        call(job.order_slices, layout, job.request, job.finalize, job.params, outs, room)
        return
    while True:
        _side_by_side(layout, record_at(job.routine, ROUTINE), room, job.params, first)
        if not _advance(layout, layout.kept, 1, layout.kept_count):
            return


@inlined
def row_bytes(length: int, key_size: int) -> int:
    """Of a slice's keys, and so of the spare room for them."""
    return (ROW_BYTES + (length + FEW) * key_size + PADDING + 63) & -64


@inlined
def scratch_bytes(length: int, key_size: int, words: int) -> int:
    """For :func:`order_slices`: the keys, the spare room, the cuts and the results."""
    return 2 * row_bytes(length, key_size) + 8 * ((length >> 6) + 1 + words)


def order_slices(
    layout: Record, template: int, finalize: int, options: int, outs: int, scratch: int
) -> None:
    """``template`` is a request that lacks only the ``options``, which are read below in their
    order. ``outs`` has the address of each output, along whose first axis a slice's results lie."""
    request, stage, tally = local(REQUEST), local(STAGE), local(TALLY)
    for word in range(_REQUEST_WORDS):
        pointer(address(request), np.int64)[word] = pointer(template, np.int64)[word]
    integers, floats = pointer(options, np.int64), pointer(options, np.float64)
    request.scale, request.sigma, request.maxiters = floats[0], floats[1], integers[2]
    request.q, per_slice, outputs = integers[3], integers[4], integers[5]
    itemsize, size, is_float32 = integers[6], integers[7], integers[8]
    request.words = per_slice * outputs
    request.aims = request.aims and request.words <= 3
    request.spare = row_bytes(layout.length, request.key_size)
    request.cuts = 2 * request.spare
    request.results = request.cuts + 8 * ((layout.length >> 6) + 1)

    _lead_with_a_long_axis(layout.reduced, layout.reduced_count)
    while layout.slices:
        head = row_at(request, scratch, 0, FIRST_BLOCK)
        while True:
            _compact_run(layout, request, head, itemsize, stage, tally)
            if not _advance(layout, layout.reduced, 1, layout.reduced_count):
                break
        call(finalize, scratch, 0, 1, request, scratch)
        word = scratch + request.results
        for output in range(outputs):
            for number in range(per_slice):
                target = (
                    pointer(outs, np.int64)[output] + number * layout.slices * size + layout.out
                )
                if is_float32:
                    pointer(target, np.float32)[0] = pointer(word, np.float64)[0]
                else:
                    _copy(word, 0, target, 1, size)  # the low bytes of an integer come first
                word += 8
        if not _advance(layout, layout.kept, 0, layout.kept_count):
            return


@inlined
def _compact_run(
    layout: Record, request: Record, head: Record, itemsize: int, stage: Record, tally: Record
) -> None:
    """Add the keys of the current run of the first reduced axis to a row."""
    run = layout.reduced[0]
    for first in range(0, run.extent, STAGED):
        count = run.extent - first if run.extent - first < STAGED else STAGED
        data = layout.x + first * run.x
        if run.x != itemsize or run.extent < LANES:  # or a vector would start before the data
            _copy(data, run.x, address(stage.words), count, itemsize)
            data = address(stage.words)
        keys = keys_after(head) + head.size * request.key_size
        call(request.compact, data, 0, 0, count, request.low, request.high, 0, keys, 0, 0, tally)
        head.size += tally.kept
        head.missing += tally.missing


@helper
def _copy(source: int, stride: int, target: int, count: int, size: int) -> None:
    for number in range(count):
        at = source + number * stride
        if size == 8:
            pointer(target, np.int64)[number] = pointer(at, np.int64)[0]
        elif size == 4:
            pointer(target, np.int32)[number] = pointer(at, np.int32)[0]
        elif size == 2:
            pointer(target, np.int16)[number] = pointer(at, np.int16)[0]
        else:
            pointer(target, np.int8)[number] = pointer(at, np.int8)[0]
