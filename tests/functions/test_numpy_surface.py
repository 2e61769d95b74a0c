"""NumPy's names, arguments and meanings, where a stand-in could get them wrong."""

import inspect
import math
import subprocess
import sys
from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
from support.numpy_yardstick import DIFFERENCES, NAMES
from support.stock import ROOT, assert_close, values

import nd4numba as nd

X = np.arange(24.0).reshape(2, 3, 4) ** 2 % 17


def test_numpy_s_own_tests():
    command = [sys.executable, ROOT / "tests" / "support" / "numpy_yardstick.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr


def test_each_cause_of_a_failure_is_in_the_manual():
    page = " ".join((ROOT / "docs" / "differences.md").read_text().replace("`", "").lower().split())
    assert [cause for cause in DIFFERENCES if cause not in page] == []


def by_position(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


@pytest.mark.parametrize("name", NAMES)
def test_positional_arguments_are_in_numpy_s_order(name):
    theirs = by_position(getattr(np, name))[1 : 5 if name == "cov" else None]  # it has no weights
    assert by_position(getattr(nd, name))[1 : 1 + len(theirs)] == theirs


@pytest.mark.parametrize(
    "name", sorted(set(NAMES) - {"linspace", "histogram", "histogram2d", "histogramdd"})
)
def test_no_value_means_not_given(name):
    parameters = inspect.signature(getattr(np, name)).parameters.values()
    absent = {p.name: np._NoValue for p in parameters if p.default is np._NoValue}
    given = (X.ravel(), 0.3)[: 1 + any(p.name == "q" for p in parameters)]
    got, expected = getattr(nd, name)(*given, **absent), getattr(np, name)(*given)
    np.testing.assert_allclose(got, expected, strict=True)


@pytest.mark.parametrize(
    "call, expected",
    [
        (lambda: nd.prod((), dtype=int), np.int64(1)),
        (lambda: nd.cumsum([], dtype="u1"), np.uint8([])),
        (lambda: nd.sum([1, -1], dtype=bool), np.True_),
        (lambda: nd.prod([2**32, 2**32], dtype=bool), np.True_),
        (lambda: nd.cumsum([0, 1, -1], dtype=bool), np.array([False, True, True])),
        (lambda: nd.max(np.int8([1, 2]), initial=2.5, dtype="f8"), 2.5),
        (lambda: nd.min(np.uint8([1, 2]), initial=-300, dtype="i2"), np.int16(-300)),
        (lambda: nd.max(np.float16([1]), initial=1e6, dtype="f4"), np.float32(1e6)),
        (lambda: nd.mean(np.int64([2**62 + 1] * 2), dtype="i8"), np.int64(2**62 + 1)),
        (lambda: nd.mean(np.uint64([2**64 - 1] * 3), dtype="u8"), np.uint64(2**64 - 1)),
        (lambda: nd.mean([-7, -8], dtype="i8"), np.int64(-7)),
        (lambda: nd.abs_mean(np.int64([-(2**62) - 1] * 2), dtype="i8"), np.int64(2**62 + 1)),
        (lambda: nd.norm1(np.int64([2**62, -1]), dtype="i8"), np.int64(2**62 + 1)),
        (lambda: nd.squared_norm([2**31 + 1], dtype="i8"), np.int64((2**31 + 1) ** 2)),
        (lambda: nd.mean(np.int64([2**62 + 1, -(2**62)]), weights=[1, 1]), 0.5),
        (lambda: nd.var(np.int64([2**62 + 1, 2**62]), weights=[1, 1]), 0.25),
        (lambda: nd.var([1.0, 3, 9], weights=[1, 1, -1], where=np.arange(3) < 2), 1.0),
        (lambda: nd.nanvar([1, 3, np.nan], weights=[1, 1, -1]), 1.0),
        (lambda: nd.std(np.ma.masked_greater([1.0, 3, 9], 5), weights=[1, 1, -1]), 1.0),
        (lambda: nd.count(np.ma.masked_equal([[1, 2], [1, 1]], 1), 1), np.int64([1, 0])),
        (lambda: nd.count([1, np.nan, 3], skipna=True, where=np.arange(3) < 2), np.int64(1)),
        (lambda: nd.allnan([[np.nan, 1], [np.nan, np.nan]], 1), np.array([False, True])),
        (lambda: nd.nancumsum([np.nan, 1, np.nan, 2]), np.array([0.0, 1, 1, 3])),
        (lambda: nd.nancumprod([np.nan, 2, np.nan, 3]), np.array([1.0, 2, 2, 6])),
    ],
)
def test_the_exact_answer(call, expected):
    np.testing.assert_array_equal(call(), expected, strict=True)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: da.from_array(x, 1)])
def test_masked_input_masks_a_variance_without_freedom(wrap):
    x = np.ma.masked_less([[1.0, 5, 0], [3, 5, 0], [np.nan, 4, 0]], 2)
    for function in (nd.var, nd.std):
        (got,) = da.compute(function(wrap(x), 1, ddof=1))
        assert got.mask.tolist() == [True, False, False] and np.isnan(got[2])
    assert nd.var(x[0], ddof=1) is np.ma.masked


@pytest.mark.parametrize("seed", range(8))
def test_weights_and_values_of_any_size(seed):
    rng = np.random.default_rng(seed)
    x, weights = 10.0 ** rng.uniform(-200, 200, (2, rng.choice([2, 5, 70])))
    if seed == 0:
        x, weights = np.array([[1e200, 1e-200], [1e-200, 1e200]])
    pairs = [(Fraction(w), Fraction(v)) for w, v in zip(weights, x, strict=True)]
    total = sum(w for w, _ in pairs)
    mean = sum(w * v for w, v in pairs) / total
    variance = sum(w * (v - mean) ** 2 for w, v in pairs) / total
    deviation = Fraction(math.isqrt(int(variance * 4**2000)), 2**2000)
    for given in (x, da.from_array(x, 3)):
        assert_close(nd.mean(given, weights=weights), float(mean))
        assert_close(nd.std(given, weights=weights), float(deviation))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: da.from_array(x, 2)])
@pytest.mark.parametrize(
    "name, options",
    [
        ("average", {"axis": 1, "weights": [1, 2, 5], "returned": True}),
        ("average", {"axis": (2, 0), "weights": X[:, 0].T + 1, "keepdims": True}),
        ("average", {"axis": 0, "returned": True}),
        ("average", {"weights": X[::-1]}),
        ("cumulative_sum", {"axis": 1, "include_initial": True}),
        ("cumulative_prod", {"axis": -1, "include_initial": True}),
        ("var", {"axis": 1, "mean": X.mean(1, keepdims=True) + 2, "ddof": 1}),
        ("nanstd", {"axis": (0, 2), "mean": 3.0}),
        ("std", {"correction": 1}),
    ],
)
def test_agrees_with_numpy(name, options, wrap):
    if not hasattr(np, name):
        pytest.skip(f"NumPy {np.__version__} has no {name}")
    got, expected = getattr(nd, name)(wrap(X), **options), getattr(np, name)(X, **options)
    np.testing.assert_allclose(da.compute(got)[0], expected, 1e-15, strict=True)


def test_a_given_mean_has_a_gradient():
    mean = values(np.random.default_rng(0), (2, 1, 4), "f8")
    got = nd.grad(lambda x: nd.sum(nd.var(x, 1, mean=mean)))(X)
    np.testing.assert_allclose(got, 2 * (X - mean) / 3)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda out: nd.average(X[0], 1, [1, -1, 0, 0], out=out), ZeroDivisionError, "add up to 0"),
        (lambda out: nd.average(X[0], weights=[1, 2, 3, 4]), TypeError, "axis"),
        (lambda out: nd.var(X[0], 1, mean=X[0, :, 0], out=out), ValueError, "mean of shape"),
        (lambda out: nd.cumulative_sum(X), ValueError, "axis"),
        (lambda out: nd.ptp(X[0, :, :0], 1, out=out), ValueError, "ptp: zero-size"),
    ],
)
def test_refusal(call, error, message):
    out = np.full(3, 7.0)
    with pytest.raises(error, match=message):
        call(out)
    assert out.tolist() == [7, 7, 7]
