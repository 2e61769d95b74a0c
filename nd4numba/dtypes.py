"""The supported dtypes, and the rules for promoting them."""

from __future__ import annotations

import datetime
from typing import Any

import ml_dtypes
import numpy as np

DType = np.dtype[Any]
Duration = str | datetime.timedelta | np.timedelta64  # the ways to give a length of time

BOOL, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, ("?", "i8", "u8", "f4", "f8"))
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = (np.dtype("f2"), BFLOAT16, FLOAT32, FLOAT64)
DTYPES = (BOOL, *(np.dtype(kind + size) for kind in "iu" for size in "1248"), *FLOATS)
COMPLEXES = COMPLEX64, COMPLEX128 = np.dtype("c8"), np.dtype("c16")

NATIVE = {dtype: dtype for dtype in (*DTYPES, *COMPLEXES)}
_WAYS_OUT = {
    "O": "convert it with x.astype('float64'), or to a masked array if it holds None",
    **dict.fromkeys("UT", "convert it with x.astype('float64') if the text spells numbers"),
    "c": "pass x.real, x.imag or np.abs(x)",
    "M": "pass x.view('int64')",
    "m": "pass x.view('int64')",
    "S": "parse it with x.astype('float64'), or read raw bytes with np.frombuffer",
}


def element_dtype(name: str, dtype: Any) -> DType:
    """One that a reduction may take, in native byte order: of ``DTYPES``, complex, or a time."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    try:
        given = np.dtype(dtype)
    except TypeError as error:
        raise TypeError(f"{name}: {dtype!r} is not a dtype") from error
    if (known := NATIVE.get(given)) is not None:
        return known
    native = given if given.isnative else given.newbyteorder("=")
    if native not in NATIVE and not is_time(native):
        way = "convert it with x.astype('complex128')" if given.kind == "c" else way_out(given)
        raise TypeError(
            f"{name}: dtype {given} is not supported, only bool, integers, floats up to float64, "
            f"their complex numbers, dates and durations; {way}"
        )
    return NATIVE.get(native, native)


def checked_dtype(name: str, dtype: Any) -> DType:
    """One of ``DTYPES``, in native byte order."""
    native = element_dtype(name, dtype)
    if native.kind in "cmM":
        raise TypeError(
            f"{name}: dtype {native} is not supported here, only bool, integers and real floats; "
            f"{way_out(native)}"
        )
    return native


def way_out(dtype: DType) -> str:
    return _WAYS_OUT.get(dtype.kind, "convert it with x.astype('float64')")


def is_integer(dtype: DType) -> bool:
    """Bool counts as one."""
    return dtype.kind in "biu"


def is_float(dtype: DType) -> bool:
    return dtype.kind in "fV"  # bfloat16 is of the kind "V"


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_time(dtype: DType) -> bool:
    return dtype.kind in "mM"


def float_type(dtype: DType) -> DType:
    return FLOAT64 if is_integer(dtype) else dtype


def real_type(dtype: DType) -> DType:
    """Of a complex number's parts."""
    return np.dtype(f"f{dtype.itemsize // 2}") if is_complex(dtype) else dtype


def sum_type(dtype: DType) -> DType:
    return dtype if not is_integer(dtype) else UINT64 if dtype.kind == "u" else INT64


def difference_type(dtype: DType) -> DType:
    return np.dtype(dtype.str.replace("M", "m")) if dtype.kind == "M" else dtype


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
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else real_type(dtype)


def limits(dtype: DType) -> tuple[float, float]:
    if is_float(dtype):
        return -np.inf, np.inf
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
