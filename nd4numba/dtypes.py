"""The supported dtypes, and the rules for promoting them."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

DType = np.dtype[Any]

BOOL, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, ("?", "i8", "u8", "f4", "f8"))
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = (np.dtype("f2"), BFLOAT16, FLOAT32, FLOAT64)
DTYPES = (BOOL, *(np.dtype(kind + size) for kind in "iu" for size in "1248"), *FLOATS)

NATIVE = {dtype: dtype for dtype in DTYPES}
_WAYS_OUT = {
    "c": "pass x.real, x.imag or np.abs(x)",
    "M": "pass x.view('int64')",
    "m": "pass x.view('int64')",
    "S": "parse it with x.astype('float64'), or read raw bytes with np.frombuffer",
}


def checked_dtype(name: str, dtype: Any) -> DType:
    """One of ``DTYPES``, in native byte order."""
    try:
        given = np.dtype(dtype)
    except TypeError as error:
        raise TypeError(f"{name}: {dtype!r} is not a dtype") from error
    if (known := NATIVE.get(given)) is not None:
        return known
    native = given if given.isnative else given.newbyteorder("=")
    if native not in DTYPES:
        way = _WAYS_OUT.get(given.kind, "convert it with x.astype('float64')")
        raise TypeError(
            f"{name}: dtype {given} is not supported, only bool, integers and floats up to "
            f"float64; {way}"
        )
    return DTYPES[DTYPES.index(native)]


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def float_type(dtype: DType) -> DType:
    return dtype if is_float(dtype) else FLOAT64


def sum_type(dtype: DType) -> DType:
    return dtype if is_float(dtype) else UINT64 if dtype.kind == "u" else INT64


def promote(*dtypes: DType) -> DType:
    """``np.result_type``, with bfloat16 counted as float32 where NumPy finds no common type."""
    if len(dtypes) == 1:
        return dtypes[0]
    try:
        return np.result_type(*dtypes)
    except TypeError:
        return np.result_type(*(FLOAT32 if dtype == BFLOAT16 else dtype for dtype in dtypes))


def magnitude_type(dtype: DType) -> DType:
    """Unsigned for a signed integer, so that the size of the most negative one fits."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else dtype


def limits(dtype: DType) -> tuple[float, float]:
    if is_float(dtype):
        return -np.inf, np.inf
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
