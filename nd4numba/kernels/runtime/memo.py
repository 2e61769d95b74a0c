"""The one memo. It holds what has been worked out for a layout, and never an array's memory."""

from __future__ import annotations

import collections
import contextlib
from typing import Any, TypeVar

MOST_ENTRIES = 512

_Value = TypeVar("_Value")

entries: collections.OrderedDict[tuple[Any, ...], Any] = collections.OrderedDict()
recall = entries.get


def remember(key: tuple[Any, ...], value: _Value) -> _Value:
    """Keep a value, in place of the oldest if need be. Threads that race only repeat work."""
    entries[key] = value
    if len(entries) > MOST_ENTRIES:
        with contextlib.suppress(KeyError):
            entries.popitem(last=False)
    return value
