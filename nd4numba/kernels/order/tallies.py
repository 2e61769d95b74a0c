"""What depends on how often each key occurs in a moving window: a rank, the mode, and the number
of distinct keys.

A segment of the axis is sorted once, and each key is then known by the first place that it has
there. A binary tree over those places holds the window's counts.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..compiler.intrinsics import call, highest_bit, local, pointer
from ..compiler.numba_internals import inlined
from ..records import BATCH, FIRST_BLOCK, OUTPUT, REDUCE, Record
from .gathering import compact_positions, keys_after, row_at, run_of
from .ranking import DENSE, ORDINAL, rank_of
from .records import INTEGER, PADDING, TALLY
from .selection import read, write
from .sliding import bounds_at, find_bounds
from .statistics import Results, put_element, put_fill, put_nothing

RANK, MODE, NUNIQUE = range(3)
_PLACES = 2**32 - 1
_MOST_COMPARED = 4096  # bytes of a window's keys, that are sooner compared with one than sorted


@inlined
def _change(request: Record, tree: Any, leaves: int, place: int, change: int) -> int:
    """Let a key in, or out. Returns the change in the number of distinct ones.

    A leaf is a count. Node ``n`` stands on nodes ``2 * n`` and ``2 * n + 1``. For a rank it is
    their sum, of elements or of distinct keys. For the mode it is the higher, where each has its
    count in the top half, and its place, inverted, in the other.
    """
    node, is_mode = leaves + place, request.tallied == MODE
    count = (tree[node] >> 32 if is_mode else tree[node]) + change
    best = tree[node] = count << 32 | _PLACES ^ place if is_mode else count
    distinct = change * (count == (change > 0))
    if is_mode:
        while node > 1:
            best, node = max(best, tree[node ^ 1]), node >> 1
            tree[node] = best
    elif request.tallied == RANK:
        change = distinct if request.method == DENSE else change
        while node > 3:
            node >>= 1
            tree[node] += change
    return distinct


@inlined
def _below(request: Record, tree: Any, leaves: int, place: int) -> int:
    node = leaves + place
    count = tree[node - 1] * (node & 1)
    count = int(count > 0) if request.method == DENSE else count
    while node > 3:
        node >>= 1
        count += tree[node - 1] * (node & 1)
    return count


@inlined
def _planted(request: Record, keys: int, count: int, places: int, scratch: int) -> int:
    """Find each key's place, and clear the tree. Returns the number of its leaves."""
    ordered, size = scratch + request.keys, request.key_size
    for number in range(count):
        write(request, ordered + number * size, read(request, keys + number * size))
    call(request.sort, request, ordered, count, scratch + request.spare)
    call(request.search, ordered, keys, count, places)
    tree, leaves = pointer(scratch + request.spare, np.int64), 2 << highest_bit(count | 1)
    for node in range(2 * leaves):
        tree[node] = 0
    return leaves


def slide_tallies(
    plan: Record, cursor: Record, accumulators: int, request: Record, flags: int, scratch: int
) -> None:
    size, positions, tally = request.key_size, scratch + request.positions, local(TALLY)
    high = request.missing if request.propagates else request.high
    keys = keys_after(row_at(request, accumulators, 0, FIRST_BLOCK))
    payload, rows = keys + request.length * size + PADDING, cursor.block[REDUCE]
    places, tree = pointer(payload, np.int32), pointer(scratch + request.spare, np.int64)
    spoils, is_rank = request.propagates and request.kind != INTEGER, request.tallied == RANK
    is_short = is_rank and request.method != DENSE and request.window * size <= _MOST_COMPARED
    for entry in range(cursor.block[BATCH]):
        cursor.block[REDUCE] = request.rows
        compact_positions(
            plan, cursor, request, entry, request.low, high, keys, positions, 0, rows, tally
        )
        cursor.block[REDUCE], count = rows, tally.kept
        leaves = 0 if is_short else _planted(request, keys, count, payload, scratch)
        entered = left = own = nans = distinct = 0
        out = run_of(plan, cursor, OUTPUT, entry)
        bounds = find_bounds(plan, cursor, request, entry, scratch)
        for step in range(request.skipped, rows):
            first, end = bounds_at(request, bounds, step)
            while entered < count and read(request, positions + entered * size) < end:
                nans += spoils & (read(request, keys + entered * size) == request.missing)
                distinct += 0 if is_short else _change(request, tree, leaves, places[entered], 1)
                entered += 1
            while left < entered and read(request, positions + left * size) < first:
                nans -= spoils & (read(request, keys + left * size) == request.missing)
                distinct += 0 if is_short else _change(request, tree, leaves, places[left], -1)
                left += 1
            while own < entered and read(request, positions + own * size) <= step - request.after:
                own += 1
            has_own = (
                own > 0 and read(request, positions + (own - 1) * size) == step - request.after
            )
            results = Results(
                pointer(out + 8 * step, np.float64), pointer(out + 8 * step, np.int64)
            )
            if entered - left < request.min_count:
                put_fill(request, results)
            elif request.tallied == NUNIQUE:
                put_element(request, results, 0, distinct)
            elif not is_rank and (nans or entered == left):
                put_nothing(request, results)
            elif not is_rank:
                put_element(
                    request,
                    results,
                    0,
                    read(request, scratch + request.keys + (~tree[1] & _PLACES) * size),
                )
            elif nans or not has_own:
                results.floats[0] = math.nan
            else:
                mine, is_ordinal = keys + (own - 1) * size, request.method == ORDINAL
                if is_short:
                    call(request.compare, keys + left * size, entered - left, mine, tally)
                    below, equal = tally.below, tally.kept
                else:
                    below = _below(request, tree, leaves, places[own - 1])
                    equal = tree[leaves + places[own - 1]]
                total = distinct if request.method == DENSE else entered - left
                if request.descending:
                    below = total - below - (1 if request.method == DENSE else equal)
                if is_ordinal and entered > own:  # those that come after it rank after it
                    call(request.compare, mine + size, entered - own, mine, tally)
                    equal -= tally.kept
                rank = rank_of(request.method, below, equal, below)
                results.floats[0] = rank / total if request.pct else rank
