"""The cases of order statistics, for asv and for the race."""

import functools
from typing import NamedTuple

import numpy as np

import nd4numba as nd


class Case(NamedTuple):
    length: int | None  # of a slice; None for the whole array
    axis: int | None
    dtype: str = "float32"

    def data(self, size, gaps=False):
        count = size // np.dtype(self.dtype).itemsize
        length = self.length or count
        shape = {None: (count,), 0: (length, count // length), 1: (count // length, length)}
        return noise(count, self.dtype, gaps)[: count // length * length].reshape(shape[self.axis])


@functools.lru_cache(2)
def noise(count, dtype, gaps=False):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(count, "float32")
    x = (3000 + 300 * x if dtype == "uint16" else x).astype(dtype)
    if gaps:
        x[rng.random(count, "float32") < 0.05] = np.nan
    return x


CASES = {
    **{f"stack of {n}": Case(n, 0) for n in (5, 12, 33, 100)},
    **{f"uint16 stack of {n}": Case(n, 0, "uint16") for n in (5, 12, 33, 100)},
    "float64 stack of 20": Case(20, 0, "float64"),
    "365 days": Case(365, 0),
    "30 years of days": Case(10_950, 0),
    "columns of 700,000": Case(700_000, 0),
    "rows of 9": Case(9, 1),
    "rows of 50": Case(50, 1),
    "rows of 768": Case(768, 1),
    "rows of 40,000": Case(40_000, 1),
    "float64 rows of 2,000": Case(2000, 1, "float64"),
    "whole": Case(None, None),
    "float64 whole": Case(None, None, "float64"),
}

# Functions of an array, and of the axis along which they order it.
ORDERS = {
    "sorted": np.sort,
    "reversed": lambda x, axis: np.flip(np.sort(x, axis), axis).copy(),
    "organ pipe": lambda x, axis: (
        np.concatenate([(y := np.sort(x, axis).swapaxes(axis, 0))[::2], y[1::2][::-1]])
        .swapaxes(0, axis)
        .copy()
    ),
    "periodic": lambda x, axis: np.take(x, np.arange(x.shape[axis]) % 64, axis),
    "few-valued": lambda x, axis: np.round(x),
    "constant": lambda x, axis: np.ones_like(x),
}

STATISTICS = {
    "median": nd.median,
    "quantile": lambda x, axis: nd.quantile(x, 0.95, axis),
    "deciles": lambda x, axis: nd.quantile(x, np.arange(1, 10) / 10, axis),
    "weighted": lambda x, axis: nd.quantile(x, 0.9, axis, method="inverted_cdf", weights=x * x),
    "median_abs_deviation": nd.median_abs_deviation,
    "sigma_clipped_stats": nd.sigma_clipped_stats,
    "topk": lambda x, axis: nd.topk(x, 5, axis),
    "histogram": lambda x, axis: nd.histogram(x, 16, axis=axis),
}
