"""Our reductions inside ``@njit``, against Numba's own."""

import functools

import numba
import numpy as np

import nd4numba as nd

from ..benchmarks.layouts import DTYPES
from ..benchmarks.njit import each_array, each_row, stack
from .contest import Contest

OPS = ("sum", "var", "max")
SHORT, LONG = (2, 5, 10, 17, 33, 65), (100, 130, 300, 1000, 10**4, 10**5, 10**7)
SHAPES = [(32, 32), (500, 2), (2, 500), (200, 5), (7, 150), (10, 10, 10), (300, 300)]
SHAPES += [(10**6, 3), (200_000, 12), (2000, 2000), (100, 200, 300)]


def _contest(name, loop, op, *arguments):
    ours, theirs = (functools.partial(loop(getattr(m, op)), *arguments) for m in (nd, np))
    truth = functools.partial(loop(getattr(np, op)), arguments[0].astype("f8"), *arguments[1:])
    return Contest(name, ours, [("Numba", theirs)], truth=truth)


def one_slice(lengths):
    for dtype in DTYPES:
        for length in lengths:
            x = stack((length,), dtype)
            yield from (_contest((op, f"{length:,}", dtype), each_row, op, x) for op in OPS)


def _takes_axis(op):
    try:
        each_array(getattr(np, op))(np.ones((1, 2, 2)), 0)
    except numba.TypingError:
        return False
    return True


def with_axis():
    for op in filter(_takes_axis, OPS):
        for dtype in DTYPES:
            for shape in SHAPES:
                x = stack(shape, dtype)
                for axis in range(len(shape)):
                    yield _contest((op, f"{shape} over {axis}", dtype), each_array, op, x, axis)
