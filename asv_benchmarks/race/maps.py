"""The races of ranks, scores and matrices. A peer's frame is built outside the timing."""

import functools

import bottleneck as bn
import numbagg
import numpy as np
import pandas as pd
import polars as pl
import torch
from scipy import special, stats

import nd4numba as nd

from ..benchmarks.maps import MATRICES, class_maps, series, slices
from .contest import Contest

_RANKED = ("long rows", "long rows, float64", "stack of 30", "one series")
_SCORED = ("long rows", "long rows, float64", "short rows", "rows of 100", "columns")


def _ranks(x, axis):
    columns = np.moveaxis(x, axis, -1).reshape(-1, x.shape[axis])
    lists = pl.Series(columns).arr.to_list() if len(columns) > 1 else pl.Series(columns[0])
    frame = pd.DataFrame(columns.T)
    return [
        ("bottleneck", lambda: bn.rankdata(x, axis)),
        ("SciPy", lambda: stats.rankdata(x, axis=axis)),
        ("pandas", frame.rank),
        ("Polars", lambda: lists.list.eval(pl.element().rank()) if x.ndim > 1 else lists.rank()),
    ]


def _softmaxes(x, axis):
    tensor = torch.from_numpy(x)
    return [("SciPy", lambda: special.softmax(x, axis)), ("PyTorch", lambda: tensor.softmax(axis))]


def _scores(x, axis):
    tensor, kept = torch.from_numpy(x), {"axis": axis, "keepdims": True}

    def normed():
        """Down columns, they are the channels of a batch."""
        if axis:
            return torch.nn.functional.layer_norm(tensor, x.shape[1:], eps=0)
        return torch.nn.functional.batch_norm(tensor, None, None, training=True, eps=1e-30)

    return [
        ("SciPy", lambda: stats.zscore(x, axis)),
        ("NumPy", lambda: (x - x.mean(**kept)) / x.std(**kept)),
        ("PyTorch", normed),
    ]


def against_the_slice(size):
    races = (
        ("rank", _RANKED, _ranks),
        ("softmax", _SCORED, _softmaxes),
        ("zscore", _SCORED, _scores),
    )
    for name, cases, peers in races:
        for case in cases:
            x, axis = slices(case, size)
            ours = functools.partial(getattr(nd, name), x, axis)
            yield Contest((name, case), ours, peers(x, axis), checks_peers=name != "rank")
    x = class_maps(size)
    peers = [
        ("SciPy", lambda: stats.mode(x).mode),
        ("PyTorch", lambda: torch.from_numpy(x).mode(0).values),
    ]
    yield Contest(("mode", "uint8 stack of 30"), lambda: nd.mode(x, 0), peers)


def _correlations(x, has_gaps):
    if has_gaps:
        return [("pandas", pd.DataFrame(x.T).corr), ("numbagg", lambda: numbagg.nancorrmatrix(x))]
    return [("NumPy", lambda: np.corrcoef(x)), ("PyTorch", torch.from_numpy(x).corrcoef)]


def matrices(size):
    for case in MATRICES:
        x, has_gaps = series(case, size), "gaps" in case
        ours = functools.partial(nd.corrcoef, x, skipna=has_gaps)
        yield Contest(("corrcoef", f"{len(x):,} series, {case}"), ours, _correlations(x, has_gaps))
