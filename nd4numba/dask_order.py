"""Order statistics of Dask arrays. ``topk`` and ``histogram`` merge partial results; the others
need a whole slice at once, and so join the chunks of the reduced axes."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten

from . import arrays, dispatch, spec
from .arrays import Array
from .call import Call
from .dask import chunk_grid, chunked, index_in_whole, merged, meta_of, refuse_outs, taken_in
from .dtypes import DType
from .kernels.runtime import threads
from .order.options import Histogram, Options, Top
from .order.route import check_enough, declared
from .shape import Shape, slice_length

_JOINED_BYTES = 128 << 20  # of a chunk that is made of whole slices
_MEMBERS, _EDGES = -1, -2  # for ``blockwise``, beside the numbers of the input's axes


def run(calls: Sequence[Call], given: Mapping[str, Any], outs: Sequence[Any]) -> list[Any]:
    (call,) = calls
    refuse_outs(call.caller, "out", outs)
    found, shape, axes = aligned = call.align(given)
    parts = chunked(call.caller, list(found.values()), len(shape), True)
    dtypes = declared(call, aligned)[1]
    step = _Step(call._replace(axis=axes, keepdims=False), list(found), axes)
    if isinstance(call.order, Histogram):
        results = [_histogram(step, parts, dtypes[0])]
    elif isinstance(call.order, Top):
        results = _top(step, parts, dtypes)
    else:
        results = _of_whole_slices(step, parts, dtypes)
    return [_shaped(call, shape, axes, result) for result in results]


def of_scalars(
    function: Callable[..., Array], given: Sequence[Any], size: int, dtype: DType
) -> Any:
    """A lazy array of one axis, from a function of some lazy scalars."""
    return da.from_delayed(dask.delayed(function, pure=True)(*given), (size,), dtype)  # type: ignore[attr-defined]


class _Step(NamedTuple):
    call: Call
    names: list[str]
    axes: Shape

    def on(self, options: Options, blocks: Sequence[Any]) -> list[Any]:
        """Each result with the input's axes, those that were reduced as 1, and then its members."""
        call = self.call._replace(order=options)
        found = taken_in(call.caller, self.names, blocks)
        results = threads.alone(dispatch.route((call,), found, None).run, found, None)
        kept = [1 if axis in self.axes else n for axis, n in enumerate(found["x"].shape)]
        first = options.place(self.axes, len(kept) - len(self.axes))
        members = range(first, first + len(options.members))
        results = [np.moveaxis(result, members, range(-len(members), 0)) for result in results]
        return [result.reshape(*kept, math.prod(options.members)) for result in results]

    def mapped(self, function: Any, parts: Sequence[Any], meta: Array, *extra: Any) -> Any:
        """An array of the results for each chunk, in the form that :meth:`on` gives."""
        grid, every = chunk_grid(parts), tuple(range(parts[0].ndim))
        ones = {axis: (1,) * len(grid[axis]) for axis in self.axes}
        return da.blockwise(
            function, (*every, _MEMBERS), *(item for x in parts for item in (x, every)), *extra,
            adjust_chunks=ones, new_axes={_MEMBERS: math.prod(self.call.order.members)},
            meta=meta, concatenate=True, token=self.call.spec.name,
        )  # fmt: skip


def _shaped(call: Call, shape: Shape, axes: Shape, result: Any) -> Any:
    """From the form that :meth:`_Step.on` gives to the one that the call declares."""
    options: Options = call.order
    keeps = [call.keepdims or axis not in axes for axis in range(len(shape))]
    if isinstance(options, Top) and axes:
        keeps[axes[0]] = False
    result = result[tuple(slice(None) if keep else 0 for keep in keeps)]
    if not options.members:
        return result[..., 0]
    result = da.moveaxis(result, -1, options.place(axes, sum(keeps)))
    return (
        result.reshape(*options.members, *result.shape[1:]) if len(options.members) > 1 else result
    )


def _worker_bytes() -> float:
    """The memory of the smallest worker of the cluster, or else of this machine."""
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):  # there is no client
            workers = sys.modules["distributed"].get_client().scheduler_info()["workers"].values()
            if limits := [worker["memory_limit"] for worker in workers if worker["memory_limit"]]:
                return min(limits)
    return arrays.machine_bytes()


def in_whole_slices(caller: str, parts: Sequence[Any], axes: Shape) -> Sequence[Any]:
    """The operands, with one chunk along each reduced axis."""
    x = parts[0]
    size = sum(slice_length(part.shape, axes) * part.itemsize for part in parts)
    if any(x.numblocks[axis] > 1 for axis in axes):
        if 2 * size > (room := _worker_bytes()):  # its chunks are held while they are joined
            raise ValueError(
                f"{caller}: one slice takes {size / 2**30:,.2f} GiB, and a worker with "
                f"{room / 2**30:,.2f} GiB cannot join its chunks; reduce fewer axes, or estimate "
                "quantiles from a histogram, which merges partial results"
            )
        chunks = {axis: -1 if axis in axes else "auto" for axis in range(x.ndim)}
        x = x.rechunk(chunks, block_size_limit=min(_JOINED_BYTES, room // 16))
        parts = [
            part.rechunk(
                [own if n > 1 else -1 for n, own in zip(part.shape, x.chunks, strict=True)]
            )
            for part in parts
        ]
    return parts


def _of_whole_slices(step: _Step, parts: Sequence[Any], dtypes: Sequence[DType]) -> list[Any]:
    parts, function = (
        in_whole_slices(step.call.caller, parts, step.axes),
        functools.partial(_all_results, step),
    )
    together = step.mapped(function, parts, meta_of(parts[0].ndim + 1, object))
    return separated(together, dtypes, parts)


def _all_results(step: _Step, *blocks: Any) -> list[Any]:
    return step.on(step.call.order, blocks)


def _one_result(index: int, results: Sequence[Any]) -> Any:
    return results[index]


def separated(together: Any, dtypes: Sequence[DType], parts: Sequence[Any]) -> list[Any]:
    """From an array whose chunks are each a list of results."""
    return [
        together.map_blocks(
            functools.partial(_one_result, index), meta=meta_of(together.ndim, dtype, parts)
        )
        for index, dtype in enumerate(dtypes)
    ]


def _count_chunk(step: _Step, covers: bool, *blocks: Any) -> Any:
    return step.on(Histogram(blocks[-1], covers), blocks[:-1])[0]


def _histogram(step: _Step, parts: Sequence[Any], dtype: DType) -> Any:
    options, bare = step.call.order, step._replace(call=step.call._replace(order=None))
    count = functools.partial(_count_chunk, bare, options.covers)
    edges = da.asarray(options.edges).rechunk(-1)
    counts = step.mapped(count, parts, meta_of(parts[0].ndim + 1, dtype), edges, (_EDGES,))
    return dispatch.reduce(
        spec.SUM, step.call.caller, counts, step.axes, None, None, True, True, False
    )


class _Candidates(NamedTuple):
    """The best of some chunks. An index of -1 stands for no element."""

    values: Array
    indices: Array
    masked: bool


@dataclasses.dataclass
class _Ranking:
    step: _Step
    grid: tuple[Shape, ...]

    @property
    def options(self) -> Top:
        return dataclasses.replace(self.step.call.order, is_partial=True)

    def chunk(self, *blocks: Any, block_id: Shape) -> _Candidates:
        results = self.step.on(self.options, blocks)
        values, indices = map(arrays.data_of, results)
        whole = index_in_whole(indices, blocks[0].shape, self.step.axes, self.grid, block_id)
        return _Candidates(values, np.where(indices < 0, -1, whole), arrays.is_masked(results))

    def combine(self, parts: Any, axis: Any, keepdims: bool, computing_meta: bool = False) -> Any:
        if computing_meta:
            return parts
        values, indices, masked = zip(*flatten([parts]), strict=True)
        joined = [np.concatenate(field, -1) for field in (values, indices)]
        order = joined[1].argsort()  # so that the lower index still wins a tie
        found, places = (np.take_along_axis(field, order, -1) for field in joined)
        last = (found.ndim - 1,)
        merge = _Step(self.step.call._replace(axis=last), ["x", "where"], last)
        best, chosen = (field[..., 0, :] for field in merge.on(self.options, [found, places >= 0]))
        places = np.where(chosen < 0, -1, np.take_along_axis(places, chosen, -1))
        return _Candidates(best, places, any(masked))

    def finalize(self, best: _Candidates) -> list[Any]:
        if not best.masked:
            check_enough(self.step.call.caller, best.indices)
        mask = best.indices < 0 if best.masked else None
        return [arrays.deliver(field, None, mask) for field in (best.values, best.indices)]


def _top(step: _Step, parts: Sequence[Any], dtypes: Sequence[DType]) -> list[Any]:
    grid, rank = chunk_grid(parts), parts[0].ndim
    ranking, meta = _Ranking(step, grid), meta_of(rank, object)
    chunks = tuple((1,) * len(own) if axis in step.axes else own for axis, own in enumerate(grid))
    name = f"topk-{tokenize(ranking, parts)}"
    best = da.map_blocks(ranking.chunk, *parts, chunks=chunks, meta=meta, dtype=object, name=name)
    best = merged(best, ranking.combine, step.axes)
    chunks = (*best.chunks, step.call.order.members)
    together = best.map_blocks(
        ranking.finalize, new_axis=rank, chunks=chunks, meta=meta_of(rank + 1, object)
    )
    return separated(together, dtypes, parts)
