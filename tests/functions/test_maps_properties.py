"""Each element against its slice, held to long doubles and to SciPy's ranks: on any layout, with
labels, in pieces, in place and on Dask. Each row of a table is one kernel."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from scipy import stats
from support.samples import Sample
from support.stock import assert_close, relaid, shapes_and_axes, values

import nd4numba as nd
from nd4numba.kernels.order.ranking import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def slice_by_slice(sample, labels, function, absent, *others):
    """``function`` takes the elements that count in one group, in C order; their places among those
    of the group; and the same elements of the ``others``."""
    shape, axes = sample.shape, sample.axes
    numbers = np.arange(sample.x.size).reshape(shape)
    numbers = np.moveaxis(numbers, axes, range(-len(axes), 0))
    flat = [np.broadcast_to(a, shape).ravel() for a in (sample.x, sample.counts, labels, *others)]
    x, counts, labels, *others = flat
    result = np.full(len(x), absent, "G" if x.dtype.kind == "c" else "g")
    for row in numbers.reshape(-1, np.prod([shape[axis] for axis in axes])):
        for label in np.unique(labels[row][labels[row] >= 0]):
            group = row[labels[row] == label]
            if len(chosen := group[counts[group]]):
                places = np.flatnonzero(counts[group])
                result[chosen] = function(x[chosen], places, *(a[chosen] for a in others))
    return result.reshape(shape)


def centred(x, weights=None):
    x = x.astype("G" if x.dtype.kind == "c" else "g")
    x = x - x[0]
    return x - np.average(x, weights=weights)


def zscore(x, weights=None, ddof=0):
    gaps, weights = centred(x, weights), np.ones(len(x)) if weights is None else weights
    freedom = weights.sum() - ddof
    return gaps / np.sqrt((abs(gaps) ** 2 * weights).sum() / freedom if freedom > 0 else np.nan)


def detrend(x, times):
    gaps, times = centred(x), centred(times)
    return gaps - times * ((gaps * times).sum() / ((times * times).sum() or 1))


def log_softmax(x):
    gaps = x.astype("g") - x.max()
    return gaps - np.log1p(np.exp(np.delete(gaps, gaps.argmax())).sum())


def run(sample, function, given_labels, is_in_place, **keywords):
    """And check that only masked elements are masked."""
    x, axis = sample.given(), sample.axis if function is nd.detrend else sample.axes
    if is_in_place and not sample.is_lazy and sample.rng.random() < 0.4:
        keywords["out"] = x
    got = sample.run(function, x, axis, labels=given_labels, **keywords)
    assert got is keywords.get("out", got)
    assert_array_equal(np.ma.getmaskarray(got), False if sample.mask is None else sample.mask)
    return np.ma.getdata(got)


def maybe_labels(sample, is_wanted):
    return sample.labels(sample.axes) if is_wanted and sample.rng.random() < 0.7 else (None, 0)


MAPS = [
    ("demean", "f8", "", "labels"),
    ("demean", "i8", "where", ""),
    ("demean", "f4", "nan", "weights"),
    ("zscore", "f4", "nan", "labels"),
    ("zscore", "f8", "nan mask", "weights"),
    ("zscore", "u1", "", ""),
    ("zscore", "c8", "", "labels"),
    ("detrend", "f8", "", ""),
    ("detrend", "f4", "nan", "times labels"),
    ("softmax", "f4", "", "labels"),
    ("softmax", "f8", "nan where", ""),
    ("softmax", "i2", "", ""),
    ("log_softmax", "f2", "", ""),
    ("log_softmax", "f8", "mask", "labels"),
]


@pytest.mark.parametrize(("name", "dtype", "gaps", "extras"), MAPS)
@given(drawn=shapes_and_axes(3000))
def test_maps(name, dtype, gaps, extras, drawn):
    sample = Sample(drawn, dtype, gaps)
    rng, options, others = sample.rng, dict(sample.options), []
    sample.axes = (sample.axis,) if name == "detrend" else sample.axes
    passed, labels = maybe_labels(sample, "labels" in extras)
    if "weights" in extras:
        others = [rng.integers(1, 4, sample.shape).astype(sample.dtype)]
        options["weights"] = relaid(rng, others[0])
    if "times" in extras and rng.random() < 0.6:
        times = 1_700_000_000_000_000_000 + rng.integers(0, 9, sample.shape[sample.axis]).cumsum()
        options["times"] = times.view("M8[ns]")
        others = [times.reshape(-1, *[1] * (len(sample.shape) - sample.axis - 1))]
    ddof = options.setdefault("ddof", int(rng.integers(2))) if name == "zscore" else 0
    reference, absent = {
        "demean": (lambda x, _, *weights: centred(x, *weights), np.nan),
        "zscore": (lambda x, _, *weights: zscore(x, *weights, ddof=ddof), np.nan),
        "detrend": (lambda x, places, *times: detrend(x, *times or [places]), np.nan),
        "softmax": (lambda x, _: np.exp(log_softmax(x)), 0),
        "log_softmax": (lambda x, _: log_softmax(x), -np.inf),
    }[name]
    expected = slice_by_slice(sample, labels, reference, absent, *others)
    got = run(sample, getattr(nd, name), passed, sample.dtype.kind in "fc", **options)
    assert got.dtype.newbyteorder("=") == (dtype if sample.dtype.kind in "fc" else "f8")
    is_narrow = got.real.itemsize < 8
    if "softmax" in name:
        assert_close(got, expected, 4 if name == "softmax" else 8)
    else:
        assert_close(got, expected, 1 if is_narrow else 8, 1e-6 if is_narrow else 4)


def rank(x, method, pct, descending):
    order = np.unique(x, return_inverse=True)[1]
    ranks = stats.rankdata(-order if descending else order, method)
    return ranks / ((order.max() + 1 if method == "dense" else len(x)) if pct else 1)


def crowd(sample):
    """Make the keys span their whole range, with many that differ only in their last bits."""
    rng, x = sample.rng, sample.x
    if x.dtype.itemsize == 8 and rng.random() < 0.6:
        near = rng.choice([1, 2**62, -(2**62), 2**63 - 9 - 2**53], x.shape)
        bits = near + rng.integers(0, rng.choice([2, 9, 2**20]), x.shape)
        np.copyto(x.view("i8"), bits, where=sample.counts & (rng.random(x.shape) < 0.9))


RANKED = [("f8", "nan"), ("f4", "nan"), ("i8", ""), ("u1", "mask"), ("M8[ns]", "nan where")]


def ranking(sample):
    sample.options.pop("skipna", None)
    crowd(sample)
    rng = sample.rng
    return {
        "method": str(rng.choice(METHODS)),
        "pct": rng.random() < 0.4,
        "descending": rng.random() < 0.4,
    }


@pytest.mark.parametrize(("dtype", "gaps"), RANKED * 2)
@given(drawn=shapes_and_axes(3000))
def test_ranks(dtype, gaps, drawn):
    sample = Sample(drawn, dtype, gaps)
    options, (passed, labels) = ranking(sample), maybe_labels(sample, sample.rng.random() < 0.6)
    expected = slice_by_slice(sample, labels, lambda x, _: rank(x, **options), np.nan)
    got = run(sample, nd.rank, passed, dtype == "f8", **options, **sample.options)
    assert_array_equal(got, expected.astype("f8"))


@pytest.mark.parametrize(("dtype", "gaps"), RANKED[:4])
@given(drawn=shapes_and_axes(700))
def test_ranks_in_windows(dtype, gaps, drawn):
    sample = Sample(drawn, dtype, gaps)
    rng, options, axis = sample.rng, ranking(sample), sample.axis
    window, center, skips = (
        int(rng.choice([1, 3, 20, 2000])),
        rng.random() < 0.4,
        rng.random() < 0.7,
    )
    least, after = int(rng.integers(min(window, 3) + 1)), (window - 1) // 2 * center
    is_shown = np.ones(sample.shape, bool) if sample.mask is None else ~sample.mask
    expected = np.full(sample.shape, np.nan)
    for place in map(tuple, np.argwhere(sample.counts)):
        first, line = max(0, place[axis] + after - window + 1), list(place)
        line[axis] = slice(first, place[axis] + after + 1)
        counts = sample.counts[tuple(line)]
        if counts.sum() >= least and (skips or (counts == is_shown[tuple(line)]).all()):
            own = counts[: place[axis] - first].sum()
            expected[place] = rank(sample.x[tuple(line)][counts], **options)[own]
    keywords = {"min_count": least, "center": center, **options}
    got = sample.run(
        nd.rolling, sample.given(), window, "nanrank" if skips else "rank", axis, **keywords
    )
    assert_array_equal(got, expected)


@pytest.mark.parametrize("method", ["average", "min", "max"])
def test_long_windows_rank_as_pandas_does(method):
    rng = np.random.default_rng(0)
    x, labels = values(rng, (9000,), "f8").round(2), rng.integers(0, 3, 9000)
    x[rng.random(9000) < 0.1] = np.nan
    series, options = pd.Series(x), {"method": method, "pct": True}
    got = nd.rolling(x, 700, "nanrank", min_count=5, **options)
    assert_array_equal(got, series.rolling(700, 5).rank(**options))
    got = nd.running(x, "nanrank", descending=True, **options)
    assert_array_equal(got, series.expanding().rank(ascending=False, **options))
    expected = series.groupby(labels).transform(lambda s: s.rolling(9, 1).rank(**options))
    assert_array_equal(nd.rolling(x, 9, "nanrank", min_count=1, labels=labels, **options), expected)
