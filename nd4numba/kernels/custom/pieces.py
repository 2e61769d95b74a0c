"""Compiling a definition's pieces for the types of its elements, and saying why one will not do."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from ..compiler import llvm
from ..compiler.numba_internals import compiler_lock, flat_function, inlined_dispatcher
from ..simd.lanewise import Scalar
from ..simd.vector import BOOL, F64, I64, U8, U64, DType
from .definition import Definition, Piece, Snapshot, held_by, is_frozen, mapped_tuple, rebuilt

_HEAVY = 24  # instructions for each element, past which memory is no longer the limit
_COLOURS = re.compile(r"\x1b\[\d+m")
_PREAMBLE = ("Failed in", "No implementation of function", "Internal error")


def widened(dtype: DType) -> DType:
    """How an element reaches a piece. Small unsigned integers are signed, so they subtract well."""
    return F64 if dtype.kind in "fV" else U64 if dtype.kind == "u" and dtype.itemsize == 8 else I64


class Compiled(NamedTuple):
    scalars: dict[str, Scalar]  # by piece; they pass a bool as a byte
    results: list[DType]  # of ``finalize``, or of the ``term``
    is_guarded: bool  # a piece loops or reads memory, and so must never be given noise
    is_heavy: bool


class Typed(NamedTuple):
    """A definition for elements of some types: the ``formula`` of its specializations."""

    definition: Definition
    elements: tuple[DType, ...]
    part: int = 0  # of the tuple, if ``finalize`` returns one

    @property
    def name(self) -> str:
        words = "user", self.definition.token, *(d.name for d in self.elements), str(self.part)
        return "_".join(words)

    @property
    def compiled(self) -> Compiled:
        with compiler_lock:
            return _compiled(self._replace(part=0))

    @property
    def result(self) -> DType:
        return self.compiled.results[self.part]


def stored_type(dtype: DType) -> DType:
    return U8 if dtype == BOOL else dtype


def field_types(definition: Definition) -> list[DType]:
    return [np.asarray(value).dtype for value in definition.init]


def _accumulator_type(definition: Definition) -> Any:
    fields = list(map(numba.from_dtype, field_types(definition)))
    return types.BaseTuple.from_types(fields, type(definition.init))


@functools.cache
def _finalize(definition: Definition) -> tuple[_Piece, Any]:
    """It is the same for any elements."""
    piece = _Piece(definition, "finalize")
    return piece, piece.compile([_accumulator_type(definition)])


def parts_of(definition: Definition) -> int:
    """How many results it has."""
    if "finalize" not in definition.pieces:
        return 1
    with compiler_lock:
        piece, signature = _finalize(definition)
    return len(piece.number_types(signature.return_type))


@functools.cache
def _compiled(typed: Typed) -> Compiled:
    definition, elements = typed.definition, list(map(numba.from_dtype, typed.elements))
    accumulator = _accumulator_type(definition)
    arguments = {
        "term": elements,
        "step": [accumulator, *elements],
        "combine": [accumulator, accumulator],
    }
    scalars, bodies = {}, []
    for role in definition.pieces:
        if role == "finalize":
            piece, signature = _finalize(definition)
        else:
            signature = (piece := _Piece(definition, role)).compile(arguments[role])
        if role in ("step", "combine"):
            outputs = piece.accumulator_types(signature.return_type)
        else:
            outputs = results = piece.number_types(signature.return_type)
        scalars[role], body = piece.scalar(f"{typed.name}_{role}", signature, outputs)
        bodies.append(body)
    is_heavy = bodies[0].instructions > _HEAVY or not bodies[0].is_pure
    return Compiled(scalars, results, not all(body.is_pure for body in bodies), is_heavy)


def _dispatcher(function: Piece) -> Any:
    """For a frozen function, and the frozen ones that it calls."""
    made: dict[Any, Any] = {}

    def convert(value: Any) -> Any:
        if isinstance(value, tuple):
            return mapped_tuple(value, convert)
        if isinstance(value, Snapshot):
            if value not in made:
                made[value] = Snapshot(value.__name__)
                vars(made[value]).update({n: convert(one) for n, one in held_by(value).items()})
            return made[value]
        if is_frozen(value) and value not in made:
            rebuilt(value, convert, lambda copy: made.setdefault(value, inlined_dispatcher(copy)))
        return made[value] if is_frozen(value) else value

    return convert(function)


def _passing(count: int, function: Any) -> Any:
    """For a function that has defaults, or that Numba knows in its own way."""
    forms = lambda a: function(a), lambda a, b: function(a, b), lambda a, b, c: function(a, b, c)
    return inlined_dispatcher(forms[count - 1])


def _dtype(kind: Any) -> DType | None:
    is_number = isinstance(kind, types.Boolean | types.Integer | types.Float)
    return np.dtype(str(types.unliteral(kind))) if is_number else None


class _Piece:
    def __init__(self, definition: Definition, role: str) -> None:
        self.definition, self.role = definition, role
        self.function = definition.pieces[role]

    def error(self, problem: str, line: int | None = None) -> TypeError:
        place = f"{self.function!r}"
        if code := getattr(self.function, "__code__", None):
            place = f'"{code.co_filename}", line {line or code.co_firstlineno}'
        return TypeError(f"{self.definition.name}: {self.role} ({place}) {problem}")

    def compile(self, arguments: Sequence[Any]) -> Any:
        """Returns Numba's signature."""
        self.dispatcher = _dispatcher(self.function)
        if not is_frozen(self.function) or (
            len(inspect.signature(self.function).parameters) != len(arguments)
        ):
            self.dispatcher = _passing(len(arguments), self.dispatcher)
        try:
            self.dispatcher.compile(tuple(arguments))
        except Exception as error:  # Numba's have no common base
            reason, line = self._explained(error)
            raise self.error(f"cannot be compiled by Numba: {reason}", line) from None
        return self.dispatcher.nopython_signatures[0]

    def _explained(self, error: Exception) -> tuple[str, int | None]:
        """The one line of Numba's report that names the cause, and where in the source it is."""
        text = _COLOURS.sub("", str(error))
        lines = [line.strip() for line in text.splitlines()]
        reason = next(
            (sentence for sentence in lines if sentence and not sentence.startswith(_PREAMBLE)),
            repr(error),
        )
        if reason.startswith(">>>"):
            reason = f"there is no {reason.removeprefix('>>> ')}"
        elif "NRT required" in reason:
            reason = "a piece cannot raise, or make arrays or lists; use numbers, NaN and tuples"
        file = getattr(getattr(self.function, "__code__", None), "co_filename", "")
        mention = re.search(rf"{re.escape(file)} \((\d+)\)", text) if file else None
        located = getattr(error, "loc", None)
        line = located.line if located and located.filename == file else mention and int(mention[1])
        return reason[:300], line

    def number_types(self, kind: Any) -> list[DType]:
        can_be_several = self.role == "finalize"
        is_several = can_be_several and isinstance(kind, types.BaseTuple) and len(kind) > 1
        dtypes = list(map(_dtype, kind if is_several else [kind]))
        if any(dtype is None for dtype in dtypes):
            wanted = "one real number" + ", or a tuple of two or more" * can_be_several
            raise self.error(f"must return {wanted}, but returns {kind}")
        return dtypes  # type: ignore[return-value]

    def accumulator_types(self, kind: Any) -> list[DType]:
        """Those of ``init``. A field may widen as it would in Python, but may lose nothing."""
        wanted = field_types(self.definition)
        if not isinstance(kind, types.BaseTuple) or len(kind) != len(wanted):
            raise self.error(
                f"must return a tuple of {len(wanted)}, as init is, but returns {kind}"
            )
        for index, (given_type, field) in enumerate(zip(kind, wanted, strict=True)):
            dtype = _dtype(given_type)
            if dtype is None or not (
                np.can_cast(dtype, field) or (dtype.kind in "iu" and field in (I64, U64))
            ):
                advice = "; start it from a float, such as 0.0" if dtype == F64 else ""
                raise self.error(
                    f"returns {given_type} in field {index} of the accumulator, where init has "
                    f"{field}{advice}"
                )
        return wanted

    def scalar(self, name: str, signature: Any, outputs: Sequence[DType]) -> tuple[Scalar, Any]:
        flat = [k for kind in signature.args for k in getattr(kind, "types", [kind])]
        sources = flat_function(name, self.dispatcher, list(map(numba.from_dtype, outputs)))
        module = llvm.fully_optimized(name, sources)
        if (body := llvm.inspected(module, name)).can_fail:
            raise self.error(
                "can raise an exception, which a kernel has no way to report. Return NaN in place "
                "of raise or assert, and look values up in an array rather than a tuple"
            )
        inputs = tuple(stored_type(np.dtype(str(kind))) for kind in flat)
        return Scalar(name, str(module), inputs, tuple(map(stored_type, outputs))), body
