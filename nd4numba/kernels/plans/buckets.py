"""Any number of a huge slice's keys, by rank or by weight.

One threaded pass counts the keys in *buckets*, by their leading bits. Others pool the buckets that
matter, as many at a time as there is room for, and each pool is sorted. A bucket that is too large
for that is counted again, in finer ones.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..order import catalog, keys, microkernels, passes
from ..order.catalog import OrderKernel
from ..order.records import NO_WEIGHT, POOL
from ..order.weighted import SMALL_SCALE
from ..reducer import Specialization
from ..runtime import threads
from ..runtime.launch import Array
from ..simd.vector import F64, I64, U8, DType
from .engine import Inputs
from .order_job import Output, order_job

DEVIATIONS = 3.5  # of a sample's rank, on each side of a window: it misses once in 2,000 times
_WINDOWS_SHARE = 0.3  # of the memory: there may be two pools of windows, and one's spare
_BUCKETS_SHARE = 0.7
_WEIGHTED_BYTES = 56  # for a key and its weight, in the pool and while they are put in order
_SAMPLED_AT_ONCE = 1 << 15
_WORTH_A_THREAD = 1 << 16  # keys to sort
_MOST_UNHEARD = 1 << 24  # keys, that are sorted before Ctrl-C would be missed


class Buckets(NamedTuple):
    """Those that have keys."""

    numbers: Array
    sizes: Array
    least: Array  # no key of a bucket is lower
    most: Array
    weights: Array
    fields: dict[str, Any]  # of the request that counted them


def run_pass(
    kernel: OrderKernel, specialization: Specialization, inputs: Inputs, kept: int,
    fields: dict[str, Any],
) -> tuple[Array, Array]:  # fmt: skip
    """Reduce all but the first ``kept`` axes. Returns the words, and the request."""
    words = np.empty((*inputs.shape[:kept], kernel.words), I64)
    axes = tuple(range(kept, len(inputs.shape)))
    job = order_job(kernel, specialization, inputs, axes, [Output(words.T, 0, I64)])
    request = job.request(**fields)
    job.run(request.view(U8), (*inputs.arrays(), words))
    return words, request


class BucketedSlice:
    """``fields`` say which elements count. Any weights are the second of the inputs' data."""

    def __init__(
        self, inputs: Inputs, specialization: Specialization, fields: dict[str, Any], memory: int
    ) -> None:
        self.inputs, self.specialization, self.fields = inputs, specialization, fields
        self.key, self.length = keys.key_type(specialization.inputs[0]), math.prod(inputs.shape)
        self.is_weighted, self.scale, self.total_weight = len(inputs.data) > 1, 1.0, 0.0
        self.pool_room = int(memory * _WINDOWS_SHARE) // self.key.itemsize
        bytes_each = _WEIGHTED_BYTES if self.is_weighted else self.key.itemsize
        self.buckets_room = int(memory * _BUCKETS_SHARE) // bytes_each
        self.size = self.missing = self.fault = 0

    @property
    def has_result(self) -> bool:
        """Known after the first pass."""
        return self.size > 0 and not (self.missing and self.fields["propagates"])

    def run(self, kernel: OrderKernel, dtype: DType, **fields: Any) -> Array:
        words, request = run_pass(kernel, self.specialization, self.inputs, 0, self.fields | fields)
        self.fault |= int(request["fault"][0])
        return words.view(dtype)

    @functools.cached_property
    def sample(self) -> tuple[Array, float]:
        """The sorted keys of some elements that count, and how many elements each stands for."""
        narrow_enough = (1.4 * DEVIATIONS * self.length / self.pool_room) ** 2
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

    def _count(self, low: int, high: int, /, **fields: Any) -> tuple[Buckets, Any]:
        """Keys beyond ``low`` and ``high`` go in the buckets at the ends."""
        shift, (sample, _) = 0, self.sample
        while (high >> shift) - (low >> shift) >= passes.BUCKETS:
            shift += 1
        # A bucket's ends take time to find, but show that it has one key, however many times.
        repeats = shift > 0 and 8 * np.count_nonzero(sample[1:] == sample[:-1]) > len(sample)
        finds_ends = bool(self.is_weighted or repeats or fields)
        fields |= {"bucket_low": low, "bucket_high": high, "bucket_shift": shift}
        fields |= {"weighting": self.is_weighted, "scale": self.scale}
        (table,) = self.run(catalog.BUCKETS, passes.TABLE, finds_ends=finds_ends, **fields)
        numbers = np.flatnonzero(table["sizes"])
        least, most = table["least"][numbers], table["most"][numbers]
        if not finds_ends:
            least = (numbers + (low >> shift)) << shift
            most = least + ((1 << shift) - 1)
            least[numbers == 0] = self.fields["low"]
            most[numbers == (high >> shift) - (low >> shift)] = self.fields["high"]
        sizes, weights = table["sizes"][numbers], table["weights"][numbers]
        return Buckets(numbers, sizes, least, most, weights, fields), table

    def count_everything(self) -> Buckets:
        sample, limits = self.sample[0], (self.fields["low"], self.fields["high"])
        buckets, table = self._count(*(sample[[0, -1]].tolist() if len(sample) else limits))
        self.size, self.missing = int(table["size"]), int(table["missing"])
        self.buckets = buckets
        return buckets

    def weighted_keys(self, qs: Array) -> Array | None:
        """For each ``q``, the first key by which that share of the weight is reached."""
        buckets = self.count_everything()
        if self.fault or not self.has_result:
            return None
        self.total_weight = float(buckets.weights.sum())
        if self.total_weight > 2.0**1023:
            self.scale = SMALL_SCALE
            return self.weighted_keys(qs)
        self.fault |= 0 if self.total_weight else NO_WEIGHT
        return None if self.fault else self.select(buckets, qs)

    def _reaching(self, totals: Array, targets: Array) -> Array:
        """Where each target lies among some running totals. All of the weight is reached only at
        the last, however little that adds."""
        if not self.is_weighted:
            return totals.searchsorted(targets, "right")
        places, last = (totals / self.total_weight).searchsorted(targets), len(totals) - 1
        return np.where(targets == 1, last, np.minimum(places, last))

    def select(self, buckets: Buckets, targets: Array, below: float = 0) -> Array:
        """The keys at some ranks, or shares of the weight. So much is ``below`` these buckets."""
        amounts = buckets.weights if self.is_weighted else buckets.sizes
        totals = below + np.append(0, np.cumsum(amounts))
        indices = self._reaching(totals[1:], targets)
        chosen = buckets.least[indices]  # which is right where a bucket has one key
        is_wanted = np.bincount(indices, minlength=len(amounts)) > 0
        wanted = np.flatnonzero(is_wanted & (buckets.least < buckets.most))
        while len(wanted):
            count = int(np.cumsum(buckets.sizes[wanted]).searchsorted(self.buckets_room, "right"))
            batch, wanted = np.split(wanted, [max(count, 1)])
            is_wanted[:] = False
            is_wanted[batch] = True
            these = np.flatnonzero(is_wanted[indices])
            if count:
                numbers = batch.searchsorted(indices[these])
                chosen[these] = self._pooled(buckets, batch, totals[batch], numbers, targets[these])
            else:
                least, most = buckets.least.item(batch[0]), buckets.most.item(batch[0])
                finer, _ = self._count(least, most, low=least, high=most)
                chosen[these] = self.select(finer, targets[these], totals[batch[0]])
        return chosen

    def pool(self, buckets: Buckets, batch: Array) -> tuple[Array, Array]:
        """The keys of a ``batch`` of the buckets, in any order, and any weights."""
        marks, record = np.zeros(passes.BUCKETS, U8), np.zeros(1, POOL)
        marks[buckets.numbers[batch]], pool = 1, np.empty(buckets.sizes[batch].sum(), self.key)
        weights = np.empty(len(pool) if self.is_weighted else 0, F64)
        record[["keys", "weights", "room"]] = pool.ctypes.data, weights.ctypes.data, len(pool)
        span = {"low": buckets.least[batch[0]], "high": buckets.most[batch[-1]]}
        self.run(catalog.MARKED, I64, **buckets.fields | span, marks=marks, pools=record)
        return pool, weights

    def _pooled(
        self, buckets: Buckets, batch: Array, belows: Array, numbers: Array, targets: Array
    ) -> Array:
        """:meth:`select` for a ``batch`` of the buckets. Each target is in the one that has its
        number among those."""
        (pool, weights), sizes = self.pool(buckets, batch), buckets.sizes[batch]
        starts = np.append(0, np.cumsum(sizes))
        if not self.is_weighted:
            sort_on_threads(pool)
            return pool[targets + (starts[:-1] - belows)[numbers]]

        order = pool.argsort()
        in_order = pool[order]
        # The pool's order depends on the threads, and must not decide how equal keys' weights add.
        has_ties = (in_order[1:] == in_order[:-1]).any()
        totals = weights[np.lexsort((weights, pool)) if has_ties else order].cumsum()
        totals += np.repeat(belows - np.append(0, totals[starts[1:-1] - 1]), sizes)
        places = self._reaching(totals, targets)
        return in_order[np.clip(places, starts[numbers], starts[numbers + 1] - 1)]


def sort_on_threads(pool: Array) -> None:
    """In place, with a part for each thread. The slice's own sort would need as much again."""
    parts, is_long = [pool], len(pool) > _MOST_UNHEARD
    while len(parts) < threads.count() and len(parts[0]) > _WORTH_A_THREAD:
        threads.each(lambda part: part.partition(len(part) // 2), parts, is_long)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    threads.each(np.ndarray.sort, parts, is_long)
