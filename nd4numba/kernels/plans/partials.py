"""Accumulators as values: for Dask, for streams and for long scans."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd4numba.shape import Shape

from ..compiler import llvm
from ..loops.microkernels import kernel
from ..records import LANES
from ..runtime import memo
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


def identity(op: Bound) -> Mapping[str, Any]:
    """The fields of an accumulator of no elements."""
    if known := memo.recall(key := (identity, op.specialization, pack([op]).tobytes())):
        return known
    op, given = op.specialized(masked=False), op.specialization
    data, (partial,) = tuple(np.empty(0, dtype) for dtype in given.inputs), blanks([op], (1,))
    inputs = Inputs((0,), data, np.empty(0) if given.weighted else None)
    trip = into(Trip(inputs, (0,), (), [op]), [partial])
    reducers(trip)(trip.arrays(), None)
    fields = {name: field[0] for name, field in partial.arrays().items()}
    return memo.remember(key, fields)


def identities(op: Bound, shape: Shape) -> Partial:
    (partial,), fields = blanks([op], shape), identity(op)
    for name, field in partial.arrays().items():
        field[...] = fields[name]
    return partial


def _combine(op: Bound, a: Array, b: Array, capacity: int, shift: int, count: int) -> None:
    """So many lanes of ``a`` meet those of ``b`` that are ``shift`` on, and go that far on."""
    run = llvm.function_at(kernel(op.specialization).addresses["combine"], 9)
    # Packing would take a third of a small stream's update, and only these read their parameters.
    params = None if op.specialization.arithmetic.commutes else pack([op])
    given = 0 if params is None else llvm.pointer_to(params)
    run(llvm.pointer_to(a), llvm.pointer_to(b), capacity, shift, 0, shift, count, False, given)


def combine(op: Bound, a: Partial, b: Partial) -> Partial:
    (fields, shape, capacity, _), memory = a, a.memory.copy()
    _combine(op, memory, b.memory, capacity, 0, capacity)
    return Partial(fields, shape, capacity, memory)


def run_on(op: Bound, table: Partial) -> None:
    """In place: each row, which is whole vectors, is combined with all of the rows before it."""
    rows, pitch = table.shape
    _combine(op, table.memory, table.memory, table.capacity, pitch, (rows - 1) * pitch)


def finalize(op: Bound, partial: Partial) -> Array:
    """The result, not yet rounded to the output's dtype."""
    made, size = kernel(op.specialization), partial.capacity
    result = np.empty(size, made.result)
    llvm.invoke(made.addresses["finalize"], partial.memory, size, size, pack([op]), result)
    return result[: math.prod(partial.shape)].reshape(partial.shape)
