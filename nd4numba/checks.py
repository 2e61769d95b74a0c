"""What only the values can show: negative weights, and slices with nothing in them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import arrays
from .arrays import Array
from .call import Call
from .dtypes import BOOL, INT64, checked_dtype
from .kernels.conditions import Test
from .kernels.reductions import counts
from .kernels.runtime import engine
from .kernels.runtime.engine import Bound, Inputs
from .shape import Shape, reduced_shape

SLAB = 1 << 16  # indices that are checked at a time, before any is written to ``out``


def _any_negative(label: str, array: Any) -> bool:
    dtype, masks = checked_dtype(label, array.dtype), arrays.masks_of([array])
    params = [dtype.type(0), np.float64(0)]
    op = engine.bind(counts.Some, [dtype], params, formula=Test.lessThan, masked=bool(masks))
    found, inputs = np.empty((), BOOL), Inputs(array.shape, (arrays.data_of(array),), hidden=masks)
    engine.reduce([op], inputs, tuple(range(array.ndim)), [found])
    return bool(found)


def check_weights(call: Call, weights: Any) -> None:
    if _any_negative(call.label, weights):
        raise ValueError(
            f"{call.label}: some weights are negative; weights are frequencies, so pass 0 or more"
        )


def check_indices(call: Call, indices: Array, emptied: Any) -> None:
    """Refuse the -1 that stands for no element, unless the result is masked there."""
    if _any_negative(
        call.label, np.ma.MaskedArray(indices, emptied) if np.any(emptied) else indices
    ):
        cause = "All-NaN slice encountered" if call.skipna else "where= leaves a slice empty"
        raise ValueError(f"{call.label}: {cause}; pass fill= to answer such slices")


def check_in_slabs(call: Call, op: Bound, inputs: Inputs, axes: Shape, emptied: Any) -> None:
    """:func:`check_indices`, without room for all of them."""
    shape = reduced_shape(inputs.shape, axes, True)
    for index in _slabs(shape):
        slab = inputs.viewed(lambda array, index=index: array[index])  # type: ignore[misc]
        indices = np.empty(reduced_shape(slab.shape, axes, True), INT64)
        engine.reduce([op], slab, axes, [indices])
        check_indices(call, indices, emptied.reshape(shape)[index] if inputs.hidden else False)


def _slabs(shape: Shape) -> Iterator[tuple[slice, ...]]:
    """Pieces of at most ``SLAB`` elements. An axis of length 1 is taken whole."""
    cuts = []
    for axis, extent in enumerate(shape):
        step = max(1, SLAB // math.prod(shape[axis + 1 :]))
        pieces = [slice(start, start + step) for start in range(0, extent, step)]
        cuts.append(pieces if len(pieces) > 1 else [slice(None)])
    return itertools.product(*cuts)


def emptied_slices(inputs: Inputs, axes: Shape) -> Callable[[Sequence[Array]], Array]:
    """A function that shows, from masks laid out like those of ``inputs``, where they hide a
    whole slice."""
    (first, *others), shape = inputs.hidden, reduced_shape(inputs.shape, axes, False)
    if not math.prod(shape):
        return lambda masks: np.empty(shape, BOOL)
    op = engine.bind(counts.NoneOf, [BOOL], formula=Test.zero, masked=bool(others))
    hiding = Inputs(inputs.shape, (first,), hidden=tuple(others))
    job, params = (
        engine.reduction_job([op], hiding, axes, [np.empty(shape, BOOL)]),
        engine.pack([op]),
    )

    def find(masks: Sequence[Array]) -> Array:
        emptied = np.empty(shape, BOOL)
        job.run(params, (*masks, emptied))
        return emptied

    return find
