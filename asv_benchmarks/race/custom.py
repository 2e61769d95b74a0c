"""Users' own reductions, against the ``prange`` loops that a user would write in their place."""

import functools
import math

import numba
import numpy as np

from ..benchmarks.custom import conditional_mean, divergence, operands
from .contest import Contest

STRIP = 256  # columns that a thread takes at a time, so that it reads along rows


@numba.njit(parallel=True)
def _divergence_of_rows(p, q):
    out = np.empty(len(p))
    for i in numba.prange(len(p)):
        total = 0.0
        for j in range(p.shape[1]):
            total += p[i, j] * math.log(p[i, j] / q[i, j])
        out[i] = total
    return out


@numba.njit(parallel=True)
def _divergence_of_columns(p, q):
    out = np.zeros(p.shape[1])
    for strip in numba.prange(-(-len(out) // STRIP)):
        for i in range(len(p)):
            for j in range(strip * STRIP, min((strip + 1) * STRIP, len(out))):
                out[j] += p[i, j] * math.log(p[i, j] / q[i, j])
    return out


@numba.njit(parallel=True)
def _mean_of_rows(x):
    out = np.empty(len(x))
    for i in numba.prange(len(x)):
        total, count = 0.0, 0
        for j in range(x.shape[1]):
            if x[i, j] > 1:
                total += x[i, j]
                count += 1
        out[i] = total / count
    return out


@numba.njit(parallel=True)
def _mean_of_columns(x):
    total, count = np.zeros(x.shape[1]), np.zeros(x.shape[1], np.int64)
    for strip in numba.prange(-(-len(total) // STRIP)):
        for i in range(len(x)):
            for j in range(strip * STRIP, min((strip + 1) * STRIP, len(total))):
                if x[i, j] > 1:
                    total[j] += x[i, j]
                    count[j] += 1
    return total / count


def against_prange(size):
    jobs = [
        (divergence, 2, {"rows": _divergence_of_rows, "columns": _divergence_of_columns}),
        (conditional_mean, 1, {"rows": _mean_of_rows, "columns": _mean_of_columns}),
    ]
    for dtype in ("float32", "float64"):
        for op, count, loops in jobs:
            arrays = operands(size, dtype, count)
            for layout, loop in loops.items():
                ours = functools.partial(op, *arrays, int(layout == "rows"))
                peers = [("prange", functools.partial(loop, *arrays))]
                yield Contest((op.__name__, layout, dtype), ours, peers)
