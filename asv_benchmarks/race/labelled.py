"""The steps of a climate analysis, against xarray and all of its accelerators; and pandas'
calls."""

import functools

import numpy as np
import xarray as xr

import nd4numba.xarray

from ..benchmarks import frames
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
        time=min(15, cube.sizes["time"]), center=True, min_periods=3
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


def _contests(cube, area, repeats):
    def plainly(step):
        return [step(cube, area) for _ in range(repeats)][-1]

    def when_enabled(step):
        with nd4numba.xarray.enable():
            return plainly(step)

    for name, step in (STEPS | FURTHER_STEPS).items():
        peers = [("xarray", functools.partial(plainly, step))]
        yield Contest((name,), functools.partial(when_enabled, step), peers)


def enabled():
    return _contests(*_cube(), 1)


def small():
    """Ten months at ten places. Each turn is of fifty calls."""
    cube, area = _cube()
    return _contests(cube[:305:31, :10, :1].copy(), area[:10], 50)


def in_pandas():
    made = functools.cache(lambda make: make())
    for name, (make, step) in frames.CASES.items():
        frame = made(make)
        yield Contest(
            (name,), functools.partial(step, frame.nd), [("pandas", functools.partial(step, frame))]
        )


def climate():
    cube, area = _cube()
    for name, step in STEPS.items():
        peers = [("xarray", lambda step=step: step(cube, area))]
        yield Contest((name,), lambda step=step: step(cube.nd, area), peers)
