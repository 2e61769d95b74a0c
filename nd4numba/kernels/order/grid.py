"""A histogram's edges as keys, and the even grid of cells that says where to look for a bin."""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any

import numpy as np
from numba import int64, void

from ..compiler.intrinsics import VIEWS, call, pointer, record_at, span
from ..compiler.numba_internals import inlined
from ..records import LANES
from .keys import value
from .records import INTEGER, REQUEST
from .selection import read, write

LAY_GRID = void(VIEWS, *[int64] * 6)
_MOST_STRAY = 1 / 64  # of an edge from its even place, in bins


def grid_bytes(count: int, cells: int) -> int:
    """For so many edges: they are held as elements, as keys, as int64 and as cells."""
    return 4 * 8 * (count + LANES) + 2 * 4 * (cells + 4)


@inlined
def _count_cells(request: Any, keys: int, count: int, spare: int, tally: int, shift: int) -> None:
    """Give each cell the number of these keys that lie ``shift`` cells or more before it."""
    call(request.cells, request, keys, count, spare, keys)
    counts = pointer(tally, np.int32)
    for number in range(count):
        counts[~pointer(spare, np.int32)[number] + shift] += 1
    for cell in range(request.last_cell):
        counts[cell + 1] += counts[cell]


def lay_grid(
    views: Any, count: int, itemsize: int, cells: int, encode: int, lowest: int, highest: int
) -> None:
    """The ``views`` are a request, ``count`` edges as elements, and :func:`grid_bytes` of zeros.

    The grid spans the edges whose keys are between ``lowest`` and ``highest``. Whatever it is, only
    the time depends on it.
    """
    request, given = record_at(span(views, 0, 1)[0], REQUEST), span(views, 1, itemsize)[0]
    elements, room, size = span(views, 2, 1)[0], 8 * (count + LANES), request.key_size
    keys, spare, request.edges = elements + room, elements + 2 * room, elements + 3 * room
    request.first_bins = elements + 4 * room
    request.last_bins = request.first_bins + 4 * (cells + 4)
    for byte in range(count * itemsize):
        pointer(elements, np.int8)[byte] = pointer(given, np.int8)[byte]
    call(encode, elements, count, keys)

    edges, start, end, finite = pointer(request.edges, np.int64), 0.0, 0.0, 0
    for number in range(count):
        edges[number] = read(request, keys + number * size)
        if lowest < edges[number] < highest:
            end = value(request.kind, edges[number], request.zero)
            start, finite = start if finite else end, finite + 1
    request.low, request.high = edges[0], edges[count - 1]
    if request.kind >= INTEGER and end - start < cells:  # each cell is one number
        request.cell_start, request.cell_scale = start - 1, 1.0
        request.last_cell = np.int64(end - start) + 2
    else:
        scale = cells / (end - start) if 0 < end - start < np.inf else 1.0
        request.cell_start, request.cell_scale = start, scale if scale < 1e300 else 1e300
        request.last_cell = cells

    # All of a cell is past an edge if the key before the edge is in an earlier cell.
    _count_cells(request, keys + size, count - 2, spare, request.last_bins, 0)
    for number in range(1, count - 1):
        write(request, keys + number * size, edges[number] - (edges[number] > ~request.missing))
    _count_cells(request, keys + size, count - 2, spare, request.first_bins, 1)
    sure, maybe = pointer(request.first_bins, np.int32), pointer(request.last_bins, np.int32)
    for cell in range(request.last_cell + 1):
        sure[cell] = sure[cell] if sure[cell] == maybe[cell] else ~sure[cell]
    if request.kind < INTEGER and finite == count:
        _note_even_bins(request, edges, count)


@inlined
def _note_even_bins(request: Any, edges: Any, count: int) -> None:
    """The margin has room for the ``cells`` microkernel to round in its own way."""
    request.bins_per_cell, margin = (count - 1) / request.last_cell, 2.0**-20
    for number in range(count):
        cell = (value(request.kind, edges[number], 0) - request.cell_start) * request.cell_scale
        stray = abs(cell * request.bins_per_cell - number) + 2.0**-20
        margin = stray if stray > margin else margin
    request.sure_reach = 0.5 - margin if margin < _MOST_STRAY else 0.0
