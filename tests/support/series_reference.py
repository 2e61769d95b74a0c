"""What depends on order, one element at a time, in exact or extended arithmetic. Shares no code."""

import itertools
import math
from fractions import Fraction

import numpy as np

from .reference import LONG, slices, wide

ORDERED = ["first", "last", "longest_run", "count_runs", "count_in_runs", "first_run"]


def is_missing(x):
    return np.isnat(x) if x.dtype.kind in "mM" else x != x


def ordered(name, x, counts, min_length=1):
    """Of one slice. ``None`` stands for nothing to choose from."""
    if name in ("first", "last"):
        return x[counts][0 if name == "first" else -1] if counts.any() else None
    runs, start = [], 0
    for is_true, run in itertools.groupby(counts & ~is_missing(x) & (x != x.dtype.type(0))):
        length = len(list(run))
        runs += [(start, length)] if is_true and length >= min_length else []
        start += length
    lengths = [length for _, length in runs]
    return {
        "longest_run": max(lengths, default=0),
        "count_runs": len(runs),
        "count_in_runs": sum(lengths),
        "first_run": runs[0][0] if runs else None,
    }[name]


def series(shape, axes, labels=None, reverse=False):
    """For each group of each slice: its elements' flat places in the array, and their indices."""
    rows = slices(np.arange(math.prod(shape)).reshape(shape), axes)[0]
    labels = np.broadcast_to(0 if labels is None else labels, shape).ravel()
    for row in rows:
        for label in np.unique(labels[row]):
            indices = np.flatnonzero(labels[row] == label)[:: -1 if reverse else 1]
            if label >= 0:
                yield row[indices], indices


def filled(x, is_gap, limit=None):
    """The values, and which gaps are left."""
    x, left, source = x.copy(), is_gap.copy(), None
    for place in range(len(x)):
        if not is_gap[place]:
            source = place
        elif source is not None and (limit is None or place - source <= limit):
            x[place], left[place] = x[source], False
    return x, left


def interpolated(x, is_gap, times, max_gap=None):
    """For finite elements: each gap's exact value as a fraction, by its place."""
    exact = x.astype("i8").tolist() if x.dtype.kind in "mM" else x.astype(object)
    times, points = list(map(Fraction, times.tolist())), {}
    for a, b in itertools.pairwise(np.flatnonzero(~is_gap).tolist()):
        span = times[b] - times[a]
        for place in range(a + 1, b) if span and (max_gap is None or span <= max_gap) else ():
            before, after = (Fraction(exact[end] * 1) for end in (a, b))
            points[place] = before + (after - before) * (times[place] - times[a]) / span
    return points


def decaying(name, inputs, counts, alpha, adjust, ignore_na, bias, min_count, times=None):
    """From the weight of every element at every place. With ``times``, a unit is one step."""
    x, y = (wide(np.where(counts, one, 0)) for one in (inputs[0], inputs[-1]))
    weights, results, alpha = np.zeros(len(x), LONG), np.full(len(x), np.nan, LONG), LONG(alpha)
    for place, is_element in enumerate(counts):
        if place and (is_element or not ignore_na):
            weights *= (1 - alpha) ** (
                1 if times is None else LONG(times[place] - times[place - 1])
            )
        if is_element:
            weights[place] = 1 if adjust or not counts[:place].any() else alpha
            weights /= 1 if adjust else weights.sum()
        if counts[: place + 1].sum() >= max(min_count, 1):
            seen = np.flatnonzero(counts[: place + 1])
            results[place] = _weighted(name, x[seen], y[seen], weights[seen], bias)
    return results


def _weighted(name, x, y, weights, bias):
    shares = weights / weights.sum()
    if name in ("mean", "sum"):
        return ((shares if name == "mean" else weights) * x).sum()
    x, y = x - x[-1], y - y[-1]
    dx, dy = x - (shares * x).sum(), y - (shares * y).sum()
    xy = (shares * dx * dy).sum()
    if name == "correlation":
        return xy / np.sqrt((shares * dx * dx).sum() * (shares * dy * dy).sum())
    xy = xy if bias else xy / (2 * (shares[1:] * np.cumsum(shares)[:-1]).sum())
    return np.sqrt(xy) if name == "std" else xy
