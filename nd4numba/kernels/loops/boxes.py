"""The microkernels for windows over several axes, which pass accumulators from axis to axis.

Each takes a ``BOX``, the address of the op's accumulators, and its params. Lanes are neighbours
along a line, and every other argument that is a place counts lanes.
"""

from __future__ import annotations

import functools

from llvmlite import ir

from ..compiler import llvm
from ..records import BOX, INDEX, LANES, MASK, WEIGHTS
from ..reducer import Specialization
from ..rows import OneRow, Row, blank_row
from ..simd.control import Fields, Record, Variables, function, loop, when
from ..simd.formats import read_elements, write_elements
from ..simd.vector import BOOL, F64, I32, U8, DType, Value, constant, lane_numbers, prefetch
from .counting import Counted, Filler
from .microkernels import Accumulators, code_for, with_loop_params


class _Memory:
    """An op's accumulators: packed ones for the plane and the ring, and after those whole ones for
    the ``running`` result along the stream."""

    def __init__(self, reducer: Counted, box: Record, address: Value) -> None:
        blank = blank_row(reducer.specialization, valid=False)
        gapped = reducer.specialization._replace(masked=True)
        self.reducer, self.identity = reducer, reducer.init(OneRow(gapped, blank)).map(Value.splat)
        whole, packed = (
            fields.dtypes() for fields in (self.identity, reducer.packed(self.identity))
        )
        self.packed = Accumulators(address, box.capacity, packed)
        after = address + box.capacity * sum(dtype.itemsize for dtype in packed.values())
        self.running = Accumulators(after, box.results, whole)

    def load(self, lane: Value) -> Fields:
        return self.reducer.unpacked(self.packed.load(lane), self.identity)

    def store(self, lane: Value, accumulator: Fields, is_tree: bool = False) -> None:
        self.packed.store(lane, self.reducer.packed(accumulator, is_tree))


def box_code(specialization: Specialization) -> llvm.Code:
    """Its facts are the sizes of a packed accumulator, and of a whole one."""
    return code_for(specialization, " in boxes", functools.partial(write_box, specialization))


def write_box(specialization: Specialization, module: ir.Module) -> list[int]:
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
            _Memory(reducer, box, memory).store(target + lane, own, is_tree=True)

    with function(module, "join", 8) as (address, memory, params, target, a, b, c, count):
        reducer, _ = with_loop_params(specialization, params, Filler.PARAMS)
        held = _Memory(reducer, Record(BOX, address), memory)
        for lane in loop(0, count, LANES):
            total = Variables(reducer.combine(held.load(a + lane), held.load(b + lane)))
            with when(c >= 0):
                total.set(reducer.combine(total.get(), held.load(c + lane)))
            held.store(target + lane, total.get(), is_tree=True)

    with function(module, "push", 10) as (address, memory, params, *places, target, window):
        reducer, options = with_loop_params(specialization, params, Filler.PARAMS)
        box, (new, at, is_first, before, slot) = Record(BOX, address), places
        held, output = _Memory(reducer, box, memory), specialization.output
        assert output is not None
        for lane in loop(0, box.result_pitch, LANES):
            whole = Variables(held.load(new + lane))
            with when(window > 1, likely=True):
                held.store(slot + lane, whole.get(), is_tree=True)
                with when(is_first == 0, likely=True):
                    whole.set(reducer.combine(held.running.load(at + lane), whole.get()))
                held.running.store(at + lane, whole.get())
                with when(before >= 0, likely=True):
                    whole.set(reducer.combine(held.load(before + lane), whole.get()))
            with when(target != 0, likely=True):
                shown = Filler(reducer, options).shown(whole.get(), blank_row(specialization, True))
                write_elements(target + lane * output.itemsize, shown, output)

    with function(module, "turn", 4) as (address, memory, params, window):
        reducer, _ = with_loop_params(specialization, params, Filler.PARAMS)
        box = Record(BOX, address)
        held = _Memory(reducer, box, memory)
        for slot in loop(box.ring, box.ring + (window - 1) * box.results, box.results):
            for lane in loop(0, box.results, LANES):
                total = Variables(held.load(slot + lane))
                with when(slot > box.ring, likely=True):  # if it may, the long side goes first
                    sides = total.get(), held.running.load(lane)
                    commutes = specialization.arithmetic.commutes
                    total.set(reducer.combine(*(sides[::-1] if commutes else sides)))
                held.running.store(lane, total.get())
                held.store(slot + lane, total.get())
    return [sum(d.itemsize for d in one.fields.values()) for one in (held.packed, held.running)]
