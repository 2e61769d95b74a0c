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

from . import arrays, memory
from .arrays import Array
from .call import Call, leading
from .dtypes import DType, element_dtype
from .kernels.plans import engine, partials, scans
from .kernels.plans.engine import Bound, Inputs
from .kernels.plans.partials import Partial
from .kernels.runtime import threads
from .ops import Op
from .ops.elementwise import Elementwise
from .ops.random import RandomOp
from .progress import Kernels, Progress, inputs_of, read_as
from .shape import Shape, broadcast_shapes, reduced_shape


def run(calls: Sequence[Call], found: Mapping[str, Any], outs: Sequence[Any]) -> list[Any]:
    for call, out in zip(calls, outs, strict=True):
        refuse_outs(call.caller, call.convention.output_name, [out])
    return [_scan(calls[0], found)] if calls[0].spec.scans else _reduce(calls, found)


def constants(op: Op, *values: Array) -> list[Any]:
    """Outputs of ``op`` that are known already, as lazy as the rest."""
    refuse_outs(op.caller, op.target_name, op.targets())
    return list(map(da.asarray, values))


def refuse_outs(caller: str, name: str, outs: Sequence[Any]) -> None:
    if any(out is not None for out in outs):
        raise TypeError(
            f"{caller}: a Dask input gives a lazy result, so there is no {name}; "
            "use dask.array.store"
        )


def chunked(
    caller: str, given: Sequence[Any], rank: int, positions_matter: bool = False
) -> list[Any]:
    """Dask arrays of one rank whose chunks line up, and of which none is empty without need."""
    if dask.config.get("array.query-planning", None):
        raise NotImplementedError(
            f"{caller}: Dask's experimental array.query-planning is not supported; turn it off"
        )
    found = []
    for value in given:
        x = value if arrays.is_chunked(value) else da.from_array(value, -1, asarray=False)
        if not math.isnan(x.size):
            x = x.rechunk(tuple(tuple(filter(None, sizes)) or (0,) for sizes in x.chunks))
        elif positions_matter or len(given) > 1:
            raise ValueError(
                f"{caller}: the chunks' sizes are unknown; call compute_chunk_sizes() first"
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


def taken_in(caller: str, names: Sequence[str], blocks: Sequence[Any]) -> dict[str, Any]:
    """A chunk may be of any kind, whatever its array declares."""
    return arrays.operands(caller, dict(zip(names, blocks, strict=True)))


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
class Reduction:
    calls: Sequence[Call]
    declared: Kernels
    axes: Shape
    grid: tuple[Shape, ...]

    def chunk(self, *blocks: Any, block_id: Shape) -> Progress:
        return self.begun(blocks, block_id, None)

    def begun(self, blocks: Sequence[Any], block_id: Shape, grouping: Any) -> Progress:
        given = taken_in(self.calls[0].caller, list(self.declared.read), blocks)
        kernels, shape = (
            self.declared.for_chunk(self.calls, given),
            inputs_of(self.calls[0], given).shape,
        )
        progress = threads.alone(Progress.of, self.calls, kernels, given, self.axes, grouping)
        return progress.reindexed(
            lambda i: index_in_whole(i, shape, self.axes, self.grid, block_id)
        )

    def combine(
        self, parts: Any, axis: Any = None, keepdims: bool = True, computing_meta: bool = False
    ) -> Any:
        if computing_meta:
            return parts
        return functools.reduce(lambda a, b: a.joined(b, self.calls[0].caller), flatten([parts]))

    def finalize(self, progress: Progress, member: int) -> Any:
        call = self.calls[member]
        result = progress.result(call, member, self.axes)
        return _scalar_if_0d(result.reshape(reduced_shape(result.shape, self.axes, call.keepdims)))

    def joined(self, parts: Sequence[Any]) -> Any:
        """An array whose chunks are each the progress through some whole slices."""
        axes, meta = self.axes, meta_of(len(self.grid), object)
        chunks = tuple((1,) * len(own) if a in axes else own for a, own in enumerate(self.grid))
        name = f"{self.calls[0].spec.name}-{tokenize(self, parts)}"
        each = da.map_blocks(self.chunk, *parts, chunks=chunks, meta=meta, dtype=object, name=name)
        return merged(each, self.combine, axes)


def merged(each: Any, join: Any, axes: Shape) -> Any:
    """Join the objects that are an array's chunks, as a tree."""
    meta = meta_of(each.ndim, object)
    if not axes:
        return each
    return da.reduction(
        each, join, join, axes, True, object, concatenate=False, meta=meta, name="combine"
    )


def _reduce(calls: Sequence[Call], given: Mapping[str, Any]) -> list[Any]:
    lead = leading(calls)
    found, shape, axes = aligned = lead.align(given)
    shapes = [call.output_shape(aligned) for call in calls]
    declared = Kernels.declared(calls, found)
    rank, indexed = len(shape), any(call.spec.reducer.indexed for call in calls)
    parts = chunked(lead.caller, list(found.values()), rank, indexed)
    reduction = Reduction(calls, declared, axes, chunk_grid(parts))
    progress = reduction.joined(parts)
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


def _transform_chunk(caller: str, op: Bound, declared: Sequence[DType], *blocks: Any) -> Any:
    found = [arrays.operand(caller, block) for block in blocks]
    for dtype, block in zip(declared, found, strict=True):
        if read_as(caller, dtype, block) != element_dtype(caller, dtype):
            raise TypeError(
                f"{caller}: a chunk has dtype {block.dtype}, but its array declares {dtype}; "
                f"pass x.astype('{block.dtype}')"
            )
    shape = broadcast_shapes(caller, [block.shape for block in found])
    out = np.empty(shape, op.specialization.output)
    threads.alone(engine.transform, op, [arrays.data_of(block) for block in found], out)
    return _scalar_if_0d(arrays.deliver(out, None, arrays.joined_masks(found, shape)))


def transform(op: Elementwise) -> list[Any]:
    if isinstance(op, RandomOp):
        raise TypeError(
            f"{op.caller}: random ops take arrays in memory; "
            "use dask.array.random, or compute() the input"
        )
    refuse_outs(op.caller, op.target_name, op.targets())
    sources, declared = op.sources(), op.calculateOutputShape()[0]
    rank = len(declared.shape)
    lazy = [x for x in sources if x.ndim or arrays.is_chunked(x)]
    parts = chunked(op.caller, lazy, rank)
    in_turn = iter(parts)
    given = [next(in_turn) if x.ndim or arrays.is_chunked(x) else x for x in sources]
    meta = meta_of(rank, declared.dataType, parts)
    return [
        da.map_blocks(
            functools.partial(_transform_chunk, op.caller, bound, [x.dtype for x in given]),
            *given,
            chunks=chunk_grid(parts),
            meta=meta,
            name=f"{op.opName()}-{tokenize(bound, given)}",
        )
        for bound in op.bind(sources, declared.shape, declared.dataType)
    ]


class _Carry(NamedTuple):
    kernels: Kernels
    total: Partial  # of the chunks so far


@dataclasses.dataclass
class _Scanner:
    call: Call
    declared: Kernels
    axes: Shape

    def _opened(self, carry: _Carry | None, blocks: Any) -> tuple[Any, Inputs, Kernels, Bound]:
        found = taken_in(self.call.caller, list(self.declared.read), blocks)
        inputs, kernels = inputs_of(self.call, found), self.declared.for_chunk([self.call], found)
        if carry is not None:
            kernels.require_like(carry.kernels, self.call.caller)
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
    declared = Kernels.declared([call], found)
    parts = chunked(call.caller, list(found.values()), len(shape), True)
    if len(axes) > 1:  # a run in C order passes through whole inner axes
        sizes = {axis: -1 if axis != axes[0] else "auto" for axis in axes}
        parts = chunked(
            call.caller,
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
