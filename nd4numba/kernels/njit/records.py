"""The records of a call inside compiled code. Strides are in bytes, but for those of an index."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import from_dtype, int64, void

from ..compiler.intrinsics import VIEWS
from ..records import LANES, MOST_LOOPS, record

# What ``prepare`` can find wrong.
BAD_AXIS, REPEATED_AXIS, BAD_SHAPES = range(1, 4)

# What a reducer needs of ``prepare``, as flags: the elements' indices, and their C order.
INDEXED, IN_ORDER = 1, 2

_PLACES = ("x", "y", "out", "index")

# One axis, or several that have been fused, with each operand's stride.
DIM = record("extent", "position", *_PLACES)

LAYOUT = record(
    *_PLACES,  # of the current element; ``out`` is counted from the start of the result
    *("fault", "in_order"),
    *("slices", "length"),  # how many there are, and the elements in each
    *("kept_count", "reduced_count"),
    ("shape", np.int64, MOST_LOOPS),  # of the result
    ("kept", DIM, MOST_LOOPS),  # the nearest first
    ("reduced", DIM, MOST_LOOPS),
)

# A reducer's microkernels for one width of vector.
STRIPS = record("across", "finish")

# The addresses of a reducer's microkernels, and the lanes of its accumulators that fit a ROOM.
ROUTINE = record("line", "along", "fold", "capacity", ("wide", STRIPS), ("narrow", STRIPS))
NARROW = 4  # lanes, for axes too short to fill a whole vector

ROOM = record(("words", np.int64, 2048))
STAGED = 512  # elements of a strided slice that are compacted at a time
STAGE = record(("margin", np.int64, LANES), ("words", np.int64, STAGED))

# What ``run_tiny`` needs: the arguments of ``prepare``, and then a ROUTINE or else the arguments of
# ``order_slices``.
TINY = record(
    *("prepare", "axes", "axis_count", "needs", "size", "inputs", "outputs", "params"),
    *("routine", "order_slices", "request", "finalize"),
)
SHAPED = record(("words", np.int64, 2 + 2 * MOST_LOOPS))  # an array, as ``prepare`` takes one

# The first of the options of ``order_slices``.
ORDER_PARAMS: dict[str, Any] = {"scale": np.float64, "sigma": np.float64, "maxiters": np.int64}

RUN_TINY = void(VIEWS, int64)
PREPARE = void(from_dtype(LAYOUT), *[int64] * 7)
REDUCE_SLICES = void(from_dtype(LAYOUT), from_dtype(ROUTINE), int64, int64)
ORDER_SLICES = void(from_dtype(LAYOUT), *[int64] * 5)


def needs_of(reducer: Any) -> int:
    return (INDEXED if reducer.indexed else 0) | (0 if reducer.commutes else IN_ORDER)
