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
from typing import Any, NamedTuple

import numpy as np

from nd4numba.shape import Dim, Shape, ceil_div, reduced_shape, slice_length

from ..conditions import Test
from ..elementwise.scalars import Differs
from ..loops import scatter
from ..loops.microkernels import Kernel
from ..loops.microkernels import kernel as kernel_for
from ..records import BATCH, INNER, LABELS, LANES, REDUCE
from ..reducer import Specialization
from ..reductions import counts, extremes
from ..runtime import memo
from ..runtime.launch import Array
from ..simd.vector import BOOL, I32, I64, U8
from . import engine, partials, schedule
from .access import AccessPattern
from .engine import Bound, Inputs, group_result
from .job import Job, promised_bytes
from .order_plan import fastest
from .partials import Partial
from .schedule import Loop, Plan
from .tables import RowTables
from .work import Operand, Ragged, Work

_SAMPLES, _SAMPLE_LENGTH = 16, 512  # of the labels, to judge their runs by
_WORTH_GATHERING = 128  # elements, that one copy of a run takes in
_SCATTERED_ROWS = 8192
_GROUP_BUFFERS_BYTES = 300 << 10  # beyond this the groups' buffers are made smaller
_MOST_SCATTERED = 1 << 27  # groups, since a place among their buffers is an int32


class Runs(NamedTuple):
    """See ``records.RUNS``."""

    firsts: Array
    positions: Array
    elements: Array

    @property
    def sizes(self) -> Array:
        return np.diff(self.elements[self.firsts])


class Grouping:
    """``labels`` have the shape of the reduced axes. A negative one is in no group."""

    def __init__(self, labels: Array, size: int | None = None) -> None:
        self.labels, self._size = labels, size

    @property
    def size(self) -> int:
        return self.largest + 1 if self._size is None else self._size

    def result_shape(self, shape: Shape, axes: Shape) -> Shape:
        """The groups take the place of the first reduced axis, and the others have length 1."""
        kept = reduced_shape(shape, axes, True)
        return (*kept[: axes[0]], self.size, *kept[axes[0] + 1 :])

    @functools.cached_property
    def run_length(self) -> float:
        """About how many equal labels follow each other."""
        count = self.labels.size
        starts = range(0, count, max(_SAMPLE_LENGTH, count // _SAMPLES))
        pieces = [self.labels.flat[start : start + _SAMPLE_LENGTH] for start in starts]
        changes = sum(np.count_nonzero(piece[1:] != piece[:-1]) for piece in pieces)
        return sum(map(len, pieces)) / (changes + 1)

    @functools.cached_property
    def largest(self) -> int:
        """The largest label, or -1."""
        labels = self._unsorted_runs[1] if self.run_length >= _WORTH_GATHERING else self.labels
        dtype = labels.dtype.newbyteorder("=")
        op = engine.bind(
            extremes.Extreme,
            [dtype],
            [dtype.type(np.iinfo(dtype).min)],
            formula=extremes.Extremum.MAX,
        )
        found = np.empty((), dtype)
        engine.reduce([op], Inputs(labels.shape, (labels,)), tuple(range(labels.ndim)), [found])
        return max(int(found), -1) if labels.size else -1

    @functools.cached_property
    def _unsorted_runs(self) -> tuple[Array, Array]:
        """Where each starts, and its label."""
        flat = self.labels.reshape(-1)
        is_start, seen = np.empty(len(flat), BOOL), [flat.dtype.newbyteorder("=")] * 2
        is_start[:1] = True
        engine.transform(
            engine.bind(Differs, seen, output=BOOL), [flat[1:], flat[:-1]], is_start[1:]
        )
        starts = np.flatnonzero(is_start)
        return starts, flat[starts]

    @functools.cached_property
    def runs(self) -> Runs:
        starts, labels = self._unsorted_runs
        order, lengths = np.flatnonzero(labels >= 0), np.diff(starts, append=self.labels.size)
        labels = labels[order].astype(I64)
        firsts = np.append(0, np.cumsum(np.bincount(labels, minlength=self.size)))
        for shift in range(0, self.size.bit_length() * bool((labels[1:] < labels[:-1]).any()), 16):
            by_digit = (labels >> shift).astype("u2").argsort(kind="stable")  # a radix sort
            order, labels = order[by_digit], labels[by_digit]
        return Runs(firsts, starts[order], np.append(0, np.cumsum(lengths[order])))

    @functools.cached_property
    def record(self) -> Array:
        """A ``RUNS``, of which a job's last parameter is the address."""
        return np.array([array.ctypes.data for array in self.runs], I64)

    @functools.cached_property
    def sizes(self) -> Array:
        """How many labels each group has."""
        if "runs" in vars(self) or self.run_length >= _WORTH_GATHERING:
            return self.runs.sizes
        inputs, axes = (
            Inputs(self.labels.shape, (np.zeros((), U8),)),
            tuple(range(self.labels.ndim)),
        )
        found = np.empty(self.result_shape(inputs.shape, axes), I64)
        self.reduce([engine.bind(counts.Count, [U8], formula=Test.always)], inputs, axes, [found])
        return found.reshape(-1)

    def without(self, groups: Sequence[int]) -> Grouping:
        """The same index, with some groups empty."""
        (firsts, positions, elements), rest = self.runs, Grouping(self.labels, self.size)
        counts, is_kept = np.diff(firsts), np.isin(np.arange(self.size), groups, invert=True)
        runs = np.repeat(is_kept, counts)
        ends = (np.append(0, np.cumsum(n)) for n in (counts * is_kept, np.diff(elements)[runs]))
        vars(rest)["runs"] = Runs(next(ends), positions[runs], next(ends))
        return rest

    def is_scattered(self, inputs: Inputs, axes: Shape) -> bool:
        """With enough slices to fill the lanes, even one row is worth gathering."""
        slices = math.prod(reduced_shape(inputs.shape, axes, False))
        is_short = slices < LANES and self.run_length * slices < _WORTH_GATHERING
        return is_short and self.size < _MOST_SCATTERED

    def reduce(
        self, ops: Sequence[Bound], inputs: Inputs, axes: Shape, outs: Sequence[Array]
    ) -> None:
        """As ``engine.reduce``, into arrays of :meth:`result_shape`. No index is given as -1."""
        self._run(ops, inputs, axes, [(out, {"kernel": number}) for number, out in enumerate(outs)])
        for op, out in zip(ops, outs, strict=True):
            if op.specialization.arithmetic.indexed and not self.is_scattered(inputs, axes):
                self._place(out, out >= 0, axes[0])

    def partials(self, ops: Sequence[Bound], inputs: Inputs, axes: Shape) -> list[Partial]:
        found = partials.allocated(ops, self.result_shape(inputs.shape, axes))
        outs = [
            (a, {"kernel": i, "field": n}) for i, own in enumerate(found) for n, a in own.items()
        ]
        self._run(ops, inputs, axes, outs)
        for op, own in zip(ops, found, strict=True):
            if op.specialization.arithmetic.indexed and not self.is_scattered(inputs, axes):
                self._place(own["index"], np.isfinite(own["index"]), axes[0])
        return found

    def _place(self, indices: Array, is_index: Array, axis: int) -> None:
        """Turn positions among a group's elements into positions in the array."""
        firsts, positions, elements = self.runs
        starts = elements[firsts[:-1]].reshape(-1, *[1] * (indices.ndim - axis - 1))
        element = (indices + starts)[is_index].astype(I64)
        run = elements.searchsorted(element, "right") - 1
        indices[is_index] = positions[run] + element - elements[run]

    def _run(
        self, ops: Sequence[Bound], inputs: Inputs, axes: Shape, outs: Sequence[tuple[Array, Any]]
    ) -> None:
        if not outs[0][0].size:
            return
        specializations, arrays = tuple(op.specialization for op in ops), list(inputs.arrays())
        operands, params = inputs.operands(specializations[0].inputs), engine.pack(ops)
        results = [group_result(out, inputs.shape, axes, **role) for out, role in outs]
        if self.is_scattered(inputs, axes):
            kept = [axis for axis in range(len(inputs.shape)) if axis not in axes]
            arrays.append(np.expand_dims(self.labels, kept))
            seen = I64 if self.labels.itemsize == 8 or self.labels.dtype.kind == "u" else I32
            operands.append(engine.streamed(arrays[-1], inputs.shape, LABELS, seen))
            make, facts = _scattered_job, (self.size, self.run_length > 3)
        else:
            sizes = self.runs.sizes.astype(float)
            typical = math.ceil(sizes @ sizes / max(sizes.sum(), 1))  # that an element is in
            make, facts = _gathered_job, (self.size, _rounded(typical), self.run_length < 4 * LANES)  # type: ignore[assignment]
            params = np.append(params, np.array([self.record.ctypes.data], I64).view(U8))
        key = (make, inputs.shape, axes, specializations, (*operands, *results), *facts)
        job = memo.recall(key) or memo.remember(key, make(*key[1:]))
        job.run(params, (*arrays, *(out for out, _ in outs)))


def _rounded(length: int) -> int:
    """Up to three significant bits, so that like labels share a plan."""
    unit = 1 << max(0, length.bit_length() - 3)
    return ceil_div(length, unit) * unit


def _gathered_job(
    shape: Shape, axes: Shape, specializations: Sequence[Specialization], operands: Sequence[Operand],
    size: int, typical: int, is_broken: bool,
) -> Job:  # fmt: skip
    kernels = list(map(kernel_for, specializations))
    return Job.of(
        Work(shape, axes, kernels, operands, ragged=Ragged(max(typical, 1), size, is_broken))
    )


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
    def _process(self, kernel: Kernel) -> int:
        made, labels = kernel_for(kernel.specialization), self.plan.work.streamed[-1].seen_as
        return scatter.address(made, labels, packs="group_buffers" in kernel.fields)


def _with_group_buffers(kernel: Kernel, depth: int, has_runs: bool) -> Kernel:
    """They follow the accumulators, as one more field."""
    if not has_runs and scatter.is_light(kernel):
        return kernel
    size = scatter.group_buffer_bytes(kernel.specialization, depth)
    return kernel._replace(fields={**kernel.fields, "group_buffers": np.dtype((np.void, size))})


def _scattered_job(
    shape: Shape, axes: Shape, specializations: Sequence[Specialization], operands: Sequence[Operand],
    size: int, has_runs: bool,
) -> Job:  # fmt: skip
    length, depth = slice_length(shape, axes), 0 if has_runs else scatter.MOST_PACKED
    while (
        depth > (16 if size < 1 << 17 else 8)
        and size * scatter.group_buffer_bytes(specializations[0], depth) > _GROUP_BUFFERS_BYTES
    ):
        depth //= 2
    depth *= length >= 4 * size  # or most buffers would have one element
    kernels = [
        _with_group_buffers(kernel_for(specialization), depth, has_runs)
        for specialization in specializations
    ]
    work = Work(shape, axes, kernels, operands, cost=4)
    work.memory_bound = False
    offsets, kept, reduced = work.fused(work.lead, flip=not work.indexed, sort=not work.indexed)
    unit = Dim(1, (0,) * len(work.operands))
    along, across = (
        fastest(reduced or [unit], 0 if work.indexed else 4 * LANES),
        (kept or [unit])[0],
    )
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
        [dim for dim in reduced if dim is not along], depth=depth,
        spaced=size * work.accumulator_size > 2 * _GROUP_BUFFERS_BYTES,
    )  # fmt: skip
    # Each partial result has every group, so it must have far more elements than that.
    room = max(promised_bytes(work.input_bytes) // 2, work.input_bytes // 4)
    affordable = min(
        room // (plan.tiles * plan.capacity * work.accumulator_size), length // (512 * size)
    )
    wanted = min(schedule.wanted_tasks(work), 64) // plan.tiles
    shared = max(1, min(wanted, max(2, affordable), plan.blocks_per_tile))
    promised = promised_bytes(work.input_bytes) + 8 * shared * plan.capacity * work.accumulator_size
    return Job(plan._replace(partials=shared - shared % 2 or 1), _ScatteredTables, promised)
