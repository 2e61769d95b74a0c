"""Where a block's operands are, and the ways of reading its rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nd4numba.shape import LANES, QUARTER

from .flow import Variable, loop, read, when
from .fold import Block, Row, Variant
from .formats import bits_type, decode, read_elements, write_elements
from .maths import count_to_float, multiply_add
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

    def quarters(self, addresses: BySlot, apart: BySlot) -> BySlot:
        """Vectors whose quarters lie so many bytes apart."""
        values = {}
        for slot, at in addresses.items():
            dtype = self.read[slot]
            parts = [load(at + apart[slot] * i, bits_type(dtype), QUARTER) for i in range(4)]
            values[slot] = decode(concatenate(parts), dtype)
        return values

    def row(self, values: BySlot, number: Value, valid: Value | None = None) -> Row:
        valid = constant(1, BOOL, LANES) if valid is None else valid
        if MASK in values:
            valid = valid & (values[MASK] != 0)
        return Row(
            [values[i] for i in range(len(self.variant.inputs))], values.get(WEIGHTS), valid, number
        )

    def blank(self) -> Row:
        """A row in which nothing counts."""
        zeros = [constant(0, dtype, LANES) for dtype in self.variant.kind(self.variant, ()).dtypes]
        weight = constant(0, F64, LANES) if self.variant.weighted else None
        return Row(zeros, weight, constant(0, BOOL, LANES), constant(0))

    def index(self, item: Value, lane: Value) -> Value:
        first = self.places[INDEX].data + item * self.slots[INDEX].item
        return load(self.job.lane_indices + lane * 8, I64, LANES) + first

    def write(self, item: Value, row: Value | int, lane: Value, value: Value) -> None:
        assert self.variant.output is not None
        write_elements(self.address(OUTPUT, item, row, lane), value.spread(), self.variant.output)


class Group(NamedTuple):
    """The rows that a fold takes in at once, counted in vectors."""

    item: Value
    first: Value
    count: Value
    spacing: Value
    ragged: Value  # the block's rows that are left over, if this is its last group


class Rows(Block):
    """Whole rows, and then perhaps a ragged one, moved back to end where the data ends."""

    def __init__(
        self, view: View, group: Group, lane: Value, shared: Value, advance: Value
    ) -> None:
        """``advance`` is how many of the block's rows lie between one vector and the next."""
        super().__init__(view.variant)
        self.view, self.group, self.lane, self.shared = view, group, lane, shared
        self.start, self.step = group.first * advance, group.spacing * advance
        self.last = view.frame.rows - view.job.wrap
        self.addresses = view.addresses(group.item, self.start, lane)
        self.ahead = view.ahead(group.item, self.start, lane)

    @classmethod
    @abstractmethod
    def each(cls, view: View, depth: Value) -> Iterator[Rows]:
        """Cut the block into groups of at most ``depth`` rows of one vector."""

    @abstractmethod
    def decided(self, found: Value) -> Value:
        """Whether every slice with a part in these lanes has one that was ``found``."""

    @abstractmethod
    def _whole(self, addresses: BySlot) -> BySlot: ...

    @abstractmethod
    def _ragged(self, addresses: BySlot) -> BySlot: ...

    @abstractmethod
    def _unseen(self) -> Value:
        """The lanes of the ragged row that no whole row has covered."""

    @abstractmethod
    def _fetch(self, number: Value) -> None: ...

    def _last_row(self) -> BySlot:
        return self._ragged(self.view.addresses(self.group.item, self.last, self.lane))

    def visit(self, body: Callable[[Row], None], ahead: bool) -> None:
        view, group = self.view, self.group
        strides = {slot: view.slots[slot].row * self.step for slot in view.read}
        for number in loop(0, group.count):
            if ahead:
                self._fetch(number)
            addresses = {slot: at + number * strides[slot] for slot, at in self.addresses.items()}
            body(view.row(self._whole(addresses), number))
        with when(group.ragged > 0, likely=False):
            body(view.row(self._last_row(), group.count, self._unseen()))

    def first(self) -> Value:
        first = Variable(constant(0, self.dtype, LANES))
        with when(self.group.count > 0, likely=True):
            first.set(self._whole(self.addresses)[0])
        with when((self.group.count == 0) & (self.group.ragged > 0), likely=False):
            first.set(self._last_row()[0])
        return first.get()

    def anywhere(self, test: Value) -> Value:
        return (test.bits().to(I64) & self.view.used_lanes) != 0

    def extent(self) -> Value:
        extent = Variable(self.group.count.to(F64).spread())
        with when(self.group.ragged > 0, likely=False):
            extent.set(extent + where(self._unseen(), extent.like(1), 0))
        return extent.get()

    def index(self, number: Value) -> Value:
        view, strides = self.view, self.view.slots[INDEX]
        row = multiply_add(count_to_float(number), self.step.to(F64), self.start.to(F64))
        first = (view.places[INDEX].data + self.group.item * strides.item).to(F64)
        lanes = load(view.job.lane_indices + self.lane * 8, F64, LANES) + first
        return multiply_add(smaller(row, self.last.to(F64)), strides.row.to(F64), lanes)


class DenseRows(Rows):
    """Each vector lies together in memory."""

    @classmethod
    def each(cls, view: View, depth: Value) -> Iterator[Rows]:
        wrap, spaced = view.job.wrap, view.job.spaced != 0
        whole, ragged = view.frame.rows // wrap, view.frame.rows % wrap
        # An odd spacing keeps a group's rows out of each other's cache sets.
        groups = larger((whole + depth - 1) // depth, 1) | view.job.spaced
        spacing, step = where(spaced, groups, 1), where(spaced, 1, depth)
        fewest, longer = whole // groups, whole % groups
        for item in loop(0, view.frame.items):
            for number in loop(0, groups):
                first, extra = number * step, where(number == groups - 1, ragged, 0)
                count = fewest + (number < longer).to(I64)
                count = where(spaced, count, smaller(depth, whole - first))
                for lane, shared in view.columns():
                    yield cls(view, Group(item, first, count, spacing, extra), lane, shared, wrap)

    def decided(self, found: Value) -> Value:
        one_slice = (self.view.frame.lanes == 1) & (self.view.job.wrap > 1)
        return found.all() | (one_slice & found.any())

    def _whole(self, addresses: BySlot) -> BySlot:
        return self.view.elements(addresses)

    _ragged = _whole

    def _unseen(self) -> Value:
        seen = self.view.lanes - self.group.ragged * self.view.frame.lanes - self.lane
        return lane_numbers(I32) >= seen.to(I32)

    def _fetch(self, number: Value) -> None:
        self.view.fetch(self.ahead, number * self.group.spacing)


class QuarteredRows(Rows):
    """Each quarter of a vector has its own run of memory: a dealt slice, or a quarter of one."""

    @classmethod
    def each(cls, view: View, depth: Value) -> Iterator[Rows]:
        whole, ragged = view.frame.rows // view.job.wrap, view.frame.rows % view.job.wrap
        for item in loop(0, view.frame.items):
            for first in loop(0, larger(whole, 1), depth):
                count = smaller(depth, whole - first)
                group = Group(
                    item, first, count, constant(1), where(first + count == whole, ragged, 0)
                )
                yield cls(view, group, constant(0), constant(0), constant(QUARTER))

    def decided(self, found: Value) -> Value:
        bits = found.bits()
        quarters = (bits | bits >> 1 | bits >> 2 | bits >> 3) & 0x1111
        return where(self.view.job.dealt != 0, quarters == 0x1111, quarters != 0)

    def _read(self, addresses: BySlot, run: Value) -> BySlot:
        slots, dealt = self.view.slots, self.view.job.dealt != 0
        apart = {slot: where(dealt, slots[slot].lane, run * slots[slot].row) for slot in addresses}
        return self.view.quarters(addresses, apart)

    def _whole(self, addresses: BySlot) -> BySlot:
        return self._read(addresses, (self.view.frame.rows & -LANES) >> 2)

    def _ragged(self, addresses: BySlot) -> BySlot:
        return self._read(addresses, constant(QUARTER))

    def _unseen(self) -> Value:
        wrap = self.view.job.wrap.to(I32)
        return (lane_numbers(I32) & (wrap - 1)) >= wrap - self.group.ragged.to(I32)

    def _fetch(self, number: Value) -> None:
        """The runs take turns."""
        slots = self.view.slots
        turn = {slot: at + (number & 3) * slots[slot].ahead_lane for slot, at in self.ahead.items()}
        self.view.fetch(turn, number)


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
