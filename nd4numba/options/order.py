"""The options of the order statistics. They give the results' shapes and dtypes, and the plans."""

from __future__ import annotations

import dataclasses
import math
import statistics as distributions
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.dtypes import (
    FLOAT64,
    INT64,
    DType,
    difference_type,
    float_type,
    is_float,
    is_integer,
    is_time,
    promote,
    sum_type,
)
from nd4numba.kernels.order import ranking, statistics
from nd4numba.kernels.order.statistics import METHODS
from nd4numba.kernels.plans import histograms, ordering
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.kernels.plans.ranking import ranks
from nd4numba.shape import Shape

from . import bins
from .base import OrderOptions

if TYPE_CHECKING:
    from nd4numba.core.call import Call


class Statistic(OrderOptions):
    """A value that is worked out from the ranked elements of a slice."""

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        raise NotImplementedError

    def plan(self, trip: Trip, skipna: bool, **fields: Any) -> Step:
        function, request = self.statistic()
        return ordering.statistic(function, trip, skipna, request | fields)

    def needs_an_element(self, result: DType) -> bool:
        return is_integer(result)  # which has no NaN

    def mask(self, call: Call, results: Sequence[Array], emptied: Any) -> Any:
        return np.zeros(results[0].shape, bool) | emptied


@dataclasses.dataclass(frozen=True)
class Median(Statistic):
    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        return [float_type(data)]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return statistics.quantiles, {"method": statistics.MEDIAN, "q": np.array([0.5])}


@dataclasses.dataclass(frozen=True)
class Quantiles(Statistic):
    whole: ClassVar[int] = 1  # the ``q`` of the largest element
    coordinate: ClassVar[str] = "quantile"  # what xarray calls the axis of ``q``

    q: bytes  # of float64, as shares of 1
    shape: Shape
    dtype: DType | None  # of ``q``, unless it is a Python float, which has no say in the result's
    method: int

    @classmethod
    def of(cls, caller: str, q: Any = None, method: Any = "linear") -> Self:
        if q is None:
            raise TypeError(f"{caller}: pass q=")
        if not isinstance(method, str) or method not in METHODS:
            raise ValueError(f"{caller}: method={method!r} is not one of {', '.join(METHODS)}")
        is_weak = type(q) is float or (type(q) is int and cls.whole != 1)
        given = np.asarray(q, FLOAT64) if is_weak else arrays.real_numbers(caller, "q", q)
        if not (is_inside := (given >= 0) & (given <= cls.whole)).all():
            wrong = given[~is_inside][0]
            raise ValueError(f"{caller}: q must be in the range [0, {cls.whole}], not {wrong}")
        shares = given if cls.whole == 1 else np.true_divide(given, cls.whole)
        dtype = None if is_weak else shares.dtype
        return cls(shares.astype(FLOAT64).tobytes(), given.shape, dtype, METHODS.index(method))

    def fitted(self, call: Call) -> Self:
        if call.weighted and (method := METHODS[self.method]) != "inverted_cdf":
            raise ValueError(f"{call.caller}: weights need method='inverted_cdf', not {method!r}")
        return self

    @property
    def extra_shape(self) -> Shape:
        return self.shape

    @property
    def is_small(self) -> bool:
        return len(self.q) <= 8 << 10

    @property
    def is_exact(self) -> bool:
        """Whether every result is an element."""
        is_whole = self.dtype is not None and is_integer(self.dtype)
        return self.method < statistics.AVERAGED or (is_whole and self.method == statistics.LINEAR)

    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        if self.is_exact or is_time(data):
            return [data]
        if self.dtype is not None and is_float(self.dtype):
            return [promote(data, self.dtype)]
        return [float_type(data)]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        q = np.frombuffer(self.q, FLOAT64)
        return statistics.quantiles, {"method": self.method, "q": q, "is_exact": self.is_exact}


class Percentiles(Quantiles):
    whole, coordinate = 100, "percentile"


@dataclasses.dataclass(frozen=True)
class Deviation(Statistic):
    scale: float

    @classmethod
    def of(cls, caller: str, scale: Any = 1.0) -> Self:
        if isinstance(scale, str):
            if scale.lower() != "normal":
                raise ValueError(f"{caller}: scale must be a number or 'normal', not {scale!r}")
            return cls(distributions.NormalDist().inv_cdf(0.75))
        if not 0 < abs(number := arrays.number(caller, "scale", scale)) < math.inf:
            raise ValueError(f"{caller}: scale must be finite and not 0, but is {scale!r}")
        return cls(float(number))

    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        return [difference_type(float_type(data))]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return statistics.median_abs_deviation, {"scale": self.scale}


@dataclasses.dataclass(frozen=True)
class Clipping(Statistic):
    outputs, always_skips = 3, True

    sigma: float
    maxiters: int
    readmits: bool = True  # the last round's bounds are applied to all of the slice

    @classmethod
    def of(cls, caller: str, sigma: Any = 3, maxiters: Any = 5) -> Self:
        if not (number := arrays.number(caller, "sigma", sigma)) > 0:
            raise ValueError(f"{caller}: sigma must be above 0, not {sigma!r}")
        rounds = 1 << 62
        if maxiters is not None and maxiters != math.inf:
            rounds = min(arrays.whole_number(caller, "maxiters", maxiters, least=1), rounds)
        return cls(float(number), rounds)

    def fitted(self, call: Call) -> Self:
        """astropy has one rule for a whole array, and another along an axis."""
        return dataclasses.replace(self, readmits=not call.over.is_whole_array)

    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        return [float_type(data), float_type(data), difference_type(float_type(data))]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return statistics.sigma_clipped_stats, dict(vars(self))


@dataclasses.dataclass(frozen=True)
class Commonest(Statistic):
    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        return [data]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return statistics.mode, {"is_exact": True}


@dataclasses.dataclass(frozen=True)
class Distinct(Statistic):
    picks_an_element = False

    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        return [INT64]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return statistics.nunique, {"is_exact": True}

    def needs_an_element(self, result: DType) -> bool:
        return False


@dataclasses.dataclass(frozen=True)
class Ranking(OrderOptions):
    """Of each element: in its slice, or in its own window."""

    method: int
    pct: bool
    descending: bool

    @classmethod
    def of(
        cls, caller: str, method: Any = "average", pct: Any = False, descending: Any = False
    ) -> Self:
        if not isinstance(method, str) or method not in ranking.METHODS:
            raise ValueError(
                f"{caller}: method={method!r} is not one of {', '.join(ranking.METHODS)}"
                + "; pandas' 'first' is 'ordinal'" * (method == "first")
            )
        return cls(ranking.METHODS.index(method), bool(pct), bool(descending))

    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        return [FLOAT64]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return None, dict(vars(self))

    def plan(self, trip: Trip, skipna: bool, **fields: Any) -> Step:
        return ranks(trip, fields["size"], self.statistic()[1])


@dataclasses.dataclass(frozen=True)
class Top(OrderOptions):
    outputs = 2

    k: int
    largest: bool
    is_partial: bool = False  # of a Dask chunk, whose slices may have fewer elements

    @classmethod
    def of(cls, caller: str, k: Any, largest: Any = True) -> Self:
        return cls(arrays.whole_number(caller, "k", k, least=0), bool(largest))

    @property
    def extra_shape(self) -> Shape:
        return (self.k,)

    def arranged(self, shown: Shape, reduced: Shape) -> Shape:
        """``k`` takes the place of the first reduced axis."""
        first = reduced[0] if reduced else math.inf
        return (*(a for a in shown if a < first), -1, *(a for a in shown if a > first))

    def check_length(self, caller: str, length: int) -> None:
        if self.k > length and not self.is_partial:
            raise ValueError(f"{caller}: k={self.k} is more than the {length} elements of a slice")

    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        return [data, INT64]

    def plan(self, trip: Trip, skipna: bool, **fields: Any) -> Step:
        return ordering.top(trip, skipna, self.largest)

    def can_fail(self, call: Call, has_where: bool) -> bool:
        return not self.is_partial and (call.skipna or has_where)

    def failure(self, call: Call) -> str:
        return (
            "a slice has fewer than k elements that count; pass a masked array to have the "
            "missing places masked"
        )

    def mask(self, call: Call, results: Sequence[Array], emptied: Any) -> Any:
        return results[1] < 0


@dataclasses.dataclass(frozen=True)
class Histogram(OrderOptions):
    """The edges themselves come with each run."""

    always_skips = True

    bins: int
    covers: bool  # the edges came from the data, so no rounding of them may leave any out

    @classmethod
    def of(cls, caller: str, bins: int, covers: bool) -> Self:
        return cls(bins, covers)

    @property
    def extra_shape(self) -> Shape:
        return (self.bins,)

    def arranged(self, shown: Shape, reduced: Shape) -> Shape:
        return (*shown, -1)

    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        return [INT64 if weights is None else sum_type(weights)]

    def plan(self, trip: Trip, skipna: bool, **fields: Any) -> Step:
        data, *weights = (array.dtype.newbyteorder("=") for array in trip.inputs.data)
        (declared,) = self.result_types(data, weights[0] if weights else None)
        count = histograms.plan(trip, declared if is_integer(declared) else FLOAT64)
        covers = self.covers
        return lambda given, edges: count(given, bins.as_elements(edges, data, covers))
