"""The loops over one block, written once and specialised by an op's arithmetic.

``sweep(job, frame, state, params, stage)`` takes in a block. A fold has a sweep for each way of
reading one, compiled when first needed, and also
``merge(state, other, capacity, to, left, right, count, paired)`` and
``finish(state, capacity, count, params, result)``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from nd4numba.shape import LANES, may_gather, may_transpose

from . import machine
from .blocks import (
    DenseRows,
    GatheredRows,
    OneRow,
    QuarteredRows,
    Rows,
    TransposedFours,
    TransposedRows,
    View,
)
from .flow import State, Variable, Variables, chosen, function, loop, when
from .fold import Fold, Map, Row, Variant
from .formats import read_elements, write_elements
from .tables import FIRST_BLOCK, LAST_BLOCK
from .vector import (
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
    opaque,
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

    @property
    def state_size(self) -> int:
        return sum(field.itemsize for field in self.fields)


folds: set[Variant] = set()  # that this process has used, so that a warm-up can complete them


def _code(variant: Variant, part: str, write: machine.Writer) -> machine.Code:
    # The cache's key covers our own sources only, so arithmetic from elsewhere is never stored.
    ours = variant.kind.__module__.startswith("nd4numba.kernels.")
    name = variant.name if ours else f"{variant.name} {id(variant.kind)}"
    return machine.code(name + part, write, ours)


def _kernel(variant: Variant) -> Kernel:
    addresses, (fields, result) = _code(variant, "", functools.partial(write_kernel, variant))
    if variant.output is None:
        folds.add(variant)
    depth = getattr(variant.kind(variant, ()), "depth", 1)
    return Kernel(addresses, tuple(map(np.dtype, fields)), result and np.dtype(result), depth)


kernel: Callable[..., Kernel] = functools.cache(_kernel)


def readers(variant: Variant) -> list[type[Rows]]:
    """Those that a plan may choose for a fold."""
    sizes = [dtype.itemsize for dtype in variant.inputs] + [1] * (variant.masked + variant.weighted)
    found: list[type[Rows]] = [DenseRows, QuarteredRows]
    if may_gather(sizes):
        found.append(GatheredRows)
        if may_transpose(kernel(variant).state_size, variant.kind.laborious):
            found += [TransposedRows, TransposedFours] if sizes == [4] else [TransposedRows]
    return found


def sweep(variant: Variant, rows: type[Rows]) -> int:
    """The address of a kernel's sweep. A map or a scan has only the one."""
    if variant.output is not None:
        return kernel(variant).addresses["sweep"]
    write = functools.partial(write_sweep, variant, rows)
    return _code(variant, f" by {rows.__name__}", write).addresses["sweep"]


def _identity(fold: Fold) -> Sequence[Value]:
    zeros = [constant(0, dtype, LANES) for dtype in fold.dtypes]
    weight = constant(0, F64, LANES) if fold.variant.weighted else None
    return fold.part(
        OneRow(fold.variant, Row(zeros, weight, constant(0, BOOL, LANES), constant(0)))
    )


def write_sweep(variant: Variant, rows: type[Rows], module: ir.Module) -> None:
    with function(module, "sweep", 5) as (job, frame, address, params, stage):
        view = View(variant, job, frame)
        states = _States(address, view.job.capacity, kernel(variant).fields)
        _fold(_arithmetic(variant, params), rows, view, states, stage)


def write_kernel(variant: Variant, module: ir.Module) -> tuple[list[str], str | None]:
    """All but a fold's sweeps. Returns the dtypes of the state and of the result."""
    with function(module, "sweep", 5) as (job, frame, address, params, stage):
        view = View(variant, job, frame)
        arithmetic = _arithmetic(variant, params)
        if isinstance(arithmetic, Map):
            _map(arithmetic, view)
            return [], None
        identity = _identity(arithmetic)
        fields = [value.dtype for value in identity]
        if variant.output is not None:
            state = _States(address, view.job.capacity, fields)
            _scan(arithmetic, view, state, identity, stage & FIRST_BLOCK != 0)
            return [field.name for field in fields], None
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
                new.set(chosen(keep, self.load(lane), new.get()))
        for at, field, value in zip(self.starts, self.fields, new.get(), strict=True):
            assert value.dtype == field
            # Seeing a choice of the old value, LLVM would use a masked store: very slow on AMD.
            store(at + lane * field.itemsize, opaque(value))


def _fold(fold: Fold, rows: type[Rows], view: View, states: _States, stage: Value) -> None:
    block = rows(view, smaller(view.job.depth, fold.depth))
    fewest = stage & FIRST_BLOCK  # groups that have no state to be merged into
    for number in block.stops():
        later = number >= fewest
        wanted, failed = Variable(constant(1, BOOL)), Variable(constant(1, BOOL, LANES))
        with when(later, likely=True):
            if fold.stops:
                wanted.set(~block.decided(states.load(block.at)[0] != 0))
            if short_cut := fold.extend(functools.partial(states.load, block.at), block):
                states.store(block.at, short_cut[0])
                wanted.set(block.anywhere(short_cut[1]))
                with when(wanted, likely=False):
                    failed.set(short_cut[1])
        with when(wanted):
            part = tuple(value.spread() for value in fold.part(block))
            with when(~later):
                states.store(block.at, part)
            with when(later):
                old = states.load(block.at)
                states.store(block.at, chosen(failed, fold.merge(old, part), old))
    with when(stage & LAST_BLOCK != 0):
        block.close(lambda source, target: states.store(target, states.load(source)))


def _scan(fold: Fold, view: View, states: _States, identity: Sequence[Value], fresh: Value) -> None:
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
                    block = OneRow(
                        view.variant,
                        view.row(view.elements(view.addresses(item, row, lane)), constant(0)),
                    )
                    shown = Variables(state.get())
                    state.set(fold.merge(state.get(), tuple(fold.part(block))))
                    with when(~exclusive):
                        shown.set(state.get())
                    view.write(item, row, lane, fold.finish(shown.get()))
                states.store(at, state.get(), shared)


def _pieces(view: View) -> Iterator[tuple[Value, Value]]:
    """Runs of whole vectors, and then the ragged one, moved back. If the job is ``spaced`` the
    runs are short, and come from four parts of the row in turn."""
    whole, spaced = view.lanes & -LANES, view.job.spaced != 0
    length = where(spaced, view.job.depth * LANES, larger(whole, LANES))
    share = where(spaced, whole // (4 * length) + 1 | 1, 1)
    count, final = where(spaced, 4 * share, 1), larger(view.lanes - LANES, 0)
    for turn in loop(0, count + (whole < view.lanes).to(I64)):
        start = ((turn & 3) * share + (turn >> 2)) * length
        ragged = turn == count
        yield where(ragged, final, start), where(ragged, final + 1, smaller(start + length, whole))


def _map(arithmetic: Map, view: View) -> None:
    arithmetic.begin()
    for item in loop(0, view.frame.items):
        for start, stop in _pieces(view):
            for lane in loop(start, stop, LANES):
                view.fetch(view.ahead(item, 0, lane))
                inputs = view.row(view.elements(view.addresses(item, 0, lane)), constant(0)).inputs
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
