"""The microkernels that map each element, in a second round over a tile that has been reduced.

Their ``finalize`` writes each slice's *fit*, which is fields as an accumulator is. Their ``map``
takes the arguments of ``process``, and finds the fits as its ``result``.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np
from llvmlite import ir

from ..records import INDEX, LABELS, LANES, OUTPUT
from ..reducer import Mode, SliceMap, Specialization
from ..rows import OneRow, Row
from ..simd.control import Fields, Variable, function, loop, narrowed, stack, when
from ..simd.formats import bits_type, encode
from ..simd.vector import (
    F64,
    I64,
    DType,
    Value,
    constant,
    gather,
    larger,
    load,
    smaller,
    store,
    where,
    widths,
)
from .block import Block
from .loaders import Contiguous
from .microkernels import Accumulators, Kernel, arithmetic_of, code_for, kernel

_MOST_REPEATED = 5 * LANES  # the fits of the slices that are split, and a vector more


def reducing(specialization: Specialization) -> Specialization:
    """That of the first round, which is the plain reduction's."""
    return specialization._replace(mode=Mode.REDUCE, map=None, output=None)


def map_kernel(specialization: Specialization, labels: DType | None = None) -> Kernel:
    """With ``labels``, each element finds its own group's fit."""
    first = kernel(reducing(specialization))
    write = functools.partial(_write, specialization, first.fields, labels)
    addresses, size = code_for(specialization, f" by {labels} labels" * bool(labels), write)
    result = np.dtype((np.void, size))
    made = first._replace(specialization=specialization, result=result)
    process = {} if labels else {"process": first.process(Contiguous)}
    return made._replace(addresses=first.addresses | addresses | process)


def _map_of(specialization: Specialization, params: Value) -> SliceMap:
    assert specialization.map is not None
    return specialization.map(arithmetic_of(specialization, params))


def _write(
    specialization: Specialization, fields: Mapping[str, DType], labels: DType | None,
    module: ir.Module,
) -> int:  # fmt: skip
    """Returns the size of a fit."""
    with function(module, "finalize", 5) as (address, capacity, count, params, target):
        mapping = _map_of(specialization, params)
        for lane in loop(0, count, LANES):
            fit = mapping.fit(Accumulators(address, capacity, fields).load(lane)).map(Value.splat)
            dtypes = fit.dtypes()
            Accumulators(target, capacity, dtypes).store(lane, fit)
    with function(module, "map", 6) as (plan, cursor, _, params, _, result):
        block = Block(specialization, plan, cursor, labels)
        (_by_labels if labels else _by_slice)(
            _map_of(specialization, params), block, result, dtypes
        )
    return sum(dtype.itemsize for dtype in dtypes.values())


def _shown(mapping: SliceMap, fit: Fields, row: Row, *position: Value) -> Value:
    value = mapping.mapped(fit, row._replace(inputs=[*row.inputs, *position]))
    counts = OneRow(mapping.reducer.specialization, row).unskipped(row)
    return where(counts, value, mapping.absent)


def _by_slice(mapping: SliceMap, block: Block, result: Value, dtypes: Mapping[str, DType]) -> None:
    """The vectors are those that a ``Contiguous`` loader reads."""
    plan, split = block.plan, block.plan.split
    fits = Accumulators(result, plan.capacity, dtypes)
    room = stack(_MOST_REPEATED * sum(dtype.itemsize for dtype in dtypes.values()))
    repeated = Accumulators(room, constant(_MOST_REPEATED), dtypes)
    reach, last = plan.depth * split, block.reduce - split
    for entry in loop(0, block.batch):
        own = fits.starting_at(entry * plan.pitch)
        with when(split > 1):
            _repeat(own, repeated, block.inner)
        own.starts = {n: where(split > 1, repeated.starts[n], at) for n, at in own.starts.items()}
        for first in loop(0, block.reduce, reach):
            for lane, _ in block.vectors():
                place = Variable(lane)
                with when(lane >= block.inner):
                    place.set(lane % block.inner)
                fit, upcoming = own.load(place.get()), block.upcoming(entry, first, lane)
                number = Variable(0)
                for whole in loop(first, smaller(first + reach, block.reduce), split):
                    block.prefetch(upcoming, number.get())
                    number.set(number + 1)
                    at = smaller(whole, last)  # the tail is moved back
                    row = block.read(entry, at, lane)
                    index = [_position(block, entry, at, lane)] if mapping.reducer.indexed else []
                    _put(block, entry, at, lane, _shown(mapping, fit, row, *index))


def _repeat(fits: Accumulators, repeated: Accumulators, count: Value) -> None:
    """Split slices take turns along a vector, which may start at any of them."""
    with when(count == 1):
        with narrowed(0):
            only = fits.load(constant(0))
        repeated.store(constant(0), only.map(Value.splat))
    source = Variable(0)
    for lane in loop(0, where(count == 1, 0, count + LANES)):
        for name, dtype in fits.fields.items():
            store(repeated.address(name, lane), load(fits.address(name, source.get()), dtype))
        source.set(where(source + 1 == count, 0, source + 1))


def _position(block: Block, entry: Value, row: Value, lane: Value) -> Value:
    first = block.address(INDEX, entry, row, 0).to(F64)
    return load(block.plan.lane_indices + lane * 8, F64, LANES) + first


def _put(block: Block, entry: Value, row: Value, lane: Value, value: Value) -> None:
    """A tail that starts before its block holds noise there, which must not be written."""
    dtype = block.specialization.output
    assert dtype is not None
    bits, target = encode(value.splat(), dtype), block.address(OUTPUT, entry, row, lane)
    with when(row >= 0, likely=True):
        store(target, bits)
    with when(row < 0, likely=False):
        store(held := stack(LANES * dtype.itemsize), bits)
        for one in loop(larger(-row * block.inner - lane, 0), LANES):
            offset = one * dtype.itemsize
            store(target + offset, load(held + offset, bits_type(dtype)))


def _by_labels(mapping: SliceMap, block: Block, result: Value, dtypes: Mapping[str, DType]) -> None:
    """Each slice lies along a row. What whole vectors leave of it goes one element at a time."""
    output, whole = block.specialization.output, block.reduce & -LANES
    assert output is not None
    narrowest = 2 if output.kind == "c" else 1  # a complex vector has two lanes at least
    for entry in loop(0, block.batch):
        fits = Accumulators(result, block.plan.capacity, dtypes)
        fits, starts = fits.starting_at(entry * block.plan.width), block.addresses(entry, 0, 0)
        for lanes, start, stop in ((LANES, constant(0), whole), (1, whole, block.reduce)):
            with narrowed(max(lanes, narrowest)):
                for at in loop(start, stop, lanes):
                    places = {s: starts[s] + at * d.itemsize for s, d in block.dtypes.items()}
                    block.prefetch({s: place + 2048 for s, place in places.items() if lanes > 1})
                    with narrowed(lanes):
                        read = block.elements(places)
                    values = {slot: value.splat(widths[-1]) for slot, value in read.items()}
                    group = larger(values[LABELS].to(I64), 0)
                    fit = {
                        n: gather(fits.starts[n], group * d.itemsize, d) for n, d in dtypes.items()
                    }
                    row = block.row(values, constant(0), values[LABELS] >= 0)
                    value = _shown(mapping, Fields(**fit), row)
                    if lanes > 1:
                        block.write(entry, at, constant(0), value)
                    else:
                        block.write_one(entry, at, value)
