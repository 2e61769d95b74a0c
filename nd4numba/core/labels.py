"""Taking ``labels`` in, for any way of choosing elements."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.kernels.plans import groups
from nd4numba.kernels.plans.grouping import Grouping
from nd4numba.kernels.runtime import threads

from .call import Call, Operands
from .over.base import EachElement
from .over.groups import BYTES_EACH

_FEW_GROUPS = 1 << 10


def labels_of(caller: str, given: Any) -> Any:
    """As integers. A masked one is in no group."""
    labels = arrays.of_any_dtype(f"{caller}: labels", given)
    if labels.dtype.kind not in "biu" and labels.size:
        raise TypeError(
            f"{caller}: labels must be integers, bools or a Categorical, not {labels.dtype}; "
            "number them with np.unique(labels, return_inverse=True) or pandas.factorize"
        )
    if isinstance(labels, np.ma.MaskedArray):
        return np.ma.filled(labels.astype(np.int64), -1)
    return labels if labels.dtype.kind in "iu" else labels.astype(np.int8)


def grouping_of(caller: str, labels: Array, size: int | None) -> Grouping:
    grouping = Grouping(labels, size or 0)
    largest = grouping.largest()
    if size is None:
        grouping.size = largest + 1
        if BYTES_EACH * largest > arrays.machine_bytes():
            raise MemoryError(
                f"{caller}: the largest label is {largest:,}, and this machine has no room for so "
                "many groups; number them from 0"
            )
    elif largest >= size:
        raise ValueError(f"{caller}: the label {largest} is not below size={size}")
    return grouping


def numbered(calls: tuple[Call, ...], operands: Operands) -> tuple[tuple[Call, ...], Operands]:
    """For calls whose results have the shape of ``x``, and labels that are in memory.

    Only which labels are equal matters there, so those that leave most numbers unused are numbered
    again. A scan or a map learns how many accumulators it needs.
    """
    labels, over = labels_of(calls[0].caller, operands["labels"]), calls[0].over
    size = Grouping(labels, 0).largest() + 1
    if size > max(labels.size // 4, _FEW_GROUPS):
        present, numbers = threads.aside(labels.size, np.unique, labels, False, True)
        outside = int(np.count_nonzero(present < 0))
        labels, size = numbers.reshape(labels.shape) - outside, len(present) - outside
    if isinstance(over, EachElement):
        over = dataclasses.replace(over, size=groups.rounded(max(size, 1)))
    return tuple([call._replace(over=over) for call in calls]), {**operands, "labels": labels}
