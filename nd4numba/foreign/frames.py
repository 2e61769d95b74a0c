"""What pandas' objects say beyond their values: indexes, and the order of categories.

They still meet by position, as arrays do. An index only chooses the axis that a ``Series`` lies
along, and warns of labels that differ.
"""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .labels import is_labelled
from .readers import lineage, read

_FRAMES = {"pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"}
_ALONG_THE_AXIS = ("weights", "labels")  # the operands that lie along it if they have one axis


def is_frame(value: Any) -> bool:
    kind: type = type(value)
    return not _FRAMES.isdisjoint(lineage(kind))


def _is_pandas(value: Any) -> bool:
    kind: type = type(value)
    return "pandas.NDFrame" in lineage(kind)


def categorical(value: Any) -> Any:
    """The ``Categorical`` that it is or holds, if any."""
    kind: type = type(held := getattr(value, "array", value) if "pandas" in sys.modules else None)
    return held if "pandas.Categorical" in lineage(kind) else None


def codes_of(value: Any) -> Any:
    """A series of categories as a series of their codes. Anything else is left as it is."""
    return value if categorical(value) is None else getattr(value, "cat", value).codes


def has_labels(value: Any) -> bool:
    return is_labelled(value) or _is_pandas(value)


def warn(message: str) -> None:
    """At the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("nd4numba."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, level)


def _indexes(value: Any) -> list[Any]:
    """One for each axis, or None for an axis that has none. An unlabelled array has no list."""
    if is_labelled(value):
        return [getattr(value, "indexes", {}).get(dim) for dim in value.dims]
    return value.axes if _is_pandas(value) else []


def _only_counts(index: Any) -> bool:
    """Whether it is the one that pandas makes up."""
    return type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)


def _differ(a: Any, b: Any) -> bool:
    if a is None or b is None or len(a) != len(b) or a.equals(b):
        return False
    return not any(_only_counts(p) and q.dtype.kind not in "iuf" for p, q in ((a, b), (b, a)))


def compare(caller: str, key: str, value: Any, x: Any, axes: Sequence[int]) -> None:
    """Warn if ``value``, which lies along these ``axes`` of ``x``, has other labels there."""
    theirs = _indexes(x)
    if not (theirs and (_is_pandas(value) or _is_pandas(x))):
        return
    pairs = zip(_indexes(value)[::-1], axes[::-1], strict=False)
    if any(axis < len(theirs) and _differ(index, theirs[axis]) for index, axis in pairs):
        warn(
            f"{caller}: the labels of {key} differ from those of the array beside it, and the two "
            "meet by position; line them up with reindex or align, or pass .to_numpy()"
        )


def compare_along(caller: str, key: str, value: Any, x: Any, axis: int) -> None:
    """The same, for two that share only their first axis, or their last."""
    if _indexes(value) and _indexes(x):
        axes = [x.ndim] * value.ndim  # which ``x`` lacks
        axes[axis] = axis % x.ndim
        compare(caller, key, value, x, axes)


def compare_items(caller: str, items: Sequence[Any]) -> None:
    """For a list of series or frames, which is stacked."""
    for item in items[1:] if items and _is_pandas(items[0]) else ():
        compare(caller, "an item", item, items[0], range(items[0].ndim))


def placed(caller: str, given: Mapping[str, Any], axis: Any) -> dict[str, Any]:
    """The operands, with each ``Series`` along the axis that has its index."""
    operands = dict(given)
    if not any(map(_is_pandas, given.values())):
        return operands
    lead = max(["x", "y"], key=lambda key: len(_indexes(given.get(key))))
    if not (rank := len(indexes := _indexes(given.get(lead)))):
        return operands
    axis = axis[0] if isinstance(axis, tuple | list) and len(axis) == 1 else axis
    reduced = axis.__index__() % rank if hasattr(axis, "__index__") else None
    for key, value in given.items():
        axes: Sequence[int] = range(rank)
        if key != lead and _is_pandas(value) and value.ndim == 1 < rank:
            usual = reduced if key in _ALONG_THE_AXIS and reduced is not None else rank - 1
            axes = [_axis_of(caller, key, value.index, indexes, usual, reduced)]
            if axes[0] != usual:
                operands[key] = read(value).reshape([-1 if n in axes else 1 for n in range(rank)])
        if key != lead:
            compare(caller, key, value, given[lead], axes)
    return operands


def _axis_of(
    caller: str, key: str, index: Any, indexes: Sequence[Any], usual: int, reduced: int | None
) -> int:
    """``usual`` is the axis that an array would lie along."""
    fitting = [
        n for n, other in enumerate(indexes) if other is not None and len(other) == len(index)
    ]
    if key in _ALONG_THE_AXIS and reduced is not None:
        return usual
    matching = [n for n in fitting if index.equals(indexes[n]) or index.isin(indexes[n]).all()]
    if matching and usual in fitting and _only_counts(index):
        matching = fitting
    if len(matching) > 1 and reduced in matching and reduced != usual:
        warn(
            f"{caller}: the index of {key} fits more than one axis, and it is laid along "
            f"axis={reduced}; pass an array that broadcasts to choose"
        )
        return reduced
    return usual if usual in matching or not matching else matching[0]


def check_order(caller: str, value: Any) -> None:
    """For an op that compares elements, which it reads as their categories' values."""
    if isinstance(value, list | tuple):
        for item in value if value and _is_pandas(value[0]) else ():
            check_order(caller, item)
    is_table = _is_pandas(value) and value.ndim == 2
    dtypes: Any = value.dtypes if is_table else [getattr(value, "dtype", None)]
    for dtype in dtypes:
        if getattr(dtype, "ordered", False) and not dtype.categories.is_monotonic_increasing:
            raise TypeError(
                f"{caller}: the categories {list(dtype.categories[:5])} are ordered otherwise than "
                "their values; reduce .cat.codes for their order, or .cat.as_unordered() for the "
                "values'"
            )
