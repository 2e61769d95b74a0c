"""Order statistics against peers, at the ends of the range, on large arrays, and on bad input."""

import tracemalloc

import astropy.stats
import dask.array as da
import numba
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from support.stock import python
from support.ways import WAYS, by_way

import nd4numba as nd
from nd4numba.kernels.order.statistics import METHODS

INF, NAN = np.inf, np.nan


def rng():
    return np.random.default_rng(0)


def each_way(function, x, *arguments, **keywords):
    """The result for one slice, which is the same in lanes, as a row, and by passes."""
    x = np.asanyarray(x)
    copies = np.ma.stack if np.ma.isMaskedArray(x) else np.stack
    in_lanes = np.asarray(function(copies([x] * 20, 1), *arguments, axis=0, **keywords))[..., 7]
    for way in WAYS:
        with by_way(way, x.shape, (0,)):
            assert_allclose(function(x, *arguments, axis=0, **keywords), in_lanes, 1e-15)
    return in_lanes


@pytest.mark.parametrize(
    ("x", "q", "expected"),
    [
        ([2, INF, 7], 0.5, 7),
        ([2, INF, 7], 0.75, INF),
        ([-INF, 2, 7], 0.25, -INF),
        ([INF, INF, 1], 0.8, INF),
        ([-INF, INF], 0.5, NAN),
        ([-1.5e308, 1.5e308], 0.75, 7.5e307),
        ([5e-324, 5e-324], 0.5, 5e-324),
        (np.int8([-100, 120]), 0.25, -45),
        (np.int64([-(2**63), 2**63 - 1]), 0.75, 2.0**62),
        (np.uint64([0, 2**64 - 1]), 0.5, 2.0**63),
        (np.float16([-60000, 60000]), 0.75, 30000),
        (np.float32([3e38, 3.2e38]), 0.5, np.float32(3.1e38)),
        ([1.6e308, 1.7e308], 0.5, 1.65e308),
        (np.ma.masked_equal([1.0, -9, -9, 3, 8], -9), 0.5, 3),
    ],
)
def test_interpolation_at_the_ends_of_the_range(x, q, expected):
    assert_allclose(each_way(nd.quantile, x, q), expected, 1e-7 if q == 0.5 else 1e-15)
    if q == 0.5:
        assert_allclose(each_way(nd.median, x), expected, 1e-7)


def test_a_list_of_masked_frames_keeps_its_masks():
    frames = [np.ma.masked_equal(frame, -9) for frame in ([1.0, -9], [-9, -9], [4, -9])]
    assert nd.median(frames, 0).tolist() == [2.5, None]


def test_an_element_of_no_weight_is_never_chosen():
    x, weights = [1.0, 5, 9, 11], [0, 1, 1, 0]
    found = each_way(nd.quantile, x, [0, 0.5, 1], weights=weights, method="inverted_cdf")
    assert found.tolist() == [5, 5, 9]


def test_a_heavy_weight_swallows_no_light_one():
    assert nd.histogram([0.5, 1.5], [0, 1, 2], weights=[1e18, 3])[0].tolist() == [1e18, 3]
    assert nd.histogram([1, 1, 1], 1, weights=[1e18, 3, -1e18])[0].tolist() == [3]
    assert nd.histogram([1, 1], 1, weights=[2**62, 1])[0].tolist() == [2**62 + 1]
    assert nd.histogram([1] * 3, 1, weights=np.int8([100] * 3))[0].tolist() == [300]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_spreads_neither_overflow_nor_underflow(scale):
    x = np.array([1.0, 3] * 10 + [500])
    assert_allclose(each_way(nd.sigma_clipped_stats, x * scale), [2 * scale, 2 * scale, scale])
    assert_allclose(each_way(nd.median_abs_deviation, x[:-1] * scale), scale)


def test_integers_are_subtracted_before_they_are_rounded():
    x = 2**62 + np.array([1, 3] * 10 + [500])
    assert each_way(nd.sigma_clipped_stats, x)[2] == 1
    assert each_way(nd.median_abs_deviation, x[:-1]) == 1
    assert nd.quantile(x, 1, method="higher") == 2**62 + 500
    assert nd.histogram(x, 2**62 + np.array([0, 2, 4]))[0].tolist() == [10, 10]
    assert nd.histogram(2**62 + np.array([1, 10**6 + 1]), 2)[0].tolist() == [1, 1]


@pytest.mark.parametrize("method", METHODS)
def test_dates_and_durations(method):
    days = rng().integers(-(10**4), 10**4, (8, 20)).astype("m8[D]")
    for x in (days, np.datetime64("2020-01-01") + days, days.astype(">m8[D]")):
        for axis in (0, None):
            expected = np.quantile(x, [0, 0.3, 0.5, 0.9], axis, method=method)
            assert_array_equal(nd.quantile(x, [0, 0.3, 0.5, 0.9], axis, method=method), expected)


def test_other_statistics_of_dates():
    x = np.datetime64("2020-01-01T00:00:00", "ns") + np.array([1, 3] * 10 + [500, "NaT"], "m8[ns]")
    assert np.isnat(nd.median(x))
    assert nd.nanmedian(x) == x[1]
    assert nd.median(x[:20] - x[0]) == np.median(x[:20] - x[0])
    assert nd.median_abs_deviation(x[:20]) == np.timedelta64(1, "ns")
    assert nd.sigma_clipped_stats(x) == (x[0] + 1, x[0] + 1, np.timedelta64(1, "ns"))
    assert nd.topk(x, 2)[1].tolist() == [21, 20]
    assert_array_equal(nd.topk(x, 2, skipna=True)[0], x[[20, 1]])
    edges = np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "M8[D]")
    assert nd.histogram(x, edges)[0].tolist() == [21, 0]
    assert nd.histogram(edges, edges + np.timedelta64(1, "h"))[0].tolist() == [1, 1]


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2)])
def test_against_scipy_and_astropy(axis):
    x = rng().standard_t(2, (30, 500, 7))
    expected = scipy.stats.median_abs_deviation(x, axis, scale="normal")
    assert_allclose(nd.median_abs_deviation(x, axis, scale="normal"), expected, 1e-14)
    x[x > 20], x[x < -40] = NAN, -INF
    for options in ({}, {"sigma": 1.5, "maxiters": None}):
        with pytest.warns(Warning, match="invalid values"):
            expected = astropy.stats.sigma_clipped_stats(x, axis=axis, **options)
        assert_allclose(nd.sigma_clipped_stats(x, axis, **options), expected, 1e-12, 1e-14)


def test_topk_against_pytorch():
    torch = pytest.importorskip("torch")
    x = rng().normal(size=(40, 3000))
    for axis, largest in ((0, True), (1, False)):
        expected = torch.topk(torch.from_numpy(x), 30, axis, largest)
        assert_array_equal(nd.topk(x, 30, axis, largest=largest), expected)


@pytest.mark.parametrize("bins", [1, 7, 5000, "fd"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "u2"])
def test_histograms_against_numpy(bins, dtype):
    x = (3000 + 300 * rng().normal(size=(4, 50_000))).astype(dtype)
    for span in (None, (2900.1, 3500)):
        counts, edges = np.histogram(x, bins, span)
        assert_array_equal(nd.histogram(x, bins, span)[0], counts)
        assert_array_equal(nd.histogram(x, bins, span)[1], edges, strict=True)
        expected = [np.histogram(row, edges, density=True)[0] for row in x]
        assert_allclose(nd.histogram(x, bins, span, True, axis=1)[0], expected)


def test_a_histogram_spans_only_what_counts():
    x = np.ma.masked_equal([1, 2, NAN, 3, 99, 50], 99)
    counts, edges = nd.histogram(x, 2, where=x.data != 50, skipna=True)
    assert (counts.tolist(), edges.tolist()) == ([1, 2], [1, 2, 3])


SIZE = 2_000_000
PATTERNS = {
    "random": lambda x: x,
    "sorted": np.sort,
    "periodic": lambda x: np.resize(x[:4096], SIZE),
    "few-valued": np.round,
    "spiked": lambda x: np.where(abs(x) < 1, 1 + x * 1e-6, x * 1e30),
    "mostly missing": lambda x: np.where(np.arange(SIZE) % 9973 == 0, x, NAN),
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("dtype", ["f4", ">f8"])
def test_huge_slices(pattern, dtype):
    x = PATTERNS[pattern](rng().normal(size=SIZE)).astype(dtype)
    ordered, weights = np.sort(x[x == x]), rng().integers(0, 3, SIZE)
    for q in ([0.5], [0, 0.01, 1], np.linspace(0, 1, 101)):
        assert_allclose(nd.nanquantile(x, q), np.quantile(ordered.astype("f8"), q), 1e-14)
    options = {"method": "inverted_cdf", "weights": weights}
    assert_array_equal(
        nd.nanquantile(x, [0.2, 1], **options), np.nanquantile(x, [0.2, 1], **options)
    )
    assert_array_equal(nd.topk(x, 200, skipna=True)[0], ordered[:-201:-1])


def test_memory_on_a_read_only_map(tmp_path):
    rng().standard_normal(15_000_000, "f4").astype(">f4").tofile(tmp_path / "x")
    x = np.memmap(tmp_path / "x", ">f4", "r")
    calls = [
        lambda: nd.median(x),
        lambda: nd.quantile(x, np.linspace(0, 1, 99)),
        lambda: nd.median_abs_deviation(x),
        lambda: nd.median(x.reshape(-1, 20), 0),
        lambda: nd.median(x.reshape(-1, 3000), 0),
    ]
    for call in calls:
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= 16 << 20


def test_the_thread_count_changes_no_bit():
    code = """
        import hashlib
        x = np.random.default_rng(0).standard_t(3, 2_400_000)
        digest = hashlib.sha256()
        for shape, axis in [(-1, None), ((12, -1), 0), ((600, -1), 0), ((-1, 800), 1)]:
            y = x.reshape(shape)
            weighted = nd.quantile(y, 0.3, axis, weights=y * y, method="inverted_cdf")
            counts = nd.histogram(y, 9, weights=y, axis=axis)
            for part in (*nd.sigma_clipped_stats(y, axis), *nd.topk(y, 4, axis), *counts, weighted):
                digest.update(part.tobytes())
        print(digest.hexdigest())
    """
    assert python(code, NUMBA_NUM_THREADS=1) == python(code, NUMBA_NUM_THREADS=7)


def test_every_core_shares_one_huge_slice(monkeypatch):
    from nd4numba.kernels.runtime import memo

    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 16)
    monkeypatch.setattr("nd4numba.kernels.runtime.threads._SETTING", "never")
    monkeypatch.setattr("nd4numba.kernels.runtime.threads.usual", False)
    memo.entries.clear()
    assert nd.median(np.broadcast_to(np.arange(5000.0), (1000, 5000))) == 2499.5
    assert {job.workers for job in memo.entries.values() if hasattr(job, "workers")} == {16}
    memo.entries.clear()


def test_shapes_and_outs():
    x, q = rng().normal(size=(3, 20, 5)), np.array([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])
    for keepdims in (False, True):
        expected = np.quantile(x, q, (0, 2), keepdims=keepdims)
        for out in (None, np.empty_like(expected, "f4"), np.empty_like(expected, order="F")[::-1]):
            got = nd.quantile(x, q, (0, 2), out, keepdims=keepdims)
            assert out is None or got is out
            assert_allclose(got, expected, 1e-6)
    assert nd.topk(x, 4, (0, 2), keepdims=True)[0].shape == (4, 20, 1)
    assert nd.histogram(x, 4, axis=1, keepdims=True)[0].shape == (3, 1, 5, 4)
    outs = np.empty((3, 2, 5))[:, ::-1], np.empty((3, 2, 5), int)
    nd.topk(x, 2, 1, out=outs)
    assert_array_equal(outs, [-np.sort(-x, 1)[:, :2], np.argsort(-x, 1)[:, :2]])
    expected = np.median(x, 0)
    assert_array_equal(nd.median(x, 0, x[1]), expected)


X, CDF = np.arange(6.0).reshape(2, 3), {"method": "inverted_cdf"}


@pytest.mark.parametrize(
    ("name", "arguments", "keywords", "error", "words"),
    [
        ("quantile", [1.5], {}, ValueError, r"q must be in the range \[0, 1\], not 1.5"),
        ("percentile", [[5, NAN]], {}, ValueError, r"q must be in the range \[0, 100\], not nan"),
        ("quantile", ["half"], {}, TypeError, "quantile: q"),
        ("quantile", [0.5j], {}, TypeError, "q must be real"),
        ("quantile", [0.5], {"method": "cubic"}, ValueError, "method='cubic' is not one of"),
        ("quantile", [0.5], {"weights": X}, ValueError, "weights need method='inverted_cdf'"),
        ("quantile", [0.5], {"weights": X - 1, **CDF}, ValueError, "weights must be finite"),
        ("quantile", [0.5], {"weights": X + NAN, **CDF}, ValueError, "weights must be finite"),
        ("quantile", [0.5], {"weights": X > 3, **CDF}, ValueError, "weights of a slice add up"),
        ("quantile", [0.5], {"weights": [1, 2], **CDF}, ValueError, "weights of shape"),
        ("median_abs_deviation", [], {"scale": "gauss"}, ValueError, "scale must be"),
        ("median_abs_deviation", [], {"scale": 0}, ValueError, "scale must be"),
        ("sigma_clipped_stats", [], {"sigma": -1}, ValueError, "sigma must be above 0"),
        ("sigma_clipped_stats", [], {"maxiters": 0.5}, TypeError, "maxiters must be an integer"),
        ("topk", [4], {}, ValueError, "k=4 is more than the 3 elements"),
        ("topk", [-1], {}, ValueError, "k must be 0 or more"),
        ("topk", [2.0], {}, TypeError, "k must be an integer"),
        ("topk", [2], {"where": X > 1}, ValueError, "fewer than k"),
        ("histogram", [0], {}, ValueError, "bins must be 1 or more"),
        ("histogram", [[2, 1]], {}, ValueError, "bins must increase"),
        ("histogram", [[1, NAN]], {}, ValueError, "bins must increase"),
        ("histogram", ["best"], {}, ValueError, "bins='best'"),
        ("histogram", [2, (3, 1)], {}, ValueError, r"range=\(3, 1\)"),
    ],
)
def test_bad_options_are_named(name, arguments, keywords, error, words):
    out = np.full((2, 2) if name in ("topk", "histogram") else 2, 7.0)
    outs = {"topk": (out, None), "sigma_clipped_stats": (out, None, None)}.get(name, out)
    with pytest.raises(error, match=words):
        getattr(nd, name)(X, *arguments, axis=1, out=outs, **keywords)
    assert (out == 7).all()


@pytest.mark.parametrize("call", [nd.median, nd.histogram, lambda x: nd.topk(x, 1)])
def test_what_has_no_order_or_no_values_is_refused(call):
    with pytest.raises(TypeError, match="complex numbers have no order"):
        call(X + 1j)
    with pytest.raises(NotImplementedError, match="no node in a graph"):
        call(nd.SameDiff().var("x", X))


LAZY = {
    "median": nd.nanmedian,
    "quantiles": lambda x, **options: nd.nanquantile(x, [[0.1, 0.5], [0.7, 1]], **options),
    "weighted": lambda x, **options: nd.quantile(
        x, 0.4, weights=np.arange(1, 10), **CDF, **options
    ),
    "deviation": nd.median_abs_deviation,
    "clipped": lambda x, **options: nd.sigma_clipped_stats(x, sigma=1.2, **options),
    "topk": lambda x, **options: nd.topk(x, 4, **options),
    "histogram": lambda x, **options: nd.histogram(x, 5, skipna=True, **options),
    "density": lambda x, **options: nd.histogram(x, [-1, 0, 2], None, True, x * x, **options),
}


@pytest.mark.parametrize("name", LAZY)
@pytest.mark.parametrize("masked", [False, True])
def test_under_dask(name, masked):
    x = np.round(rng().normal(size=(9, 6, 9)), 1)
    x[2, 3, 4] = NAN
    x = np.ma.masked_greater(x, 0.5) if masked else x
    lazy = da.from_array(x, ((2, 0, 7), 4, 3), asarray=False)
    for axis, keepdims in ((None, False), (0, True), (2, False), ((0, 1), True)):
        options = {"axis": axis, "keepdims": keepdims}
        results, expected = LAZY[name](lazy, **options), LAZY[name](x, **options)
        if not isinstance(results, tuple):
            results, expected = [results], [expected]
        assert isinstance(results[0], da.Array)
        for result, own in zip(results, expected, strict=True):
            got = da.asarray(result).compute()
            assert (result.shape, result.dtype) == (own.shape, own.dtype) == (got.shape, got.dtype)
            assert_array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(own))
            assert_allclose(np.ma.filled(got, 0), np.ma.filled(own, 0), 1e-14)


def test_dask_refuses_a_slice_that_fits_no_worker():
    x = da.zeros((10**7, 10**7), chunks=10**5)
    with pytest.raises(ValueError, match=r"one slice takes .* GiB, and a worker"):
        nd.median(x)
    assert nd.histogram(x, 3, (0, 1))[0].shape == (3,)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("stray", [0, 0.01, 0.3])
def test_elements_on_and_beside_edges_that_are_nearly_even(dtype, stray):
    rng = np.random.default_rng(0)
    edges = (np.linspace(-3.3, 70.7, 38) + rng.uniform(-stray, stray, 38)).astype(dtype)
    near = [np.nextafter(edges, edges + way) for way in (-1, 0, 1)]
    x = np.concatenate([*near, rng.uniform(-5, 72, 5000).astype(dtype)])
    for weights in (None, np.arange(len(x))):
        expected = np.histogram(x, edges, weights=weights)[0]
        np.testing.assert_array_equal(nd.histogram(x, edges, weights=weights)[0], expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("ends", [(-3, 7), (1e6, 1e6 + 100), (0, 1e-30)])
def test_elements_beside_even_edges(dtype, ends):
    rng = np.random.default_rng(0)
    edges = np.linspace(*ends, 38).astype(dtype)
    near = [np.nextafter(edges, edges.dtype.type(way)) for way in (-np.inf, np.inf)]
    x = rng.permutation(np.concatenate([edges, *near, rng.uniform(*ends, 5000).astype(dtype)]))
    assert np.array_equal(nd.histogram(x, edges)[0], np.histogram(x, edges)[0])
