"""Microkernels that reorder the keys of one row."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from llvmlite import ir

from ..records import LANES
from ..simd.control import Record, Variable, function, loop, repeat, when
from ..simd.maths import across, highest
from ..simd.packing import append, register_lanes
from ..simd.vector import (
    I32,
    I64,
    DType,
    Value,
    constant,
    gather,
    lane_numbers,
    larger,
    load,
    opaque,
    shuffle,
    smaller,
    store,
    where,
)
from .records import FEW, TALLY


def _bitonic(keys: Value) -> Value:
    """Sort the lanes of one vector."""
    lanes = range(keys.lanes)
    for level in range(1, keys.lanes.bit_length()):
        for flipped in (2**level - 1, *(2**bit for bit in reversed(range(level - 1)))):
            other = shuffle(keys, None, (lane ^ flipped for lane in lanes))
            picks = (lane + keys.lanes * (lane ^ flipped < lane) for lane in lanes)
            keys = shuffle(smaller(keys, other), larger(keys, other), picks)
    return keys


def _sort_in_registers(keys: Value, count: Value, key: DType, sizes: Sequence[int]) -> None:
    """By the first of the ``sizes`` of network that is large enough."""
    for smaller_size, lanes in itertools.pairwise([-1, *sizes]):
        with when((count > smaller_size) & (count <= lanes)):
            given, inside = load(keys, key, lanes), lane_numbers(key, lanes) < count.to(key)
            ordered = _bitonic(where(inside, given, highest(key)))
            store(keys, opaque(where(inside, ordered, given)))


def write_sort_few(key: DType, module: ir.Module) -> None:
    """``sort_few(keys, count)`` sorts up to ``FEW`` keys."""
    with function(module, "sort_few", 2) as (keys, count):
        _sort_in_registers(keys, count, key, (FEW // 2, FEW))


def many(key: DType) -> int:
    """The most keys that the registers can sort: a half of them at a time, at the worst."""
    return min(16 * register_lanes(key), 4 * FEW)


def write_sort_many(key: DType, module: ir.Module) -> None:
    """``sort_many(keys, count)`` takes more than ``FEW``, and up to :func:`many`."""
    with function(module, "sort_many", 2) as (keys, count):
        _sort_in_registers(keys, count, key, sorted({2 * FEW, many(key)}))


def write_compare(key: DType, module: ir.Module) -> None:
    """``compare(keys, count, own, tally)`` counts the keys that are ``below`` the one at the
    address ``own``, and those that equal it as ``kept``."""
    lanes = register_lanes(key)
    with function(module, "compare", 4) as (keys, count, own, tally):
        wanted, whole = load(own, key).splat(lanes), count & -lanes
        below, equal = (Variable(wanted.like(0)) for _ in range(2))
        one = opaque(wanted.like(1))  # for a masked addition

        def compare(first: Value, step: Value) -> None:
            others = load(keys + first * key.itemsize, key, lanes)
            below.set(where(others < wanted, below + step, below))
            equal.set(where(others == wanted, equal + step, equal))

        for first in loop(0, whole, lanes):
            compare(first, one)
        compare(whole, (lane_numbers(key, lanes) < (count - whole).to(key)).to(key))
        Record(TALLY, tally).set(
            below=across(below.get()).to(I64), kept=across(equal.get()).to(I64)
        )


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


def write_rank(key: DType, module: ir.Module) -> None:
    """``rank(keys, count, places)`` counts, for each of a few keys, those that are larger, or are
    equal and come sooner."""
    lanes = register_lanes(key)
    with function(module, "rank", 3) as (keys, count, places):
        for first in loop(0, count, lanes):
            current, ahead = (
                load(keys + first * key.itemsize, key, lanes),
                Variable(constant(0, key, lanes)),
            )
            numbers, end = lane_numbers(key, lanes) + first.to(key), smaller(first + lanes, count)

            def others(start: Value, stop: Value) -> Iterator[tuple[Value, Value]]:
                for number in loop(start, stop):
                    yield number.to(key), load(keys + number * key.itemsize, key)

            for _, other in others(constant(0), first):
                ahead.set(ahead + (other >= current).to(key))
            for number, other in others(first, end):
                ahead.set(
                    ahead + ((other > current) | ((other == current) & (number < numbers))).to(key)
                )
            for _, other in others(end, count):
                ahead.set(ahead + (other > current).to(key))
            store(places + first * 4, ahead.get().to(I32))


def write_search(key: DType, module: ir.Module) -> None:
    """``search(ordered, keys, count, ranks)`` finds where each key first comes among the same keys,
    sorted. Many bisections at once hide each other's waiting, and have no branch to mispredict."""
    with function(module, "search", 4) as (ordered, keys, count, ranks):
        for start in loop(0, count, LANES):
            wanted, size = load(keys + start * key.itemsize, key, LANES), Variable(count)
            first = Variable(constant(0, I32, LANES))
            with repeat(lambda size=size: size > 1):  # type: ignore[misc]
                half = size >> 1
                base = ordered + (half - 1) * key.itemsize
                probes = gather(base, first.to(I64) * key.itemsize, key)
                first.set(first + where(probes < wanted, half.to(I32), 0))
                size.set(size - half)
            store(ranks + 4 * start, first.get())
