"""Checks and counts."""

from __future__ import annotations

from nd4numba import spec as specs
from nd4numba.kernels.reductions import counts

from .descriptors import OpType
from .reduction import Reduction


class BoolReduction(Reduction):
    """Stops reading a slice once it is decided."""

    op_type = OpType["REDUCE_BOOL"]

    def emptyValue(self) -> bool:
        """The answer for an empty slice."""
        return self.spec.reducer is counts.NoneOf


class Any(BoolReduction, name="any", num=0, onnx="Any", tensorflow="Any"):
    """some ``x != 0``"""

    spec = specs.ANY


class All(BoolReduction, name="all", num=1, onnx="All", tensorflow="All"):
    """every ``x != 0``"""

    spec = specs.ALL


class IsNaN(BoolReduction, name="hasnan", num=4, onnx="hasNaNs"):
    """some ``x`` is NaN"""

    spec = specs.ANYNAN


class IsInf(BoolReduction, name="hasinf", num=5, onnx="HasInf"):
    """some ``x`` is infinite"""

    spec = specs.ANYINF


class AllFinite(BoolReduction, name="allfinite", listed=False):
    """every ``x`` is finite"""

    spec = specs.ALLFINITE


class AllNaN(BoolReduction, name="allnan", listed=False):
    """every ``x`` is NaN"""

    spec = specs.ALLNAN


class LongReduction(Reduction):
    op_type = OpType["REDUCE_LONG"]


class Count(LongReduction, name="count", listed=False):
    """``n``"""

    spec = specs.COUNT


class CountNonZero(LongReduction, name="countNonZero", num=0):
    """``count(x != 0)``"""

    spec = specs.COUNT_NONZERO


class CountZero(LongReduction, name="countZero", num=1, tensorflow="count_zero"):
    """``count(x == 0)``"""

    spec = specs.COUNT_ZERO


class ZeroFraction(Reduction, name="zero_fraction"):
    """``count(x == 0) / n``"""

    spec = specs.ZERO_FRACTION
