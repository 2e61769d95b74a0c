import numpy as np
import pytest
from scipy import stats
from stock import relaid

from nd4numba import ops

N = 200_000
ONES = np.ones(N)


def points(mapping):
    return stats.rv_discrete(values=(list(mapping), list(mapping.values())))


DISTRIBUTIONS = {
    "UniformDistribution": ((-2, 5), stats.uniform(-2, 7)),
    "GaussianDistribution": ((3, 2), stats.norm(3, 2)),
    "LogNormalDistribution": ((1, 0.5), stats.lognorm(0.5, scale=np.e)),
    "TruncatedNormalDistribution": ((3, 2), stats.truncnorm(-2, 2, 3, 2)),
    "BernoulliDistribution": ((0.3,), stats.bernoulli(0.3)),
    "BinomialDistribution": ((2, [0.5, 0.2]), points({0: 0.4, 1: 0.5, 2: 0.1})),
    "BinomialDistributionEx": ((6, ONES * 0.4), stats.binom(6, 0.4)),
    "Choice": (
        ([1, 2, 5, 7, 9], [0.2, 0, 0.1, 0.3, 0.1]),
        points({1: 0.2, 5: 0.1, 7: 0.3, 9: 0.4}),
    ),
    "DropOut": ((ONES * 3, 0.8), points({0: 0.2, 3: 0.8})),
    "DropOutInverted": ((ONES, 0.25), points({0: 0.75, 4: 0.25})),
    "AlphaDropOut": ((ONES, 0.7, 2, -3, 1), points({-5: 0.3, 3: 0.7})),
    "ProbablisticMerge": ((ONES, ONES * 2, 0.1), points({1: 0.9, 2: 0.1})),
}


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


def test_the_generator_is_philox():
    """Against the published algorithm, on Python's integers."""
    (key,) = np.random.SeedSequence(9).generate_state(1, np.uint64).tolist()
    for index, got in enumerate(ops.UniformDistribution(shape=20, seed=9).exec()):
        words, keys = [index, 0, 0, 0], [key % 2**32, key >> 32]
        for _ in range(10):
            (high0, low0), (high1, low1) = (
                divmod(words[0] * 0xD2511F53, 2**32),
                divmod(words[2] * 0xCD9E8D57, 2**32),
            )
            words = [high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0]
            keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
        assert got == (words[0] << 20 | words[1] >> 12) / 2**52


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
