"""When Numba's threads are safe to use, and a pool of Python threads for when they are not."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import multiprocessing
import os
import queue
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

from ..compiler.numba_internals import compiler_lock

_Result = TypeVar("_Result")

SERIAL, PRANGE, POOL = range(3)

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC
_SETTING = os.environ.get("ND4NUMBA_THREADS") or "auto"

_alone = contextvars.ContextVar("nd4numba_alone", default=False)
is_alone = _alone.get
usual = False  # prange was available at the last look, and no other thread can change that
_pool: list[threading.Thread] = []
_requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()


def _born_by_fork() -> bool:
    """Catch a fork made before our import, which no hook of ours has seen."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC)
    return False


_forked = _born_by_fork()


def _after_fork() -> None:
    global _forked, usual
    _forked, usual = True, False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def layer() -> str:
    """Start Numba's threading layer, and undo what that does to the host program: it resets
    PyTorch's thread count and fixes the start method of ``multiprocessing``."""
    with compiler_lock:
        method = multiprocessing.get_start_method(allow_none=True)
        torch = sys.modules.get("torch")
        count = torch.get_num_threads() if torch and hasattr(torch, "get_num_threads") else None
        try:
            numba.get_num_threads()
        finally:
            if method is None:
                multiprocessing.set_start_method(None, force=True)
            if torch and count is not None and torch.get_num_threads() != count:
                torch.set_num_threads(count)
    return str(numba.threading_layer())


def why_serial() -> str | None:
    """The reason that large jobs stay on the calling thread just now, if there is one."""
    if _SETTING not in ("auto", "always", "never"):
        raise ValueError(f"ND4NUMBA_THREADS is {_SETTING!r}; use auto, always or never")
    if _SETTING == "never" or _alone.get():
        return "threads are switched off"
    if _forked:
        return "this process was forked"
    if numba.config.DISABLE_JIT or numba.config.NUMBA_NUM_THREADS == 1:
        return "Numba is set to one thread"
    if _SETTING == "auto" and multiprocessing.parent_process() is not None:
        return "this is a multiprocessing worker"
    return None


def available() -> int:
    """How a job may run just now. The ``workqueue`` layer aborts if two threads launch at once,
    and any other Python thread might launch a ``prange`` of its own."""
    global usual
    if why_serial() is not None:
        usual = usual and is_alone()
        return SERIAL
    usual = layer() != "workqueue"
    return PRANGE if usual or threading.active_count() <= 1 + len(_pool) else POOL


def alone(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a function, keeping its jobs on this thread, which is itself one of many workers."""
    context = contextvars.copy_context()
    context.run(_alone.set, True)
    return context.run(function, *arguments)


def _serve() -> None:
    while True:
        _requests.get()()


def share_out(work: Callable[[int], object], count: int) -> None:
    """Call ``work`` with each number below ``count``, here and on the pool. It frees the GIL."""
    helpers = min(count, numba.get_num_threads()) - 1 if count > 1 else 0
    numbers, done = iter(range(count)), queue.SimpleQueue[int]()

    def claim() -> None:
        for number in numbers:
            work(number)
            done.put(number)

    while len(_pool) < helpers:
        thread = threading.Thread(target=_serve, name="nd4numba", daemon=True)
        thread.start()
        _pool.append(thread)
    for _ in range(helpers):
        _requests.put(claim)
    claim()
    for _ in range(count):
        done.get()
