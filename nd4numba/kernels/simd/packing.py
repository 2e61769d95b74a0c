"""Vectors of one register, and packing the lanes that pass a test."""

from __future__ import annotations

import functools

import numpy as np
from llvmlite import ir

from ..compiler import llvm
from .control import Variable
from .vector import (
    I32,
    I64,
    U8,
    DType,
    Value,
    builders,
    call,
    intrinsic,
    llvm_type,
    load,
    store,
)


def register_lanes(dtype: DType) -> int:
    return (64 if llvm.has_mask_registers() else 32) // dtype.itemsize


def append(address: Value, value: Value, chosen: Value) -> Value:
    """Store the ``chosen`` lanes of one register side by side, and return the address after them.

    Whatever lies after them, up to a register's width from ``address``, is overwritten.
    """
    size, bits = value.dtype.itemsize, chosen.bits()
    if llvm.has_feature("avx512f"):
        name = f"llvm.x86.avx512.mask.compress.v{value.lanes}i{8 * size}"
        packed = call(name, value.raw.type, [value.raw, value.raw, chosen.raw])
        store(address, Value(packed, value.dtype))
    elif llvm.has_feature("avx2") and value.lanes * size == 32:
        order = load(_table(value.lanes) + bits * 8, U8, 8).to(I32)
        words = builders[-1].bitcast(value.raw, llvm_type(I32, 8))
        store(address, Value(call("llvm.x86.avx2.permd", words.type, [words, order.raw]), I32))
    else:
        end = Variable(address)
        for lane in range(value.lanes):
            store(end, value[lane])
            end.set(end + (bits >> lane & 1) * size)
    return address + intrinsic("ctpop", bits) * size


@functools.cache
def _permutations(lanes: int) -> bytes:
    """For each set of lanes, the eight 32-bit words of a register with those lanes first."""
    words = np.arange(8, dtype=U8).reshape(lanes, -1)
    orders = (
        sorted(range(lanes), key=lambda lane: -(bits >> lane & 1)) for bits in range(2**lanes)
    )
    return b"".join(words[order].tobytes() for order in orders)


def _table(lanes: int) -> Value:
    module, name = builders[-1].module, f"permutations{lanes}"
    if name not in module.globals:
        content = bytearray(_permutations(lanes))
        table = ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), len(content)), name)
        table.initializer = ir.Constant(table.value_type, content)
        table.linkage, table.global_constant, table.align = "private", True, 64
    return Value(builders[-1].ptrtoint(module.globals[name], llvm_type(I64)), I64)
