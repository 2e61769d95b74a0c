"""Reductions of data that arrives in batches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import arrays
from .core.call import Operands
from .core.over.axes import Axes
from .core.partial import Accumulating, Kernels, PartialResult
from .core.widening import widened
from .dtypes import BOOL, DType, element_dtype, is_time, promote
from .functions.named import Ops, by_name, entries_of, is_reduction
from .functions.registry import Axis
from .kernels.loops.microkernels import kernel
from .kernels.plans.partials import Partial
from .parameters import described
from .shape import Shape

FORMAT = 2  # of a pickle. A change to any reducer's fields needs a new one, and a migration.

_NAME = "Accumulator"
_JOINED = -1  # in a batch's shape, for the axis that batches are joined along
_PER_BATCH = ("weights", "where")


@described(
    axis="The axis to reduce, or a tuple of them. Batches are joined along the first.",
)
class Accumulator:
    """Reductions of all the batches so far, as if they were joined along the first of ``axis``.

    Its size does not grow with the number of batches, and it can be pickled.

    >>> acc = Accumulator(["count", "mean"], axis=0)
    >>> acc.update([[1.0, 10.0], [2.0, 20.0]]).update([[6.0, 60.0]]).result()
    {'count': array([3, 3]), 'mean': array([ 3., 30.])}
    """

    def __init__(self, op: Any, axis: Axis = 0, **options: Any) -> None:
        for name, one in by_name(_NAME, op if isinstance(op, list | tuple) else [op]).items():
            if (
                isinstance(one, str)
                and is_reduction(one)
                and entries_of(one)[0][1].is_order_statistic
            ):
                raise ValueError(
                    f"{_NAME} ({name}): an order statistic needs all of its data at once; use the "
                    "plain function, on a memory map if need be"
                )
        ops = Ops.of(_NAME, op, options, Axes, axis, options.get("keepdims"))
        named = list(ops.named.values())
        kept = {key: _kept(key, value) for key, value in options.items()}
        self._begin(named if ops.is_list else named[0], ops.calls[0].over.axis, kept)

    def _begin(self, op: Any, axis: Axis, options: dict[str, Any]) -> None:
        self._op, self._axis, self._options = op, axis, options
        self._parsed: dict[bool, Ops] = {}  # by whether there are weights
        self._shape: Shape | None = None  # of a batch
        self._so_far: PartialResult | None = None

    def __repr__(self) -> str:
        seen = self._so_far.length if self._so_far else 0
        return f"<Accumulator of {self._op!r} over axis={self._axis}, {seen} elements a slice>"

    def _ops(self, is_weighted: bool) -> Ops:
        if is_weighted not in self._parsed:
            options = self._options | ({"weights": True} if is_weighted else {})
            over = Axes, self._axis, options.get("keepdims")
            self._parsed[is_weighted] = Ops.of(_NAME, self._op, options, *over)
        return self._parsed[is_weighted]

    def _likeness(self) -> list[Any]:
        return [call._replace(spec=call.spec.likeness) for call in self._ops(False).calls]

    def update(self, batch: Any, *, weights: Any = None, where: Any = True) -> Accumulator:
        """Take in a batch, or a pair of them for a reduction of two arrays. After an error nothing
        has changed. ``weights`` and ``where`` stand in for any that the constructor was given."""
        options = self._options
        if weights is not None or where is not True:
            given = {"weights": weights, "where": None if where is True else where}
            options = options | {key: value for key, value in given.items() if value is not None}
        ops = self._ops(options.get("weights") is not None)
        operands = ops.take_in(batch, options)
        kernels = self._kernels(ops, operands)
        is_first_joined = self._axis is None or self._axis == 0
        prepared = Accumulating.of(ops.calls, kernels, operands, is_first_joined)
        shape, axes = prepared.shape, prepared.axes
        if not axes:
            raise ValueError(f"{_NAME}: a batch of shape {shape} has no axis to join batches along")
        for call in ops.calls if "where" in operands else ():
            call.check_slices((1,), (0,), has_where=True)
        shape = (*shape[: axes[0]], _JOINED, *shape[axes[0] + 1 :])
        self._check_fits(shape, operands)
        self._add(shape, prepared.run(kernels, operands))
        return self

    def _kernels(self, ops: Ops, operands: Operands) -> Kernels:
        """For the dtypes that hold this batch and those before it. Dates are given their unit."""
        read = {"where": BOOL}
        for name, array in operands.items():
            if not isinstance(array, np.ndarray):
                raise TypeError(f"{_NAME}: a batch must be in memory; compute it first")
            read[name] = array.dtype
        so_far = self._so_far if self._so_far and self._so_far.length else None
        if so_far and read == so_far.kernels.read:
            return so_far.kernels
        read = {name: element_dtype(_NAME, dtype) for name, dtype in read.items()}
        if so_far and operands["x"].size:
            read = _common(so_far.kernels.read, read)
        if is_time(read["x"]):
            operands["x"] = operands["x"].astype(read["x"], copy=False)
        return Kernels.of(ops.calls, read, False)

    def _check_fits(self, shape: Shape, names: Mapping[str, Any]) -> None:
        if self._shape is not None and shape != self._shape:
            raise ValueError(
                f"{_NAME}: the shape {_described(shape)} does not fit the earlier batches, of "
                f"shape {_described(self._shape)}"
            )
        if self._so_far and ("weights" in names) != ("weights" in self._so_far.kernels.read):
            raise ValueError(f"{_NAME}: either every batch has weights, or none has")

    def _add(self, shape: Shape, new: PartialResult) -> None:
        """``new`` is ours to change, and its dtypes hold those so far."""
        if old := self._so_far:
            if old.length and new.length and old.kernels.read != new.kernels.read:
                old = widened(old, new.kernels, _NAME)
            new.move_indices(lambda index: index + old.length)
            new = old.joined(new, _NAME)
        self._shape, self._so_far = shape, new

    def merge(self, other: Accumulator) -> Accumulator:
        """Take in the batches of another accumulator, after our own. It is left as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"{_NAME}: can merge another Accumulator, not {type(other).__name__}")
        if self._likeness() != other._likeness():
            raise ValueError(f"{_NAME}: cannot merge one that has other ops, axes or options")
        if (theirs := other._so_far) and other._shape is not None:
            self._check_fits(other._shape, read := theirs.kernels.read)
            if self._so_far and self._so_far.length and theirs.length:
                read = _common(self._so_far.kernels.read, read)
            if read != theirs.kernels.read:
                kernels = Kernels.of(self._ops("weights" in read).calls, read, False)
                theirs = widened(theirs, kernels, _NAME)
            self._add(other._shape, theirs.mapped(np.asarray))
        return self

    def result(self) -> Any:
        """The reduction of the batches so far; for a list of ops, a dict in their order."""
        if self._so_far is None:
            raise ValueError(f"{_NAME}: there is no result before the first batch")
        ops = self._ops("weights" in self._so_far.kernels.read)
        results = map(self._so_far.result, ops.calls, range(len(ops.calls)))
        return ops.packed([result if result.ndim else result[()] for result in results])

    def __getstate__(self) -> dict[str, Any]:
        """Only plain values and arrays, so that it does not depend on our classes or on the CPU."""
        state: dict[str, Any] = {"format": FORMAT}
        state |= {"op": self._op, "axis": self._axis, "options": self._options}
        if so_far := self._so_far:
            state |= {
                "shape": self._shape,
                "dtypes": {name: dtype.name for name, dtype in so_far.kernels.read.items()},
                "partials": [partial.arrays() for partial in so_far.partials],
                "emptied": so_far.emptied,
                "masked": so_far.masked,
                "length": so_far.length,
            }
        return state

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state.get("format") not in (1, FORMAT):
            raise ValueError(
                f"{_NAME}: this pickle has format {state.get('format')}, and the latest that is "
                f"known is {FORMAT}; upgrade nd4numba"
            )
        self._begin(state["op"], state["axis"], state["options"])
        self._shape = state.get("shape")
        if self._shape is None:
            return
        read = {name: np.dtype(dtype) for name, dtype in state["dtypes"].items()}
        kernels = Kernels.of(self._ops("weights" in read).calls, read, False)
        if state["format"] == 1:
            state = {**state, "partials": list(map(_with_wraps, state["partials"]))}
        partials = [
            Partial.of({n: saved[n].astype(d) for n, d in kernel(op.specialization).fields.items()})
            for op, saved in zip(kernels.ops, state["partials"], strict=True)
        ]
        self._so_far = PartialResult(
            kernels, partials, state["emptied"], state["masked"], state["length"]
        )


def _with_wraps(saved: dict[str, Any]) -> dict[str, Any]:
    """In format 1, a sum of durations did not count how often it had wrapped."""
    return saved | {"wraps": np.zeros_like(saved["nats"])} if "nats" in saved else saved


def _common(earlier: Mapping[str, DType], later: Mapping[str, DType]) -> dict[str, DType]:
    """The dtypes that joining the batches would give."""
    common = {}
    for name, dtype in later.items():
        before = earlier.get(name, dtype)
        if (is_time(before) or is_time(dtype)) and before.kind != dtype.kind:
            raise TypeError(
                f"{_NAME}: some batches of {name} have dtype {before} and others {dtype}; "
                "give them one with astype"
            )
        common[name] = promote(before, dtype)
    return common


def _kept(key: str, value: Any) -> Any:
    """An array among the options is copied, since batches come later."""
    if key in _PER_BATCH and value is not None and value is not True:
        return arrays.operand(f"{_NAME}: {key}", value).copy()
    return value


def _described(shape: Shape) -> str:
    return f"({', '.join('n' if extent == _JOINED else str(extent) for extent in shape)})"
