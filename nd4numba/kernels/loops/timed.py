"""The microkernel for windows by time. Each slice of a block is a row, which holds a segment.

Some rows are made *boundaries*, so that every window has one inside it or at its edge. A window is
then the end of the round before that boundary and the start of the round after it, and both are
running results. Nothing is subtracted, and the time does not depend on the window's length.

The lanes are neighbours in time, so a running result takes a step for each halving of a vector.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from llvmlite import ir

from ..records import INDEX, LANES, TIMES
from ..reducer import Specialization
from ..rows import OneRow, blank_row
from ..simd.control import Fields, Variable, Variables, chosen, function, invoke, loop, repeat, when
from ..simd.vector import (
    F64,
    I32,
    I64,
    Value,
    constant,
    gather,
    lane_numbers,
    larger,
    load,
    shuffle,
    smaller,
    store,
    where,
)
from .block import Block
from .bounds import ROOM
from .counting import Counted, Filler
from .microkernels import Accumulators, Kernel, code_for, with_loop_params

# They follow the reducer's own. The first five are for ``bounds``, whose address is the first.
PARAMS = (
    *("bounds", "back", "ahead", "centred", "rows"),
    *("first", "count", "first_index", "room", "output_slot", *Filler.PARAMS),
)
PIECE = 1024  # results, that are taken at a time unless their round is longer


def timed_kernel(specialization: Specialization) -> Kernel:
    write = functools.partial(write_timed, specialization)
    addresses, fields = code_for(specialization, " by time", write)
    return Kernel(specialization, addresses, {n: np.dtype(d) for n, d in fields.items()}, None, 1)


def capacity_for(room: Any) -> Any:
    """Of the accumulators: an identity, and ``room`` for each of the two running results."""
    return 2 * room + LANES


def index_bytes(rows: Any) -> Any:
    """Before them lie four int32 for each row."""
    return 16 * (rows + 2 * ROOM & -LANES)


class _Rounds:
    """For each result, the ``starts`` and ``ends`` of its window and its boundary, in ``middles``;
    and for each row whether it is a boundary."""

    def __init__(self, address: Value, rows: Value) -> None:
        each = index_bytes(rows) // 4
        self.starts, self.ends, self.middles, self.flags = (address + each * n for n in range(4))

    def at(self, array: Value, number: Value) -> Value:
        return load(array + 4 * number, I32).to(I64)

    def find(self, times: Value, options: Fields) -> None:
        limits = options.back, options.ahead, options.centred
        rows = options.rows, options.first, options.count
        invoke(options.bounds, times, *rows, *limits, self.starts, self.ends)
        for row in loop(0, options.rows + ROOM, LANES):
            store(self.flags + 4 * row, constant(0, I32, LANES))
        middle = Variable(-1)
        for number in loop(0, options.count):
            is_past = self.at(self.starts, number) > middle
            middle.set(where(is_past, self.at(self.ends, number), middle))
            store(self.middles + 4 * number, middle.to(I32))
        for number in loop(0, options.count):
            store(self.flags + 4 * self.at(self.middles, number), constant(-1, I32))

    def end_of_round(self, number: Value, count: Value) -> Value:
        """The first result after this one that has another boundary."""
        middle, low, high = self.at(self.middles, number), Variable(number + 1), Variable(count)
        with repeat(lambda: low < high):
            half = (low + high) >> 1
            is_same = self.at(self.middles, half) == middle
            low.set(where(is_same, half + 1, low))
            high.set(where(is_same, high, half))
        return low.get()


def _run(
    reducer: Counted, identity: Fields, own: Fields, cuts: Value, carry: Fields, backwards: bool
) -> tuple[Fields, Fields]:
    """The packed running results in one vector, which start afresh in each lane that has a cut; and
    what to carry to the next vector."""
    is_turned = backwards and not reducer.commutes  # or else the long side goes first

    def joined(before: Fields, own: Fields) -> Fields:
        return reducer.combine(*((own, before) if is_turned else (before, own)))

    nothing, own = reducer.packed(identity, True), reducer.packed(own, True)
    for bit in range(LANES.bit_length() - 1):
        sources = (lane + (1 << bit) * (1 if backwards else -1) for lane in range(LANES))
        picks = [lane if 0 <= lane < LANES else LANES for lane in sources]
        before = own.map(lambda x, none, picks=picks: shuffle(x, none, picks), nothing)
        sides = (
            reducer.unpacked(one, identity) for one in (chosen(cuts < 0, nothing, before), own)
        )
        own, cuts = reducer.packed(joined(*sides), True), cuts | shuffle(cuts, cuts.like(0), picks)
    own = joined(chosen(cuts < 0, identity, carry), reducer.unpacked(own, identity))
    carried = own.map(lambda x: shuffle(x, None, [0 if backwards else LANES - 1] * LANES))
    return reducer.packed(own), carried


def write_timed(specialization: Specialization, module: ir.Module) -> dict[str, str]:
    with function(module, "process", 6) as (plan, cursor, address, params, _, _):
        reducer, options = with_loop_params(specialization, params, PARAMS)
        block = Block(specialization, plan, cursor, output=options.output_slot)
        gapped, rounds = specialization._replace(masked=True), _Rounds(address, block.reduce)
        identity = reducer.init(OneRow(gapped, blank_row(specialization, False))).map(Value.splat)
        fields = reducer.packed(identity).dtypes()
        start, capacity = address + index_bytes(block.reduce), capacity_for(options.room)
        memory = Accumulators(start, capacity, fields)
        memory.store(constant(0), reducer.packed(identity, True))
        ends, starts = (memory.starting_at(LANES + options.room * n) for n in range(2))

        def run_over(entry: Value, first: Value, end: Value, to: Accumulators, back: bool) -> None:
            carry, last = Variables(identity), (end - first - 1) & -LANES
            for number in loop(0, end - first, LANES):
                at = last - number if back else number
                row, index = block.read(entry, first + at, constant(0)), None
                row = row.padded(lane_numbers(I32) < (options.rows - first - at).to(I32))
                if reducer.indexed:
                    place = block.address(INDEX, entry, first + at, 0) + options.first_index
                    index = lane_numbers(F64) + place.to(F64)
                own = reducer.single(OneRow(gapped, row, index)).map(Value.splat)
                cuts = load(rounds.flags + 4 * (first + at + int(back)), I32, LANES)
                own, carried = _run(reducer, identity, own, cuts, carry.get(), back)
                to.store(at, own)
                carry.set(carried)

        for entry in loop(0, block.batch):
            times = block.place_of(TIMES, entry)
            with when((entry == 0) | (times != block.place_of(TIMES, constant(0)))):
                rounds.find(times, options)
            done = Variable(0)
            with repeat(lambda done=done: done < options.count):  # type: ignore[misc]
                last = rounds.end_of_round(smaller(done + PIECE, options.count) - 1, options.count)
                first, middle = rounds.at(rounds.starts, done), rounds.at(rounds.middles, done)
                run_over(entry, first, rounds.at(rounds.middles, last - 1), ends, True)
                run_over(entry, middle, rounds.at(rounds.ends, last - 1), starts, False)
                for number in loop(done, last, LANES):
                    places = (number, first - LANES, middle - LANES - options.room)
                    whole = _whole(reducer, identity, memory, rounds, options, *places)
                    value = Filler(reducer, options).shown(whole, blank_row(specialization, True))
                    block.write(entry, block.reduce - options.count + number, constant(0), value)
                done.set(last)
    return {name: dtype.name for name, dtype in fields.items()}


def _whole(
    reducer: Counted, identity: Fields, memory: Accumulators, rounds: _Rounds, options: Fields,
    number: Value, ends_origin: Value, starts_origin: Value,
) -> Fields:  # fmt: skip
    """The accumulators of a vector of windows. Each origin is the row that would lie at the start
    of the ``memory``, for that running result."""
    start, middle, end = (
        load(array + 4 * number, I32, LANES)
        for array in (rounds.starts, rounds.middles, rounds.ends)
    )
    most = (capacity_for(options.room) - 1).to(I32)

    def gathered(rows: Value, origin: Value, is_any: Value) -> Fields:
        lanes = where(is_any, smaller(larger(rows - origin.to(I32), 0), most), 0).to(I64)
        pairs = memory.fields.items()
        return Fields(**{n: gather(memory.starts[n], lanes * d.itemsize, d) for n, d in pairs})

    after = Variables(nothing := reducer.packed(identity, True))
    with when(options.centred != 0):
        after.set(gathered(end - 1, starts_origin, end > middle))
    with when(options.centred == 0):  # each window ends at its own row
        after.set(
            chosen(end > middle, memory.load(options.first + number - starts_origin), nothing)
        )
    sides = gathered(start, ends_origin, start < middle), after.get()
    return reducer.combine(*(reducer.unpacked(side, identity) for side in sides))
