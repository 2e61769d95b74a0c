"""Random generators. A seed gives the same numbers for any thread count and any layout."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from nd4numba import arrays, spec
from nd4numba.arrays import Array
from nd4numba.core import route
from nd4numba.dtypes import FLOAT64, DType, checked_dtype, float_type, is_float, promote
from nd4numba.kernels.elementwise import draws
from nd4numba.kernels.plans import engine
from nd4numba.kernels.plans.engine import Bound
from nd4numba.shape import Shape, broadcast_shapes

from .sequences import Generator


class RandomOp(Generator):
    """Without a seed, every run differs. Array parameters broadcast against the output."""

    kind: ClassVar[type[draws.Random]]
    data_count: ClassVar[int] = 0  # leading operands that are data, not parameters
    shape: Any = None
    seed: Any = None

    def setup(self, shape: Any, dataType: Any, seed: Any, z: Any, **fields: Any) -> None:
        vars(self).update(fields, shape=shape, dataType=dataType, seed=seed, z=z)
        self.attach()

    def is_blank(self) -> bool:
        if any(getattr(self, name) is None for name in self.operand_names):
            return True
        return (
            self.shape is None
            and self.targets()[0] is None
            and not self.data_count
            and not any(source.shape != () for source in self.sources())
        )

    def _require_input(self) -> None:
        if self.is_blank():
            raise ValueError(
                f"{self.caller}: needs {', '.join(self.operand_names)}, and shape= or z= unless an "
                "array gives the shape"
            )

    def isTripleArgRngOp(self) -> bool:
        return issubclass(self.kind, draws.Gaussian | draws.TruncatedNormal | draws.Binomial)

    def isInPlace(self) -> bool:
        return self.x is None or super().isInPlace()

    def default_type(self, dtypes: Sequence[DType]) -> DType:
        return (
            float_type(promote(*dtypes[: self.data_count]))
            if self.data_count and dtypes
            else FLOAT64
        )

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        (dtype,) = super().output_types(dtypes)
        if not is_float(dtype):
            raise TypeError(
                f"{self.caller}: the result must be floating, not {dtype}; convert it afterwards"
            )
        return [dtype]

    def output_shapes(self) -> list[Any]:
        given = [source.shape for source in self.sources()]
        z = self.given_z()
        if self.shape is None and (z is None or self.data_count):
            return [broadcast_shapes(self.caller, given)]
        shape = (
            z.shape
            if self.shape is None
            else tuple(map(operator.index, np.ravel(self.shape).tolist()))
        )
        if min(shape, default=0) < 0 or broadcast_shapes(self.caller, [shape, *given]) != shape:
            raise ValueError(
                f"{self.caller}: cannot draw shape {shape} from parameters of shapes {given}"
            )
        return [shape]

    def params(self) -> Sequence[Any]:
        """What the kernel takes after the seed."""
        return ()

    def reduced(self, reduction: spec.Spec, x: Any, initial: Any = None) -> Any:
        """Of a whole parameter, in float64."""
        values = () if initial is None else (initial,)
        return route.reduce(
            reduction, self.caller, x, None, FLOAT64, None, False, True, False, values
        )

    def cost(self) -> int:
        """How many numbers are drawn for each element."""
        return 1

    def check_chance(self, p: Any) -> None:
        if not (self.reduced(spec.MIN, p, 0) >= 0 and self.reduced(spec.MAX, p, 1) <= 1):
            raise ValueError(f"{self.caller}: p must lie from 0 to 1")

    def bind(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Bound]:
        if "p" in self.operand_names:
            self.check_chance(self.operands()["p"])
        try:
            (key,) = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"{self.caller}: seed must be a non-negative integer, not {self.seed!r}"
            ) from error
        data = [checked_dtype(self.caller, source.dtype) for source in sources[: self.data_count]]
        seen = [promote(*data)] * len(data) if data else []
        seen += [FLOAT64] * (len(sources) - len(data))
        op = engine.bind(self.kind, seen, [key, *self.params()], output=result)
        return [op._replace(cost=self.cost())]


class UniformDistribution(
    RandomOp, name="distribution_uniform", num=0, onnx="RandomUniform", tensorflow="RandomUniform"
):
    """uniform from ``from_`` up to but not including ``to``"""

    kind = draws.Uniform
    operand_names = extra_names = ("from_", "to")

    def __init__(
        self,
        from_: Any = 0.0,
        to: Any = 1.0,
        *,
        shape: Any = None,
        dataType: Any = None,
        seed: Any = None,
        z: Any = None,
    ) -> None:
        self.setup(shape, dataType, seed, z, from_=from_, to=to)

    def sources(self) -> list[Any]:
        start, stop = super().sources()
        if self.arg_fields():
            return [start, stop]
        if not (np.isfinite(start).all() and np.isfinite(stop).all()):
            raise ValueError(f"{self.caller}: from_ and to must be finite")
        dtype = (
            self.resultType()
            if self.shape is not None or self.z is not None or start.ndim or stop.ndim
            else FLOAT64
        )
        first, end = start.astype(dtype), stop.astype(dtype)
        first = np.where((first < start) & (start < stop), np.nextafter(first, end), first)
        last = np.nextafter(end, first)
        return [start, stop, np.minimum(first, last), np.maximum(first, last)]


class _Normal(RandomOp):
    operand_names = extra_names = ("mean", "stddev")

    def __init__(
        self,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        *,
        shape: Any = None,
        dataType: Any = None,
        seed: Any = None,
        z: Any = None,
    ) -> None:
        self.setup(shape, dataType, seed, z, mean=mean, stddev=stddev)


class GaussianDistribution(
    _Normal,
    name="distribution_gaussian",
    num=6,
    onnx="RandomNormal",
    tensorflow="RandomStandardNormal",
):
    """``mean + stddev * N(0, 1)``"""

    kind = draws.Gaussian


class LogNormalDistribution(_Normal, name="distribution_lognormal", num=10):
    """``exp(mean + stddev * N(0, 1))``"""

    kind = draws.LogNormal


class TruncatedNormalDistribution(
    _Normal, name="distribution_truncated", num=11, tensorflow="TruncatedNormal"
):
    """normal, redrawn until within two ``stddev`` of ``mean``"""

    kind = draws.TruncatedNormal


class BernoulliDistribution(RandomOp, name="distribution_bernoulli", num=7, onnx="Bernoulli"):
    """1 with chance ``p``, else 0"""

    kind = draws.Bernoulli
    operand_names = extra_names = ("p",)

    def __init__(
        self,
        p: Any = 0.5,
        *,
        shape: Any = None,
        dataType: Any = None,
        seed: Any = None,
        z: Any = None,
    ) -> None:
        self.setup(shape, dataType, seed, z, p=p)


def _address(array: Array) -> np.int64:
    return np.int64(array.ctypes.data)


_ONE = np.ones(())


class BinomialDistributionEx(RandomOp, name="distribution_binomial_ex", num=9):
    """successes in ``trials``; an array ``p`` holds a chance for each element"""

    kind = draws.Binomial
    operand_names = ("p",)
    extra_names = ("trials", "p")
    trials: Any
    p: Any

    def __init__(
        self,
        trials: Any = None,
        p: Any = 0.5,
        *,
        shape: Any = None,
        dataType: Any = None,
        seed: Any = None,
        z: Any = None,
    ) -> None:
        self.setup(shape, dataType, seed, z, trials=trials, p=p)

    def trial_count(self) -> np.int64:
        trials = (
            np.size(self.p)
            if self.trials is None
            else arrays.number(self.caller, "trials", self.trials)
        )
        if trials < 0 or trials != int(trials):
            raise ValueError(
                f"{self.caller}: trials must be a whole number, 0 or more, not {trials!r}"
            )
        return np.int64(trials)

    def cost(self) -> int:
        return max(1, int(self.trial_count()))

    def params(self) -> Sequence[Any]:
        return [self.trial_count(), _address(_ONE), np.int64(0)]


class BinomialDistribution(BinomialDistributionEx, name="distribution_binomial", num=8):
    """successes in ``trials``; an array ``p`` holds a chance for each trial"""

    def sources(self) -> list[Any]:
        return [_ONE]

    def compute_in_memory(self) -> list[Any]:
        # The kernel reads p by address, so a private copy is held while it runs.
        held = self.detached(p=np.array(self.operands()["p"], FLOAT64, order="C"))
        return super(BinomialDistribution, held).compute_in_memory()

    def params(self) -> Sequence[Any]:
        trials = self.trial_count()
        if self.p.ndim and self.p.size != trials:
            raise ValueError(
                f"{self.caller}: p has {self.p.size} chances for {trials} trials; "
                "for one per element use BinomialDistributionEx"
            )
        return [trials, _address(self.p), np.int64(8 if self.p.ndim else 0)]


class Choice(RandomOp, name="choice", num=5):
    """an element of ``source``, with the chances ``p``; what they leave of 1 goes to the last"""

    kind = draws.Choice
    operand_names = ("x", "y")

    def __init__(
        self,
        source: Any = None,
        p: Any = None,
        *,
        shape: Any = None,
        dataType: Any = None,
        seed: Any = None,
        z: Any = None,
    ) -> None:
        self.setup(shape, dataType, seed, z, x=source, y=p)

    def default_type(self, dtypes: Sequence[DType]) -> DType:
        return float_type(dtypes[0])

    def sources(self) -> list[Any]:
        return [_ONE]

    def compute_in_memory(self) -> list[Any]:
        source, p = self.operands().values()
        if source.size != p.size or not p.size or arrays.masks_of([source, p]):
            raise ValueError(
                f"{self.caller}: source and p must be unmasked, equally long and not empty; "
                f"got {source.size} and {p.size}"
            )
        self.check_chance(p)
        # The kernel reads both by address, so private copies are held while it runs.
        held = self.detached(
            x=np.array(source, FLOAT64, order="C"),
            y=self.reduced(spec.CUMSUM, np.asarray(p)),
            dataType=self.resultType(),
        )
        return super(Choice, held).compute_in_memory()

    def params(self) -> Sequence[Any]:
        return [np.int64(self.x.size), _address(self.x), _address(self.y)]


class DropOut(RandomOp, name="dropout", num=1):
    """``x`` with chance ``p``, else 0"""

    kind: ClassVar[type[draws.Random]] = draws.DropOut
    data_count = 1
    operand_names: ClassVar[tuple[str, ...]] = ("x", "p")
    extra_names: ClassVar[tuple[str, ...]] = ("p",)

    def __init__(
        self, x: Any = None, p: Any = 0.5, *, seed: Any = None, inPlace: bool = False, z: Any = None
    ) -> None:
        self.setup(None, None, seed, z, x=x, p=p, inPlace=inPlace)


class DropOutInverted(DropOut, name="dropout_inverted", num=2, onnx="Dropout"):
    """``x / p`` with chance ``p``, else 0"""

    kind = draws.InvertedDropOut


class AlphaDropOut(DropOut, name="alpha_dropout", num=12):
    """``a * x + b`` with chance ``p``, else ``a * alphaPrime + b``"""

    kind = draws.AlphaDropOut
    extra_names = ("p", "a", "b", "alphaPrime")

    def __init__(
        self,
        x: Any = None,
        p: Any = 0.5,
        a: float = 1.0,
        alphaPrime: float = 0.0,
        b: float = 0.0,
        *,
        seed: Any = None,
        inPlace: bool = False,
        z: Any = None,
    ) -> None:
        self.setup(None, None, seed, z, x=x, p=p, a=a, alphaPrime=alphaPrime, b=b, inPlace=inPlace)

    def params(self) -> Sequence[Any]:
        return [
            arrays.cast(self.caller, name, getattr(self, name), FLOAT64)
            for name in self.extra_names[1:]
        ]


class ProbablisticMerge(RandomOp, name="probablistic_merge", num=3):
    """``y`` with chance ``p``, else ``x``"""

    kind = draws.Merge
    data_count = 2
    operand_names = ("x", "y", "p")
    extra_names = ("p",)

    def __init__(
        self,
        x: Any = None,
        y: Any = None,
        p: Any = 0.5,
        *,
        seed: Any = None,
        inPlace: bool = False,
        z: Any = None,
    ) -> None:
        self.setup(None, None, seed, z, x=x, y=y, p=p, inPlace=inPlace)
