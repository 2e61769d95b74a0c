"""Every series against every other: matrices of covariances and of correlations."""

from __future__ import annotations

from typing import Any

import numpy as np

from nd4numba import arrays, spec
from nd4numba.arrays import Array
from nd4numba.core import route
from nd4numba.core.call import Call, describe
from nd4numba.core.over.axes import Matrix
from nd4numba.dtypes import FLOAT64
from nd4numba.foreign import frames, labels, units
from nd4numba.options.reducers import Pairwise
from nd4numba.parameters import described

from .registry import Result, function

_MEANINGS = {
    "x": "One series, or a 2-D array of them.",
    "y": "More series of the same length, which follow those of ``x`` in the result.",
    "rowvar": "If true each row is a series, and otherwise each column is.",
    "skipna": "Leave out NaN. Each pair of series then uses the elements that both have.",
    "min_count": "The fewest elements that a pair must share. With fewer it gives NaN.",
}


@function(spec.COV)
@described(
    **_MEANINGS,
    bias="Divide by the count, and not by one less.",
    ddof="What to subtract from the count before dividing by it. It overrides ``bias``.",
)
def cov(
    x: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: float | None = None,
    *,
    skipna: bool = False,
    min_count: int = 1,
    out: Array | None = None,
) -> Result:
    """The covariance of every pair of series, as a float64 matrix that is exactly symmetric.

    >>> cov([[1, 2, 3], [2, 4, 9]])
    array([[ 1. ,  3.5],
           [ 3.5, 13. ]])
    """
    options = Pairwise.of("cov", int(not bias) if ddof is None else ddof, min_count)
    return _matrix(describe(spec.COV, "cov", options, Matrix(), None, skipna), x, y, rowvar, out)


@function(spec.CORRCOEF)
@described(**_MEANINGS)
def corrcoef(
    x: Any,
    y: Any = None,
    rowvar: bool = True,
    *,
    skipna: bool = False,
    min_count: int = 1,
    out: Array | None = None,
) -> Result:
    """:func:`cov`, for Pearson's correlation; NaN where a series has no spread.

    >>> corrcoef([[0, 10, 5, np.nan], [0, 10, np.nan, 7]], skipna=True)
    array([[1., 1.],
           [1., 1.]])
    """
    options = Pairwise.of("corrcoef", 0, min_count)
    call = describe(spec.CORRCOEF, "corrcoef", options, Matrix(), None, skipna)
    return _matrix(call, x, y, rowvar, out)


def _series(caller: str, name: str, given: Any, rowvar: bool) -> Any:
    """One in each row."""
    array = arrays.operand(caller, given)
    if array.shape is None or len(array.shape) > 2:
        raise ValueError(f"{caller}: {name} must have 1 or 2 axes, not shape {array.shape}")
    if len(array.shape) < 2:
        return array[(None,) * (2 - len(array.shape))]
    return array if rowvar else array.T


def _lined_up(caller: str, x: Any, y: Any, axis: int) -> Any:
    """``y``, if both have units or labels. Each of their series lies along the ``axis``."""
    units.check(caller, {"x": x, "y": y})
    frames.compare_along(caller, "y", y, x, axis)
    if labels.is_labelled(x) and labels.is_labelled(y) and x.dims:
        return labels.in_order_of(caller, "y", y, x, [x.dims[axis]])
    return y


def _matrix(call: Call, x: Any, y: Any, rowvar: bool, out: Any) -> Any:
    caller = call.caller
    if y is not None:
        y = _lined_up(caller, x, y, -1 if rowvar else 0)
    parts = [
        _series(caller, name, one, rowvar)
        for name, one in zip("xy", (x, y), strict=True)
        if name == "x" or one is not None
    ]
    if len({part.shape[1] for part in parts}) > 1:
        lengths = " and ".join(str(part.shape[1]) for part in parts)
        raise ValueError(
            f"{caller}: the series of x and y differ in length, {lengths}, with rowvar={rowvar}"
        )
    if any(map(np.ma.is_masked, parts)):  # the kernels take a mask for both sides, or for neither
        parts = [arrays.with_mask(part) for part in parts]

    def block(a: int, b: int, target: Any = None) -> Any:
        calls, operands = (
            (call._replace(over=Matrix(is_symmetric=a == b)),),
            {"x": parts[a][:, None], "y": parts[b][None]},
        )
        return route.run(calls, operands, (target,))[0]

    if not all(isinstance(part, np.ndarray) for part in parts):
        result = block(0, 0, out)
        if y is not None:
            result = np.block([[result, across := block(0, 1)], [across.T, block(1, 1)]])
        return result[0, 0] if result.shape == (1, 1) else result

    first, count = len(parts[0]), sum(map(len, parts))
    shape = () if count == 1 else (count, count)
    if out is not None:
        call.check_out(out, shape, FLOAT64)
    call.output_types({"x": parts[0], "y": parts[-1]})  # before anything is written
    is_direct = out is not None and out.dtype == FLOAT64 and not arrays.overlaps(out, parts)
    result = arrays.data_of(out) if is_direct else _allocated(caller, shape, rowvar)
    square = result.reshape(count, count)
    block(0, 0, square[:first, :first])
    if y is not None:
        block(1, 1, square[first:, first:])
        square[first:, :first] = block(0, 1, square[:first, first:]).T
    return route.unwrapped(arrays.deliver(result, out), out)


def _allocated(caller: str, shape: tuple[int, ...], rowvar: bool) -> Array:
    if shape and (size := 8 * shape[0] ** 2) > arrays.machine_bytes():
        held, other = ("row", "column") if rowvar else ("column", "row")
        raise MemoryError(
            f"{caller}: the matrix of {shape[0]:,} series needs {size / 2**30:,.1f} GiB, which is "
            f"more than this machine has; each {held} was taken as a series, so if each {other} is "
            f"one, pass rowvar={not rowvar}"
        )
    return arrays.allocate(caller, shape, FLOAT64)
