"""Order statistics of one slice at a time, from sorted Python numbers and exact fractions."""

import collections
import math
from fractions import Fraction

import numpy as np


def slices(x, axes, counted):
    """The elements that count in each slice, as (flat index, Python number), by kept position."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = tuple(x.shape[axis] for axis in kept)
    plain = x.astype("f8") if x.dtype.kind in "fV" else x
    values, counted = (
        np.broadcast_to(a, x.shape).transpose(*kept, *sorted(axes)) for a in (plain, counted)
    )
    for index in np.ndindex(shape):
        pairs = zip(
            values[(*index, ...)].ravel().tolist(), counted[(*index, ...)].flat, strict=True
        )
        yield index, [(place, value) for place, (value, counts) in enumerate(pairs) if counts]


def _between(a, b, fraction):
    if fraction == 0 or a == b:
        return a
    if math.isinf(a) or math.isinf(b):
        return a + b
    return float(Fraction(a) + (Fraction(b) - Fraction(a)) * Fraction(fraction))


def quantile(values, q, method):
    """NumPy says where among the ranks it lies."""
    if not values or any(value != value for value in values):
        return math.nan
    ordered, place = sorted(values), np.quantile(np.arange(float(len(values))), q, method=method)
    rank = math.floor(place)
    return _between(ordered[rank], ordered[min(rank + 1, len(values) - 1)], place - rank)


def weighted_quantile(values, weights, q):
    if not values or any(value != value for value in values):
        return math.nan
    total, reached = sum(weights), 0
    for value, weight in sorted(zip(values, weights, strict=True)):
        reached += weight
        if weight and reached / total >= q:
            return value
    raise ValueError("no weight")


def _median(values):
    ordered = sorted(values)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _exact(values):
    return [value if math.isinf(value) else Fraction(value) for value in values]


def median_abs_deviation(values):
    if not values or any(value != value for value in values):
        return math.nan
    centre = _median(exact := _exact(values))
    return float(_median([abs(v - centre) for v in exact])) if math.isfinite(centre) else math.nan


def _variance(values):
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / len(values)


def sigma_clipped_stats(values, sigma, maxiters, readmits):
    everything = kept = _exact(filter(math.isfinite, values))
    for _ in range(maxiters if kept else 0):
        centre, reach, before = _median(kept), Fraction(sigma) ** 2 * _variance(kept), kept
        kept = [value for value in kept if (value - centre) ** 2 <= reach]
        if len(kept) == len(before):
            break
    if not kept:
        return math.nan, math.nan, math.nan
    if readmits:
        kept = [value for value in everything if (value - centre) ** 2 <= reach]
    return float(sum(kept) / len(kept)), float(_median(kept)), math.sqrt(_variance(kept))


def top(pairs, k, largest):
    def rank(pair):
        return (pair[1] != pair[1], 0 if pair[1] != pair[1] else pair[1])

    return sorted(pairs, key=rank, reverse=largest)[:k]  # the sort keeps ties in their order


def histogram(values, weights, edges):
    edges, bins = edges.tolist(), [[] for _ in edges[1:]]
    for value, weight in zip(values, weights, strict=True):
        if edges[0] <= value <= edges[-1]:
            bins[sum(edge <= value for edge in edges[1:-1])].append(weight)
    return [sum(map(Fraction, weights)) for weights in bins]


def mode(values):
    if not values or any(value != value for value in values):
        return math.nan
    return min(collections.Counter(values).items(), key=lambda pair: (-pair[1], pair[0]))[0]


def nunique(values):
    return len({value if value == value else None for value in values})
