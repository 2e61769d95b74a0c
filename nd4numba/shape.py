"""Axes, output shapes and the traversal plan. Internal; imports no Numba.

A plan cuts an array into *blocks* of ``items x rows x lanes``. Rows run along a reduced axis;
items and lanes run along kept ones. Kernels do arithmetic on ``LANES`` neighbouring lanes at a
time, so every layout is brought to that one form:

* a kept axis is innermost: it is the lanes, as it lies;
* the reduced axis is innermost, or the kept axis is narrow: ``wrap`` consecutive rows are laid
  side by side to fill whole vectors, and their partial results are merged at the end;
* or, if there are many such slices, they are *dealt* into four runs, and each quarter of a vector
  reads its own run. That leaves less to merge, and memory is faster in several places at once;
* the reduced axis is short: the block is transposed, so that lanes are outputs.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.exceptions import AxisError

Shape = tuple[int, ...]

LANES = 16
QUARTER = LANES // 4
ITEM, ROW, LANE, OUTSIDE = range(4)

# Promise: extra memory is at most the larger of 4 MiB and 2% of the input. Half of that goes to
# partial results here, and most of the rest to the workers' buffers.
_PARTIAL_BYTES = 2 << 20
BEYOND_CACHE = 16 << 20
_L1_BYTES = 16 << 10
_L2_BYTES = 64 << 10
_TASK_BYTES = 128 << 10
_MOST_TASKS = 256
_ENOUGH_TASKS = 64
_TASKS_EACH = 4  # for a thread, so that a slow one can be helped
_WIDEST_STATE = 256 << 10


def normalize_axes(name: str, axis: Any, ndim: int) -> Shape:
    """Return sorted, non-negative axes by NumPy's rules: ``None`` is all, a repeat is an error."""
    if axis is None:
        return tuple(range(ndim))
    given = axis if isinstance(axis, tuple | list | range) else (axis,)
    axes = sorted(normalize_axis(name, one, ndim) for one in given)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name}: duplicate value in axis={axis!r}; name each axis once")
    return tuple(axes)


def normalize_axis(name: str, axis: Any, ndim: int) -> int:
    if type(axis) is not int and (
        isinstance(axis, bool) or not hasattr(axis, "__index__") or np.ndim(axis)
    ):
        raise TypeError(f"{name}: an axis must be an integer, not {axis!r}")
    index = operator.index(axis)
    if not -ndim <= index < ndim:
        raise AxisError(index, ndim, name)
    return index % ndim


def reduced_shape(shape: Sequence[Any], axes: Shape, keepdims: bool) -> tuple[Any, ...]:
    if keepdims:
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def slice_length(shape: Shape, axes: Shape) -> int:
    return math.prod(shape[axis] for axis in axes)


def flat_strides(shape: Shape, axes: Iterable[int]) -> Shape:
    """Strides, in elements, that number the positions within ``axes`` in C order."""
    strides, stride = [0] * len(shape), 1
    for axis in sorted(axes, reverse=True):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


class Stream(NamedTuple):
    """An operand that is read or written once per element."""

    itemsize: int
    staged_size: int  # bytes per element as the kernel wants it
    as_is: bool  # needs no conversion


class Work(NamedTuple):
    """What the planner needs to know of a computation."""

    shape: Shape
    axes: Shape
    strides: tuple[Shape, ...]  # the streams first, then whatever else must follow the walk
    streams: tuple[Stream, ...]
    state_size: int  # bytes per lane
    members: int = 1
    forward: bool = False  # reduced axes are never flipped, so the first of a tie is seen first
    ordered: bool = False  # a scan: each slice is walked in C order by one task
    laborious: bool = False  # so slow that the order of reading memory does not matter

    @property
    def widest(self) -> int:
        return max(stream.itemsize for stream in self.streams)

    @property
    def large(self) -> bool:
        return input_bytes(self) >= BEYOND_CACHE

    @property
    def is_map(self) -> bool:
        return self.state_size == 0

    @property
    def light(self) -> bool:
        """Whether the arithmetic and the merging take only a few instructions."""
        return self.state_size <= 16 and not (self.forward or self.laborious or self.ordered)

    @property
    def waits(self) -> bool:
        """Whether memory is likely to be slower than the arithmetic."""
        quick = self.light or (self.widest >= 4 and not (self.ordered or self.laborious))
        return quick and self.large


class Dim(NamedTuple):
    extent: int
    strides: Shape


class Form(NamedTuple):
    """One way to fill the vectors."""

    row: Dim
    lane: Dim
    wrap: int = 1
    dealt: bool = False  # the wrapped rows of one lane lie together, not the lanes of one row
    gathered: bool = False  # elements that lie apart are brought together in registers

    @property
    def transposed(self) -> bool:
        return self.gathered and self.wrap == 1


class Loop(NamedTuple):
    dim: Dim
    chunk: int
    side: int  # which side of the block it advances, or OUTSIDE

    @property
    def trips(self) -> int:
        return max(1, ceil_div(self.dim.extent, self.chunk))


class Plan(NamedTuple):
    offsets: Shape  # from each operand's first element to where the walk starts
    block: tuple[Loop, Loop, Loop]  # indexed by ITEM, ROW, LANE
    wrap: int
    dealt: bool
    gathered: bool
    direct: tuple[bool, ...]  # per stream: used where it lies, with no staging
    kept: tuple[Loop, ...]  # innermost first; one combination is a *tile* of the output
    reduced: tuple[Loop, ...]  # innermost first; one combination is a *step* within a tile
    splits: int  # tasks that share the steps of one tile

    @property
    def width(self) -> int:
        """Lanes of state per item."""
        return round_up(self.wrap * self.block[LANE].chunk, LANES)

    @property
    def pitch(self) -> int:
        """Lanes of state per item once wrapped rows have been merged."""
        return self.width if self.wrap == 1 else self.block[LANE].chunk

    @property
    def capacity(self) -> int:
        """Lanes of state in all, with room for a merge to overrun."""
        return self.block[ITEM].chunk * self.width + 2 * LANES

    def strides(self, operand: int) -> list[int]:
        """Along the block's items, rows and lanes."""
        return [loop.dim.strides[operand] for loop in self.block]


def plan(work: Work) -> Plan:
    """Choose the traversal. It depends on the layout alone, never on the number of threads."""
    lead = max(range(len(work.streams)), key=lambda index: _footprint(work, index))
    offsets, kept, reduced = _simplify(work, lead)
    unit = Dim(1, (0,) * len(work.strides))
    total = math.prod(dim.extent for dim in reduced)

    form = _best_form(work, lead, kept or [unit], reduced or [unit], unit)
    direct = tuple(_is_direct(work, index, form) for index in range(len(work.streams)))

    kept = [dim for dim in kept if dim is not form.lane]
    if form.dealt:
        run, starts = _deal(form.lane)
        form, kept = form._replace(lane=starts), [run] * (run.extent > 1) + kept
    elif form.transposed and work.waits and not kept and form.lane.extent >= 64 * LANES:
        run, starts = _deal(form.lane)
        form, kept = form._replace(lane=run), [starts]
    reduced = [dim for dim in reduced if dim is not form.row]
    block = _cut(work, kept.pop(0) if kept else unit, form, direct, lead, total)

    def loops(inside: Iterable[Loop], outside: Iterable[Dim], sort: bool) -> tuple[Loop, ...]:
        found = [loop for loop in inside if loop.trips > 1] + [Loop(d, 1, OUTSIDE) for d in outside]
        if sort:
            found.sort(key=lambda loop: _distance(loop.dim, lead) * loop.chunk)
        return tuple(found)

    tiles = loops((block[LANE], block[ITEM]), kept, True)
    steps = loops([block[ROW]], reduced, not work.ordered)
    unsplit = Plan(offsets, block, form.wrap, form.dealt, form.gathered, direct, tiles, steps, 1)
    return unsplit._replace(splits=_splits(work, unsplit))


def widened(work: Work, plan: Plan, threads: int) -> Plan:
    """Join tiles that lie side by side, for longer runs of memory, while the threads stay fed.

    Each lane still meets its rows in the same order, so no bit changes.
    """
    lanes = plan.block[LANE]
    if not (
        work.waits and work.members == 1 and all(plan.direct) and plan.splits > 1 < lanes.trips
    ):
        return plan
    others = trips(plan.kept) // lanes.trips * plan.splits
    state = plan.block[ITEM].chunk * lanes.dim.extent * work.state_size
    pieces = max(ceil_div(_TASKS_EACH * threads, others), ceil_div(state, _WIDEST_STATE))
    if pieces >= lanes.trips:
        return plan
    most = ceil_div(lanes.dim.extent, pieces)
    wide = lanes._replace(chunk=_even_chunk(lanes.dim.extent, most, LANE, 1))
    kept = [wide if loop == lanes else loop for loop in plan.kept]
    return plan._replace(
        block=(plan.block[ITEM], plan.block[ROW], wide),
        kept=tuple(loop for loop in kept if loop.trips > 1),
    )


def trips(loops: Iterable[Loop]) -> int:
    return math.prod(loop.trips for loop in loops)


def input_bytes(work: Work) -> int:
    return math.prod(work.shape) * work.widest


def _footprint(work: Work, index: int) -> int:
    extents = zip(work.shape, work.strides[index], strict=True)
    return work.streams[index].itemsize * math.prod(n for n, stride in extents if stride)


def _distance(dim: Dim, operand: int) -> float:
    return abs(dim.strides[operand]) or math.inf


def _simplify(work: Work, lead: int) -> tuple[Shape, list[Dim], list[Dim]]:
    """Drop length-1 axes, flip negative strides, sort by stride and fuse; innermost first."""
    offsets = [0] * len(work.strides)
    kept: list[Dim] = []
    reduced: list[Dim] = []
    for axis, extent in reversed(list(enumerate(work.shape))):
        if extent == 1:
            continue
        strides = tuple(operand[axis] for operand in work.strides)
        fixed = axis in work.axes and (work.forward or work.ordered)
        if extent and strides[lead] < 0 and not fixed:
            offsets = [at + (extent - 1) * s for at, s in zip(offsets, strides, strict=True)]
            strides = tuple(-stride for stride in strides)
        (reduced if axis in work.axes else kept).append(Dim(extent, strides))
    kept.sort(key=lambda dim: _distance(dim, lead))
    if not work.ordered:
        reduced.sort(key=lambda dim: _distance(dim, lead))
    empty = [dim for dim in reduced if not dim.extent]
    return tuple(offsets), _fuse(kept), empty[:1] or _fuse(reduced)


def _fuse(dims: list[Dim]) -> list[Dim]:
    fused: list[Dim] = []
    for dim in dims:
        if fused and dim.strides == tuple(fused[-1].extent * s for s in fused[-1].strides):
            fused[-1] = Dim(fused[-1].extent * dim.extent, fused[-1].strides)
        else:
            fused.append(dim)
    return fused


def _candidates(dims: list[Dim]) -> list[Dim]:
    return dims[:2] + sorted(dims[2:], key=lambda dim: dim.extent)[-1:]


def _best_form(work: Work, lead: int, kept: list[Dim], reduced: list[Dim], unit: Dim) -> Form:
    nearest = min(
        (dim for dim in kept + reduced if dim is not unit),
        key=lambda dim: _distance(dim, lead),
        default=unit,
    )
    total = math.prod(dim.extent for dim in reduced)
    forms = list(_forms(work, kept, reduced, unit))
    forms += [form._replace(gathered=True) for form in forms if _can_gather(work, nearest, form)]
    return min(forms, key=lambda form: _cost(work, total, nearest, form))


def _forms(work: Work, kept: list[Dim], reduced: list[Dim], unit: Dim) -> Iterator[Form]:
    for row in reduced[:1] if work.ordered else _candidates(reduced):
        for lane in _candidates(kept):
            yield Form(row, lane)
            if not work.ordered and lane.extent >= 4 and row.extent >= QUARTER:
                yield Form(row, lane, QUARTER, dealt=True)
        for lane in () if work.ordered else (unit, kept[0]):
            wrap = LANES // math.gcd(lane.extent, LANES)
            if lane.extent <= 4 * LANES and 1 < wrap <= row.extent:
                yield Form(row, lane, wrap)


def may_gather(sizes: Sequence[int]) -> bool:
    """Whether operands with elements of these sizes are worth reading one element at a time."""
    return len(sizes) == 1 and sizes[0] >= 4


def may_transpose(state_size: int, laborious: bool) -> bool:
    """Whether a fold leaves enough registers for its rows to be transposed in them."""
    return state_size <= 24 and not laborious


def _can_gather(work: Work, nearest: Dim, form: Form) -> bool:
    row, lane, wrap, dealt, _ = form
    size = work.streams[0].itemsize
    if wrap == 1:
        fits = row.strides[0] == size and 2 <= row.extent <= LANES <= lane.extent
        fits = fits and may_transpose(work.state_size, work.laborious)
    else:
        fits = dealt or (lane.extent == 1 and not work.forward)
    return (
        fits
        and not work.ordered
        and may_gather([stream.itemsize for stream in work.streams])
        and work.streams[0].as_is
        and work.members == 1
        and form.row is nearest
        and not _is_direct(work, 0, form)
    )


def _deal(dim: Dim) -> tuple[Dim, Dim]:
    """A kept axis as a run, and four places to start it.

    Where four does not divide it, the runs overlap. Those slices are reduced twice, to the same
    bits, since no lane's result depends on its neighbours.
    """
    share = dim.extent // 4
    starts = Dim(4, tuple(share * stride for stride in dim.strides))
    return Dim(dim.extent - 3 * share, dim.strides), starts


def _is_direct(work: Work, index: int, form: Form) -> bool:
    size, _, as_is = work.streams[index]
    row, lane, wrap, dealt, gathered = form
    if gathered:
        return True
    if dealt:
        return as_is and row.strides[index] == size
    if wrap == 1:
        return as_is and lane.extent >= LANES and row.extent > 0 and lane.strides[index] == size
    dense_lanes = lane.extent == 1 or lane.strides[index] == size
    return as_is and dense_lanes and row.strides[index] == lane.extent * size


def _cost(work: Work, total: int, nearest: Dim, form: Form) -> float:
    """Estimate cycles per element. The constants are rough; only the ranking matters."""
    row, lane, wrap, dealt, gathered = form
    merge = max(14, 4 + 2.5 * work.state_size) + 30 * (work.forward + work.laborious)  # a vector
    vectors = _deal(lane)[0].extent if dealt else ceil_div(wrap * lane.extent, LANES)
    rows = max(1, ceil_div(row.extent, wrap))
    elements = max(1, row.extent * lane.extent)
    per_row = 5 + dealt * sum(0.5 if stream.itemsize >= 4 else 3 for stream in work.streams)
    cost = vectors * (per_row * rows + merge * ceil_div(rows, LANES)) / elements
    if wrap > 1:
        levels = 0 if lane.extent == 1 or dealt else math.log2(wrap)
        cost += (vectors * merge + levels * (merge + 20)) / (total * lane.extent)
    if form.transposed:
        cost += 0.3
    elif gathered:  # sixteen loads to a vector, in each pass
        cost += 0.55 + 0.3 * (work.laborious and work.streams[0].itemsize < 8)
    if dealt:
        cost += 600 / elements  # a block is no larger than the two axes
        cost += (work.state_size > 24) * vectors * merge / (total * lane.extent)  # as measured
    for index in range(len(work.streams)):
        if not _is_direct(work, index, form):
            cost += _staging_cost(work.streams[index].itemsize, index, form)
    if nearest is not row and nearest is not lane and nearest.extent >= 8:
        cost += 2  # cache lines would be fetched more than once
    if work.waits and row is nearest and work.widest >= 4:
        if dealt and cost < 1.2:
            cost -= 0.15  # memory is the limit, and four runs raise it
        elif wrap == 1 and row.extent * work.widest > (64 if work.light else 256):
            cost += 1  # a transposed block would be too large to fetch in time
    return cost


def _staging_cost(size: int, index: int, form: Form) -> float:
    row, lane, wrap, dealt, _ = form
    extent, stride = lane.extent, lane.strides[index]
    if dealt or (wrap > 1 and extent == 1):
        extent, stride = row.extent, row.strides[index]
    elif wrap > 1 and row.strides[index] == extent * stride:
        extent *= row.extent
    if extent < LANES:
        return 2
    if stride in (0, size, -size):
        return 0.2
    if stride in (2 * size, 3 * size) or (row.strides[index] == size and row.extent >= 4):
        return 0.5 + size / 32
    return 1 + size / 16


def _wanted_tasks(work: Work) -> int:
    most = min(_MOST_TASKS, max(1, input_bytes(work) // (_TASK_BYTES << work.light)))
    return 1 << (most.bit_length() - 1)  # a power of two shares out evenly most often


def _partial_budget(work: Work) -> int:
    size = input_bytes(work)
    return max(min(size // 16, _PARTIAL_BYTES), size // 100)


def _cut(
    work: Work, item: Dim, form: Form, direct: Sequence[bool], lead: int, total: int
) -> tuple[Loop, Loop, Loop]:
    """Size the block so that buffers and state stay in cache and tasks are many."""
    row, lane, wrap, *_ = form
    dims = (item, row, lane)
    across = wrap == 1 and total > 1 and _distance(lane, lead) <= _distance(row, lead)
    cache = _L2_BYTES if across else _L1_BYTES
    if wrap == 1 and not across and not work.ordered:
        # A transposed block shares the first cache with its source, its state and its results.
        # Memory is fetched only while a block is swept, so smaller ones keep it busier.
        cache //= 4 if work.large else 2
    elif form.dealt and work.waits:
        cache //= 4
    # A map's scalar is staged once for a long row, and takes no room.
    once = work.is_map and lane.extent >= 256
    staged = any(
        not (plain or (once and not step))
        for plain, step in zip(direct, lane.strides, strict=False)
    )
    tasks = _wanted_tasks(work)
    room = min(1 << 16, math.prod(work.shape) // tasks) * 9 // 8  # rounding must not add a task
    if staged:
        room = min(room, cache // max(stream.staged_size for stream in work.streams))
    elif work.members > 1:
        room = min(room, _L2_BYTES // work.streams[lead].itemsize)

    state = max(1, work.state_size)
    most_lanes = room if once and not work.forward else _L1_BYTES // state
    if across and total > LANES:
        # Long runs of a row keep memory streaming, but each task stores a state that wide.
        enough = min(tasks, _ENOUGH_TASKS)
        spare = math.prod(work.shape) // total // enough
        shared = 0 if work.ordered else _partial_budget(work) // (enough * state)
        most_lanes = min(4096, _L2_BYTES // state, max(256, spare, shared))
    most_lanes = max(LANES, most_lanes)

    # A side along which some operand is contiguous gets whole cache lines, whatever leads.
    def floor(side: int) -> int:
        steps = zip(work.streams, dims[side].strides, strict=False)
        dense = any(abs(stride) == stream.itemsize for stream, stride in steps)
        return min(max(1, dims[side].extent), LANES if dense or side != ITEM else 1)

    chunks = [floor(side) for side in (ITEM, ROW, LANE)]
    if wrap > 1:
        chunks[LANE] = lane.extent
    elif form.transposed and work.waits:
        chunks[ITEM] = min(item.extent, 4)  # runs of memory that take turns
    for side in [*sorted((LANE, ROW), key=lambda side: _distance(dims[side], lead)), ITEM]:
        most = room // (math.prod(chunks) // chunks[side])
        if side == LANE:
            most = min(most, most_lanes // chunks[ITEM])
        elif side == ITEM:
            most = min(most, most_lanes // round_up(wrap * chunks[LANE], LANES))
        if side != LANE or wrap == 1:
            chunks[side] = _even_chunk(dims[side].extent, max(most, chunks[side]), side, wrap)
    return (
        Loop(dims[ITEM], chunks[ITEM], ITEM),
        Loop(row, chunks[ROW], ROW),
        Loop(lane, chunks[LANE], LANE),
    )


def _even_chunk(extent: int, most: int, side: int, wrap: int) -> int:
    if extent <= most:
        return max(1, extent)
    multiple = LANES * wrap if most >= 4 * LANES * wrap else LANES
    if side == ITEM or (side == ROW and wrap == 1):
        multiple = 1 if side == ITEM else 8
    chunk = round_up(ceil_div(extent, ceil_div(extent, most)), multiple)
    # The last vector of a row overlaps its neighbour, so no piece may be narrower than one.
    while side == LANE and 0 < extent % chunk < LANES and chunk < extent:
        chunk += LANES
    return min(chunk, extent)


def _splits(work: Work, unsplit: Plan) -> int:
    tiles, tasks = trips(unsplit.kept), _wanted_tasks(work)
    if work.ordered or tiles >= min(tasks, _ENOUGH_TASKS):
        return 1
    state = unsplit.capacity * max(1, work.state_size)
    affordable = max(2 if tiles == 1 else 1, _partial_budget(work) // (tiles * state))
    splits = min(ceil_div(tasks, tiles), affordable, trips(unsplit.reduced))
    return splits - splits % 2 if splits > 2 else splits
