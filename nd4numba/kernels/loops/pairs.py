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
from ..reducer import Specialization
from ..rows import Row, add_term
from ..simd.control import Fields, Record, Variable, function, invoke, loop, narrowed, stack, when
from ..simd.maths import settle, two_sum
from ..simd.vector import (
    BOOL,
    F64,
    Value,
    constant,
    load,
    prefetch,
    smaller,
    store,
)
from .block import Block
from .microkernels import arithmetic_of

MOST_ROWS = 128  # of a block, along the reduced axis
PITCH = 8 * MOST_ROWS + 64  # from one staged slice of ``x`` to the next; an odd number of lines


def patch() -> tuple[int, int]:
    """Entries of the batch, and lanes. Their sums take three quarters of the registers."""
    return (12, 16) if llvm.has_mask_registers() else (6, 8)


def _term_bytes(batch: Any, width: Any) -> Any:
    """One sum for each pair, and then one for each slice. The last patch may overrun the batch."""
    entries = batch + patch()[0]
    return 8 * (entries * width + width + entries + (LANES - 1) & -LANES)


def sums_bytes(arithmetic: Any, batch: int, width: int) -> int:
    return _term_bytes(batch, width) * len(arithmetic.crossed) * (1 + arithmetic.precise)


class Sums:
    """A tile's sums of each crossed term in turn, and then any rounding errors of them all. Those
    of the first term become its results."""

    def __init__(self, arithmetic: Any, start: Value, batch: Value, width: Value) -> None:
        self.arithmetic, self.start, self.width = arithmetic, start, width
        self.each = _term_bytes(batch, width)
        self.size = self.each * len(arithmetic.crossed)
        self._ys = start + 8 * (batch + patch()[0]) * width

    def of_x(self, entry: Value, lane: Value) -> Value:
        return self._ys + 8 * (self.width + entry)

    def of_y(self, entry: Value, lane: Value) -> Value:
        return self._ys + 8 * lane

    def of_pair(self, entry: Value, lane: Value, term: int = 0) -> Value:
        return self.start + self.each * term + 8 * (entry * self.width + lane)

    def clear(self) -> None:
        for address in loop(
            self.start, self.start + self.size * (1 + self.arithmetic.precise), 8 * LANES
        ):
            store(address, constant(0, F64, LANES))

    def add(self, address: Value, part: Value, low: Value | None = None) -> None:
        before = load(address, F64, part.lanes)
        if not self.arithmetic.precise:
            store(address, before + part)
            return
        total, lost = two_sum(before, part)
        store(address, total)
        lost = lost if low is None else lost + low
        store(address + self.size, load(address + self.size, F64, part.lanes) + lost)

    def absorb(self, other: Value) -> None:
        """Add the precise sums that start at another address."""
        for at in loop(0, self.size, 8 * LANES):
            self.add(self.start + at, *(load(other + at + n, F64, LANES) for n in (0, self.size)))

    def _total(self, address: Value, lanes: int) -> Value:
        high, is_precise = load(address, F64, lanes), self.arithmetic.precise
        return (settle(high, load(address + self.size, F64, lanes)) if is_precise else high).splat()

    def totals(self, entry: Value, lane: Value) -> Fields:
        """Of every term, for a vector of pairs."""
        crossed, uncrossed = self.arithmetic.crossed, self.arithmetic.uncrossed
        places = [(self.of_pair(entry, lane, term), LANES) for term in range(len(crossed))]
        places += [(self.of_x(entry, lane), 0), (self.of_y(entry, lane), LANES)]
        pairs = zip((*crossed, *uncrossed), places, strict=False)
        return Fields(**{name: self._total(*place) for name, place in pairs})


def write_pairs(specialization: Specialization, module: ir.Module) -> None:
    with function(module, "process", 6) as (plan, cursor, _, params, flags, result):
        block, reducer = Block(specialization, plan, cursor), arithmetic_of(specialization, params)
        sums = Sums(reducer, result, block.batch, block.plan.width)
        with when(flags & FIRST_BLOCK != 0):
            sums.clear()
        add_block(block, reducer, sums)
        with when(flags & LAST_BLOCK != 0):
            _finalize(block, reducer, sums, Record(PAIRS, block.plan.pairs), params)


def add_block(block: Block, arithmetic: Any, sums: Sums) -> None:
    add_up, (entries, lanes) = functools.partial(_add_up, block, arithmetic, sums), patch()
    for number, term in enumerate(arithmetic.crossed):
        place = functools.partial(sums.of_pair, term=number)
        for lane in loop(0, block.inner, lanes):
            for entry in loop(0, block.batch, entries):
                add_up(term, (entry, entries), (lane, lanes), place)
    if arithmetic.uncrossed:
        (x_term, y_term), zero = arithmetic.uncrossed, constant(0)
        for entry in loop(0, block.batch, entries):
            add_up(x_term, (entry, entries), (zero, 1), sums.of_x)
        for lane in loop(0, block.inner, LANES):
            add_up(y_term, (zero, 1), (lane, LANES), sums.of_y)


def _add_up(
    block: Block, arithmetic: Any, sums: Sums, term: str, batch: tuple[Value, int],
    inner: tuple[Value, int], place: Callable[[Value, Value], Value],
) -> None:  # fmt: skip
    """One term's sums for a patch, whose sides are each given by a start and a length. As in a
    pairwise sum, the groups of a block's rows are added plainly, on the stack."""
    (entry, entries), (lane, lanes), source = batch, inner, Record(PAIRS, block.plan.pairs)
    xs, ys = block.places[0].data + entry * PITCH, block.address(1, constant(0), 0, lane)
    planes, held = range(arithmetic.plane_count), stack(8 * entries * lanes)
    for number in range(entries):
        prefetch(place(entry + number, lane))
        store(held + 8 * lanes * number, constant(0, F64, lanes))
    with narrowed(lanes):
        for first in loop(0, block.reduce, arithmetic.depth):
            parts = [Variable(constant(0, F64, lanes)) for _ in range(entries)]
            for row in loop(first, smaller(first + arithmetic.depth, block.reduce)):
                at = ys + row * block.strides[1].reduce
                y = [load(at + plane * source.y_plane, F64, lanes) for plane in planes]
                for number, part in enumerate(parts):
                    at = xs + 8 * row + number * PITCH
                    x = [load(at + plane * source.x_plane, F64).splat() for plane in planes]
                    terms = arithmetic.plain_terms(
                        Row([*x, *y], None, constant(True, BOOL, lanes), row)
                    )
                    part.set(add_term(part.get(), terms[term]))
                prefetch(xs + entries * PITCH + row * (8 * entries))  # the next patch's
            for number, part in enumerate(parts):
                at = held + 8 * lanes * number
                store(at, load(at, F64, lanes) + part)
        for number in range(entries):
            sums.add(place(entry + number, lane), load(held + 8 * lanes * number, F64, lanes))


def _finalize(block: Block, reducer: Any, sums: Sums, source: Record, params: Value) -> None:
    """A pair whose plain sums cannot be trusted gets a second look, from the reducer itself."""
    before = source.length - block.reduce  # rows, in the tile's earlier blocks
    x = block.places[0].source - before * source.x_step
    y = block.places[1].source - before * source.y_step
    for entry in loop(0, block.batch):
        for lane in loop(0, block.inner, LANES):
            target = sums.of_pair(entry, lane)
            result, is_trusted = reducer.plain_result(sums.totals(entry, lane))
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
                        invoke(source.line, *words)
