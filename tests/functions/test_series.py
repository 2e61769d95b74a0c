"""What depends on order: against pandas, at the ends of each dtype's range, and with bad input."""

import datetime
import pickle
import tracemalloc

import dask.array as da
import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support.stock import BFLOAT16

import nd4numba as nd
import nd4numba.xarray

NAN, INF = np.nan, np.inf
LONG = 150_000  # it is cut into segments, and shared among threads


def series(shape, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < 0.2, NAN, rng.normal(size=shape))


def scattered(size, groups=7):
    return np.random.default_rng(1).integers(0, groups, size)


def drawdown(**keywords):
    return nd.reducer(
        (-INF, INF, 0.0),
        lambda a, v: (max(a[0], v), min(a[1], v), max(a[2], a[0] - v)),
        lambda a, b: (max(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2], a[0] - b[1])),
        lambda a: (a[2], a[0]),
        **keywords,
    )


BESIDE_PANDAS = {
    "ewm mean": (lambda x, **k: nd.ewm(x, "nanmean", span=9, **k), lambda s: s.ewm(span=9).mean()),
    "ewm std": (lambda x, **k: nd.ewm(x, "nanstd", com=4, **k), lambda s: s.ewm(com=4).std()),
    "ffill": (nd.ffill, lambda s: s.ffill()),
    "running mean": (lambda x, **k: nd.running(x, "nanmean", **k), lambda s: s.expanding().mean()),
    "cummax": (lambda x, **k: nd.cummax(x, skipna=True, **k), lambda s: s.expanding().max()),
    "interpolate": (nd.interpolate_na, lambda s: s.interpolate(limit_area="inside")),
    "rolling": (
        lambda x, **k: nd.rolling(x, 5, "nanmean", min_count=2, **k),
        lambda s: s.rolling(5, min_periods=2).mean(),
    ),
}


@pytest.mark.parametrize("name", BESIDE_PANDAS)
def test_a_long_series_agrees_with_pandas_on_any_number_of_threads(name):
    (ours, theirs), x, labels = BESIDE_PANDAS[name], series(LONG), scattered(LONG)
    whole, grouped = ours(x), ours(x, labels=labels)
    assert_allclose(whole, theirs(pd.Series(x)), 1e-9, 1e-13)
    assert_allclose(grouped, pd.Series(x).groupby(labels).transform(theirs), 1e-9, 1e-13)
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        assert_array_equal(ours(x), whole)
        assert_array_equal(ours(x, labels=labels), grouped)
    finally:
        numba.set_num_threads(threads)


def test_ewm_by_time_agrees_with_pandas():
    x = series(500)
    times = np.datetime64("2020", "ms") + scattered(500, 4000).cumsum()
    expected = pd.Series(x).ewm(halflife="5s", times=times).mean()
    for halflife in ("5s", np.timedelta64(5 * 10**9, "ns"), datetime.timedelta(seconds=5)):
        assert_allclose(nd.ewm(x, "nanmean", halflife=halflife, times=times), expected, 1e-11)


@pytest.mark.parametrize("gap", [70, 2000, LONG])
def test_a_long_gap_loses_nothing(gap):
    """As the gap grows, the variance tends to half of the mean square step from 1 and 3 to 8."""
    x = np.array([1, 3, *[NAN] * gap, 8])
    assert nd.ewm(x, "nanvar", alpha=0.5)[-1] == pytest.approx((49 + 2 * 25) / 3 / 2, 1e-14)
    assert nd.ewm(x, "nanmean", alpha=0.5)[-2:] == pytest.approx([7 / 3, 8], 1e-14)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_ewm_neither_overflows_nor_underflows(scale):
    x = series(300)
    expected = pd.Series(x).ewm(alpha=0.1).std() * scale
    assert_allclose(nd.ewm(x * scale, "nanstd", alpha=0.1), expected, 1e-12)
    assert not nd.ewm(np.full(LONG, scale), "nanstd", alpha=0.1)[1:].any()


def test_a_group_is_untouched_by_the_others_and_never_wraps():
    sums = nd.running([1, INF, 2, 3], "sum", labels=[0, 0, 0, 1])
    assert sums.tolist() == [1, INF, INF, 3]
    assert nd.cumsum([1e20, 1, 2], labels=[0, 1, 1]).tolist() == [1e20, 1, 3]
    assert nd.running(np.int32([2e9, 2e9]), "sum", labels=[0, 0]).tolist() == [2e9, 4e9]


@pytest.mark.parametrize("op", ["first", "last"])
def test_an_empty_group_leaves_integers_exact(op):
    result = nd.group_reduce([2**53 + 1, 2**53 + 1, 4], [0, 0, 2], op, fill=-1)
    assert result.tolist() == [2**53 + 1, -1, 4]
    with pytest.raises(ValueError, match="fill="):
        nd.group_reduce([1, 2], [0, 2], op)


def test_dates_and_integers_are_interpolated_exactly():
    start = np.datetime64(17 * 10**17, "ns")
    assert nd.interpolate_na(np.array([start + 1, "NaT", start + 5], "M8[ns]"))[1] == start + 3
    ends = np.ma.MaskedArray([-(2**63) + 1, 0, 0, 2**63 - 2], [0, 1, 1, 0])
    third = (2**64 - 3) // 3
    assert nd.interpolate_na(ends).tolist()[1:3] == [-(2**63) + 1 + third, 2**63 - 2 - third]
    assert nd.interpolate_na([-1.7e308, NAN, 1.7e308])[1] == 0


def test_max_gap_is_the_time_between_the_two_neighbours():
    x, times = series(200), np.datetime64("2020", "s") + (1 + scattered(200)).cumsum()
    gap, seen = np.timedelta64(8, "s"), pd.Series(times).where(x == x)
    line = pd.Series(x, times).interpolate("time").to_numpy()
    expected = np.where(seen.bfill() - seen.ffill() <= gap, line, NAN)
    assert 0 < np.isnan(expected).sum() < np.isnan(x).sum()
    assert_allclose(nd.interpolate_na(x, times=times, max_gap=gap), expected, 1e-9)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "c8", ">f4"], ids=str)
def test_fills_keep_the_dtype(dtype):
    x = np.array([NAN, 1, NAN, 4, NAN]).astype(dtype)
    for fill, expected in (nd.ffill, [NAN, 1, 1, 4, 4]), (nd.interpolate_na, [NAN, 1, 2.5, 4, NAN]):
        assert fill(x).dtype == x.dtype.newbyteorder("=")
        assert_array_equal(fill(x).real.astype("f8"), expected)
        assert_array_equal(fill(x, labels=[2] * 5).real.astype("f8"), expected)


def test_a_user_s_order_is_found_and_kept():
    fall, walk = drawdown(), np.random.default_rng(0).normal(size=LONG).cumsum()
    falls = np.maximum.accumulate(walk) - walk
    assert fall(np.arange(100.0)) == (0, 99)
    assert fall(walk) == fall(np.asfortranarray(walk.reshape(300, -1))) == (falls.max(), walk.max())
    assert_array_equal(nd.running(walk, fall)[0], np.maximum.accumulate(falls))
    assert pickle.loads(pickle.dumps(fall))(walk[::-1])[0] == fall(-walk)[0]
    assert da.compute(*fall(da.from_array(walk, 40_000))) == fall(walk)
    stream = nd.Accumulator(fall)
    for batch in np.array_split(walk, 3):
        stream.update(batch)
    assert stream.result() == fall(walk)


def test_runs_go_on_across_batches_and_inside_njit():
    x = np.random.default_rng(0).random((400, 3)) < 0.8
    lengths = [[len(run) for run in column.tobytes().split(b"\0")] for column in x.T]
    stream = nd.Accumulator(["longest_run", "count_runs", "last"], min_length=3)
    for batch in np.array_split(x, 9):
        stream = pickle.loads(pickle.dumps(stream.update(batch)))
    longest, runs, last = stream.result().values()
    assert longest.tolist() == list(map(max, lengths))
    assert runs.tolist() == [sum(n >= 3 for n in column) for column in lengths]
    assert_array_equal(last, x[-1])
    inside = numba.njit(
        lambda x, n: (nd.count_runs(x, 0, min_length=n), nd.first(x[:0], fill=True))
    )
    assert_array_equal(inside(x, 3)[0], runs)
    assert inside(x, 3)[1] is True


def test_xarray_s_spells():
    is_dry = (
        xr.DataArray(
            [[1, 0, 1, 1, 1, 0]], {"place": [7], "time": xr.date_range("2001-12-29", periods=6)}
        )
        > 0
    )
    assert is_dry.nd.resample(time="YS").longest_run().values.tolist() == [[1, 2]]
    windows = is_dry.nd.rolling(place=1, time=4, min_periods=1)
    assert windows.longest_run().values.tolist() == [[1, 1, 1, 2, 3, 3]]


def test_labels_as_users_hold_them():
    x, sector = np.arange(6.0).reshape(2, 3), np.array([[0, 0, 1], [1, 0, 1]])
    assert nd.group_reduce(x, sector, "sum", 1).tolist() == [[1, 2], [4, 8]]
    assert nd.cumsum(x, 1, labels=sector == 1).tolist() == [[0, 1, 2], [3, 4, 8]]
    names = pd.Categorical(["b", None, "b"], ["a", "b", "c"])
    assert nd.group_reduce(x[1], names, "sum").tolist() == [0, 8, 0]
    assert_array_equal(nd.cumsum(x[1], labels=pd.Series(names)), [3, NAN, 8])
    assert nd.cumsum(x[1], labels=[10**15, 3, 10**15]).tolist() == [3, 4, 8]
    lazy = nd.cumsum(da.from_array(x[1], 2), labels=da.from_array(sector[1], 2))
    assert lazy.compute().tolist() == [3, 4, 8]


@pytest.mark.parametrize("op", ["sum", "median", "argmax"])
def test_a_group_s_min_count(op):
    x, labels = series(60), scattered(60, 20)
    groups = pd.Series(x).groupby(pd.Categorical(labels, range(20)), observed=False)
    full = nd.group_reduce(x, labels, f"nan{op}", fill=-9)
    expected = np.where(groups.count() >= 3, full, -9)
    assert 3 < (expected == -9).sum() < 17
    assert_array_equal(nd.group_reduce(x, labels, f"nan{op}", min_count=3, fill=-9), expected)


@pytest.mark.parametrize("name", list(BESIDE_PANDAS)[:5])
@pytest.mark.parametrize("shape", [(2_000_000,), (3, 700_001), (70_001, 31)])
def test_in_place_with_no_copy(name, shape):
    (ours, _), x = BESIDE_PANDAS[name], series(shape)
    expected, work = ours(x, axis=-1), x.copy()
    ours(work, axis=-1, out=work)
    tracemalloc.start()
    assert ours(x, axis=-1, out=x) is x
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20
    assert_array_equal(x, expected)


@pytest.mark.parametrize("name", ["first", "longest_run", "cummax", *BESIDE_PANDAS])
def test_a_graph_says_that_it_has_no_node(name):
    function = BESIDE_PANDAS[name][0] if name in BESIDE_PANDAS else getattr(nd, name)
    with pytest.raises(NotImplementedError, match="no node in a graph"):
        function(nd.SameDiff().var("x", np.ones(3)))


X = np.arange(4.0)
DAYS = np.array(["2020-01-01", "2020-01-03", "2020-01-02", "2020-01-04"], "M8[D]")
REFUSED = {
    "alpha and span each give the decay": lambda: nd.ewm(X, "mean", alpha=0.5, span=3),
    "it needs a decay": lambda: nd.ewm(X, "mean"),
    "alpha must be above 0 and at most 1, not 1.5": lambda: nd.ewm(X, "mean", alpha=1.5),
    "alpha must be above 0 and at most 1, not 0": lambda: nd.ewm(X, "mean", alpha=0),
    "span must be 1 or more": lambda: nd.ewm(X, "mean", span=NAN),
    "op must be one of": lambda: nd.ewm(X, "max", alpha=0.5),
    "times needs halflife": lambda: nd.ewm(X, "mean", span=3, times=X),
    "times falls, to 2020-01-02, at position 2": lambda: nd.interpolate_na(X, times=DAYS),
    "falls within a group, to 0, at position 3": lambda: nd.ewm(
        X, "mean", halflife=1, times=[1, 0, 2, 0], labels=[0, 1, 0, 0]
    ),
    "times is nan at position 1": lambda: nd.interpolate_na(X, times=[0, NAN, 2, 3]),
    "must be a duration": lambda: nd.ewm(X, "mean", halflife=2, times=np.sort(DAYS)),
    "is a duration, so it needs times": lambda: nd.interpolate_na(X, max_gap="1D"),
    "limit must be": lambda: nd.ffill(X, limit=-1),
    "min_length must be": lambda: nd.count_runs(X, min_length=0),
    "no run as long as min_length": lambda: nd.first_run(X, min_length=4),
    "an element is in no group": lambda: nd.running([1, 2], "sum", labels=[0, -1]),
    "int64 has no NaN for them": lambda: nd.running([1, 2], "max", min_count=2),
    "labels must be integers": lambda: nd.ffill(X, labels=list("abab")),
    "a data frame needs an axis": lambda: nd.ffill(pd.DataFrame({"a": X})),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_named(message):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSED[message]()
