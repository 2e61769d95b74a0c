"""What only the values can show: bad weights, slices with nothing in them, and so the masks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.dtypes import DType, element_dtype
from nd4numba.kernels.conditions import Test
from nd4numba.kernels.order.records import BAD_WEIGHT
from nd4numba.kernels.plans import engine
from nd4numba.kernels.plans.engine import Inputs
from nd4numba.kernels.reductions import counts
from nd4numba.shape import Shape

from .call import Call
from .over.base import Finder


def check_weights(call: Call, operands: Mapping[str, Any]) -> None:
    """For an op whose weights are frequencies. Only those that count are refused, but the quick
    look at the weights alone comes first."""
    weights = operands["weights"]
    alone = Inputs(weights.shape, (arrays.data_of(weights),), masks=arrays.masks_of([weights]))
    if not engine.any_negative(alone):
        return
    inputs = call.inputs(*call.align(operands)[:2])
    assert inputs.weights is not None
    data = (inputs.weights, *(inputs.data if call.skipna else ()))
    if engine.any_negative(inputs._replace(data=data, weights=None), call.skipna):
        raise ValueError(
            f"{call.caller}: some weights are negative; weights are frequencies, so pass 0 or more"
        )


def refuse_weights(call: Call, fault: int) -> None:
    """An order statistic's kernel checks its weights as it goes."""
    if fault & BAD_WEIGHT:
        raise ValueError(f"{call.caller}: weights must be finite, and 0 or more")
    raise ValueError(f"{call.caller}: the weights of a slice add up to 0")


def element_finder(call: Call, inputs: Inputs, axes: Shape) -> Finder:
    """A function from a step's inputs to which results have any element. A NaN weight is none."""
    if inputs.weights is not None:
        inputs = inputs._replace(data=(*inputs.data, inputs.weights), weights=None)
    dtypes = [element_dtype("", array.dtype) for array in inputs.data]
    op = engine.bind(
        counts.Some, dtypes, formula=Test.always, masked=inputs.masked, skipna=call.skipna
    )
    return call.over.finder(op, inputs, axes)


def check_elements(call: Call, has_elements: Array, emptied: Any, by: Any) -> None:
    """For integers, which have no NaN to give, unless the result is masked there."""
    absent = call.over.absent(has_elements.ndim, call.axes(has_elements.ndim), by)
    if not (has_elements | absent | (False if emptied is None else emptied)).all():
        advice = call.options.advice_for_integers
        raise ValueError(f"{call.caller}: a slice has no element to choose; {advice}")


def masks(
    call: Call, results: Sequence[Array], dtypes: Sequence[DType], rank: int, emptied: Any,
    has_where: bool, by: Any,
) -> list[Any]:  # fmt: skip
    """Finish a call's results where they lie, and return the mask of each, or None.

    ``emptied`` is where the inputs' masks hide every element of a result; ``nomask`` for masked
    arrays that hide nothing, and None for input that is not masked.
    """
    mask = None
    if emptied is not None and call.spec.masks_result:
        is_hidden = emptied if emptied is np.ma.nomask else call.beside(emptied, results[0])
        mask = call.options.mask(call, results, is_hidden)
    finished = [
        call.over.fill_in(call, result, dtype, rank, mask, by)
        if mask is not None or call.over.fills_in(call, dtype)
        else None
        for result, dtype in zip(results, dtypes, strict=True)
    ]
    if call.can_fail(has_where):
        indices, mask = results[-1], finished[-1]
        hiding = (mask,) if mask is not None and mask.any() else ()
        if engine.any_negative(Inputs(indices.shape, (indices,), masks=hiding)):
            raise ValueError(f"{call.caller}: {call.options.failure(call)}")
    return [
        one if one is None or one is np.ma.nomask else np.require(one, None, "W")
        for one in finished
    ]
