"""The options of the reducers that depend on order."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.dtypes import FLOAT64, INT64, UINT64, DType, is_integer
from nd4numba.kernels.reductions.decaying import Decay
from nd4numba.kernels.reductions.fills import Reach

from .base import Number, Options
from .reducers import Indexing

if TYPE_CHECKING:
    from nd4numba.core.call import Call

_LONGEST = 1 << 53  # no slice is longer, and the kernels count in float64


@dataclasses.dataclass(frozen=True)
class Picking(Options):
    """For one of the elements. Without a ``fill``, nothing to choose from gives NaN or NaT."""

    picks_an_element = True
    advice_for_integers = "pass fill="

    fill: Number | None

    @classmethod
    def of(cls, caller: str, fill: Any = None) -> Self:
        return cls(None if fill is None else Number.of(arrays.scalar(caller, "fill", fill)))

    def fitted(self, call: Call) -> Self:
        is_shared = self.fill is None and call.over.fill and call.over.masks_results
        return type(self)(call.over.fill) if is_shared else self

    def parameter_names(self) -> Sequence[str | None]:
        return ["fill"]

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        real, imaginary = arrays.fill_words(call.caller, self.fill and self.fill.value, seen)
        return [real, imaginary] if seen.kind == "c" else [real]

    def needs_an_element(self, result: DType) -> bool:
        return self.fill is None and is_integer(result)

    def mask(self, call: Call, results: Sequence[Array], emptied: Any) -> Any:
        return np.ma.nomask if self.fill else emptied


@dataclasses.dataclass(frozen=True)
class RunLength(Options):
    min_length: int

    @classmethod
    def of(cls, caller: str, min_length: Any = 1) -> Self:
        return cls(min(arrays.whole_number(caller, "min_length", min_length, least=1), _LONGEST))

    def parameter_names(self) -> Sequence[str | None]:
        return ["min_length"]

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [np.int64(self.min_length)]


@dataclasses.dataclass(frozen=True)
class RunStart(Indexing):
    may_find_nothing = True

    min_length: int = 1

    @classmethod
    def of(cls, caller: str, min_length: Any = 1, fill: Any = None) -> Self:  # type: ignore[override]
        return cls(Indexing.of(caller, fill).fill, RunLength.of(caller, min_length).min_length)

    def parameter_names(self) -> Sequence[str | None]:
        return ["min_length", "fill"]

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [np.int64(self.min_length), *super().params(call, seen, result, is_empty)]

    def can_fail(self, call: Call, has_where: bool) -> bool:
        return self.fill is None

    def failure(self, call: Call) -> str:
        return "a slice has no run as long as min_length; pass fill= to answer such slices"


@dataclasses.dataclass(frozen=True)
class Reaching(Options):
    """How far a gap may be from the element that fills it, in elements or in the times' unit."""

    most: Fraction | None = None
    is_measured: bool = False  # the distance is wanted even if any will do
    clock: DType | None = None

    def formula(self, call: Call) -> Any:
        is_measured = self.is_measured or self.most is not None
        return Reach(is_measured and self.clock is None, self.clock is not None)

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        if self.clock in (INT64, UINT64) and self.clock is not None:
            return [np.uint64(min(2**64 - 1, math.inf if self.most is None else self.most // 1))]
        return [arrays.rounded(math.inf if self.most is None else self.most, FLOAT64)]  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class Decaying(Options):
    """With a ``clock``, ``decay`` is the logarithm of what a weight keeps in a unit of its time."""

    decay: float
    alpha: float
    adjust: bool
    ignore_na: bool
    bias: bool
    clock: DType | None = None

    def formula(self, call: Call) -> Any:
        return Decay(self.adjust, self.ignore_na, self.clock is not None)

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [np.float64(self.decay), np.float64(self.alpha), np.bool_(self.bias)]


@dataclasses.dataclass(frozen=True)
class Timed(Options):
    """For a trend, which stands on a covariance with the times or with the positions."""

    clock: DType | None = None

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        return [np.float64(0)]
