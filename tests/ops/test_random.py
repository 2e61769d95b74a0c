"""The random ops: their distributions, and their seeds."""

import types

import numpy as np
import pytest
from scipy import stats
from support.distributions import DISTRIBUTIONS, ONES, N
from support.stock import relaid

from nd4numba import ops
from nd4numba.kernels.elementwise.draws import philox
from nd4numba.kernels.plans import engine
from nd4numba.kernels.reducer import ElementwiseOp
from nd4numba.kernels.simd.vector import where


def draw(name, seed, z=None):
    return getattr(ops, name)(
        *DISTRIBUTIONS[name][0], seed=seed, z=np.empty(N) if z is None else z
    ).exec()


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_distribution(name):
    got, law = draw(name, 1), DISTRIBUTIONS[name][1]
    if hasattr(law, "pmf"):
        found, counts = np.unique(got, return_counts=True)
        assert stats.chisquare(counts, law.pmf(found) * N).pvalue > 1e-3
    else:
        assert stats.kstest(got, law.cdf).pvalue > 1e-3
    for other in (np.roll(got, 1), np.roll(got, 16), draw(name, 2), draw(name, None)):
        assert abs(np.corrcoef(got, other)[0, 1]) < 0.015
    np.testing.assert_array_equal(draw(name, 1, np.empty(2 * N)[::-2]), got)


def test_layout_does_not_change_the_numbers():
    rng = np.random.default_rng(0)
    expected = ops.GaussianDistribution(shape=(50, 3, 700), dataType="f4", seed=5).exec()
    for _ in range(8):
        z = relaid(rng, np.zeros(expected.shape, "f4"))
        np.testing.assert_array_equal(ops.GaussianDistribution(seed=5, z=z).exec(), expected)


# The known-answer vectors for Philox 4x32-10, published with Random123 by D. E. Shaw Research.
PHILOX = [
    ("00000000 " * 6, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]


class PhiloxWords(ElementwiseOp):
    """Element ``i`` is word ``i`` of the answer to the counter and key in the parameters."""

    indexed = True

    def value(self, inputs, index):
        words = philox([word.splat() for word in self.params[:4]], self.params[4:])
        return sum(where(index == i, word, 0) for i, word in enumerate(words))


@pytest.mark.parametrize("given, expected", PHILOX)
def test_philox_gives_the_published_vectors(given, expected):
    out, params = np.empty(4, "u8"), [np.uint64(int(word, 16)) for word in given.split()]
    engine.transform(engine.bind(PhiloxWords, [], params, output=out.dtype), [], out)
    assert [f"{word:08x}" for word in out] == expected.split()


def test_a_draw_is_philox_of_the_index(monkeypatch):
    """With a key of 0, the first element is made from the first published vector."""
    zero_key = types.SimpleNamespace(generate_state=np.zeros)
    monkeypatch.setattr(np.random, "SeedSequence", lambda seed: zero_key)
    assert ops.UniformDistribution(shape=20, seed=9).exec()[0] == 0x6627E8D5E169C / 2**52


def test_bounds():
    assert ops.UniformDistribution(shape=N, dataType="f2", seed=0).exec().max() < 1
    assert not ops.BernoulliDistribution(0, shape=N).exec().any()
    assert ops.BernoulliDistribution(1, shape=N).exec().all()
    means = np.array([0.0, 100.0])
    assert (
        abs(ops.TruncatedNormalDistribution(means, shape=(N, 2), seed=0).exec() - means).max() <= 2
    )
    for op in (ops.DropOut(ONES, 1.5), ops.BernoulliDistribution(np.nan, shape=3)):
        with pytest.raises(ValueError, match="from 0 to 1"):
            op.exec()
