"""What a user gave to ``nd.reducer`` or ``nd.sum_of``, frozen at that moment."""

from __future__ import annotations

import dataclasses
import dis
import functools
import pickle
import secrets
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numba.extending import is_jitted

from ..compiler.numba_internals import is_jitable, is_overloaded
from .probing import order_matters

Piece = Callable[..., Any]

# Numba knows these modules themselves, and their values do not change.
_LIBRARIES = {"nd4numba", "numba", "numpy", "scipy", *sys.stdlib_module_names}


@dataclasses.dataclass(frozen=True, eq=False)
class Definition:
    """Its ``token`` names its machine code, so no two share any. Pickling keeps the token, and so a
    worker compiles it once however often it arrives."""

    name: str
    arrays: int  # how many it reduces together
    init: tuple[Any, ...]
    pieces: Mapping[str, Piece]  # ``step``, ``combine`` and ``finalize``, or a ``term``
    token: str = dataclasses.field(default_factory=lambda: secrets.token_hex(12))
    ordered: bool = False  # ``combine`` has the earlier side on its left

    def __post_init__(self) -> None:
        _LIVING[self.token] = self

    @functools.cached_property
    def _pickled(self) -> bytes:
        import cloudpickle

        return cloudpickle.dumps((self.name, self.arrays, self.init, self.pieces, self.ordered))

    def __reduce__(self) -> tuple[Any, ...]:
        return revived, (self.token, self._pickled)

    @functools.cached_property
    def likeness(self) -> tuple[Any, ...]:
        """The same for two that were made from the same source and values, in any process."""
        return repr(self.init), *_facts(tuple(self.pieces.values()), set())


_LIVING: weakref.WeakValueDictionary[str, Definition] = weakref.WeakValueDictionary()


def revived(token: str, pickled: bytes) -> Definition:
    if (known := _LIVING.get(token)) is not None:
        return known
    name, arrays, init, given, *said = pickle.loads(pickled)
    # An older pickle holds the modules themselves, and does not say whether order matters.
    pieces = {role: frozen(piece) for role, piece in given.items()}
    ordered = said[0] if said else "step" in pieces and order_matters(arrays, init, pieces)
    return Definition(name, arrays, init, pieces, token, ordered)


class Snapshot(types.ModuleType):
    """Stands for a user's module, with the values that a definition reads of it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.__name__,), held_by(self)


def held_by(snapshot: Snapshot) -> dict[str, Any]:
    return {name: value for name, value in vars(snapshot).items() if not name.startswith("__")}


def frozen(function: Piece) -> Piece:
    """A plain copy that no longer follows the variables that it reads, whether they stand alone, in
    a tuple or in a module. Nor do the jitted functions that it calls, or the plain ones of its own
    module, which are copied too."""
    copies: dict[Any, Any] = {}
    names: dict[str, None] = {}  # of any attribute that those functions may read

    def freeze(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.void):
            return value.copy()
        if isinstance(value, tuple):
            return mapped_tuple(value, freeze)
        if isinstance(value, types.ModuleType) and value.__name__.split(".")[0] not in _LIBRARIES:
            return copies.setdefault(value, Snapshot(value.__name__))
        is_own = isinstance(value, types.FunctionType) and value.__module__ == function.__module__
        if not (is_jitted(value) or is_jitable(value) or (is_own and not is_overloaded(value))):
            return value
        plain = getattr(value, "py_func", value)
        return copies.get(plain) or rebuilt(plain, freeze, functools.partial(remember, plain))

    def remember(plain: Piece, copy: Any) -> Piece:
        copy.is_frozen = True
        names.update(dict.fromkeys(_names(plain.__code__, ("LOAD_ATTR", "LOAD_METHOD"))))
        return copies.setdefault(plain, copy)

    result = freeze(function)
    while unread := [
        (module, snapshot, name)
        for module, snapshot in copies.items()
        for name in (names if isinstance(snapshot, Snapshot) else ())
        if name not in vars(snapshot) and hasattr(module, name)
    ]:
        for module, snapshot, name in unread:
            setattr(snapshot, name, freeze(getattr(module, name)))
    return result


def is_frozen(value: Any) -> bool:
    return isinstance(value, types.FunctionType) and hasattr(value, "is_frozen")


def mapped_tuple(items: tuple[Any, ...], convert: Callable[[Any], Any]) -> tuple[Any, ...]:
    """A named tuple keeps its class."""
    return getattr(items, "_make", tuple)(map(convert, items))


def rebuilt(function: Any, convert: Callable[[Any], Any], begin: Callable[[Any], Piece]) -> Piece:
    """``begin`` of a copy that reads ``convert`` of each outside value. It is called first, so that
    a function can be among its own values."""
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    names = {"__name__": function.__module__, "__builtins__": function.__builtins__}
    copy = types.FunctionType(function.__code__, names, function.__name__, None, cells)
    copy.__defaults__ = function.__defaults__ and tuple(map(convert, function.__defaults__))
    keywords = function.__kwdefaults__
    copy.__kwdefaults__ = keywords and {name: convert(one) for name, one in keywords.items()}
    result = begin(copy)
    for name, value in _outside_values(function):
        if name in function.__code__.co_freevars:
            cells[function.__code__.co_freevars.index(name)].cell_contents = convert(value)
        else:
            names[name] = convert(value)
    return result


def _names(code: types.CodeType, opnames: tuple[str, ...]) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname in opnames)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner, opnames)


def _outside_values(function: Any) -> Iterator[tuple[str, Any]]:
    """A name that has no value yet is left for Numba to report."""
    for name in dict.fromkeys(_names(function.__code__, ("LOAD_GLOBAL",))):
        if name in function.__globals__:
            yield name, function.__globals__[name]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():
            yield name, cell.cell_contents


def _facts(value: Any, seen: set[int]) -> Iterator[Any]:
    if is_frozen(value) and id(value) not in seen:
        seen.add(id(value))
        outside = tuple(outer for _, outer in _outside_values(value))
        yield from _facts((value.__code__, value.__defaults__, outside), seen)
    elif isinstance(value, Snapshot) and id(value) not in seen:
        seen.add(id(value))
        yield from _facts(tuple(sorted(held_by(value).items())), seen)
    elif isinstance(value, types.CodeType):
        yield value.co_code, value.co_names
        yield from _facts(value.co_consts, seen)
    elif isinstance(value, tuple):
        for item in value:
            yield from _facts(item, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    else:
        yield getattr(value, "__name__", None) or repr(value)
