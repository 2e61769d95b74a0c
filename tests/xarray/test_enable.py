"""``enable()``, and the calls after ``.nd`` that come back to us through xarray."""

import logging
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.stock import ROOT
from test_xarray import OWNERS, assert_same, check, make_cube, xarray_alone  # noqa: F401

import nd4numba as nd
from nd4numba.xarray import disable, enable, internals, routing

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about empty slices
A = xr.DataArray


@pytest.fixture
def ours(monkeypatch):
    """The names of our functions that are called."""
    called = []

    def watched(name, function):
        return lambda *a, **k: called.append(name) or function(*a, **k)

    for name in ("std", "mean", "quantile", "rolling", "group_reduce", "interpolate_na", "cumsum"):
        monkeypatch.setattr(nd, name, watched(name, getattr(nd, name)))
    return called


@pytest.mark.parametrize("owner", ["array", "chunked"])
@pytest.mark.parametrize(
    ("call", "kernel"),
    [
        ("std('time')", "std"),
        ("quantile([0.1, 0.9], 'time')", "quantile"),
        ("groupby('time.month').std()", "group_reduce"),
        ("groupby('crew').first()", "group_reduce"),
        ("groupby('crew').cumsum()", "cumsum"),
        ("resample(time='YS').median()", "group_reduce"),
        ("rolling(time=4, lon=2, min_periods=1).mean()", "rolling"),
        ("cumulative('time').max()", "rolling"),
        ("weighted(abs(cube.lat) + 1).mean(('lat', 'lon'))", "mean"),
        ("coarsen(lon=4, boundary='pad').mean()", "mean"),
        ("interpolate_na('time')", "interpolate_na"),
    ],
)
def test_a_plain_call_reaches_our_kernels_and_equals_xarray(owner, call, kernel, ours):
    cube = OWNERS[owner]()  # noqa: F841 - in the calls
    expected = eval(f"cube.compute().{call}")
    assert not ours
    with enable():
        assert_same(eval(f"cube.{call}"), expected)
    assert kernel in ours
    ours.clear()
    assert_same(eval(f"cube.nd.{call}"), expected)
    assert kernel in ours


def test_fills_ranks_and_exponential_windows_need_no_other_library():
    cube = make_cube()
    table = cube.isel(lat=0).to_pandas()
    pairs = [
        (cube.nd.ffill("time", limit=1), table.ffill(limit=1)),
        (cube.nd.bfill("time"), table.bfill()),
        (cube.nd.rank("time", pct=True), table.rank(pct=True)),
        (cube.nd.rolling_exp(time=5).mean(), table.ewm(span=5).mean()),
        (
            cube.to_dataset().nd.rolling_exp(time=5).std().rain.transpose(*cube.dims),
            table.ewm(span=5).std(),
        ),
        (cube.nd.rolling_exp(time=5).corr(cube**2), table.ewm(span=5).corr(table**2)),
        (
            cube.nd.ewm("mean", "time", halflife="30D"),
            table.ewm(halflife="30D", times=table.index).mean(),
        ),
        (cube.nd.running("max", "time"), table.expanding().max()),
        (cube.nd.rolling(time="25D").sum(), table.rolling("25D").sum()),
        (cube.nd.groupby("crew").rank(), table.groupby(cube.crew.values).rank()),
    ]
    for got, expected in pairs:
        assert got.dims == cube.dims and got.coords.equals(cube.coords)
        np.testing.assert_allclose(got[0], expected, 1e-9)
    gappy = A([0, np.nan, 2, np.nan, np.nan, 5], {"t": xr.date_range("2001", periods=6)})
    assert gappy.nd.interpolate_na("t", max_gap="2D").fillna(-1).values.tolist() == [
        0,
        1,
        2,
        -1,
        -1,
        5,
    ]
    matrix = cube.isel(lat=0).nd.corrcoef("time")
    assert matrix.dims == ("lon", "lon_other")
    np.testing.assert_allclose(matrix, table.corr(), 1e-12)


def members():
    places = [place for some in internals.places().values() for place in some]
    return [dict(vars(place)) for place in places]


def test_disable_restores_everything_and_so_does_a_call_after_nd():
    before = members()
    enable(), enable()
    assert members() != before
    with enable():
        pass
    assert members() != before
    disable()
    make_cube().nd.ffill("time")
    with pytest.raises(ValueError, match="depth"):
        make_cube().nd.ffill("depth")
    assert members() == before


def test_a_call_after_nd_leaves_other_threads_alone(ours):
    def on_another_thread(cube):
        thread = threading.Thread(target=cube.mean)
        thread.start(), thread.join()
        return cube.std()

    make_cube().nd.pipe(on_another_thread)
    assert ours == ["std"]


def test_an_error_of_ours_is_not_hidden(monkeypatch):
    def broken(*_, **__):
        raise ValueError("ours")

    monkeypatch.setattr(nd, "std", broken)
    with enable(), pytest.raises(ValueError, match="ours"):
        make_cube().std("time")


def test_what_is_left_to_xarray_is_logged(caplog):
    with enable(), caplog.at_level(logging.DEBUG, "nd4numba.xarray"):
        assert make_cube().crew.max() == "relief"
    assert caplog.messages == ["max is left to xarray: its dtype"]


def test_an_xarray_of_another_shape_is_left_alone(monkeypatch):
    monkeypatch.setattr(xr.Variable, "rank", lambda self, along: None)
    before = members()
    with pytest.warns(UserWarning, match="does not know this release"), enable():
        assert members() == before and not routing._patches


def test_xarray_s_own_tests():
    command = [sys.executable, ROOT / "tests" / "support" / "xarray_yardstick.py", "--quick"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-6000:] + done.stderr


@pytest.mark.parametrize(
    "call",
    [
        "weighted(A([[1.0, 0], [1, 2], [0, 1], [3, 1]], "
        "{'lat': owner.lat.values, 'zone': ['a', 'b']})).mean('lat')",
        "weighted(abs(owner.lat[1:]).assign_coords(level=5)).std('lat')",
        "weighted(owner.lat).mean('lat')",
        "weighted(abs(owner.lat)).quantile(0.5, dim='lat')",
        "groupby(time=SeasonGrouper(['DJFM', 'MAMJ'])).mean()",
        "groupby(lat=UniqueGrouper(), lon=UniqueGrouper()).max()",
        "groupby('crew').mean('lon')",
        "mean(axis=0)",
        "reduce(np.sum, 'lat')",
        "groupby('crew').reduce(np.max)",
        "time.nd.max()",
        "crew.nd.min()",
        "resample(time='5D').ffill()",
        "isel(lat=1)",
    ],
)
def test_any_call_works_after_nd(call):
    owner = make_cube("noleap")
    names = {"owner": owner, "np": np, "A": A, **vars(xr.groupers)}
    assert_same(eval(f"owner.nd.{call}", names), eval(f"owner.{call}", names))


def test_lazy_weights_are_checked_and_a_tree_has_nd():
    x = A([1.0, 2], dims="x")
    with pytest.raises(ValueError, match="missing values"):
        x.nd.weighted(x.where(x > 1).chunk()).mean().compute()
    tree = xr.DataTree.from_dict({"leaf": x.to_dataset(name="v")})
    assert tree.nd.mean("x").identical(tree.mean("x"))


def test_a_variable_without_the_groups_dimension():
    data = xr.Dataset(
        {"v": (("x", "y"), np.ones((2, 2))), "w": ("y", [1.0, 2]), "s": ("y", ["a", "b"])},
        {"x": [0, 1]},
    )
    check(data.drop_vars("s"), "groupby('x').mean('y')")
    check(data, "groupby('x').mean(...)")
    check(data, "groupby('x').mean()")


def test_gaps_in_durations_and_min_count_by_period():
    lags = A(np.array([1, "NaT", 3], "m8[s]"), dims="t")
    assert lags.nd.rolling(t=2, min_periods=1).max().values.astype(int).tolist() == [1, 1, 3]
    x = A([1, 2, 4], {"g": ("t", [0, 0, 1])}, "t")
    np.testing.assert_array_equal(x.nd.groupby("g").sum(min_count=2, skipna=False), [3, np.nan])
    assert x.nd.groupby("g").sum(min_count=2, fill_value=-1, method="cohorts").values.tolist() == [
        3,
        -1,
    ]
    assert x.where(x > 1).nd.nansum(min_count=3).isnull()
    assert "GroupBy" in repr(x.nd.groupby("g", window=3))
    months = make_cube().resample(time="MS")
    expected = months.mean().where(months.count() >= 3)
    assert_same(make_cube().nd.resample(time="MS").mean(min_count=3), expected)


@pytest.mark.parametrize("owner", ["array", "cftime", "chunked"])
def test_the_methods_that_xarray_lacks(owner):
    cube = OWNERS[owner]()
    whole, close = cube.compute(), xr.testing.assert_allclose
    wide = whole.rolling(time=5, center=True).construct("w").groupby("time.month")
    close(cube.nd.groupby("time.month", window=5).median(), wide.median(["time", "w"]))
    hottest = whole.resample(time="YS").map(lambda year: year.idxmax("time"))
    np.testing.assert_array_equal(cube.nd.resample(time="YS").idxmax(), hottest)
    months = whole.groupby("time.month")
    scores = (months - months.mean()).groupby("time.month") / months.std()
    close(cube.nd.groupby("time.month").zscore(), scores.drop_vars("month"))
    fit = whole.polyfit("time", 1).polyfit_coefficients
    np.testing.assert_allclose(cube.nd.linear_fit("time", "time")[0], fit.sel(degree=1), 1e-6)
    close(cube.nd.detrend("time"), whole - xr.polyval(whole.time, fit), atol=1e-8)
    close(cube[:, ::-1].nd.detrend("time")[:, ::-1], cube.nd.detrend("time"))
    blocks = whole.coarsen(lon=3)
    close(cube.nd.coarsen(lon=3).ptp(), blocks.max() - blocks.min())


def test_dates_with_a_time_zone_are_times():
    days = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris")  # the second has 23 hours
    assert A([1, 2, 4], {"t": days}).nd.rolling(t="24h").sum().values.tolist() == [1, 2, 6]


@pytest.mark.parametrize("op", ["sum", "mean", "max", "count"])
@pytest.mark.parametrize("dims", [("x",), ("y", "t")])
@pytest.mark.parametrize(
    "form", [lambda a: a, lambda a: a.copy(data=a.chunk(x=2).data), lambda a: a.to_dataset()]
)
def test_a_map_of_regions_may_keep_one_of_its_dimensions(op, dims, form):
    regions = (("y", "x"), [[0, 0, 1, 1], [0, 0, 0, 0], [2, 1, 1, np.nan]])
    coords = {"y": [1, 2, 3], "x": [5, 6, 7, 8], "region": regions}
    cube = A(np.arange(24.0).reshape(2, 3, 4), coords, ("t", "y", "x"), "rain")
    members = cube.region.reset_coords(drop=True) == A([0.0, 1, 2], {"part": [0.0, 1, 2]})
    expected = getattr(cube.drop_vars("region").where(members), op)(dims)
    expected = expected.where(members.any(dims[0])).rename(part="region")
    with enable():
        plain = getattr(form(cube).groupby("region"), op)(dims)
    for got in (plain, getattr(form(cube).nd.groupby("region"), op)(dims)):
        xr.testing.assert_identical(got.rain if isinstance(got, xr.Dataset) else got, expected)
