"""Copying a block between an array and a buffer: any strides, byte order and dtype.

Odd layouts end here, so that arithmetic has one form. There is one copy kernel per pair of dtypes,
shared by every op.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from ..compiler import llvm
from ..records import CURSOR, LANES, OPERAND
from ..simd.control import Record, Variable, function, loop, when
from ..simd.formats import bits_type, decode, encode, type_name
from ..simd.vector import (
    U8,
    DType,
    Value,
    ValueLike,
    concatenate,
    constant,
    load,
    prefetch,
    shuffle,
    smaller,
    store,
    where,
)


class Copy(enum.Enum):
    """A masked array's mask becomes "this counts" as it is staged."""

    CAST = enum.auto()
    INVERT = enum.auto()
    HIDE = enum.auto()  # invert it, and combine it with the masks before it


@functools.cache
def copy_kernel(source: DType, target: DType, mode: Copy = Copy.CAST) -> int:
    """The address of ``copy(source, target, cursor, operand)``."""
    name = f"{mode.name.lower()} {type_name(source)} to {type_name(target)}"
    return llvm.code(name, functools.partial(write_copy, source, target, mode)).addresses["copy"]


def write_copy(source: DType, target: DType, mode: Copy, module: ir.Module) -> None:
    with function(module, "copy", 4) as (start, end, cursor, operand):
        loops = [Record(OPERAND, operand).element("copy_loops", index) for index in range(3)]
        for one in loops:
            extent = Record(CURSOR, cursor).element("block", one.dimension)
            one.count = smaller(extent * one.times, one.limit)
        _Copier(source, target, mode, start, end, loops).write()


def lane_addresses(first: Value, step: Value) -> list[Value]:
    """Spelt so that four registers and three offsets reach them all."""
    starts = [first + step * 4 * i for i in range(4)]
    return [start + step * i for start in starts for i in range(4)]


def transposed(address: Value, step: Value, bits: DType, side: int) -> list[Value]:
    """The first ``side`` elements of each lane, as that many vectors, by shuffles within 16
    bytes."""

    def zipped(a: Value, b: Value, start: int) -> Value:
        firsts = (group + start + k for group in range(0, LANES, side) for k in range(side // 2))
        return shuffle(a, b, [lane for first in firsts for lane in (first, first + LANES)])

    pieces = [load(lane, bits, side) for lane in lane_addresses(address, step)]
    rows = [concatenate(pieces[k::side]) for k in range(side)]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows, rows[side // 2 :], strict=False)
        rows = [zipped(*pair, start) for pair in pairs for start in (0, side // 2)]
    return rows


class _Copier:
    def __init__(
        self, source: DType, target: DType, mode: Copy, start: Value, end: Value, loops: list[Any]
    ) -> None:
        self.source, self.target, self.mode = source, target, mode
        self.start, self.end = start, end
        self.inner, self.middle, self.outer = loops
        self.bits, self.size = bits_type(source), source.itemsize
        self._turn_round(self.inner, self.inner.target < 0)
        self._turn_round(self.middle, self.middle.source == -self.size)
        # Of the squares in which a block is transposed: as wide as a shuffle, or else narrower.
        self.sides = [2] if self.size >= 8 else [4]
        if self.size < 4 and source == target:
            self.sides.insert(0, 16 // self.size)

    def _turn_round(self, one: Any, is_wanted: Value) -> None:
        """Make a loop run from its last element to its first."""
        steps = where(is_wanted, one.count - 1, 0)
        self.start, self.end = self.start + steps * one.source, self.end + steps * one.target
        one.source, one.target = (where(is_wanted, -s, s) for s in (one.source, one.target))

    def write(self) -> None:
        inner, middle, size = self.inner, self.middle, self.size
        vectors = (inner.count >= LANES) & (inner.target == self.target.itemsize)
        with when(~vectors):
            for source, target in self._rows():
                for i in loop(0, inner.count):
                    self._put(target + i * inner.target, load(source + i * inner.source, self.bits))
        left = Variable(vectors)
        is_across = (middle.source == size) & (abs(inner.source) > size)
        for side in self.sides:
            with when(left & is_across & (middle.count >= side)):
                left.set(False)
                self._transpose(side)
        for step in (1, 0, -1, 2, 3):
            with when(left & (inner.source == step * size)):
                left.set(False)
                for source, target, i in self._turns():
                    self._put(target, self._stepped(source + i * (step * size), step))
        with when(left):
            for source, target, i in self._turns():
                gathered = constant(0, self.bits, LANES)
                for lane, address in enumerate(
                    lane_addresses(source + i * inner.source, inner.source)
                ):
                    gathered = gathered.replace(lane, load(address, self.bits))
                self._put(target, gathered)

    def _planes(self) -> Iterator[tuple[Value, Value]]:
        for k in loop(0, self.outer.count):
            yield self.start + k * self.outer.source, self.end + k * self.outer.target

    def _rows(self) -> Iterator[tuple[Value, Value]]:
        for source, target in self._planes():
            for j in loop(0, self.middle.count):
                yield source + j * self.middle.source, target + j * self.middle.target

    def _vectors(self, start: ValueLike, stop: Value) -> Iterator[Value]:
        """The last vector overlaps the one before it, so nothing past the end is touched."""
        last = self.inner.count - LANES
        for i in loop(start, stop, LANES):
            yield smaller(i, last)

    def _turns(self) -> Iterator[tuple[Value, Value, Value]]:
        """For each vector: its row in the source, its address in the target, and its position."""
        inner, middle = self.inner, self.middle
        for source, target in self._planes():
            for start in loop(0, inner.count, inner.turn):
                stop = smaller(start + inner.turn, inner.count)
                for j in loop(0, middle.count):
                    for i in self._vectors(start, stop):
                        to = target + j * middle.target + i * self.target.itemsize
                        yield source + j * middle.source, to, i

    def _stepped(self, address: Value, step: int) -> Value:
        if step == 0:
            return load(address, self.bits).splat()
        if step == -1:
            backwards = load(address - (LANES - 1) * self.size, self.bits, LANES)
            return shuffle(backwards, None, reversed(range(LANES)))
        for line in range(0, LANES * step * self.size, 64):
            prefetch(address + (1024 + line))
        # Two loads, the second ending at the last element wanted.
        half = LANES // 2
        first = load(address, self.bits, half * step)
        second = load(address + (half * step - step + 1) * self.size, self.bits, half * step)
        return shuffle(first, second, [i * step + (step - 1) * (i >= half) for i in range(LANES)])

    def _transpose(self, side: int) -> None:
        last = self.middle.count - side
        for source, target in self._planes():
            for i in self._vectors(0, self.inner.count):
                for group in loop(0, self.middle.count, side):
                    j = smaller(group, last)
                    start = source + i * self.inner.source + j * self.size
                    to = target + i * self.target.itemsize + j * self.middle.target
                    for k, row in enumerate(transposed(start, self.inner.source, self.bits, side)):
                        self._put(to + k * self.middle.target, row)

    def _put(self, address: Value, bits: Value) -> None:
        if self.mode is not Copy.CAST:
            shown = bits == 0
            if self.mode is Copy.HIDE:
                shown = shown & (load(address, U8, bits.lanes) != 0)
            bits = shown.to(U8)
        elif self.source != self.target:
            bits = encode(decode(bits, self.source), self.target)
        store(address, bits)
