"""The layouts that the asv suite and the race share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

OPS = ["sum", "var", "max", "argmax", "anynan", "entropy", "logsumexp", "norm2", "nanmean"]
DTYPES = ["float32", "float64"]
KINDS = {"sum": "complex64", "mean": "complex64", "var": "complex64", "max": "datetime64[ns]"}


class Layout(NamedTuple):
    shape: Callable  # of the memory, from the number of elements that the view should have
    axis: object
    view: Callable = lambda x: x


def _square(n):
    return math.isqrt(n) + 1, math.isqrt(n)


def _cube(n):
    side = round(n ** (1 / 3))
    return -(-n // (side * (side + 1))), side, side + 1


def _images(n):
    channels, side = (64, 56) if n > 4_000_000 else (16, 28)
    return -(-n // (channels * side * side)), channels, side, side


LAYOUTS = {
    "whole": Layout(lambda n: (n,), None),
    "rows": Layout(_square, 1),
    "columns": Layout(_square, 0),
    "short": Layout(lambda n: (n // 4, 4), 1),
    "narrow": Layout(lambda n: (n // 3 + 1, 3), 0),
    "middle": Layout(_cube, 1),
    "nchw": Layout(_images, (0, 2, 3)),
    "transposed": Layout(_square, 1, lambda x: x.T),
    "stepped": Layout(lambda n: (math.isqrt(n) + 1, 2 * math.isqrt(n)), 1, lambda x: x[:, ::2]),
}


def data(shape, dtype, gaps=False):
    """Seeded values in (0, 1]; with ``gaps``, one in twenty is NaN."""
    rng, kind = np.random.default_rng(0), np.dtype(dtype).kind
    if kind == "c":
        return (rng.random(shape) + 1j * rng.random(shape)).astype(dtype)
    if kind == "M":
        return rng.integers(0, 2**60, shape).view(dtype)
    x = 1 - rng.random(shape, "f8" if np.dtype(dtype) == "f8" else "f4")
    if gaps:
        x[rng.random(shape, "f4") < 0.05] = np.nan
    return x.astype(dtype, copy=False)


def memory(layout, dtype, size, gaps=False):
    """The array behind a layout whose view holds about ``size`` bytes."""
    return data(LAYOUTS[layout].shape(size // np.dtype(dtype).itemsize), dtype, gaps)
