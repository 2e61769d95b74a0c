"""Every use of the private parts of Numba and llvmlite. The linter bans them elsewhere.

Test each new minor release of Numba against this file before raising the bound on it.
"""

# mypy: allow-untyped-decorators, allow-subclassing-any
from __future__ import annotations

import contextlib
import gc
import inspect
import itertools
import os
import pickle
import secrets
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import bytecode, cgutils, codegen, compiler, serialize
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import builtin_registry, make_overload_template
from numba.extending import intrinsic, is_jitted, overload, register_jitable
from numba.np import numpy_support

_Function = TypeVar("_Function", bound=Callable[..., Any])

compiler_lock = global_compiler_lock
as_dtype = numpy_support.as_dtype

# A fork while another thread compiles would leave the lock held for good in the child.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock.release,
    )


def target() -> tuple[str, str, str]:
    """The triple, CPU name and CPU features that Numba compiles for."""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, cpu, features


class _UnoptimizedLibrary(codegen.JITCodeLibrary):
    """Code that is only ever linked into its caller, and optimised there."""

    codegen = types.SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None: ...

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 1  # never called


class _HelperCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _UnoptimizedLibrary(self.state.targetctx.codegen(), "helper")


# Without reference counts (``_nrt``) a kernel cannot allocate, but it is quicker to call, and
# loads from the cache without the half second that Numba takes to set up its runtime.
OPTIONS = {
    "fastmath": False,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}


def helper(function: _Function) -> _Function:
    """``register_jitable``, but LLVM sees the function just once, as a part of its caller.

    Numba would also make machine code of each helper, which doubles the time of a cold start.
    """
    return register_jitable(**OPTIONS, pipeline_class=_HelperCompiler)(function)


def inlined(function: _Function) -> _Function:
    """A :func:`helper` that LLVM always writes out where it is called.

    Numba's own ``inline="always"`` is no substitute: it drops stores through pointers as dead code.
    """
    return register_jitable(**OPTIONS, pipeline_class=_HelperCompiler, forceinline=True)(function)


def compiled_as(choose: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Let a Python function stand, in compiled code, for the :func:`inlined` one that ``choose``
    gives for the types of its arguments."""

    def decorate(function: _Function) -> _Function:
        options = {**OPTIONS, "pipeline_class": _HelperCompiler, "forceinline": True}
        overload(function, jit_options=options, strict=False)(choose)
        return function

    return decorate


def function_type(choose: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Numba's type for something that is called as if ``choose`` were its ``overload``."""
    return numba.types.Function(
        make_overload_template(choose, choose, options, False, "never", True)
    )


def raiser(error: type[Exception], message: str) -> Any:
    """A compiled function that raises if it is given True. A ``raise`` statement whose message
    is a closure's variable would allocate."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with builder.if_then(values[0], likely=False):
            context.call_conv.return_user_exc(builder, error, (message,))

    return intrinsic(lambda typing, test: (numba.void(numba.boolean), generate))


def on_reload(context: Any, hook: Callable[[], None]) -> None:
    """Save ``hook`` in the cache entry of the function that is being lowered, and in those of its
    callers. Numba calls it just before it loads their code."""
    context.active_code_library._reload_init.add(hook)


def hand_on(hook: Callable[[], None]) -> None:
    """For such a hook to call. Numba forgets it once the code is loaded, so a caller that was
    compiled after that would be cached without it."""
    engine = cpu_target.target_context.codegen()
    load = engine.unserialize_library

    def load_once(state: Any) -> Any:
        vars(engine).pop("unserialize_library", None)
        library = load(state)
        library._reload_init.add(hook)
        return library

    engine.unserialize_library = load_once


def is_overloaded(function: Any) -> bool:
    """Whether someone has told Numba how to compile calls of a plain function."""
    return any(known is function for known, _ in builtin_registry.globals)


def is_jitable(function: Any) -> bool:
    """Whether it is a user's ``register_jitable`` function, whose own body Numba compiles."""
    if not inspect.isfunction(function) or function.__module__.startswith(("numba.", "nd4numba.")):
        return False
    templates = [kind.templates for known, kind in builtin_registry.globals if known is function]
    choose = getattr(templates[0][0], "_overload_func", None) if len(templates) == 1 else None
    return choose is not None and choose.__qualname__.startswith("register_jitable.")


def inlined_dispatcher(function: Any) -> Any:
    """Like :func:`inlined`, but it leaves no trace in Numba's registries."""
    options = {**OPTIONS, "no_cpython_wrapper": True, "boundscheck": False, "debug": False}
    with _replaced(numba.config, "DISABLE_JIT", False):
        return numba.njit(**options, pipeline_class=_HelperCompiler, forceinline=True)(function)


def flat_function(name: str, dispatcher: Any, outputs: Sequence[Any]) -> list[str]:
    """LLVM's text of a function that calls a compiled :func:`inlined_dispatcher`, and of that one.

    It takes each number in the arguments by value, and then a pointer to each of the ``outputs``.
    A bool is a byte. It returns whether the call raised.
    """
    (compiled,) = dispatcher.overloads.values()
    context, signature = compiled.target_context, compiled.signature
    module, groups = context.create_module(name), [getattr(k, "types", [k]) for k in signature.args]
    inputs = [context.get_data_type(kind) for group in groups for kind in group]
    pointers = [context.get_data_type(kind).as_pointer() for kind in outputs]
    function = ir.Function(module, ir.FunctionType(ir.IntType(1), inputs + pointers), name)
    function.attributes.add("alwaysinline")
    builder, given = ir.IRBuilder(function.append_basic_block()), iter(function.args)
    arguments = []
    for kind, group in zip(signature.args, groups, strict=True):
        items = [context.data_model_manager[k].from_data(builder, next(given)) for k in group]
        is_tuple = isinstance(kind, numba.types.BaseTuple)
        arguments.append(context.make_tuple(builder, kind, items) if is_tuple else items[0])
    status, result = context.call_internal_no_propagate(
        builder, compiled.fndesc, signature, arguments
    )
    kinds = getattr(signature.return_type, "types", None)
    values = cgutils.unpack_tuple(builder, result) if kinds else [result]
    for value, kind, wanted in zip(values, kinds or [signature.return_type], outputs, strict=True):
        context.pack_value(builder, wanted, context.cast(builder, value, kind, wanted), next(given))
    builder.ret(status.is_error)
    return [str(module), str(compiled.library._get_module_for_linking())]


def _symbol(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}"


def by_symbol(function: Any) -> Any:
    """Call a kernel that :func:`compile_kernel` has made, without linking in a copy of it.

    Integers are passed, and returned, as int64.
    """

    @intrinsic
    def call(typing: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = signature.args[0].types
            kinds = [numba.int64 if isinstance(k, numba.types.Integer) else k for k in given]
            pairs = zip(cgutils.unpack_tuple(builder, values[0]), given, kinds, strict=True)
            passed = [context.cast(builder, *pair) for pair in pairs]
            kind = context.call_conv.get_function_type(numba.int64, kinds)
            callee = cgutils.get_or_insert_function(builder.module, kind, _symbol(function))
            return context.call_conv.call_function(builder, callee, numba.int64, kinds, passed)[1]

        return numba.int64(numba.types.StarArgTuple.from_types(arguments)), generate

    return call


class _Saved(NullCache):
    """Hands a dispatcher a build from our cache, or takes the one that it has made."""

    def __init__(self, body: bytes | None) -> None:
        self.body = body

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self.body and compiler.CompileResult._rebuild(context, *pickle.loads(self.body))

    def save_overload(self, signature: Any, result: Any) -> None:
        self.body = serialize.dumps(result._reduce())


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    try:
        setattr(owner, name, value)
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Hold the compiler's lock, and collect garbage only at the end.

    Compiling makes so many objects that collecting them as it goes takes a tenth of its time. And
    freeing one of LLVM's takes llvmlite's lock, which no thread may hold during a fork.
    """
    with compiler_lock:
        was_enabled = gc.isenabled()
        try:
            gc.disable()
            yield
        finally:
            if was_enabled:
                gc.collect(0)
                gc.enable()


def compile_kernel(
    kernel: Any, signature: Any, body: bytes | None, from_c: bool
) -> tuple[Any, bytes]:
    """Compile a jitted function, or load the ``body`` that was returned for it before.

    Returns its entry point, which checks no types, and its body. To be called ``from_c``, the
    entry point is an address.
    """
    # Numba names symbols by a per-process counter, and a cached name must never meet its twin.
    numbers = itertools.count(secrets.randbits(60))
    with (
        compiling(),
        _replaced(numba.config, "OPT", type(numba.config.OPT)(1)),  # its time is in microkernels
        _replaced(numba.config, "LOOP_VECTORIZE", False),
        _replaced(bytecode.FunctionIdentity, "_unique_ids", numbers),
        _replaced(numba.config, "DISABLE_JIT", False),  # the tile loop cannot run as Python
    ):
        options = {**OPTIONS, "no_cfunc_wrapper": not from_c}
        dispatcher = kernel if is_jitted(kernel) else numba.njit(nogil=True, **options)(kernel)
        saved = dispatcher._cache = _Saved(body)
        entry = dispatcher.compile(signature)
        (result,) = dispatcher.overloads.values()
        pointer = result.library.get_pointer_to_function(result.fndesc.mangled_name)
        llvm.add_symbol(_symbol(kernel), pointer)
        if from_c:
            entry = result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)
    assert saved.body is not None
    return entry, saved.body


class VolatileLoad(ir.LoadInstr):
    """llvmlite has no word for ``load volatile``."""

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("load", "load volatile", 1)
