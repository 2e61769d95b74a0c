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
from .dtypes import BOOL, INT64, element_dtype
from .kernels.conditions import Test
from .kernels.plans import engine
from .kernels.plans.engine import Bound, Inputs
from .kernels.plans.groups import Grouping
from .kernels.reductions import counts
from .shape import Shape, reduced_shape

SLAB = 1 << 16  # indices that are checked at a time, before any is written to ``out``


def _any_negative(inputs: Inputs, skipna: bool = False) -> bool:
    """In the first of the inputs."""
    dtypes = [element_dtype("", array.dtype) for array in inputs.data]
    params = [dtypes[0].type(0), np.float64(0)]
    flags = {"masked": inputs.masked, "skipna": skipna}
    op = engine.bind(counts.Some, dtypes, params, formula=Test.lessThan, **flags)
    found = np.empty((), BOOL)
    engine.reduce([op], inputs, tuple(range(len(inputs.shape))), [found])
    return bool(found)


def _alone(array: Any) -> Inputs:
    return Inputs(array.shape, (arrays.data_of(array),), masks=arrays.masks_of([array]))


def check_weights(call: Call, weights: Any, inputs: Callable[[], Inputs]) -> None:
    """Only weights that count are refused. The quick look at the weights alone comes first."""
    if not _any_negative(_alone(weights)):
        return
    whole = inputs()
    assert whole.weights is not None
    data = (whole.weights, *(whole.data if call.skipna else ()))
    if _any_negative(whole._replace(data=data, weights=None), call.skipna):
        raise ValueError(
            f"{call.caller}: some weights are negative; weights are frequencies, so pass 0 or more"
        )


def marking_exhausted(call: Call, op: Bound) -> Bound:
    """A variance that gives ``-inf``, and not NaN, where no degrees of freedom remain."""
    return op._replace(params=(op.params[0], np.float64(-math.inf))) if call.masks_exhausted else op


def result_mask(call: Call, result: Array, emptied: Any) -> Any:
    """For masked input. The marks of :func:`marking_exhausted` become masked NaNs."""
    if not call.spec.masks_result:
        return None
    if call.fill:  # it answers the slices that would be masked
        return np.ma.nomask
    if call.masks_exhausted and (marked := result.real == -math.inf).any():
        result[marked] = math.nan
        return marked | emptied
    return emptied


def check_indices(call: Call, indices: Array, emptied: Any) -> None:
    """Refuse the -1 that stands for no element, unless the result is masked there."""
    if _any_negative(_alone(np.ma.MaskedArray(indices, emptied) if np.any(emptied) else indices)):
        cause = "All-NaN slice encountered" if call.skipna else "where= leaves a slice empty"
        raise ValueError(f"{call.caller}: {cause}; pass fill= to answer such slices")


def check_not_empty(
    call: Call, inputs: Inputs, axes: Shape, emptied: Any, grouping: Grouping | None = None
) -> None:
    """For an integer result, which has no NaN to give, unless it is masked there."""
    shape = (
        grouping.result_shape(inputs.shape, axes)
        if grouping
        else reduced_shape(inputs.shape, axes, False)
    )
    inputs, found = inputs._replace(data=inputs.data[:1]), np.empty(shape, BOOL)
    dtypes = [element_dtype("", inputs.data[0].dtype)]
    op = engine.bind(counts.Some, dtypes, formula=Test.always, masked=inputs.masked)
    (grouping or engine).reduce([op], inputs, axes, [found])
    if not (found | emptied).all():
        raise ValueError(
            f"{call.caller}: a slice has no element to choose; convert x to floats to get NaN there"
        )


def check_in_slabs(call: Call, op: Bound, inputs: Inputs, axes: Shape, emptied: Any) -> None:
    """:func:`check_indices`, without room for all of them."""
    shape = reduced_shape(inputs.shape, axes, True)
    for index in _slabs(shape):
        slab = inputs.viewed(lambda array, index=index: array[index])  # type: ignore[misc]
        indices = np.empty(reduced_shape(slab.shape, axes, True), INT64)
        engine.reduce([op], slab, axes, [indices])
        check_indices(call, indices, emptied.reshape(shape)[index] if inputs.masks else False)


def _slabs(shape: Shape) -> Iterator[tuple[slice, ...]]:
    """Pieces of at most ``SLAB`` elements. An axis of length 1 is taken whole."""
    cuts = []
    for axis, extent in enumerate(shape):
        step = max(1, SLAB // math.prod(shape[axis + 1 :]))
        pieces = [slice(start, start + step) for start in range(0, extent, step)]
        cuts.append(pieces if len(pieces) > 1 else [slice(None)])
    return itertools.product(*cuts)


def emptied_groups(inputs: Inputs, axes: Shape, grouping: Grouping) -> Array:
    """Where masks hide a whole group."""
    op, hiding = _all_hidden(inputs)
    emptied = np.empty(grouping.result_shape(inputs.shape, axes), BOOL)
    grouping.reduce([op], hiding, axes, [emptied])
    return emptied


def _all_hidden(inputs: Inputs) -> tuple[Bound, Inputs]:
    first, *others = inputs.masks
    op = engine.bind(counts.NoneOf, [BOOL], formula=Test.zero, masked=bool(others))
    return op, Inputs(inputs.shape, (first,), masks=tuple(others))


def emptied_slices(inputs: Inputs, axes: Shape) -> Callable[[Sequence[Array]], Array]:
    """A function that shows, from masks laid out like those of ``inputs``, where they hide a
    whole slice."""
    (op, hiding), shape = _all_hidden(inputs), reduced_shape(inputs.shape, axes, False)
    if not math.prod(shape):
        return lambda masks: np.empty(shape, BOOL)
    job, params = (
        engine.reduction_job([op], hiding, axes, [np.empty(shape, BOOL)]),
        engine.pack([op]),
    )

    def find(masks: Sequence[Array]) -> Array:
        emptied = np.empty(shape, BOOL)
        job.run(params, (*masks, emptied))
        return emptied

    return find
