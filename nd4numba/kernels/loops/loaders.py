"""One loader of a block's rows for each access pattern."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator

from ..records import (
    INDEX,
    LANES,
    STREAM_LANES,
    STREAMS,
)
from ..rows import Body, Row, Rows
from ..simd.control import Variable, loop, when
from ..simd.formats import bits_type, decode
from ..simd.maths import count_to_float, multiply_add
from ..simd.vector import (
    BOOL,
    F64,
    I32,
    I64,
    Value,
    concatenate,
    constant,
    lane_numbers,
    larger,
    load,
    pinned,
    shuffle,
    smaller,
    where,
)
from ..simd.vector import prefetch as prefetch_line
from .block import Block, BySlot
from .copying import transposed


def _pinned(addresses: BySlot) -> BySlot:
    return {slot: pinned(address) for slot, address in addresses.items()}


class Loader(Rows):
    """Goes through a block a group at a time. A group is some whole rows of one vector, and then
    perhaps a tail: a part of a row, moved back to end where the data ends.

    Nothing hoists code out of loops later, so each value is made as far out as it can be.
    """

    has_pairs = True
    lane: Value  # where the vector is read
    at: Value  # where its accumulator is
    addresses: BySlot
    upcoming: BySlot

    def __init__(self, block: Block, depth: Value) -> None:
        super().__init__(block.specialization)
        self.block, self.depth, split = block, depth, block.plan.split
        self.whole, self.rest = block.reduce // split, block.reduce % split
        self.last = block.reduce - split

    def close(self, move: Callable[[Value, Value], None]) -> None:
        """After a task's last block, ``move(source, target)`` any accumulator into place."""

    def _pace(self, advance: Value, spacing: Value) -> None:
        """Vectors start ``advance`` rows apart, and a group takes every ``spacing``-th."""
        self.advance, self.step = advance, advance * spacing
        self.steps = {slot: self._stride(slot) * self.step for slot in self.block.dtypes}

    def _stride(self, slot: int) -> Value:
        """In bytes, along the reduced axis."""
        return self.block.strides[slot].reduce

    def _enter(self, entry: Value, first: Value, count: Value, final: Value) -> None:
        self.entry, self.start, self.rows = entry, first * self.advance, count
        self.tail = where(final, self.rest, 0)
        self.lane, self.at = constant(0), entry * self.block.plan.width
        self.addresses = _pinned(self.block.addresses(entry, self.start, 0))
        self.upcoming = _pinned(self.block.upcoming(entry, self.start, 0))

    @abstractmethod
    def groups(self) -> Iterator[Value]:
        """Go to each group of at most ``depth`` rows. Yields 0 for the first of its lanes."""

    @abstractmethod
    def _whole_row(self, addresses: BySlot) -> BySlot: ...

    @abstractmethod
    def _tail_row(self, addresses: BySlot) -> BySlot: ...

    @abstractmethod
    def _unseen(self) -> Value:
        """The lanes of the tail that no whole row has covered."""

    @abstractmethod
    def _prefetch(self, number: Value) -> None: ...

    def _last_row(self) -> BySlot:
        return self._tail_row(self.block.addresses(self.entry, self.last, self.lane))

    def _visit_row(self, body: Body, number: Value, prefetch: bool) -> None:
        if prefetch and self.specialization.arithmetic.commutes:
            self._prefetch(number)
        elif prefetch:
            self.block.prefetch_in_order(self.upcoming, number)
        addresses = {s: at + number * self.steps[s] for s, at in self.addresses.items()}
        body(self.block.row(self._whole_row(addresses), number))

    def _visit_tail(self, body: Body) -> None:
        with when(self.tail > 0, likely=False):
            body(self.block.row(self._last_row(), self.rows, self._unseen()))

    def visit(self, body: Body, prefetch: bool) -> None:
        for number in loop(0, self.rows):
            self._visit_row(body, number, prefetch)
        self._visit_tail(body)

    def visit_pairs(self, one: Body, other: Body) -> None:
        for number in loop(0, self.rows - 1, 2):
            self._visit_row(one, number, True)
            self._visit_row(other, number + 1, True)

    def visit_unpaired(self, body: Body) -> None:
        with when(self.rows & 1 != 0):
            self._visit_row(body, self.rows - 1, True)
        self._visit_tail(body)

    def first(self) -> Value:
        first = Variable(constant(0, self.dtype, LANES))
        with when(self.rows > 0, likely=True):
            first.set(self._whole_row(self.addresses)[0])
        with when((self.rows == 0) & (self.tail > 0), likely=False):
            first.set(where(self._unseen(), self._last_row()[0], 0))  # the rest may be noise
        return first.get()

    def anywhere(self, test: Value) -> Value:
        return (test.bits() & self.block.used_lanes) != 0

    def extent(self) -> Value:
        extent = Variable(self.rows.to(F64).splat())
        with when(self.tail > 0, likely=False):
            extent.set(extent + where(self._unseen(), extent.like(1), 0))
        return extent.get()

    def index(self, number: Value) -> Value:
        block, strides = self.block, self.block.strides[INDEX]
        row = multiply_add(count_to_float(number), self.step.to(F64), self.start.to(F64))
        first = (block.places[INDEX].data + self.entry * strides.batch).to(F64)
        lanes = load(block.plan.lane_indices + self.lane * 8, F64, LANES) + first
        return multiply_add(smaller(row, self.last.to(F64)), strides.reduce.to(F64), lanes)


class Contiguous(Loader):
    """Each vector lies together in memory."""

    def groups(self) -> Iterator[Value]:
        block, whole, depth, strides = self.block, self.whole, self.depth, self.block.strides
        spaced = block.plan.spaced != 0
        # An odd spacing keeps a group's rows out of each other's cache sets.
        groups = larger((whole + depth - 1) // depth, 1) | block.plan.spaced
        spacing, step = where(spaced, groups, 1), where(spaced, 1, depth)
        fewest, longer = whole // groups, whole % groups
        self._pace(block.plan.split, spacing)
        self.paces = {slot: strides[slot].prefetch_reduce * spacing for slot in block.dtypes}
        for entry in loop(0, block.batch):
            for number in loop(0, groups):
                first, share = number * step, fewest + (number < longer).to(I64)
                count = where(spaced, share, smaller(depth, whole - first))
                self._enter(entry, first, count, number == groups - 1)
                at, now, later = self.at, self.addresses, self.upcoming
                for lane, shared in block.vectors():
                    self.lane, self.at = lane, at + lane + shared
                    self.addresses = _pinned({s: now[s] + lane * strides[s].inner for s in now})
                    self.upcoming = _pinned(
                        {s: later[s] + lane * strides[s].prefetch_inner for s in now}
                    )
                    yield number

    def close(self, move: Callable[[Value, Value], None]) -> None:
        """The tail vector has kept an accumulator of its own, after those of the whole ones."""
        block = self.block
        with when((block.lanes > LANES) & (block.lanes % LANES != 0)):
            for entry in loop(0, block.batch):
                start = entry * block.plan.width
                move(start + (block.lanes & -LANES), start + block.lanes - LANES)

    def decided(self, found: Value) -> Value:
        one_slice = (self.block.inner == 1) & (self.block.plan.split > 1)
        return found.all() | (one_slice & found.any())

    def _whole_row(self, addresses: BySlot) -> BySlot:
        return self.block.elements(addresses)

    _tail_row = _whole_row

    def _unseen(self) -> Value:
        seen = self.block.lanes - self.tail * self.block.inner - self.lane
        return lane_numbers(I32) >= seen.to(I32)

    def _prefetch(self, number: Value) -> None:
        self.block.prefetch({s: at + number * self.paces[s] for s, at in self.upcoming.items()})


class Spaced(Contiguous):
    """A group's few rows lie far apart, each in its own run of memory. The loop over them is
    unrolled, which is faster: each load instruction then keeps to one run, at a steady stride."""

    most_rows = 10
    has_pairs = False

    def visit(self, body: Body, prefetch: bool) -> None:
        if not prefetch:
            super().visit(body, prefetch)
            return
        now, later = self.addresses, self.upcoming
        with contextlib.ExitStack() as tests:
            for number in map(constant, range(self.most_rows)):
                tests.enter_context(when(number < self.rows, likely=True))
                self.block.prefetch(later)
                body(self.block.row(self._whole_row(now), number))
                now = _pinned({s: at + self.steps[s] for s, at in now.items()})
                later = _pinned({s: at + self.paces[s] for s, at in later.items()})
        self._visit_tail(body)


class TransposedPairs(Contiguous):
    """Short slices, one to a lane, turned into rows in registers. They make a single group."""

    side = 2  # rows at a time
    has_pairs = False

    def groups(self) -> Iterator[Value]:
        block, zero = self.block, constant(0)
        self._pace(constant(1), constant(1))
        self.rest = zero
        for lane, shared in block.vectors():
            for entry in loop(0, block.batch):  # they take turns, as runs of memory
                self._enter(entry, zero, block.reduce, constant(1, BOOL))
                self.lane, self.at = lane, self.at + lane + shared
                self.addresses = block.addresses(entry, 0, lane)
                yield zero

    def _square(self, row: Value) -> list[Value]:
        dtype = self.block.dtypes[0]
        start, apart = self.addresses[0] + row * dtype.itemsize, self.block.strides[0].inner
        return [decode(x, dtype) for x in transposed(start, apart, bits_type(dtype), self.side)]

    def visit(self, body: Callable[[Row], None], prefetch: bool) -> None:
        size, side = self.block.dtypes[0].itemsize, self.side
        for row in loop(0, self.rows, side):
            for line in range(0, side * LANES * size, 64) if prefetch else ():
                upcoming = self.addresses[0] + self.block.strides[0].prefetch
                prefetch_line(upcoming + row * (LANES * size) + line)
            start = smaller(row, self.rows - side)  # the last square is moved back
            for i, x in enumerate(self._square(start)):
                with when((start + i >= row) | (i == side - 1), likely=True):
                    body(self.block.row({0: x}, start + i))

    def first(self) -> Value:
        return self._square(constant(0))[0]


class TransposedFours(TransposedPairs):
    """For elements of four bytes, which fill 16 in fours."""

    side = 4


class Streams(Loader):
    """Each quarter of a vector has its own stream of memory: a slice, or a quarter of one."""

    def groups(self) -> Iterator[Value]:
        self._pace(constant(STREAM_LANES), constant(1))
        self.apart = self._apart(self.whole * STREAM_LANES)
        for entry in loop(0, self.block.batch):
            for first in loop(0, larger(self.whole, 1), self.depth):
                count = smaller(self.depth, self.whole - first)
                self._enter(entry, first, count, first + count == self.whole)
                yield first

    def visit_pairs(self, one: Body, other: Body) -> None:
        """Two rows of a stream fill half of a vector with one load. So each of the two bodies gets
        both rows of two streams."""
        block = self.block
        for number in loop(0, self.rows - 1, 2):
            for slot, first in self.upcoming.items():
                at = pinned(first + number * block.strides[slot].prefetch_reduce)
                for stream in range(STREAMS):
                    prefetch_line(at + stream * block.strides[slot].prefetch_inner)
            for body, streams in ((one, (0, 1)), (other, (2, 3))):
                values = {slot: self._halves(slot, number, streams) for slot in block.dtypes}
                body(block.row(values, number))

    def _halves(self, slot: int, number: Value, streams: tuple[int, int]) -> Value:
        dtype, at = self.block.dtypes[slot], self.addresses[slot] + number * self.steps[slot]
        halves = [load(at + self.apart[slot] * i, bits_type(dtype), LANES // 2) for i in streams]
        return decode(concatenate(halves), dtype)

    def joined(self, one: Value, other: Value) -> Value:
        firsts = [lane for lane in range(2 * LANES) if not lane & STREAM_LANES]
        seconds = [lane + STREAM_LANES for lane in firsts]
        return shuffle(one, other, firsts) + shuffle(one, other, seconds)

    def decided(self, found: Value) -> Value:
        bits = found.bits()
        streams = (bits | bits >> 1 | bits >> 2 | bits >> 3) & 0x1111
        return where(self.block.plan.interleaved != 0, streams == 0x1111, streams != 0)

    def _apart(self, rows: Value) -> BySlot:
        """The bytes between streams, given the rows in each if they share a slice."""
        strides, slices = self.block.strides, self.block.plan.interleaved != 0
        return {
            s: where(slices, strides[s].inner, rows * strides[s].reduce) for s in self.block.dtypes
        }

    def _stride(self, slot: int) -> Value:
        return constant(self.block.dtypes[slot].itemsize)

    def _quarter(self, slot: int, address: Value) -> Value:
        return load(address, bits_type(self.block.dtypes[slot]), STREAM_LANES)

    def _read(self, addresses: BySlot, apart: BySlot) -> BySlot:
        values = {}
        for slot, at in addresses.items():
            quarters = [self._quarter(slot, at + apart[slot] * i) for i in range(STREAMS)]
            values[slot] = decode(concatenate(quarters), self.block.dtypes[slot])
        return values

    def _whole_row(self, addresses: BySlot) -> BySlot:
        return self._read(addresses, self.apart)

    def _tail_row(self, addresses: BySlot) -> BySlot:
        return self._read(addresses, self._apart(constant(STREAM_LANES)))

    def _unseen(self) -> Value:
        split = self.block.plan.split.to(I32)
        return (lane_numbers(I32) & (split - 1)) >= split - self.tail.to(I32)

    def _prefetch(self, number: Value) -> None:
        """The streams take turns."""
        strides, stream = self.block.strides, number & (STREAMS - 1)
        turn = {s: at + stream * strides[s].prefetch_inner for s, at in self.upcoming.items()}
        self.block.prefetch(turn, number)


class Gathered(Streams):
    """Like :class:`Streams`, but the elements of a stream lie apart."""

    has_pairs = False
    _reads_seconds = False

    def _stride(self, slot: int) -> Value:
        return self.block.strides[slot].reduce

    def visit(self, body: Body, prefetch: bool) -> None:
        """Every second element, such as the real parts of complex numbers, has a loop of its own
        in the main pass of a light reducer."""
        if not prefetch or self.specialization.arithmetic.compute_bound:
            super().visit(body, prefetch)
            return
        is_second = self.block.strides[0].reduce == 2 * self.block.dtypes[0].itemsize
        for reads_seconds, applies in ((True, is_second), (False, ~is_second)):
            self._reads_seconds = reads_seconds
            with when(applies):
                for number in loop(0, self.rows):
                    self._visit_row(body, number, prefetch)
        self._visit_tail(body)

    def _quarter(self, slot: int, address: Value) -> Value:
        bits, step = bits_type(self.block.dtypes[slot]), self.block.strides[slot].reduce
        if self._reads_seconds:  # the second load ends at the last element that is wanted
            first, second = (load(address + n * bits.itemsize, bits, 4) for n in (0, 3))
            return shuffle(first, second, (0, 2, 5, 7))
        quarter = constant(0, bits, STREAM_LANES)
        for lane in range(STREAM_LANES):
            quarter = quarter.replace(lane, load(address + step * lane, bits))
        return quarter

    def _prefetch(self, number: Value) -> None:
        """Fetching some of the lines and not others would put the hardware off its stride."""
