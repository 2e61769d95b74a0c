"""A call, frozen: what is computed and over which elements, without the arrays. Functions and
classes make the same one, and it gives the shapes, the dtypes and the kernel on every route."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import NO_VALUE, Array, data_of
from nd4numba.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    DType,
    element_dtype,
    is_complex,
    is_float,
    is_integer,
    is_time,
    limits,
    promote,
    real_type,
    sum_type,
    way_out,
)
from nd4numba.kernels.plans.engine import Bound, Inputs, bind
from nd4numba.options.base import Number, Options, OrderOptions
from nd4numba.options.reducers import Totalling
from nd4numba.shape import (
    Shape,
    along,
    broadcast_shapes,
    normalize_axes,
    normalize_axis,
    slice_length,
)
from nd4numba.spec import Empty, Spec

from .over.base import Over

# By name: x, and perhaps y, times, weights, where and labels, in that order.
Operands: TypeAlias = dict[str, Any]


class Convention(enum.IntEnum):
    """Whose rules hold where the two differ: in result dtypes, repeated axes and empty slices."""

    NUMPY = enum.auto()
    ND4J = enum.auto()

    @property
    def output_name(self) -> str:
        return "out" if self is Convention.NUMPY else "z"


class Aligned(NamedTuple):
    operands: Operands  # as views that broadcast
    shape: Any  # in a graph it, or an extent, may be None for unknown
    axes: Any  # None if they are unknown


class Call(NamedTuple):
    """Make one with :func:`describe`."""

    spec: Spec
    caller: str  # what errors call it
    options: Options
    over: Over
    dtype: DType | None
    skipna: bool
    weighted: bool
    convention: Convention

    @property
    def is_numpy(self) -> bool:
        return self.convention is Convention.NUMPY

    # Shapes

    def axes(self, rank: int) -> Shape:
        """The axes to reduce, sorted and non-negative."""
        axis = self.over.axis
        if axis is None or self.is_scalar_axis(rank):
            return tuple(range(rank))
        if self.is_numpy or isinstance(axis, int):
            return normalize_axes(self.caller, axis, rank)
        return tuple(sorted({normalize_axis(self.caller, one, rank) for one in axis}))

    def is_scalar_axis(self, rank: int | None) -> bool:
        """Both conventions let a scalar be reduced along an axis that it lacks."""
        axis = self.over.axis
        if rank != 0 or not isinstance(axis, tuple):
            return rank == 0 and axis in (0, -1)
        return not self.is_numpy and set(axis) == {0}

    def flattens(self, rank: int | None) -> bool:
        """Whether a scan's result has one axis."""
        return self.is_numpy and (self.over.axis is None or self.is_scalar_axis(rank))

    def common_shape(self, operands: Mapping[str, Any]) -> Any:
        if self.spec.y_is_mean:
            return operands["x"].shape
        return broadcast_shapes(self.caller, [operands[name].shape for name in self.spec.inputs])

    def align(self, given: Mapping[str, Any]) -> Aligned:
        """With those of the operands that it uses."""
        operands = {name: x for name, x in given.items() if self.weighted or name != "weights"}
        if (shape := self.common_shape(given)) is None:
            return Aligned(operands, None, None)
        axes, weights = self.axes(len(shape)), operands.get("weights")
        if weights is not None and len(weights.shape or ()) == len(axes) == 1 < len(shape):
            operands["weights"] = weights[along(axes, len(shape))]
        if "times" in operands and axes:
            operands["times"] = self._placed_times(operands["times"], shape, axes)
        if "labels" in operands and axes:
            operands["labels"] = self._placed_labels(operands["labels"], shape, axes)
        for name, operand in operands.items():
            if name == "x" or (name == "y" and not self.spec.y_is_mean):
                continue
            extents = operand.shape or ()
            pairs = zip(extents[::-1], shape[::-1], strict=False)
            if len(extents) > len(shape) or any(
                m is not None and n not in (1, m, None) for n, m in pairs
            ):
                raise ValueError(
                    f"{self.caller}: {'mean' if name == 'y' else name} of shape "
                    f"{given[name].shape} does not broadcast to {shape} with axis={self.over.axis}"
                )
        return Aligned(operands, shape, axes)

    def _placed_times(self, times: Any, shape: Any, axes: Shape) -> Any:
        if times.ndim == 1 and times.size != shape[axes[0]]:
            raise ValueError(
                f"{self.caller}: there are {times.size} times, but x has {shape[axes[0]]} elements "
                f"along axis={self.over.axis}"
            )
        return times[along(axes, len(shape))] if times.ndim == 1 else times

    def _placed_labels(self, labels: Any, shape: Any, axes: Shape) -> Any:
        """They are shaped like the reduced axes, or else broadcast. But some with fewer axes than
        ``x``, which would be the same all along each slice, were meant for another ``axis``."""
        if labels.shape == tuple([shape[axis] for axis in axes]):
            return labels[along(axes, len(shape))]
        extents = (1,) * (len(shape) - labels.ndim) + labels.shape
        fits = len(extents) == len(shape) and all(
            n in (1, m) for n, m in zip(extents, shape, strict=True)
        )
        if not fits or (labels.ndim < len(shape) and all(extents[axis] == 1 for axis in axes)):
            raise self.misplaced_labels(labels.shape, shape, axes)
        return labels[(None,) * (len(shape) - labels.ndim)]

    def misplaced_labels(self, given: Shape, shape: Shape, axes: Shape) -> ValueError:
        return ValueError(
            f"{self.caller}: labels have shape {given}, but the reduced axes {axes} of x have "
            f"{tuple(shape[axis] for axis in axes)}; axis= says which axes the labels lie along, "
            f"and those that vary along others must broadcast to {shape}"
        )

    def inputs(self, operands: Mapping[str, Any], shape: Shape) -> Inputs:
        """Aligned operands in memory, as the kernels take them."""
        weights, where, labels = (
            data_of(operands[n]) if n in operands else None for n in ("weights", "where", "labels")
        )
        data = tuple([data_of(operands[n]) for n in (*self.spec.inputs, "times") if n in operands])
        if weights is not None and self.spec.is_order_statistic:
            data, weights = (*data, weights), None
        return Inputs(shape, data, weights, where, arrays.masks_of(operands.values()), labels)

    def result_axes(self, rank: int) -> Shape:
        """The input's axis that each of the result's stands for. The extra ones are negative."""
        axes = self.axes(rank)
        return self.options.arranged(self.over.shown(rank, axes), axes)

    def laid_out(self, full: Sequence[Any], extra: Sequence[Any] | None = None) -> tuple[Any, ...]:
        """Something for each axis of the result, from that for each of the input's and for each
        extra one. By default that is an extent."""
        both = (*full, *(self.options.extra_shape if extra is None else extra))
        return tuple([both[axis] for axis in self.result_axes(len(full))])

    def output_shape(self, aligned: Aligned) -> Any:
        """Raises ``ValueError`` for slices that have no result."""
        _, shape, axes = aligned
        self.over.check(self, aligned)
        if self.spec.is_order_statistic and None not in shape:
            self.options.check_length(self.caller, slice_length(shape, axes))
        return self.over.reshaped(self, self.laid_out(self.over.full_shape(shape, axes)))

    def beside(self, full: Array, result: Array) -> Array:
        """An array with an axis for each of the input's, broadcast to a result."""
        if full.size == result.size:
            return full.reshape(result.shape)
        ones = [1] * len(self.options.extra_shape)
        return np.broadcast_to(full.reshape(self.laid_out(full.shape, ones)), result.shape)

    # Slices with nothing in them

    def with_fill(self, fill: Number | None) -> Call:
        """For an op that takes a ``fill`` of its own. Any other is left as it is."""
        if fill is None or "fill" not in vars(self.options):
            return self
        return self._replace(options=dataclasses.replace(self.options, fill=fill))  # type: ignore[type-var]

    @property
    def answers_empty_slices(self) -> bool:
        return self.spec.empty is Empty.ANSWERED or self.options.initial is not None

    @property
    def needs_an_element(self) -> bool:
        """Whether a window or a running result with none must be given the fill."""
        return self.options.picks_an_element or not self.answers_empty_slices

    @property
    def advice_for_empty(self) -> str | None:
        """What to tell a user whose slices have no elements, unless those have a result."""
        empty = self.spec.empty
        if empty is Empty.NEEDS_INITIAL and self.is_numpy and self.options.initial is None:
            return "pass initial="
        if empty is Empty.NEEDS_FILL and self.options.fill is None:
            return "pass fill=" if self.is_numpy else "check for empty input first"
        return "check for empty input first" if empty is Empty.REFUSED else None

    def check_slices(self, shape: Any, axes: Shape, has_where: bool) -> None:
        if not (advice := self.advice_for_empty):
            return
        if any(shape[axis] == 0 for axis in axes):
            raise ValueError(
                f"{self.caller}: zero-size slices (shape {shape}, axes {axes}) have nothing to "
                f"choose from; {advice}"
            )
        if has_where and self.spec.empty is Empty.NEEDS_INITIAL:
            raise ValueError(
                f"{self.caller}: where= could leave a slice empty, which has no identity; "
                "pass initial= too"
            )

    def can_fail(self, has_where: bool) -> bool:
        """Whether a negative index may show that a slice has no result."""
        return self.options.can_fail(self, has_where) and not self.over.answers_failures

    # Dtypes

    def input_types(self, operands: Mapping[str, Any]) -> list[DType]:
        names = (*self.spec.inputs, "weights") if self.weighted else self.spec.inputs
        dtypes = [element_dtype(self.caller, operands[name].dtype) for name in names]
        if self.dtype is None or not is_integer(self.dtype):
            return dtypes
        if self.dtype == BOOL and isinstance(self.options, Totalling) and not self.skipna:
            return [dtype if is_time(dtype) else BOOL for dtype in dtypes]  # as NumPy casts them
        is_empty = 0 in (operands["x"].shape or ())  # so no fraction can be lost: ``[]`` is float64
        return [self.dtype if is_empty and is_float(dtype) else dtype for dtype in dtypes]

    def common_type(self, dtypes: Sequence[DType]) -> DType:
        """Refuses the dtypes that have no reducer."""
        data = dtypes[: len(self.spec.inputs)]
        for dtype in data:
            if not self.spec.reducer_for(dtype, dtype, False):
                ordered = is_complex(dtype) and self.spec.variants.dates
                raise TypeError(
                    f"{self.caller}: dtype {dtype} is not supported"
                    f"{', as complex numbers have no order' if ordered else ' here'}; "
                    f"{way_out(dtype)}"
                )
        if self.weighted and dtypes[-1].kind in "cmM":
            raise TypeError(f"{self.caller}: weights must be real, not {dtypes[-1]}")
        return dtypes[0] if self.spec.typed_by_x or is_time(dtypes[0]) else promote(*dtypes)

    def output_types(self, operands: Mapping[str, Any], outs: Sequence[Any] = ()) -> list[DType]:
        """The dtype that each output is declared to have."""
        dtypes = self.input_types(operands)
        if isinstance(self.options, OrderOptions):
            weights = dtypes[-1] if self.weighted else None
            plain = self.options.result_types(self.common_type(dtypes), weights)
        else:
            plain = [self.reducer_type(dtypes)]
        out = outs[0] if outs and isinstance(outs[0], np.ndarray) else None
        leaves_out = "where" in operands or "labels" in operands
        has_gaps = out is not None and (leaves_out or arrays.is_masked(operands.values()))
        return [self.over.result_type(self, dtype, out, has_gaps) for dtype in plain]

    def reducer_type(self, dtypes: Sequence[DType]) -> DType:
        common, wanted = self.common_type(dtypes), self.dtype
        spec = self.spec.typed(dtypes)
        rule = None if self.is_numpy else spec.nd4j_type
        natural = (rule or spec.result_type)(common)
        if wanted is None:
            return natural
        if is_time(natural) or is_time(wanted):
            if wanted not in (natural, np.dtype(natural.type)):
                raise TypeError(
                    f"{self.caller}: cannot reduce {common} to dtype={wanted}; "
                    "convert the result instead"
                )
            return natural
        if is_complex(natural) and not is_complex(wanted):
            raise TypeError(
                f"{self.caller}: cannot reduce {common} to dtype={wanted}, which has no imaginary "
                "part; take .real of the result instead"
            )
        if is_integer(wanted) and not is_integer(common):
            raise TypeError(
                f"{self.caller}: cannot reduce {common} to dtype={wanted}; round the result instead"
            )
        return wanted

    def check_out(self, out: Any, shape: Shape, declared: DType, length: int = 0) -> None:
        hint = f" with keepdims={self.over.keepdims}" if "keepdims" in vars(self.over) else ""
        arrays.check_output(self.caller, self.convention.output_name, out, shape, hint)
        self.check_out_type(element_dtype(self.caller, out.dtype), declared, length)

    def check_out_type(self, given: DType, declared: DType, length: int = 0) -> None:
        """A function casts its result as NumPy would, but never from a float to an integer. Nor
        does it wrap an element, or an index within slices of ``length``."""
        refusal = f"{self.caller}: {self.convention.output_name} has dtype {given}"
        takes_integers = self.is_numpy and is_integer(declared) and given.kind in "iu"
        if takes_integers and self.spec.is_order_statistic and not np.can_cast(declared, given):
            raise TypeError(f"{refusal}, which cannot hold every {declared}")
        is_index = self.spec.reducer.indexed and not self.spec.maps
        if is_index and is_integer(declared):
            fits, fill = takes_integers, self.options.fill or self.over.fill
            low, high = limits(given) if fits else (0, 0)
            if fits and (length - 1 > high or (fill and not low <= fill.value <= high)):
                raise TypeError(f"{refusal}, which cannot hold every index; use int64")
        elif is_index or is_time(declared) or is_time(given):
            fits = False
        elif is_complex(given):
            fits = self.is_numpy or (is_complex(declared) and not self.spec.exact_z)
        elif not is_integer(declared):
            fits = (
                is_float(declared) and is_float(given) and (self.is_numpy or not self.spec.exact_z)
            )
        else:
            fits = self.is_numpy and given != BOOL
        if not fits and given != declared:
            raise TypeError(f"{refusal}, expected {declared}")

    def working_type(self, declared: DType, out: Any) -> DType:
        """What the result will be rounded to, as far as the arithmetic should care."""
        if out is None or self.dtype is not None or out.dtype.kind not in "fcV":
            return declared
        return element_dtype(self.caller, out.dtype)

    def arithmetic_type(self, operands: Mapping[str, Any], working: DType) -> DType:
        """The result that the reducer is chosen for. A sum of integers that ends in floats must
        not wrap on the way, but a count or an index gains nothing from floats."""
        plain = self.reducer_type(self.input_types(operands))
        can_wrap = self.dtype is None and self.spec.variants.integers
        return plain if is_integer(plain) and not can_wrap else working

    def seen_types(self, dtypes: Sequence[DType], result: DType) -> list[DType]:
        """The dtypes in which the kernel reads the inputs."""
        if is_time(dtypes[0]) or (not self.spec.widens and self.options.initial is None):
            return list(dtypes)
        common = promote(*dtypes)
        if is_float(common) and all(map(is_integer, dtypes)):
            return [sum_type(dtype) for dtype in dtypes]  # int64 against uint64
        if self.options.initial is not None and self.dtype is not None:
            common = self.options.widened(common, result)
        if real_type(result) == FLOAT64 and not (self.weighted or is_integer(common)):
            common = COMPLEX128 if is_complex(common) else FLOAT64
        return [common] * len(dtypes)

    # The kernel

    def bind(self, seen: Sequence[DType], result: DType, masked: bool, is_empty: bool) -> Bound:
        """The reducer for these dtypes, with the options as its parameters."""
        call = self._replace(spec=(spec := self.spec.typed(seen)))
        reducer = spec.reducer_for(seen[0], result, self.weighted)
        assert reducer is not None
        read = seen if self.options.clock is None else [*seen, self.options.clock]
        return bind(
            reducer, read, self.options.params(call, seen[0], result, is_empty),
            formula=self.options.formula(call), guarded=spec.guarded, weighted=self.weighted,
            masked=masked, skipna=self.skipna,
        )  # fmt: skip

    def for_masked_input(self, op: Bound) -> Bound:
        """It may leave marks in its result, which :func:`finish.masks` turns into masks."""
        if not self.over.masks_results:
            return op
        return op._replace(params=self.options.params_if_masked(self, op.params))


def describe(
    spec: Spec, caller: str, options: Options, over: Over, dtype: Any = None, skipna: Any = False,
    weighted: bool = False, convention: Convention = Convention.NUMPY,
) -> Call:  # fmt: skip
    """Freeze the rest, so that two calls are equal only if they mean the same."""
    dtype = None if dtype is None or dtype is NO_VALUE else element_dtype(caller, dtype)
    skipna = options.always_skips or bool(skipna)
    call = Call(spec, caller, options, over, dtype, skipna, weighted, convention)
    return call if (fitted := options.fitted(call)) is options else call._replace(options=fitted)


def bind_all(
    calls: Sequence[Call], results: Sequence[DType], operands: Mapping[str, Any], masked: bool
) -> list[Bound]:
    """Reducers that share their inputs, which are read as wide as any of them needs."""
    dtypes = calls[0].input_types(operands)[: len(calls[0].spec.inputs)]
    pairs = list(zip(calls, results, strict=True))
    seen = max((call.seen_types(dtypes, r) for call, r in pairs), key=lambda d: d[0].itemsize)
    return [call.bind(seen, result, masked, 0 in operands["x"].shape) for call, result in pairs]


def leading(calls: Sequence[Call]) -> Call:
    """Of calls that share their operands, one that uses them all."""
    return max(calls, key=lambda call: call.weighted)
