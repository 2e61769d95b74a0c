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
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numba

from ..compiler.numba_internals import compiler_lock

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

SERIAL, PRANGE, POOL = range(3)

_LONG = 1 << 22  # elements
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


def count() -> int:
    """How many threads may share some work just now."""
    return 1 if available() == SERIAL else numba.get_num_threads()


def each(work: Callable[[_Item], object], items: Sequence[_Item], stands_by: bool = False) -> None:
    """Call ``work``, which frees the GIL, with each of the items: here and on the pool.

    With ``stands_by`` this thread only waits, and so hears Ctrl-C at once. The others are then new
    ones, since they may be left behind at their work.
    """
    helpers = min(len(items), count()) if len(items) > 1 else 1
    numbers, done = iter(range(len(items))), queue.SimpleQueue[Exception | None]()

    def claim() -> None:
        for number in numbers:
            try:
                work(items[number])
            except Exception as error:
                done.put(error)
            else:
                done.put(None)

    if stands_by and _SETTING != "never" and threading.current_thread() is threading.main_thread():
        for _ in range(helpers):
            threading.Thread(target=claim, name="nd4numba", daemon=True).start()
    else:
        while len(_pool) < helpers - 1:
            thread = threading.Thread(target=_serve, name="nd4numba", daemon=True)
            thread.start()
            _pool.append(thread)
        for _ in range(helpers - 1):
            _requests.put(claim)
        claim()
    for error in [_awaited(done) for _ in items]:
        if error is not None:
            raise error


def _awaited(done: queue.SimpleQueue[Exception | None]) -> Exception | None:
    """A wait with no end would not hear Ctrl-C once Polars has put in its own handler."""
    while True:
        with contextlib.suppress(queue.Empty):
            return done.get(timeout=0.1)


def aside(size: int, function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a function that frees the GIL, and writes to no array of the caller's. If it works on so
    many elements as to be long, Ctrl-C is heard meanwhile."""
    if size < _LONG:
        return function(*arguments)
    results: list[_Result] = []
    each(lambda _: results.append(function(*arguments)), [None], stands_by=True)
    return results[0]
