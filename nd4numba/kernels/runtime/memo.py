"""The one memo. It holds what has been worked out for a layout, and never an array's memory."""

from __future__ import annotations

import contextlib
import itertools
import random
from typing import Any, TypeVar

MOST_ENTRIES = 1024

_Value = TypeVar("_Value")
_chance = random.Random(0)

entries: dict[tuple[Any, ...], Any] = {}
recall = entries.get


def remember(key: tuple[Any, ...], value: _Value) -> _Value:
    """Keep a value. Threads that race only repeat work.

    A full memo drops an entry at random. If it dropped the oldest, a loop over a few more layouts
    than it holds would never find one.
    """
    if len(entries) >= MOST_ENTRIES:
        with contextlib.suppress(KeyError, RuntimeError, StopIteration):
            del entries[next(itertools.islice(entries, _chance.randrange(MOST_ENTRIES), None))]
    entries[key] = value
    return value
