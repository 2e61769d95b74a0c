"""The microkernel for moving windows, by van Herk's method, which needs only ``combine``.

The rows are taken in rounds as long as the window. Every window is then the end of one round and
the start of the next, and both are running results. Nothing is subtracted, so a value that has left
a window leaves no trace, and the time does not depend on the window's length.
"""

from __future__ import annotations

import functools

import numpy as np
from llvmlite import ir

from ..records import CURSOR
from ..reducer import Reducer, Specialization, blank_row
from ..simd.control import Fields, Record, Variable, Variables, function, loop, narrowed, when
from ..simd.vector import F64, I32, Value, complex_of, constant, where
from .loaders import Block, OneRow
from .microkernels import Accumulators, Kernel, arithmetic_of, code_for

# They follow the reducer's own. ``kept`` is the window, or 0 if no row ever leaves it.
PARAMS = ("window", "kept", "min_count", "rows", "first_index", "fill", "imaginary_fill")
SPARE_SLOTS = 3  # of a bundle: its running start, an identity, and one for rows that are not kept


def window_kernel(specialization: Specialization, lanes: int) -> Kernel:
    """Its fields are those of one of the slots, of which a bundle has one for each kept row."""
    write = functools.partial(write_window, specialization, lanes)
    addresses, fields = code_for(specialization, f" in {lanes} lanes", write)
    return Kernel(specialization, addresses, {n: np.dtype(d) for n, d in fields.items()}, None, 1)


def _joined(reducer: Reducer, a: Fields, b: Fields) -> Fields:
    both = reducer.combine(a.replace(counted=None), b.replace(counted=None))
    return both.replace(counted=a.counted + b.counted)


def write_window(specialization: Specialization, lanes: int, module: ir.Module) -> dict[str, str]:
    """A bundle has 16 ``lanes``, or for a very long window just one."""
    with function(module, "process", 6) as (plan, cursor, bundles, params, _, _), narrowed(lanes):
        block, reducer = Block(specialization, plan, cursor), arithmetic_of(specialization, params)
        first_param = len(reducer.params) - len(PARAMS)
        window, kept, min_count, rows, first_index, fill, imaginary = reducer.params[first_param:]
        reducer.params = reducer.params[:first_param]
        gapped = specialization._replace(masked=True)  # rows past the end do not count
        blank = reducer.init(OneRow(gapped, blank_row(specialization, valid=False))).map(
            Value.splat
        )
        identity = blank.replace(counted=constant(0, I32, lanes))
        fields = {name: value.dtype for name, value in vars(identity).items()}
        size = lanes * sum(dtype.itemsize for dtype in fields.values())
        top = Record(CURSOR, cursor).element("loops", block.plan.kept_loops).position
        start, step, zero = top % window, where(kept > 0, size, constant(0)), constant(0)

        def slot(address: Value) -> Accumulators:
            return Accumulators(address, constant(lanes), fields)

        def shown(accumulator: Fields) -> Value:
            assert specialization.output is not None
            value = reducer.finalize(accumulator.replace(counted=None)).splat()
            if value.dtype.kind not in "fc":
                value = value.to(fill.dtype)
            is_complex = specialization.output.kind == "c"
            value = value.to(np.dtype(complex)) if is_complex and value.dtype.kind != "c" else value
            filler = complex_of(fill.splat(), imaginary.splat()) if is_complex else fill
            return where(accumulator.counted >= min_count.to(I32), value, filler.to(value.dtype))

        bundle = Variable(bundles)
        for lane, _ in block.vectors():
            ring, place = bundle + 2 * size, Variable(start)
            with when(top == 0):
                slot(bundle.get()).store(zero, identity)
                slot(bundle + size).store(zero, identity)
            since = Variables(slot(bundle.get()).load(zero))
            upcoming = block.upcoming(zero, 0, lane)
            for row in loop(0, block.reduce):
                block.prefetch(upcoming, row)
                element = block.read(zero, row, lane)
                element = element._replace(
                    valid=element.valid & (row.to(I32).splat() < (rows - top).to(I32))
                )
                index = (
                    (block.index(zero, lane) + first_index + row).to(F64)
                    if reducer.indexed
                    else None
                )
                new = reducer.single(OneRow(gapped, element, index)).map(Value.splat)
                new = new.replace(
                    counted=OneRow(specialization, element).unskipped(element).to(I32)
                )
                since.set(_joined(reducer, since.get(), new))
                is_last = place == window - 1
                before = where(
                    is_last | (top + row < window), bundle + size, ring + (place + 1) * step
                )
                block.write(
                    zero, row, lane, shown(_joined(reducer, slot(before).load(zero), since.get()))
                )
                slot(ring + place * step).store(zero, new)
                place.set(place + 1)
                with when(is_last, likely=False):  # each slot becomes all from its row to the end
                    since.set(new)
                    for back in loop(2, kept):
                        own_slot = slot(ring + (kept - back) * size)
                        # The long side goes first: a variance compensates that one's rounding.
                        since.set(_joined(reducer, since.get(), own_slot.load(zero)))
                        own_slot.store(zero, since.get())
                    since.set(identity)
                    place.set(0)
            slot(bundle.get()).store(zero, since.get())
            bundle.set(bundle + (kept + SPARE_SLOTS) * size)
    return {name: dtype.name for name, dtype in fields.items()}
