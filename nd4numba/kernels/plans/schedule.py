"""The plan: an access pattern, the size of a block, and the loops over blocks.

A block is ``batch x reduce x inner``, where ``batch`` and ``inner`` are kept axes. :func:`plan`
fixes the order in which each slice meets its elements, and so every bit, from the layout alone.
:func:`widened` and :func:`narrowed` then fit the kept axes' chunks to the number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nd4numba.shape import Dim, Shape, ceil_div, round_up, slice_length

from ..loops.loaders import Spaced, Streams
from ..records import BATCH, INNER, LANES, OUTER, REDUCE, STREAMS
from . import access
from .access import AccessPattern
from .work import Work

_PARTIAL_BYTES = 2 << 20  # half of what promise 1 allows; the workers' scratch gets the rest
_L1_BYTES = 16 << 10
_L2_BYTES = 64 << 10
_TASK_BYTES = 128 << 10
_MOST_TASKS = 256
_ENOUGH_TASKS = 64
_TASKS_EACH = 4  # for a thread, so that a slow one can be helped
_WIDEST_TILE = 256 << 10

# A core fetches memory fastest along 4 to 8 long runs at once: up to half again as fast as along
# one, and twice as fast as along 16.
_RUNS = 8
_LONG_RUN = 32 << 10
_DEEPEST = 128
TURN_BYTES = 256  # that a copy reads from one run before it turns to the next


class Loop(NamedTuple):
    dim: Dim
    chunk: int
    dimension: int  # of the block, that it advances; or OUTER

    @property
    def trips(self) -> int:
        return max(1, ceil_div(self.dim.extent, self.chunk))


class Plan(NamedTuple):
    work: Work
    pattern: AccessPattern
    offsets: Shape  # of each operand's first block, from its lowest address
    direct: tuple[bool, ...]  # for each streamed operand: used where it lies, with no staging
    block: tuple[Loop, ...]  # by BATCH, REDUCE and INNER
    outer_kept: list[Dim]
    outer_reduced: list[Dim]
    partials: int = 1  # tasks that share the blocks of one tile
    depth: int = _DEEPEST  # the most rows that are reduced in registers at a time
    spaced: bool = False  # those rows lie far apart in the block
    banks: int = 1  # the records of each group, where labels are scattered

    def _loops(self, inside: Iterable[Loop], outside: Iterable[Dim], sort: bool) -> list[Loop]:
        work = self.work
        loops = [o for o in inside if o.trips > 1 or (work.any_length and o.dim.has_first_axis)]
        loops += [Loop(dim, 1, OUTER) for dim in outside]
        return sorted(loops, key=lambda o: o.dim.distance(work.lead) * o.chunk) if sort else loops

    def kept_loops(self) -> list[Loop]:
        """Innermost first. Their positions choose a tile."""
        groups = [Loop(self.work.group_dim(), 1, OUTER)] if self.work.groups else []
        return groups + self._loops((self.block[INNER], self.block[BATCH]), self.outer_kept, True)

    def reduced_loops(self) -> list[Loop]:
        """Innermost first. Their positions choose a block within a tile."""
        if self.work.ragged:
            return [self.block[REDUCE]]
        return self._loops([self.block[REDUCE]], self.outer_reduced, not self.work.keeps_order)

    @property
    def tiles(self) -> int:
        return math.prod(loop.trips for loop in self.kept_loops())

    @property
    def blocks_per_tile(self) -> int:
        return math.prod(loop.trips for loop in self.reduced_loops())

    @property
    def block_elements(self) -> int:
        return math.prod(min(loop.chunk, loop.dim.extent) for loop in self.block)

    @property
    def width(self) -> int:
        """Lanes of accumulators for each batch entry."""
        return round_up(self.pattern.split * self.block[INNER].chunk, LANES)

    @property
    def pitch(self) -> int:
        """The same, once split accumulators have been combined."""
        return self.width if self.pattern.split == 1 else self.block[INNER].chunk

    @property
    def capacity(self) -> int:
        """Lanes of accumulators in all, with room for a ``combine`` to overrun."""
        return self.block[BATCH].chunk * self.width + 2 * LANES

    @property
    def has_narrow_batch(self) -> bool:
        """Whether a few slices lie side by side, and each lane is a segment of all of them."""
        batch, reduce, inner = (loop.dim.distance(self.work.lead) for loop in self.block)
        is_narrow = 1 < self.block[BATCH].dim.extent < LANES and batch < reduce < inner
        has_segments = self.block[INNER].dim.extent > 1 and not self.work.groups
        return is_narrow and has_segments and self.work.fetches_in_order

    @property
    def access(self) -> str:
        words = f"{self.pattern.loader.__name__}, {self.pattern.split} accumulator(s) a slice"
        return words + ", interleaved" * self.pattern.interleaved

    def strides(self, operand: int) -> list[int]:
        """Along the block's three dimensions."""
        return [loop.dim.strides[operand] for loop in self.block]

    def with_chunk(self, dimension: int, most: int) -> Plan:
        block = list(self.block)
        chunk = _even_chunk(block[dimension].dim.extent, most, dimension, 1)
        block[dimension] = block[dimension]._replace(chunk=chunk)
        return self._replace(block=tuple(block))

    def __str__(self) -> str:
        work = self.work
        loops = [*self.block, *(Loop(d, 1, OUTER) for d in self.outer_kept + self.outer_reduced)]
        lines = [f"{work.shape} over axes {work.axes}, as batch x reduce x inner x outer"]
        lines += [f"kernel   {kernel.specialization.name}" for kernel in work.kernels]
        lines += [
            f"view     {operand.dtype} {tuple(o.dim.extent for o in loops)}, strides "
            f"{tuple(o.dim.strides[index] for o in loops)}, {'direct' if direct else 'staged'}"
            for index, (operand, direct) in enumerate(zip(work.streamed, self.direct, strict=True))
        ]
        lines += [
            f"access   {self.access}",
            f"block    {tuple(loop.chunk for loop in self.block)}, {self.depth} rows at a time",
            f"tiles    {self.tiles} of {self.blocks_per_tile} block(s), in {self.partials} part(s)",
        ]
        return "\n".join(lines)


def plan(work: Work) -> Plan:
    """Choose the traversal. It never depends on the number of threads."""
    flip = not (work.indexed or work.keeps_order)  # so that the first of a tie is seen first
    offsets, kept, reduced = work.fused(work.lead, flip, sort=not work.keeps_order)
    unit, length = Dim(1, (0,) * len(work.operands)), math.prod(dim.extent for dim in reduced)
    pattern = access.choose(work, kept, reduced, unit)
    direct = tuple(pattern.is_direct(work, index) for index in range(len(work.streamed)))

    kept = [dim for dim in kept if dim is not pattern.inner]
    reduced = [dim for dim in reduced if dim is not pattern.reduce]
    if pattern.interleaved:
        run, starts = access.as_streams(pattern.inner)
        pattern, kept = pattern._replace(inner=starts), [run, *kept] if run.extent > 1 else kept
    elif pattern.transposes and work.memory_bound and not kept and pattern.inner.extent >= 1024:
        run, starts = access.as_streams(pattern.inner)
        pattern, kept = pattern._replace(inner=run), [starts]
    block = _cut(work, kept.pop(0) if kept else unit, pattern, direct, length)
    made = Plan(work, pattern, offsets, direct, block, kept, reduced)
    return _with_reading_order(made._replace(partials=_partials(made)))


def widened(plan: Plan, threads: int) -> Plan:
    """Join tiles that lie side by side, for longer runs of memory, while the threads stay fed."""
    work, inner = plan.work, plan.block[INNER]
    alone = len(work.kernels) == 1 and all(plan.direct)
    if work.is_scan and work.large and alone and inner.trips > 1:
        # Its results are written as they are read, and both go fastest in long runs.
        others, size = plan.tiles // inner.trips, inner.dim.extent * work.accumulator_size
        pieces = max(ceil_div(2 * threads, others), ceil_div(size, _WIDEST_TILE))
        chunk = max(inner.chunk, ceil_div(inner.dim.extent, pieces))
        return plan.with_chunk(INNER, chunk)._replace(depth=_RUNS)
    if not (work.memory_bound and alone and plan.partials > 1 < inner.trips):
        return plan
    others = plan.tiles // inner.trips * plan.partials
    size = plan.block[BATCH].chunk * inner.dim.extent * work.accumulator_size
    pieces = max(ceil_div(_TASKS_EACH * threads, others), ceil_div(size, _WIDEST_TILE))
    if pieces >= inner.trips:
        return plan
    return plan.with_chunk(INNER, ceil_div(inner.dim.extent, pieces))


def narrowed(plan: Plan) -> Plan | None:
    """Tiles half as large, if there can be: twice the tasks, and half the scratch for each."""
    batch, _, inner = (loop.chunk for loop in plan.block)
    if batch > 1:
        narrow = plan.with_chunk(BATCH, ceil_div(batch, 2))
        return narrow if narrow.block[BATCH].chunk < batch else None
    if plan.pattern.split > 1 or inner < 2 * LANES:
        return None
    narrow = plan.with_chunk(INNER, inner // 2)
    return narrow if narrow.block[INNER].chunk < inner else None


def wanted_tasks(work: Work) -> int:
    each = 2 * _TASK_BYTES if work.light else _TASK_BYTES
    most = min(_MOST_TASKS, max(1, work.input_bytes // each))
    return 1 if work.any_length else 1 << (most.bit_length() - 1)  # shares out evenly most often


def _partial_budget(work: Work) -> int:
    return max(min(work.input_bytes // 16, _PARTIAL_BYTES), work.input_bytes // 100)


def _cut(
    work: Work, batch: Dim, pattern: AccessPattern, direct: Sequence[bool], length: int
) -> tuple[Loop, ...]:
    """Size the block so that buffers and accumulators stay in cache and tasks are many."""
    reduce, inner, split, lead = pattern.reduce, pattern.inner, pattern.split, work.lead
    dims, elements = (batch, reduce, inner), math.prod(work.shape)
    across = split == 1 and length > 1 and inner.distance(lead) <= reduce.distance(lead)
    cache = _L2_BYTES if across else _L1_BYTES
    if split == 1 and not across and not work.keeps_order:
        # A transposed block shares the first cache with its source, accumulators and results.
        # Memory is fetched only while a microkernel runs, so smaller blocks keep it busier.
        # But a slice of many blocks reads a short run of memory in each, and is best left wide.
        cache //= 1 if length > 2 * reduce.extent else 4 if work.large else 2
    elif pattern.interleaved and work.memory_bound:
        cache //= 4
    # An element-wise op's scalar is staged once for a long row, and takes no room.
    once = work.elementwise and inner.extent >= 256
    pairs = zip(direct, inner.strides, strict=False)
    tasks = wanted_tasks(work)
    room = min(1 << 16, elements // tasks) * 9 // 8  # rounding must not add a task
    if any(not (plain or (once and not step)) for plain, step in pairs):
        room = min(room, cache // max(operand.seen_as.itemsize for operand in work.streamed))
    elif len(work.kernels) > 1:
        room = min(room, _L2_BYTES // work.streamed[lead].dtype.itemsize)
    room = min(room, (1 << 24) // work.cost)  # Ctrl-C is seen only between blocks

    size = max(1, work.accumulator_size)
    most_lanes = room if once and not work.indexed else _L1_BYTES // size
    if across and length > LANES:
        # Long runs of a row keep memory streaming, but each task stores accumulators that wide.
        enough = min(tasks, _ENOUGH_TASKS)
        spare = elements // length // enough
        shared = 0 if work.in_c_order else _partial_budget(work) // (enough * size)
        most_lanes = min(4096, _L2_BYTES // size, max(256, spare, shared))
    most_lanes = max(LANES, most_lanes)

    # A dimension along which some operand is contiguous gets whole cache lines, whatever leads.
    def floor(dimension: int) -> int:
        steps = zip(work.streamed, dims[dimension].strides, strict=False)
        dense = any(abs(stride) == operand.dtype.itemsize for operand, stride in steps)
        return min(max(1, dims[dimension].extent), LANES if dense or dimension != BATCH else 1)

    # Lanes that are read across are best few. But in place, none may be scanned twice.
    can_overlap = work.keeps_order and not across and work.streamed[-1].copy is None
    chunks = [floor(dimension) for dimension in (BATCH, REDUCE, INNER)]
    if split > 1:
        chunks[INNER] = inner.extent
    elif pattern.transposes and work.memory_bound:
        chunks[BATCH] = min(batch.extent, STREAMS)  # runs of memory that take turns
    for dimension in [*sorted((INNER, REDUCE), key=lambda d: dims[d].distance(lead)), BATCH]:
        most = room // (math.prod(chunks) // chunks[dimension])
        if dimension == INNER:
            most = min(most, most_lanes // chunks[BATCH])
        elif dimension == BATCH:
            most = min(most, most_lanes // round_up(split * chunks[INNER], LANES))
        if dimension != INNER or split == 1:
            most = max(most, chunks[dimension])
            chunks[dimension] = _even_chunk(
                dims[dimension].extent, most, dimension, split, can_overlap
            )
    return tuple(map(Loop, dims, chunks, (BATCH, REDUCE, INNER)))


def _even_chunk(
    extent: int, most: int, dimension: int, split: int, can_overlap: bool = False
) -> int:
    if extent <= most:
        return max(1, extent)
    multiple = LANES * split if most >= 4 * LANES * split else LANES
    if dimension == BATCH or (dimension == REDUCE and split == 1):
        multiple = 1 if dimension == BATCH else 8
    pieces = ceil_div(extent, most)
    pieces += dimension == BATCH and pieces % 2  # an odd number never shares out evenly
    chunk = round_up(ceil_div(extent, pieces), multiple)
    is_apart = dimension == INNER and not can_overlap
    return without_overlap(extent, chunk) if is_apart else min(chunk, extent)


def without_overlap(extent: int, chunk: int) -> int:
    """A last piece narrower than a vector would overlap its neighbour, and repeat its work."""
    while 0 < extent % chunk < LANES and chunk < extent:
        chunk += LANES
    return min(chunk, extent)


def _partials(plan: Plan) -> int:
    work, tiles = plan.work, plan.tiles
    tasks = wanted_tasks(work)
    busy = tiles  # with groups, only the large ones count
    if work.ragged and work.groups:
        large = ceil_div(slice_length(work.shape, work.axes), max(1, work.ragged.length))
        busy = max(1, min(tiles, tiles // work.groups * large))
    if work.in_c_order or busy >= min(tasks, _ENOUGH_TASKS):
        return 1
    size = plan.capacity * max(1, work.accumulator_size)
    affordable = max(2 if tiles == 1 else 1, _partial_budget(work) // (tiles * size))
    partials = max(1, min(ceil_div(tasks, busy), affordable, plan.blocks_per_tile))
    return partials - partials % 2 if partials > 2 else partials


def _with_reading_order(plan: Plan) -> Plan:
    """Many rows at a time save combining, but far-apart rows overwhelm the cache."""
    work, pattern, reduce = plan.work, plan.pattern, plan.block[REDUCE]
    if pattern.interleaved or pattern.gathers:
        return plan
    if work.elementwise:
        long = plan.block[INNER].chunk * work.widest >= 2 * _LONG_RUN
        depth = 2 * TURN_BYTES // (LANES * work.widest)
        return plan._replace(depth=depth, spaced=long and work.large)

    steps = zip(reduce.dim.strides, plan.direct, strict=False)
    apart = max([1, *(abs(stride) * pattern.split for stride, direct in steps if direct)])
    rows = reduce.chunk // pattern.split
    if work.memory_bound and all(plan.direct) and (work.widest >= 4 or apart > 256):
        is_long = rows * apart >= _LONG_RUN and (work.light or reduce.dim.extent > 2 * _RUNS)
        if is_long and not work.keeps_order:
            if pattern.split == LANES == plan.width and not work.indexed:
                return plan._replace(pattern=pattern._replace(loader=Streams))  # in quarters
            if all(Spaced in kernel.loaders() for kernel in work.kernels):
                plan = plan._replace(pattern=pattern._replace(loader=Spaced))
            return plan._replace(depth=_RUNS if work.light else Spaced.most_rows, spaced=True)
        if work.light and plan.width > LANES and rows > _RUNS:
            return plan._replace(depth=4)  # a small plane is one run, best read nearly in order

    if work.large or work.in_c_order:
        most = _RUNS if work.light else 2 * _RUNS
    elif work.light:
        # Rows a power of two apart share cache sets, which hurts more than a cheap combine.
        most = min(64, _RUNS * 4096 // math.gcd(apart, 4096))
    else:
        most = 64
    return plan._replace(depth=min(_DEEPEST, max(most, _L1_BYTES // apart)))
