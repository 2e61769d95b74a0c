"""Running sums and products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays
from nd4numba.arrays import Array, DType
from nd4numba.kernels import engine
from nd4numba.kernels.engine import Operands, States, Task
from nd4numba.kernels.folds import products, totals
from nd4numba.shape import Shape

from .reduction import Axis, Result
from .spellings import spelling
from .sums import Accumulating


class Scan(Accumulating):
    """Several axes are scanned as one run, in C order."""

    extra_names = ("exclusive", "reverse", "dimensions")

    def __init__(
        self,
        x: Any = None,
        dimensions: Any = None,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        z: Any = None,
    ) -> None:
        self.x, self.z = x, z
        self.dimensions, self.exclusive, self.reverse = dimensions, exclusive, reverse
        self.attach()

    def flattens(self) -> bool:
        return (
            bool(self.function)
            and self._dimensions is None
            and not self.isEmptyReduce
            and self.axesInput is None
        )

    def output_shapes(self) -> list[Any]:
        _, shape, _ = self.aligned()
        if not self.flattens():
            return [shape]
        return [(None if shape is None or None in shape else math.prod(shape),)]

    def prepare(self, operands: Operands, result: DType) -> Task:
        dtypes = [arrays.checked_dtype(self.label, x.dtype) for x in operands.inputs]
        return self.make_task(self.seen_types(dtypes, result), result, operands.masked)

    def run(
        self,
        operands: Operands,
        axes: Shape,
        out: Array,
        result: DType,
        carry: States | None = None,
    ) -> None:
        if self.reverse and axes:
            operands, out = operands.viewed(lambda array: np.flip(array, axes)), np.flip(out, axes)
        engine.scan(
            self.prepare(operands, result), operands, axes, out, result, bool(self.exclusive), carry
        )

    def compute(self) -> list[Any]:
        op = self.resolved()
        found, shape, axes = op.aligned()
        operands = op.gather(found, shape)
        (declared,) = op.calculateOutputShape()
        out = op.checked_target(declared.shape, declared.dataType)
        result = op.working_type(declared.dataType)
        mask = arrays.joined_masks(found.values(), shape, declared.shape)
        if out is None or arrays.overlaps(
            arrays.data_of(out).reshape(shape), operands.arrays(), in_step=True
        ):
            written = arrays.allocate(
                op.label,
                declared.shape,
                result,
                () if op.flattens() else operands.inputs[0].strides,
            )
        else:
            written = arrays.data_of(out)
        op.run(operands, axes, written.reshape(shape), result)
        return [arrays.deliver(written, out, mask)]

    @classmethod
    def apply(
        cls, name: str, x: Any, axis: Axis, dtype: Any, out: Any, where: Any, **options: Any
    ) -> Result:
        return cls.of_function(name, x, axis, dtype, out, where, **options).exec()


class CumSum(Scan, name="cumsum", onnx="CumSum", tensorflow="Cumsum"):
    """the sum of the elements so far"""

    fold, integer_fold = totals.Sum, totals.IntegerSum


class CumProd(Scan, name="cumprod", onnx="CumProd", tensorflow="Cumprod"):
    """the product of the elements so far"""

    fold, integer_fold, identity = products.Product, products.IntegerProduct, 1


@spelling(CumSum)
def cumsum(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The running sum, flattened if no axis is given. It does not drift.

    ``exclusive`` leaves each element out of its own sum; ``reverse`` runs from the end.

    >>> cumsum([1, 2, 3], exclusive=True)
    array([0, 1, 3])
    """
    return CumSum.apply(
        "cumsum", x, axis, dtype, out, where, exclusive=exclusive, reverse=reverse, skipna=skipna
    )


@spelling(CumProd)
def cumprod(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The running product; see :func:`cumsum`."""
    return CumProd.apply(
        "cumprod", x, axis, dtype, out, where, exclusive=exclusive, reverse=reverse, skipna=skipna
    )
