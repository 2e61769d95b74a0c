"""Reductions that depend on the order of the elements, which is C order over the reduced axes."""

from __future__ import annotations

from typing import Any

from nd4numba import spec
from nd4numba.arrays import Array
from nd4numba.core.route import reduce
from nd4numba.parameters import described

from .registry import Axis, Result, function

_with_fill = described(
    fill="The result for a slice with nothing to choose from. With none it is NaN or NaT, and "
    "for integers an error."
)


@function(spec.FIRST)
@_with_fill
def first(
    x: Any,
    axis: Axis = None,
    *,
    fill: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The first element that counts, in the dtype of ``x``.

    >>> first([[float("nan"), 2, 3], [4, 5, 6]], axis=1, skipna=True)
    array([2., 4.])
    """
    return reduce(spec.FIRST, "first", x, axis, None, out, keepdims, where, skipna, (fill,))


@function(spec.LAST)
@_with_fill
def last(
    x: Any,
    axis: Axis = None,
    *,
    fill: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The last element that counts, in the dtype of ``x``."""
    return reduce(spec.LAST, "last", x, axis, None, out, keepdims, where, skipna, (fill,))


@function(spec.LONGEST_RUN)
def longest_run(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The most neighbours that are all true, as int64.

    Zero, NaN and an element that does not count all end a run, whatever ``skipna`` says.

    >>> int(longest_run([1, 1, 0, 1, 1, 1]))
    3
    """
    return reduce(spec.LONGEST_RUN, "longest_run", x, axis, None, out, keepdims, where, skipna)


@function(spec.COUNT_RUNS)
def count_runs(
    x: Any,
    axis: Axis = None,
    *,
    min_length: int = 1,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """How many runs are long enough; see :func:`longest_run`.

    >>> int(count_runs([1, 1, 0, 1, 0, 1, 1, 1], min_length=2))
    2
    """
    source, values = spec.COUNT_RUNS, (min_length,)
    return reduce(source, "count_runs", x, axis, None, out, keepdims, where, skipna, values)


@function(spec.COUNT_IN_RUNS)
def count_in_runs(
    x: Any,
    axis: Axis = None,
    *,
    min_length: int = 1,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """How many elements are in the runs that are long enough; see :func:`longest_run`."""
    source, values = spec.COUNT_IN_RUNS, (min_length,)
    return reduce(source, "count_in_runs", x, axis, None, out, keepdims, where, skipna, values)


@function(spec.FIRST_RUN)
@described(fill="The index to give for a slice with no such run, in place of an error.")
def first_run(
    x: Any,
    axis: Axis = None,
    *,
    min_length: int = 1,
    fill: int | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The index at which the first run that is long enough starts; see :func:`longest_run`.

    >>> first_run([[1, 0, 1, 1], [1, 0, 1, 0]], axis=1, min_length=2, fill=-1)
    array([ 2, -1])
    """
    source, values = spec.FIRST_RUN, (min_length, fill)
    return reduce(source, "first_run", x, axis, None, out, keepdims, where, skipna, values)
