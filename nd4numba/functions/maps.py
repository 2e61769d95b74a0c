"""Each element against its slice. The results have the shape of ``x``."""

from __future__ import annotations

from typing import Any

import numpy as np

from nd4numba import spec
from nd4numba.arrays import Array
from nd4numba.core import route
from nd4numba.core.call import Call, Operands, describe
from nd4numba.core.over.maps import Maps
from nd4numba.core.times import Times
from nd4numba.dtypes import INT64
from nd4numba.options.series import Timed
from nd4numba.parameters import described
from nd4numba.shape import axis_number

from .named import taken_along
from .registry import LAST, Axis, Result, chosen_axis, function
from .running import running

_MEANINGS = {
    "axis": "The axis that each slice lies along, or a tuple of them. ``None`` is all of them.",
    "labels": "Integers, bools or a Categorical, shaped like the axes ``axis`` or else broadcast "
    "to ``x``. Each group of a slice is a slice of its own. A negative label is in none.",
    "out": "An array of the shape of ``x`` to write into, which may be ``x`` itself.",
}


def _map(
    source: spec.Spec, x: Any, axis: Any, labels: Any, out: Any, where: Any, skipna: Any,
    values: tuple[Any, ...] = (), weights: Any = None,
) -> Any:  # fmt: skip
    name = source.name
    if labels is None:
        return route.reduce(source, name, x, axis, None, out, False, where, skipna, values, weights)
    options, over = source.options.of(name, *values), Maps.of(name, axis)
    call = describe(source, name, options, over, None, skipna, weights is not None)
    operands = route.take_in(call, x, None, weights, where, None, out, labels=labels)
    return route.run(*taken_along((call,), operands), (out,))[0]


@function(spec.RANK)
@described(
    **_MEANINGS,
    method='What equal elements get: the ``"average"``, ``"min"`` or ``"max"`` of their ranks; '
    '``"dense"``, which leaves no gap after them; or ``"ordinal"``, their ranks in C order.',
    pct="Divide by the number of elements that count, or of distinct ones for dense ranks.",
    descending="Give 1 to the largest.",
)
def rank(
    x: Any,
    axis: Axis = None,
    *,
    method: str = "average",
    pct: bool = False,
    descending: bool = False,
    labels: Any = None,
    out: Array | None = None,
    where: Any = True,
) -> Result:
    """The rank of each element in its slice, from 1, as float64.

    NaN and NaT never count, and an element that does not count gives NaN.

    >>> rank([30, 10, np.nan, 30])
    array([2.5, 1. , nan, 2.5])
    """
    return _map(spec.RANK, x, axis, labels, out, where, True, (method, pct, descending))


@function(spec.DEMEAN)
@described(**_MEANINGS)
def demean(
    x: Any,
    axis: Axis = None,
    *,
    labels: Any = None,
    weights: Any = None,
    out: Array | None = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """Each element less the mean of its slice. One that does not count gives NaN.

    >>> demean([1, 5, 3, 9], labels=[0, 1, 0, 1])
    array([-1., -2.,  1.,  2.])
    """
    return _map(spec.DEMEAN, x, axis, labels, out, where, skipna, (), weights)


@function(spec.ZSCORE)
@described(**_MEANINGS)
def zscore(
    x: Any,
    axis: Axis = None,
    *,
    ddof: float = 0,
    labels: Any = None,
    weights: Any = None,
    out: Array | None = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """:func:`demean`, over the slice's standard deviation; NaN if it has no spread.

    >>> zscore([[1, 3], [5, 5]], axis=1)
    array([[-1.,  1.],
           [nan, nan]])
    """
    return _map(spec.ZSCORE, x, axis, labels, out, where, skipna, (ddof,), weights)


@function(spec.SOFTMAX)
@described(**_MEANINGS)
def softmax(
    x: Any,
    axis: Axis = None,
    *,
    labels: Any = None,
    out: Array | None = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``exp(x)`` over its slice's total. An element that does not count gives 0.

    Any that are ``+inf`` share the whole equally.

    >>> softmax([2, np.inf, -np.inf])
    array([0., 1., 0.])
    """
    return _map(spec.SOFTMAX, x, axis, labels, out, where, skipna)


@function(spec.LOG_SOFTMAX)
@described(**_MEANINGS)
def log_softmax(
    x: Any,
    axis: Axis = None,
    *,
    labels: Any = None,
    out: Array | None = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The logarithm of :func:`softmax`, which stays accurate near both 0 and 1.

    >>> log_softmax([50., 0]).tolist()
    [-1.9287498479639178e-22, -50.0]
    """
    return _map(spec.LOG_SOFTMAX, x, axis, labels, out, where, skipna)


@function(spec.DETREND)
@described(**_MEANINGS | {"axis": "The axis that each series lies along."})
def detrend(
    x: Any,
    axis: int = LAST,
    *,
    times: Any = None,
    labels: Any = None,
    out: Array | None = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """Each element less the least-squares line of its series. One that does not count gives NaN.

    With no ``times``, the elements of a series or of a group are evenly spaced.

    >>> detrend([1, 6, 5], times=[0, 1, 2])
    array([-1.,  2., -1.])
    """
    name, times = "detrend", None if times is None else Times.of("detrend", times)
    over = Maps(axis_number(name, chosen_axis(name, axis, x)))
    call = describe(spec.DETREND, name, Timed(), over, None, skipna)
    operands = route.take_in(call, x, None, None, where, None, out, times and times.ticks, labels)
    (call,), operands = taken_along((call,), operands, times)
    if times is None and labels is not None:
        operands = _with_places_in_groups(call, operands)
    if "times" in operands:
        call = call._replace(
            spec=spec.DETREND_IN_TIME, options=Timed(times.clock if times else INT64)
        )
    return route.run((call,), operands, (out,))[0]


def _with_places_in_groups(call: Call, operands: Operands) -> Operands:
    """As its times. They have the shape of the labels."""
    aligned, shape, axes = call.align(operands)
    if not axes:
        return operands
    labels = aligned["labels"]
    along = np.broadcast_to(
        labels, (*labels.shape[: axes[0]], shape[axes[0]], *labels.shape[axes[0] + 1 :])
    )
    places = running(along, "count", axes[0], labels=along, fill=0)
    return {"x": operands["x"], "times": places, **operands}
