"""Users' own reductions, against the plain Python loop over the same pieces."""

import collections
import functools
import math
import pickle
import types
from fractions import Fraction

import dask.array as da
import numba
import numpy as np
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.extending import register_jitable
from support.stock import assert_close, python, relaid, shapes_and_axes, values

import nd4numba as nd

TABLE = np.array([3.0, 1.0, 4.0, 1.0, 5.0])


def add_if_positive(acc, v):
    if v > 0:
        return acc[0] + v, acc[1] + 1
    return acc


def count_halvings(acc, v):
    """Its loop would never end on the noise in a lane that holds no element."""
    count = 0
    while abs(v) >= 1:
        v, count = v / 2, count + 1
    return (acc[0] + count,)


def add_pairs(a, b):
    return a[0] + b[0], a[1] + b[1]


def ratio(acc):
    return acc[0] / acc[1] if acc[1] else math.nan


PIECES = {
    "conditional_mean": ((0.0, 0), add_if_positive, add_pairs, ratio),
    "halvings": ((0,), count_halvings, lambda a, b: (a[0] + b[0],), lambda acc: acc[0]),
    "both_signs": (
        (False, False),
        lambda acc, v: (acc[0] or v < 0, acc[1] or v > 0),
        lambda a, b: (a[0] or b[0], a[1] or b[1]),
        lambda acc: acc[0] and acc[1],
    ),
    "largest_gap": (
        (-math.inf,),
        lambda acc, u, v: (max(acc[0], abs(u - v)),),
        lambda a, b: (max(a[0], b[0]),),
        lambda acc: acc[0],
    ),
}
TERMS = {
    "degree_days": lambda t: max(t - 0.5, 0.0),
    "crossings": lambda u, v: u * v < 0,
    "looked_up": lambda v: TABLE[int(abs(v)) % 5],
}
OF_TWO = ("largest_gap", "crossings")


@functools.cache
def made(name):
    if name in TERMS:
        return nd.sum_of(TERMS[name], name=name)
    return nd.reducer(*PIECES[name], name=name)


def by_loop(name, *lines):
    rows = zip(*(np.asarray(line).tolist() for line in lines), strict=True)
    if name in TERMS:
        return math.fsum(TERMS[name](*row) for row in rows)
    init, step, _, finalize = PIECES[name]
    return finalize(functools.reduce(lambda acc, row: step(acc, *row), rows, init))


def by_loops(name, arrays, axes, counts):
    ends = range(-len(axes), 0)
    counts, *arrays = (np.moveaxis(a, axes, ends) for a in (counts, *arrays))
    shape = counts.shape[: counts.ndim - len(axes)]
    own = [by_loop(name, *(a[i][counts[i]] for a in arrays)) for i in np.ndindex(shape)]
    return np.reshape(own, shape)


@pytest.mark.parametrize("name", [*PIECES, *TERMS])
@settings(max_examples=30)
@given(shapes_and_axes(empty=True), st.sampled_from(["f8", "f4", "u1"]), st.booleans())
def test_any_layout_agrees_with_a_loop(name, case, dtype, has_gaps):
    rng, shape, axes = case
    arrays = [values(rng, shape, dtype) for _ in range(1 + (name in OF_TWO))]
    counts, options = np.ones(shape, bool), {}
    if has_gaps:
        options = {"where": rng.random(shape) < 0.8, "skipna": True}
        if dtype != "u1":
            arrays[-1][rng.random(shape) < 0.1] = np.nan
        counts = np.asarray(options["where"] & ~np.isnan(arrays[-1]))
    got = made(name)(*(relaid(rng, a) for a in arrays), axes, **options)
    assert_close(got, by_loops(name, arrays, axes, counts), ulps=64)


def test_the_dtype_is_what_the_last_piece_returns():
    x = np.float32([1, -2])
    kinds = [made(name)(x).dtype for name in ("conditional_mean", "halvings", "both_signs")]
    assert kinds == [np.float64, np.int64, bool]
    assert made("degree_days")(x, dtype="f4").dtype == np.float32


def test_masks_out_and_keepdims():
    x, out = np.ma.array([[1.0, 9, 3], [4, 4, -1]], mask=[[0, 1, 0], [0, 0, 0]]), np.zeros((2, 1))
    made("conditional_mean")(x, 1, out=out, keepdims=True)
    assert out.tolist() == [[2], [4]]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_sum_of_terms_is_as_accurate_as_a_pairwise_sum(axis):
    x = np.moveaxis(np.full((1_000_000, 3), 0.6), 0, axis).copy()
    assert_close(made("degree_days")(x, axis), [float(Fraction(0.6 - 0.5) * 10**6)] * 3)


def test_a_textbook_merge_never_gets_an_empty_side():
    mean = nd.reducer(
        (0.0, 0),
        lambda acc, v: (acc[0] + (v - acc[0]) / (acc[1] + 1), acc[1] + 1),
        lambda a, b: (a[0] + (b[0] - a[0]) * b[1] / (a[1] + b[1]), a[1] + b[1]),
        lambda acc: acc[0],
    )
    assert mean([1.0, 2.0, 6.0]) == 3


def test_jitted_pieces_divide_by_zero_as_numpy_does():
    assert nd.sum_of(numba.njit(lambda v: 1 / v))([1.0, 0.0]) == np.inf


@pytest.mark.parametrize("name", ["conditional_mean", "degree_days", "halvings"])
def test_groups_windows_streams_and_aggregate(name):
    rng, op = np.random.default_rng(0), made(name)
    x, labels = 4 * rng.normal(size=300), rng.integers(0, 5, 300)
    groups = [by_loop(name, x[labels == label]) for label in range(5)]
    assert_close(nd.group_reduce(x, labels, op), groups, 16)
    windows = [by_loop(name, x[end - 9 : end]) for end in range(9, 301)]
    assert_close(nd.rolling(x, 9, op)[8:], windows, 16)
    stream = pickle.loads(pickle.dumps(nd.Accumulator(op).update(x[:70])))
    assert_close(stream.update(x[70:]).result(), by_loop(name, x), 16)
    both = nd.aggregate(x, [op, "max"])
    assert both == pytest.approx({name: by_loop(name, x), "max": x.max()})


def test_a_dask_cluster():
    x = np.random.default_rng(0).normal(size=(40, 7))
    lazy = made("conditional_mean")(da.from_array(x, chunks=(9, 4)), 0)
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as local, Client(local, set_as_default=False) as client:
        got = client.compute(lazy).result()
    assert_close(got, [by_loop("conditional_mean", column) for column in x.T], 16)


def test_the_same_bits_for_any_thread_count():
    code = """
        op = nd.reducer(
            (0.0,), lambda a, v: (a[0] + v * v,), lambda a, b: (a[0] + b[0],), lambda a: a[0]
        )
        x = np.random.default_rng(0).normal(size=(1500, 1501))
        print([op(x, axis).tobytes().hex() for axis in (None, 0, 1)])
    """
    assert python(code, NUMBA_NUM_THREADS=1) == python(code, NUMBA_NUM_THREADS=5)


def test_closures_over_different_values_share_no_code():
    ops = []
    for limit in (1.0, 2.0):
        ops.append(nd.sum_of(lambda v: v > limit, name="above"))  # noqa: B023
    assert [op([0.5, 1.5, 2.5]) for op in ops] == [2, 1]
    assert nd.aggregate([0.5, 1.5, 2.5], ops) == {"above": 2, "above_2": 1}


def test_a_cell_that_is_run_again_gets_the_new_code():
    notebook, results = {"nd": nd, "__name__": "__main__"}, []
    for factor in (2, 3):
        cell = f"def term(v):\n    return {factor} * v\nop = nd.sum_of(term)"
        exec(compile(cell, "<cell>", "exec"), notebook)
        results.append(notebook["op"]([1.0, 2.0]))
    assert results == [6, 9]


def uses_a_file(acc, v):
    total = acc[0] + v
    return total, len(open("notes").name)


def raises(acc, v):
    if v < 0:
        raise ValueError("negative")
    return acc


@pytest.mark.parametrize(
    "step, offset, words",
    [
        (uses_a_file, 2, "cannot be compiled by Numba"),
        (raises, 2, "cannot raise"),
        (lambda acc, v: ((1.0, 2.0)[int(v)], 0), 0, "can raise an exception"),
        (lambda acc, v: (acc[0], acc[1] + v), 0, "float64 in field 1 .* init has int64"),
        (lambda acc, v: acc[0] + v, 0, "must return a tuple of 2"),
        (lambda acc: acc, 0, "takes 1 arguments"),
    ],
)
def test_a_bad_piece_is_named_with_its_line(step, offset, words):
    line = step.__code__.co_firstlineno + offset
    with pytest.raises(TypeError, match=rf"mine: step \(.*, line {line}\).*{words}") as caught:
        nd.reducer((0.0, 0), step, add_pairs, ratio, name="mine")([1.0])
    assert len(str(caught.value)) < 500


def test_a_bad_init():
    with pytest.raises(TypeError, match="init must be a tuple"):
        nd.reducer(0.0, add_if_positive, add_pairs, ratio)
    with pytest.raises(ValueError, match="init must be the identity"):
        nd.reducer((1.0, 0), add_if_positive, add_pairs, ratio)


@pytest.mark.parametrize("dtype", ["c8", "M8[s]"])
def test_other_kinds_of_element_are_refused(dtype):
    with pytest.raises(TypeError, match="degree_days"):
        made("degree_days")(np.zeros(3, dtype))


def test_values_in_modules_tuples_and_jitable_functions_are_frozen():
    settings, inner = types.ModuleType("settings"), types.ModuleType("settings.inner")
    settings.inner, inner.T0, table = inner, 1, np.array([10.0, 100.0])
    pair = collections.namedtuple("Pair", "one tables")(1, (table,))
    limit = 1000

    @register_jitable
    def bonus():
        return limit

    def make():
        return nd.sum_of(lambda v: (v > settings.inner.T0) + pair.tables[0][0] + bonus())

    first, twin = make(), make()
    inner.T0, table[0], limit = 2, 20, 2000
    second = make()
    assert (first([2]), second([2])) == (1011, 2020)
    code = f"import pickle; print(pickle.loads({pickle.dumps(first)!r})([2]))"
    assert float(python(code)) == 1011
    assert nd.Accumulator(first).merge(nd.Accumulator(twin).update([2])).result() == 1011
    inner.T0, table[0], limit = 2, 10, 1000
    with pytest.raises(ValueError, match="other ops"):
        nd.Accumulator(first).merge(nd.Accumulator(make()))
