"""Planning a histogram. An even grid of cells tells the kernel where to look for a bin."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from nd4numba.shape import Shape

from ..compiler import llvm
from ..order import catalog, counting, keys, microkernels
from ..order.records import INTEGER
from ..runtime.launch import Array
from ..simd.vector import F64, I32, I64, DType
from .engine import Inputs
from .order_job import order_job, specialize
from .ordering import Fields, Launch, launch_of, outputs_of

_CELLS_EACH, _FEWEST_CELLS, _MOST_CELLS = 32, 1 << 11, 1 << 17


def plan(
    inputs: Inputs, axes: Shape, results: Sequence[Array], word: DType,
    firsts: Array, last: Array | None,
) -> Launch:  # fmt: skip
    """Bin ``i`` starts at the element ``firsts[i]``, and the last bin that has one ends at the
    element ``last``. With no ``last``, nothing is counted. Any weights are the second ``data``,
    and are added up in the dtype ``word``."""
    specialization = specialize([inputs.data[0].dtype, word][: len(inputs.data)], inputs.masked)
    weighting = counting.FLOAT_WEIGHTS if word == F64 else counting.INTEGER_WEIGHTS
    weighting = weighting if len(inputs.data) > 1 else counting.UNWEIGHTED
    kernel, outputs = catalog.histogram(len(results[0]), weighting), outputs_of(results, word)
    fields: Fields = {"weighting": weighting, "low": 1, "high": 0}
    if last is not None and len(firsts):
        edges = microkernels.keys_of(np.append(firsts, last), specialization)
        job = order_job(kernel, specialization, inputs, axes, outputs)
        fields |= {"low": edges[0], "high": edges[-1], "edges": edges.astype(I64)}
        fields |= _grid(edges, specialization.inputs[0])
        request, count = job.request(**fields), fields["last_cell"] + 2
        # All of a cell is past an edge if the key before the edge is in an earlier cell.
        before = np.maximum(edges[1:-1], np.iinfo(edges.dtype).min + 1) - 1
        sure, maybe = (
            np.cumsum(np.bincount(_cells(request, some) + shift, minlength=count), dtype=I32)
            for some, shift in ((before, 1), (edges[1:-1], 0))
        )
        fields |= {"first_bins": np.where(sure == maybe, sure, ~sure), "last_bins": maybe}
    return launch_of(kernel, specialization, inputs, axes, outputs, fields)


def _cells(request: Array, some: Array) -> Array:
    given, cells = microkernels.padded(some, some.dtype), microkernels.padded(some, I32)
    llvm.invoke(int(request["cells"][0]), request, given, len(some), cells)
    return cells


def _grid(edges: Array, dtype: DType) -> Fields:
    """An even grid over the finite edges. Whatever it is, only the time depends on it."""
    low, high = keys.key_range(dtype, edges.dtype, finite=True)
    finite = edges[(edges > low) & (edges < high)]
    cells = min(max(_CELLS_EACH * len(edges), _FEWEST_CELLS), _MOST_CELLS)
    ends = finite[[0, -1]].tolist() if len(finite) else (0, 0)
    start, end = (float(keys.value(keys.kind(dtype), key, keys.zero_key(dtype))) for key in ends)
    if keys.kind(dtype) >= INTEGER and end - start < cells:  # each cell is one number
        return {"cell_start": start - 1, "cell_scale": 1.0, "last_cell": int(end - start) + 2}
    scale = min(cells / (end - start), 1e300) if 0 < end - start < math.inf else 1.0
    return {"cell_start": start, "cell_scale": scale, "last_cell": cells}
