"""The cases of what depends on order, for asv and for the race. One element in twenty is NaN."""

import functools

import numpy as np

import nd4numba as nd

from .grouped import WINDOWS
from .orders import noise

SPAN = 20

# Functions of the data and its axis.
ALONG_AN_AXIS = {
    "ewm mean": lambda x, axis: nd.ewm(x, "nanmean", axis, span=SPAN),
    "ewm std": lambda x, axis: nd.ewm(x, "nanstd", axis, span=SPAN),
    "ffill": nd.ffill,
    "cummax": functools.partial(nd.cummax, skipna=True),
    "longest_run": nd.longest_run,
    "nancumsum": nd.nancumsum,
    "interpolate_na": nd.interpolate_na,
}

# Functions of one series and its labels.
BY_LABELS = {
    "running sum": lambda x, labels: nd.running(x, "nansum", labels=labels, min_count=0),
    "last": lambda x, labels: nd.group_reduce(x, labels, "nanlast"),
    "rolling mean": lambda x, labels: nd.rolling(x, SPAN, "nanmean", labels=labels, min_count=1),
}
SCATTERED = (12, 1000, 100_000)


def along_an_axis(op, layout, size):
    """The data and its axis. Runs are of bools, of which seven in ten are true."""
    case = WINDOWS[layout]
    if op != "longest_run":
        return case.data(size, gaps=True), case.axis or 0
    shape = case._replace(dtype="int8").data(size).shape
    return np.random.default_rng(0).random(shape, "f4") < 0.7, case.axis or 0


def scattered(groups, size):
    x = noise(size // 8, "float64", gaps=True)
    return x, np.random.default_rng(1).integers(0, groups, len(x))
