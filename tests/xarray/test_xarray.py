"""The ``.nd`` accessor against xarray's own results."""

import gc
import inspect
import operator
import re
import weakref

import dask
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from xarray.groupers import BinGrouper, SeasonGrouper, UniqueGrouper  # noqa: F401 - in the calls

import nd4numba as nd
import nd4numba.xarray
from nd4numba.xarray.methods import REDUCTIONS


@pytest.fixture(autouse=True)
def xarray_alone():
    """With flox, xarray orders the dimensions of a grouped dataset in another way."""
    with xr.set_options(use_flox=False):
        yield


pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about empty slices


def make_cube(calendar="standard"):
    rng = np.random.default_rng(0)
    time = xr.date_range("2001-01-01", periods=80, freq="10D", calendar=calendar)
    values = rng.normal(5, 2, (4, 80, 6))
    values[rng.random(values.shape) < 0.1] = np.nan
    coords = {
        "time": ("time", time, {"axis": "T"}),
        "lat": [-30.0, 0, 30, 60],
        "lon": np.arange(6) * 60,
        "crew": ("time", rng.choice(["day", "night", "relief"], 80)),
        "region": (("lat", "lon"), rng.choice([3, 7, 8, np.nan], (4, 6))),
    }
    return xr.DataArray(values, coords, ("lat", "time", "lon"), "rain", {"units": "mm"})


def make_dataset():
    cube = make_cube("noleap")
    variables = {
        "rain": cube,
        "wet": (cube > 5).astype("i4").transpose("time", ...),
        "height": cube.isel(time=0, drop=True),
        "stamp": cube.time.copy(),
        "name": ("lat", list("abcd")),
        "crs": 7.0,
    }
    return xr.Dataset(variables, attrs={"title": "gauges"})


OWNERS = {
    "array": make_cube,
    "cftime": lambda: make_cube("360_day"),
    "chunked": lambda: make_cube().copy(data=make_cube().chunk(time=33, lat=3).data),
    "dataset": make_dataset,
}


def refuse_to_compute(*_, **__):
    raise AssertionError("the result should be lazy")


def assert_same(got, expected):
    xr.testing.assert_allclose(got.compute(), expected, rtol=1e-11, atol=1e-12)
    assert got.attrs == expected.attrs
    assert all(got[name].attrs == expected[name].attrs for name in expected.coords)
    if isinstance(got, xr.Dataset):
        assert list(got) == list(expected)
        assert all(got[name].attrs == expected[name].attrs for name in got)
    else:
        assert (got.name, got.dtype) == (expected.name, expected.dtype)


def check(owner, call):
    with dask.config.set(scheduler=refuse_to_compute):
        got = eval(f"owner.nd.{call}")
    owner = owner.compute()
    expected = eval(f"owner.{call}")
    if "groupby([" in call or "UniqueGrouper" in call:  # ours are in the order that flox gives
        got, expected = (one.transpose(*expected.dims) for one in (got, expected))
    if "cumsum" in call:  # an older xarray loses a dataset's coordinates here
        expected = expected.assign_coords(owner.coords)
    assert_same(got, expected)


CALLS = [
    "sum('time')",
    "sum('time', min_count=73)",
    "prod('lon', skipna=False)",
    "mean()",
    "mean(('lon', 'lat'), keep_attrs=False)",
    "var(['lon'])",
    "std('lat', ddof=1)",
    "max('time')",
    "min(..., skipna=True)",
    "count('time')",
    "max('lon', keepdims=True)",
    "median('lon')",
    "cumsum('lon')",
    "groupby('time.month').mean()",
    "groupby('time.season').max()",
    "groupby('crew').count()",
    "groupby('crew').sum(min_count=25)",
    "groupby('time.year').mean(...)",
    "groupby('region').mean()",
    "groupby_bins('lon', [-1, 70, 80, 250]).sum()",
    "resample(time='YS').max()",
    "resample(time='7D').mean()",
]
ON_NUMBERS = [
    "quantile(0.9, 'time')",
    "quantile([0.1, 0.9], ('lat', 'lon'), method='nearest')",
    "argmax('lon')",
    "groupby('time.month').std(ddof=1)",
    "groupby('time.month').quantile(0.9)",
    "groupby('crew').quantile([0.2, 0.7])",
    "groupby('region').median()",
    "groupby('region').quantile([0.5])",
    "groupby('time.month').mean('lat')",
    "groupby(['crew', 'time.year']).mean()",
    "groupby(lon=BinGrouper([-1, 100, 400]), crew=UniqueGrouper()).max()",
    "groupby(time=SeasonGrouper(['JJA', 'DJF'])).mean()",
    "resample(time='QS-DEC', closed='right').median()",
    "rolling(time=15, center=True, min_periods=3).max()",
    "rolling(time=4, center=True, min_periods=1).sum()",
    "rolling(lon=3).mean()",
    "rolling(time=5, min_periods=2).std(ddof=1)",
    "rolling(time=5, min_periods=4).count()",
    "rolling(time=6, min_periods=4).median()",
    "rolling(lat=2, lon=3, center={'lon': True}, min_periods=3).mean()",
    "weighted(np.cos(np.radians(owner.lat))).mean(('lat', 'lon'))",
    "weighted(np.cos(np.radians(owner.lat))).std('lat')",
    "weighted(np.cos(np.radians(owner.lat))).sum('lat')",
]


@pytest.mark.parametrize("owner", OWNERS)
@pytest.mark.parametrize("call", CALLS + ON_NUMBERS)
def test_it_equals_xarray(owner, call):
    owner = OWNERS[owner]()
    if isinstance(owner, xr.Dataset) and call in ON_NUMBERS:
        owner = owner[["rain", "wet"]]
    elif isinstance(owner, xr.Dataset) and re.search("sum|var|std", call):
        owner = owner.drop_vars(["stamp", "name"])  # xarray cannot add these either
    check(owner, call)


def test_a_group_that_is_a_variable_and_arithmetic_by_group():
    data = make_dataset()[["rain", "wet"]].reset_coords("crew")
    check(data, "groupby('crew').mean()")
    check(make_cube(), "groupby('time.month') - owner.groupby('time.month').mean()")


def test_a_quantile_keeps_cftime_bounds():
    data = make_dataset()[["rain", "stamp"]]
    check(data, "quantile(0.9, 'time')")
    check(data, "groupby('time.year').quantile([0.5], method='lower')")


def test_indices():
    cube = make_cube()
    got, expected = cube.nd.argmin(["lon", "lat"]), cube.argmin(["lon", "lat"])
    assert list(got) == list(expected)
    for dim in got:
        xr.testing.assert_equal(got[dim], expected[dim])
    check(cube.fillna(0), "rolling(time=4, center=True).argmax()")
    square = xr.DataArray([[0, 9, 1], [7, 2, 3]], dims=("a", "b"))
    got = square.nd.rolling(b=2, a=2, min_periods=1).argmax()
    assert got.values.tolist() == [[3, 3, 1], [3, 2, 0]]  # flat in the window, with b outermost


@pytest.mark.parametrize("dtype", ["?", "u2", "i8", "M8[ns]"])
def test_the_edge_of_a_window_over_two_dimensions_is_not_data(dtype):
    x = xr.DataArray(np.full((2, 2), 0 if dtype == "?" else 2**53 + 1).astype(dtype))
    rolling = x.nd.rolling(dim_0=2, dim_1=2, min_periods=1)
    assert rolling.count(skipna=False).values.tolist() == [[1, 2], [2, 4]]
    assert rolling.max().equals(x if dtype == "M8[ns]" else x.astype(float))
    assert dtype != "?" or not rolling.any().any()


@pytest.mark.parametrize("owner", OWNERS)
@pytest.mark.parametrize(
    "call",
    [
        "idxmax('time')",
        "idxmin('lon')",
        "idxmax('lon', fill_value=-1)",
        "idxmin('lon', skipna=False)",
    ],
)
def test_the_coordinate_of_an_extreme(owner, call):
    owner = OWNERS[owner]()
    if isinstance(owner, xr.Dataset):
        owner = owner[["rain", "wet"]].assign(rain=owner.rain.where(owner.lat != 0))
    else:
        owner = owner.where(owner.lat != 0)
    with dask.config.set(scheduler=refuse_to_compute):
        got = eval(f"owner.nd.{call}")
    xr.testing.assert_equal(got.compute(), eval(f"owner.compute().{call}"))
    array = got.rain if isinstance(got, xr.Dataset) else got
    # Before 2026.12, xarray gave these the data's attributes, and so a date in millimetres.
    assert array.attrs == ({"axis": "T"} if "time" in call else {})
    assert owner.attrs and owner.time.attrs == {"axis": "T"}


@pytest.mark.parametrize("labels", [list("abc"), [2, 4, 8], xr.date_range("2001", periods=3)])
def test_the_coordinate_of_a_series_extreme(labels):
    series = xr.DataArray([1, 5, np.nan], {"at": labels})
    for one in (series, series.copy(data=series.chunk(2).data), series.fillna(0).astype(int)):
        xr.testing.assert_identical(one.nd.idxmax().compute(), one.compute().idxmax())
    assert series.nd.idxmax().dtype == series["at"].values.dtype
    with pytest.raises(ValueError, match="'at' is empty"):
        series[:0].nd.idxmax()


def test_defaults_for_other_dtypes():
    days = xr.DataArray(np.array(["2020-01-01", "NaT", "2020-01-03"], "M8[ns]"), dims="t")
    for name in ("max", "mean", "count"):
        xr.testing.assert_equal(getattr(days.nd, name)(), getattr(days, name)())
    gaps = xr.DataArray([0.0, np.nan], dims="t")
    assert gaps.nd.any() and gaps.nd.anynan() and not gaps.nd.allfinite()
    with xr.set_options(keep_attrs=False):
        assert make_cube().nd.max().attrs == {}


def test_what_xarray_lacks():
    cube = make_cube()
    area = np.cos(np.radians(cube.lat))
    assert_same(cube.nd.mean("lat", weights=area[::-1]), cube.weighted(area).mean("lat"))
    cube.coords["day"] = "time", np.arange(80.0)
    slope, _ = cube.nd.linear_fit("day", "time")
    fitted = cube.swap_dims(time="day").polyfit("day", 1).polyfit_coefficients
    np.testing.assert_allclose(slope, fitted.sel(degree=1), 1e-10)
    other = cube.isel(lon=0, drop=True).T
    np.testing.assert_allclose(other.nd.correlation(cube, "time"), xr.corr(other, cube, "time"))
    skew = scipy.stats.skew(cube.where(cube.crew == "day"), 1, nan_policy="omit")
    np.testing.assert_allclose(cube.nd.groupby("crew").skew().sel(crew="day"), skew)
    excess = nd.sum_of(lambda mm: max(mm - 5, 0))
    expected = (cube - 5).clip(0).resample(time="YS").sum()
    xr.testing.assert_allclose(cube.nd.resample(time="YS").reduce(excess), expected)
    low, high = make_dataset()[["rain"]].nd.minmax("time")
    assert (high - low).rain.equals(make_cube("noleap").nd.ptp("time"))
    values, indices = cube.nd.topk(1, "time")
    assert values.isel(rank=0).equals(cube.max("time"))
    assert indices.isel(rank=0).equals(cube.argmax("time"))
    counts, edges = cube.nd.histogram("time", bins=[-99, 5, 99])
    assert counts.isel(bin=0).equals((cube < 5).sum("time")) and edges.size == 3


@pytest.mark.parametrize("name", REDUCTIONS)
def test_every_reduction_is_a_method_that_skips_nan(name):
    x = xr.DataArray([0.5, np.nan, 0.25, 0.125], dims="t")
    taken = inspect.signature(getattr(x.nd, name)).parameters
    given = [0.5] if "q" in taken else [x] if {"x", "y"} & taken.keys() else []
    own = getattr(nd, name)
    arrays = [x.values, *(getattr(one, "values", one) for one in given)]
    is_check = np.asarray(own(*arrays)).dtype == bool
    expected = own(*arrays, **({} if is_check else {"skipna": True}))
    np.testing.assert_array_equal(getattr(x.nd, name)(*given, "t"), expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("mean('tiem')", r"mean: there is no dimension 'tiem' among \('lat', 'time', 'lon'\)"),
        ("idxmax()", "idxmax: name one dimension that has a coordinate"),
        ("groupby('crew').ptp('depth')", "no dimension 'depth'"),
        ("groupby('region').argmax('lat', fill=0)", "the groups also lie along 'lon'"),
        ("mean('lat', weights=cube.lat[1:])", "weights has other coordinates along 'lat'"),
        ("mean('lat', weights=cube.lat.rename(lat='y'))", "weights has the dimension 'y'"),
        ("mean('lat', weights=cube.region)", "weights have missing values"),
    ],
)
def test_errors_name_what_is_wrong(call, words):
    with pytest.raises(ValueError, match=words):
        eval(f"cube.nd.{call}", {"cube": make_cube()})


def test_strings_are_refused_where_xarray_has_no_method():
    with pytest.raises(TypeError, match="ptp"):
        make_cube().crew.nd.ptp()


@pytest.mark.parametrize(
    "call",
    [
        lambda a: a.nd.mean(),
        lambda a: a.nd.quantile(0.5, "x"),
        lambda a: a.nd.groupby("g").median(),
        lambda a: a.nd.rolling(x=2).mean(),
        lambda a: a.nd.weighted(a.g).mean(),
        lambda a: a.to_dataset(name="v").nd.cumsum("x"),
    ],
)
def test_an_array_is_freed_with_no_garbage_collection(call):
    gc.disable()
    try:
        for _ in range(2):  # planned, and then recalled
            alive = weakref.ref(data := np.ones((4, 300)))
            call(xr.DataArray(data, {"g": ("x", [1, 1, 2, 2])}, ("x", "y")))
            del data
            assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
    ],
)
def test_every_operator_on_groups_on_either_side(name):
    array, apply = xr.DataArray([1, 2, 3], {"g": ("x", [0, 0, 1])}, "x"), getattr(operator, name)
    for owner in (array, array.to_dataset(name="v")):
        least = owner.groupby("g").min()
        ours, theirs = owner.nd.groupby("g"), owner.groupby("g")
        xr.testing.assert_identical(apply(ours, least), apply(theirs, least))
        if name != "lshift":  # which xarray has on one side only
            xr.testing.assert_identical(apply(least, ours), apply(least, theirs))


@pytest.mark.parametrize(
    "labels",
    [
        [5, 6, 7],
        [5, 6, 2**60 + 1],
        list("abc"),
        pd.date_range("2000", periods=3, tz="Europe/Paris"),
    ],
)
def test_an_extreme_s_coordinate_is_the_coordinate_s_own_value(labels):
    whole = xr.DataArray(np.eye(3), {"t": labels}, ("t", "x"))
    for array in (whole, whole.chunk(1)):
        got = array.nd.idxmax("t").compute()
        assert got.values.tolist() == list(labels) and (whole.sel(t=got) == 1).all()
        assert got.dtype == whole.nd.idxmax("t").dtype
        gapped = array.where(array.x > 0).nd.idxmax("t").compute()
        assert gapped.isnull()[0] and gapped.values.tolist()[1:] == list(labels)[1:]


def test_a_lazy_result_takes_no_name_from_dask():
    array = xr.DataArray([1.0, 2], dims="x").chunk().assign_coords(g=("x", [0, 1]))
    results = [array.nd.mean(), array.nd.groupby("g").sum(), array.nd.rolling(x=1).max()]
    results += [array.nd.cumsum(), *array.nd.topk(1), *array.nd.histogram()]
    assert {result.name for result in results} == {None}
