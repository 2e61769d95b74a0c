"""What each reduction is, as data. Functions, classes, Dask and graphs all work from these."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    difference_type,
    float_type,
    is_complex,
    is_integer,
    is_time,
    magnitude_type,
    real_type,
    sum_type,
)
from .kernels.conditions import Test
from .kernels.custom.definition import Definition
from .kernels.custom.pieces import Typed, parts_of, widened
from .kernels.custom.reducers import Ordered, Stepped, reducer_of
from .kernels.order.keys import Keys
from .kernels.reducer import Reducer, SliceMap
from .kernels.reductions import (
    complexes,
    counts,
    decaying,
    ends,
    entropies,
    extremes,
    fills,
    maps,
    moments,
    products,
    runs,
    times,
    totals,
    variance,
    weighted,
)
from .kernels.reductions.extremes import Extremum
from .options import order
from .options.base import NoOptions, Options, OrderOptions
from .options.reducers import (
    Bounding,
    Comparison,
    Freedom,
    Indexing,
    Kurtosis,
    Pairwise,
    Scoring,
    Skewness,
    Spread,
    Tolerance,
    Totalling,
)
from .options.series import Decaying, Picking, Reaching, RunLength, RunStart, Timed

TypeRule = Callable[[DType], DType]  # from the dtype to which the inputs promote


class Empty(enum.Enum):
    """What becomes of a slice with no elements."""

    ANSWERED = enum.auto()  # by the reducer
    NEEDS_INITIAL = enum.auto()  # in a function; a class gives the bound
    NEEDS_FILL = enum.auto()
    REFUSED = enum.auto()


class Variants(NamedTuple):
    """A spec's other reducers. Without one, complex numbers, durations or dates are refused."""

    weights: type[Reducer] | None = None
    integers: type[Reducer] | None = None  # if both the data and the result are integers
    complexes: type[Reducer] | None = None
    durations: type[Reducer] | None = None
    dates: type[Reducer] | None = None
    complex_map: type[SliceMap] | None = None


def _real_float(dtype: DType) -> DType:
    return real_type(float_type(dtype))


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    name: str
    reducer: type[Reducer]
    formula: Any = None  # the member of an enum that the reducer is specialised on
    options: type[Options] = NoOptions
    result_type: TypeRule = _real_float
    nd4j_type: TypeRule | None = None  # where a class's rule is another
    variants: Variants = Variants()  # noqa: RUF009 - a tuple cannot change
    identity: int = 0
    empty: Empty = Empty.ANSWERED
    inputs: tuple[str, ...] = ("x",)
    scans: bool = False  # gives the running result at each element
    map: type[SliceMap] | None = None  # what it then makes of each element
    widens: bool = True  # reads floats as float64 for a float64 result
    exact_z: bool = False  # a class's ``z`` must have the result's very dtype
    typed_by_x: bool = False  # ``y`` has no say in the result's dtype
    y_is_mean: bool = False  # so it broadcasts to ``x``, and must not enlarge it
    frequencies: bool = False  # its weights are, and so must not be negative
    masks_result: bool = True  # where masks hide a whole slice
    guarded: bool = False  # its reducer must never be given noise

    def __post_init__(self) -> None:
        if self.name in _BUILT_IN:
            raise ValueError(f"a spec named {self.name!r} already exists")
        SPECS[self.name] = self

    def reducer_for(self, data: DType, result: DType, has_weights: bool) -> type[Reducer] | None:
        variants = self.variants
        if is_complex(data):
            return variants.complexes
        if is_time(data):
            return variants.dates if data.kind == "M" else variants.durations
        if variants.integers and is_integer(data) and is_integer(result):
            return variants.integers
        return variants.weights if has_weights else self.reducer

    def map_for(self, result: DType) -> type[SliceMap] | None:
        return self.variants.complex_map if is_complex(result) else self.map

    @functools.cached_property
    def maps(self) -> bool:
        """Whether it sets each element against its slice."""
        return self.map is not None or self.options is order.Ranking

    @functools.cached_property
    def is_order_statistic(self) -> bool:
        return issubclass(self.options, OrderOptions)

    @functools.cached_property
    def can_be_tiny(self) -> bool:
        """Whether it has a kernel that needs no plan. A user's would take too long to compile."""
        if self.is_order_statistic:
            return issubclass(self.options, order.Statistic)
        return self.reducer.is_stored and not (self.scans or self.maps)

    @functools.cached_property
    def compares(self) -> bool:
        """Whether its result depends on which elements are the larger."""
        ranks = issubclass(self.options, order.Statistic | order.Ranking | order.Top)
        ranks = ranks and self.options is not order.Distinct
        return ranks or issubclass(self.reducer, extremes.Comparing | extremes.PeakToPeak)

    def typed(self, dtypes: Sequence[DType]) -> Spec:
        """What it is for inputs of these dtypes. Only a user's depends on them."""
        return self

    def other_parts(self) -> Sequence[Spec]:
        """A spec for each further result that its function gives."""
        return [INTERCEPT] if self is SLOPE else []

    @property
    def likeness(self) -> Any:
        """Equal for two whose accumulators can be combined."""
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


@dataclasses.dataclass(frozen=True, eq=False)
class CustomSpec(Spec):
    """For ``nd.reducer`` and ``nd.sum_of``. It is in no registry, so any two may share a name."""

    part: int = 0  # of the tuple, if ``finalize`` returns one

    def __post_init__(self) -> None: ...

    @property
    def definition(self) -> Definition:
        return self.formula

    def typed(self, dtypes: Sequence[DType]) -> Spec:
        typed = Typed(self.definition, tuple(map(widened, dtypes)), self.part)
        scalars, _, is_guarded, _ = typed.compiled
        result = sum_type(typed.result) if "term" in scalars else typed.result
        reducer, rule = reducer_of(typed), lambda _: result
        return CustomSpec(self.name, reducer, typed, result_type=rule, guarded=is_guarded)

    def other_parts(self) -> Sequence[Spec]:
        return [custom_spec(self.definition, n) for n in range(1, parts_of(self.definition))]

    @property
    def likeness(self) -> Any:
        return self.definition.likeness

    def __reduce__(self) -> tuple[Any, ...]:
        return custom_spec, (self.definition, self.part)


def custom_spec(definition: Definition, part: int = 0) -> CustomSpec:
    return _custom_spec(definition, part)


@functools.cache
def _custom_spec(definition: Definition, part: int) -> CustomSpec:
    inputs, reducer = ("x", "y")[: definition.arrays], Ordered if definition.ordered else Stepped
    return CustomSpec(definition.name, reducer, definition, inputs=inputs, widens=False, part=part)


SPECS: dict[str, Spec] = {}
_BUILT_IN: set[str] = set()  # a user may define their own again, as a notebook does


def named(name: str) -> Spec:
    return SPECS[name]


def _same(dtype: DType) -> DType:
    return dtype


def _accumulating(name: str, reducer: Any, variants: Variants, **fields: Any) -> Spec:
    """A sum or a product: exact on integers, and in float64 on floats."""
    fields = {"nd4j_type": _same, "result_type": sum_type, **fields}
    return Spec(name, reducer, options=Totalling, variants=variants, **fields)


def _ordered(extremum: Extremum, of_magnitudes: Any, of_times: Any) -> Variants:
    if extremum.absolute:
        return Variants(complexes=of_magnitudes)
    return Variants(durations=of_times, dates=of_times)


def _extreme(name: str, extremum: Extremum, scans: bool = False) -> Spec:
    rule, nd4j_rule = (magnitude_type, real_type) if extremum.absolute else (_same, _same)
    variants = _ordered(extremum, complexes.Extreme, times.Extreme)
    fields: Any = {"empty": Empty.NEEDS_INITIAL, "widens": False, "exact_z": True}
    fields |= {"empty": Empty.ANSWERED, "scans": True} if scans else {}
    return Spec(name, extremes.Extreme, extremum, Bounding, rule, nd4j_rule, variants, **fields)


def _index(name: str, reducer: Any, options: type[Options], **fields: Any) -> Spec:
    fields |= {"result_type": lambda _: INT64, "empty": Empty.NEEDS_FILL}
    return Spec(name, reducer, options=options, **fields)


def _arg_extreme(name: str, extremum: Extremum) -> Spec:
    variants = _ordered(extremum, complexes.ArgExtreme, times.ArgExtreme)
    return _index(name, extremes.ArgExtreme, Indexing, formula=extremum, variants=variants)


def _of_any_dtype(
    name: str, reducer: Any, test: Test | None, rule: TypeRule, **fields: Any
) -> Spec:
    variants = Variants(reducer, complexes=reducer, durations=reducer, dates=reducer)
    return Spec(name, reducer, test, result_type=rule, variants=variants, **fields)


def _check(name: str, reducer: Any, test: Test) -> Spec:
    return _of_any_dtype(name, reducer, test, lambda _: BOOL)


def _count(name: str, test: Test, **fields: Any) -> Spec:
    return _of_any_dtype(name, counts.Count, test, lambda _: INT64, **fields)


def _count_type(dtype: DType) -> DType:
    """For a share, or a sum of weights."""
    return FLOAT64 if is_time(dtype) else _real_float(dtype)


def _spread(name: str, plain: Any, with_weights: Any, of_complexes: Any, **fields: Any) -> Spec:
    variants = Variants(with_weights, complexes=of_complexes)
    return Spec(name, plain, options=Spread, variants=variants, frequencies=True, **fields)


def _moment(name: str, reducer: Any, options: type[Options], inputs: tuple[str, ...]) -> Spec:
    fields: Any = {"inputs": inputs, "widens": False, "frequencies": True}
    return Spec(name, reducer, options=options, variants=Variants(reducer), **fields)


def _order(name: str, options: type[Options], **fields: Any) -> Spec:
    keys: Any = Keys
    variants = Variants(keys, durations=keys, dates=keys)
    return Spec(name, keys, options=options, variants=variants, typed_by_x=True, **fields)


def _run_length(name: str, reducer: Any, options: type[Options], **fields: Any) -> Spec:
    return _of_any_dtype(name, reducer, None, lambda _: INT64, options=options, **fields)


def _of_elements(name: str, reducer: Any, options: type[Options], **fields: Any) -> Spec:
    """It moves elements, and so keeps their dtype."""
    rule = fields.pop("result_type", _same)
    return _of_any_dtype(name, reducer, None, rule, options=options, widens=False, **fields)


def _marks_type(dtype: DType) -> DType:
    """It must hold both an element and a distance."""
    return dtype if dtype.itemsize == 8 or dtype.kind == "c" or dtype == FLOAT32 else FLOAT64


def _decaying(name: str, reducer: Any, inputs: tuple[str, ...] = ("x",)) -> Spec:
    return Spec(f"ewm_{name}", reducer, options=Decaying, inputs=inputs, scans=True, widens=False)


def _scoring(name: str, of_reals: Any, of_complexes: Any) -> Spec:
    variants = Variants(weighted.Variance, complexes=complexes.Variance, complex_map=of_complexes)
    fields: Any = {"variants": variants, "frequencies": True, "map": of_reals, "typed_by_x": True}
    return Spec(name, variance.Variance, options=Scoring, result_type=float_type, **fields)


_PAIR = ("x", "y")
_SHIFTED: Any = {"inputs": _PAIR, "result_type": _same, "typed_by_x": True}
_SUMS = Variants(None, totals.IntegerSum, complexes.Sum, times.Sum)
_ABS_SUMS = Variants(None, totals.IntegerAbsSum, complexes.AbsSum)
_PRODUCTS = Variants(None, products.IntegerProduct, complexes.Product)

SUM = _accumulating("sum", totals.Sum, _SUMS, exact_z=True)
ABS_SUM = _accumulating(
    "abs_sum",
    totals.AbsSum,
    _ABS_SUMS,
    exact_z=True,
    result_type=lambda dtype: real_type(sum_type(dtype)),
    nd4j_type=real_type,
)
PROD = _accumulating("prod", products.Product, _PRODUCTS, identity=1, exact_z=True)
CUMSUM = _accumulating("cumsum", totals.Sum, _SUMS, scans=True)
CUMPROD = _accumulating("cumprod", products.Product, _PRODUCTS, identity=1, scans=True)
RECURRENCE = Spec("recurrence", products.Recurrence, result_type=_same, inputs=_PAIR, scans=True)

NORM1 = Spec("norm1", totals.AbsSum, options=Totalling, variants=_ABS_SUMS)
NORM2 = Spec("norm2", totals.Norm2, variants=Variants(complexes=complexes.Norm2))
SQUARED_NORM = Spec(
    "squared_norm",
    totals.SquaredNorm,
    options=Totalling,
    variants=Variants(None, totals.IntegerSquares, complexes.SquaredNorm),
)
NORM_MAX = Spec(
    "norm_max",
    extremes.Extreme,
    Extremum.ABS_MAX,
    Bounding,
    variants=Variants(complexes=complexes.Extreme),
    widens=False,
)

MEAN = Spec(
    "mean",
    totals.Mean,
    result_type=float_type,
    variants=Variants(
        weighted.Mean, weighted.IntegerMean, complexes.Mean, weighted.IntegerMean, weighted.DateMean
    ),
)
ABS_MEAN = Spec(
    "abs_mean",
    totals.AbsMean,
    variants=Variants(weighted.AbsMean, weighted.IntegerAbsMean, complexes.AbsMean),
)
TOTAL_WEIGHT = _of_any_dtype("total_weight", weighted.TotalWeight, None, _count_type, widens=False)
VAR = _spread("var", variance.Variance, weighted.Variance, complexes.Variance)
STD = _spread(
    "std", variance.StandardDeviation, weighted.StandardDeviation, complexes.StandardDeviation
)
VAR_ABOUT = _spread(
    "var_about",
    weighted.VarianceAbout,
    weighted.VarianceAbout,
    complexes.VarianceAbout,
    inputs=_PAIR,
    y_is_mean=True,
)
STD_ABOUT = _spread(
    "std_about",
    weighted.DeviationAbout,
    weighted.DeviationAbout,
    complexes.DeviationAbout,
    inputs=_PAIR,
    y_is_mean=True,
)
SKEW = _moment("skew", moments.Skew, Skewness, ("x",))
KURTOSIS = _moment("kurtosis", moments.Kurtosis, Kurtosis, ("x",))
COVARIANCE = _moment("covariance", moments.Covariance, Freedom, _PAIR)
CORRELATION = _moment("correlation", moments.Correlation, NoOptions, _PAIR)
COV, CORRCOEF = (
    Spec(name, reducer, None, Pairwise, lambda _: FLOAT64, inputs=_PAIR, widens=False)
    for name, reducer in (("cov", moments.Covariance), ("corrcoef", moments.Correlation))
)
SLOPE = _moment("slope", moments.Slope, NoOptions, _PAIR)
INTERCEPT = _moment("intercept", moments.Intercept, NoOptions, _PAIR)
SHIFTED_SUM = _accumulating(
    "shifted_sum", totals.ShiftedSum, Variants(integers=totals.IntegerShiftedSum), **_SHIFTED
)
SHIFTED_SQUARES = _accumulating(
    "shifted_squares",
    totals.ShiftedSquares,
    Variants(integers=totals.IntegerShiftedSquares),
    **_SHIFTED,
)

MAX, MIN = _extreme("max", Extremum.MAX), _extreme("min", Extremum.MIN)
ABS_MAX, ABS_MIN = _extreme("abs_max", Extremum.ABS_MAX), _extreme("abs_min", Extremum.ABS_MIN)
CUMMAX, CUMMIN = _extreme("cummax", Extremum.MAX, True), _extreme("cummin", Extremum.MIN, True)
PTP = Spec(
    "ptp",
    extremes.PeakToPeak,
    result_type=difference_type,
    variants=Variants(durations=times.PeakToPeak, dates=times.PeakToPeak),
    empty=Empty.REFUSED,
    widens=False,
)
ARGMAX, ARGMIN = _arg_extreme("argmax", Extremum.MAX), _arg_extreme("argmin", Extremum.MIN)
ABS_ARGMAX = _arg_extreme("abs_argmax", Extremum.ABS_MAX)
ABS_ARGMIN = _arg_extreme("abs_argmin", Extremum.ABS_MIN)
FIRST_INDEX = _index("first_index", counts.First, Comparison)
LAST_INDEX = _index("last_index", counts.Last, Comparison)

ENTROPY = Spec("entropy", entropies.Entropy)
SHANNON_ENTROPY = Spec("shannon_entropy", entropies.ShannonEntropy)
LOG_ENTROPY = Spec("log_entropy", entropies.LogEntropy)
LOGSUMEXP = Spec("logsumexp", products.LogSumExp)

ANY = _check("any", counts.Some, Test.nonzero)
ALL = _check("all", counts.NoneOf, Test.zero)
ANYNAN = _check("anynan", counts.Some, Test.isNan)
ALLNAN = _check("allnan", counts.NoneOf, Test.notNan)
ANYINF = _check("anyinf", counts.Some, Test.isInfinite)
ALLFINITE = _check("allfinite", counts.NoneOf, Test.notFinite)
COUNT = _count("count", Test.always, masks_result=False)
COUNT_NONZERO = _count("count_nonzero", Test.nonzero)
COUNT_ZERO = _count("count_zero", Test.zero)
MATCH_CONDITION = Spec("match_condition", counts.Count, None, Comparison, lambda _: INT64)
ZERO_FRACTION = _of_any_dtype(
    "zero_fraction",
    counts.Fraction,
    Test.zero,
    _count_type,
    nd4j_type=lambda _: FLOAT64,
    widens=False,
)

COUNT_PAIRS = _count("count_pairs", Test.always, masks_result=False, inputs=_PAIR)

SUM_PRODUCT = _accumulating(
    "sum_product",
    totals.Dot,
    Variants(None, totals.IntegerDot, complexes.Dot),
    inputs=_PAIR,
    nd4j_type=float_type,
)
COSINE_SIMILARITY = Spec("cosine_similarity", totals.Cosine, inputs=_PAIR)
COSINE_DISTANCE = Spec("cosine_distance", totals.CosineDistance, inputs=_PAIR)
EUCLIDEAN_DISTANCE = Spec(
    "euclidean_distance",
    totals.Euclidean,
    variants=Variants(complexes=complexes.Euclidean),
    inputs=_PAIR,
)
MANHATTAN_DISTANCE = Spec(
    "manhattan_distance",
    totals.Manhattan,
    options=Totalling,
    variants=Variants(None, totals.IntegerManhattan, complexes.Manhattan),
    inputs=_PAIR,
)
HAMMING_DISTANCE = Spec(
    "hamming_distance", counts.Hamming, variants=Variants(complexes=counts.Hamming), inputs=_PAIR
)
JACCARD_DISTANCE = Spec("jaccard_distance", totals.Jaccard, inputs=_PAIR)
EQUALS_WITH_EPS = Spec("equals_with_eps", counts.Mismatches, options=Tolerance, inputs=_PAIR)

FIRST, LAST = _of_elements("first", ends.First, Picking), _of_elements("last", ends.Last, Picking)
LONGEST_RUN = _run_length("longest_run", runs.Longest, NoOptions)
COUNT_RUNS = _run_length("count_runs", runs.Count, RunLength)
COUNT_IN_RUNS = _run_length("count_in_runs", runs.Elements, RunLength)
FIRST_RUN = _run_length("first_run", runs.FirstStart, RunStart, empty=Empty.NEEDS_FILL)

FILL = _of_elements("fill", fills.Fill, Reaching, scans=True)
GAP_MARKS = _of_elements("gap_marks", fills.Marks, Reaching, scans=True, result_type=_marks_type)
INTERPOLATE = _of_elements("interpolate", fills.Interpolated, Reaching, scans=True, **_SHIFTED)
DECAYING = {
    "mean": _decaying("mean", decaying.Mean),
    "sum": _decaying("sum", decaying.Sum),
    "var": _decaying("var", decaying.Variance),
    "std": _decaying("std", decaying.StandardDeviation),
    "covariance": _decaying("covariance", decaying.Covariance, _PAIR),
    "correlation": _decaying("correlation", decaying.Correlation, _PAIR),
}

DEMEAN = _scoring("demean", maps.Demean, maps.ComplexDemean)
ZSCORE = _scoring("zscore", maps.ZScore, maps.ComplexZScore)
DETREND = Spec("detrend", moments.Trend, options=Timed, map=maps.Detrend)
DETREND_IN_TIME = Spec("detrend_in_time", moments.Covariance, options=Timed, map=maps.Detrend)
SOFTMAX = Spec("softmax", products.LogSumExp, map=maps.Softmax)
LOG_SOFTMAX = Spec("log_softmax", products.LogSumExp, map=maps.LogSoftmax)

MEDIAN = _order("median", order.Median)
QUANTILE, PERCENTILE = _order("quantile", order.Quantiles), _order("percentile", order.Percentiles)
MEDIAN_ABS_DEVIATION = _order("median_abs_deviation", order.Deviation)
SIGMA_CLIPPED_STATS = _order("sigma_clipped_stats", order.Clipping)
MODE = _order("mode", order.Commonest)
NUNIQUE = _order("nunique", order.Distinct, masks_result=False)
RANK = _order("rank", order.Ranking)
TOPK = _order("topk", order.Top)
HISTOGRAM = _order("histogram", order.Histogram, masks_result=False)

_BUILT_IN.update(SPECS)
