"""pandas' indexes and ordered categories, frames with nulls, and lazy arrays of other kinds."""

import warnings

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import nd4numba as nd

VALUES = np.array([[1.0, 5, 2], [3, 4, 9], [8, 0, 4]])
FRAME = pd.DataFrame(VALUES, list("xyz"), list("abc"))
SHUFFLED = pd.Series([0, 1, 1], list("cab"))


@pytest.fixture(autouse=True)
def no_other_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


@pytest.mark.parametrize(
    "call",
    [
        lambda x, other: nd.mean(x, 1, weights=other),
        lambda x, other: nd.average(x, 1, other),
        lambda x, other: nd.quantile(x, 0.5, 1, method="inverted_cdf", weights=other),
        lambda x, other: nd.sum(x, 1, where=other > 0),
        lambda x, other: nd.sum_product(x, other, 1),
        lambda x, other: nd.sum_product(other, x, 1),
        lambda x, other: nd.ops.Dot(other, other[::-1], 0).exec(),
        lambda x, other: nd.group_reduce(x, other, "sum", 1),
        lambda x, other: nd.rolling((x, other), 2, "sum_product", 1),
        lambda x, other: nd.sum([other, other[::-1]], 0),
        lambda x, other: nd.Accumulator("mean", 1).update(x, weights=other).result(),
    ],
)
def test_labels_that_differ_meet_by_position_with_a_warning(call):
    with pytest.warns(UserWarning, match="labels of .* differ") as caught:
        got = call(FRAME, SHUFFLED)
    assert caught[0].filename == __file__
    assert_array_equal(got, call(VALUES, SHUFFLED.to_numpy()))


def test_labels_that_agree_or_only_count_give_no_warning():
    for index in (list("abc"), None):
        assert_array_equal(nd.mean(FRAME, 1, weights=pd.Series([0, 1, 0], index)), VALUES[:, 1])
    with pytest.warns(UserWarning, match="labels of y differ"):
        nd.correlation(FRAME, FRAME[::-1], 0)
    with pytest.warns(UserWarning, match="labels of weights differ"):
        nd.mean(xr.DataArray(FRAME), 1, weights=SHUFFLED)


@pytest.mark.parametrize("frame", [FRAME, FRAME[["a", "b"]]])
def test_a_series_lies_along_the_axis_that_has_its_index(frame):
    assert_allclose(nd.correlation(frame, frame["a"], 0), frame.corrwith(frame["a"]))
    assert_allclose(nd.correlation(frame.T, frame["a"], 1), frame.corrwith(frame["a"]))
    assert_allclose(nd.linear_fit(frame["a"], frame, 0)[0], np.polyfit(frame["a"], frame, 1)[0])
    assert_array_equal(nd.sum(frame, 0, where=frame["a"] > 2), frame[frame["a"] > 2].sum())
    assert nd.mean(frame, weights=frame["a"] == 8) == frame.loc["z"].mean()


def test_an_index_that_fits_both_axes():
    frame = pd.DataFrame(VALUES)
    with pytest.warns(UserWarning, match="more than one axis"):
        assert_allclose(nd.correlation(frame, frame[0], 0), frame.corrwith(frame[0]))
    assert_array_equal(nd.sum_product(frame, frame[0], 1), VALUES @ VALUES[:, 0])


@pytest.mark.parametrize("frame", [FRAME, pl.DataFrame(VALUES), pl.DataFrame(VALUES).to_arrow()])
def test_a_frame_with_no_axis(frame):
    with pytest.warns(UserWarning, match="axis=0"):
        assert_array_equal(nd.rolling(frame, 2, "max"), nd.rolling(VALUES, 2, "max"))
    with pytest.warns(UserWarning, match="axis=0"):
        nd.topk(frame, 1)
    assert_array_equal(nd.rolling(frame, 3, "sum", -1)[:, -1], VALUES.sum(1))


def test_categories_in_another_order_than_their_values():
    backwards = pd.Series(pd.Categorical([1, 2, 3], [3, 2, 1], ordered=True))
    for x in (backwards, backwards.array, pd.Index(backwards), backwards.to_frame(), [backwards]):
        for call in (
            nd.max,
            nd.argmin,
            nd.median,
            lambda x: nd.topk(x, 1, 0),
            lambda x: nd.aggregate(x, ["sum", "min"]),
            lambda x: nd.rolling(x, 1, "max", 0),
            lambda x: nd.ops.Max(x).exec(),
        ):
            with pytest.raises(TypeError, match=r"\.cat\.codes"):
                call(x)
        assert nd.sum(x) == 6
    assert nd.max(backwards.cat.as_unordered()) == 3
    assert nd.max(backwards.cat.reorder_categories([1, 2, 3])) == 3


@pytest.mark.parametrize("first", [1.5, np.nan, 2**53 + 1])
def test_a_polars_frame_with_nulls(first):
    kind = type(first)
    got = nd.max(pl.DataFrame({"a": [first, None], "b": [None, kind(3)]}), 0)
    assert_array_equal(got, np.array([first, 3]), strict=True)


def refuse(*arguments, **keywords):
    raise AssertionError("something was computed before it was asked for")


class OtherDaskArray:
    """As the package dask-array has it: Dask's protocol, on a class of its own."""

    def __init__(self, array):
        self.array, self.chunks, self._meta = array, array.chunks, array._meta

    def __dask_graph__(self):
        return dict(self.array.dask)

    def __dask_keys__(self):
        return self.array.__dask_keys__()


def test_a_lazy_array_stays_lazy_or_is_refused():
    lazy = da.from_array(VALUES, 2)
    other = type("Array", (OtherDaskArray,), {"__module__": "dask_array._collection"})
    unknown = type("Array", (), {"compute": refuse, "__array__": refuse})
    with dask.config.set(scheduler=refuse):
        results = nd.sum(other(lazy), 0), nd.sum([lazy[0], VALUES[1], lazy[2]], 0)
        for x in (unknown(), OtherDaskArray(lazy), dask.delayed(VALUES)):
            with pytest.raises(TypeError, match="lazy"):
                nd.sum(x)
    for result in results:
        assert_array_equal(result.compute(), VALUES.sum(0))
