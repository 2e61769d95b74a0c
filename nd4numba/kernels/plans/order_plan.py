"""Plans for order statistics, whose accumulators are large.

* Many short slices lie *in lanes*: a tile is some bundles of 16, which a network sorts.
* Longer slices are *rows*: a tile is a batch of them, and each is partly sorted on its own.
* A *huge* slice does not fit a worker's memory, and is left to ``huge.py``.

The layout alone makes the choice, never the number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from nd4numba.shape import Dim, Shape, ceil_div, fuse, round_up

from ..order.catalog import OrderKernel
from ..order.records import RUN
from ..records import BATCH, INNER, LANES, REDUCE
from .access import AccessPattern
from .schedule import Loop, Plan, wanted_tasks, without_overlap
from .work import Work

# By the size of a key. A network's time for each key grows with the length, and selection's falls.
_LONGEST_IN_LANES = {2: 1024, 4: 384, 8: 128}
_LONGEST_ROW_BYTES = 4 << 20  # where there are too few slices to keep every core busy
_TILE_BYTES = 128 << 10
_WIDE_TILE_BYTES = 2 << 20
_STAGED_BYTES = 16 << 10
_RUN_BYTES = 256  # of the input, that is worth fetching from one place
_LONGEST_RUN = 16 << 10  # that ``topk`` can read twice from the cache


def promised_bytes(input_bytes: int) -> int:
    """What promise 1 allows an order statistic."""
    return max(16 << 20, input_bytes // 20)


def fastest(dims: Sequence[Dim], enough: int) -> Dim:
    """The nearest axis, unless it is too short to loop over."""
    return dims[0] if dims[0].extent >= enough else max(dims, key=lambda dim: dim.extent)


def suits_lanes(
    shape: Shape, axes: Shape, strides: Sequence[Shape], length: int, key_size: int
) -> bool:
    _, kept, reduced = fuse(shape, axes, strides, 0, flip=True, sort=True)
    if not kept or (inner := fastest(kept, LANES)).extent < LANES // 2:
        return False
    is_transposed = bool(reduced) and reduced[0].distance(0) < inner.distance(0)
    return length <= _LONGEST_IN_LANES[key_size] // (2 if is_transposed else 1)


def is_huge(row_bytes: int, slices: int, input_bytes: int, is_strided: bool) -> bool:
    """Two workers must each have room for a row twice over, or for several that lie together."""
    if slices < 16 and row_bytes > _LONGEST_ROW_BYTES:
        return True
    return (11 if is_strided else 5) * row_bytes > promised_bytes(input_bytes)


class OrderPlan(Plan):
    """Its lanes of accumulators are whole slices: either the batch, or the inner axis."""

    __slots__ = ()

    @property
    def width(self) -> int:
        return 1 if self.pattern.interleaved else super().width

    @property
    def capacity(self) -> int:
        return self.block[BATCH].chunk * self.width

    @property
    def access(self) -> str:
        return "each slice is a row" if self.pattern.interleaved else "each slice is a lane"


def plan(work: Work, kernel: OrderKernel) -> OrderPlan:
    free = not work.in_c_order
    offsets, kept, reduced = work.fused(0, flip=free, sort=free)
    unit = Dim(1, (0,) * len(work.operands))
    across = fastest(kept or [unit], LANES if kernel.in_lanes else 2)
    along = fastest(reduced or [unit], 4 * LANES if free else 0)
    if kernel.in_lanes:
        pattern, batch = AccessPattern(along, across), unit
    else:
        pattern, batch = AccessPattern(along, unit, interleaved=True), across
    is_long = kernel.in_lanes or along.extent >= LANES  # or its one vector would start too soon
    direct = tuple(is_long and pattern.is_direct(work, i) for i in range(len(work.streamed)))

    kept = [dim for dim in kept if dim is not across]
    reduced = [dim for dim in reduced if dim is not along]
    # With no partial results, only the slices can be shared out.
    tasks = ceil_div(wanted_tasks(work), math.prod(d.extent for d in kept) * (work.groups or 1))
    share = ceil_div(across.extent, min(tasks, 16))
    cut = _cut_lanes if kernel.in_lanes else _cut_rows
    slices, rows = cut(work, kernel, across, along, all(direct), share)
    if kernel.in_lanes and work.maps:  # in place, no tile may read what another has written
        slices = without_overlap(across.extent, slices)
    chunks = (1, rows, slices) if kernel.in_lanes else (slices, rows, 1)
    block = tuple(map(Loop, (batch, along, pattern.inner), chunks, (BATCH, REDUCE, INNER)))
    made = OrderPlan(work, pattern, offsets, direct, block, kept, reduced)
    return made._replace(partials=_partials(made) if kernel.combine else 1)


def in_vectors(extent: int, most: int) -> int:
    """An even chunk of whole vectors, unless it is the whole extent."""
    most = max(LANES, most - most % LANES)
    chunk = round_up(ceil_div(extent, ceil_div(extent, most) or 1), LANES)
    return max(1, min(chunk, extent))


def _staged_size(work: Work) -> int:
    return max(operand.seen_as.itemsize for operand in work.streamed)


def _cut_lanes(
    work: Work, kernel: OrderKernel, across: Dim, along: Dim, is_direct: bool, share: int
) -> tuple[int, int]:
    room, rows = _STAGED_BYTES // _staged_size(work), max(1, along.extent)
    most = min(share, _TILE_BYTES // (work.accumulator_size + 8 * kernel.words))
    if along.distance(0) < across.distance(0):
        return in_vectors(across.extent, min(most, room // rows)), rows
    lanes = in_vectors(across.extent, most)
    return lanes, rows if is_direct else min(rows, round_up(ceil_div(room, lanes), 4))


def _cut_rows(
    work: Work, kernel: OrderKernel, across: Dim, along: Dim, is_direct: bool, share: int
) -> tuple[int, int]:
    size = work.accumulator_size + 8 * kernel.words
    batch = min(share, _STAGED_BYTES * 2 // size)
    if across.distance(0) < along.distance(0):
        wanted = ceil_div(_RUN_BYTES, int(across.distance(0)))
        # Rows that share the input's cache lines go together, as far as two workers have room.
        fitting = promised_bytes(work.input_bytes) * 9 // 20 // size - 1
        batch = min(wanted, fitting, max(16, _WIDE_TILE_BYTES // size))
        batch = batch if kernel.combine else min(batch, max(share, LANES))
        batch -= batch % 4 if batch > 4 else 0
    batch = max(1, min(batch, across.extent))
    if kernel.writes_blocks:
        return batch, along.extent
    if not is_direct:
        rows = min(RUN, max(4 * LANES, _STAGED_BYTES // (batch * _staged_size(work))))
    elif work.indexed:
        rows = _LONGEST_RUN
    else:
        rows = along.extent if kernel.length and not kernel.has_payload else RUN
    return batch, in_vectors(along.extent, rows)


def _partials(plan: OrderPlan) -> int:
    work = plan.work
    room = min(promised_bytes(work.input_bytes) // 4, work.input_bytes // 4)
    affordable = room // (plan.tiles * plan.capacity * work.accumulator_size)
    partials = min(min(wanted_tasks(work), 64) // plan.tiles, affordable, plan.blocks_per_tile)
    return max(1, partials - partials % 2)
