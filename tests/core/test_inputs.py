"""What is accepted, what is refused, and that a refusal touches nothing."""

import array

import numpy as np
import pandas as pd
import pytest
from numpy.exceptions import AxisError

import nd4numba as nd
from nd4numba import ops

X = np.arange(6.0).reshape(2, 3)
GAPS = np.array([[np.nan, 1, 2], [np.nan, 3, 4]])


@pytest.mark.parametrize(
    "value",
    [
        [1, 2, 3],
        range(4),
        6,
        np.float32(6),
        array.array("h", [1, 5]),
        bytearray([2, 4]),
        memoryview(np.array([2.0, 4.0])),
        pd.Series([1, 5]),
        pd.Series([1, 5], dtype="Int64"),
        pd.DataFrame({"a": [1.0, 2.0], "b": [3, 0]}),
        [[np.ma.masked_equal([6, 9], 9)], [[0, 0]]],
        np.ma.MaskedArray([2, 4]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_array_likes(value):
    assert nd.sum(value) == 6


def test_a_read_only_memory_map(tmp_path):
    X.astype(">f4").tofile(tmp_path / "data")
    got = nd.sum(np.memmap(tmp_path / "data", ">f4", "r", shape=(2, 3)), axis=0)
    assert (type(got), got.dtype, got.tolist()) == (np.ndarray, np.dtype("f4"), [3, 5, 7])


def test_masked_results():
    x = np.ma.masked_invalid(GAPS)
    assert nd.max(x, 0).tolist() == [None, 3, 4]
    assert nd.argmin(x, 0).tolist() == [None, 0, 0]
    assert nd.mean(x[:, 0]) is np.ma.masked
    assert nd.cumsum(x, 1).tolist() == [[None, 1, 3], [None, 3, 7]]
    assert nd.sum_product(x, np.ma.masked_equal(X, 1), 0).tolist() == [None, 12, 24]
    out = np.ma.masked_all(3)
    assert nd.sum(x, 0, out=out) is out
    assert out.tolist() == [None, 4, 6]


def test_an_output_may_overlap_the_input():
    x = np.arange(100_000.0)
    expected = np.cumsum(x[:-1])
    np.testing.assert_array_equal(nd.cumsum(x[:-1], out=x[1:]), expected)
    np.testing.assert_array_equal(nd.cumsum(x[1:], out=x[1:]), np.cumsum(expected))
    x = np.arange(100.0)
    np.testing.assert_array_equal(ops.ScalarAdd(x, 1, z=x[::-1]).exec(), np.arange(1.0, 101))


@pytest.mark.parametrize("dtype", ["U3", "O", np.longdouble, np.clongdouble, "f4,f4"])
def test_unsupported_dtypes(dtype):
    x = np.zeros(3, dtype)
    if x.dtype in (np.float64, np.complex128):
        pytest.skip("long double is float64 here")
    for name in ("var", "anynan", "cumsum", "scalar_eps"):
        with pytest.raises(
            TypeError, match=rf"{name}: dtype .* is not supported.*; (pass|convert)"
        ):
            getattr(nd, name)(x)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda out: nd.var(X, 2, out=out), AxisError, "var: axis 2"),
        (lambda out: nd.var(X, (0, -2), out=out), ValueError, "var: duplicate"),
        (lambda out: nd.var(X, 0.0, out=out), TypeError, "var: an axis"),
        (
            lambda out: nd.var(X, 1, out=out),
            ValueError,
            r"var: out has shape \(3,\), expected \(2,\)",
        ),
        (lambda out: nd.var(X, 0, out=out, keepdims=True), ValueError, "keepdims=True"),
        (lambda out: nd.var(X, 0, out=out, ddof="1"), TypeError, "var: ddof"),
        (
            lambda out: nd.var(X, 0, out=out, weights=[1, -1]),
            ValueError,
            "var: some weights are negative",
        ),
        (
            lambda out: nd.mean(X, 0, out=out, weights=[1, 2, 3]),
            ValueError,
            "mean: weights of shape",
        ),
        (lambda out: nd.sum(X, 0, out=out, dtype="i8"), TypeError, "sum: cannot reduce float64"),
        (lambda out: nd.sum(X, 0, out=out, dtype="c8"), TypeError, "sum: out has dtype float64"),
        (lambda out: nd.sum(X, 0, out=out.view("i8")), TypeError, "sum: out has dtype int64"),
        (lambda out: nd.sum(X, 0, out=[0, 0, 0]), TypeError, "sum: out must be a NumPy array"),
        (
            lambda out: nd.sum(X, 0, out=np.broadcast_to(out, 3)),
            ValueError,
            "sum: out is read-only",
        ),
        (lambda out: nd.sum(X, 0, out=out, where=X), TypeError, "sum: where has dtype"),
        (
            lambda out: nd.sum(X, 0, out=out, where=np.ones((4, 2, 3), bool)),
            ValueError,
            "sum: where of shape",
        ),
        (lambda out: nd.sum([[1], [1, 2]], out=out), ValueError, "sum: cannot read a list"),
        (lambda out: nd.sum(None, out=out), TypeError, "sum: expected an array"),
        (lambda out: nd.max(X[:0], 0, out=out), ValueError, "max: zero-size"),
        (lambda out: nd.max(X, 0, out=out, where=X > 1), ValueError, "max: .* pass initial"),
        (
            lambda out: nd.max(X.astype("u1"), 0, out=out, initial=-1),
            OverflowError,
            "max: initial=-1",
        ),
        (lambda out: nd.argmax(X, 0, out=out), TypeError, "argmax: out has dtype float64"),
        (
            lambda out: nd.nanargmax(GAPS, 0, out=out.view("i8")),
            ValueError,
            "nanargmax: All-NaN.*fill=",
        ),
        (lambda out: nd.sum_product(X, X.T, 0, out=out), ValueError, "sum_product: shapes"),
        (lambda out: nd.cumsum(X, out=out), ValueError, "cumsum: out has shape"),
        (lambda out: nd.scalar_eps(X[0], 1, out=out), TypeError, "scalar_eps: out has dtype"),
        (lambda out: nd.scalar_eps(X, 1, eps=-1), ValueError, "scalar_eps: eps"),
        (lambda out: nd.scalar_eps(X, [1, 2, 3], axis=1), ValueError, "scalar_eps: got scalars"),
        (lambda out: nd.linspace(0, 1, 4, out=out), ValueError, "linspace: out has shape"),
        (lambda out: nd.linspace(0, 1, -1), ValueError, "linspace: the length"),
        (lambda out: nd.linspace(0, 1, 2.5), TypeError, "linspace: the length"),
        (lambda out: nd.linspace(0, np.inf, out=out), ValueError, "linspace: stop must be finite"),
        (lambda out: nd.linspace(0, 300, 3, dtype="u1"), OverflowError, "linspace: an end point"),
        (
            lambda out: nd.aggregate(X, ["sum", "dot"], 0, out={"sum": out}),
            ValueError,
            "aggregate: 'dot'",
        ),
        (lambda out: nd.aggregate(X, ["sum"], 0, ddof=1), TypeError, "aggregate: none of"),
        (lambda out: nd.moments(X, 0, out=(out, out)), ValueError, "moments: two of the out"),
        (lambda out: ops.Sum(X, 5, z=out), AxisError, "Sum: axis 5"),
        (lambda out: ops.IsNaN(X, 0, z=out).validateDataTypes(), TypeError, "IsNaN: z has dtype"),
        (lambda out: ops.ScalarEps(out, inPlace=True).exec(), TypeError, "ScalarEps: z has dtype"),
        (lambda out: ops.Sum(X, 0, z=out).noOp(), ValueError, "Sum: noOp"),
        (
            lambda out: nd.sum(np.broadcast_to(1.0, (2**24, 2**24, 2)), 2),
            MemoryError,
            "sum: cannot allocate 2,097,152.0 GiB",
        ),
    ],
)
def test_refusal(call, error, message):
    out = np.full(3, 7.0)
    with pytest.raises(error, match=message):
        call(out)
    assert out.tolist() == [7, 7, 7]


@pytest.mark.parametrize("dtype", ["f8", "i2", "c16"])
@pytest.mark.parametrize("repeats", [1, 400])
def test_skipna_skips_a_nan_weight(dtype, repeats):
    x, weights = np.tile(np.array([1, 50, 3], dtype), repeats), np.tile([1, np.nan, 1], repeats)
    assert nd.nanmean(x, weights=weights) == 2 and np.isnan(nd.mean(x, weights=weights))
    assert nd.nanvar(x, weights=weights) == pytest.approx(1)
    assert nd.average(x, weights=weights, skipna=True, returned=True) == (2, 2 * repeats)
    labels = np.arange(len(x)) // 3 % 2
    assert nd.group_reduce(x, labels, "nanmean", weights=weights)[0] == 2
    assert nd.rolling(x, 3, "nanmean", weights=weights, min_count=2)[2] == 2
    assert np.isnan(nd.rolling(x, 3, "nanmean", weights=weights)[2])
    if dtype != "c16":
        assert nd.covariance(x, x, weights=weights, skipna=True, ddof=0) == pytest.approx(1)
        counts, edges = nd.histogram(x, 2, weights=weights, skipna=True)
        assert counts.tolist() == [repeats] * 2 and edges.tolist() == [1, 2, 3]
    if dtype == "f8":
        gradient = nd.grad(lambda v: nd.nanmean(v, weights=weights))(x)
        np.testing.assert_allclose(gradient[:3] * repeats, [0.5, 0, 0.5])
