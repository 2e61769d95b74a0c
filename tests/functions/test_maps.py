"""Each element against its slice: where other libraries go wrong, memory, errors and gradients."""

import tracemalloc
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special, stats
from support.stock import assert_close
from support.ways import in_segments

import nd4numba as nd

MAPS = ["demean", "zscore", "detrend", "softmax", "log_softmax", "rank"]


def at_every_size(function, x, **keywords):
    """The results for one series, as it is and in each lane and each row of larger arrays."""
    x = np.asarray(x)
    yield function(x, **keywords)
    yield function(np.tile(x, (40, 1)), 1, **keywords)[-1]
    yield function(np.tile(x, (40, 1)).T.copy(), 0, **keywords)[:, -1]
    yield function(np.tile(x, 3), labels=np.arange(3).repeat(len(x)), **keywords)[-len(x) :]
    yield function(da.from_array(x, 2), **keywords).compute(scheduler="sync")


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([0, -(2**63), -(2**63) + 1, 5], [3, 1, 2, 4]),
        ([2**63 - 1, 2**63 - 2, -(2**63), 2**63 - 1], [3.5, 2, 1, 3.5]),
        (np.uint64([2**64 - 1, 0, 2**64 - 2]), [3, 1, 2]),
        (np.array([2**62 + 1, "NaT", 2**62, 0], "M8[ns]"), [3, nan, 2, 1]),
        ([0.0, -0.0, inf, nan, -inf, 5e-324], [2.5, 2.5, 5, nan, 1, 4]),
    ],
)
def test_ranks_compare_exactly(x, expected):
    for got in at_every_size(nd.rank, x):
        assert_array_equal(got, expected)
    assert_array_equal(nd.running(np.asarray(x), "nanrank")[-1], expected[-1])


def test_skipna_reaches_a_rank_in_a_window():
    assert nd.rolling([1, np.nan, 2], 3, "rank", min_count=1, skipna=True)[-1] == 2


def test_a_huge_slice_of_many_groups_is_untied_more_than_once():
    """Its labels and positions leave too few bits for two rounds to cover a key."""
    rng, count = np.random.default_rng(0), 2**21 + 9
    x = rng.choice([-(2**63), 0, 2**20, 2**41, 2**63 - 4], count) + rng.integers(0, 4, count)
    labels = rng.integers(0, 2**19 - 1, count) * (rng.random(count) < 0.9)
    labels[-1] = 2**19
    expected = pd.Series(x).groupby(labels).rank("dense", pct=True)
    assert_array_equal(nd.rank(x, labels=labels, method="dense", pct=True), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("x", "shares"),
    [
        ([2, inf, -inf], [0, 1, 0]),
        ([inf, 7, inf, -inf], [0.5, 0, 0.5, 0]),
        ([3e38, -3e38, 3e38], [0.5, 0, 0.5]),
        ([-inf, -inf, -1e30], [0, 0, 1]),
        ([-inf, -inf, -inf], [nan] * 3),
        ([1, nan, inf], [nan] * 3),
    ],
)
def test_softmax_of_infinities(x, shares, dtype):
    for got in at_every_size(nd.softmax, np.array(x, dtype)):
        assert_array_equal(got, shares)
    assert_allclose(np.exp(nd.log_softmax(np.array(x, dtype))), shares)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_tiny_probabilities_and_their_complements_are_kept(dtype):
    for got in at_every_size(nd.log_softmax, np.array([50, 0], dtype)):
        assert_close(got, [-1.9287498479639178e-22, -50], 2)
    reach = -np.log(np.finfo(dtype).smallest_subnormal) + 3
    x = np.stack([np.full(999, 0.3), -np.linspace(0.1, reach, 999)]).astype(dtype)
    terms = np.exp(x.astype("g") - x[0])
    assert_close(nd.softmax(x, 0), terms / terms.sum(0), 3)


@pytest.mark.parametrize("value", [0.1, np.float32(0.1), 1e300, 5e-324, 0.0])
def test_constants_have_no_score_and_no_anomaly(value):
    x = np.full(1000, value)
    assert all(np.isnan(got).all() for got in at_every_size(nd.zscore, x))
    assert not any(got.any() for got in at_every_size(nd.demean, x))
    assert not nd.detrend(x).any()


@pytest.mark.parametrize("weights", [None, np.ones(3)])
def test_scores_at_the_ends_of_the_range(weights):
    expected = np.array([-1, -1, 2]) / np.sqrt(2)
    for x in ([-1.7e308, -1.7e308, 1.7e308], [1e-300, 1e-300, 4e-300], [1e15, 1e15, 1e15 + 1]):
        assert_close(nd.zscore(x, weights=weights), expected)
    assert_close(nd.demean([1.7e308, 1.7e308, 1.4e308], weights=weights), [1e307, 1e307, -2e307], 8)


def test_an_offset_cancels_before_rounding():
    x = 2**62 + np.array([0, 1, 5])
    assert nd.demean(x).tolist() == [-2, -1, 3]
    assert_close(nd.demean(2.0**52 + np.array([0, 1, 1])), [Fraction(n, 3) for n in (-2, 1, 1)])
    times = np.datetime64("2026", "ns") + np.array([0, 1, 3])
    assert_close(nd.detrend(1e15 + np.array([0, 2, 6]), times=times), [0, 0, 0], scale=6)


def test_they_agree_with_their_peers():
    rng = np.random.default_rng(0)
    x, sectors = rng.normal(size=(300, 200)), rng.integers(0, 7, 200)
    assert_allclose(nd.detrend(x, 0), signal.detrend(x, 0), atol=1e-13)
    assert_allclose(nd.zscore(x, 1, ddof=1), stats.zscore(x, 1, 1), atol=1e-13)
    assert_allclose(nd.softmax(x), special.softmax(x), 1e-13)
    assert_array_equal(nd.mode(x.round(1), 0), stats.mode(x.round(1)).mode)
    frame = pd.DataFrame(np.where(x > 1, nan, x.round(1)))
    assert_array_equal(nd.nunique(frame, 0), frame.nunique(dropna=False))
    assert_array_equal(
        nd.rolling(frame, 30, "nannunique", 0, min_count=0)[40:],
        frame.rolling(30, 0).nunique()[40:],
    )
    for ours, theirs in (("ordinal", "first"), ("dense", "dense")):
        got = nd.rank(
            frame, 1, method=ours, pct=True, descending=True, labels=pd.Categorical(sectors)
        )
        assert_array_equal(got.T, frame.T.groupby(sectors).rank(theirs, False, pct=True))


@pytest.mark.parametrize("name", MAPS)
def test_slices_of_one_element_or_none(name):
    function = getattr(nd, name)
    alone = {"zscore": nan, "softmax": 1, "rank": 1}.get(name, 0)
    assert_array_equal(function(np.full((20, 1), 3.0), 1), np.full((20, 1), alone))
    assert function(np.ones((0, 3)), 0).shape == function(np.ones((0, 3)), 1).shape == (0, 3)
    assert function([], labels=[]).shape == (0,)
    if name != "detrend":
        assert_array_equal(function(3.0), alone)
        assert_array_equal(function([3.0, 4], ()), [alone] * 2)


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("shape", [(1500, 1000), (30, 50_000), (750_000, 2)])
def test_in_place_there_is_no_temporary(name, shape):
    function, x = getattr(nd, name), np.random.default_rng(0).normal(size=shape)
    for axis in (0, 1)[name == "rank" and shape[0] > 2000 :]:  # a huge slice has its keys held
        expected, out = function(x, axis), x.copy()
        function(out, axis, out=out)
        out[...] = x
        tracemalloc.start()
        assert function(out, axis, out=out) is out
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.nbytes * 0.6
        assert_allclose(out, expected, 1e-13, 1e-14)


@pytest.mark.parametrize("name", MAPS)
def test_out_may_overlap_or_be_narrow_and_a_bad_one_is_left_alone(name):
    function, memory = getattr(nd, name), np.random.default_rng(0).normal(size=101)
    expected = function(memory[:-1])
    assert_close(function(memory[:-1], out=np.empty(200, ">f4")[::-2]), expected, 1)
    assert_allclose(function(memory[:-1], out=memory[1:]), expected)
    for out, keywords in (
        (np.full(3, 7), {}),
        (np.full(4, 7.0), {}),
        (np.full(3, 7.0), {"labels": [0, 1]}),
    ):
        with pytest.raises((TypeError, ValueError), match=r"out has|labels have shape"):
            function([1.0, 2, 3], out=out, **keywords)
        assert (out == 7).all()


def test_the_thread_count_changes_no_bit():
    from nd4numba.kernels.runtime import threads

    x, labels = np.random.default_rng(0).normal(size=(700, 900)), np.arange(900) % 5
    for keywords in ({}, {"axis": 0}, {"axis": 1}, {"axis": 1, "labels": labels}):
        alone = threads.alone(lambda keywords=keywords: nd.demean(x, **keywords))
        assert nd.demean(x, **keywords).tobytes() == alone.tobytes()


def test_dask_keeps_the_chunks_of_a_map():
    x = da.from_array(np.arange(400.0).reshape(100, 4) ** 0.5, (3, 2))
    with in_segments(False):
        anomalies = nd.demean(x, 0, labels=np.arange(100) % 12)
    assert anomalies.chunks == nd.detrend(x, 0).chunks == x.chunks
    expected = nd.demean(x.compute(), 0, labels=np.arange(100) % 12)
    assert_allclose(anomalies.compute(scheduler="sync"), expected, atol=1e-14)
    lazily = nd.demean(x, 0, labels=da.arange(100, chunks=7) % 12)
    assert_allclose(lazily.compute(scheduler="sync"), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nd.rank([1], method="first"), ValueError, "not one of average.*is 'ordinal'"),
        (lambda: nd.rolling([1], 1, "rank", method="low"), ValueError, "method='low' is not one"),
        (lambda: nd.group_reduce([1], [0], "rank"), ValueError, "call nd.rank itself"),
        (lambda: nd.rolling([1], 1, "zscore"), ValueError, "call nd.zscore itself"),
        (lambda: nd.rank([1j]), TypeError, "complex numbers have no order"),
        (lambda: nd.softmax(np.ones(2, "m8[s]")), TypeError, r"timedelta64\[s\] is not supported"),
        (lambda: nd.zscore([1, 2], weights=[1, -1]), ValueError, "some weights are negative"),
        (lambda: nd.detrend(pd.DataFrame([[1.0]])), ValueError, "a data frame needs an axis"),
        (lambda: nd.detrend([1, 2], times=[1, 0]), ValueError, "times falls"),
        (lambda: nd.detrend([1, 2], times=[1]), ValueError, "there are 1 times"),
        (lambda: nd.grad(lambda x: nd.zscore(x)[0])([1.0, 2]), NotImplementedError, "no gradient"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_gradients(name):
    rng, function = np.random.default_rng(0), getattr(nd, name)
    x, g = rng.normal(size=(2, 3, 5)) * 4
    x[0, 1], counts = nan, np.arange(5) != 3
    valid = counts & (x == x)
    shares, g = special.softmax(np.where(valid, x, -inf), 1), g * valid
    inner = g * shares if name == "softmax" else g

    def loss(x):
        return nd.sum(np.where(valid, function(x, 1, where=counts, skipna=True), 0) * g)

    value, gradient = nd.value_and_grad(loss)(x)
    assert value == pytest.approx(loss(x), 1e-13)
    assert_allclose(gradient, inner - shares * inner.sum(1, keepdims=True), 1e-12, 1e-15)
    graph = nd.SameDiff()
    for hard in ([2, inf, -inf], [50.0, 0], np.float32([1, 2])):
        assert_close(function(graph.var(graph.fresh("x"), np.array(hard))).eval(), function(hard))
