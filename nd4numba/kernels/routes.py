"""How each operand gets between its array and the kernels: in place, or through a buffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nd4numba.shape import ITEM, LANE, LANES, OUTSIDE, ROW, Plan, Shape, ceil_div, round_up

from . import fetching
from .loops import Kernel
from .movers import COPY, mover
from .tables import (
    AFTER_BLOCK,
    BEFORE_BLOCK,
    BEFORE_TILE,
    INDEX,
    NO_LIMIT,
    OUTPUT,
    SLOTS,
    Member,
    Move,
    Side,
    Slot,
)
from .vector import DType

Array = NDArray[Any]
End = tuple[list[int], DType]  # of a move: the strides along the block's sides, and the dtype


class Flow(NamedTuple):
    """An operand that is read or written once per element."""

    strides: Shape
    dtype: DType
    slot: int
    seen_as: DType
    mode: str = COPY
    staged: bool = False  # even if it could be used where it lies


class Port(NamedTuple):
    """An array with one element per slice: a result, or one field of a state."""

    strides: Shape
    dtype: DType
    when: int
    member: int
    field: int | None = None


class Routes:
    """Lays out a worker's scratch, and writes the tables that point into it."""

    def __init__(self, plan: Plan, order: fetching.Order, kernels: Sequence[Kernel]) -> None:
        self.plan, self.order, self.kernels = plan, order, kernels
        self.tables: list[Array] = []  # compiled code holds their addresses
        self.slots = [Slot()] * SLOTS
        self.scratch_bytes = 0
        self._buffers: dict[int, int] = {}
        self.state_bytes = round_up(plan.capacity * sum(made.state_size for made in kernels), 64)
        self.reserve(self.state_bytes if plan.splits == 1 else 0)  # else each task has its own

    def table(self, records: Any) -> int:
        self.tables.append(np.array(records, np.int64))
        return int(self.tables[-1].ctypes.data)

    def reserve(self, size: int) -> int:
        start = self.scratch_bytes
        self.scratch_bytes += round_up(size, 64)
        return start

    def _move(self, operand: int, when: int, **fields: int) -> Move:
        plan = self.plan
        strides = self.table([loop.dim.strides[operand] for loop in plan.kept + plan.reduced])
        return Move(when, operand, plan.offsets[operand], strides, -1, 0, 0, 0, 0)._replace(
            **fields
        )

    def index(self) -> Move:
        self.slots[INDEX] = Slot(*self.plan.strides(-1))
        return self._move(-1, BEFORE_BLOCK, slot=INDEX)

    def lane_indices(self, dtype: Any) -> int:
        plan = self.plan
        _, row, lane = plan.strides(-1)
        rows, lanes = divmod(np.arange(plan.width), plan.pitch)
        if plan.dealt:
            rows, lanes = lanes, rows
        return self.table((rows * row + lanes * lane).astype(dtype).view(np.int64))

    def flow(self, operand: int, flow: Flow, alone: bool) -> Move:
        """``alone`` says that no other flow shares its slot."""
        plan, size = self.plan, flow.seen_as.itemsize
        outward = flow.slot == OUTPUT
        when = AFTER_BLOCK if outward else BEFORE_BLOCK
        strides = plan.strides(operand)
        deepest = min(made.depth for made in self.kernels)
        ahead = fetching.ahead(plan, self.order, operand, flow.dtype.itemsize, deepest)
        if plan.direct[operand]:
            lane = strides[LANE] if plan.dealt or plan.gathered else size
            self.slots[flow.slot] = Slot(strides[ITEM], strides[ROW], lane, *ahead)
            return self._move(operand, when, slot=flow.slot)

        # What is broadcast along a side is staged once, not once per element.
        limits = [NO_LIMIT] * 3
        if plan.wrap == 1 and alone and not outward:
            limits = [
                NO_LIMIT if stride else once
                for stride, once in zip(strides, (1, 1, LANES), strict=True)
            ]
        counts = [min(loop.chunk, limit) for loop, limit in zip(plan.block, limits, strict=True)]
        buffer = self._buffer_strides(counts, size)
        if flow.slot not in self._buffers:
            margin = round_up(plan.width * size, 64) if plan.wrap > 1 else 0  # for a ragged row
            self._buffers[flow.slot] = self.reserve(margin + counts[ITEM] * buffer[ITEM]) + margin
            seen = [s * (limit == NO_LIMIT) for s, limit in zip(buffer, limits, strict=True)]
            self.slots[flow.slot] = Slot(seen[ITEM], seen[ROW], seen[LANE], *ahead)
        ends = [(strides, flow.dtype), (buffer, flow.seen_as)]
        source, target = ends[::-1] if outward else ends
        return self._move(
            operand,
            when,
            slot=flow.slot,
            mover=mover(source[1], target[1], flow.mode),
            buffer=self._buffers[flow.slot],
            sides=self._sides(counts, limits, source, target),
        )

    def _buffer_strides(self, counts: list[int], size: int) -> list[int]:
        _, rows, lanes = counts
        if self.plan.wrap > 1 and not self.plan.dealt:
            return [rows * lanes * size, lanes * size, size]
        runs, length = (lanes, rows) if self.plan.dealt else (rows, lanes)
        pitch = round_up(length, LANES) * size
        if runs > 1 and pitch % 256 == 0:
            pitch += 64  # runs a power of two apart would share cache sets
        return [runs * pitch, *((size, pitch) if self.plan.dealt else (pitch, size))]

    def port(self, operand: int, port: Port, member: Member) -> Move:
        plan, made = self.plan, self.kernels[port.member]
        if port.field is None:
            assert made.result is not None
            dtype, buffer = made.result, member.result
        else:
            dtype = made.fields[port.field]
            before = sum(field.itemsize for field in made.fields[: port.field])
            buffer = member.state + plan.capacity * before
        ends = [
            (plan.strides(operand), port.dtype),
            ([plan.pitch * dtype.itemsize, 0, dtype.itemsize], dtype),
        ]
        source, target = ends if port.when == BEFORE_TILE else ends[::-1]
        items, _, lanes = (loop.chunk for loop in plan.block)
        return self._move(
            operand,
            port.when,
            mover=mover(source[1], target[1]),
            buffer=buffer,
            in_state=port.field is not None,
            sides=self._sides([items, 0, lanes], [NO_LIMIT] * 3, source, target),
        )

    def _sides(self, counts: list[int], limits: list[int], source: End, target: End) -> int:
        """Order a mover's loops so that it writes whole vectors. A count of 0 leaves a side out."""
        found = [
            (counts[side], Side(side, 1, limits[side], source[0][side], target[0][side]))
            for side in (LANE, ROW, ITEM)
            if counts[side]
        ]
        (count, lane), (next_count, after) = found[:2]
        whole = self.plan.block[LANE].trips == 1 and lane.limit == after.limit == NO_LIMIT
        if whole and (after.source, after.target) == (count * lane.source, count * lane.target):
            found[:2] = [(count * next_count, lane._replace(side=after.side, times=count))]
        found.sort(
            key=lambda pair: (
                pair[0] < LANES or pair[1].target != target[1].itemsize,
                -min(pair[0], LANES),
                abs(pair[1].target),
            )
        )
        inner = found[0][1]
        if self.plan.dealt and inner.side == ROW and inner.source:  # four runs are read together
            turn = ceil_div(fetching.TURN_BYTES, abs(inner.source))
            inner = inner._replace(turn=round_up(turn, LANES))
        rest = sorted(
            (side for _, side in found[1:]),
            key=lambda side: side.source != source[1].itemsize or counts[side.side] == 1,
        )
        nothing = Side(OUTSIDE, 1, 1, 0, 0)
        return self.table([inner, *rest, nothing, nothing][:3])
