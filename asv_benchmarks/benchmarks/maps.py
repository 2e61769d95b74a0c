"""The cases of each element against its slice, and of matrices, for asv and for the race."""

import functools

import numpy as np

import nd4numba as nd

from .orders import noise

# The shape, of which one extent follows from the size; the axis; and the dtype.
SLICES = {
    "long rows": ((-1, 3000), 1, "float32"),
    "long rows, float64": ((-1, 1400), 1, "float64"),
    "short rows": ((-1, 12), 1, "float32"),
    "rows of 100": ((-1, 100), 1, "float32"),
    "columns": ((-1, 3000), 0, "float32"),
    "stack of 30": ((30, -1), 0, "float32"),
    "one series": ((-1,), 0, "float64"),
}
MAPS = ("demean", "zscore", "detrend", "softmax", "log_softmax", "rank")
MATRICES = ("float64", "float32", "float64 with gaps")
SERIES = 1000

# Functions of a panel, with days down its rows, and of the sector that each stock has on each day.
ON_A_PANEL = {
    "zscore by month": lambda x, _: nd.zscore(x, 0, labels=np.arange(len(x)) // 30 % 12),
    "demean by sector": lambda x, sectors: nd.demean(x, 1, labels=sectors),
    "rank by sector": lambda x, sectors: nd.rank(x, 1, labels=sectors),
    "rolling rank": lambda x, _: nd.rolling(x, 20, "rank", 0),
    "rolling mode": lambda x, _: nd.rolling(x, 20, "mode", 0),
    "nunique": lambda x, _: nd.nunique(x, 1),
}


def slices(case, size):
    """The data and its axis."""
    shape, axis, dtype = SLICES[case]
    each = -int(np.prod(shape))
    return noise(size // np.dtype(dtype).itemsize // each * each, dtype).reshape(shape), axis


def class_maps(size):
    return np.random.default_rng(0).integers(0, 10, (30, size // 30), "u1")


def series(case, size):
    """One in each row."""
    dtype = np.dtype(case.split()[0])
    count = size // dtype.itemsize // SERIES * SERIES
    return noise(count, dtype, gaps="gaps" in case).reshape(SERIES, -1)


def on_a_panel(name, size):
    x, _ = slices("long rows, float64", size)
    return functools.partial(ON_A_PANEL[name], x, np.random.default_rng(0).integers(0, 11, x.shape))
