"""What every way of running on Dask shares: lining chunks up, and taking results apart."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.core import route
from nd4numba.core.call import Call, Operands
from nd4numba.dtypes import DType
from nd4numba.kernels.runtime import threads
from nd4numba.shape import Shape


def refuse_outs(caller: str, name: str, outs: Sequence[Any]) -> None:
    if any(out is not None for out in outs):
        raise TypeError(
            f"{caller}: a Dask input gives a lazy result, so there is no {name}; "
            "use dask.array.store"
        )


def of_scalars(
    function: Callable[..., Array], given: Sequence[Any], size: int, dtype: DType
) -> Any:
    """A lazy array of one axis, from a function of some lazy scalars."""
    return da.from_delayed(dask.delayed(function, pure=True)(*given), (size,), dtype)  # type: ignore[attr-defined]


def of_blocks(
    caller: str, function: Callable[..., Array], given: Sequence[Any], whole: Sequence[Any],
    rank: int, dtype: DType,
) -> Any:  # fmt: skip
    """A lazy array, from a function of the chunks of some arrays and of the ``whole`` of others."""
    parts = chunked(caller, given, rank, True)
    others = (dask.delayed(np.asarray, pure=True)(one) for one in whole)  # type: ignore[attr-defined]
    task = functools.partial(threads.alone, function)
    return da.map_blocks(task, *parts, *others, meta=meta_of(rank, dtype), token=caller)


def ordered_axes(calls: Sequence[Call], axes: Shape) -> Shape:
    """Those along which partial results must be combined in C order."""
    return () if all(call.spec.reducer.commutes for call in calls) else axes


def chunked(
    caller: str, given: Sequence[Any], rank: int, positions_matter: bool = False,
    ordered: Shape = (),
) -> list[Any]:  # fmt: skip
    """Dask arrays of one rank whose chunks line up, and of which none is empty without need.

    Along the ``ordered`` axes they follow each other in C order, so only the first is cut.
    """
    if len(ordered) > 1:
        first, *others = parts = chunked(caller, given, rank, True)
        if not first.size or all(x.numblocks[axis] == 1 for x in parts for axis in ordered[1:]):
            return parts
        first = first.rechunk({axis: -1 if axis != ordered[0] else "auto" for axis in ordered})
        return chunked(
            caller, [first, *(x.rechunk(dict.fromkeys(ordered, -1)) for x in others)], rank
        )
    if dask.config.get("array.query-planning", None):
        raise NotImplementedError(
            f"{caller}: Dask's experimental array.query-planning is not supported; turn it off"
        )
    parts = []
    for value in given:
        x = value if arrays.is_chunked(value) else da.from_array(value, -1, asarray=False)
        if not math.isnan(x.size):
            x = rechunked(x, tuple(tuple(filter(None, sizes)) or (0,) for sizes in x.chunks))
        elif positions_matter or len(given) > 1:
            raise ValueError(
                f"{caller}: the chunks' sizes are unknown; call compute_chunk_sizes() first"
            )
        parts.append(x[(None,) * (rank - x.ndim)] if x.ndim < rank else x)
    if len(parts) == 1:
        return parts
    grid = da.core.unify_chunks(*(item for x in parts for item in (x, tuple(range(rank)))))[0]
    return [fitted(x, [grid[axis] for axis in range(rank)]) for x in parts]


def rechunked(x: Any, chunks: tuple[Shape, ...]) -> Any:
    """Dask leaves an array with no elements as it is, or fails on it."""
    if x.size or x.chunks == chunks:
        return x.rechunk(chunks)
    return da.from_array(meta_of(1, x.dtype, [x]).reshape(x.shape), chunks, asarray=False)


def fitted(x: Any, grid: Sequence[Shape]) -> Any:
    """With the chunks of the ``grid``, except along the axes that it is broadcast along."""
    return rechunked(
        x, tuple((1,) if n == 1 else sizes for n, sizes in zip(x.shape, grid, strict=True))
    )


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


def block_key(x: Any, block: Sequence[int]) -> tuple[Any, ...]:
    """Of the chunk that ``x`` gives to a block of the broadcast."""
    return (
        x.name,
        *(min(index, count - 1) for index, count in zip(block, x.numblocks, strict=True)),
    )


def in_memory(call: Call, operands: Operands, by: Any = None) -> list[Any]:
    return threads.alone(route.route((call,), operands).run, operands, None, by)


def index_in_whole(
    index: Array, shape: Shape, axes: Shape, grid: Sequence[Shape], block_id: Shape
) -> Array:
    """An index within a chunk's slices, as one within the whole array's."""
    is_index = np.isfinite(index)
    whole, rest, stride = np.zeros_like(index), np.where(is_index, index, 0), 1
    for axis in reversed(axes):
        rest, place = np.divmod(rest, max(shape[axis], 1))
        whole += (place + sum(grid[axis][: block_id[axis]])) * stride
        stride *= sum(grid[axis])
    return np.where(is_index, whole, index)


def scalar_if_0d(result: Any) -> Any:
    """As Dask's own chunks are."""
    return result if result.ndim else result[()]


class Output(NamedTuple):
    """One of a call's. ``pick`` makes its chunk of what a task has returned."""

    call: Call
    dtype: DType
    pick: Callable[[Any], Any]

    def meta(self, rank: int, parts: Sequence[Any]) -> Array:
        call = self.call
        is_masked = call.spec.masks_result and call.over.masks_results
        return meta_of(len(call.result_axes(rank)), self.dtype, parts if is_masked else ())

    def chunk(self, block: Any) -> Any:
        """``blockwise`` wraps a block in a list for each axis that is dropped."""
        (held,) = flatten([block])
        return scalar_if_0d(self.pick(held))


def outputs_of(call: Call, operands: Operands) -> list[Output]:
    """For tasks that return a tuple of them."""
    dtypes = call.output_types(operands)
    return [Output(call, dtype, operator.itemgetter(n)) for n, dtype in enumerate(dtypes)]


def separated(together: Any, outputs: Sequence[Output], parts: Sequence[Any]) -> list[Any]:
    """From an array of objects, which has the chunks of the outputs' full shape."""
    results, rank = [], together.ndim
    for output in outputs:
        axes = output.call.result_axes(rank)
        extra = {axis: output.call.options.extra_shape[axis] for axis in axes if axis < 0}
        keywords = {"new_axes": extra, "meta": output.meta(rank, parts), "token": "finalize"}
        results.append(da.blockwise(output.chunk, axes, together, tuple(range(rank)), **keywords))
    return results


def assembled(
    name: str, layer: dict[Any, Any], chunks: Sequence[Shape], outputs: Sequence[Output],
    parts: Sequence[Any],
) -> list[Any]:  # fmt: skip
    """The same, from a ``layer`` with a task for each of those chunks. One output alone is made by
    those very tasks, since Dask takes longer to run two than we take over a small chunk."""
    meta = meta_of(len(chunks), object)
    if len(outputs) == 1:
        (output,) = outputs
        tasks = {b: layer.pop((name, *b)) for b in np.ndindex(*map(len, chunks))}
        call, meta = output.call, output.meta(len(chunks), parts)
        extra, axes = call.options.extra_shape, call.result_axes(len(chunks))
        for block, task in tasks.items():
            layer[(name, *(block[axis] if axis >= 0 else 0 for axis in axes))] = (
                output.chunk,
                task,
            )
        chunks = call.laid_out(chunks, [(extent,) for extent in extra])
    made = da.Array(
        HighLevelGraph.from_collections(name, layer, parts), name, tuple(chunks), meta=meta
    )
    return [made] if len(outputs) == 1 else separated(made, outputs, parts)
