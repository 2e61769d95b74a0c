"""Choosing the access pattern: how a layout fills vectors of ``LANES`` lanes.

* A kept axis is innermost: it fills the lanes as it lies.
* The reduced axis is innermost, or the kept axis is narrow: each slice gets ``split``
  accumulators side by side, which take consecutive rows and are combined at the end.
* There are many such slices: four are *interleaved*, each a stream for a quarter of the vector.
  That leaves less to combine, and memory is faster in several places at once.
* The reduced axis is short: the block is transposed, so that each lane is a slice.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from nd4numba.shape import Dim, ceil_div

from ..loops.loaders import Contiguous, Gathered, Loader, Streams, TransposedFours, TransposedPairs
from ..records import LANES, STREAM_LANES, STREAMS
from .work import Work

_PAGE = 4096


class AccessPattern(NamedTuple):
    reduce: Dim
    inner: Dim
    split: int = 1
    interleaved: bool = False
    loader: type[Loader] = Contiguous

    @property
    def transposes(self) -> bool:
        return issubclass(self.loader, TransposedPairs)

    @property
    def gathers(self) -> bool:
        """Whether elements that lie apart are brought together in registers."""
        return self.transposes or self.loader is Gathered

    def is_direct(self, work: Work, index: int) -> bool:
        """Whether the loader can use an operand where it lies, with no staging."""
        operand, reduce, inner = work.streamed[index], self.reduce, self.inner
        size = operand.dtype.itemsize
        if operand.copy is not None or self.gathers:
            return operand.copy is None
        if self.interleaved:
            return reduce.strides[index] == size
        if self.split == 1:
            return inner.extent >= LANES and reduce.extent > 0 and inner.strides[index] == size
        dense = inner.extent == 1 or inner.strides[index] == size
        return dense and reduce.strides[index] == inner.extent * size


def choose(work: Work, kept: list[Dim], reduced: list[Dim], unit: Dim) -> AccessPattern:
    """The cheapest pattern. ``unit`` stands in where there is no kept axis, or no reduced one."""
    nearest = min(kept + reduced, key=lambda dim: dim.distance(work.lead), default=unit)
    length = math.prod(dim.extent for dim in reduced)
    patterns = list(_patterns(work, kept or [unit], reduced or [unit], unit))
    patterns += [
        pattern._replace(loader=loader)
        for pattern in patterns
        if pattern.reduce is nearest and (loader := _gathering_loader(work, pattern))
    ]
    return min(patterns, key=lambda pattern: _cost(work, length, nearest, pattern))


def as_streams(dim: Dim) -> tuple[Dim, Dim]:
    """A kept axis as one stream's run, and the four places where it starts.

    Where four does not divide it, the runs overlap. Those slices are reduced twice, to the same
    bits, since no lane's result depends on its neighbours.
    """
    share = dim.extent // STREAMS
    starts = Dim(STREAMS, tuple(share * stride for stride in dim.strides))
    return Dim(dim.extent - (STREAMS - 1) * share, dim.strides), starts


def _candidates(dims: list[Dim]) -> list[Dim]:
    return dims[:2] + sorted(dims[2:], key=lambda dim: dim.extent)[-1:]


def _patterns(
    work: Work, kept: list[Dim], reduced: list[Dim], unit: Dim
) -> Iterator[AccessPattern]:
    is_broken = work.ragged and work.ragged.is_broken and kept[0].extent >= LANES
    if work.keeps_order or is_broken:
        yield from (AccessPattern(reduced[0], inner) for inner in _candidates(kept))
        return
    for reduce in _candidates(reduced):
        for inner in _candidates(kept):
            yield AccessPattern(reduce, inner)
            # The streams' starts depend on the length, and no map writes in streams.
            fixed = not (work.maps or (work.any_length and inner.has_first_axis))
            if fixed and inner.extent >= STREAMS and reduce.extent >= STREAM_LANES:
                yield AccessPattern(reduce, inner, STREAM_LANES, True, Streams)
        for inner in (unit, kept[0]):
            split = LANES // math.gcd(inner.extent, LANES)
            if inner.extent <= 4 * LANES and 1 < split <= reduce.extent:
                yield AccessPattern(reduce, inner, split)


def _gathering_loader(work: Work, pattern: AccessPattern) -> type[Loader] | None:
    """The loader, if any, that would spare this pattern its staging."""
    (x, *others), reduce, inner = work.streamed, pattern.reduce, pattern.inner
    if others or len(work.kernels) > 1 or x.copy is not None or pattern.is_direct(work, 0):
        return None
    loader: type[Loader] = Gathered
    if pattern.split == 1:
        size = x.dtype.itemsize
        loader = TransposedFours if size == 4 and reduce.extent >= 4 else TransposedPairs
        fits = reduce.strides[0] == size and 2 <= reduce.extent <= LANES <= inner.extent
    else:
        fits = pattern.interleaved or (inner.extent == 1 and not work.indexed)
    return loader if fits and loader in work.kernels[0].loaders() else None


def _cost(work: Work, length: int, nearest: Dim, pattern: AccessPattern) -> float:
    """Estimate cycles per element. The constants are rough; only the ranking matters."""
    reduce, inner, split, interleaved, _ = pattern
    sizes = [operand.dtype.itemsize for operand in work.streamed]
    combine = max(14, 4 + 2.5 * work.accumulator_size) + 30 * (work.indexed + work.compute_bound)
    vectors = as_streams(inner)[0].extent if interleaved else ceil_div(split * inner.extent, LANES)
    rows = max(1, ceil_div(reduce.extent, split))
    elements = max(1, reduce.extent * inner.extent)
    per_row = 5 + interleaved * sum(0.5 if size >= 4 else 3 for size in sizes)
    cost = vectors * (per_row * rows + combine * ceil_div(rows, LANES)) / elements
    if split > 1:
        levels = 0 if inner.extent == 1 or interleaved else math.log2(split)
        cost += (vectors * combine + levels * (combine + 20)) / (length * inner.extent)
    if pattern.transposes:
        cost += 0.3
    elif pattern.gathers:  # sixteen loads to a vector, in each pass
        cost += 0.55 + 0.3 * (work.compute_bound and sizes[0] < 8)
    if interleaved:
        cost += 600 / elements  # a block is no larger than the two axes
        cost += (work.accumulator_size > 24) * vectors * combine / (length * inner.extent)
    for index, size in enumerate(sizes):
        if not pattern.is_direct(work, index):
            cost += _staging_cost(size, index, pattern)
    wide = LANES if work.fetches_in_order else 8
    if nearest is not reduce and nearest is not inner and nearest.extent >= wide:
        cost += 2  # cache lines would be fetched more than once
    if split == 1 and reduce is nearest and inner.distance(work.lead) > _PAGE:
        cost += 0.3  # each lane would start a run of memory of its own
    if work.memory_bound and reduce is nearest and work.widest >= 4:
        if interleaved and cost < 1.2:
            cost -= 0.15  # memory is the limit, and four streams raise it
        elif split == 1 and reduce.extent * work.widest > (64 if work.light else 256):
            cost += 1  # a transposed block would be too large to fetch in time
    return cost


def _staging_cost(size: int, index: int, pattern: AccessPattern) -> float:
    reduce, inner, split, interleaved, _ = pattern
    extent, stride = inner.extent, inner.strides[index]
    if interleaved or (split > 1 and extent == 1):
        extent, stride = reduce.extent, reduce.strides[index]
    elif split > 1 and reduce.strides[index] == extent * stride:
        extent *= reduce.extent
    if extent < LANES:
        return 2
    if stride in (0, size, -size):
        return 0.2
    if stride in (2 * size, 3 * size) or (reduce.strides[index] == size and reduce.extent >= 4):
        return 0.5 + size / 32
    return 1 + size / 16
