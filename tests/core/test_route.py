"""The route of a call: the memo, tiny arrays, plans for any length, and noOp."""

import itertools
import sys

import numpy as np
import pytest
from hypothesis import given
from support import reference
from support.checks import check
from support.stock import relaid, shapes_and_axes, values
from support.variants import variant

import nd4numba as nd
from nd4numba import ops
from nd4numba.core import route, sharing
from nd4numba.core.over import axes as over_axes
from nd4numba.functions.registry import FUNCTIONS
from nd4numba.kernels.plans.job import Job
from nd4numba.kernels.reducer import Mode
from nd4numba.kernels.runtime import memo
from nd4numba.warming import examples

X = np.array([[3.0, 1.0], [2.0, 5.0]])
NAMES = [name for name in FUNCTIONS if name in reference.REDUCTIONS]


@pytest.fixture
def jobs(monkeypatch):
    """Those that have run."""
    found, run = [], Job.run
    memo.entries.clear()  # a step that is kept has the true method
    monkeypatch.setattr(Job, "run", lambda job, *given: found.append(job) or run(job, *given))
    yield found
    memo.entries.clear()


def test_a_function_and_its_class_make_the_same_call(monkeypatch):
    calls, chosen = [], route.route
    monkeypatch.setattr(route, "route", lambda *given: calls.append(given[0]) or chosen(*given))
    memo.entries.clear()
    nd.var(X, (0,), ddof=1, keepdims=True)
    ops.Variance(X, 0, keepDims=True).exec()
    (function,), (cls,) = calls
    assert function._replace(caller=cls.caller, convention=cls.convention) == cls


def test_options_that_compare_equal_are_not_mixed_up():
    empty = np.empty((0, 2))
    assert nd.argmin(empty, 0, fill=1).tolist() == [1, 1]
    with pytest.raises(TypeError, match="fill must be an integer"):
        nd.argmin(empty, 0, fill=1.0)
    for zero in (0.0, -0.0, 0.0):
        assert np.signbit(nd.max(empty, initial=zero)) == np.signbit(zero)
    for axis, other in ((1, True), (1, 1.0), ((1,), (True,)), ((1,), (1.0,))):
        assert nd.sum(X, axis).tolist() == [4, 7]
        with pytest.raises(TypeError, match="an axis must be an integer"):
            nd.sum(X, other)
    big = np.int64([2**53])
    assert [nd.max(big, initial=n) for n in (2**53 + 1, float(2**53))] == [2**53 + 1, 2**53]


class Cell:
    """Like a tensor: it hashes by identity, and can change."""

    def __init__(self, value):
        self.value = value

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.value, dtype)

    def __bool__(self):
        return bool(self.value)


def test_an_option_may_change_between_calls():
    cell = Cell(0)
    for cell.value in (0, 1, 0):
        assert nd.sum(X, initial=cell) == 11 + cell.value
        assert nd.var(X, ddof=cell) == pytest.approx(X.var(ddof=cell.value))
        assert nd.sum(X, keepdims=cell).ndim == 2 * cell.value
        assert nd.cumsum(X, exclusive=cell)[0] == 3 * (1 - cell.value)


def test_what_depends_on_values_or_addresses_is_checked_every_time():
    weights, gaps, out = np.ones(2), X.copy(), np.empty(2)
    for _ in range(2):
        nd.var(X, 0, weights=weights), nd.nanargmax(gaps, 0), nd.sum(X, 0, out=out)
    weights[0], gaps[:, 0], out.flags.writeable = -1, np.nan, False
    for call, message in [
        (lambda: nd.var(X, 0, weights=weights), "negative"),
        (lambda: nd.nanargmax(gaps, 0), "All-NaN"),
        (lambda: nd.sum(X, 0, out=out), "read-only"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    x = np.ones((300, 2000))
    nd.sum(x, 0, out=np.empty(2000))
    assert (nd.sum(x, 0, out=x[-1]) == 300).all()


def test_a_missing_second_array_is_refused_after_a_call_that_had_one():
    for _ in range(2):
        assert nd.sum_product(X, X) == 39
    with pytest.raises(TypeError, match="expected an array, got None"):
        nd.sum_product(X, None)


def test_layouts_and_conventions_are_not_mixed_up():
    x = np.arange(4, dtype="i2").reshape(2, 2)
    for _ in range(2):
        assert (nd.sum(x, 0).dtype, ops.Sum(x, 0).exec().dtype) == ("i8", "i2")
        assert nd.sum(x.T, 0).tolist() == [1, 5]
        assert nd.sum(x.view(">i2"), 0).tolist() == [512, 1024]
        assert type(nd.sum(np.ma.MaskedArray(x), 0)) is np.ma.MaskedArray
        assert nd.sum(np.ma.masked_equal(x, 3), 0).tolist() == [2, 1]


def test_the_memo_is_bounded_and_holds_no_array():
    x, labels = np.ones((2, memo.MOST_ENTRIES)), np.arange(memo.MOST_ENTRIES) % 3
    before = sys.getrefcount(x), sys.getrefcount(labels)
    for width in range(2, x.shape[1]):
        assert nd.sum(x[:, :width]) == 2 * width
    nd.sum(np.ma.masked_equal(x, 0), 0, where=x > 0), nd.cumsum(x, 1, out=x)
    nd.group_reduce(x, labels, ["argmax", "median"], 1), nd.rolling(x, 3, ["var", "median"])
    nd.histogram(x, labels[:3]), nd.Accumulator("mean").update(x)
    assert len(memo.entries) == memo.MOST_ENTRIES
    assert (sys.getrefcount(x), sys.getrefcount(labels)) == before


def test_a_loop_over_more_layouts_than_the_memo_holds_still_finds_most(monkeypatch):
    monkeypatch.setattr(memo, "MOST_ENTRIES", 100)
    memo.entries.clear()
    misses = sum(not memo.recall((n % 110,)) and memo.remember((n % 110,), 1) for n in range(5500))
    memo.entries.clear()
    assert misses < 5500 / 4


def test_a_tiny_array_of_a_new_shape_is_not_planned(jobs):
    rng = np.random.default_rng(0)
    memo.entries.clear()
    for rows, columns in itertools.product(range(2, 17), repeat=2):
        x = relaid(rng, rng.integers(0, 99, (rows, columns)).astype("f8")).astype("f8", copy=False)
        for name, axis in itertools.product(("sum", "argmin", "median"), (None, 0, 1)):
            np.testing.assert_array_equal(getattr(nd, name)(x, axis), getattr(np, name)(x, axis))
        expected = np.quantile(x, [[0, 0.5]], 1, keepdims=True)
        np.testing.assert_array_equal(nd.quantile(x, [[0, 0.5]], 1, keepdims=True), expected)
    assert not jobs and len(memo.entries) < 30


@pytest.mark.parametrize("size", [sharing.TINY, sharing.TINY + 1])
def test_the_bits_of_a_small_result_do_not_depend_on_what_came_before(size):
    x = np.random.default_rng(0).lognormal(size=2 * size)
    results = set()
    for earlier in (0, size // 2 + 9, size - 1, size + 1, size):
        memo.entries.clear()
        nd.sum(x[:earlier]), nd.var(x[:earlier, None], 0)
        results.add((nd.sum(x[:size]), nd.var(x[:size, None], 0)[0]))
    assert len(results) == 1


def test_a_tiny_result_lies_in_memory_as_its_input_does():
    x = np.arange(24.0).reshape(2, 3, 4)
    for view in (x, x.T, x, x.T):
        got, expected = nd.sum(view, 1), view.sum(1)
        assert (got.tolist(), got.strides) == (expected.tolist(), expected.strides)


@pytest.mark.parametrize("inner", [(), (1,), (3,), (16,), (2, 5), (41,)])
@pytest.mark.parametrize("dtype", ["f4", ">f8", "i2"])
def test_lengths_share_a_plan(inner, dtype, jobs):
    whole = np.random.default_rng(0).integers(-9, 10, (600, *inner)).astype(dtype)
    lengths = [*range(17, 70), 127, 128, 129, 257, 271, 272, 273, 511, 512, 513, 600]
    for axis in (None, *range(whole.ndim)):
        for name in ("sum", "argmin", "max", "cumsum"):
            jobs.clear()
            for length in lengths:
                x = whole[:length]
                got = getattr(nd, name)(x, axis)
                np.testing.assert_array_equal(got, getattr(np, name)(x, axis))
            assert len(set(jobs)) <= 6  # one for each power of two from 32 to 1024


def test_a_plan_for_any_length_takes_options_and_still_checks_shapes():
    x = np.arange(1.0, 301)[::3]
    for n in (40, 33, 64):
        a, chosen = x[:n], np.arange(n) % 2 == 0
        assert nd.sum_product(a, a) == a @ a
        assert nd.mean(a, where=chosen, weights=a) == pytest.approx(np.average(a, 0, a * chosen))
        assert nd.cumsum(a, reverse=True).tolist() == np.cumsum(a[::-1])[::-1].tolist()
        assert nd.var(a[:, None], 1).tolist() == [0] * n
    with pytest.raises(ValueError, match=r"shapes \(40,\) and \(41,\)"):
        nd.sum_product(x[:40], x[:41])


@pytest.mark.parametrize("shape", [(100,), (37, 90), (50, 7, 9)])
def test_out_changes_no_bit_of_a_small_result(shape):
    x = np.random.default_rng(0).lognormal(size=shape)
    for function, axis in itertools.product((nd.sum, nd.var, nd.cumsum), range(x.ndim)):
        expected = function(x, axis)
        for order in "CF":
            out = np.empty(expected.shape, order=order)
            np.testing.assert_allclose(
                function(x, axis, out=np.flip(out) if out.ndim else out), expected
            )
            if order == "C":
                assert function(x, axis, out=out).tobytes() == expected.tobytes()
            np.testing.assert_allclose(function(x, axis, out=out), expected)


@pytest.mark.parametrize("name", NAMES)
@given(case=shapes_and_axes(most=600))
def test_no_op_gives_what_the_reduction_would(name, case):
    rng, shape, axes = case
    shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    function, taken = getattr(nd, name), FUNCTIONS[name].parameters
    dtype, has_gaps, _, _ = variant(rng, name)
    inputs = [relaid(rng, values(rng, shape, dtype, True)) for _ in range(1 + ("y" in taken))]
    options = {}
    if has_gaps:
        options = {"where": rng.random(shape) < 0.7} | dict.fromkeys({"initial", "fill"} & taken, 1)
    got = function(*inputs, axes, **options)
    if not options:
        check(name, inputs, axes, np.asarray(got))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(over_axes, "_no_op", over_axes.engine.reducers)
        memo.entries.clear()
        expected = function(*inputs, axes, **options)
    memo.entries.clear()
    assert got.dtype == expected.dtype
    if got.dtype.kind == "V":  # NumPy 2.0 does not see a bfloat16's NaN
        got, expected = got.astype("f4"), expected.astype("f4")
    np.testing.assert_array_equal(got, expected, strict=True)


def test_a_trivial_reduction_runs_no_reducing_kernel(jobs):
    x = np.float32([[-3.0], [4.0]])
    reductions = [cls for cls in ops.REGISTRY.values() if hasattr(cls, "noOp")]
    calls = [
        lambda: nd.norm2(x, 1),
        lambda: nd.var(x, ()),
        lambda: nd.aggregate(np.ma.masked_less(x, 0), ["sum", "argmax"], 1),
        *(next(examples(cls, x)).detached(dimensions=1).exec for cls in reductions),
    ]
    for call in calls:
        jobs.clear()
        call()
        kernels = [kernel for job in jobs for kernel in job.tables.plan.work.kernels]
        assert {kernel.specialization.mode for kernel in kernels} == {Mode.NO_OP}
    assert ops.Norm2(x, 1).noOp().tolist() == [3, 4]
    assert not np.shares_memory(nd.sum(x, 1), x)


def test_a_subclass_s_no_op_is_taken():
    class Marked(ops.Norm2):
        def noOp(self):
            return super().noOp() + 100

    assert Marked(np.array([[-3.0]]), 0).exec() == 103
    assert Marked(np.array([[3.0], [4.0]]), 0).exec() == 5


def test_a_plan_prints_itself(jobs):
    nd.var(np.ones((300, 500), ">f4").T, 1)
    text = str(jobs[0])
    for part in (
        "Variance",
        "(1, 300, 500), strides (0, 2000, 4), staged",
        "Contiguous",
        "workers",
    ):
        assert part in text
