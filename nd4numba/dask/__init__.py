"""Running calls on Dask arrays, lazily. Loaded when one is first given; nothing here is public.

Chunks run the same kernels as arrays in memory, and their partial results are joined by the
reducer's own ``combine``. Dask supplies the parallelism, so each chunk stays on one thread.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from nd4numba.core.call import Aligned, Call, Operands, leading
from nd4numba.core.over.base import Chunking
from nd4numba.core.over.running import Running
from nd4numba.options.order import Histogram, Top

from . import carry, groups, halo, joined, merge
from .chunks import of_blocks, of_scalars, refuse_outs
from .elementwise import constants, transform

__all__ = ["constants", "of_blocks", "of_scalars", "refuse_outs", "run", "transform"]


def run(calls: Sequence[Call], operands: Operands, outs: Sequence[Any], by: Any) -> list[Any]:
    """Each output of each call."""
    lead, over = leading(calls), calls[0].over
    refuse_outs(lead.caller, lead.convention.output_name, outs)
    aligned = lead.align(operands)
    shapes = [call.output_shape(aligned) for call in calls]
    merging = {Chunking.MERGE: merge.reducers, Chunking.BY_GROUP: groups.reducers}.get(
        over.chunking
    )
    shared = [call for call in calls if merging and not call.spec.is_order_statistic]
    in_turn = iter(
        merging(shared, leading(shared).align(operands), by) if merging and shared else ()
    )
    outputs = []
    for call, shape in zip(calls, shapes, strict=True):
        is_shared = merging and not call.spec.is_order_statistic
        results = [next(in_turn)] if is_shared else _alone(call, call.align(operands), by)
        is_reshaped = shape != call.laid_out(over.full_shape(*aligned[1:]))
        outputs += [result.reshape(shape) if is_reshaped else result for result in results]
    return outputs


def _alone(call: Call, aligned: Aligned, by: Any) -> list[Any]:
    if isinstance(call.over, Running):  # with its axes named, so that no chunk is flattened
        call = call._replace(over=dataclasses.replace(call.over, axis=aligned.axes))
    has_labels = "labels" in aligned.operands
    match call.over.chunking, call.options:
        case Chunking.CARRY, _ if carry.can_carry(call, has_labels):
            return [carry.scan(call, aligned)]
        case Chunking.TOTAL, _ if carry.can_carry(call, has_labels):
            return [carry.mapped(call, aligned)]
        case Chunking.PAIRS, _:
            return [joined.all_pairs(call, aligned)]
        case Chunking.HALO, _ if not has_labels:
            return halo.with_halo(call, aligned)
        case Chunking.BY_GROUP, _:
            return groups.statistic(call, aligned, by)
        case _, Top():
            return merge.top(call, aligned)
        case _, Histogram():
            return [merge.histogram(call, aligned, by)]
    return joined.whole_slices(call, aligned)
