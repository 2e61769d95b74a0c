"""Reductions of two arrays: dot products and distances."""

from __future__ import annotations

from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba import spec as specs
from nd4numba.core.call import Call, Convention
from nd4numba.core.over.axes import AllPairs, Axes
from nd4numba.dtypes import element_dtype
from nd4numba.foreign import labels, units
from nd4numba.shape import Shape, broadcast_shapes, known_size

from .descriptors import OpType
from .reduction import Reduction


class Reduce3(Reduction):
    """A function broadcasts. A class takes one of ND4J's three forms.

    Slice ``k`` of ``x`` meets slice ``k`` of ``y``; or every slice meets the whole of ``y``; or,
    with ``allDistances``, every slice meets every slice.
    """

    op_type = OpType["REDUCE3"]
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

    def operands(self) -> dict[str, Any]:
        """Labelled arrays pair up by name, where bare ones would by position or by length."""
        x, y = self.x, self.y
        if not labels.is_labelled(y):
            return super().operands()
        if not self.allDistances:
            operands = super().operands()
            if operands["y"].ndim == operands["x"].ndim:
                operands["y"] = arrays.broadcast(operands["y"], operands["x"].shape)
            return operands
        if labels.is_labelled(x):
            reduced = [x.dims[axis] for axis in self.call().axes(x.ndim)]
            if [y.dims[axis] for axis in self._axes_of(y)] != reduced:
                raise ValueError(
                    f"{self.caller}: x is reduced over {reduced}, which are not the same axes of "
                    f"y, with {y.dims}; transpose it"
                )
            y = labels.in_order_of(self.caller, "y", y, x, reduced)
        units.check(self.caller, {"x": x, "y": y})
        return self.detached(y=arrays.operand(self.caller, y)).operands()

    def is_blank(self) -> bool:
        return self.x is None or self.y is None

    def rank(self) -> int | None:
        if self.convention is Convention.ND4J:
            return super().rank()
        shape = broadcast_shapes(self.caller, [self.operands()[name].shape for name in self.inputs])
        return None if shape is None else len(shape)

    def validateDataTypes(self) -> bool:
        """As in ND4J, ``y`` must have the dtype of ``x``. Execution promotes them regardless."""
        super().validateDataTypes()
        x, y = (element_dtype(self.caller, dtype) for dtype in self.input_types())
        if x != y:
            raise TypeError(f"{self.caller}: x has dtype {x} and y has {y}; convert one of them")
        return True

    def arrange(self, x: Any, y: Any) -> tuple[Any, Any, Shape]:
        """Views of the class's inputs that broadcast, and the axes to reduce."""
        axes = self.call().axes(x.ndim)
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
            y_slice == one_slice or known_size(y_slice) == known_size(one_slice) is not None
        ):
            y = y.transpose([*y_kept, *y_axes])
            if y_slice != one_slice:
                y = y.reshape(
                    [*(n if n is not None else -1 for n in y.shape[: len(y_kept)]), *one_slice]
                )
            x = x.transpose([*kept, *axes])
            if y_kept:
                x = x[(*[slice(None)] * len(kept), *[None] * len(y_kept))]
            return x, y, tuple(range(x.ndim - len(axes), x.ndim))
        if not self.allDistances and known_size(y.shape) is not None:
            if known_size(y.shape) == known_size(one_slice):
                return (
                    x,
                    y.reshape([n if axis in axes else 1 for axis, n in enumerate(x.shape)]),
                    axes,
                )
            if known_size(y.shape) == known_size(x.shape) and known_size(y_slice) == known_size(
                one_slice
            ):
                order = [*kept, *axes]
                y = y.transpose([*y_kept, *y_axes]).reshape([x.shape[axis] for axis in order])
                return x, y.transpose(np.argsort(order).tolist()), axes
        raise ValueError(
            f"{self.caller}: x of shape {x.shape} and y of shape {y.shape} do not pair up along "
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

    def described(self) -> tuple[Call, dict[str, Any]]:
        call, operands = super().described()
        x, y = operands["x"], operands["y"]
        unknown = self.axesInput is not None or x.shape is None or y.shape is None
        if unknown or self.convention is Convention.NUMPY:
            return call, operands
        operands["x"], operands["y"], axes = self.arrange(x, y)
        over = (
            AllPairs(axes, False, x.ndim - len(axes))
            if self.allDistances
            else Axes(axes, call.over.keepdims)
        )
        return call._replace(over=over), operands

    def unknown_shape(self, shape: Any) -> Any:
        return (None, None) if self.allDistances else super().unknown_shape(shape)


class Dot(Reduce3, name="dot", num=3):
    """``sum(x * y)``"""

    spec = specs.SUM_PRODUCT


class CosineSimilarity(Reduce3, name="cosinesimilarity", num=2):
    """``sum(x * y) / (norm2(x) * norm2(y))``"""

    spec = specs.COSINE_SIMILARITY


class CosineDistance(Reduce3, name="cosinedistance", num=5):
    """``1 - CosineSimilarity``"""

    spec = specs.COSINE_DISTANCE


class EuclideanDistance(Reduce3, name="euclidean", num=1):
    """``sqrt(sum((x - y)**2))``"""

    spec = specs.EUCLIDEAN_DISTANCE


class ManhattanDistance(Reduce3, name="manhattan", num=0):
    """``sum(abs(x - y))``"""

    spec = specs.MANHATTAN_DISTANCE


class HammingDistance(Reduce3, name="hammingdistance", num=7):
    """``count(x != y) / n``"""

    spec = specs.HAMMING_DISTANCE


class JaccardDistance(Reduce3, name="jaccarddistance", num=6):
    """``1 - sum(min(x, y)) / sum(max(x, y))``"""

    spec = specs.JACCARD_DISTANCE


class EqualsWithEps(Reduce3, name="equals_with_eps", num=4):
    """``count(abs(x - y) > eps * max(1, abs(x), abs(y)))``: 0 means equal"""

    spec = specs.EQUALS_WITH_EPS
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

    def keywords(self) -> dict[str, Any]:
        return {"eps": self.eps}
