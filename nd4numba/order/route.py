"""The route for an order statistic of arrays in memory. It is planned once, for one layout."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nd4numba import arrays, checks, memory
from nd4numba.arrays import Array, data_of
from nd4numba.call import Aligned, Call
from nd4numba.dtypes import DType, is_integer
from nd4numba.kernels.order.records import BAD_WEIGHT
from nd4numba.kernels.plans.engine import Inputs
from nd4numba.shape import Shape, reduced_shape, slice_length

from .options import Histogram, Options, Top


def declared(call: Call, aligned: Aligned) -> tuple[Shape, list[DType]]:
    """The shape of every output, and the dtype of each."""
    options: Options = call.order
    (found, shape, axes), dtypes = aligned, call.input_types(aligned.found)
    data = call.common_type(dtypes)
    options.check_length(call.caller, slice_length(shape, axes))
    weights = dtypes[-1] if "weights" in found else None
    return options.laid_out(options.members, shape, axes, call.keepdims), options.dtypes(
        data, weights
    )


def inputs_of(call: Call, found: Mapping[str, Any], shape: Shape) -> Inputs:
    """As the order kernels take them, with any weights as a second input."""
    inputs = memory.inputs_of(call, found, shape)
    weights = () if inputs.weights is None else (inputs.weights,)
    return inputs._replace(data=(*inputs.data, *weights), weights=None)


def check_fault(caller: str, fault: int) -> None:
    if fault & BAD_WEIGHT:
        raise ValueError(f"{caller}: weights must be finite, and 0 or more")
    if fault:
        raise ValueError(f"{caller}: the weights of a slice add up to 0, or overflow")


class Ordered:
    is_trivial = False

    def __init__(self, call: Call, found: Mapping[str, Any], outs: Any) -> None:
        self.call, self.options = call, call.order
        aligned = call.align(found)
        (self.shape, self.dtypes), (_, shape, self.axes) = declared(call, aligned), aligned
        self.kept = reduced_shape(shape, self.axes, False)
        # Negative weights show only as the kernel runs, and so do slices with too few elements.
        self.is_top = isinstance(self.options, Top) and not self.options.is_partial
        self.may_fail = call.weighted or (self.is_top and (call.skipna or "where" in found))
        for index, out in enumerate(outs or ()):
            if out is not None:
                self._check_out(out, index)
        self.masked = arrays.is_masked(found.values()) and not isinstance(self.options, Histogram)
        # An integer has no NaN to stand for an empty slice.
        can_be_empty = "where" in found or not slice_length(shape, self.axes)
        counts = isinstance(self.options, Histogram | Top)
        self.needs_elements = can_be_empty and is_integer(self.dtypes[0]) and not counts
        outermost = [math.inf if not counts else 1] * len(self.options.members)
        self.order = self.options.laid_out(outermost, found["x"].strides, self.axes, call.keepdims)
        self.launches: dict[tuple[bool, ...], Any] = {}  # by which results are the outs themselves

    def _check_out(self, out: Any, index: int) -> None:
        caller, wanted = self.call.caller, self.dtypes[index]
        self.call.check_out(out, self.shape, wanted)
        if is_integer(wanted) and not np.can_cast(wanted, out.dtype) and out.dtype.kind in "iu":
            raise TypeError(
                f"{caller}: out has dtype {out.dtype}, which cannot hold every {wanted}"
            )

    def _members_first(self, result: Array) -> Array:
        """A view, unless the members have several axes that cannot be joined."""
        members, place = self.options.members, self.options.place(self.axes, result.ndim - 1)
        if place and members:
            result = np.moveaxis(result, place, 0)
        return result.reshape(math.prod(members), *self.kept)

    def _can_take(self, out: Any, inputs: Inputs) -> bool:
        if out is None or self.may_fail or arrays.overlaps(out, inputs.arrays()):
            return False
        return len(self.options.members) < 2 or out.flags.c_contiguous

    def run(self, found: dict[str, Any], outs: Any) -> list[Any]:
        call, outs = self.call, outs or (None,) * len(self.dtypes)
        inputs = inputs_of(call, *call.align(found)[:2])
        taken = tuple(self._can_take(out, inputs) for out in outs)
        results = [
            data_of(out)
            if is_taken
            else arrays.allocate(call.caller, self.shape, dtype, self.order)
            for out, is_taken, dtype in zip(outs, taken, self.dtypes, strict=True)
        ]
        views = [self._members_first(result) for result in results]
        emptied: Any = np.ma.nomask
        if self.masked and inputs.masks and not self.is_top:
            emptied = checks.emptied_slices(inputs, self.axes)(inputs.masks)
        if views[0].size:
            if self.needs_elements:
                checks.check_not_empty(call, inputs, self.axes, emptied)
            if taken not in self.launches:
                self.launches[taken] = self.options.plan(inputs, self.axes, views, call.skipna)
            check_fault(call.caller, self.launches[taken](inputs, views))
        if self.is_top and self.may_fail and not self.masked:
            check_enough(call.caller, results[1])
        if not self.masked:
            return list(map(arrays.deliver, results, outs))
        return self._with_masks(results, outs, emptied)

    def _with_masks(self, results: Sequence[Array], outs: Any, emptied: Any) -> list[Any]:
        if isinstance(self.options, Top):
            mask = results[1] < 0
        else:
            mask = np.zeros(self.shape, bool)
            self._members_first(mask)[...] = emptied
        return [arrays.deliver(r, out, mask.copy()) for r, out in zip(results, outs, strict=True)]


def check_enough(caller: str, indices: Array) -> None:
    if indices.size and indices.min() < 0:
        raise ValueError(
            f"{caller}: a slice has fewer than k elements that count; pass a masked array to have "
            "the missing places masked"
        )
