"""Microkernels that add up the values of keys, or place keys on a grid."""

from __future__ import annotations

import math

from llvmlite import ir

from ..simd.control import Record, Variable, function, loop
from ..simd.maths import across, multiply_add, truncated
from ..simd.packing import register_lanes
from ..simd.vector import (
    F64,
    I32,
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
from .records import INTEGER, REQUEST, SPREAD

_LANES = 8


def write_moments(kind: int, key: DType, module: ir.Module) -> None:
    """``moments(keys, count, step, spread)`` adds keys that lie ``step`` apart to a ``SPREAD``."""
    lanes = register_lanes(F64)
    with function(module, "moments", 4) as (keys, count, step, address):
        spread = Record(SPREAD, address)
        below, size, total, squares = (
            Variable(constant(0, d, lanes)) for d in (I64, I64, F64, F64)
        )
        least, most = Variable(spread.least.splat(lanes)), Variable(spread.most.splat(lanes))
        origin = spread.origin.to(key).splat(lanes)
        low, high, scale = (x.splat(lanes) for x in (spread.low, spread.high, spread.scale))
        centre = spread.centre * scale

        def add(x: Value) -> None:
            inside = (x >= low) & (x <= high)
            distance = where(inside, multiply_add(x, scale, -centre), 0)
            below.set(below + (x < low).to(I64))
            size.set(size + inside.to(I64))
            total.set(total + distance)
            squares.set(multiply_add(distance, distance, squares))
            x = where(inside, x, math.nan)
            least.set(smaller(x, least))
            most.set(larger(x, most))

        adjacent = where(step == key.itemsize, count & -lanes, 0)
        for position in loop(0, adjacent, lanes):
            add(to_values(load(keys + position * step, key, lanes), kind, origin))
        for position in loop(adjacent, count, lanes):
            gathered = constant(0, key, lanes)
            for lane in range(lanes):
                gathered = gathered.replace(lane, load(keys + (position + lane) * step, key))
            present = lane_numbers(I64, lanes) < count - position
            add(where(present, to_values(gathered, kind, origin), math.nan))
        sums = {"below": below, "count": size, "total": total, "squares": squares}
        spread.set(**{name: getattr(spread, name) + across(x.get()) for name, x in sums.items()})
        spread.set(least=across(least.get(), smaller), most=across(most.get(), larger))


def write_cells(kind: int, key: DType, module: ir.Module) -> None:
    """``cells(request, keys, count, cells)`` gives each key an int32: its bin, if that is sure, or
    else the complement of the cell of an even grid that its value is in."""
    with function(module, "cells", 4) as (address, keys, count, cells):
        request = Record(REQUEST, address)
        last = request.last_cell.to(F64)
        for is_even in (False, True) if kind < INTEGER else (False,):
            applies = request.sure_reach > 0 if is_even else request.sure_reach <= 0
            for position in loop(0, where(applies, count, 0), _LANES):
                x = to_values(load(keys + position * key.itemsize, key, _LANES), kind, request.zero)
                cell = smaller(larger((x - request.cell_start) * request.cell_scale, 0), last)
                number = ~truncated(cell)
                if is_even:
                    place = truncated(along := cell * request.bins_per_cell)
                    is_sure = abs(along - place.to(F64) - 0.5) < request.sure_reach
                    number = where(is_sure, place, number)
                store(cells + position * 4, number)


def write_buckets(key: DType, module: ir.Module) -> None:
    """``buckets(request, keys, count, numbers)`` is like ``cells``, by each key's leading bits."""
    with function(module, "buckets", 4) as (address, keys, count, numbers):
        request = Record(REQUEST, address)
        bounds = request.bucket_low, request.bucket_high, request.bucket_shift
        low, high, shift = (bound.to(key).splat(_LANES) for bound in bounds)
        for position in loop(0, count, _LANES):
            x = smaller(larger(load(keys + position * key.itemsize, key, _LANES), low), high)
            store(numbers + position * 4, ((x >> shift) - (low >> shift)).to(I32))
