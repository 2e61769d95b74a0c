"""Random operands for any reduction, and the plain reduction of some of their elements."""

import contextlib
import math

import dask.array as da
import numpy as np
import pytest
from hypothesis import strategies as st

import nd4numba as nd
from nd4numba.functions.named import is_reduction
from nd4numba.functions.registry import FUNCTIONS
from nd4numba.kernels.plans import (
    binning,
    boxes,
    grouping,
    groups,
    job,
    order_boxes,
    order_windows,
    ordering,
    schedule,
    windows,
)
from nd4numba.kernels.runtime import launch, memo
from nd4numba.spec import Empty

from .stock import assert_close, is_float, relaid, values
from .variants import table, variant
from .ways import dirty_space

EVERY = sorted(set(filter(is_reduction, FUNCTIONS)) - {"average"})
ORDER = [name for name in EVERY if FUNCTIONS[name].is_order_statistic]
VARIED = ["sum", "nanmean", "var", "nanmax", "argmin", "nanmedian", "quantile", "correlation"]
seeds = st.integers(0, 2**32)


@contextlib.contextmanager
def shaken(rng):
    """Small arrays by the ways of large ones: in parts, on threads, gathered or scattered."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "new_space", dirty_space)
        patch.setattr(launch, "spare", [])
        if rng.random() < 0.5:
            patch.setattr(schedule, "_TASK_BYTES", 256)
            patch.setattr(job, "THREAD_BYTES", 0)
            patch.setattr(order_windows, "_FEW_ELEMENTS", 0)
            patch.setattr(grouping, "_ONE_BY_ONE", 8)
            patch.setattr(binning, "_FEW_LABELS", 0)
            patch.setattr(boxes, "_LINE", 32)
            patch.setattr(order_boxes, "_SLAB", 2000)
            patch.setattr(groups, "_SCATTERED_ROWS", 80)
            patch.setattr(ordering, "longest_group", lambda _: 100)
        if rng.random() < 0.2:
            patch.setattr(windows, "_MOST_BYTES", 0)
        if (way := rng.integers(3)) < 2:
            patch.setattr(groups, "_is_scattered", lambda *_: bool(way))
        memo.entries.clear()
        yield
    memo.entries.clear()


class Case:
    """Arrays and options for one reduction. With ``is_varied``, any dtype, masks and weights."""

    def __init__(self, name, seed, is_varied, most=4000, rank=None):
        self.name, self.rng = name, np.random.default_rng(seed)
        rng, taken, shape = self.rng, FUNCTIONS[name].parameters, []
        for _ in range(rank or rng.integers(1, 4)):
            room = most // math.prod(shape)
            shape.append(
                int(rng.choice([n for n in (1, 2, 5, 17, 40, 130, 700, 3000) if n <= room]))
            )
        self.shape = shape = tuple(map(int, rng.permutation(shape)))
        dtype, has_gaps, is_weighted, _ = variant(rng, name) if is_varied else table(name)[0]
        positive, specials = "entropy" in name or "jaccard" in name, rng.random() < 0.3
        count = 1 + ("y" in taken)
        self.data = [
            values(rng, shape, dtype, specials and is_float(dtype), positive) for _ in range(count)
        ]
        self.options, self.arrays = {}, {}
        if "q" in taken:
            self.options = {"q": 0.3, "method": rng.choice(["linear", "higher"]).item()}
        if is_weighted and "weights" in taken:
            self.arrays["weights"] = rng.integers(1, 4, shape).astype("u1")
            self.options |= {"method": "inverted_cdf"} if "q" in taken else {}
        if has_gaps and rng.random() < 0.5 and is_float(dtype):
            self.arrays["where"] = rng.random(shape) < 0.8
            self.options |= (
                {"initial": -5} if FUNCTIONS[name].source.empty is Empty.NEEDS_INITIAL else {}
            )
        if has_gaps and ("where" not in self.arrays or rng.random() < 0.3):
            self.data[0] = np.ma.MaskedArray(self.data[0], rng.random(shape) < 0.2)
        self.is_index = FUNCTIONS[name].source.reducer.indexed

    def laid_out(self, array):
        if np.ma.isMaskedArray(array):
            return np.ma.MaskedArray(relaid(self.rng, array.data), relaid(self.rng, array.mask))
        return relaid(self.rng, array)

    def given(self, view=None):
        view = view or self.laid_out
        data = [view(array) for array in self.data]
        arrays = {key: view(array) for key, array in self.arrays.items()}
        return tuple(data) if len(data) > 1 else data[0], arrays

    def plain(self, view, axis):
        """As a list of results."""
        x, arrays = self.given(view)
        options = {**self.options, **arrays, **({"fill": -1} if self.is_index else {})}
        found = getattr(nd, self.name)(*(x if isinstance(x, tuple) else [x]), axis=axis, **options)
        return list(found) if isinstance(found, tuple) else [found]

    def counts(self):
        """Which elements count towards ``min_count``."""
        counts = ~np.ma.getmaskarray(self.data[0]) & self.arrays.get("where", True)
        for data in self.data if self.name.startswith("nan") else ():
            counts = counts & np.ma.getdata(data == data)
        if "clipped" in self.name:
            counts = counts & np.isfinite(np.ma.getdata(self.data[0]))
        return counts

    def compare(self, got, expected):
        hidden = np.ma.getmaskarray(expected)
        got, expected = (
            np.ma.getdata(a)[~hidden] for a in (np.asanyarray(got), np.asanyarray(expected))
        )
        ulps = 2 if expected.dtype.itemsize < 8 else 5000 if self.is_touchy else 30
        scale = 1 + 30 * (self.name.removeprefix("nan") in ("sum", "sum_product", "entropy"))
        assert_close(got.astype(expected.dtype), expected, ulps, scale)

    @property
    def is_touchy(self):
        return any(w in self.name for w in ("prod", "log_", "skew", "kurt", "fit", "corr", "cos"))


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def in_chunks(rng, array):
    cuts = [np.diff([0, *sorted(rng.integers(0, n + 1, rng.integers(3))), n]) for n in array.shape]
    return da.from_array(array, tuple(tuple(map(int, cut)) for cut in cuts), asarray=False)
