"""The microkernel for moving windows, by van Herk's method, which needs only ``combine``.

The rows are taken in rounds as long as the window. Every window is then the end of one round and
the start of the next, and both are running results. Nothing is subtracted, so a value that has left
a window leaves no trace, and the time does not depend on the window's length.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np
from llvmlite import ir

from ..records import LANES
from ..reducer import Specialization
from ..rows import OneRow, Row, blank_row
from ..simd.control import Fields, Variable, Variables, function, loop, narrowed, when
from ..simd.maths import is_finite
from ..simd.vector import (
    F64,
    I32,
    Value,
    constant,
    lane_numbers,
    opaque,
    smaller,
    store,
    where,
)
from .block import Block
from .counting import Filler
from .microkernels import Accumulators, Kernel, code_for, with_loop_params

# They follow the reducer's own. ``kept`` is the window, or 0 if no row ever leaves it. A
# ``moderate`` kernel sets ``is_extreme`` if it meets an element that needs a scale after all.
PARAMS = ("is_extreme", "window", "kept", "rows", "first_index", "output_slot", *Filler.PARAMS)
_RUNNING_SLOTS = 3  # a bundle's running start is not packed, and so takes the room of several
SPARE_SLOTS = _RUNNING_SLOTS + 2  # with an identity, and one for rows that are not kept


def window_kernel(specialization: Specialization, lanes: int) -> Kernel:
    """Its fields are those of one of the slots, of which a bundle has one for each kept row."""
    write = functools.partial(write_window, specialization, lanes)
    addresses, fields = code_for(specialization, f" in {lanes} lanes", write)
    return Kernel(specialization, addresses, {n: np.dtype(d) for n, d in fields.items()}, None, 1)


def write_window(specialization: Specialization, lanes: int, module: ir.Module) -> dict[str, str]:
    """A bundle has 16 ``lanes``, or for a very long window just one."""
    with function(module, "process", 6) as (plan, cursor, bundles, params, _, _), narrowed(lanes):
        reducer, options = with_loop_params(specialization, params, PARAMS)
        block = Block(specialization, plan, cursor, output=options.output_slot)
        window, kept, filler = options.window, options.kept, Filler(reducer, options)
        gapped = specialization._replace(masked=True)  # rows past the end do not count
        blank = OneRow(gapped, blank_row(specialization, valid=False))
        identity = reducer.init(blank).map(Value.splat)
        top = block.cursor.element("loops", block.plan.kept_loops).position

        def packed(accumulator: Fields, is_tree: bool = False) -> Fields:
            """A very long window may have more elements than a packed accumulator can count."""
            return reducer.packed(accumulator, is_tree) if lanes > 1 else accumulator

        def slot(address: Value, like: Fields) -> Accumulators:
            return Accumulators(address, constant(lanes), like.dtypes())

        def held(address: Value) -> Fields:
            fields = slot(address, nothing).load(zero)
            return reducer.unpacked(fields, identity) if lanes > 1 else fields

        def hold(address: Value, accumulator: Fields, is_tree: bool = False) -> None:
            slot(address, nothing).store(zero, packed(accumulator, is_tree))

        flag = params + 8 * (len(specialization.params) - len(PARAMS))
        with when(options.is_extreme != 0, likely=False):  # the job will be run again
            block.cursor.set(is_abandoned=1)
        nothing, zero = packed(identity, True), constant(0)
        size = lanes * _size(nothing)
        assert _size(identity) <= _RUNNING_SLOTS * _size(nothing)
        start, step = top % window, where(kept > 0, size, zero)
        bundle, commutes = Variable(bundles), specialization.arithmetic.commutes
        for entry, lane in _bundles(block):
            empty, place = bundle + _RUNNING_SLOTS * size, Variable(start)
            ring = empty + size
            with when(top == 0):
                slot(bundle.get(), identity).store(zero, identity)
                hold(empty, identity, True)
            since = Variables(slot(bundle.get(), identity).load(zero))
            upcoming = block.upcoming(entry, 0, lane)
            inside = opaque(smaller(options.rows - top, block.reduce).to(I32).splat())
            is_used = lane_numbers(I32, lanes) < smaller(block.lanes, LANES).to(I32)
            for row in loop(0, block.reduce):
                block.prefetch_in_order(upcoming, row)
                is_inside = row.to(I32).splat() < inside
                element, index = block.read(entry, row, lane).padded(is_inside), None
                if specialization.moderate:
                    _watch(reducer.inner.needs_scale, element, is_used, flag)
                if reducer.indexed:
                    index = block.position(entry, row, lane) + options.first_index.to(F64)
                new = reducer.single(OneRow(gapped, element, index)).map(Value.splat)
                since.set(reducer.combine(since.get(), new))
                is_last = place == window - 1
                before = where(is_last | (top + row < window), empty, ring + (place + 1) * step)
                whole = reducer.combine(held(before), since.get())
                block.write(entry, row, lane, filler.shown(whole, element))
                hold(ring + place * step, new, True)
                place.set(place + 1)
                with when(is_last, likely=False):  # each slot becomes all from its row to the end
                    since.set(new)
                    for back in loop(2, kept):
                        # If it may, the long side goes first: a variance compensates that one.
                        sides = held(own := ring + (kept - back) * size), since.get()
                        since.set(reducer.combine(*(sides[::-1] if commutes else sides)))
                        hold(own, since.get())
                    since.set(identity)
                    place.set(0)
            slot(bundle.get(), identity).store(zero, since.get())
            bundle.set(bundle + (kept + SPARE_SLOTS) * size)
    return {name: dtype.name for name, dtype in nothing.dtypes().items()}


def _bundles(block: Block) -> Iterator[tuple[Value, Value]]:
    for entry in loop(0, block.batch):
        for lane, _ in block.vectors():
            yield entry, lane


def _size(fields: Fields) -> int:
    return sum(value.dtype.itemsize for value in vars(fields).values())


def _watch(
    needs_scale: Callable[[Value], Value], element: Row, is_used: Value, flag: Value
) -> None:
    for x in (x for x in element.inputs if x.dtype == F64):
        with when((is_odd := needs_scale(x)).any(), likely=False):
            is_odd = is_odd & element.valid & is_used & is_finite(x)
            with when(is_odd.any()):
                store(flag, 1)
