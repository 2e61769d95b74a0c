"""Each order kernel: its parts, and the memory that one slice needs."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..reducer import Arithmetic
from . import counting, gathering, passes, top, weighted
from .records import MOST_WINDOWS, SPREAD
from .sliding import SLIDERS
from .statistics import sigma_clipped_stats

_SELECTING = ("partition", "sort_few")


class Keys(Arithmetic):
    """Stands for every order kernel in a specialization, which says how elements are read."""


class IndexedKeys(Keys):
    indexed = True


class OrderKernel(NamedTuple):
    process: Any  # None if slices are gathered in lanes, which takes only a microkernel
    combine: Any  # None if one task must take a whole slice
    finalize: Any  # None for quantiles in lanes, likewise
    microkernels: tuple[str, ...]
    words: int  # in a slice's results
    length: int = 0  # the keys that its accumulator holds
    has_payload: bool = False  # eight more bytes for each of them
    fixed_bytes: int = 0  # or the size of an accumulator that holds no keys
    writes_blocks: bool = False  # ``process`` writes a result for each element

    @property
    def in_lanes(self) -> bool:
        return self.process is None


def gathered(statistic: Any, length: int, words: int, in_lanes: bool) -> OrderKernel:
    """For one of those in ``statistics.py``."""
    process = None if in_lanes else gathering.gather_rows
    parts: tuple[str, ...] = ("sort_lanes",) if in_lanes else ("compact", *_SELECTING)
    parts += ("moments",) * (statistic is sigma_clipped_stats)
    return OrderKernel(process, None, gathering.FINALIZERS[statistic], parts, words, length)


def quantiles_in_lanes(length: int, words: int) -> OrderKernel:
    return OrderKernel(None, None, None, (), words, length)


def weighted_quantiles(length: int, words: int) -> OrderKernel:
    parts = ("compact_positions", "search", *_SELECTING)
    return OrderKernel(
        weighted.gather_weighted, None, weighted.finalize_weighted, parts, words, length, True
    )


def sliding(statistic: Any, rows: int) -> OrderKernel:
    parts = ("compact_positions", "search", *_SELECTING)
    return OrderKernel(SLIDERS[statistic], None, None, parts, 1, rows, True, writes_blocks=True)


def best(k: int) -> OrderKernel:
    parts = ("compact_positions", "peaks", "rank", "search", *_SELECTING)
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

PASSES = (WINDOWS, BUCKETS, MARKED, SPREADS)
