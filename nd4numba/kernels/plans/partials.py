"""Accumulators as values: for Dask, for streams and for long scans."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nd4numba.shape import Shape, reduced_shape

from ..compiler import llvm
from ..loops.microkernels import kernel
from ..records import LANES
from ..runtime.launch import Array
from ..simd.vector import U8, DType
from .engine import Bound, Inputs, Trip, pack, reducers


class Partial(NamedTuple):
    """A reducer's accumulators as microkernels read them: the fields end to end, each padded to
    whole vectors."""

    fields: Mapping[str, DType]
    shape: Shape
    capacity: int
    memory: Array

    @classmethod
    def blank(cls, fields: Mapping[str, DType], shape: Shape) -> Partial:
        capacity = math.prod(shape) + LANES - 1 & -LANES
        size = sum([dtype.itemsize for dtype in fields.values()])
        return cls(fields, shape, capacity, np.zeros(capacity * size, U8))

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> Partial:
        """A copy of an array for each field."""
        fields = {name: array.dtype for name, array in arrays.items()}
        partial = cls.blank(fields, next(iter(arrays.values())).shape)
        for name, view in partial.arrays().items():
            view[...] = arrays[name]
        return partial

    def arrays(self) -> dict[str, Array]:
        """A view of each field."""
        (fields, shape, capacity, memory), views, start = self, dict[str, Array](), 0
        for name, dtype in fields.items():
            views[name] = np.ndarray(shape, dtype, memory, start)
            start += capacity * dtype.itemsize
        return views


def blanks(ops: Sequence[Bound], shape: Shape) -> list[Partial]:
    return [Partial.blank(kernel(op.specialization).fields, shape) for op in ops]


def into(trip: Trip, partials: Sequence[Partial]) -> Trip:
    """The trip that stops before ``finalize``, and writes each field of these."""
    views = [partial.arrays() for partial in partials]
    roles = [{"kernel": n, "field": name} for n, fields in enumerate(views) for name in fields]
    return trip._replace(results=[v for fields in views for v in fields.values()], roles=roles)


def total(op: Bound, inputs: Inputs, axes: Shape) -> Partial:
    """Of each slice, with the reduced axes kept."""
    (partial,) = blanks([op], reduced_shape(inputs.shape, axes, True))
    if partial.capacity:
        trip = into(Trip(inputs, axes, (), [op]), [partial])
        reducers(trip)(trip.arrays(), None)
    return partial


def combine(op: Bound, a: Partial, b: Partial) -> Partial:
    (fields, shape, capacity, _), memory = a, a.memory.copy()
    run = llvm.function_at(kernel(op.specialization).addresses["combine"], 9)
    run(llvm.pointer_to(memory), llvm.pointer_to(b.memory), capacity, 0, 0, 0, capacity, False, 0)
    return Partial(fields, shape, capacity, memory)


def finalize(op: Bound, partial: Partial) -> Array:
    """The result, not yet rounded to the output's dtype."""
    made, size = kernel(op.specialization), partial.capacity
    result = np.empty(size, made.result)
    llvm.invoke(made.addresses["finalize"], partial.memory, size, size, pack([op]), result)
    return result[: math.prod(partial.shape)].reshape(partial.shape)
