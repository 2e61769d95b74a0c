"""A plan fitted to the threads and to promise 1, ready to run on any arrays of its layout."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Self

import numba
import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..parallel import COMBINE, FINALIZE, PROCESS
from ..records import CURSOR
from ..runtime.launch import Array, Launcher
from . import schedule
from .schedule import Plan
from .tables import Tables
from .work import Work

THREAD_BYTES = 256 << 10  # below this, waking the threads costs more than they save
_PYTHON_BYTES = 256 << 10  # of promise 1, left for the tables and the like


def promised_bytes(input_bytes: int) -> int:
    """What promise 1 allows a reducer."""
    return max(4 << 20, input_bytes // 50)


def _workers(tables: Tables, threads: int, promised: int) -> int:
    """As many as there are threads and tasks for, and room for the scratch of."""
    room = promised - _PYTHON_BYTES - tables.workspace_bytes(0)
    return min(threads, tables.tasks, max(2, room // (tables.scratch_bytes + CURSOR.itemsize)))


class Job(Launcher):
    @classmethod
    def of(cls, work: Work) -> Job:
        """For reducers and element-wise ops."""
        return cls(schedule.plan(work), Tables, promised_bytes(work.input_bytes))

    def __init__(self, planned: Plan, tabulate: Callable[[Plan], Tables], promised: int) -> None:
        work = planned.work
        threaded = work.input_bytes >= THREAD_BYTES and not work.any_length
        threads = numba.config.NUMBA_NUM_THREADS if threaded else 1
        plan: Plan | None = schedule.widened(planned, threads)
        workers, wanted = 0, min(threads, schedule.wanted_tasks(work))
        while plan is not None and workers < wanted:
            candidate = tabulate(plan)
            if (more := _workers(candidate, threads, promised)) > workers:
                tables, workers = candidate, more
            plan = schedule.narrowed(plan)
        worth_sharing = tables.partial_bytes >= THREAD_BYTES
        super().__init__(
            tables, workers, PROCESS | COMBINE | FINALIZE if worth_sharing else PROCESS
        )

    def within(self, wholes: Sequence[Array], parts: Sequence[Array]) -> Self:
        """This job was planned for some ``parts`` of arrays. The new one is given the whole arrays,
        and finds the parts in them."""
        pairs = zip(wholes, parts, strict=True)
        shifts = [byte_bounds(part)[0] - byte_bounds(whole)[0] for whole, part in pairs]
        (plan, operands, kernels), moved = self.records, copy.copy(self)
        moved.records = plan, (operands := operands.copy()), kernels
        operands["offset"] += np.array([*shifts, 0])[operands["array"]]  # the index has no array
        return moved

    def __str__(self) -> str:
        return f"{self.tables.plan}\nworkers  {self.workers}, with {self.workspace_bytes} bytes"
