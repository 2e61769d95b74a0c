"""Scans of Dask arrays: each chunk starts from the accumulators of those before it."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from nd4numba import arrays
from nd4numba.core.call import Aligned, Call, Operands
from nd4numba.core.over.running import Running
from nd4numba.core.partial import Kernels
from nd4numba.kernels.plans import partials
from nd4numba.kernels.plans.engine import Trip
from nd4numba.kernels.plans.partials import Partial
from nd4numba.kernels.runtime import threads

from .chunks import (
    block_key,
    chunk_grid,
    chunked,
    meta_of,
    taken_in,
)


class _Carry(NamedTuple):
    kernels: Kernels
    total: Partial  # of the chunks so far


@dataclasses.dataclass
class _Scanner:
    call: Call
    declared: Kernels

    def _opened(self, carry: _Carry | None, blocks: Any) -> tuple[Operands, Kernels, Trip]:
        call = self.call
        operands, shape, axes = call.align(taken_in(call.caller, list(self.declared.read), blocks))
        inputs, kernels = call.inputs(operands, shape), self.declared.for_chunk([call], operands)
        if carry is not None:
            kernels.require_like(carry.kernels, call.caller)
        return (
            operands,
            kernels,
            Trip(inputs, axes, (), [kernels.ops[0].specialized(masked=inputs.masked)]),
        )

    def carry(self, before: _Carry | None, *blocks: Any) -> _Carry:
        _, kernels, (inputs, axes, _, (op,), *_) = self._opened(before, blocks)
        total = threads.alone(partials.total, op, inputs, axes)
        return _Carry(kernels, partials.combine(op, before.total, total) if before else total)

    def chunk(self, carry: _Carry | None, *blocks: Any) -> Any:
        operands, kernels, trip = self._opened(carry, blocks)
        out, over = np.empty(trip.inputs.shape, kernels.results[0]), self.call.over
        assert isinstance(over, Running)
        threads.alone(
            over.scan, trip._replace(results=[out]), out.dtype, carry and carry.total.arrays()
        )
        return arrays.deliver(out, None, arrays.joined_masks(operands.values(), out.shape))


def scan(call: Call, aligned: Aligned) -> Any:
    (operands, shape, axes), declared = aligned, Kernels.declared([call], aligned.operands)
    parts = chunked(call.caller, list(operands.values()), len(shape), True)
    if len(axes) > 1 and parts[0].size:  # a run in C order passes through whole inner axes
        first = parts[0].rechunk({axis: -1 if axis != axes[0] else "auto" for axis in axes})
        others = (x.rechunk(dict.fromkeys(axes, -1)) for x in parts[1:])
        parts = chunked(call.caller, [first, *others], len(shape))
    grid, scanner = chunk_grid(parts), _Scanner(call, declared)
    name, layer = f"{call.spec.name}-{tokenize(scanner, parts)}", dict[Any, Any]()
    back = 1 if getattr(call.over, "reverse", False) else -1
    for block in np.ndindex(*map(len, grid)):
        keys, carry = [block_key(x, block) for x in parts], None
        if axes and 0 <= (previous := block[axes[0]] + back) < len(grid[axes[0]]):
            carry = (f"carry-{name}", *block[: axes[0]], previous, *block[axes[0] + 1 :])
        layer[(f"carry-{name}", *block)] = (scanner.carry, carry, *keys)
        layer[(name, *block)] = (scanner.chunk, carry, *keys)
    graph = HighLevelGraph.from_collections(name, layer, parts)
    return da.Array(graph, name, grid, meta=meta_of(len(shape), declared.results[0], parts))
