"""The loops over one block, written once and specialised by an op's arithmetic.

``sweep(job, frame, state, params, fresh)`` takes in a block. A fold also gets
``merge(state, other, capacity, to, left, right, count, paired)`` and
``finish(state, capacity, count, params, result)``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from nd4numba.shape import LANES

from . import machine
from .flow import State, Variable, Variables, function, loop, read, when
from .fold import Block, Fold, Map, Row, Variant
from .formats import read_elements, write_elements
from .maths import count_to_float, multiply_add
from .tables import INDEX, MASK, OUTPUT, WEIGHTS, Frame, Header, Place, Slot
from .vector import (
    BOOL,
    F64,
    I32,
    I64,
    U8,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    prefetch,
    shuffle,
    smaller,
    store,
    where,
)


class Kernel(NamedTuple):
    addresses: dict[str, int]
    fields: tuple[DType, ...]  # of the state
    result: DType | None  # as finish writes it
    depth: int


def _kernel(variant: Variant) -> Kernel:
    # The cache's key covers our own sources only, so arithmetic from elsewhere is never stored.
    ours = variant.kind.__module__.startswith("nd4numba.kernels.")
    name = variant.name if ours else f"{variant.name} {id(variant.kind)}"
    addresses, (fields, result) = machine.code(name, functools.partial(write_kernel, variant), ours)
    depth = getattr(variant.kind(variant, ()), "depth", 1)
    return Kernel(addresses, tuple(map(np.dtype, fields)), result and np.dtype(result), depth)


kernel: Callable[..., Kernel] = functools.cache(_kernel)


def write_kernel(variant: Variant, module: ir.Module) -> tuple[list[str], str | None]:
    with function(module, "sweep", 5) as (job, frame, address, params, fresh):
        view = _View(variant, job, frame)
        arithmetic = _arithmetic(variant, params)
        if isinstance(arithmetic, Map):
            _map(arithmetic, view)
            return [], None
        identity = arithmetic.part(_OneRow(variant, view.blank()))
        fields = [value.dtype for value in identity]
        state = _States(address, view.job.capacity, fields)
        if variant.output is not None:
            _scan(arithmetic, view, state, identity, fresh != 0)
            return [field.name for field in fields], None
        _fold(arithmetic, view, state, fresh != 0)
    with function(module, "merge", 8) as arguments:
        _merge(variant.kind(variant, ()), fields, *arguments)
    with function(module, "finish", 5) as (address, capacity, count, params, target):
        fold = _arithmetic(variant, params)
        for lane in loop(0, count, LANES):
            result = fold.finish(_States(address, capacity, fields).load(lane)).spread()
            size = result.dtype.itemsize
            write_elements(target + lane * size, result, result.dtype)
    return [field.name for field in fields], result.dtype.name


def _arithmetic(variant: Variant, params: Value) -> Any:
    values = [read_elements(params + 8 * i, dtype) for i, dtype in enumerate(variant.params)]
    return variant.kind(variant, values)


class _States:
    """States in memory: each field is an array of ``capacity`` lanes."""

    def __init__(self, address: Value, capacity: Value, fields: Sequence[DType]) -> None:
        self.fields = fields
        self.starts = [
            address + capacity * sum(f.itemsize for f in fields[:i]) for i in range(len(fields))
        ]

    def load(self, lane: Value) -> State:
        return tuple(
            load(at + lane * f.itemsize, f, LANES)
            for at, f in zip(self.starts, self.fields, strict=True)
        )

    def store(self, lane: Value, state: Sequence[Value], shared: Value | None = None) -> None:
        """Write a vector of states, but for its first ``shared`` lanes."""
        new = Variables([value.spread() for value in state])
        if shared is not None:
            with when(shared > 0, likely=False):
                keep = lane_numbers(I32) < shared.to(I32)
                new.set(
                    [where(keep, a, b) for a, b in zip(self.load(lane), new.get(), strict=True)]
                )
        for at, field, value in zip(self.starts, self.fields, new.get(), strict=True):
            assert value.dtype == field
            store(at + lane * field.itemsize, value)


class _View:
    """The operands of the current block."""

    def __init__(self, variant: Variant, job: Value, frame: Value) -> None:
        self.variant = variant
        self.job, self.frame = read(Header, job), read(Frame, frame)
        self.read = dict(enumerate(variant.inputs))
        if variant.weighted:
            self.read[WEIGHTS] = F64
        if variant.masked:
            self.read[MASK] = U8
        used = [*self.read, OUTPUT, INDEX]
        self.slots = {slot: read(Slot, self.job.slots, slot) for slot in used}
        self.places = {slot: read(Place, frame + 8 * len(Frame._fields), slot) for slot in used}
        self.lanes = self.frame.lanes * self.job.wrap

    def columns(self, last_first: bool = False) -> Iterator[tuple[Value, Value]]:
        """Each vector's first lane, and how many lanes it shares with the one before.

        A ragged last vector is moved back, so that nothing past the end is touched.
        """
        final = larger(self.lanes - LANES, 0)
        for lane in loop(0, self.lanes, LANES):
            if last_first:
                lane = where(lane == 0, (self.lanes - 1) & -LANES, lane - LANES)
            start = smaller(lane, final)
            yield start, lane - start

    def address(self, slot: int, item: Value, row: Value | int, lane: Value) -> Value:
        strides = self.slots[slot]
        return (
            self.places[slot].data + item * strides.item + row * strides.row + lane * strides.lane
        )

    def addresses(self, item: Value, row: Value | int, lane: Value) -> dict[int, Value]:
        return {slot: self.address(slot, item, row, lane) for slot in self.read}

    def ahead(self, item: Value, row: Value | int, lane: Value) -> dict[int, Value]:
        return {
            slot: self.places[slot].source
            + s.ahead
            + item * s.ahead_item
            + row * s.ahead_group
            + lane * s.ahead_lane
            for slot, s in self.slots.items()
            if slot in self.read
        }

    def fetch(self, addresses: dict[int, Value], rows: Value | int = 0) -> None:
        for slot, address in addresses.items():
            for line in range(0, LANES * self.read[slot].itemsize, 64):
                prefetch(address + rows * self.slots[slot].ahead_row + line)

    def row(self, addresses: dict[int, Value], number: Value, valid: Value | None = None) -> Row:
        values = {slot: read_elements(at, self.read[slot], LANES) for slot, at in addresses.items()}
        valid = constant(1, BOOL, LANES) if valid is None else valid
        if MASK in values:
            valid = valid & (values[MASK] != 0)
        return Row(
            [values[i] for i in range(len(self.variant.inputs))], values.get(WEIGHTS), valid, number
        )

    def blank(self) -> Row:
        """A row in which nothing counts."""
        zeros = [constant(0, dtype, LANES) for dtype in self.variant.kind(self.variant, ()).dtypes]
        weight = constant(0, F64, LANES) if self.variant.weighted else None
        return Row(zeros, weight, constant(0, BOOL, LANES), constant(0))

    def index(self, item: Value, lane: Value) -> Value:
        first = self.places[INDEX].data + item * self.slots[INDEX].item
        return load(self.job.lane_indices + lane * 8, I64, LANES) + first

    def write(self, item: Value, row: Value | int, lane: Value, value: Value) -> None:
        assert self.variant.output is not None
        write_elements(self.address(OUTPUT, item, row, lane), value.spread(), self.variant.output)


class _Rows(Block):
    """Whole rows, and then perhaps a ragged one, moved back to end where the data ends."""

    def __init__(
        self,
        view: _View,
        item: Value,
        first: Value,
        rows: Value,
        spacing: Value,
        lane: Value,
        ragged: Value,
    ) -> None:
        super().__init__(view.variant)
        self.view, self.item, self.start, self.rows, self.lane = view, item, first, rows, lane
        self.spacing, self.ragged = spacing, ragged > 0
        self.last = view.frame.rows - view.job.wrap
        self.addresses = view.addresses(item, first, lane)
        self.ahead = view.ahead(item, first, lane)
        self.unseen = (view.lanes - ragged * view.frame.lanes - lane).to(I32)

    def _last_addresses(self) -> dict[int, Value]:
        return self.view.addresses(self.item, self.last, self.lane)

    def visit(self, body: Callable[[Row], None], ahead: bool) -> None:
        view = self.view
        strides = {slot: view.slots[slot].row * view.job.wrap * self.spacing for slot in view.read}
        for number in loop(0, self.rows):
            if ahead:
                view.fetch(self.ahead, number * self.spacing)
            body(
                view.row(
                    {slot: at + number * strides[slot] for slot, at in self.addresses.items()},
                    number,
                )
            )
        with when(self.ragged):
            body(view.row(self._last_addresses(), self.rows, lane_numbers(I32) >= self.unseen))

    def first(self) -> Value:
        address = where(
            self.ragged & (self.rows == 0), self._last_addresses()[0], self.addresses[0]
        )
        return read_elements(address, self.variant.inputs[0], LANES)

    def anywhere(self, test: Value) -> Value:
        return (test & (lane_numbers(I32) < self.view.lanes.to(I32))).any()

    def extent(self) -> Value:
        extent = Variable(self.rows.to(F64).spread())
        with when(self.ragged):
            extent.set(extent + where(lane_numbers(F64) >= self.unseen.to(F64), extent.like(1), 0))
        return extent.get()

    def index(self, number: Value) -> Value:
        view, strides = self.view, self.view.slots[INDEX]
        row = multiply_add(
            count_to_float(number), (view.job.wrap * self.spacing).to(F64), self.start.to(F64)
        )
        first = (view.places[INDEX].data + self.item * strides.item).to(F64)
        lanes = load(view.job.lane_indices + self.lane * 8, F64, LANES) + first
        return multiply_add(smaller(row, self.last.to(F64)), strides.row.to(F64), lanes)


class _OneRow(Block):
    def __init__(self, variant: Variant, row: Row) -> None:
        super().__init__(variant)
        self.row = row

    def visit(self, body: Callable[[Row], None], ahead: bool) -> None:
        body(self.row)

    def first(self) -> Value:
        return self.row.x

    def extent(self) -> Value:
        return self.row.valid.to(F64)

    def index(self, number: Value) -> Value:
        return number.to(F64)


def _groups(view: _View, groups: Value) -> Iterator[tuple[Value, Value]]:
    """Each item and group of rows. Memory is read faster in several places at once, so the job
    may ask for a few items to take turns."""
    items, abreast = view.frame.items, view.job.abreast
    for batch in loop(0, items, abreast):
        for group in loop(0, groups):
            for item in loop(batch, smaller(batch + abreast, items)):
                yield item, group


def _fold(fold: Fold, view: _View, states: _States, fresh: Value) -> None:
    wrap = view.job.wrap
    whole, ragged = view.frame.rows // wrap, view.frame.rows % wrap
    depth = smaller(view.job.depth, fold.depth)
    groups = larger((whole + depth - 1) // depth, 1)
    # For the same reason, a group may take rows that lie far apart, and not neighbours.
    spaced = view.job.spaced != 0
    groups = where(spaced, groups | 1, groups)
    spacing, step = where(spaced, groups, 1), where(spaced, 1, depth)
    fewest, longer = whole // groups, whole % groups
    one_output = (view.frame.lanes == 1) & (wrap > 1)
    for item, group in _groups(view, groups):
        first = group * step
        rows = where(spaced, fewest + (group < longer).to(I64), smaller(depth, whole - first))
        extra = where(group == groups - 1, ragged, 0)
        later = ~fresh | (group > 0)
        for lane, shared in view.columns():
            at = item * view.job.width + lane
            wanted = Variable(constant(1, BOOL))
            if fold.stops:
                with when(later):
                    found = states.load(at)[0] != 0
                    wanted.set(~(found.all() | (one_output & found.any())))
            with when(wanted):
                part = fold.part(_Rows(view, item, first * wrap, rows, spacing, lane, extra))
                state = Variables([value.spread() for value in part])
                with when(later):
                    state.set(fold.merge(states.load(at), state.get()))
                states.store(at, state.get(), shared)


def _scan(
    fold: Fold, view: _View, states: _States, identity: Sequence[Value], fresh: Value
) -> None:
    exclusive = fold.params[-1] != 0
    depth = view.job.depth
    for item in loop(0, view.frame.items):
        for first in loop(0, view.frame.rows, depth):
            # Shared lanes get wrong results from the ragged vector, which its neighbour replaces.
            for lane, shared in view.columns(last_first=True):
                at = item * view.job.width + lane
                state = Variables([value.spread() for value in identity])
                with when(~fresh | (first > 0)):
                    state.set(states.load(at))
                ahead = view.ahead(item, first, lane)
                for row in loop(first, smaller(first + depth, view.frame.rows)):
                    view.fetch(ahead, row - first)
                    block = _OneRow(
                        view.variant, view.row(view.addresses(item, row, lane), constant(0))
                    )
                    shown = Variables(state.get())
                    state.set(fold.merge(state.get(), tuple(fold.part(block))))
                    with when(~exclusive):
                        shown.set(state.get())
                    view.write(item, row, lane, fold.finish(shown.get()))
                states.store(at, state.get(), shared)


def _map(arithmetic: Map, view: _View) -> None:
    for item in loop(0, view.frame.items):
        for lane, _ in view.columns():
            view.fetch(view.ahead(item, 0, lane))
            inputs = view.row(view.addresses(item, 0, lane), constant(0)).inputs
            view.write(item, 0, lane, arithmetic.value(inputs, view.index(item, lane)))


def _merge(fold: Any, fields: Sequence[DType], *arguments: Value) -> None:
    address, other, capacity, to, left, right, count, paired = arguments
    states, others = _States(address, capacity, fields), _States(other, capacity, fields)
    step = where(paired != 0, 2, 1)
    for lane in loop(0, count, LANES):
        a, b = (
            Variables(states.load(left + lane * step)),
            Variables(others.load(right + lane * step)),
        )
        with when(paired != 0):  # neighbouring lanes are merged, which halves many items at once
            both = list(zip(a.get(), b.get(), strict=True))
            a.set([shuffle(*pair, range(0, 2 * LANES, 2)) for pair in both])
            b.set([shuffle(*pair, range(1, 2 * LANES, 2)) for pair in both])
        states.store(to + lane, fold.merge(a.get(), b.get()))
