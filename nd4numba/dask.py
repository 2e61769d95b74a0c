"""Running ops on Dask arrays, lazily. Loaded when one is first given; nothing here is public.

Chunks run the same kernels as arrays in memory, and their partial results are joined by the
reducer's own ``combine``. Dask supplies the parallelism, so each chunk stays on its
worker's thread.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from . import arrays, checks, memory
from .arrays import Array
from .call import Call, bind_all, leading
from .dtypes import DType, element_dtype, is_time, promote
from .kernels.runtime import engine, partials, scans, threads
from .kernels.runtime.engine import Bound, Inputs
from .kernels.runtime.partials import Partial
from .ops import Op
from .ops.elementwise import Elementwise
from .ops.random import RandomOp
from .shape import Shape, broadcast_shapes, reduced_shape, slice_length


def run(calls: Sequence[Call], found: Mapping[str, Any], outs: Sequence[Any]) -> list[Any]:
    for call, out in zip(calls, outs, strict=True):
        refuse_outs(call.label, call.convention.output_name, [out])
    return [_scan(calls[0], found)] if calls[0].spec.scans else _reduce(calls, found)


def constants(op: Op, *values: Array) -> list[Any]:
    """Outputs of ``op`` that are known already, as lazy as the rest."""
    refuse_outs(op.label, op.target_label, op.targets())
    return list(map(da.asarray, values))


def refuse_outs(label: str, name: str, outs: Sequence[Any]) -> None:
    if any(out is not None for out in outs):
        raise TypeError(
            f"{label}: a Dask input gives a lazy result, so there is no {name}; "
            "use dask.array.store"
        )


def chunked(
    label: str, given: Sequence[Any], rank: int, positions_matter: bool = False
) -> list[Any]:
    """Dask arrays of one rank whose chunks line up, and of which none is empty without need."""
    if dask.config.get("array.query-planning", None):
        raise NotImplementedError(
            f"{label}: Dask's experimental array.query-planning is not supported; turn it off"
        )
    found = []
    for value in given:
        x = value if arrays.is_chunked(value) else da.from_array(value, -1, asarray=False)
        if not math.isnan(x.size):
            x = x.rechunk(tuple(tuple(filter(None, sizes)) or (0,) for sizes in x.chunks))
        elif positions_matter or len(given) > 1:
            raise ValueError(
                f"{label}: the chunks' sizes are unknown; call compute_chunk_sizes() first"
            )
        found.append(x[(None,) * (rank - x.ndim)] if x.ndim < rank else x)
    return list(da.core.unify_chunks(*(part for x in found for part in (x, tuple(range(rank)))))[1])


def chunk_grid(parts: Sequence[Any]) -> tuple[Shape, ...]:
    """The chunks of the broadcast of arrays from :func:`chunked`."""
    return tuple(
        next((sizes for sizes in axis if sizes != (1,)), (1,))
        for axis in zip(*(x.chunks for x in parts), strict=True)
    )


def meta_of(rank: int, dtype: Any, parts: Sequence[Any] = ()) -> Array:
    empty = np.empty((0,) * rank, dtype)
    return np.ma.MaskedArray(empty) if arrays.is_masked(x._meta for x in parts) else empty


def taken_in(label: str, names: Sequence[str], blocks: Sequence[Any]) -> dict[str, Any]:
    """A chunk may be of any kind, whatever its array declares."""
    return arrays.operands(label, dict(zip(names, blocks, strict=True)))


def _inputs(call: Call, found: Mapping[str, Any]) -> Inputs:
    shape = broadcast_shapes(call.label, [block.shape for block in found.values()])
    return memory.inputs_of(call, found, shape)


def _read_as(label: str, declared: DType, block: Any) -> DType:
    """The declared dtype, unless the chunk's values need another: packed netCDF data declares
    int16, and arrives as floats."""
    real, declared = element_dtype(label, block.dtype), element_dtype(label, declared)
    if is_time(real) or is_time(declared):
        return real
    return declared if not block.size else promote(declared, real)


class _Kernels(NamedTuple):
    """What some calls make of the dtypes that chunks really have."""

    read: dict[str, DType]
    results: list[DType]
    ops: list[Bound]

    @classmethod
    def of(cls, calls: Sequence[Call], read: dict[str, DType], empty: bool) -> _Kernels:
        found = {name: np.empty(int(not empty), dtype) for name, dtype in read.items()}
        results = [call.output_type(call.input_types(found)) for call in calls]
        return cls(read, results, bind_all(calls, results, found, False))

    def for_chunk(self, calls: Sequence[Call], found: Mapping[str, Any]) -> _Kernels:
        read = {name: _read_as(calls[0].label, self.read[name], found[name]) for name in found}
        return self if read == self.read else self.of(calls, read, False)

    def require_like(self, other: _Kernels, label: str) -> None:
        for name, dtype in self.read.items():
            if dtype != other.read[name]:
                raise TypeError(
                    f"{label}: some chunks of {name} have dtype {dtype} and others "
                    f"{other.read[name]}; give them one with astype"
                )


def _declared(calls: Sequence[Call], found: Mapping[str, Any]) -> _Kernels:
    read = {name: element_dtype(calls[0].label, array.dtype) for name, array in found.items()}
    return _Kernels.of(calls, read, 0 in found["x"].shape)


def index_in_whole(
    index: Array, shape: Shape, axes: Shape, grid: Sequence[Shape], block_id: Shape
) -> Array:
    """An index within a chunk's slices, as one within the whole array's."""
    found = np.isfinite(index)
    whole, rest, stride = np.zeros_like(index), np.where(found, index, 0), 1
    for axis in reversed(axes):
        rest, place = np.divmod(rest, max(shape[axis], 1))
        whole += (place + sum(grid[axis][: block_id[axis]])) * stride
        stride *= sum(grid[axis])
    return np.where(found, whole, index)


def _scalar_if_0d(result: Any) -> Any:
    """As Dask's own chunks are."""
    return result if result.ndim else result[()]


@dataclasses.dataclass
class _Progress:
    """Of some chunks."""

    kernels: _Kernels
    partials: list[Partial]  # one for each call
    emptied: Any  # where masks have hidden everything so far
    masked: bool
    has_elements: bool


@dataclasses.dataclass
class _Reduction:
    calls: Sequence[Call]
    declared: _Kernels
    axes: Shape
    grid: tuple[Shape, ...]

    def chunk(self, *blocks: Any, block_id: Shape) -> _Progress:
        return threads.alone(self._chunk, blocks, block_id)

    def _chunk(self, blocks: Sequence[Any], block_id: Shape) -> _Progress:
        given = taken_in(self.calls[0].label, list(self.declared.read), blocks)
        inputs, kernels = _inputs(self.calls[0], given), self.declared.for_chunk(self.calls, given)
        for call in self.calls:
            if call.refuses_negative_weights:
                checks.check_weights(call, given["weights"], lambda: inputs)
        # Only the chunk shows whether there is a mask. It does not change the accumulator's form.
        ops = [op.specialized(masked=inputs.masked) for op in kernels.ops]
        found, emptied = partials.reduce(ops, inputs, self.axes), np.array(False)
        if inputs.hidden:
            emptied = np.expand_dims(
                checks.emptied_slices(inputs, self.axes)(inputs.hidden), self.axes
            )
        for call, partial in zip(self.calls, found, strict=True):
            if call.spec.reducer.indexed:
                partial["index"] = index_in_whole(
                    partial["index"], inputs.shape, self.axes, self.grid, block_id
                )
        masked, length = arrays.is_masked(given.values()), slice_length(inputs.shape, self.axes)
        return _Progress(kernels, found, emptied, masked, length > 0)

    def _joined(self, a: _Progress, b: _Progress) -> _Progress:
        if not (a.has_elements and b.has_elements):
            return a if a.has_elements else b
        a.kernels.require_like(b.kernels, self.calls[0].label)
        combined = list(map(partials.combine, a.kernels.ops, a.partials, b.partials))
        return _Progress(a.kernels, combined, a.emptied & b.emptied, a.masked or b.masked, True)

    def combine(
        self, parts: Any, axis: Any = None, keepdims: bool = True, computing_meta: bool = False
    ) -> Any:
        if computing_meta:
            return parts
        return functools.reduce(self._joined, flatten([parts]))

    def finalize(self, progress: _Progress, member: int) -> Any:
        call, op = self.calls[member], progress.kernels.ops[member]
        partial, has_where = progress.partials[member], "where" in self.declared.read
        if not progress.has_elements:  # which unknown chunk sizes have hidden until now
            shape = partials.shape_of(partial)
            shape = tuple(0 if axis in self.axes else n for axis, n in enumerate(shape))
            call.check_slices(shape, self.axes, has_where)
        op = checks.marking_exhausted(call, op) if progress.masked else op
        result = partials.finalize(op, partial)
        emptied = np.broadcast_to(progress.emptied, result.shape).copy()
        if call.may_fail(has_where):
            threads.alone(checks.check_indices, call, result, emptied)
        mask = checks.result_mask(call, result, emptied) if progress.masked else None
        with np.errstate(all="ignore"):
            result = arrays.deliver(result.astype(progress.kernels.results[member]), None, mask)
        return _scalar_if_0d(result.reshape(reduced_shape(result.shape, self.axes, call.keepdims)))


def _reduce(calls: Sequence[Call], given: Mapping[str, Any]) -> list[Any]:
    lead = leading(calls)
    found, shape, axes = aligned = lead.align(given)
    shapes = [call.output_shape(aligned) for call in calls]
    declared = _declared(calls, found)
    rank, indexed = len(shape), any(call.spec.reducer.indexed for call in calls)
    parts = chunked(lead.label, list(found.values()), rank, indexed)
    grid, meta = chunk_grid(parts), meta_of(rank, object)
    reduction = _Reduction(calls, declared, axes, grid)
    chunks = tuple((1,) * len(sizes) if axis in axes else sizes for axis, sizes in enumerate(grid))
    name = f"{lead.spec.name}-{tokenize(reduction, parts)}"
    progress = da.map_blocks(
        reduction.chunk, *parts, chunks=chunks, meta=meta, dtype=object, name=name
    )
    if axes:
        join = reduction.combine
        progress = da.reduction(
            progress, join, join, axes, True, object, concatenate=False, meta=meta, name="combine"
        )
    results, every = [], tuple(range(rank))
    for member, (call, dtype) in enumerate(zip(calls, declared.results, strict=True)):
        finalize = _only(functools.partial(reduction.finalize, member=member))
        kept = tuple(axis for axis in every if call.keepdims or axis not in axes)
        meta = meta_of(len(kept), dtype, parts if call.spec.masks_result else ())
        result = da.blockwise(finalize, kept, progress, every, meta=meta, token="finalize")
        results.append(result if call.matrix is None else result.reshape(shapes[member]))
    return results


def _call_on_only(function: Any, nested: Any) -> Any:
    (block,) = flatten([nested])
    return function(block)


def _only(function: Any) -> Any:
    """``blockwise`` wraps a block in a list for each axis that is dropped."""
    return functools.partial(_call_on_only, function)


def _transform_chunk(label: str, op: Bound, declared: Sequence[DType], *blocks: Any) -> Any:
    found = [arrays.operand(label, block) for block in blocks]
    for dtype, block in zip(declared, found, strict=True):
        if _read_as(label, dtype, block) != element_dtype(label, dtype):
            raise TypeError(
                f"{label}: a chunk has dtype {block.dtype}, but its array declares {dtype}; "
                f"pass x.astype('{block.dtype}')"
            )
    shape = broadcast_shapes(label, [block.shape for block in found])
    out = np.empty(shape, op.specialization.output)
    threads.alone(engine.transform, op, [arrays.data_of(block) for block in found], out)
    return _scalar_if_0d(arrays.deliver(out, None, arrays.joined_masks(found, shape)))


def transform(op: Elementwise) -> list[Any]:
    if isinstance(op, RandomOp):
        raise TypeError(
            f"{op.label}: random ops take arrays in memory; "
            "use dask.array.random, or compute() the input"
        )
    refuse_outs(op.label, op.target_label, op.targets())
    sources, declared = op.sources(), op.calculateOutputShape()[0]
    rank = len(declared.shape)
    lazy = [x for x in sources if x.ndim or arrays.is_chunked(x)]
    parts = chunked(op.label, lazy, rank)
    in_turn = iter(parts)
    given = [next(in_turn) if x.ndim or arrays.is_chunked(x) else x for x in sources]
    meta = meta_of(rank, declared.dataType, parts)
    return [
        da.map_blocks(
            functools.partial(_transform_chunk, op.label, bound, [x.dtype for x in given]),
            *given,
            chunks=chunk_grid(parts),
            meta=meta,
            name=f"{op.opName()}-{tokenize(bound, given)}",
        )
        for bound in op.bind(sources, declared.shape, declared.dataType)
    ]


class _Carry(NamedTuple):
    kernels: _Kernels
    total: Partial  # of the chunks so far


@dataclasses.dataclass
class _Scanner:
    call: Call
    declared: _Kernels
    axes: Shape

    def _opened(self, carry: _Carry | None, blocks: Any) -> tuple[Any, Inputs, _Kernels, Bound]:
        found = taken_in(self.call.label, list(self.declared.read), blocks)
        inputs, kernels = _inputs(self.call, found), self.declared.for_chunk([self.call], found)
        if carry is not None:
            kernels.require_like(carry.kernels, self.call.label)
        return found.values(), inputs, kernels, kernels.ops[0].specialized(masked=inputs.masked)

    def carry(self, before: _Carry | None, *blocks: Any) -> _Carry:
        _, inputs, kernels, op = self._opened(before, blocks)
        (total,) = threads.alone(partials.reduce, [op], inputs, self.axes)
        return _Carry(kernels, partials.combine(op, before.total, total) if before else total)

    def chunk(self, carry: _Carry | None, *blocks: Any) -> Any:
        found, inputs, kernels, op = self._opened(carry, blocks)
        out, start = np.empty(inputs.shape, kernels.results[0]), carry.total if carry else None
        inputs, view = memory.in_scan_order(self.call, inputs, self.axes, out)
        threads.alone(
            scans.scan, op, inputs, self.axes, view, out.dtype, self.call.exclusive, start
        )
        return arrays.deliver(out, None, arrays.joined_masks(found, out.shape))


def _scan(call: Call, given: Mapping[str, Any]) -> Any:
    found, shape, axes = aligned = call.align(given)
    declared = _declared([call], found)
    parts = chunked(call.label, list(found.values()), len(shape), True)
    if len(axes) > 1:  # a run in C order passes through whole inner axes
        sizes = {axis: -1 if axis != axes[0] else "auto" for axis in axes}
        parts = chunked(
            call.label,
            [parts[0].rechunk(sizes), *(x.rechunk(dict.fromkeys(axes, -1)) for x in parts[1:])],
            len(shape),
        )
    grid = chunk_grid(parts)
    scanner = _Scanner(call, declared, axes)
    name = f"{call.spec.name}-{tokenize(scanner, parts)}"
    layer: dict[Any, Any] = {}
    for block in np.ndindex(*map(len, grid)):
        keys = [
            (
                x.name,
                *(min(index, count - 1) for index, count in zip(block, x.numblocks, strict=True)),
            )
            for x in parts
        ]
        previous = list(block)
        if axes:
            previous[axes[0]] += 1 if call.reverse else -1
        follows = axes and 0 <= previous[axes[0]] < len(grid[axes[0]])
        carry = (f"carry-{name}", *previous) if follows else None
        layer[(f"carry-{name}", *block)] = (scanner.carry, carry, *keys)
        layer[(name, *block)] = (scanner.chunk, carry, *keys)
    graph = HighLevelGraph.from_collections(name, layer, parts)
    return da.Array(
        graph, name, grid, meta=meta_of(len(shape), declared.results[0], parts)
    ).reshape(call.output_shape(aligned))
