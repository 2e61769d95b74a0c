"""All pairs at once, against each op's formula in extended precision."""

import numpy as np
import pytest
from support import reference
from support.stock import assert_close, relaid, values

import nd4numba as nd

OPS = {
    "sum_product": nd.ops.Dot,
    "cosine_similarity": nd.ops.CosineSimilarity,
    "cosine_distance": nd.ops.CosineDistance,
    "euclidean_distance": nd.ops.EuclideanDistance,
    "manhattan_distance": nd.ops.ManhattanDistance,
}


def is_blocked(op):
    prepared, operands, _ = op.route()
    prepared.run(operands)
    return "all pairs" in str(prepared)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", OPS)
def test_any_extents_and_layouts(name, dtype):
    rng = np.random.default_rng(0)
    for m, n, length in [(4, 16, 4), (17, 5, 131), (200, 21, 7), (13, 199, 300), (31, 33, 16)]:
        x = relaid(rng, values(rng, (m, length), dtype, specials=m == 31))
        y = relaid(rng, values(rng, (n, length), dtype))
        expected = reference.reduce(name, [x[:, None], y], (2,))
        op = OPS[name](x, y, 1, allDistances=True)
        assert is_blocked(op)
        scale = {"sum_product": length, "cosine_similarity": 1, "cosine_distance": 1}.get(name, 0)
        assert_close(op.exec(), expected, scale=scale * (dtype == "f8"))
        out = np.empty((n, m), dtype).T
        getattr(nd, name)(x[:, None], y, -1, out=out)
        assert_close(out, expected, scale=scale * (dtype == "f8"))


@pytest.mark.parametrize(("dtype", "step"), [("f4", 2.0**-22), ("f8", 2.0**-30)])
def test_pairs_that_cancel_get_a_second_look(dtype, step):
    x = np.zeros((40, 200), dtype)
    x[:, 0], x[:, 199] = 1, step * np.arange(40)
    angles = np.arctan(x[:, 199].astype(np.longdouble))
    got = nd.ops.CosineDistance(x, x[::-1], 1, allDistances=True).exec()
    expected = 2 * np.sin((angles[:, None] - angles[::-1]) / 2) ** 2
    assert_close(got, expected, ulps=200)
    assert not np.fliplr(got).diagonal().any()


def test_squares_neither_overflow_nor_vanish():
    sizes = 10.0 ** np.linspace(-250, 250, 20)[:, None]
    x, y = sizes * [3, 4, 0, 0], sizes * [0, 0, 0, 0]
    assert_close(nd.euclidean_distance(x[:, None], y, -1), np.tile(5 * sizes, 20))
    assert_close(nd.cosine_similarity(x[:, None], sizes * [1, 0, 0, 0], -1), np.full((20, 20), 0.6))


def test_a_batch_of_mixed_dtypes_with_a_start():
    rng = np.random.default_rng(0)
    x, y = rng.integers(-99, 99, (3, 20, 1, 9), "i1"), rng.integers(-99, 99, (3, 1, 18, 9))
    got = nd.sum_product(x, y.astype("f2"), -1, dtype="f8", initial=0.5)
    np.testing.assert_array_equal(got, (x * y).sum(-1) + 0.5)
