"""Any reduction over a moving window."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nd4numba.core.over.boxes import Boxes
from nd4numba.core.over.windows import TimeWindows, Windows
from nd4numba.core.times import Times
from nd4numba.parameters import OF_SEVERAL, described

from .named import Ops
from .registry import LAST, axis_of


@described(
    **OF_SEVERAL,
    window="How many elements a window has, or a tuple of those for several axes. With ``times`` "
    "it is a length of time.",
    axis="The axis that the window moves along, or a tuple of them. By default they are the last.",
    min_count="The fewest elements that must count in a window; by default all of them, or with "
    "``times`` one.",
    center="Put each element at the middle of its window, not at the end. It may be a tuple too.",
    mode='What lies past the edges: as in SciPy, ``"reflect"``, ``"nearest"`` or ``"wrap"``, or a '
    "tuple of them. With ``None`` the windows there are short.",
    fill="The result for a window with too few elements. With none it is NaN, and a result that is"
    " not a float becomes float64.",
)
def rolling(
    x: Any,
    window: Any,
    op: Any,
    axis: int | Sequence[int] = LAST,
    *,
    min_count: int | None = None,
    center: bool | Sequence[bool] = False,
    mode: str | Sequence[str | None] | None = None,
    times: Any = None,
    labels: Any = None,
    fill: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """A reduction of a moving window of elements. The result has the shape of ``x``.

    >>> rolling([1, 5, 3, 2], 2, "max")
    array([nan,  5.,  5.,  3.])
    >>> rolling([1, 2, 4, 8], 1.5, "sum", times=[0, 1, 2, 5])
    array([1., 3., 6., 8.])
    >>> rolling([[1, 2], [3, 4]], (2, 2), "sum", mode="nearest")
    array([[ 4.,  6.],
           [ 8., 10.]])
    """
    name = "rolling"
    if axis is LAST and isinstance(window, tuple | list) and len(window) != 1:
        axis = tuple(range(-len(window), 0))
    axis = axis_of(name, axis, x)
    if mode is not None or any(isinstance(one, tuple | list) for one in (window, axis, center)):
        if times is not None or labels is not None:
            raise ValueError(
                f"{name}: with times or labels a window has one axis and no mode, so pass no tuples"
            )
        ops = Ops.of(name, op, options, Boxes, axis, window, min_count, center, mode, fill)
    elif times is None:
        ops = Ops.of(name, op, options, Windows, axis, window, min_count, center, fill)
    else:
        times = Times.of(name, times)
        if (length := times.length(name, "window", window)) == 0:
            raise ValueError(f"{name}: window must be longer than 0, not {window!r}")
        span = times.clock.str, length and length.as_integer_ratio()
        ops = Ops.of(name, op, options, TimeWindows, axis, *span, min_count, center, fill)
    return ops.along_axis(x, options, out, labels, times)
