"""Medians and linear quantiles of rows, as a microkernel.

``statistics.quantiles`` gives the same, for every method and dtype. But Numba takes over a second
to compile it, which the first median would have to wait for.
"""

from __future__ import annotations

import math

from llvmlite import ir

from ..simd.control import Record, Variable, function, invoke, loop, when
from ..simd.vector import F64, I64, DType, Value, constant, load, smaller, store, where
from .lanes import interpolated
from .records import REQUEST, ROW, ROW_BYTES
from .statistics import MEDIAN


def write_quantile_rows(kind: int, key: DType, module: ir.Module) -> None:
    """A ``finalize``. Its results for each ``q`` lie together, and are always float64."""
    with function(module, "finalize", 5) as (rows, capacity, count, address, scratch):
        request = Record(REQUEST, address)
        cuts, spare = scratch + request.cuts, scratch + request.spare

        def is_cut(position: Value) -> Value:
            return load(cuts + 8 * (position >> 6)) >> (position & 63) & 1 != 0

        def key_at(keys: Value, rank: Value) -> Value:
            with when(~(is_cut(rank) & is_cut(rank + 1))):
                invoke(request.settle, address, keys, rank, cuts, spare)
            return load(keys + rank * key.itemsize, key, 1)

        for entry in loop(0, count):
            head, keys = Record(ROW, row := rows + entry * request.stride), row + ROW_BYTES
            size, nans = head.size, where(request.propagates != 0, head.missing, 0)
            is_enough = size + nans >= request.min_count
            for word in loop(0, (size >> 6) + 1):  # the only cuts are at the two ends
                store(cuts + 8 * word, (word == 0).to(I64))
            store(last := cuts + 8 * (size >> 6), load(last) | constant(1) << (size & 63))
            for word in loop(0, request.words):
                result = Variable(where(is_enough, math.nan, request.fill.view(F64)))
                with when(is_enough & (size > 0) & (nans == 0)):
                    q = Variable(constant(0.5, F64))
                    with when(request.method != MEDIAN):
                        q.set(load(request.q + 8 * word, F64))
                    place = (size - 1).to(F64) * q
                    rank = smaller(place.to(I64), size - 1)
                    fraction = place - rank.to(F64)
                    ends = [key_at(keys, rank), key_at(keys, rank + (fraction > 0).to(I64))]
                    result.set(interpolated(request, kind, ends, fraction.splat(1))[0])
                store(scratch + request.results + 8 * (word * capacity + entry), result.get())
