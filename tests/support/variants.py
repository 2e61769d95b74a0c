"""One small table of what a kernel is compiled for, which every property test draws from.

A draw of shapes costs a few milliseconds, and a new kernel some hundreds. So an op has seven rows,
in which each pair of settings of gaps, weights and ``skipna`` meets. Three rows take their dtypes
by the op's name, so that over all the ops every dtype meets every setting too. A longer search
draws from every combination.
"""

import zlib
from typing import NamedTuple

import numpy as np
from hypothesis import settings

from nd4numba.functions.registry import FUNCTIONS

from .stock import BFLOAT16, DTYPES

_KINDS = [["f2", BFLOAT16], ["?", "i1", "u1", "i2", "u2"], ["i4", "u4", "i8", "u8"]]


class Variant(NamedTuple):
    dtype: np.dtype
    has_gaps: bool  # by ``where``, a mask or both, which are all one to a kernel
    weighted: bool
    skipna: bool


def pick(rng, items):
    return items[rng.integers(len(items))]


def table(name):
    """An op's ``nan`` spelling has the same one."""
    source = FUNCTIONS[name].source if name in FUNCTIONS else None
    turn = np.random.default_rng(zlib.crc32(getattr(source, "name", name).encode()))
    rows = [("f8", 0, 0, 0), ("f4", 0, 0, 1), ("f8", 1, 1, 1), ("f4", 1, 1, 0)]
    flags = turn.permutation([(1, 0, 1), (0, 1, 0), (1, 0, 0)]).tolist()
    rows += [(pick(turn, kind), *row) for kind, row in zip(_KINDS, flags, strict=True)]
    return [Variant(np.dtype(dtype), *map(bool, row)) for dtype, *row in rows]


def variant(rng, name):
    if settings().max_examples > 15:
        return Variant(pick(rng, DTYPES), *(rng.random(3) < 0.4).tolist())
    return pick(rng, table(name))


def complex_variant(rng, name):
    """The first three rows, whose kernels are by far the slowest to compile."""
    row = variant(rng, name) if settings().max_examples > 15 else pick(rng, table(name)[:3])
    return row._replace(dtype=np.dtype("c8" if row.dtype.itemsize < 8 else "c16"))
