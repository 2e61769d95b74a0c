"""Any reduction by group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.core.call import Call, Operands, leading
from nd4numba.core.labels import grouping_of, labels_of
from nd4numba.core.over.axes import Axes
from nd4numba.core.over.groups import Groups
from nd4numba.foreign import frames
from nd4numba.foreign import labels as dimensions
from nd4numba.parameters import OF_SEVERAL, described
from nd4numba.shape import Shape

from . import group_results
from .named import Ops
from .registry import Axis


@described(
    **OF_SEVERAL,
    labels="Integers, bools or a Categorical, shaped like the axes ``axis`` of ``x`` or else "
    "broadcast to it. A negative one is in no group.",
    axis="The axis that the labels lie along, or a tuple of them. ``None`` is all of them.",
    size="The number of groups; by default the largest label plus one, or that of categories.",
    min_count="The fewest elements that must count in a group.",
    fill="The result for a group with fewer, or whose label no element has.",
    keepdims="Keep the reduced axes after the first, with length 1.",
)
def group_reduce(
    x: Any,
    labels: Any,
    op: Any,
    axis: Axis = None,
    *,
    size: int | None = None,
    min_count: int | None = None,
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
    size = None if size is None else arrays.whole_number(name, "size", size, least=0)
    if type(labels) is not np.ndarray:
        labels, size = _categories(name, labels, size)
        labels = lined_up(name, x, labels, op, axis, options)
    by = labels = labels_of(name, labels)
    if isinstance(labels, np.ndarray):
        size = (by := grouping_of(name, labels, size)).size
    elif size is None and arrays.is_chunked(labels):
        raise ValueError(
            f"{name}: the labels are lazy, so size= must say how many groups there are"
        )
    ops, operands, outs = prepared(
        name, x, labels.shape, op, axis, size, fill, out, keepdims, options
    )
    return ops.packed(run(ops.calls, operands, outs, by, min_count))


def prepared(
    caller: str, x: Any, shape: Shape, op: Any, axis: Axis, size: int | None, fill: Any, out: Any,
    keepdims: Any, options: dict[str, Any],
) -> tuple[Ops, Operands, Sequence[Any]]:  # fmt: skip
    """For labels of that ``shape``: the ops, their operands, and an array or None for each
    output."""
    ops = Ops.of(caller, op, options, Groups, axis, keepdims, shape, size, fill)
    return ops, ops.take_in(x, options, outs := ops.outs(out)), outs


def run(
    calls: Sequence[Call], operands: Operands, outs: Sequence[Any], by: Any, min_count: Any
) -> list[Any]:
    """``by`` is a ``Grouping``, or else lazy labels."""
    least = (
        0 if min_count is None else arrays.whole_number(calls[0].caller, "min_count", min_count, 0)
    )
    if least or _may_broadcast(calls[0], operands, by.shape):
        return group_results.run_in_steps(calls, operands, outs, by, least)
    return group_results.run(calls, operands, outs, by)


def _may_broadcast(call: Call, operands: Operands, given: Shape) -> bool:
    """Whether labels of the ``given`` shape are shaped otherwise than the reduced axes."""
    if len(given) == 1 and type(call.over.axis) is int:  # then they must lie along it
        return False
    if call.over.axis is None and len(operands) == 1 and given == operands["x"].shape:
        return False
    if not (shape := call.common_shape(operands)) or None in shape:
        return False
    axes = call.axes(len(shape))
    return bool(axes) and given != tuple([shape[axis] for axis in axes])


def _categories(caller: str, labels: Any, size: int | None) -> tuple[Any, int | None]:
    """A ``Categorical`` gives its codes, and has a group for each category. But categories that
    are integers are themselves the labels."""
    if (held := frames.categorical(labels)) is None:
        return labels, size
    if held.categories.dtype.kind not in "iu":
        return frames.codes_of(labels), len(held.categories) if size is None else size
    if (held.categories != np.arange(len(held.categories))).any():
        frames.warn(
            f"{caller}: the categories are integers, and so are the labels themselves; pass .codes "
            "for one group for each category, or .astype(int) for these"
        )
    return labels, size


def lined_up(caller: str, x: Any, labels: Any, op: Any, axis: Any, options: Any) -> Any:
    """Labels that have an index or dimensions, beside an ``x`` that has."""
    first = x[0] if isinstance(x, tuple | list) and len(x) == 2 else x
    if not (frames.has_labels(labels) and frames.has_labels(first)):
        return labels
    plain = Ops.of(caller, op, options, Axes, axis, False)
    is_pair = len(plain.calls[0].spec.inputs) > 1
    if dimensions.is_labelled(first):
        axes = leading(plain.calls).align(plain.take_in(x, options)).axes
    else:
        axes = plain.calls[0].axes(max(map(np.ndim, x)) if is_pair else np.ndim(x))
    first = first if is_pair else x
    if labels.ndim > len(axes):  # they vary along a kept axis
        return plain.take_in(x, options, labels=labels)["labels"]
    frames.compare(caller, "labels", labels, first, axes)
    return dimensions.along(caller, "labels", labels, first, axes)
