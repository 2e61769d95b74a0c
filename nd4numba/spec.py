"""What each reduction is, as data. Functions, classes, Dask and graphs all work from these."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable
from typing import Any

from .dtypes import BOOL, FLOAT64, INT64, DType, float_type, magnitude_type, sum_type
from .kernels.conditions import Test
from .kernels.reducer import Reducer
from .kernels.reductions import counts, entropies, extremes, products, totals, variance
from .kernels.reductions.extremes import Order

TypeRule = Callable[[DType], DType]  # from the dtype to which the inputs promote


class Takes(enum.Enum):
    """Which of a call's options become the reducer's parameters."""

    NOTHING = enum.auto()
    INITIAL = enum.auto()  # or else the spec's identity
    BOUND = enum.auto()  # ``initial``, or else the far end of the dtype's range
    DDOF = enum.auto()
    FILL = enum.auto()
    CONDITION = enum.auto()  # its test, its value and its tolerance
    TOLERANCE = enum.auto()


class Empty(enum.Enum):
    """What becomes of a slice with no elements."""

    ANSWERED = enum.auto()  # by the reducer
    NEEDS_INITIAL = enum.auto()  # in a function; a class gives the bound
    NEEDS_FILL = enum.auto()


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    name: str
    reducer: type[Reducer]
    formula: Any = None  # the member of an enum that the reducer is specialised on
    takes: Takes = Takes.NOTHING
    result_type: TypeRule = float_type
    nd4j_type: TypeRule | None = None  # where a class's rule is another
    integer_reducer: type[Reducer] | None = None  # if both the data and the result are integers
    identity: int = 0
    empty: Empty = Empty.ANSWERED
    inputs: tuple[str, ...] = ("x",)
    scans: bool = False  # gives the running result at each element
    widens: bool = True  # reads floats as float64 for a float64 result
    exact_z: bool = False  # a class's ``z`` must have the result's very dtype
    typed_by_x: bool = False  # ``y`` has no say in the result's dtype

    def __post_init__(self) -> None:
        if SPECS.setdefault(self.name, self) is not self:
            raise ValueError(f"a spec named {self.name!r} already exists")

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


SPECS: dict[str, Spec] = {}


def named(name: str) -> Spec:
    return SPECS[name]


def _same(dtype: DType) -> DType:
    return dtype


def _accumulating(name: str, reducer: Any, integer: Any, **fields: Any) -> Spec:
    """A sum or a product: exact on integers, and in float64 on floats."""
    fields = {"nd4j_type": _same, "result_type": sum_type, **fields}
    return Spec(name, reducer, takes=Takes.INITIAL, integer_reducer=integer, **fields)


def _extreme(name: str, order: Order) -> Spec:
    rule = magnitude_type if order.absolute else _same
    fields: Any = {"empty": Empty.NEEDS_INITIAL, "widens": False, "exact_z": True}
    return Spec(name, extremes.Extreme, order, Takes.BOUND, rule, _same, **fields)


def _index(name: str, reducer: Any, order: Order | None, takes: Takes = Takes.FILL) -> Spec:
    return Spec(name, reducer, order, takes, lambda _: INT64, empty=Empty.NEEDS_FILL)


def _check(name: str, reducer: Any, test: Test) -> Spec:
    return Spec(name, reducer, test, result_type=lambda _: BOOL)


def _count(name: str, test: Test | None, takes: Takes = Takes.NOTHING) -> Spec:
    return Spec(name, counts.Count, test, takes, lambda _: INT64)


_PAIR = ("x", "y")
_SHIFTED: Any = {"inputs": _PAIR, "result_type": _same, "typed_by_x": True}

SUM = _accumulating("sum", totals.Sum, totals.IntegerSum, exact_z=True)
ABS_SUM = _accumulating("abs_sum", totals.AbsSum, totals.IntegerAbsSum, exact_z=True)
PROD = _accumulating("prod", products.Product, products.IntegerProduct, identity=1, exact_z=True)
CUMSUM = _accumulating("cumsum", totals.Sum, totals.IntegerSum, scans=True)
CUMPROD = _accumulating(
    "cumprod", products.Product, products.IntegerProduct, identity=1, scans=True
)
RECURRENCE = Spec("recurrence", products.Recurrence, result_type=_same, inputs=_PAIR, scans=True)

NORM1 = Spec("norm1", totals.AbsSum, takes=Takes.INITIAL)
NORM2 = Spec("norm2", totals.Norm2)
SQUARED_NORM = Spec("squared_norm", totals.SquaredNorm)
NORM_MAX = Spec("norm_max", extremes.Extreme, Order.ABS_MAX, Takes.BOUND, widens=False)

MEAN = Spec("mean", totals.Mean)
ABS_MEAN = Spec("abs_mean", totals.AbsMean)
VAR = Spec("var", variance.Variance, takes=Takes.DDOF)
STD = Spec("std", variance.StandardDeviation, takes=Takes.DDOF)
SHIFTED_SUM = _accumulating("shifted_sum", totals.ShiftedSum, totals.IntegerShiftedSum, **_SHIFTED)
SHIFTED_SQUARES = _accumulating(
    "shifted_squares", totals.ShiftedSquares, totals.IntegerShiftedSquares, **_SHIFTED
)

MAX, MIN = _extreme("max", Order.MAX), _extreme("min", Order.MIN)
ABS_MAX, ABS_MIN = _extreme("abs_max", Order.ABS_MAX), _extreme("abs_min", Order.ABS_MIN)
ARGMAX = _index("argmax", extremes.ArgExtreme, Order.MAX)
ARGMIN = _index("argmin", extremes.ArgExtreme, Order.MIN)
ABS_ARGMAX = _index("abs_argmax", extremes.ArgExtreme, Order.ABS_MAX)
ABS_ARGMIN = _index("abs_argmin", extremes.ArgExtreme, Order.ABS_MIN)
FIRST_INDEX = _index("first_index", counts.First, None, Takes.CONDITION)
LAST_INDEX = _index("last_index", counts.Last, None, Takes.CONDITION)

ENTROPY = Spec("entropy", entropies.Entropy)
SHANNON_ENTROPY = Spec("shannon_entropy", entropies.ShannonEntropy)
LOG_ENTROPY = Spec("log_entropy", entropies.LogEntropy)
LOGSUMEXP = Spec("logsumexp", products.LogSumExp)

ANY, ALL = _check("any", counts.Some, Test.nonzero), _check("all", counts.NoneOf, Test.zero)
ANYNAN = _check("anynan", counts.Some, Test.isNan)
ANYINF = _check("anyinf", counts.Some, Test.isInfinite)
ALLFINITE = _check("allfinite", counts.NoneOf, Test.notFinite)
COUNT_NONZERO, COUNT_ZERO = _count("count_nonzero", Test.nonzero), _count("count_zero", Test.zero)
MATCH_CONDITION = _count("match_condition", None, Takes.CONDITION)
ZERO_FRACTION = Spec(
    "zero_fraction", counts.Fraction, Test.zero, nd4j_type=lambda _: FLOAT64, widens=False
)

SUM_PRODUCT = _accumulating(
    "sum_product", totals.Dot, totals.IntegerDot, inputs=_PAIR, nd4j_type=float_type
)
COSINE_SIMILARITY = Spec("cosine_similarity", totals.Cosine, inputs=_PAIR)
COSINE_DISTANCE = Spec("cosine_distance", totals.CosineDistance, inputs=_PAIR)
EUCLIDEAN_DISTANCE = Spec("euclidean_distance", totals.Euclidean, inputs=_PAIR)
MANHATTAN_DISTANCE = Spec("manhattan_distance", totals.Manhattan, inputs=_PAIR)
HAMMING_DISTANCE = Spec("hamming_distance", counts.Hamming, inputs=_PAIR)
JACCARD_DISTANCE = Spec("jaccard_distance", totals.Jaccard, inputs=_PAIR)
EQUALS_WITH_EPS = Spec("equals_with_eps", counts.Mismatches, takes=Takes.TOLERANCE, inputs=_PAIR)
