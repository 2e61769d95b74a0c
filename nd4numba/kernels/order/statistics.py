"""Each order statistic, written once for a slice that can give its key at any rank.

Numba compiles these for a ``selection.Slice``. For a huge slice they run as plain Python, on an
object whose methods launch passes over the whole array. Each writes its slice's ``Results``.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

import math
from typing import Any, NamedTuple

from ..compiler.numba_internals import compiled_as, helper, inlined
from ..records import Record
from ..simd.formats import NAT
from ..simd.vector import Value, where
from . import selection, subset
from .keys import integer, value
from .records import INTEGER, TIME

# NumPy's methods, numbered from 0. Those before ``averaged_inverted_cdf`` choose an element.
METHODS = (
    *("inverted_cdf", "closest_observation", "lower", "higher", "nearest"),
    *("averaged_inverted_cdf", "midpoint", "linear"),
    *("interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased", "normal_unbiased"),
)
INVERTED_CDF, CLOSEST, LOWER, HIGHER, NEAREST, AVERAGED, MIDPOINT, LINEAR = range(8)
MEDIAN = len(METHODS)
# Hyndman and Fan's alpha and beta, for the methods after ``linear``.
_ALPHAS = (0.0, 0.5, 0.0, 1 / 3, 3 / 8)
_BETAS = (1.0, 0.5, 0.0, 1 / 3, 3 / 8)


class Results(NamedTuple):
    """Two views of the same words. Times, and integers that are elements, use the second."""

    floats: Any
    integers: Any


def _lookup(request: Any, row: Any, rank: Any) -> Any:
    return {
        selection.Slice: selection.key_at,
        selection.Replay: selection.key_replayed,
        subset.Subset: subset.key_at,
    }[row.instance_class]


@compiled_as(_lookup)
def key_at(request: Record, row: Any, rank: int) -> int:
    return row.key_at(rank)


@compiled_as(lambda *_: selection.add_moments)
def add_moments(request: Record, row: Any, spread: Record) -> None:
    row.add_moments(spread)


@compiled_as(lambda *_: selection.tally_keys)
def tally_keys(request: Record, row: Any) -> tuple[int, int]:
    return row.tally_keys()


@inlined
def position(method: int, size: int, q: float) -> tuple[int, float]:
    """A rank, and the fraction of the way from it to the next. The roundings are NumPy's."""
    if method == MEDIAN:
        return (size - 1) >> 1, 0.0 if size & 1 else 0.5
    if method > LINEAR:
        alpha, beta = _ALPHAS[method - LINEAR - 1], _BETAS[method - LINEAR - 1]
        index = size * q + (alpha + q * (1 - alpha - beta)) - 1
    elif method == INVERTED_CDF or method == AVERAGED:  # noqa: SIM109 - Numba compiles this sooner
        index = size * q - 1
    else:
        index = size * q - 1 - 0.5 if method == CLOSEST else (size - 1) * q
    if index < 0 or index >= size - 1:
        return 0 if index < 0 else size - 1, 0.0

    rank = int(index)
    fraction = index - rank
    if method >= LINEAR:
        return rank, fraction
    if method == MIDPOINT:
        return rank, 0.5 if fraction else 0.0
    if method == AVERAGED:
        return (rank + 1, 0.0) if fraction else (rank, 0.5)
    if method == NEAREST:
        is_next = fraction > 0.5 or (fraction == 0.5 and rank & 1 == 1)
    else:
        is_next = method != LOWER and (fraction > 0 or (method == CLOSEST and rank & 1 == 0))
    return rank + is_next, 0.0


def _either(test: bool, yes: float, no: float) -> float:
    return yes if test else no


@compiled_as(lambda *_: _either)
def _choose(test: Any, yes: Any, no: Any) -> Any:
    """So that the next two functions serve the vectors of ``lanes.py`` too."""
    return where(test, yes, no) if isinstance(test, Value) else _either(test, yes, no)


@inlined
def midpoint(a: Any, b: Any) -> Any:
    total = a + b
    return _choose(abs(total) < math.inf, total * 0.5, a * 0.5 + b * 0.5)


@inlined
def between(a: Any, b: Any, gap: Any, fraction: Any) -> Any:
    """It starts from the nearer end, unless an end is infinite or the gap has overflowed."""
    near = _choose(fraction < 0.5, a + gap * fraction, b - gap * (1 - fraction))
    return _choose(gap < math.inf, near, a * (1 - fraction) + b * fraction)


@inlined
def _time_between(a: int, b: int, gap: float, fraction: float, is_median: bool) -> int:
    """NumPy's roundings: a mean toward 0, and a quantile toward the nearer end."""
    if is_median:
        mean = (a >> 1) + (b >> 1) + (a & b & 1)
        return mean + ((a ^ b) & 1) * (mean < 0)
    return a + int(gap * fraction) if fraction < 0.5 else b - int(gap * (1 - fraction))


@inlined
def put_element(request: Record, results: Results, word: int, key: int) -> None:
    if request.kind == TIME or (request.kind == INTEGER and request.is_exact):
        results.integers[word] = integer(key, request.zero)
    else:
        results.floats[word] = value(request.kind, key, request.zero)


@helper
def put_nothing(request: Record, results: Results) -> None:
    """For a slice with no elements, or with a NaN that was not to be skipped."""
    for word in range(request.words):
        if request.kind == TIME or (request.kind == INTEGER and request.is_exact):
            results.integers[word] = NAT if request.kind == TIME else 0
        else:
            results.floats[word] = math.nan


@helper
def put_fill(request: Record, results: Results) -> None:
    for word in range(request.words):
        results.integers[word] = request.fill


@inlined
def quantiles(request: Record, row: Any, qs: Any, spread: Record, results: Results) -> None:
    kind, zero, is_median = request.kind, request.zero, request.method == MEDIAN
    for word in range(request.words):
        rank, fraction = position(request.method, row.size, qs[word])
        lower = key_at(request, row, rank)
        if fraction == 0:
            put_element(request, results, word, lower)
            continue
        upper = key_at(request, row, rank + 1)
        a, b = value(kind, lower, zero), value(kind, upper, zero)
        gap = b - a if kind < INTEGER else value(kind, upper, lower)
        if kind == TIME:
            ends = integer(lower, zero), integer(upper, zero)
            results.integers[word] = _time_between(ends[0], ends[1], gap, fraction, is_median)
        else:
            results.floats[word] = midpoint(a, b) if is_median else between(a, b, gap, fraction)


@inlined
def mode(request: Record, row: Any, qs: Any, spread: Record, results: Results) -> None:
    put_element(request, results, 0, tally_keys(request, row)[0])


@inlined
def nunique(request: Record, row: Any, qs: Any, spread: Record, results: Results) -> None:
    results.integers[0] = tally_keys(request, row)[1]


@helper
def _value_at(request: Record, row: Any, rank: int, origin: int) -> float:
    return value(request.kind, key_at(request, row, rank), origin)


@helper
def _put_length(request: Record, results: Results, word: int, length: float) -> None:
    if request.kind != TIME:
        results.floats[word] = length
    else:
        results.integers[word] = int(length) if abs(length) < 2.0**63 else NAT


@helper
def _put_place(request: Record, results: Results, word: int, origin: int, place: float) -> None:
    """Write what :func:`keys.value` gave as ``place``."""
    _put_length(request, results, word, place)
    if request.kind == INTEGER:
        results.floats[word] += value(INTEGER, origin, request.zero)
    elif request.kind == TIME and results.integers[word] != NAT:
        results.integers[word] += integer(origin, request.zero)


@inlined
def median_abs_deviation(
    request: Record, row: Any, qs: Any, spread: Record, results: Results
) -> None:
    """The half of a slice that is nearest its median is a run of ranks, which bisection finds.

    Distances are taken from the nearer of the two middle elements, so the median is not rounded.
    A moving window's run starts near the last one's, so the search gallops from there.
    """
    size, half = row.size, (row.size + 1) >> 1
    origin = key_at(request, row, half - 1)
    low, high = (
        _value_at(request, row, half - 1, origin),
        _value_at(request, row, size >> 1, origin),
    )
    if not (abs(low) < math.inf and abs(high) < math.inf):
        put_nothing(request, results)
        return
    first, last = 0, size - half
    guess, reach = (min(spread.below, last - 1), 1) if request.window else (-1, size)
    while first < last:
        middle = guess if first <= guess < last else (first + last) >> 1
        if (
            low - _value_at(request, row, middle, origin)
            > _value_at(request, row, middle + half, origin) - high
        ):
            first, guess = middle + 1, middle + reach
        else:
            last, guess = middle, middle - reach
        reach += reach * (reach < size)
    spread.below = first

    left, right = (
        low - _value_at(request, row, first, origin),
        _value_at(request, row, first + half - 1, origin) - high,
    )
    distance = left if left > right else right
    if size & 1 == 0:  # the next nearest is on one side of the run
        left = low - _value_at(request, row, first - 1, origin) if first else math.inf
        right = (
            _value_at(request, row, first + half, origin) - high
            if first + half < size
            else math.inf
        )
        distance = midpoint(distance, left if left < right else right) + midpoint(high, -low)
    _put_length(request, results, 0, distance / request.scale)


@helper
def _measure(
    request: Record, row: Any, spread: Record, low: float, high: float
) -> tuple[float, float]:
    """The mean and the standard deviation of the values from ``low`` to ``high``."""
    spread.low, spread.high, scale = low, high, 1.0
    while True:
        spread.scale, spread.least, spread.most = scale, math.inf, -math.inf
        spread.below, spread.count, spread.total, spread.squares = 0, 0, 0.0, 0.0
        add_moments(request, row, spread)
        is_tiny = spread.squares < 2.0**-900 and abs(spread.centre) < 2.0**-300
        if scale != 1 or not (is_tiny or spread.squares == math.inf):
            break
        scale = 2.0**600 if is_tiny else 2.0**-600
    shift = spread.total / spread.count
    variance = spread.squares / spread.count - shift * shift
    mean = (spread.centre * scale + shift) / scale
    return mean, math.sqrt(0.0 if variance < 0 else variance) / scale


@helper
def _median(request: Record, row: Any, first: int, size: int, origin: int) -> float:
    if size == 0:
        return math.nan
    low = _value_at(request, row, first + ((size - 1) >> 1), origin)
    return midpoint(low, _value_at(request, row, first + (size >> 1), origin))


@inlined
def sigma_clipped_stats(
    request: Record, row: Any, qs: Any, spread: Record, results: Results
) -> None:
    """What is left after each round is a run of ranks. Sums are taken about the last median."""
    origin = spread.origin = key_at(request, row, (row.size - 1) >> 1)
    spread.centre = _median(request, row, 0, row.size, origin)
    low = last_low = -math.inf
    high = last_high = math.inf
    mean, deviation = _measure(request, row, spread, low, high)
    for _ in range(request.maxiters):
        reach = request.sigma * deviation
        last_low, last_high = spread.centre - reach, spread.centre + reach
        low, high = last_low if last_low > low else low, last_high if last_high < high else high
        if not (spread.least < low or spread.most > high):
            break
        mean, deviation = _measure(request, row, spread, low, high)
        spread.centre = _median(request, row, spread.below, spread.count, origin)
    if request.readmits and spread.count < row.size and (last_low < low or last_high > high):
        mean, deviation = _measure(request, row, spread, last_low, last_high)
        spread.centre = _median(request, row, spread.below, spread.count, origin)
    _put_place(request, results, 0, origin, mean)
    _put_place(request, results, 1, origin, spread.centre)
    _put_length(request, results, 2, deviation)
