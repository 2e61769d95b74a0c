"""The microkernels for windows over several axes, which pass accumulators from axis to axis.

Each takes a ``BOX``, the address of the op's accumulators, and its params. Lanes are neighbours
along a line, and every other argument that is a place counts lanes.
"""

from __future__ import annotations

import functools

from llvmlite import ir

from ..compiler import llvm
from ..records import BOX, INDEX, LANES, MASK, WEIGHTS
from ..reducer import OneRow, Row, Specialization, blank_row
from ..simd.control import Record, Variables, function, loop, when
from ..simd.formats import read_elements, write_elements
from ..simd.vector import BOOL, F64, I32, U8, DType, Value, constant, lane_numbers, prefetch
from .counting import Filler
from .microkernels import Accumulators, code_for, with_loop_params


def box_code(specialization: Specialization) -> llvm.Code:
    """Its facts are the size of an accumulator."""
    return code_for(specialization, " in boxes", functools.partial(write_box, specialization))


def write_box(specialization: Specialization, module: ir.Module) -> int:
    gapped = specialization._replace(masked=True)
    with function(module, "take", 8) as (
        address,
        memory,
        params,
        staged,
        target,
        first,
        end,
        later,
    ):
        box, (reducer, _) = (
            Record(BOX, address),
            with_loop_params(specialization, params, Filler.PARAMS),
        )
        for lane in loop(0, box.pitch, LANES):

            def read(slot: int, dtype: DType, lane: Value = lane) -> Value:
                at = staged + slot * box.slot_bytes + lane * dtype.itemsize
                return read_elements(at, dtype, LANES)

            for line in range(0, LANES * specialization.inputs[0].itemsize, 64):
                prefetch(later + lane * specialization.inputs[0].itemsize + line)
            inputs = [read(slot, dtype) for slot, dtype in enumerate(specialization.inputs)]
            valid = read(MASK, U8) != 0 if specialization.masked else constant(True, BOOL, LANES)
            row = Row(
                inputs, read(WEIGHTS, F64) if specialization.weighted else None, valid, constant(0)
            )
            lanes = lane_numbers(I32) + lane.to(I32)
            row = row.padded((lanes >= first.to(I32)) & (lanes < end.to(I32)))
            own = reducer.single(OneRow(gapped, row, read(INDEX, F64))).map(Value.splat)
            fields = {name: value.dtype for name, value in vars(own).items()}
            Accumulators(memory, box.capacity, fields).store(target + lane, own)

    with function(module, "join", 8) as (address, memory, params, target, a, b, c, count):
        reducer, _ = with_loop_params(specialization, params, Filler.PARAMS)
        held = Accumulators(memory, Record(BOX, address).capacity, fields)
        for lane in loop(0, count, LANES):
            total = Variables(reducer.combine(held.load(a + lane), held.load(b + lane)))
            with when(c >= 0):
                total.set(reducer.combine(total.get(), held.load(c + lane)))
            held.store(target + lane, total.get())

    with function(module, "push", 10) as (address, memory, params, *places, target, window):
        reducer, options = with_loop_params(specialization, params, Filler.PARAMS)
        box, (new, old_since, since, before, slot) = Record(BOX, address), places
        held, output = Accumulators(memory, box.capacity, fields), specialization.output
        assert output is not None
        for lane in loop(0, box.result_pitch, LANES):
            whole = Variables(held.load(new + lane))
            with when(window > 1, likely=True):
                held.store(slot + lane, whole.get())
                whole.set(reducer.combine(held.load(old_since + lane), whole.get()))
                held.store(since + lane, whole.get())
                whole.set(reducer.combine(held.load(before + lane), whole.get()))
            with when(target != 0, likely=True):
                shown = Filler(reducer, options).shown(whole.get(), blank_row(specialization, True))
                write_elements(target + lane * output.itemsize, shown, output)
    return sum(dtype.itemsize for dtype in fields.values())
