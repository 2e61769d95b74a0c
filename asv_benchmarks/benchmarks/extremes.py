"""Calls at the far end of each family's range, where a poor method would take many times longer."""

import functools

import numpy as np

import nd4numba as nd

from .orders import noise


def _window(op, length, alternates=False):
    def make():
        steps = np.arange(600_000.0)
        x = (-1) ** steps * steps if alternates else noise(len(steps), "float64")
        return functools.partial(nd.rolling, x, length, op)

    return make


def _medians(count, dtype, labels):
    return lambda: functools.partial(
        nd.group_reduce, noise(count, dtype), labels(np.arange(count, dtype="i4")), "median"
    )


def _quantiles(count, weighted=False):
    def make():
        x, q = noise(10**7, "float64"), np.linspace(0, 1, count + 2)[1:-1]
        options = {"weights": x * x, "method": "inverted_cdf"} if weighted else {}
        return functools.partial(nd.quantile, x, q, **options)

    return make


def _sparse_labels():
    labels = np.random.default_rng(0).integers(0, 2 * 10**7, 3 * 10**6)
    return functools.partial(nd.group_reduce, noise(len(labels), "float64"), labels, "sum")


def _nulls():
    import polars

    frame = polars.DataFrame(
        noise(2520 * 1500, "float64", True).reshape(2520, -1), nan_to_null=True
    )
    return functools.partial(nd.mean, frame, 0)


EXTREMES = {
    **{f"moving deviation of {n}": _window("median_abs_deviation", n) for n in (1001, 100_001)},
    **{f"alternating median of {n}": _window("median", n, True) for n in (1001, 100_001)},
    **{
        f"medians of {n} runs": _medians(10**8, "float32", lambda i, n=n: i // (10**8 // n))
        for n in (10, 50, 100)
    },
    **{
        f"medians of {n} scattered groups": _medians(10**7, "float64", lambda i, n=n: i % n)
        for n in (2, 1000, 10**6)
    },
    **{f"{n} quantiles": _quantiles(n) for n in (1, 100, 60_000)},
    "1000 weighted quantiles": _quantiles(1000, True),
    "sums of sparse labels": _sparse_labels,
    "a Polars frame with nulls": _nulls,
}
