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
    FIRST_BLOCK,
    HEADER,
    JOIN,
    LAST_BLOCK,
    OPERANDS,
    PARAMS,
    QUEUE_BYTES,
    SLOTS,
    START,
    SWEEP,
    WORK,
    Frame,
    Header,
    LoopRecord,
    Member,
    Move,
    Place,
    Queue,
)
from .vector import (
    U8,
    Operand,
    Value,
    builders,
    constant,
    load,
    match,
    smaller,
    store,
    take_number,
    where,
)

_MOST_LOOPS = 64  # NumPy's limit on rank
_JOIN_LANES = 8 * LANES
# Arrays are passed by ``id``, since asking NumPy for an address takes longer than a small
# reduction. The data pointer is the first field after the object's header, in NumPy's stable ABI.
_DATA_FIELD = object.__basicsize__
_TUPLE_ITEMS = tuple.__basicsize__
_HELPED = 3  # a worker that is done takes tasks from so many others


@functools.cache
def walker() -> tuple[int, Callable[[tuple[Any, ...]], None]]:
    """The address of ``walk(call, phases, worker, workers)``, and a whole job on this thread."""
    addresses = machine.code("walk", write_walker).addresses
    return addresses["walk"], ctypes.CFUNCTYPE(None, ctypes.py_object)(addresses["alone"])


def write_walker(module: ir.Module) -> None:
    with function(module, "walk", 4) as (call, phases, worker, workers):
        walk = _Walk(call, worker, workers)
        with when(phases & START != 0):
            walk.start()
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


class _Walk:
    def __init__(self, call: Value, worker: Value, workers: Value) -> None:
        self.call, self.worker, self.workers = call, worker, workers
        self.table, self.params, self.decided = map(self.data, (HEADER, PARAMS, WORK))
        self.job = job = read(Header, self.table)
        self.partials = (self.decided + job.flag_bytes + 63) & -64
        tasks = where(job.splits > 1, job.tiles * job.splits, 0)
        self.scratch = self.partial(tasks) + worker * job.scratch_bytes
        self.positions = stack(_MOST_LOOPS)
        self.frame = stack(len(Frame._fields) + SLOTS * len(Place._fields))

    def data(self, position: Operand) -> Value:
        return load(load(self.call + _TUPLE_ITEMS + position * 8) + _DATA_FIELD)

    def queue(self, owner: Value) -> Value:
        return self.scratch + (owner + 1 - self.worker) * self.job.scratch_bytes - QUEUE_BYTES

    def start(self) -> None:
        """Clear the flags, and give each worker an equal run of the tasks."""
        for flag in loop(0, self.job.flag_bytes):
            store(self.decided + flag, constant(0, U8))
        count = self.job.tiles * self.job.splits
        for owner in loop(0, self.workers):
            for field in range(len(Queue._fields)):
                store(self.queue(owner) + 8 * field, count * (owner + field) // self.workers)

    def tasks(self) -> Iterator[Value]:
        """This worker's own, and then what slower ones have left. Who does a task changes no
        bit."""
        for turn in loop(0, smaller(self.workers, 1 + _HELPED)):
            queue = self.queue((self.worker + turn) % self.workers)
            task = Variable(take_number(queue))
            with repeat(lambda task=task, queue=queue: task < read(Queue, queue).end):  # type: ignore[misc]
                yield task.get()
                task.set(take_number(queue))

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
                address.set(address + self.data(OPERANDS + move.array))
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
        for task in self.tasks():
            split, tile = task // job.tiles, task % job.tiles
            state = where(job.splits > 1, self.partial(task), self.scratch)
            self.enter(tile)
            self.move(BEFORE_TILE, state)
            first = job.steps * split // job.splits
            # A stale flag costs time but changes no result, so it needs no lock.
            decided = Variable(job.stops != 0)
            with when(decided):
                decided.set(load(self.decided + tile, U8) != 0)
            end = where(decided, first + 1, job.steps * (split + 1) // job.splits)
            for step in loop(first, end):
                self.locate(step, job.kept_count, job.loop_count)
                with when(decided):
                    store(self.frame + 8 * Frame._fields.index("rows"), 0)
                self.move(BEFORE_BLOCK, state)
                stage = where((step == first) & (job.carried == 0), FIRST_BLOCK, 0)
                stage = stage | where(step == end - 1, LAST_BLOCK, 0)
                for member in self.members():
                    invoke(
                        member.sweep,
                        self.table,
                        self.frame,
                        state + member.state,
                        self.params + member.params,
                        stage,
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
        paired = (frame.lanes == 1) | (job.dealt != 0)
        half = Variable(job.wrap >> 1)
        with repeat(lambda: half > 0):
            with when(paired):
                count = frame.items * frame.lanes * half
                invoke(member.merge, state, state, job.capacity, 0, 0, LANES, count, 1)
            for item in loop(0, where(paired, 0, frame.items)):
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
        """Merge each tile's partial states as a fixed tree. Workers share out the lanes."""
        job = self.job
        pieces = (job.items * job.pitch + (_JOIN_LANES - 1)) // _JOIN_LANES
        for piece in self.share(job.tiles * pieces):
            tile, lane = piece // pieces, piece % pieces * _JOIN_LANES
            count = smaller(_JOIN_LANES, job.items * job.pitch - lane)
            reach = Variable(1)
            with repeat(lambda reach=reach: reach < job.splits):  # type: ignore[misc]
                for split in loop(0, job.splits - reach, 2 * reach):
                    state = self.partial(split * job.tiles + tile)
                    other = self.partial((split + reach) * job.tiles + tile)
                    for member in self.members():
                        pair = state + member.state, other + member.state
                        invoke(member.merge, *pair, job.capacity, lane, lane, lane, count, 0)
                reach.set(2 * reach)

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
