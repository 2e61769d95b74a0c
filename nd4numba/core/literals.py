"""Parsing a call's arguments takes longer than a small reduction. So what has been made of plain
values is kept in the memo."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import FunctionType, NoneType
from typing import Any, TypeVar

import numpy as np

from nd4numba.arrays import NO_VALUE
from nd4numba.kernels.runtime.memo import recall, remember

_Made = TypeVar("_Made")

# Each of these is equal only to what means the same, and cannot change.
EXACT = {int, str, NoneType, type, FunctionType, type(NO_VALUE)}
_NUMPY = {np.ndarray, np.float64, np.int64}
_LONGEST = 64


def key_of(values: Iterable[Any]) -> tuple[Any, ...] | None:
    """None if some value is not plain."""
    key = []
    for value in values:
        if (kind := type(value)) in EXACT:
            key.append(value)
        elif kind is bool or kind is float:  # True is 1, and so is 1.0; -0.0 is 0.0
            key.append((kind, value or repr(value)))
        elif (kind is tuple or kind is list) and len(value) <= _LONGEST:
            if (items := key_of(value)) is None:
                return None
            key.append((kind, items))
        elif kind in _NUMPY and value.size <= _LONGEST and value.dtype.kind in "iuf":
            key.append((kind, value.dtype, value.shape, value.tobytes()))
        else:
            return None
    return tuple(key)


def parsed(parse: Callable[..., _Made], *values: Any) -> _Made:
    """``parse(*values)``, which must not keep any of them that can change."""
    if (key := key_of(values)) is None:
        return parse(*values)
    return recall((parse, key)) or remember((parse, key), parse(*values))
