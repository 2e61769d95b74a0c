"""Planning a histogram. Its edges come with each run, and a grid is laid over them then."""

from __future__ import annotations

import math

import numpy as np

from ..compiler import llvm
from ..order import catalog, counting, grid, keys, microkernels
from ..runtime.launch import Array
from ..simd.vector import F64, U8, DType
from .engine import Step, Trip
from .order_job import order_job, outputs_of, specialize

_CELLS_EACH, _FEWEST_CELLS, _MOST_CELLS = 32, 1 << 11, 1 << 17


def plan(trip: Trip, word: DType) -> Step:
    """The step takes an array of elements: the first that each bin can hold, and then the last
    that any can. Any weights are the second ``data``, and are added up in the dtype ``word``."""
    inputs, bins = trip.inputs, len(trip.results[0])
    specialization = specialize([inputs.data[0].dtype, word][: len(inputs.data)], inputs.masked)
    weighting = counting.FLOAT_WEIGHTS if word == F64 else counting.INTEGER_WEIGHTS
    weighting = weighting if len(inputs.data) > 1 else counting.UNWEIGHTED
    kernel, outputs = catalog.histogram(bins, weighting), outputs_of(trip.results, word)
    job = order_job(kernel, specialization, inputs, trip.axes, outputs)
    template = job.request(weighting=weighting, low=1, high=0).view(U8)  # which counts nothing

    cells = min(max(_CELLS_EACH * (bins + 1), _FEWEST_CELLS), _MOST_CELLS, math.prod(inputs.shape))
    dtype, encode = specialization.inputs[0], microkernels.address("encode", specialization)
    lowest, highest = keys.key_range(dtype, keys.key_type(dtype), finite=True)
    lay_grid, size = llvm.jitted(grid.lay_grid, grid.LAY_GRID), grid.grid_bytes(bins + 1, cells)

    def step(arrays: tuple[Array, ...], edges: Array) -> None:
        views = request, _, _ = template.copy(), np.ascontiguousarray(edges), np.zeros(size, U8)
        if len(edges) > 1:
            lay_grid(views, len(edges), edges.itemsize, cells, encode, lowest, highest)
        job.run(request, arrays)

    return step
