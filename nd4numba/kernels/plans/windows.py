"""Moving windows along one axis.

A job takes some *segments* of the axis as slices of their own. Each starts early enough to fill its
first window, so a long series fills the lanes and the threads as many short ones do.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from nd4numba.shape import Dim, Shape, ceil_div

from ..loops import windows
from ..loops.counting import MOST_COUNTED, Filler
from ..records import AFTER_BLOCK, BATCH, EXTRA, INNER, LANES, OUTPUT, REDUCE, TIMES
from ..reducer import Mode, Specialization
from ..runtime import memo
from ..runtime.launch import Array
from ..simd.vector import F64, I64, U8, U64, DType
from . import engine, schedule
from .access import AccessPattern
from .engine import Bound, Inputs, Step, Trip
from .job import Job, promised_bytes
from .order_plan import OrderPlan, fastest, in_vectors
from .schedule import Loop
from .tables import Tables
from .work import Numbering, Operand, Ragged, Work

_ENOUGH_SLICES = 1024
_STAGED_BYTES = 32 << 10
_MOST_BYTES = 64 << 20  # of a bundle's slots, beyond which each slice is taken on its own
_TILE_BYTES = 192 << 10
_BATCH_BYTES = 1 << 20  # of the slots of a few slices that are staged together
_MOST_OPS = 8


class Span(NamedTuple):
    """The length of a window by time, as ``loops/bounds.py`` takes it."""

    clock: DType
    back: float
    ahead: float
    is_centred: bool
    place: int  # of the times among the inputs' ``data``

    def words(self) -> tuple[int, ...]:
        kind = F64 if self.clock == F64 else U64
        return *np.array([self.back, self.ahead], kind).view(I64).tolist(), self.is_centred


class Window(NamedTuple):
    axis: int
    before: int  # how many elements of a window come before its own; by time, at the most
    after: int
    span: Span | None = None

    @property
    def length(self) -> int:
        return self.before + 1 + self.after


def windowed(op: Bound, output: DType, min_count: int, fill: tuple[Any, Any]) -> Bound:
    """A reducer, to write the dtype ``output``. The ``fill`` is the result where fewer elements
    count: its real and imaginary parts, as NumPy scalars of eight bytes."""
    params = (*op.params, np.int64(min(min_count, MOST_COUNTED)), *fill)
    return op._replace(params=params).specialized(mode=Mode.WINDOW, output=output, counted=True)


def with_params(op: Bound, *numbers: int) -> Bound:
    """A loop's own, which go before those that :func:`windowed` has added."""
    added = len(Filler.PARAMS)
    params = (*op.params[:-added], *map(np.int64, numbers), *op.params[-added:])
    return op._replace(params=params).specialized(params=tuple(value.dtype for value in params))


def sharing_a_trip(trip: Trip, moderate: bool) -> Iterator[tuple[list[Bound], dict[int, Array]]]:
    """Its ops, as many at a time as the cache has room for, with their results by number."""
    for first in range(0, len(trip.ops), _MOST_OPS):
        numbers = range(first, min(first + _MOST_OPS, len(trip.ops)))
        ops = [trip.ops[number] for number in numbers]
        are_scaled = (moderate and engine.has_scale(op) for op in ops)
        ops = [op.specialized(moderate=flag) for op, flag in zip(ops, are_scaled, strict=True)]
        yield ops, {number: trip.results[number] for number in numbers}


def _output_slot(number: int) -> int:
    return EXTRA + number - 1 if number else OUTPUT


class Piece(NamedTuple):
    """Equal segments. In its arrays the window's axis is last, after one for the segments."""

    inputs: Inputs  # its shape has the job's rows, of which the arrays may lack the last
    outs: dict[int, Array]  # lack the first; by their numbers among the trip's results
    first_index: int
    span: Span | None

    @property
    def rows(self) -> int:
        return self.inputs.data[0].shape[-1]

    @property
    def skipped(self) -> int:
        """The rows that have no result."""
        return self.inputs.shape[-1] - next(iter(self.outs.values())).shape[-1]

    def arrays(self) -> tuple[Array, ...]:
        return (*self.inputs.arrays(), *self.outs.values())

    def operands(self, seen: Sequence[DType], written: Sequence[Any]) -> tuple[Operand, ...]:
        """The dtypes that are ``seen`` leave out any times."""
        shape, slots, seen = self.inputs.shape, list(range(len(seen))), list(seen)
        if self.span:
            seen.insert(self.span.place, self.span.clock)
            slots.insert(self.span.place, TIMES)
        read = [one._replace(rows=(0, self.rows)) for one in self.inputs.operands(seen)]
        read[: len(slots)] = (one._replace(slot=n) for one, n in zip(read, slots, strict=False))
        for number, (out, dtype) in enumerate(zip(self.outs.values(), written, strict=True)):
            output = engine.streamed(out, shape, _output_slot(number), dtype)
            read.append(output._replace(stage=AFTER_BLOCK, rows=(self.skipped, shape[-1])))
        return tuple(read)

    @property
    def ragged(self) -> Ragged:
        return Ragged(self.inputs.shape[-1])

    @property
    def numbering(self) -> Numbering:
        shape = self.inputs.shape
        return Numbering((*[0] * (len(shape) - 2), shape[-1] - self.skipped, 1))

    def with_params(self, ops: Sequence[Bound], *numbers: int) -> list[Bound]:
        return [with_params(op, *numbers, _output_slot(n)) for n, op in enumerate(ops)]

    def launching(
        self, job: Job, trip: Trip, ops: Sequence[Bound], launch: Any = engine.launching
    ) -> Step:
        """The step takes all of the trip's arrays."""
        count = len(trip.inputs.arrays())
        pick = operator.itemgetter(*range(count), *(count + number for number in self.outs))
        step = launch(job.within(pick(trip.arrays()), self.arrays()), ops)
        return step if len(ops) == len(trip.ops) else lambda arrays, by: step(pick(arrays), by)


def pieces(inputs: Inputs, outs: dict[int, Array], window: Window, each: int) -> Iterator[Piece]:
    """Cut the axis into segments of about ``each`` results, and what is left at its two ends."""
    inputs = inputs.viewed(lambda array: np.moveaxis(array, window.axis, -1))
    outs = {number: np.moveaxis(out, window.axis, -1) for number, out in outs.items()}
    length, before, after = inputs.shape[-1], window.before, window.after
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
            written = {n: segments(out, first, first + each) for n, out in outs.items()}
            yield Piece(segmented, written, start, window.span)


def reducers(trip: Trip, window: Window) -> Step:
    """Its ops are :func:`windowed`. They run unscaled, and again if an element needs a scale."""

    def plan(trip: Trip, moderate: bool) -> Step:
        each, steps = _segment_length(trip, window), []
        for ops, results in sharing_a_trip(trip, moderate):
            cut = pieces(trip.inputs, results, window, each)
            steps += [_step(ops, trip, piece, window) for piece in cut]
        return engine.in_turn(steps)

    quickly = plan(trip, True)
    if not any(map(engine.has_scale, trip.ops)):
        return quickly
    carefully = engine.by_facts(trip, lambda *_: False, plan)
    return lambda arrays, by: quickly(arrays, by) and carefully(arrays, by)


def _segment_length(trip: Trip, window: Window) -> int:
    """A segment reads a window more than it writes, which is worth it only to fill the lanes."""
    length = trip.inputs.shape[window.axis]
    slices = trip.results[0].size // length
    most = min(ceil_div(_ENOUGH_SLICES, slices), length // max(8 * window.length, 512))
    fewest = min(ceil_div(2 * LANES, slices), length // max(window.length, 64))
    count = max(most, fewest, 1)
    count -= count % LANES if count > LANES else 0
    return max(1, (length - window.length) // count) if count > 1 else length


def _step(ops: Sequence[Bound], trip: Trip, piece: Piece, window: Window) -> Step:
    kept = window.length if window.length < piece.inputs.shape[-1] else 0
    ops = piece.with_params(ops, 0, window.length, kept, piece.rows, piece.first_index)
    specializations = tuple(op.specialization for op in ops)
    operands = piece.operands(specializations[0].inputs, [one.output for one in specializations])
    key = (_job, piece.inputs.shape, specializations, operands, piece.numbering, kept)
    job = memo.recall(key) or memo.remember(key, _job(*key[1:]))
    is_moderate = any(one.moderate for one in specializations)
    return piece.launching(job, trip, ops, _watched if is_moderate else engine.launching)


def _watched(job: Job, ops: Sequence[Bound]) -> Step:
    """Its fault is to have met an element that needs a scale."""
    template = engine.pack(ops).tobytes()

    def step(arrays: tuple[Array, ...], _: Any) -> bool:
        job.run(params := np.frombuffer(bytearray(template), U8), arrays)
        return params.tobytes() != template

    return step


def _job(
    shape: Shape, specializations: Sequence[Specialization], operands: tuple[Operand, ...],
    numbering: Numbering, kept: int,
) -> Job:  # fmt: skip
    kernels = [windows.window_kernel(one, LANES) for one in specializations]
    is_narrow = LANES * kept * sum(kernel.accumulator_size for kernel in kernels) > _MOST_BYTES
    if is_narrow := is_narrow and all(dtype.kind != "c" for dtype in specializations[0].inputs):
        kernels = [windows.window_kernel(one, 1) for one in specializations]
    for number, kernel in enumerate(kernels):
        size = ceil_div(
            kernel.accumulator_size * (kept + windows.SPARE_SLOTS), LANES if is_narrow else 1
        )
        kernels[number] = kernel._replace(fields={"slots": np.dtype((np.void, size))})
    axes, ragged = (len(shape) - 1,), Ragged(shape[-1])
    work = Work(shape, axes, kernels, operands, cost=4, ragged=ragged, numbering=numbering)
    return Job(_plan(work, is_narrow), Tables, promised_bytes(work.input_bytes) + work.input_bytes)


def _plan(work: Work, is_narrow: bool) -> OrderPlan:
    offsets, others, (along,) = work.fused(work.lead, flip=False, sort=False)
    unit, size = Dim(1, (0,) * len(work.operands)), work.accumulator_size
    batch, across = unit, unit if is_narrow else fastest(others or [unit], LANES)
    others = [dim for dim in others if dim is not across]
    is_transposed = along.distance(work.lead) < across.distance(work.lead)
    if others and is_transposed and not is_narrow:  # a few slices may share their cache lines
        is_few = others[0].extent < LANES and others[0].extent * LANES * size <= _BATCH_BYTES
        if is_few and others[0].distance(work.lead) < along.distance(work.lead):
            batch = others.pop(0)
    tasks = ceil_div(min(schedule.wanted_tasks(work), 16), math.prod(dim.extent for dim in others))
    room = _STAGED_BYTES // max(one.seen_as.itemsize for one in work.streamed) // batch.extent
    if is_transposed:
        most = max(LANES, room // along.extent)
    else:
        most = min(max(_TILE_BYTES // size, 2 * LANES), room // 8)
    lanes = in_vectors(across.extent, min(most, ceil_div(across.extent, tasks)))
    rows = in_vectors(along.extent, room // max(lanes, LANES))
    block = Loop(batch, batch.extent, BATCH), Loop(along, rows, REDUCE), Loop(across, lanes, INNER)
    direct = (False,) * len(work.streamed)
    return OrderPlan(work, AccessPattern(along, across), offsets, direct, block, others, [])
