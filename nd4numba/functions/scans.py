"""Running sums, products and extremes, with NumPy's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays, spec
from nd4numba.arrays import Array
from nd4numba.core.call import describe
from nd4numba.core.over.running import Running
from nd4numba.core.route import reduce, run, take_in
from nd4numba.parameters import described
from nd4numba.shape import normalize_axis

from .named import taken_along
from .registry import Axis, Result, function

_with_axis = described(axis="The axis to run along, or a tuple of them. ``None`` flattens ``x``.")


def _scan(
    source: spec.Spec, name: str, x: Any, axis: Any, dtype: Any, out: Any, where: Any, skipna: Any,
    exclusive: Any, reverse: Any, labels: Any,
) -> Any:  # fmt: skip
    running = bool(exclusive), bool(reverse)
    if labels is None:
        return reduce(source, name, x, axis, dtype, out, False, where, skipna, running=running)
    over = Running.of(name, axis, *running)
    call = describe(source, name, source.options.of(name), over, dtype, skipna)
    operands = take_in(call, x, None, None, where, None, out, labels=labels)
    return run(*taken_along((call,), operands), (out,))[0]


@function(spec.CUMSUM)
@_with_axis
def cumsum(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    labels: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The running sum, flattened if no axis is given. It does not drift.

    ``exclusive`` leaves each element out of its own sum; ``reverse`` runs from the end.

    >>> cumsum([1, 2, 3], exclusive=True)
    array([0, 1, 3])
    """
    return _scan(
        spec.CUMSUM, "cumsum", x, axis, dtype, out, where, skipna, exclusive, reverse, labels
    )


@function(spec.CUMSUM, skipna=True)
@_with_axis
def nancumsum(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    labels: Any = None,
    where: Any = True,
    skipna: bool = True,
) -> Result:
    """:func:`cumsum` with ``skipna=True``."""
    return _scan(
        spec.CUMSUM, "nancumsum", x, axis, dtype, out, where, skipna, exclusive, reverse, labels
    )


@function(spec.CUMPROD)
@_with_axis
def cumprod(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    labels: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The running product; see :func:`cumsum`."""
    return _scan(
        spec.CUMPROD, "cumprod", x, axis, dtype, out, where, skipna, exclusive, reverse, labels
    )


@function(spec.CUMPROD, skipna=True)
@_with_axis
def nancumprod(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    labels: Any = None,
    where: Any = True,
    skipna: bool = True,
) -> Result:
    """:func:`cumprod` with ``skipna=True``."""
    return _scan(
        spec.CUMPROD, "nancumprod", x, axis, dtype, out, where, skipna, exclusive, reverse, labels
    )


@function(spec.CUMMAX)
@_with_axis
def cummax(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    labels: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The largest element so far; see :func:`cumsum`.

    With none so far it is the dtype's lowest value, or NaN or NaT under ``skipna``.

    >>> cummax([1, 3, 2, 5])
    array([1, 3, 3, 5])
    """
    return _scan(
        spec.CUMMAX, "cummax", x, axis, dtype, out, where, skipna, exclusive, reverse, labels
    )


@function(spec.CUMMIN)
@_with_axis
def cummin(
    x: Any,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    labels: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The smallest element so far; see :func:`cummax`."""
    return _scan(
        spec.CUMMIN, "cummin", x, axis, dtype, out, where, skipna, exclusive, reverse, labels
    )


@function(spec.CUMSUM)
@described(axis="The axis to run along. It may be left out if ``x`` has only one.")
def cumulative_sum(
    x: Any,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The array API's :func:`cumsum`, along one axis. ``include_initial`` puts a 0 first.

    >>> cumulative_sum([1, 2, 3], include_initial=True)
    array([0, 1, 3, 6])
    """
    return _cumulative(
        spec.CUMSUM, "cumulative_sum", x, axis, dtype, out, include_initial, where, skipna
    )


@function(spec.CUMPROD)
@described(axis="The axis to run along. It may be left out if ``x`` has only one.")
def cumulative_prod(
    x: Any,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The array API's :func:`cumprod`, along one axis. ``include_initial`` puts a 1 first."""
    return _cumulative(
        spec.CUMPROD, "cumulative_prod", x, axis, dtype, out, include_initial, where, skipna
    )


def _cumulative(
    source: spec.Spec, name: str, x: Any, axis: Any, dtype: Any, out: Any, include_initial: bool,
    where: Any, skipna: bool,
) -> Any:  # fmt: skip
    call = describe(source, name, source.options.of(name), Running(None), dtype, skipna)
    operands = take_in(call, x, None, None, where, None, out)
    x = operands["x"] if operands["x"].ndim else operands["x"][None]
    where = operands.get("where", True)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{name}: x has {x.ndim} axes, so axis= is required")
    axis = normalize_axis(name, axis or 0, x.ndim)
    in_memory = all(isinstance(array, np.ndarray) for array in operands.values())
    if not include_initial or not in_memory:
        running = reduce(source, name, x, axis, dtype, out, False, where, skipna)
        if not include_initial:
            return running
        nothing = running[(*[slice(None)] * axis, slice(0))]
        total = spec.PROD if source is spec.CUMPROD else spec.SUM
        start = reduce(total, name, nothing, axis, running.dtype, None, True, True, False)
        return np.concatenate([start, running], axis)

    shape = (*x.shape[:axis], x.shape[axis] + 1, *x.shape[axis + 1 :])
    (declared,) = call.output_types(operands)
    if out is not None:
        call.check_out(out, shape, declared)
    whole = arrays.allocate(name, shape, declared) if out is None else arrays.data_of(out)
    first, rest = ((*[slice(None)] * axis, part) for part in (slice(1), slice(1, None)))
    running = reduce(source, name, x, axis, dtype, whole[rest], False, where, skipna)
    whole[first], mask = source.identity, None
    if arrays.is_masked([running]):
        mask = np.zeros(shape, bool)
        mask[rest] = running.mask
    return arrays.deliver(whole, out, mask)
