"""The ways that order statistics take for wide windows, many quantiles and many labels."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import nd4numba as nd
from nd4numba.kernels.plans import order_groups, order_job, order_plan
from nd4numba.kernels.runtime import memo

STEPS = np.arange(6000.0)
WEIGHTED = {"method": "inverted_cdf"}


@pytest.fixture
def little_room(monkeypatch):
    """So that small arrays are huge, and need several pools and batches."""
    monkeypatch.setattr(order_plan, "promised_bytes", lambda size: 20_000)
    monkeypatch.setattr(order_groups, "_LEAST_ROOM", 0)
    monkeypatch.setattr(order_groups, "_WORTH_DEALING", 100)
    monkeypatch.setattr(order_groups, "_DEALT_AT_ONCE", 256)
    memo.entries.clear()
    yield
    memo.entries.clear()


@pytest.fixture(params=["gathered", "huge"])
def zeros_after(request):
    """Pads a slice with elements of weight 0."""
    if request.param == "huge":
        request.getfixturevalue("little_room")
    return lambda x: np.append(x, np.zeros(3000 * (request.param == "huge"), np.asarray(x).dtype))


@pytest.mark.parametrize(
    "x", [(-1) ** STEPS * STEPS, np.random.default_rng(0).normal(size=6000), STEPS * STEPS % 11]
)
@pytest.mark.parametrize("window", [700, 1501])
@pytest.mark.parametrize("is_aside", [False, True])
def test_wide_windows_whose_ranks_jump(x, window, is_aside, monkeypatch):
    monkeypatch.setattr(order_job, "_MOST_SORTED", 0 if is_aside else 1 << 20)
    memo.entries.clear()
    windows = sliding_window_view(x, window)
    median = np.median(windows, 1)
    assert_array_equal(nd.rolling(x, window, "median")[window - 1 :], median)
    got = nd.rolling(x, window, "median_abs_deviation")[window - 1 :]
    assert_allclose(got, np.median(abs(windows - median[:, None]), 1), 1e-14)
    memo.entries.clear()


@pytest.mark.parametrize("count", [30, 5000])
@pytest.mark.parametrize("kind", ["normal", "ties", "crowded"])
def test_many_quantiles_of_a_huge_slice(little_room, count, kind):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=40_000), rng.integers(0, 4, 40_000).astype(float)
    x = {"normal": x, "ties": x.round(2), "crowded": np.where(x < 2, 1 + x * 1e-9, x * 1e9)}[kind]
    q = np.append(rng.random(count), [1, 0])
    assert_allclose(nd.quantile(x, q), np.quantile(x, q), 1e-15)
    expected = np.quantile(x[weights > 0], q, weights=weights[weights > 0], **WEIGHTED)
    assert_array_equal(nd.quantile(x, q, weights=weights, **WEIGHTED), expected)
    x[7] = np.nan
    assert np.isnan(nd.quantile(x, q)).all()
    assert_array_equal(nd.nanquantile(x, q, method="lower"), np.nanquantile(x, q, method="lower"))


@pytest.mark.parametrize(
    "weights, expected",
    [
        ([1, 1, 1e-17], [1, 1, 3]),
        ([2**60, 1, 0], [1, 1, 2]),
        ([1e-320, 1e308, 1e308], [1, 2, 3]),
        ([1e308, 1e308, 1e308], [1, 2, 3]),
    ],
)
def test_weights_of_any_size(zeros_after, weights, expected):
    x, weights = zeros_after([1.0, 2, 3]), zeros_after(weights)
    assert_array_equal(nd.quantile(x, [0, 0.4, 1], weights=weights, **WEIGHTED), expected)


@pytest.mark.parametrize("dtype", ["f8", "i8"])
def test_a_nan_weight_is_skipped_with_its_element(zeros_after, dtype):
    x, weights = zeros_after(np.array([9, 1, 2], dtype)), zeros_after([np.nan, 1, 1])
    assert nd.nanquantile(x, 1, weights=weights, **WEIGHTED) == 2
    with pytest.raises(ValueError, match="finite"):
        nd.quantile(x, 1, weights=weights, **WEIGHTED)
    if dtype == "f8":
        assert np.isnan(nd.nanquantile(x, 1, weights=weights * np.nan, **WEIGHTED))
        return
    with pytest.raises(ValueError, match="no element"):
        nd.nanquantile(x, 1, weights=weights * np.nan, **WEIGHTED)


LABELS = {
    "two": lambda rng, n: np.arange(n) % 2,
    "random": lambda rng, n: rng.integers(-1, 30, n).astype(">i2"),
    "lopsided": lambda rng, n: np.minimum(rng.geometric(0.6, n), 9).astype("u1"),
    "more than elements": lambda rng, n: rng.integers(0, 2 * n, n),
    "long runs": lambda rng, n: np.repeat([3, 0, -1, 1], np.array([1, 12, 1, 6]) * n // 20),
    "long runs that recur": lambda rng, n: np.arange(n) // 500 % 4,
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize(
    "shape, axes, order",
    [
        ((8000,), (0,), "C"),
        ((8000, 3), (0,), "C"),
        ((80, 2, 100), (0, 2), "C"),
        ((80, 100), (0, 1), "F"),
    ],
)
def test_groups_that_are_dealt_or_huge(little_room, kind, shape, axes, order):
    rng = np.random.default_rng(0)
    x = np.asarray(rng.normal(size=shape), order=order)
    labels, where = LABELS[kind](rng, 8000), rng.random(shape) < 0.9
    given = labels.reshape([shape[axis] for axis in axes])
    got = nd.group_reduce(x, given, "quantile", axes, q=[0.5, 1], where=where)
    rows = np.moveaxis(np.where(where, x, np.nan), axes, range(len(axes))).reshape(8000, -1)
    got = np.moveaxis(got, 1 + axes[0], 0).reshape(labels.max() + 1, 2, -1)
    for group in range(min(len(got), 40)):
        for column, elements in enumerate(rows[labels == group].T):
            counted = elements[elements == elements]
            expected = np.quantile(counted, [0.5, 1]) if len(counted) else np.nan
            assert_allclose(got[group, :, column], expected, 1e-15)


def test_dealt_groups_keep_their_weights_and_masks(little_room):
    rng = np.random.default_rng(0)
    x, weights = np.ma.masked_greater(rng.normal(size=(900, 2)), 1), rng.integers(1, 5, 900) * 1.0
    labels = rng.integers(0, 9, 900)
    got = nd.group_reduce(x, labels, "quantile", 0, q=0.3, weights=weights, **WEIGHTED)
    for group, column in np.ndindex(9, 2):
        chosen = (labels == group) & ~x.mask[:, column]
        expected = np.quantile(x.data[chosen, column], 0.3, weights=weights[chosen], **WEIGHTED)
        assert got[group, column] == expected


@pytest.mark.parametrize("groups", [2, 7, 1000])
def test_scattered_groups_take_less_memory_than_the_input(groups):
    x, labels = np.arange(4e6), np.arange(4_000_000) % groups
    nd.group_reduce(x, labels, "median")
    tracemalloc.start()
    got = nd.group_reduce(x, labels, "median")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes and got[1] == np.median(x[1::groups])


@pytest.mark.parametrize("dtype, size", [("f8", 1.5e308), ("f4", 3e38), ("f2", 6e4)])
def test_a_histogram_as_wide_as_its_dtype(dtype, size):
    x = np.array([-size, 1, size], dtype)
    for span in (None, (x[0], x[2])):
        counts, edges = nd.histogram(x, 2, span)
        assert counts.tolist() == [1, 2] and edges.tolist() == [x[0], 0, x[2]]
    assert nd.histogram(x, "scott")[0].sum() == 3
    assert_allclose(nd.histogram(x, 1, density=True)[0], 0.5 / float(x[2]), 1e-14)


def test_a_density_neither_overflows_nor_wraps():
    for weight in (1e308, 2**62):
        got, _ = nd.histogram([0, 1, 2], [0, 1, 2, 4], density=True, weights=[weight] * 3)
        assert_allclose(got, [1 / 3, 1 / 3, 1 / 6])
    assert nd.histogram([2**60], np.array([2**60, 2**60 + 2]), density=True)[0] == 0.5
    years = np.array(["1700", "2200"], "M8[ns]")
    days = np.diff(years.astype("M8[D]")).astype(float)
    assert_allclose(nd.histogram(years, years, density=True)[0], 1 / (days * 86400e9))
