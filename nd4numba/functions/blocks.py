"""Any reduction of each block of an array, which coarsens it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from nd4numba import arrays
from nd4numba.core import route
from nd4numba.core.over.blocks import Blocks
from nd4numba.options.base import Number
from nd4numba.parameters import OF_SEVERAL, described

from . import group_results
from .named import Ops
from .registry import Axis


@described(
    **OF_SEVERAL,
    size="How many elements a block has along each axis: one number, or one for each of ``axis``.",
    axis="The axis to coarsen, or a tuple of them. ``None`` is all of them.",
    boundary='A last short block is reduced as it is (``"partial"``), is dropped (``"trim"``), or '
    'is an error (``"exact"``).',
    min_count="The fewest elements that must count in a block.",
    fill="The result for a block with fewer, or with nothing to choose from.",
)
def block_reduce(
    x: Any,
    size: int | Sequence[int],
    op: Any,
    axis: Axis = None,
    *,
    boundary: str = "partial",
    min_count: int | None = None,
    fill: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """A reduction of each block of neighbouring elements. The result has every axis of ``x``.

    >>> block_reduce([[1, 2, 7], [3, 4, 5]], 2, "max")
    array([[4, 7]])
    """
    name = "block_reduce"
    if "keepdims" in options:
        raise TypeError(f"{name}: the result has every axis of x, so there is no keepdims")
    least = 0 if min_count is None else arrays.whole_number(name, "min_count", min_count, least=0)
    ops = Ops.of(name, op, options, Blocks, axis, size, boundary)
    operands = ops.take_in(x, options, outs := ops.outs(out))
    value = None if fill is None else Number.of(arrays.scalar(name, "fill", fill))
    calls = tuple(call.with_fill(value) for call in ops.calls)
    if not least:
        return ops.packed(route.run(calls, operands, outs))

    @functools.cache
    def counts(skipna: bool) -> Any:
        return route.run((group_results.counting(calls, calls[0].over, skipna),), operands, [None])[
            0
        ]

    declared = [(call, dtype) for call in calls for dtype in call.output_types(operands)]
    results = route.run(calls, operands, group_results.scratches(declared, outs))
    finished = [
        group_results.elementwise(
            functools.partial(group_results.filled, call, value, least),
            (result, counts(call.skipna)),
        )
        for (call, _), result in zip(declared, results, strict=True)
    ]
    return ops.packed(group_results.delivered(declared, finished, outs, operands))
