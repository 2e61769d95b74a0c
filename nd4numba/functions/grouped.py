"""Any reduction by group, or over a moving window."""

from __future__ import annotations

from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.core import route
from nd4numba.core.call import leading
from nd4numba.core.over.axes import Axes
from nd4numba.core.over.groups import Groups, grouping_of, labels_of
from nd4numba.core.over.windows import Windows
from nd4numba.foreign import frames
from nd4numba.foreign import labels as dimensions
from nd4numba.parameters import described

from .named import Ops
from .registry import LAST, Axis, axis_of

_OUT = "An array to write into. For several results it is a tuple, and for a list of ops a dict."


@described(
    x="An array, or a pair of them for a reduction of two.",
    labels="Integers, shaped like the axes ``axis`` of ``x``. A negative one is in no group.",
    axis="The axis that the labels lie along, or a tuple of them. ``None`` is all of them.",
    size="The number of groups; by default the largest label plus one.",
    fill="The result for a group that no element has the label of.",
    out=_OUT,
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
    out: Any = None,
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
    first = x[0] if isinstance(x, tuple | list) and len(x) == 2 else x
    if frames.has_labels(labels) and frames.has_labels(first):
        plain = Ops.of(name, op, options, Axes, axis, False)
        is_pair = len(plain.calls[0].spec.inputs) > 1
        if dimensions.is_labelled(first):
            axes = leading(plain.calls).align(plain.take_in(x, options)).axes
        else:
            axes = plain.calls[0].axes(max(map(np.ndim, x)) if is_pair else np.ndim(x))
        first = first if is_pair else x
        frames.compare(name, "labels", labels, first, axes)
        labels = dimensions.along(name, "labels", labels, first, axes)
    by = labels = labels_of(name, labels)
    size = None if size is None else arrays.whole_number(name, "size", size, least=0)
    if is_known := isinstance(labels, np.ndarray):
        size = (by := grouping_of(name, labels, size)).size
    elif size is None and arrays.is_chunked(labels):
        raise ValueError(
            f"{name}: the labels are lazy, so size= must say how many groups there are"
        )
    ops = Ops.of(name, op, options, Groups, axis, keepdims, labels.shape, size, fill)
    operands = ops.take_in(x, options, outs := ops.outs(out))
    if is_known:
        return ops.packed(route.run(ops.calls, operands, outs, by))
    lazy = route.lazy(ops.calls, [labels, *operands.values()])
    return ops.packed(lazy.run(operands, route.given(outs), labels))


@described(
    x="An array, or a pair of them for a reduction of two.",
    window="How many elements a window has.",
    axis="The axis that the window moves along.",
    min_count="The fewest elements that must count in a window; by default all of them.",
    center="Put each element at the middle of its window, not at the end.",
    fill="The result for a window with too few elements. With none it is NaN, and a result that is"
    " not a float becomes float64.",
    out=_OUT,
)
def rolling(
    x: Any,
    window: int,
    op: Any,
    axis: int = LAST,
    *,
    min_count: int | None = None,
    center: bool = False,
    fill: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """A reduction of a moving window of elements. The result has the shape of ``x``.

    >>> rolling([1, 5, 3, 2], 2, "max")
    array([nan,  5.,  5.,  3.])
    """
    name = "rolling"
    if "keepdims" in options:
        raise TypeError(f"{name}: the result has the shape of x, so there is no keepdims")
    axis = axis_of(name, axis, x)
    ops = Ops.of(name, op, options, Windows, axis, window, min_count, center, fill)
    operands = ops.take_in(x, options, outs := ops.outs(out))
    return ops.packed(route.run(ops.calls, operands, outs))
