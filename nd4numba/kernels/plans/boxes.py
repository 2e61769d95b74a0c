"""Planning windows over several axes, or with a mode, for ``kernels/boxes.py`` to sweep."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd4numba.shape import Dim, Shape, broadcast_strides, ceil_div, flat_strides, round_up

from .. import boxes
from ..compiler import llvm
from ..loops.boxes import box_code
from ..loops.copying import Copy, copy_kernel
from ..loops.microkernels import Kernel
from ..records import ARRAY, BATCH, BOX, BOX_OP, INDEX, INNER, JOIN, KERNEL, LANES, OUTPUT, REDUCE
from ..runtime.launch import Array
from ..simd.formats import kernel_type
from ..simd.vector import I64, U8
from . import engine
from .access import AccessPattern
from .engine import Bound, Step, Trip, pack
from .job import Job, promised_bytes
from .order_plan import OrderPlan
from .schedule import Loop, Plan
from .tables import Tables, odd_lines
from .windows import sharing_a_trip, with_params
from .work import Operand, Work

_LINE = 1024  # results along it, if the cache has room
_RING_BYTES = 1 << 20
_TASKS = 32
_BLOCK = 1 << 16  # elements


class Side(NamedTuple):
    """Of a window, along one axis."""

    before: int = 0
    window: int = 1
    mode: int = boxes.SHORT

    def positions(self, start: int, end: int, extent: int) -> Array:
        """Of the elements that some results need, or -1 where there is none."""
        places = np.arange(start - self.before, end + self.window - 1 - self.before)
        if self.mode == boxes.SHORT:
            return np.where((places < 0) | (places >= extent), -1, places)
        if self.mode == boxes.NEAREST:
            return places.clip(0, extent - 1)
        turns = places % (2 * extent)
        return (
            turns % extent if self.mode == boxes.WRAP else np.minimum(turns, 2 * extent - 1 - turns)
        )


def reducers(trip: Trip, sides: Sequence[Side]) -> Step:
    """Its ops are ``windowed``. There is one of the ``sides`` for every axis."""
    is_moderate = engine.moderation_of_all(trip.ops, trip.inputs)

    def plan(trip: Trip, moderate: bool) -> Step:
        shared = sharing_a_trip(trip, moderate)
        return engine.in_turn([_Sweep(trip, sides, ops, results) for ops, results in shared])

    if is_moderate is None:
        return plan(trip, False)
    return engine.by_facts(trip, lambda arrays, _: is_moderate(arrays), plan)


def _order(shape: Shape, strides: Shape, windows: Shape, commutes: bool) -> tuple[list[int], int]:
    """The axes as a ``BOX`` has them, and the stream's place. The last axis of the ``shape`` is one
    of length 1, that serves where there is no other."""

    def distance(axis: int) -> float:
        return abs(strides[axis]) or math.inf

    def nearest(axes: Sequence[int]) -> int:
        return min(axes, key=lambda a: (max(LANES - shape[a], 0), distance(a)))

    every = range(len(shape))
    moving = [axis for axis in every if windows[axis] > 1]
    if len(moving) > 1 or (moving and moving[0] != nearest(every)):
        stream = max(moving, key=distance) if commutes else moving[0]
        line = nearest([axis for axis in every if axis != stream])
    else:
        line = nearest(every)
        stream = max((axis for axis in every if axis != line), key=lambda axis: shape[axis])
    plane = [axis for axis in moving if axis not in (stream, line)]
    others = sorted({*every} - {stream, line, *plane}, key=distance, reverse=True)
    return [*others, stream, *plane, line], len(others)


def _tiles(shape: Shape, windows: Shape, stream: int, size: int) -> list[int]:
    """The results of a tile along each axis, in a ``BOX``'s order. Margins are read twice, so a
    tile is a few windows wide, and beyond that as small as the cache and the threads need."""
    least = [max(2 * (window - 1), 1) for window in windows[:-1]] + [
        max(2 * windows[-1], 4 * LANES)
    ]
    tiles = [1] * stream + list(shape[stream:])

    def halve(axes: Sequence[int]) -> bool:
        axis = max(axes, key=lambda axis: tiles[axis] / least[axis])
        if is_done := tiles[axis] >= 2 * least[axis]:
            tiles[axis] = ceil_div(tiles[axis], 2)
        return is_done

    plane, longest = range(stream + 1, len(shape)), max(_LINE, 8 * windows[-1])
    tiles[-1] = ceil_div(
        shape[-1], ceil_div(shape[-1], longest * (4 if windows[stream] == 1 else 1))
    )
    while math.prod(tiles[stream + 1 :]) * (windows[stream] + 3) * size > _RING_BYTES and halve(
        plane
    ):
        pass
    least[stream] = max(8 * (windows[stream] - 1), LANES)
    while math.prod(map(ceil_div, shape, tiles)) < min(_TASKS, math.prod(shape) // _BLOCK):
        if not (halve([stream]) or halve(plane)):
            break
    tiles[-1] = min(round_up(tiles[-1], LANES), shape[-1])
    return tiles


def _joins(sides: Sequence[tuple[int, int]], lanes: int, spare: int) -> Iterator[tuple[int, ...]]:
    """For each window and the lanes between its elements: doubling, by the window's bits from the
    top. The two buffers, at 0 and at ``spare``, take turns as the source."""
    source, target = 0, spare
    for window, apart in sides:
        held, length = source, 1
        for bit in bin(window)[3:]:
            third = source + 2 * length * apart if bit == "1" else -1
            grown = 2 * length + int(bit)
            yield target, held, held + length * apart, third, lanes - (grown - 1) * apart
            held, length = target, grown
        source, target, lanes = target, source, lanes - (window - 1) * apart


class _Sweep:
    """A step. The tile loop sees only a number of tiles and of their steps."""

    def __init__(
        self, trip: Trip, sides: Sequence[Side], ops: Sequence[Bound], results: dict[int, Array]
    ) -> None:
        inputs, ops = trip.inputs, [with_params(op) for op in ops]
        shape, sides = (*inputs.shape, 1), (*sides, Side())
        read = inputs.operands(ops[0].specialization.inputs)
        windows = tuple(side.window for side in sides)
        commutes = all(op.specialization.arithmetic.commutes for op in ops)
        order, stream = _order(shape, (*read[0].strides, 0), windows, commutes)
        codes = [box_code(op.specialization) for op in ops]
        extents, spans = (tuple(one[axis] for axis in order) for one in (shape, windows))
        tiles = _tiles(extents, spans, stream, sum(code.facts[0] for code in codes))

        self.box = np.zeros(1, BOX)
        indices = (*flat_strides(inputs.shape, trip.axes), 0)
        for place, (axis, tile) in enumerate(zip(order, tiles, strict=True)):
            self.box["axes"][0, place] = (shape[axis], *sides[axis], tile, indices[axis])
        fields = self._lay_out(order[stream:], tiles[stream:], spans[stream:])
        self.arrays = np.zeros(len(read) + len(ops), ARRAY)
        for number, one in enumerate(read):
            assert one.slot is not None
            copy = copy_kernel(one.dtype, one.seen_as, one.copy or Copy.CAST)
            buffer = one.slot * fields["slot_bytes"]
            self._describe(number, copy, one.seen_as.itemsize, buffer, one.strides, order)
        for number, (op, out) in enumerate(zip(ops, results.values(), strict=True), len(read)):
            written: Any = op.specialization.output
            copy, buffer = (
                copy_kernel(written, kernel_type(out.dtype)),
                OUTPUT * fields["slot_bytes"],
            )
            self._describe(
                number, copy, written.itemsize, buffer, broadcast_strides(out, out.ndim), order
            )
        self.params, self.ops, size = [pack([op]) for op in ops], np.zeros(len(ops), BOX_OP), 0
        for number, code in enumerate(codes):
            parts = (code.addresses[name] for name in ("take", "join", "push", "turn"))
            self.ops[number] = (*parts, self.params[number].ctypes.data, size)
            size += (
                fields["capacity"] * code.facts[0] + fields["results"] * code.facts[1] + 63 & -64
            )

        plane = math.prod(
            tile + span - 1
            for tile, span in zip(tiles[stream + 1 :], spans[stream + 1 :], strict=True)
        )
        steps = tiles[stream] + spans[stream] - 1
        fields |= {
            "rank": len(order),
            "stream": stream,
            "steps": min(steps, max(1, _BLOCK // plane)),
        }
        fields |= {"inputs": len(read), "op_count": len(ops), "join_count": len(self.joins)}
        fields |= {name: getattr(self, name).ctypes.data for name in ("arrays", "ops", "joins")}
        fields["is_indexed"] = any(op.specialization.arithmetic.indexed for op in ops)
        for name, value in fields.items():
            self.box[name] = value
        self.numbers = [*range(len(read)), *(len(read) + number for number in results)]
        grid = math.prod(map(ceil_div, extents, tiles)), steps
        self.job = _job(ops, grid, fields, plane, size, math.prod(shape) * read[0].dtype.itemsize)

    def _lay_out(self, axes: Sequence[int], tiles: Sequence[int], windows: Shape) -> dict[str, int]:
        """The accumulators, for a stream and the axes of a plane. The last axis of the array is
        joined first, which keeps C order."""
        extents = [tile + window - 1 for tile, window in zip(tiles[1:], windows[1:], strict=True)]
        extents[-1] = pitch = round_up(extents[-1], LANES)
        lanes, result_pitch = math.prod(extents), round_up(tiles[-1], LANES)
        results, spare = math.prod(tiles[1:-1]) * result_pitch, lanes + 2 * LANES
        apart = flat_strides(tuple(extents), range(len(extents)))
        sides = sorted(zip(axes[1:], windows[1:], apart, strict=True), reverse=True)
        joins = list(_joins([side[1:] for side in sides if side[1] > 1], lanes, spare))
        self.joins = np.array(joins, JOIN)
        fields = {"pitch": pitch, "result_pitch": result_pitch, "results": results}
        fields |= {"joined": joins[-1][0] if joins else 0, "slot_bytes": odd_lines(16 * pitch)}
        return fields | {"ring": 2 * spare, "capacity": 2 * spare + results * windows[0] | LANES}

    def _describe(
        self, number: int, copy: int, size: int, buffer: int, strides: Shape, order: Sequence[int]
    ) -> None:
        self.arrays[["copy", "size", "buffer"]][number] = copy, size, buffer
        self.arrays["strides"][number, : len(order)] = [(*strides, 0)[axis] for axis in order]

    def __call__(self, arrays: tuple[Array, ...], _: Any) -> None:
        addresses = [array.ctypes.data for array in (self.box, *(arrays[n] for n in self.numbers))]
        self.job.run(np.array(addresses, I64).view(U8), (self.box,))


class _SweepTables(Tables):
    def _kernels(self) -> Any:
        (kernel,) = self.plan.work.kernels
        assert kernel.result is not None
        scratch = self._reserve(kernel.result.itemsize)
        return np.array([(kernel.addresses["process"], 0, 0, 0, 0, 0, scratch)], KERNEL)


def _bytes(size: int) -> np.dtype[Any]:
    return np.dtype((np.void, size))


def sweep_address() -> int:
    return llvm.address_of(boxes.sweep, boxes.SWEEP)


def _job(
    ops: Sequence[Bound],
    grid: Shape,
    fields: dict[str, int],
    plane: int,
    size: int,
    input_bytes: int,
) -> Job:
    """Its one operand is the ``BOX``, which stands for every tile and step."""
    guarded = any(op.specialization.guarded for op in ops)
    specialization = ops[0].specialization._replace(guarded=guarded)
    kernel = Kernel(
        specialization,
        {"process": sweep_address()},
        {"rings": _bytes(size)},
        _bytes((INDEX + 1) * fields["slot_bytes"]),
        1,
    )
    work = Work(
        grid, (1,), [kernel], [Operand((0, 0), U8, slot=0, seen_as=U8)], cost=plane * len(ops)
    )
    work.input_bytes, work.indexed, work.large = input_bytes, False, False
    tiles, steps, unit = (Dim(extent, (0, 0)) for extent in (*grid, 1))
    block = Loop(unit, 1, BATCH), Loop(steps, fields["steps"], REDUCE), Loop(unit, 1, INNER)
    pattern = AccessPattern(steps, unit, interleaved=True)
    plan: Plan = OrderPlan(work, pattern, (0, 0), (True,), block, [tiles], [])
    return Job(plan, _SweepTables, promised_bytes(input_bytes) + 4 * input_bytes)
