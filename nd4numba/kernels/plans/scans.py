"""Running results. A scan of few slices is cut into segments, to fill the lanes and threads."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nd4numba.shape import Shape, slice_length

from ..records import BEFORE_TILE
from ..reducer import Mode
from ..runtime.launch import Array
from ..simd.vector import BOOL, DType
from . import partials
from .engine import Bound, Inputs, pack, per_slice, streaming_job
from .partials import Partial

_SEGMENTS = 256  # the most for one slice; so many slices need none
_MOST_CARRIES = 4096  # segments times slices: each has an accumulator in memory
SEGMENT_ELEMENTS = 1 << 16


def as_scan(op: Bound, dtype: DType, exclusive: bool) -> Bound:
    op = op.specialized(mode=Mode.SCAN, output=dtype, params=(*op.specialization.params, BOOL))
    return op._replace(params=(*op.params, np.bool_(exclusive)))


def is_segmented(op: Bound, shape: Shape, axes: Shape) -> bool:
    size, length = math.prod(shape), slice_length(shape, axes)
    few = size >= SEGMENT_ELEMENTS and length >= _SEGMENTS > size // length
    return few and getattr(op.specialization.arithmetic, "commutes", False)


def scan(
    op: Bound,
    inputs: Inputs,
    axes: Shape,
    out: Array,
    dtype: DType,
    exclusive: bool,
    carry: Mapping[str, Array] | None = None,
) -> None:
    """Write a reducer's running result along ``axes``, in C order, starting from the fields of
    the accumulators in ``carry``."""
    shape = inputs.shape
    if not out.size:
        return
    if not is_segmented(op, shape, axes):
        op, carry = as_scan(op, dtype, exclusive), carry or {}
        fields = [per_slice(a, shape, axes, BEFORE_TILE, field=name) for name, a in carry.items()]
        job = streaming_job(op, inputs, axes, out, fields)
        job.run(pack([op]), (*inputs.arrays(), out, *carry.values()))
        return

    # Segments of the outermost axis become slices of their own, each starting from the combined
    # totals of those before it. An odd length keeps them out of each other's cache sets.
    axis = next(axis for axis in axes if shape[axis] > 1)
    most = min(_SEGMENTS, _MOST_CARRIES * slice_length(shape, axes) // out.size)
    each = (shape[axis] - 1) // most + 1 | 1
    count = shape[axis] // each
    before: Any = (slice(None),) * axis

    def head(array: Array) -> Array:
        whole = array[(*before, slice(count * each))]
        return whole.reshape(*shape[:axis], count, each, *shape[axis + 1 :])

    def rest(array: Array) -> Array:
        return array[(*before, slice(count * each, None))]

    within, segments = tuple(other + (other >= axis) for other in axes), inputs.viewed(head)
    if carry is None:
        carry = partials.total(op, inputs.viewed(lambda a: a[(*before, slice(0))]), axes).arrays()
    totals = partials.total(op, segments, within).arrays()
    running = {n: np.concatenate([np.expand_dims(carry[n], axis), totals[n]], axis) for n in carry}

    def cut(index: int | slice) -> dict[str, Array]:
        return {name: field[(*before, index)] for name, field in running.items()}

    stride = 1
    while stride <= count:  # combine each with all before it, in doubling strides
        earlier, later = cut(slice(-stride)), cut(slice(stride, None))
        both = partials.combine(op, Partial.of(earlier), Partial.of(later))
        for name, field in both.arrays().items():
            later[name][...] = field
        stride *= 2
    scan(op, segments, within, head(out), dtype, exclusive, cut(slice(count)))
    scan(op, inputs.viewed(rest), axes, rest(out), dtype, exclusive, cut(count))
