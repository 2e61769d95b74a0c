"""Numbering a long column of strings on every core. It is most of the time of a ``groupby``."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nd4numba.kernels.runtime import threads

_PIECE = 1 << 18  # keys
_SAMPLE = 1 << 13


def is_worth_sharing(keys: Any) -> bool:
    """Arrow frees the GIL. But if most keys differ, to join the pieces is to do it all again."""
    if not isinstance(keys, pd.arrays.ArrowStringArray) or len(keys) < 2 * _PIECE:
        return False
    return threads.count() > 1 and len(keys[:_SAMPLE].unique()) < 0.8 * _SAMPLE


def factorize(keys: Any, sort: bool, drops_missing: bool) -> tuple[Any, Any]:
    """What ``pd.factorize`` gives. pandas numbers each piece, and then all of their keys."""
    pieces = [slice(start, start + _PIECE) for start in range(0, len(keys), _PIECE)]
    codes, distinct = np.empty(len(keys), np.intp), [keys[:0]] * len(pieces)

    def number(piece: int) -> None:
        codes[pieces[piece]], distinct[piece] = keys[pieces[piece]].factorize(False)

    threads.each(number, range(len(pieces)))
    joined = pd.concat(map(pd.Series, distinct)).array
    numbers, uniques = pd.factorize(joined, sort, drops_missing)
    tables = np.split(numbers, np.cumsum(list(map(len, distinct))))

    def renumber(piece: int) -> None:
        codes[pieces[piece]] = tables[piece].take(codes[pieces[piece]])

    threads.each(renumber, range(len(pieces)))
    return codes, uniques
