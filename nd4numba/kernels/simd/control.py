"""Functions, variables, loops and branches for code written with :mod:`.vector`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, KeysView
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from llvmlite import ir

from .vector import (
    I64,
    DType,
    Value,
    ValueLike,
    builders,
    call,
    llvm_type,
    load,
    match,
    store,
    where,
    widths,
)


class Fields(SimpleNamespace):
    """Vectors by name, such as an accumulator. A field that is given as ``None`` is left out."""

    def __init__(self, **fields: Value | None) -> None:
        super().__init__(**{name: value for name, value in fields.items() if value is not None})

    def __getitem__(self, name: str) -> Value:
        return vars(self)[name]

    def keys(self) -> KeysView[str]:
        return vars(self).keys()

    def dtypes(self) -> dict[str, DType]:
        return {name: value.dtype for name, value in vars(self).items()}

    def replace(self, **fields: Value | None) -> Fields:
        return Fields(**vars(self) | fields)

    def map(self, function: Callable[..., Value], *others: Fields) -> Fields:
        """Apply ``function`` to each field, along with the same field of the ``others``."""
        return Fields(**{n: function(x, *(o[n] for o in others)) for n, x in vars(self).items()})


@contextmanager
def function(module: ir.Module, name: str, arity: int) -> Iterator[list[Value]]:
    """Write a C function of ``arity`` int64 arguments that returns nothing."""
    signature = ir.FunctionType(ir.VoidType(), [llvm_type(I64)] * arity)
    made = ir.Function(module, signature, f"{module.name}_{name}")
    made.attributes.add("nounwind")
    with body_of(made):
        yield [Value(argument, I64) for argument in made.args]


@contextmanager
def body_of(declared: ir.Function) -> Iterator[None]:
    """The first block is kept for the variables."""
    entry, body = declared.append_basic_block(), declared.append_basic_block()
    ir.IRBuilder(entry).branch(body)
    with written_with(ir.IRBuilder(body)):
        yield
        builders[-1].ret_void()


@contextmanager
def written_with(builder: ir.IRBuilder) -> Iterator[None]:
    """Within this, code goes where ``builder`` stands, which may be in a function of Numba's."""
    builders.append(builder)
    try:
        yield
    finally:
        builders.pop()


@contextmanager
def narrowed(lanes: int) -> Iterator[None]:
    """Within this, code that was written for whole vectors works on fewer lanes."""
    widths.append(lanes)
    try:
        yield
    finally:
        widths.pop()


def allocate(kind: ir.Type) -> ir.Value:
    entry = ir.IRBuilder()
    entry.position_at_start(builders[-1].function.entry_basic_block)
    return entry.alloca(kind)


def stack(size: int) -> Value:
    """The address of some bytes that last as long as the function's call."""
    memory = allocate(ir.ArrayType(ir.IntType(8), size))
    memory.align = 64
    return Value(builders[-1].ptrtoint(memory, llvm_type(I64)), I64)


class Variable(Value):
    """A value that a loop or a branch can change."""

    def __init__(self, start: ValueLike) -> None:
        first = match(start)[0]
        super().__init__(first.raw, first.dtype)
        self._slot = allocate(self._raw.type)
        self.set(first)

    @property
    def raw(self) -> ir.Value:
        return builders[-1].load(self._slot)

    def get(self) -> Value:
        return Value(self.raw, self.dtype)

    def set(self, value: ValueLike) -> None:
        builders[-1].store(match(self, value)[1].raw, self._slot)


class Variables:
    """A variable for each of some vector fields, read and written together."""

    def __init__(self, start: Fields) -> None:
        self._variables = {name: Variable(value.splat()) for name, value in vars(start).items()}

    def get(self) -> Fields:
        return Fields(**{name: variable.get() for name, variable in self._variables.items()})

    def set(self, values: Fields) -> None:
        assert values.keys() == self._variables.keys()
        for name, variable in self._variables.items():
            variable.set(values[name])


def chosen(test: Value, yes: Fields, no: Fields) -> Fields:
    """``where``, on each field."""
    return yes.map(lambda a, b: where(test, a, b), no)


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


def loop(start: ValueLike, stop: ValueLike, step: ValueLike = 1) -> Iterator[Value]:
    """A run-time ``range``: the body of ``for i in loop(...)`` is written once."""
    index = Variable(start)
    with repeat(lambda: index < stop):
        yield index.get()
        index.set(index + step)


def invoke(address: Value, *arguments: Value) -> None:
    """Call another microkernel."""
    kind = ir.FunctionType(ir.VoidType(), [llvm_type(I64)] * len(arguments)).as_pointer()
    builders[-1].call(builders[-1].inttoptr(address.raw, kind), [word.raw for word in arguments])


def patch(value: Value, lanes: Value, name: str, *arguments: Value) -> Value:
    """Replace some lanes of a float64 vector by the C library's answer. For rare cases only."""
    result = Variable(value)
    with when(lanes.any(), likely=False):
        for lane in loop(0, value.lanes):
            with when(lanes[lane]):
                answer = call(name, llvm_type(value.dtype), [x[lane].raw for x in arguments])
                result.set(result.replace(lane, Value(answer, value.dtype)))
    return result.get()


class Record(SimpleNamespace):
    """A record of a structured dtype at run time. Each scalar field that is used is loaded where
    the record was made, since nothing would hoist it out of a loop later."""

    def __init__(self, dtype: DType, address: Value) -> None:
        assert dtype.fields is not None
        self._fields, self._address, builder = dtype.fields, address.get(), builders[-1]
        self._loads, after = ir.IRBuilder(builder.block), builder.append_basic_block()
        self._loads.position_before(builder.branch(after))
        builder.position_at_end(after)

    def __getattr__(self, name: str) -> Any:
        kind, offset, *_ = self._fields[name]
        with written_with(self._loads):
            setattr(self, name, value := load(self._address + offset, kind))
        return value

    def set(self, **values: ValueLike) -> None:
        """Write some fields to memory."""
        for name, value in values.items():
            store(self._address + self._fields[name][1], value)

    def element(self, name: str, index: ValueLike) -> Any:
        """One element of a field that is an array, of int64 or of records."""
        kind, offset, *_ = self._fields[name]
        address = self._address + offset + index * kind.base.itemsize
        return load(address) if kind.base == I64 else Record(kind.base, address)
