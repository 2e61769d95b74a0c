"""Loops that a user would compile, around our reductions or Numba's own."""

import functools

import numba
import numpy as np

ELEMENTS = 1 << 15  # in each timed call, or else one slice


@functools.cache
def each_row(reduce):
    @numba.njit
    def loop(x):
        out = np.empty(len(x), x.dtype)
        for i in range(len(x)):
            out[i] = reduce(x[i])
        return out

    return loop


@functools.cache
def each_array(reduce):
    @numba.njit
    def loop(stack, axis):
        for x in stack:
            result = reduce(x, axis=axis)
        return result

    return loop


def stack(shape, dtype):
    count = max(1, ELEMENTS // int(np.prod(shape)))
    return np.random.default_rng(0).uniform(0.1, 1.9, (count, *shape)).astype(dtype)
