"""Turning written kernels into machine code, through Numba's LLVM, and loading them.

Vector kernels skip Numba's type inference and its full optimisation pipeline: they need neither,
and starting them costs more than the whole first call may take with a warm cache.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import json
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock

from . import cache

# Writes functions into a module, and returns what callers must know of them, as JSON data.
Writer = Callable[[ir.Module], Any]


class Code(NamedTuple):
    addresses: dict[str, int]
    facts: Any


lock = global_compiler_lock
compiled: list[str] = []  # what this process had to compile, for the warm-up's report
_loaded: dict[str, Code] = {}

# A fork while another thread compiles, or merely frees an LLVM object, would leave a lock held for
# good in the child. Hooks run last first, so the compiler's lock is taken before llvmlite's.
if hasattr(os, "register_at_fork"):
    for _lock in (llvm.ffi.lib._lock._lock, lock):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


def converts_halves() -> bool:
    triple, _, features = cache.target()
    return "+f16c" in features.split(",") or triple.startswith(("aarch64", "arm64"))


@functools.cache
def has_mask_registers() -> bool:
    return "+avx512f" in cache.target()[2].split(",")


def _new_target_machine(calls_out: bool = True) -> llvm.TargetMachine:
    triple, cpu, features = cache.target()
    # The small model addresses constants directly, which frees registers in hot loops. It needs
    # each object in one piece of memory, as llvmlite's memory manager keeps it, and that aborts
    # on a call to the C library: ours, or one that LLVM makes for an instruction the CPU lacks.
    small = (
        not calls_out
        and triple.startswith("x86_64")
        and "linux" in triple
        and "+fma" in features.split(",")
    )
    reloc = "pic" if small or triple.startswith("p") else "default"
    model = "small" if small else "jitdefault"
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=2, reloc=reloc, codemodel=model, jit=True
    )


_target_machine = functools.cache(_new_target_machine)


def _target_for(module: llvm.ModuleRef) -> llvm.TargetMachine:
    return _target_machine(
        any(f.is_declaration and not f.name.startswith("llvm.") for f in module.functions)
    )


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(
        llvm.parse_assembly(""), _new_target_machine(), use_lmm=True
    )
    # Never freed: daemon threads may still be in a kernel while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def _prefix(name: str) -> str:
    return "nd4_" + hashlib.sha256(name.encode()).hexdigest()[:16]


def _optimize(name: str, write: Writer) -> tuple[llvm.ModuleRef, list[str], Any]:
    target = _target_machine()
    source = ir.Module(_prefix(name))
    source.triple, source.data_layout = target.triple, str(target.target_data)
    facts = write(source)
    module = llvm.parse_assembly(str(source))
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_new_gvn_pass()
    passes.add_aggressive_dce_pass()
    passes.add_loop_rotate_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    names = [f.name.removeprefix(source.name + "_") for f in source.functions if f.blocks]
    return module, names, facts


def assembly(name: str, write: Writer) -> str:
    """The machine code of a kernel as text, for reading and for tests."""
    with lock:
        module = _optimize(name, write)[0]
        return str(_target_for(module).emit_assembly(module))


def code(name: str, write: Writer, persistent: bool = True) -> Code:
    """Find a kernel in memory, or on disk, or compile it. ``name`` must say all that it does."""
    if name not in _loaded:
        with lock:
            if name not in _loaded:
                body = cache.load(name) if persistent else None
                if body is None:
                    module, names, facts = _optimize(name, write)
                    body = (
                        json.dumps([names, facts]).encode()
                        + b"\n"
                        + _target_for(module).emit_object(module)
                    )
                    compiled.append(name)
                    if persistent:
                        cache.save(name, body)
                _loaded[name] = _link(name, body)
                if persistent:
                    bodies[name] = body
    return _loaded[name]


# Kept so that a warm-up can store kernels that this process loaded before it was asked.
bodies: dict[str, bytes] = {}


def _link(name: str, body: bytes) -> Code:
    header, _, object_code = body.partition(b"\n")
    names, facts = json.loads(header)
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    return Code(
        {part: engine.get_function_address(f"{_prefix(name)}_{part}") for part in names}, facts
    )
