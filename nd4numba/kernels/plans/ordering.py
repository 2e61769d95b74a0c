"""The way in to the order kernels. Each function plans for a layout, and returns a ``Launch``.

A result is given with each slice's values along its first axis, and then the kept axes.
"""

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
from .engine import Inputs, nearest_axis
from .huge import HugeSlice
from .order_job import Output, addresses, copied, order_job, remembered_job, specialize
from .windows import Window, pieces
from .work import Ragged

# It takes arrays of the layouts that were planned for, and returns a request's ``fault``.
Launch: TypeAlias = Callable[[Inputs, Sequence[Array]], int]
Fields: TypeAlias = dict[str, Any]  # of a request

_MIDDLE = np.array([0.5])
_MOST_PLACES = 1 << 14


def word_type(specialization: Specialization, is_exact: bool) -> DType:
    """Of a slice's results, as a kernel writes them."""
    dtype = specialization.inputs[0]
    if keys.kind(dtype) == INTEGER and is_exact:
        return U64 if dtype == U64 else I64
    return formats.TIME if keys.kind(dtype) == TIME else F64


def counted(
    specialization: Specialization, key: DType, skipna: bool, finite: bool = False
) -> Fields:
    """The fields of a request that say which elements count."""
    low, high = keys.key_range(specialization.inputs[0], key, finite)
    is_finite = finite and keys.kind(specialization.inputs[0]) <= FLOAT64
    return {"low": low, "high": high, "is_finite": is_finite, "propagates": not (skipna or finite)}


def launch_of(
    kernel: OrderKernel, specialization: Specialization, inputs: Inputs, axes: Shape,
    outputs: Sequence[Output], fields: Fields,
) -> Launch:  # fmt: skip
    groups = None
    if grouping := fields.pop("grouping", None):
        groups, fields["runs"] = Ragged(max(kernel.length, 1), grouping.size), grouping.record
    job = order_job(kernel, specialization, inputs, axes, outputs, groups)
    template = job.request(**fields)

    def launch(inputs: Inputs, results: Sequence[Array], kept: Fields = fields) -> int:
        request = copied(template)
        job.answer(request, inputs, results)
        return int(request["fault"][0])

    return launch


def outputs_of(results: Sequence[Array], dtype: DType) -> list[Output]:
    return [Output(result, first, dtype) for first, result in enumerate(results)]


def _length(inputs: Inputs, axes: Shape, fields: Fields) -> int:
    """Of the longest slice or group."""
    grouping = fields.get("grouping")
    return int(grouping.runs.sizes.max()) if grouping else slice_length(inputs.shape, axes)


def _is_huge(inputs: Inputs, axes: Shape, fields: Fields, bytes_each: int) -> bool:
    slices = math.prod(reduced_shape(inputs.shape, axes, False))
    size, is_strided = (
        _length(inputs, axes, {}) * bytes_each,
        nearest_axis(inputs.data[0]) not in axes,
    )
    is_plain = not fields.get("grouping") and "min_count" not in fields
    return is_plain and order_plan.is_huge(size, slices, _input_bytes(inputs), is_strided)


def longest_group(inputs: Inputs) -> int:
    """That workers have room for. A longer one must be taken on its own, as a huge slice."""
    size = keys.key_type(formats.kernel_type(inputs.data[0].dtype)).itemsize
    return order_plan.promised_bytes(_input_bytes(inputs)) // (
        5 * size + 40 * (len(inputs.data) - 1)
    )


def _input_bytes(inputs: Inputs) -> int:
    return math.prod(inputs.shape) * inputs.data[0].itemsize


def statistic(
    function: Any, inputs: Inputs, axes: Shape, results: Sequence[Array], skipna: bool,
    **fields: Any,
) -> Launch:  # fmt: skip
    """For one of those in ``order/statistics.py``. The ``fields`` may include a ``grouping``."""
    length = _length(inputs, axes, fields)
    specialization = specialize([inputs.data[0].dtype], inputs.masked)
    dtype, words = specialization.inputs[0], sum(map(len, results))
    strides = [operand.strides for operand in inputs.operands(specialization.inputs)]
    in_lanes = order_plan.suits_lanes(
        inputs.shape, axes, strides, length, keys.key_type(dtype, True).itemsize
    )
    key, word = (
        keys.key_type(dtype, in_lanes),
        word_type(specialization, fields.get("is_exact", False)),
    )
    fields |= counted(specialization, key, skipna, function is statistics.sigma_clipped_stats)
    fields["aims"] = words <= 3 and function is not statistics.median_abs_deviation
    if _is_huge(inputs, axes, fields, key.itemsize):
        answer = functools.partial(_huge_statistic, function)
        return functools.partial(_slice_by_slice, answer, specialization, axes, fields, word)
    kernel = catalog.gathered(function, length, words, in_lanes)
    # Its results pass through float64, which holds any key of up to four bytes, or any float.
    fits = keys.kind(dtype) <= FLOAT64 or key.itemsize <= 4
    if in_lanes and function is statistics.quantiles and fits and length * words <= _MOST_PLACES:
        if word != F64 and "fill" in fields:
            fields["fill"] = np.float64(fields["fill"]).view(I64)
        kernel, word = catalog.quantiles_in_lanes(length, words), F64
        fields["places"] = lanes.places(fields["method"], fields["q"].tolist(), length)
    return launch_of(kernel, specialization, inputs, axes, outputs_of(results, word), fields)


def weighted_quantiles(
    inputs: Inputs, axes: Shape, results: Sequence[Array], skipna: bool, **fields: Any
) -> Launch:
    """The weights are the second of the inputs' ``data``."""
    specialization = specialize([inputs.data[0].dtype, F64], inputs.masked)
    key, word = (
        keys.key_type(specialization.inputs[0]),
        word_type(specialization, fields["is_exact"]),
    )
    fields |= counted(specialization, key, skipna)
    if _is_huge(inputs, axes, fields, key.itemsize * 3 // 2 + 8):
        return functools.partial(
            _slice_by_slice, _huge_weighted, specialization, axes, fields, word
        )
    kernel = catalog.weighted_quantiles(_length(inputs, axes, fields), len(fields["q"]))
    return launch_of(kernel, specialization, inputs, axes, outputs_of(results, word), fields)


def _huge_statistic(function: Any, row: HugeSlice, results: Results) -> None:
    qs = row.fields.get("q", _MIDDLE).tolist()
    if row.has_result:
        function(row.request, row, qs, np.zeros(1, SPREAD).view(np.recarray)[0], results)
    else:
        statistics.put_nothing(row.request, results)


def _huge_weighted(row: HugeSlice, results: Results) -> None:
    found = row.weighted_keys(row.fields["q"])
    if found is None:
        statistics.put_nothing(row.request, results)
    for word, key in enumerate(found or ()):
        statistics.put_element(row.request, results, word, key)


def _slice_by_slice(
    answer: Callable[[HugeSlice, Results], None], specialization: Specialization, axes: Shape,
    fields: Fields, word: DType, inputs: Inputs, results: Sequence[Array],
) -> int:  # fmt: skip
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
        if len(inputs.data) == 1:
            rows = huge.prepared(rows, run, fields.get("q", _MIDDLE).tolist())
        for index, row in enumerate(rows):
            yield row, [result[outer][index] for result in results]


def slide(
    function: Any, inputs: Inputs, out: Array, window: Window, skipna: bool, **fields: Any
) -> None:
    """A statistic with one result, over a long moving window."""
    specialization = specialize([inputs.data[0].dtype], inputs.masked)
    word = word_type(specialization, fields.get("is_exact", False))
    fields |= counted(specialization, keys.key_type(specialization.inputs[0]), skipna)
    for piece in pieces(inputs, out, window, max(3 * window.length, 512)):
        shape, operands = piece.inputs.shape, piece.operands(specialization.inputs, word)
        kernel, axes = catalog.sliding(function, shape[-1]), (len(shape) - 1,)
        job = remembered_job(shape, axes, kernel, specialization, operands, piece.ragged)
        own = {
            "window": window.length,
            "rows": piece.rows,
            "skipped": shape[-1] - piece.out.shape[-1],
        }
        job.answer(job.request(**fields, **own), piece.inputs, [piece.out])


def compile_passes(dtype: DType, masked: bool) -> None:
    """For a warm-up, which has no huge slice to try."""
    specialization = specialize([dtype], masked)
    microkernels.address("encode", specialization)
    for kernel in catalog.PASSES:
        addresses(kernel, specialization)


def top(
    inputs: Inputs, axes: Shape, results: Sequence[Array], skipna: bool, largest: bool
) -> Launch:
    """Values and indices. Where a slice has too few elements, the last indices are -1."""
    specialization = specialize([inputs.data[0].dtype], inputs.masked, indexed=True)
    (values, indices), key = results, keys.key_type(specialization.inputs[0])
    low, high = keys.key_range(specialization.inputs[0] if skipna else key, key)
    fields = {"low": low, "high": high} if largest else {"low": ~high, "high": ~low, "flip": -1}
    outputs = [
        Output(values, 0, word_type(specialization, True)),
        Output(indices, len(values), I64),
    ]
    fields |= {"is_exact": True, "aims": True}
    return launch_of(catalog.best(len(values)), specialization, inputs, axes, outputs, fields)
