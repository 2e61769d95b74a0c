"""What every way of running on Dask shares: lining chunks up, and taking results apart."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import flatten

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


def chunked(
    caller: str, given: Sequence[Any], rank: int, positions_matter: bool = False
) -> list[Any]:
    """Dask arrays of one rank whose chunks line up, and of which none is empty without need."""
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


def separated(
    together: Any, call: Call, dtypes: Sequence[DType], parts: Sequence[Any], pick: Any = None
) -> list[Any]:
    """A call's outputs, from an array of objects with the chunks of its full shape. Each is a tuple
    of the outputs' chunks, or else what ``pick`` makes the one output's chunk of."""
    axes, every = call.result_axes(together.ndim), tuple(range(together.ndim))
    extra = {axis: call.options.extra_shape[axis] for axis in axes if axis < 0}
    masked = parts if call.spec.masks_result and call.over.masks_results else ()
    return [
        da.blockwise(
            functools.partial(_picked, pick or operator.itemgetter(number)),
            axes, together, every, new_axes=extra, meta=meta_of(len(axes), dtype, masked),
            token="finalize", align_arrays=False,
        )
        for number, dtype in enumerate(dtypes)
    ]  # fmt: skip


def _picked(pick: Callable[[Any], Any], block: Any) -> Any:
    """``blockwise`` wraps a block in a list for each axis that is dropped."""
    (held,) = flatten([block])
    return scalar_if_0d(pick(held))
