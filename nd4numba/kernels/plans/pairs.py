"""The job for all pairs, in which each array varies along a kept axis that the other lacks."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from nd4numba.shape import Dim, ceil_div, round_up

from ..loops import pairs
from ..loops.copying import Copy
from ..loops.microkernels import Kernel, code_for
from ..njit.lines import line_address
from ..njit.loader import Routine
from ..records import BATCH, INNER, KERNEL, LANES, NO_LIMIT, PAIRS, REDUCE
from ..simd.vector import F64
from .access import AccessPattern
from .job import Job, promised_bytes
from .schedule import Loop, Plan
from .tables import Tables, odd_lines
from .work import Work

_FEWEST_ENTRIES, _FEWEST_ROWS = 4, 4
_MOST_ENTRIES, _MOST_LANES = 192, 192  # so that each staged element serves many pairs


def job_for(work: Work) -> Job | None:
    """If the work has that form. Its reducer must have a ``crossed`` term."""
    specialization = work.kernels[0].specialization
    if len(work.kernels) > 1 or len(work.operands) != 4:
        return None
    x, y, out, _ = work.operands
    is_exact = all(dtype.kind not in "iu" or dtype.itemsize <= 4 for dtype in specialization.inputs)
    if specialization.skipna or work.any_length or out.field or not is_exact:
        return None
    _, kept, reduced = work.fused(0, flip=False, sort=True)
    exclusive = [[dim for dim in kept if not dim.strides[1 - side]] for side in (0, 1)]
    if len(reduced) != 1 or reduced[0].extent < _FEWEST_ROWS or not all(exclusive):
        return None
    batch, inner = (max(dims, key=lambda dim: dim.extent) for dims in exclusive)
    if batch is inner or min(batch.extent, inner.extent) < _FEWEST_ENTRIES:
        return None
    # The sums are the same either way round, so the lanes follow the output where they can.
    is_swapped = batch.extent >= LANES and (
        inner.extent < LANES or batch.distance(2) < inner.distance(2)
    )
    if is_swapped:
        batch, inner, specialization = (
            inner,
            batch,
            specialization._replace(inputs=specialization.inputs[::-1]),
        )
    if inner.extent < LANES:
        return None

    code = code_for(
        specialization, " for all pairs", functools.partial(pairs.write_pairs, specialization)
    )
    staged = [
        operand._replace(slot=side ^ is_swapped, seen_as=F64, copy=Copy.CAST)
        for side, operand in enumerate((x, y))
    ]
    made = Work(
        work.shape, work.axes, [Kernel(specialization, code.addresses, {}, F64, 1)], [*staged, out]
    )
    return Job(_plan(made, batch, inner), _DistanceTables, promised_bytes(work.input_bytes))


class PairPlan(Plan):
    __slots__ = ()

    @property
    def access(self) -> str:
        return "all pairs of the batch and the inner axis"


def even(dim: Dim, most: int, multiple: int) -> int:
    pieces = max(1, ceil_div(dim.extent, most))
    return min(dim.extent, round_up(ceil_div(dim.extent, pieces), multiple))


def _plan(work: Work, batch: Dim, inner: Dim) -> Plan:
    offsets, kept, (reduce,) = work.fused(0, flip=False, sort=True)
    kept.remove(batch)
    kept.remove(inner)

    block = (
        Loop(batch, even(batch, _MOST_ENTRIES, pairs.patch()[0]), BATCH),
        Loop(reduce, even(reduce, pairs.MOST_ROWS, LANES), REDUCE),
        Loop(inner, even(inner, _MOST_LANES, LANES), INNER),
    )
    return PairPlan(work, AccessPattern(reduce, inner), offsets, (False, False), block, kept, [])


class PairTables(Tables):
    """An operand in an even slot is staged as ``x`` is, and one in an odd slot as ``y`` is."""

    def __init__(self, plan: Plan) -> None:
        self.pairs = np.zeros(1, PAIRS)
        super().__init__(plan)
        self.header[0]["pairs"] = self.pairs.ctypes.data

    def _describe_staging(self, record: Any, index: int, operand: Any, slot: int) -> list[int]:
        self._is_y, start = slot % 2, self.scratch_bytes
        strides = super()._describe_staging(record, index, operand, slot)
        self._reserve(pairs.patch()[0] * strides[BATCH] * (not self._is_y))  # the last patch's
        if slot < 2:
            arithmetic: Any = self.plan.work.kernels[0].specialization.arithmetic
            self.pairs[f"{'xy'[slot]}_plane"] = size = self.scratch_bytes - start
            self._reserve(size * (arithmetic.plane_count - 1))
        return strides

    def _limits(self, is_broadcast: list[bool]) -> list[int]:
        return [1, NO_LIMIT, NO_LIMIT] if self._is_y else [NO_LIMIT, NO_LIMIT, 1]

    def _buffer_strides(self, counts: list[int], size: int) -> list[int]:
        pitch = odd_lines(self.plan.width * size)
        return (
            [counts[REDUCE] * pitch, pitch, size]
            if self._is_y
            else [pairs.PITCH * size // 8, size, 0]
        )


class _DistanceTables(PairTables):
    def _kernels(self) -> Any:
        plan, (kernel,) = self.plan, self.plan.work.kernels
        specialization = kernel.specialization
        order = sorted(range(2), key=lambda index: plan.work.streamed[index].slot or 0)
        x, y = map(plan.strides, order)
        given = tuple(plan.work.streamed[index].dtype for index in order)
        line = line_address(Routine(specialization, given, F64))
        length = plan.block[REDUCE].dim.extent
        self.pairs[0] = line, length, x[BATCH], x[REDUCE], y[INNER], y[REDUCE], 0, 0
        reducer = specialization.arithmetic(specialization, ())
        sums = self._reserve(pairs.sums_bytes(reducer, plan.block[BATCH].chunk, plan.width))
        return np.array([(kernel.addresses["process"], 0, 0, 0, 0, 0, sums)], KERNEL)
