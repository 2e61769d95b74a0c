"""Turning a plan into the tables that the tile kernel reads, and running them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from nd4numba import shape as planner
from nd4numba.shape import ITEM, LANE, LANES, OUTSIDE, ROW, Shape, round_up

from . import tables, threads
from .fold import Variant
from .loops import kernel
from .movers import COPY, mover
from .tables import AFTER_BLOCK, AFTER_TILE, BEFORE_BLOCK, BEFORE_TILE, EVERY_PHASE, INDEX, SWEEP
from .vector import U8, DType
from .walk import walker

Array = NDArray[Any]

THREAD_BYTES = 256 << 10  # below this, waking the threads costs more than they save
_SCRATCH_BYTES = 3 << 19  # for all workers together; see the planner's budget
_NO_LIMIT = 1 << 62
# Prefetch distances in bytes: along one run of memory, and along each of many rows.
_FAR, _NEAR = 2048, 256
_BYTES_DATA = bytes.__basicsize__ - 1


# One work area is kept between calls: allocating it is a tenth of a job that fits the cache.
_SPARE_BYTES = 384 << 10
_spare: list[Array] = []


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


class Job:
    """A computation on one layout, ready to run on any arrays that have it."""

    def __init__(
        self,
        shape: Shape,
        axes: Shape,
        variants: tuple[Variant, ...],
        flows: tuple[Flow, ...],
        ports: tuple[Port, ...],
    ) -> None:
        self._kernels = [kernel(variant) for variant in variants]
        self._kept: list[Array] = []
        streaming = variants[0].output is not None
        indexed = any(variant.kind.indexed for variant in variants)
        counted = range(len(shape)) if streaming else axes
        work = planner.Work(
            shape,
            axes,
            (
                *(flow.strides for flow in flows),
                *(port.strides for port in ports),
                planner.flat_strides(shape, counted if indexed else ()),
            ),
            tuple(
                planner.Stream(
                    f.dtype.itemsize,
                    f.seen_as.itemsize,
                    f.dtype == f.seen_as and f.mode == COPY and not f.staged,
                )
                for f in flows
            ),
            sum(field.itemsize for made in self._kernels for field in made.fields),
            len(variants),
            forward=indexed,
            ordered=streaming,
        )
        self._size = size = planner.input_bytes(work)
        self.plan = plan = planner.plan(work)
        self._capacity = plan.block[ITEM].chunk * plan.width + 2 * LANES
        self._pitch = plan.width if plan.wrap == 1 else plan.block[LANE].chunk
        self._depth, self._spaced, self._abreast = self._choose_order(work, variants)
        self._scratch = state_bytes = round_up(self._capacity * work.state_size, 64)
        self._slots = [tables.Slot()] * tables.SLOTS
        self._buffers: dict[int, int] = {}

        members = self._members(variants, ports)
        moves = [self._flow(index, flow, flows) for index, flow in enumerate(flows)]
        moves += [self._port(len(flows) + index, port, members) for index, port in enumerate(ports)]
        moves += [self._index()] if indexed else []
        moves.sort(key=lambda move: move.when)
        moments = [sum(move.when < moment for move in moves) for moment in range(AFTER_TILE + 2)]
        loops = [
            tables.LoopRecord(o.trips, o.dim.extent, o.chunk, o.side)
            for o in plan.kept + plan.reduced
        ]
        tiles = planner.trips(plan.kept)
        stops = plan.splits > 1 and len(variants) == 1 and getattr(variants[0].kind, "stops", False)
        self._flags = tiles if stops else 0
        items, rows, lanes = (min(loop.chunk, loop.dim.extent) for loop in plan.block)
        self._header = self._table(
            tables.Header(
                tiles=tiles,
                splits=plan.splits,
                steps=planner.trips(plan.reduced),
                items=items,
                rows=rows,
                lanes=lanes,
                wrap=plan.wrap,
                width=plan.width,
                pitch=self._pitch,
                capacity=self._capacity,
                depth=self._depth,
                spaced=self._spaced,
                abreast=self._abreast,
                carried=any(port.when == BEFORE_TILE for port in ports),
                stops=stops,
                flag_bytes=self._flags,
                state_bytes=state_bytes,
                scratch_bytes=self._scratch,
                lane_indices=self._lane_indices(np.int64 if streaming else np.float64)
                if indexed
                else 0,
                slots=self._table(self._slots),
                loops=self._table(loops),
                kept_count=len(plan.kept),
                loop_count=len(loops),
                moves=self._table(moves),
                moments=self._table(moments),
                members=self._table(members),
                member_count=len(members),
            )
        )

        self.tasks = tiles * plan.splits
        partial_bytes = self.tasks * state_bytes if plan.splits > 1 else 0
        self._fixed_bytes = self._flags + 64 + partial_bytes
        self._shared = EVERY_PHASE if partial_bytes >= THREAD_BYTES else SWEEP
        affordable = max(2, max(_SCRATCH_BYTES, size // 128) // max(1, self._scratch))
        self._workers = (
            min(self.tasks, affordable, numba.config.NUMBA_NUM_THREADS)
            if size >= THREAD_BYTES
            else 1
        )
        self._pack = struct.Struct(f"{len(tables.Call._fields) + len(flows) + len(ports)}q").pack
        self._walk, self._alone = walker()

    def __call__(self, params: Array, *arrays: Array) -> None:
        """Run on the flows' arrays followed by the ports'. Their layouts are taken on trust."""
        workers = self._workers if self._workers > 1 and threads.why_serial() is None else 1
        size = self._fixed_bytes + workers * self._scratch
        try:
            work = _spare.pop() if size <= _SPARE_BYTES else np.empty(size, U8)
        except IndexError:
            work = np.empty(_SPARE_BYTES, U8)
        if self._flags:
            work[: self._flags] = 0
        call = self._pack(self._header, id(work), id(params), *map(id, arrays))
        if workers == 1 or not threads.spread(
            self._walk, id(call) + _BYTES_DATA, self._shared, workers
        ):
            self._alone(call)
        if size <= _SPARE_BYTES and not _spare:
            _spare.append(work)

    def _table(self, records: Any) -> int:
        self._kept.append(np.array(records, np.int64))
        return int(self._kept[-1].ctypes.data)

    def _reserve(self, size: int) -> int:
        start = self._scratch
        self._scratch += round_up(size, 64)
        return start

    def _strides(self, operand: int) -> list[int]:
        return [loop.dim.strides[operand] for loop in self.plan.block]

    def _choose_order(
        self, work: planner.Work, variants: Sequence[Variant]
    ) -> tuple[int, bool, int]:
        """The header's ``depth``, ``spaced`` and ``abreast``.

        Many rows at a time save merging, but far-apart rows overwhelm the cache. Beyond the
        cache, a cheap fold gains a fifth by reading 4 to 8 runs of memory at once.
        """
        plan = self.plan
        direct = [index for index, plain in enumerate(plan.direct) if plain]
        apart = max([1, *(abs(self._strides(index)[ROW]) * plan.wrap for index in direct)])
        run = apart * plan.block[ROW].chunk // plan.wrap
        light = work.state_size <= 16 and not work.forward
        waiting = not work.ordered and not any(
            getattr(variant.kind, "laborious", False) for variant in variants
        )
        if waiting and all(plan.direct) and apart <= 4096 and self._size >= planner.BEYOND_CACHE:
            if run >= 64 << 10 and (light or plan.width > LANES or self._kernels[0].depth <= 16):
                return 6 if light else 14, True, 1
            if light and run >= 8 << 10 and plan.block[ITEM].chunk >= 4 and apart <= 256:
                return 8, False, 4
        return min(128, max(8 if light and waiting else 16, (16 << 10) // apart)), False, 1

    def _members(self, variants: Sequence[Variant], ports: Sequence[Port]) -> list[tables.Member]:
        members, state, params = [], 0, 0
        finished = any(port.field is None for port in ports)
        for variant, made in zip(variants, self._kernels, strict=True):
            result = (
                self._reserve(self._capacity * made.result.itemsize)
                if made.result is not None
                else 0
            )
            finish = made.addresses["finish"] if finished else 0
            members.append(
                tables.Member(
                    made.addresses["sweep"],
                    made.addresses.get("merge", 0),
                    finish,
                    state,
                    params,
                    result,
                )
            )
            state += self._capacity * sum(field.itemsize for field in made.fields)
            params += 8 * len(variant.params)
        return members

    def _move(self, operand: int, when: int, **fields: int) -> tables.Move:
        strides = self._table(
            [loop.dim.strides[operand] for loop in self.plan.kept + self.plan.reduced]
        )
        start = tables.Move(when, operand, self.plan.offsets[operand], strides, -1, 0, 0, 0, 0)
        return start._replace(**fields)

    def _index(self) -> tables.Move:
        self._slots[INDEX] = tables.Slot(*self._strides(-1))
        return self._move(-1, BEFORE_BLOCK, slot=INDEX)

    def _lane_indices(self, dtype: Any) -> int:
        _, row, lane = self._strides(-1)
        lanes = np.arange(self.plan.width)
        rows, lanes = divmod(lanes, self._pitch)
        return self._table((rows * row + lanes * lane).astype(dtype).view(np.int64))

    def _flow(self, operand: int, flow: Flow, flows: Sequence[Flow]) -> tables.Move:
        plan, size = self.plan, flow.seen_as.itemsize
        outward = flow.slot == tables.OUTPUT
        when = AFTER_BLOCK if outward else BEFORE_BLOCK
        strides = self._strides(operand)
        if plan.direct[operand]:
            self._slots[flow.slot] = tables.Slot(
                strides[ITEM], strides[ROW], size, *self._ahead(operand, flow)
            )
            return self._move(operand, when, slot=flow.slot)

        # What is broadcast along a side is staged once, not once per element.
        limits = [_NO_LIMIT] * 3
        if plan.wrap == 1 and not outward and sum(other.slot == flow.slot for other in flows) == 1:
            limits = [
                _NO_LIMIT if stride else once
                for stride, once in zip(strides, (1, 1, LANES), strict=True)
            ]
        items, rows, lanes = (
            min(loop.chunk, limit) for loop, limit in zip(plan.block, limits, strict=True)
        )
        pitch = lanes * size if plan.wrap > 1 else round_up(lanes, LANES) * size
        if plan.wrap == 1 and rows > 1 and pitch % 256 == 0:
            pitch += 64  # rows a power of two apart would share cache sets
        buffer = [rows * pitch, pitch, size]
        if flow.slot not in self._buffers:
            margin = round_up(plan.width * size, 64) if plan.wrap > 1 else 0  # for a ragged row
            self._buffers[flow.slot] = self._reserve(margin + items * buffer[ITEM]) + margin
            seen = [
                stride if limit == _NO_LIMIT else 0
                for stride, limit in zip(buffer, limits, strict=True)
            ]
            self._slots[flow.slot] = tables.Slot(
                seen[ITEM], seen[ROW], seen[LANE], *self._ahead(operand, flow)
            )
        ends = [(strides, flow.dtype), (buffer, flow.seen_as)]
        source, target = ends[::-1] if outward else ends
        sides = self._sides([items, rows, lanes], limits, source, target)
        return self._move(
            operand,
            when,
            slot=flow.slot,
            mover=mover(source[1], target[1], flow.mode),
            buffer=self._buffers[flow.slot],
            sides=sides,
        )

    def _ahead(self, operand: int, flow: Flow) -> tuple[int, int, int, int, int]:
        """Say what to prefetch while sweeping: distance, then item, group, row and lane strides."""
        plan, size = self.plan, flow.dtype.itemsize
        item, row, lane = strides = self._strides(operand)
        chunks = [loop.chunk for loop in plan.block]
        direct = plan.direct[operand]
        # The stride that the block would have if it were one run of memory.
        step = min(
            (abs(s) for s, n in zip(strides, chunks, strict=True) if s and n > 1), default=size
        )
        plane = abs(row) * (chunks[ROW] - 1) + abs(lane) * (chunks[LANE] - 1) + step
        dense = min(row, lane) >= 0 and plane == step * chunks[ROW] * chunks[LANE]
        depth = max(1, min(self._depth, chunks[ROW] // plan.wrap))
        if plan.width > LANES and chunks[ROW] > LANES:
            depth = min(depth, *(made.depth for made in self._kernels))
        group = depth * plan.wrap * chunks[LANE] * step
        if direct:
            distance = _FAR if plan.width == LANES or chunks[ROW] == 1 else max(_FAR, group)
            if not dense or group > 32 << 10 or self._spaced or self._abreast > 1:
                return _NEAR, item, row, row * plan.wrap, lane
        else:
            loops = plan.reduced or plan.kept
            distance = loops[0].dim.strides[operand] * loops[0].chunk if loops else 0
            if not dense:
                return distance, item, row, row * plan.wrap, lane
        return distance, item, chunks[LANE] * step, LANES * step, depth * step

    def _port(self, operand: int, port: Port, members: Sequence[tables.Member]) -> tables.Move:
        made, member = self._kernels[port.member], members[port.member]
        if port.field is None:
            assert made.result is not None
            dtype, buffer = made.result, member.result
        else:
            dtype = made.fields[port.field]
            buffer = member.state + self._capacity * sum(
                f.itemsize for f in made.fields[: port.field]
            )
        ends = [
            (self._strides(operand), port.dtype),
            ([self._pitch * dtype.itemsize, 0, dtype.itemsize], dtype),
        ]
        source, target = ends if port.when == BEFORE_TILE else ends[::-1]
        items, _, lanes = (loop.chunk for loop in self.plan.block)
        sides = self._sides([items, 0, lanes], [_NO_LIMIT] * 3, source, target)
        return self._move(
            operand,
            port.when,
            mover=mover(source[1], target[1]),
            buffer=buffer,
            in_state=port.field is not None,
            sides=sides,
        )

    def _sides(
        self,
        counts: list[int],
        limits: list[int],
        source: tuple[list[int], DType],
        target: tuple[list[int], DType],
    ) -> int:
        """Order a mover's loops so that it writes whole vectors. A count of 0 leaves a side out."""
        found = [
            (counts[side], tables.Side(side, 1, limits[side], source[0][side], target[0][side]))
            for side in (LANE, ROW, ITEM)
            if counts[side]
        ]
        count, lane = found[0]
        whole = self.plan.block[LANE].trips == 1 and lane.limit == found[1][1].limit == _NO_LIMIT
        if whole and found[1][1][3:] == (count * lane.source, count * lane.target):
            found[:2] = [(count * found[1][0], lane._replace(side=found[1][1].side, times=count))]
        found.sort(
            key=lambda pair: (
                pair[0] < LANES or pair[1].target != target[1].itemsize,
                -min(pair[0], LANES),
                abs(pair[1].target),
            )
        )
        rest = sorted(
            (side for _, side in found[1:]),
            key=lambda side: side.source != source[1].itemsize or counts[side.side] == 1,
        )
        nothing = tables.Side(OUTSIDE, 1, 1, 0, 0)
        return self._table([found[0][1], *rest, nothing, nothing][:3])


build: Callable[..., Job] = functools.lru_cache(maxsize=256)(Job)
