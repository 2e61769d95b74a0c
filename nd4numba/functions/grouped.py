"""Any reduction by group, or over a moving window."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nd4numba import arrays, dispatch, groups, windows
from nd4numba.arrays import Array, Symbol
from nd4numba.call import leading
from nd4numba.foreign import labels as dimensions
from nd4numba.parameters import described
from nd4numba.shape import axis_number

from .members import Members
from .registry import Axis


def _is_lazy(name: str, found: Mapping[str, Any]) -> bool:
    if any(isinstance(array, Symbol) for array in found.values()):
        raise NotImplementedError(
            f"{name}: it has no node in a graph, and no gradient; call it on the evaluated array"
        )
    return any(map(arrays.is_chunked, found.values()))


def _delivered(members: Members, results: list[list[Any]], out: Any) -> Any:
    if out is None:
        return members.packed(results)
    (call, *others), (result, *more) = members.flat, results[0]
    if others or more or members.is_list or arrays.is_chunked(result):
        raise TypeError(f"{members.caller}: out= is for one result in memory")
    call.check_out(out, result.shape, result.dtype)
    mask = np.ma.getmask(result) if np.ma.isMaskedArray(result) else None
    return arrays.deliver(arrays.data_of(result), out, mask)


@described(
    x="An array, or a pair of them for a reduction of two.",
    labels="Integers, shaped like the axes ``axis`` of ``x``. A negative one is in no group.",
    axis="The axis that the labels lie along, or a tuple of them. ``None`` is all of them.",
    size="The number of groups; by default the largest label plus one.",
    fill="The result for a group that no element has the label of.",
    keepdims="Keep the reduced axes after the first, with length 1.",
)
def group_reduce(
    x: Any,
    labels: Any,
    op: Any,
    axis: Axis = None,
    *,
    size: int | None = None,
    fill: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    **options: Any,
) -> Any:
    """A reduction of each group of elements that share a label.

    The groups take the place of the first reduced axis.

    >>> group_reduce([[1, 10], [2, 20], [6, 60]], [0, 1, 0], "mean", axis=0)
    array([[ 3.5, 35. ],
           [ 2. , 20. ]])
    """
    name = "group_reduce"
    members = Members.of(name, op, axis, options)
    found, calls = members.take_in(x, options), members.flat
    size = None if size is None else arrays.whole_number(name, "size", size, least=0)
    is_lazy = _is_lazy(name, found)
    aligned = leading(calls).align(found)
    first = x[0] if "y" in found else x
    labels = groups.labels_of(
        name, dimensions.along(name, "labels", labels, first, aligned.axes), aligned
    )
    if is_lazy or _is_lazy(name, {"labels": labels}):
        results = dispatch.adapter("dask_grouped").by_group(calls, aligned, labels, size, fill)
    else:
        results = groups.reduce(calls, found, groups.grouping_of(name, labels, size), fill)
    dropped = () if keepdims else aligned.axes[1:]
    index = (..., *(0 if one in dropped else slice(None) for one in range(len(aligned.shape))))
    return _delivered(members, [[result[index] for result in own] for own in results], out)


@described(
    x="An array, or a pair of them for a reduction of two.",
    window="How many elements a window has.",
    axis="The axis that the window moves along.",
    min_count="The fewest elements that must count in a window; by default all of them.",
    center="Put each element at the middle of its window, not at the end.",
    fill="The result for a window with too few elements. With none it is NaN, and a result that is"
    " not a float becomes float64.",
)
def rolling(
    x: Any,
    window: int,
    op: Any,
    axis: int = -1,
    *,
    min_count: int | None = None,
    center: bool = False,
    fill: Any = None,
    out: Array | None = None,
    **options: Any,
) -> Any:
    """A reduction of a moving window of elements. The result has the shape of ``x``.

    >>> rolling([1, 5, 3, 2], 2, "max")
    array([nan,  5.,  5.,  3.])
    """
    name = "rolling"
    if "keepdims" in options:
        raise TypeError(f"{name}: the result has the shape of x, so there is no keepdims")
    moving = windows.Moving.of(name, window, min_count, bool(center), fill)
    members = Members.of(name, op, axis_number(name, axis), options)
    found = members.take_in(x, options)
    is_lazy = _is_lazy(name, found)
    if not leading(members.flat).align(found).axes:
        raise ValueError(f"{name}: x is a scalar, and has no axis to move along")
    route: Any = dispatch.adapter("dask_grouped").by_window if is_lazy else windows.reduce
    results: Sequence[list[Any]] = [route(call, found, moving) for call in members.flat]
    return _delivered(members, list(results), out)
