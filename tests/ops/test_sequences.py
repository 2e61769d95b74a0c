import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stock import FLOATS, assert_close, relaid

import nd4numba as nd
from nd4numba.ops import Linspace, Range

FINITE = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-10, 10)


def exact(start, stop, num, endpoint=True):
    step = (Fraction(stop) - Fraction(start)) / max(num - endpoint, 1)
    return [Fraction(start) + i * step for i in range(num)]


@settings(max_examples=200)
@given(FINITE, FINITE, st.integers(0, 70), st.booleans())
def test_floats(start, stop, num, endpoint):
    got = nd.linspace(start, stop, num, endpoint=endpoint)
    assert_close(got, [float(value) for value in exact(start, stop, num, endpoint)], 1)
    assert got[:1].tolist() == [start][:num]
    assert not endpoint or num < 2 or got[-1] == stop


@settings(max_examples=200)
@given(st.data(), st.sampled_from(["i8", "u8", "i1", "u2"]), st.integers(0, 70), st.booleans())
def test_integers_are_exact(data, dtype, num, endpoint):
    start, stop = (data.draw(st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max)) for _ in "ab")
    got = nd.linspace(start, stop, num, endpoint=endpoint, dtype=dtype)
    assert got.tolist() == [math.floor(value) for value in exact(start, stop, num, endpoint)]


def test_fractional_ends_round_down():
    for start, stop, num in [(0.1, 1000.7, 3000), (-2.5, 2.5, 11), (1e-30, 9, 10)]:
        assert nd.linspace(start, stop, num, dtype="i4").tolist() == [
            math.floor(v) for v in exact(start, stop, num)
        ]


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("i4")])
def test_into_any_layout(dtype):
    rng = np.random.default_rng(0)
    for _ in range(8):
        z = relaid(rng, np.zeros((37, 3, 901), dtype))
        assert Linspace(0, step=0.5, z=z).exec() is z
        np.testing.assert_array_equal(z, (np.arange(z.size) / 2).astype(dtype).reshape(z.shape))


def test_forms():
    assert nd.linspace(-1, 1, 1001)[500] == 0
    assert nd.linspace(0, 1).size == 50
    assert nd.linspace(0, 1, 5, retstep=True)[1] == 0.25
    assert nd.linspace(0, 1, out=np.empty(3, "f4")).tolist() == [0, 0.5, 1]
    assert Linspace(0, length=3, step=2).exec().tolist() == [0, 2, 4]
    assert Linspace(7, length=2, step=0).exec().tolist() == [7, 7]
    assert Linspace(3, 9, 1).exec().tolist() == [3]
    assert Linspace(0, 1, 5, dataType="float32").calculateOutputShape()[0].dataType == "f4"
    assert Range(5, 0, -2, dataType="i4").exec().tolist() == [5, 3, 1]
    assert Range(0, 5, -1).exec().size == 0
    np.testing.assert_allclose(Range(0, 1, 0.1).exec(), np.arange(0, 1, 0.1))
