"""What a microkernel prefetches while it reads a block."""

from __future__ import annotations

from typing import NamedTuple

from ..loops.loaders import Streams
from ..records import AFTER_BLOCK, INNER, LANES, REDUCE, STREAM_LANES, STREAMS
from .schedule import Plan

# Where memory is the limit, about 8 KiB must be on their way to a core, however many runs it reads.
_FAR = 2048  # bytes ahead along one run of memory, or each of four
_EIGHTH = 1024  # and along each of eight
_CACHED_STREAM, _TRANSPOSED = 512, 1024
_NEAR = 64  # elements ahead along each of many
_CACHED, _LONG_ROW = 2 << 20, 1024  # bytes


class Prefetch(NamedTuple):
    """From a block's start, and for each move within it: the tail of a ``records.SLOT``."""

    distance: int
    batch: int
    group: int
    reduce: int
    inner: int


def prefetch(plan: Plan, index: int) -> Prefetch:
    """For one of the streamed operands."""
    pattern, size = plan.pattern, plan.work.streamed[index].dtype.itemsize
    batch, reduce, inner = strides = plan.strides(index)
    chunks = [loop.chunk for loop in plan.block]
    rows, lanes, direct = chunks[REDUCE], chunks[INNER], plan.direct[index]
    loops = plan.reduced_loops() or plan.kept_loops()
    next_block = loops[0].dim.strides[index] * loops[0].chunk if loops else 0
    operand = plan.work.streamed[index]
    if operand.stage == AFTER_BLOCK and operand.rows:  # this block is still to be written
        next_block = -operand.rows[0] * reduce
    if issubclass(pattern.loader, Streams):
        apart = inner if pattern.interleaved else rows // STREAMS * reduce
        distance = (_FAR if plan.work.large else _CACHED_STREAM) if direct else next_block
        return Prefetch(distance, batch, reduce, reduce * STREAM_LANES, apart)
    if pattern.transposes:
        return Prefetch(_TRANSPOSED, batch, 0, 0, inner)

    is_across = not direct and abs(reduce) == size and abs(inner) > rows * size
    if is_across and plan.work.fetches_in_order:  # each lane is a run of memory
        return Prefetch(next_block, batch, reduce, inner, inner)
    if plan.has_narrow_batch:  # the same, but the entries of the batch share each run
        return Prefetch(next_block, LANES * batch, reduce, inner, inner)

    # The stride that the block would have if it were one run of memory.
    step = min((abs(s) for s, n in zip(strides, chunks, strict=True) if s and n > 1), default=size)
    plane = abs(reduce) * (rows - 1) + abs(inner) * (lanes - 1) + step
    dense = min(reduce, inner) >= 0 and plane == step * rows * lanes
    depth = max(1, min(plan.depth, rows // pattern.split))
    if plan.width > LANES and rows > LANES:
        depth = min(depth, *(kernel.depth for kernel in plan.work.kernels))
    group = depth * pattern.split * lanes * step
    if direct and plan.work.input_bytes <= _CACHED and plan.width * size >= _LONG_ROW:
        # The next group's rows would push this group's out of the first cache.
        return Prefetch(2 * LANES * size, batch, reduce, reduce * pattern.split, inner)
    if not dense or (direct and (plan.spaced or group > 32 << 10)):
        near = _EIGHTH if plan.work.memory_bound else _NEAR * max(4, size)
        distance = near if direct else next_block
        return Prefetch(distance, batch, reduce, reduce * pattern.split, inner)
    # One run is fetched in the order in which it lies, whatever the order of reading it.
    far = _FAR if plan.width == LANES or rows == 1 else max(_FAR, group)
    return Prefetch(far if direct else next_block, batch, lanes * step, LANES * step, depth * step)
