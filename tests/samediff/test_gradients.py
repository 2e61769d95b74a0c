"""Gradients against finite differences, to first and second order."""

import inspect

import numpy as np
import pytest
import scipy.optimize
from support import reference
from support.stock import OVER_ANY_AXES, assert_close

import nd4numba as nd
from nd4numba import ops
from nd4numba.samediff import stop_gradient

SHAPE = (3, 2, 4)
SMOOTH = [name for name in OVER_ANY_AXES if reference.result_dtype(name, np.dtype("f8")) == "f8"]


def along(function, args, directions, step=1e-6):
    ahead, behind = (
        function(*(x + sign * step * d for x, d in zip(args, directions, strict=True)))
        for sign in (1, -1)
    )
    return (ahead - behind) / (2 * step)


def check(function, *args, second=True):
    """``function`` gives an array. It runs on plain arrays for the differences."""
    rng = np.random.default_rng(1)
    numbers = tuple(range(len(args)))
    weights = rng.normal(size=np.shape(function(*args)))
    first, other = ([rng.normal(size=np.shape(x)) for x in args] for _ in range(2))

    def loss(*values):
        return nd.sum(function(*values) * weights)

    def slope(*values):
        return sum(
            nd.sum(g * d) for g, d in zip(nd.grad(loss, numbers)(*values), first, strict=True)
        )

    value, gradients = nd.value_and_grad(loss, numbers)(*args)
    assert value == pytest.approx(loss(*args))
    assert all(np.shape(g) == np.shape(x) for g, x in zip(gradients, args, strict=True))
    assert slope(*args) == pytest.approx(along(loss, args, first), 1e-5, 1e-7)
    if second:
        curvature = sum(
            np.sum(g * d) for g, d in zip(nd.grad(slope, numbers)(*args), other, strict=True)
        )
        assert curvature == pytest.approx(along(slope, args, other), 1e-5, 1e-6)


def data(seed, shape=SHAPE, positive=False):
    rng = np.random.default_rng(seed)
    return rng.uniform(0.1, 0.9, shape) * (1 if positive else rng.choice([-2, 2], shape))


@pytest.mark.parametrize("name", SMOOTH)
def test_function(name):
    function = getattr(nd, name)
    taken = inspect.signature(function).parameters
    positive = "entropy" in name or "jaccard" in name
    args = [data(0, positive=positive), *[data(1, SHAPE[1:], positive)] * ("y" in taken)]
    kept = {"keepdims": True} if "keepdims" in taken else {"exclusive": True, "reverse": True}
    for axis, options in [(None, {}), (-1, kept), ((0, 2), {"ddof": 1} if "ddof" in taken else {})]:
        check(lambda *v, axis=axis, options=options: function(*v, axis, **options), *args)

    options = {"where": np.arange(4) != 1, **({"initial": 0.3} if "initial" in taken else {})}
    options |= {"skipna": True} if "skipna" in taken else {}
    args[0][1, 0, 2] = np.nan
    if "weights" in taken:
        options |= {"ddof": 1} if "ddof" in taken else {}
        check(
            lambda x, w: function(x, (0, 2), weights=w, **options),
            args[0],
            1 + data(2, (3, 1, 4), True),
        )
        check(lambda x, w: function(x, 2, weights=w, **options), args[0], 1 + data(2, 4, True))
    check(lambda *v: function(*v, (0, 2), **options), *args)
    gradient = nd.grad(lambda *v: nd.sum(function(*v, (0, 2), **options)))(*args)
    assert gradient[1, 0, 2] == 0
    assert not gradient[..., 1].any()


def result(op):
    outputs = op.exec()
    return sum(nd.sum(out * out) for out in outputs) if isinstance(outputs, tuple) else outputs


@pytest.mark.parametrize("name", [*reference.ARITHMETIC, "Step"])
def test_scalar_op(name):
    cls, x = getattr(ops, name), data(0, positive=name in ("Pow", "PowDerivative", "LogX"))
    check(lambda x: cls(x, 0.7).exec(), x)
    check(lambda x, s: cls(x, s, dimensions=(0, 2)).exec(), x, np.array([0.4, 1.3]))


@pytest.mark.parametrize(
    "make, shapes",
    [
        (lambda x: ops.Variance(x, 1), [SHAPE]),
        (lambda x: ops.StandardDeviation(x[:1], 0), [SHAPE]),
        (lambda x: ops.Norm2(x, isEmptyReduce=True), [SHAPE]),
        (lambda x: ops.CumSum(x), [SHAPE]),
        (lambda x: ops.Moments(x, (0, 1)), [SHAPE]),
        (lambda x, shift: ops.SufficientStatistics(x, 0, shift), [SHAPE, ()]),
        (lambda n, a, b: ops.NormalizeMoments(n, a, b, 0.5), [(), (4,), (4,)]),
        (lambda x, alpha: ops.PRelu(x, alpha, [2]), [SHAPE, (2,)]),
        (ops.RectifiedLinearDerivative, [SHAPE, SHAPE]),
        (lambda x: ops.Dot(x, x, 0), [SHAPE]),
        (lambda x, y: ops.Dot(x, y, 2), [SHAPE, (2, 3, 4)]),
        (lambda x, y: ops.CosineDistance(x, y, 0), [SHAPE, (3,)]),
        (lambda x, y: ops.EuclideanDistance(x, y, 2, allDistances=True), [SHAPE, (5, 1, 4)]),
        (lambda x, y: ops.JaccardDistance(abs(x), abs(y), 1, allDistances=True), [(3, 4), (5, 4)]),
        (lambda x, y: ops.EqualsWithEps(x, y), [SHAPE, SHAPE]),
        (lambda x: ops.DropOut(x, 0.5, seed=1), [SHAPE]),
        (lambda x: ops.DropOutInverted(x, 0.5, seed=1), [SHAPE]),
        (lambda x: ops.AlphaDropOut(x, 0.5, 2, -1, 3, seed=1), [SHAPE]),
        (lambda x, y: ops.ProbablisticMerge(x, y, 0.5, seed=1), [SHAPE, SHAPE]),
    ],
)
def test_class(make, shapes):
    check(lambda *v: result(make(*v)), *(data(seed, shape) for seed, shape in enumerate(shapes)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (x + y) * (x - y) / (3 + y) - x**2 + 2.0**y + abs(x) ** y,
        lambda x, y: np.log(abs(x)) + np.exp(-y) * np.sqrt(x * x + 1) + np.tanh(x) + x % 0.7,
        lambda x, y: (
            np.where(x > y, np.maximum(x, 0.2), np.clip(x * y, -0.5, 0.5)) + np.minimum(x, y)
        ),
        lambda x, y: x.reshape(4, -1).T[1:, ::-2] * np.squeeze(np.expand_dims(y, (0, 2)))[:2],
        lambda x, y: np.concatenate([x.transpose(1, 0, 2), np.broadcast_to(y, (2, 1, 4))], 1) ** 2,
        lambda x, y: np.stack([x[..., None, -1][0, :, 0], y[[1, 1]], x[[0, 2], 1, [3, 3]]]) ** 2,
        lambda x, y: (x @ y) @ (y @ x.transpose(0, 2, 1)).T + x[0] @ x[1].T @ y[:2] @ y[2:],
        lambda x, y: x * nd.argmax(x * y) + nd.anynan(x) * y + (x > 0).astype("f8"),
    ],
)
def test_glue(function):
    check(function, data(0), data(1, 4))


def test_stop_gradient():
    assert nd.grad(lambda x: x * stop_gradient(x))(3.0) == 3


@pytest.mark.parametrize("zeros", [1, 2, 3])
def test_products_at_zeros(zeros):
    x = data(0, 6)
    x[[1, 4, 2][:zeros]] = 0
    check(nd.prod, x)
    check(nd.cumprod, x)
    check(lambda v: nd.cumprod(v, exclusive=True, reverse=True), x)


def test_ties_and_kinks():
    assert nd.grad(nd.max)([1.0, 3, 3]).tolist() == [0, 0.5, 0.5]
    assert nd.grad(nd.norm_max)([-3.0, 1, 3]).tolist() == [-0.5, 0, 0.5]
    assert nd.grad(nd.entropy)([0.0, 1]).tolist() == [0, -1]
    for function, x in [
        (nd.norm2, np.zeros(3)),
        (nd.std, np.full(4, 2.5)),
        (nd.std, np.full(1001, 1e15 / 7)),
        (nd.logsumexp, np.full(3, -np.inf)),
        (lambda v: nd.euclidean_distance(v, v), np.ones(3)),
        (nd.nanmean, np.full(2, np.nan)),
    ]:
        assert not nd.grad(function)(x).any()


@pytest.mark.parametrize(
    "dtype, size",
    [("f8", 4e307), ("f8", 1e-310), ("f8", 1e170), ("f4", 8e37), ("f4", 1e-30), ("f2", 16000)],
)
def test_a_gradient_that_fits_is_right(dtype, size):
    x = (np.array([3, -4, 1, 4]) * size).astype(dtype)
    long = reference.wide(x)
    centred = long - long.mean()
    for function, expected in [
        (nd.norm2, long / np.sqrt((long**2).sum())),
        (nd.std, centred / np.sqrt((centred**2).mean()) / 4),
        (nd.var, centred / 2),
        (lambda v: nd.euclidean_distance(v, -x), long / np.sqrt((long**2).sum())),
    ]:
        got = nd.grad(function)(x)
        assert got.dtype == dtype
        assert_close(got, expected, 4, abs(expected).max())
    assert nd.grad(nd.logsumexp)(np.full(2, size, dtype)).tolist() == [0.5, 0.5]


def test_a_large_offset_or_count_does_not_spoil_a_gradient():
    steps = np.arange(999.0) % 4
    assert_close(nd.grad(nd.var)(4e12 + steps), 2 * (steps - steps.mean()) / 999, 8)
    assert_close(nd.grad(nd.mean)(np.ones(100_000, "f2")), np.full(100_000, 1e-5), 1)


def test_masked_elements_get_no_gradient():
    x = np.ma.masked_invalid([[1.0, np.nan, 3], [np.nan] * 3])
    value, gradient = nd.value_and_grad(lambda v: nd.sum(nd.mean(v * v, axis=1)))(x)
    assert (value, gradient.tolist()) == (5, [[1, 0, 3], [0, 0, 0]])
    assert nd.grad(lambda v: nd.min(v.T))(x).tolist() == [[1, 0, 0], [0, 0, 0]]


def test_an_unseeded_dropout_and_its_gradient_drop_the_same():
    value, gradient = nd.value_and_grad(lambda v: nd.sum(ops.DropOut(v, 0.5).exec()))(
        2.0 ** np.arange(40)
    )
    assert value == gradient @ 2.0 ** np.arange(40)


def test_minimize():
    target = np.array([1.0, -2, 3])
    found = scipy.optimize.minimize(
        nd.value_and_grad(lambda v, t: nd.squared_norm(v - t)),
        np.zeros(3),
        args=(target,),
        jac=True,
    )
    np.testing.assert_allclose(found.x, target)


def test_refusals():
    with pytest.raises(ValueError, match="must return one number"):
        nd.grad(lambda v: v)(np.ones(2))
    with pytest.raises(TypeError, match="gradients need floats"):
        nd.grad(nd.mean)(np.arange(3))
    with pytest.raises(TypeError, match="argnums=1"):
        nd.grad(nd.sum, 1)(np.ones(2))


@pytest.mark.parametrize("size", [3, 65])
@pytest.mark.parametrize(
    "use",
    [
        lambda v, buffer: nd.sum(v * buffer),
        lambda v, buffer: nd.sum_product(v, buffer),
        lambda v, buffer: nd.sum(v, where=np.ones(len(buffer), bool)) * buffer[:1][0],
        lambda v, buffer: v @ np.ma.MaskedArray(buffer).data,
    ],
)
def test_a_constant_is_what_it_was_when_used(use, size):
    def loss(v):
        buffer, total = np.empty(size), 0
        for value in (1, 2, 3):
            buffer[:] = value
            total = total + use(v, buffer)
        return total

    assert nd.grad(loss)(np.ones(size)).tolist() == [6] * size


def test_many_uses_are_summed_in_full():
    one = np.ones(1, "f2")
    assert nd.grad(lambda v: nd.sum(v[np.zeros(5000, int)]))(one) == 5000
    assert nd.grad(lambda v: nd.sum(np.broadcast_to(v, 5000)))(one) == 5000
    assert nd.grad(lambda v: nd.sum(np.stack([v] * 4 + [v * 2048] + [v] * 4)))(one) == 2056


def test_a_product_s_gradient_has_no_needless_nan():
    assert nd.grad(nd.prod)(np.array([1e200, 1e200, 0, 0])).tolist() == [0] * 4
    assert nd.grad(nd.prod)(np.array([1e200, 1e200, 0])).tolist() == [0, 0, np.inf]
    assert_close(nd.grad(nd.prod)(np.array([1e200, 1e200, 0, 1e-200])), [0, 0, 1e200, 0])


@pytest.mark.parametrize("function", [nd.sum, nd.mean, nd.max, nd.prod, nd.norm2, nd.logsumexp])
def test_a_high_rank(function):
    x = np.array([3.0, 4])
    got = nd.grad(function)(x.reshape([1] * 32 + [2]))
    assert got.ndim == 33
    assert_close(got.ravel(), nd.grad(function)(x))
