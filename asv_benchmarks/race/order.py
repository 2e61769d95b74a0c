"""The races of order statistics."""

import functools

import astropy.stats
import bottleneck as bn
import numbagg
import numpy as np
import torch

import nd4numba as nd

from ..benchmarks.orders import CASES, ORDERS, STATISTICS, Case, noise
from .contest import Contest

HIGH = 0.95


def _by_order(x, q, axis, gaps, partly=False):
    """A plain sort, or a partition, and then interpolation."""
    axis = axis or 0
    sizes = x.shape[axis] - np.isnan(x).sum(axis, keepdims=True) if gaps else x.shape[axis]
    place = np.reshape((sizes - 1) * q, np.shape(sizes) or (1,) * x.ndim)
    ranks = np.floor(place).astype(int), np.ceil(place).astype(int)
    if partly:  # one rank is much quicker than two, and the next is the least of the rest
        below, rest = np.split(np.partition(x, ranks[0].item(), axis), [ranks[0].item() + 1], axis)
        low = np.take(below, [-1], axis)
        high = rest.min(axis, keepdims=True) if ranks[1] > ranks[0] else low
    elif gaps:
        low, high = (np.take_along_axis(y, r, axis) for y in [np.sort(x, axis)] for r in ranks)
    else:
        low, high = (np.take(y, r.ravel(), axis) for y in [np.sort(x, axis)] for r in ranks)
    return (low + (high - low) * (place - ranks[0]).astype("f4")).squeeze(axis)


def _peers(x, q, axis, gaps):
    nan = "nan" * gaps
    yield "np.sort", functools.partial(_by_order, x, q, axis, gaps)
    if not gaps:
        yield "np.partition", functools.partial(_by_order, x, q, axis, gaps, True)
        yield "NumPy", lambda: np.median(x, axis) if q == 0.5 else np.quantile(x, q, axis)
    yield "numbagg", lambda: numbagg.nanquantile(x, q, axis)
    if q == 0.5 and x.dtype.kind == "f":
        yield "bottleneck", lambda: getattr(bn, f"{nan}median")(x, axis)
        median = getattr(torch, f"{nan}median")  # the lower of two, which is less work
        tensor = torch.from_numpy(x)
        yield "PyTorch", lambda: median(tensor) if axis is None else median(tensor, axis)[0]


def _quantiles(size):
    for gaps in (False, True):
        for name, case in CASES.items():
            if gaps and case.dtype != "float32":
                continue
            x, axis = case.data(size, gaps), case.axis
            for label, q in (("median", 0.5), ("quantile", HIGH)):
                function = getattr(nd, "nan" * gaps + label)
                ours = functools.partial(function, x, *[q] * (q != 0.5), axis)
                yield Contest((function.__name__, name), ours, list(_peers(x, q, axis, gaps)))


def _numpy_topk(x, k):
    indices = np.argpartition(x, -k)[:, -k:]
    return np.sort(np.take_along_axis(x, indices, 1))[:, ::-1]


def _others(size):
    for length, k in ((1000, 5), (50_257, 1), (50_257, 50), (128_000, 1000)):
        x = Case(length, 1).data(size)
        peers = [
            ("PyTorch", lambda x=x, k=k: torch.topk(torch.from_numpy(x), k)[0]),
            ("NumPy", functools.partial(_numpy_topk, x, k)),
        ]
        yield Contest(("topk", f"{k} of {length:,}"), lambda x=x, k=k: nd.topk(x, k)[0], peers)
    for dtype, bins in (("float32", 100), ("uint16", 4096)):
        x = CASES["whole"]._replace(dtype=dtype).data(size)
        peers = [("NumPy", lambda x=x, bins=bins: np.histogram(x, bins)[0])]
        if dtype == "float32":
            peers.append(("PyTorch", lambda x=x, bins=bins: torch.histc(torch.from_numpy(x), bins)))
        ours = lambda x=x, bins=bins: nd.histogram(x, bins)[0]  # noqa: E731
        yield Contest(("histogram", f"{bins} bins of {dtype}"), ours, peers)
    for name in ("stack of 12", "stack of 33", "whole"):
        x, axis = CASES[name].data(size).copy(), CASES[name].axis
        x.flat[::97] += 50
        peers = [("astropy", functools.partial(astropy.stats.sigma_clipped_stats, x, axis=axis))]
        ours = functools.partial(nd.sigma_clipped_stats, x, axis)
        yield Contest(("sigma_clipped_stats", name), ours, peers)


def against_peers(size):
    yield from _quantiles(size)
    yield from _others(size)


def against_random(size):
    """Our own time on random data, over that on data in some order."""
    pairs = [("median", n) for n in ("stack of 33", "rows of 768", "30 years of days", "whole")]
    pairs += [("deciles", "whole"), ("topk", "rows of 40,000"), ("histogram", "whole")]
    for statistic, name in pairs:
        x, axis, function = CASES[name].data(size), CASES[name].axis, STATISTICS[statistic]
        for order, arrange in ORDERS.items():
            if order != "periodic" or x.shape[axis or 0] > 64:
                ours = functools.partial(function, arrange(x, axis or 0), axis)
                peers = [("random", functools.partial(function, x, axis))]
                yield Contest((statistic, name, order), ours, peers, truth=False)


def against_a_tenth(size):
    """Ten calls on a tenth of the data, over one on all of it."""
    for name in ("stack of 33", "rows of 768", "30 years of days", "whole"):
        small, large = (CASES[name].data(n) for n in (size, 10 * size))
        axis = CASES[name].axis
        peers = [("10 x the smaller", lambda x=small, a=axis: [nd.median(x, a) for _ in range(10)])]
        yield Contest(
            ("median", name), functools.partial(nd.median, large, axis), peers, truth=False
        )
    noise.cache_clear()
