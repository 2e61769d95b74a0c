"""Results that need more than one chunk at once. The pieces are joined, and run as in memory."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from nd4numba import arrays
from nd4numba.core.call import Aligned, Call
from nd4numba.core.labels import numbered
from nd4numba.core.over.axes import Matrix
from nd4numba.shape import Shape, slice_length

from .chunks import (
    Output,
    assembled,
    block_key,
    chunk_grid,
    chunked,
    fitted,
    in_memory,
    meta_of,
    outputs_of,
    separated,
    taken_in,
)

JOINED_BYTES = 128 << 20  # of a chunk that is made of whole slices
_MOST_SERIES = 4096  # in such a chunk, so that one of a matrix is no larger

Piece = tuple[int, slice]  # the number of a chunk along an axis, and some of its rows


def _worker_bytes() -> float:
    """The memory of the smallest worker of the cluster, or else of this machine."""
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):  # there is no client
            workers = sys.modules["distributed"].get_client().scheduler_info()["workers"].values()
            if limits := [worker["memory_limit"] for worker in workers if worker["memory_limit"]]:
                return min(limits)
    return arrays.machine_bytes()


def in_whole_slices(caller: str, parts: Sequence[Any], axes: Shape, most: int = 0) -> list[Any]:
    """The operands, with one chunk along each of the ``axes``. With ``most``, each chunk has about
    so many slices, if they fit."""
    grid = chunk_grid(parts)
    if not most and all(len(grid[axis]) == 1 for axis in axes):
        return list(parts)
    size = sum(slice_length(part.shape, axes) * part.itemsize for part in parts)
    if 2 * size > (room := _worker_bytes()):  # its chunks are held while they are joined
        raise ValueError(
            f"{caller}: one slice takes {size / 2**30:,.2f} GiB, and a worker with "
            f"{room / 2**30:,.2f} GiB cannot join its chunks; reduce fewer axes, or estimate "
            "quantiles from a histogram, which merges partial results"
        )
    shape, limit = tuple(map(sum, grid)), min(JOINED_BYTES, room // 16, most * size or math.inf)
    wanted = tuple(-1 if axis in axes or 0 in shape else "auto" for axis in range(len(grid)))
    grid = da.core.normalize_chunks(wanted, shape, limit, parts[0].dtype, grid)
    return [fitted(part, grid) for part in parts]


def _of_chunk(call: Call, names: Sequence[str], *blocks: Any) -> tuple[Any, ...]:
    operands = taken_in(call.caller, names, blocks)
    if "labels" in operands:
        (call,), operands = numbered((call,), operands)
    return tuple(in_memory(call, operands))


def whole_slices(call: Call, aligned: Aligned) -> list[Any]:
    (operands, shape, axes), outputs = aligned, outputs_of(call, aligned.operands)
    parts = chunked(call.caller, list(operands.values()), len(shape), True)
    parts = in_whole_slices(call.caller, parts, axes)
    full = call.over.full_shape(shape, axes)
    chunks = tuple((full[a],) if a in axes else sizes for a, sizes in enumerate(chunk_grid(parts)))
    task, meta = functools.partial(_of_chunk, call, list(operands)), meta_of(len(shape), object)
    together = da.map_blocks(task, *parts, chunks=chunks, meta=meta, token=call.spec.name)
    return separated(together, outputs, parts)


def _of_pair(call: Call, x: Any, y: Any) -> Any:
    operands = taken_in(call.caller, "xy", (x, y))
    if arrays.masks_of(operands.values()):
        operands = {name: arrays.with_mask(block) for name, block in operands.items()}
    return in_memory(call, operands)[0]


def all_pairs(call: Call, aligned: Aligned) -> Any:
    """A matrix. If it is symmetric, the chunks below its diagonal are those above, transposed."""
    assert isinstance(call.over, Matrix)
    x, y = (chunked(call.caller, [part], 3, True)[0] for part in aligned.operands.values())
    x, y = (in_whole_slices(call.caller, [part], aligned.axes, _MOST_SERIES)[0] for part in (x, y))
    y = x.transpose(1, 0, 2) if call.over.is_symmetric else y
    name, layer = f"{call.spec.name}-{tokenize(call, x, y)}", dict[Any, Any]()
    apart = call._replace(over=Matrix())
    for i, j in np.ndindex(x.numblocks[0], y.numblocks[1]):
        task = functools.partial(_of_pair, call if i == j else apart)
        layer[name, i, j] = task, (x.name, i, 0, 0), (y.name, 0, j, 0)
        if call.over.is_symmetric and i > j:
            layer[name, i, j] = np.transpose, (name, j, i)
    graph = HighLevelGraph.from_collections(name, layer, [x, y])
    return da.Array(graph, name, (x.chunks[0], y.chunks[1]), meta=meta_of(2, np.float64))


def _on_pieces(task: Any, caller: str, axis: int, rows: Sequence[slice], *operands: Any) -> Any:
    """An operand is a list of chunks, or one alone if it is broadcast along the axis."""

    def join(chunks: Any) -> Any:
        if not isinstance(chunks, list):
            return chunks
        pairs = zip(chunks, rows, strict=True)
        pieces = [
            arrays.operand(caller, chunk)[(*[slice(None)] * axis, span)] for chunk, span in pairs
        ]
        concatenate: Any = np.ma.concatenate if arrays.is_masked(pieces) else np.concatenate
        return pieces[0] if len(pieces) == 1 else concatenate(pieces, axis)

    return task(*map(join, operands))


def from_pieces(
    outputs: Sequence[Output], parts: Sequence[Any], axis: int, chunks: Sequence[Shape],
    tasks: Sequence[tuple[Any, Sequence[Piece]]],
) -> list[Any]:  # fmt: skip
    """Each of the result's ``chunks`` along the ``axis`` has a task, which is given its pieces of
    each operand, joined."""
    call = outputs[0].call
    name, layer = f"{call.spec.name}-{tokenize(call, tasks, parts)}", dict[Any, Any]()
    for block in np.ndindex(*map(len, chunks)):
        task, pieces = tasks[block[axis]]
        blocks = [(*block[:axis], number, *block[axis + 1 :]) for number, _ in pieces]
        keys = [
            [block_key(x, b) for b in blocks] if x.shape[axis] != 1 else block_key(x, block)
            for x in parts
        ]
        run = functools.partial(_on_pieces, task, call.caller, axis, [rows for _, rows in pieces])
        layer[(name, *block)] = (run, *keys)
    return assembled(name, layer, chunks, outputs, parts)
