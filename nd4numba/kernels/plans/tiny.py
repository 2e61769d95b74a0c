"""Steps for tiny arrays. They go through the kernels of ``njit/``, which need no plan, so one
step serves every shape and layout."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..compiler import llvm
from ..njit import records, traversal
from ..njit.loader import Routine
from ..order import statistics
from ..runtime.launch import Array
from ..simd.formats import kernel_type
from ..simd.vector import F32, F64, I64, DType
from . import routines
from .engine import Step, Trip, pack


@functools.cache
def entry() -> Any:
    return llvm.jitted(traversal.run_tiny, records.RUN_TINY)


def _step(trip: Trip, written: DType, params: Array, kept: Any, **fields: int) -> Step:
    """The kernels write results in C order, with the dtype ``written``. ``kept`` is whatever else
    they have the address of."""
    job, axes, inputs = np.zeros(1, records.TINY), np.array(trip.axes, I64), len(trip.inputs.data)
    fields |= {"prepare": routines.traversal_address("prepare"), "params": params.ctypes.data}
    fields |= {"axes": axes.ctypes.data, "axis_count": len(axes), "size": written.itemsize}
    for name, value in (fields | {"inputs": inputs, "outputs": len(trip.results)}).items():
        job[name] = value
    run, address = entry(), job.ctypes.data

    def in_place(arrays: tuple[Array, ...], _: None, kept: Any = (job, axes, params, kept)) -> None:
        run(arrays, address)

    def by_a_copy(arrays: tuple[Array, ...], _: None) -> None:
        results = [np.empty(result.shape, written) for result in arrays[inputs:]]
        in_place((*arrays[:inputs], *results), None)
        with np.errstate(all="ignore"):
            for target, result in zip(arrays[inputs:], results, strict=True):
                target[...] = result

    fits = all(result.dtype == written for result in trip.results)
    return in_place if fits and trip.is_c_ordered else by_a_copy


def reducer(trip: Trip) -> Step:
    (op,), (result,) = trip.ops, trip.results
    given = tuple(kernel_type(array.dtype) for array in trip.inputs.data)
    wanted: Any = Routine(op.specialization, given, kernel_type(result.dtype))
    routine = routines.narrow_routine(wanted)
    needs = records.needs_of(op.specialization.arithmetic)
    return _step(trip, result.dtype, pack([op]), None, routine=routine, needs=needs)


def statistic(function: Any, trip: Trip, skipna: bool, fields: Mapping[str, Any]) -> Step:
    data, first, request = trip.inputs.data[0].dtype, trip.results[0], dict(fields)
    written = F32 if all(result.dtype == F32 for result in trip.results) else F64
    written = data if data.kind in "biu" and request.get("is_exact") else written
    written = I64 if function is statistics.nunique else written
    q = request.pop("q", np.zeros(1))
    values = [np.asarray(request.pop(n, 0), t) for n, t in records.ORDER_PARAMS.items()]
    sizes = [len(first), len(trip.results), data.itemsize, written.itemsize, written == F32]
    params = np.array([*(value.view(I64) for value in values), q.ctypes.data, *sizes], I64)
    return _step(
        trip, written, params, q,
        order_slices=routines.traversal_address("order_slices"),
        request=routines.request_address(function, data, skipna, tuple(request.items())),
        finalize=routines.finalize_address(function, data),
    )  # fmt: skip
