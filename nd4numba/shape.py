"""Axes, output shapes, and strides fused into as few loops as they allow. Imports no Numba."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.exceptions import AxisError

Shape = tuple[int, ...]


def normalize_axes(name: str, axis: Any, ndim: int) -> Shape:
    """Return sorted, non-negative axes by NumPy's rules: ``None`` is all, a repeat is an error."""
    if axis is None:
        return tuple(range(ndim))
    given = axis if isinstance(axis, tuple | list | range) else (axis,)
    axes = sorted(normalize_axis(name, one, ndim) for one in given)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name}: duplicate value in axis={axis!r}; name each axis once")
    return tuple(axes)


def axis_number(name: str, axis: Any) -> int:
    if type(axis) is not int and (
        isinstance(axis, bool) or not hasattr(axis, "__index__") or np.ndim(axis)
    ):
        raise TypeError(f"{name}: an axis must be an integer, not {axis!r}")
    return operator.index(axis)


def normalize_axis(name: str, axis: Any, ndim: int) -> int:
    index = axis_number(name, axis)
    if not -ndim <= index < ndim:
        raise AxisError(index, ndim, name)
    return index % ndim


def reduced_shape(shape: Sequence[Any], axes: Shape, keepdims: bool) -> tuple[Any, ...]:
    if keepdims:
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def known_size(shape: Sequence[Any]) -> int | None:
    return None if None in shape else math.prod(shape)


def slice_length(shape: Shape, axes: Shape) -> int:
    return math.prod(shape[axis] for axis in axes)


def flat_strides(shape: Shape, axes: Iterable[int]) -> Shape:
    """Strides, in elements, that number the positions within ``axes`` in C order."""
    strides, stride = [0] * len(shape), 1
    for axis in sorted(axes, reverse=True):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def along(axes: Shape, rank: int) -> tuple[slice | None, ...]:
    """The index that lays an array's axes along these, among so many."""
    return tuple([slice(None) if axis in axes else None for axis in range(rank)])


def slabs(shape: Shape, axes: Shape, most: int) -> Iterator[tuple[slice, ...]]:
    """Pieces of at most so many whole slices."""
    kept, cuts = [1 if axis in axes else n for axis, n in enumerate(shape)], []
    for axis, extent in enumerate(kept):
        step = max(1, most // math.prod(kept[axis + 1 :]))
        pieces = [slice(start, start + step) for start in range(0, extent, step)]
        cuts.append(pieces if len(pieces) > 1 else [slice(None)])
    return itertools.product(*cuts)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def broadcast_shapes(name: str, shapes: Sequence[Any]) -> Any:
    """NumPy's broadcasting, where an extent or a whole shape may be ``None`` for unknown."""
    if any(shape is None for shape in shapes):
        return None
    if len(set(shapes)) == 1:
        return shapes[0]
    result: list[int | None] = []
    for axis in range(-max(map(len, shapes)), 0):
        extents = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(extents) > 1 and any(n != n for n in extents):
            raise ValueError(
                f"{name}: the chunks' sizes are unknown; call compute_chunk_sizes() first"
            )
        if len(extents - {None}) > 1:
            raise ValueError(f"{name}: shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(next(iter(extents - {None} or extents), 1))
    return tuple(result)


def broadcast_strides(array: Any, rank: int) -> Shape:
    """An array's strides once it is broadcast: 0 along any axis that it lacks or has only once."""
    strides = (stride if n > 1 else 0 for n, stride in zip(array.shape, array.strides, strict=True))
    return (0,) * (rank - array.ndim) + tuple(strides)


class Dim(NamedTuple):
    """One axis, or several that have been fused."""

    extent: int
    strides: Shape  # one for each operand
    has_first_axis: bool = False

    def distance(self, operand: int) -> float:
        """Between an operand's elements. A broadcast axis counts as the farthest."""
        return abs(self.strides[operand]) or math.inf


class Fused(NamedTuple):
    offsets: Shape  # of each operand's first element in the loops, from its lowest address
    kept: list[Dim]  # innermost first
    reduced: list[Dim]


def fuse(
    shape: Shape, axes: Shape, strides: Sequence[Shape], lead: int, *, flip: bool, sort: bool
) -> Fused:
    """Drop axes of length 1, order the rest as the ``lead`` operand lies in memory, and join
    neighbours. A permuted or reversed view of a C-contiguous array becomes C-contiguous again.

    Reduced axes are reversed only with ``flip``, and reordered only with ``sort``.
    """
    offsets = [0] * len(strides)
    kept: list[Dim] = []
    reduced: list[Dim] = []
    for axis, extent in reversed(list(enumerate(shape))):
        if extent == 1:
            continue
        steps = tuple(operand[axis] for operand in strides)
        if steps[lead] < 0 and (flip or axis not in axes):
            steps = tuple(-step for step in steps)
        offsets = [at + (extent - 1) * max(0, -s) for at, s in zip(offsets, steps, strict=True)]
        (reduced if axis in axes else kept).append(Dim(extent, steps, axis == 0))
    kept.sort(key=lambda dim: dim.distance(lead))
    if sort:
        reduced.sort(key=lambda dim: dim.distance(lead))
    empty = [dim for dim in reduced if not dim.extent]
    return Fused(tuple(offsets), _joined(kept), empty[:1] or _joined(reduced))


def _joined(dims: list[Dim]) -> list[Dim]:
    joined: list[Dim] = []
    for dim in dims:
        if joined and dim.strides == tuple(joined[-1].extent * s for s in joined[-1].strides):
            inner = joined.pop()
            dim = Dim(
                inner.extent * dim.extent, inner.strides, inner.has_first_axis or dim.has_first_axis
            )
        joined.append(dim)
    return joined
