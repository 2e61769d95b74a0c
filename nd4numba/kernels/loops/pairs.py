"""The microkernel for all pairs: each of a block's ``batch`` slices against each ``inner`` one.

It works as a matrix product does. Both operands are staged as float64, and a patch of sums stays in
registers, so that each element that is loaded serves many pairs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from ..compiler import llvm
from ..records import FIRST_BLOCK, LANES, LAST_BLOCK, PAIRS
from ..reducer import Row, Specialization, add_term
from ..simd.control import Fields, Record, Variable, function, loop, narrowed, when
from ..simd.maths import settle, two_sum
from ..simd.vector import (
    BOOL,
    F64,
    I64,
    Value,
    builders,
    constant,
    llvm_type,
    load,
    prefetch,
    smaller,
    store,
)
from .loaders import Block
from .microkernels import arithmetic_of

MOST_ROWS = 128  # of a block, along the reduced axis
PITCH = 8 * MOST_ROWS + 64  # from one staged slice of ``x`` to the next; an odd number of lines


def patch() -> tuple[int, int]:
    """Entries of the batch, and lanes. Their sums take three quarters of the registers."""
    return (12, 16) if llvm.has_mask_registers() else (6, 8)


def sums_words(batch: int, width: int) -> int:
    """The float64s that hold a tile's sums: one for each pair, and then one for each slice."""
    entries = batch + patch()[0]
    return (entries * width + width + entries + LANES - 1) // LANES * LANES


class _Sums:
    """A tile's sums, which become its results. Their rounding errors lie ``low`` bytes on."""

    def __init__(self, block: Block, start: Value, low: Value | None) -> None:
        self.start, self.low, self.width = start, low, block.plan.width
        self._ys = start + 8 * (block.batch + patch()[0]) * self.width

    def of_x(self, entry: Value, lane: Value) -> Value:
        return self._ys + 8 * (self.width + entry)

    def of_y(self, entry: Value, lane: Value) -> Value:
        return self._ys + 8 * lane

    def of_pair(self, entry: Value, lane: Value) -> Value:
        return self.start + 8 * (entry * self.width + lane)

    def clear(self, end: Value) -> None:
        for address in loop(self.start, end, 8 * LANES):
            for place in (address, *([] if self.low is None else [address + self.low])):
                store(place, constant(0, F64, LANES))

    def add(self, address: Value, part: Value) -> None:
        before = load(address, F64, part.lanes)
        if self.low is None:
            store(address, before + part)
            return
        total, lost = two_sum(before, part)
        store(address, total)
        store(address + self.low, load(address + self.low, F64, part.lanes) + lost)

    def total(self, address: Value, lanes: int) -> Value:
        high = load(address, F64, lanes)
        return high if self.low is None else settle(high, load(address + self.low, F64, lanes))


def write_pairs(specialization: Specialization, module: ir.Module) -> None:
    with function(module, "process", 6) as (plan, cursor, _, params, flags, result):
        block, reducer = Block(specialization, plan, cursor), arithmetic_of(specialization, params)
        source = Record(PAIRS, block.plan.pairs)
        sums = _Sums(block, result, source.sums_bytes if reducer.precise else None)
        with when(flags & FIRST_BLOCK != 0):
            sums.clear(result + source.sums_bytes)

        add_up, (entries, lanes) = functools.partial(_add_up, block, reducer, sums), patch()
        for lane in loop(0, block.inner, lanes):
            for entry in loop(0, block.batch, entries):
                add_up(reducer.crossed, (entry, entries), (lane, lanes), sums.of_pair)
        if reducer.uncrossed:
            (x_term, y_term), zero = reducer.uncrossed, constant(0)
            for entry in loop(0, block.batch, entries):
                add_up(x_term, (entry, entries), (zero, 1), sums.of_x)
            for lane in loop(0, block.inner, LANES):
                add_up(y_term, (zero, 1), (lane, LANES), sums.of_y)
        with when(flags & LAST_BLOCK != 0):
            _finalize(block, reducer, sums, source, params)


def _add_up(
    block: Block, reducer: Any, sums: _Sums, term: str, batch: tuple[Value, int],
    inner: tuple[Value, int], place: Callable[[Value, Value], Value],
) -> None:  # fmt: skip
    """One term's sums for a patch, whose sides are each given by a start and a length."""
    (entry, entries), (lane, lanes) = batch, inner
    xs, ys = block.places[0].data + entry * PITCH, block.address(1, constant(0), 0, lane)
    for number in range(entries):
        prefetch(place(entry + number, lane))
    with narrowed(lanes):
        for first in loop(0, block.reduce, reducer.depth):
            parts = [Variable(constant(0, F64, lanes)) for _ in range(entries)]
            for row in loop(first, smaller(first + reducer.depth, block.reduce)):
                prefetch(xs + entries * PITCH + row * (8 * entries))  # the next patch's
                y = load(ys + row * block.strides[1].reduce, F64, lanes)
                for number, part in enumerate(parts):
                    x = load(xs + 8 * row + number * PITCH, F64).splat()
                    terms = reducer.plain_terms(Row([x, y], None, constant(True, BOOL, lanes), row))
                    part.set(add_term(part.get(), terms[term]))
            for number, part in enumerate(parts):
                sums.add(place(entry + number, lane), part.get())


def _finalize(block: Block, reducer: Any, sums: _Sums, source: Record, params: Value) -> None:
    """A pair whose plain sums cannot be trusted gets a second look, from the reducer itself."""
    line = ir.FunctionType(ir.VoidType(), [llvm_type(I64)] * 7).as_pointer()
    before = source.length - block.reduce  # rows, in the tile's earlier blocks
    x = block.places[0].source - before * source.x_step
    y = block.places[1].source - before * source.y_step
    for entry in loop(0, block.batch):
        for lane in loop(0, block.inner, LANES):
            target = sums.of_pair(entry, lane)
            totals = {reducer.crossed: sums.total(target, LANES)}
            if reducer.uncrossed:
                uncrossed = (
                    sums.total(sums.of_x(entry, lane), 0).splat(),
                    sums.total(sums.of_y(entry, lane), LANES),
                )
                totals |= zip(reducer.uncrossed, uncrossed, strict=True)
            result, is_trusted = reducer.plain_result(Fields(**totals))
            store(target, result)
            trusted = is_trusted.bits()
            with when(trusted != (1 << LANES) - 1, likely=False):
                for one in loop(0, smaller(LANES, block.inner - lane)):
                    with when(trusted >> one & 1 == 0):
                        words = (
                            *(x + entry * source.x_slice, source.x_step),
                            *(y + (lane + one) * source.y_slice, source.y_step),
                            *(source.length, params, target + 8 * one),
                        )
                        callee = builders[-1].inttoptr(source.line.raw, line)
                        builders[-1].call(callee, [word.raw for word in words])
