"""Microkernels that read elements, and keep the keys of those that count."""

from __future__ import annotations

from llvmlite import ir

from ..simd.control import Record, Variable, function, loop, repeat, when
from ..simd.formats import read_elements
from ..simd.maths import across, highest, lowest
from ..simd.packing import append, register_lanes
from ..simd.vector import (
    BOOL,
    I64,
    U8,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    opaque,
    prefetch,
    store,
    where,
)
from .keys import key_type, kind, to_keys
from .records import INTEGER, REQUEST, TALLY

_AHEAD = 2048  # bytes along a run


class _Run:
    """Neighbouring elements of one slice, with their mask if there is one."""

    def __init__(self, dtype: DType, data: Value, mask: Value | None) -> None:
        self.dtype, self.data, self.mask, self.key = dtype, data, mask, key_type(dtype)
        self.lanes = register_lanes(self.key)

    def keys(self, position: Value) -> Value:
        address = self.data + position * self.dtype.itemsize
        prefetch(address + _AHEAD)
        return to_keys(read_elements(address, self.dtype, self.lanes), self.dtype, self.key)

    def valid(self, position: Value) -> Value:
        if self.mask is None:
            return constant(1, BOOL, self.lanes)
        return load(self.mask + position, U8, self.lanes).to(self.key) != 0


def write_compact(dtype: DType, masked: bool, with_positions: bool, module: ir.Module) -> None:
    """``compact(data, mask, start, end, low, high, flip, keys, positions, room, tally)``.

    It stores the keys from ``low`` to ``high`` side by side. Given their ``positions`` to store
    too, it expects few, and stops once it has more than ``room``. The last vector is moved back to
    end where the run does, so there must be memory before a run that is shorter than one.
    """
    name = "compact_positions" if with_positions else "compact"
    with function(module, name, 11) as arguments:
        data, mask, start, end, *bounds, keys, positions, room, tally = arguments
        run = _Run(dtype, data, mask if masked else None)
        key, lanes = run.key, run.lanes
        low, high, flip = (bound.to(key).splat(lanes) for bound in bounds)
        at, top, full = Variable(start), Variable(keys), keys + room * key.itemsize
        counts = {name: Variable(constant(0, key, lanes)) for name in ("below", "missing", "valid")}

        def compact(position: Value, valid: Value) -> None:
            plain = run.keys(position)
            x = plain ^ flip if with_positions else plain
            tests = {"below": x < low, "missing": plain == highest(key), "valid": valid}
            for name, test in tests.items():
                if name != "missing" or kind(dtype) != INTEGER:
                    counts[name].set(counts[name] + (test & valid).to(key))
            kept = valid & ~((x < low) | (x > high))
            if not with_positions:
                top.set(append(top.get(), x, kept))
                return
            with when(kept.any()):
                append(positions + (top - keys), lane_numbers(key, lanes) + position.to(key), kept)
                top.set(append(top.get(), x, kept))

        def goes_on(reach: int) -> Value:
            return (at + reach <= end) & (top <= full) if with_positions else at + reach <= end

        with repeat(lambda: goes_on(lanes)):
            compact(at.get(), run.valid(at))
            at.set(at + lanes)
        with when(goes_on(1)):
            back = end - lanes
            place = lane_numbers(key, lanes) + back.to(key)
            compact(back, run.valid(back) & (place >= at.to(key)))
            at.set(end)
        totals = {name: across(count.get()).to(I64) for name, count in counts.items()}
        Record(TALLY, tally).set(reached=at, kept=(top - keys) // key.itemsize, **totals)


def write_peaks(dtype: DType, masked: bool, module: ir.Module) -> None:
    """``peaks(request, data, mask, count, groups, maxima)`` deals a run out among some groups, and
    finds the largest key of each. What does not make up a whole round is left out."""
    with function(module, "peaks", 6) as (address, data, mask, count, groups, maxima):
        run, request = _Run(dtype, data, mask if masked else None), Record(REQUEST, address)
        key, lanes = run.key, run.lanes
        high, flip = (bound.to(key).splat(lanes) for bound in (request.high, request.flip))
        for group in loop(0, groups, lanes):
            store(maxima + group * key.itemsize, constant(lowest(key), key, lanes))
        for first in loop(0, count - groups + 1, groups):
            for group in loop(0, groups, lanes):
                x, place = run.keys(first + group) ^ flip, maxima + group * key.itemsize
                x = where(run.valid(first + group) & (x <= high), x, lowest(key))
                store(place, opaque(larger(load(place, key, lanes), x)))


def write_encode(dtype: DType, module: ir.Module) -> None:
    """``encode(data, count, keys)``, for arrays that are padded to whole vectors."""
    with function(module, "encode", 3) as (data, count, keys):
        run = _Run(dtype, data, None)
        for position in loop(0, count, run.lanes):
            store(keys + position * run.key.itemsize, run.keys(position))
