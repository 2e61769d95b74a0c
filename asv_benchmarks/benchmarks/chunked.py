"""Groups of Dask arrays: a resample, whose labels come in runs, and a climatology."""

import numpy as np

from .layouts import data

CELLS = (10, 16)


def _lazy(times, chunk_unit, cells):
    import dask.array as da

    periods = times.astype(f"M8[{chunk_unit}]")
    sizes = np.unique(periods, return_counts=True)[1].tolist()
    return da.from_array(data((len(times), *cells), "float32"), (tuple(sizes), -1, -1))


def daily_means(years):
    """Hourly data in chunks of a month, and the day of each hour."""
    hours = np.arange("2001", f"{2001 + years}", dtype="M8[h]")
    return _lazy(hours, "M", CELLS), np.arange(len(hours)) // 24


def climatology(years):
    """Daily data in chunks of a year, and the month of each day."""
    days = np.arange("1991", f"{1991 + years}", dtype="M8[D]")
    return _lazy(days, "Y", (45, 90)), days.astype("M8[M]").astype(int) % 12


CHUNKED = {"daily means": daily_means, "monthly climatology": climatology}
