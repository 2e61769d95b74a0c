"""Each order kernel: its parts, and the memory that one slice needs."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import counting, gathering, passes, ranking, tallies, top, weighted
from .records import MOST_WINDOWS, RANKED, SPREAD
from .sliding import SLIDERS
from .sliding import window_by_window as each_window
from .statistics import mode, nunique, sigma_clipped_stats

_SELECTING = ("partition", "sort_few")
_SORTING = ("sort_many", *_SELECTING)


class OrderKernel(NamedTuple):
    process: Any  # like ``finalize``, it is a function in Numba or the name of a microkernel
    combine: Any  # None if one task must take a whole slice
    finalize: Any
    microkernels: tuple[str, ...]
    words: int  # in a slice's results
    length: int = 0  # the keys that its accumulator holds
    has_payload: bool = False  # eight more bytes for each of them
    fixed_bytes: int = 0  # or the size of an accumulator that holds no keys
    writes_blocks: bool = False  # ``process`` writes a result for each element
    map: str | None = None  # or this microkernel does, in a second round
    own: OrderKernel | None = None  # that ``process`` calls for each window
    spares: int = 1  # how many times a slice's keys fit in the spare part of the scratch

    @property
    def in_lanes(self) -> bool:
        return self.process == "gather_lanes"

    @property
    def is_ranking(self) -> bool:
        return self.process == "gather_ranked"


def gathered(statistic: Any, length: int, words: int, in_lanes: bool) -> OrderKernel:
    """For one of those in ``statistics.py``."""
    process = "gather_lanes" if in_lanes else gathering.gather_rows
    parts: tuple[str, ...] = ("sort_lanes",) if in_lanes else ("compact", *_SELECTING)
    parts += ("moments",) * (statistic is sigma_clipped_stats)
    if statistic in (mode, nunique) and in_lanes:
        return OrderKernel(process, None, f"{statistic.__name__}_lanes", (), words, length)
    parts += ("sort_many",) * (statistic in (mode, nunique))
    return OrderKernel(process, None, gathering.FINALIZERS[statistic], parts, words, length)


def quantiles_in_lanes(length: int, words: int) -> OrderKernel:
    return OrderKernel("gather_lanes", None, "quantile_lanes", (), words, length)


def quantiles_in_rows(length: int, words: int) -> OrderKernel:
    parts = ("compact", *_SELECTING)
    return OrderKernel(gathering.gather_rows, None, "quantile_rows", parts, words, length)


def weighted_quantiles(length: int, words: int) -> OrderKernel:
    parts = ("compact_positions", "search", *_SORTING)
    return OrderKernel(
        weighted.gather_weighted, None, weighted.finalize_weighted, parts, words, length, True
    )


def sliding(statistic: Any, rows: int) -> OrderKernel:
    parts = ("compact_positions", "search", *_SORTING)
    return OrderKernel(SLIDERS[statistic], None, None, parts, 1, rows, True, writes_blocks=True)


def sliding_tallies(rows: int) -> OrderKernel:
    parts = ("compact_positions", "compare", "search", *_SORTING)
    return OrderKernel(
        tallies.slide_tallies, None, None, parts, 1, rows, True, writes_blocks=True, spares=8
    )


def window_by_window(own: OrderKernel) -> OrderKernel:
    return own._replace(process=each_window, finalize=None, writes_blocks=True, own=own)


def ranks(length: int, in_lanes: bool) -> OrderKernel:
    if in_lanes:
        return OrderKernel("gather_lanes", None, None, (), 0, length, map="map_lanes")
    parts = ("pack", "singles", *_SORTING)
    return OrderKernel(
        "gather_ranked",
        None,
        ranking.finalize_ranks,
        parts,
        0,
        length,
        True,
        spares=2,
        map="map_rows",
    )


def best(k: int) -> OrderKernel:
    parts = ("compact_positions", "peaks", "rank", "search", *_SORTING)
    return OrderKernel(
        top.gather_top, top.combine_top, top.finalize_top, parts, 2 * k, top.room_for(k), True
    )


def histogram(bins: int, weighting: int) -> OrderKernel:
    parts = ("compact" if weighting == counting.UNWEIGHTED else "compact_positions", "cells")
    size = bins * (16 if weighting == counting.FLOAT_WEIGHTS else 8)
    steps = counting.count_bins, counting.combine_bins, counting.finalize_bins
    return OrderKernel(*steps, parts, bins, fixed_bytes=size)


def _pass(process: Any, combine: Any, parts: tuple[str, ...], size: int) -> OrderKernel:
    return OrderKernel(process, combine, passes.finalize_pass, parts, size // 8, fixed_bytes=size)


WINDOWS = _pass(
    passes.collect_windows,
    passes.combine_windows,
    ("compact", *_SELECTING),
    MOST_WINDOWS * passes.WINDOW.itemsize,
)
BUCKETS = _pass(
    passes.count_buckets,
    passes.combine_buckets,
    ("compact", "compact_positions", "buckets"),
    passes.TABLE.itemsize,
)
MARKED = _pass(
    passes.collect_buckets, passes.combine_windows, ("compact", "compact_positions", "buckets"), 8
)
SPREADS = _pass(
    passes.measure_spread, passes.combine_spreads, ("compact", "moments"), SPREAD.itemsize
)

RANKED_KEYS = _pass(
    "gather_ranked", ranking.combine_heads, ("pack", "singles", *_SORTING), RANKED.itemsize
)

PASSES = (WINDOWS, BUCKETS, MARKED, SPREADS)
