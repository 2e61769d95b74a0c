"""The order microkernels by name, each compiled when it is first needed."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nd4numba.shape import round_up

from ..compiler import llvm
from ..records import LANES
from ..reducer import Specialization
from ..simd.formats import type_name
from ..simd.vector import DType
from . import compacting, lanes, measuring, ranking, rows, sorting
from .keys import key_type, kind
from .records import INTEGER


def writer(
    name: str, specialization: Specialization, key: DType, labels: DType | None = None
) -> functools.partial[None]:
    """What writes a microkernel, with just the arguments that shape its code."""
    dtype, masked = specialization.inputs[0], specialization.masked
    recipes: dict[str, tuple[Any, ...]] = {
        "compact": (compacting.write_compact, dtype, masked, False),
        "compact_positions": (compacting.write_compact, dtype, masked, True),
        "peaks": (compacting.write_peaks, dtype, masked),
        "encode": (compacting.write_encode, dtype),
        "gather_lanes": (lanes.write_gather_lanes, specialization),
        "sort_lanes": (lanes.write_sort_lanes, key),
        "quantile_lanes": (lanes.write_quantile_lanes, kind(dtype), key),
        "quantile_rows": (rows.write_quantile_rows, kind(dtype), key),
        "mode_lanes": (lanes.write_tally_lanes, kind(dtype), key, False),
        "nunique_lanes": (lanes.write_tally_lanes, INTEGER, key, True),
        "gather_ranked": (ranking.write_gather, specialization, labels),
        "pack": (ranking.write_pack,),
        "singles": (ranking.write_singles,),
        "map_rows": (ranking.write_map_rows,),
        "map_lanes": (ranking.write_map_lanes, kind(dtype), key),
        "compare": (sorting.write_compare, key),
        "sort_many": (sorting.write_sort_many, key),
        "search": (sorting.write_search, key),
        "rank": (sorting.write_rank, key),
        "buckets": (measuring.write_buckets, key),
        "sort_few": (sorting.write_sort_few, key),
        "partition": (sorting.write_partition, key),
        "moments": (measuring.write_moments, kind(dtype), key),
        "cells": (measuring.write_cells, kind(dtype), key),
    }
    write, *arguments = recipes[name]
    return functools.partial(write, *arguments)


def address(
    name: str, specialization: Specialization, key: DType | None = None, labels: DType | None = None
) -> int:
    """By default, for the keys of rows."""
    write = writer(name, specialization, key or key_type(specialization.inputs[0]), labels)
    words = [type_name(a) if isinstance(a, np.dtype) else getattr(a, "name", a) for a in write.args]
    (only,) = llvm.code(" ".join(map(str, [name, *words])), write).addresses.values()
    return only


def padded(values: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """A copy with room after it for a microkernel's last vector."""
    memory = np.zeros(round_up(values.size + 1, LANES), dtype)[: values.size]
    memory[:] = values.ravel()
    return memory


def keys_of(values: NDArray[Any], specialization: Specialization) -> NDArray[Any]:
    """For a few elements of the input's dtype."""
    keys = padded(np.zeros(values.size, bool), key_type(specialization.inputs[0]))
    elements = padded(values, values.dtype.newbyteorder("="))
    llvm.invoke(address("encode", specialization), elements, values.size, keys)
    return keys
