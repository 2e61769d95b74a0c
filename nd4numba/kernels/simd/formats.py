"""Reading and writing each dtype: byte order, half floats, bools, complex numbers and times."""

from __future__ import annotations

import functools

import numpy as np
from llvmlite import ir

from ..compiler import llvm
from .vector import (
    BOOL,
    C128,
    F32,
    F64,
    I32,
    I64,
    U8,
    U16,
    U32,
    DType,
    Value,
    builders,
    intrinsic,
    llvm_type,
    load,
    store,
    unsigned,
    where,
)

# Dates and durations of every unit share their kernels, which see each as a count of its unit.
TIME = np.dtype("m8[ns]")
NAT = -(2**63)


def kernel_type(dtype: DType) -> DType:
    return dtype if dtype.kind not in "mM" else TIME if dtype.isnative else TIME.newbyteorder()


def is_missing(x: Value, dtype: DType) -> Value:
    """Whether elements that were read from ``dtype`` are NaN or NaT."""
    return x == NAT if dtype == TIME else x != x


@functools.cache
def type_name(dtype: DType) -> str:
    return dtype.name if dtype.isnative else f"swapped_{dtype.name}"


@functools.cache
def arithmetic_type(dtype: DType) -> DType:
    """The type in which a kernel sees elements of ``dtype``."""
    if dtype.name in ("float16", "bfloat16"):
        return F32
    if dtype.kind == "m":
        return I64
    return U8 if dtype == BOOL else dtype.newbyteorder("=")


def bits_type(dtype: DType) -> DType:
    """The type in which elements are moved. Floats stay floats, to keep to one vector unit."""
    if dtype.itemsize == C128.itemsize:
        return C128
    return dtype if dtype in (F32, F64) else unsigned(dtype)


def _swapped(bits: Value, dtype: DType) -> Value:
    if dtype.kind != "c":
        return intrinsic("bswap", bits)
    parts = bits.view(arithmetic_type(dtype)).parts
    swapped = intrinsic("bswap", parts.view(unsigned(parts.dtype))).view(parts.dtype)
    return Value(swapped.raw, arithmetic_type(dtype)).view(bits.dtype)


def decode(bits: Value, dtype: DType) -> Value:
    if not dtype.isnative:
        bits = _swapped(bits, dtype)
    if dtype == BOOL:
        return (bits != 0).to(U8)
    if dtype.name == "bfloat16":
        return (bits.to(U32) << 16).view(F32)
    if dtype.name == "float16":
        return _from_half(bits)
    return bits.view(arithmetic_type(dtype))


def encode(value: Value, dtype: DType) -> Value:
    if dtype == BOOL:
        return value.to(BOOL).to(U8)
    if dtype.name == "bfloat16":
        bits = _to_odd_single(value).view(U32)
        nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        bits = where((bits & 0x7FFFFFFF) > 0x7F800000, 0x7FC0, nearest).to(U16)
    elif dtype.name == "float16":
        bits = _to_half(_to_odd_single(value))
    else:
        bits = value.to(arithmetic_type(dtype)).view(bits_type(dtype))
    return bits if dtype.isnative else _swapped(bits, dtype)


def read_elements(address: Value, dtype: DType, lanes: int = 0) -> Value:
    return decode(load(address, bits_type(dtype), lanes), dtype)


def write_elements(address: Value, value: Value, dtype: DType) -> None:
    store(address, encode(value, dtype))


def _from_half(bits: Value) -> Value:
    if llvm.converts_halves():
        half = ir.VectorType(ir.HalfType(), bits.lanes) if bits.lanes else ir.HalfType()
        builder = builders[-1]
        return Value(
            builder.fpext(builder.bitcast(bits.raw, half), llvm_type(F32, bits.lanes)), F32
        )
    wide = bits.to(I32)
    size = wide & 0x7FFF
    normal = (size << 13) + where(size >= 0x7C00, size.like(224 << 23), 112 << 23)
    tiny = (size.to(F32) * 2.0**-24).view(I32)
    return (where(size < 0x400, tiny, normal) | ((wide ^ size) << 16)).view(F32)


def _to_half(value: Value) -> Value:
    size = abs(value).view(I32)
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    tiny = (abs(value) + 0.5).view(I32) - 0x3F000000  # the addition rounds to units of 2**-24
    beyond = where(value != value, size.like(0x7E00), 0x7C00)
    bits = where(size >= 0x47800000, beyond, where(size < 0x38800000, tiny, normal))
    return (bits | ((value.view(I32) >> 16) & 0x8000)).to(U16)


def _to_odd_single(value: Value) -> Value:
    """Round to float32 so that rounding again, to a half float, is as good as rounding once."""
    if value.dtype == F32:
        return value
    value = value.to(F64)
    near = value.to(F32)
    size, back = abs(value), abs(near.to(F64))
    toward_zero = near.view(U32) - (back > size).to(U32)
    return (toward_zero | ((back > size) | (back < size)).to(U32)).view(F32)
