"""Reductions by group. There are two ways, and the labels and the layout choose between them.

* *Gathered*: the runs of equal labels are sorted into an index. Each group is then a tile of an
  ordinary plan, whose rows ``ragged.gather_rows`` stages. It serves every kernel.
* *Scattered*: where the runs would be too short, the array is read in its own order, and each
  element goes to its group's accumulator.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from nd4numba.shape import Dim, Shape, broadcast_strides, ceil_div, reduced_shape, slice_length

from ..conditions import Test
from ..loops import maps, scatter, singly
from ..loops.bins import prelude_address
from ..loops.microkernels import Kernel
from ..loops.microkernels import kernel as kernel_for
from ..records import BATCH, EXTRA, INNER, LABELS, LANES, REDUCE
from ..reducer import Mode, Specialization
from ..reductions import counts
from ..runtime import memo, threads
from ..runtime.launch import Array
from ..simd.vector import I32, I64, U8, DType
from . import engine, schedule
from .access import AccessPattern
from .binning import Binning, seen_type
from .engine import Bound, Inputs, Step, Trip, group_result
from .grouping import FEW, WORTH_GATHERING, Grouping
from .job import Job, promised_bytes
from .order_plan import fastest
from .schedule import Loop, Plan
from .tables import RowTables
from .work import Numbering, Operand, Ragged, Work

_SCATTERED_ROWS = 8192
_MOST_TASKS, _MOST_ORDERED_TASKS = 64, 16  # each holds an accumulator for every group
_GROUP_BUFFERS_BYTES = 300 << 10  # beyond this the groups' buffers are made smaller
_MOST_BANKED = 2048  # groups of all slices and ops, whose banks fit the second cache
_FEWEST_BANKED = 512  # elements in the mean group, to repay starting and ending those
_MOST_HEARD = 1 << 21  # groups, that are started and finished in a fraction of a second
_MOST_SCATTERED = 1 << 27  # groups, since a place among their buffers is an int32


def _can_scatter(grouping: Grouping, slices: int) -> bool:
    """With enough slices to fill the lanes, even one row is worth gathering."""
    return slices < LANES and math.prod(grouping.shape) > FEW and grouping.size < _MOST_SCATTERED


def _is_scattered(grouping: Grouping, slices: int) -> bool:
    return _can_scatter(grouping, slices) and grouping.run_length() * slices < WORTH_GATHERING


def can_gather(inputs: Inputs, axes: Shape) -> bool:
    """Whether all of the slices have the same labels, and are enough to fill the lanes."""
    assert inputs.labels is not None
    kept, strides = (
        reduced_shape(inputs.shape, axes, True),
        broadcast_strides(inputs.labels, len(inputs.shape)),
    )
    vary = any(stride and extent > 1 for stride, extent in zip(strides, kept, strict=True))
    return not vary and math.prod(kept) >= LANES


def shared_labels(inputs: Inputs, axes: Shape) -> Array:
    """Those, in the shape of the reduced axes."""
    assert inputs.labels is not None
    along = (slice(None) if axis in axes else 0 for axis in range(len(inputs.shape)))
    return np.broadcast_to(inputs.labels, inputs.shape)[(*along, ...)]


def full_shape(shape: Shape, axes: Shape, size: int) -> Shape:
    """Of a result that keeps every axis. The groups lie along the first reduced one."""
    kept = reduced_shape(shape, axes, True)
    return (*kept[: axes[0]], size, *kept[axes[0] + 1 :]) if axes else kept


def gathering(grouping: Grouping) -> tuple[int, bool]:
    """What a plan that gathers depends on: a typical group's size, and whether runs are short."""
    return rounded(grouping.index().typical), grouping.run_length() < 4 * LANES


def reducers(trip: Trip) -> Step:
    """The step takes a ``Grouping``, and the groups lie along the first reduced axis of each
    result. Where there is no index to give, it gives -1."""
    slices = math.prod(reduced_shape(trip.inputs.shape, trip.axes, False))

    def facts(_: Any, grouping: Grouping) -> tuple[Any, ...]:
        if (
            isinstance(grouping, Binning)
            and not grouping.needs_labels
            and _can_scatter(grouping, slices)
        ):
            return _binned, *((one.strides, one.dtype) for one in grouping.positions)
        labels = grouping.labels
        if _is_scattered(grouping, slices):
            return _scattered, grouping.run_length() > 3, labels.strides, labels.dtype
        return _gathered, *gathering(grouping)

    return engine.by_facts(trip, facts, lambda trip, known: known[0](trip, *known[1:]))


def sizes(grouping: Grouping) -> Array:
    """How many labels each group has."""
    if grouping.is_quick_to_index():
        return grouping.sizes()
    if grouping.counted is not None:
        return grouping.counted
    shape, counted = grouping.shape, np.empty(grouping.size, I64)
    count = engine.bind(counts.Count, [U8], formula=Test.always)
    results = [counted.reshape(-1, *[1] * (len(shape) - 1))]
    trip = Trip(Inputs(shape, (np.zeros((), U8),)), tuple(range(len(shape))), results, [count])
    if grouping.size:
        reducers(trip)(trip.arrays(), grouping)
    grouping.counted = counted
    return counted


def present(grouping: Grouping) -> Array:
    """The groups that have a label."""
    if grouping.size <= 4 * math.prod(grouping.shape):
        return np.flatnonzero(sizes(grouping))
    labels = grouping.pieces()[0] if grouping.is_quick_to_index() else grouping.labels
    labels = threads.aside(labels.size, np.sort, labels, None)
    is_new = np.append(labels[:1] >= 0, (labels[1:] != labels[:-1]) & (labels[1:] >= 0))
    return labels[is_new].astype(I64)


def _job(
    make: Any, ops: Sequence[Bound], inputs: Inputs, axes: Shape, others: Sequence[Operand],
    *facts: Any,
) -> Job:  # fmt: skip
    specializations = tuple(op.specialization for op in ops)
    operands = (*inputs.operands(specializations[0].inputs), *others)
    key = (make, inputs.shape, axes, specializations, operands, inputs.numbering, *facts)
    return memo.recall(key) or memo.remember(key, make(*key[1:]))


def _results(trip: Trip) -> tuple[list[Operand], int]:
    """And the number of groups."""
    shape, axes = trip.inputs.shape, trip.axes
    results = [group_result(out, shape, axes, **role) for out, role in trip.result_roles()]
    return results, trip.results[0].shape[axes[0]]


def scattered_job(trip: Trip, has_runs: bool) -> Job:
    """For inputs that have labels."""
    return _job(_scattered_job, trip.ops, trip.inputs, trip.axes, *_results(trip), has_runs)


def in_place(op: Bound, inputs: Inputs, axes: Shape, others: Sequence[Operand], size: int) -> Job:
    """The scattered job with any ``others``, such as a result for each element."""
    return _job(_scattered_job, [op], inputs, axes, others, size, False)


def _along_reduced(trip: Trip, strides: Shape, dtype: DType) -> Array:
    """The layout of an array that has these strides along the reduced axes."""
    steps, shape = dict(zip(trip.axes, strides, strict=True)), trip.inputs.shape
    return as_strided(np.empty(0, dtype), shape, [steps.get(a, 0) for a in range(len(shape))])


def _runner(job: Job, trip: Trip) -> Any:
    return job.run_aside if trip.results[0].shape[trip.axes[0]] > _MOST_HEARD else job.run


def _scattered(trip: Trip, has_runs: bool, strides: Shape, dtype: DType) -> Step:
    inputs = trip.inputs._replace(labels=_along_reduced(trip, strides, dtype))
    run = _runner(scattered_job(trip._replace(inputs=inputs), has_runs), trip)
    params, place = engine.pack(trip.ops), trip.inputs.labels_place
    return lambda arrays, by: run(params, (*arrays[:place], by.labels, *arrays[place:]))


def _binned(trip: Trip, *layouts: tuple[Shape, DType]) -> Step:
    """The positions follow the inputs, and the address of their bins follows the params."""
    shape, (results, size), count = trip.inputs.shape, _results(trip), len(trip.inputs.arrays())
    positions = [
        engine.streamed(_along_reduced(trip, strides, dtype), shape, slot, seen_type(dtype))
        for slot, (strides, dtype) in enumerate(layouts, EXTRA)
    ]
    job = _job(
        _scattered_job, trip.ops, trip.inputs, trip.axes, [*positions, *results], size, False
    )
    run, template = _runner(job, trip), engine.pack(trip.ops).view(I64)

    def step(arrays: tuple[Array, ...], by: Binning) -> None:
        params = np.append(template, by.bins.ctypes.data).view(U8)
        held = {"held": by} if run == job.run_aside else {}
        run(params, (*arrays[:count], *by.positions, *arrays[count:]), **held)

    return step


def _gathered(trip: Trip, typical: int, is_broken: bool) -> Step:
    job = gathered_job(trip.ops, trip.inputs, trip.axes, *_results(trip), typical, is_broken)
    template = np.append(engine.pack(trip.ops).view(I64), 0)  # the index's address comes last
    view, axis = trip.viewer(), trip.axes[0]
    indices = [
        number
        for number, (_, role) in enumerate(trip.result_roles())
        if trip.ops[role["kernel"]].specialization.arithmetic.indexed
        and role.get("field", "index").endswith("index")
    ]

    def step(arrays: tuple[Array, ...], grouping: Grouping) -> None:
        params = template.copy()
        params[-1] = grouping.index().address
        job.run(params.view(U8), arrays)
        for number in indices:  # the kernel has counted from the start of each group
            result = view(arrays).results[number]
            chosen = np.nonzero((result >= 0) & (result < math.inf))
            result[chosen] = grouping.places(chosen[axis], result[chosen].astype(I64))

    return step


def rounded(length: int) -> int:
    """Up to three significant bits, so that like labels share a plan."""
    unit = 1 << max(0, length.bit_length() - 3)
    return ceil_div(length, unit) * unit


def _gathered_job(
    shape: Shape, axes: Shape, specializations: Sequence[Specialization],
    operands: Sequence[Operand], _: None, size: int, typical: int, is_broken: bool,
) -> Job:  # fmt: skip
    kernels = list(map(engine.kernel_of, specializations))
    return Job.of(
        Work(shape, axes, kernels, operands, ragged=Ragged(max(typical, 1), size, is_broken))
    )


# It takes the ops, inputs, axes and other operands; the number of groups; and ``gathering``.
gathered_job = functools.partial(_job, _gathered_job)


class _ScatteredPlan(Plan):
    """The groups stand as its inner axis, along which the inputs do not move."""

    __slots__ = ()

    @property
    def access(self) -> str:
        return "scattered"

    @property
    def block_elements(self) -> int:
        return self.block[BATCH].chunk * self.block[REDUCE].chunk

    def with_chunk(self, dimension: int, most: int) -> Plan:
        return self if dimension == INNER else super().with_chunk(dimension, most)


class _ScatteredTables(RowTables):
    def _describe_plan(self, record: Any, stages: list[int]) -> None:
        streamed, (entries, rows, _) = self.plan.work.streamed, (o.chunk for o in self.plan.block)
        if seen := tuple(one.seen_as for one in streamed if (one.slot or 0) >= EXTRA):
            record["slots"][LABELS] = (4 * rows, 4, 0, 0, 0, 0, 0, 0)
            record["prelude"] = prelude_address(seen)
            record["prelude_buffer"] = self._reserve(4 * rows * entries)
        super()._describe_plan(record, stages)

    def _process(self, kernel: Kernel) -> int:
        specialization, labels = kernel.specialization, _labels_type(self.plan.work.streamed)
        made = kernel_for(maps.reducing(specialization) if specialization.map else specialization)
        return (scatter if "group_buffers" in kernel.fields else singly).address(made, labels)


def _labels_type(operands: Sequence[Operand]) -> DType:
    return next((one.seen_as for one in operands if one.slot == LABELS), I32)


def _with_group_buffers(kernel: Kernel, depth: int, banks: int, has_runs: bool) -> Kernel:
    """They follow the accumulators, as one more field. A light reducer has records instead."""
    if kernel.specialization.mode is Mode.SCAN:
        return kernel
    name, size = "group_buffers", scatter.group_buffer_bytes(kernel.specialization, depth)
    if not has_runs and singly.is_light(kernel):
        has_records = depth > 0 and singly.has_records(kernel)
        name, size = "records", singly.record_bytes(kernel) if has_records else 0
        size *= banks if singly.can_bank(kernel) else 1
    return kernel._replace(fields={**kernel.fields, name: np.dtype((np.void, size))})


def _scattered_job(
    shape: Shape, axes: Shape, specializations: Sequence[Specialization],
    operands: Sequence[Operand], numbering: Numbering | None, size: int, has_runs: bool,
) -> Job:  # fmt: skip
    length, depth = slice_length(shape, axes), 0 if has_runs else scatter.MOST_PACKED
    while (
        depth > (16 if size < 1 << 17 else 8)
        and size * scatter.group_buffer_bytes(specializations[0], depth) > _GROUP_BUFFERS_BYTES
    ):
        depth //= 2
    labels = _labels_type(operands)
    kernels = [
        maps.map_kernel(one, labels) if one.map else kernel_for(one) for one in specializations
    ]
    # Buffers are of no use if most would have one element, nor records if most would have none.
    if length < (1 if all(map(singly.is_light, kernels)) else 4) * size:
        depth = 0
    slices = min(math.prod(reduced_shape(shape, axes, False)), LANES)  # in work at one time
    are_few = size * slices * len(kernels) <= _MOST_BANKED and length >= _FEWEST_BANKED * size
    banks = singly.BANKS if are_few and not has_runs else 1
    kernels = [_with_group_buffers(kernel, depth, banks, has_runs) for kernel in kernels]
    work = Work(shape, axes, kernels, operands, 4 if size < 1 << 17 else 16, numbering=numbering)
    work.memory_bound = False
    in_order = work.indexed or work.keeps_order
    offsets, kept, reduced = work.fused(work.lead, flip=not in_order, sort=not in_order)
    unit = Dim(1, (0,) * len(work.operands))
    along = fastest(reduced or [unit], 0 if in_order else 4 * LANES)
    across = (kept or [unit])[0]
    groups = work.group_dim()._replace(extent=size)
    direct = tuple(
        one.copy is None and step == one.dtype.itemsize
        for one, step in zip(work.streamed, along.strides, strict=False)
    )
    rows = max(1, min(along.extent, _SCATTERED_ROWS))
    shares_lines = across.distance(work.lead) < along.distance(work.lead)
    batch = min(across.extent, LANES) if shares_lines else max(1, _SCATTERED_ROWS // (rows + size))
    batch = max(1, min(batch, across.extent, _MOST_SCATTERED // (4 * size + LANES)))
    block = Loop(across, batch, BATCH), Loop(along, rows, REDUCE), Loop(groups, size, INNER)
    plan = _ScatteredPlan(
        work, AccessPattern(along, groups), offsets, direct, block, kept[1:],
        [dim for dim in reduced if dim is not along], depth=depth, banks=banks,
        spaced=size * work.accumulator_size > 2 * _GROUP_BUFFERS_BYTES,
    )  # fmt: skip
    # Each partial result has every group, so it must have far more elements than that.
    room = max(promised_bytes(work.input_bytes) // 2, work.input_bytes // 4)
    affordable = min(
        room // (plan.tiles * plan.capacity * work.accumulator_size), length // (512 * size)
    )
    most_tasks = _MOST_ORDERED_TASKS if work.keeps_order else _MOST_TASKS
    wanted = min(schedule.wanted_tasks(work), most_tasks) // plan.tiles
    shared = 1 if work.in_c_order else max(1, min(wanted, max(2, affordable), plan.blocks_per_tile))
    promised = promised_bytes(work.input_bytes) + 8 * shared * plan.capacity * work.accumulator_size
    return Job(plan._replace(partials=shared - shared % 2 or 1), _ScatteredTables, promised)
