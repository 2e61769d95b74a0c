"""An order kernel as a job for the tile loop: its memory, its results, and its request."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from nd4numba.shape import Shape, round_up

from ..compiler import llvm
from ..loops.bounds import ROOM
from ..loops.copying import Copy, copy_kernel
from ..loops.microkernels import Kernel
from ..order import keys, lanes, microkernels, ranking, records, selection, sorting
from ..order.catalog import OrderKernel
from ..order.keys import IndexedKeys, Keys
from ..order.records import FEW, PADDING, REQUEST, ROW_BYTES, RUN, TILE
from ..records import BATCH, INNER, KERNEL, LABELS, LANES, NO_LIMIT, OUTER
from ..reducer import Mode, Specialization
from ..runtime import memo
from ..runtime.launch import Array
from ..simd.formats import kernel_type
from ..simd.maths import highest
from ..simd.vector import I64, U8, DType
from . import order_plan
from .engine import Inputs, group_result, per_slice
from .job import Job
from .schedule import Plan
from .tables import CopyLoop, RowTables, Tables, odd_lines
from .work import ExtraAxis, Operand, Ragged, Work

_FAULT = (REQUEST.names or ()).index("fault")
# Keys that take a fraction of a second: to select among, and to sort with their payloads.
_MOST_SELECTED, _MOST_SORTED = 1 << 23, 1 << 20


class Output(NamedTuple):
    array: Array  # a slice's results lie along its first axis; the others are the inputs'
    first: int  # among the words of a slice's results
    dtype: DType  # of those words


def outputs_of(results: Sequence[Array], dtype: DType) -> list[Output]:
    return [Output(result, first, dtype) for first, result in enumerate(results)]


def specialize(seen: Sequence[DType], masked: bool, indexed: bool = False) -> Specialization:
    """``seen`` has the dtypes in which the elements, and any weights, are read."""
    inputs = tuple(kernel_type(dtype.newbyteorder("=")) for dtype in seen)
    return Specialization(IndexedKeys if indexed else Keys, inputs, masked=masked, mode=Mode.ORDER)


def key_type_of(kernel: OrderKernel, specialization: Specialization) -> DType:
    return I64 if kernel.is_ranking else keys.key_type(specialization.inputs[0], kernel.in_lanes)


def addresses(
    kernel: OrderKernel, specialization: Specialization, labels: DType | None = None
) -> dict[str, int]:
    """Compile all that a kernel calls."""
    key = key_type_of(kernel, specialization)

    def compiled(part: Any, signature: Any = None) -> int:
        if isinstance(part, str):
            return microkernels.address(part, specialization, key, labels)
        return llvm.address_of(part, signature) if part else 0

    parts = {name: compiled(name) for name in kernel.microkernels}
    parts["process"] = compiled(kernel.process, records.PROCESS)
    parts["combine"] = compiled(kernel.combine, records.COMBINE)
    parts["finalize"] = compiled(kernel.finalize, records.FINALIZE)
    parts |= {"map": compiled(kernel.map)} if kernel.map else {}
    if kernel.own:
        parts["own_process"] = compiled(kernel.own.process, records.PROCESS)
        parts["own_finalize"] = compiled(kernel.own.finalize, records.FINALIZE)
    if "sort_many" in parts:
        parts |= {"sort": compiled(selection.sort_keys, records.SORT), "many": sorting.many(key)}
    if kernel.is_ranking:
        parts["untie"] = compiled(ranking.untie, records.UNTIE)
        parts["assign"] = compiled(ranking.assign, records.ASSIGN)
    elif "partition" in parts:
        parts["settle"] = compiled(selection.settle, records.SETTLE)
    return parts


def key_fields(dtype: DType, key: DType) -> dict[str, int]:
    fields = {"kind": keys.kind(dtype), "zero": keys.zero_key(dtype)}
    return {**fields, "key_size": key.itemsize, "missing": int(highest(key))}


class OrderJob(Job):
    def __init__(
        self, shape: Shape, axes: Shape, kernel: OrderKernel, specialization: Specialization,
        operands: Sequence[Operand], ragged: Ragged | None,
    ) -> None:  # fmt: skip
        labels = next((one.seen_as for one in operands if one.slot == LABELS), None)
        dtype, parts = specialization.inputs[0], addresses(kernel, specialization, labels)
        key = key_type_of(kernel, specialization)
        fields = {name: value for name, value in parts.items() if name in REQUEST.fields}  # type: ignore[operator]
        fields |= key_fields(dtype, key) | {"words": kernel.words}
        fields |= _accumulators(kernel, key.itemsize) | _scratch(kernel, key.itemsize)
        self._template = np.zeros(1, REQUEST)
        for name, value in fields.items():
            self._template[name] = value

        size = fields["stride"] // (LANES if kernel.in_lanes else 1)
        compiled = Kernel(specialization, parts, {"slice": np.dtype((np.void, size))}, None, 1)
        work = Work(shape, axes, [compiled], operands, cost=_cost(kernel), ragged=ragged)
        self.has_long_blocks = kernel.length > (
            _MOST_SORTED if kernel.has_payload else _MOST_SELECTED
        )
        held = numba.config.NUMBA_NUM_THREADS * (size + fields["results"]) * kernel.is_ranking
        super().__init__(
            order_plan.plan(work, kernel),
            lambda plan: (_Tables if kernel.in_lanes else _RowTables)(
                plan, fields["results"], kernel
            ),
            order_plan.promised_bytes(work.input_bytes) + held,
        )

    def request(self, **fields: Any) -> Array:
        """An array among the ``fields`` is passed by its address, so the caller must keep it."""
        request = self._template.view(U8).copy().view(REQUEST)  # ten times as quick as by fields
        for name, value in fields.items():
            request[name] = value.ctypes.data if isinstance(value, np.ndarray) else value
        return request


@dataclasses.dataclass(frozen=True)
class Launch:
    """An order job's step. For groups, it takes a ``Grouping``."""

    job: OrderJob
    words: Array  # its request
    fields: Mapping[str, Any]  # of which the request may have only the addresses

    @classmethod
    def of(cls, job: OrderJob, fields: Mapping[str, Any]) -> Launch:
        return cls(job, job.request(**fields).view(I64), fields)

    def within(self, wholes: Sequence[Array], parts: Sequence[Array]) -> Launch:
        return Launch(self.job.within(wholes, parts), self.words, self.fields)

    def __call__(self, arrays: tuple[Array, ...], by: Any) -> int:
        words = self.words.copy()
        if self.job.tables.plan.work.groups:
            words[-1] = by.index().address
        if self.job.has_long_blocks:
            self.job.run_aside(words.view(U8), arrays, (self, by))
        else:
            self.job.run(words.view(U8), arrays)
        return words.item(_FAULT)


def order_job(
    kernel: OrderKernel,
    specialization: Specialization,
    inputs: Inputs,
    axes: Shape,
    outputs: Sequence[Output],
    groups: Ragged | None = None,
) -> OrderJob:
    """With ``groups``, the groups lie along the first reduced axis of the outputs."""
    operands = inputs.operands(specialization.inputs)
    describe = group_result if groups else per_slice
    for array, first, dtype in outputs:
        extra_axis = ExtraAxis(first, len(array), array.strides[0] if len(array) > 1 else 0, dtype)
        operands.append(describe(array[0, ...], inputs.shape, axes, extra_axis=extra_axis))
    return remembered_job(inputs.shape, axes, kernel, specialization, tuple(operands), groups)


def remembered_job(*arguments: Any) -> OrderJob:
    key = (OrderJob, *arguments)
    return memo.recall(key) or memo.remember(key, OrderJob(*arguments))


def _cost(kernel: OrderKernel) -> int:
    """How many times as long as usual an element may take, which says how often to pause."""
    if kernel.own:
        return 64 * kernel.length
    if kernel.writes_blocks or kernel.words > 1 << 18:  # so many bins miss the cache
        return 64
    return 8 * (1 + kernel.words // kernel.length) if kernel.length else 1


def _row_bytes(kernel: OrderKernel, key_size: int) -> int:
    payload = 8 * (kernel.length + FEW) if kernel.has_payload else 0
    return ROW_BYTES + kernel.length * key_size + PADDING + payload


def _accumulators(kernel: OrderKernel, key_size: int) -> dict[str, int]:
    if not kernel.in_lanes:
        size = kernel.fixed_bytes or odd_lines(_row_bytes(kernel, key_size))
        return {"length": kernel.length, "stride": size}
    length = round_up(kernel.length, lanes.BLOCK_ROWS)
    network = lanes.network(length, key_size)
    # One row has the sizes, and microkernels read past the last: ``moments`` by up to eight.
    stride = odd_lines((2 + length + 8 * ("moments" in kernel.microkernels)) * LANES * key_size)
    fields = {"network": network.ctypes.data, "pairs": len(network)}
    return {"in_lanes": 1, "length": length, "stride": stride, **fields}


def _scratch(kernel: OrderKernel, key_size: int) -> dict[str, int]:
    """Where each part of a worker's scratch starts."""
    most, run = kernel.length + FEW, RUN * key_size
    is_copied = kernel.has_payload and not kernel.is_ranking
    sizes = {
        "cuts": most // 8,
        "spare": max(kernel.spares * (most * key_size + PADDING), run),
        "keys": _row_bytes(kernel, key_size) if is_copied else run,
        "positions": max(run, most * key_size * is_copied),
        "ends": 8 * (kernel.length + ROOM) * kernel.writes_blocks,
        "results": 0,
    }
    offsets, start = {}, round_up(TILE.itemsize, 64)
    for name, size in sizes.items():
        offsets[name] = start
        start += 0 if kernel.in_lanes else round_up(size + PADDING, 64)
    return offsets


class _Tables(Tables):
    def __init__(self, plan: Plan, results: int, kernel: OrderKernel) -> None:
        self._results, self._words = results, kernel.words
        # Bytes from one slice's results to the next's, and from one of its words to the next.
        self._steps = (
            (8, 8 * plan.capacity) if isinstance(kernel.finalize, str) else (8 * kernel.words, 8)
        )
        super().__init__(plan)

    def _kernels(self) -> Any:
        parts = self.plan.work.kernels[0].addresses
        scratch = self._reserve(self._results + 8 * self._words * self.plan.capacity)
        steps = (parts.get(name, 0) for name in ("process", "combine", "finalize", "map"))
        return np.array([(*steps, 0, 0, scratch)], KERNEL)

    def _describe_result(self, record: Any, index: int, operand: Operand) -> None:
        assert operand.extra_axis is not None
        first, number, stride, dtype = operand.extra_axis
        record["offset"] -= min(0, (number - 1) * stride)
        record["buffer"] = self.kernels[0]["result"] + self._results + self._steps[1] * first
        record["copy"] = copy_kernel(dtype, operand.dtype, Copy.CAST)
        across = BATCH if self.plan.pattern.interleaved else INNER
        loops = [
            CopyLoop(across, 1, NO_LIMIT, self._steps[0], self.plan.strides(index)[across]),
            CopyLoop(OUTER, number, NO_LIMIT, self._steps[1], stride),
        ]
        if stride == operand.dtype.itemsize:
            loops.reverse()
        record["copy_loops"] = [tuple(loop) for loop in (*loops, CopyLoop(OUTER, 1, 1, 0, 0))]


class _RowTables(_Tables, RowTables):
    pass
