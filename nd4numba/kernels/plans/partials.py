"""Partial results as values: accumulators held in NumPy arrays, for Dask and for long scans."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from nd4numba.shape import Shape, reduced_shape, round_up

from ..compiler import llvm
from ..loops.microkernels import kernel
from ..records import LANES
from ..runtime.launch import Array
from .engine import Bound, Inputs, job_for, pack, per_slice

Partial = dict[str, Array]  # an array for each field of a reducer's accumulator


def allocated(ops: Sequence[Bound], shape: Shape) -> list[Partial]:
    return [
        {name: np.empty(shape, dtype) for name, dtype in kernel(op.specialization).fields.items()}
        for op in ops
    ]


def reduce(ops: Sequence[Bound], inputs: Inputs, axes: Shape) -> list[Partial]:
    """Like ``engine.reduce`` with the axes kept, but stop before ``finalize``."""
    shape = reduced_shape(inputs.shape, axes, True)
    partials = allocated(ops, shape)
    if math.prod(shape):
        fields = [
            per_slice(array, inputs.shape, axes, kernel=index, field=name)
            for index, partial in enumerate(partials)
            for name, array in partial.items()
        ]
        arrays = (array for partial in partials for array in partial.values())
        job_for(ops, inputs, axes, fields).run(pack(ops), (*inputs.arrays(), *arrays))
    return partials


def _laid_out(partial: Partial, shape: Shape) -> tuple[Array, Partial, int]:
    """Copy a partial into the form that microkernels read: its fields end to end, each padded."""
    size = math.prod(shape)
    capacity = round_up(size, LANES)
    memory = np.zeros(capacity * sum(field.itemsize for field in partial.values()), np.uint8)
    views, start = {}, 0
    for name, field in partial.items():
        views[name] = memory[start : start + size * field.itemsize].view(field.dtype).reshape(shape)
        views[name][...] = field
        start += capacity * field.itemsize
    return memory, views, capacity


def _invoke(op: Bound, microkernel: str, *arguments: Array | int) -> None:
    llvm.invoke(kernel(op.specialization).addresses[microkernel], *arguments)


def shape_of(partial: Partial) -> Shape:
    return next(iter(partial.values())).shape


def combine(op: Bound, a: Partial, b: Partial) -> Partial:
    shape = shape_of(a)
    (left, combined, capacity), (right, _, _) = _laid_out(a, shape), _laid_out(b, shape)
    _invoke(op, "combine", left, right, capacity, 0, 0, 0, math.prod(shape), False, 0)
    return combined


def finalize(op: Bound, partial: Partial) -> Array:
    """The result, not yet rounded to the output's dtype."""
    shape = shape_of(partial)
    memory, _, capacity = _laid_out(partial, shape)
    result = np.empty(capacity, kernel(op.specialization).result)
    _invoke(op, "finalize", memory, capacity, math.prod(shape), pack([op]), result)
    return result[: math.prod(shape)].reshape(shape)


def sliced(partial: Partial, index: tuple[int | slice, ...]) -> Partial:
    return {name: field[index] for name, field in partial.items()}
