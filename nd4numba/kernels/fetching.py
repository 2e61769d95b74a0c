"""The order in which a block's rows are read, and what is prefetched meanwhile.

A core fetches memory fastest along 4 to 8 long runs at once: up to half again as fast as along one,
and twice as fast as along 16.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from nd4numba.shape import LANE, LANES, QUARTER, ROW, Plan, Work

_RUNS = 8
_DEEPEST = 128
_LONG_RUN = 32 << 10
_FAR = 2048  # bytes ahead to prefetch along one run of memory
_QUARTERED = 512  # and along each of four
_NEAR = 64  # elements ahead along each of many
TURN_BYTES = 256  # that a mover reads from one run before it turns to the next


class Order(NamedTuple):
    depth: int  # most rows folded in registers before they are merged into the state
    spaced: bool = False  # those rows are spread over the block
    quartered: bool = False  # each quarter of a vector is read from its own run


class Ahead(NamedTuple):
    """Where to prefetch, from a block's start: see :class:`.tables.Slot`."""

    distance: int
    item: int
    group: int
    row: int
    lane: int


def order(work: Work, plan: Plan) -> Order:
    """Many rows at a time save merging, but far-apart rows overwhelm the cache."""
    if plan.dealt or plan.gathered:
        return Order(_DEEPEST, quartered=plan.wrap > 1)
    if work.is_map:
        long = plan.block[LANE].chunk * work.widest >= 2 * _LONG_RUN
        return Order(2 * TURN_BYTES // (LANES * work.widest), spaced=long and work.large)

    direct = [index for index, plain in enumerate(plan.direct) if plain]
    apart = max([1, *(abs(plan.strides(index)[ROW]) * plan.wrap for index in direct)])
    rows = plan.block[ROW].chunk // plan.wrap
    if work.waits and all(plan.direct) and (work.widest >= 4 or apart > 256):
        if rows * apart >= _LONG_RUN and (work.light or plan.block[ROW].dim.extent > 2 * _RUNS):
            if plan.wrap == LANES == plan.width and not work.forward:
                return Order(_DEEPEST, quartered=True)
            return Order(_RUNS if work.light else _RUNS + 2, spaced=True)
        if work.light and plan.width > LANES and rows > _RUNS:
            return Order(4)  # a small plane is one run, best read nearly in order

    if work.large or work.ordered:
        most = _RUNS if work.light else 2 * _RUNS
    elif work.light:
        # Rows a power of two apart share cache sets, which hurts more than a cheap merge.
        most = min(64, _RUNS * 4096 // math.gcd(apart, 4096))
    else:
        most = 64
    return Order(min(_DEEPEST, max(most, (16 << 10) // apart)))


def ahead(plan: Plan, order: Order, operand: int, size: int, deepest: int) -> Ahead:
    """``size`` is that of the operand's elements, and ``deepest`` the kernels' limit on depth."""
    item, row, lane = strides = plan.strides(operand)
    chunks = [loop.chunk for loop in plan.block]
    direct = plan.direct[operand]
    loops = plan.reduced or plan.kept
    next_block = loops[0].dim.strides[operand] * loops[0].chunk if loops else 0
    # The stride that the block would have if it were one run of memory.
    step = min((abs(s) for s, n in zip(strides, chunks, strict=True) if s and n > 1), default=size)
    near = _NEAR * max(4, size)
    if order.quartered:
        apart = lane if plan.dealt else chunks[ROW] // 4 * row
        return Ahead(_QUARTERED if direct else next_block, item, row, row * QUARTER, apart)
    if plan.gathered:
        return Ahead(2 * _QUARTERED, item, 0, 0, lane)
    plane = abs(row) * (chunks[ROW] - 1) + abs(lane) * (chunks[LANE] - 1) + step
    dense = min(row, lane) >= 0 and plane == step * chunks[ROW] * chunks[LANE]
    depth = max(1, min(order.depth, chunks[ROW] // plan.wrap))
    if plan.width > LANES and chunks[ROW] > LANES:
        depth = min(depth, deepest)
    group = depth * plan.wrap * chunks[LANE] * step
    if not dense or (direct and (order.spaced or group > 32 << 10)):
        return Ahead(near if direct else next_block, item, row, row * plan.wrap, lane)
    # One run is fetched in the order in which it lies, whatever the order of reading it.
    far = _FAR if plan.width == LANES or chunks[ROW] == 1 else max(_FAR, group)
    return Ahead(
        far if direct else next_block, item, chunks[LANE] * step, LANES * step, depth * step
    )
