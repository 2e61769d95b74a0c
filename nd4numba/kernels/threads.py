"""The one ``prange`` driver, and the rules for when threads are safe to use.

Every job can also run on the calling thread, with the same bits, and does so whenever Numba's
threading layer could abort or hang.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
import multiprocessing
import os
import pickle
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import bytecode, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from . import cache, machine
from .tables import EVERY_PHASE, START, SWEEP

_DRIVER = "prange driver"
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC

_SETTING = os.environ.get("ND4NUMBA_THREADS") or "auto"

_gate = [None]  # one launch at a time holds the token; a lock would cost a microsecond more
_usual = False  # no lasting reason for staying serial was found
_alone = contextvars.ContextVar("nd4numba_alone", default=False)


def _born_by_fork() -> bool:
    """Catch a fork made before our import, which no hook of ours has seen."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC)
    return False


_forked = _born_by_fork()


def _after_fork() -> None:
    global _forked, _usual
    _forked, _usual = True, False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@intrinsic  # type: ignore[untyped-decorator]
def _call(context: Any, *arguments: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        address, *rest = numba.core.cgutils.unpack_tuple(builder, values[0])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in rest])
        builder.call(builder.inttoptr(address, ir.PointerType(kind)), rest)
        return context.get_dummy_value()

    return numba.void(numba.types.UniTuple(numba.int64, len(arguments))), generate


def _spread(walk: int, call: int, shared: int, workers: int) -> None:
    """Run the ``shared`` phases across the threads, one after another, and the rest on this one."""
    _call(walk, call, START, numba.int64(0), workers)
    phase = SWEEP
    while phase & shared:
        for worker in numba.prange(workers):
            _call(walk, call, phase, numba.int64(worker), workers)
        phase *= 2
    _call(walk, call, EVERY_PHASE - START - shared, numba.int64(0), numba.int64(1))


class _Store(NullCache):  # type: ignore[misc]
    """Keeps Numba's build of the driver in our cache."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        body = cache.load(_DRIVER)
        if body is None:
            return None
        # The driver needs only Numba's runtime, not the half second of a full context refresh.
        rtsys.initialize(context)
        machine.bodies[_DRIVER] = body
        return CompileResult._rebuild(context, *pickle.loads(body))

    def save_overload(self, signature: Any, result: Any) -> None:
        machine.compiled.append(_DRIVER)
        machine.bodies[_DRIVER] = serialize.dumps(result._reduce())
        cache.save(_DRIVER, machine.bodies[_DRIVER])


@contextlib.contextmanager
def _host_kept() -> Iterator[None]:
    """Starting a threading layer resets PyTorch's thread count and fixes the start method."""
    method = multiprocessing.get_start_method(allow_none=True)
    torch = sys.modules.get("torch")
    count = torch.get_num_threads() if torch and hasattr(torch, "get_num_threads") else None
    try:
        yield
    finally:
        if method is None:
            multiprocessing.set_start_method(None, force=True)
        if torch and count is not None and torch.get_num_threads() != count:
            torch.set_num_threads(count)


@functools.cache
def driver() -> Callable[[int, int, int, int], None]:
    """Start the threading layer and compile or load ``_spread``."""
    with machine.lock, _host_kept():
        numba.get_num_threads()
        dispatcher = numba.njit(parallel=True, nogil=True, fastmath=False, error_model="numpy")(
            _spread
        )
        if numba.config.DISABLE_JIT:
            return _spread  # never launched: see why_serial
        dispatcher._cache = _Store()
        # Numba names symbols by a per-process counter; a cached name must never meet its twin.
        counter = bytecode.FunctionIdentity._unique_ids
        bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(60))
        try:
            return dispatcher.compile(numba.void(*[numba.int64] * 4))
        finally:
            bytecode.FunctionIdentity._unique_ids = counter


@functools.cache
def layer() -> str:
    driver()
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
    if _SETTING == "always":
        return None
    if multiprocessing.parent_process() is not None:
        return "this is a multiprocessing worker"
    if layer() == "workqueue" and threading.active_count() > 1:
        return "other threads are running, and the workqueue layer is not thread-safe"
    return None


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Run jobs on the calling thread, for a caller that is itself one of many workers."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def spread(walk: int, call: int, shared: int, workers: int) -> bool:
    """Run a job across the threads. Return False, having done nothing, if it may not."""
    global _usual
    if not _usual or _alone.get() or multiprocessing.parent_process():
        if why_serial() is not None:
            return False
        _usual = layer() != "workqueue"
    try:
        _gate.pop()
    except IndexError:
        return False
    try:
        driver()(walk, call, shared, workers)
    finally:
        _gate.append(None)
    return True
