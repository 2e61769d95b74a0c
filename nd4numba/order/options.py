"""Each order statistic's options, checked and frozen. They give its results' shapes and dtypes.

A slice may have several results in each output, such as one for each ``q``: its *members*.
"""

from __future__ import annotations

import dataclasses
import math
import statistics as distributions
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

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
from nd4numba.kernels.order import statistics
from nd4numba.kernels.order.statistics import METHODS
from nd4numba.kernels.plans import histograms, ordering
from nd4numba.kernels.plans.engine import Inputs
from nd4numba.kernels.plans.ordering import Launch
from nd4numba.shape import Shape, reduced_shape

from . import bins


class Options(ABC):
    @property
    def members(self) -> Shape:
        """The axes that the members add to each output."""
        return ()

    @property
    def is_reusable(self) -> bool:
        """Whether the options are likely to come again, and are small enough to keep."""
        return True

    def place(self, axes: Shape, rank: int) -> int:
        """Where they go, among the ``rank`` axes that are left."""
        return 0

    def laid_out(
        self, own: Sequence[Any], given: Any, axes: Shape, keepdims: bool
    ) -> tuple[Any, ...]:
        """Something for each axis of a result, from that for the members' and for the input's."""
        left = reduced_shape(given, axes, keepdims)
        place = self.place(axes, len(left))
        return (*left[:place], *own, *left[place:])

    def check_length(self, caller: str, length: int) -> None:  # noqa: B027 - most take any
        """Refuse slices that are too short."""

    @abstractmethod
    def dtypes(self, data: DType, weights: DType | None) -> list[DType]:
        """One for each output."""

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        """Its function in ``kernels/order/statistics.py``, and the fields of its request."""
        raise NotImplementedError

    def plan(
        self, inputs: Inputs, axes: Shape, results: Sequence[Array], skipna: bool, **extra: Any
    ) -> Launch:
        """Any weights are the second of the inputs' ``data``. Groups and windows give ``extra``."""
        function, fields = self.statistic()
        if len(inputs.data) > 1:
            return ordering.weighted_quantiles(inputs, axes, results, skipna, **fields | extra)
        return ordering.statistic(function, inputs, axes, results, skipna, **fields | extra)


@dataclasses.dataclass(frozen=True)
class Median(Options):
    def dtypes(self, data: DType, weights: DType | None) -> list[DType]:
        return [float_type(data)]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return statistics.quantiles, {"method": statistics.MEDIAN, "q": np.array([0.5])}


@dataclasses.dataclass(frozen=True)
class Quantiles(Options):
    q: bytes  # of float64
    shape: Shape
    dtype: DType | None  # of ``q``, unless it is a Python float, which has no say in the result's
    method: int

    @classmethod
    def of(cls, caller: str, q: Any, whole: int, method: Any, is_weighted: bool) -> Quantiles:
        """``whole`` is the ``q`` of the largest element."""
        if not isinstance(method, str) or method not in METHODS:
            raise ValueError(f"{caller}: method={method!r} is not one of {', '.join(METHODS)}")
        if is_weighted and method != "inverted_cdf":
            raise ValueError(f"{caller}: weights need method='inverted_cdf', not {method!r}")
        is_weak = type(q) is float or (type(q) is int and whole != 1)
        given = np.asarray(q, FLOAT64) if is_weak else arrays.real_numbers(caller, "q", q)
        fractions = given if whole == 1 else np.true_divide(given, whole)
        if given.size and not (given.min() >= 0 and given.max() <= whole):
            wrong = given[~((given >= 0) & (given <= whole))][0]
            raise ValueError(f"{caller}: q must be in the range [0, {whole}], not {wrong}")
        dtype = None if is_weak else fractions.dtype
        return cls(fractions.astype(FLOAT64).tobytes(), given.shape, dtype, METHODS.index(method))

    @property
    def members(self) -> Shape:
        return self.shape

    @property
    def is_reusable(self) -> bool:
        return len(self.q) <= 8 << 10

    @property
    def is_exact(self) -> bool:
        """Whether every result is an element."""
        at_ends = (
            self.method == statistics.LINEAR and self.dtype is not None and is_integer(self.dtype)
        )
        return at_ends or self.method < statistics.AVERAGED

    def dtypes(self, data: DType, weights: DType | None) -> list[DType]:
        if self.is_exact or is_time(data):
            return [data]
        widens = self.dtype is not None and is_float(self.dtype)
        return [promote(data, self.dtype) if widens and self.dtype else float_type(data)]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return statistics.quantiles, {
            "method": self.method,
            "q": np.frombuffer(self.q, FLOAT64),
            "is_exact": self.is_exact,
        }


@dataclasses.dataclass(frozen=True)
class Deviation(Options):
    scale: float

    @classmethod
    def of(cls, caller: str, scale: Any) -> Deviation:
        if isinstance(scale, str):
            if scale.lower() != "normal":
                raise ValueError(f"{caller}: scale must be a number or 'normal', not {scale!r}")
            return cls(distributions.NormalDist().inv_cdf(0.75))
        if not 0 < abs(number := arrays.number(caller, "scale", scale)) < math.inf:
            raise ValueError(f"{caller}: scale must be finite and not 0, but is {scale!r}")
        return cls(float(number))

    def dtypes(self, data: DType, weights: DType | None) -> list[DType]:
        return [difference_type(float_type(data))]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return statistics.median_abs_deviation, {"scale": self.scale}


@dataclasses.dataclass(frozen=True)
class Clipping(Options):
    sigma: float
    maxiters: int
    readmits: bool  # the last round's bounds are applied to all of the slice

    @classmethod
    def of(cls, caller: str, sigma: Any, maxiters: Any, readmits: bool) -> Clipping:
        if not (number := arrays.number(caller, "sigma", sigma)) > 0:
            raise ValueError(f"{caller}: sigma must be above 0, not {sigma!r}")
        rounds = 1 << 62
        if maxiters is not None and maxiters != math.inf:
            rounds = min(arrays.whole_number(caller, "maxiters", maxiters, least=1), rounds)
        return cls(float(number), rounds, readmits)

    def dtypes(self, data: DType, weights: DType | None) -> list[DType]:
        return [float_type(data), float_type(data), difference_type(float_type(data))]

    def statistic(self) -> tuple[Any, dict[str, Any]]:
        return statistics.sigma_clipped_stats, dict(vars(self))


@dataclasses.dataclass(frozen=True)
class Top(Options):
    k: int
    largest: bool
    is_partial: bool = False  # of a Dask chunk, whose slices may have fewer elements

    @property
    def members(self) -> Shape:
        return (self.k,)

    def place(self, axes: Shape, rank: int) -> int:
        return axes[0] if axes else rank

    def laid_out(
        self, own: Sequence[Any], given: Any, axes: Shape, keepdims: bool
    ) -> tuple[Any, ...]:
        """The members take the place of the first reduced axis."""
        left = reduced_shape(given, axes, keepdims)
        place = self.place(axes, len(left))
        return (*left[:place], *own, *left[place + (keepdims and bool(axes)) :])

    def check_length(self, caller: str, length: int) -> None:
        if self.k > length and not self.is_partial:
            raise ValueError(f"{caller}: k={self.k} is more than the {length} elements of a slice")

    def dtypes(self, data: DType, weights: DType | None) -> list[DType]:
        return [data, INT64]

    def plan(
        self, inputs: Inputs, axes: Shape, results: Sequence[Array], skipna: bool, **extra: Any
    ) -> Launch:
        return ordering.top(inputs, axes, results, skipna, self.largest)


@dataclasses.dataclass(frozen=True, eq=False)
class Histogram(Options):
    edges: Any  # an array, which for Dask input may be lazy
    covers: bool  # the edges came from the data, so no rounding of them may leave any out

    @property
    def members(self) -> Shape:
        return (max(0, len(self.edges) - 1),)

    @property
    def is_reusable(self) -> bool:
        return False

    def place(self, axes: Shape, rank: int) -> int:
        return rank

    def dtypes(self, data: DType, weights: DType | None) -> list[DType]:
        return [INT64 if weights is None else sum_type(weights)]

    def plan(
        self, inputs: Inputs, axes: Shape, results: Sequence[Array], skipna: bool, **extra: Any
    ) -> Launch:
        data, *weights = (array.dtype.newbyteorder("=") for array in inputs.data)
        (declared,) = self.dtypes(data, weights[0] if weights else None)
        word = declared if is_integer(declared) else FLOAT64
        firsts, last = bins.as_elements(self.edges, data, self.covers)
        return histograms.plan(inputs, axes, results, word, firsts, last)
