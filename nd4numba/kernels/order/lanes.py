"""Microkernels for short slices, which lie side by side in *bundles* of 16 lanes.

A bundle's first row has each slice's size, and the others have its keys. A sorting network makes
the same comparisons in every lane, so it needs no shuffle and no branch.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from nd4numba.shape import round_up

from ..loops.block import Block
from ..records import FIRST_BLOCK, LANES, MASK
from ..reducer import Specialization
from ..simd.control import Record, Variable, function, loop, when
from ..simd.formats import NAT
from ..simd.maths import highest
from ..simd.packing import register_lanes
from ..simd.vector import (
    F64,
    I32,
    I64,
    DType,
    Value,
    constant,
    larger,
    load,
    opaque,
    prefetch,
    smaller,
    store,
    where,
)
from .keys import key_type, kind, to_keys, to_values
from .records import INTEGER, REQUEST, SPOILED, TILE, TIME
from .statistics import MEDIAN, between, midpoint, position

BLOCK_ROWS = 4  # the network compares so many rows of a bundle with so many others, in registers
_ROWS_AT_ONCE = 4  # that are read from the input together

# Batcher's odd-even merge of two sorted blocks.
_MERGE = ((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6))


def write_gather_lanes(specialization: Specialization, module: ir.Module) -> None:
    """The ``process`` that adds a block's rows to its bundles.

    A NaN that is not skipped marks its slice's size as ``SPOILED``. What does not count gets the
    largest key, and so is sorted out of the way.
    """
    dtype = specialization.inputs[0]
    key = key_type(dtype, in_lanes=True)
    pitch = LANES * key.itemsize
    with function(module, "process", 6) as (plan, cursor, bundles, address, flags, scratch):
        block, request = Block(specialization, plan, cursor), Record(REQUEST, address)
        tile, zero = Record(TILE, scratch), constant(0)
        filled = where(flags & FIRST_BLOCK != 0, 0, tile.filled)
        tile.set(slices=block.inner, filled=filled + block.reduce)
        low, high = request.low.to(key), request.high.to(key)
        spoiled = where(request.propagates != 0, constant(SPOILED, key), 0).splat()
        for bundle in loop(0, where(filled == 0, block.inner, 0), LANES):
            store(bundles + bundle // LANES * request.stride, constant(0, key, LANES))

        for first in loop(0, block.reduce, _ROWS_AT_ONCE):
            bundle = Variable(bundles)
            for lane, _ in block.vectors():
                sizes = Variable(load(bundle, key, LANES))
                for row in loop(first, smaller(first + _ROWS_AT_ONCE, block.reduce)):
                    places = block.addresses(zero, row, lane)
                    for line in range(0, LANES * dtype.itemsize, 64):
                        prefetch(places[0] + _ROWS_AT_ONCE * block.strides[0].reduce + line)
                    elements = block.elements(places)
                    x = to_keys(elements[0], dtype, key)
                    counts = elements[MASK].to(key) != 0 if MASK in elements else x == x
                    if kind(dtype) != INTEGER:
                        mark = where(counts & (x == highest(key)), spoiled, 0)
                        sizes.set((sizes | mark) + (mark != 0).to(key))
                        counts = counts & (x >= low) & (x <= high)
                    sizes.set(sizes + counts.to(key))
                    store(bundle + (filled + row + 1) * pitch, where(counts, x, highest(key)))
                store(bundle, sizes.get())
                bundle.set(bundle + request.stride)


def merge_exchange(count: int) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's sorting network (Knuth, volume 3, algorithm 5.2.2 M)."""
    top = bit = 1 << (count - 1).bit_length() >> 1
    while bit:
        reach, wanted, distance = top, 0, bit
        while distance:
            yield from ((i, i + distance) for i in range(count - distance) if i & bit == wanted)
            reach, wanted, distance = reach >> 1, bit, reach - bit
        bit >>= 1


@functools.cache
def network(rows: int, key_size: int) -> NDArray[np.int32]:
    """Pairs of blocks of a bundle, by their offsets. Merging each pair in turn sorts every lane."""
    pairs = np.fromiter(itertools.chain(*merge_exchange(rows // BLOCK_ROWS)), I32)
    return pairs.reshape(-1, 2) * np.int32(BLOCK_ROWS * LANES * key_size)


def _exchange(addresses: Sequence[Value], pairs: Sequence[tuple[int, int]], key: DType) -> None:
    lanes = min(LANES, register_lanes(key))
    for piece in range(0, LANES * key.itemsize, lanes * key.itemsize):
        rows = [load(address + piece, key, lanes) for address in addresses]
        for i, j in pairs:
            rows[i], rows[j] = smaller(rows[i], rows[j]), larger(rows[i], rows[j])
        for address, row in zip(addresses, rows, strict=True):
            store(address + piece, opaque(row))  # or LLVM may use a masked store


def _sort(request: Record, rows: Value, filled: Value, key: DType) -> None:
    pitch = LANES * key.itemsize

    def block(start: Value) -> list[Value]:
        return [start + row * pitch for row in range(BLOCK_ROWS)]

    for row in loop(filled, request.length):
        store(rows + row * pitch, constant(highest(key), key, LANES))
    for row in loop(0, request.length, BLOCK_ROWS):
        _exchange(block(rows + row * pitch), list(merge_exchange(BLOCK_ROWS)), key)
    for pair in loop(request.network, request.network + request.pairs * 8, 8):
        low, high = (rows + load(pair + 4 * side, I32).to(I64) for side in (0, 1))
        _exchange(block(low) + block(high), _MERGE, key)


def write_sort_lanes(key: DType, module: ir.Module) -> None:
    """``sort_lanes(request, rows, filled)`` sorts each lane of a bundle's ``filled`` rows."""
    with function(module, "sort_lanes", 3) as (request, rows, filled):
        _sort(Record(REQUEST, request), rows, filled, key)


PLACE = np.dtype([("rank", I64), ("fraction", F64)])


def places(method: int, qs: Sequence[float], length: int) -> NDArray[np.void]:
    """Where each quantile lies, in a slice of each size."""
    sizes = [1, *range(1, round_up(length, BLOCK_ROWS) + 1)]
    return np.array([position(method, size, q) for q in qs for size in sizes], PLACE)


def interpolated(request: Record, kind: int, ends: Sequence[Value], fraction: Value) -> Value:
    """A quantile, from the keys on either side of it."""
    a, b = (to_values(end, kind, request.zero) for end in ends)
    quantile = Variable(a)
    with when(request.method == MEDIAN):
        quantile.set(midpoint(a, b))
    with when(request.method != MEDIAN):
        quantile.set(between(a, b, b - a, fraction))
    return where(fraction == 0, a, quantile)


def write_quantile_lanes(kind: int, key: DType, module: ir.Module) -> None:
    """The ``finalize`` that does what ``statistics.quantiles`` does, for many slices at once.

    Its results for each ``q`` lie together, and are always float64.
    """
    pitch, lanes = LANES * key.itemsize, 8
    with function(module, "finalize", 5) as (bundles, capacity, _, address, scratch):
        request, tile, bundle = Record(REQUEST, address), Record(TILE, scratch), Variable(bundles)

        def answer(top: Value, table: Value, target: Value) -> None:
            sizes = load(top, key, lanes)
            ends = [Variable(constant(0, key, lanes)) for _ in range(2)]
            fraction, is_uniform = Variable(constant(0, F64, lanes)), (sizes == sizes[0]).all()

            def look_up(lane: int) -> tuple[list[Value], Value]:
                size = load(top + lane * key.itemsize, key).to(I64)
                place = Record(PLACE, table + smaller(size, tile.filled) * PLACE.itemsize)
                lower = top + (place.rank + 1) * pitch + lane * key.itemsize
                return [lower, lower + pitch], place.fraction

            with when(is_uniform):
                rows, shared = look_up(0)
                fraction.set(shared)
                for end, row in zip(ends, rows, strict=True):
                    end.set(load(row, key, lanes))
            with when(~is_uniform):
                for lane in range(lanes):
                    rows, share = look_up(lane)
                    fraction.set(fraction.replace(lane, share))
                    for end, row in zip(ends, rows, strict=True):
                        end.set(end.replace(lane, load(row, key)))
            quantile = interpolated(request, kind, [end.get() for end in ends], fraction.get())
            result = where((sizes > 0) & (sizes < SPOILED), quantile, math.nan)
            is_enough = (sizes & SPOILED - 1) >= request.min_count.to(key)
            store(target, where(is_enough, result, request.fill.view(F64)))

        for first in loop(0, tile.slices, LANES):
            _sort(request, bundle + pitch, tile.filled, key)
            start = larger(smaller(first, tile.slices - LANES), 0)  # the last bundle is moved back
            for word in loop(0, request.words):
                table = request.places + word * (request.length + 1) * PLACE.itemsize
                for lane in loop(0, LANES, lanes):
                    target = scratch + request.results + 8 * (word * capacity + start + lane)
                    answer(bundle + lane * key.itemsize, table, target)
            bundle.set(bundle + request.stride)


def write_tally_lanes(kind: int, key: DType, is_count: bool, module: ir.Module) -> None:
    """The ``finalize`` that does what ``statistics.mode`` does, or else ``nunique``."""
    pitch = LANES * key.itemsize
    with function(module, "finalize", 5) as (bundles, _, _, address, scratch):
        request, tile, bundle = Record(REQUEST, address), Record(TILE, scratch), Variable(bundles)
        for first in loop(0, tile.slices, LANES):
            _sort(request, bundle + pitch, tile.filled, key)
            sizes, lowest = load(bundle, key, LANES), load(bundle + pitch, key, LANES)
            best, before = Variable(lowest), Variable(lowest)
            longest, run, distinct = (Variable(smaller(sizes, 1)) for _ in range(3))
            for row in loop(1, tile.filled):
                keys, inside = load(bundle + (row + 1) * pitch, key, LANES), sizes > row.to(key)
                distinct.set(distinct + ((keys != before) & inside).to(key))
                run.set(where((keys == before) & inside, run + 1, 1))
                best.set(where(run > longest, keys, best))
                longest.set(larger(run, longest))
                before.set(keys)
            has_result = (sizes > 0) & (sizes < SPOILED)
            if is_count:
                result = distinct.to(I64)
            elif kind < INTEGER:
                result = where(has_result, to_values(best.get(), kind, request.zero), math.nan)
            else:
                result = where(has_result, best.to(I64) - request.zero, NAT if kind == TIME else 0)
            start = larger(smaller(first, tile.slices - LANES), 0)
            store(scratch + request.results + 8 * start, result)
            bundle.set(bundle + request.stride)
