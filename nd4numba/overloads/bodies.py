"""The code that goes into a user's function: it checks, allocates and calls our kernels.

It is kept short, as the user waits for it to compile. Each function here makes one such body.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types
from numba.extending import intrinsic, register_jitable
from numpy.exceptions import AxisError

from nd4numba.dtypes import FLOAT32, DType, is_integer
from nd4numba.kernels.compiler.intrinsics import address, call, local, pointer, stacked
from nd4numba.kernels.compiler.linking import linked
from nd4numba.kernels.compiler.numba_internals import inlined, raiser
from nd4numba.kernels.njit import lines
from nd4numba.kernels.njit.inline import one_slice
from nd4numba.kernels.njit.loader import Routine
from nd4numba.kernels.njit.records import BAD_AXIS, BAD_SHAPES, LAYOUT, REPEATED_AXIS, needs_of
from nd4numba.kernels.njit.traversal import scratch_bytes
from nd4numba.kernels.order.keys import key_type
from nd4numba.kernels.order.statistics import nunique
from nd4numba.kernels.plans import routines
from nd4numba.kernels.simd.formats import kernel_type

_allocating = register_jitable(fastmath=False, error_model="numpy", _nrt=True)


class Shapes(NamedTuple):
    """What is known of a call's shapes before it runs."""

    caller: str
    rank: int
    axis_count: int  # or -1 for every axis
    keepdims: bool

    @property
    def result_rank(self) -> int:
        return (
            self.rank
            if self.keepdims
            else 0
            if self.axis_count < 0
            else self.rank - self.axis_count
        )


@functools.cache
def _shape_at(rank: int) -> Any:
    """A function that reads a tuple of so many extents from an address."""
    kind = types.UniTuple(types.int64, rank)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], context.get_value_type(kind).as_pointer()))

    return intrinsic(lambda typing, start: (kind(types.int64), generate))


@functools.cache
def _raiser(caller: str, advice: str | None) -> Any:
    """A function that raises for a layout's fault, or for empty slices if they have no result."""
    if_bad_axis = raiser(AxisError, f"{caller}: axis is out of bounds")
    if_repeated = raiser(ValueError, f"{caller}: an axis is repeated")
    if_bad_shapes = raiser(ValueError, f"{caller}: the shapes of x and y do not broadcast")
    if_empty = raiser(
        ValueError, f"{caller}: zero-size slices have nothing to choose from; {advice}"
    )
    refuses_empty = advice is not None

    @inlined
    def check(fault: int, length: int) -> None:
        if_bad_axis(fault == BAD_AXIS)
        if_repeated(fault == REPEATED_AXIS)
        if_bad_shapes(fault == BAD_SHAPES)
        if_empty(refuses_empty and length == 0)

    return check


def _preparer(shapes: Shapes, needs: int, size: int, advice: str | None) -> Any:
    prepare, check = linked(routines.traversal_address, "prepare"), _raiser(shapes.caller, advice)
    count, keepdims = shapes.axis_count, shapes.keepdims

    @inlined
    def describe(layout: Any, x: Any, y: Any, axes: Any) -> None:
        xs, ys = stacked((x, x.ndim, x.shape, x.strides)), stacked((y, y.ndim, y.shape, y.strides))
        call(prepare(), layout, xs, ys, stacked(axes), count, keepdims, needs, size)
        check(layout.fault, layout.length)

    return describe


def _index_checker(caller: str, failure: str | None) -> Any:
    if_none = raiser(ValueError, f"{caller}: {failure}")

    def check(indices: int, count: int) -> None:
        for number in range(count):
            if_none(pointer(indices, np.int64)[number] < 0)

    return inlined(check if failure else lambda indices, count: None)


@functools.cache
def reduction(
    shapes: Shapes, arrays: tuple[Any, ...], routine: Routine, dtype: DType,
    advice: str | None, failure: str | None,
) -> Any:  # fmt: skip
    """``run(x, y, axes, params)``. With one array, it is passed twice."""
    needs = needs_of(routine.specialization.arithmetic)
    check_indices = _index_checker(shapes.caller, failure)
    is_flat = len(arrays) == 1 and arrays[0].layout in ("C" if needs else "CF")
    is_line = all(kind.ndim == 1 for kind in arrays) or (is_flat and shapes.axis_count < 0)
    if is_line and not shapes.result_rank:
        return _line(shapes, routine, dtype, advice, check_indices, is_flat)

    describe = _preparer(shapes, needs, dtype.itemsize, advice)
    reduce_slices = linked(routines.traversal_address, "reduce_slices")
    kernels, shape_at = linked(routines.routine_address, routine), _shape_at(shapes.result_rank)

    def to_scalar(x: Any, y: Any, axes: Any, params: Any) -> Any:
        layout, result = local(LAYOUT), stacked((0, 0))
        describe(layout, x, y, axes)
        call(reduce_slices(), layout, kernels(), stacked(params), result)
        check_indices(result, 1)
        return pointer(result, dtype)[0]

    def to_array(x: Any, y: Any, axes: Any, params: Any) -> Any:
        layout = local(LAYOUT)
        describe(layout, x, y, axes)
        out = np.empty(shape_at(address(layout.shape)), dtype)
        call(reduce_slices(), layout, kernels(), stacked(params), out)
        check_indices(address(out), out.size)
        return out

    return _allocating(to_array) if shapes.result_rank else inlined(to_scalar)


def _line(
    shapes: Shapes, routine: Routine, dtype: DType, advice: str | None, check: Any, is_flat: bool
) -> Any:
    """For one slice with one stride, which needs no layout."""
    reduce = one_slice(routine, from_dtype(dtype), lines.line_address)
    raise_for, has_axis = _raiser(shapes.caller, advice), shapes.axis_count > 0
    size = routine.given[0].itemsize

    @inlined
    def axis_fault(axes: Any) -> int:
        return BAD_AXIS if has_axis and not -1 <= pointer(stacked(axes), np.int64)[0] <= 0 else 0

    def flat(x: Any, y: Any, axes: Any, params: Any) -> Any:
        raise_for(axis_fault(axes), x.size)
        result = reduce(address(x), size, 0, 0, x.size, stacked(params))
        check(stacked((result,)), 1)
        return result

    def vectors(x: Any, y: Any, axes: Any, params: Any) -> Any:
        length = len(y) if len(x) == 1 else len(x)
        raise_for(BAD_SHAPES if len(y) != 1 and len(y) != length else axis_fault(axes), length)
        x_stride = x.strides[0] if len(x) == length else 0
        y_stride = y.strides[0] if len(y) == length else 0
        result = reduce(address(x), x_stride, address(y), y_stride, length, stacked(params))
        check(stacked((result,)), 1)
        return result

    return inlined(flat if is_flat else vectors)


@functools.cache
def order_statistic(
    shapes: Shapes, statistic: Any, fields: tuple[tuple[str, Any], ...], data: DType, skipna: bool,
    dtypes: tuple[DType, ...], has_extra_axis: bool, whole: int,
) -> Any:  # fmt: skip
    """``run(x, q, axes, params)``. ``whole`` is the ``q`` of the largest element."""
    size, outputs, is_float32 = dtypes[0].itemsize, len(dtypes), dtypes[0] == FLOAT32
    needs_an_element = is_integer(dtypes[0]) and statistic is not nunique
    advice = "convert x to floats to get NaN" if needs_an_element else None
    describe, shape_at = _preparer(shapes, 0, size, advice), _shape_at(shapes.result_rank)
    order_slices = linked(routines.traversal_address, "order_slices")
    request = linked(routines.request_address, statistic, data, skipna, fields)
    finalize = linked(routines.finalize_address, statistic, data)
    key_size, first, last = key_type(kernel_type(data)).itemsize, dtypes[0], dtypes[-1]
    if_outside = raiser(ValueError, f"{shapes.caller}: q must be in the range [0, {whole}]")

    @inlined
    def fraction(q: Any) -> Any:
        if_outside(not 0 <= q <= whole)
        return np.float64(q) / whole

    @_allocating
    def fill(layout: Any, x: Any, params: Any, qs: Any, per_slice: int, outs: Any) -> None:
        scratch = np.empty(scratch_bytes(layout.length, key_size, per_slice * outputs), np.uint8)
        options = stacked((params, qs, per_slice, outputs, x.itemsize, size, is_float32))
        call(order_slices(), layout, request(), finalize(), options, stacked(outs), scratch)

    # An array with no axes is cheaper than another body, and ``[()]`` makes it a scalar.
    unwrapped: Callable[[Any], Any] = (lambda a: a) if shapes.result_rank else (lambda a: a[()])
    result = register_jitable(unwrapped)

    def one(x: Any, q: Any, axes: Any, params: Any) -> Any:
        layout = local(LAYOUT)
        describe(layout, x, x, axes)
        out = np.empty(shape_at(address(layout.shape)), first)
        fill(layout, x, params, stacked((fraction(q),)), 1, (out,))
        return result(out)

    def for_each_q(x: Any, q: Any, axes: Any, params: Any) -> Any:
        layout, qs = local(LAYOUT), np.empty(len(q))
        for index, share in enumerate(q):
            qs[index] = fraction(share)
        describe(layout, x, x, axes)
        out = np.empty((len(q),) + shape_at(address(layout.shape)), first)  # noqa: RUF005
        fill(layout, x, params, qs, len(q), (out,))
        return out

    def three(x: Any, q: Any, axes: Any, params: Any) -> Any:
        layout = local(LAYOUT)
        describe(layout, x, x, axes)
        shape = shape_at(address(layout.shape))
        outs = np.empty(shape, first), np.empty(shape, first), np.empty(shape, last)
        fill(layout, x, params, 0, 1, outs)
        return result(outs[0]), result(outs[1]), result(outs[2])

    return _allocating(for_each_q if has_extra_axis else one if outputs == 1 else three)
