"""Windows by time and over several axes, blocks, bins, and streams of histograms and groups."""

import datetime
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

import nd4numba as nd

NAN = np.nan
RNG = np.random.default_rng(24)
IMAGE = RNG.normal(size=(70, 1300))
STAMPS = np.cumsum(RNG.integers(0, 50, 150_000)).astype("M8[ms]")
TICKS = RNG.normal(size=len(STAMPS))
POINTS = RNG.normal(size=(3, 40_000))


@pytest.mark.parametrize(
    "window",
    ["1500ms", np.timedelta64(1500, "ms"), datetime.timedelta(seconds=1.5), pd.Timedelta("1.5s")],
)
@pytest.mark.parametrize("kind", ["M8[s]", "m8[s]"])
def test_a_length_of_time_is_not_rounded_to_the_unit_of_the_stamps(window, kind):
    times = np.array([0, 1, 2, 5]).astype(kind)
    assert nd.rolling([1, 2, 4, 8], window, "sum", times=times).tolist() == [1, 3, 6, 8]
    assert nd.rolling([1, 2, 4, 8], window, "median", times=times).tolist() == [1, 1.5, 3, 8]


def test_times_at_the_ends_of_their_range_do_not_wrap():
    times = np.array([-(2**63), -(2**63) + 1, 2**63 - 2, 2**63 - 1])
    assert nd.rolling([1, 2, 4, 8], 2, "sum", times=times).tolist() == [1, 3, 4, 12]
    assert nd.rolling([1, 2, 4, 8], 4, "sum", times=times, center=True).tolist() == [3, 3, 12, 12]


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("window", ["90ms", "5s", "20min"])
def test_windows_by_time_agree_with_pandas(window, center):
    theirs = pd.Series(TICKS, STAMPS).rolling(window, center=center)
    got = nd.rolling(TICKS, window, ["mean", "max", "median"], times=STAMPS, center=center)
    for op, result in got.items():
        assert_allclose(result, getattr(theirs, op)(), 1e-9, 1e-12)


@pytest.mark.parametrize("spike", [NAN, np.inf, 1e300])
def test_a_nan_or_a_spike_stays_in_its_own_windows(spike):
    x = np.array([3, spike, 3, 3, 6, 9, 9])
    assert nd.rolling(x, 3, "mean", center=True, mode="nearest")[3:].tolist() == [4, 6, 8, 9]
    assert nd.rolling(x, 3, "mean", times=np.arange(7))[4:].tolist() == [4, 6, 8]
    square = nd.rolling(np.stack([x, x]), (2, 3), "mean", center=True, mode="nearest")
    assert square[:, 3:].tolist() == [[4, 6, 8, 9]] * 2


@pytest.mark.parametrize("mode", ["reflect", "nearest", "wrap"])
@pytest.mark.parametrize("window", [(4, 5), (41, 2), (3, 90)])
def test_windows_over_two_axes_agree_with_scipy(window, mode):
    got = nd.rolling(IMAGE, window, ["mean", "max", "median"], center=True, mode=mode)
    assert_allclose(got["mean"], ndimage.uniform_filter(IMAGE, window, mode=mode), 1e-9, 1e-13)
    assert_array_equal(got["max"], ndimage.maximum_filter(IMAGE, window, mode=mode))
    corner = ndimage.generic_filter(IMAGE[:, :150], np.median, window, mode=mode)
    assert_allclose(got["median"][:, 50:100], corner[:, 50:100])


def test_a_rank_in_a_square_is_that_of_its_own_element():
    x = np.arange(12.0).reshape(3, 4) % 5
    expected = ndimage.generic_filter(x, lambda w: stats.rankdata(w)[4], 3, mode="wrap")
    assert_array_equal(nd.rolling(x, (3, 3), "rank", center=True, mode="wrap"), expected)


def test_a_short_block_is_not_padded():
    x = np.array([1, 2, 2**53 + 1])
    assert nd.block_reduce(x, 2, "max").tolist() == [2, 2**53 + 1]
    assert nd.block_reduce(x, 2, "count").tolist() == [2, 1]
    assert nd.block_reduce(x.astype("M8[ns]"), 2, "min").astype("i8").tolist() == [1, 2**53 + 1]
    assert nd.block_reduce(x, 2, "max", boundary="trim").tolist() == [2]
    assert nd.block_reduce(x[:0], 2, "max").shape == (0,)


@pytest.mark.parametrize("size", [2, 7, 20])
def test_blocks_agree_with_a_reshape(size):
    rows, columns = (extent // size for extent in IMAGE.shape)
    split = IMAGE[: rows * size, : columns * size].reshape(rows, size, columns, size)
    got = nd.block_reduce(IMAGE, size, ["mean", "std", "median"], boundary="trim")
    for op, result in got.items():
        assert_allclose(result, getattr(np, op)(split, (1, 3)), 1e-12, 1e-15)


@pytest.mark.parametrize("repeats", [1, 10_000])
def test_the_last_edge_is_exact(repeats):
    by = np.tile([0.5, 2, np.nextafter(2, 3), NAN], repeats)
    assert nd.bin_reduce(np.ones(len(by)), by, "count", [0, 1, 2])[0].tolist() == [repeats] * 2
    counts = nd.histogram2d(by, by, 2, [(0, 2), (0, 2)])[0]
    assert counts.tolist() == [[repeats, 0], [0, repeats]]
    large = np.tile([2**60, 2**60 + 1, 2**60 + 2, 2**60 + 3], repeats)
    got = nd.bin_reduce(large, large, "count", 2**60 + np.arange(3))[0]
    assert got.tolist() == [repeats, 2 * repeats]


def test_a_position_on_any_edge_is_in_the_bin_that_it_starts():
    edges = np.linspace(-0.3, 0.7, 101)
    by = np.tile(np.concatenate([edges, np.nextafter(edges, -1), np.nextafter(edges, 1)]), 100)
    assert_array_equal(nd.histogramdd(by, [edges])[0], np.histogram(by, edges)[0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bins": [7, 300], "range": [(-1, 2), None]},
        {"bins": [-3, -1, 0, 0.1, 4], "density": True},
        {"bins": [4, [-1, 0, 3]], "weights": POINTS[2]},
    ],
)
def test_histogram2d_agrees_with_numpy(options):
    expected = np.histogram2d(*POINTS[:2], **options)
    lazy = nd.histogram2d(*da.from_array(POINTS[:2], (1, 25_000)), **options)
    for got in (nd.histogram2d(*POINTS[:2], **options), lazy):
        for ours, theirs in zip(got, expected, strict=True):
            assert_allclose(ours, theirs, 1e-12)


def test_histogramdd_and_binned_statistics_agree_with_their_peers():
    counts, edges = nd.histogramdd(POINTS.T, (3, 4, 5))
    expected, their_edges = np.histogramdd(POINTS.T, (3, 4, 5))
    assert_array_equal(counts, expected)
    assert_array_equal(np.concatenate(edges), np.concatenate(their_edges))
    x, y, values = POINTS
    for op, result in nd.bin_reduce(values, (x, y), ["mean", "std", "median"], 9)[0].items():
        assert_allclose(result, stats.binned_statistic_2d(x, y, values, op, 9).statistic, 1e-10)


def test_dates_may_be_binned():
    days = np.array(["2020-01-31", "2020-02-01", "NaT", "2020-03-01"], "M8[D]")
    months = np.array(["2020-01", "2020-02", "2020-03"], "M8[M]")
    assert nd.bin_reduce([1, 2, 4, 8], days, "sum", months)[0].tolist() == [1, 10]


def test_a_reduction_of_one_s_own_goes_every_way():
    doubled = nd.sum_of(lambda x: 2 * x)
    x, steps = np.arange(6.0), np.arange(6)
    assert nd.rolling(x, 2, doubled, times=steps).tolist() == [0, 2, 6, 10, 14, 18]
    assert nd.rolling(x.reshape(2, 3), (2, 2), doubled)[1, 1:].tolist() == [16, 24]
    assert nd.block_reduce(x, 4, doubled).tolist() == [12, 18]
    assert nd.bin_reduce(x, steps, doubled, 2)[0].tolist() == [6, 24]


def test_a_lazy_result_keeps_the_chunks():
    x = da.from_array(IMAGE, (20, 400))
    assert nd.rolling(x, (5, 9), "mean", mode="wrap").chunks == x.chunks
    assert nd.rolling(x, 2.5, "mean", times=np.arange(1300)).chunks == x.chunks
    assert nd.block_reduce(x, 10, "mean").chunks == ((2, 2, 2, 1), (40, 40, 40, 10))


def test_a_stream_of_histograms():
    edges, (x, weights, _) = np.linspace(-2, 2, 9), POINTS
    plain, weighted = (nd.Accumulator("histogram", bins=edges) for _ in range(2))
    for part in (slice(100), slice(100, None)):
        plain.update(x[part])
        weighted.update(x[part], weights=weights[part])
    counts, own_edges = plain.merge(pickle.loads(pickle.dumps(plain))).result()
    assert_array_equal(counts, 2 * np.histogram(x, edges)[0])
    assert_array_equal(own_edges, edges)
    assert_allclose(weighted.result()[0], np.histogram(x, edges, weights=weights)[0], 1e-10)


def test_a_stream_by_group():
    x, labels = IMAGE[:, :9], np.arange(70) // 3 % 5 - 1
    first, second = (nd.Accumulator(["mean", "var", "argmax"], size=4) for _ in range(2))
    first.update(x[:4], labels=labels[:4]).update(x[4:30], labels=labels[4:30])
    second.update(x[30:], labels=labels[30:])
    got = first.merge(pickle.loads(pickle.dumps(second))).result()
    for group in range(4):
        rows = np.flatnonzero(labels == group)
        assert_allclose(got["mean"][group], x[rows].mean(0), 1e-12)
        assert_allclose(got["var"][group], x[rows].var(0), 1e-12)
        assert_array_equal(got["argmax"][group], rows[x[rows].argmax(0)])


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: nd.rolling(x, (31, 31), "mean", center=True, mode="reflect", out=out),
        lambda x, out: nd.rolling(x, (3, 3), "median", mode="wrap", out=out),
        lambda x, out: nd.block_reduce(x, 20, "mean"),
        lambda x, out: nd.bin_reduce(x, (x, x), "mean", 30),
    ],
)
def test_there_is_no_padded_copy_and_no_array_of_labels(call):
    x, out = RNG.random((1501, 1501)), np.empty((1501, 1501))
    call(x, out)
    tracemalloc.start()
    call(x, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


X, T = np.ones(3), np.arange(3).astype("M8[s]")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nd.rolling(X, 2, "sum", times=[0, 2, 1]), "falls, to 1, at position 2"),
        (lambda: nd.rolling(X, 2, "sum", times=[0, NAN, 1]), "nan at position 1"),
        (lambda: nd.rolling(X, 2, "sum", times=[0, 1]), "times"),
        (lambda: nd.rolling(X, 2, "sum", times=T), "must be a duration"),
        (lambda: nd.rolling(X, "2s", "sum", times=[0, 1, 2]), "needs times= of dates"),
        (lambda: nd.rolling(X, "2s", "sum"), "needs times="),
        (lambda: nd.rolling(X, "0s", "sum", times=T), "than 0"),
        (lambda: nd.rolling(X, -1, "sum", times=[0, 1, 2]), "0"),
        (lambda: nd.rolling(X, (2,), "sum", times=[0, 1, 2]), "one axis and no mode"),
        (lambda: nd.rolling(IMAGE, (2, 2, 2), "sum", (0, 1)), "window"),
        (lambda: nd.rolling(IMAGE, (2, 2), "sum", (0, 0)), "axis"),
        (lambda: nd.rolling(IMAGE, (2, 0), "sum"), "window"),
        (lambda: nd.rolling(X, 2, "sum", mode="mirror"), "'mirror' is not one of"),
        (lambda: nd.rolling(IMAGE, (10**6, 10**6), "sum", mode="wrap"), "at most"),
        (lambda: nd.block_reduce(X, 2, "sum", boundary="exact"), "do not divide"),
        (lambda: nd.block_reduce(X, 2, "sum", boundary="pad"), "'pad' is not one of"),
        (lambda: nd.block_reduce(X, (2, 2), "sum"), "size"),
        (lambda: nd.block_reduce(X, 0, "sum"), "size"),
        (lambda: nd.histogram2d(X, X, 10**8), "more than can be held"),
        (lambda: nd.bin_reduce(X, X, "sum", 10**12), "more than can be held"),
        (lambda: nd.bin_reduce(X, X, "sum", [2, 1, 3]), "bins"),
        (lambda: nd.histogram2d(X, X[:2]), "differ"),
        (lambda: nd.histogramdd([X, X], [2, 2, 2]), "an entry for each"),
        (lambda: nd.Accumulator("histogram", bins=10), "edges|range"),
        (lambda: nd.Accumulator("sum", size=2).update(X), "labels"),
        (lambda: nd.Accumulator("sum").update(X, labels=[0, 0, 1]), "size"),
        (lambda: nd.Accumulator("sum", size=2).update(X, labels=[0, 1, 2]), "size"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError, MemoryError), match=message):
        call()
