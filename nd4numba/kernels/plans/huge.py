"""A slice too large to gather, whose keys are found by threaded passes over the array.

A sample shows a narrow *window* of keys in which a rank is all but sure to lie. One pass counts the
keys below it and pools those inside, and the rank is settled within the pool. If that misses, or
the ranks are many, they are left to ``buckets.py``.
Only exact counts decide a result, so the sample changes nothing but the time.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..compiler import llvm
from ..order import catalog, gathering, passes
from ..order.records import MOST_WINDOWS, PADDING, POOL, REPLAY, REQUEST, SPREAD
from ..reducer import Specialization
from ..runtime import threads
from ..runtime.launch import Array
from ..simd.vector import I64, U8, DType
from .buckets import DEVIATIONS, BucketedSlice, Buckets, run_pass, sort_on_threads
from .engine import Inputs
from .order_job import key_fields

_PIECE = 1 << 16  # sorted keys, that a thread goes through at a time
_MARGIN = 4  # more ranks of the sample, for windows near its ends


class Pool:
    """Keys that a pass collects, to be settled as ``selection.Slice`` settles them."""

    def __init__(self, room: int, key: DType, windows: Sequence[Window]) -> None:
        self.room, self.keys, self.windows = room, np.empty(room + PADDING, key), windows

    def record(self) -> Array:
        bounds = [end for window in self.windows for end in window[:2]]
        bounds += [0] * (2 * MOST_WINDOWS - len(bounds))
        return np.array([(self.keys.ctypes.data, 0, self.room, 0, len(self.windows), bounds)], POOL)

    def close(self, request: Array, record: Any) -> None:
        self.request, size = request, int(record["size"].item())
        self.has_overflowed = size > self.room
        self.cuts = np.zeros(min(size, self.room) // 8 + 16, U8)
        for end in (0, min(size, self.room)):
            self.cuts[end >> 3] |= 1 << (end & 7)

    def key_at(self, rank: int) -> int:
        spare, settle = np.empty_like(self.keys), int(self.request["settle"][0])
        llvm.invoke(settle, self.request, self.keys, rank, self.cuts, spare)
        return int(self.keys[rank])


class Run(NamedTuple):
    """Ranks whose keys are known: all one key, or in a pool from the rank ``start`` of it."""

    first: int
    size: int
    start: int
    pool: Pool | None = None


class Window(NamedTuple):
    low: int
    high: int
    room: int  # enough for the keys inside it


class HugeSlice(BucketedSlice):
    """What ``order/statistics.py`` needs of a slice."""

    def __init__(
        self, inputs: Inputs, specialization: Specialization, fields: dict[str, Any], words: int,
        memory: int,
    ) -> None:  # fmt: skip
        super().__init__(inputs, specialization, fields, memory)
        self.runs: list[Run] = []
        self.known: dict[int, int] = {}
        defaults = {"words": words, "is_exact": False, "window": 0}
        described = key_fields(specialization.inputs[0], self.key) | defaults
        self.request = SimpleNamespace(**described | fields)

    # What the statistics call

    def key_at(self, rank: int) -> int:
        if rank not in self.known and not self._look_up(rank):
            if pool := self.pool_for([rank / self.size]):
                collect_windows([self], [pool], self.inputs.viewed(lambda array: array[None]))
            if not self._look_up(rank):
                self.count_and_select([rank / self.size])
        return self.known[rank]

    def add_moments(self, spread: Any) -> None:
        start = np.array([tuple(spread)], SPREAD)
        (sums,) = self.run(catalog.SPREADS, SPREAD, spread=start)
        for name in ("below", "count", "total", "squares", "least", "most"):
            spread[name] = sums[name]

    def tally_keys(self) -> tuple[int, int]:
        """Buckets that have one key need no second look. The others are pooled, and sorted."""
        buckets = self.buckets
        is_mixed = buckets.least < buckets.most
        sizes, keys = buckets.sizes[~is_mixed], buckets.least[~is_mixed]
        tallies = [(-sizes.max(), keys[sizes.argmax()], len(keys))] if len(keys) else []
        if is_mixed.any():
            pool, _ = self.pool(buckets, np.flatnonzero(is_mixed))
            sort_on_threads(pool)
            tallies += _tallies(pool)
        return int(min(tallies)[1]), sum(distinct for _, _, distinct in tallies)

    def count_and_select(self, fractions: Sequence[float]) -> None:
        """Find the slice's size, and the ranks near these fractions of it, with no windows."""
        self.runs = []
        buckets = self.count_everything()
        if self.has_result:
            ranks = self._around(fractions)
            self.known |= zip(ranks.tolist(), self.select(buckets, ranks).tolist(), strict=True)

    def many_quantiles(self, buckets: Buckets, words: Array) -> None:
        """Write them all, with no loop in Python."""
        request, listed = np.zeros(1, REQUEST), np.empty(2 * len(words) + 1, I64)
        for name, value in vars(self.request).items():
            request[name] = value.ctypes.data if isinstance(value, np.ndarray) else value
        llvm.invoke(replay_address(), request, self.size, listed, True, words)
        ranks = listed[1 : listed[0] + 1]
        ranks[:] = self.select(buckets, ranks)
        llvm.invoke(replay_address(), request, self.size, listed, False, words)

    def _around(self, fractions: Sequence[float]) -> Array:
        """Every rank that any method may want."""
        nearest = (np.asarray(fractions) * (self.size - 1)).astype(I64)
        return np.unique(np.clip(nearest[:, None] + np.arange(-1, 3), 0, self.size - 1))

    def _look_up(self, rank: int) -> bool:
        for first, size, start, pool in self.runs:
            if first <= rank < first + size:
                self.known[rank] = pool.key_at(start + rank - first) if pool else start
                return True
        return False

    # Windows

    def _windows(self, fractions: Sequence[float]) -> Iterator[Window]:
        """In order, and apart from each other."""
        (sample, stratum), bounds = self.sample, list[list[int]]()
        for fraction in sorted(set(fractions)):
            centre = fraction * len(sample)
            reach = DEVIATIONS * math.sqrt(centre * (1 - fraction)) + _MARGIN
            first, last = math.floor(centre - reach), math.ceil(centre + reach)
            low = int(sample[first]) if 0 <= first < len(sample) else self.fields["low"]
            high = int(sample[last]) if last < len(sample) else self.fields["high"]
            if bounds and low <= bounds[-1][1]:
                bounds[-1][1] = max(high, bounds[-1][1])
            else:
                bounds.append([low, high])
        for low, high in bounds:
            ends = np.array([low, high], self.key)
            inside = max(0, sample.searchsorted(ends[1]) - sample.searchsorted(ends[0], "right"))
            yield Window(low, high, int((inside + 4 * math.sqrt(inside) + 16) * stratum))

    def pool_for(self, fractions: Sequence[float]) -> Pool | None:
        """For the windows about some fractions of the size, unless they are too many or wide."""
        windows = list(self._windows(fractions))
        room = sum(window.room for window in windows)
        if len(windows) > MOST_WINDOWS or room > self.pool_room:
            return None
        self.runs = self.runs[-3:]  # a bisection goes to and fro between two windows
        return Pool(room, self.key, windows)

    def learn(self, pool: Pool, counts: Array) -> None:
        start = 0
        for window, tallies in zip(pool.windows, counts.tolist(), strict=False):
            first, at_low, inside, at_high, self.size, self.missing = tallies
            self.runs += [
                Run(first, at_low, window.low),
                Run(first + at_low, 0 if pool.has_overflowed else inside, start, pool),
                Run(first + at_low + inside, at_high, window.high),
            ]
            start += inside


def _tallies(keys: Array) -> list[tuple[int, int, int]]:
    """For each piece of some sorted keys: the length of its longest run, negated; that run's key;
    and the number of its runs."""
    edges = np.unique(
        [
            0,
            *keys.searchsorted(keys[::_PIECE]),
            *keys.searchsorted(keys[::_PIECE], "right"),
            len(keys),
        ]
    )
    tallies = []

    def tally(piece: Array) -> None:
        changes: Any = np.flatnonzero(piece[1:] != piece[:-1]) if piece[0] != piece[-1] else []
        ends = np.concatenate([[-1], changes, [len(piece) - 1]]).astype(I64)
        longest = (lengths := np.diff(ends)).argmax()
        tallies.append((-lengths[longest], piece[ends[longest + 1]], len(lengths)))

    threads.each(tally, np.split(keys, edges[1:-1]))
    return tallies


def replay_address() -> int:
    return llvm.address_of(gathering.replay_quantiles, REPLAY)


def collect_windows(rows: Sequence[HugeSlice], pools: Sequence[Pool], inputs: Inputs) -> None:
    """One pass for the slices along the first axis of ``inputs``."""
    turn = -1 if inputs.data[0].strides[0] < 0 else 1  # the tile loop goes up through memory
    rows, pools, inputs = rows[::turn], pools[::turn], inputs.viewed(lambda array: array[::turn])
    records = np.concatenate([pool.record() for pool in pools])
    fields = {**rows[0].fields, "pools": records}
    words, request = run_pass(catalog.WINDOWS, rows[0].specialization, inputs, 1, fields)
    for row, pool, record, counts in zip(rows, pools, records, words, strict=True):
        pool.close(request, record)
        row.learn(pool, counts.view(passes.WINDOW))


def prepared(
    rows: Iterable[HugeSlice], inputs: Inputs, fractions: Sequence[float]
) -> Iterator[HugeSlice]:
    """The slices along the first axis of ``inputs``, each once it knows its size and the ranks
    near some fractions of it. Neighbours share a pass, as they may share cache lines."""
    waiting: dict[HugeSlice, Pool] = {}

    def collected(end: int) -> Iterator[HugeSlice]:
        if waiting:
            batch = inputs.viewed(lambda array: array[end - len(waiting) : end])
            collect_windows(list(waiting), list(waiting.values()), batch)
        while waiting:
            del waiting[row := next(iter(waiting))]
            yield row

    for index, row in enumerate(rows):
        pool = row.pool_for(fractions)
        if pool is None or sum(one.room for one in (pool, *waiting.values())) > row.pool_room:
            yield from collected(index)
        if pool is None:
            row.count_and_select(fractions)
            yield row
        else:
            waiting[row] = pool
    yield from collected(inputs.shape[0])
