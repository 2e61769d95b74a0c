"""What a call's labels hold: how many groups, how long their runs are, and an index of those."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from .. import labels as sorting
from ..compiler import llvm
from ..elementwise.scalars import Differs
from ..reductions.extremes import Extreme, Extremum
from ..runtime import threads
from ..runtime.launch import Array
from ..simd.vector import BOOL, I64
from . import engine
from .engine import Inputs

FEW = 512  # labels, that are always gathered; also the length of a sample of more
_ONE_BY_ONE = 4096  # labels, that are indexed sooner than their runs are found
WORTH_GATHERING = 128  # elements, that one copy of a run takes in
_SAMPLES = 16
_SPARSEST_TABLE = 32  # groups for each label, beyond which they are searched for
_POSITIONS = np.arange(_ONE_BY_ONE + 1)


class Index(NamedTuple):
    """A ``records.RUNS`` and its arrays, in one piece of memory."""

    memory: Array
    address: int
    runs: int
    longest: int
    typical: int


@functools.cache
def sorting_entry() -> Any:
    return llvm.jitted(sorting.sort_runs, sorting.SORT_RUNS)


class Grouping:
    """``labels`` have the shape of the reduced axes. A negative one is in no group.

    It is lazy without ``cached_property``, whose lock every instance shares before Python 3.12.
    """

    def __init__(self, labels: Array, size: int, first: int = 0) -> None:
        """A Dask task has only some of the groups, and the user knows its 0 as ``first``."""
        self._labels, self.shape, self.size, self.first = labels, labels.shape, size, first
        self.counted: Array | None = None  # each group's labels, if ``groups.sizes`` has been asked
        self._pieces: tuple[Array, Array] | None = None
        self._index: Index | None = None
        self._run_length = 0.0

    @property
    def labels(self) -> Array:
        return self._labels

    @classmethod
    def of_runs(cls, sizes: Array) -> Grouping:
        """For groups that follow each other. It has their runs, and only the shape of labels."""
        starts = np.append(0, np.cumsum(sizes))
        grouping = cls(np.broadcast_to(-1, starts[-1]), len(sizes))
        present = np.flatnonzero(sizes)
        grouping._pieces = present, np.append(starts[present], starts[-1])
        return grouping

    def run_length(self) -> float:
        """About how many equal labels follow each other."""
        count = self.labels.size
        if count <= FEW:
            return count / max(self.index().runs, 1)
        if not self._run_length:
            starts = range(0, count, max(FEW, count // _SAMPLES))
            samples = [self.labels.flat[start : start + FEW] for start in starts]
            changes = sum(np.count_nonzero(sample[1:] != sample[:-1]) for sample in samples)
            self._run_length = sum(map(len, samples)) / (changes + 1)
        return self._run_length

    def is_quick_to_index(self) -> bool:
        is_done = self._index is not None or self.labels.size <= _ONE_BY_ONE
        return is_done or self.run_length() >= WORTH_GATHERING

    def largest(self) -> int:
        """The largest label, or -1."""
        labels = self.pieces()[0] if self.is_quick_to_index() else self.labels
        if labels.size <= _ONE_BY_ONE:
            return max(labels.item(labels.argmax()), -1) if labels.size else -1
        dtype = labels.dtype.newbyteorder("=")
        op = engine.bind(Extreme, [dtype], [dtype.type(np.iinfo(dtype).min)], formula=Extremum.MAX)
        return max(engine.whole(op, Inputs(labels.shape, (labels,)), dtype)(labels), -1)

    def pieces(self) -> tuple[Array, Array]:
        """The labels of some runs; and where each starts, and the last ends."""
        if self._pieces is None:
            flat = self.labels.reshape(-1)
            self._pieces = (flat, _POSITIONS) if len(flat) <= _ONE_BY_ONE else _runs(flat)
        return self._pieces

    def index(self) -> Index:
        if self._index is None:
            (labels, starts), size = self.pieces(), self.size
            memory = np.zeros(sorting.HEAD_WORDS + 2 * (size + len(labels)) + 3, I64)
            views = np.ascontiguousarray(labels, I64), starts, memory
            address = threads.aside(len(labels), sorting_entry(), views, len(labels), size)
            self._index = Index(memory, address, *memory[3 : sorting.HEAD_WORDS].tolist())
        return self._index

    def sizes(self) -> Array:
        """How many labels each group has, by the index."""
        return self.index().memory[sorting.HEAD_WORDS :][: self.size]

    def places(self, groups: Array, numbers: Array | int) -> Array:
        """The positions in the array of the elements with these ``numbers`` in their ``groups``."""
        arrays = self.index().memory[sorting.HEAD_WORDS + self.size :]
        firsts = arrays[: self.size + 2]
        rest = arrays[self.size + 2 :]
        count = len(self.pieces()[0])
        positions, elements = rest[:count], rest[count:]
        element = elements[firsts[groups]] + numbers
        run = elements[: firsts[self.size] + 1].searchsorted(element, "right") - 1
        return positions[run] + element - elements[run]

    def without(self, groups: Array) -> Grouping:
        """The same, with some groups empty."""
        (labels, starts), rest = self.pieces(), Grouping(self.labels, self.size)
        rest._pieces = np.where(np.isin(labels, groups), -1, labels.astype(I64)), starts
        return rest

    def among(self, groups: Array) -> Grouping:
        """With only these ``groups``, which are sorted, numbered from 0; and then an empty one."""
        if len(groups) == self.size:
            return Grouping(self.labels, self.size + 1)
        if not len(groups):
            return Grouping(np.full(self.labels.shape, -1), 1)
        return Grouping(threads.aside(self.labels.size, self._places_in, groups), len(groups) + 1)

    def _places_in(self, groups: Array) -> Array:
        if self.size > _SPARSEST_TABLE * self.labels.size:
            places = groups.searchsorted(self.labels)
            return np.where(groups.take(places, mode="clip") == self.labels, places, -1)
        table = np.full(self.size + 1, -1, np.min_scalar_type(-max(len(groups), 2**31)))
        table[groups] = np.arange(len(groups))
        return table[np.maximum(self.labels, -1, dtype=I64, casting="unsafe")]


def _runs(labels: Array) -> tuple[Array, Array]:
    is_start, seen = np.ones(len(labels) + 1, BOOL), [labels.dtype.newbyteorder("=")] * 2
    differs = engine.bind(Differs, seen, output=BOOL)
    engine.transform(differs, [labels[1:], labels[:-1]], is_start[1:-1])
    starts = np.flatnonzero(is_start)
    return labels[starts[:-1]], starts
