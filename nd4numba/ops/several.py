"""Several reductions in one trip through memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba import spec as specs
from nd4numba.arrays import Array
from nd4numba.core import route as routes
from nd4numba.core.call import Call
from nd4numba.dtypes import DType, checked_dtype, real_type
from nd4numba.shape import slice_length

from .reduction import Reduction
from .statistics import Mean, Variance


class Compound(Reduction):
    """A reduction with several outputs, each a reduction of its own."""

    def parts(self) -> Sequence[Reduction]:
        raise NotImplementedError

    def route(self) -> tuple[routes.Route, dict[str, Any], routes.Outs]:
        parts = self.parts()
        calls, operands = tuple(part.call() for part in parts), parts[0].operands()
        outs = routes.given([part.z for part in parts])
        return routes.route(calls, operands, outs), operands, outs

    def part(self, cls: type[Reduction], out: Any, **fields: Any) -> Reduction:
        op = cls()
        vars(op).update(
            x=self.x,
            z=out,
            _dimensions=self._dimensions,
            keepDims=self.keepDims,
            isEmptyReduce=self.isEmptyReduce,
            **fields,
        )
        return op


class Moments(Compound, name="moments"):
    """the mean, and the variance over ``n``"""

    spec = specs.MEAN  # for the shape and the dtype
    output_count = 2

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        (mean,) = super().output_types(dtypes)
        return [mean, real_type(mean)]

    def parts(self) -> Sequence[Reduction]:
        mean, variance = self.targets()
        parts = self.part(Mean, mean), self.part(Variance, variance, biasCorrected=False)
        parts[1].called_as(self.caller)  # an empty slice gives NaN
        return parts


class ShiftedSum(Reduction, name="shifted_sum", listed=False):
    """``sum((x - y)**power)`` in the dtype of ``x``"""

    spec = specs.SHIFTED_SUM
    operand_names = ("x", "y", "axesInput")
    power = 1

    def call(self) -> Call:
        return super().call()._replace(spec=specs.SHIFTED_SQUARES if self.power == 2 else self.spec)


class SufficientStatistics(Compound, name="sufficient_statistics"):
    """``n``, ``sum(x - shift)`` and ``sum((x - shift)**2)``"""

    spec = specs.SUM  # for the shape
    takes_dtype = staticmethod(checked_dtype)
    output_count = 3
    operand_names = ("x", "shift", "axesInput")

    def __init__(
        self,
        x: Any = None,
        dimensions: Any = None,
        shift: Any = None,
        *,
        keepDims: bool = False,
        isEmptyReduce: bool = False,
        z: Any = None,
    ) -> None:
        self.shift = shift
        super().__init__(x, dimensions, keepDims=keepDims, isEmptyReduce=isEmptyReduce, z=z)

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [dtypes[0]] * 3

    def output_shapes(self) -> list[Any]:
        return [(), *super().output_shapes()[1:]]

    def parts(self) -> Sequence[Reduction]:
        shift = 0 if self.shift is None else self.shift
        outs = enumerate(self.targets())
        return [self.part(ShiftedSum, out, y=shift, power=power) for power, out in outs if power]

    def count(self) -> Array:
        operands, shape, axes = self.resolved().aligned()
        if arrays.masks_of(operands.values()):
            raise TypeError(
                f"{self.caller}: a mask would need a count for each slice; use Moments instead"
            )
        return np.asarray(
            arrays.cast(self.caller, "n", slice_length(shape, axes), self.resultType())
        )

    def run(self, chosen: routes.Route, operands: dict[str, Any], outs: routes.Outs) -> list[Any]:
        count, out = self.count(), self.targets()[0]
        if isinstance(chosen, routes.Lazy):
            return [*routes.adapter("dask").constants(self, count), *chosen.run(operands, outs)]
        if out is not None:
            self.call().check_out(out, (), count.dtype)
        sums = chosen.run(operands, outs)
        return [arrays.deliver(count, out), *sums]
