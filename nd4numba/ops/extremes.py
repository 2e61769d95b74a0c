"""Largest and smallest elements, and their indices."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays
from nd4numba.arrays import BOOL, INT64, Array, DType, is_float
from nd4numba.kernels.engine import Operands
from nd4numba.kernels.fold import Fold
from nd4numba.kernels.folds import extremes
from nd4numba.shape import Shape, slice_length

from .base import Op
from .descriptors import OpType
from .reduction import Axis, Reduction, Result, reduce
from .spellings import spelling


def _refuse_empty(op: Reduction, shape: Any, axes: Shape, way_out: str) -> None:
    if builtins.any(shape[axis] == 0 for axis in axes):
        raise ValueError(
            f"{op.label}: zero-size slices (shape {shape}, axes {axes}) have nothing to choose "
            f"from; {way_out}"
        )


class Extreme(Reduction):
    op_type = OpType["REDUCE_SAME"]
    fold = extremes.Extreme

    def key_type(self, dtype: DType) -> DType:
        magnitude = self.option.startswith("abs_") and dtype.kind == "i"
        return np.dtype(f"u{dtype.itemsize}") if magnitude else dtype

    def natural_type(self, dtype: DType) -> DType:
        return self.key_type(dtype) if self.function else dtype

    def seen_types(self, dtypes: Sequence[DType], result: DType) -> list[DType]:
        return list(dtypes) if self.initial is None else super().seen_types(dtypes, result)

    def check_slices(self, shape: Any, axes: Shape) -> None:
        if self.function and self.initial is None:
            _refuse_empty(self, shape, axes, "pass initial=")
            if self.where is not None:
                raise ValueError(
                    f"{self.label}: where= could leave a slice empty, which has no identity; "
                    "pass initial= too"
                )

    def choose(self, seen: Sequence[DType], result: DType) -> tuple[type[Fold], Sequence[Any]]:
        dtype = self.key_type(seen[0])
        initial = self.initial
        if initial is None:
            initial = math.nan if self.skipna and is_float(dtype) else self.identity(dtype)
        return self.fold, [arrays.cast(self.label, "initial", initial, dtype)]

    def identity(self, dtype: DType) -> float:
        if is_float(dtype):
            low, high = -math.inf, math.inf
        else:
            low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return {"max": low, "abs_max": 0}.get(self.option, high)


class Max(Extreme, name="reduce_max", num=1, onnx="ReduceMax", tensorflow="Max"):
    """``max(x)``"""

    option = "max"


class Min(Extreme, name="reduce_min", num=2, onnx="ReduceMin", tensorflow="Min"):
    """``min(x)``"""

    option = "min"


class AMax(Extreme, name="amax", num=5):
    """``max(abs(x))``"""

    option = "abs_max"


class AMin(Extreme, name="amin", num=6):
    """``min(abs(x))``"""

    option = "abs_min"

    def identity(self, dtype: DType) -> float:
        x = self.operands()["x"]  # the class's result is signed, and so is its identity
        return super().identity(x.dtype if 0 in x.shape else dtype)


class NormMax(Extreme, name="reduce_normmax", num=4):
    """``max(abs(x))``, as a float"""

    op_type = OpType["REDUCE_FLOAT"]
    option = "abs_max"

    def natural_type(self, dtype: DType) -> DType:
        return arrays.float_type(dtype)

    def check_slices(self, shape: Any, axes: Shape) -> None:
        """The norm of nothing is 0."""


class IndexReduction(Reduction):
    """The result is a flat C-order index within the reduced axes."""

    fill: Any = None

    def natural_type(self, dtype: DType) -> DType:
        return INT64

    def check_target_type(self, given: DType, declared: DType) -> None:
        if self.function is None or given.kind not in "iu":
            Op.check_target_type(self, given, declared)
            return
        _, shape, axes = self.aligned()
        limits = np.iinfo(given)
        if (
            slice_length(shape, axes) - 1 > limits.max
            or not limits.min <= (self.fill or 0) <= limits.max
        ):
            raise TypeError(
                f"{self.label}: out has dtype {given}, which cannot hold every index; use int64"
            )

    def check_slices(self, shape: Any, axes: Shape) -> None:
        if self.fill is None:
            _refuse_empty(
                self, shape, axes, "pass fill=" if self.function else "check for empty input first"
            )


class ArgExtreme(IndexReduction):
    fold = extremes.ArgExtreme

    def choose(self, seen: Sequence[DType], result: DType) -> tuple[type[Fold], Sequence[Any]]:
        fill = -1 if self.fill is None else arrays.number(self.label, "fill", self.fill)
        if not isinstance(fill, int):
            raise TypeError(f"{self.label}: fill must be an integer, as indices are, not {fill!r}")
        return self.fold, [arrays.cast(self.label, "fill", fill, INT64)]

    def may_fail(self, operands: Operands) -> bool:
        return self.fill is None and (bool(self.skipna) or operands.where is not None)

    def check_result(self, result: Array, mask: Any) -> None:
        if self.fill is None and min(np.ma.MaskedArray(result, mask), initial=0) < 0:
            cause = "All-NaN slice encountered" if self.skipna else "where= leaves a slice empty"
            raise ValueError(f"{self.label}: {cause}; pass fill= to answer such slices")

    def result_mask(self, emptied: Any) -> Any:
        return emptied if self.fill is None else np.ma.nomask


class ArgMax(ArgExtreme, name="argmax", onnx="ArgMax", tensorflow="ArgMax"):
    """the index of the first largest ``x``"""

    option = "max"


class ArgMin(ArgExtreme, name="argmin", onnx="ArgMin", tensorflow="ArgMin"):
    """the index of the first smallest ``x``"""

    option = "min"


class ArgAmax(ArgExtreme, name="argamax"):
    """the index of the first largest ``abs(x)``"""

    option = "abs_max"


class ArgAmin(ArgExtreme, name="argamin"):
    """the index of the first smallest ``abs(x)``"""

    option = "abs_min"


@spelling(Max)
def max(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The largest element; NaN if there is one. An empty slice needs ``initial``."""
    return reduce(Max, "max", x, axis, dtype, out, keepdims, where, skipna=skipna, initial=initial)


@spelling(Max, skipna=True)
def nanmax(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Result:
    """:func:`max` with ``skipna=True``."""
    return reduce(Max, "nanmax", x, axis, dtype, out, keepdims, where, skipna=True, initial=initial)


@spelling(Min)
def min(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The smallest element; NaN if there is one. An empty slice needs ``initial``."""
    return reduce(Min, "min", x, axis, dtype, out, keepdims, where, skipna=skipna, initial=initial)


@spelling(Min, skipna=True)
def nanmin(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Result:
    """:func:`min` with ``skipna=True``."""
    return reduce(Min, "nanmin", x, axis, dtype, out, keepdims, where, skipna=True, initial=initial)


@spelling(AMax)
def abs_max(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``max(abs(x))``; unsigned for signed integers, so that it always fits."""
    return reduce(
        AMax, "abs_max", x, axis, dtype, out, keepdims, where, skipna=skipna, initial=initial
    )


@spelling(AMin)
def abs_min(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``min(abs(x))``; unsigned for signed integers."""
    return reduce(
        AMin, "abs_min", x, axis, dtype, out, keepdims, where, skipna=skipna, initial=initial
    )


@spelling(NormMax)
def norm_max(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``max(abs(x))`` as a float; 0 for an empty slice."""
    return reduce(NormMax, "norm_max", x, axis, dtype, out, keepdims, where, skipna=skipna)


@spelling(ArgMax)
def argmax(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    fill: int | None = None,
) -> Result:
    """The flat C-order index, within the axes, of the first largest element or the first NaN.

    ``fill`` answers a slice with nothing to choose from, which is otherwise a ``ValueError``.

    >>> argmax([[1, 7, 7], [9, 2, 3]], axis=1)
    array([1, 0])
    """
    return reduce(ArgMax, "argmax", x, axis, None, out, keepdims, where, skipna=skipna, fill=fill)


@spelling(ArgMax, skipna=True)
def nanargmax(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    fill: int | None = None,
) -> Result:
    """:func:`argmax` with ``skipna=True``."""
    return reduce(ArgMax, "nanargmax", x, axis, None, out, keepdims, where, skipna=True, fill=fill)


@spelling(ArgMin)
def argmin(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    fill: int | None = None,
) -> Result:
    """Like :func:`argmax`, for the smallest element."""
    return reduce(ArgMin, "argmin", x, axis, None, out, keepdims, where, skipna=skipna, fill=fill)


@spelling(ArgMin, skipna=True)
def nanargmin(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    fill: int | None = None,
) -> Result:
    """:func:`argmin` with ``skipna=True``."""
    return reduce(ArgMin, "nanargmin", x, axis, None, out, keepdims, where, skipna=True, fill=fill)


@spelling(ArgAmax)
def abs_argmax(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    fill: int | None = None,
) -> Result:
    """``argmax(abs(x))``."""
    return reduce(
        ArgAmax, "abs_argmax", x, axis, None, out, keepdims, where, skipna=skipna, fill=fill
    )


@spelling(ArgAmin)
def abs_argmin(
    x: Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    fill: int | None = None,
) -> Result:
    """``argmin(abs(x))``."""
    return reduce(
        ArgAmin, "abs_argmin", x, axis, None, out, keepdims, where, skipna=skipna, fill=fill
    )
