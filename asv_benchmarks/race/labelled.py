"""The steps of a climate analysis, with ``.nd`` and with xarray and all of its accelerators."""

import functools

import numpy as np
import xarray as xr

import nd4numba.xarray
from nd4numba.xarray import routing

from ..benchmarks.layouts import data
from .contest import Contest

STEPS = {
    "std over time": lambda cube, area: cube.std("time"),
    "median over time": lambda cube, area: cube.median("time"),
    "quantile over time": lambda cube, area: cube.quantile(0.9, "time"),
    "mean by month": lambda cube, area: cube.groupby("time.month").mean(),
    "quantile by month": lambda cube, area: cube.groupby("time.month").quantile(0.9),
    "std by day of year": lambda cube, area: cube.groupby("time.dayofyear").std(),
    "yearly maxima": lambda cube, area: cube.resample(time="YS").max(),
    "rolling maximum": lambda cube, area: cube.rolling(
        time=min(15, len(cube)), center=True, min_periods=3
    ).max(),
    "area-weighted mean": lambda cube, area: cube.weighted(area).mean(("lat", "lon")),
}


def _anomalies(cube, _):
    return cube.groupby("time.month") - cube.groupby("time.month").mean()


# These are raced only with enable().
FURTHER_STEPS = {
    "rolling mean": lambda cube, area: cube.rolling(time=5).mean(),
    "coarsening": lambda cube, area: cube.coarsen(lat=2, lon=min(2, cube.lon.size)).mean(),
    "forward fill": lambda cube, area: cube.ffill("time"),
    "interpolation": lambda cube, area: cube.interpolate_na("time"),
    "ranks over time": lambda cube, area: cube.rank("time"),
    "exponential mean": lambda cube, area: cube.rolling_exp(time=10).mean(),
    "anomalies": _anomalies,
}


def _cube():
    """Ten years of days on a 4-degree grid: 50 MB of float32, with one value in twenty missing."""
    time = xr.date_range("2001-01-01", "2010-12-31")
    coords = {"time": time, "lat": np.arange(-74.0, 75, 4), "lon": np.arange(0.0, 360, 4)}
    values = data(tuple(map(len, coords.values())), "float32", gaps=True)
    cube = xr.DataArray(values, coords, tuple(coords), "temperature")
    return cube, np.cos(np.radians(cube.lat))


def _contests(cube, area):
    """Each is run with the seams in place, which are switched off for xarray's turn."""

    def by_xarray(step):
        with routing.only_here(False):
            return step(cube, area)

    with nd4numba.xarray.enable():
        for name, step in (STEPS | FURTHER_STEPS).items():
            ours = functools.partial(step, cube, area)
            yield Contest((name,), ours, [("xarray", functools.partial(by_xarray, step))])


def enabled():
    return _contests(*_cube())


def small():
    """A hundred elements, in ten months."""
    cube, area = _cube()
    return _contests(cube[:305:31, :10, :1].copy(), area[:10])


def climate():
    cube, area = _cube()
    for name, step in STEPS.items():
        peers = [("xarray", lambda step=step: step(cube, area))]
        yield Contest((name,), lambda step=step: step(cube.nd, area), peers)
