"""Taking arrays and numbers in without a copy, and handing results back."""

from __future__ import annotations

import datetime
import functools
import math
import numbers
import operator
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.ma  # NumPy loads these on first use, and a fork in the middle of that hangs the child
import numpy.random
from numpy.typing import NDArray

from .dtypes import (
    BOOL,
    COMPLEX64,
    FLOAT64,
    INT64,
    NATIVE,
    UINT64,
    DType,
    element_dtype,
    is_complex,
    is_float,
    is_integer,
    is_time,
    limits,
    promote,
    real_type,
)
from .foreign import frames, labels, readers, units

Array = NDArray[Any]

NO_VALUE: Any = np._NoValue  # NumPy's "not given"
PYTHON_NUMBERS = (bool, int, float, complex)
_BESIDE = ("weights", "where", "times", "labels")  # operands that are not in the unit of the data
_BARE = {np.ndarray, type(None), *PYTHON_NUMBERS}  # with no unit and no labels


class Symbol:
    """Base of a graph's variables: a shape and a dtype, but no values yet."""

    shape: Any  # None for an unknown extent, or in place of the tuple for an unknown rank
    dtype: DType
    sameDiff: Any


def is_chunked(value: Any) -> bool:
    module = sys.modules.get("dask.array")
    return isinstance(value, getattr(module, "Array", ()))


def required(name: str, value: Any) -> Any:
    if value is None:
        raise TypeError(f"{name}: expected an array, got None")
    return value


def operand(name: str, value: Any, beside: DType | None = None) -> Any:
    """``value`` as an array, a masked array, a Dask array or a symbol, of a supported dtype.

    A Python number takes the dtype of the array it stands ``beside``, by NumPy's rules.
    """
    if type(value) is np.ndarray and value.dtype in NATIVE:
        return value
    if beside is not None and type(value) in PYTHON_NUMBERS:
        value = _weak(value, beside)
    value = of_any_dtype(name, value)
    if value.dtype.kind == "O" and isinstance(value, np.ndarray):
        raise TypeError(f"{name}: dtype object is not supported; {readers.way_out_of(value)}")
    element_dtype(name, value.dtype)
    return value


def of_any_dtype(name: str, value: Any) -> Any:
    """:func:`operand`, for a caller that will check the dtype."""
    required(name, value)
    if isinstance(value, list | tuple):
        units.check(name, {"the list": value})
        frames.compare_items(name, value)
        value = _aligned_items(name, value)
    if not isinstance(value, Symbol):
        try:
            value = readers.read(value)
        except (TypeError, ValueError, RuntimeError) as error:
            kind = ValueError if isinstance(error, ValueError) else TypeError
            raise kind(
                f"{name}: cannot read a {type(value).__name__} as an array: {error}"
            ) from error
    return value


def _aligned_items(name: str, items: Sequence[Any]) -> Sequence[Any]:
    if not items or not labels.is_labelled(items[0]):
        return items
    return [labels.lined_up(name, {"x": items[0], "an item": i}, False)["an item"] for i in items]


def operands(
    name: str,
    given: Mapping[str, Any],
    numbers: Mapping[str, Any] | None = None,
    joins: bool = False,
    axis: Any = None,
) -> dict[str, Any]:
    """Those of an op's operands that are given, each as an :func:`operand`, lined up by their
    labels. The other ``numbers`` of the call, such as ``initial``, must share their unit.

    With ``joins``, ``x`` and ``y`` broadcast against each other. ``axis`` is the reduced one.
    """
    taken = {key: value for key, value in given.items() if value is not None}
    others = numbers.values() if numbers else ()
    if (len(taken) > 1 or numbers) and not _BARE.issuperset(map(type, (*taken.values(), *others))):
        measured = {key: taken[key] for key in taken if key not in _BESIDE}
        units.check(name, {**measured, **(numbers or {})})
        taken = labels.lined_up(name, frames.placed(name, taken, axis), joins)
    if "y" in taken and type(taken.get("x")) in PYTHON_NUMBERS:
        taken["y"] = operand(name, taken["y"])
        taken["x"] = operand(name, taken["x"], taken["y"].dtype)
    for key, value in taken.items():
        beside = taken["x"].dtype if key in ("y", "weights") and "x" in taken else None
        caller = f"{name}: {key}" if key in _BESIDE else name
        taken[key] = (
            of_any_dtype(caller, value) if key == "labels" else operand(caller, value, beside)
        )
    if "where" in taken and taken["where"].dtype != BOOL:
        raise TypeError(f"{name}: where has dtype {taken['where'].dtype}; pass a bool array")
    return taken


def _weak(number: Any, beside: DType) -> Any:
    dtype = beside.newbyteorder("=")
    if isinstance(number, complex):
        return np.asarray(number, promote(dtype, COMPLEX64) if dtype.kind in "fcV" else None)
    if is_float(dtype) or is_complex(dtype):
        return rounded(number, real_type(dtype))
    fits = isinstance(number, bool) or (
        isinstance(number, int) and dtype.kind in "iu" and _holds(dtype, number)
    )
    return np.asarray(number, dtype if fits and is_integer(dtype) else None)


data_of = np.asarray  # of a masked array, this is its data


def masks_of(arrays: Iterable[Any]) -> tuple[Array, ...]:
    return tuple(
        np.asarray(mask) for mask in map(np.ma.getmask, arrays) if mask is not np.ma.nomask
    )


def is_masked(arrays: Iterable[Any]) -> bool:
    return any(isinstance(array, np.ma.MaskedArray) for array in arrays)


def scalar(name: str, argument: str, value: Any) -> Any:
    """A Python number with no integer bits lost, or NumPy's date or duration."""
    if isinstance(value, int):
        return int(value)
    if isinstance(value, numbers.Real) and not isinstance(value, np.generic):
        return float(value)
    if isinstance(value, datetime.date | datetime.timedelta):
        kind = np.datetime64 if isinstance(value, datetime.date) else np.timedelta64
        return value.to_numpy() if hasattr(value, "to_numpy") else kind(value)  # pandas's are finer
    array = np.asanyarray(readers.read(value))
    dtype = array.dtype.newbyteorder("=")
    if array.ndim or np.ma.is_masked(array) or not (dtype in NATIVE or is_time(dtype)):
        raise TypeError(f"{name}: {argument} must be a real number, not {value!r}")
    if is_time(dtype):
        return array[()]
    return (
        int(array) if is_integer(dtype) else complex(array) if is_complex(dtype) else float(array)
    )


def broadcast(array: Any, shape: tuple[int, ...]) -> Any:
    """``np.broadcast_to``, which would drop a mask."""
    if not isinstance(array, np.ma.MaskedArray):
        return np.broadcast_to(array, shape)
    return np.ma.MaskedArray(np.broadcast_to(array.data, shape), np.broadcast_to(array.mask, shape))


def with_mask(array: Any) -> Any:
    """An array in memory as a masked one whose mask has its shape, but may take no room."""
    if not isinstance(array, np.ndarray):
        return array
    return np.ma.MaskedArray(data_of(array), np.broadcast_to(np.ma.getmask(array), array.shape))


def number(name: str, argument: str, value: Any) -> int | float:
    """A real :func:`scalar`."""
    real = scalar(name, argument, value)
    if not isinstance(real, int | float):
        raise TypeError(f"{name}: {argument} must be a real number, not {value!r}")
    return real


def whole_number(name: str, argument: str, value: Any, least: int) -> int:
    is_odd = type(value) is not int
    if is_odd and (isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value)):
        raise TypeError(f"{name}: {argument} must be an integer, not {value!r}")
    if (integer := operator.index(value)) < least:
        raise ValueError(f"{name}: {argument} must be {least} or more, not {value!r}")
    return integer


def real_numbers(name: str, argument: str, value: Any) -> Array:
    """An option that is a small array, such as ``q``."""
    array = operand(f"{name}: {argument}", value)
    if not isinstance(array, np.ndarray) or array.dtype.kind in "cmM" or np.ma.is_masked(array):
        raise TypeError(f"{name}: {argument} must be real numbers in memory, not {value!r}")
    return data_of(array)


def ticks(name: str, argument: str, value: Any, dtype: DType) -> np.int64:
    """A date or a duration as a count of the unit of ``dtype``. An integer is a duration."""
    given = np.asarray(value)
    if given.dtype.kind not in ("M" if dtype.kind == "M" else "mi"):
        raise TypeError(f"{name}: {argument} must be a {dtype.type.__name__}, not {value!r}")
    converted = given.astype(dtype)
    if converted.astype(given.dtype).tobytes() != given.tobytes():
        raise ValueError(
            f"{name}: {argument}={value!r} does not fit {dtype}; convert x to its unit"
        )
    return np.int64(converted.view(INT64))


def tolerance(name: str, eps: Any) -> np.float64:
    value = number(name, "eps", eps)
    if not value >= 0:
        raise ValueError(f"{name}: eps must be 0 or more, not {eps!r}")
    return np.float64(value)


def _holds(dtype: DType, value: float) -> bool:
    low, high = limits(dtype)
    return low <= value <= high


def rounded(value: float, dtype: DType) -> Any:
    """The nearest scalar of a floating dtype, which may be infinite."""
    if abs(value) > sys.float_info.max:
        value = math.inf if value > 0 else -math.inf
    with np.errstate(all="ignore"):
        return np.asarray(float(value)).astype(dtype)[()]


def cast(name: str, argument: str, value: Any, dtype: DType) -> Any:
    """A number as a scalar of ``dtype``: rounded to a float, or truncated to an integer."""
    value = number(name, argument, value)
    if is_float(dtype):
        return rounded(value, dtype)
    if dtype == BOOL:
        return np.bool_(value)
    if value != value or abs(value) == math.inf or not _holds(dtype, int(value)):
        raise OverflowError(
            f"{name}: {argument}={value!r} does not fit {dtype}; convert x to a wider dtype"
        )
    return dtype.type(int(value))


def fill_value(name: str, fill: Any, dtype: DType) -> Any:
    """``fill`` as a scalar of a result's dtype, which must hold it. ``None`` is NaN or NaT."""
    value = math.nan if fill is None else scalar(name, "fill", fill)
    if is_time(dtype):
        return (np.int64(-(2**63)) if value != value else ticks(name, "fill", value, dtype)).view(
            dtype
        )
    if is_complex(dtype):
        return dtype.type(value if isinstance(value, complex) else number(name, "fill", value))
    if is_integer(dtype) and isinstance(value, float) and not value.is_integer():
        raise ValueError(f"{name}: fill={fill!r} does not fit the result's dtype, {dtype}")
    return cast(name, "fill", value, dtype)


def fill_or_zero(name: str, fill: Any, dtype: DType) -> Any:
    """The same, but for integers ``None`` is 0, which must then never be shown."""
    return fill_value(name, 0 if fill is None and is_integer(dtype) else fill, dtype)


def fill_words(name: str, fill: Any, dtype: DType) -> tuple[Any, Any]:
    """That as the kernels take it: a real and an imaginary part, of eight bytes each."""
    value = fill_or_zero(name, fill, dtype)
    if is_time(dtype):
        return value.view(INT64), np.float64(0)
    if is_integer(dtype):
        return value.astype(UINT64 if dtype == UINT64 else INT64), np.float64(0)
    return np.float64(complex(value).real), np.float64(complex(value).imag)


def comparand(name: str, value: Any, dtype: DType) -> Any:
    """A number to compare elements with: rounded for floats, but never truncated for integers."""
    value = number(name, "the value to compare with", value)
    if is_float(dtype):
        return rounded(value, dtype)
    for candidate in (dtype, INT64, UINT64):
        if _holds(candidate, value) and value == int(value):
            return candidate.type(int(value))
    near = rounded(value, FLOAT64)
    return np.nextafter(near, -math.inf) if near == -(2.0**63) else near


def check_output(
    name: str, argument: str, out: Any, shape: tuple[int, ...], hint: str = ""
) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"{name}: {argument} must be a NumPy array, not {type(out).__name__}")
    element_dtype(f"{name}: {argument}", out.dtype)
    if out.shape != shape:
        raise ValueError(f"{name}: {argument} has shape {out.shape}, expected {shape}{hint}")
    if not out.flags.writeable:
        raise ValueError(f"{name}: {argument} is read-only; pass a writable array")
    if out.size and _overlaps_itself(out):
        raise ValueError(f"{name}: {argument} has elements that share memory; pass a plain array")


def several_outs(name: str, out: Any, count: int) -> Sequence[Any]:
    """``out`` for a function with several results: an array or None for each."""
    if out is None:
        return (None,) * count
    if not isinstance(out, tuple | list) or len(out) != count:
        wanted = {2: "two", 3: "three"}.get(count, count)
        raise TypeError(f"{name}: out must be a tuple of {wanted} arrays")
    check_apart(name, out)
    return out


def check_apart(name: str, outs: Sequence[Any]) -> None:
    given = [np.asarray(out) for out in outs if isinstance(out, np.ndarray)]
    if any(np.shares_memory(a, b) for index, a in enumerate(given) for b in given[:index]):
        raise ValueError(f"{name}: two of the out arrays share memory; pass separate ones")


def _overlaps_itself(array: Array) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(
        (abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1
    ):
        if stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def allocate(name: str, shape: tuple[int, ...], dtype: DType, strides: Sequence[int] = ()) -> Array:
    """An empty array, with its axes in the memory order of ``strides`` if they are given."""
    order = list(range(len(shape)))
    if len(strides) == len(shape):
        moving = [axis for axis in order if shape[axis] > 1 and strides[axis]]
        for place, axis in zip(
            moving, sorted(moving, key=lambda axis: -abs(strides[axis])), strict=True
        ):
            order[place] = axis
    try:
        array = np.empty([shape[axis] for axis in order], dtype)
    except (MemoryError, ValueError) as error:
        size = math.prod(shape) * dtype.itemsize
        raise MemoryError(
            f"{name}: cannot allocate {size / 2**30:,.1f} GiB ({size} bytes) for a result of "
            f"shape {shape} and dtype {dtype}; "
            "pass a memory map as out=, or reduce more axes"
        ) from error
    return array if order == sorted(order) else array.transpose(np.argsort(order))


@functools.cache
def machine_bytes() -> float:
    """The size of this machine's memory, or infinity if it is unknown."""
    is_known = "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ())
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if is_known else math.inf


def overlaps(out: Array, arrays: Iterable[Array], in_step: bool = False) -> bool:
    """Whether writing ``out`` could spoil an input. ``in_step`` excuses the very same view."""

    def same(array: Array) -> bool:
        is_alike = (array.shape, array.strides) == (out.shape, out.strides)
        return is_alike and array.itemsize == out.itemsize and array.ctypes.data == out.ctypes.data

    return any(
        np.may_share_memory(out, array) and not (in_step and same(array)) for array in arrays
    )


def deliver(result: Array, out: Any, mask: Any = None) -> Any:
    """Hand back ``out`` if there is one, filled from ``result``; masked, if there is a mask."""
    if out is None:
        return result if mask is None else np.ma.MaskedArray(result, mask)
    if not np.may_share_memory(result, data_of(out)):
        np.copyto(data_of(out), result, casting="unsafe")
    if hasattr(out, "mask"):  # NumPy's masked arrays, and astropy's
        out.mask = False if mask is None else mask
        return out
    return out if mask is None else np.ma.MaskedArray(data_of(out), mask)


def joined_masks(values: Iterable[Any], shape: tuple[int, ...]) -> Any:
    """The mask of an element-wise result, or ``None`` if no input is a masked array."""
    values = list(values)
    if not is_masked(values):
        return None
    if not (masks := masks_of(values)):
        return np.ma.nomask
    return joined(masks, shape)


def joined(masks: Iterable[Array], shape: tuple[int, ...]) -> Array:
    mask_of_all = np.zeros(shape, BOOL)
    for mask in masks:
        mask_of_all |= mask
    return mask_of_all


def as_matrix(result: Any) -> Any:
    """What NumPy makes of the result for an ``np.matrix``, given one with its axes kept."""
    if type(result) is not np.ndarray or result.ndim > 2:
        return result
    return result.view(np.matrix)


def snapshot(array: Array) -> Array:
    """The values as they are now. What was broadcast stays so, and takes no more memory."""
    compact = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
    copy = compact.copy(order="K")
    return copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)
