"""A plan written as the records that the tile loop reads, with a worker's scratch laid out."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nd4numba.shape import ceil_div, round_up

from .. import ragged
from ..compiler import llvm
from ..loops.copying import Copy, copy_kernel
from ..loops.microkernels import Kernel
from ..records import (
    AFTER_BLOCK,
    AFTER_TILE,
    BATCH,
    BEFORE_TILE,
    INDEX,
    INNER,
    KERNEL,
    LANES,
    MOST_LOOPS,
    NO_LIMIT,
    OPERAND,
    OUTER,
    PLAN,
    REDUCE,
    ROWS,
)
from ..simd.vector import DType
from .prefetch import prefetch
from .schedule import TURN_BYTES, Plan
from .work import Operand

_LINE = 64
_ELEMENTS_PER_LAUNCH = 1 << 24  # for each worker: a few tenths of a second at the worst


class _End(NamedTuple):
    """Of a copy."""

    strides: list[int]  # along the block's dimensions
    dtype: DType


class CopyLoop(NamedTuple):
    """See ``records.COPY_LOOP``."""

    dimension: int
    times: int
    limit: int
    source: int
    target: int
    turn: int = NO_LIMIT


class Tables:
    def __init__(self, plan: Plan) -> None:
        self.plan, work = plan, plan.work
        self.header = np.zeros(1, PLAN)
        self.accumulator_bytes = round_up(plan.capacity * work.accumulator_size, _LINE)
        self.tasks = plan.tiles * plan.partials
        # Tasks that share a tile each keep their accumulators; otherwise a worker reuses its own.
        self.partial_bytes = self.tasks * self.accumulator_bytes if plan.partials > 1 else 0
        self.scratch_bytes = 0 if plan.partials > 1 else self.accumulator_bytes
        self._held: list[Any] = []  # arrays of which the records have only the addresses
        self._buffers: dict[int, int] = {}  # by slot
        self._loops = plan.kept_loops() + plan.reduced_loops()

        self.kernels = self._kernels()
        given = work.operands[: None if work.indexed else -1]
        self.operands = np.zeros(len(given), OPERAND)
        for record, (index, operand) in zip(
            self.operands, sorted(enumerate(given), key=lambda pair: pair[1].stage), strict=True
        ):
            self._describe_operand(record, index, operand)
        self._describe_plan(self.header[0], [operand.stage for operand in given])

    def workspace_bytes(self, workers: int) -> int:
        return int(self.header[0]["scratch_start"]) + workers * self.scratch_bytes

    def list_tiles(self, numbers: Any) -> None:
        """Leave out all of the others."""
        self._held.append(numbers)
        self.header[["listed", "listed_count"]] = numbers.ctypes.data, len(numbers)
        self.tasks = len(numbers) * self.plan.partials

    def _reserve(self, size: int) -> int:
        start = self.scratch_bytes
        self.scratch_bytes += round_up(size, _LINE)
        return start

    def _kernels(self) -> Any:
        plan, work = self.plan, self.plan.work
        finalized = work.maps or any(one.slot is None and not one.field for one in work.operands)
        records, accumulators, params = [], 0, 0
        for kernel in work.kernels:
            process = self._process(kernel)
            combine = kernel.addresses.get("combine", 0)
            finalize = kernel.addresses["finalize"] if finalized else 0
            size = 0 if kernel.result is None else kernel.result.itemsize
            result = self._reserve(plan.capacity * size)
            second = kernel.addresses.get("map", 0)
            records.append((process, combine, finalize, second, accumulators, params, result))
            accumulators += plan.capacity * kernel.accumulator_size
            params += 8 * len(kernel.specialization.params)
        return np.array(records, KERNEL)

    def _process(self, kernel: Kernel) -> int:
        return kernel.process(self.plan.pattern.loader)

    def _describe_plan(self, record: Any, stages: list[int]) -> None:
        plan, work = self.plan, self.plan.work
        for index, (dim, chunk, dimension) in enumerate(self._loops):
            growth = dim.extent // work.shape[0] if work.any_length and dim.has_first_axis else 0
            record["loops"][index] = (0 if growth else dim.extent, growth, chunk, dimension)
        block = [min(loop.chunk, loop.dim.extent) for loop in plan.block]
        effort = max(256, plan.block_elements) * work.cost * len(work.kernels)
        effort *= 4 if work.compute_bound or work.elementwise else 1
        effort *= 16 if work.kernels[0].specialization.guarded else 1  # a user's loop
        first, *others = (kernel.specialization for kernel in work.kernels)
        is_alone = plan.partials > 1 and not (others or first.counted)
        short_circuits = is_alone and getattr(first.arithmetic, "short_circuits", False)
        flags = plan.tiles * short_circuits
        fields = {
            "kept_loops": len(plan.kept_loops()),
            "all_loops": len(self._loops),
            "partials": plan.partials,
            "split": plan.pattern.split,
            "interleaved": plan.pattern.interleaved,
            "width": plan.width,
            "pitch": plan.pitch,
            "capacity": plan.capacity,
            "depth": plan.depth,
            "spaced": plan.spaced,
            "banks": plan.banks,
            "carried": BEFORE_TILE in stages,
            "maps": work.maps,
            "short_circuits": short_circuits,
            "lane_indices": self._lane_indices() if work.indexed else 0,
            "groups": work.groups,
            "enter": llvm.address_of(ragged.enter_group, ragged.ENTER) if work.groups else 0,
            "blocks_per_launch": max(1, _ELEMENTS_PER_LAUNCH // effort),
            "accumulator_bytes": self.accumulator_bytes,
            "flags_start": self.partial_bytes,
            "flag_count": flags,
            "scratch_start": self.partial_bytes + round_up(flags, _LINE),
            "scratch_bytes": self.scratch_bytes,
            "block": block,
            "stages": [sum(other < stage for other in stages) for stage in range(AFTER_TILE + 2)],
        }
        for name, value in fields.items():
            record[name] = value

    def _lane_indices(self) -> int:
        plan = self.plan
        _, reduce, inner = plan.strides(-1)
        rows, lanes = divmod(np.arange(plan.width), plan.pitch)
        if plan.pattern.interleaved:
            rows, lanes = lanes, rows
        self._held.append(
            (rows * reduce + lanes * inner).astype("i8" if plan.work.in_c_order else "f8")
        )
        return int(self._held[-1].ctypes.data)

    def _describe_operand(self, record: Any, index: int, operand: Operand) -> None:
        plan = self.plan
        record["stage"], record["itemsize"] = operand.stage, operand.dtype.itemsize
        record["array"], record["offset"] = index, plan.offsets[index] + operand.offset
        record["strides"][: len(self._loops)] = [loop.dim.strides[index] for loop in self._loops]
        if operand.slot is None:
            self._describe_result(record, index, operand)
            return
        record["slot"], strides = operand.slot, plan.strides(index)
        if operand.slot == INDEX:
            record["array"], self.header[0]["slots"][INDEX] = -1, (*strides, 0, 0, 0, 0, 0)
            return
        if not plan.direct[index]:
            strides = self._describe_staging(record, index, operand, operand.slot)
            if plan.work.ragged:
                self._describe_rows(record, index, operand, strides[REDUCE])
        elif not (plan.pattern.interleaved or plan.pattern.gathers):
            strides[INNER] = operand.seen_as.itemsize
        self.header[0]["slots"][operand.slot] = (*strides, *prefetch(plan, index))

    def _describe_staging(self, record: Any, index: int, operand: Operand, slot: int) -> list[int]:
        """Give an operand a buffer, and return the strides that a microkernel finds there."""
        plan, size, strides = self.plan, operand.seen_as.itemsize, self.plan.strides(index)
        split, outward = plan.pattern.split, operand.stage == AFTER_BLOCK
        alone = sum(other.slot == slot for other in plan.work.streamed) == 1
        # What is broadcast along a dimension is staged once, not once per element.
        limits = self._limits([alone and not outward and not stride for stride in strides])
        counts = [min(loop.chunk, limit) for loop, limit in zip(plan.block, limits, strict=True)]
        buffer = self._buffer_strides(counts, size)
        if slot not in self._buffers:
            margin = round_up(plan.width * size, _LINE) if split > 1 else 0  # for a tail
            span = max(counts[dimension] * buffer[dimension] for dimension in (BATCH, REDUCE))
            self._buffers[slot] = self._reserve(margin + span) + margin
        record["buffer"] = self._buffers[slot]
        ends = [_End(strides, operand.dtype), _End(buffer, operand.seen_as)]
        source, target = ends[::-1] if outward else ends
        record["copy"] = copy_kernel(source.dtype, target.dtype, operand.copy or Copy.CAST)
        record["copy_loops"] = self._copy_loops(counts, limits, source, target)
        return [stride * (limit == NO_LIMIT) for stride, limit in zip(buffer, limits, strict=True)]

    def _limits(self, is_broadcast: list[bool]) -> list[int]:
        """How much of a block is staged along each dimension."""
        once = (1, NO_LIMIT if self.plan.work.ragged else 1, LANES)
        pairs = zip(once, is_broadcast, strict=True)
        return [n if flag and self.plan.pattern.split == 1 else NO_LIMIT for n, flag in pairs]

    def _describe_rows(self, record: Any, index: int, operand: Operand, step: int) -> None:
        """Hand an operand's copies to one of the functions in ``ragged.py``."""
        work, loop, rows = self.plan.work, len(self.plan.kept_loops()), np.zeros(1, ROWS)
        dims, (first, end) = work.row_dims, operand.rows or (0, 0)
        fields = record["copy"], operand.slot, loop, step, operand.stage == AFTER_BLOCK, first, end
        extents, strides = [dim.extent for dim in dims], [dim.strides[index] for dim in dims]
        padding = MOST_LOOPS - len(dims)
        rows[0] = (*fields, len(dims), extents + [1] * padding, strides + [0] * padding)
        if dims and not work.groups:  # it has fewer rows than the job
            record["offset"] -= (extents[0] - (end - first)) * max(0, -strides[0])
        copy = ragged.gather_rows if work.groups else ragged.clip_rows
        record["copy"], record["rows"] = llvm.address_of(copy, ragged.COPY), rows.ctypes.data
        record["strides"][loop] = 0
        self._held.append(rows)

    def _buffer_strides(self, counts: list[int], size: int) -> list[int]:
        (_, rows, lanes), interleaved = counts, self.plan.pattern.interleaved
        if self.plan.pattern.split > 1 and not interleaved:
            return [rows * lanes * size, lanes * size, size]
        runs, length = (lanes, rows) if interleaved else (rows, lanes)
        pitch = round_up(length, LANES) * size
        if runs > 1 and pitch % 256 == 0:
            pitch += _LINE  # runs a power of two apart would share cache sets
        if self.plan.has_narrow_batch:
            return [pitch, counts[BATCH] * pitch, size]  # in the order of memory
        return [runs * pitch, *((size, pitch) if interleaved else (pitch, size))]

    def _describe_result(self, record: Any, index: int, operand: Operand) -> None:
        """An operand with one element for each slice."""
        plan, kernel_record = self.plan, self.kernels[operand.kernel]
        kernel = plan.work.kernels[operand.kernel]
        if operand.field is None:
            assert kernel.result is not None
            dtype, record["buffer"] = kernel.result, kernel_record["result"]
        else:
            before = list(kernel.fields.values())[: list(kernel.fields).index(operand.field)]
            dtype, record["in_accumulators"] = kernel.fields[operand.field], True
            record["buffer"] = kernel_record["accumulators"] + plan.capacity * sum(
                f.itemsize for f in before
            )
        ends = [
            _End(plan.strides(index), operand.dtype),
            _End([plan.pitch * dtype.itemsize, 0, dtype.itemsize], dtype),
        ]
        source, target = ends if operand.stage == BEFORE_TILE else ends[::-1]
        counts = [plan.block[BATCH].chunk, 0, plan.block[INNER].chunk]
        record["copy"] = copy_kernel(source.dtype, target.dtype, Copy.CAST)
        record["copy_loops"] = self._copy_loops(counts, [NO_LIMIT] * 3, source, target)

    def _copy_loops(
        self, counts: list[int], limits: list[int], source: _End, target: _End
    ) -> list[tuple[int, ...]]:
        """Order a copy's loops so that it writes whole vectors. A count of 0 leaves one out."""
        plan = self.plan
        loops = [
            (counts[d], CopyLoop(d, 1, limits[d], source.strides[d], target.strides[d]))
            for d in (INNER, REDUCE, BATCH)
            if counts[d]
        ]
        if plan.has_narrow_batch and counts[REDUCE]:
            loops.reverse()
        (count, inner), (next_count, after) = loops[:2]
        is_whole = plan.block[inner.dimension] not in self._loops
        is_next = (after.source, after.target) == (count * inner.source, count * inner.target)
        if is_whole and is_next and inner.limit == after.limit == NO_LIMIT:
            fused = inner._replace(dimension=after.dimension, times=count)
            loops[:2] = [(count * next_count, fused)]
        loops.sort(
            key=lambda pair: (
                pair[0] < LANES or abs(pair[1].target) != target.dtype.itemsize,
                -min(pair[0], LANES),
                abs(pair[1].target),
            )
        )
        first = loops[0][1]
        if plan.pattern.interleaved and first.dimension == REDUCE and first.source:
            # The four streams are read together.
            first = first._replace(turn=round_up(ceil_div(TURN_BYTES, abs(first.source)), LANES))
        rest = sorted(
            (loop for _, loop in loops[1:]),
            key=lambda loop: (
                abs(loop.source) != source.dtype.itemsize or counts[loop.dimension] == 1
            ),
        )
        nothing = CopyLoop(OUTER, 1, 1, 0, 0)
        return [tuple(loop) for loop in (first, *rest, nothing, nothing)[:3]]


def odd_lines(size: int) -> int:
    """Pieces of memory an odd number of cache lines apart keep out of each other's cache sets."""
    return _LINE * (ceil_div(size, _LINE) | 1)


class RowTables(Tables):
    """For kernels that read each slice of a block as one run of neighbouring elements."""

    def _lane_indices(self) -> int:
        return 0

    def _limits(self, is_broadcast: list[bool]) -> list[int]:
        return [1 if is_broadcast[BATCH] else NO_LIMIT, NO_LIMIT, 1]

    def _buffer_strides(self, counts: list[int], size: int) -> list[int]:
        """Kernels may read and write a little way past each run."""
        return [odd_lines((round_up(counts[REDUCE], LANES) + 2 * LANES) * size), size, 0]
