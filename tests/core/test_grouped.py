"""Groups, windows, streams and moments: known values, peers, bad input, memory and threads."""

import math
import pickle
import statistics
import tracemalloc
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support.stock import ROOT, python

import nd4numba as nd
from nd4numba.kernels.plans import groups

INF, NAN = np.inf, np.nan


def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["gathered", "scattered"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(groups, "_is_scattered", lambda *_: request.param == "scattered")


@pytest.mark.parametrize("spike", [4e15, 1e300, INF, NAN])
@pytest.mark.parametrize("op", ["sum", "mean", "var", "norm2", "skew", "logsumexp", "median"])
def test_a_value_that_has_left_a_window_leaves_no_trace(op, spike):
    x = rng().normal(size=3000)
    clean = nd.rolling(x, 60, op)
    x[1000] = spike
    assert_allclose(nd.rolling(x, 60, op)[1060:], clean[1060:], 1e-15)
    assert_allclose(nd.rolling(x, 60, op)[:1000], clean[:1000], 1e-15)


def test_known_windows():
    assert nd.rolling([3, 4e15, 1, 2, 4, 7], 3, "var", ddof=1)[-1] == pytest.approx(19 / 3, 1e-15)
    assert_array_equal(nd.rolling([1, INF, 2, 3, 4], 2, "sum"), [NAN, INF, INF, 5, 7])
    exact = nd.rolling(np.int64([2**60, 1, 2, 3]), 2, "sum", fill=0)
    assert_array_equal(exact, np.int64([0, 2**60 + 1, 3, 5]), strict=True)
    assert_array_equal(nd.rolling([1, 0, 0], 2, "any"), [NAN, 1.0, 0.0], strict=True)
    assert_array_equal(nd.rolling([5, 9, 2, 1], 2, "argmax", fill=-1), [-1, 1, 1, 2])
    assert_allclose(nd.rolling([1e-200, 3e-200, 0], 2, "std"), [NAN, 1e-200, 1.5e-200])
    assert_array_equal(nd.rolling([1j, 2, 3], 2, "mean"), [NAN, 1 + 0.5j, 2.5])
    days = np.array(["2020-01-03", "2020-01-01", "2020-01-09"], "M8[D]")
    assert_array_equal(nd.rolling(days, 2, "max"), [np.datetime64("NaT"), days[0], days[2]])
    assert_array_equal(nd.rolling(days, 3, "median", fill=days[1]), days[[1, 1, 0]])
    assert nd.rolling(np.empty((0, 3)), 2, "sum", 0).shape == (0, 3)


@pytest.mark.usefixtures("either_way")
def test_known_groups():
    x, labels = 3e9 + np.array([1, 2, 4, 0, 3, 9]), [0, 0, 0, 1, 1, 1]
    assert_allclose(nd.group_reduce(x, labels, "var", ddof=1), [7 / 3, 21], 1e-15)
    assert_array_equal(nd.group_reduce(np.int8([100] * 3), [0] * 3, "sum"), [300], strict=True)
    assert_array_equal(nd.group_reduce([INF, 1, 5, 6], [0, 0, 1, 1], "sum"), [INF, 11])
    assert_array_equal(nd.group_reduce([1e-200, 1e200] * 2, [0, 1, 0, 1], nd.mean), [1e-200, 1e200])
    assert_array_equal(nd.group_reduce([1j, 2, 3], [1, 1, 0], "sum"), [3, 2 + 1j])
    days = np.array(["2020-01-03", "2020-01-01", "2020-01-09"], "M8[D]")
    assert_array_equal(
        nd.group_reduce(days, [0, 0, 2], "min"), [days[1], np.datetime64("NaT"), days[2]]
    )
    masked = np.ma.masked_equal([0, 9, 0], 9)
    assert_array_equal(nd.group_reduce([1, 2, 4], masked, "sum"), [5])


@pytest.mark.usefixtures("either_way")
def test_an_empty_group():
    x, labels = np.array([1.0, 4.0, 9.0]), [0, 2, -1]
    found = nd.group_reduce(x, labels, ["sum", "prod", "max", "count", "median", nd.minmax], size=4)
    assert list(found) == ["sum", "prod", "max", "count", "median", "minmax"]
    assert_array_equal(
        [found["sum"], found["prod"], found["count"]], [[1, 0, 4, 0], [1, 1, 4, 1], [1, 0, 1, 0]]
    )
    assert_array_equal([found["max"], found["median"], *found["minmax"]], [[1, NAN, 4, NAN]] * 4)
    for data, op, options in [
        (x, "argmax", {}),
        (x.astype(int), "max", {}),
        (x.astype(int), "quantile", {"q": 0.5, "method": "lower"}),
    ]:
        with pytest.raises(ValueError, match=r"group 1 is empty.*pass fill="):
            nd.group_reduce(data, labels, op, **options)
        assert nd.group_reduce(data, labels, op, fill=-7, **options)[1] == -7
    assert_array_equal(nd.group_reduce([], [], "sum", size=2), [0, 0])
    assert nd.group_reduce(np.ones((2, 3)), [-1, -1], "mean", 0).shape == (0, 3)


def test_far_more_groups_than_labels():
    x, labels = np.ma.masked_equal([[1.0, 2, 4, 8], [3, 5, 7, 0]], 0), [0, 500_000, 0, 7]
    found = nd.group_reduce(x, labels, ["sum", "amax", "count"], 1)
    assert found["sum"][:, [0, 1, 7, -1]].tolist() == [[5, None, 8, 2], [10, None, None, 5]]
    assert (found["amax"].count(), found["count"].sum(), found["count"].shape) == (
        5,
        7,
        (2, 500_001),
    )
    with pytest.raises(ValueError, match="group 1 is empty"):
        nd.group_reduce(x.data, labels, "argmin", 1)


@pytest.mark.parametrize("op", ["sum", "mean", "var"])
def test_a_long_window_is_as_accurate_as_a_slice(op):
    x = 5 + rng().normal(size=400_000)
    for end in (150_001, 299_999, 400_000):
        expected = float(getattr(np, op)(x[end - 150_000 : end].astype(np.longdouble)))
        assert_allclose(nd.rolling(x, 150_000, op)[end - 1], expected, 2e-15)


@pytest.mark.parametrize("op", ["sum", "mean", "var", "min", "median"])
def test_against_pandas(op):
    x = np.where(rng().random(50_000) < 0.1, NAN, rng().normal(size=50_000))
    options = {"ddof": 1} if op == "var" else {}
    for labels in (
        rng().integers(0, 700, len(x)),
        np.arange(len(x)) // 9,
        np.arange(len(x)) // 999,
    ):
        expected = pd.Series(x).groupby(labels).agg(op)
        assert_allclose(nd.group_reduce(x, labels, f"nan{op}", **options), expected, 1e-9, 1e-12)
    for window, center in ((4, True), (5, True), (300, False), (300, True)):
        expected = pd.Series(x).rolling(window, 3, center).agg(op)
        got = nd.rolling(x, window, f"nan{op}", min_count=3, center=center, **options)
        assert_allclose(got, expected, 1e-8, 1e-11)


def test_several_quantiles_come_first():
    x, labels, q = rng().normal(size=(4, 200)), np.arange(200) % 2, [0.1, 0.5, 0.8]
    lazy = da.from_array(x, (3, 45))
    expected = np.stack([np.quantile(x[:, group::2], q, 1) for group in (0, 1)], -1)
    for given in (x, lazy):
        assert_allclose(nd.group_reduce(given, labels, "quantile", 1, q=q), expected)
        for window in (5, 100):
            last = nd.rolling(given, window, "quantile", q=q)[..., -1]
            assert_allclose(last, np.quantile(x[:, -window:], q, 1))


def test_labels_with_names_or_in_chunks():
    x = xr.DataArray(np.arange(4.0).reshape(2, 2), dims=("y", "x"))
    labels = xr.DataArray([[0, 0], [1, 1]], dims=("x", "y"))
    assert nd.group_reduce(x, labels, "sum").tolist() == [2, 4]
    lazy = da.from_array(labels.values, 1)
    assert nd.group_reduce(x.values, lazy, "sum", size=2).compute().tolist() == [1, 5]
    with pytest.raises(ValueError, match="labels are lazy, so size="):
        nd.group_reduce(x.values, lazy, "sum")


X = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nd.group_reduce(X, [0, 1, 0], "sum"), ValueError, "labels have shape"),
        (lambda: nd.group_reduce(X, [0.0, 1], "sum", 1), TypeError, "labels must be integers"),
        (lambda: nd.group_reduce(X, ["a", "b"], "sum", 1), TypeError, "labels"),
        (lambda: nd.group_reduce(X, [0, 2], "sum", 1, size=2), ValueError, "label 2 is not below"),
        (lambda: nd.group_reduce(X, [0, 2**50], "sum", 1), MemoryError, "largest label is 1,125"),
        (lambda: nd.group_reduce(X, np.uint64([0, 2**64 - 1]), "sum", 1), MemoryError, "largest"),
        (lambda: nd.group_reduce(X, [0, 1], "cumsum", 1), ValueError, "'cumsum' does not reduce"),
        (lambda: nd.group_reduce(X, [0, 1], np.sum, 1), TypeError, "op must be one of"),
        (lambda: nd.group_reduce(X, [0, 1], "sum", 1, ddof=1), TypeError, "takes ddof"),
        (lambda: nd.group_reduce(X, [0, 1], "covariance", 1), TypeError, "pass a pair"),
        (lambda: nd.group_reduce(X, [0, 1], "count", 1, fill=0.5), ValueError, "fill=0.5"),
        (lambda: nd.group_reduce(X, [0, 1], "var", 1, weights=-X), ValueError, "negative"),
        (lambda: nd.rolling(X, 0, "sum"), ValueError, "window must be 1 or more"),
        (lambda: nd.rolling(X, 2.0, "sum"), TypeError, "window must be an integer"),
        (lambda: nd.rolling(X, 2, "sum", min_count=3), ValueError, "min_count=3 is more"),
        (lambda: nd.rolling(X, 2, "sum", 0.5), TypeError, "axis must be an integer"),
        (lambda: nd.rolling(X, 2, "quantile"), TypeError, "pass q="),
        (lambda: nd.rolling(3.0, 2, "sum"), ValueError, "scalar"),
        (lambda: nd.Accumulator("median"), ValueError, "needs all of its data"),
        (lambda: nd.Accumulator("sum").result(), ValueError, "before the first batch"),
        (lambda: nd.Accumulator("sum").merge(nd.Accumulator("max")), ValueError, "other ops"),
        (lambda: nd.skew(X, weights=-X), ValueError, "negative"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_failed_update_changes_nothing():
    accumulator = nd.Accumulator(["var", "argmax"]).update(X.astype("f4"))
    before = pickle.dumps(accumulator)
    for batch, options, words in [
        (X.T, {}, r"shape \(n, 3\) does not fit the earlier batches, of shape \(n, 2\)"),
        (X * 1j, {}, "dtype complex128 is not supported"),
        (X.astype("f4"), {"weights": X}, "every batch has weights"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            accumulator.update(batch, **options)
    assert pickle.dumps(accumulator) == before
    for _ in range(50):
        accumulator.update(np.uint8([[9, 0]]))
    assert accumulator.result()["argmax"].tolist() == [3, 2]
    assert len(pickle.dumps(accumulator)) == len(before)


@pytest.mark.parametrize(("version", "file"), [(1, "accumulators"), (2, "accumulators2")])
def test_a_saved_accumulator(version, file):
    """``models/make_accumulators.py`` wrote these, from the first three rows."""
    from models.make_accumulators import DATA, cases

    saved = pickle.loads((ROOT / "tests" / "models" / f"{file}.pickle").read_bytes())
    for (names, dtype, is_weighted, is_pair), accumulator in zip(
        cases(version), saved, strict=True
    ):
        x = DATA.astype(dtype)
        weights = {"weights": abs(DATA)} if is_weighted else {}
        rest = {key: value[3:] for key, value in weights.items()}
        found = accumulator.update((x[3:], x[3:] ** 2) if is_pair else x[3:], **rest).result()
        for name in names:
            expected = getattr(nd, name)(*([x, x**2] if is_pair else [x]), axis=0, **weights)
            found[name], expected = np.asarray(found[name]), np.asarray(expected)
            assert found[name].dtype == expected.dtype
            if dtype == "m8[s]":
                found[name], expected = found[name].astype("i8"), expected.astype("i8")
            assert_allclose(found[name], expected, 1e-5 if dtype == "f4" else 1e-12, err_msg=name)
    state = saved[0].__getstate__()
    with pytest.raises(ValueError, match="has format 99"):
        nd.Accumulator("sum").__setstate__({**state, "format": 99})


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(2, 20), (3, 20), (4, 20), (5000, 3), (70, 300)])
def test_moments_against_scipy(shape, bias):
    x, y = rng().gamma(2, size=(2, *shape))
    assert_allclose(nd.skew(x, 0, bias=bias), scipy.stats.skew(x, 0, bias), 1e-11, 1e-13)
    expected = scipy.stats.kurtosis(x, 0, bias, bias)
    assert_allclose(nd.kurtosis(x, 0, fisher=bias, bias=bias), expected, 1e-11)
    fits = [scipy.stats.linregress(a, b)[:3] for a, b in zip(x.T, y.T, strict=True)]
    assert_allclose([*nd.linear_fit(x, y, 0), nd.correlation(x, y, 0)], np.transpose(fits), 1e-11)
    covariances = [np.cov(a, b, ddof=bias)[0, 1] for a, b in zip(x.T, y.T, strict=True)]
    assert_allclose(nd.covariance(x, y, 0, ddof=int(bias)), covariances, 1e-11)


def exact_moments(x, y, weights):
    x, y, weights = ([Fraction(value) for value in a.tolist()] for a in (x, y, weights))

    def mean(terms):
        return sum(w * term for w, term in zip(weights, terms, strict=True)) / sum(weights)

    u, v = ([value - centre for value in a] for a in (x, y) for centre in [mean(a)])
    xx, yy = mean(p * p for p in u), mean(q * q for q in v)
    xy, xxx = mean(p * q for p, q in zip(u, v, strict=True)), mean(p**3 for p in u)
    skew, correlation = (
        math.sqrt(top * top / bottom) * (-1 if top < 0 else 1)
        for top, bottom in ((xxx, xx**3), (xy, xx * yy))
    )
    return skew, mean(p**4 for p in u) / xx**2 - 3, correlation, xy, xy / xx


@pytest.mark.parametrize(
    ("x_of", "y_scale", "weight_scale"),
    [
        (lambda x: x * 1e150, 1e140, 1.0),
        (lambda x: x * 1e-150, 1e-140, 1e-300),
        (lambda x: x * 1e300, 1e4, 1e300),
        (lambda x: x + 4e15, 1, None),
        (lambda x: x + 2**62, 1.0, None),
        (lambda x: (x * 1e35).astype("f4"), 1e-30, 1e290),
    ],
)
def test_moments_are_right_if_they_fit(x_of, y_scale, weight_scale):
    whole = rng().integers(0, 30, (3, 500))
    x, y = x_of(whole[0] ** 2), (whole[0] + whole[1]) * y_scale
    options = {"weights": whole[2] * weight_scale} if weight_scale else {}
    got = [nd.skew(x, **options), nd.kurtosis(x, **options), nd.correlation(x, y, **options)]
    got += [nd.covariance(x, y, **options), nd.linear_fit(x, y, **options)[0]]
    expected = exact_moments(x, y, options.get("weights", np.ones(500)))
    assert_allclose(got, [float(value) for value in expected], 1e-13)


def test_constants_have_no_spread_and_gaps_shift_no_mean():
    assert np.isnan([nd.correlation([0.1] * 3, [1, 2, 4]), nd.kurtosis([0.1] * 7)]).all()
    assert np.isnan(
        [nd.skew(np.full(999, 1e-3)), *nd.linear_fit([7, 7], [1, 2]), nd.skew([])]
    ).all()
    found = nd.correlation([1, 2, NAN, 4], [2, 4, 100, 9], skipna=True)
    assert found == pytest.approx(0.998625428903524, 1e-15)
    x = rng().normal(size=(500, 7))
    assert abs(nd.correlation(x, -3.7 * x, 1)).max() == 1


def test_memory():
    x = rng().standard_normal((1000, 12_500), "f4")
    series = rng().integers(0, 1000, x.size, "i4")
    calls = [
        lambda: nd.group_reduce(x, np.arange(1000) % 12, ["nanmean", "nanstd", "nanmedian"], 0),
        lambda: nd.group_reduce(x.ravel(), series, ["nanstd"]),
        lambda: nd.rolling(x, 300, ["nanstd"], 0),
        lambda: nd.rolling(x.ravel(), 1000, ["nanmean"]),
        lambda: nd.rolling(x, 9, ["nanmedian"], 0, min_count=1),
    ]
    for call in calls:
        call()
        tracemalloc.start()
        results = sum(result.nbytes for result in call().values())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - results <= 16 << 20


def test_the_thread_count_changes_no_bit():
    code = """
        import hashlib
        rng = np.random.default_rng(0)
        x, digest = rng.normal(size=1_200_000), hashlib.sha256()
        for y in (x, x.reshape(600, -1), x.reshape(-1, 600).T):
            rows = np.arange(len(y))
            for labels in (rng.integers(0, 50, len(y)), rows // 20, rows * 3 // len(y)):
                for part in nd.group_reduce(y, labels, ["mean", "var"], 0).values():
                    digest.update(part.tobytes())
            digest.update(nd.rolling(y, 30, "var", 0).tobytes())
        print(digest.hexdigest())
    """
    assert python(code, NUMBA_NUM_THREADS=1) == python(code, NUMBA_NUM_THREADS=7)


@pytest.mark.parametrize(
    "others",
    [[0.0], [1e-200, 3e-200], [0.0, 0.0, 1e-200], [1e200, -3e200], [1.0, 1e200], [1e9, 1e9 + 1]],
)
@pytest.mark.parametrize("size", [4, 10], ids=["in banks", "singly"])
def test_scattered_elements_that_need_a_scale_or_fill_their_records(others, size):
    """Group 0 has most of the elements, and those after the third have none."""
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 0, 0, 1, 2, -1], 3001)
    x = np.where(labels == 1, rng.normal(280, 1, 3001), rng.choice(others, 3001))
    x[rng.random(3001) < 0.05] = np.nan
    got = nd.group_reduce(x, labels, ["nanmean", "nanstd"], size=size)
    for group in range(3):
        own = x[(labels == group) & (x == x)].tolist()
        assert got["nanmean"][group] == pytest.approx(statistics.mean(own), rel=1e-15, abs=0)
        assert got["nanstd"][group] == pytest.approx(statistics.pstdev(own), rel=1e-15, abs=0)
    assert np.isnan(got["nanstd"][3])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_records_of_many_groups_fill_up_all_at_once(dtype):
    """Each row of the table has one element of every group."""
    table = rng().normal(280, 1, (300, 20_000)).astype(dtype)
    labels = np.tile(np.arange(20_000, dtype="i4"), 300)
    got = nd.group_reduce(table.ravel(), labels, ["mean", "std"])
    for op in ("mean", "std"):
        expected = getattr(table.astype(np.longdouble), op)(0)
        assert_allclose(got[op], expected, 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("place", [0, 1500, 2999])
@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_window_finds_the_one_element_that_needs_a_scale(place, size):
    x = np.zeros(3000)
    x[place] = size
    expected = np.zeros(3000)
    expected[max(place, 1) : place + 2] = size / 2
    np.testing.assert_allclose(nd.rolling(x, 2, "std")[1:], expected[1:], rtol=1e-15)


@pytest.mark.parametrize("size", [2.0**-1070, 2.0**799, 2.0**1023])
def test_means_at_the_ends_of_the_range(size):
    x, labels = np.full(3000, size), np.random.default_rng(0).integers(0, 3, 3000)
    assert_array_equal(nd.rolling(x, 8, "mean")[7:], size)
    assert_array_equal(nd.group_reduce(x, labels, "mean"), size)


@pytest.mark.parametrize("dtype", ["f4", "i2", "i8"])
def test_the_spread_of_scattered_groups_about_a_large_offset(dtype):
    labels, offset = rng().integers(0, 3, 2000), {"f4": 2**23, "i2": 30_000, "i8": 2**62}[dtype]
    small = rng().integers(0, 9, 4000)[2000:]
    expected = [small[labels == group].var() for group in range(3)]
    got = nd.group_reduce((small + offset).astype(dtype), labels, "var")
    assert_allclose(got, expected, 4 * np.finfo(got.dtype).eps)


@pytest.mark.parametrize("columns", [2, 3, 15])
@pytest.mark.parametrize("center", [False, True])
def test_windows_down_a_narrow_panel(columns, center):
    rng = np.random.default_rng(columns)
    x = rng.standard_normal((2, 5003, columns + 1))[..., 1:]
    x[rng.random(x.shape) < 0.05] = np.nan
    got = nd.rolling(x, 7, ["nanmean", "nanargmax"], 1, center=center, min_count=1, fill=-1)
    before = 3 if center else 6
    padded = np.pad(x, [(0, 0), (before, 6 - before), (0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 7, 1)
    counts = (~np.isnan(windows)).sum(-1)
    means = np.nansum(windows, -1) / np.maximum(counts, 1)
    assert_allclose(got["nanmean"], np.where(counts, means, -1), atol=1e-14)
    places = np.nan_to_num(windows, nan=-np.inf).argmax(-1) + np.arange(5003)[:, None] - before
    assert_array_equal(got["nanargmax"], np.where(counts, places, -1))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_runs_of_every_short_length(dtype):
    rng = np.random.default_rng(0)
    lengths = rng.permutation(np.tile(np.arange(1, 71), 8))
    labels = np.repeat(rng.integers(-1, 200, len(lengths)), lengths)
    x = rng.standard_normal(len(labels)).astype(dtype)
    got = nd.group_reduce(x, labels, ["nanstd", "nanargmax"], fill=-1, size=200)
    for group in np.unique(labels[labels >= 0]):
        (places,) = np.nonzero(labels == group)
        assert_allclose(got["nanstd"][group], x[places].std(dtype="f8"), 1e-6)
        assert got["nanargmax"][group] == places[x[places].argmax()]
