"""Promises 2 and 3, against exact arithmetic, and the known faults of other libraries."""

import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import reference
from support.stock import BFLOAT16, FLOATS, assert_close

import nd4numba as nd

nan, inf = np.nan, np.inf
mpmath.mp.prec = 400


def layouts(x):
    """The 1-D ``x`` as one slice among others, met by each kind of loop."""
    yield x, None
    yield np.tile(x, (3, 1)), 1
    yield np.tile(x, (9, 1)), 1
    yield np.tile(x.repeat(2), (8, 1))[:, ::2], 1
    for width in (3, 20, 70):
        yield np.tile(x[:, None], (1, width)), 0


def as_long(value):
    high = float(value)
    return np.longdouble(high) + np.longdouble(float(value - high) if math.isfinite(high) else 0)


def assert_everywhere(name, arrays, expected, ulps, scale=0, **options):
    for views in zip(*map(layouts, arrays), strict=True):
        got = getattr(nd, name)(*(x for x, _ in views), views[0][1], **options)
        assert_close(got, np.full(got.shape, as_long(expected)), ulps, scale)


def exact_variance(x):
    """In whole numbers, which are far quicker than mpmath's on a long series."""
    ratios = [value.as_integer_ratio() for value in x.tolist()]
    scale, n = max(denominator for _, denominator in ratios), len(ratios)
    whole = [numerator * (scale // denominator) for numerator, denominator in ratios]
    return mpmath.mpf(n * sum(a * a for a in whole) - sum(whole) ** 2) / (n * scale) ** 2


def exact(name, x, y=None):
    x = [mpmath.mpf(value) for value in x.astype("f8" if x.dtype.kind == "V" else x.dtype).tolist()]
    total, n = mpmath.fsum, len(x)
    y = x if y is None else [mpmath.mpf(value) for value in y.tolist()]
    pairs = list(zip(x, y, strict=True))
    mean, top = total(x) / n, max(x)

    def cosine():
        return total(a * b for a, b in pairs) / mpmath.sqrt(
            total(a * a for a in x) * total(b * b for b in y)
        )

    return {
        "sum": lambda: total(x),
        "mean": lambda: mean,
        "abs_mean": lambda: total(map(abs, x)) / n,
        "norm1": lambda: total(map(abs, x)),
        "var": lambda: total((a - mean) ** 2 for a in x) / n,
        "std": lambda: mpmath.sqrt(total((a - mean) ** 2 for a in x) / n),
        "norm2": lambda: mpmath.sqrt(total(a * a for a in x)),
        "squared_norm": lambda: total(a * a for a in x),
        "prod": lambda: mpmath.fprod(x),
        "entropy": lambda: -total(a * mpmath.log(a) for a in x if a),
        "logsumexp": lambda: top + mpmath.log1p(total(mpmath.exp(a - top) for a in sorted(x)[:-1])),
        "sum_product": lambda: total(a * b for a, b in pairs),
        "cosine_similarity": cosine,
        "cosine_distance": lambda: 1 - cosine(),
        "euclidean_distance": lambda: mpmath.sqrt(total((a - b) ** 2 for a, b in pairs)),
        "manhattan_distance": lambda: total(abs(a - b) for a, b in pairs),
        "jaccard_distance": lambda: 1 - total(map(min, pairs)) / total(map(max, pairs)),
    }[name]()


SINGLE = ["sum", "mean", "abs_mean", "norm1", "var", "std", "norm2", "squared_norm"]
PAIRED = [
    "sum_product",
    "cosine_similarity",
    "euclidean_distance",
    "manhattan_distance",
    "jaccard_distance",
]


@pytest.mark.parametrize("name", SINGLE + PAIRED)
@given(
    seed=st.integers(0, 2**32),
    dtype=st.sampled_from(FLOATS[:2] + FLOATS),
    offset=st.sampled_from([0, 1e3, 4e4]),
)
def test_within_an_ulp_on_every_axis(name, seed, dtype, offset):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 3000)
    arrays = [
        (offset + rng.lognormal(size=size)).astype(dtype) for _ in range(1 + (name in PAIRED))
    ]
    assert_everywhere(
        name, arrays, exact(name, *(x.astype("f8") for x in arrays)), 2 if dtype == "f8" else 0.51
    )


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("name", [*SINGLE, *PAIRED, "entropy", "logsumexp"])
def test_no_drift_over_a_long_slice(name, dtype):
    pattern, times = np.array([0.1, 0.7, 0.3], dtype), 100_000
    arrays = [pattern, pattern[::-1]][: 1 + (name in PAIRED)]
    expected = exact(name, *arrays)
    if name == "logsumexp":
        expected += mpmath.log(times)
    elif name in ("norm2", "euclidean_distance"):
        expected *= mpmath.sqrt(times)
    elif name in ("sum", "norm1", "squared_norm", "sum_product", "manhattan_distance", "entropy"):
        expected *= times
    assert_everywhere(
        name,
        [np.tile(x, times) for x in arrays],
        expected,
        3 if dtype == "f8" or name == "entropy" else 0.51,
    )


@pytest.mark.parametrize(
    "name",
    ["mean", "abs_mean", "std", "norm2", "var", "squared_norm", *PAIRED[1:], "cosine_distance"],
)
@pytest.mark.parametrize("size", [1.7e308, 1e200, 1e154, 1e-160, 1e-200, 1e-308, 1e-320])
def test_if_the_result_fits_it_is_right(any_size, name, size):
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 300)) * size
    x[40:140] *= 1e-250
    x[200:220] = 0
    arrays = [x] if name in SINGLE else [x, 1 + y / size if "cosine" in name else y]
    assert_everywhere(name, arrays, exact(name, *arrays), 20 if name == "cosine_distance" else 4)
    if name in SINGLE:
        assert_everywhere(name, [np.append(x, [nan] * 50)], exact(name, x), 4, skipna=True)


@pytest.mark.parametrize(
    "data, weight", [(1e300, 1e300), (1e-300, 1e-300), (1e150, 1e-300), (1, 1e308)]
)
def test_weights_of_any_size(any_size, data, weight):
    x, weights = np.array([1, 2, 4, 1e7]) * data, np.array([1, 1, 1, 0]) * weight
    for name in ("mean", "std"):
        assert_close(getattr(nd, name)(x, weights=weights), as_long(exact(name, x[:3])))


@pytest.mark.parametrize("value", [1e15 / 7, 0.1, 1.7e308, 1e-310, np.float32(287.3), 2**63 - 1])
def test_constant_data_has_no_variance(any_size, value):
    for x, axis in layouts(np.full(1001, value)):
        weights = np.random.default_rng(0).random(x.shape)
        for options in ({}, {"weights": weights}, {"where": weights < 0.5}):
            assert not nd.var(x, axis, **options).any()


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_an_outlier_first_does_not_spoil_the_variance(dtype):
    x = np.random.default_rng(0).normal(size=5000).astype(dtype)
    for outlier in (70, 1e4, 1e15):
        x[0] = outlier
        assert_everywhere("var", [x], exact("var", x), 4 if dtype == "f8" else 0.51)


SERIES = {
    "rising": lambda n, noise, eps: n * 0.1,
    "steep": lambda n, noise, eps: 1.0007**n,
    "falling": lambda n, noise, eps: 0.999**n,
    "last bits": lambda n, noise, eps: 1000.1 * (1 + np.round(noise) * eps),
    "offset": lambda n, noise, eps: 1 / (1000 * eps) + noise,
    "step": lambda n, noise, eps: noise + 1e5 * (n > 7777),
    "late outlier": lambda n, noise, eps: noise + 1e12 * (n == 19_000),
    "zeros first": lambda n, noise, eps: noise * (n > 9000) * 1e-12,
}


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("series", SERIES)
def test_the_variance_of_a_series_that_moves(any_size, series, dtype):
    rng = np.random.default_rng(0)
    x = SERIES[series](np.arange(20_011), rng.normal(size=20_011), np.finfo(dtype).eps).astype(
        dtype
    )
    ulps = 4 if dtype == "f8" else 0.51
    assert_everywhere("var", [x], exact_variance(x), ulps)
    gaps = rng.random(x.size) < np.linspace(1.2, -0.2, x.size)  # later blocks outweigh earlier
    assert_everywhere("nanvar", [np.where(gaps, nan, x)], exact_variance(x[~gaps]), ulps)


@pytest.mark.parametrize("first, later", [(0, 1e-300), (1e-250, 1e150), (1, 1e300), (1e300, 1)])
def test_a_deviation_across_a_change_of_scale(any_size, first, later):
    x = np.random.default_rng(0).normal(size=4000) * np.repeat([first, later], [2500, 1500])
    assert_everywhere("std", [x], exact("std", x), 4)


@pytest.mark.parametrize(
    "dtype, base",
    [("i8", 2**63 - 10), ("i8", -(2**63)), ("u8", 2**64 - 10), ("i4", 2**31 - 10), ("u1", 246)],
)
def test_integers_are_subtracted_before_they_are_rounded(any_size, dtype, base):
    x = np.array([base + i % 7 for i in range(100)], dtype)
    for name in ("var", "mean", "norm1", "norm2", "logsumexp"):
        assert_everywhere(name, [x], exact(name, x), 2)
    for name in ("euclidean_distance", "manhattan_distance"):
        assert_everywhere(name, [x, x[::-1]], exact(name, x, x[::-1]), 2)
    assert nd.argmax(x) == 6
    assert nd.hamming_distance(x, x[0]) == 0.85
    assert nd.scalar_eps(x, base + 1).sum() == 15


@pytest.mark.parametrize("columns", [1, 100])
@pytest.mark.parametrize("order", list(itertools.permutations([1e60, -1e60, 3.0, 1e44]))[::5])
def test_a_short_sum_that_cancels_is_within_the_bound_in_any_order(any_size, order, columns):
    """Which elements meet first depends on the layout and the CPU, as it does in NumPy."""
    x = np.tile(np.array(order)[:, None], columns)
    error = abs(nd.sum(x, 0) - math.fsum(order))
    assert (error <= 2 * np.spacing(math.fsum(map(abs, order)))).all()


def test_integers_cancel_exactly(any_size):
    assert nd.mean([2**62 + 1, -(2**62)]) == 0.5
    assert nd.manhattan_distance(np.int64([2**63 - 1, -1]), np.uint64([2**63, 0])) == 2
    assert nd.abs_max(np.int8([-128, 3])) == 128
    assert nd.abs_sum(np.int8([-128, -128])) == 256
    assert nd.sum_product(np.uint8([255] * 1000), np.uint8([255] * 1000)) == 65025000


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_each_term_of_entropy(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    powers = rng.uniform(
        np.log(float(info.smallest_subnormal)), np.log(float(info.max)) - 7, 50_000
    )
    x = np.concatenate(
        [np.exp(powers), rng.uniform(0.5, 2, 200_000), 1 + rng.normal(size=1000) * 1e-5]
    ).astype(dtype)
    long = reference.wide(x)
    assert_close(nd.entropy(x, ()), -long * np.log(long), 2)
    ordinary = slice(50_000, None)  # in blocks of their own, these take a quicker path
    assert_close(nd.entropy(x[ordinary], ()), (-long * np.log(long))[ordinary], 2)
    tiny = np.full(1000, info.smallest_subnormal * 3)
    assert_everywhere("entropy", [tiny], exact("entropy", tiny), 2 if dtype == "f4" else 500)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize(
    "x",
    [np.linspace(-9, -8, 5000), np.linspace(-60, 0, 5000), np.linspace(3e4, 0, 999), [1e30] * 40],
)
def test_logsumexp(any_size, x, dtype):
    x = np.array(x, dtype)
    assert_everywhere("logsumexp", [x], exact("logsumexp", x), 2, max(1, abs(x.max())))


@pytest.mark.parametrize("dtype, gap", [("f4", 30), ("f4", 95), ("f8", 50), ("f8", 720)])
def test_logsumexp_keeps_a_small_remainder(dtype, gap):
    x = np.full(300, -gap, dtype)
    x[117] = 0
    assert_everywhere("logsumexp", [x], exact("logsumexp", x), 4 if gap < 700 else 40)


def test_cosine_distance_of_close_vectors(any_size):
    x = np.random.default_rng(0).random(500)
    y = x * 3 + np.sin(np.arange(500)) * 1e-9
    assert_everywhere("cosine_distance", [x, y], exact("cosine_distance", x, y), 1e9)
    assert_everywhere("cosine_distance", [x, x], 0, 0)
    assert_everywhere("cosine_similarity", [x, x], 1, 0)


@pytest.mark.parametrize(
    "first, last, expected",
    [(0, -1e300, -0.0), (0, inf, nan), (inf, -1e-300, -inf), (inf, 0, nan), (nan, 0, nan)],
)
def test_a_long_product_after_a_zero_or_an_infinity(first, last, expected):
    for x, axis in layouts(np.array([first, *[1e30, 1e-20, 1e-10] * 400, last])):
        got = nd.prod(x, axis)
        np.testing.assert_equal(np.ravel(got)[-1], expected)


def test_products_overflow_only_in_the_result(any_size):
    assert_everywhere("prod", [np.tile([2.0**600, 2.0**-600], 400)], 1, 0)
    assert_everywhere("prod", [np.float32([2, 0.5] * 40_000)], 1, 0)
    assert nd.prod([5e-324, 2.0**1000, 2.0**74]) == 1
    assert not nd.cumprod(np.r_[0, np.full(200_000, 3.0)]).any()


PITFALLS = [
    (lambda: nd.mean(np.full((3_000_000, 2), 287.3, "f4"), axis=0), np.float32([287.3] * 2)),
    (lambda: nd.std(np.tile(np.float32([1000.25, 1000.75]), 2_000_000)), 0.25),
    (lambda: nd.var(4e12 + np.arange(1000.0) % 4), 1.25),
    (lambda: nd.var(np.tile(np.float16([10, 14]), 20_000)), 4),
    (lambda: nd.sum(np.ones(1000, BFLOAT16)), 1000),
    (lambda: nd.sum(np.full(5, 1_500_000_000, "i4")), 7500000000),
    (lambda: nd.sum(np.int64([2**53 + 1, 2, 4])), 9007199254740999),
    (lambda: nd.cumsum(np.full(2_000_000, 0.1, "f4"))[-1], 200000),
    (lambda: nd.linspace(10**18 + 1, 10**18 + 7, 4, dtype="i8") - 10**18, [1, 3, 5, 7]),
    (lambda: nd.linspace(0, 30, 23, dtype="i8")[11], 15),
    (lambda: nd.max(np.float32([3, nan, 8, 1, nan])), nan),
    (lambda: nd.argmax(np.float32([3, nan, 8, 1, nan])), 1),
    (lambda: nd.nanargmax([nan, -inf, -inf]), 1),
    (lambda: nd.nanargmax([[nan, 2], [nan, 7], [nan, 5]], axis=0, fill=-1), [-1, 1]),
    (
        lambda: nd.logsumexp(
            np.float32([[-inf, -inf], [inf, 1], [inf, inf], [-inf, 2], [inf, nan]]), 1
        ),
        [-inf, inf, inf, 2, nan],
    ),
    (lambda: nd.entropy([[0, 0, 0], [0, 1, 0], [-1, 0, 1], [inf, 0, -0.0]], 1), [0, 0, nan, -inf]),
    (lambda: nd.cosine_similarity(np.zeros(3), np.ones(3)), nan),
    (lambda: nd.var(np.arange(6.0).reshape(2, 3), axis=()), np.zeros((2, 3))),
    (lambda: nd.mean(np.zeros((0, 3), "f4"), axis=0), [nan] * 3),
    (lambda: nd.max(np.zeros((0, 3), "f4"), axis=1), []),
    (lambda: nd.logsumexp(np.zeros((2, 0)), axis=1), [-inf, -inf]),
    (lambda: nd.nanmean(np.arange(1, 7, dtype=">f4").reshape(2, 3), axis=0), [2.5, 3.5, 4.5]),
    (lambda: nd.mean(np.ma.masked_equal([4.0, -9999.0, 8.0], -9999.0)), 6),
    (lambda: nd.max(np.arange(24.0).reshape(1, 6, 4).transpose(1, 2, 0)), 23),
    (lambda: nd.argmax(np.arange(12.0).reshape(3, 4)[::-1, ::-2], axis=0), [0, 0]),
    (lambda: nd.sum((x := np.arange(1.0, 10).reshape(3, 3)), axis=0, out=x[0]), [12, 15, 18]),
    (lambda: nd.sum(np.uint8([0, 2, 255]).view(bool)), 2),
]


@pytest.mark.parametrize("call, expected", PITFALLS)
def test_known_fault(any_size, call, expected):
    np.testing.assert_array_equal(call(), expected)


def test_a_float64_running_sum_does_not_drift():
    for x, axis in layouts(np.full(200_000, 0.1)):
        assert_close(nd.cumsum(x, axis).max(), float(Fraction(0.1) * 200_000), 2)


def test_variance_of_bytes():
    x = (np.arange(12_000_000) % 256).astype("u1").reshape(-1, 3)
    assert_close(nd.var(x, axis=0), [5461.25] * 3, 2)


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_half_floats_are_read_exactly_and_rounded_once(dtype):
    every = np.arange(2**16, dtype="u2").view(dtype)
    with np.errstate(invalid="ignore"):
        wide = every.astype("f8")
    np.testing.assert_array_equal(nd.sum(every, (), dtype="f8"), wide)
    ordered = wide[: np.argmax(np.isinf(wide))]
    middle = (ordered[:-1] + ordered[1:]) / 2
    even = np.where(np.arange(middle.size) % 2, ordered[1:], ordered[:-1])
    for x, expected in [
        (np.nextafter(middle, 0), ordered[:-1]),
        (middle, even),
        (np.nextafter(middle, inf), ordered[1:]),
    ]:
        np.testing.assert_array_equal(nd.sum(-x, (), dtype=dtype).astype("f8"), -expected)
    np.testing.assert_array_equal(nd.sum([nan, 1e300], (), dtype=dtype).astype("f8"), [nan, inf])


def test_ddof_may_cancel_most_of_the_weights():
    weights, x = [0.1, 0.2, 0.7 + 2.0**-30], [1.0, 2.0, 4.0]
    exact = [Fraction(weight) for weight in weights]
    mean = sum(w * int(value) for w, value in zip(exact, x, strict=True)) / sum(exact)
    squares = sum(w * (int(value) - mean) ** 2 for w, value in zip(exact, x, strict=True))
    expected = float(squares / (sum(exact) - 1))
    assert nd.var(x, weights=weights, ddof=1) == pytest.approx(expected, rel=1e-15)
