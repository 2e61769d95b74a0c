"""Our reductions inside a user's ``@njit`` function.

A call outside is the yardstick for layouts, as other tests hold it to exact references. Each case
here takes a second or two to compile, so only a longer run tries every function and dtype.
"""

import math
import shutil
import textwrap
from fractions import Fraction
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import settings
from support.stock import EXTENTS, assert_close, python, relaid, values

import nd4numba as nd
from nd4numba.functions.named import is_reduction
from nd4numba.functions.registry import FUNCTIONS

CASES = [
    ("sum", "f8"),
    ("nanmean", "f4"),
    ("var", "f8"),
    ("max", "i2"),
    ("argmax", "f4"),
    ("nanargmin", "f8"),
    ("any", "?"),
    ("logsumexp", "f4"),
    ("sum_product", "c8"),
    ("std", "c16"),
    ("median", "f4"),
    ("nanpercentile", "f8"),
    ("sigma_clipped_stats", "u2"),
    ("nunique", "f4"),
]
if settings().max_examples > 15:
    CASES = [
        (name, dtype)
        for name in filter(is_reduction, FUNCTIONS)
        for dtype in ("f8", "f4", "i8", "u1", "?", "c16")
        if FUNCTIONS[name].source.reducer_for(np.dtype(dtype), np.dtype(dtype), False)
    ]


def compiled(source):
    return numba.njit(eval(source, {"nd": nd, "np": np}))


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except ValueError:
        return "refused"


def laid_out(rng, x):
    while not (view := relaid(rng, x)).dtype.isnative or not view.flags.aligned:
        pass
    return view


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_any_layout_gives_what_a_call_outside_does(name, dtype):
    taken = FUNCTIONS[name].parameters
    given = "x, y" if "y" in taken else "x, 30.0" if "q" in taken and "perc" in name else "x"
    given += ", 0.3" if "quantile" in name else ""
    source = f"lambda x, y, axes: nd.{name}({given}, axis=axes)"
    array = numba.types.Array(numba.from_dtype(np.dtype(dtype)), 4, "A")
    inside, outside = compiled(source), eval(source)
    inside.compile((array, array, numba.types.UniTuple(numba.int64, 2)))
    inside.disable_compile()
    rng = np.random.default_rng(0)
    for turn in range(150):
        shape = []
        for _ in range(4):
            fitting = [n for n in (1, 1, 1, *EXTENTS, 2500) if n * np.prod(shape) <= 8000]
            shape.append(int(rng.choice(fitting)) * (rng.random() > 0.01))
        shape = tuple(rng.permutation(shape))
        positive, specials = "entropy" in name, turn % 3 == 0 and dtype[0] == "f"
        x, y = (laid_out(rng, values(rng, shape, dtype, specials, positive)) for _ in "xy")
        y = y[:1] if turn % 4 == 0 and len(y) else y
        axes = tuple(int(a) - 4 * (turn % 2) for a in rng.permutation(4)[:2])
        got, expected = outcome(inside, x, y, axes), outcome(outside, x, y, axes)
        if isinstance(expected, str) or isinstance(got, str):
            assert got == expected or not x.size
            continue
        pairs = zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]
        for one, other in pairs:
            assert one.dtype == other.dtype
            assert_close(one, other, 64, scale=0 if "prod" in name[:7] else 100)


def test_one_slice_of_any_length_and_stride():
    inside = compiled("lambda x: (nd.sum(x), nd.nanmax(x), nd.argmin(x), nd.var(x, ddof=1))")
    peaked = np.zeros(1_100_003)
    for place in (0, 300_001, 824_000, 1_099_990, -1):  # in each stream, and in what they leave
        peaked[place] = peak = peaked.max() + 1
        assert inside(peaked)[1] == peak
    rng = np.random.default_rng(1)
    for length in (*range(2, 70), 255, 256, 257, 2047, 2049, 5000, 1_100_003):
        memory = rng.integers(-99, 99, 2 * length).astype("f8")
        for x in (memory[:length], memory[::-2]):
            total, most, where, variance = inside(x)
            assert (total, most, where) == (x.sum(), x.max(), x.argmin())
            exact = Fraction(int(x @ x) * length - int(x.sum()) ** 2, length * (length - 1))
            assert_close(variance, float(exact))


def test_the_promises_of_accuracy_and_range():
    inside = compiled("lambda x: (nd.mean(x, axis=0), nd.var(x), nd.norm2(x[:2, 0]))")
    mean, variance, _ = inside(np.full((3_000_000, 2), 287.3, "f4"))
    assert (mean.tolist(), variance) == ([np.float32(287.3)] * 2, 0)
    norm = compiled("lambda x: nd.norm2(x)")
    assert_close(norm(np.array([5e170, 12e170])), 13e170)
    assert_close(norm(np.tile([5e-170, 12e-170], 400)), 260e-170)


def test_keywords_known_only_at_run_time():
    x = np.array([[1, np.nan, 4, 9], [np.nan] * 4, [2, 2, 6, 10]], "f4")
    inside = compiled("""lambda x, skipna, number, qs: (
        nd.sum(x, 1, np.float64, initial=number, skipna=skipna, keepdims=True),
        nd.nanargmax(x, -1, fill=number),
        nd.covariance(x[2], x[2], ddof=number),
        nd.kurtosis(x[2], fisher=skipna, bias=True),
        nd.quantile(x, qs, axis=1, method="lower", skipna=True),
        nd.median_abs_deviation(x[2], scale=number),
        nd.minmax(x[2]),
    )""")
    total, index, covariance, kurtosis, quantiles, deviation, ends = inside(
        x, True, 2, np.array([0, 0.5])
    )
    assert (total.tolist(), total.dtype) == ([[16], [2], [22]], "f8")
    assert (index.tolist(), covariance, deviation, ends) == ([3, 2, 3], 22, 1, (2, 10))
    assert kurtosis == pytest.approx(197 / 121 - 3)
    np.testing.assert_array_equal(quantiles, [[1, np.nan, 2], [4, np.nan, 2]])
    total, _, _, kurtosis, *_ = inside(x, False, 2, np.array([0.5]))
    assert math.isnan(total[0, 0]) and kurtosis == pytest.approx(197 / 121)
    with pytest.raises(ValueError, match=r"quantile: q must be in the range \[0, 1\]"):
        inside(x, True, 2, np.array([1.5]))
    with pytest.raises(ValueError, match="scale must be finite and not 0"):
        inside(x, True, 0, np.array([0.5]))


def test_dates_and_mixed_dtypes():
    days = np.array(["2020-01-03", "NaT", "2020-01-01"], "M8[D]")
    inside = compiled("lambda t, a, b: (nd.nanmin(t), nd.nanmedian(t), nd.sum_product(a, b))")
    assert compiled("lambda x: nd.quantile(x, (0, 0.5))")(np.arange(4)).tolist() == [0, 1.5]
    least, middle, dot = inside(days, np.arange(40, dtype="u1"), np.array([0.5], "f4"))
    assert (str(least), str(middle), dot) == ("2020-01-01", "2020-01-02", 390)


def test_bad_values_raise():
    inside = compiled("lambda x, y, axes: nd.sum_product(x, y, axes) + nd.max(x) + nd.nanargmax(x)")
    x = np.ones((2, 3))
    for error, words, arguments in [
        (np.exceptions.AxisError, "axis is out of bounds", (x, x, (0, 2))),
        (ValueError, "axis is repeated", (x, x, (0, -2))),
        (ValueError, "do not broadcast", (x, np.ones((3, 2)), (0, 1))),
        (ValueError, "max: zero-size.*initial=", (x[:0], x[:0], (0, 1))),
        (ValueError, "All-NaN.*fill=", (x * np.nan, x, (0, 1))),
    ]:
        with pytest.raises(error, match=words):
            inside(*arguments)
    bounded = compiled("lambda x, start: nd.max(x, initial=start)")
    assert bounded(np.ones(0, "i1"), -128) == -128
    with pytest.raises(OverflowError, match="initial does not fit int8"):
        bounded(np.ones(1, "i1"), 128)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("nd.sum(x, where=x > 0)", "sum: where= is not supported"),
        ("nd.mean(x, weights=x)", "mean: weights= is not supported"),
        ("nd.var(x, 0, None, x)", "var: out= is not supported"),
        ("nd.sum(x, keepdims=flag)", "keepdims= must be a constant"),
        ("nd.sum(x, axis=1.5)", "axis must be an integer"),
        ("nd.sum(x, axis=(0, 1))", "axis names 2 axes"),
        ("nd.std(x, ddof=x)", "ddof= must be a real number"),
        ("nd.std(x, ddof=flag, correction=1)", "ddof and correction mean the same"),
        ("nd.quantile(x, 0.5, method='best')", "method='best' is not one of"),
        ("nd.sum(x, axes=0)", "unexpected keyword argument 'axes'"),
        ("nd.sum([1.0])", "x must be an array"),
        ("nd.max(x * 1j)", "complex numbers have no order"),
        ("nd.cumsum(x)", "cumsum does not reduce a slice to a value"),
    ],
)
def test_what_is_unsupported_is_a_typing_error(call, words):
    with pytest.raises(numba.TypingError, match=words):
        compiled(f"lambda x, flag: {call}")(np.ones(3), True)


def test_a_user_s_own_reduction():
    degree_days = nd.sum_of(lambda t: max(t - 10, 0))
    inside = numba.njit(lambda x: (degree_days(x, axis=0), degree_days(x[:, 0])))
    columns, first = inside(np.array([[8.0, 14.5], [21.0, 12.0]]))
    assert (columns.tolist(), first) == ([11, 6.5], 11)


USER = """
    import numba, numpy as np, nd4numba as nd

    @numba.njit(cache=True, parallel=True, fastmath=True)
    def rows(x):
        out = np.empty(len(x))
        for i in numba.prange(len(x)):
            out[i] = nd.nanmax(x[i]) + nd.sum(x[i, :2]) + nd.median(x[i, :3])
        return out

    @numba.njit(cache=True)
    def inner(x):
        return nd.max(x[:, 60:], axis=1)

    @numba.njit(cache=True)
    def outer(x):
        return inner(x) + 1
"""
RUN = """
    import numpy as np, nd4numba, user
    x = np.tile(np.arange(100.0), (2, 1))
    x[:, 50] = np.nan
    for function in map(vars(user).get, {}):
        print(function(x).tolist(), bool(function.stats.cache_hits), end=" ")
"""


def test_a_cached_function_outlives_our_cache_but_not_an_upgrade(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(nd.__file__).parent, tmp_path / "nd4numba", ignore=ignored)
    (tmp_path / "user.py").write_text(textwrap.dedent(USER))
    cache = tmp_path / "cache"

    def run(*names):
        return python(RUN.format(names), cwd=tmp_path, NUMBA_CACHE_DIR=cache)

    assert run("rows", "inner") == "[101.0, 101.0] False [99.0, 99.0] False"
    assert run("outer") == "[100.0, 100.0] False"  # it is compiled around the cached one
    shutil.rmtree(cache / "nd4numba")
    assert run("outer", "rows") == "[100.0, 100.0] True [101.0, 101.0] True"
    source = package / "spec.py"
    source.write_text(source.read_text().replace('"max", Extremum.MAX', '"max", Extremum.MIN'))
    assert run("outer") == "[61.0, 61.0] False"


def test_the_import_leaves_the_work_for_later():
    code = "import sys; print([m for m in sys.modules if 'overloads.' in m])"
    assert python(code) == "[]"
