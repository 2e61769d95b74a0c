"""The tile kernel: one worker's walk through its share of a job, for every op and layout."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir

from nd4numba.shape import LANES

from . import machine
from .flow import Variable, function, invoke, loop, read, repeat, stack, when
from .tables import (
    AFTER_BLOCK,
    AFTER_TILE,
    BEFORE_BLOCK,
    BEFORE_TILE,
    EVERY_PHASE,
    FINISH,
    JOIN,
    SLOTS,
    SWEEP,
    Call,
    Frame,
    Header,
    LoopRecord,
    Member,
    Move,
    Place,
)
from .vector import U8, Operand, Value, builders, constant, load, match, smaller, store, where

_MOST_LOOPS = 64  # NumPy's limit on rank
_JOIN_LANES = 8 * LANES
# Arrays are passed by ``id``, since asking NumPy for an address takes longer than a small
# reduction. The data pointer is the first field after the object's header, in NumPy's stable ABI.
_DATA_FIELD = object.__basicsize__


@functools.cache
def walker() -> tuple[int, Callable[[bytes], None]]:
    """The address of ``walk(call, phases, worker, workers)``, and a whole job on this thread."""
    addresses = machine.code("walk", write_walker).addresses
    return addresses["walk"], ctypes.CFUNCTYPE(None, ctypes.c_char_p)(addresses["alone"])


def write_walker(module: ir.Module) -> None:
    with function(module, "walk", 4) as (call, phases, worker, workers):
        walk = _Walk(call, worker, workers)
        with when(phases & SWEEP != 0):
            walk.sweep()
        with when((phases & JOIN != 0) & (walk.job.splits > 1)):
            walk.join()
        with when((phases & FINISH != 0) & (walk.job.splits > 1)):
            for tile in walk.share(walk.job.tiles):
                walk.enter(tile)
                walk.finish(walk.partial(tile))
    with function(module, "alone", 1) as (call,):
        builders[-1].call(
            module.get_global(f"{module.name}_walk"),
            [v.raw for v in match(call, EVERY_PHASE, 0, 1)],
        )


def _data(array: Value) -> Value:
    return load(array + _DATA_FIELD)


class _Walk:
    def __init__(self, call: Value, worker: Value, workers: Value) -> None:
        given = read(Call, call)
        self.arrays = call + 8 * len(Call._fields)
        self.worker, self.workers = worker, workers
        self.table, self.params = given.job, _data(given.params)
        self.job = job = read(Header, given.job)
        self.decided = _data(given.work)
        self.partials = (self.decided + job.flag_bytes + 63) & -64
        tasks = where(job.splits > 1, job.tiles * job.splits, 0)
        self.scratch = self.partial(tasks) + worker * job.scratch_bytes
        self.positions = stack(_MOST_LOOPS)
        self.frame = stack(len(Frame._fields) + SLOTS * len(Place._fields))

    def share(self, count: Value) -> Iterator[Value]:
        return loop(count * self.worker // self.workers, count * (self.worker + 1) // self.workers)

    def partial(self, task: Value) -> Value:
        return self.partials + task * self.job.state_bytes

    def members(self) -> Iterator[Any]:
        for index in loop(0, self.job.member_count):
            yield read(Member, self.job.members, index)

    def locate(self, number: Operand, first: Operand, last: Value) -> None:
        """Set the positions of some loops, and the block's sides, from a tile's or step's
        number."""
        rest = Variable(number)
        for index in loop(first, last):
            record = read(LoopRecord, self.job.loops, index)
            position = rest % record.trips * record.chunk
            rest.set(rest // record.trips)
            store(self.positions + index * 8, position)
            store(self.frame + record.side * 8, smaller(record.chunk, record.extent - position))

    def enter(self, tile: Value) -> None:
        for index, side in enumerate((self.job.items, self.job.rows, self.job.lanes, 1)):
            store(self.frame + 8 * index, side)
        self.locate(tile, 0, self.job.kept_count)

    def move(self, moment: int, state: Value) -> None:
        inward = moment in (BEFORE_TILE, BEFORE_BLOCK)
        loops = self.job.kept_count if moment in (BEFORE_TILE, AFTER_TILE) else self.job.loop_count
        # The kernel must be told where an output goes before the block is swept.
        end = AFTER_TILE if moment == BEFORE_BLOCK else moment + 1
        for index in loop(load(self.job.moments + 8 * moment), load(self.job.moments + 8 * end)):
            move = read(Move, self.job.moves, index)
            address = Variable(move.offset)
            with when(move.array >= 0):
                address.set(address + _data(load(self.arrays + move.array * 8)))
            for axis in loop(0, loops):
                address.set(
                    address + load(self.positions + axis * 8) * load(move.strides + axis * 8)
                )
            buffer = where(move.in_state != 0, state, self.scratch) + move.buffer
            with when((move.mover != 0) & (move.when == moment)):
                ends = (address, buffer) if inward else (buffer, address)
                invoke(move.mover, *ends, self.frame, move.sides)
            if moment == BEFORE_BLOCK:
                place = self.frame + 8 * len(Frame._fields) + move.slot * (8 * len(Place._fields))
                store(place, where(move.mover != 0, buffer, address))
                store(place + 8, address)

    def sweep(self) -> None:
        job = self.job
        for task in self.share(job.tiles * job.splits):
            split, tile = task // job.tiles, task % job.tiles
            state = where(job.splits > 1, self.partial(task), self.scratch)
            self.enter(tile)
            self.move(BEFORE_TILE, state)
            first = job.steps * split // job.splits
            # A stale flag costs time but changes no result, so it needs no lock.
            decided = Variable(job.stops != 0)
            with when(decided):
                decided.set(load(self.decided + tile, U8) != 0)
            for step in loop(
                first, where(decided, first + 1, job.steps * (split + 1) // job.splits)
            ):
                self.locate(step, job.kept_count, job.loop_count)
                with when(decided):
                    store(self.frame + 8 * Frame._fields.index("rows"), 0)
                self.move(BEFORE_BLOCK, state)
                fresh = where((step == first) & (job.carried == 0), 1, 0)
                for member in self.members():
                    invoke(
                        member.sweep,
                        self.table,
                        self.frame,
                        state + member.state,
                        self.params + member.params,
                        fresh,
                    )
                self.move(AFTER_BLOCK, state)
            with when(job.wrap > 1):
                for member in self.members():
                    self.unwrap(member, state + member.state)
            with when(job.splits == 1):
                self.finish(state)
            with when(job.stops != 0):
                self.note_if_decided(tile, state)

    def unwrap(self, member: Any, state: Value) -> None:
        """Merge rows that were laid side by side, by halves, leaving ``items x lanes`` packed."""
        job, frame = self.job, read(Frame, self.frame)
        half = Variable(job.wrap >> 1)
        with repeat(lambda: half > 0):
            with when(frame.lanes == 1):
                invoke(member.merge, state, state, job.capacity, 0, 0, LANES, frame.items * half, 1)
            for item in loop(0, where(frame.lanes == 1, 0, frame.items)):
                left, count = item * job.width, half * frame.lanes
                to = where(half == 1, item * frame.lanes, left)
                invoke(member.merge, state, state, job.capacity, to, left, left + count, count, 0)
            half.set(half >> 1)

    def note_if_decided(self, tile: Value, state: Value) -> None:
        frame = read(Frame, self.frame)
        every = Variable(constant(1, U8))
        for item in loop(0, frame.items):
            lane = Variable(0)
            with repeat(lambda lane=lane: (lane < frame.lanes) & (every != 0)):  # type: ignore[misc]
                every.set(load(state + item * self.job.pitch + lane, U8))
                lane.set(lane + 1)
        with when(every != 0):
            store(self.decided + tile, every)

    def join(self) -> None:
        """Merge each tile's partial states in a fixed order. Workers share out the lanes."""
        job = self.job
        pieces = (job.items * job.pitch + (_JOIN_LANES - 1)) // _JOIN_LANES
        for piece in self.share(job.tiles * pieces):
            tile, lane = piece // pieces, piece % pieces * _JOIN_LANES
            count = smaller(_JOIN_LANES, job.items * job.pitch - lane)
            for split in loop(1, job.splits):
                state, other = self.partial(tile), self.partial(split * job.tiles + tile)
                for member in self.members():
                    invoke(
                        member.merge,
                        state + member.state,
                        other + member.state,
                        job.capacity,
                        lane,
                        lane,
                        lane,
                        count,
                        0,
                    )

    def finish(self, state: Value) -> None:
        count = read(Frame, self.frame).items * self.job.pitch
        for member in self.members():
            with when(member.finish != 0):
                invoke(
                    member.finish,
                    state + member.state,
                    self.job.capacity,
                    count,
                    self.params + member.params,
                    self.scratch + member.result,
                )
        self.move(AFTER_TILE, state)
