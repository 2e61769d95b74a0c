"""The steps of a climate analysis, with ``.nd`` and with xarray and all of its accelerators."""

import numpy as np
import xarray as xr

import nd4numba.xarray  # noqa: F401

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
    "rolling maximum": lambda cube, area: cube.rolling(time=15, center=True, min_periods=3).max(),
    "area-weighted mean": lambda cube, area: cube.weighted(area).mean(("lat", "lon")),
}


def climate():
    """Ten years of days on a 4-degree grid: 50 MB of float32, with one value in twenty missing."""
    time = xr.date_range("2001-01-01", "2010-12-31")
    coords = {"time": time, "lat": np.arange(-74.0, 75, 4), "lon": np.arange(0.0, 360, 4)}
    values = data(tuple(map(len, coords.values())), "float32", gaps=True)
    cube = xr.DataArray(values, coords, tuple(coords), "temperature")
    area = np.cos(np.radians(cube.lat))
    for name, step in STEPS.items():
        peers = [("xarray", lambda step=step: step(cube, area))]
        yield Contest((name,), lambda step=step: step(cube.nd, area), peers)
