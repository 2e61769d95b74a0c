"""What the tile loop calls when a job's rows do not lie evenly in memory.

The rows of a group are gathered by an index of the labels, and those of a window's job may reach
past the ends of the array. Either way a block is staged in pieces, by the usual copy kernel, and
the microkernels find it as they find any other.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

import numpy as np
from numba import from_dtype, int64, void

from .compiler.intrinsics import call, pointer, record_at
from .records import CURSOR, OPERAND, PLAN, REDUCE, ROWS, RUNS, Record

ENTER = void(from_dtype(PLAN), from_dtype(CURSOR), int64)
COPY = void(int64, int64, from_dtype(CURSOR), from_dtype(OPERAND))


def enter_group(plan: Record, cursor: Record, word: int) -> None:
    """Fit a new task to the size of its group. The ``word`` holds the address of the index."""
    cursor.runs, group = pointer(word, np.int64)[0], cursor.tile % plan.groups
    runs, loop = record_at(cursor.runs, RUNS), cursor.loops[plan.kept_loops]
    firsts, elements = pointer(runs.firsts, np.int64), pointer(runs.elements, np.int64)
    cursor.first_run, cursor.end_run = firsts[group], firsts[group + 1]
    loop.extent = elements[cursor.end_run] - elements[cursor.first_run]
    chunk, partial = plan.loops[plan.kept_loops].chunk, cursor.task // cursor.tiles
    blocks = (loop.extent + chunk - 1) // chunk
    loop.trips = blocks if blocks > plan.partials else plan.partials
    cursor.step = loop.trips * partial // plan.partials
    cursor.end_step = loop.trips * (partial + 1) // plan.partials


def gather_rows(source: int, target: int, cursor: Record, operand: Record) -> None:
    """Copy the block's elements of the current group, a run at a time."""
    rows = record_at(operand.rows, ROWS)
    array, buffer = (target, source) if rows.is_output else (source, target)
    runs = record_at(cursor.runs, RUNS)
    count = cursor.block[REDUCE]
    elements, positions = pointer(runs.elements, np.int64), pointer(runs.positions, np.int64)
    first = elements[cursor.first_run] + cursor.loops[rows.loop].position
    run, last = cursor.first_run, cursor.end_run - 1
    while run < last:  # find the run that has the first element
        middle = (run + last + 1) >> 1
        run, last = (middle, last) if elements[middle] <= first else (run, middle - 1)

    element = first
    while element < first + count:
        run += element == elements[run + 1]
        position, place = positions[run] + element - elements[run], array
        end = elements[run + 1] if elements[run + 1] < first + count else first + count
        if rows.rank > 1:  # memory is even only along the innermost of the reduced axes
            room = rows.extents[0] - position % rows.extents[0]
            end = element + room if element + room < end else end
            for axis in range(rows.rank):
                place += position % rows.extents[axis] * rows.strides[axis]
                position //= rows.extents[axis]
        else:
            place += position * rows.strides[0]
        cursor.block[REDUCE] = end - element
        staged = buffer + (element - first) * rows.step
        if rows.is_output:
            call(rows.copy, staged, place, cursor, operand)
        else:
            call(rows.copy, place, staged, cursor, operand)
        if element == first and end < elements[run + 1]:  # the next block follows, so prefetch it
            cursor.places[rows.slot].source = place
        element = end
    cursor.block[REDUCE] = count


def clip_rows(source: int, target: int, cursor: Record, operand: Record) -> None:
    """Copy those of the block's rows that the operand has."""
    rows, count = record_at(operand.rows, ROWS), cursor.block[REDUCE]
    top = cursor.loops[rows.loop].position
    first = top if top > rows.first else rows.first
    end = top + count if top + count < rows.end else rows.end
    if first < end:
        in_array, in_buffer = (first - rows.first) * rows.strides[0], (first - top) * rows.step
        cursor.block[REDUCE] = end - first
        if rows.is_output:
            call(rows.copy, source + in_buffer, target + in_array, cursor, operand)
        else:
            call(rows.copy, source + in_array, target + in_buffer, cursor, operand)
            cursor.places[rows.slot].source = source + in_array
        cursor.block[REDUCE] = count
