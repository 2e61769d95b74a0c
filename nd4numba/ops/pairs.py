"""Reductions of two arrays: dot products and distances."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays
from nd4numba.arrays import Array, DType
from nd4numba.kernels.fold import Fold
from nd4numba.kernels.folds import counts, totals
from nd4numba.shape import Shape

from .descriptors import OpType
from .reduction import Axis, Reduction, Result, reduce
from .spellings import spelling
from .sums import Accumulating


class Reduce3(Reduction):
    """A function broadcasts. A class takes one of ND4J's three forms.

    Slice ``k`` of ``x`` meets slice ``k`` of ``y``; or every slice meets the whole of ``y``; or,
    with ``allDistances``, every slice meets every slice.
    """

    op_type = OpType["REDUCE3"]
    inputs = ("x", "y")
    operand_names = ("x", "y", "where", "axesInput")

    def __init__(
        self,
        x: Any = None,
        y: Any = None,
        dimensions: Any = None,
        *,
        keepDims: bool = False,
        allDistances: bool = False,
        isEmptyReduce: bool = False,
        z: Any = None,
    ) -> None:
        self.y, self.allDistances = y, allDistances
        super().__init__(x, dimensions, keepDims=keepDims, isEmptyReduce=isEmptyReduce, z=z)

    def isComplexAccumulation(self) -> bool:
        """ND4J's name for ``allDistances``."""
        return self.allDistances

    def is_blank(self) -> bool:
        return self.x is None or self.y is None

    def rank(self) -> int | None:
        if not self.function:
            return super().rank()
        shape = arrays.broadcast_shapes(
            self.label, [self.operands()[name].shape for name in self.inputs]
        )
        return None if shape is None else len(shape)

    def validateDataTypes(self) -> bool:
        """As in ND4J, ``y`` must have the dtype of ``x``. Execution promotes them regardless."""
        super().validateDataTypes()
        x, y = (arrays.checked_dtype(self.label, dtype) for dtype in self.input_types())
        if x != y:
            raise TypeError(f"{self.label}: x has dtype {x} and y has {y}; convert one of them")
        return True

    def arrange(self, x: Any, y: Any) -> tuple[Any, Any, Shape]:
        """Views of the class's inputs that broadcast, and the axes to reduce."""
        axes = self.axes(x.ndim)
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        alike = x.ndim == y.ndim and all(
            None in pair or pair[0] == pair[1] for pair in zip(x.shape, y.shape, strict=True)
        )
        if alike and not self.allDistances:
            return x, y, axes
        one_slice = [x.shape[axis] for axis in axes]
        y_axes = self._axes_of(y)
        y_kept = [axis for axis in range(y.ndim) if axis not in y_axes]
        y_slice = [y.shape[axis] for axis in y_axes]
        if self.allDistances and (
            y_slice == one_slice or _size(y_slice) == _size(one_slice) is not None
        ):
            y = y.transpose([*y_kept, *y_axes])
            if y_slice != one_slice:
                y = y.reshape(
                    [*(n if n is not None else -1 for n in y.shape[: len(y_kept)]), *one_slice]
                )
            x = x.transpose([*kept, *axes])[(*[slice(None)] * len(kept), *[None] * len(y_kept))]
            return x, y, tuple(range(x.ndim - len(axes), x.ndim))
        if not self.allDistances and _size(y.shape) is not None:
            if _size(y.shape) == _size(one_slice):
                return (
                    x,
                    y.reshape([n if axis in axes else 1 for axis, n in enumerate(x.shape)]),
                    axes,
                )
            if _size(y.shape) == _size(x.shape) and _size(y_slice) == _size(one_slice):
                order = [*kept, *axes]
                y = y.transpose([*y_kept, *y_axes]).reshape([x.shape[axis] for axis in order])
                return x, y.transpose(np.argsort(order).tolist()), axes
        raise ValueError(
            f"{self.label}: x of shape {x.shape} and y of shape {y.shape} do not pair up along "
            f"{axes}; their slices must be "
            "equally long, and equally many unless y is one slice or allDistances is set"
        )

    def _axes_of(self, y: Any) -> Shape:
        """A ``y`` that lacks one of the axes is one slice."""
        given = self._dimensions
        if self.isEmptyReduce:
            return ()
        if given is None or not all(-y.ndim <= axis < y.ndim for axis in given):
            return tuple(range(y.ndim))
        return tuple(sorted({axis % y.ndim for axis in given}))

    def aligned(self) -> tuple[dict[str, Any], Any, Any]:
        found = self.operands()
        if (
            self.function
            or self.axesInput is not None
            or found["x"].shape is None
            or found["y"].shape is None
        ):
            return super().aligned()
        found["x"], found["y"], axes = self.arrange(found["x"], found["y"])
        return (
            found,
            arrays.broadcast_shapes(self.label, [found["x"].shape, found["y"].shape]),
            axes,
        )

    def output_shapes(self) -> list[Any]:
        if not self.allDistances:
            return super().output_shapes()
        _, shape, axes = self.aligned()
        if axes is None:
            return [(None, None)]
        split = self.operands()["x"].ndim - len(axes)
        return [(_size(shape[:split]), _size(shape[split : len(shape) - len(axes)]))]


def _size(shape: Sequence[Any]) -> int | None:
    return None if None in shape else math.prod(shape)


class Dot(Accumulating, Reduce3, name="dot", num=3):
    """``sum(x * y)``"""

    fold, integer_fold = totals.Dot, totals.IntegerDot

    def natural_type(self, dtype: DType) -> DType:
        return arrays.sum_type(dtype) if self.function else arrays.float_type(dtype)


class CosineSimilarity(Reduce3, name="cosinesimilarity", num=2):
    """``sum(x * y) / (norm2(x) * norm2(y))``"""

    fold = totals.Cosine


class CosineDistance(Reduce3, name="cosinedistance", num=5):
    """``1 - CosineSimilarity``"""

    fold = totals.CosineDistance


class EuclideanDistance(Reduce3, name="euclidean", num=1):
    """``sqrt(sum((x - y)**2))``"""

    fold = totals.Euclidean


class ManhattanDistance(Reduce3, name="manhattan", num=0):
    """``sum(abs(x - y))``"""

    fold = totals.Manhattan


class HammingDistance(Reduce3, name="hammingdistance", num=7):
    """``count(x != y) / n``"""

    fold = counts.Hamming


class JaccardDistance(Reduce3, name="jaccarddistance", num=6):
    """``1 - sum(min(x, y)) / sum(max(x, y))``"""

    fold = totals.Jaccard


class EqualsWithEps(Reduce3, name="equals_with_eps", num=4):
    """``count(abs(x - y) > eps * max(1, abs(x), abs(y)))``: 0 means equal"""

    extra_names = ("eps",)

    def __init__(
        self,
        x: Any = None,
        y: Any = None,
        dimensions: Any = None,
        *,
        eps: float = 1e-5,
        keepDims: bool = False,
        allDistances: bool = False,
        isEmptyReduce: bool = False,
        z: Any = None,
    ) -> None:
        self.eps = eps
        super().__init__(
            x,
            y,
            dimensions,
            keepDims=keepDims,
            allDistances=allDistances,
            isEmptyReduce=isEmptyReduce,
            z=z,
        )

    def choose(self, seen: Sequence[DType], result: DType) -> tuple[type[Fold], Sequence[Any]]:
        return counts.Mismatches, [arrays.tolerance(self.label, self.eps)]


@spelling(Dot)
def sum_product(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sum(x * y)``, with the dtype of :func:`sum`. This is ND4J's ``Dot``.

    >>> sum_product([[1, 2], [3, 4]], [10, 1], axis=1)
    array([12, 34])
    """
    return reduce(
        Dot,
        "sum_product",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        y=y,
        skipna=skipna,
        initial=initial,
    )


@spelling(CosineSimilarity)
def cosine_similarity(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``sum(x * y) / (norm2(x) * norm2(y))``; NaN with a zero vector."""
    return reduce(
        CosineSimilarity,
        "cosine_similarity",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        y=y,
        skipna=skipna,
    )


@spelling(CosineDistance)
def cosine_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``1 - cosine_similarity``, accurate for nearly parallel vectors too."""
    return reduce(
        CosineDistance, "cosine_distance", x, axis, dtype, out, keepdims, where, y=y, skipna=skipna
    )


@spelling(EuclideanDistance)
def euclidean_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``norm2(x - y)``."""
    return reduce(
        EuclideanDistance,
        "euclidean_distance",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        y=y,
        skipna=skipna,
    )


@spelling(ManhattanDistance)
def manhattan_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``norm1(x - y)``."""
    return reduce(
        ManhattanDistance,
        "manhattan_distance",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        y=y,
        skipna=skipna,
    )


@spelling(HammingDistance)
def hamming_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """The share of positions where ``x != y``."""
    return reduce(
        HammingDistance,
        "hamming_distance",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        y=y,
        skipna=skipna,
    )


@spelling(JaccardDistance)
def jaccard_distance(
    x: Any,
    y: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
) -> Result:
    """``1 - sum(minimum(x, y)) / sum(maximum(x, y))``; NaN if both are all zero."""
    return reduce(
        JaccardDistance,
        "jaccard_distance",
        x,
        axis,
        dtype,
        out,
        keepdims,
        where,
        y=y,
        skipna=skipna,
    )
