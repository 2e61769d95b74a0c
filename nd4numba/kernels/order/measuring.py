"""Microkernels that turn keys back into values, to add them up or to place them on a grid."""

from __future__ import annotations

from llvmlite import ir

from ..simd.control import Record, Variable, function, loop, when
from ..simd.maths import across, multiply_add, truncated
from ..simd.vector import (
    F64,
    I64,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    smaller,
    store,
    where,
)
from .keys import to_values
from .records import REQUEST, SPREAD

_LANES = 8


def write_moments(kind: int, key: DType, module: ir.Module) -> None:
    """``moments(keys, count, step, spread)`` adds keys that lie ``step`` apart to a ``SPREAD``."""
    with function(module, "moments", 4) as (keys, count, step, address):
        spread = Record(SPREAD, address)
        below, size, total, squares = (
            Variable(constant(0, d, _LANES)) for d in (I64, I64, F64, F64)
        )

        def add(found: Value, position: Value) -> None:
            x = to_values(found, kind, spread.origin)
            present = lane_numbers(I64, _LANES) < count - position
            inside = present & (x >= spread.low) & (x <= spread.high)
            distance = where(inside, x * spread.scale - spread.centre * spread.scale, 0)
            below.set(below + (present & (x < spread.low)).to(I64))
            size.set(size + inside.to(I64))
            total.set(total + distance)
            squares.set(multiply_add(distance, distance, squares))

        with when(step == key.itemsize):
            for position in loop(0, count, _LANES):
                add(load(keys + position * step, key, _LANES), position)
        with when(step != key.itemsize):
            for position in loop(0, count, _LANES):
                found = constant(0, key, _LANES)
                for lane in range(_LANES):
                    found = found.replace(lane, load(keys + (position + lane) * step, key))
                add(found, position)
        sums = {"below": below, "count": size, "total": total, "squares": squares}
        spread.set(**{name: getattr(spread, name) + across(x.get()) for name, x in sums.items()})


def write_cells(kind: int, key: DType, module: ir.Module) -> None:
    """``cells(request, keys, count, cells)`` gives each key an int32 that never falls as keys
    rise: the cell of an even grid that its value is in."""
    with function(module, "cells", 4) as (address, keys, count, cells):
        request = Record(REQUEST, address)
        last = request.last_cell.to(F64)
        for position in loop(0, count, _LANES):
            x = to_values(load(keys + position * key.itemsize, key, _LANES), kind, request.zero)
            cell = (x - request.cell_start) * request.cell_scale
            store(cells + position * 4, truncated(smaller(larger(cell, 0), last)))
