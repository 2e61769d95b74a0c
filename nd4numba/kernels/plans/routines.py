"""The addresses that a user's compiled code needs. Each function compiles or loads its own."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..compiler import llvm
from ..njit import microkernels, records, traversal
from ..njit.lines import line_address, routine_code
from ..njit.loader import Routine
from ..order import catalog, keys, statistics
from ..order.records import REQUEST
from ..records import LANES
from ..runtime.launch import Array
from ..simd.vector import DType
from .order_job import addresses, key_fields, specialize
from .ordering import counted

_TRAVERSALS = {
    "prepare": records.PREPARE,
    "reduce_slices": records.REDUCE_SLICES,
    "order_slices": records.ORDER_SLICES,
}
_held: list[Array] = []  # records of which compiled code has only the address


def _kept(record: Array) -> int:
    _held.append(record)
    return int(record.ctypes.data)


def traversal_address(name: str) -> int:
    return llvm.address_of(getattr(traversal, name), _TRAVERSALS[name])


@functools.cache
def routine_address(routine: Routine) -> int:
    """That of a ``ROUTINE``."""
    along, accumulator_size = routine_code(routine, microkernels.write_along)
    if not (capacity := records.ROOM.itemsize // accumulator_size & -LANES):
        raise TypeError(
            f"an accumulator of {accumulator_size} bytes is too large for compiled code"
        )
    widths = (routine_code(routine, microkernels.write_across, n) for n in (LANES, records.NARROW))
    strips = ((code.addresses["across"], code.addresses["finish"]) for code in widths)
    fields = (line_address(routine), along["along"], along["fold"], capacity, *strips)
    return _kept(np.array([fields], records.ROUTINE))


def _order_addresses(statistic: Any, dtype: DType) -> dict[str, int]:
    return addresses(catalog.gathered(statistic, 0, 0, False), specialize([dtype], False))


def finalize_address(statistic: Any, dtype: DType) -> int:
    return _order_addresses(statistic, dtype)["finalize"]


@functools.cache
def request_address(
    statistic: Any, dtype: DType, skipna: bool, options: tuple[tuple[str, Any], ...]
) -> int:
    """That of a template for ``traversal.order_slices``."""
    specialization = specialize([dtype], False)
    key, request = keys.key_type(specialization.inputs[0]), np.zeros(1, REQUEST)
    fields = (
        _order_addresses(statistic, dtype)
        | key_fields(specialization.inputs[0], key)
        | dict(options)
    )
    fields |= counted(specialization, key, skipna, statistic is statistics.sigma_clipped_stats)
    fields["aims"] = statistic is not statistics.median_abs_deviation
    for name in fields.keys() & set(REQUEST.names or ()):
        request[name] = fields[name]
    return _kept(request)
