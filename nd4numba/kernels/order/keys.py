"""Keys: signed integers in the order of the elements that they stand for.

Everything after the first look at an element works on keys, and so is the same for every dtype.
Both zeros have one key, and NaN and NaT have the largest.
"""

from __future__ import annotations

import numpy as np

from ..compiler.numba_internals import inlined
from ..reducer import Arithmetic
from ..simd import formats
from ..simd.maths import difference, highest, lowest
from ..simd.vector import F32, F64, DType, Value, signed, where
from .records import FLOAT32, FLOAT64, INTEGER, TIME

_INFINITY = {F32: 0x7F80_0000, F64: 0x7FF0_0000_0000_0000}


class Keys(Arithmetic):
    """Stands for every order kernel in a specialization, which says how elements are read."""


class IndexedKeys(Keys):
    indexed = True


def kind(dtype: DType) -> int:
    if dtype == formats.TIME:
        return TIME
    return {F32: FLOAT32, F64: FLOAT64}.get(formats.arithmetic_type(dtype), INTEGER)


def key_type(dtype: DType, in_lanes: bool = False) -> DType:
    """Narrow keys sort faster across lanes, but few CPUs can pack them along a row."""
    return np.dtype(f"i{max(formats.arithmetic_type(dtype).itemsize, 2 if in_lanes else 4)}")


def zero_key(dtype: DType) -> int:
    if dtype.kind == "u" and dtype.itemsize > 1:
        return int(lowest(signed(dtype)))
    return -1 if dtype == formats.TIME else 0


def key_range(dtype: DType, key: DType, finite: bool = False) -> tuple[int, int]:
    """The keys of all elements but NaN and NaT, or of the ``finite`` ones."""
    if infinity := _INFINITY.get(formats.arithmetic_type(dtype)):
        return finite - infinity, infinity - finite
    return int(lowest(key)), int(highest(key)) - (dtype == formats.TIME)


def to_keys(x: Value, dtype: DType, key: DType) -> Value:
    """For a vector of elements that were read from ``dtype``."""
    if not x.floating:  # NaT is the lowest int64, and wraps round
        return x.to(key) + zero_key(dtype)
    bits = x.view(key)
    size = bits & highest(key)
    return where(size > _INFINITY[x.dtype], highest(key), where(bits < 0, -size, size))


def to_values(keys: Value, kind: int, origin: Value) -> Value:
    """What :func:`value` gives, for a vector."""
    if kind in (INTEGER, TIME):
        return difference(keys, origin.to(keys.dtype).splat(keys.lanes))
    bits = where(keys < 0, lowest(keys.dtype) - keys, keys)
    return bits.view(F32 if kind == FLOAT32 else F64).to(F64)


@inlined
def value(kind: int, key: int, origin: int) -> float:
    """A float's value, or how far an integer lies above the one whose key is ``origin``."""
    if kind == FLOAT32:
        return np.float64(np.int32(-(2**31) - key if key < 0 else key).view(np.float32))
    if kind == FLOAT64:
        return np.int64(-(2**63) - key if key < 0 else key).view(np.float64)
    halves = (key >> 32) - (origin >> 32), (key & 0xFFFF_FFFF) - (origin & 0xFFFF_FFFF)
    return np.float64(halves[0]) * 2.0**32 + np.float64(halves[1])


@inlined
def integer(key: int, zero: int) -> int:
    """The integer or the count of time units that a key stands for. A uint64 comes as its bits."""
    return key ^ zero if zero == -(2**63) else key - zero
