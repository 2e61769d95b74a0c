"""How a user's compiled function reaches our kernels, and survives in Numba's cache.

An address in its code would keep it out of the cache, and a copy of a kernel would take seconds
to compile. So it refers to a symbol, and its cache entry has a hook that defines the symbol again.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

import dataclasses
import functools
import hashlib
import pickle
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from . import cache
from .numba_internals import hand_on, on_reload


@functools.cache
def release() -> str:
    """A hash of the whole package, as any part of it may shape the code in a user's function."""
    digest = hashlib.sha256(cache.generation().encode())
    for path in sorted(cache.PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


@dataclasses.dataclass(frozen=True)
class Hook:
    symbol: str
    recipe: bytes  # the pickle of a function that finds the symbol's address, if there is a symbol

    def __reduce__(self) -> tuple[Any, ...]:
        return relinked, (release(), self.symbol, self.recipe)

    def __call__(self) -> None:
        hand_on(self)


def relinked(saved_by: str, symbol: str, recipe: bytes) -> Hook:
    """Users' cache entries name this function, so it must never move or change its arguments."""
    if saved_by != release():
        raise OSError("compiled with another nd4numba")  # Numba takes this for a miss
    if symbol:
        llvm.add_symbol(symbol, pickle.loads(recipe)())
    return Hook(symbol, recipe)


def expire_on_upgrade(context: Any) -> None:
    """The function that is being lowered has code of ours written out in it."""
    on_reload(context, Hook("", b""))


class Symbol:
    """The address that ``find(*arguments)`` gives in each process. It must stay valid for good."""

    def __init__(self, find: Callable[..., int], *arguments: Any) -> None:
        recipe = pickle.dumps(functools.partial(find, *arguments))
        name = f"nd4numba_{release()}_{hashlib.sha256(recipe).hexdigest()[:20]}"
        self.hook = Hook(name, recipe)
        llvm.add_symbol(name, find(*arguments))

    def lower(self, context: Any, builder: ir.IRBuilder) -> ir.Value:
        on_reload(context, self.hook)
        module, name = builder.module, self.hook.symbol
        declared = module.globals.get(name) or ir.GlobalVariable(module, ir.IntType(8), name)
        return builder.ptrtoint(declared, ir.IntType(64))


def linked(find: Callable[..., int], *arguments: Any) -> Any:
    """A function of no arguments, for compiled code, that gives a :class:`Symbol`."""
    symbol = Symbol(find, *arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return symbol.lower(context, builder)

    return intrinsic(lambda typing: (types.int64(), generate))
