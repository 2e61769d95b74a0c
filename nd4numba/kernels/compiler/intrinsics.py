"""What our Numba kernels need and plain Numba lacks, written with Numba's public extension API."""

# mypy: allow-untyped-decorators
from __future__ import annotations

import platform
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from .llvm import has_feature
from .numba_internals import helper

BYTES = types.uint8[::1]
_WORD, _HALF_WORD = ir.IntType(64), ir.IntType(32)
_TRUE = ir.IntType(1)(1)
_POINTER = ir.PointerType(ir.IntType(8))

# The head of a NumPy array in NumPy's stable ABI: after the object's header come the data, the
# rank, the shape and the strides.
_ARRAY = ir.LiteralStructType(
    [
        ir.ArrayType(ir.IntType(8), object.__basicsize__),
        *(_POINTER, _HALF_WORD, _WORD.as_pointer(), _WORD.as_pointer()),
    ]
)


class ViewsType(types.Opaque):  # type: ignore[misc]
    """A Python tuple of arrays of any dtype and layout, each read by :func:`byte_view`.

    The views are made in compiled code, since making them in Python takes longer than a whole
    small reduction. The tuple is borrowed for the call.
    """


VIEWS = ViewsType(f"views({BYTES})")
register_model(ViewsType)(models.OpaqueModel)
unbox(ViewsType)(lambda kind, value, context: NativeValue(value))


@helper
def span(views: Any, index: int, itemsize: int) -> tuple[int, int]:
    """The address and the number of the bytes from an array's lowest element to its highest."""
    start, rank, shape, strides = layout_of(views, index)
    size = itemsize
    for axis in range(rank):
        if shape[axis] > 1:
            reach = (shape[axis] - 1) * strides[axis]
            if reach < 0:
                start, reach = start + reach, -reach
            size += reach
    return start, size


@helper
def leading_extent(views: Any) -> int:
    """``len`` of the first array, or 0 if it has no axes."""
    _, rank, shape, _ = layout_of(views, 0)
    return shape[0] if rank else 0


@intrinsic
def layout_of(typing: Any, views: Any, index: Any) -> Any:
    """The address of an array's first element, its rank, its shape and its strides."""
    words = types.CPointer(types.int64)
    result = types.Tuple([types.int64, types.int32, words, words])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = builder.gep(values[0], [_WORD(tuple.__basicsize__)])
        items = builder.bitcast(items, _ARRAY.as_pointer().as_pointer())
        array = builder.load(builder.gep(items, [values[1]]))
        data, *rest = (
            builder.load(builder.gep(array, [_WORD(0), _HALF_WORD(field)])) for field in range(1, 5)
        )
        return context.make_tuple(builder, result, [builder.ptrtoint(data, _WORD), *rest])

    return result(views, types.int64), generate


@intrinsic
def byte_view(typing: Any, span: Any) -> Any:
    """The C-contiguous array of the bytes in a :func:`span`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(BYTES)(context, builder)
        start, size = (builder.extract_value(values[0], index) for index in range(2))
        data = builder.inttoptr(start, _POINTER)
        context.populate_array(
            view, data=data, shape=[size], strides=[_WORD(1)], itemsize=1, meminfo=None
        )
        return view._getvalue()

    return BYTES(span), generate


def _word(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return builder.ptrtoint(context.make_array(kind)(context, builder, value).data, _WORD)
    if isinstance(kind, types.Record):
        return builder.ptrtoint(value, _WORD)
    return context.cast(builder, value, kind, types.int64)


@intrinsic
def address(typing: Any, view: Any) -> Any:
    return types.int64(view), lambda context, builder, _, given: _word(
        context, builder, view, given[0]
    )


@intrinsic
def call(typing: Any, *arguments: Any) -> Any:
    """``call(address, ...)`` runs a microkernel, which gets a pointer for each view or record."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, *words = (
            _word(context, builder, kind, builder.extract_value(values[0], index))
            for index, kind in enumerate(signature.args[0])
        )
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * len(words))
        builder.call(builder.inttoptr(target, kind.as_pointer()), words)

    return types.void(types.StarArgTuple.from_types(arguments)), generate


@intrinsic
def pointer(typing: Any, address: Any, dtype: Any) -> Any:
    """The memory at an address, to be indexed as an array of a scalar type such as ``np.int64``."""
    kind = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(types.int64, dtype), generate


@intrinsic
def record_at(typing: Any, address: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(types.int64, dtype), generate


@intrinsic
def local(typing: Any, dtype: Any) -> Any:
    """A record on the stack, until the function that asks for it returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            words = builder.alloca(ir.ArrayType(_WORD, dtype.dtype.size // 8))
        return builder.bitcast(words, context.get_value_type(dtype.dtype))

    return dtype.dtype(dtype), generate


@intrinsic
def stacked(typing: Any, values: Any) -> Any:
    """The address of a tuple's numbers, in eight bytes each on the stack. Tuples in it are
    flattened, and an array gives its address."""

    def flat(context: Any, builder: Any, kind: Any, value: Any) -> Iterator[Any]:
        if isinstance(kind, types.BaseTuple):
            for index, item in enumerate(kind):
                yield from flat(context, builder, item, builder.extract_value(value, index))
        elif isinstance(kind, types.Array | types.Integer | types.Boolean):
            yield _word(context, builder, kind, value)
        else:
            yield value

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        numbers = list(flat(context, builder, values, given[0]))
        with builder.goto_entry_block():
            words = builder.alloca(ir.ArrayType(_WORD, len(numbers)))
        for index, number in enumerate(numbers):
            place = builder.gep(words, [_WORD(0), _WORD(index)])
            builder.store(number, builder.bitcast(place, number.type.as_pointer()))
        return builder.ptrtoint(words, _WORD)

    return types.int64(values), generate


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _, builder, __, given: builder.cttz(given[0], _TRUE)


@intrinsic
def highest_bit(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(_WORD(63), builder.ctlz(values[0], _TRUE))

    return types.int64(types.int64), generate


@intrinsic
def bit_count(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@intrinsic
def nth_bit(typing: Any, word: Any, number: Any) -> Any:
    """The position of the set bit that has ``number`` others below it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, wanted = values
        if has_feature("bmi2"):
            alone = _llvm(
                builder, "llvm.x86.bmi.pdep.64", _WORD, builder.shl(_WORD(1), wanted), word
            )
            return builder.cttz(alone, _TRUE)
        place = _WORD(0)
        for half in (32, 16, 8, 4, 2, 1):
            farther = builder.add(place, _WORD(half))
            below = builder.ctpop(builder.shl(word, builder.sub(_WORD(64), farther)))
            place = builder.select(builder.icmp_signed("<=", below, wanted), farther, place)
        return place

    return types.int64(types.int64, types.int64), generate


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(typing: Any, cell: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = context.make_array(cell)(context, builder, values[0]).data
            return builder.atomic_rmw(operation, data, values[1], "acq_rel")

        return types.int64(cell, types.int64), generate

    return update


# Each changes ``cell[0]``, which threads share, and returns what it held.
atomic_add, atomic_exchange = _atomic("add"), _atomic("xchg")

_MACHINE = platform.machine().lower()


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


def _mxcsr(builder: Any, instruction: str, value: Any) -> Any:
    with builder.goto_entry_block():
        cell = builder.alloca(_HALF_WORD)
    builder.store(builder.trunc(value, _HALF_WORD), cell)
    _llvm(builder, f"llvm.x86.sse.{instruction}", ir.VoidType(), builder.bitcast(cell, _POINTER))
    return builder.zext(builder.load(cell), _WORD)


@intrinsic
def float_mode(typing: Any) -> Any:
    """This thread's floating-point control register: its rounding, and flush-to-zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if _MACHINE in ("x86_64", "amd64"):
            return _mxcsr(builder, "stmxcsr", _WORD(0))
        if _MACHINE in ("aarch64", "arm64"):
            return _llvm(builder, "llvm.aarch64.get.fpcr", _WORD)
        return _WORD(0)

    return types.int64(), generate


@intrinsic
def set_float_mode(typing: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if _MACHINE in ("x86_64", "amd64"):
            _mxcsr(builder, "ldmxcsr", values[0])
        elif _MACHINE in ("aarch64", "arm64"):
            _llvm(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), values[0])

    return types.void(types.int64), generate
