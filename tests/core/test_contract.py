"""Every route keeps one contract: for ``out``, masks, ``where``, weights, empty slices and memory.

Each is asked for what amounts to a reduction down the columns, and is held to NumPy's.
"""

import tracemalloc
from typing import NamedTuple

import dask.array as da
import numpy as np
import pytest

import nd4numba as nd


class Route(NamedTuple):
    name: str
    run: object  # takes x, an op's name, and keywords
    rows: object  # of its whole result, from those of x; or None if it has no such axis
    repeats: int = 1  # of the columns, which take it past the sizes that share their plans

    @property
    def is_lazy(self):
        return self.name.startswith("lazy")

    @property
    def is_window(self):
        """Whether it has a result for each element. A running one's window has no start."""
        return self.name.endswith(("window", "running"))

    def wide(self, x):
        is_array = isinstance(x, np.ndarray) and x.ndim == 2
        return x[:, np.arange(x.shape[1] * self.repeats) % x.shape[1]] if is_array else x

    def shape(self, x):
        columns = x.shape[1] * self.repeats
        return (columns,) if self.rows is None else (self.rows(len(x)), columns)

    def whole(self, x, op, **keywords):
        keywords = {k: v if k == "out" else self.wide(v) for k, v in keywords.items()}
        result = self.run(self.wide(x), op, **keywords)
        return result.compute(scheduler="sync") if self.is_lazy else result

    def __call__(self, x, op, **keywords):
        """The reduction of each column of ``x``."""
        result = self.whole(x, op, **keywords)
        return (result if self.rows is None else result[-1])[: x.shape[1]]


def plain(x, op, **keywords):
    return getattr(nd, op)(x, axis=0, **keywords)


def aggregate(x, op, out=None, **keywords):
    out = None if out is None else {op: out}
    return nd.aggregate(x, [op, "count"], 0, out=out, **keywords)[op]


def group(x, op, **keywords):
    return nd.group_reduce(x, np.zeros(len(x), int), op, 0, size=1, **keywords)


def window(x, op, **keywords):
    return nd.rolling(x, len(x), op, 0, min_count=0, **keywords)


def timed(x, op, **keywords):
    return nd.rolling(x, np.inf, op, 0, times=np.arange(len(x)), min_count=0, **keywords)


def box(x, op, **keywords):
    return nd.rolling(x, (len(x),), op, (0,), min_count=0, **keywords)


def block(x, op, **keywords):
    return nd.block_reduce(x, 1000, op, 0, **keywords)


def one_bin(x, op, **keywords):
    return nd.bin_reduce(x, np.zeros(len(x)), op, [0, 1], axis=0, **keywords)[0]


def labelled(run):
    """Any element might be in no group, so an ``out`` of indices needs a fill."""

    def with_labels(x, op, **keywords):
        fill = {"fill": 0} if op == "argmax" and "out" in keywords else {}
        return run(x, op, labels=np.zeros(len(x), int), **fill | keywords)

    return with_labels


def running(x, op, **keywords):
    """It keeps indices as integers, so the fill stands where a window has NaN."""
    if op != "argmax" or keywords.keys() & {"fill", "out"}:
        return nd.running(x, op, 0, min_count=0, **keywords)
    indices = nd.running(x, op, 0, min_count=0, fill=-1, **keywords)
    return np.where(indices < 0, np.nan, indices)


def counted_group(x, op, **keywords):
    return group(x, op, min_count=1, **keywords)


def varying_group(x, op, **keywords):
    return nd.group_reduce(x, np.broadcast_to(0, x.shape), op, 0, size=1, **keywords)


def stream(x, op, **keywords):
    arrays = {key: keywords.pop(key) for key in ("weights", "where") if key in keywords}
    accumulator = nd.Accumulator(op, 0, **keywords)
    for rows in (slice(1), slice(1, None)):
        accumulator.update(x[rows], **{key: array[rows] for key, array in arrays.items()})
    return accumulator.result()


def lazily(run):
    return lambda x, op, **keywords: run(da.from_array(x, (2, -1), asarray=False), op, **keywords)


ROUTES = [
    Route("tiny", plain, None),
    Route("planned", plain, None, 5000),
    Route("aggregate", aggregate, None, 50),
    Route("group", group, lambda rows: 1),
    Route("window", window, lambda rows: rows),
    Route("timed window", timed, lambda rows: rows),
    Route("box window", box, lambda rows: rows),
    Route("block", block, lambda rows: 1),
    Route("bin", one_bin, lambda rows: 1),
    Route("varying group", varying_group, lambda rows: 1),
    Route("labelled window", labelled(window), lambda rows: rows),
    Route("running", running, lambda rows: rows),
    Route("labelled running", labelled(running), lambda rows: rows),
    Route("stream", stream, None),
    Route("lazy", lazily(plain), None),
    Route("lazy group", lazily(group), lambda rows: 1),
    Route("lazy window", lazily(window), lambda rows: rows),
    Route("lazy timed window", lazily(timed), lambda rows: rows),
    Route("lazy block", lazily(block), lambda rows: 1),
    Route("lazy running", lazily(running), lambda rows: rows),
]
WITH_OUT = [route for route in ROUTES if not route.is_lazy and route.name != "stream"]
X = np.array([[4.0, -1, 2], [1, 7, 2], [9, 0, 3], [2, 5, 8], [6, 3, 1]])
COUNTS = np.array([[1, 0, 1], [1, 1, 0], [0, 1, 1], [1, 1, 0], [1, 0, 1]], bool)
NUMPY = {"sum": np.sum, "var": np.var, "argmax": np.argmax, "median": np.median}


def over(routes):
    return pytest.mark.parametrize("route", routes, ids=lambda route: route.name)


def with_ops(routes, ops=tuple(NUMPY)):
    cases = [(r, op) for r in routes for op in ops if r.name != "stream" or op != "median"]
    return pytest.mark.parametrize(("route", "op"), cases, ids=lambda v: getattr(v, "name", v))


def of_those_that_count(op):
    if op == "argmax":
        return np.where(COUNTS, X, -np.inf).argmax(0)
    return [NUMPY[op](column[counts]) for column, counts in zip(X.T, COUNTS.T, strict=True)]


@with_ops(ROUTES)
def test_a_mask_and_where_hide_the_same_elements(route, op):
    np.testing.assert_allclose(route(X, op), NUMPY[op](X, 0))
    np.testing.assert_allclose(route(X, op, where=COUNTS), of_those_that_count(op))
    masked = route(np.ma.MaskedArray(X, ~COUNTS), op)
    np.testing.assert_allclose(masked, of_those_that_count(op))
    assert np.ma.isMaskedArray(masked) != route.is_window and not np.ma.is_masked(masked)


@with_ops(ROUTES, ["var", "argmax", "median"])
def test_a_slice_that_is_all_masked(route, op):
    got = route(np.ma.MaskedArray(X, np.broadcast_to([False, True, False], X.shape)), op)
    missing = np.isnan(got) if route.is_window else got.mask
    assert missing.tolist() == [False, True, False]


@over(ROUTES)
def test_a_slice_that_where_empties(route):
    where = np.broadcast_to([True, False, True], X.shape)
    assert route(X, "sum", where=where).tolist() == [22, 0, 16]
    assert np.isnan(route(X, "var", where=where)).tolist() == [False, True, False]
    assert route(X, "max", where=where, initial=-5).tolist() == [9, -5, 8]
    assert route(X, "argmax", where=where, fill=-3).tolist() == [2, -3, 3]
    if route.is_window:  # it has NaN for what the others refuse
        return
    with pytest.raises(ValueError, match="pass initial="):
        route(X, "max", where=where)
    with pytest.raises(ValueError, match="leaves a slice empty; pass fill="):
        route(X, "argmax", where=where)
    if route.name != "stream":
        with pytest.raises(ValueError, match="no element to choose; convert x to floats"):
            route(X.astype(int), "quantile", q=0.5, method="lower", where=where)


@over([route for route in ROUTES if not route.is_window and "block" not in route.name])
def test_an_axis_of_no_length(route):
    assert route(X[:0], "sum").tolist() == [0, 0, 0]
    assert np.isnan(route(X[:0], "var")).all()
    assert route(X[:0], "argmax", fill=-3).tolist() == [-3] * 3
    assert route.name == "stream" or np.isnan(route(X[:0], "median")).tolist() == [True] * 3
    with pytest.raises(ValueError, match="pass fill="):
        route(X[:0], "argmax")


@over(ROUTES)
def test_weights(route):
    weights = np.array([1.0, 0, 2, 3, 1])
    repeated = np.repeat(X, weights.astype(int), 0)
    np.testing.assert_allclose(route(X, "var", weights=weights), repeated.var(0))
    with pytest.raises(ValueError, match="some weights are negative"):
        route(X, "var", weights=weights - 1)
    with pytest.raises(ValueError, match="does not broadcast"):
        route(X, "var", weights=np.ones(7))
    if route.name != "stream":
        options = {"q": 0.4, "method": "inverted_cdf"}
        got = route(X, "quantile", weights=weights + 1, **options)
        assert got.tolist() == np.quantile(X, axis=0, weights=weights + 1, **options).tolist()
        with pytest.raises(ValueError, match="weights must be finite, and 0 or more"):
            route(X, "quantile", weights=weights - 1, **options)
        with pytest.raises(ValueError, match="weights need method='inverted_cdf'"):
            route(X, "quantile", weights=weights, q=0.4)


def layouts(shape, dtype):
    yield np.zeros(shape, dtype, "F")
    yield np.flip(np.zeros(shape, dtype))
    yield np.zeros((*shape, 3), np.dtype(dtype).newbyteorder())[..., 1]


@with_ops(WITH_OUT)
def test_out_of_any_layout_and_dtype(route, op):
    expected = route.whole(X, op, **({"fill": 0} if op == "argmax" else {}))
    for dtype in ("i8", "u1") if op == "argmax" else ("f8", "f4", "c16"):
        for out in layouts(route.shape(X), dtype):
            assert route.whole(X, op, out=out) is out
            np.testing.assert_array_equal(out, expected.astype(dtype))


@with_ops(WITH_OUT, ["sum", "median"])
def test_out_may_lie_in_the_input_and_may_have_a_mask(route, op):
    x = np.ascontiguousarray(route.wide(X))
    out = x if route.is_window else x[-1].reshape(route.shape(X))
    np.testing.assert_array_equal(route.run(x, op, out=out), route.whole(X, op))
    out = np.ma.masked_all(route.shape(X))
    assert route.whole(X, op, out=out) is out and not out.mask.any()


@over([*WITH_OUT, Route("group with min_count", counted_group, lambda rows: 1)])
def test_a_wider_out_keeps_the_digits(route):
    x = np.float32([[1e8], [1], [1]])
    assert route(x, "sum", out=np.empty(route.shape(x))).tolist() == [100_000_002]


@over(WITH_OUT)
def test_a_bad_out_is_refused_and_left_as_it_was(route):
    tall, shape = np.arange(300.0)[:, None], route.shape(X)
    frozen = np.broadcast_to(np.full(shape, 7.0), shape)
    lower = {"q": 1, "method": "lower"} | ({"fill": 0} if route.is_window else {})
    negative = {"weights": -np.ones(5), "q": 0.5, "method": "inverted_cdf"}
    no_index = "starts with an element" if "running" in route.name else "All-NaN|expected float64"
    cases = [
        (tall, "argmax", np.full(route.shape(tall), 7, "i1"), {}, "cannot hold every index"),
        (X, "argmax", np.full(shape, 7, "u1"), {"fill": -1}, "cannot hold every index"),
        (X.astype("i8"), "quantile", np.full(shape, 7, "i1"), lower, "cannot hold every int64"),
        (X, "sum", np.full(shape, 7), {}, "out has dtype int64, expected float64"),
        (X, "sum", np.full((*shape, 2), 7.0), {}, "out has shape"),
        (X, "median", frozen, {}, "read-only"),
        (X, "quantile", np.full(shape, 7.0), negative, "weights must be finite"),
        (X * [1, 1, np.nan], "nanargmax", np.full(shape, 7), {}, no_index),
    ]
    for x, op, out, keywords, message in cases:
        with pytest.raises((TypeError, ValueError), match=message):
            route.whole(x, op, out=out, **keywords)
        assert (out == 7).all(), message


@over([route for route in ROUTES if route.is_lazy])
def test_a_lazy_result_has_no_out(route):
    with pytest.raises(TypeError, match="there is no out"):
        route.whole(X, "sum", out=np.empty(route.shape(X)))


@with_ops(WITH_OUT[1:], ["sum", "median", "quantile"])
def test_with_out_there_is_no_second_result_in_memory(route, op, tmp_path, request):
    if route.name == "varying group":
        request.applymarker(pytest.mark.xfail(strict=True, reason="it holds its result twice"))
    x = np.broadcast_to(np.arange(3.0)[:, None], (3, 1_200_000))
    shape = route._replace(repeats=1).shape(x)
    out = np.memmap(tmp_path / "out", "f8", "w+", shape=shape)
    options = (
        {"q": 0.9, "method": "inverted_cdf", "weights": np.ones(3)} if op == "quantile" else {}
    )
    room = (4 << 20) + (route.name == "aggregate") * out.nbytes  # for its counts
    route.run(x[:, :300], op, **options)  # which compiles
    tracemalloc.start()
    route.run(x, op, out=out, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < room and out.flat[-1] == {"sum": 3, "median": 1, "quantile": 2}[op]


def test_any_list_of_ops_works_by_axis_group_and_window():
    ops, out = ["mean", "median", "minmax"], (np.empty(3), np.empty(3))
    got = nd.aggregate(X, ops, 0, out={"minmax": out})
    assert got["minmax"][1] is out[1]
    for results in (got, group(X, ops), window(X, ops)):
        mean, median, (least, most) = results.values()
        last = [np.atleast_2d(result)[-1].tolist() for result in (mean, median, least, most)]
        assert last == [[4.4, 2.8, 3.2], [4, 3, 2], [1, -1, 1], [9, 7, 8]]
    pair = nd.aggregate((X[:, 0], 2 * X[:, 0] + 1), ["correlation", "linear_fit"])
    assert (pair["correlation"], *pair["linear_fit"]) == pytest.approx((1, 2, 1))
    clipped = nd.aggregate(X, ["sigma_clipped_stats"], sigma=1)["sigma_clipped_stats"]
    assert clipped == nd.sigma_clipped_stats(X, sigma=1)


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        ("sum", [2**62] * 4, 3 * 2.0**62),
        ("sum", [0, 2**62 + 1, -(2**62), 0], 1),
        ("abs_sum", [-(2**62)] * 4, 3 * 2.0**62),
        ("prod", np.int32([2**30] * 4), 2.0**90),
        ("sum_product", (np.int32([2**31 - 1] * 4),) * 2, 3 * (2.0**31 - 1) ** 2),
    ],
)
def test_a_window_of_integers_does_not_wrap_on_the_way_to_a_float(op, x, expected):
    assert nd.rolling(x, 3, op)[-1] == pytest.approx(expected, 1e-15)


@pytest.mark.parametrize("nan", [np.float32("nan"), np.float16("nan"), np.array(np.nan)])
def test_any_nan_is_a_window_s_usual_fill(nan):
    np.testing.assert_array_equal(nd.rolling([1, 2, 3], 2, "max", fill=nan), [np.nan, 2, 3])


def test_a_complex_fill_for_a_complex_result():
    x = np.array([1 + 1j, 2, 3j])
    assert nd.rolling(x, 2, "sum", fill=5 - 2j).tolist() == [5 - 2j, 3 + 1j, 2 + 3j]
    assert nd.group_reduce(x, [0, 0, 2], "sum", fill=5 - 2j).tolist() == [3 + 1j, 5 - 2j, 3j]
    for call in (lambda: nd.rolling(x, 2, "var", fill=1j), lambda: group(x, "var", fill=1j)):
        with pytest.raises(TypeError, match="fill must be a real number"):
            call()
