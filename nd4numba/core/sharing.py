"""Planning takes far longer than a small reduction, so small arrays share what is prepared.

A fixed rule of size chooses the way, never what the memo happens to hold, since the last bits of
the ways differ.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from nd4numba.arrays import Array
from nd4numba.kernels.plans.engine import Trip
from nd4numba.shape import Shape, slice_length
from nd4numba.spec import Spec

from .call import Aligned, Call, Operands
from .over.axes import Axes

TINY = 256  # elements, that take less time than any plan would save
SHORTEST_STRETCHED, LARGEST_STRETCHED = 17, 1 << 15

_TINY_TYPES = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfdFD")


class Envelope(NamedTuple):
    """What stands for the shape of small arrays in the memo.

    *Tiny* ones need no plan, so only their rank matters. Others share a plan for *any length*: it
    is made for the next power of two, and serves every ``len(x)`` above a half of that.
    """

    longest: int  # or 0 if they are tiny
    rest: Shape | int  # of the shape; or if they are tiny, the rank
    is_c_ordered: bool = True

    @property
    def is_tiny(self) -> bool:
        return not self.longest

    def stretch(self, trip: Trip) -> Trip:
        """The trip to plan for any length. Its arrays give only layouts, and are never read."""

        def longer(array: Array) -> Array:
            length = self.longest if len(array) > 1 else 1
            return as_strided(array, (length, *array.shape[1:]), array.strides)

        results = list(map(longer, trip.results))
        return trip._replace(inputs=trip.inputs.viewed(longer), results=results, any_length=True)


def stretched(x: Array) -> tuple[int, Shape] | None:
    shape = x.shape
    if not shape or shape[0] < SHORTEST_STRETCHED or not 0 < x.size <= LARGEST_STRETCHED:
        return None
    is_in_order = x.strides[0] > 0 if len(shape) == 1 else x.flags.c_contiguous
    return (1 << (shape[0] - 1).bit_length(), shape[1:]) if is_in_order else None


def any_length(operands: Operands) -> Envelope | None:
    x, lengths = operands["x"], None
    for array in operands.values():
        is_alike = type(array) is np.ndarray and array.shape == x.shape
        if not (is_alike and (lengths := stretched(array))):
            return None
    return lengths and Envelope(*lengths)


def envelope_of(calls: Sequence[Call], operands: Operands) -> Envelope | None:
    x, over = operands["x"], calls[0].over
    if not over.can_stretch() or not 0 < x.size <= LARGEST_STRETCHED:
        return None
    if x.size <= TINY and type(over) is Axes and _are_tiny(calls, operands):
        return Envelope(0, x.ndim, x.ndim < 3 or x.flags.c_contiguous)
    for call in calls:
        if call.spec.is_order_statistic or "labels" in operands:
            return None
    return any_length(operands)


def _are_tiny(calls: Sequence[Call], operands: Operands) -> bool:
    for call in calls:
        if not call.spec.can_be_tiny or math.prod(call.options.extra_shape) > TINY:
            return False
    shape = operands["x"].shape
    for name, array in operands.items():
        is_usual = type(array) is np.ndarray and array.dtype in _TINY_TYPES
        if not (is_usual and name in calls[0].spec.inputs and array.shape == shape):
            return False
    is_plain = shape and 1 not in shape and calls[0].over.axis != ()
    return bool(is_plain) or slice_length(shape, calls[0].axes(len(shape))) > 1  # else it is noOp


def bare_envelope(spec: Spec, x: Array) -> tuple[Any, ...] | None:
    """A quick guess, before a call is described, at what could stand for the layout of ``x``."""
    is_tiny = 1 < x.size <= TINY and spec.can_be_tiny and x.dtype in _TINY_TYPES
    if is_tiny and 1 not in x.shape:
        return 0, x.ndim, x.ndim < 3 or x.flags.c_contiguous
    lengths = not spec.is_order_statistic and stretched(x)
    return (*lengths, x.strides, is_tiny) if lengths else None


def serves(envelope: Envelope | None, guess: Any) -> bool:
    """Whether what is prepared for the ``envelope`` suits every array with the same ``guess``."""
    return not guess or (envelope is not None and envelope.longest in (0, guess[0]))


def shape_rule(
    call: Call, aligned: Aligned, shape: Shape, envelope: Envelope | None
) -> Callable[[Shape], Shape]:
    """The function from the shape of any ``x`` in the envelope to that of the result. For the
    ``aligned`` one, it is ``shape``."""
    (_, given, axes), rank = aligned, len(aligned.shape)
    if envelope and envelope.is_tiny and len(axes) < rank:
        # Each extent is picked from those of x, or from those of this result, which follow them.
        picks = [
            rank + place if axis < 0 or axis in axes else axis
            for place, axis in enumerate(call.result_axes(rank))
        ]
        pick = operator.itemgetter(*picks if len(picks) > 1 else [slice(picks[0], picks[0] + 1)])
        return lambda other: pick(other + shape)
    if envelope and not envelope.is_tiny and call.over.full_shape(given, axes)[0] > 1:
        growth, rest = shape[0] // given[0], shape[1:]
        return lambda other: (growth * other[0], *rest)
    return lambda other: shape
