"""Microkernels that reorder keys: in registers, along a row, and across the lanes of a bundle."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from ..records import LANES
from ..simd.control import Record, Variable, function, loop, when
from ..simd.maths import highest
from ..simd.packing import append, register_lanes
from ..simd.vector import (
    I32,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    opaque,
    shuffle,
    smaller,
    store,
    where,
)
from .records import FEW, REQUEST, TALLY

BLOCK_ROWS = 4  # the network compares so many rows of a bundle with so many others, in registers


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


# Batcher's odd-even merge of two sorted blocks.
_MERGE = ((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6))


def _exchange(addresses: Sequence[Value], pairs: Sequence[tuple[int, int]], key: DType) -> None:
    lanes = min(LANES, register_lanes(key))
    for piece in range(0, LANES * key.itemsize, lanes * key.itemsize):
        rows = [load(address + piece, key, lanes) for address in addresses]
        for i, j in pairs:
            rows[i], rows[j] = smaller(rows[i], rows[j]), larger(rows[i], rows[j])
        for address, row in zip(addresses, rows, strict=True):
            store(address + piece, row)


def write_sort_lanes(key: DType, module: ir.Module) -> None:
    """``sort_lanes(request, bundle, filled)`` sorts each lane of a bundle's ``filled`` rows."""
    pitch = LANES * key.itemsize

    def block(start: Value) -> list[Value]:
        return [start + row * pitch for row in range(BLOCK_ROWS)]

    with function(module, "sort_lanes", 3) as (address, bundle, filled):
        request = Record(REQUEST, address)
        for row in loop(filled, request.length):
            store(bundle + row * pitch, constant(highest(key), key, LANES))
        for row in loop(0, request.length, BLOCK_ROWS):
            _exchange(block(bundle + row * pitch), list(merge_exchange(BLOCK_ROWS)), key)
        for pair in loop(request.network, request.network + request.pairs * 8, 8):
            low, high = (bundle + load(pair + 4 * side, I32).to(bundle.dtype) for side in (0, 1))
            _exchange(block(low) + block(high), _MERGE, key)


def _bitonic(keys: Value) -> Value:
    """Sort the lanes of one vector."""
    lanes = range(keys.lanes)
    for level in range(1, keys.lanes.bit_length()):
        for flipped in (2**level - 1, *(2**bit for bit in reversed(range(level - 1)))):
            other = shuffle(keys, None, (lane ^ flipped for lane in lanes))
            picks = (lane + keys.lanes * (lane ^ flipped < lane) for lane in lanes)
            keys = shuffle(smaller(keys, other), larger(keys, other), picks)
    return keys


def write_sort_few(key: DType, module: ir.Module) -> None:
    """``sort_few(keys, count)`` sorts up to ``FEW`` keys."""
    with function(module, "sort_few", 2) as (keys, count):
        for lanes, applies in ((FEW // 2, count <= FEW // 2), (FEW, count > FEW // 2)):
            with when(applies):
                given, inside = load(keys, key, lanes), lane_numbers(key, lanes) < count.to(key)
                ordered = _bitonic(where(inside, given, highest(key)))
                store(keys, opaque(where(inside, ordered, given)))


def write_partition(key: DType, module: ir.Module) -> None:
    """``partition(keys, count, bound, spare, tally)`` moves the keys up to ``bound`` to the front.

    Their number is left in ``tally.kept``. The others go through ``spare``, to save branches.
    """
    lanes, size = register_lanes(key), key.itemsize
    with function(module, "partition", 5) as (keys, count, bound, spare, tally):
        end, whole = keys + count * size, keys + (count & -lanes) * size
        limit, neighbours = bound.to(key).splat(lanes), load(end, key, lanes)
        left, right = Variable(keys), Variable(spare)

        def divide(address: Value, inside: Value | None) -> None:
            x = load(address, key, lanes)
            above = x > limit
            left.set(append(left.get(), x, ~above if inside is None else ~above & inside))
            right.set(append(right.get(), x, above))

        for address in loop(keys, whole, lanes * size):
            divide(address, None)
        divide(whole, lane_numbers(key, lanes) < (count & lanes - 1).to(key))
        for offset in loop(0, end - left, lanes * size):
            store(left + offset, load(spare + offset, key, lanes))
        store(end, neighbours)
        Record(TALLY, tally).set(kept=(left - keys) >> size.bit_length() - 1)
