"""Sorting labels by group: their runs, for the index that ``ragged.py`` reads, or one by one."""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any

import numpy as np
from numba import int64, void

from .compiler.intrinsics import VIEWS, pointer, record_at, span
from .records import RUNS

SORT_RUNS = int64(VIEWS, int64, int64)
DEAL = void(*[int64] * 6)
HEAD_WORDS = RUNS.itemsize // 8


def sort_runs(views: Any, count: int, size: int) -> int:
    """A counting sort. It returns the address of the ``RUNS`` that it has filled in.

    The ``views`` are int64 arrays: the labels of ``count`` pieces, where each piece starts and the
    last one ends, and zeros with room for a ``RUNS`` and its arrays. Neighbouring pieces with one
    label are joined.
    """
    labels = pointer(span(views, 0, 8)[0], np.int64)
    starts = pointer(span(views, 1, 8)[0], np.int64)
    address = span(views, 2, 8)[0]
    runs = record_at(address, RUNS)
    runs.firsts = address + 8 * (HEAD_WORDS + size)
    runs.positions = runs.firsts + 8 * (size + 2)
    runs.elements = runs.positions + 8 * count
    sizes, firsts = pointer(address + 8 * HEAD_WORDS, np.int64), pointer(runs.firsts, np.int64)
    positions, elements = pointer(runs.positions, np.int64), pointer(runs.elements, np.int64)

    for piece in range(count):
        if piece == 0 or labels[piece] != labels[piece - 1]:
            runs.count += 1
            if 0 <= labels[piece] < size:
                firsts[labels[piece] + 2] += 1
    for group in range(size):
        firsts[group + 2] += firsts[group + 1]
    # Each group's next place is kept one entry on, and so ends as the next group's first.
    for piece in range(count):
        label = labels[piece]
        if 0 <= label < size:
            if piece == 0 or label != labels[piece - 1]:
                positions[firsts[label + 1]] = starts[piece]
                firsts[label + 1] += 1
            elements[firsts[label + 1]] += starts[piece + 1] - starts[piece]
    for run in range(firsts[size]):
        elements[run + 1] += elements[run]

    squares = 0.0
    for group in range(size):
        sizes[group] = elements[firsts[group + 1]] - elements[firsts[group]]
        squares += np.float64(sizes[group]) * sizes[group]
        runs.longest = sizes[group] if sizes[group] > runs.longest else runs.longest
    mean = squares / elements[firsts[size]] if squares else 0.0
    runs.typical = np.int64(mean) + (np.int64(mean) < mean)
    return address


def deal(labels: int, count: int, first: int, groups: int, places: int, moves: int) -> None:
    """A step of a counting sort, for those of ``count`` labels that are in a range of groups.

    The addresses are of int64s. ``places`` has each group's next place, and one for the other
    labels. ``moves`` gets the positions of the labels that are in range, from ``count`` on their
    places, and at ``2 * count`` their number.
    """
    given, next_place = pointer(labels, np.int64), pointer(places, np.int64)
    sources, targets, kept = pointer(moves, np.int64), pointer(moves + 8 * count, np.int64), 0
    for position in range(count):
        group = given[position] - first
        is_inside = (group >= 0) & (group < groups)
        group = group if is_inside else groups
        sources[kept], targets[kept] = position, next_place[group]
        next_place[group] += 1
        kept += is_inside
    targets[count] = kept
