"""The options of the reducers, and the parameters that their kernels make of them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import NO_VALUE, Array
from nd4numba.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    DType,
    is_complex,
    is_float,
    is_integer,
    is_time,
    limits,
    magnitude_type,
    promote,
    real_type,
    sum_type,
)
from nd4numba.kernels.conditions import Test

from .base import Number, Options

if TYPE_CHECKING:
    from nd4numba.core.call import Call


@dataclasses.dataclass(frozen=True)
class _Started(Options):
    initial: Number | None

    @classmethod
    def of(cls, caller: str, initial: Any = None) -> Self:
        if initial is None or initial is NO_VALUE:
            return cls(None)
        return cls(Number.of(arrays.scalar(caller, "initial", initial)))

    def as_keywords(self) -> dict[str, Any]:
        return {"initial": self.initial and self.initial.value}


class Totalling(_Started):
    """A sum or a product starts from ``initial``, or else from the spec's identity."""

    def widened(self, common: DType, result: DType) -> DType:
        assert self.initial is not None
        return promote(common, result) if isinstance(self.initial.value, complex) else common

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        spec, caller = call.spec, call.caller
        value = spec.identity if self.initial is None else self.initial.value
        if is_time(seen):
            return [arrays.ticks(caller, "initial", value, seen)]
        if is_complex(seen) and is_complex(spec.result_type(seen)):
            parts = (value.real, value.imag) if isinstance(value, complex) else (value, 0)
            return [arrays.cast(caller, "initial", part, FLOAT64) for part in parts]
        is_exact = spec.variants.integers and is_integer(seen) and is_integer(result)
        value = value != 0 if result == BOOL else value
        return [arrays.cast(caller, "initial", value, sum_type(result) if is_exact else FLOAT64)]


class Bounding(_Started):
    """An extreme starts from ``initial``, or else from the far end of the dtype's range."""

    def widened(self, common: DType, result: DType) -> DType:
        both = promote(common, real_type(result))
        loses_bits = is_integer(result) and not is_integer(both)
        return common if is_complex(common) or loses_bits else both

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [self.start(call, seen, is_empty)]

    @staticmethod
    def start(call: Call, seen: DType, is_empty: bool) -> Any:
        extremum, initial = call.spec.formula, call.options.initial
        if is_time(seen) and initial is not None:
            return arrays.ticks(call.caller, "initial", initial.value, seen)
        if is_time(seen):
            low, high = limits(INT64)  # the lowest is NaT
            return np.int64(low if call.skipna else low + 1 if extremum.largest else high)
        seen = FLOAT64 if is_complex(seen) else seen  # of its magnitude
        key = magnitude_type(seen) if extremum.absolute else seen
        low, high = limits(seen if is_empty else key)  # a class's result is signed
        if initial is not None:
            value = initial.value
        elif call.skipna and is_float(key):
            value = math.nan
        else:
            value = high if not extremum.largest else 0 if extremum.absolute else low
        return arrays.cast(call.caller, "initial", value, key)


@dataclasses.dataclass(frozen=True)
class Freedom(Options):
    """The degrees of freedom that a covariance loses."""

    ddof: float

    @classmethod
    def of(cls, caller: str, ddof: Any = 0, correction: Any = None) -> Self:
        """A ``ddof`` of None asks for the class's default, 1."""
        if correction is not None and correction is not NO_VALUE:
            if ddof != 0 and ddof is not NO_VALUE:
                raise ValueError(f"{caller}: ddof and correction mean the same; pass only one")
            ddof = correction
        if ddof is None or ddof is NO_VALUE:
            return cls(1 if ddof is None else 0)
        return cls(arrays.number(caller, "ddof", ddof))

    def as_keywords(self) -> dict[str, Any]:
        return {"ddof": self.ddof}

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [np.float64(self.ddof)]


@dataclasses.dataclass(frozen=True)
class Pairwise(Freedom):
    """For a matrix."""

    min_count: int

    @classmethod
    def of(cls, caller: str, ddof: Any, min_count: Any) -> Self:  # type: ignore[override]
        least = arrays.whole_number(caller, "min_count", min_count, least=0)
        return cls(arrays.number(caller, "ddof", ddof), min(least, 1 << 62))


class Scoring(Freedom):
    """For a map that stands on a variance."""

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [np.float64(self.ddof), np.float64(math.nan)]


class Spread(Freedom):
    """Where a variance has no degrees of freedom left, a function gives NaN, or a mask for masked
    input. A class gives 0."""

    @staticmethod
    def exhausted(call: Call) -> float:
        return math.nan if call.is_numpy else 0

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [np.float64(self.ddof), np.float64(self.exhausted(call))]

    def params_if_masked(self, call: Call, params: tuple[Any, ...]) -> tuple[Any, ...]:
        return (params[0], np.float64(-math.inf)) if call.is_numpy else params

    def parameter_names(self) -> Sequence[str | None]:
        return ["ddof", None]

    def mask(self, call: Call, results: Sequence[Array], emptied: Any) -> Any:
        (result,) = results
        if call.is_numpy and (marked := result.real == -math.inf).any():
            result[marked] = math.nan
            return marked | emptied
        return emptied


@dataclasses.dataclass(frozen=True)
class Skewness(Options):
    bias: bool

    @classmethod
    def of(cls, caller: str, bias: Any = True) -> Self:
        return cls(bool(bias))

    def as_keywords(self) -> dict[str, Any]:
        return dict(vars(self))

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return list(map(np.bool_, vars(self).values()))


@dataclasses.dataclass(frozen=True)
class Kurtosis(Skewness):
    fisher: bool

    @classmethod
    def of(cls, caller: str, bias: Any = True, fisher: Any = True) -> Self:
        return cls(bool(bias), bool(fisher))


@dataclasses.dataclass(frozen=True)
class Indexing(Options):
    """Without a ``fill``, the kernel gives -1 for a slice with nothing to choose from."""

    fill: Number | None

    @classmethod
    def of(cls, caller: str, fill: Any = None) -> Self:
        if fill is None:
            return cls(None)
        if not isinstance(number := arrays.number(caller, "fill", fill), int):
            raise TypeError(f"{caller}: fill must be an integer, as indices are, not {number!r}")
        return cls(Number.of(number))

    def as_keywords(self) -> dict[str, Any]:
        return {"fill": self.fill and self.fill.value}

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [arrays.cast(call.caller, "fill", self.fill.value if self.fill else -1, INT64)]

    def can_fail(self, call: Call, has_where: bool) -> bool:
        return self.fill is None and (call.skipna or has_where)

    def failure(self, call: Call) -> str:
        cause = "All-NaN slice encountered" if call.skipna else "where= leaves a slice empty"
        return f"{cause}; pass fill= to answer such slices"

    def mask(self, call: Call, results: Sequence[Array], emptied: Any) -> Any:
        return np.ma.nomask if self.fill else emptied


@dataclasses.dataclass(frozen=True)
class Tolerance(Options):
    eps: float

    @classmethod
    def of(cls, caller: str, eps: Any = 1e-5) -> Self:
        return cls(float(arrays.tolerance(caller, eps)))

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [np.float64(self.eps)]


@dataclasses.dataclass(frozen=True)
class Comparison(Options):
    """One of ND4J's conditions. A blank op has no ``test`` yet."""

    test: Test | None
    comparand: Number
    eps: float

    @classmethod
    def of(cls, caller: str, value: Any = 0, eps: Any = 0, mode: int | None = None) -> Self:
        comparand = Number.of(arrays.number(caller, "the value to compare with", value))
        test = None if mode is None else Test(mode)
        return cls(test, comparand, float(arrays.tolerance(caller, eps)))

    def formula(self, call: Call) -> Any:
        return self.test

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [arrays.comparand(call.caller, self.comparand.value, seen), np.float64(self.eps)]
