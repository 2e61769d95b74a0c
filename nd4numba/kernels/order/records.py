"""The records through which Python, the order kernels and their microkernels talk."""

from __future__ import annotations

import numpy as np
from numba import from_dtype, int64, void

from ..records import CURSOR, PLAN, record

# What a key stands for.
FLOAT32, FLOAT64, INTEGER, TIME = range(4)

FEW = 32  # keys that are sorted in registers
RUN = 4096  # the most elements of a slice that are compacted into the scratch at a time
PADDING = 2 * FEW * 8  # bytes after any keys, for microkernels that read and write whole vectors

SPOILED = 1 << 14  # in the size of a slice in lanes: it has a NaN that is not skipped

# What a kernel found wrong with the weights.
BAD_WEIGHT, NO_WEIGHT = 1, 2


def _floats(*names: str) -> tuple[tuple[str, type], ...]:
    return tuple((name, np.float64) for name in names)


# An order kernel's ``params``. A job fills in the first part, and each call the rest.
REQUEST = record(
    # The keys
    "kind",
    "key_size",
    "zero",  # the key of the number 0
    "missing",  # that of NaN and NaT: the largest that there is
    # The addresses of microkernels, and of the functions in Numba that are called as they are
    *("compact", "compact_positions", "peaks", "partition", "sort_few", "sort_many", "sort_lanes"),
    *("moments", "cells", "rank", "compare", "search", "buckets", "pack", "singles"),
    *("settle", "sort", "untie", "assign"),
    "many",  # the most keys that ``sort_many`` takes
    # The accumulators
    "in_lanes",  # each of a bundle's 16 lanes is a slice; otherwise each slice is a row
    "length",  # the keys that a slice has room for, before its PADDING
    "stride",  # bytes from one row's accumulator to the next, or from one bundle's
    "network",  # the address of the sorting network's pairs
    "pairs",
    # Offsets in a worker's scratch, which starts with a TILE
    *("cuts", "spare", "keys", "positions", "ends", "results"),
    "words",  # of 8 bytes, in each slice's results
    # Which elements count: those whose keys, after an exclusive or with ``flip``, are in a range
    *("low", "high", "flip"),
    "is_finite",  # that range leaves out the infinities
    "propagates",  # a NaN leaves its slice with no result
    "aims",  # few ranks are wanted, so pivots are aimed at them
    "fault",
    *("min_count", "fill"),  # a slice with fewer elements has these bits as each result
    # Quantiles
    "method",
    *("q", "places"),  # addresses: of the float64s, and of what lanes.places makes of them
    "is_exact",  # results are elements, in the input's dtype
    # The median absolute deviation, and sigma clipping. Weights may have a scale too.
    *_floats("scale", "sigma"),
    *("maxiters", "readmits"),
    # Ranks, which have a ``method`` too
    *("pct", "descending", "label_bits", "position_bits"),
    "ranked",  # the address of a huge slice's keys, which its words follow
    # Histograms
    *("edges", "first_bins", "last_bins", "last_cell"),
    *_floats("cell_start", "cell_scale"),
    # If the bins are even: a cell's width in bins, and how near a bin's middle is surely in it
    *_floats("bins_per_cell", "sure_reach"),
    "weighting",
    # Passes over a huge slice
    "pools",  # the address of a POOL for each slice
    *("bucket_low", "bucket_high", "bucket_shift", "marks"),
    "finds_ends",  # of each bucket: its least key and its most
    "spread",  # the address of a SPREAD
    # Moving windows: their length, the rows that the inputs have, and those with no result
    *("window", "rows", "skipped"),
    *("tallied", "after"),  # what ``tallies.py`` finds, and how far a window reaches past its own
    *("bounds", "back", "ahead", "centred"),  # by time: that microkernel, and its arguments
    # For a statistic that cannot slide: its own kernel, and which word of its results is wanted
    *("own_process", "own_finalize", "word"),
    "runs",  # the address of an index of labels. The tile loop looks for it in the last word.
)

# Where a pass collects one slice's keys, and the least and most key of each of its windows.
MOST_WINDOWS = 8
POOL = record(
    "keys", "weights", "room", ("size", np.int64, (1,)), "windows",
    ("bounds", np.int64, 2 * MOST_WINDOWS),
)  # fmt: skip

# How the ranks of a ``Subset`` are found.
PRESENT = record(
    *("word", "before"),  # the place of the last one among its bits, and how many are set before
    "patience",  # the most words to walk from there
    "words",  # of bits; a tree of counts may follow them
    "leaves",  # of that tree, or 0 if there is none yet
)
TILE = record("slices", "filled")  # ``filled`` counts the rows of the bundles
ROW = record("size", "missing", "floor")  # the head of a row's accumulator; its keys follow
RANKED = record("size", "least", "most")  # the same for ranks: of the keys that count
ROW_BYTES = 64

# Of the elements that masks leave, in a run that has been compacted as far as ``reached``.
TALLY = record("reached", "kept", "below", "missing", "valid")

# Sums over the values from ``low`` to ``high``, of ``(value - centre) * scale`` and its square.
# An integer's value is counted from the key ``origin``.
SPREAD = record(
    "origin", *_floats("low", "high", "centre", "scale"), "below", "count",
    *_floats("total", "squares", "least", "most"),
)  # fmt: skip

# The signatures by which the tile loop calls a kernel. Plain addresses are int64.
_REQUEST = from_dtype(REQUEST)
PROCESS = void(from_dtype(PLAN), from_dtype(CURSOR), int64, _REQUEST, int64, int64)
COMBINE = void(*[int64] * 8, _REQUEST)
FINALIZE = void(int64, int64, int64, _REQUEST, int64)
SETTLE = UNTIE = void(_REQUEST, *[int64] * 4)
SORT = void(_REQUEST, *[int64] * 3)
ASSIGN = void(_REQUEST, *[int64] * 5)
REPLAY = void(_REQUEST, *[int64] * 4)
