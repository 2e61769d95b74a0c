"""Conditions on elements, and the reductions that count or find them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from nd4numba import arrays
from nd4numba import spec as specs
from nd4numba.kernels.conditions import Test

from .checks import LongReduction
from .descriptors import OpType
from .reduction import Reduction

MODES = tuple(Test(number).name for number in range(16))


@dataclasses.dataclass(frozen=True)
class Condition:
    """A test of one element. Make one with :class:`Conditions`."""

    name: str
    value: Any = 0
    eps: float = 1e-5

    def __post_init__(self) -> None:
        if self.name not in MODES:
            raise ValueError(f"no condition is named {self.name!r}; there are {', '.join(MODES)}")
        arrays.number(self.name, "the value to compare with", self.value)
        arrays.tolerance(self.name, self.eps)

    def conditionNum(self) -> int:
        return Test[self.name].value

    def getValue(self) -> Any:
        return self.value

    def epsThreshold(self) -> float:
        return self.eps


class Conditions:
    """ND4J's sixteen conditions. NaN passes only ``isNan``, ``notEquals`` and ``notFinite``."""

    @staticmethod
    def epsEquals(value: Any = 0, eps: float = 1e-5) -> Condition:
        return Condition("epsEquals", value, eps)

    @staticmethod
    def epsNotEquals(value: Any = 0, eps: float = 1e-5) -> Condition:
        return Condition("epsNotEquals", value, eps)

    @staticmethod
    def lessThan(value: Any = 0) -> Condition:
        return Condition("lessThan", value)

    @staticmethod
    def greaterThan(value: Any = 0) -> Condition:
        return Condition("greaterThan", value)

    @staticmethod
    def lessThanOrEqual(value: Any = 0) -> Condition:
        return Condition("lessThanOrEqual", value)

    @staticmethod
    def greaterThanOrEqual(value: Any = 0) -> Condition:
        return Condition("greaterThanOrEqual", value)

    @staticmethod
    def absLessThan(value: Any = 0) -> Condition:
        return Condition("absLessThan", value)

    @staticmethod
    def absGreaterThan(value: Any = 0) -> Condition:
        return Condition("absGreaterThan", value)

    @staticmethod
    def isInfinite() -> Condition:
        return Condition("isInfinite")

    @staticmethod
    def isNan() -> Condition:
        return Condition("isNan")

    @staticmethod
    def equals(value: Any = 0) -> Condition:
        return Condition("equals", value)

    @staticmethod
    def notEquals(value: Any = 0) -> Condition:
        return Condition("notEquals", value)

    @staticmethod
    def absGreaterThanOrEqual(value: Any = 0) -> Condition:
        return Condition("absGreaterThanOrEqual", value)

    @staticmethod
    def absLessThanOrEqual(value: Any = 0) -> Condition:
        return Condition("absLessThanOrEqual", value)

    @staticmethod
    def isFinite() -> Condition:
        return Condition("isFinite")

    @staticmethod
    def notFinite() -> Condition:
        return Condition("notFinite")


class Conditional(Reduction):
    """``eps``, if given, replaces the condition's own."""

    def __init__(
        self,
        x: Any = None,
        condition: Condition | None = None,
        dimensions: Any = None,
        *,
        keepDims: bool = False,
        eps: float | None = None,
        isEmptyReduce: bool = False,
        z: Any = None,
    ) -> None:
        if not isinstance(condition, Condition | None):
            raise TypeError(
                f"{self.caller}: expected a condition such as Conditions.greaterThan(0), got "
                f"{condition!r}"
            )
        self.condition, self.eps = condition, eps
        super().__init__(x, dimensions, keepDims=keepDims, isEmptyReduce=isEmptyReduce, z=z)

    def numbers(self) -> dict[str, Any]:
        value, eps, _ = self.extraArgs or (None,) * 3
        return {"the value to compare with": value, "eps": eps}

    def is_blank(self) -> bool:
        return self.x is None or self.condition is None

    @property
    def extraArgs(self) -> list[Any] | None:
        """The value to compare with, the tolerance and the condition's number."""
        if self.condition is None:
            return None
        return [
            self.condition.value,
            self.condition.eps if self.eps is None else self.eps,
            self.condition.conditionNum(),
        ]

    @extraArgs.setter
    def extraArgs(self, values: Sequence[Any] | None) -> None:
        if values is None or len(values) != 3 or values[2] not in range(len(MODES)):
            raise ValueError(
                f"{self.caller}: extraArgs are a value, eps and a mode from 0 to 15, got {values!r}"
            )
        self.condition, self.eps = Condition(MODES[int(values[2])], *values[:2]), None

    def keywords(self) -> dict[str, Any]:
        return dict(zip(("value", "eps", "mode"), self.extraArgs or (), strict=False))


class MatchCondition(Conditional, LongReduction, name="match_condition", num=2):
    """how many elements pass the condition"""

    spec = specs.MATCH_CONDITION


class FirstIndex(Conditional, name="first_index", num=4):
    """the index of the first element that passes, or -1"""

    op_type = OpType["INDEXREDUCE"]
    spec = specs.FIRST_INDEX


class LastIndex(Conditional, name="last_index", num=5):
    """the index of the last element that passes, or -1"""

    op_type = OpType["INDEXREDUCE"]
    spec = specs.LAST_INDEX
