"""Other libraries' arrays: their masks, nulls, units and labels, with the real libraries."""

import astropy.units as u
import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from astropy.nddata import CCDData, NDData, NDDataArray
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked
from support.stock import python

import nd4numba as nd
from nd4numba import arrays, ops

RAW, MASK = np.array([4.0, -9999, 8]), np.array([False, True, False])
GAPPY = [4.0, None, 8.0]
PINT = pint.UnitRegistry()


def netcdf(values, dtype="f8", **attributes):
    file = netCDF4.Dataset(f"test{id(values)}-{dtype}.nc", "w", diskless=True)
    file.createDimension("n", len(values))
    variable = file.createVariable("v", dtype, ("n",), fill_value=-9999)
    variable.setncatts(attributes)
    variable[:] = values
    return variable


WITH_A_GAP = {
    "Masked": Masked(RAW, MASK),
    "masked Quantity": Masked(RAW * u.m, MASK),
    "CCDData": CCDData(RAW, mask=MASK, unit="adu"),
    "NDData": NDData(RAW, mask=MASK.astype("u1")),
    "NDDataArray": NDDataArray(RAW, mask=MASK),
    "MaskedColumn": MaskedColumn(RAW, mask=MASK),
    "netCDF4": netcdf(RAW),
    "Pint": PINT.Quantity(np.ma.MaskedArray(RAW, MASK), "m"),
    "pandas": pd.Series(GAPPY, dtype="Float64"),
    "pandas Index": pd.Index(GAPPY, dtype="Float64"),
    "pandas on Arrow": pd.Series(GAPPY, dtype="float64[pyarrow]"),
    "categories": pd.Series(GAPPY, dtype="category"),
    "Polars": pl.Series(GAPPY),
    "Arrow": pa.array([0.0, *GAPPY])[1:],
    "Arrow chunks": pa.chunked_array([GAPPY[:2], GAPPY[2:]]),
    "Arrow dictionary": pa.array(GAPPY).dictionary_encode(),
    "list": [4.0, np.ma.masked, 8.0],
}


@pytest.mark.parametrize("kind", WITH_A_GAP)
def test_a_gap_is_left_out_in_every_operand(kind):
    gappy, plain = WITH_A_GAP[kind], np.array([1.0, 100, 4])
    assert nd.mean(gappy) == ops.Mean(gappy).exec() == 6
    assert nd.moments(gappy) == (6, 4)
    assert nd.sum_product(plain, gappy) == ops.Dot(plain, gappy).exec() == 36
    assert nd.mean(plain, weights=gappy) == nd.average(plain, weights=gappy) == 3
    assert nd.sum_product(da.from_array(plain, 2), gappy).compute() == 36
    assert nd.sum([gappy, gappy]) == 24
    assert nd.cumsum(gappy).tolist() == [4, None, 12]
    assert nd.scalar_eps(gappy, 4).tolist() == [True, None, False]
    assert ops.ScalarAdd(gappy, 1).exec().tolist() == [5, None, 9]


def test_a_gap_in_where_is_not_true():
    assert nd.sum([1, 2, 4], where=pd.Series([True, None, False], dtype="boolean")) == 1
    assert nd.sum([1, 2, 4], where=Masked([True, True, False], MASK)) == 1


def test_a_masked_option_is_refused():
    with pytest.raises(TypeError, match="initial"):
        nd.sum([1.0], initial=Masked(-9999.0, True))


def test_astropy_s_masked_out_gets_the_mask():
    out = Masked(np.zeros(3), [True, False, False])
    assert nd.sum(Masked(RAW, MASK)[None], 0, out=out) is out
    assert out.mask.tolist() == MASK.tolist()


def test_packed_netcdf_data_is_unpacked():
    values = np.ma.MaskedArray([90000.0, 0, 90002.5], MASK)
    variable = netcdf(values, "i2", scale_factor=0.5, add_offset=90000.0)
    lazy = da.from_array(variable, 2, lock=True)  # netCDF is not thread-safe
    assert nd.max(variable) == nd.max(lazy).compute() == 90002.5
    assert nd.mean(lazy).compute() == 90001.25
    assert nd.cumsum(lazy).compute().tolist() == [90000, None, 180002.5]


@pytest.mark.parametrize(
    "make",
    [
        lambda v: pd.Series(v, dtype="Int64"),
        lambda v: pd.Series(v, dtype="int64[pyarrow]"),
        lambda v: pd.DataFrame({"a": pd.array(v, "Int64"), "b": pd.array([None, None], "Int64")}),
        pl.Series,
        lambda v: pl.DataFrame({"a": v, "b": [0, 0]}),
        pa.array,
        lambda v: pa.table({"a": v, "b": [0, 0]}),
    ],
)
def test_an_integer_beside_a_null_stays_exact(make):
    total = nd.nansum(make([2**53 + 1, None]))
    assert (total.dtype, int(total)) == (np.int64, 2**53 + 1)
    assert not nd.any(make([0, None]))


@pytest.mark.parametrize("make", [lambda v: pd.Series(v, dtype="boolean"), pl.Series, pa.array])
def test_bools_with_a_null(make):
    assert nd.all(make([True, None])) and not nd.any(make([False, None]))


def test_frames_and_columns_of_embeddings():
    columns = {"a": [1, None, 3], "b": [4, 6, None]}
    for frame in (pd.DataFrame(columns, dtype="Int64"), pl.DataFrame(columns), pa.table(columns)):
        assert nd.mean(frame, 0).tolist() == [2, 5]
        assert nd.mean(frame, 1).tolist() == [2.5, 6, 3]
    rows = [[3.0, 4], None, [6.0, 8]]
    for column in (pa.array(rows, pa.list_(pa.float32(), 2)), pl.Series(rows).list.to_array(2)):
        assert nd.norm2(column, 1).tolist() == [5, None, 10]


def test_a_float_nan_is_no_null():
    for make in (pd.Series, pl.Series, pa.array, xr.DataArray):
        assert np.isnan(nd.mean(make([1.0, np.nan])))
        assert nd.nanmean(make([1.0, np.nan])) == 1


def test_columns_of_dates():
    dates = pd.Series(pd.to_datetime(["2020-01-01", None, "2020-01-03"]))
    assert np.isnat(nd.max(dates))
    for column in (dates, dates.dt.tz_localize("UTC"), pl.from_pandas(dates), pa.array(dates)):
        assert nd.nanmean(column) == np.datetime64("2020-01-02")


def test_nothing_is_copied_where_the_source_allows():
    shared = [Masked(RAW, MASK), CCDData(RAW, mask=MASK, unit="adu"), RAW << u.m]
    shared += [PINT.Quantity(RAW, "m"), xr.DataArray(RAW), pd.Series(RAW, copy=False)]
    shared += [pd.Series(pd.arrays.FloatingArray(RAW, MASK), copy=False), pl.Series(RAW)]
    shared += [pa.array(RAW, mask=MASK), pd.DataFrame(RAW, copy=False), RAW.view(np.matrix)]
    for value in shared:
        assert np.shares_memory(arrays.operand("", value), RAW), type(value)


def test_no_library_is_imported():
    code = """
        import sys
        nd.sum([[1.0], range(1)])
        print({"astropy", "dask", "pandas", "pint", "polars", "pyarrow", "xarray"} & {*sys.modules})
    """
    assert python(code) == "set()"


@pytest.mark.parametrize("km, m", [(u.km, u.m), (PINT.km, PINT.m), (u.km, PINT.m)])
def test_units(km, m):
    far, near = np.array([1.0]) * km, np.array([1000.0]) * m
    for call in (
        lambda: nd.euclidean_distance(far, near),
        lambda: nd.euclidean_distance(xr.DataArray(far), xr.DataArray(near)),
        lambda: nd.sum(far, initial=500 * m),
        lambda: nd.var(far, mean=near),
        lambda: nd.cumsum(far, out=near),
        lambda: nd.sum([far, near]),
        lambda: nd.scalar_eps(far, 1000 * m),
        lambda: nd.linspace(1 * km, 5 * m),
        lambda: ops.EuclideanDistance(far, near).exec(),
        lambda: ops.ScalarAdd(far, 5 * m).exec(),
    ):
        with pytest.raises(ValueError, match="units are not converted"):
            call()
    total = nd.sum(far, initial=2 * km)
    assert (type(total), total) == (np.float64, 3)
    assert nd.mean(far, weights=near) == 1 and nd.euclidean_distance(far, 4 * far) == 3


GRID = xr.DataArray([[1.0, 2], [3, 4]], {"lat": [10, 20], "lon": [0, 5]})
WEIGHTS = xr.DataArray([1.0, 0], {"lat": [10, 20]})


def test_dataarrays_meet_by_name():
    for grid in (GRID, GRID.T, GRID.chunk(1)):
        for weights in (WEIGHTS, WEIGHTS[::-1]):
            assert nd.mean(grid, weights=weights) == nd.average(grid, weights=weights) == 1.5
            assert nd.sum(grid, where=weights > 0) == nd.sum_product(weights, grid) == 3
        assert nd.sum_product(grid, GRID.T) == ops.Dot(grid, GRID.T).exec() == 30
    assert nd.var(GRID, 1, mean=GRID.mean("lon")).tolist() == [0.25, 0.25]
    assert nd.sum([GRID, GRID.T], 0).tolist() == [[2, 4], [6, 8]]
    assert nd.aggregate(GRID, ["mean"], weights=WEIGHTS)["mean"] == 1.5


def test_labels_that_do_not_fit():
    with pytest.raises(ValueError, match="other coordinates along 'lat'"):
        nd.mean(GRID, weights=WEIGHTS.assign_coords(lat=[10, 30]))
    with pytest.raises(ValueError, match="weights has the dimension 'depth'"):
        nd.mean(GRID, weights=WEIGHTS.rename(lat="depth"))
    with pytest.raises(ValueError, match="more than one axis"):
        GRID.reduce(nd.mean, weights=WEIGHTS)
    wide = xr.DataArray([[1.0, 2, 3], [4, 5, 6]], dims=("lat", "lon"))
    assert wide.reduce(nd.mean, weights=WEIGHTS) == 2


@pytest.mark.parametrize("name", ["sum", "mean", "var", "max", "argmin", "any", "ptp", "cumsum"])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_matrix_keeps_two_axes(name, axis):
    x = np.array([[1, 2, 7], [3, 4, 0]]).view(np.matrix)
    got, expected = getattr(nd, name)(x, axis), getattr(x, name)(axis)
    assert type(got) is type(expected)
    np.testing.assert_allclose(got, expected, strict=True)


@pytest.mark.parametrize(
    "value, message",
    [
        (GRID.to_dataset(name="t"), r"Dataset.*several arrays.*ds\['name'\]"),
        (scipy.sparse.csr_array(np.eye(2)), r"sparse; pass \.toarray\(\)"),
        (scipy.sparse.coo_matrix(np.eye(2)), r"sparse; pass \.toarray\(\)"),
        (pl.LazyFrame({"a": [1]}), r"\.collect\(\)"),
        (pd.DataFrame({"a": [1], "b": pd.to_timedelta([1])}), "mixes int64, timedelta64"),
        (pd.Series(["a", None]), "dtype object"),
    ],
    ids=lambda value: "" if isinstance(value, str) else type(value).__name__,
)
def test_what_cannot_be_read(value, message):
    for call in (nd.sum, lambda y: nd.sum_product(1, y), lambda x: ops.IsNaN(x).exec()):
        with pytest.raises(TypeError, match=message):
            call(value)


def test_tensors():
    torch = pytest.importorskip("torch")
    assert nd.sum(torch.ones(1000, dtype=torch.bfloat16, requires_grad=True)) == 1000
    assert nd.max(torch.arange(6.0).reshape(2, 3).T, axis=0).tolist() == [2, 5]
    assert nd.sum(torch.tensor([1 + 2j]).conj()) == 1 - 2j
    assert nd.sum([1, 2], dtype=torch.float32).dtype == np.float32
    with pytest.raises(TypeError, match=r"device meta; move it with \.cpu\(\)"):
        nd.sum(torch.ones(2, device="meta"))
    with pytest.raises(TypeError, match="sparse"):
        nd.sum(torch.eye(2).to_sparse())
