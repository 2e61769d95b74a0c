"""Starting the tile loop: on this thread, on Numba's threads, or on the pool. All give the same
bits. A long job comes back here every so often, which is when Python sees Ctrl-C."""

from __future__ import annotations

import functools
import math
from time import perf_counter, thread_time
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import from_dtype, int64
from numpy.typing import NDArray

from nd4numba.shape import round_up

from ..compiler import llvm
from ..compiler.intrinsics import BYTES, VIEWS
from ..parallel import (
    BUSY,
    COMBINE,
    DONE,
    EVERY_PHASE,
    FINALIZE,
    PROCESS,
    START,
    run_parallel,
    run_share,
)
from ..records import CURSOR, KERNEL, OPERAND, PLAN
from . import threads
from .threads import POOL, PRANGE, SERIAL, is_alone

if TYPE_CHECKING:
    from ..plans.tables import Tables

Array = NDArray[Any]
Arguments = tuple[Any, ...]  # of the tile loop, up to its views

_RECORDS = [from_dtype(record)[::1] for record in (PLAN, OPERAND, KERNEL, CURSOR)]
_ARRAYS = (*_RECORDS, BYTES, BYTES, VIEWS)
_WAKING_SECONDS = 0.0002
_TOLERATED_SHARE = 0.2  # of the time, that stalled launches may take
_MOST_DEBT, _REST_SECONDS = 0.01, 0.1
_ONE_CORE_BYTES = 10e9  # a second, as a first guess
_LONGEST_WATCHED = 256 << 20  # bytes; a longer job hardly feels a stall

# One workspace is kept between calls: allocating it is a tenth of a job that fits the cache.
SPARE_WORKERS, SPARE_BYTES = 64, 384 << 10
spare: list[tuple[Array, Array]] = []
_gate = np.zeros(1, np.int64)


@functools.cache
def serial_entry() -> Any:
    return llvm.jitted(run_share, int64(*_ARRAYS, int64, int64, int64))


@functools.cache
def parallel_entry() -> Any:
    serial_entry()  # which it calls by name
    threads.layer()
    return llvm.jitted(run_parallel, int64(*_ARRAYS, int64[::1], int64, int64, int64))


def new_space(workers: int, size: int, is_cleared: bool = False) -> tuple[Array, Array]:
    """Cursors, and a workspace, each starting on a cache line."""
    start = round_up(workers * CURSOR.itemsize, 64)
    memory = (np.zeros if is_cleared else np.empty)(start + size + 64, np.uint8)
    memory = memory[-memory.ctypes.data % 64 :]
    return memory[: workers * CURSOR.itemsize].view(CURSOR), memory[start:]


class Launcher:
    """Runs a job, with its ``shared`` phases across threads where that is safe and worth it.

    Threads are not worth it for a short job while other processes fill the cores, since each
    launch then waits for a thread that is not running. So a short job's second run is serial, to
    set a time limit, and it goes back to that for a while once threads have overrun it enough. A
    job beyond the cache starts with a guess at its limit, and is timed alone only if it overruns.
    """

    def __init__(self, tables: Tables, workers: int, shared: int) -> None:
        self.records = tables.header, tables.operands, tables.kernels
        self.tables, self.workers, self.shared = tables, workers, shared
        self.workspace_bytes = tables.workspace_bytes(workers)
        self.is_guarded = any(kernel.specialization.guarded for kernel in tables.plan.work.kernels)
        fits = workers <= SPARE_WORKERS and self.workspace_bytes <= SPARE_BYTES
        self.is_small = fits and not self.is_guarded
        self.entry = serial_entry()  # the parallel one takes its place once that is usual
        self.is_usual, self.careful_runs = False, 0
        work = tables.plan.work
        is_guessed = work.large and work.input_bytes <= _LONGEST_WATCHED
        self.time_limit = work.cost * work.input_bytes / _ONE_CORE_BYTES if is_guessed else math.inf
        self.is_timed = False
        self.debt = self.last_stall = self.serial_until = 0.0

    def run(self, params: Array, views: tuple[Array, ...]) -> None:
        """``views`` has an array for each operand. Their layouts are taken on trust."""
        try:
            space = (
                spare.pop()
                if self.is_small
                else new_space(self.workers, self.workspace_bytes, self.is_guarded)
            )
        except IndexError:
            space = new_space(SPARE_WORKERS, SPARE_BYTES)
        plan, operands, kernels = self.records
        cursors, workspace = space
        if self.workers == 1:
            status = self.entry(
                plan, operands, kernels, cursors, workspace, params, views, EVERY_PHASE, 0, 1
            )
        elif self.is_usual and threads.usual and not is_alone():
            start = perf_counter()
            status = self.entry(
                plan, operands, kernels, cursors, workspace, params, views,
                _gate, START, self.shared, self.workers,
            )  # fmt: skip
            if perf_counter() - start > self.time_limit:
                self._note_stall(start)
        else:
            status = self._with_care((plan, operands, kernels, cursors, workspace, params, views))
        if status != DONE:
            self._finish((plan, operands, kernels, cursors, workspace, params, views), status)
        if self.is_small and not spare:
            spare.append(space)

    def run_aside(self, params: Array, views: tuple[Array, ...], held: object = None) -> None:
        """For a job whose blocks are so long that Ctrl-C would go unheard in one. The workers are
        then left to end their blocks, and write no result. Until they do they keep what is
        ``held``, of which the records have only addresses."""
        cursors, workspace = new_space(self.workers, self.workspace_bytes, self.is_guarded)
        arguments, workers = (*self.records, cursors, workspace, params, views), self.workers
        kept = self, held

        def run(phase: int, worker: int, _: object = kept) -> None:
            serial_entry()(*arguments, phase, worker, workers)

        try:
            run(START, 0)
            for phase in (PROCESS, COMBINE, FINALIZE):
                while True:
                    threads.each(functools.partial(run, phase), range(workers), stands_by=True)
                    if not cursors["paused"][0]:
                        break
                    cursors["paused"][0] = DONE
        except BaseException:
            cursors["is_abandoned"] = True
            raise

    def _with_care(self, arguments: Arguments) -> int:
        """A run for which the way is chosen afresh."""
        way, start = threads.available(), perf_counter()
        self.careful_runs += way != SERIAL
        is_due = self.serial_until > 0 if self.tables.plan.work.large else self.careful_runs == 2
        if way != SERIAL and is_due and not self.is_timed:
            self._time_alone(arguments)
            return DONE
        if way == SERIAL or start < self.serial_until:
            self._finish(arguments, BUSY)
            return DONE
        if way == POOL:
            status = _on_pool(arguments, START, self.shared, self.workers)
        else:
            self.entry, self.is_usual = parallel_entry(), self.careful_runs > 1
            status = self.entry(*arguments, _gate, START, self.shared, self.workers)
        if perf_counter() - start > self.time_limit:
            self._note_stall(start)
        return status

    def _time_alone(self, arguments: Arguments) -> None:
        """By the thread's own clock, which leaves out other processes' turns, but may be coarse."""
        start, own_start = perf_counter(), thread_time()
        self._finish(arguments, BUSY)
        seconds = max(thread_time() - own_start, (perf_counter() - start) / 8)
        self.time_limit, self.is_timed = 2 * seconds + _WAKING_SECONDS, True
        self.debt = self.serial_until = 0.0

    def _note_stall(self, start: float) -> None:
        now = perf_counter()
        forgiven = _TOLERATED_SHARE * (start - max(self.last_stall, self.serial_until))
        self.debt, self.last_stall = max(0, self.debt - forgiven) + now - start, now
        if self.debt > _MOST_DEBT:
            self.is_usual, self.serial_until, self.debt = False, now + _REST_SECONDS, _MOST_DEBT

    def _finish(self, arguments: Arguments, status: int) -> None:
        """Take a job that has paused, or that has not started for want of threads, to its end."""
        workers, cursors = self.workers, arguments[3]
        if status == BUSY:
            workers, status = 1, serial_entry()(*arguments, EVERY_PHASE, 0, 1)
        while status != DONE:
            cursors["paused"][0] = DONE
            if workers > 1 and status != BUSY and threads.available() == PRANGE:
                status = parallel_entry()(*arguments, _gate, PROCESS, self.shared, workers)
            else:
                status = _on_pool(arguments, PROCESS, self.shared, workers)


def _on_pool(arguments: Arguments, phase: int, shared: int, workers: int) -> int:
    """What ``run_parallel`` does, with Python's threads for its ``prange``."""
    run, status = functools.partial(serial_entry(), *arguments), DONE
    while phase <= FINALIZE and status == DONE:
        if phase & shared:
            threads.each(lambda worker, phase=phase: run(phase, worker, workers), range(workers))  # type: ignore[misc]
        else:
            run(phase, 0, workers if phase == START else 1)
        status, phase = int(arguments[3]["paused"][0]), 2 * phase
    return status
