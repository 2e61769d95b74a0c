"""A plan with its tables and its number of workers, ready to run on any arrays of its layout."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from ..parallel import COMBINE, FINALIZE, PROCESS, START
from ..records import CURSOR
from . import launch, schedule
from .tables import Tables
from .work import Work

Array = NDArray[Any]

THREAD_BYTES = 256 << 10  # below this, waking the threads costs more than they save
_EVERY_PHASE = START | PROCESS | COMBINE | FINALIZE

# One workspace is kept between calls: allocating it is a tenth of a job that fits the cache.
_SPARE_WORKERS, _SPARE_BYTES = 64, 384 << 10
_spare: list[tuple[Array, Array]] = []


def allowance(work: Work) -> int:
    """What promise 1 leaves for the workspace and the cursors, after Python's own small needs."""
    return max(4 << 20, work.input_bytes // 50) - (256 << 10)


def _new_space(workers: int, size: int) -> tuple[Array, Array]:
    """Cursors, and a workspace that starts on a cache line."""
    memory = np.empty(size + 64, np.uint8)
    return np.empty(workers, CURSOR), memory[-memory.ctypes.data % 64 :]


def _workers(tables: Tables, threads: int) -> int:
    room = allowance(tables.plan.work) - tables.workspace_bytes(0)
    return min(threads, tables.tasks, max(2, room // (tables.scratch_bytes + CURSOR.itemsize)))


class Job:
    def __init__(self, work: Work, threads: int | None = None) -> None:
        threads = threads or numba.config.NUMBA_NUM_THREADS
        if work.input_bytes < THREAD_BYTES or work.elastic:
            threads = 1
        tables = Tables(schedule.widened(schedule.plan(work), threads))
        while _workers(tables, threads) < min(threads, schedule.wanted_tasks(work)):
            narrow = schedule.narrowed(tables.plan)
            if narrow is None or _workers(more := Tables(narrow), threads) < _workers(
                tables, threads
            ):
                break
            tables = more
        self.tables, self.workers = tables, _workers(tables, threads)
        self.workspace_bytes = tables.workspace_bytes(self.workers)
        self._records = tables.header, tables.operands, tables.kernels
        self._small = self.workers <= _SPARE_WORKERS and self.workspace_bytes <= _SPARE_BYTES
        # The phases that are worth the threads.
        self._shared = PROCESS | (COMBINE | FINALIZE) * (tables.partial_bytes >= THREAD_BYTES)
        self._pace = None if work.large else launch.Pace()
        self._run_share = launch.serial_entry()

    def __str__(self) -> str:
        return f"{self.tables.plan}\nworkers  {self.workers}, with {self.workspace_bytes} bytes"

    def run(self, params: Array, views: tuple[Array, ...]) -> None:
        """``views`` has an array for each operand. Their layouts are taken on trust."""
        try:
            space = _spare.pop() if self._small else _new_space(self.workers, self.workspace_bytes)
        except IndexError:
            space = _new_space(_SPARE_WORKERS, _SPARE_BYTES)
        (plan, operands, kernels), (cursors, workspace) = self._records, space
        if self.workers > 1:
            arguments = plan, operands, kernels, cursors, workspace, params, views
            launch.on_threads(arguments, self._shared, self.workers, self._pace)
        elif self._run_share(
            plan, operands, kernels, cursors, workspace, params, views, _EVERY_PHASE, 0, 1
        ):
            launch.resume((plan, operands, kernels, cursors, workspace, params, views), 0, 1)
        if self._small and not _spare:
            _spare.append(space)
