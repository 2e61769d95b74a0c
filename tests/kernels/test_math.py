"""``nd.math``: its error in ULP, IEEE's special values, and that a loop over it is vector code."""

import functools
import itertools
import re

import mpmath
import numba
import numpy as np
import pytest
from support.stock import python

import nd4numba as nd

COUNT = 3000
TINY, LARGEST = 5e-324, np.finfo("f8").max
SPECIALS = [0.0, 1.0, 0.5, 2.0, 3.0, TINY, 2.0**53, 2.0**53 - 1, LARGEST, np.inf, np.nan]
SPECIALS = np.array([*SPECIALS, *np.negative(SPECIALS)])


@functools.cache
def loop(name, fastmath=False):
    function = getattr(nd.math, name)
    element = (lambda x, y: function(x, y)) if name == "pow" else (lambda x, y: function(x))
    element = numba.njit(inline="always")(element)

    @numba.njit(fastmath=fastmath)
    def run(x, y):
        out = np.empty(x.size)
        for i in range(x.size):
            out[i] = element(x[i], y[i])
        return out

    return run


def spread(rng, low, high):
    return 2.0 ** rng.uniform(low, high, COUNT)


def near_zero(rng):
    return spread(rng, -60, 0) * rng.choice([-1, 1], COUNT)


def positive(rng):
    return np.concatenate([spread(rng, -1074, 1023.9), spread(rng, -1, 1), 1 + near_zero(rng)])


def exponents(rng):
    return np.concatenate([rng.uniform(-746, 709.7, COUNT), 4 * near_zero(rng), rng.random(COUNT)])


CASES = {
    "log": (mpmath.log, positive),
    "log2": (lambda x: mpmath.log(x, 2), positive),
    "log1p": (mpmath.log1p, lambda rng: np.append(positive(rng), near_zero(rng))),
    "exp": (mpmath.exp, exponents),
    "expm1": (mpmath.expm1, exponents),
    "pow": (mpmath.power, positive),
}


@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_the_error_is_within_what_the_docstring_states(name, fastmath):
    stated = float(re.search(r"within ([\d.]+) ULP", getattr(nd.math, name).__doc__)[1])
    rng, (exact, inputs) = np.random.default_rng(0), CASES[name]
    x = inputs(rng)
    x = x[x != 1]
    y = rng.uniform(-745, 709, x.size) / np.log(abs(x))  # powers that fill the range
    got = loop(name, fastmath)(x, y)
    with mpmath.workprec(150):
        for a, b, own in zip(x.tolist(), y.tolist(), got.tolist(), strict=True):
            truth = exact(a, b) if name == "pow" else exact(a)
            assert abs(own - truth) / np.spacing(abs(float(truth))) <= stated, (a, b)


@pytest.mark.parametrize("name", CASES)
def test_special_values_are_those_of_numpy(name):
    x, y = np.array(list(itertools.product(SPECIALS, SPECIALS))).T.copy()
    with np.errstate(all="ignore"):
        expected = np.power(x, y) if name == "pow" else getattr(np, name)(x)
    got = loop(name)(x, y)
    np.testing.assert_allclose(got, expected, rtol=1e-15)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


def test_the_logarithm_of_a_power_of_two_is_exact():
    powers = np.arange(-1074.0, 1024)
    np.testing.assert_array_equal(loop("log2")(2.0**powers, powers), powers)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_other_types_of_argument(dtype):
    x = np.arange(1, 40, dtype=dtype)
    np.testing.assert_allclose(loop("log")(x, x), np.log(x.astype("f8")), rtol=2e-7)
    np.testing.assert_allclose(loop("pow")(x, x // 4), x.astype("f8") ** (x // 4), rtol=2e-7)


def test_plain_python_never_raises_or_warns():
    assert nd.math.log(0) == -np.inf and nd.math.exp(1000) == np.inf
    assert nd.math.pow(2, -1) == 0.5 and np.isnan(nd.math.log1p(-2))
    np.testing.assert_array_equal(nd.math.log2([1, 8]), [0, 3])


def test_a_loop_is_vector_code():
    code = r"""
        import numba, re
        for name in nd.math.__all__:
            function = getattr(nd.math, name)
            def one(x, out):
                for i in range(x.size):
                    out[i] = function(x[i])
            def two(x, out):
                for i in range(x.size):
                    out[i] = function(x[i], x[i])
            run = numba.njit("void(f8[::1], f8[::1])")(two if name == "pow" else one)
            text = run.inspect_llvm(run.signatures[0])
            print(bool(re.search(r"store <\d+ x (double|i64)>", text)), end=" ")
    """
    assert python(code).split() == ["True"] * 6
