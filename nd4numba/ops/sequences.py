"""Evenly spaced values."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Symbol
from nd4numba.core.call import Convention
from nd4numba.dtypes import BOOL, FLOAT64, DType, checked_dtype, is_float
from nd4numba.foreign import units
from nd4numba.kernels.elementwise import sequences
from nd4numba.kernels.plans import engine
from nd4numba.kernels.plans.engine import Bound
from nd4numba.shape import Shape

from .axes import AxisOp
from .descriptors import OpType
from .elementwise import Elementwise


class Generator(Elementwise, AxisOp):
    """An op whose dtype is asked for, or is that of ``z``. As in ND4J it has ``dimensions``, which
    it does not use."""

    op_type = OpType["RANDOM"]
    dataType: Any = None

    def isTripleArgRngOp(self) -> bool:
        """Whether ND4J's kernel for this op takes three arrays."""
        return False

    def default_type(self, dtypes: Sequence[DType]) -> DType:
        return FLOAT64

    def given_z(self) -> Any:
        z = self.targets()[0]
        if z is not None and not isinstance(z, np.ndarray):
            raise TypeError(
                f"{self.caller}: {self.target_name} must be a NumPy array, not {type(z).__name__}"
            )
        return z

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        z = self.given_z()
        wanted = self.dataType if self.dataType is not None or z is None else z.dtype
        return [self.default_type(dtypes) if wanted is None else checked_dtype(self.caller, wanted)]


class Progression(Generator):
    """``start + i * step``, computed exactly and rounded once; integers round down."""

    extra_names = ("from_", "to", "step")
    from_: Any
    to: Any
    step: Any

    @property
    def shape(self) -> Any:
        """Of the result, or ``None`` while it is unknown."""
        return None if self.is_blank() else self.calculateOutputShape()[0].shape

    def operands(self) -> dict[str, Any]:
        units.check(self.caller, {name: getattr(self, name) for name in self.extra_names})
        return {name: getattr(self, name) for name in self.arg_fields()}

    def sources(self) -> list[Any]:
        return []

    def exact(self, field: str) -> Fraction:
        names = {"from_": "start", "to": "stop"} if self.convention is Convention.NUMPY else {}
        argument = names.get(field, field)
        value = arrays.number(self.caller, argument, getattr(self, field))
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{self.caller}: {argument} must be finite, not {value}")
        return Fraction(value)

    def spacing(self, length: int) -> Fraction:
        return self.exact("step")

    def bind(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Bound]:
        length = math.prod(shape)
        start, step = self.exact("from_"), self.spacing(length)
        end = max(length - 1, 0)
        ends = (start, start + end * step)
        if is_float(result):
            return [
                engine.bind(
                    sequences.FloatSequence, [], _float_params(start, step, end), output=result
                )
            ]
        if result == BOOL:
            raise TypeError(
                f"{self.caller}: dtype bool cannot hold a sequence; use an integer or a float dtype"
            )
        for value in ends[:length]:
            arrays.cast(self.caller, "an end point", math.floor(value), result)
        return [
            engine.bind(
                sequences.IntegerSequence,
                [],
                _integer_params(start, step, end, result),
                output=result,
            )
        ]


def _float_params(start: Fraction, step: Fraction, end: int) -> list[np.float64]:
    anchor = min(max(round(-start / step), 0), end) if step else 0
    last = start + end * step
    size = max(abs(start), abs(last))
    scale = Fraction(2) ** (200 if size > 2**800 else -200 if size < Fraction(1, 2**800) else 0)
    parts = []
    for value in ((start + anchor * step) / scale, step / scale if end else Fraction(0)):
        high = arrays.rounded(value, FLOAT64)  # type: ignore[arg-type]
        parts += [high, value - Fraction(high) if math.isfinite(high) else 0]
    return [arrays.rounded(value, FLOAT64) for value in (anchor, *parts, scale, start, last, end)]  # type: ignore[arg-type]


def _integer_params(start: Fraction, step: Fraction, end: int, dtype: DType) -> list[Any]:
    divisor = math.lcm(start.denominator, step.denominator)
    if divisor >= 2**61:
        # Only ends with long binary fractions get here. Both are rounded up to a grid that the
        # divisor can count, far finer than the rounding that they have already had.
        grid = 2 ** (60 - max(end, 1).bit_length())
        first, last = (
            Fraction(math.ceil(value * grid), grid) for value in (start, start + end * step)
        )
        return _integer_params(first, (last - first) / max(end, 1), end, dtype)
    (base, base_part), (whole, step_part) = (
        divmod(int(value * divisor), divisor) for value in (start, step)
    )
    words = np.array(
        [value % 2**64 for value in (base, base_part, whole, step_part, divisor)], np.uint64
    )
    return list(words.view(np.int64))


class Linspace(Progression, name="linspace_random", num=4, tensorflow="LinSpace"):
    """``length`` values from ``from_`` to ``to``, or by ``step``"""

    operand_names = ("from_", "to", "length", "step")
    endpoint = True

    def __init__(
        self,
        from_: Any = None,
        to: Any = None,
        length: Any = None,
        *,
        step: Any = None,
        dataType: Any = None,
        z: Any = None,
    ) -> None:
        self.from_, self.to, self.length, self.step = from_, to, length, step
        self.dataType, self.z = dataType, z
        self.attach()

    @property
    def extraArgs(self) -> list[Any] | None:
        """Start, end and step, where a step of 0 means "by end point"."""
        if self.from_ is None:
            return None
        return [
            self.from_,
            self.from_ if self.to is None else self.to,
            0 if self.step is None else self.step,
        ]

    @extraArgs.setter
    def extraArgs(self, values: Sequence[Any] | None) -> None:
        Generator.extraArgs.fset(self, values)  # type: ignore[attr-defined]

    def is_blank(self) -> bool:
        return (
            self.from_ is None
            or (self.to is None and self.step is None)
            or (self.length is None and self.targets()[0] is None)
        )

    def output_shapes(self) -> list[Any]:
        if isinstance(self.length, Symbol):
            return [(None,)]
        z = self.given_z()
        if self.length is None:
            return [z.shape]
        if isinstance(self.length, bool) or not isinstance(
            arrays.number(self.caller, "the length", self.length), int
        ):
            raise TypeError(f"{self.caller}: the length must be an integer, not {self.length!r}")
        length = operator.index(self.length)
        if length < 0:
            raise ValueError(f"{self.caller}: the length must be 0 or more, not {length}")
        any_shape = self.convention is Convention.ND4J
        return [z.shape if any_shape and z is not None and z.size == length else (length,)]

    def spacing(self, length: int) -> Fraction:
        if self.step is not None and (self.to is None or self.exact("step")):
            return self.exact("step")
        return (self.exact("to") - self.exact("from_")) / max(length - self.endpoint, 1)


class Range(Progression, name="range", num=4, onnx="Range", tensorflow="Range"):
    """values from ``from_`` by ``step``, up to but not including ``to``"""

    op_type = OpType["CUSTOM"]
    operand_names = ("from_", "to", "step")

    def __init__(
        self,
        from_: Any = None,
        to: Any = None,
        step: Any = 1,
        *,
        dataType: Any = None,
        z: Any = None,
    ) -> None:
        self.from_, self.to, self.step, self.dataType, self.z = from_, to, step, dataType, z
        self.attach()

    def is_blank(self) -> bool:
        return self.from_ is None or self.to is None

    def output_shapes(self) -> list[Any]:
        if self.arg_fields():
            return [(None,)]
        start, stop, step = map(self.exact, self.operand_names)
        if not step:
            raise ValueError(f"{self.caller}: step must not be 0")
        # Floats are divided as floats, as in NumPy: 0.1 is not quite a tenth, but is meant as one.
        whole = start.denominator == stop.denominator == step.denominator == 1
        steps = (stop - start) / step if whole else (float(stop) - float(start)) / float(step)
        return [(max(0, math.ceil(steps)),)]
