"""Where the operands of a block are: how a microkernel reads, writes and prefetches them."""

from __future__ import annotations

from collections.abc import Iterator

from ..records import (
    BATCH,
    CURSOR,
    INDEX,
    INNER,
    LABELS,
    LANES,
    MASK,
    OUTPUT,
    PLAN,
    REDUCE,
    WEIGHTS,
)
from ..reducer import Mode, Specialization
from ..rows import Row
from ..simd.control import Record, loop
from ..simd.formats import encode, read_elements, write_elements
from ..simd.maths import small_to_float
from ..simd.vector import (
    BOOL,
    F64,
    I32,
    I64,
    U8,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    shuffle,
    smaller,
    store,
    where,
    widths,
)
from ..simd.vector import prefetch as prefetch_line

BySlot = dict[int, Value]


class Block:
    """The operands of the ``batch x reduce x inner`` block that the cursor stands on."""

    def __init__(
        self,
        specialization: Specialization,
        plan: Value,
        cursor: Value,
        labels: DType | None = None,
        output: Value | int = OUTPUT,
    ) -> None:
        """``output`` is the slot in which this op's really is."""
        self.specialization, self.plan = specialization, Record(PLAN, plan)
        position = self.cursor = Record(CURSOR, cursor)
        self.batch, self.reduce, self.inner = (
            position.element("block", dimension) for dimension in (BATCH, REDUCE, INNER)
        )
        self.dtypes = dict(enumerate(specialization.inputs))  # of what is read, by slot
        if specialization.weighted:
            self.dtypes[WEIGHTS] = F64
        if specialization.masked:
            self.dtypes[MASK] = U8
        if labels is not None:
            self.dtypes[LABELS] = labels
        self.fetched = dict(self.dtypes)  # ahead of their use
        writes_while_reading = specialization.mode in (Mode.SCAN, Mode.MAP, Mode.WINDOW)
        if writes_while_reading and specialization.output is not None:
            self.fetched[OUTPUT] = specialization.output
        used = {**{slot: slot for slot in self.dtypes}, OUTPUT: output, INDEX: INDEX}
        self.strides = {slot: self.plan.element("slots", real) for slot, real in used.items()}
        self.places = {slot: position.element("places", real) for slot, real in used.items()}
        self.lanes = self.inner * self.plan.split
        self.used_lanes = (constant(1) << smaller(self.lanes, LANES)) - 1  # a bit for each

    def vectors(self, last_first: bool = False) -> Iterator[tuple[Value, Value]]:
        """Each vector's first lane, and how many lanes it shares with the one before.

        The tail is moved back to be a whole vector, so that nothing past the end is touched.
        """
        final = larger(self.lanes - LANES, 0)
        for lane in loop(0, self.lanes, LANES):
            if last_first:
                lane = where(lane == 0, (self.lanes - 1) & -LANES, lane - LANES)
            start = smaller(lane, final)
            yield start, lane - start

    def address(self, slot: int, entry: Value, row: Value | int, lane: Value | int) -> Value:
        s = self.strides[slot]
        return self.places[slot].data + entry * s.batch + row * s.reduce + lane * s.inner

    def place_of(self, slot: int, entry: Value) -> Value:
        """Where a slice starts, of an operand that is none of the op's own."""
        step = self.plan.element("slots", slot).batch
        return self.cursor.element("places", slot).data + entry * step

    def addresses(self, entry: Value, row: Value | int, lane: Value | int) -> BySlot:
        return {slot: self.address(slot, entry, row, lane) for slot in self.dtypes}

    def upcoming(self, entry: Value, row: Value | int, lane: Value | int) -> BySlot:
        """What to prefetch while at this place."""
        return {
            slot: self.places[slot].source
            + s.prefetch
            + entry * s.prefetch_batch
            + row * s.prefetch_group
            + lane * s.prefetch_inner
            for slot, s in self.strides.items()
            if slot in self.fetched
        }

    def prefetch(self, addresses: BySlot, rows: Value | int = 0) -> None:
        for slot, address in addresses.items():
            for line in range(0, LANES * self.fetched[slot].itemsize, 64):
                prefetch_line(address + rows * self.strides[slot].prefetch_reduce + line)

    def prefetch_in_order(self, addresses: BySlot, rows: Value) -> None:
        """The same, 16 rows at a time. Each of those may then fetch for a lane of its own."""
        moved = {
            s: at + (rows & -LANES) * self.strides[s].prefetch_group for s, at in addresses.items()
        }
        self.prefetch(moved, rows & (LANES - 1))

    def elements(self, addresses: BySlot) -> BySlot:
        return {
            slot: read_elements(at, self.dtypes[slot], widths[-1]) for slot, at in addresses.items()
        }

    def row(self, values: BySlot, number: Value, valid: Value | None = None) -> Row:
        valid = constant(1, BOOL, widths[-1]) if valid is None else valid
        if MASK in values:
            valid = valid & (values[MASK] != 0)
        if self.specialization.guarded:
            valid = valid & (lane_numbers(I32, widths[-1]) < smaller(self.lanes, LANES).to(I32))
        inputs = [values[slot] for slot in range(len(self.specialization.inputs))]
        return Row(inputs, values.get(WEIGHTS), valid, number)

    def read(self, entry: Value, row: Value | int, lane: Value) -> Row:
        return self.row(self.elements(self.addresses(entry, row, lane)), constant(0))

    def index(self, entry: Value, lane: Value) -> Value:
        first = self.places[INDEX].data + entry * self.strides[INDEX].batch
        return load(self.plan.lane_indices + lane * 8, I64, widths[-1]) + first

    def position(self, entry: Value, row: Value, lane: Value) -> Value:
        """The same for any row, as a reducer takes it."""
        return small_to_float(self.index(entry, lane) + row * self.strides[INDEX].reduce)

    def write(self, entry: Value, row: Value | int, lane: Value, value: Value) -> None:
        dtype = self.specialization.output
        assert dtype is not None
        write_elements(self.address(OUTPUT, entry, row, lane), value.splat(), dtype)

    def write_one(self, entry: Value, row: Value, value: Value) -> None:
        """Its first lane alone."""
        dtype = self.specialization.output
        assert dtype is not None
        bits = shuffle(encode(value.splat(), dtype), None, [0])
        store(self.address(OUTPUT, entry, row, 0), bits)
