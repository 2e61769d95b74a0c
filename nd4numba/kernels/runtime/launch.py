"""Starting the tile loop: on this thread, on Numba's threads, or on the pool. All give the same
bits. A long job comes back here every so often, which is when Python sees Ctrl-C."""

from __future__ import annotations

import functools
import math
from time import perf_counter
from typing import Any

import numpy as np
from numba import from_dtype, int64

from ..compiler import llvm
from ..compiler.intrinsics import BYTES, VIEWS
from ..parallel import BUSY, COMBINE, DONE, FINALIZE, PROCESS, START, run_parallel, run_share
from ..records import CURSOR, KERNEL, OPERAND, PLAN
from . import threads

Arguments = tuple[Any, ...]  # of the tile loop, up to its views

_RECORDS = [from_dtype(record)[::1] for record in (PLAN, OPERAND, KERNEL, CURSOR)]
_ARRAYS = (*_RECORDS, BYTES, BYTES, VIEWS)
_gate = np.zeros(1, np.int64)


@functools.cache
def serial_entry() -> Any:
    return llvm.jitted(run_share, int64(*_ARRAYS, int64, int64, int64))


@functools.cache
def parallel_entry() -> Any:
    serial_entry()  # which it calls by name
    threads.layer()
    return llvm.jitted(run_parallel, int64(*_ARRAYS, int64[::1], int64, int64, int64))


class Pace:
    """Whether threads are paying off for a short job. They do not while other processes fill the
    cores, since each launch then waits for a thread that is not running."""

    _MOST_CREDIT, _MOST_DEBT = 0.02, 0.004  # seconds

    def __init__(self) -> None:
        self.launches = 0
        self.serial_seconds = math.inf  # the best that one thread has done
        self.debt = 0.0  # what threads have lost against that of late
        self.serial_until = 0.0

    def wants_threads(self, now: float) -> bool:
        self.launches += 1
        return now >= self.serial_until and self.launches != 4  # one run sets the yardstick

    def note(self, threaded: bool, seconds: float, now: float) -> None:
        if not threaded:
            self.serial_seconds = min(self.serial_seconds, seconds)
        elif self.serial_seconds < math.inf:
            self.debt = max(self.debt + seconds - self.serial_seconds, -self._MOST_CREDIT)
            if self.debt > self._MOST_DEBT:
                self.serial_until, self.debt = now + min(16 * self.debt, 1.0), 0.0


def on_threads(arguments: Arguments, shared: int, workers: int, pace: Pace | None) -> None:
    """Run a job, with its ``shared`` phases across threads if that is safe and worth it."""
    start, status = perf_counter(), BUSY
    if threads.allowed() and (pace is None or pace.wants_threads(start)):
        status = _launch(arguments, START, shared, workers)
    if status == BUSY:
        status, workers = serial_entry()(*arguments, START | PROCESS | COMBINE | FINALIZE, 0, 1), 1
    if status != DONE:
        resume(arguments, shared, workers)
    elif pace is not None:
        now = perf_counter()
        pace.note(workers > 1, now - start, now)


def resume(arguments: Arguments, shared: int, workers: int) -> None:
    """Take a paused job to its end."""
    status, cursors = None, arguments[3]
    while status != DONE:
        cursors["paused"][0] = DONE
        launch = _on_pool if workers == 1 or status == BUSY else _launch
        status = launch(arguments, PROCESS, shared, workers)


def _launch(arguments: Arguments, phase: int, shared: int, workers: int) -> int:
    if threads.needs_pool():
        return _on_pool(arguments, phase, shared, workers)
    return parallel_entry()(*arguments, _gate, phase, shared, workers)


def _on_pool(arguments: Arguments, phase: int, shared: int, workers: int) -> int:
    """What ``run_parallel`` does, with Python's threads for its ``prange``."""
    run, status = functools.partial(serial_entry(), *arguments), DONE
    while phase <= FINALIZE and status == DONE:
        if phase & shared:
            threads.share_out(lambda worker, phase=phase: run(phase, worker, workers), workers)  # type: ignore[misc]
        else:
            run(phase, 0, workers if phase == START else 1)
        status, phase = int(arguments[3]["paused"][0]), 2 * phase
    return status
