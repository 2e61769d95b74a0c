"""Running ops on Dask arrays, lazily. Loaded when one is first given; nothing here is public.

Chunks run the same kernels as arrays in memory, and their states are joined by the fold's own
merge. Dask supplies the parallelism, so each chunk stays on its worker's thread.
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

from . import arrays
from .arrays import Array, DType
from .kernels import engine, threads
from .kernels.engine import Operands, States, Task
from .ops import Op, SufficientStatistics
from .ops.elementwise import Elementwise
from .ops.random import RandomOp
from .ops.reduction import Folding, Reduction, emptied_slices, tasks_for
from .ops.scans import Scan
from .shape import Shape, reduced_shape


def evaluate(op: Op) -> list[Any]:
    if isinstance(op, RandomOp):
        raise TypeError(
            f"{op.label}: random ops take arrays in memory; "
            "use dask.array.random, or compute() the input"
        )
    _refuse_targets([op])
    if isinstance(op, Scan):
        return [_scan(op.resolved())]
    if isinstance(op, Elementwise):
        return _transform(op)
    assert isinstance(op, Reduction)
    count = [da.asarray(op.count())] if isinstance(op, SufficientStatistics) else []
    return count + reduce(op.resolved().members())


def _refuse_targets(ops: Sequence[Op]) -> None:
    for op in ops:
        if any(target is not None for target in op.targets()):
            raise TypeError(
                f"{op.label}: a Dask input gives a lazy result, so there is no {op.target_label}; "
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


def _stripped(op: Any, **fields: Any) -> Any:
    """The op without its arrays, to send to workers."""
    return op.detached(**{**dict.fromkeys(op.operand_names), **fields})


def _operands(op: Folding, found: Mapping[str, Any]) -> Operands:
    return op.gather(dict(found), np.broadcast_shapes(*(np.shape(x) for x in found.values())))


def _for_chunk(task: Task, operands: Operands) -> Task:
    """Whether there is a mask is known only from the chunk. It does not change the state's form."""
    return task._replace(variant=task.variant._replace(masked=operands.masked))


@dataclasses.dataclass
class _Partial:
    states: list[States]  # one for each op
    emptied: Any  # where masks have hidden everything so far
    masked: bool


@dataclasses.dataclass
class _Reducer:
    ops: Sequence[Reduction]
    tasks: Sequence[Task]
    names: Sequence[str]
    axes: Shape
    grid: tuple[Shape, ...]

    def chunk(self, *blocks: Any, block_id: Shape) -> _Partial:
        found = {name: np.asanyarray(block) for name, block in zip(self.names, blocks, strict=True)}
        operands = _operands(self.ops[0], found)
        with threads.alone():
            for op, task in zip(self.ops, self.tasks, strict=True):
                if task.variant.weighted:
                    op.detached(weights=found["weights"]).check_operands(operands)
            states = engine.partial_states(
                [_for_chunk(task, operands) for task in self.tasks], operands, self.axes
            )
            emptied = (
                np.expand_dims(emptied_slices(operands, self.axes), self.axes)
                if operands.hidden
                else False
            )
        for task, state in zip(self.tasks, states, strict=True):
            if task.variant.kind.indexed:
                state[-1] = self._in_whole(state[-1], operands.shape, block_id)
        return _Partial(states, emptied, arrays.is_masked(found.values()))

    def _in_whole(self, index: Array, shape: Shape, block_id: Shape) -> Array:
        """An index within a chunk's slices, as one within the whole array's."""
        found = np.isfinite(index)
        whole, rest, stride = np.zeros_like(index), np.where(found, index, 0), 1
        for axis in reversed(self.axes):
            rest, place = np.divmod(rest, max(shape[axis], 1))
            whole += (place + sum(self.grid[axis][: block_id[axis]])) * stride
            stride *= sum(self.grid[axis])
        return np.where(found, whole, index)

    def merge(self, a: _Partial, b: _Partial) -> _Partial:
        states = [
            engine.merge_states(task.variant, *pair)
            for task, *pair in zip(self.tasks, a.states, b.states, strict=True)
        ]
        return _Partial(states, a.emptied & b.emptied, a.masked or b.masked)

    def combine(
        self, parts: Any, axis: Any = None, keepdims: bool = True, computing_meta: bool = False
    ) -> Any:
        if computing_meta:
            return parts
        return functools.reduce(self.merge, flatten([parts]))

    def finish(self, partial: _Partial, member: int, result_type: DType, shape_kept: bool) -> Any:
        op = self.ops[member]
        result = engine.finish_states(self.tasks[member], partial.states[member])
        emptied = np.broadcast_to(partial.emptied, result.shape).copy()
        op.check_result(result, emptied)
        with np.errstate(all="ignore"):
            result = arrays.deliver(
                result.astype(result_type),
                None,
                op.result_mask(emptied) if partial.masked else None,
            )
        return (
            result if shape_kept else result.reshape(reduced_shape(result.shape, self.axes, False))
        )


def reduce(ops: Sequence[Reduction]) -> list[Any]:
    _refuse_targets(ops)
    lead = max(ops, key=lambda op: op.weights is not None)
    found, shape, axes = lead.aligned()
    declared = [op.calculateOutputShape()[0] for op in ops]
    tasks = tasks_for(
        ops, [d.dataType for d in declared], [found[name].dtype for name in lead.inputs], False
    )
    rank = len(shape)
    parts = _chunked(
        lead.label, list(found.values()), rank, any(task.variant.kind.indexed for task in tasks)
    )
    grid = _grid(parts)
    reducer = _Reducer([_stripped(op) for op in ops], tasks, list(found), axes, grid)
    chunks = tuple((1,) * len(sizes) if axis in axes else sizes for axis, sizes in enumerate(grid))
    meta = _meta(rank, object)
    partials = da.map_blocks(
        reducer.chunk, *parts, chunks=chunks, meta=meta, dtype=object, token=lead.opName()
    )
    if axes:
        partials = da.reduction(
            partials,
            reducer.combine,
            reducer.combine,
            axes,
            True,
            object,
            concatenate=False,
            meta=meta,
            name="merge",
        )
    results = []
    for member, (op, wanted) in enumerate(zip(ops, declared, strict=True)):
        dropped = () if op.keepDims else axes
        finish = functools.partial(
            reducer.finish, member=member, result_type=wanted.dataType, shape_kept=not dropped
        )
        every = tuple(range(rank))
        kept = tuple(axis for axis in every if axis not in dropped)
        result = da.blockwise(
            _only(finish),
            kept,
            partials,
            every,
            meta=_meta(len(kept), wanted.dataType, parts),
            token="finish",
        )
        results.append(
            result.reshape(wanted.shape) if getattr(op, "allDistances", False) else result
        )
    return results


def _call_on_only(function: Any, nested: Any) -> Any:
    (block,) = flatten([nested])
    return function(block)


def _only(function: Any) -> Any:
    """``blockwise`` wraps a block in a list for each axis that is dropped."""
    return functools.partial(_call_on_only, function)


def _transform_chunk(task: Task, *blocks: Any) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, blocks))
    out = np.empty(shape, task.variant.output)
    with threads.alone():
        engine.transform(task, [arrays.data_of(block) for block in blocks], out)
    return arrays.deliver(out, None, arrays.joined_masks(blocks, shape, shape))


def _transform(op: Elementwise) -> list[Any]:
    sources, declared = op.sources(), op.calculateOutputShape()[0]
    rank = len(declared.shape)
    lazy = [x for x in sources if x.ndim or arrays.is_chunked(x)]
    parts = _chunked(op.label, lazy, rank)
    chunked = iter(parts)
    given = [next(chunked) if x.ndim or arrays.is_chunked(x) else x for x in sources]
    meta = _meta(rank, declared.dataType, parts)
    return [
        da.map_blocks(
            functools.partial(_transform_chunk, task),
            *given,
            chunks=_grid(parts),
            meta=meta,
            token=op.opName(),
        )
        for task in op.tasks(sources, declared.shape, declared.dataType)
    ]


@dataclasses.dataclass
class _Scanner:
    op: Scan
    names: Sequence[str]
    axes: Shape
    dtype: DType

    def carry(self, before: States | None, *blocks: Any) -> States:
        operands = _operands(self.op, dict(zip(self.names, blocks, strict=True)))
        task = self.op.prepare(operands, self.dtype)
        with threads.alone():
            (total,) = engine.partial_states([task], operands, self.axes)
        return total if before is None else engine.merge_states(task.variant, before, total)

    def chunk(self, carry: States | None, *blocks: Any) -> Any:
        operands = _operands(self.op, dict(zip(self.names, blocks, strict=True)))
        out = np.empty(operands.shape, self.dtype)
        with threads.alone():
            self.op.run(operands, self.axes, out, self.dtype, carry)
        return arrays.deliver(out, None, arrays.joined_masks(blocks, out.shape, out.shape))


def _scan(op: Scan) -> Any:
    found, shape, axes = op.aligned()
    (declared,) = op.calculateOutputShape()
    parts = _chunked(op.label, list(found.values()), len(shape), True)
    if len(axes) > 1:  # a run in C order passes through whole inner axes
        sizes = {axis: -1 if axis != axes[0] else "auto" for axis in axes}
        parts = _chunked(
            op.label,
            [parts[0].rechunk(sizes), *(x.rechunk(dict.fromkeys(axes, -1)) for x in parts[1:])],
            len(shape),
        )
    grid = _grid(parts)
    scanner = _Scanner(_stripped(op), list(found), axes, declared.dataType)
    name = f"{op.opName()}-{tokenize(scanner, parts)}"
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
            previous[axes[0]] += 1 if op.reverse else -1
        follows = axes and 0 <= previous[axes[0]] < len(grid[axes[0]])
        carry = (f"carry-{name}", *previous) if follows else None
        layer[(f"carry-{name}", *block)] = (scanner.carry, carry, *keys)
        layer[(name, *block)] = (scanner.chunk, carry, *keys)
    graph = HighLevelGraph.from_collections(name, layer, parts)
    return da.Array(graph, name, grid, meta=_meta(len(shape), declared.dataType, parts)).reshape(
        declared.shape
    )
