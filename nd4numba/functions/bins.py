"""Any reduction by bin, and histograms of several dimensions."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array, Symbol
from nd4numba.core import route
from nd4numba.core.over.groups import BYTES_EACH
from nd4numba.dtypes import FLOAT64, element_dtype, is_complex, is_time, promote
from nd4numba.foreign import frames, units
from nd4numba.kernels.plans.binning import MOST_BINS, Binning, seen_type
from nd4numba.options import bins as edges_of
from nd4numba.parameters import OF_SEVERAL, described
from nd4numba.shape import broadcast_shapes

from . import group_results, grouped
from .histogram import edges_spanning
from .registry import Axis

_MEANINGS = {
    "bins": "A number of equal bins, or their edges; or a list with one of these for each "
    "dimension.",
    "range": "For each dimension, the first and the last edge, or ``None`` for the least position "
    "and the most. It matters only where ``bins`` is a number.",
}
_OF_HISTOGRAMS = {
    "density": "Scale the counts so that the volume under them is 1.",
    "weights": "What each point adds to its bin, in place of 1.",
}


@described(
    **OF_SEVERAL,
    **_MEANINGS,
    by="The position of each element, or a tuple of them. They are shaped as labels are: like the "
    "axes ``axis`` of ``x``, or else broadcast to it.",
    axis="The axis that the positions lie along, or a tuple of them. ``None`` is all of them.",
    min_count="The fewest elements that must count in a bin.",
    fill="The result for a bin with fewer, or with none.",
)
def bin_reduce(
    x: Any,
    by: Any,
    op: Any,
    bins: Any = 10,
    range: Any = None,
    axis: Axis = None,
    *,
    min_count: int | None = None,
    fill: Any = None,
    out: Any = None,
    **options: Any,
) -> tuple[Any, list[Array]]:
    """A reduction of the elements whose positions share a bin; and a list of the edges.

    The bins are those of :func:`histogramdd`, and take the place of the reduced axes. An element
    whose position is NaN, masked or outside the edges is in none.

    >>> bin_reduce([1, 3, 20], [0.5, 0.7, 2.0], "mean", [0, 1, 2])
    (array([ 2., 20.]), [array([0, 1, 2])])
    """
    name = "bin_reduce"
    if "keepdims" in options:
        raise TypeError(
            f"{name}: the bins take the place of the reduced axes, so there is no keepdims"
        )
    given = by if isinstance(by, tuple) else (by,)
    if not isinstance(by, tuple):
        bins = bins if _length(bins) == 1 and np.ndim(bins[0]) else [bins]
        range = [range] if _length(range) == 2 else range
    given = tuple(grouped.lined_up(name, x, one, op, axis, options) for one in given)
    labels, edges = _binned(name, given, bins, range, skips=True)
    return _reduced(name, x, labels, edges, op, axis, min_count, fill, out, options), edges


def _reduced(
    caller: str, x: Any, labels: Any, edges: Sequence[Array], op: Any, axis: Axis, min_count: Any,
    fill: Any, out: Any, options: dict[str, Any],
) -> Any:  # fmt: skip
    sizes = [len(one) - 1 for one in edges]
    ops, operands, outs = grouped.prepared(
        caller, x, labels.shape, op, axis, math.prod(sizes), fill, out, False, options
    )
    if len(sizes) == 1:
        return ops.packed(grouped.run(ops.calls, operands, outs, labels, min_count))
    declared = [(call, dtype) for call in ops.calls for dtype in call.output_types(operands)]
    _, shape, axes = ops.calls[0].align(operands)
    after = len(shape) - len(axes) - (axes[0] if axes else 0)  # the axes that follow the groups'
    full = [math.prod(sizes) if a in axes else n for a, n in enumerate(shape) if a not in axes[1:]]
    flat = grouped.run(
        ops.calls, operands, group_results.scratches(declared, outs, tuple(full)), labels, min_count
    )
    results = [
        one.reshape(*one.shape[: one.ndim - after - 1], *sizes, *one.shape[one.ndim - after :])
        for one in flat
    ]
    return ops.packed(group_results.delivered(declared, results, outs, operands))


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, list | tuple) or np.ndim(value) else None


def _binned(
    caller: str, given: Sequence[Any], bins: Any, spans: Any, skips: bool
) -> tuple[Any, list[Array]]:
    """A ``Binning``, or lazy labels; and the edges. With ``skips``, NaN has no say in those."""
    count = len(given)
    bins, spans = (
        [bins] * count if _length(bins) is None else bins,
        [None] * count if spans is None else spans,
    )
    for name, value in (("bins", bins), ("range", spans)):
        if not count or _length(value) != count:
            raise ValueError(
                f"{caller}: there are {count} dimensions of positions, so {name} must have an "
                f"entry for each"
            )
    for one, own_bins, span in zip(given, bins, spans, strict=True):
        units.check(caller, {"the positions": one, "bins": own_bins, "range": span})
    positions = [_positions(caller, one) for one in given]
    _check_room(caller, bins)
    rank = len(broadcast_shapes(caller, [one.shape for one in positions]))
    pairs = [_edges(caller, *one, skips) for one in zip(positions, bins, spans, strict=True)]
    edges, covers = [one for one, _ in pairs], [flag for _, flag in pairs]
    if all(isinstance(one, np.ndarray) for one in positions):
        return _binning(covers, *positions, *edges), edges
    dtype = np.dtype(np.int32 if math.prod(len(one) - 1 for one in edges) < 2**31 else np.int64)
    task = functools.partial(_labels, caller, covers)
    return route.adapter("dask").of_blocks(caller, task, positions, edges, rank, dtype), edges


def _positions(caller: str, given: Any) -> Any:
    positions = arrays.operand(f"{caller}: the positions", given)
    if isinstance(positions, Symbol):
        raise NotImplementedError(
            f"{caller}: bins have no node in a graph, and no gradient; call it on the evaluated "
            f"array"
        )
    if is_complex(positions.dtype):
        raise TypeError(
            f"{caller}: the positions must be real or dates, not {positions.dtype}; pass (z.real, "
            f"z.imag)"
        )
    return positions


def _check_room(caller: str, bins: Sequence[Any]) -> None:
    """Before any edges are made."""
    sizes = [
        arrays.whole_number(caller, "bins", one, 1) if _length(one) is None else len(one) - 1
        for one in bins
    ]
    if min(sizes) < 1:
        raise ValueError(f"{caller}: bins must have at least two edges")
    if (needed := math.prod(sizes) * (8 + BYTES_EACH)) > arrays.machine_bytes() or max(
        sizes
    ) > MOST_BINS:
        raise MemoryError(
            f"{caller}: {' x '.join(f'{size:,}' for size in sizes)} bins need "
            f"{needed / 2**30:,.1f} GiB, which is more than can be held; pass fewer"
        )


def _edges(caller: str, positions: Any, bins: Any, span: Any, skips: bool) -> tuple[Any, bool]:
    """And whether they came from the positions."""
    dtype = element_dtype(caller, positions.dtype)
    if is_time(dtype) or _length(bins) is not None:
        return edges_of.given_edges(caller, bins, dtype), False
    if span is not None:
        return edges_of.over_range(caller, span, FLOAT64, int(bins)), False
    return edges_spanning(caller, {"x": positions}, dtype, int(bins), skips), True


def _binning(covers: Sequence[bool], *both: Array) -> Binning:
    """Of the positions, and then their edges."""
    positions, edges = both[: len(covers)], both[len(covers) :]
    seen = (seen_type(one.dtype) for one in positions)
    elements = list(map(edges_of.as_elements, edges, seen, covers))
    data, sizes = list(map(arrays.data_of, positions)), [len(one) - 1 for one in edges]
    return Binning(data, elements, sizes, arrays.masks_of(positions))


def _labels(caller: str, covers: Sequence[bool], *both: Any) -> Array:
    return _binning(covers, *(arrays.operand(caller, one) for one in both)).labels


def _histogram(
    caller: str, given: Sequence[Any], bins: Any, spans: Any, density: Any, weights: Any
) -> tuple[Array, list[Array]]:
    for one in [*given[1:], *([] if weights is None else [weights])]:
        frames.compare(caller, "an array", one, given[0], [0])
        if np.shape(one) != np.shape(given[0]):
            raise ValueError(
                f"{caller}: the shapes {np.shape(given[0])} and {np.shape(one)} differ; each "
                f"point needs one of each"
            )
    labels, edges = _binned(caller, given, bins, spans, skips=False)
    if weights is None:
        x, op = np.broadcast_to(np.uint8(0), labels.shape), "count"
    else:
        x, op = arrays.operand(f"{caller}: weights", weights), "sum"
    options = {"dtype": promote(element_dtype(caller, x.dtype), FLOAT64)} if op == "sum" else {}
    counts = _reduced(caller, x, labels, edges, op, None, None, None, None, options)
    counts = np.ma.filled(counts, 0) if isinstance(counts, np.ndarray) else counts
    counts = counts.astype(promote(counts.dtype, FLOAT64), copy=False)
    if density:
        total = counts.sum()
        for number, one in enumerate(edges):
            counts = (
                counts / edges_of.widths(one)[(slice(None), *[None] * (len(edges) - number - 1))]
            )
        with np.errstate(all="ignore"):
            counts = counts / total
    return counts, edges


@described(
    **_MEANINGS,
    **_OF_HISTOGRAMS,
    sample="An array with a row for each point, or a list with an array for each dimension.",
)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Array, list[Array]]:
    """How many points, or how much of the ``weights``, each bin holds, as float64; and the edges.

    Along each dimension, only the last bin includes its right edge.

    >>> histogramdd([[0, 1, 1], [0, 0, 5]], 2)[0]
    array([[1., 0.],
           [1., 1.]])
    """
    name = "histogramdd"
    if not (isinstance(sample, list | tuple) and len(sample) and np.ndim(sample[0])):
        points = arrays.operand(name, sample)
        if not 1 <= len(points.shape) <= 2:
            raise ValueError(
                f"{name}: sample must have a row for each point, not shape {points.shape}"
            )
        sample = (
            [points]
            if points.ndim == 1
            else [points[:, n] for n in builtins.range(points.shape[1])]
        )
    return _histogram(name, sample, bins, range, density, weights)


@described(
    **_MEANINGS,
    **_OF_HISTOGRAMS,
    x="The first coordinate of each point, which chooses its row of the result.",
    y="The second, which chooses its column.",
)
def histogram2d(
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
) -> tuple[Array, Array, Array]:
    """:func:`histogramdd` in two dimensions. It gives the counts, and the edges of ``x`` and of
    ``y``.

    One array of three or more edges serves both.

    >>> histogram2d([0, 1, 1], [0, 0, 5], [0, 1, 9])[0]
    array([[1., 0.],
           [1., 1.]])
    """
    bins = bins if _length(bins) in (None, 2) else [bins, bins]
    counts, edges = _histogram("histogram2d", (x, y), bins, range, density, weights)
    return counts, edges[0], edges[1]
