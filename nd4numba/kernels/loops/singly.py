"""The microkernels that take elements with scattered labels one by one, or nearly.

A scan must, and a light reducer is quicker so than in the buffers of ``scatter.py``. It keeps a
*record* for each group, of its ``LightForm``, in one cache line. Vectors first work out each
element's record, so that the scalar loop has no branch that the data could upset.

If the groups are few, each has a record in every one of four *banks*. Neighbouring elements go to
different banks, so that four can be taken in at once, whatever their labels.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping

from llvmlite import ir

from ..records import FIRST_BLOCK, INDEX, LANES, LAST_BLOCK, MASK, WEIGHTS
from ..reducer import LightForm, Mode, Reducer
from ..rows import OneRow, Row, blank_row
from ..simd.control import Fields, Variable, function, loop, narrowed, repeat, stack, when
from ..simd.formats import read_elements
from ..simd.maths import lowest_bit
from ..simd.vector import (
    BOOL,
    F64,
    I32,
    I64,
    DType,
    Value,
    constant,
    lane_numbers,
    load,
    prefetch,
    smaller,
    store,
    where,
    widths,
)
from .block import Block
from .group_records import RECORD_BYTES, GroupRecords, fit_words
from .microkernels import (
    SCAN_PARAMS,
    Accumulators,
    Kernel,
    Scanner,
    arithmetic_of,
    code_for,
    init_row,
    with_loop_params,
)
from .scatter import keeps_masked, label_at, later_label, read_ahead

BANKS = 4
_MOST_FIELDS = 4  # of a record
_RUN = 4 * LANES  # elements whose records are found at a time


def address(made: Kernel, labels: DType) -> int:
    write = write_scan if made.specialization.mode is Mode.SCAN else write_light
    writer = functools.partial(write, made, labels)
    return code_for(made.specialization, f" by {labels} labels", writer).addresses["process"]


def is_light(made: Kernel) -> bool:
    """Whether to take in one element takes less time than to pack it."""
    specialization = made.specialization
    is_plain = not (specialization.weighted or specialization.arithmetic.compute_bound)
    if not is_plain or any(dtype.kind == "c" for dtype in specialization.inputs):
        return False
    form = specialization.arithmetic(specialization, ()).light_form()  # type: ignore[attr-defined]
    has_own_record = form.most is not None and not specialization.counted
    return has_own_record or (len(made.fields) <= _MOST_FIELDS and "shift" not in made.fields)


def has_records(made: Kernel) -> bool:
    """Skipped elements go to spare records, and a user's arithmetic must not be given those."""
    return not made.specialization.guarded


def record_bytes(made: Kernel) -> int:
    """A power of two, so that no record lies across two cache lines."""
    return min(1 << (made.accumulator_size - 1).bit_length(), RECORD_BYTES)


def can_bank(made: Kernel) -> bool:
    """Banks lose the order of the elements, and a single field is no quicker in them."""
    arithmetic = made.specialization.arithmetic
    if not (has_records(made) and arithmetic.commutes) or arithmetic.indexed:
        return False
    dtypes = list(made.fields.values())[:_MOST_FIELDS]  # a record leaves out any others
    return len(dtypes) > 1 and fit_words(dtypes, record_bytes(made))


def _row(block: Block, starts: Mapping[int, Value], at: Value, lanes: int = 1) -> Row:
    """Of so many elements. A single one is put in every lane."""
    specialization = block.specialization
    values = {
        slot: read_elements(starts[slot] + at * dtype.itemsize, dtype, lanes).splat()
        for slot, dtype in block.dtypes.items()
        if slot != MASK or keeps_masked(specialization)
    }
    inputs = [values[slot] for slot in range(len(specialization.inputs))]
    valid = values[MASK] != 0 if MASK in values else constant(True, BOOL).splat()
    return Row(inputs, values.get(WEIGHTS), valid, constant(0))


def _index(block: Block, entry: Value, at: Value) -> Value:
    return block.address(INDEX, entry, at, 0).to(F64).splat()


class _Light:
    """The plan's ``depth`` is 0 if the groups are too small to be worth records."""

    def __init__(self, made: Kernel, block: Block, start: Value, params: Value) -> None:
        self.block, capacity = block, block.plan.capacity
        self.gapped = made.specialization._replace(masked=True)
        self.reducer: Reducer = arithmetic_of(self.gapped, params)
        self.form: LightForm = self.reducer.light_form()
        self.sees_gaps = self.reducer.sees_gaps
        self.seen = self.gapped if self.sees_gaps else self.gapped._replace(skipna=False)
        self.accumulators = Accumulators(start, capacity, made.fields)
        with narrowed(1):
            self.blank = self.form.blank()
        end = start + capacity * made.accumulator_size
        self.records = GroupRecords(end, record_bytes(made), self.blank)
        self.has_records = (block.plan.depth > 0) & has_records(made)
        self.can_bank = can_bank(made)
        self.banks = block.plan.banks if self.can_bank else constant(1)
        # For each element of a run: its record; and its accumulator if it goes there, or else -1.
        self.places, self.odd_places = stack(4 * _RUN), stack(4 * _RUN)
        # Copies of the records that have filled up in this run, and the places that they had.
        self.full = GroupRecords(stack((_RUN + 1) * RECORD_BYTES), RECORD_BYTES, self.blank)
        self.full_places = stack(8 * _RUN)

    def identity(self) -> Fields:
        return init_row(self.reducer, blank_row(self.gapped, valid=False))

    def begin(self) -> None:
        identity, capacity = self.identity(), self.block.plan.capacity
        for lane in loop(0, capacity, LANES):
            self.accumulators.store(lane, identity)
        for number in loop(0, where(self.has_records, capacity * self.banks - 1, 0)):
            self.records.store(number, self.blank)

    def end(self) -> None:
        capacity = self.block.plan.capacity
        for lane in loop(0, where(self.has_records, capacity - 2 * LANES, 0), LANES):
            for bank in loop(0, self.banks):
                self._add_record(lane, self.records.load(bank * capacity + lane))

    def _add_record(self, place: Value, record: Fields) -> None:
        self._add(place, self.form.accumulator(record, self.identity()))

    def _add(self, place: Value, new: Fields) -> None:
        self.accumulators.store(place, self.reducer.combine(self.accumulators.load(place), new))

    def _find_places(self, starts: dict[int, Value], first: Value, at: Value, to: Value) -> Value:
        """For a vector of elements. Returns whether any goes straight to its accumulator."""
        block, lanes = self.block, widths[-1]
        row, labels = _row(block, starts, at, lanes), label_at(block, starts, at, lanes)
        is_wanted, places = labels >= 0, labels.to(I32) + first.to(I32)
        if not self.sees_gaps:
            is_wanted = is_wanted & OneRow(self.gapped, row).unskipped(row)
        is_odd = (~self.has_records).splat()
        if (is_extreme := self.form.is_odd(row)) is not None:
            is_odd = is_odd | is_extreme
        # The others go to spare records, one for each lane.
        nowhere = lane_numbers(I32, lanes) + (block.plan.capacity - 2 * LANES).to(I32)
        store(self.places + 4 * to, where(is_wanted & ~is_odd, places, nowhere))
        store(self.odd_places + 4 * to, where(is_wanted & is_odd, places, -1))
        return (is_wanted & is_odd).any()

    def take(self, entry: Value) -> None:
        block = self.block
        starts, first = block.addresses(entry, 0, 0), entry * block.plan.width
        for begin in loop(0, block.reduce, _RUN):
            count, has_odd = smaller(block.reduce - begin, _RUN), Variable(constant(0, BOOL))
            for lanes, low, high in ((LANES, 0, count & -LANES), (1, count & -LANES, count)):
                with narrowed(lanes):
                    for number in loop(low, high, lanes):
                        for line in range(0, lanes, 8):
                            read_ahead(block, starts, begin + number + line)
                        found = self._find_places(starts, first, begin + number, number)
                        has_odd.set(has_odd | found)
            with narrowed(1):
                in_fours = where(self.banks > 1, count & -BANKS, 0)
                if self.can_bank:
                    self._record_in_fours(starts, begin, in_fours)
                for is_spaced in (False, True):
                    with when(self.has_records & (block.plan.spaced == int(is_spaced))):
                        self._record_singly(starts, entry, begin, in_fours, count, is_spaced)
                for number in loop(0, where(has_odd, count, 0)):
                    _prefetch_group(block, starts, begin + number, self.accumulators, first)
                    place = load(self.odd_places + 4 * number, I32).to(I64)
                    with when(place >= 0, likely=True):
                        new = self.reducer.init(self._element(starts, entry, begin + number))
                        self._add(place, new.map(Value.splat))

    def _place(self, number: Value) -> Value:
        """Of the record of the run's element, in the first bank."""
        return load(self.places + 4 * number, I32).to(I64)

    def _element(self, starts: dict[int, Value], entry: Value, at: Value) -> OneRow:
        return OneRow(self.seen, _row(self.block, starts, at), _index(self.block, entry, at))

    def _record_in_fours(self, starts: dict[int, Value], begin: Value, count: Value) -> None:
        capacity = self.block.plan.capacity
        for number in loop(0, count, BANKS):
            with narrowed(BANKS):
                numbers = [bank * capacity + self._place(number + bank) for bank in range(BANKS)]
                elements = OneRow(self.seen, _row(self.block, starts, begin + number, BANKS))
                records = self.form.with_one(self.records.load_four(numbers), elements)
                self.records.store_four(numbers, records)
            if self.form.most:
                with when((is_full := records.count >= self.form.most).any(), likely=False):
                    self._empty_banks(number, is_full)

    def _empty_banks(self, first: Value, is_full: Value) -> None:
        """Of the records of four elements, move those that are full to their accumulators."""
        left = Variable(is_full.bits())
        with repeat(lambda: left != 0):
            bank = lowest_bit(left.get())
            place = self._place(first + bank)
            number = bank * self.block.plan.capacity + place
            self._add_record(place, self.records.load(number))
            self.records.store(number, self.blank)
            left.set(left & (left - 1))

    def _record_singly(
        self, starts: dict[int, Value], entry: Value, begin: Value, low: Value, high: Value,
        is_spaced: bool,
    ) -> None:  # fmt: skip
        """If the groups are beyond the cache, a record that fills up waits for the end of the run,
        while its accumulator is fetched."""
        block, records, waiting = self.block, self.records, Variable(0)
        first = entry * block.plan.width
        for number in loop(low, high):
            if is_spaced:
                prefetch(records.address(first + later_label(block, starts, begin + number, 3)))
            place = self._place(number)
            element = self._element(starts, entry, begin + number)
            record = self.form.with_one(records.load(place), element)
            records.store(place, record)
            if not self.form.most:
                continue
            with when(record.count[0] >= self.form.most, likely=False):
                if is_spaced:
                    self.accumulators.prefetch(place)
                    self.full.store(waiting.get(), record)
                    store(self.full_places + 8 * waiting, place)
                    waiting.set(waiting + 1)
                else:
                    self._add_record(place, record)
                records.store(place, self.blank)
        if is_spaced and self.form.most:
            for number in loop(0, waiting.get()):
                self._add_record(load(self.full_places + 8 * number, I64), self.full.load(number))


def _prefetch_group(
    block: Block, starts: dict[int, Value], at: Value, accumulators: Accumulators, first: Value
) -> None:
    with when(block.plan.spaced != 0):
        accumulators.prefetch(first + later_label(block, starts, at, 2))


def write_light(made: Kernel, labels: DType, module: ir.Module) -> None:
    with function(module, "process", 6) as (plan, cursor, start, params, flags, _):
        block = Block(made.specialization, plan, cursor, labels)
        light = _Light(made, block, start, params)
        with when(flags & FIRST_BLOCK != 0):
            light.begin()
        for entry in loop(0, block.batch):
            light.take(entry)
        with when(flags & LAST_BLOCK != 0):
            light.end()


def write_scan(made: Kernel, labels: DType, module: ir.Module) -> None:
    """Each group's running result, left where its elements lie."""
    specialization = made.specialization
    with function(module, "process", 6) as (plan, cursor, start, params, flags, _):
        block = Block(specialization, plan, cursor, labels)
        scanner = Scanner(*with_loop_params(specialization, params, SCAN_PARAMS))
        every, identity = Accumulators(start, block.plan.capacity, made.fields), scanner.identity()
        for lane in loop(0, where(flags & FIRST_BLOCK != 0, block.plan.capacity, 0), LANES):
            every.store(lane, identity)
        # A complex vector has two lanes at least.
        with narrowed(2 if any(dtype.kind == "c" for dtype in specialization.inputs) else 1):
            for entry in loop(0, block.batch):
                _scan_slice(scanner, block, every.starting_at(entry * block.plan.width), entry)


def _scan_slice(scanner: Scanner, block: Block, groups: Accumulators, entry: Value) -> None:
    starts = block.addresses(entry, 0, 0)
    for at in loop(0, block.reduce):
        _prefetch_group(block, starts, at, groups, constant(0))
        read_ahead(block, starts, at)
        row, group = _row(block, starts, at), label_at(block, starts, at)
        with when(group >= 0, likely=True):
            with narrowed(1):
                before = groups.load(group)
            after, shown = scanner.step(before.map(Value.splat), row, _index(block, entry, at))
            for name in [n for n in groups.fields if n not in scanner.reducer.right_fields]:
                store(groups.address(name, group), after[name][0])
            block.write_one(entry, at, shown)
        with when(group < 0, likely=False):
            own = scanner.reducer.outside(row)
            block.write_one(entry, at, scanner.filler.fill() if own is None else own)
