"""Windows by time. They are cut into segments as windows of a count are, by the most rows that any
of them reaches, and each segment then finds its own bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from nd4numba.shape import Dim, Shape, ceil_div, round_up

from ..loops import timed
from ..loops.bounds import bounds_address
from ..loops.counting import MOST_COUNTED
from ..records import BATCH, INNER, LANES, REDUCE
from ..reducer import Specialization
from ..runtime import memo
from ..runtime.launch import Array
from ..simd.vector import U64
from . import engine, schedule
from .access import AccessPattern
from .engine import Bound, Step, Trip
from .job import Job, promised_bytes
from .order_plan import OrderPlan, fastest
from .schedule import Loop
from .tables import RowTables
from .windows import Piece, Window, pieces, sharing_a_trip
from .work import Numbering, Operand, Ragged, Work

_LEAST_REACH = 256
_SHORTEST_SEGMENT = 4096
_STAGED_BYTES = 256 << 10


def most_reached(times: Array, axis: int, length: float) -> int:
    """No more rows than this follow any row within that ``length`` of time. It may be nearly twice
    too many, since only some rows are looked at."""
    times = np.moveaxis(times, axis, -1)
    times = times[(*(slice(None if stride else 1) for stride in times.strides[:-1]), ...)]
    most = times.shape[-1] - 1
    while (rows := most * 3 // 5) >= _LEAST_REACH:
        step = rows // 5
        earlier, later = times[..., :-rows:step], times[..., rows::step]
        with np.errstate(all="ignore"):
            if times.dtype.kind == "f":
                is_apart = later.astype(float) - earlier > length * (1 + 1e-9)
            else:
                is_apart = later.astype(U64) - earlier.astype(U64) > length
        if not is_apart.all():
            break
        most = rows + step
    return most


def by_reach(trip: Trip, window: Window, plan: Callable[[Trip, Window, bool], Step]) -> Step:
    """The ``window`` has a span, and gets its rows from the times of each run. ``plan`` is also
    told whether the trip's ops need no scale."""
    span, view = window.span, trip.viewer()
    assert span is not None
    is_moderate = engine.moderation_of_all(trip.ops, trip.inputs)

    def facts(arrays: tuple[Array, ...], by: None) -> tuple[int, bool]:
        inputs = view(arrays).inputs
        times = np.broadcast_to(inputs.data[span.place], inputs.shape)
        most = most_reached(times, window.axis, max(span.back, span.ahead))
        if 2 * most >= MOST_COUNTED:  # the bounds are int32, and so is a packed count
            raise ValueError(f"a window by time may not reach over {MOST_COUNTED // 4:,} elements")
        return most, bool(is_moderate and is_moderate(arrays))

    def plan_for(trip: Trip, known: tuple[int, bool]) -> Step:
        reached = window._replace(before=known[0], after=known[0] * span.is_centred)
        return plan(trip, reached, known[1])

    return engine.by_facts(trip, facts, plan_for)


def reducers(trip: Trip, window: Window) -> Step:
    """Its ops are those of ``windows.windowed``."""

    def plan(trip: Trip, window: Window, moderate: bool) -> Step:
        each, steps = max(4 * window.length, _SHORTEST_SEGMENT), []
        for ops, results in sharing_a_trip(trip, moderate):
            cut = pieces(trip.inputs, results, window, each)
            steps += [_step(ops, trip, piece, window) for piece in cut]
        return engine.in_turn(steps)

    return by_reach(trip, window, plan)


def _step(ops: Sequence[Bound], trip: Trip, piece: Piece, window: Window) -> Step:
    assert window.span is not None
    span, rows = window.span, piece.inputs.shape[-1]
    room = round_up(min(2 * window.length + timed.PIECE, rows), LANES) + 3 * LANES
    numbers = bounds_address(span.clock), *span.words(), piece.rows, piece.skipped - window.after
    ops = piece.with_params(ops, *numbers, rows - piece.skipped, piece.first_index, room)
    specializations = tuple(op.specialization for op in ops)
    operands = piece.operands(specializations[0].inputs, [one.output for one in specializations])
    key = (_job, piece.inputs.shape, specializations, operands, piece.numbering, room)
    job = memo.recall(key) or memo.remember(key, _job(*key[1:]))
    return piece.launching(job, trip, ops)


def _job(
    shape: Shape, specializations: Sequence[Specialization], operands: tuple[Operand, ...],
    numbering: Numbering, room: int,
) -> Job:  # fmt: skip
    kernels = []
    for kernel in map(timed.timed_kernel, specializations):
        size = timed.index_bytes(shape[-1]) + timed.capacity_for(room) * kernel.accumulator_size
        kernels.append(kernel._replace(fields={"rounds": np.dtype((np.void, round_up(size, 64)))}))
    axes, ragged = (len(shape) - 1,), Ragged(shape[-1])
    work = Work(shape, axes, kernels, operands, cost=8, ragged=ragged, numbering=numbering)
    offsets, others, (along,) = work.fused(work.lead, flip=False, sort=False)
    unit = Dim(1, (0,) * len(work.operands))
    across = fastest(others or [unit], 2)
    others = [dim for dim in others if dim is not across]
    tasks = ceil_div(min(schedule.wanted_tasks(work), 16), math.prod(dim.extent for dim in others))
    # Slices that share cache lines, or that share their times, go together.
    most = _STAGED_BYTES // (8 * max(along.extent, 2 * LANES))
    most = max(most, LANES if across.distance(work.lead) < along.distance(work.lead) else 1)
    batch = min(most, ceil_div(across.extent, tasks))
    block = Loop(across, batch, BATCH), Loop(along, along.extent, REDUCE), Loop(unit, 1, INNER)
    pattern, direct = AccessPattern(along, unit, interleaved=True), (False,) * len(work.streamed)
    plan = _TimedPlan(work, pattern, offsets, direct, block, others, [])
    return Job(plan, RowTables, promised_bytes(work.input_bytes) + 4 * work.input_bytes)


class _TimedPlan(OrderPlan):
    """The slices of a tile take turns with one set of accumulators."""

    __slots__ = ()

    @property
    def capacity(self) -> int:
        return 1
