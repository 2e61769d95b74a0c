"""The cases of windows by time and over two axes, blocks and bins, for asv and for the race."""

import functools

import numpy as np

import nd4numba as nd

from .orders import noise

BY_TIME = ("mean", "std", "max", "median")
SPANS = {200: "2s", 15_000: "150s"}  # by the elements in a window, at 100 stamps a second
SQUARES = [(op, side) for op in ("mean", "max") for side in (5, 15, 41)] + [("median", 7)]
BLOCKS = [(op, side) for op in ("mean", "max") for side in (2, 20)]
BINS, RANGE = 100, [(-4, 4), (-4, 4)]


def ticks(size):
    """Prices, and their irregular stamps."""
    gaps = np.random.default_rng(1).exponential(1e7, size // 16).astype("i8")
    return 100 + noise(len(gaps), "float64"), np.datetime64("2020", "ns") + gaps.cumsum()


def image(size, dtype):
    rows = size // np.dtype(dtype).itemsize // 3000 // 20 * 20
    return noise(rows * 3000, dtype).reshape(rows, -1)


def points(size):
    """Two coordinates, and a value."""
    return noise(size // 24 * 3, "float64").reshape(3, -1)


def by_time(x, times, op, span):
    return functools.partial(
        nd.rolling, x, span, op, times=times, **({"ddof": 1} if op == "std" else {})
    )


def in_squares(x, op, side):
    return functools.partial(nd.rolling, x, (side, side), op, center=True, mode="reflect")


def by_bin(x, y, values):
    return {
        "histogram2d": lambda: nd.histogram2d(x, y, BINS, RANGE)[0],
        "binned mean": lambda: nd.bin_reduce(values, (x, y), "mean", BINS, RANGE)[0],
    }
