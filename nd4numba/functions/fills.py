"""Filling NaN, NaT and masked elements from their neighbours along an axis."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from nd4numba import arrays, spec
from nd4numba.arrays import Array
from nd4numba.core import route
from nd4numba.core.call import Call, describe
from nd4numba.core.over.running import Filling, Marking
from nd4numba.core.times import Times, number_of_steps
from nd4numba.options.series import Reaching
from nd4numba.parameters import described
from nd4numba.shape import axis_number

from .named import taken_along
from .registry import LAST, Result, chosen_axis, function

_AXIS = "The axis to fill along."
_with_limit = described(axis=_AXIS, limit="The most elements in a row that one element fills.")


def _call(name: str, x: Any, axis: Any, options: Reaching, reverse: bool) -> Call:
    over = Filling(axis_number(name, chosen_axis(name, axis, x)), True, reverse)
    return describe(spec.FILL, name, options, over)


def _fill(name: str, x: Any, axis: Any, limit: Any, labels: Any, out: Any, reverse: bool) -> Any:
    most = None if limit is None else Fraction(arrays.whole_number(name, "limit", limit, least=0))
    call = _call(name, x, axis, Reaching(most), reverse)
    operands = route.take_in(call, x, None, None, True, None, out, labels=labels)
    return route.run(*taken_along((call,), operands), (out,))[0]


@function(spec.FILL)
@_with_limit
def ffill(
    x: Any,
    axis: int = LAST,
    *,
    limit: int | None = None,
    labels: Any = None,
    out: Array | None = None,
) -> Result:
    """Replace each NaN, NaT or masked element by the last one before it that is none of these.

    The dtype is kept, and what is left unfilled stays as it was.

    >>> ffill([np.nan, 1, np.nan, np.nan, 4], limit=1)
    array([nan,  1.,  1., nan,  4.])
    """
    return _fill("ffill", x, axis, limit, labels, out, False)


@function(spec.FILL)
@_with_limit
def bfill(
    x: Any,
    axis: int = LAST,
    *,
    limit: int | None = None,
    labels: Any = None,
    out: Array | None = None,
) -> Result:
    """:func:`ffill`, from the next element."""
    return _fill("bfill", x, axis, limit, labels, out, True)


@function(spec.INTERPOLATE)
@described(
    axis=_AXIS,
    max_gap="A gap whose two neighbours are further apart than this is left whole. With ``times`` "
    "it is a length of time.",
)
def interpolate_na(
    x: Any,
    axis: int = LAST,
    *,
    times: Any = None,
    max_gap: Any = None,
    labels: Any = None,
    out: Array | None = None,
) -> Result:
    """Replace each NaN, NaT or masked element from the line between its two neighbours.

    The dtype is kept, so integers and dates are rounded to the nearest. It does not extrapolate.

    >>> interpolate_na([np.nan, 1, np.nan, 7], times=[0, 1, 2, 4])
    array([nan,  1.,  3.,  7.])
    """
    name = "interpolate_na"
    times = None if times is None else Times.of(name, times)
    measure = number_of_steps if times is None else times.length
    most = None if max_gap is None else measure(name, "max_gap", max_gap)
    call = _call(name, x, axis, Reaching(most, True, times and times.clock), True)
    operands = route.take_in(call, x, None, None, True, None, out, times and times.ticks, labels)
    (call,), operands = taken_along((call,), operands, times)

    # One scan marks each gap with its start, and another runs back over the marks. It writes over
    # them if it can.
    over = Marking(call.over.axis, True, False, size=getattr(call.over, "size", 0))
    marking, x = call._replace(spec=spec.GAP_MARKS, over=over), operands["x"]
    (dtype,) = call.output_types(operands)
    is_alike = marking.output_types(operands) == [dtype]
    if out is not None and isinstance(x, np.ndarray):
        call.check_out(out, x.shape, dtype)
    is_free = type(out) is np.ndarray and out.dtype == dtype and is_alike
    is_free = is_free and not arrays.overlaps(out, operands.values())  # type: ignore[arg-type]
    (marks,) = route.run((marking,), operands, (out if is_free else None,))
    if out is None and is_alike and isinstance(marks, np.ndarray):
        out = marks
    back = call._replace(spec=spec.INTERPOLATE)
    return route.run((back,), {"x": x, "y": marks, **operands}, (out,))[0]
