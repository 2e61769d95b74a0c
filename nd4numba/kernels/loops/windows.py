"""The microkernel for moving windows, by van Herk's method, which needs only ``combine``.

The rows are taken in rounds as long as the window. Every window is then the end of one round and
the start of the next, and both are running results. Nothing is subtracted, so a value that has left
a window leaves no trace, and the time does not depend on the window's length.
"""

from __future__ import annotations

import functools

import numpy as np
from llvmlite import ir

from ..reducer import OneRow, Specialization, blank_row
from ..simd.control import Variable, Variables, function, loop, narrowed, when
from ..simd.vector import F64, I32, Value, constant, where
from .counting import Filler
from .loaders import Block
from .microkernels import Accumulators, Kernel, code_for, with_loop_params

# They follow the reducer's own. ``kept`` is the window, or 0 if no row ever leaves it.
PARAMS = ("window", "kept", "rows", "first_index", "output_slot", *Filler.PARAMS)
SPARE_SLOTS = 3  # of a bundle: its running start, an identity, and one for rows that are not kept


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
        fields = {name: value.dtype for name, value in vars(identity).items()}
        size = lanes * sum(dtype.itemsize for dtype in fields.values())
        top = block.cursor.element("loops", block.plan.kept_loops).position
        start, step, zero = top % window, where(kept > 0, size, constant(0)), constant(0)

        def slot(address: Value) -> Accumulators:
            return Accumulators(address, constant(lanes), fields)

        bundle, commutes = Variable(bundles), specialization.arithmetic.commutes
        for lane, _ in block.vectors():
            ring, place = bundle + 2 * size, Variable(start)
            with when(top == 0):
                slot(bundle.get()).store(zero, identity)
                slot(bundle + size).store(zero, identity)
            since = Variables(slot(bundle.get()).load(zero))
            upcoming = block.upcoming(zero, 0, lane)
            for row in loop(0, block.reduce):
                block.prefetch(upcoming, row)
                is_inside = row.to(I32).splat() < (options.rows - top).to(I32)
                element, index = block.read(zero, row, lane).padded(is_inside), None
                if reducer.indexed:
                    index = block.position(zero, row, lane) + options.first_index.to(F64)
                new = reducer.single(OneRow(gapped, element, index)).map(Value.splat)
                since.set(reducer.combine(since.get(), new))
                is_last = place == window - 1
                before = where(
                    is_last | (top + row < window), bundle + size, ring + (place + 1) * step
                )
                whole = reducer.combine(slot(before).load(zero), since.get())
                block.write(zero, row, lane, filler.shown(whole, element))
                slot(ring + place * step).store(zero, new)
                place.set(place + 1)
                with when(is_last, likely=False):  # each slot becomes all from its row to the end
                    since.set(new)
                    for back in loop(2, kept):
                        own_slot = slot(ring + (kept - back) * size)
                        # If it may, the long side goes first: a variance compensates that one.
                        sides = own_slot.load(zero), since.get()
                        since.set(reducer.combine(*(sides[::-1] if commutes else sides)))
                        own_slot.store(zero, since.get())
                    since.set(identity)
                    place.set(0)
            slot(bundle.get()).store(zero, since.get())
            bundle.set(bundle + (kept + SPARE_SLOTS) * size)
    return {name: dtype.name for name, dtype in fields.items()}
