"""Moving windows along one axis.

A job takes some *segments* of the axis as slices of their own. Each starts early enough to fill its
first window, so a long series fills the lanes and the threads as many short ones do.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from nd4numba.shape import Dim, Shape, ceil_div

from ..loops import windows
from ..records import AFTER_BLOCK, BATCH, INNER, LANES, OUTPUT, REDUCE
from ..reducer import Mode, Specialization
from ..runtime import memo
from ..runtime.launch import Array
from ..simd.formats import kernel_type
from ..simd.vector import DType
from . import engine, schedule
from .access import AccessPattern
from .engine import Bound, Inputs, Step, Trip
from .job import Job, promised_bytes
from .order_plan import OrderPlan, fastest, in_vectors
from .schedule import Loop
from .tables import Tables
from .work import Numbering, Operand, Ragged, Work

_ENOUGH_SLICES = 1024
_STAGED_BYTES = 16 << 10
_MOST_BYTES = 64 << 20  # of a bundle's slots, beyond which each slice is taken on its own
_TILE_BYTES = 192 << 10


class Window(NamedTuple):
    axis: int
    before: int  # how many elements of a window come before its own
    after: int
    min_count: int
    # The result where fewer count: its real and imaginary parts, as NumPy scalars of eight bytes.
    fill: tuple[Any, Any]

    @property
    def length(self) -> int:
        return self.before + 1 + self.after


class Piece(NamedTuple):
    """Equal segments. In its arrays the window's axis is last, after one for the segments."""

    inputs: Inputs  # its shape has the job's rows, of which the arrays may lack the last
    out: Array  # lacks the first
    first_index: int

    @property
    def rows(self) -> int:
        return self.inputs.data[0].shape[-1]

    def arrays(self) -> tuple[Array, ...]:
        return (*self.inputs.arrays(), self.out)

    def operands(self, seen: tuple[DType, ...], written: DType) -> tuple[Operand, ...]:
        shape, each = self.inputs.shape, self.out.shape[-1]
        read = [one._replace(rows=(0, self.rows)) for one in self.inputs.operands(seen)]
        output = engine.streamed(self.out, shape, OUTPUT, written)
        return (*read, output._replace(stage=AFTER_BLOCK, rows=(shape[-1] - each, shape[-1])))

    @property
    def ragged(self) -> Ragged:
        return Ragged(self.inputs.shape[-1])

    @property
    def numbering(self) -> Numbering:
        return Numbering((*[0] * (self.out.ndim - 2), self.out.shape[-1], 1))


def pieces(inputs: Inputs, out: Array, window: Window, each: int) -> Iterator[Piece]:
    """Cut the axis into segments of about ``each`` results, and what is left at its two ends."""
    inputs = inputs.viewed(lambda array: np.moveaxis(array, window.axis, -1))
    out, (_, before, after, _, _) = np.moveaxis(out, window.axis, -1), window
    length = out.shape[-1]
    count = (length - before - after) // each
    spans = [(0, length, 1)]
    if count > 1:
        each = (length - before - after) // count - 1 | 1  # odd, to keep out of shared cache sets
        count = (length - before - after) // each
        end = before + count * each
        spans = [(before, each, count), (0, before, 1), (end, length - end, 1)]
    for first, each, count in spans:
        start, end = max(0, first - before), first + each + after

        def segments(
            array: Array, start: int, end: int, each: int = each, count: int = count
        ) -> Array:
            *others, step = array.strides
            shape = (*array.shape[:-1], count, min(end, length) - start)
            return as_strided(array[..., start:], shape, (*others, each * step, step))

        if each:
            segmented = inputs.viewed(lambda array, ends=(start, end): segments(array, *ends))  # type: ignore[misc]
            segmented = segmented._replace(shape=(*segmented.shape[:-1], end - start))
            yield Piece(segmented, segments(out, first, first + each), start)


def reducer(trip: Trip, window: Window, output: DType) -> Step:
    """The kernel writes the dtype ``output``. The step takes where indices count from, or None."""
    (op,) = trip.ops
    specialization = op.specialization._replace(
        mode=Mode.WINDOW, output=kernel_type(output), counted=True
    )
    is_moderate, is_indexed = engine.moderation(op, trip.inputs), specialization.arithmetic.indexed

    def facts(arrays: tuple[Array, ...], start: int | None) -> tuple[bool, int]:
        return bool(is_moderate and is_moderate(arrays)), start if start and is_indexed else 0

    def plan(trip: Trip, known: tuple[bool, int]) -> Step:
        moderated = Bound(specialization._replace(moderate=known[0]), op.params)
        cut = pieces(trip.inputs, trip.results[0], window, _segment_length(trip, window))
        return engine.in_turn([_step(moderated, trip, piece, window, known[1]) for piece in cut])

    depends = is_moderate or is_indexed
    return engine.by_facts(trip, facts, plan) if depends else plan(trip, (False, 0))


def _segment_length(trip: Trip, window: Window) -> int:
    """A segment reads a window more than it writes, which is worth it only to fill the lanes."""
    length = trip.inputs.shape[window.axis]
    slices = trip.results[0].size // length
    most = min(ceil_div(_ENOUGH_SLICES, slices), length // max(8 * window.length, 512))
    fewest = min(ceil_div(2 * LANES, slices), length // max(window.length, 64))
    count = max(most, fewest, 1)
    count -= count % LANES if count > LANES else 0
    return max(1, (length - window.length) // count) if count > 1 else length


def _step(op: Bound, trip: Trip, piece: Piece, window: Window, start: int) -> Step:
    kept = window.length if window.length < piece.inputs.shape[-1] else 0
    numbers = window.length, kept, piece.rows, start + piece.first_index, window.min_count
    params = (*op.params, *map(np.int64, numbers), *window.fill)
    specialization = op.specialization._replace(params=tuple(value.dtype for value in params))
    assert specialization.output is not None
    operands = piece.operands(specialization.inputs, specialization.output)
    key = (_job, piece.inputs.shape, specialization, operands, piece.numbering, kept)
    job = memo.recall(key) or memo.remember(key, _job(*key[1:]))
    return engine.launching(job.within(trip.arrays(), piece.arrays()), [op._replace(params=params)])


def _job(
    shape: Shape,
    specialization: Specialization,
    operands: tuple[Operand, ...],
    numbering: Numbering,
    kept: int,
) -> Job:
    kernel = windows.window_kernel(specialization, LANES)
    is_narrow = LANES * kernel.accumulator_size * kept > _MOST_BYTES and all(
        d.kind != "c" for d in specialization.inputs
    )
    kernel = windows.window_kernel(specialization, 1) if is_narrow else kernel
    size = kernel.accumulator_size * (kept + windows.SPARE_SLOTS)
    size = ceil_div(size, LANES) if is_narrow else size
    kernel = kernel._replace(fields={"slots": np.dtype((np.void, size))})
    axes, ragged = (len(shape) - 1,), Ragged(shape[-1])
    work = Work(shape, axes, [kernel], operands, cost=4, ragged=ragged, numbering=numbering)
    offsets, others, (along,) = work.fused(work.lead, flip=False, sort=False)
    unit = Dim(1, (0,) * len(work.operands))
    across = unit if is_narrow else fastest(others or [unit], LANES)
    others = [dim for dim in others if dim is not across]
    tasks = ceil_div(min(schedule.wanted_tasks(work), 16), math.prod(dim.extent for dim in others))
    room = _STAGED_BYTES // max(operand.seen_as.itemsize for operand in work.streamed)
    if along.distance(work.lead) < across.distance(work.lead):
        most = max(LANES, room // along.extent)
    else:
        most = min(max(_TILE_BYTES // size, 2 * LANES), room // 8)
    lanes = in_vectors(across.extent, min(most, ceil_div(across.extent, tasks)))
    rows = in_vectors(along.extent, room // max(lanes, LANES))
    block = Loop(unit, 1, BATCH), Loop(along, rows, REDUCE), Loop(across, lanes, INNER)
    direct = (False,) * len(work.streamed)
    plan = OrderPlan(work, AccessPattern(along, across), offsets, direct, block, others, [])
    return Job(plan, Tables, promised_bytes(work.input_bytes) + work.input_bytes)
