"""Functions, variables, loops and branches for code written with :mod:`.vector`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from llvmlite import ir

from .vector import I64, Operand, Value, builders, call, llvm_type, load, match, where

State = tuple[Value, ...]


@contextmanager
def function(module: ir.Module, name: str, arity: int) -> Iterator[list[Value]]:
    """Write a C function of ``arity`` int64 arguments that returns nothing."""
    signature = ir.FunctionType(ir.VoidType(), [llvm_type(I64)] * arity)
    made = ir.Function(module, signature, f"{module.name}_{name}")
    made.attributes.add("nounwind")
    entry, body = made.append_basic_block(), made.append_basic_block()
    ir.IRBuilder(entry).branch(body)
    builders.append(ir.IRBuilder(body))
    try:
        yield [Value(argument, I64) for argument in made.args]
        builders[-1].ret_void()
    finally:
        builders.pop()


def invoke(address: Value, *arguments: Operand) -> None:
    """Call a function made by :func:`function` through its address."""
    signature = ir.FunctionType(ir.VoidType(), [llvm_type(I64)] * len(arguments))
    pointer = builders[-1].inttoptr(address.raw, ir.PointerType(signature))
    builders[-1].call(pointer, [value.raw for value in match(*arguments)])


def _allocate(kind: ir.Type) -> ir.Value:
    entry = ir.IRBuilder()
    entry.position_at_start(builders[-1].function.entry_basic_block)
    return entry.alloca(kind)


def stack(words: int) -> Value:
    """The address of room for some int64 on the stack."""
    room = _allocate(ir.ArrayType(llvm_type(I64), words))
    return Value(builders[-1].ptrtoint(room, llvm_type(I64)), I64)


class Variable(Value):
    """A value that a loop or a branch can change."""

    def __init__(self, start: Operand) -> None:
        first = match(start)[0]
        super().__init__(first.raw, first.dtype)
        self._slot = _allocate(self._raw.type)
        self.set(first)

    @property
    def raw(self) -> ir.Value:
        return builders[-1].load(self._slot)

    def get(self) -> Value:
        return Value(self.raw, self.dtype)

    def set(self, value: Operand) -> None:
        builders[-1].store(match(self, value)[1].raw, self._slot)


class Variables:
    """A tuple of variables, read and written together."""

    def __init__(self, start: Sequence[Value]) -> None:
        self._fields = [Variable(value) for value in start]

    def get(self) -> State:
        return tuple(field.get() for field in self._fields)

    def set(self, values: Sequence[Value]) -> None:
        for field, value in zip(self._fields, values, strict=True):
            field.set(value)


def chosen(test: Value, yes: Sequence[Value], no: Sequence[Value]) -> State:
    """``where``, on each field of two states."""
    return tuple(where(test, *pair) for pair in zip(yes, no, strict=True))


@contextmanager
def when(condition: Value, likely: bool | None = None) -> Iterator[None]:
    with builders[-1].if_then(condition.raw, likely):
        yield


@contextmanager
def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """A ``while`` loop."""
    builder = builders[-1]
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().raw, body, after)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(after)


def loop(start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
    """A run-time ``range``: the body of ``for i in loop(...)`` is written once."""
    index = Variable(start)
    with repeat(lambda: index < stop):
        yield index.get()
        index.set(index + step)


def patch(value: Value, lanes: Value, name: str, *arguments: Value) -> Value:
    """Replace some lanes of a float64 vector by the C library's answer. For rare cases only."""
    result = Variable(value)
    with when(lanes.any(), likely=False):
        for lane in loop(0, value.lanes):
            with when(lanes[lane]):
                answer = call(name, llvm_type(value.dtype), [x[lane].raw for x in arguments])
                result.set(result.replace(lane, Value(answer, value.dtype)))
    return result.get()


def read(layout: Any, address: Value, index: Operand = 0) -> Any:
    """Load one record from a table of int64 whose columns are a ``NamedTuple``'s fields."""
    start = address + index * (8 * len(layout._fields))
    return SimpleNamespace(**{name: load(start + 8 * i) for i, name in enumerate(layout._fields)})
