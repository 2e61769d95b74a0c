"""Turning microkernels into machine code, through Numba's LLVM, and loading them.

They skip Numba's type inference and its full optimisation pipeline: they need neither,
and starting them costs more than the whole first call may take with a warm cache.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from . import cache
from .numba_internals import compile_kernel, compiler_lock, compiling, target

# Writes functions into a module, and returns what callers must know of them, as JSON data.
Writer = Callable[[ir.Module], Any]

_PREFIX = "nd4_unnamed"  # of a module's functions, until its code is known


class Code(NamedTuple):
    addresses: dict[str, int]
    facts: Any


compiled: list[str] = []  # what this process had to compile, for the warm-up's report
bodies: dict[str, bytes] = {}  # so that a warm-up can store what was loaded before it was asked
_loaded: dict[str, Code] = {}
_objects: dict[str, bytes] = {}  # by their symbols' prefix, which is a hash of their IR
_linked: set[str] = set()
_entries: dict[str, Any] = {}
_included: dict[str, str] = {}  # in the module that is being written


@functools.cache
def has_feature(name: str) -> bool:
    return f"+{name}" in target()[2].split(",")


def converts_halves() -> bool:
    return has_feature("f16c") or target()[0].startswith(("aarch64", "arm64"))


def has_mask_registers() -> bool:
    return has_feature("avx512f")


def _new_target_machine(calls_out: bool = True) -> llvm.TargetMachine:
    triple, cpu, features = target()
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
    """Included code may use an intrinsic, such as ``llvm.sin``, that becomes a call."""
    calls_out = any(f.is_declaration and not f.name.startswith("llvm.") for f in module.functions)
    return _target_machine(calls_out or bool(_included))


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(
        llvm.parse_assembly(""), _new_target_machine(), use_lmm=True
    )
    # Never freed: daemon threads may still be in a kernel while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def _optimized(write: Writer) -> tuple[llvm.ModuleRef, list[str], Any]:
    """A module, the names of its functions, and what its writer says of them."""
    machine, source = _target_machine(), ir.Module(_PREFIX)
    source.triple, source.data_layout = machine.triple, str(machine.target_data)
    _included.clear()
    facts = write(source)
    module = llvm.parse_assembly(str(source))
    passes = llvm.create_new_module_pass_manager()
    for function, included in _included.items():
        module.link_in(llvm.parse_assembly(included))
        module.get_function(function).linkage = "internal"
    module.verify()
    if _included:
        passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_new_gvn_pass()
    passes.add_aggressive_dce_pass()
    passes.add_loop_rotate_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    names = [f.name.removeprefix(f"{_PREFIX}_") for f in source.functions if f.blocks]
    return module, names, facts


def include(name: str, source: str) -> None:
    """Let the module that is being written call a function from :func:`fully_optimized`."""
    _included[name] = source


def fully_optimized(name: str, sources: Sequence[str]) -> llvm.ModuleRef:
    """One function with all that it calls written out in it, and its loops vectorised."""
    machine = _target_machine()
    # On some CPUs LLVM would keep to half of each register. The loops around these do not.
    wide = ' "prefer-vector-width"="512" {'
    first = re.sub(r"(?m)^(define .*?)\s*\{$", rf"\1{wide}", sources[0])
    module = llvm.parse_assembly(first)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for source in sources[1:]:
        module.link_in(llvm.parse_assembly(source))
    for value in (*module.functions, *module.global_variables):
        if not (value.is_declaration or value.name == name or value.name.startswith("llvm.")):
            value.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return module


class Body(NamedTuple):
    """What LLVM has found out about a function that returns whether it failed."""

    instructions: int
    can_fail: bool
    is_pure: bool  # it has no loop and reads no memory, so any arguments are safe


def inspected(module: llvm.ModuleRef, name: str) -> Body:
    function = module.get_function(name)
    every = [instruction for block in function.blocks for instruction in block.instructions]
    ends = any(b"willreturn" in attributes for attributes in function.attributes)
    return Body(
        len(every),
        any(one.opcode == "ret" and "ret i1 false" not in str(one) for one in every),
        ends and not any(one.opcode == "load" for one in every),
    )


def assembly(write: Writer) -> str:
    """The machine code of a kernel as text, for reading and for tests."""
    with compiling():
        module = _optimized(write)[0]
        return str(_target_for(module).emit_assembly(module))


def _body(name: str, make: Callable[[], bytes]) -> bytes:
    """What the disk cache holds under ``name``, made and stored first if need be."""
    body = cache.load(name)
    if body is None:
        body = make()
        compiled.append(name)
        cache.save(name, body)
    bodies[name] = body
    return body


def code(name: str, write: Writer, persistent: bool = True) -> Code:
    """Find a kernel in memory, or on disk, or compile it. ``name`` must say all that it does."""

    def make() -> bytes:
        """Many kernels are the same code under another name, and are compiled once."""
        with compiling():
            module, names, facts = _optimized(write)
            prefix = "nd4_" + hashlib.sha256(str(module).encode()).hexdigest()[:24]
            if prefix not in _objects:
                for part in names:
                    module.get_function(f"{_PREFIX}_{part}").name = f"{prefix}_{part}"
                _objects[prefix] = _target_for(module).emit_object(module)
        return json.dumps([prefix, names, facts]).encode() + b"\n" + _objects[prefix]

    if name not in _loaded:
        with compiler_lock:
            if name not in _loaded:
                _loaded[name] = _link(_body(name, make) if persistent else make())
    return _loaded[name]


def jitted(kernel: Any, signature: Any, from_c: bool = False) -> Any:
    """Like :func:`code`, for a function that Numba compiles. Its entry point checks no types."""
    name = f"{kernel.__name__} {kernel.__module__}"

    def make() -> bytes:
        _entries[name], body = compile_kernel(kernel, signature, None, from_c)
        return body

    with compiler_lock:
        if name not in _entries:
            body = _body(name, make)
            if name not in _entries:
                _entries[name], _ = compile_kernel(kernel, signature, body, from_c)
    return _entries[name]


def address_of(kernel: Any, signature: Any) -> int:
    """Where a function that Numba compiles can be called as a microkernel is."""
    return jitted(kernel, signature, True)


@functools.cache
def function_at(address: int, arity: int) -> Any:
    """A microkernel, to be called from Python."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arity)(address)


def pointer_to(array: Any) -> int:
    """The first way takes a third of the time, but only for plain memory that can be written."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):
        return int(array.ctypes.data)


def invoke(address: int, *arguments: Any) -> None:
    """Call a microkernel from Python. It gets a pointer for each array."""
    words = [pointer_to(a) if isinstance(a, np.ndarray) else a for a in arguments]
    function_at(address, len(words))(*words)


def _link(body: bytes) -> Code:
    header, _, object_code = body.partition(b"\n")
    (prefix, names, facts), engine = json.loads(header), _engine()
    if prefix not in _linked:
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        engine.finalize_object()
        _linked.add(prefix)
    return Code({part: engine.get_function_address(f"{prefix}_{part}") for part in names}, facts)
