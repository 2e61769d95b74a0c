"""Element-wise ops on Dask arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.core.partial import read_as
from nd4numba.dtypes import DType, element_dtype
from nd4numba.kernels.plans import engine
from nd4numba.kernels.plans.engine import Bound
from nd4numba.kernels.runtime import threads
from nd4numba.ops import Op
from nd4numba.ops.elementwise import Elementwise
from nd4numba.ops.random import RandomOp
from nd4numba.shape import broadcast_shapes

from .chunks import (
    chunk_grid,
    chunked,
    meta_of,
    refuse_outs,
    scalar_if_0d,
)


def constants(op: Op, *values: Array) -> list[Any]:
    """Outputs of ``op`` that are known already, as lazy as the rest."""
    refuse_outs(op.caller, op.target_name, op.targets())
    return list(map(da.asarray, values))


def _transform_chunk(caller: str, op: Bound, declared: Sequence[DType], *blocks: Any) -> Any:
    operands = [arrays.operand(caller, block) for block in blocks]
    for dtype, block in zip(declared, operands, strict=True):
        if read_as(caller, dtype, block) != element_dtype(caller, dtype):
            raise TypeError(
                f"{caller}: a chunk has dtype {block.dtype}, but its array declares {dtype}; "
                f"pass x.astype('{block.dtype}')"
            )
    shape = broadcast_shapes(caller, [block.shape for block in operands])
    out = np.empty(shape, op.specialization.output)
    threads.alone(engine.transform, op, [arrays.data_of(block) for block in operands], out)
    return scalar_if_0d(arrays.deliver(out, None, arrays.joined_masks(operands, shape)))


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
