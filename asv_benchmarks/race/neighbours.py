"""The races of windows by time and over two axes, blocks and bins. A peer's frame is built outside
the timing."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import torch
from scipy import ndimage, stats
from torch.nn import functional

import nd4numba as nd

from ..benchmarks import neighbours as cases
from ..benchmarks.neighbours import BINS, RANGE
from .contest import Contest

_FILTERS = {
    "mean": ndimage.uniform_filter,
    "max": ndimage.maximum_filter,
    "median": ndimage.median_filter,
}
_POOLS = {"mean": functional.avg_pool2d, "max": functional.max_pool2d}


def _by_time(size):
    x, times = cases.ticks(size)
    series, frame = pd.Series(x, times), pl.DataFrame({"x": x, "t": times})
    for count, span in cases.SPANS.items():
        for op in cases.BY_TIME:
            column = getattr(pl.col("x"), f"rolling_{op}_by")("t", span)
            peers = [
                ("pandas", getattr(series.rolling(span), op)),
                ("Polars", lambda column=column: frame.select(column)["x"]),
            ]
            name = (op, f"by time, {count:,} a window")
            yield Contest(name, cases.by_time(x, times, op, span), peers)


def _in_squares(x):
    """PyTorch's pools take time with the area of the window, and have no mode at the edges."""
    for op, side in cases.SQUARES:
        part = x[: len(x) // 8] if op == "median" else x
        peers = [("SciPy", functools.partial(_FILTERS[op], part, side))]
        if side == 5:
            pool = functools.partial(_POOLS[op], torch.from_numpy(x)[None], side, 1, side // 2)
            peers.append(("PyTorch", pool))
        name = (op, f"{side} x {side} windows, {x.dtype}")
        yield Contest(name, cases.in_squares(part, op, side), peers, checks_peers=False)


def _in_blocks(x):
    tensor = torch.from_numpy(x)[None]
    for op, side in cases.BLOCKS:
        split = x.reshape(len(x) // side, side, -1, side)
        peers = [
            ("NumPy", functools.partial(getattr(np, op), split, (1, 3))),
            ("PyTorch", lambda pool=_POOLS[op], side=side: pool(tensor, side)[0]),
        ]
        ours = functools.partial(nd.block_reduce, x, side, op)
        yield Contest((op, f"blocks of {side}, {x.dtype}"), ours, peers)


def _by_bin(size):
    x, y, values = cases.points(size)
    pairs, ours = torch.from_numpy(np.stack([x, y], 1)), cases.by_bin(x, y, values)
    flat_range = [float(end) for ends in RANGE for end in ends]

    def by_numpy(weights=None):
        return np.histogram2d(x, y, BINS, RANGE, weights=weights)[0]

    def by_torch(weights=None):
        return torch.histogramdd(pairs, [BINS, BINS], range=flat_range, weight=weights).hist

    peers = {
        "histogram2d": [("NumPy", by_numpy), ("PyTorch", by_torch)],
        "binned mean": [
            ("SciPy", lambda: stats.binned_statistic_2d(x, y, values, "mean", BINS, RANGE)[0]),
            ("NumPy", lambda: by_numpy(values) / by_numpy()),
            ("PyTorch", lambda: by_torch(torch.from_numpy(values)) / by_torch()),
        ],
    }
    for name, call in ours.items():
        yield Contest((name, f"{BINS} x {BINS} bins"), call, peers[name])


def contests(size):
    yield from _by_time(size)
    for x in (cases.image(size, dtype) for dtype in ("float32", "float64")):
        yield from _in_squares(x)
        yield from _in_blocks(x)
    yield from _by_bin(size)
