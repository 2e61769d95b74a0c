"""Results by axis that are merged, as a tree, from those of the chunks."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten

from nd4numba import arrays, spec
from nd4numba.arrays import Array
from nd4numba.core import finish, route
from nd4numba.core.call import Aligned, Call, Operands
from nd4numba.core.over.axes import Axes
from nd4numba.core.partial import Accumulating, Kernels, PartialResult
from nd4numba.kernels.runtime import threads
from nd4numba.options.order import Top
from nd4numba.shape import Shape

from .chunks import (
    Output,
    chunk_grid,
    chunked,
    in_memory,
    index_in_whole,
    meta_of,
    ordered_axes,
    outputs_of,
    separated,
    taken_in,
)

_BINS, _EDGES = -1, -2  # for ``blockwise``, beside the numbers of the input's axes


def partial_result(
    calls: tuple[Call, ...], declared: Kernels, blocks: Sequence[Any], grid: Sequence[Shape],
    block_id: Shape, by: Any = None,
) -> PartialResult:  # fmt: skip
    """Of one chunk, with its indices counted in the whole array."""
    operands = taken_in(calls[0].caller, list(declared.read), blocks)
    kernels = declared.for_chunk(calls, operands)
    prepared = Accumulating.of(calls, kernels, operands)
    result = threads.alone(prepared.run, kernels, operands, by)
    result.move_indices(lambda i: index_in_whole(i, prepared.shape, prepared.axes, grid, block_id))
    return result


@dataclasses.dataclass
class _Reducers:
    calls: tuple[Call, ...]
    declared: Kernels
    grid: tuple[Shape, ...]

    def chunk(self, *blocks: Any, block_id: Shape) -> PartialResult:
        return partial_result(self.calls, self.declared, blocks, self.grid, block_id)

    def join(self, parts: Sequence[PartialResult]) -> PartialResult:
        return functools.reduce(lambda a, b: a.joined(b, self.calls[0].caller), parts)


def _joining(join: Any, parts: Any, axis: Any, keepdims: bool, computing_meta: bool = False) -> Any:
    return parts if computing_meta else join(list(flatten([parts])))


def _merged(steps: Any, name: str, parts: Sequence[Any], axes: Shape) -> Any:
    """An array of objects, each of some whole slices: the ``steps`` make one for each chunk, and
    join them."""
    meta, name = meta_of(len(steps.grid), object), f"{name}-{tokenize(steps, parts)}"
    chunks = tuple((1,) * len(sizes) if a in axes else sizes for a, sizes in enumerate(steps.grid))
    each = da.map_blocks(steps.chunk, *parts, chunks=chunks, meta=meta, dtype=object, name=name)
    if not axes:
        return each
    join = functools.partial(_joining, steps.join)
    return da.reduction(
        each, join, join, axes, True, object, concatenate=False, meta=meta, name="combine"
    )


def finalized(calls: Sequence[Call], declared: Kernels) -> list[Output]:
    """For tasks that return something with a ``result`` for each call."""
    pairs = enumerate(zip(calls, declared.results, strict=True))
    return [Output(call, dtype, functools.partial(_result, call, n)) for n, (call, dtype) in pairs]


def _result(call: Call, number: int, partial: Any) -> Any:
    return threads.alone(partial.result, call, number)


def reducers(calls: Sequence[Call], aligned: Aligned, _: None) -> list[Any]:
    (operands, shape, axes), declared = aligned, Kernels.declared(calls, aligned.operands)
    is_indexed = any(call.spec.reducer.indexed for call in calls)
    ordered = ordered_axes(calls, axes)
    parts = chunked(calls[0].caller, list(operands.values()), len(shape), is_indexed, ordered)
    steps = _Reducers(tuple(calls), declared, chunk_grid(parts))
    return separated(
        _merged(steps, calls[0].spec.name, parts, axes), finalized(calls, declared), parts
    )


def _count(call: Call, names: Sequence[str], *blocks: Any) -> Any:
    return in_memory(call, taken_in(call.caller, names, blocks[:-1]), blocks[-1])[0]


def histogram(call: Call, aligned: Aligned, edges: Any) -> Any:
    (operands, shape, axes), every = aligned, tuple(range(len(aligned.shape)))
    parts = chunked(call.caller, list(operands.values()), len(shape), True)
    grid, (dtype,) = chunk_grid(parts), call.output_types(operands)
    counts = da.blockwise(
        functools.partial(_count, call._replace(over=Axes(axes, True)), list(operands)),
        (*every, _BINS), *(item for x in parts for item in (x, every)),
        da.asarray(edges).rechunk(-1), (_EDGES,),
        adjust_chunks={axis: (1,) * len(grid[axis]) for axis in axes},
        new_axes={_BINS: call.options.extra_shape[0]}, meta=meta_of(len(every) + 1, dtype),
        concatenate=True, token=call.spec.name,
    )  # fmt: skip
    return route.reduce(
        spec.SUM, call.caller, counts, axes, None, None, call.over.keepdims, True, False
    )


class _Candidates(NamedTuple):
    """The best of some chunks, along the last axis. An index of -1 stands for no element."""

    values: Array
    indices: Array
    masked: bool


@dataclasses.dataclass
class _Ranking:
    call: Call
    names: list[str]
    axes: Shape
    grid: tuple[Shape, ...]

    def _best(self, operands: Operands, axes: Shape) -> list[Any]:
        assert isinstance(self.call.options, Top)
        options = dataclasses.replace(self.call.options, is_partial=True)
        results = in_memory(self.call._replace(options=options, over=Axes(axes)), operands)
        return [np.moveaxis(result, axes[0] if axes else -1, -1) for result in results]

    def chunk(self, *blocks: Any, block_id: Shape) -> _Candidates:
        results = self._best(taken_in(self.call.caller, self.names, blocks), self.axes)
        values, indices = map(arrays.data_of, results)
        whole = index_in_whole(indices, blocks[0].shape, self.axes, self.grid, block_id)
        return _Candidates(values, np.where(indices < 0, -1, whole), arrays.is_masked(results))

    def join(self, parts: Sequence[_Candidates]) -> _Candidates:
        values, indices, masked = zip(*parts, strict=True)
        both = [np.concatenate(field, -1) for field in (values, indices)]
        order = both[1].argsort()  # so that the lower index still wins a tie
        x, places = (np.take_along_axis(field, order, -1) for field in both)
        best, chosen = self._best({"x": x, "where": places >= 0}, (x.ndim - 1,))
        places = np.where(chosen < 0, -1, np.take_along_axis(places, chosen, -1))
        return _Candidates(best, places, any(masked))

    def finalize(self, best: _Candidates) -> tuple[Any, ...]:
        call, axes = self.call, self.axes
        shape = call.laid_out(np.expand_dims(best.values, axes).shape[:-1])
        results = [np.moveaxis(a, -1, axes[0] if axes else -1).reshape(shape) for a in best[:2]]
        emptied, dtypes = np.ma.nomask if best.masked else None, [a.dtype for a in results]
        masks = threads.alone(
            finish.masks, call, results, dtypes, len(self.grid), emptied, True, None
        )
        return tuple(map(arrays.deliver, results, (None, None), masks))


def top(call: Call, aligned: Aligned) -> list[Any]:
    operands, shape, axes = aligned
    parts = chunked(call.caller, list(operands.values()), len(shape), True)
    ranking = _Ranking(call, list(operands), axes, chunk_grid(parts))
    together = _merged(ranking, "topk", parts, axes).map_blocks(
        ranking.finalize, meta=meta_of(len(shape), object)
    )
    return separated(together, outputs_of(call, operands), parts)
