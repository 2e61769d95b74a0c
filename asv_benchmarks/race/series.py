"""The races of what depends on order. A peer's frame is built outside the timing."""

import functools

import bottleneck as bn
import numba
import numbagg
import numpy as np
import pandas as pd
import polars as pl

from ..benchmarks.grouped import WINDOWS
from ..benchmarks.series import ALONG_AN_AXIS, BY_LABELS, SCATTERED, SPAN, along_an_axis, scattered
from .contest import Contest


@numba.njit(parallel=True)
def _longest_in_rows(x):
    longest = np.empty(len(x), np.int64)
    for row in numba.prange(len(x)):
        best = run = 0
        for flag in x[row]:
            run = (run + 1) * flag
            best = max(best, run)
        longest[row] = best
    return longest


@numba.njit(parallel=True)
def _longest_in_columns(x):
    """Each thread goes down a strip of columns, in a loop that LLVM vectorises."""
    longest, width = np.zeros(x.shape[1], np.int32), 1024
    for strip in numba.prange(-(-x.shape[1] // width)):
        best = longest[strip * width : (strip + 1) * width]
        runs = np.zeros_like(best)
        for row in range(len(x)):
            flags = x[row, strip * width : (strip + 1) * width]
            for column in range(len(best)):
                runs[column] = runs[column] + 1 if flags[column] else 0
                best[column] = max(best[column], runs[column])
    return longest


def _longest(x, axis):
    if x.ndim == 1:
        return _longest_in_rows(x[None])[0]
    return _longest_in_rows(x) if axis else _longest_in_columns(x)


def _peers(op, x, axis):
    """The first has the form of our answer."""
    if op == "longest_run":
        return [("prange", functools.partial(_longest, x, axis))]
    columns = x.reshape(len(x), -1).T if axis == 0 else x
    frame, table = pd.DataFrame(columns.T), pl.DataFrame(list(columns)).fill_nan(None)
    every, alpha = pl.all(), 2 / (SPAN + 1)
    return {
        "ewm mean": [
            ("numbagg", lambda: numbagg.move_exp_nanmean(x, alpha=alpha, axis=axis)),
            ("pandas", frame.ewm(span=SPAN).mean),
            ("Polars", lambda: table.select(every.ewm_mean(span=SPAN))),
        ],
        "ewm std": [
            ("numbagg", lambda: numbagg.move_exp_nanstd(x, alpha=alpha, axis=axis)),
            ("pandas", frame.ewm(span=SPAN).std),
            ("Polars", lambda: table.select(every.ewm_std(span=SPAN))),
        ],
        "ffill": [
            ("numbagg", lambda: numbagg.ffill(x, axis=axis)),
            ("bottleneck", lambda: bn.push(x, axis=axis)),
            ("pandas", frame.ffill),
            ("Polars", lambda: table.select(every.forward_fill())),
        ],
        "cummax": [
            ("NumPy", lambda: np.fmax.accumulate(x, axis)),
            ("pandas", frame.cummax),
            ("Polars", lambda: table.select(every.cum_max())),
        ],
    }[op]


def in_order(size):
    for op in ("ewm mean", "ewm std", "ffill", "cummax", "longest_run"):
        for layout in WINDOWS:
            x, axis = along_an_axis(op, layout, size)
            ours = functools.partial(ALONG_AN_AXIS[op], x, axis)
            yield Contest((op, layout), ours, _peers(op, x, axis), checks_peers=False)
    for groups in SCATTERED:
        x, labels = scattered(groups, size)
        series, table = pd.Series(x), pl.DataFrame({"x": x, "label": labels}).fill_nan(None)
        yield from _by_labels(f"{groups:,} scattered labels", x, labels, series, table)


def _by_labels(name, x, labels, series, table):
    sums = [
        ("pandas", lambda: series.groupby(labels).cumsum()),
        ("Polars", lambda: table.select(pl.col("x").cum_sum().over("label"))),
    ]
    truth = series.fillna(0).groupby(labels).cumsum
    ours = functools.partial(BY_LABELS["running sum"], x, labels)
    yield Contest(("running sum", name), ours, sums, truth=truth, checks_peers=False)
    lasts = [
        ("numbagg", lambda: numbagg.group_nanlast(x, labels)),
        ("pandas", lambda: series.groupby(labels).last()),
        ("Polars", lambda: table.group_by("label").agg(pl.col("x").drop_nulls().last())),
    ]
    ours = functools.partial(BY_LABELS["last"], x, labels)
    yield Contest(("last", name), ours, lasts, checks_peers=False)


def against_a_copy(size):
    for op in ("nancumsum", "interpolate_na"):
        for layout in WINDOWS:
            x, axis = along_an_axis(op, layout, size)
            ours = functools.partial(ALONG_AN_AXIS[op], x, axis)
            yield Contest((op, layout), ours, [("a copy", x.copy)], truth=False)
