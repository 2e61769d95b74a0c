"""Order statistics over random layouts, dtypes and gaps, by each of the three ways to find them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import order_reference as reference
from support.stock import DTYPES, assert_close, is_float, relaid, shapes_and_axes, values
from support.ways import WAYS, by_way

import nd4numba as nd
from nd4numba.kernels.order.statistics import METHODS

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


class Case:
    """An array with gaps of every kind, and the keywords that say so."""

    def __init__(self, drawn, dtype, skipna=None):
        self.rng, self.shape, self.axes = rng, shape, axes = drawn
        if len(shape) > 1 and rng.random() < 0.3:
            self.axes = axes = tuple(range(len(shape)))
        self.way = by_way(rng.choice(WAYS), shape, axes)
        self.x = values(rng, shape, dtype, specials=rng.random() < 0.5)
        if rng.random() < 0.3 and dtype.kind in "iu":
            limits = np.iinfo(dtype)
            self.x = np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
        self.given, self.counted = relaid(rng, self.x), np.ones(shape, bool)
        self.keywords = {"axis": axes, "skipna": rng.random() < 0.6 if skipna is None else skipna}
        if rng.random() < 0.25:
            where = np.asarray(rng.random([n if rng.random() < 0.7 else 1 for n in shape]) < 0.8)
            self.keywords["where"], self.counted = relaid(rng, where), self.counted & where
        self.hidden = None
        if rng.random() < 0.25:
            self.hidden = np.asarray(rng.random(shape) < 0.2)
            self.given = np.ma.MaskedArray(self.given, relaid(rng, self.hidden))
            self.counted = self.counted & ~self.hidden
        if self.keywords["skipna"]:
            self.counted = self.counted & (self.x == self.x)
        self.kept = tuple(n for axis, n in enumerate(shape) if axis not in axes)

    def slices(self, array=None):
        array = self.x if array is None else np.broadcast_to(array, self.shape)
        return reference.slices(array, self.axes, self.counted)

    def expected(self, function, members=(), weights=None):
        found = np.empty((*self.kept, *members), object)
        others = self.slices(weights) if weights is not None else None
        for index, pairs in self.slices():
            extra = [[weight for _, weight in next(others)[1]]] if others else []
            found[index] = function([value for _, value in pairs], *extra)
        return found

    def run(self, function, *arguments, **keywords):
        before = np.ma.getdata(self.given).tobytes()
        with self.way:
            result = function(self.given, *arguments, **self.keywords, **keywords)
        assert np.ma.getdata(self.given).tobytes() == before
        return result

    def compare(self, got, expected, ulps=2, scale=0):
        if self.hidden is not None:
            emptied = np.broadcast_to(self.hidden.all(self.axes), np.shape(expected))
            np.testing.assert_array_equal(np.ma.getmaskarray(got), emptied)
            got, expected = np.ma.getdata(got)[~emptied], np.asarray(expected)[~emptied]
            scale = np.broadcast_to(scale, emptied.shape)[~emptied]
        got = np.asarray(got)
        assert_close(
            got, np.asarray(expected, "f8" if is_float(got.dtype) else object), ulps, scale
        )

    @property
    def size(self):
        """Of the largest finite element of each slice."""
        sizes = self.expected(lambda found: max([0, *map(abs, filter(math.isfinite, found))]))
        return sizes.astype("f8")

    @property
    def has_an_empty_slice(self):
        shown = ~self.counted.any(self.axes)
        return np.any(shown if self.hidden is None else shown & ~self.hidden.all(self.axes))


@each_dtype
@given(shapes_and_axes(2500, empty=True), st.sampled_from(METHODS))
def test_quantiles(dtype, drawn, method):
    case = Case(drawn, dtype)
    qs = case.rng.choice([0, 0.25, 0.5, 0.9, 1, *case.rng.random(9)], case.rng.choice([1, 2, 11]))
    if METHODS.index(method) < 5 and not is_float(dtype) and case.has_an_empty_slice:
        with pytest.raises(ValueError, match="no element to choose"):
            case.run(nd.quantile, qs, method=method)
        return
    expected = case.expected(lambda x: [reference.quantile(x, q, method) for q in qs], qs.shape)
    got = case.run(nd.quantile, qs, method=method)
    assert got.dtype == (dtype if METHODS.index(method) < 5 else "f8")
    case.compare(got, np.moveaxis(expected, -1, 0), 2, case.size * 600 * (got.dtype == "f8"))


@each_dtype
@given(shapes_and_axes(empty=True))
def test_medians(dtype, drawn):
    case = Case(drawn, dtype)
    got = case.run(nd.median)
    assert got is np.ma.masked or got.dtype == (dtype if is_float(dtype) else "f8")
    expected = case.expected(lambda x: reference.quantile(x, 0.5, "linear"))
    case.compare(got, expected, 1, case.size * (dtype.kind in "iu"))


@pytest.mark.parametrize("dtype", list(map(np.dtype, ["f8", "f4", "u1", "i8", "u4"])), ids=str)
@given(shapes_and_axes(empty=True))
def test_modes_and_distinct_values(dtype, drawn):
    case = Case(drawn, dtype)
    if case.rng.random() < 0.5:
        got = case.run(nd.nunique)
        np.testing.assert_array_equal(
            got, case.expected(reference.nunique).astype("i8"), strict=True
        )
    elif not is_float(dtype) and case.has_an_empty_slice:
        with pytest.raises(ValueError, match="no element to choose"):
            case.run(nd.mode)
    else:
        got = case.run(nd.mode)
        assert got is np.ma.masked or got.dtype == dtype
        case.compare(got, case.expected(reference.mode), 0)


@each_dtype
@given(shapes_and_axes(2500))
def test_weighted_quantiles(dtype, drawn):
    case = Case(drawn, dtype)
    qs = np.array([0, 0.5, 1, case.rng.random()])
    weights = np.asarray(case.rng.integers(case.rng.integers(2), 5, case.shape))
    keywords = {"method": "inverted_cdf", "weights": relaid(case.rng, weights)}
    try:
        if not is_float(dtype) and case.has_an_empty_slice:
            raise ValueError
        expected = case.expected(
            lambda x, w: [reference.weighted_quantile(x, w, q) for q in qs], qs.shape, weights
        )
    except ValueError:
        with pytest.raises(ValueError, match=r"add up to 0|no element to choose"):
            case.run(nd.quantile, qs, **keywords)
    else:
        got = case.run(nd.quantile, qs, **keywords)
        assert got.dtype == dtype
        case.compare(got, np.moveaxis(expected, -1, 0), 0)


@each_dtype
@given(shapes_and_axes(2500, empty=True))
def test_median_abs_deviation(dtype, drawn):
    case = Case(drawn, dtype)
    case.compare(case.run(nd.median_abs_deviation), case.expected(reference.median_abs_deviation))


@each_dtype
@given(shapes_and_axes(1500, empty=True), st.sampled_from([1, 2, 5]))
def test_sigma_clipped_stats(dtype, drawn, rounds):
    case = Case(drawn, dtype, skipna=True)
    sigma = case.rng.uniform(1.1, 3)  # no element will lie on a bound
    expected = case.expected(lambda x: reference.sigma_clipped_stats(x, sigma, rounds, True), (3,))
    expected = np.moveaxis(expected, -1, 0)
    results = case.run(nd.sigma_clipped_stats, sigma=sigma, maxiters=rounds)
    for got, own in zip(results, expected, strict=True):
        case.compare(got, own, 8, np.asarray(expected[2], "f8"))


@each_dtype
@given(shapes_and_axes(), st.booleans())
def test_topk(dtype, drawn, largest):
    case = Case(drawn, dtype)
    length = math.prod(case.shape[axis] for axis in case.axes)
    k = min(length, case.rng.choice([0, 1, 2, 5, 17, 40, 300]))
    best = {index: reference.top(pairs, k, largest) for index, pairs in case.slices()}
    if case.hidden is None and any(len(pairs) < k for pairs in best.values()):
        with pytest.raises(ValueError, match="fewer than k"):
            case.run(nd.topk, k, largest=largest)
        return
    place = min(case.axes, default=len(case.shape))
    found, indices = (np.moveaxis(a, place, -1) for a in case.run(nd.topk, k, largest=largest))
    assert (found.dtype, indices.dtype, found.shape) == (dtype, "i8", (*case.kept, k))
    for index, pairs in best.items():
        assert np.ma.compressed(indices[index]).tolist() == [place for place, _ in pairs]
        got = np.ma.compressed(found[index]).astype("f8" if is_float(dtype) else object)
        np.testing.assert_array_equal(got, np.array([value for _, value in pairs], got.dtype))


@each_dtype
@given(shapes_and_axes(2500, empty=True), st.sampled_from([None, "i1", "u8", "f4", "f8"]))
def test_histograms(dtype, drawn, weight_type):
    case = Case(drawn, dtype)
    pool = np.concatenate([case.rng.normal(size=9) * 3, np.arange(-3, 4), [-np.inf, np.inf, 1e18]])
    edges = np.sort(case.rng.choice(pool, case.rng.integers(2, 14)))
    weights = values(case.rng, case.shape, weight_type or "i8") if weight_type else np.array(1)
    keywords = {"weights": relaid(case.rng, weights)} if weight_type else {}
    counts, returned = case.run(nd.histogram, edges, **keywords)
    np.testing.assert_array_equal(returned, edges)
    assert counts.dtype == {None: "i8", "i1": "i8"}.get(weight_type, weight_type)
    expected = case.expected(
        lambda x, w: reference.histogram(x, w, edges), (len(edges) - 1,), weights
    )
    assert_close(counts, expected.astype("f8"), 1, 1e-15)
