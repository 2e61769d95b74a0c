"""How ND4J describes an op's type and its results."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba.dtypes import DType
from nd4numba.shape import Shape, flat_strides

OpType = enum.Enum(
    "OpType",
    "SCALAR SCALAR_BOOL TRANSFORM_SAME TRANSFORM_FLOAT TRANSFORM_ANY TRANSFORM_BOOL "
    "TRANSFORM_STRICT PAIRWISE PAIRWISE_BOOL SPECIAL BROADCAST BROADCAST_BOOL REDUCE_LONG "
    "REDUCE_SAME REDUCE_FLOAT REDUCE_BOOL INDEXREDUCE VARIANCE REDUCE3 GRID META AGGREGATION "
    "CUSTOM GRADIENT CONDITIONAL LOOP LOOP_COND RETURN RANDOM SUMMARYSTATS LOGIC",
    start=0,
)


@dataclasses.dataclass(frozen=True)
class LongShapeDescriptor:
    """The shape and dtype of a result that need not exist yet."""

    shape: Any
    dataType: DType

    def rank(self) -> int:
        return len(self.shape)

    def isEmpty(self) -> bool:
        return 0 in self.shape

    def asDataType(self, dataType: Any) -> LongShapeDescriptor:
        return LongShapeDescriptor(self.shape, np.dtype(dataType))

    @classmethod
    def fromShape(cls, shape: Sequence[int], dataType: Any) -> LongShapeDescriptor:
        return cls(tuple(shape), np.dtype(dataType))

    @property
    def stride(self) -> Shape:
        """In elements, for C order."""
        return flat_strides(self.shape, range(len(self.shape)))
