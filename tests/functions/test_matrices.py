"""``cov`` and ``corrcoef``, held to each pair's own sums in long doubles."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from support.stock import assert_close, relaid, values
from support.ways import by_way

import nd4numba as nd
from nd4numba.kernels.plans import matrices

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def pair_by_pair(x, counts, ddof, min_count):
    """The covariances, the correlations, and the sizes that the errors of the first go by."""
    x, results = x.astype("g"), np.full((3, len(x), len(x)), nan, "g")
    for row, own in enumerate(x):
        both = counts & counts[row]
        n, first = both.sum(1), both.argmax(1)[:, None] if both.size else both[:, :1].astype(int)
        a, b = (
            np.where(both, v - np.take_along_axis(v, first, 1), 0)
            for v in np.broadcast_arrays(own, x)
        )
        a, b = (np.where(both, v - (v.sum(1) / n)[:, None], 0) for v in (a, b))
        xy, size = (a * b).sum(1), np.sqrt((a * a).sum(1) * (b * b).sum(1))
        freedom = np.where(n > ddof, n - ddof, nan)
        results[:, row] = np.where(
            n >= max(min_count, 1), [xy / freedom, xy / size, size / freedom], nan
        )
    return results


def check(x, counts, given, ddof=1, min_count=1, **keywords):
    covariances, correlations, sizes = pair_by_pair(x, counts, ddof, min_count)
    keywords["min_count"] = min_count
    cov, corrcoef = nd.cov(*given, ddof=ddof, **keywords), nd.corrcoef(*given, **keywords)
    for got, expected, scale in ((cov, covariances, sizes), (corrcoef, correlations, 1)):
        got = np.atleast_2d(got.compute(scheduler="sync") if hasattr(got, "dask") else got)
        assert got.dtype == "f8" and got.tobytes() == got.T.tobytes()
        assert_close(got, expected, 16, scale)
    assert not (abs(got) > 1).any() and not (np.diag(got) < 1).any()


@pytest.mark.parametrize(
    ("dtype", "gaps"), [("f8", ""), ("f4", ""), ("f8", "nan"), ("f8", "mask"), ("i8", "mask")] * 2
)
@given(seed=st.integers(0, 2**32))
def test_any_layout(dtype, gaps, seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 5, 17, 50, 110]), rng.choice([0, 1, 2, 7, 33, 130, 700])
    x, counts, keywords = values(rng, shape, dtype), np.ones(shape, bool), {}
    x += rng.choice([0, 0, 2**55 if dtype == "i8" else 10**6], (len(x), 1)).astype(dtype)
    if gaps:
        counts = rng.random(shape) > rng.choice([0, 0.02, 0.5, 0.9], (len(x), 1))
    data = np.where(counts, x, nan) if gaps == "nan" else x
    keywords = {"skipna": gaps == "nan", "rowvar": rng.random() < 0.5}
    is_lazy, cut = (
        rng.random() < 0.25,
        rng.integers(1, len(x)) if len(x) > 1 and rng.random() < 0.4 else 0,
    )

    def given(rows):
        part, mask = (
            relaid(rng, a[rows] if keywords["rowvar"] else a[rows].T) for a in (data, ~counts)
        )
        part = np.ma.MaskedArray(part, mask) if gaps == "mask" else part
        return da.from_array(part, 40, asarray=False) if is_lazy else part

    parts = [given(slice(cut)), given(slice(cut, None))] if cut else [given(slice(None))]
    with by_way(rng.choice(["as planned", "rows"])), pytest.MonkeyPatch.context() as patch:
        if rng.random() < 0.5:
            patch.setattr(matrices, "_MOST_SERIES", dict.fromkeys(matrices._MOST_SERIES, 48))
            patch.setattr("nd4numba.dask.joined._MOST_SERIES", 20)
        check(x, counts, parts, rng.integers(3), rng.choice([0, 1, 1, 5]), **keywords)


def among_others(*series):
    """Enough more of them that the matrix is not made pair by pair."""
    x = np.array(series, "f8")
    return np.vstack([x, np.random.default_rng(0).normal(size=(4, x.shape[1]))])


@pytest.mark.parametrize(
    "series",
    [
        [[0, 10, 5, 5, nan, nan], [0, 10, nan, nan, 5, 5]],
        [[1e9, 1e9 + 1, 1e9 + 3, 0, 0, 0], [1, 2, 5, nan, nan, nan]],
        [[1e20, -1e20, 1, 2, 4, 3], [nan, nan, 1, 2, 5, 7]],
        [[1, -1, 1e-200, 2e-200, 4e-200, 0], [nan, nan, 1, 2, 5, 7]],
        [[0.1, 0.1, 0.1, 7, 8, 9], [1, 2, 5, nan, nan, nan], [0.1] * 6, [0] * 6, [nan] * 6],
        [[inf, 1, 2, 4, 3, 0], [nan, 1, 2, 5, 7, 3]],
        [[1e150, 3e150, 0, 1, 2, nan], [1e-170, 3e-170, 0, 0, 2e-170, 1e-170]],
        [[1e150, 3e150, 0, 1, 2, 3], [1e-170, 3e-170, 0, 0, 2e-170, 1e-170], [1e300] * 6],
    ],
)
def test_each_pair_is_centred_on_what_it_shares(series):
    for x in (np.array(series, "f8"), among_others(*series)):
        check(x, x == x, [x], skipna=True)
        check(x, np.ones(x.shape, bool), [x])


def test_long_series_keep_their_accuracy():
    signs = np.random.default_rng(0).choice([-0.1, 0.1], (5, 200_000))
    x = np.vstack([signs, signs[:1]])
    check(x, x == x, [x])
    assert nd.corrcoef(x)[0, -1] == 1


def test_they_agree_with_their_peers():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 6)), rng.normal(size=40)
    for arguments in (
        (x,),
        (y,),
        (y, y[::-1]),
        (x, y, False),
        (x.T, y, True, True),
        (x, None, 0, 1, 3),
    ):
        assert_allclose(nd.cov(*arguments), np.cov(*arguments), atol=1e-14, strict=True)
        assert_allclose(
            nd.corrcoef(*arguments[:3]), np.corrcoef(*arguments[:3]), atol=1e-14, strict=True
        )
    frame, keywords = pd.DataFrame(np.where(x > 0.5, nan, x)), {"rowvar": False, "skipna": True}
    assert_allclose(nd.corrcoef(frame, min_count=20, **keywords), frame.corr(min_periods=20))
    assert_allclose(nd.cov(frame, **keywords), frame.cov())
    assert nd.cov(np.ones((0, 3))).shape == (0, 0)
    with pytest.warns(UserWarning, match="the labels of y differ"):
        nd.corrcoef(frame, frame[0][::-1], rowvar=False)


def test_out():
    x = np.random.default_rng(0).normal(size=(20, 20))
    expected = nd.cov(x)
    for out in (np.empty((20, 20), order="F"), np.empty((20, 40), ">f4")[::-1, ::2]):
        assert nd.cov(x, out=out) is out
        assert_array_equal(out, expected.astype(out.dtype))
    assert_array_equal(nd.cov(x, out=x), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nd.cov(np.broadcast_to(1.0, (10**8, 3))), MemoryError, "pass rowvar=False"),
        (lambda: nd.cov(np.ones((2, 2, 2))), ValueError, "must have 1 or 2 axes"),
        (lambda: nd.corrcoef([1, 2], [1, 2, 3]), ValueError, "differ in length, 2 and 3"),
        (lambda: nd.cov([1j, 2]), TypeError, "complex128 is not supported"),
        (lambda: nd.cov([1, 2], min_count=-1), ValueError, "min_count must be 0 or more"),
        (lambda: nd.cov(np.eye(2), out=np.ones((2, 2), int)), TypeError, "out has dtype int64"),
        (lambda: nd.aggregate([1], ["cov"]), ValueError, "call nd.cov itself"),
        (lambda: nd.grad(nd.cov)([1.0, 2]), NotImplementedError, "no gradient"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
