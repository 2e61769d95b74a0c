"""Two reductions as a user would define them, for asv and for the race."""

import math

import numpy as np

import nd4numba as nd

divergence = nd.sum_of(lambda p, q: p * nd.math.log(p / q), name="KL divergence")
conditional_mean = nd.reducer(
    init=(0.0, 0),
    step=lambda acc, v: (acc[0] + v, acc[1] + 1) if v > 1 else acc,
    combine=lambda a, b: (a[0] + b[0], a[1] + b[1]),
    finalize=lambda acc: acc[0] / acc[1],
    name="conditional mean",
)


def operands(size, dtype, count):
    """``count`` square arrays of ``size`` bytes in all, with half of their elements above 1."""
    side = math.isqrt(size // count // np.dtype(dtype).itemsize)
    rng = np.random.default_rng(0)
    return [rng.uniform(0.1, 1.9, (side, side)).astype(dtype) for _ in range(count)]
