"""The route for moving windows, of arrays in memory."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import arrays, checks, memory
from .arrays import Array
from .call import Aligned, Call, bind_all
from .dtypes import FLOAT64, INT64, UINT64, DType, is_integer, is_time
from .kernels.order.sliding import SLIDERS
from .kernels.plans import ordering, windows
from .kernels.plans.engine import Inputs
from .kernels.plans.windows import Window
from .order import route as order
from .spec import Empty

_LONGEST_SORTED = 192  # a window of so many bytes is sorted whole, with its neighbours in the lanes


class Moving(NamedTuple):
    """A window's options, checked."""

    before: int
    after: int
    min_count: int
    fill: Any

    @classmethod
    def of(cls, name: str, window: Any, min_count: Any, center: bool, fill: Any) -> Moving:
        length = arrays.whole_number(name, "window", window, least=1)
        least = (
            length if min_count is None else arrays.whole_number(name, "min_count", min_count, 0)
        )
        if least > length:
            raise ValueError(f"{name}: min_count={least} is more than the window, {length}")
        after = (length - 1) // 2 if center else 0
        is_nan = isinstance(fill, float) and math.isnan(fill)
        return cls(length - 1 - after, after, least, None if is_nan else fill)

    def dtypes(self, call: Call, aligned: Aligned) -> list[DType]:
        """With no ``fill`` there must be a NaN to give."""
        plain = self.plain_dtypes(call, aligned)
        return [FLOAT64 if self.fill is None and is_integer(dtype) else dtype for dtype in plain]

    def plain_dtypes(self, call: Call, aligned: Aligned) -> list[DType]:
        if call.order is None:
            return [call.output_type(call.input_types(aligned.found))]
        return order.declared(call, aligned)[1]


def own_operands(call: Call, found: Mapping[str, Any]) -> Aligned:
    return call.align({name: a for name, a in found.items() if call.weighted or name != "weights"})


def reduce(call: Call, given: Mapping[str, Any], moving: Moving, start: int = 0) -> list[Array]:
    """The call's results, each with the input's shape after any axes for members. Indices count
    from ``start``."""
    found, shape, (axis,) = aligned = own_operands(call, given)
    dtypes, members = moving.dtypes(call, aligned), call.order.members if call.order else ()
    fills = [arrays.fill_value(call.caller, moving.fill, dtype) for dtype in dtypes]
    strides = (math.inf, *found["x"].strides) if found["x"].shape == shape else ()
    results = [
        arrays.allocate(call.caller, (math.prod(members), *shape), dtype, strides)  # type: ignore[arg-type]
        for dtype in dtypes
    ]
    if results[0].size:
        reach = shape[axis] - 1
        needs_one = call.order is not None or (
            call.spec.empty is not Empty.ANSWERED and not call.initial
        )
        least = min(max(moving.min_count, needs_one), shape[axis] + 1)
        window = Window(
            axis, min(moving.before, reach), min(moving.after, reach), least, _word(fills[0])
        )
        if call.order is None:
            _reducer(call, aligned, moving, window, results[0][0], start)
        else:
            _order_statistic(call, order.inputs_of(call, found, shape), window, results, fills[0])
    return [result.reshape(*members, *shape) for result in results]


def _word(fill: Any) -> Any:
    """A scalar in the eight bytes that a kernel takes it as."""
    if is_time(fill.dtype):
        return fill.view(INT64)
    if is_integer(fill.dtype):
        return fill.astype(UINT64 if fill.dtype == UINT64 else INT64)
    return np.float64(fill.real)


def _reducer(
    call: Call, aligned: Aligned, moving: Moving, window: Window, out: Array, start: int
) -> None:
    inputs = memory.inputs_of(call, aligned.found, aligned.shape)
    if call.refuses_negative_weights:
        checks.check_weights(call, aligned.found["weights"], lambda: inputs)
    (op,) = bind_all([call], moving.plain_dtypes(call, aligned), aligned.found, inputs.masked)
    windows.reduce(op, inputs, out, window, start)


def _order_statistic(
    call: Call, inputs: Inputs, window: Window, results: list[Array], fill: Any
) -> None:
    (axis, before, after, least, word), length = window, inputs.shape[window.axis]
    extra = {"min_count": least, "fill": word.view(INT64), "is_exact": is_integer(results[0].dtype)}
    function, fields = call.order.statistic()
    is_long = window.length * max(inputs.data[0].itemsize, 2) > _LONGEST_SORTED
    if is_long and function in SLIDERS and not call.weighted:
        for member, out in enumerate(results[0]):
            own = {"q": fields["q"][member:]} if "q" in fields else {}
            ordering.slide(function, inputs, out, window, call.skipna, **fields | extra | own)
        return

    def write(view: Any, reduced: int, place: Any) -> None:
        own, targets = (
            inputs.viewed(view),
            [r[(*[slice(None)] * (axis + 1), place)] for r in results],
        )
        launch = call.order.plan(own, (reduced,), targets, call.skipna, **extra)
        order.check_fault(call.caller, launch(own, targets))

    if window.length <= length:
        view = lambda array: sliding_window_view(array, window.length, axis)  # noqa: E731
        write(view, len(inputs.shape), slice(before, length - after))
    for place in {*range(before), *range(length - after, length)}:  # these windows are cut short
        first, end = max(0, place - before), min(length, place + after + 1)
        if end - first >= least:
            write(lambda a, span=slice(first, end): a[(*[slice(None)] * axis, span)], axis, place)
        else:
            for result in results:
                result[(*[slice(None)] * (axis + 1), place)] = fill.view(result.dtype)
