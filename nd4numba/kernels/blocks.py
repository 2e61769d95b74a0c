"""Where a block's operands are, and the ways of reading its rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator

from nd4numba.shape import LANES, QUARTER

from .flow import Variable, loop, read, when
from .fold import Block, Row, Variant
from .formats import bits_type, decode, read_elements, write_elements
from .maths import count_to_float, multiply_add
from .movers import transposed
from .tables import INDEX, MASK, OUTPUT, WEIGHTS, Frame, Header, Place, Slot
from .vector import (
    BOOL,
    F64,
    I32,
    I64,
    U8,
    Value,
    concatenate,
    constant,
    lane_numbers,
    larger,
    load,
    prefetch,
    smaller,
    where,
)

BySlot = dict[int, Value]


class View:
    """The operands of the current block."""

    def __init__(self, variant: Variant, job: Value, frame: Value) -> None:
        self.variant = variant
        self.job, self.frame = read(Header, job), read(Frame, frame)
        self.read = dict(enumerate(variant.inputs))
        if variant.weighted:
            self.read[WEIGHTS] = F64
        if variant.masked:
            self.read[MASK] = U8
        used = [*self.read, OUTPUT, INDEX]
        self.slots = {slot: read(Slot, self.job.slots, slot) for slot in used}
        self.places = {slot: read(Place, frame + 8 * len(Frame._fields), slot) for slot in used}
        self.lanes = self.frame.lanes * self.job.wrap
        self.used_lanes = (constant(1) << smaller(self.lanes, LANES)) - 1  # a bit for each

    def columns(self, last_first: bool = False) -> Iterator[tuple[Value, Value]]:
        """Each vector's first lane, and how many lanes it shares with the one before.

        A ragged last vector is moved back, so that nothing past the end is touched.
        """
        final = larger(self.lanes - LANES, 0)
        for lane in loop(0, self.lanes, LANES):
            if last_first:
                lane = where(lane == 0, (self.lanes - 1) & -LANES, lane - LANES)
            start = smaller(lane, final)
            yield start, lane - start

    def address(self, slot: int, item: Value, row: Value | int, lane: Value | int) -> Value:
        strides = self.slots[slot]
        return (
            self.places[slot].data + item * strides.item + row * strides.row + lane * strides.lane
        )

    def addresses(self, item: Value, row: Value | int, lane: Value | int) -> BySlot:
        return {slot: self.address(slot, item, row, lane) for slot in self.read}

    def ahead(self, item: Value, row: Value | int, lane: Value | int) -> BySlot:
        return {
            slot: self.places[slot].source
            + s.ahead
            + item * s.ahead_item
            + row * s.ahead_group
            + lane * s.ahead_lane
            for slot, s in self.slots.items()
            if slot in self.read
        }

    def fetch(self, addresses: BySlot, rows: Value | int = 0) -> None:
        for slot, address in addresses.items():
            for line in range(0, LANES * self.read[slot].itemsize, 64):
                prefetch(address + rows * self.slots[slot].ahead_row + line)

    def elements(self, addresses: BySlot) -> BySlot:
        return {slot: read_elements(at, self.read[slot], LANES) for slot, at in addresses.items()}

    def row(self, values: BySlot, number: Value, valid: Value | None = None) -> Row:
        valid = constant(1, BOOL, LANES) if valid is None else valid
        if MASK in values:
            valid = valid & (values[MASK] != 0)
        return Row(
            [values[i] for i in range(len(self.variant.inputs))], values.get(WEIGHTS), valid, number
        )

    def index(self, item: Value, lane: Value) -> Value:
        first = self.places[INDEX].data + item * self.slots[INDEX].item
        return load(self.job.lane_indices + lane * 8, I64, LANES) + first

    def write(self, item: Value, row: Value | int, lane: Value, value: Value) -> None:
        assert self.variant.output is not None
        write_elements(self.address(OUTPUT, item, row, lane), value.spread(), self.variant.output)


class Rows(Block):
    """A cursor over a block. At each stop it is a group of rows of one vector: some whole rows,
    and then perhaps a ragged one, moved back to end where the data ends.

    Nothing hoists code out of loops later, so each value is made as far out as it can be.
    """

    lane: Value  # where the vector is read
    at: Value  # where its state is
    addresses: BySlot
    ahead: BySlot

    def __init__(self, view: View, depth: Value) -> None:
        super().__init__(view.variant)
        self.view, self.depth = view, depth
        self.whole, self.rest = view.frame.rows // view.job.wrap, view.frame.rows % view.job.wrap
        self.last = view.frame.rows - view.job.wrap

    def close(self, move: Callable[[Value, Value], None]) -> None:
        """After a task's last block, ``move(source, target)`` any vector of states into place."""

    def _pace(self, advance: Value, spacing: Value) -> None:
        """Vectors start ``advance`` rows apart, and a group takes every ``spacing``-th."""
        self.advance, self.step = advance, advance * spacing
        self.strides = {slot: self.view.slots[slot].row * self.step for slot in self.view.read}

    def _enter(self, item: Value, first: Value, count: Value, final: Value) -> None:
        self.item, self.start, self.rows = item, first * self.advance, count
        self.ragged = where(final, self.rest, 0)
        self.lane, self.at = constant(0), item * self.view.job.width
        self.addresses = self.view.addresses(item, self.start, 0)
        self.ahead = self.view.ahead(item, self.start, 0)

    @abstractmethod
    def stops(self) -> Iterator[Value]:
        """Go to each group of at most ``depth`` rows, and give its number among its lanes' own."""

    @abstractmethod
    def decided(self, found: Value) -> Value:
        """Whether every slice with a part in these lanes has one that was ``found``."""

    @abstractmethod
    def _whole_row(self, addresses: BySlot) -> BySlot: ...

    @abstractmethod
    def _ragged_row(self, addresses: BySlot) -> BySlot: ...

    @abstractmethod
    def _unseen(self) -> Value:
        """The lanes of the ragged row that no whole row has covered."""

    @abstractmethod
    def _fetch(self, number: Value) -> None: ...

    def _last_row(self) -> BySlot:
        return self._ragged_row(self.view.addresses(self.item, self.last, self.lane))

    def visit(self, body: Callable[[Row], None], ahead: bool) -> None:
        for number in loop(0, self.rows):
            if ahead:
                self._fetch(number)
            addresses = {s: at + number * self.strides[s] for s, at in self.addresses.items()}
            body(self.view.row(self._whole_row(addresses), number))
        with when(self.ragged > 0, likely=False):
            body(self.view.row(self._last_row(), self.rows, self._unseen()))

    def first(self) -> Value:
        first = Variable(constant(0, self.dtype, LANES))
        with when(self.rows > 0, likely=True):
            first.set(self._whole_row(self.addresses)[0])
        with when((self.rows == 0) & (self.ragged > 0), likely=False):
            first.set(where(self._unseen(), self._last_row()[0], 0))  # the rest may be noise
        return first.get()

    def anywhere(self, test: Value) -> Value:
        return (test.bits() & self.view.used_lanes) != 0

    def extent(self) -> Value:
        extent = Variable(self.rows.to(F64).spread())
        with when(self.ragged > 0, likely=False):
            extent.set(extent + where(self._unseen(), extent.like(1), 0))
        return extent.get()

    def index(self, number: Value) -> Value:
        view, strides = self.view, self.view.slots[INDEX]
        row = multiply_add(count_to_float(number), self.step.to(F64), self.start.to(F64))
        first = (view.places[INDEX].data + self.item * strides.item).to(F64)
        lanes = load(view.job.lane_indices + self.lane * 8, F64, LANES) + first
        return multiply_add(smaller(row, self.last.to(F64)), strides.row.to(F64), lanes)


class DenseRows(Rows):
    """Each vector lies together in memory."""

    def stops(self) -> Iterator[Value]:
        view, whole, depth = self.view, self.whole, self.depth
        spaced = view.job.spaced != 0
        # An odd spacing keeps a group's rows out of each other's cache sets.
        groups = larger((whole + depth - 1) // depth, 1) | view.job.spaced
        spacing, step = where(spaced, groups, 1), where(spaced, 1, depth)
        fewest, longer = whole // groups, whole % groups
        self._pace(view.job.wrap, spacing)
        self.paces = {slot: view.slots[slot].ahead_row * spacing for slot in view.read}
        for item in loop(0, view.frame.items):
            for number in loop(0, groups):
                first, dealt = number * step, fewest + (number < longer).to(I64)
                count = where(spaced, dealt, smaller(depth, whole - first))
                self._enter(item, first, count, number == groups - 1)
                at, addresses, ahead = self.at, self.addresses, self.ahead
                for lane, shared in view.columns():
                    self.lane, self.at = lane, at + lane + shared
                    self.addresses = {s: addresses[s] + lane * view.slots[s].lane for s in ahead}
                    self.ahead = {s: ahead[s] + lane * view.slots[s].ahead_lane for s in ahead}
                    yield number

    def close(self, move: Callable[[Value, Value], None]) -> None:
        """A ragged last vector has kept a state of its own, after those of the whole ones."""
        view = self.view
        with when((view.lanes > LANES) & (view.lanes % LANES != 0)):
            for item in loop(0, view.frame.items):
                start = item * view.job.width
                move(start + (view.lanes & -LANES), start + view.lanes - LANES)

    def decided(self, found: Value) -> Value:
        one_slice = (self.view.frame.lanes == 1) & (self.view.job.wrap > 1)
        return found.all() | (one_slice & found.any())

    def _whole_row(self, addresses: BySlot) -> BySlot:
        return self.view.elements(addresses)

    _ragged_row = _whole_row

    def _unseen(self) -> Value:
        seen = self.view.lanes - self.ragged * self.view.frame.lanes - self.lane
        return lane_numbers(I32) >= seen.to(I32)

    def _fetch(self, number: Value) -> None:
        self.view.fetch({slot: at + number * self.paces[slot] for slot, at in self.ahead.items()})


class TransposedRows(DenseRows):
    """Short slices, one to a lane, turned into rows in registers. They make a single group."""

    side = 2  # rows at a time

    def stops(self) -> Iterator[Value]:
        view, zero = self.view, constant(0)
        self._pace(constant(1), constant(1))
        self.rest = zero
        for lane, shared in view.columns():
            for item in loop(0, view.frame.items):  # they take turns, as runs of memory
                self._enter(item, zero, view.frame.rows, constant(1, BOOL))
                self.lane, self.at = lane, self.at + lane + shared
                self.addresses = view.addresses(item, 0, lane)
                yield zero

    def _square(self, row: Value) -> list[Value]:
        dtype = self.view.read[0]
        start = self.addresses[0] + row * dtype.itemsize
        return [
            decode(bits, dtype)
            for bits in transposed(start, self.view.slots[0].lane, bits_type(dtype), self.side)
        ]

    def visit(self, body: Callable[[Row], None], ahead: bool) -> None:
        size, side = self.view.read[0].itemsize, self.side
        for row in loop(0, self.rows, side):
            for line in range(0, side * LANES * size, 64) if ahead else ():
                prefetch(self.addresses[0] + self.view.slots[0].ahead + row * (LANES * size) + line)
            start = smaller(row, self.rows - side)  # the last square is moved back
            for i, x in enumerate(self._square(start)):
                with when((start + i >= row) | (i == side - 1), likely=True):
                    body(self.view.row({0: x}, start + i))

    def first(self) -> Value:
        return self._square(constant(0))[0]


class TransposedFours(TransposedRows):
    """For elements of four bytes, which fill 16 in fours."""

    side = 4


class QuarteredRows(Rows):
    """Each quarter of a vector has its own run of memory: a dealt slice, or a quarter of one."""

    def stops(self) -> Iterator[Value]:
        self._pace(constant(QUARTER), constant(1))
        self.runs = self._apart(self.whole * QUARTER)
        for item in loop(0, self.view.frame.items):
            for first in loop(0, larger(self.whole, 1), self.depth):
                count = smaller(self.depth, self.whole - first)
                self._enter(item, first, count, first + count == self.whole)
                yield first

    def decided(self, found: Value) -> Value:
        bits = found.bits()
        quarters = (bits | bits >> 1 | bits >> 2 | bits >> 3) & 0x1111
        return where(self.view.job.dealt != 0, quarters == 0x1111, quarters != 0)

    def _apart(self, run: Value) -> BySlot:
        """The bytes between quarters, given the rows in each if they share a slice."""
        slots, dealt = self.view.slots, self.view.job.dealt != 0
        return {s: where(dealt, slots[s].lane, run * slots[s].row) for s in self.view.read}

    def _quarter(self, slot: int, address: Value) -> Value:
        return load(address, bits_type(self.view.read[slot]), QUARTER)

    def _read(self, addresses: BySlot, apart: BySlot) -> BySlot:
        values = {}
        for slot, at in addresses.items():
            quarters = [self._quarter(slot, at + apart[slot] * i) for i in range(4)]
            values[slot] = decode(concatenate(quarters), self.view.read[slot])
        return values

    def _whole_row(self, addresses: BySlot) -> BySlot:
        return self._read(addresses, self.runs)

    def _ragged_row(self, addresses: BySlot) -> BySlot:
        return self._read(addresses, self._apart(constant(QUARTER)))

    def _unseen(self) -> Value:
        wrap = self.view.job.wrap.to(I32)
        return (lane_numbers(I32) & (wrap - 1)) >= wrap - self.ragged.to(I32)

    def _fetch(self, number: Value) -> None:
        """The runs take turns."""
        slots = self.view.slots
        turn = {slot: at + (number & 3) * slots[slot].ahead_lane for slot, at in self.ahead.items()}
        self.view.fetch(turn, number)


class GatheredRows(QuarteredRows):
    """Like :class:`QuarteredRows`, but the elements of a run lie apart."""

    def _quarter(self, slot: int, address: Value) -> Value:
        bits, step = bits_type(self.view.read[slot]), self.view.slots[slot].row
        quarter = constant(0, bits, QUARTER)
        for lane in range(QUARTER):
            quarter = quarter.replace(lane, load(address + step * lane, bits))
        return quarter

    def _fetch(self, number: Value) -> None:
        """Fetching some of the lines and not others would put the hardware off its stride."""


class OneRow(Block):
    def __init__(self, variant: Variant, row: Row) -> None:
        super().__init__(variant)
        self.row = row

    def visit(self, body: Callable[[Row], None], ahead: bool) -> None:
        body(self.row)

    def first(self) -> Value:
        return self.row.x

    def extent(self) -> Value:
        return self.row.valid.to(F64)

    def index(self, number: Value) -> Value:
        return number.to(F64)
