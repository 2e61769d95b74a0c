"""The cases of groups and windows, for asv and for the race. One element in twenty is NaN."""

import functools
import math

import numpy as np

from .orders import Case, noise

DAYS = np.arange("1991-01-01", "2001-01-01", dtype="datetime64[D]")


def _cube(size):
    side = math.isqrt(size // 4 // len(DAYS) // 2)
    return (
        Case(len(DAYS), 0)
        .data(size, gaps=True)[:, : 2 * side * side]
        .reshape(-1, side, 2 * side)
        .copy()
    )


def _by_month(size):
    return _cube(size), DAYS.astype("datetime64[M]").astype(int) % 12, 0


def _by_day(size):
    return _cube(size), (DAYS - DAYS.astype("datetime64[Y]")).astype(int), 0


def _by_region(size):
    """Each cell belongs to the nearest of 40 towns."""
    cube = _cube(size)
    towns = np.random.default_rng(0).random((2, 40, 1, 1)) * np.reshape(
        cube.shape[1:], (2, 1, 1, 1)
    )
    return cube, ((np.indices(cube.shape[1:])[:, None] - towns) ** 2).sum(0).argmin(0), (1, 2)


def _series(groups, has_runs, size):
    x = noise(size // 8, "float64", gaps=True)
    labels = np.random.default_rng(1).integers(0, groups, len(x))
    return x, np.sort(labels) if has_runs else labels, 0


# Functions from a size in bytes to the data, its labels and their axes.
GROUPS = {
    "cube by month": _by_month,
    "cube by day of year": _by_day,
    "cube by region": _by_region,
    **{
        f"{n:,} scattered labels": functools.partial(_series, n, False)
        for n in (12, 1000, 30_000, 10**6)
    },
    **{f"{n:,} runs": functools.partial(_series, n, True) for n in (1000, 500_000)},
}

WINDOWS = {
    "first axis": Case(3650, 0),
    "rows": Case(5000, 1),
    "series": Case(None, None, "float64"),
}
