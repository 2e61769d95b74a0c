"""What every family's options can say about a call."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from nd4numba.arrays import Array
from nd4numba.dtypes import DType
from nd4numba.kernels.plans.engine import Step, Trip
from nd4numba.shape import Shape

if TYPE_CHECKING:
    from nd4numba.core.call import Call


class Number(NamedTuple):
    """An option's value at the time of the call. Its text keeps 1, 1.0, 0.0 and -0.0 apart."""

    value: Any  # a Python number, or NumPy's date or duration
    text: str

    @classmethod
    def of(cls, value: Any) -> Number:
        return cls(value, repr(value))


class Options:
    """A subclass is a frozen dataclass. Its ``of`` takes the caller's name and then its keywords,
    as the functions spell them, so a new option is one field and one parameter of ``of``."""

    outputs: ClassVar[int] = 1
    always_skips: ClassVar[bool] = False  # NaN is left out whatever ``skipna`` says
    picks_an_element: ClassVar[bool] = False  # so that it has no result of its own for none
    may_find_nothing: ClassVar[bool] = False  # even among elements that all count
    advice_for_integers: ClassVar[str] = "convert x to floats to get NaN there"

    clock: DType | None = None  # in which the kernel reads ``times``, if the call has them

    # These two answer a slice that has no elements, in the families that take them.
    initial: Number | None = None
    fill: Number | None = None

    @classmethod
    def of(cls, caller: str, *values: Any, **keywords: Any) -> Self:
        return cls()

    @classmethod
    def among(cls, caller: str, keywords: Mapping[str, Any]) -> Self:
        """From those of the ``keywords`` that are its own."""
        return cls.of(
            caller, **{key: keywords[key] for key in _keywords(cls.of) if key in keywords}
        )

    def fitted(self, call: Call) -> Self:
        """Checked against the rest of the call, and completed from it."""
        return self

    def as_keywords(self) -> dict[str, Any]:
        """What a graph's node keeps of them."""
        return {}

    @property
    def is_small(self) -> bool:
        """Whether the memo may keep them."""
        return True

    # The results

    @property
    def extra_shape(self) -> Shape:
        """The axes that each output has besides the input's, such as one for ``q``."""
        return ()

    def arranged(self, shown: Shape, reduced: Shape) -> Shape:
        """The result's axes: those of the input that are ``shown``, and the extra ones, which
        are numbered back from -1."""
        return (*range(-len(self.extra_shape), 0), *shown)

    def check_length(self, caller: str, length: int) -> None:
        """Refuse slices that are too short."""

    # The kernel

    def formula(self, call: Call) -> Any:
        return call.spec.formula

    def widened(self, common: DType, result: DType) -> DType:
        """The dtype to read the elements in, when ``dtype=`` is given as well as ``initial=``."""
        return common

    def params(self, call: Call, seen: DType, result: DType, is_empty: bool) -> list[Any]:
        """The reducer's parameters, as NumPy scalars."""
        return []

    def params_if_masked(self, call: Call, params: tuple[Any, ...]) -> tuple[Any, ...]:
        """The same for masked input, with which they may leave marks for :meth:`mask`."""
        return params

    def parameter_names(self) -> Sequence[str | None]:
        """The keyword that gives each of the parameters, for calls inside ``@njit``."""
        return list(self.as_keywords())

    # What only the values can show

    def can_fail(self, call: Call, has_where: bool) -> bool:
        """Whether a slice may turn out to have no result. Its last output is then negative."""
        return False

    def failure(self, call: Call) -> str:
        """What to tell the user then."""
        raise NotImplementedError

    def needs_an_element(self, result: DType) -> bool:
        """Whether a slice with no elements has no result, and leaves no sign of that."""
        return False

    def mask(self, call: Call, results: Sequence[Array], emptied: Any) -> Any:
        """The results' mask, from where the inputs' masks hide a whole slice."""
        return emptied


@dataclasses.dataclass(frozen=True)
class NoOptions(Options):
    pass


class OrderOptions(Options):
    """An order statistic has no reducer. Its options say what it does."""

    picks_an_element = True

    def result_types(self, data: DType, weights: DType | None) -> list[DType]:
        """One for each output."""
        raise NotImplementedError

    def statistic(self) -> tuple[Any, dict[str, Any]] | None:
        """Its function in ``kernels/order/statistics.py`` and the fields of its request, if it
        has one there."""
        return None

    def plan(self, trip: Trip, skipna: bool, **fields: Any) -> Step:
        """Groups and windows give more ``fields`` for the request."""
        raise NotImplementedError


@functools.cache
def _keywords(of: Any) -> list[str]:
    parameters = list(inspect.signature(of).parameters.values())[1:]
    return [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
