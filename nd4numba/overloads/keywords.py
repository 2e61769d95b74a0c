"""Arguments as Numba knows them: a few as constants, and the rest by their types alone."""

# mypy: allow-untyped-decorators
from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import from_dtype, types

from nd4numba.dtypes import DType, is_integer, is_time, limits
from nd4numba.kernels.compiler.numba_internals import as_dtype, inlined, raiser

_REAL = types.Integer | types.Float | types.Boolean

# Those whose values only become a kernel's parameters, with a value that is right for any dtype,
# if 0 is not.
_STAND_INS = {"scale": 1, "sigma": 1, "maxiters": 1, "min_length": 1}
_PICKERS = ("first", "last")  # whose ``fill`` stands for an element, and not for an index
_SWITCHES = ("bias", "fisher", "skipna", "overwrite_input")
_ONLY_DEFAULT = {"out": None, "where": True, "weights": None, "mean": None, "returned": False}


def constant(kind: Any) -> Any:
    """The value that a type stands for, or else the type."""
    if isinstance(kind, types.Omitted):
        return kind.value
    if isinstance(kind, types.IntegerLiteral | types.BooleanLiteral | types.StringLiteral):
        return kind.literal_value
    return None if isinstance(kind, types.NoneType) else kind


def is_known(value: Any) -> bool:
    return not isinstance(value, types.Type)


def array_dtype(caller: str, name: str, kind: Any) -> DType:
    if not isinstance(kind, types.Array):
        raise TypeError(f"{caller}: in compiled code {name} must be an array, not {kind}")
    return as_dtype(kind.dtype)


def axis_count(caller: str, axis: Any, rank: int) -> int:
    """How many axes are named, or -1 for all."""
    if axis is None:
        return -1
    given = axis if isinstance(axis, types.BaseTuple | tuple) else (axis,)
    if not all(type(one) is int or isinstance(one, types.Integer) for one in given):
        raise TypeError(
            f"{caller}: in compiled code axis must be an integer, a tuple or None, not {axis}"
        )
    if len(given) > rank:
        raise TypeError(f"{caller}: axis names {len(given)} axes, but there are only {rank}")
    return len(given)


def stand_in(caller: str, name: str, value: Any) -> Any:
    """What to describe the call with, for a keyword that may be known only by its type."""
    if name in _ONLY_DEFAULT and value is not _ONLY_DEFAULT[name]:
        raise TypeError(f"{caller}: {name}= is not supported in compiled code")
    if is_known(value):
        return value
    if name == "dtype" and isinstance(value, types.DTypeSpec):
        return as_dtype(value.dtype)
    if name == "dtype" and getattr(value, "typing_key", None) in (float, int, bool, complex):
        return np.dtype(value.typing_key)
    if name in ("keepdims", "method", "dtype"):
        raise TypeError(f"{caller}: in compiled code {name}= must be a constant, not {value}")
    if name == "q":
        return _quantiles(caller, value)
    is_element = name == "initial" or (name == "fill" and caller in _PICKERS)
    if is_element and isinstance(value, types.Number | types.NPDatetime | types.NPTimedelta):
        return np.zeros((), as_dtype(value))[()]
    is_whole = name in ("fill", "maxiters", "min_length")
    if not isinstance(value, types.Integer if is_whole else _REAL):
        wanted = "an integer" if is_whole else "a real number"
        raise TypeError(f"{caller}: in compiled code {name}= must be {wanted}, not {value}")
    return False if name in _SWITCHES else _STAND_INS.get(name, 0)


def _quantiles(caller: str, kind: Any) -> Any:
    """A float64 counts as a Python float, which has no say in the result's dtype."""
    if isinstance(kind, _REAL):
        return (
            0.0 if kind == types.float64 else 0 if kind == types.int64 else as_dtype(kind).type(0)
        )
    is_list = isinstance(kind, types.List) or (isinstance(kind, types.Array) and kind.ndim == 1)
    item_types = (
        [kind.dtype] if is_list else list(kind) if isinstance(kind, types.BaseTuple) else []
    )
    if not (item_types and all(isinstance(one, _REAL) for one in item_types)):
        raise TypeError(
            f"{caller}: in compiled code q must be a number, or a tuple, a list or a 1-D array of "
            f"them, not {kind}"
        )
    return np.zeros(1, np.result_type(*(as_dtype(types.unliteral(one)) for one in item_types)))


def converter(caller: str, name: str, kind: Any, dtype: DType, data: DType) -> Any:
    """A compiled function that checks a keyword's value, and makes it a parameter of ``dtype``."""
    target = from_dtype(dtype)
    if is_time(data) and (name == "initial" or (name == "fill" and caller in _PICKERS)):
        if kind != from_dtype(data):
            raise TypeError(f"{caller}: in compiled code {name}= must be a {data}, not {kind}")
        return inlined(lambda value: value)

    def is_wrong(value: Any) -> Any:
        return False

    error: type[Exception] = ValueError
    rule = ""
    if name in ("sigma", "maxiters", "min_length"):
        is_wrong, rule = (lambda value: not value > 0), "must be above 0"
    elif name == "scale":
        is_wrong, rule = (lambda value: not 0 < abs(value) < math.inf), "must be finite and not 0"
    elif dtype.kind in "iu" and not isinstance(kind, types.Boolean):
        low, high = _common_range(as_dtype(kind), dtype)
        is_wrong = lambda value: not low <= value <= high  # noqa: E731
        error, rule = OverflowError, f"does not fit {dtype}"
    test, raise_if = inlined(is_wrong), raiser(error, f"{caller}: {name} {rule}")

    @inlined
    def convert(value: Any) -> Any:
        raise_if(test(value))
        return target(value)

    return convert


def _common_range(given: DType, target: DType) -> tuple[Any, Any]:
    """The least and the most value of ``given`` that an integer ``target`` can take."""
    low, high = limits(target)
    if is_integer(given):
        return given.type(max(low, limits(given)[0])), given.type(min(high, limits(given)[1]))
    return min(float(low), math.nextafter(low - 1, 0)), math.nextafter(high + 1, 0)
