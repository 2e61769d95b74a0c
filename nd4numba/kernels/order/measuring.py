"""Microkernels that add up the values of keys, or place keys on a grid."""

from __future__ import annotations

import math

from llvmlite import ir

from ..records import LANES
from ..simd.control import Record, Variable, function, loop, when
from ..simd.maths import across, multiply_add, truncated
from ..simd.packing import register_lanes
from ..simd.vector import (
    BOOL,
    F64,
    I32,
    I64,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    prefetch,
    smaller,
    store,
    where,
)
from .keys import to_values
from .records import INTEGER, REQUEST, SPREAD

_LANES = 8
_ROUNDER = 1.5 * 2.0**52  # added to a small number, it leaves the nearest integer in the low bits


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
    """``cells(request, keys, count, cells, upcoming)`` gives each key an int32: its bin, if that is
    sure, or else the complement of the cell of an even grid that its value is in. Meanwhile it
    prefetches as many bytes from ``upcoming`` as the keys take."""
    with function(module, "cells", 5) as (address, keys, count, cells, upcoming):
        request = Record(REQUEST, address)
        last, scale = request.last_cell.to(F64), request.cell_scale * request.bins_per_cell
        for position in loop(0, count, LANES):
            offset = position * key.itemsize
            for line in range(0, LANES * key.itemsize, 64):
                prefetch(upcoming + offset + line)
            x = to_values(load(keys + offset, key, LANES), kind, request.zero) - request.cell_start
            numbers, is_sure = Variable(constant(0, I32, LANES)), Variable(constant(0, BOOL, LANES))
            with when((request.sure_reach > 0) & (kind < INTEGER)):
                centred = multiply_add(x, scale.splat(), -0.5)  # a bin's number, at its middle
                rounded = centred + _ROUNDER
                numbers.set(rounded.view(I64).to(I32))
                is_sure.set(abs(centred - (rounded - _ROUNDER)) < request.sure_reach)
            with when(~is_sure.all()):
                cell = smaller(larger(x * request.cell_scale, 0), last)
                numbers.set(where(is_sure, numbers, ~truncated(cell)))
            store(cells + position * 4, numbers)


def write_buckets(key: DType, module: ir.Module) -> None:
    """``buckets(request, keys, count, numbers)`` is like ``cells``, by each key's leading bits."""
    with function(module, "buckets", 4) as (address, keys, count, numbers):
        request = Record(REQUEST, address)
        bounds = request.bucket_low, request.bucket_high, request.bucket_shift
        low, high, shift = (bound.to(key).splat(_LANES) for bound in bounds)
        for position in loop(0, count, _LANES):
            x = smaller(larger(load(keys + position * key.itemsize, key, _LANES), low), high)
            store(numbers + position * 4, ((x >> shift) - (low >> shift)).to(I32))
