"""The microkernels for a matrix of covariances: all pairs, of series that they first centre.

Unlike those of a distance, the sums are accumulators, so that tasks can share a few long series.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from ..records import FIRST_BLOCK, LANES, MATRIX, PAIRS
from ..reducer import Specialization
from ..simd.control import Record, function, loop, when
from ..simd.maths import difference
from ..simd.vector import F64, I32, U8, Value, constant, lane_numbers, load, store
from .block import Block
from .pairs import PITCH, Sums, add_block, patch

MASKS, CENTRES = 2, 4  # the slots of those of ``x``; those of ``y`` follow them


def write_matrix(specialization: Specialization, module: ir.Module) -> None:
    arithmetic: Any = specialization.arithmetic(specialization, ())

    def sums_at(address: Value, options: Record) -> Sums:
        return Sums(arithmetic, address, options.batch, options.width)

    with function(module, "process", 6) as (plan, cursor, address, params, flags, _):
        block, options = Block(specialization, plan, cursor), Record(MATRIX, params)
        with when(flags & FIRST_BLOCK != 0):
            sums_at(address, options).clear()
        _centre(arithmetic, block, options)
        add_block(block, arithmetic, sums_at(address, options))
    with function(module, "combine", 9) as (a, b, _, first, _, _, _, _, params):
        with when(first == 0):  # the call for the first lanes does all
            sums_at(a, Record(MATRIX, params)).absorb(b)
    with function(module, "finalize", 5) as (address, _, count, params, _):
        options = Record(MATRIX, params)
        sums = sums_at(address, options)
        for entry in loop(0, count // options.width):
            for lane in loop(0, options.width, LANES):
                store(
                    sums.of_pair(entry, lane), arithmetic.result(sums.totals(entry, lane), options)
                )


def _centre(arithmetic: Any, block: Block, options: Record) -> None:
    """Turn the staged elements into their planes, with zeros where a patch overruns the block."""
    source, zero = Record(PAIRS, block.plan.pairs), constant(0)

    def convert(side: int, offset: Value, mask: Value, centre: Any, inside: Value) -> None:
        dtype, address = block.dtypes[side], block.places[side].data + offset
        x, counts = load(address, dtype, LANES), inside
        if MASKS in block.dtypes:
            counts = counts & (load(mask, U8, LANES) == 0) & ((x == x) | (options.skipna == 0))
        planes = arithmetic.planes(difference(x, centre[0]) - centre[1], counts)
        for number, plane in enumerate(planes):
            store(address + number * (source.y_plane if side else source.x_plane), plane)

    def centre_of(side: int, number: Value, lanes: int) -> list[Value]:
        """In two parts."""
        address = block.place_of(CENTRES + side, zero) + 8 * number
        parts = load(address, block.dtypes[side], lanes), load(address + options.lows, F64, lanes)
        return [part.splat() for part in parts]

    def mask_at(side: int, entry: Value, row: Value, lane: Value) -> Value:
        return block.address(MASKS + side, entry, row, lane) if MASKS in block.dtypes else zero

    entries = patch()[0]
    for entry in loop(0, (block.batch + (entries - 1)) // entries * entries):
        centre = centre_of(0, entry, 0)
        inside = lane_numbers(I32) < (entry < block.batch).to(I32) * LANES
        for row in loop(0, block.reduce, LANES):
            convert(0, entry * PITCH + 8 * row, mask_at(0, entry, row, zero), centre, inside)
    for lane in loop(0, block.inner, LANES):
        centre = centre_of(1, lane, LANES)
        inside = lane_numbers(I32) < (block.inner - lane).to(I32)
        for row in loop(0, block.reduce):
            offset = row * block.strides[1].reduce + 8 * lane
            convert(1, offset, mask_at(1, zero, row, lane), centre, inside)
