"""A reducer's vector loops for compiled callers.

``line`` reduces one slice that has one stride, in registers. The others keep accumulators in
memory: ``along`` and ``fold`` for one slice of several runs, and ``across`` and ``finish`` for
neighbouring slices, one to a lane.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from llvmlite import ir

from ..loops.microkernels import Accumulators, arithmetic_of, init_row, take_in
from ..records import LANES
from ..reducer import Reducer
from ..rows import blank_row
from ..simd.control import (
    Fields,
    Record,
    Variable,
    Variables,
    function,
    loop,
    narrowed,
    stack,
    when,
)
from ..simd.formats import bits_type, encode
from ..simd.vector import (
    BOOL,
    DType,
    Value,
    builders,
    call,
    constant,
    larger,
    load,
    shuffle,
    smaller,
    store,
    where,
    widths,
)
from .loader import Routine, Steps, Strided
from .records import LAYOUT, NARROW

_LEAST_DEPTH = 16  # of any reducer
_BEYOND_CACHE, _STREAMS, _STREAM_AHEAD = 8 << 20, 4, 512  # bytes, runs of memory, and bytes
_OPEN_ROWS = 16  # that lie apart, and that the CPU can follow at once


class Run(NamedTuple):
    """Some elements of one slice: where each operand's start, and its stride."""

    starts: Sequence[Value]
    strides: Sequence[Value]
    length: Value
    first_index: Value
    index_stride: Value
    fills_a_vector: bool = False  # for certain

    def rows(self, routine: Routine, first: Value, count: Value) -> Strided:
        """So many elements from the ``first``, dealt out among the lanes."""
        lanes = widths[-1]
        pairs = zip(
            (*self.starts, self.first_index), (*self.strides, self.index_stride), strict=True
        )
        *operands, index = (Steps(at + first * step, step, step * lanes) for at, step in pairs)
        whole, tail = count >> lanes.bit_length() - 1, count & lanes - 1
        before = None if self.fills_a_vector else first
        return Strided(routine, operands, index, whole, tail if lanes > 1 else None, before)


def _identity(reducer: Reducer) -> Fields:
    return init_row(reducer, blank_row(reducer.specialization, valid=False))


def accumulator_fields(reducer: Reducer) -> dict[str, DType]:
    return _identity(reducer).dtypes()


def _folded(routine: Routine, reducer: Reducer, accumulator: Fields) -> Value:
    """The bits of the result of a slice that has a part in each lane."""
    lanes = widths[-1]
    for half in (8, 4, 2, 1)[4 - (lanes.bit_length() - 1) :]:
        lanes = max(half, 2)  # in a single lane, a choice would be a branch that data defeats
        low, high = (
            accumulator.map(functools.partial(shuffle, b=None, lanes=picks))
            for picks in (range(lanes), [lane ^ half for lane in range(lanes)])
        )
        with narrowed(lanes):
            accumulator = reducer.combine(low, high)
    with narrowed(lanes):
        return shuffle(encode(reducer.finalize(accumulator).splat(), routine.output), None, [0])


def _take_run(
    routine: Routine, reducer: Reducer, run: Run, later: Value,
    load: Callable[[], Fields], store: Callable[[Fields], None],
) -> None:  # fmt: skip
    size, end = widths[-1] * reducer.depth, Variable(larger(run.length, 1))
    for first in loop(0, end, size):
        rows = run.rows(routine, first, smaller(size, run.length - first))
        take_in(reducer, rows, load, store, later | (first > 0))
        if reducer.short_circuits:
            end.set(where((load().found != 0).any(), 0, end))


def _take_streams(
    routine: Routine, reducer: Reducer, run: Run, total: Variables
) -> tuple[Run, Value]:
    """Read a run that is beyond the cache in several places at once, which memory serves faster.

    Returns what is left of it, and whether anything has been taken in.
    """
    vectors = run.length // (_STREAMS * LANES) - 1 | 1  # odd, to keep to different cache sets
    part = where(run.length * run.strides[0] >= _BEYOND_CACHE, vectors * LANES, 0)
    pairs, zero = list(zip(run.starts, run.strides, strict=True)), constant(0)
    for first in loop(0, part, LANES):
        operands = [Steps(start + first * step, step, part * step) for start, step in pairs]
        rows = Strided(routine, operands, Steps(zero, zero, zero), constant(_STREAMS))
        rows.ahead = _STREAM_AHEAD
        take_in(reducer, rows, total.get, total.set, first > 0)
    taken = part * _STREAMS
    starts = [start + taken * step for start, step in pairs]
    return run._replace(starts=starts, length=run.length - taken), part > 0


def _reduce_run(routine: Routine, params: Value, run: Run, is_one_group: bool) -> Value:
    """The bits of its result."""
    reducer = arithmetic_of(routine.specialization, params)
    if is_one_group:
        accumulator = reducer.init(run.rows(routine, constant(0), run.length))
        return _folded(routine, reducer, accumulator.map(Value.splat))
    total = Variables(_identity(reducer))
    later = constant(False, BOOL)
    is_light = len(total.get().keys()) <= 2 and not (reducer.indexed or reducer.short_circuits)
    if widths[-1] == LANES and is_light and not reducer.compute_bound:
        run, later = _take_streams(routine, reducer, run, total)
    _take_run(routine, reducer, run, later, total.get, total.set)
    return _folded(routine, reducer, total.get())


def _reduce_in_order(routine: Routine, params: Value, run: Run) -> Value:
    """Each lane has a segment of the run. What those leave is then taken by all alike."""
    reducer, lanes = arithmetic_of(routine.specialization, params), widths[-1]
    each, total = run.length // lanes, Variables(_identity(reducer))
    pairs = list(zip((*run.starts, run.first_index), (*run.strides, run.index_stride), strict=True))
    rest = Variables(total.get())
    for part in loop(0, 2):
        start, apart = part * each * lanes, where(part == 0, each, 0)
        count = where(part == 0, each, run.length - start)
        total.set(rest.get())
        rest.set(_identity(reducer))
        for first in loop(0, count, reducer.depth):
            *operands, index = (Steps(at + (start + first) * s, apart * s, s) for at, s in pairs)
            rows = Strided(routine, operands, index, smaller(reducer.depth, count - first))
            take_in(reducer, rows, rest.get, rest.set, first > 0)
    joined = total.get()
    for reach in (1, 2):  # the first lane ends with all four
        later = functools.partial(shuffle, b=None, lanes=[n | reach for n in range(lanes)])
        joined = reducer.combine(joined, joined.map(later))
    result = reducer.finalize(reducer.combine(joined, rest.get()))
    return shuffle(encode(result.splat(), routine.output), None, [0])


class Tier(NamedTuple):
    """A way to reduce one run. Fewer lanes leave less to fold."""

    lanes: int
    is_one_group: bool
    is_dense: bool
    in_order: bool = False

    def suits(self, routine: Routine, arguments: Sequence[Value]) -> Value:
        """Given that no tier before it does."""
        _, x_stride, _, y_stride, length, *_ = arguments
        test = length <= self.lanes * _LEAST_DEPTH if self.is_one_group else length >= 0
        for stride, dtype in zip((x_stride, y_stride), routine.given, strict=False):
            test = test & (stride == dtype.itemsize) if self.is_dense else test
        return test

    def write(self, routine: Routine, arguments: Sequence[Value]) -> None:
        (x, x_stride, y, y_stride, length, params, result), count = arguments, len(routine.given)
        sizes = [constant(dtype.itemsize) for dtype in routine.given]
        strides = sizes if self.is_dense else [x_stride, y_stride][:count]
        run = Run([x, y][:count], strides, length, constant(0), constant(1), self.lanes > 2)
        with narrowed(self.lanes):
            if self.in_order:
                store(result, _reduce_in_order(routine, params, run))
            else:
                store(result, _reduce_run(routine, params, run, self.is_one_group))


def tiers(routine: Routine) -> list[Tier]:
    """In the order in which they are tried. A complex vector has two lanes at least."""
    fewest = 2 if any(dtype.kind == "c" for dtype in routine.specialization.inputs) else 1
    if not routine.specialization.arithmetic.commutes:
        return [Tier(NARROW, False, False, in_order=True)]
    short = [Tier(fewest, True, False), Tier(NARROW, True, True)]
    return [*short, Tier(LANES, False, True), Tier(NARROW, False, False)]


def write_line(routine: Routine, module: ir.Module) -> None:
    """``line(x, x_stride, y, y_stride, length, params, result)``."""
    for number, tier in enumerate(tiers(routine)):  # each saves only the registers that it needs
        with function(module, f"tier_{number}", 7) as arguments:
            tier.write(routine, arguments)
    with function(module, "line", 7) as arguments:
        for number, tier in enumerate(tiers(routine)):
            with when(tier.suits(routine, arguments)):
                call(f"{module.name}_tier_{number}", ir.VoidType(), [a.raw for a in arguments])
                builders[-1].ret_void()


def write_along(routine: Routine, module: ir.Module) -> None:
    """``along(layout, accumulators, params, later)`` takes in the current run of the first reduced
    axis, and ``fold(accumulators, params, result)`` ends the slice."""
    with function(module, "along", 4) as (address, memory, params, later):
        reducer, at = arithmetic_of(routine.specialization, params), Record(LAYOUT, address)
        fields, dim = accumulator_fields(reducer), at.element("reduced", 0)
        count = len(routine.given)
        run = Run([at.x, at.y][:count], [dim.x, dim.y][:count], dim.extent, at.index, dim.index)
        accumulators = Accumulators(memory, constant(LANES), fields)
        _take_run(routine, reducer, run, later != 0, *accumulators.at(constant(0)))
    with function(module, "fold", 3) as (memory, params, result):
        accumulator = Accumulators(memory, constant(LANES), fields).load(constant(0))
        store(result, _folded(routine, arithmetic_of(routine.specialization, params), accumulator))


def write_across(routine: Routine, lanes: int, module: ir.Module) -> int:
    """``across(layout, count, accumulators, params, later)`` takes in the current run of the first
    reduced axis, for ``count`` slices along the first kept one. ``finish(layout, count,
    accumulators, params, out)`` writes their results.

    The last vector is moved back to end at the last slice, and has accumulators of its own. Only a
    narrow one may then start before the first. Returns the size of an accumulator.
    """
    with narrowed(lanes), function(module, "across", 5) as (address, count, memory, params, later):
        reducer, at = arithmetic_of(routine.specialization, params), Record(LAYOUT, address)
        fields, kept = accumulator_fields(reducer), at.element("kept", 0)
        dim = at.element("reduced", 0)
        operands = [Steps(at.x, kept.x, dim.x), Steps(at.y, kept.y, dim.y)][: len(routine.given)]
        index = Steps(at.index, constant(0), dim.index)
        accumulators = Accumulators(memory, count + lanes - 1 & -lanes, fields)
        depth = where(count > LANES, _OPEN_ROWS, reducer.depth)
        for first in loop(0, larger(dim.extent, 1), depth):
            for lane in loop(0, count, lanes):
                start, whole = smaller(lane, count - lanes), smaller(depth, dim.extent - first)
                moved = [steps.moved(first, start) for steps in operands]
                before = start if lanes == NARROW else None
                rows = Strided(routine, moved, index.moved(first), whole, before=before)
                take_in(reducer, rows, *accumulators.at(lane), (later != 0) | (first > 0))

    with narrowed(lanes), function(module, "finish", 5) as (address, count, memory, params, out):
        reducer, at = arithmetic_of(routine.specialization, params), Record(LAYOUT, address)
        step, size = at.element("kept", 0).out, routine.output.itemsize
        accumulators = Accumulators(memory, count + lanes - 1 & -lanes, fields)
        spare, is_dense = stack(lanes * size), (step == size) & (count >= lanes)
        for lane in loop(0, count, lanes):
            results = encode(reducer.finalize(accumulators.load(lane)).splat(), routine.output)
            start = smaller(lane, count - lanes)
            target = out + at.out + start * step
            store(where(is_dense, target, spare), results)
            for one in loop(lane - start, where(is_dense, 0, lanes)):
                store(target + one * step, load(spare + one * size, bits_type(routine.output)))
    return sum(dtype.itemsize for dtype in fields.values())
