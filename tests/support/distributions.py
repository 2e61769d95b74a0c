"""Each random op's arguments, and SciPy's distribution for them."""

import numpy as np
from scipy import stats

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
