"""Scans of Dask arrays: each chunk starts from the accumulators of those before it."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from nd4numba.core.call import Aligned, Call, Operands
from nd4numba.core.over.running import Running
from nd4numba.core.partial import Kernels
from nd4numba.kernels.plans import groups, partials, segments
from nd4numba.kernels.plans.engine import Bound, Inputs
from nd4numba.kernels.plans.partials import Partial
from nd4numba.kernels.runtime import threads
from nd4numba.shape import Shape, slice_length

from .chunks import block_key, chunk_grid, chunked, in_memory, meta_of, taken_in


def can_carry(call: Call, has_labels: bool) -> bool:
    """Not without a reducer, nor for lazy labels, of which any number of groups may come."""
    assert isinstance(call.over, Running)
    return not call.spec.is_order_statistic and (call.over.size > 0 or not has_labels)


class _Carry(NamedTuple):
    kernels: Kernels
    total: Partial  # of the chunks so far


class _Chunk(NamedTuple):
    call: Call
    over: Running  # the call's, which knows the chunk's place
    operands: Operands
    kernels: Kernels

    def carried(self) -> tuple[Bound, Inputs, Shape]:
        """The op whose accumulators are handed on, its inputs in their order, and the axes."""
        (operands, shape, axes), (dtype,) = self.call.align(self.operands), self.kernels.results
        course = self.over.course(self.call.caller, dtype, dtype)
        inputs = course.inputs(self.call.inputs(operands, shape), axes)
        op = self.kernels.ops[0].specialized(masked=inputs.masked)
        return self.over.carried(op), inputs, axes

    def nothing_before(self) -> Partial:
        op, inputs, axes = self.carried()
        return partials.identities(op, groups.full_shape(inputs.shape, axes, self.over.size or 1))


@dataclasses.dataclass
class _Scanner:
    call: Call
    declared: Kernels
    length: int  # of a whole slice

    def _opened(self, carry: _Carry | None, start: int, blocks: Any) -> _Chunk:
        """The chunk's elements come after ``start`` others."""
        assert isinstance(self.call.over, Running)
        place = (start, self.length) if self.call.spec.reducer.indexed else (0, 0)
        over = dataclasses.replace(self.call.over, place=place)
        call = self.call._replace(over=over)
        operands = taken_in(call.caller, list(self.declared.read), blocks)
        kernels = self.declared.for_chunk([call], operands)
        if carry is not None:
            kernels.require_like(carry.kernels, call.caller)
        for name, block in operands.items():
            if name in call.spec.inputs and block.dtype.newbyteorder("=") != kernels.read[name]:
                operands[name] = block.astype(kernels.read[name])
        return _Chunk(call, over, operands, kernels)

    def carry(self, before: _Carry | None, start: int, *blocks: Any) -> _Carry:
        chunk = self._opened(before, start, blocks)
        op, inputs, axes = chunk.carried()
        total = threads.alone(segments.total, op, inputs, axes, chunk.over.size)
        return _Carry(chunk.kernels, partials.combine(op, before.total, total) if before else total)

    def chunk(self, carry: _Carry | None, start: int, *blocks: Any) -> Any:
        chunk = self._opened(carry, start, blocks)
        total = carry.total if carry else chunk.nothing_before()
        return in_memory(chunk.call, chunk.operands, total.arrays())[0]


def scan(call: Call, aligned: Aligned) -> Any:
    (operands, shape, axes), declared = aligned, Kernels.declared([call], aligned.operands)
    parts = chunked(call.caller, list(operands.values()), len(shape), True, axes)
    grid, scanner = chunk_grid(parts), _Scanner(call, declared, slice_length(shape, axes))
    name, layer = f"{call.spec.name}-{tokenize(scanner, parts)}", dict[Any, Any]()
    way = -1 if getattr(call.over, "reverse", False) else 1
    sizes = grid[axes[0]][::way] if axes else ()
    starts = list(itertools.accumulate(sizes, initial=0))[:-1][::way]
    for block in np.ndindex(*map(len, grid)):
        keys, carry = [block_key(x, block) for x in parts], None
        start = starts[block[axes[0]]] * slice_length(shape, axes[1:]) if axes else 0
        if axes and 0 <= (previous := block[axes[0]] - way) < len(sizes):
            carry = (f"carry-{name}", *block[: axes[0]], previous, *block[axes[0] + 1 :])
        layer[(f"carry-{name}", *block)] = (scanner.carry, carry, start, *keys)
        layer[(name, *block)] = (scanner.chunk, carry, start, *keys)
    graph = HighLevelGraph.from_collections(name, layer, parts)
    meta = meta_of(len(shape), declared.results[0], parts if call.over.masks_results else ())
    return da.Array(graph, name, grid, meta=meta)
