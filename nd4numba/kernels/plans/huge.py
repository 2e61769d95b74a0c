"""A slice too large to gather, whose keys are found by threaded passes over the array.

A sample shows a narrow *window* of keys in which a rank is all but sure to lie. One pass counts the
keys below it and pools those inside, and the rank is settled within the pool. If that misses, or
the ranks are many, a pass counts keys in *buckets*, and another pools the buckets that matter.
Only exact counts decide a result, so the sample changes nothing but the time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..compiler import llvm
from ..order import catalog, keys, microkernels, passes
from ..order.catalog import OrderKernel
from ..order.records import MOST_WINDOWS, NO_WEIGHT, PADDING, POOL, SPREAD
from ..reducer import Specialization
from ..runtime.launch import Array
from ..simd.vector import I64, U8, DType
from .engine import Inputs
from .order_job import Output, key_fields, order_job

_DEVIATIONS = 3.5  # of a sample's rank, on each side of a window: it misses once in 2,000 times
_MARGIN = 4  # more ranks of the sample, for windows near its ends
_POOL_SHARE = 0.3  # of the memory: there may be two pools, and one's spare
_SAMPLED_AT_ONCE = 1 << 15


class Pool:
    """Keys that a pass collects, to be settled as ``selection.Slice`` settles them."""

    def __init__(self, room: int, key: DType, windows: Sequence[Window] = ()) -> None:
        self.room, self.keys, self.windows = room, np.empty(room + PADDING, key), windows

    def record(self) -> Array:
        bounds = [end for window in self.windows for end in window[:2]]
        bounds += [0] * (2 * MOST_WINDOWS - len(bounds))
        return np.array([(self.keys.ctypes.data, self.room, 0, len(self.windows), bounds)], POOL)

    def close(self, request: Array, record: Any) -> None:
        self.request, size = request, int(record["size"].item())
        self.has_overflowed = size > self.room
        self.cuts = np.zeros(min(size, self.room) // 8 + 16, U8)
        for end in (0, min(size, self.room)):
            self.cuts[end >> 3] |= 1 << (end & 7)

    def keys_at(self, ranks: Iterable[int]) -> list[int]:
        spare, settle, settled = np.empty_like(self.keys), int(self.request["settle"][0]), []
        for rank in ranks:
            llvm.invoke(settle, self.request, self.keys, rank, self.cuts, spare, 0)
            settled.append(int(self.keys[rank]))
        return settled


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


class Buckets(NamedTuple):
    """Those that have keys."""

    numbers: Array
    sizes: Array
    least: Array  # no key of a bucket is lower
    most: Array
    weights: Array
    fields: dict[str, int]  # of the request that counted them


class HugeSlice:
    """What ``order/statistics.py`` needs of a slice. ``fields`` say which elements count."""

    def __init__(
        self, inputs: Inputs, specialization: Specialization, fields: dict[str, Any], words: int,
        memory: int,
    ) -> None:  # fmt: skip
        self.inputs, self.specialization, self.fields = inputs, specialization, fields
        self.key, self.length = keys.key_type(specialization.inputs[0]), math.prod(inputs.shape)
        self.pool_room = int(memory * _POOL_SHARE) // self.key.itemsize
        self.size = self.missing = self.fault = 0
        self.runs: list[Run] = []
        self.known: dict[int, int] = {}
        described = {
            **key_fields(specialization.inputs[0], self.key),
            "words": words,
            "is_exact": False,
        }
        self.request = SimpleNamespace(**described | fields)

    def _pass(self, kernel: OrderKernel, dtype: DType, **fields: Any) -> tuple[Array, Array]:
        words, request = _pass(kernel, self.specialization, self.inputs, 0, self.fields | fields)
        self.fault |= int(request["fault"][0])
        return words.view(dtype), request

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
        (sums,), _ = self._pass(catalog.SPREADS, SPREAD, spread=start)
        for name in ("below", "count", "total", "squares", "least", "most"):
            spread[name] = sums[name]

    def count_and_select(self, fractions: Sequence[float]) -> None:
        """Find the slice's size, and the ranks near these fractions of it, with no windows."""
        buckets = self._count_everything()
        if self.has_result:
            self._select(buckets, 0, self._around(fractions))

    @property
    def has_result(self) -> bool:
        return self.size > 0 and not (self.missing and self.fields["propagates"])

    def _around(self, fractions: Sequence[float]) -> Array:
        """Every rank that any method may want."""
        nearest = (np.asarray(fractions) * (self.size - 1)).astype(I64)
        return np.unique(np.clip(nearest[:, None] + np.arange(-1, 3), 0, self.size - 1))

    def _look_up(self, rank: int) -> bool:
        for first, size, start, pool in self.runs:
            if first <= rank < first + size:
                self.known[rank] = pool.keys_at([start + rank - first])[0] if pool else start
                return True
        return False

    # Windows

    @functools.cached_property
    def _sample(self) -> tuple[Array, float]:
        """The sorted keys of some elements that count, and how many elements each stands for."""
        narrow_enough = (1.4 * _DEVIATIONS * self.length / self.pool_room) ** 2
        count = int(min(max(self.length ** (2 / 3) / 4, narrow_enough), self.length / 64)) + 1
        stratum, random, samples = self.length / count, np.random.default_rng(0), []
        for first in range(0, count, _SAMPLED_AT_ONCE):
            strata = np.arange(first, min(first + _SAMPLED_AT_ONCE, count))
            places = ((strata + random.random(len(strata))) * stratum).astype(I64)
            index = np.unravel_index(np.minimum(places, self.length - 1), self.inputs.shape)
            chosen = self.inputs.viewed(lambda array, index=index: array[index])  # type: ignore[misc]
            sample = microkernels.keys_of(chosen.data[0], self.specialization)
            counts = (sample >= self.fields["low"]) & (sample <= self.fields["high"])
            for mask in (*chosen.masks, *([] if chosen.where is None else [~chosen.where])):
                counts &= ~mask
            samples.append(sample[counts])
        return np.sort(np.concatenate(samples)), stratum

    def _windows(self, fractions: Sequence[float]) -> Iterator[Window]:
        """In order, and apart from each other."""
        (sample, stratum), bounds = self._sample, list[list[int]]()
        for fraction in sorted(set(fractions)):
            centre = fraction * len(sample)
            reach = _DEVIATIONS * math.sqrt(centre * (1 - fraction)) + _MARGIN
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

    # Buckets

    def _count(self, low: int, high: int, /, **fields: int) -> tuple[Buckets, Any]:
        """Keys beyond ``low`` and ``high`` go in the buckets at the ends."""
        shift, weighting, (sample, _) = 0, len(self.inputs.data) - 1, self._sample
        while (high >> shift) - (low >> shift) >= passes.BUCKETS:
            shift += 1
        # A bucket's ends take time to find, but show that it has one key, however many times.
        repeats = shift > 0 and 8 * np.count_nonzero(sample[1:] == sample[:-1]) > len(sample)
        finds_ends = bool(weighting or repeats or fields)
        fields |= {"bucket_low": low, "bucket_high": high, "bucket_shift": shift}
        (table,), _ = self._pass(
            catalog.BUCKETS, passes.TABLE, weighting=weighting, finds_ends=finds_ends, **fields
        )
        numbers = np.flatnonzero(table["sizes"])
        least, most = table["least"][numbers], table["most"][numbers]
        if not finds_ends:
            least = (numbers + (low >> shift)) << shift
            most = least + ((1 << shift) - 1)
            least[numbers == 0] = self.fields["low"]
            most[numbers == (high >> shift) - (low >> shift)] = self.fields["high"]
        sizes, weights = table["sizes"][numbers], table["weights"][numbers]
        return Buckets(numbers, sizes, least, most, weights, fields), table

    def _count_everything(self) -> Buckets:
        self.runs, (sample, _) = [], self._sample
        ends = (
            sample[[0, -1]].tolist() if len(sample) else (self.fields["low"], self.fields["high"])
        )
        buckets, table = self._count(*ends)
        self.size, self.missing = int(table["size"]), int(table["missing"])
        return buckets

    def _count_within(self, buckets: Buckets, index: int) -> Buckets:
        least, most = int(buckets.least[index]), int(buckets.most[index])
        return self._count(least, most, low=least, high=most)[0]

    def _select(self, buckets: Buckets, below: int, ranks: Array) -> None:
        """Find the keys at some sorted ranks, of which ``below`` come before these buckets."""
        ends = below + np.cumsum(buckets.sizes)
        indices, firsts = np.unique(ends.searchsorted(ranks, "right"), return_index=True)
        marked, room = dict[int, Array](), 0
        for index, bucket_ranks in zip(indices.tolist(), np.split(ranks, firsts[1:]), strict=True):
            size = int(buckets.sizes[index])
            if buckets.least[index] == buckets.most[index]:
                self.known |= dict.fromkeys(bucket_ranks.tolist(), int(buckets.least[index]))
            elif size > self.pool_room:
                self._select(
                    self._count_within(buckets, index), int(ends[index]) - size, bucket_ranks
                )
            else:
                if room + size > self.pool_room:
                    self._collect_buckets(buckets, ends, marked)
                    marked, room = {}, 0
                marked[index], room = bucket_ranks, room + size
        if marked:
            self._collect_buckets(buckets, ends, marked)

    def _collect_buckets(self, buckets: Buckets, ends: Array, marked: dict[int, Array]) -> None:
        """``marked`` has the ranks that are wanted of each bucket."""
        indices, marks = list(marked), np.zeros(passes.BUCKETS, U8)
        marks[buckets.numbers[indices]], pooled_ends = 1, np.cumsum(buckets.sizes[indices])
        pool = Pool(int(pooled_ends[-1]), self.key)
        span = {"low": buckets.least[indices[0]], "high": buckets.most[indices[-1]]}
        record = pool.record()
        fields = {**buckets.fields, **span, "marks": marks, "pools": record}
        pool.close(self._pass(catalog.MARKED, I64, **fields)[1], record)
        ranks = np.concatenate(list(marked.values()))
        shifts = np.repeat(ends[indices] - pooled_ends, list(map(len, marked.values())))
        self.known |= zip(ranks.tolist(), pool.keys_at((ranks - shifts).tolist()), strict=True)

    # Weights

    def weighted_keys(self, qs: Array) -> list[int] | None:
        """For each ``q``, the first key by which that share of the weight is reached."""
        buckets = self._count_everything()
        if not self.has_result:
            return None
        total = float(buckets.weights.sum())
        self.fault |= 0 if 0 < total < math.inf else NO_WEIGHT
        by_q = {} if self.fault else dict(self._weigh(buckets, 0.0, total, np.unique(qs)))
        return None if self.fault else [by_q[q] for q in qs.tolist()]

    def _weigh(
        self, buckets: Buckets, below: float, total: float, qs: Array
    ) -> Iterator[tuple[float, int]]:
        totals, last = np.append(below, below + np.cumsum(buckets.weights)), len(buckets.sizes) - 1
        indices = np.where(qs == 1, last, np.minimum((totals[1:] / total).searchsorted(qs), last))
        for index in np.unique(indices).tolist():
            bucket_qs = qs[indices == index]
            if buckets.least[index] == buckets.most[index]:
                yield from ((q, int(buckets.least[index])) for q in bucket_qs.tolist())
            else:
                yield from self._weigh(
                    self._count_within(buckets, index), totals[index], total, bucket_qs
                )


def _pass(
    kernel: OrderKernel,
    specialization: Specialization,
    inputs: Inputs,
    kept: int,
    fields: dict[str, Any],
) -> tuple[Array, Array]:
    """Reduce all but the first ``kept`` axes. Returns the words, and the request."""
    words = np.empty((*inputs.shape[:kept], kernel.words), I64)
    axes = tuple(range(kept, len(inputs.shape)))
    job = order_job(kernel, specialization, inputs, axes, [Output(words.T, 0, I64)])
    request = job.request(**fields)
    job.run(request.view(U8), (*inputs.arrays(), words))
    return words, request


def collect_windows(rows: Sequence[HugeSlice], pools: Sequence[Pool], inputs: Inputs) -> None:
    """One pass for the slices along the first axis of ``inputs``."""
    turn = -1 if inputs.data[0].strides[0] < 0 else 1  # the tile loop goes up through memory
    rows, pools, inputs = rows[::turn], pools[::turn], inputs.viewed(lambda array: array[::turn])
    records = np.concatenate([pool.record() for pool in pools])
    fields = {**rows[0].fields, "pools": records}
    words, request = _pass(catalog.WINDOWS, rows[0].specialization, inputs, 1, fields)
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
