"""The way in to the order kernels: each function plans a trip, and returns its step."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from nd4numba.shape import Shape, reduced_shape, slice_length

from ..order import catalog, keys, lanes, microkernels, statistics
from ..order.catalog import OrderKernel
from ..order.records import FLOAT64, INTEGER, SPREAD, TIME
from ..order.statistics import Results
from ..reducer import Specialization
from ..runtime.launch import Array
from ..simd import formats
from ..simd.vector import F64, I64, U64, DType
from . import huge, order_plan
from .engine import Inputs, Step, Trip, nearest_axis
from .huge import HugeSlice
from .order_job import Launch, Output, addresses, order_job, outputs_of, specialize

Fields: TypeAlias = dict[str, Any]  # of a request

_MIDDLE = np.array([0.5])
_MOST_PLACES = 1 << 14
_FEW_QUANTILES = 64  # of a huge slice, that Python goes through


def word_type(specialization: Specialization, is_exact: bool, function: Any = None) -> DType:
    """Of a slice's results, as a kernel writes them."""
    dtype = I64 if function is statistics.nunique else specialization.inputs[0]
    if keys.kind(dtype) == INTEGER and is_exact:
        return U64 if dtype == U64 else I64
    return formats.TIME if keys.kind(dtype) == TIME else F64


def counted(
    specialization: Specialization, key: DType, skipna: bool, function: Any = None
) -> Fields:
    """The fields of a request that say which elements count, for any statistic's ``function``."""
    if function is statistics.nunique:  # NaN is a key like any other, and the result an integer
        low, high = keys.key_range(specialization.inputs[0] if skipna else key, key)
        return {"low": low, "high": high, "propagates": False, "kind": INTEGER, "zero": 0}
    finite = function is statistics.sigma_clipped_stats
    low, high = keys.key_range(specialization.inputs[0], key, finite)
    is_finite = finite and keys.kind(specialization.inputs[0]) <= FLOAT64
    return {"low": low, "high": high, "is_finite": is_finite, "propagates": not (skipna or finite)}


def _launch(
    kernel: OrderKernel, specialization: Specialization, trip: Trip, outputs: Sequence[Output],
    fields: Fields,
) -> Launch:  # fmt: skip
    groups = fields.pop("groups", None)
    return Launch.of(
        order_job(kernel, specialization, trip.inputs, trip.axes, outputs, groups), fields
    )


def _length(trip: Trip, fields: Fields) -> int:
    """Of the longest slice or group."""
    return (
        fields["groups"].length
        if "groups" in fields
        else slice_length(trip.inputs.shape, trip.axes)
    )


def _is_huge(trip: Trip, fields: Fields, bytes_each: int) -> bool:
    if "groups" in fields or "min_count" in fields:
        return False
    inputs, axes = trip.inputs, trip.axes
    slices = math.prod(reduced_shape(inputs.shape, axes, False))
    size = _length(trip, {}) * bytes_each
    is_strided = nearest_axis(inputs.data[0]) not in axes
    return order_plan.is_huge(size, slices, _input_bytes(inputs), is_strided)


def longest_group(inputs: Inputs) -> int:
    """That workers have room for. A longer one must be taken on its own, as a huge slice."""
    size = keys.key_type(formats.kernel_type(inputs.data[0].dtype)).itemsize
    bytes_each = 5 * size + 40 * (len(inputs.data) - 1)
    return order_plan.promised_bytes(_input_bytes(inputs)) // bytes_each


def _input_bytes(inputs: Inputs) -> int:
    return math.prod(inputs.shape) * inputs.data[0].itemsize


def statistic(function: Any, trip: Trip, skipna: bool, fields: Fields) -> Step:
    """For one of those in ``order/statistics.py``. Besides those of a request, the ``fields`` may
    have ``groups``, a ``Ragged``."""
    inputs, length, words = trip.inputs, _length(trip, fields), sum(map(len, trip.results))
    if len(inputs.data) > 1:
        return _weighted_quantiles(trip, skipna, fields)
    specialization = specialize([inputs.data[0].dtype], inputs.masked)
    dtype, word = (
        specialization.inputs[0],
        word_type(specialization, fields.get("is_exact", False), function),
    )
    strides = [operand.strides for operand in inputs.operands(specialization.inputs)]
    key_size = keys.key_type(dtype, True).itemsize
    in_lanes = order_plan.suits_lanes(inputs.shape, trip.axes, strides, length, key_size)
    key = keys.key_type(dtype, in_lanes)
    fields |= counted(specialization, key, skipna, function)
    if function not in (statistics.mode, statistics.nunique):  # which need every key
        fields["aims"] = words <= 3 and function is not statistics.median_abs_deviation
    if _is_huge(trip, fields, key.itemsize):
        is_many = words > _FEW_QUANTILES
        answer = _many_quantiles if is_many else functools.partial(_huge_statistic, function)
        return functools.partial(
            _slice_by_slice, answer, specialization, fields, word, trip.viewer()
        )
    kernel = catalog.gathered(function, length, words, in_lanes)
    # Its results pass through float64, which holds any key of up to four bytes, or any float.
    fits = keys.kind(dtype) <= FLOAT64 or key.itemsize <= 4
    if in_lanes and function is statistics.quantiles and fits and length * words <= _MOST_PLACES:
        if word != F64 and "fill" in fields:
            fields["fill"] = np.float64(fields["fill"]).view(I64)
        kernel, word = catalog.quantiles_in_lanes(length, words), F64
        fields["places"] = lanes.places(fields["method"], fields["q"].tolist(), length)
    elif not in_lanes and keys.kind(dtype) <= FLOAT64 and _is_linear(function, fields):
        kernel = catalog.quantiles_in_rows(length, words)
    return _launch(kernel, specialization, trip, outputs_of(trip.results, word), fields)


def _is_linear(function: Any, fields: Fields) -> bool:
    usual = statistics.LINEAR, statistics.MEDIAN
    return function is statistics.quantiles and fields["method"] in usual


def _weighted_quantiles(trip: Trip, skipna: bool, fields: Fields) -> Step:
    specialization = specialize([trip.inputs.data[0].dtype, F64], trip.inputs.masked)
    key = keys.key_type(specialization.inputs[0])
    word = word_type(specialization, fields["is_exact"])
    fields |= counted(specialization, key, skipna)
    if _is_huge(trip, fields, key.itemsize * 3 // 2 + 8):
        return functools.partial(
            _slice_by_slice, _huge_weighted, specialization, fields, word, trip.viewer()
        )
    kernel = catalog.weighted_quantiles(_length(trip, fields), len(fields["q"]))
    return _launch(kernel, specialization, trip, outputs_of(trip.results, word), fields)


def _huge_statistic(function: Any, row: HugeSlice, results: Results) -> None:
    qs = row.fields.get("q", _MIDDLE).tolist()
    if "aims" not in row.fields:  # then no pass has been made for it
        row.count_everything()
    if row.has_result:
        function(row.request, row, qs, np.zeros(1, SPREAD).view(np.recarray)[0], results)
    else:
        statistics.put_nothing(row.request, results)


def _many_quantiles(row: HugeSlice, results: Results) -> None:
    buckets = row.count_everything()
    if row.has_result:
        row.many_quantiles(buckets, results.integers)
    else:
        statistics.put_nothing(row.request, results)


def _huge_weighted(row: HugeSlice, results: Results) -> None:
    chosen = row.weighted_keys(row.fields["q"])
    if chosen is None:
        statistics.put_nothing(row.request, results)
    for word, key in enumerate(() if chosen is None else chosen.tolist()):
        statistics.put_element(row.request, results, word, key)


def _slice_by_slice(
    answer: Callable[[HugeSlice, Results], None], specialization: Specialization, fields: Fields,
    word: DType, view: Callable[[Sequence[Array]], Trip], arrays: tuple[Array, ...], by: None,
) -> int:  # fmt: skip
    inputs, axes, results, *_ = view(arrays)
    results = [result.squeeze(tuple(1 + axis for axis in axes)) for result in results]
    words, fault = np.empty(sum(map(len, results)), I64), 0
    for row, targets in _huge_slices(specialization, axes, fields, inputs, results):
        with np.errstate(all="ignore"):
            answer(row, Results(words.view(F64), words))
            for target, part in zip(targets, np.split(words, len(results)), strict=True):
                seen = target.dtype.newbyteorder("=") if word == formats.TIME else word
                target[...] = part.view(seen)
        fault |= row.fault
    return fault


def _huge_slices(
    specialization: Specialization,
    axes: Shape,
    fields: Fields,
    inputs: Inputs,
    results: Sequence[Array],
) -> Iterator[tuple[HugeSlice, list[Array]]]:
    """Each with its places in the results. They come in runs along the nearest kept axis."""
    words, memory = sum(map(len, results)), order_plan.promised_bytes(_input_bytes(inputs))
    kept = [axis for axis in range(len(inputs.shape)) if axis not in axes]
    far_first = sorted(kept, key=lambda axis: -abs(inputs.data[0].strides[axis]))
    whole = inputs.viewed(lambda array: array.transpose(*far_first, *axes)[(None,) * (not kept)])
    order = [1 + kept.index(axis) for axis in far_first]
    results = [result.transpose(*order, 0)[(None,) * (not kept)] for result in results]
    for outer in np.ndindex(results[0].shape[:-2]):
        run = whole.viewed(operator.itemgetter(outer))
        rows: Iterator[HugeSlice] = (
            HugeSlice(run.viewed(operator.itemgetter(index)), specialization, fields, words, memory)
            for index in range(run.shape[0])
        )
        if "aims" in fields and words <= _FEW_QUANTILES:
            rows = huge.prepared(rows, run, fields.get("q", _MIDDLE).tolist())
        for index, row in enumerate(rows):
            yield row, [result[outer][index] for result in results]


def compile_passes(dtype: DType, masked: bool) -> None:
    """For a warm-up, which has no huge slice to try."""
    specialization = specialize([dtype], masked)
    microkernels.address("encode", specialization)
    huge.replay_address()
    for kernel in catalog.PASSES:
        addresses(kernel, specialization)


def top(trip: Trip, skipna: bool, largest: bool) -> Step:
    """Values and indices. Where a slice has too few elements, the last indices are -1."""
    specialization = specialize([trip.inputs.data[0].dtype], trip.inputs.masked, indexed=True)
    (values, indices), key = trip.results, keys.key_type(specialization.inputs[0])
    low, high = keys.key_range(specialization.inputs[0] if skipna else key, key)
    fields = {"low": low, "high": high} if largest else {"low": ~high, "high": ~low, "flip": -1}
    word = word_type(specialization, True)
    outputs = [Output(values, 0, word), Output(indices, len(values), I64)]
    fields |= {"is_exact": True, "aims": True}
    return _launch(catalog.best(len(values)), specialization, trip, outputs, fields)
