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
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from . import arrays, checks, memory
from .arrays import Array
from .call import Call, bind_all, leading
from .dtypes import DType
from .kernels.runtime import engine, partials, scans, threads
from .kernels.runtime.engine import Bound, Inputs
from .kernels.runtime.partials import Partial
from .ops import Op
from .ops.elementwise import Elementwise
from .ops.random import RandomOp
from .shape import Shape, reduced_shape


def run(calls: Sequence[Call], found: Mapping[str, Any], outs: Sequence[Any]) -> list[Any]:
    for call, out in zip(calls, outs, strict=True):
        _refuse_outs(call.label, call.convention.output_name, [out])
    return [_scan(calls[0], found)] if calls[0].spec.scans else _reduce(calls, found)


def constants(op: Op, *values: Array) -> list[Any]:
    """Outputs of ``op`` that are known already, as lazy as the rest."""
    _refuse_outs(op.label, op.target_label, op.targets())
    return list(map(da.asarray, values))


def _refuse_outs(label: str, name: str, outs: Sequence[Any]) -> None:
    if any(out is not None for out in outs):
        raise TypeError(
            f"{label}: a Dask input gives a lazy result, so there is no {name}; "
            "use dask.array.store"
        )


def _chunked(
    label: str, given: Sequence[Any], rank: int, positions_matter: bool = False
) -> list[Any]:
    """Dask arrays of one rank whose chunks line up, and of which none is empty without need."""
    found = []
    for value in given:
        x = (
            value
            if arrays.is_chunked(value)
            else da.from_array(value, -1, asarray=False, name=False)
        )
        if not math.isnan(x.size):
            x = x.rechunk(tuple(tuple(filter(None, sizes)) or (0,) for sizes in x.chunks))
        elif positions_matter or len(given) > 1:
            raise ValueError(
                f"{label}: the chunks' sizes are unknown; call compute_chunk_sizes() first"
            )
        found.append(x[(None,) * (rank - x.ndim)] if x.ndim < rank else x)
    return list(da.core.unify_chunks(*(part for x in found for part in (x, tuple(range(rank)))))[1])


def _grid(parts: Sequence[Any]) -> tuple[Shape, ...]:
    """The chunks of the broadcast of arrays from :func:`_chunked`."""
    return tuple(
        next((sizes for sizes in axis if sizes != (1,)), (1,))
        for axis in zip(*(x.chunks for x in parts), strict=True)
    )


def _meta(rank: int, dtype: Any, parts: Sequence[Any] = ()) -> Array:
    empty = np.empty((0,) * rank, dtype)
    return np.ma.MaskedArray(empty) if arrays.is_masked(x._meta for x in parts) else empty


def _inputs(call: Call, names: Sequence[str], blocks: Sequence[Any]) -> Inputs:
    found = dict(zip(names, map(np.asanyarray, blocks), strict=True))
    return memory.inputs_of(call, found, np.broadcast_shapes(*map(np.shape, blocks)))


@dataclasses.dataclass
class _Progress:
    """Of some chunks."""

    partials: list[Partial]  # one for each call
    emptied: Any  # where masks have hidden everything so far
    masked: bool


@dataclasses.dataclass
class _Reduction:
    calls: Sequence[Call]
    ops: Sequence[Bound]
    names: Sequence[str]
    axes: Shape
    grid: tuple[Shape, ...]

    def chunk(self, *blocks: Any, block_id: Shape) -> _Progress:
        return threads.alone(self._chunk, blocks, block_id)

    def _chunk(self, blocks: Sequence[Any], block_id: Shape) -> _Progress:
        inputs = _inputs(self.calls[0], self.names, blocks)
        for call in self.calls:
            if call.refuses_negative_weights:
                checks.check_weights(call, np.asanyarray(blocks[self.names.index("weights")]))
        # Only the chunk shows whether there is a mask. It does not change the accumulator's form.
        ops = [op.specialized(masked=inputs.masked) for op in self.ops]
        found, emptied = partials.reduce(ops, inputs, self.axes), np.array(False)
        if inputs.hidden:
            emptied = np.expand_dims(
                checks.emptied_slices(inputs, self.axes)(inputs.hidden), self.axes
            )
        for call, partial in zip(self.calls, found, strict=True):
            if call.spec.reducer.indexed:
                partial["index"] = self._in_whole(partial["index"], inputs.shape, block_id)
        return _Progress(found, emptied, arrays.is_masked(blocks))

    def _in_whole(self, index: Array, shape: Shape, block_id: Shape) -> Array:
        """An index within a chunk's slices, as one within the whole array's."""
        found = np.isfinite(index)
        whole, rest, stride = np.zeros_like(index), np.where(found, index, 0), 1
        for axis in reversed(self.axes):
            rest, place = np.divmod(rest, max(shape[axis], 1))
            whole += (place + sum(self.grid[axis][: block_id[axis]])) * stride
            stride *= sum(self.grid[axis])
        return np.where(found, whole, index)

    def _joined(self, a: _Progress, b: _Progress) -> _Progress:
        combined = list(map(partials.combine, self.ops, a.partials, b.partials))
        return _Progress(combined, a.emptied & b.emptied, a.masked or b.masked)

    def combine(
        self, parts: Any, axis: Any = None, keepdims: bool = True, computing_meta: bool = False
    ) -> Any:
        if computing_meta:
            return parts
        return functools.reduce(self._joined, flatten([parts]))

    def finalize(self, progress: _Progress, member: int, dtype: DType) -> Any:
        call = self.calls[member]
        result = partials.finalize(self.ops[member], progress.partials[member])
        emptied = np.broadcast_to(progress.emptied, result.shape).copy()
        if call.may_fail("where" in self.names):
            threads.alone(checks.check_indices, call, result, emptied)
        mask = (np.ma.nomask if call.fill else emptied) if progress.masked else None
        with np.errstate(all="ignore"):
            result = arrays.deliver(result.astype(dtype), None, mask)
        return result.reshape(reduced_shape(result.shape, self.axes, call.keepdims))


def _reduce(calls: Sequence[Call], given: Mapping[str, Any]) -> list[Any]:
    lead = leading(calls)
    found, shape, axes = aligned = lead.align(given)
    shapes = [call.output_shape(aligned) for call in calls]
    dtypes = [call.output_type(call.input_types(found)) for call in calls]
    rank, indexed = len(shape), any(call.spec.reducer.indexed for call in calls)
    parts = _chunked(lead.label, list(found.values()), rank, indexed)
    grid, meta = _grid(parts), _meta(rank, object)
    reduction = _Reduction(calls, bind_all(calls, dtypes, found, False), list(found), axes, grid)
    chunks = tuple((1,) * len(sizes) if axis in axes else sizes for axis, sizes in enumerate(grid))
    progress = da.map_blocks(
        reduction.chunk, *parts, chunks=chunks, meta=meta, dtype=object, token=lead.spec.name
    )
    if axes:
        join = reduction.combine
        progress = da.reduction(
            progress, join, join, axes, True, object, concatenate=False, meta=meta, name="combine"
        )
    results, every = [], tuple(range(rank))
    for member, (call, dtype) in enumerate(zip(calls, dtypes, strict=True)):
        finalize = _only(functools.partial(reduction.finalize, member=member, dtype=dtype))
        kept = tuple(axis for axis in every if call.keepdims or axis not in axes)
        meta = _meta(len(kept), dtype, parts)
        result = da.blockwise(finalize, kept, progress, every, meta=meta, token="finalize")
        results.append(result if call.matrix is None else result.reshape(shapes[member]))
    return results


def _call_on_only(function: Any, nested: Any) -> Any:
    (block,) = flatten([nested])
    return function(block)


def _only(function: Any) -> Any:
    """``blockwise`` wraps a block in a list for each axis that is dropped."""
    return functools.partial(_call_on_only, function)


def _transform_chunk(op: Bound, *blocks: Any) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, blocks))
    out = np.empty(shape, op.specialization.output)
    threads.alone(engine.transform, op, [arrays.data_of(block) for block in blocks], out)
    return arrays.deliver(out, None, arrays.joined_masks(blocks, shape))


def transform(op: Elementwise) -> list[Any]:
    if isinstance(op, RandomOp):
        raise TypeError(
            f"{op.label}: random ops take arrays in memory; "
            "use dask.array.random, or compute() the input"
        )
    _refuse_outs(op.label, op.target_label, op.targets())
    sources, declared = op.sources(), op.calculateOutputShape()[0]
    rank = len(declared.shape)
    lazy = [x for x in sources if x.ndim or arrays.is_chunked(x)]
    parts = _chunked(op.label, lazy, rank)
    chunked = iter(parts)
    given = [next(chunked) if x.ndim or arrays.is_chunked(x) else x for x in sources]
    meta = _meta(rank, declared.dataType, parts)
    return [
        da.map_blocks(
            functools.partial(_transform_chunk, bound),
            *given,
            chunks=_grid(parts),
            meta=meta,
            token=op.opName(),
        )
        for bound in op.bind(sources, declared.shape, declared.dataType)
    ]


@dataclasses.dataclass
class _Scanner:
    call: Call
    op: Bound
    names: Sequence[str]
    axes: Shape
    dtype: DType

    def carry(self, before: Partial | None, *blocks: Any) -> Partial:
        inputs = _inputs(self.call, self.names, blocks)
        op = self.op.specialized(masked=inputs.masked)
        (total,) = threads.alone(partials.reduce, [op], inputs, self.axes)
        return total if before is None else partials.combine(op, before, total)

    def chunk(self, carry: Partial | None, *blocks: Any) -> Any:
        inputs = _inputs(self.call, self.names, blocks)
        op, out = self.op.specialized(masked=inputs.masked), np.empty(inputs.shape, self.dtype)
        inputs, view = memory.in_scan_order(self.call, inputs, self.axes, out)
        threads.alone(
            scans.scan, op, inputs, self.axes, view, self.dtype, self.call.exclusive, carry
        )
        return arrays.deliver(out, None, arrays.joined_masks(blocks, out.shape))


def _scan(call: Call, given: Mapping[str, Any]) -> Any:
    found, shape, axes = aligned = call.align(given)
    dtype = call.output_type(call.input_types(found))
    parts = _chunked(call.label, list(found.values()), len(shape), True)
    if len(axes) > 1:  # a run in C order passes through whole inner axes
        sizes = {axis: -1 if axis != axes[0] else "auto" for axis in axes}
        parts = _chunked(
            call.label,
            [parts[0].rechunk(sizes), *(x.rechunk(dict.fromkeys(axes, -1)) for x in parts[1:])],
            len(shape),
        )
    grid = _grid(parts)
    (op,) = bind_all([call], [dtype], found, False)
    scanner = _Scanner(call, op, list(found), axes, dtype)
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
    return da.Array(graph, name, grid, meta=_meta(len(shape), dtype, parts)).reshape(
        call.output_shape(aligned)
    )
