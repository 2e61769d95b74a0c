"""A call, frozen: a spec and its options, without the arrays. Functions and classes make the same
one, and it gives the shapes, the dtypes and the kernel on every route."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import arrays
from .arrays import NO_VALUE
from .dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
    DType,
    element_dtype,
    is_complex,
    is_float,
    is_integer,
    is_time,
    limits,
    magnitude_type,
    promote,
    real_type,
    sum_type,
    way_out,
)
from .kernels.conditions import Test
from .kernels.plans.engine import Bound, bind
from .shape import (
    Shape,
    axis_number,
    broadcast_shapes,
    known_size,
    normalize_axes,
    normalize_axis,
    reduced_shape,
)
from .spec import Empty, Spec, Takes


class Convention(enum.IntEnum):
    """Whose rules hold where the two differ: in result dtypes, repeated axes and empty slices."""

    NUMPY = enum.auto()
    ND4J = enum.auto()

    @property
    def output_name(self) -> str:
        return "out" if self is Convention.NUMPY else "z"


class Number(NamedTuple):
    """An option's value at the time of the call. Its text keeps 1, 1.0, 0.0 and -0.0 apart."""

    value: Any  # a Python number, or NumPy's date or duration
    text: str

    @classmethod
    def of(cls, caller: str, option: str, given: Any) -> Number:
        value = (arrays.scalar if option == "initial" else arrays.number)(caller, option, given)
        return cls(value, repr(value))


class Comparison(NamedTuple):
    test: Test | None
    comparand: Number
    eps: float

    @classmethod
    def of(cls, caller: str, test: Test | None, value: Any, eps: Any) -> Comparison:
        comparand = Number.of(caller, "the value to compare with", value)
        return cls(test, comparand, float(arrays.tolerance(caller, eps)))


class Aligned(NamedTuple):
    found: dict[str, Any]  # the operands by name, as views that broadcast
    shape: Any  # in a graph it, or an extent, may be None for unknown
    axes: Any  # None if they are unknown


class Call(NamedTuple):
    """Make one with :func:`describe`."""

    spec: Spec
    caller: str  # what errors call it
    convention: Convention
    axis: int | Shape | None
    keepdims: bool
    dtype: DType | None
    skipna: bool
    weighted: bool
    ddof: float
    initial: Number | None
    fill: Number | None
    comparison: Comparison | None
    exclusive: bool
    reverse: bool
    matrix: int | None = None  # so many kept axes make the result's rows, and the rest its columns
    order: Any = None  # an order statistic's options
    switches: tuple[bool, ...] = ()

    # Shapes

    def axes(self, rank: int) -> Shape:
        """The axes to reduce, sorted and non-negative."""
        if self.axis is None or self._is_scalar_axis(rank):
            return tuple(range(rank))
        if self.convention is Convention.NUMPY or isinstance(self.axis, int):
            return normalize_axes(self.caller, self.axis, rank)
        return tuple(sorted({normalize_axis(self.caller, axis, rank) for axis in self.axis}))

    def _is_scalar_axis(self, rank: int | None) -> bool:
        """Both conventions let a scalar be reduced along an axis that it lacks."""
        if rank != 0 or not isinstance(self.axis, tuple):
            return rank == 0 and self.axis in (0, -1)
        return self.convention is Convention.ND4J and set(self.axis) == {0}

    def flattens(self, rank: int | None) -> bool:
        """Whether a scan's result has one axis."""
        whole = self.axis is None or self._is_scalar_axis(rank)
        return whole and self.convention is Convention.NUMPY

    def common_shape(self, found: Mapping[str, Any]) -> Any:
        if self.spec.takes is Takes.DDOF:  # a mean that is given must not enlarge x
            return found["x"].shape
        return broadcast_shapes(self.caller, [found[name].shape for name in self.spec.inputs])

    def align(self, given: Mapping[str, Any]) -> Aligned:
        found, shape = dict(given), self.common_shape(given)
        if shape is None:
            return Aligned(found, None, None)
        axes, weights = self.axes(len(shape)), found.get("weights")
        if weights is not None and len(weights.shape or ()) == len(axes) == 1 < len(shape):
            found["weights"] = weights[(slice(None), *[None] * (len(shape) - 1 - axes[0]))]
        for name in found:
            own = found[name].shape or ()
            if name in self.spec.inputs and (name == "x" or self.spec.takes is not Takes.DDOF):
                continue
            pairs = zip(own[::-1], shape[::-1], strict=False)
            if len(own) > len(shape) or not all(n in (1, m, None) or m is None for n, m in pairs):
                raise ValueError(
                    f"{self.caller}: {'mean' if name == 'y' else name} of shape {given[name].shape} "
                    f"does not broadcast to {shape} with axis={self.axis}"
                )
        return Aligned(found, shape, axes)

    def output_shape(self, aligned: Aligned) -> Any:
        """Raises ``ValueError`` for slices that have no result."""
        found, shape, axes = aligned
        if self.spec.scans:
            return (known_size(shape),) if self.flattens(len(shape)) else shape
        self.check_slices(shape, axes, "where" in found)
        if self.matrix is None:
            return reduced_shape(shape, axes, self.keepdims)
        kept = reduced_shape(shape, axes, False)
        return known_size(kept[: self.matrix]), known_size(kept[self.matrix :])

    @property
    def advice_for_empty(self) -> str | None:
        """What to tell a user whose slices have no elements, unless those have a result."""
        numpy, empty = self.convention is Convention.NUMPY, self.spec.empty
        if empty is Empty.NEEDS_INITIAL and numpy and self.initial is None:
            return "pass initial="
        if empty is Empty.NEEDS_FILL and self.fill is None:
            return "pass fill=" if numpy else "check for empty input first"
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

    @property
    def refuses_negative_weights(self) -> bool:
        """A variance's weights are frequencies. A mean takes any."""
        return self.weighted and self.spec.frequencies

    def may_fail(self, has_where: bool) -> bool:
        """Whether only the values can show that a slice has no result."""
        return self.spec.takes is Takes.FILL and self.fill is None and (self.skipna or has_where)

    # Dtypes

    def input_types(self, found: Mapping[str, Any]) -> list[DType]:
        names = (*self.spec.inputs, *["weights"] * self.weighted)
        dtypes = [element_dtype(self.caller, found[name].dtype) for name in names]
        if self.dtype is None or not is_integer(self.dtype):
            return dtypes
        if self.dtype == BOOL and self.spec.takes is Takes.INITIAL and not self.skipna:
            return [dtype if is_time(dtype) else BOOL for dtype in dtypes]  # as NumPy casts them
        is_empty = 0 in (found["x"].shape or ())  # so no fraction can be lost: ``[]`` is float64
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

    def output_type(self, dtypes: Sequence[DType]) -> DType:
        common, wanted = self.common_type(dtypes), self.dtype
        spec = self.spec.typed(dtypes)
        rule = spec.nd4j_type if self.convention is Convention.ND4J else None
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
        hint = "" if self.spec.scans else f" with keepdims={self.keepdims}"
        arrays.check_output(self.caller, self.convention.output_name, out, shape, hint)
        self.check_out_type(element_dtype(self.caller, out.dtype), declared, length)

    def check_out_type(self, given: DType, declared: DType, length: int = 0) -> None:
        """A function casts its result as NumPy would, but never from a float to an integer, nor
        an index, within slices of ``length``, to a dtype too narrow for it."""
        numpy = self.convention is Convention.NUMPY
        if self.spec.reducer.indexed:
            fits = numpy and given.kind in "iu"
            low, high = limits(given)
            if fits and (length - 1 > high or (self.fill and not low <= self.fill.value <= high)):
                raise TypeError(
                    f"{self.caller}: out has dtype {given}, which cannot hold every index; use int64"
                )
        elif is_time(declared) or is_time(given):
            fits = False
        elif is_complex(given):
            fits = numpy or (is_complex(declared) and not self.spec.exact_z)
        elif not is_integer(declared):
            fits = is_float(declared) and is_float(given) and (numpy or not self.spec.exact_z)
        else:
            fits = numpy and given != BOOL
        if not fits and given != declared:
            name = self.convention.output_name
            raise TypeError(f"{self.caller}: {name} has dtype {given}, expected {declared}")

    def working_type(self, declared: DType, out: Any) -> DType:
        """What the result will be rounded to, as far as the arithmetic should care."""
        if out is None or self.dtype is not None or out.dtype.kind not in "fcV":
            return declared
        return element_dtype(self.caller, out.dtype)

    def seen_types(self, dtypes: Sequence[DType], result: DType) -> list[DType]:
        """The dtypes in which the kernel reads the inputs."""
        if is_time(dtypes[0]) or (not self.spec.widens and self.initial is None):
            return list(dtypes)
        common = promote(*dtypes)
        if is_float(common) and all(map(is_integer, dtypes)):
            return [sum_type(dtype) for dtype in dtypes]  # int64 against uint64
        if self.initial is not None and self.dtype is not None:  # which ``initial`` may need
            if isinstance(self.initial.value, complex) and self.spec.takes is Takes.INITIAL:
                common = promote(common, result)
            elif self.spec.takes is Takes.BOUND and not is_complex(common):
                both = promote(common, real_type(result))
                common = common if is_integer(result) and not is_integer(both) else both
        if real_type(result) == FLOAT64 and not (self.weighted or is_integer(common)):
            common = COMPLEX128 if is_complex(common) else FLOAT64
        return [common] * len(dtypes)

    # The kernel

    @property
    def exhausted(self) -> float:
        """A variance that has no degrees of freedom left."""
        return math.nan if self.convention is Convention.NUMPY else 0

    def bound(self, dtype: DType, empty: bool = False) -> Any:
        """What an extreme of elements of ``dtype`` starts from, as a NumPy scalar."""
        order = self.spec.formula
        if is_time(dtype):
            low, high = limits(INT64)  # the lowest is NaT
            end = low if self.skipna else low + 1 if order.largest else high
            if self.initial is None:
                return np.int64(end)
            return arrays.ticks(self.caller, "initial", self.initial.value, dtype)
        dtype = FLOAT64 if is_complex(dtype) else dtype  # of its magnitude
        key = magnitude_type(dtype) if order.absolute else dtype
        low, high = limits(dtype if empty else key)  # a class's result is signed
        if self.initial is not None:
            value = self.initial.value
        elif self.skipna and is_float(key):
            value = math.nan
        else:
            value = high if not order.largest else 0 if order.absolute else low
        return arrays.cast(self.caller, "initial", value, key)

    def _initial(self, data: DType, result: DType) -> list[Any]:
        """What a sum or a product starts from, as the reducer's parameters."""
        value = self.spec.identity if self.initial is None else self.initial.value
        if is_time(data):
            return [arrays.ticks(self.caller, "initial", value, data)]
        if is_complex(data) and is_complex(self.spec.result_type(data)):
            parts = (value.real, value.imag) if isinstance(value, complex) else (value, 0)
            return [arrays.cast(self.caller, "initial", part, FLOAT64) for part in parts]
        exact = self.spec.variants.integers and is_integer(data) and is_integer(result)
        value = value != 0 if result == BOOL else value
        return [arrays.cast(self.caller, "initial", value, sum_type(result) if exact else FLOAT64)]

    @property
    def masks_exhausted(self) -> bool:
        """Whether masked input gives a result that is masked where no degrees of freedom remain."""
        return self.spec.takes is Takes.DDOF and self.convention is Convention.NUMPY

    def bind(self, seen: Sequence[DType], result: DType, masked: bool, empty: bool) -> Bound:
        """The reducer for these dtypes, with the options as its parameters."""
        spec, caller, params = self.spec.typed(seen), self.caller, list[Any]()
        reducer, formula = spec.reducer_for(seen[0], result, self.weighted), spec.formula
        assert reducer is not None
        match spec.takes:
            case Takes.INITIAL:
                params = self._initial(seen[0], result)
            case Takes.BOUND:
                params = [self.bound(seen[0], empty)]
            case Takes.DDOF:
                params = [np.float64(self.ddof), np.float64(self.exhausted)]
            case Takes.PAIR_DDOF:
                params = [np.float64(self.ddof)]
            case Takes.SWITCHES:
                params = list(map(np.bool_, self.switches))
            case Takes.FILL:
                fill = -1 if self.fill is None else self.fill.value
                if not isinstance(fill, int):
                    raise TypeError(
                        f"{caller}: fill must be an integer, as indices are, not {fill!r}"
                    )
                params = [arrays.cast(caller, "fill", fill, INT64)]
            case Takes.CONDITION | Takes.TOLERANCE:
                assert self.comparison is not None
                formula, comparand, eps = self.comparison
                if spec.takes is Takes.CONDITION:
                    params = [arrays.comparand(caller, comparand.value, seen[0])]
                params.append(np.float64(eps))
        flags = {"weighted": self.weighted, "masked": masked, "skipna": self.skipna}
        return bind(reducer, seen, params, formula=formula, guarded=spec.guarded, **flags)


def describe(
    spec: Spec, caller: str, convention: Convention, axis: Any, keepdims: Any, dtype: Any,
    skipna: Any, weighted: bool, ddof: Any, initial: Any, fill: Any,
    comparison: Comparison | None = None, exclusive: Any = False, reverse: Any = False,
    order: Any = None, switches: Sequence[Any] = (),
) -> Call:  # fmt: skip
    """Freeze the options, so that two calls are equal only if they mean the same."""
    if axis is NO_VALUE:
        axis = None
    elif not (axis is None or type(axis) is int or is_plain_tuple(axis)):
        given = axis if isinstance(axis, tuple | list | range) else (axis,)
        axis = tuple(axis_number(caller, one) for one in given)
    return Call(
        spec,
        caller,
        convention,
        axis,
        keepdims is not NO_VALUE and bool(keepdims),
        None if dtype is None or dtype is NO_VALUE else element_dtype(caller, dtype),
        bool(skipna),
        weighted,
        ddof
        if type(ddof) is int
        else 0
        if ddof is NO_VALUE
        else arrays.number(caller, "ddof", ddof),
        None if initial is None or initial is NO_VALUE else Number.of(caller, "initial", initial),
        None if fill is None else Number.of(caller, "fill", fill),
        comparison,
        bool(exclusive),
        bool(reverse),
        None,
        order,
        tuple(map(bool, switches)) if switches else (),
    )


def is_plain_tuple(axis: Any) -> bool:
    """As a key, ``(True,)`` would pass for ``(1,)``."""
    if type(axis) is not tuple:
        return False
    for one in axis:  # noqa: SIM110 - all() takes three times as long
        if type(one) is not int:
            return False
    return True


def bind_all(
    calls: Sequence[Call], results: Sequence[DType], found: Mapping[str, Any], masked: bool
) -> list[Bound]:
    """Reducers that share their inputs, which are read as wide as any of them needs."""
    dtypes = calls[0].input_types(found)[: len(calls[0].spec.inputs)]
    pairs = list(zip(calls, results, strict=True))
    seen = max((call.seen_types(dtypes, r) for call, r in pairs), key=lambda d: d[0].itemsize)
    return [call.bind(seen, result, masked, 0 in found["x"].shape) for call, result in pairs]


def leading(calls: Sequence[Call]) -> Call:
    """Of calls that share their operands, one that uses them all."""
    return max(calls, key=lambda call: call.weighted)
