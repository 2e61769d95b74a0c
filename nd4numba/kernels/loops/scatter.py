"""The microkernel for labels that change often along the fastest axis.

Elements are packed into *group buffers*, each a few of one group. Sixteen buffers make a *bundle*,
one in each lane, which the reducer takes as it takes any rows. Each lane's accumulator is then
combined into its group's. If the labels come in runs, a run is a buffer as it stands. Otherwise
each group has a buffer of its own that fills up in its accumulator's memory.

A plan that is ``spaced`` has too many groups for the cache, and prefetches for them.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Mapping

from llvmlite import ir

from ..records import FIRST_BLOCK, INDEX, LABELS, LANES, LAST_BLOCK, MASK, WEIGHTS
from ..reducer import Mode, Reducer, Specialization
from ..rows import Row, Rows, blank_row
from ..simd.control import (
    Fields,
    Variable,
    Variables,
    function,
    loop,
    repeat,
    stack,
    when,
)
from ..simd.formats import bits_type, read_elements
from ..simd.maths import across, lowest_bit
from ..simd.vector import (
    BOOL,
    F64,
    I32,
    I64,
    U8,
    U32,
    U64,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    prefetch,
    shuffle,
    smaller,
    store,
    where,
)
from .block import Block
from .copying import transposed
from .microkernels import (
    Accumulators,
    Kernel,
    arithmetic_of,
    code_for,
    init_row,
)

MOST_PACKED = 32  # elements in a buffer
_AHEAD = 12  # elements, at which the accumulators of many groups are prefetched


def address(made: Kernel, labels: DType) -> int:
    write = functools.partial(write_scatter, made, labels)
    code = code_for(made.specialization, f" by {labels} labels in buffers", write)
    return code.addresses["process"]


def keeps_masked(specialization: Specialization) -> bool:
    """Whether an element that does not count must still reach its group."""
    sees_gaps = getattr(specialization.arithmetic, "sees_gaps", False)
    return specialization.masked and (sees_gaps or specialization.mode is Mode.SCAN)


def packed_types(specialization: Specialization) -> dict[int, DType]:
    """What a buffer holds of each element, by slot."""
    dtypes = dict(enumerate(specialization.inputs))
    dtypes |= {WEIGHTS: F64} if specialization.weighted else {}
    dtypes |= {MASK: U8} if keeps_masked(specialization) else {}
    return dtypes | ({INDEX: I64} if specialization.arithmetic.indexed else {})


def group_buffer_bytes(specialization: Specialization, depth: int) -> int:
    """For each group: its elements, and their number."""
    return (
        depth and depth * sum(dtype.itemsize for dtype in packed_types(specialization).values()) + 4
    )


def _gathered(addresses: list[Value], dtype: DType) -> Value:
    vector = constant(0, dtype, LANES)
    for lane, place in enumerate(addresses):
        vector = vector.replace(lane, load(place, dtype))
    return vector


class _Bundle:
    """Buffers on the stack: for each slot, ``MOST_PACKED`` rows of 16 lanes. Runs are first packed
    as they lie, and then turned into those."""

    def __init__(self, dtypes: dict[int, DType]) -> None:
        self.dtypes, self.lanes = dtypes, Variable(0)
        self.packed, self.starts = (
            {slot: stack(MOST_PACKED * LANES * d.itemsize) for slot, d in dtypes.items()}
            for _ in range(2)
        )
        self.sizes, self.places = stack(4 * LANES), stack(4 * LANES)

    def address(self, slot: int, row: Value, lane: Value | int) -> Value:
        return self.starts[slot] + (row * LANES + lane) * self.dtypes[slot].itemsize

    def put(self, slot: int, number: Value | int, elements: Value) -> None:
        """Into the run that is being packed, from its element of this ``number`` on."""
        place = self.lanes * MOST_PACKED + number
        store(self.packed[slot] + place * self.dtypes[slot].itemsize, elements)

    def turn(self, rows: Value) -> None:
        for slot, dtype in self.dtypes.items():
            side, apart = 2 if dtype.itemsize >= 8 else 4, constant(MOST_PACKED * dtype.itemsize)
            for row in loop(0, rows, side):
                start = self.packed[slot] + row * dtype.itemsize
                for number, bits in enumerate(transposed(start, apart, bits_type(dtype), side)):
                    store(self.address(slot, row + number, 0), bits)

    def close(self, size: Value, place: Value) -> None:
        """End the buffer that is being packed."""
        store(self.sizes + 4 * self.lanes, size.to(I32))
        store(self.places + 4 * self.lanes, place.to(I32))
        self.lanes.set(self.lanes + 1)


class _LateStores:
    """Elements on their way to the groups' buffers.

    A CPU may hold a load back until the addresses of earlier stores are known, and each address
    here comes from a load. So an element is stored only once the next few have been read.
    """

    def __init__(self, buffers: dict[int, Value], dtypes: dict[int, DType], nowhere: Value) -> None:
        self.buffers = buffers
        blank = {slot: constant(0, bits_type(dtype)) for slot, dtype in dtypes.items()}
        self.queue = [
            (Variable(nowhere), {slot: Variable(zero) for slot, zero in blank.items()})
            for _ in range(3)
        ]

    def _store(self, spot: Value, elements: Mapping[int, Value]) -> None:
        for slot, element in elements.items():
            store(self.buffers[slot] + spot * element.dtype.itemsize, element)

    def add(self, spot: Value, elements: Mapping[int, Value]) -> None:
        self._store(*self.queue[0])
        for (earlier, held), (later, others) in zip(
            self.queue, [*self.queue[1:], (spot, elements)], strict=True
        ):
            earlier.set(later)
            for slot, variable in held.items():
                variable.set(others[slot])

    def finish(self) -> None:
        for waiting in self.queue:
            self._store(*waiting)


class _GroupBuffers(Rows):
    """Some rows of a bundle."""

    def __init__(
        self,
        specialization: Specialization,
        bundle: _Bundle,
        sizes: Value,
        first: Value,
        end: Value,
    ) -> None:
        super().__init__(specialization)
        self.bundle, self.sizes, self.start, self.end = bundle, sizes, first, end

    def visit(self, body: Callable[[Row], None], prefetch: bool) -> None:
        for row in loop(self.start, self.end):
            vectors = {
                slot: read_elements(self.bundle.address(slot, row, 0), dtype, LANES)
                for slot, dtype in self.bundle.dtypes.items()
            }
            inputs = [vectors[slot] for slot in range(len(self.specialization.inputs))]
            valid = vectors[MASK] != 0 if MASK in vectors else constant(True, BOOL, LANES)
            body(Row(inputs, vectors.get(WEIGHTS), valid, row).padded(row.to(I32) < self.sizes))

    def first(self) -> Value:
        raise NotImplementedError("rows with gaps are sampled")

    extent = first

    def index(self, number: Value) -> Value:
        rows = smaller(number.to(I64), MOST_PACKED - 1)
        return _gathered([self.bundle.address(INDEX, rows[n], n) for n in range(LANES)], I64).to(
            F64
        )


def label_at(block: Block, starts: dict[int, Value], at: Value, lanes: int = 0) -> Value:
    """Of one element, or of so many ``lanes``; negative if a mask takes it out of its group."""
    dtype = block.dtypes[LABELS]
    label = load(starts[LABELS] + at * dtype.itemsize, dtype, lanes).to(I64)
    if MASK not in starts or keeps_masked(block.specialization):
        return label
    return where(load(starts[MASK] + at, U8, lanes) != 0, label, -1)


def later_label(block: Block, starts: dict[int, Value], at: Value, steps: int) -> Value:
    return label_at(block, starts, smaller(at + steps * _AHEAD, block.reduce - 1))


def read_ahead(block: Block, starts: dict[int, Value], at: Value) -> None:
    for slot, dtype in block.dtypes.items():
        prefetch(starts[slot] + (at + 256) * dtype.itemsize)


def write_scatter(made: Kernel, labels: DType, module: ir.Module) -> None:
    """The plan's ``depth`` is that of the groups' own buffers, or 0 if they have none."""
    specialization, dtypes = made.specialization, packed_types(made.specialization)
    with function(module, "process", 6) as (plan, cursor, start, params, flags, _):
        block, bundle = Block(specialization, plan, cursor, labels), _Bundle(dtypes)
        reducer = arithmetic_of(specialization._replace(masked=True), params)
        capacity, depth = block.plan.capacity, block.plan.depth
        accumulators = Accumulators(start, capacity, made.fields)
        identity = init_row(reducer, blank_row(reducer.specialization, valid=False))
        # Where each group's next element goes.
        ends, end = start + capacity * made.accumulator_size, constant(0)
        buffers = {}  # by slot: each group's elements lie together
        for slot, dtype in dtypes.items():
            buffers[slot], end = ends + 4 * capacity + end, end + capacity * depth * dtype.itemsize
        for lane in loop(0, where(flags & FIRST_BLOCK != 0, capacity, 0), LANES):
            accumulators.store(lane, identity)
            with when(depth > 0):
                store(ends + 4 * lane, (lane_numbers(I32) + lane.to(I32)) * depth.to(I32))

        entry, at, drained = Variable(0), Variable(0), Variable(0)
        to_drain = where((flags & LAST_BLOCK != 0) & (depth > 0), capacity, 0)

        def move(place: Value, size: Value) -> None:
            """From a group's own buffer to the bundle."""
            for first in loop(0, size, 4):
                for row, (slot, dtype) in itertools.product(range(4), dtypes.items()):
                    source = buffers[slot] + (place * depth + first + row) * dtype.itemsize
                    store(
                        bundle.address(slot, first + row, bundle.lanes),
                        load(source, bits_type(dtype)),
                    )
            bundle.close(size, place)

        def pack() -> None:
            """Go on through the current slice, until the bundle is full."""
            starts, first = block.addresses(entry.get(), 0, 0), entry * block.plan.width

            def label() -> Value:
                read_ahead(block, starts, at.get())
                return label_at(block, starts, at.get())

            def element(slot: int, at: Value, lanes: int = 0) -> Value:
                """Its bits, or those of so many ``lanes`` of elements."""
                if slot == INDEX:
                    rows = lane_numbers(I64, lanes) + at if lanes else at
                    return block.address(INDEX, entry.get(), rows, 0).view(U64)
                dtype = dtypes[slot]
                return load(starts[slot] + at * dtype.itemsize, bits_type(dtype), lanes)

            def pack_in_vectors(group: Value) -> Value:
                """A run, with no branch to mispredict at its end. Returns its size."""
                changes = constant(1 << MOST_PACKED)
                for number in range(0, MOST_PACKED, LANES):
                    for line in range(0, LANES, 8):
                        read_ahead(block, starts, at + number + line)
                    differs = label_at(block, starts, at + number, LANES) != group
                    changes = changes | differs.bits() << number
                    for slot in dtypes:
                        bundle.put(slot, number, element(slot, at + number, LANES))
                return lowest_bit(changes)

            def has_room() -> Value:
                return (at < block.reduce) & (bundle.lanes < LANES)

            with when(depth > 0), repeat(has_room):
                late = _LateStores(buffers, dtypes, (capacity - 1) * depth)
                is_full, place = Variable(constant(0, BOOL)), Variable(0)
                with repeat(lambda: ~is_full & (at < block.reduce)):
                    with when(block.plan.spaced != 0):
                        near, far = (
                            first + larger(later_label(block, starts, at, n), 0) for n in (1, 2)
                        )
                        prefetch(ends + 4 * far)
                        prefetch(
                            buffers[0] + load(ends + 4 * near, U32).to(I64) * dtypes[0].itemsize
                        )
                    group = label()
                    with when(group >= 0, likely=True):
                        place.set(first + group)
                        spot = load(ends + 4 * place, U32).to(I64)
                        store(ends + 4 * place, (spot + 1).to(U32))
                        late.add(spot, {slot: element(slot, at) for slot in dtypes})
                        is_full.set((spot + 1) & (depth - 1) == 0)
                    at.set(at + 1)
                late.finish()
                with when(is_full):
                    store(ends + 4 * place, (place * depth).to(U32))
                    move(place.get(), depth)
            with when(depth == 0), repeat(has_room):
                group, size, last = label(), Variable(0), smaller(at + MOST_PACKED, block.reduce)
                goes_on = Variable(constant(1, BOOL))
                is_whole = last == at + MOST_PACKED
                with when(is_whole), when(label_at(block, starts, at + 1) == group):
                    size.set(pack_in_vectors(group))
                    at.set(at + size)
                    goes_on.set(False)
                with repeat(goes_on.get):
                    for slot in dtypes:
                        bundle.put(slot, size, element(slot, at))
                    size.set(size + 1)
                    at.set(at + 1)
                    goes_on.set(at < last)
                    with when(goes_on, likely=True):
                        goes_on.set(label() == group)
                with when(group >= 0, likely=True):
                    bundle.close(size, first + group)

        with repeat(lambda: (entry < block.batch) | (drained < to_drain) | (bundle.lanes > 0)):
            with repeat(lambda: (entry < block.batch) & (bundle.lanes < LANES)):
                pack()
                is_done = at >= block.reduce
                entry.set(entry + is_done.to(I64))
                at.set(where(is_done, 0, at))
            with repeat(lambda: (drained < to_drain) & (bundle.lanes < LANES)):
                with when((size := load(ends + 4 * drained, U32).to(I64) & (depth - 1)) > 0):
                    move(drained.get(), size)
                drained.set(drained + 1)
            _absorb(reducer, accumulators, bundle, identity, capacity, depth == 0)
            bundle.lanes.set(0)


def _absorb(
    reducer: Reducer, accumulators: Accumulators, bundle: _Bundle, identity: Fields,
    capacity: Value, has_runs: Value,
) -> None:  # fmt: skip
    """Reduce a bundle's buffers, and combine each into its group's accumulator, in their order."""
    is_used = lane_numbers(I32) < bundle.lanes.to(I32)
    nowhere = lane_numbers(I32) + (capacity - LANES).to(I32)
    sizes, new = where(is_used, load(bundle.sizes, I32, LANES), 0), Variables(identity)
    longest = across(sizes, larger).to(I64)
    bundle.turn(where(has_runs, longest, 0))
    for first in loop(0, longest, reducer.depth):
        rows = _GroupBuffers(
            reducer.specialization, bundle, sizes, first, smaller(first + reducer.depth, longest)
        )
        per_lane = Variables(reducer.init(rows).map(Value.splat))
        with when(first > 0):
            per_lane.set(reducer.combine(new.get(), per_lane.get()))
        new.set(per_lane.get())

    pending = Variable(where(is_used, load(bundle.places, I32, LANES), nowhere))
    with repeat(lambda: (pending != nowhere).any()):  # buffers of one group take turns
        places = pending.get()
        earlier = (shuffle(places.like(-1), places, range(n, n + LANES)) for n in range(1, LANES))
        waits = functools.reduce(operator.or_, ((places == other).mask(4) for other in earlier)) < 0
        pending.set(where(waits, places, nowhere))
        lanes = [where(waits, nowhere, places)[lane].to(I64) for lane in range(LANES)]
        spots = {
            name: [accumulators.address(name, n) for n in lanes] for name in accumulators.fields
        }
        old = Fields(**{name: _gathered(spots[name], d) for name, d in accumulators.fields.items()})
        for name, field in vars(reducer.combine(old, new.get())).items():
            for lane, spot in enumerate(spots[name]):
                store(spot, field[lane])
