"""The microkernel for labels that change often along the fastest axis.

Each element is combined into its group's accumulator, sixteen at a time. With few groups each lane
has its own copy of them all, as split accumulators. With many, lanes that meet take turns.
"""

from __future__ import annotations

import functools
import operator

from llvmlite import ir

from ..records import FIRST_BLOCK, INDEX, LABELS, LANES
from ..reducer import Reducer, blank_row
from ..simd.control import Fields, Variable, function, loop, repeat, when
from ..simd.formats import bits_type, decode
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
    shuffle,
    store,
    where,
)
from .copying import lane_addresses
from .loaders import Block
from .microkernels import Accumulators, Kernel, arithmetic_of, code_for, init_row


def address(made: Kernel, labels: DType) -> int:
    write = functools.partial(write_scatter, made, labels)
    return code_for(made.specialization, f" by {labels} labels", write).addresses["process"]


def _gathered(addresses: list[Value], dtype: DType) -> Value:
    vector = constant(0, dtype, LANES)
    for lane, place in enumerate(addresses):
        vector = vector.replace(lane, load(place, dtype))
    return vector


def write_scatter(made: Kernel, labels: DType, module: ir.Module) -> None:
    """If the plan is ``spaced`` each lane reads its own part of the block, since the labels come in
    short runs, and neighbours would meet."""
    special = made.specialization
    with function(module, "process", 6) as (plan, cursor, start, params, flags, _):
        block, reducer = Block(special, plan, cursor, labels), arithmetic_of(special, params)
        accumulators = Accumulators(start, block.plan.capacity, made.fields)
        identity = init_row(reducer, blank_row(special, valid=False))
        for lane in loop(0, where(flags & FIRST_BLOCK != 0, block.plan.capacity, 0), LANES):
            accumulators.store(lane, identity)

        lanes, whole, rest = lane_numbers(I32), block.reduce // LANES, block.reduce % LANES
        copies = (lanes & (block.plan.split - 1).to(I32)) * block.inner.to(I32)
        nowhere = lanes + (block.plan.capacity - LANES).to(I32)
        for entry in loop(0, block.batch):
            starts = block.addresses(entry, 0, 0)
            for turn in loop(0, whole + (rest > 0).to(I64)):
                is_tail = turn == whole  # it is moved back to end where the block does
                apart = where(is_tail | (block.plan.spaced == 0), constant(1), whole)
                first = where(is_tail, block.reduce - LANES, where(apart == 1, turn * LANES, turn))
                values = {}
                for slot, dtype in block.dtypes.items():
                    size, bits = dtype.itemsize, bits_type(dtype)
                    for line in range(0, LANES * size, 64):
                        upcoming = block.places[slot].source + block.strides[slot].prefetch
                        prefetch(upcoming + turn * (LANES * size) + line)
                    vector, at = Variable(constant(0, bits, LANES)), starts[slot] + first * size
                    with when(apart == 1):
                        vector.set(load(at, bits, LANES))
                    with when(apart != 1):
                        vector.set(_gathered(lane_addresses(at, apart * size), bits))
                    values[slot] = decode(vector.get(), dtype)

                is_new = lanes >= where(is_tail, LANES - rest, 0).to(I32)
                label = where(values[LABELS] < 0, -1, values[LABELS]).to(I32)
                places = label + copies + (entry * block.plan.width).to(I32)
                position = (lanes * apart.to(I32) + first.to(I32)).to(F64)
                index = position * block.strides[INDEX].reduce.to(F64) + block.places[
                    INDEX
                ].data.to(F64)
                new = init_row(reducer, block.row(values, constant(0)), index)
                places = where(is_new & (label >= 0), places, nowhere)
                _add(reducer, accumulators, new, places, nowhere, block.plan.split < LANES)


def _add(
    reducer: Reducer, accumulators: Accumulators, new: Fields, places: Value, nowhere: Value,
    may_meet: Value,
) -> None:  # fmt: skip
    """Combine each lane of ``new`` into the accumulator at its place, the lower lanes first."""
    pending, goes_on = Variable(places), Variable(constant(1, BOOL))

    def meetings(distances: range, fill: Value) -> Value:
        own = pending.get()
        earlier = (shuffle(fill, own, range(LANES - d, 2 * LANES - d)) for d in distances)
        return functools.reduce(operator.or_, ((own == other).mask(4) for other in earlier)) < 0

    with repeat(goes_on.get):
        now = Variable(pending.get())
        goes_on.set(False)
        with when(may_meet):
            with when(meetings(range(1, LANES // 2 + 1), pending.get()).any(), likely=False):
                waits = meetings(range(1, LANES), places.like(-1))
                now.set(where(waits, nowhere, pending))
                pending.set(where(waits, pending, nowhere))
                goes_on.set(True)
        lanes = [now[lane].to(I64) for lane in range(LANES)]
        spots = {
            name: [accumulators.address(name, at) for at in lanes] for name in accumulators.fields
        }
        old = Fields(**{n: _gathered(spots[n], d) for n, d in accumulators.fields.items()})
        for name, field in vars(reducer.combine(old, new)).items():
            for lane, spot in enumerate(spots[name]):
                store(spot, field[lane])
