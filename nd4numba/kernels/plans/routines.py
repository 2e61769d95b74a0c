"""The addresses that the kernels of ``njit/`` need. Each function compiles or loads its own."""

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


def _strips(routine: Routine, lanes: int) -> tuple[int, int]:
    code = routine_code(routine, microkernels.write_across, lanes)
    return code.addresses["across"], code.addresses["finish"]


def _capacity(routine: Routine) -> int:
    size = routine_code(routine, microkernels.write_across, records.NARROW).facts
    if not (capacity := records.ROOM.itemsize // size & -LANES):
        raise TypeError(f"an accumulator of {size} bytes is too large for compiled code")
    return capacity


@functools.cache
def routine_address(routine: Routine) -> int:
    """That of a ``ROUTINE``."""
    lines = line_address(routine), 0, 0
    if routine.specialization.arithmetic.commutes:
        along = routine_code(routine, microkernels.write_along).addresses
        lines = lines[0], along["along"], along["fold"]
    strips = _strips(routine, LANES), _strips(routine, records.NARROW)
    return _kept(np.array([(*lines, _capacity(routine), *strips)], records.ROUTINE))


@functools.cache
def narrow_routine(routine: Routine) -> int:
    """That of one with only its narrow strips, which are the quickest part to compile."""
    strips = _strips(routine, records.NARROW)
    return _kept(np.array([(0, 0, 0, _capacity(routine), strips, strips)], records.ROUTINE))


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
    fields |= counted(specialization, key, skipna, statistic)
    fields["aims"] = statistic is not statistics.median_abs_deviation
    for name in fields.keys() & set(REQUEST.names or ()):
        request[name] = fields[name]
    return _kept(request)
