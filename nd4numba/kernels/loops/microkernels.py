"""The vector loops over one block, written once and specialised by an op's arithmetic.

Every kernel has ``process(plan, cursor, accumulators, params, flags, result)``, which takes in a
block. A reduction has one for each loader, compiled when first needed, and also
``combine(a, b, capacity, to, left, right, count, paired, params)`` and
``finalize(accumulators, capacity, count, params, result)``. Only order statistics use the first's
``result``, as their scratch. The ``combine`` of a reducer that commutes is given no ``params``.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from ..compiler import llvm
from ..records import FIRST_BLOCK, LANES, LAST_BLOCK, STREAMS
from ..reducer import ElementwiseOp, Mode, Reducer, Specialization
from ..rows import OneRow, Row, Rows, blank_row
from ..simd.control import Fields, Variable, Variables, chosen, function, loop, when
from ..simd.formats import read_elements, write_elements
from ..simd.vector import (
    BOOL,
    I32,
    I64,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    opaque,
    prefetch,
    shuffle,
    smaller,
    store,
    where,
    widths,
)
from .block import Block
from .counting import Counted, Filler
from .loaders import (
    Contiguous,
    Gathered,
    Loader,
    Spaced,
    Streams,
    TransposedFours,
    TransposedPairs,
)

# They follow the reducer's own. An index is shown as its distance from the ``origin``, which is the
# last index if the scan runs back.
SCAN_PARAMS = ("exclusive", "origin", *Filler.PARAMS)
_TRANSPOSED_BYTES = 24  # a larger accumulator leaves too few registers to transpose in


class Kernel(NamedTuple):
    """A specialization, compiled."""

    specialization: Specialization
    addresses: dict[str, int]
    fields: dict[str, DType]  # of the accumulator, in their order in memory
    result: DType | None  # as ``finalize`` writes it
    depth: int

    @property
    def accumulator_size(self) -> int:
        return sum(field.itemsize for field in self.fields.values())

    def loaders(self) -> list[type[Loader]]:
        """Those that a plan may choose, and that a warm-up compiles."""
        specialization = self.specialization
        if specialization.mode is not Mode.REDUCE:
            return [Contiguous]
        usable: list[type[Loader]] = [Contiguous, Streams]
        size = specialization.inputs[0].itemsize
        alone = not (specialization.masked or specialization.weighted)
        if len(specialization.inputs) == 1 and alone and size >= 4:  # worth loading one at a time
            usable.append(Gathered)
            is_quick = not specialization.arithmetic.compute_bound
            if is_quick and specialization.arithmetic.commutes:
                usable.append(Spaced)
            if is_quick and self.accumulator_size <= _TRANSPOSED_BYTES:
                usable += [TransposedPairs, TransposedFours] if size == 4 else [TransposedPairs]
        return usable

    def process(self, loader: type[Loader]) -> int:
        if self.specialization.mode is not Mode.REDUCE:
            return self.addresses["process"]
        write = functools.partial(write_reduce, self, loader)
        return code_for(self.specialization, f" by {loader.__name__}", write).addresses["process"]


kernels: dict[Specialization, Kernel] = {}  # all that this process has used


def kernel(specialization: Specialization) -> Kernel:
    if made := kernels.get(specialization):
        return made
    write = functools.partial(write_kernel, specialization)
    addresses, (fields, result) = code_for(specialization, "", write)
    kernels[specialization] = Kernel(
        specialization,
        addresses,
        {name: np.dtype(dtype) for name, dtype in fields.items()},
        result and np.dtype(result),
        getattr(specialization.arithmetic(specialization, ()), "depth", 1),
    )
    return kernels[specialization]


def code_for(specialization: Specialization, part: str, write: llvm.Writer) -> llvm.Code:
    # The cache's key covers our own sources only, so arithmetic from elsewhere is never stored.
    arithmetic, name = specialization.arithmetic, specialization.name + part
    ours = arithmetic.is_stored and arithmetic.__module__.startswith("nd4numba.kernels.")
    return llvm.code(name if ours else f"{name} {id(arithmetic)}", write, ours)


def arithmetic_of(specialization: Specialization, params: Value) -> Any:
    return with_loop_params(specialization, params, ())[0]


def with_loop_params(
    specialization: Specialization, params: Value, names: Sequence[str]
) -> tuple[Any, Fields]:
    """The op's arithmetic; and the parameters that follow its own, which have these ``names``."""
    values = [read_elements(params + 8 * i, kind) for i, kind in enumerate(specialization.params)]
    own = len(values) - len(names)
    arithmetic: Any = specialization.arithmetic(specialization, values[:own])
    counted = Counted(arithmetic) if specialization.counted else arithmetic
    return counted, Fields(**dict(zip(names, values[own:], strict=True)))


def init_row(reducer: Reducer, row: Row, index: Value | None = None) -> Fields:
    return reducer.init(OneRow(reducer.specialization, row, index)).map(Value.splat)


class Accumulators:
    """Accumulators in memory: each field is an array of ``capacity`` lanes."""

    def __init__(self, address: Value, capacity: Value, fields: Mapping[str, DType]) -> None:
        self.fields, self.starts, before = fields, {}, 0
        for name, dtype in fields.items():
            self.starts[name] = address + capacity * before
            before += dtype.itemsize

    def address(self, name: str, lane: Value) -> Value:
        return self.starts[name] + lane * self.fields[name].itemsize

    def prefetch(self, lane: Value) -> None:
        for name in self.fields:
            prefetch(self.address(name, lane))

    def starting_at(self, lane: Value) -> Accumulators:
        moved = copy.copy(self)
        moved.starts = {name: self.address(name, lane) for name in self.fields}
        return moved

    def at(self, lane: Value) -> tuple[Callable[[], Fields], Callable[[Fields], None]]:
        """How to load the vector of accumulators that starts there, and how to store it."""
        return functools.partial(self.load, lane), functools.partial(self.store, lane)

    def load(self, lane: Value) -> Fields:
        return Fields(
            **{n: load(self.address(n, lane), d, widths[-1]) for n, d in self.fields.items()}
        )

    def store(self, lane: Value, accumulator: Fields, shared: Value | None = None) -> None:
        """Write a vector of accumulators, but for its first ``shared`` lanes."""
        new = Variables(accumulator)
        if shared is not None:
            with when(shared > 0, likely=False):
                new.set(chosen(lane_numbers(I32) < shared.to(I32), self.load(lane), new.get()))
        values = new.get()
        assert values.dtypes() == self.fields
        for name in self.fields:
            # Seeing a choice of the old value, LLVM would use a masked store: very slow on AMD.
            store(self.address(name, lane), opaque(values[name]))


def write_kernel(
    specialization: Specialization, module: ir.Module
) -> tuple[dict[str, str], str | None]:
    """All but a reduction's ``process``. Returns the dtypes of the accumulator and the result."""
    with function(module, "process", 6) as (plan, cursor, address, params, flags, _):
        block, is_scan = Block(specialization, plan, cursor), specialization.mode is Mode.SCAN
        op, options = with_loop_params(specialization, params, SCAN_PARAMS if is_scan else ())
        if specialization.mode is Mode.ELEMENTWISE:
            _elementwise(op, block)
            return {}, None
        if specialization.mode is Mode.NO_OP:
            _each_vector(block, lambda row, index: op.no_op(OneRow(specialization, row)))
            return {}, None
        identity = init_row(op, blank_row(specialization, valid=False))
        fields = identity.dtypes()
        names = {name: dtype.name for name, dtype in fields.items()}
        if is_scan:
            accumulators = Accumulators(address, block.plan.capacity, fields)
            _scan(Scanner(op, options), block, accumulators, flags & FIRST_BLOCK != 0)
            return names, None
    with function(module, "combine", 9) as (a, b, capacity, *places, params):
        sides = Accumulators(a, capacity, fields), Accumulators(b, capacity, fields)
        commutes = specialization.arithmetic.commutes
        bare = specialization._replace(params=()) if commutes else specialization
        _combine(arithmetic_of(bare, params), *sides, *places)
    with function(module, "finalize", 5) as (address, capacity, count, params, target):
        op = arithmetic_of(specialization, params)
        for lane in loop(0, count, LANES):
            result = op.finalize(Accumulators(address, capacity, fields).load(lane)).splat()
            write_elements(target + lane * result.dtype.itemsize, result, result.dtype)
    return names, result.dtype.name


def take_in(
    reducer: Reducer,
    rows: Rows,
    load: Callable[[], Fields],
    store: Callable[[Fields], None],
    later: Value,
) -> None:
    """Take a group of rows into its accumulator: by ``step`` if that succeeds, and otherwise by
    ``init`` and ``combine``. Only a ``later`` group finds an accumulator to load."""
    wanted, failed = Variable(constant(1, BOOL)), Variable(constant(1, BOOL, widths[-1]))
    with when(later, likely=True):
        if reducer.short_circuits:
            wanted.set(~rows.decided(load().found != 0))
        if stepped := reducer.step(load, rows):
            accumulator, left_out = stepped
            store(accumulator)
            wanted.set(rows.anywhere(left_out))
            with when(wanted, likely=False):
                failed.set(left_out)
    with when(wanted):
        new = reducer.init(rows).map(Value.splat)
        with when(~later):
            store(new)
        with when(later):
            old = load()
            store(chosen(failed, reducer.combine(old, new), old))


def write_reduce(made: Kernel, loader: type[Loader], module: ir.Module) -> None:
    with function(module, "process", 6) as (plan, cursor, address, params, flags, _):
        block = Block(made.specialization, plan, cursor)
        accumulators = Accumulators(address, block.plan.capacity, made.fields)
        reducer: Reducer = arithmetic_of(made.specialization, params)
        rows = loader(block, smaller(block.plan.depth, reducer.depth))
        fresh = flags & FIRST_BLOCK  # how many groups find no accumulator yet
        for number in rows.groups():
            take_in(reducer, rows, *accumulators.at(rows.at), number >= fresh)
        with when(flags & LAST_BLOCK != 0):
            rows.close(lambda source, to: accumulators.store(to, accumulators.load(source)))


def _combine(reducer: Any, first: Accumulators, second: Accumulators, *places: Value) -> None:
    to, left, right, count, paired = places
    step = where(paired != 0, 2, 1)
    for lane in loop(0, count, LANES):
        a = Variables(first.load(left + lane * step))
        b = Variables(second.load(right + lane * step))
        with when(paired != 0):  # neighbouring lanes make the pairs, so many slices go at once
            low, high = a.get(), b.get()
            a.set(low.map(lambda p, q: shuffle(p, q, range(0, 2 * LANES, 2)), high))
            b.set(low.map(lambda p, q: shuffle(p, q, range(1, 2 * LANES, 2)), high))
        first.store(to + lane, reducer.combine(a.get(), b.get()))


class Scanner:
    """One step of a scan, for whichever loop finds its rows and keeps its accumulators."""

    def __init__(self, reducer: Reducer, options: Fields) -> None:
        self.reducer, self.filler = reducer, Filler(reducer, options)
        self.exclusive = options.exclusive != 0

    def identity(self) -> Fields:
        return init_row(self.reducer, blank_row(self.reducer.specialization, valid=False))

    def step(self, before: Fields, row: Row, index: Value | None) -> tuple[Fields, Value]:
        """The accumulator after the row, and what to write in its place."""
        reducer = self.reducer
        new = reducer.single(OneRow(reducer.specialization, row, index)).map(Value.splat)
        after = reducer.combine(before, new)
        unused = {name: before[name] for name in reducer.right_fields if name in vars(after)}
        after, seen = after.replace(**unused), Variables(before)
        with when(~self.exclusive):
            seen.set(after)
        return after, self.filler.shown(seen.get(), row)


def _scan(scanner: Scanner, block: Block, accumulators: Accumulators, fresh: Value) -> None:
    depth, identity = block.plan.depth, scanner.identity()
    for entry in loop(0, block.batch):
        for first in loop(0, block.reduce, depth):
            # Shared lanes get wrong results from the tail vector, which its neighbour replaces.
            for lane, shared in block.vectors(last_first=True):
                at = entry * block.plan.width + lane
                running = Variables(identity)
                with when(~fresh | (first > 0)):
                    running.set(accumulators.load(at))
                upcoming = block.upcoming(entry, first, lane)
                for row in loop(first, smaller(first + depth, block.reduce)):
                    block.prefetch_in_order(upcoming, row - first)
                    index = block.position(entry, row, lane) if scanner.reducer.indexed else None
                    after, shown = scanner.step(running.get(), block.read(entry, row, lane), index)
                    running.set(after)
                    block.write(entry, row, lane, shown)
                accumulators.store(at, running.get(), shared)


def _runs(block: Block) -> Iterator[tuple[Value, Value]]:
    """Runs of whole vectors, and then the tail, moved back. If the plan is ``spaced`` the runs
    are short, and come from four parts of the row in turn."""
    whole, spaced = block.lanes & -LANES, block.plan.spaced != 0
    length = where(spaced, block.plan.depth * LANES, larger(whole, LANES))
    share = where(spaced, whole // (STREAMS * length) + 1 | 1, 1)
    count, final = where(spaced, STREAMS * share, 1), larger(block.lanes - LANES, 0)
    for turn in loop(0, count + (whole < block.lanes).to(I64)):
        start = ((turn & 3) * share + (turn >> 2)) * length
        tail = turn == count
        yield where(tail, final, start), where(tail, final + 1, smaller(start + length, whole))


def _each_vector(block: Block, value: Callable[[Row, Value], Value]) -> None:
    for entry in loop(0, block.batch):
        for start, stop in _runs(block):
            for lane in loop(start, stop, LANES):
                block.prefetch(block.upcoming(entry, 0, lane))
                row = block.read(entry, 0, lane)
                block.write(entry, 0, lane, value(row, block.index(entry, lane)))


def _elementwise(op: ElementwiseOp, block: Block) -> None:
    op.begin()
    _each_vector(block, lambda row, index: op.value(row.inputs, index))
