"""The tile loop: the one Numba kernel that runs every op, over any axes and strides.

A plan cuts the operands into *blocks*. The blocks behind one piece of the output make a *tile*,
and a *task* is a tile, or a run of its blocks. This loop shares out the tasks, stages what cannot
be used where it lies, and combines partial results. The arithmetic on a block is a call to one of
the op's microkernels. A job that *maps* goes through each tile twice, and writes in the second
round. ``records.py`` describes the arguments.

The caller's arrays come as ``views``: each is a flat, C-contiguous view of the bytes that it spans.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from .compiler.intrinsics import (
    address,
    atomic_add,
    atomic_exchange,
    byte_view,
    call,
    float_mode,
    leading_extent,
    pointer,
    set_float_mode,
    span,
)
from .compiler.numba_internals import OPTIONS, by_symbol, helper
from .records import (
    AFTER_BLOCK,
    AFTER_TILE,
    BATCH,
    BEFORE_BLOCK,
    BEFORE_TILE,
    FIRST_BLOCK,
    INNER,
    LANES,
    LAST_BLOCK,
    OUTER,
    Record,
)

Array: TypeAlias = NDArray[Any]
Views: TypeAlias = Any

# The phases of a job, as flags. All workers end one phase before any starts the next.
START, PROCESS, COMBINE, FINALIZE = 1, 2, 4, 8
EVERY_PHASE = START | PROCESS | COMBINE | FINALIZE
DONE, PAUSED, BUSY = range(3)

_NEIGHBOURS = 3  # a worker with an empty queue takes tasks from so many others
_COMBINED_LANES = 8 * LANES  # in each of the pieces that workers share out


@njit(parallel=True, **OPTIONS)  # the prange itself frees the GIL
def run_parallel(
    plans: Array, operands: Array, kernels: Array, cursors: Array, workspace: Array,
    params: Array, views: Views, gate: Array, phase: int, shared: int, workers: int,
) -> int:  # fmt: skip
    """Run a job from ``phase`` on: the ``shared`` phases on Numba's threads, the rest on this one.

    One job at a time holds the ``gate``. It is taken and given back in here, where no
    ``KeyboardInterrupt`` can come in between.
    """
    if atomic_exchange(gate, 1):
        return BUSY
    status = DONE
    while phase <= FINALIZE and status == DONE:
        if phase & shared:
            for worker in prange(workers):
                _run_share(
                    plans, operands, kernels, cursors, workspace, params, views,
                    phase, worker, workers,
                )  # fmt: skip
        else:
            count = workers if phase == START else 1
            _run_share(plans, operands, kernels, cursors, workspace, params, views, phase, 0, count)
        status, phase = cursors[0].paused, 2 * phase
    atomic_exchange(gate, 0)
    return status


@njit(nogil=True, **OPTIONS)
def run_share(
    plans: Array, operands: Array, kernels: Array, cursors: Array, workspace: Array,
    params: Array, views: Views, phases: int, worker: int, workers: int,
) -> int:  # fmt: skip
    """One worker's share of some phases. With one worker and every phase, it is the whole job.

    A long job returns ``PAUSED``, and goes on once it is called again without ``START``.
    """
    plan, cursor, shared = plans[0], cursors[worker], cursors[0]
    if phases & START:
        start(plan, cursors, workspace, workers)
    if cursor.is_stale:  # each worker writes its own, which keeps it in its core's cache
        reset(plan, cursor, leading_extent(views))
    own_mode = float_mode()
    set_float_mode(cursor.float_mode)  # the caller's, which may flush to zero
    scratch = workspace[plan.scratch_start + worker * plan.scratch_bytes :]

    blocks = 0
    while phases & PROCESS and not (shared.paused or cursor.is_abandoned):
        flags = 0
        is_new = cursor.step == cursor.end_step
        if is_new and not take_task(plan, cursors, worker, workers):
            break
        tile, accumulators = cursor.tile, scratch
        if plan.partials > 1:
            accumulators = workspace[cursor.task * plan.accumulator_bytes :]
        if is_new:
            if plan.groups:
                call(plan.enter, plan, cursor, params[-8:])
            # A stale flag costs time but changes no result, so it needs no lock.
            if plan.short_circuits and workspace[plan.flags_start + tile]:
                for lane in range(plan.capacity):
                    accumulators[lane] = 1
                cursor.step = cursor.end_step
                continue
            enter_tile(plan, cursor, tile)
            cursor.is_mapping = plan.maps & plan.carried
            if plan.carried:
                copy_operands(plan, operands, cursor, BEFORE_TILE, accumulators, scratch, views)
            else:
                flags = FIRST_BLOCK
            if cursor.is_mapping:
                finalize(plan, kernels, cursor, accumulators, scratch, params)

        locate(plan, cursor, cursor.step, plan.kept_loops, plan.all_loops)
        cursor.step += 1
        if cursor.step == cursor.end_step:
            flags |= LAST_BLOCK
        if is_new or cursor.end_step > 1:  # or else the first round has left the block staged
            copy_operands(plan, operands, cursor, BEFORE_BLOCK, accumulators, scratch, views)
            if plan.prelude:
                call(plan.prelude, plan, cursor, params[-8:], scratch[plan.prelude_buffer :])
        for index in range(len(kernels)):
            op = kernels[index]
            fields, result = accumulators[op.accumulators :], scratch[op.result :]
            microkernel = op.map if cursor.is_mapping else op.process
            call(microkernel, plan, cursor, fields, params[op.params :], flags, result)
        if cursor.is_mapping == plan.maps:
            copy_operands(plan, operands, cursor, AFTER_BLOCK, accumulators, scratch, views)

        if flags & LAST_BLOCK and not cursor.is_mapping:
            combine_split(plan, kernels, cursor, accumulators, params)
            if plan.partials == 1:
                finalize(plan, kernels, cursor, accumulators, scratch, params)
                copy_operands(plan, operands, cursor, AFTER_TILE, accumulators, scratch, views)
                if plan.maps:
                    cursor.step, cursor.is_mapping = 0, 1
            elif plan.short_circuits and is_decided(plan, cursor, accumulators):
                workspace[plan.flags_start + tile] = 1
        blocks += 1
        if blocks == plan.blocks_per_launch:
            shared.paused = PAUSED

    if plan.partials > 1 and not (shared.paused or plan.maps):
        if phases & COMBINE:
            combine_partials(plan, kernels, workspace, params, cursor.tiles, worker, workers)
        if phases & FINALIZE:
            for tile in range(worker, cursor.tiles, workers):
                accumulators = workspace[tile * plan.accumulator_bytes :]
                enter_tile(plan, cursor, tile)
                finalize(plan, kernels, cursor, accumulators, scratch, params)
                copy_operands(plan, operands, cursor, AFTER_TILE, accumulators, scratch, views)
    set_float_mode(own_mode)
    return shared.paused


# Linking the whole of run_share into the prange body would compile it twice more.
_run_share = by_symbol(run_share)


@helper
def start(plan: Record, cursors: Array, workspace: Array, workers: int) -> None:
    for worker in range(workers):
        cursor = cursors[worker]
        cursor.tasks_taken[0], cursor.is_stale, cursor.float_mode = 0, 1, float_mode()
        cursor.is_abandoned = 0
    if cursors[0].paused:  # a needless write would take the flag out of the others' caches
        cursors[0].paused = DONE
    for flag in range(plan.flag_count):
        workspace[plan.flags_start + flag] = 0


@helper
def reset(plan: Record, cursor: Record, length: int) -> None:
    """Count the tiles and their blocks, for an ``x`` of this length."""
    tiles = steps = 1
    for index in range(plan.all_loops):
        loop, state = plan.loops[index], cursor.loops[index]
        state.extent = loop.extent + loop.growth * length
        state.trips = (state.extent + loop.chunk - 1) // loop.chunk
        if index < plan.kept_loops:
            tiles *= state.trips
        else:
            steps *= state.trips
    cursor.tiles, cursor.steps = plan.listed_count or tiles, steps
    cursor.step = cursor.end_step = cursor.end_task = cursor.queues_opened = cursor.is_stale = 0
    for dimension in range(OUTER):
        cursor.block[dimension] = plan.block[dimension]
    cursor.block[OUTER] = 1


@helper
def take_task(plan: Record, cursors: Array, worker: int, workers: int) -> bool:
    """Take the worker's next task, or one that a slower neighbour has left.

    Which worker does a task changes no bit of the result.
    """
    cursor = cursors[worker]
    while True:
        if cursor.end_task:
            cursor.task = cursor.first_task + atomic_add(cursors[cursor.owner].tasks_taken, 1)
            if cursor.task < cursor.end_task:
                break
        if cursor.queues_opened == workers or cursor.queues_opened > _NEIGHBOURS:
            return False
        tasks = cursor.tiles * plan.partials  # each worker's queue is an equal run of them
        cursor.owner = (worker + cursor.queues_opened) % workers
        cursor.first_task = tasks * cursor.owner // workers
        cursor.end_task = tasks * (cursor.owner + 1) // workers
        cursor.queues_opened += 1

    cursor.tile, cursor.step, cursor.end_step = cursor.task, 0, cursor.steps
    if plan.partials > 1:
        partial = cursor.task // cursor.tiles
        cursor.tile -= partial * cursor.tiles
        cursor.step = cursor.steps * partial // plan.partials
        cursor.end_step = cursor.steps * (partial + 1) // plan.partials
    return True


@helper
def enter_tile(plan: Record, cursor: Record, tile: int) -> None:
    number = pointer(plan.listed, np.int64)[tile] if plan.listed else tile
    locate(plan, cursor, number, 0, plan.kept_loops)


@helper
def locate(plan: Record, cursor: Record, number: int, first: int, end: int) -> None:
    """The odometer: turn the number of a tile or a step into the positions of some loops."""
    for index in range(first, end):
        loop, state = plan.loops[index], cursor.loops[index]
        position = number % state.trips * loop.chunk
        number //= state.trips
        extent = state.extent - position
        if extent > loop.chunk:
            extent = loop.chunk
        elif extent < 0:  # a small group leaves nothing for some of its partial results
            extent = 0
        elif loop.dimension == INNER and position > 0 and extent < LANES:
            position, extent = state.extent - LANES, LANES  # overlap, to fill a whole vector
        state.position, cursor.block[loop.dimension] = position, extent


@helper
def copy_operands(
    plan: Record, operands: Array, cursor: Record, stage: int,
    accumulators: Array, scratch: Array, views: Views,
) -> None:  # fmt: skip
    """Copy the operands that are due at this stage, and show the microkernels their blocks."""
    # A microkernel must know where its output goes before it runs.
    end = AFTER_TILE if stage == BEFORE_BLOCK else stage + 1
    for index in range(plan.stages[stage], plan.stages[end]):
        operand = operands[index]
        offset = operand.offset
        for loop in range(plan.all_loops):
            offset += cursor.loops[loop].position * operand.strides[loop]
        place = cursor.places[operand.slot]
        if operand.array < 0:
            place.data = offset
            continue
        block = byte_view(span(views, operand.array, operand.itemsize))[offset:]
        buffer = (accumulators if operand.in_accumulators else scratch)[operand.buffer :]
        if stage == BEFORE_BLOCK:
            place.source = address(block)
            place.data = address(buffer) if operand.copy else place.source
        if operand.copy and operand.stage == stage:
            if stage <= BEFORE_BLOCK:
                call(operand.copy, block, buffer, cursor, operand)
            elif not cursor.is_abandoned:
                call(operand.copy, buffer, block, cursor, operand)


@helper
def combine_split(
    plan: Record, kernels: Array, cursor: Record, accumulators: Array, params: Array
) -> None:
    """Combine each slice's split accumulators by halves, leaving ``batch x inner`` packed."""
    batch, inner = cursor.block[BATCH], cursor.block[INNER]
    for index in range(len(kernels)):
        op = kernels[index]
        fields, half = accumulators[op.accumulators :], plan.split >> 1
        room, own = plan.capacity, params[op.params :]
        while half:
            count = half * inner
            if inner == 1 or plan.interleaved:  # neighbouring lanes make the pairs
                # Lanes past the last pair would hold noise, and subnormal noise is slow.
                right = LANES if 2 * batch * count > LANES else 0
                call(op.combine, fields, fields, room, 0, 0, right, batch * count, True, own)
            else:
                for entry in range(batch):
                    left = entry * plan.width
                    to = entry * inner if half == 1 else left
                    right = left + count
                    call(op.combine, fields, fields, room, to, left, right, count, False, own)
            half >>= 1


@helper
def combine_partials(
    plan: Record, kernels: Array, workspace: Array, params: Array,
    tiles: int, worker: int, workers: int,
) -> None:  # fmt: skip
    """Combine each tile's partial results as a fixed tree. Workers share out the lanes."""
    lanes = plan.block[BATCH] * plan.pitch
    pieces = (lanes + _COMBINED_LANES - 1) // _COMBINED_LANES
    count = tiles * pieces
    for piece in range(count * worker // workers, count * (worker + 1) // workers):
        tile, lane = piece // pieces, piece % pieces * _COMBINED_LANES
        size = lanes - lane if lanes - lane < _COMBINED_LANES else _COMBINED_LANES
        reach = 1
        while reach < plan.partials:
            for partial in range(0, plan.partials - reach, 2 * reach):
                left = (partial * tiles + tile) * plan.accumulator_bytes
                right = left + reach * tiles * plan.accumulator_bytes
                for index in range(len(kernels)):
                    op = kernels[index]
                    a, b = workspace[left + op.accumulators :], workspace[right + op.accumulators :]
                    op_params = params[op.params :]
                    call(op.combine, a, b, plan.capacity, lane, lane, lane, size, False, op_params)
            reach *= 2


@helper
def finalize(
    plan: Record, kernels: Array, cursor: Record, accumulators: Array, scratch: Array, params: Array
) -> None:
    """Turn a tile's accumulators into results, in the scratch."""
    count = cursor.block[BATCH] * plan.pitch
    for index in range(len(kernels)):
        op = kernels[index]
        if op.finalize:
            fields, result = accumulators[op.accumulators :], scratch[op.result :]
            call(op.finalize, fields, plan.capacity, count, params[op.params :], result)


@helper
def is_decided(plan: Record, cursor: Record, accumulators: Array) -> bool:
    for entry in range(cursor.block[BATCH]):
        for lane in range(cursor.block[INNER]):
            if not accumulators[entry * plan.pitch + lane]:
                return False
    return True
