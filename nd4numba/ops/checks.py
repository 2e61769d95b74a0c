"""Checks and counts."""

from __future__ import annotations

import typing
from collections.abc import Sequence
from typing import ClassVar

from numpy.typing import DTypeLike

from nd4numba import arrays
from nd4numba.arrays import BOOL, FLOAT64, INT64, Array, DType
from nd4numba.kernels.fold import Fold
from nd4numba.kernels.folds import counts

from .descriptors import OpType
from .reduction import Axis, Reduction, Result, reduce
from .spellings import spelling


class BoolReduction(Reduction):
    """Stops reading a slice once it is decided."""

    op_type = OpType["REDUCE_BOOL"]
    fold: ClassVar[type[Fold]] = counts.Some

    def natural_type(self, dtype: DType) -> DType:
        return BOOL

    def emptyValue(self) -> bool:
        """The answer for an empty slice."""
        return self.fold is counts.NoneOf


class Any(BoolReduction, name="any", num=0, onnx="Any", tensorflow="Any"):
    """some ``x != 0``"""

    option = "nonzero"


class All(BoolReduction, name="all", num=1, onnx="All", tensorflow="All"):
    """every ``x != 0``"""

    fold, option = counts.NoneOf, "zero"


class IsNaN(BoolReduction, name="hasnan", num=4, onnx="hasNaNs"):
    """some ``x`` is NaN"""

    option = "isNan"


class IsInf(BoolReduction, name="hasinf", num=5, onnx="HasInf"):
    """some ``x`` is infinite"""

    option = "isInfinite"


class AllFinite(BoolReduction, name="allfinite", listed=False):
    """every ``x`` is finite"""

    fold, option = counts.NoneOf, "notFinite"


class LongReduction(Reduction):
    op_type = OpType["REDUCE_LONG"]
    fold = counts.Count

    def natural_type(self, dtype: DType) -> DType:
        return INT64


class CountNonZero(LongReduction, name="countNonZero", num=0):
    """``count(x != 0)``"""

    option = "nonzero"


class CountZero(LongReduction, name="countZero", num=1, tensorflow="count_zero"):
    """``count(x == 0)``"""

    option = "zero"


class ZeroFraction(Reduction, name="zero_fraction"):
    """``count(x == 0) / n``"""

    fold, option = counts.Fraction, "zero"

    def natural_type(self, dtype: DType) -> DType:
        return arrays.float_type(dtype) if self.function else FLOAT64

    def seen_types(self, dtypes: Sequence[DType], result: DType) -> list[DType]:
        return list(dtypes)


@spelling(Any)
def any(
    x: typing.Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: typing.Any = True,
    skipna: bool = False,
) -> Result:
    """Whether some element is non-zero; NaN is."""
    return reduce(Any, "any", x, axis, None, out, keepdims, where, skipna=skipna)


@spelling(All)
def all(
    x: typing.Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: typing.Any = True,
    skipna: bool = False,
) -> Result:
    """Whether every element is non-zero; NaN is."""
    return reduce(All, "all", x, axis, None, out, keepdims, where, skipna=skipna)


@spelling(IsNaN)
def anynan(
    x: typing.Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: typing.Any = True,
) -> Result:
    """Whether some element is NaN. It stops reading at the first.

    >>> anynan([[1, float("nan")], [2, 3]], axis=0)
    array([False,  True])
    """
    return reduce(IsNaN, "anynan", x, axis, None, out, keepdims, where)


@spelling(IsInf)
def anyinf(
    x: typing.Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: typing.Any = True,
    skipna: bool = False,
) -> Result:
    """Whether some element is infinite."""
    return reduce(IsInf, "anyinf", x, axis, None, out, keepdims, where, skipna=skipna)


@spelling(AllFinite)
def allfinite(
    x: typing.Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: typing.Any = True,
    skipna: bool = False,
) -> Result:
    """Whether no element is infinite or NaN."""
    return reduce(AllFinite, "allfinite", x, axis, None, out, keepdims, where, skipna=skipna)


@spelling(CountNonZero)
def count_nonzero(
    x: typing.Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: typing.Any = True,
    skipna: bool = False,
) -> Result:
    """How many elements are non-zero, as int64; NaN is."""
    return reduce(CountNonZero, "count_nonzero", x, axis, None, out, keepdims, where, skipna=skipna)


@spelling(CountZero)
def count_zero(
    x: typing.Any,
    axis: Axis = None,
    *,
    out: Array | None = None,
    keepdims: bool = False,
    where: typing.Any = True,
    skipna: bool = False,
) -> Result:
    """How many elements are zero, as int64."""
    return reduce(CountZero, "count_zero", x, axis, None, out, keepdims, where, skipna=skipna)


@spelling(ZeroFraction)
def zero_fraction(
    x: typing.Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: typing.Any = True,
    skipna: bool = False,
) -> Result:
    """The share of elements that are zero; NaN for an empty slice."""
    return reduce(
        ZeroFraction, "zero_fraction", x, axis, dtype, out, keepdims, where, skipna=skipna
    )
