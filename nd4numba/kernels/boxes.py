"""Windows over several axes: what the tile loop calls for some steps of one tile.

A tile *streams* along one axis. At each step the *plane* of its other axes is staged, a *line* at a
time, with the margins that its windows reach; past the array's edge, a mode says where those come
from. Each op turns the plane into accumulators, joins neighbours along each axis of the plane, and
pushes the outcome into a ring along the stream. ``loops/boxes.py`` has those microkernels.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any

import numpy as np
from numba import from_dtype, int64, void

from .compiler.intrinsics import call, local, pointer, record_at
from .compiler.numba_internals import helper, inlined
from .records import (
    ARRAY,
    BOX,
    BOX_OP,
    CURSOR,
    INDEX,
    JOIN,
    MOST_LOOPS,
    NO_LIMIT,
    OPERAND,
    OUTER,
    PLAN,
    REDUCE,
    Record,
    record,
)

MODES = (None, "reflect", "nearest", "wrap")
SHORT, REFLECT, NEAREST, WRAP = range(4)

PLACES = record(("first", np.int64, MOST_LOOPS + 1), ("source", np.int64, MOST_LOOPS + 1))
SWEEP = void(from_dtype(PLAN), from_dtype(CURSOR), int64, int64, int64, int64)
_ARRAY_BYTES, _OP_BYTES, _JOIN_BYTES = ARRAY.itemsize, BOX_OP.itemsize, JOIN.itemsize


@helper
def run_from(axis: Record, place: int) -> tuple[int, int, int]:
    """The element that stands at a place, or -1; the step to the next; and how long that holds."""
    extent = axis.extent
    if 0 <= place < extent:
        return place, 1, extent - place
    if axis.mode == WRAP:
        return place % extent, 1, extent - place % extent
    if axis.mode == REFLECT:
        turn = place % (2 * extent)
        return (
            (turn, 1, extent - turn)
            if turn < extent
            else (2 * extent - 1 - turn, -1, 2 * extent - turn)
        )
    nearest = -1 if axis.mode == SHORT else 0 if place < 0 else extent - 1
    return nearest, 0, -place if place < 0 else NO_LIMIT


@inlined
def _copy(
    cursor: Record, copier: Record, array: Record, ends: tuple[int, int], steps: tuple[int, int],
    count: int,
) -> None:  # fmt: skip
    copier.copy_loops[0].source, copier.copy_loops[0].target = steps
    copier.copy_loops[0].times = count
    call(array.copy, ends[0], ends[1], cursor, copier)


@inlined
def _address(box: Record, addresses: Any, number: int, places: Any) -> int:
    """Of the start of an array's line."""
    array, address = record_at(box.arrays + number * _ARRAY_BYTES, ARRAY), addresses[1 + number]
    for axis in range(box.rank - 1):
        address += places[axis] * array.strides[axis]
    return address


@helper
def _stage(
    box: Record, addresses: Any, places: Record, cursor: Record, copier: Record, scratch: int
) -> tuple[int, int]:
    """One line, whose other axes stand at the ``source`` places. Returns the lanes that it
    fills."""
    last, index = box.rank - 1, 0
    for axis in range(last):
        if places.source[axis] < 0:
            return 0, 0
        index += places.source[axis] * box.axes[axis].index
    line, lane, first, end = box.axes[last], 0, 0, 0
    while lane < line.tile + line.window - 1:
        source, way, count = run_from(line, places.first[last] - line.before + lane)
        count = min(count, line.tile + line.window - 1 - lane)
        for number in range(box.inputs if source >= 0 else 0):
            array = record_at(box.arrays + number * _ARRAY_BYTES, ARRAY)
            start = _address(box, addresses, number, places.source) + source * array.strides[last]
            ends = start, scratch + array.buffer + lane * array.size
            _copy(cursor, copier, array, ends, (way * array.strides[last], array.size), count)
        indices = pointer(scratch + INDEX * box.slot_bytes + 8 * lane, np.float64)
        for step in range(count if box.is_indexed else 0):
            indices[step] = index + (source + way * step) * line.index
        lane += count
        first, end = (first, lane) if source >= 0 else (first if end else lane, end)
    return first, end


@inlined
def _enter_line(box: Record, places: Record, number: int, has_margins: bool) -> tuple[int, bool]:
    """Find the places of the line with this number, among those of the plane or of its results.
    Returns its number in the plane, and whether the array has room for its results."""
    in_plane, scale, is_inside = 0, 1, True
    for at in range(box.rank - 2, box.stream, -1):
        axis = box.axes[at]
        count = axis.tile + (axis.window - 1) * has_margins
        place, number = number % count, number // count
        in_plane, scale = in_plane + place * scale, scale * (axis.tile + axis.window - 1)
        place += places.first[at]
        places.source[at] = run_from(axis, place - axis.before)[0] if has_margins else place
        is_inside &= place < axis.extent
    return in_plane, is_inside


def sweep(plan: Record, cursor: Record, memory: int, params: int, flags: int, scratch: int) -> None:
    """The ``params`` are addresses: of a ``BOX``, and of each array's first element."""
    addresses, places, copier = pointer(params, np.int64), local(PLACES), local(OPERAND)
    box, tile, lines = record_at(addresses[0], BOX), cursor.tile, 1
    for number in range(3):
        one = copier.copy_loops[number]
        one.dimension, one.times, one.limit, one.turn = OUTER, 1, NO_LIMIT, NO_LIMIT
        one.source = one.target = 0
    for at in range(box.rank - 1, -1, -1):
        axis = box.axes[at]
        tiles = (axis.extent + axis.tile - 1) // axis.tile
        places.first[at] = places.source[at] = tile % tiles * axis.tile
        tile //= tiles
        lines *= axis.tile + axis.window - 1 if box.stream < at < box.rank - 1 else 1
    stream, top = box.axes[box.stream], (cursor.step - 1) * box.steps
    first = record_at(box.arrays, ARRAY)
    steps = min(stream.tile, stream.extent - places.first[box.stream]) + stream.window - 1
    for step in range(top, min(top + cursor.block[REDUCE], steps)):
        place = places.first[box.stream] + step - stream.before
        places.source[box.stream] = run_from(stream, place)[0]
        for line in range(lines):
            _enter_line(box, places, line, True)
            start, end = _stage(box, addresses, places, cursor, copier, scratch)
            later = _address(box, addresses, 0, places.source) + 2 * first.strides[box.stream]
            later += places.first[box.rank - 1] * first.strides[box.rank - 1]
            for number in range(box.op_count):
                op = record_at(box.ops + number * _OP_BYTES, BOX_OP)
                fields = memory + op.accumulators
                call(op.take, box, fields, op.params, scratch, line * box.pitch, start, end, later)
        for number in range(box.op_count):
            _push(box, addresses, number, step, places, cursor, copier, memory, scratch)


@helper
def _push(
    box: Record, addresses: Any, number: int, step: int, places: Record, cursor: Record,
    copier: Record, memory: int, scratch: int,
) -> None:  # fmt: skip
    """One op's share of a step. As along one axis, each window is the end of one round of the
    stream and the start of the next. The ring has a round's last step first."""
    op, last = record_at(box.ops + number * _OP_BYTES, BOX_OP), box.rank - 1
    out = record_at(box.arrays + (box.inputs + number) * _ARRAY_BYTES, ARRAY)
    fields, window = memory + op.accumulators, box.axes[box.stream].window
    for at in range(box.join_count):
        join = record_at(box.joins + at * _JOIN_BYTES, JOIN)
        call(
            op.join,
            box,
            fields,
            op.params,
            join.target,
            join.first,
            join.second,
            join.third,
            join.count,
        )
    slot, has_results = box.ring + (window - 1 - step % window) * box.results, step >= window - 1
    is_last = slot == box.ring
    places.source[box.stream] = places.first[box.stream] + step - (window - 1)
    count = min(box.axes[last].tile, box.axes[last].extent - places.first[last])
    for line in range(box.results // box.result_pitch):
        in_plane, is_inside = _enter_line(box, places, line, False)
        at, buffer = line * box.result_pitch, scratch + out.buffer
        before = -1 if is_last or step < window else slot - box.results + at
        new, target = box.joined + in_plane * box.pitch, buffer if has_results else 0
        is_first = step % window == 0
        call(op.push, box, fields, op.params, new, at, is_first, before, slot + at, target, window)
        if has_results and is_inside:
            target = _address(box, addresses, box.inputs + number, places.source)
            target += places.first[last] * out.strides[last]
            _copy(cursor, copier, out, (buffer, target), (out.size, out.strides[last]), count)
    if is_last:  # each slot becomes all from its step to the end
        call(op.turn, box, fields, op.params, window)
