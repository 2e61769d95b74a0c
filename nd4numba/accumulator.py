"""Reductions of data that arrives in batches."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import arrays
from .arrays import Array
from .core.call import Operands
from .core.labels import grouping_of, labels_of
from .core.over.axes import Axes
from .core.over.base import frozen_axis
from .core.over.groups import Groups
from .core.partial import Accumulating, Kernels, PartialResult
from .core.widening import widened
from .dtypes import BOOL, FLOAT64, DType, element_dtype, is_time, promote
from .foreign import frames
from .functions.grouped import lined_up
from .functions.histogram import density_of, histogram
from .functions.named import Ops, by_name, entries_of, is_reduction
from .functions.registry import Axis
from .kernels.loops.microkernels import kernel
from .kernels.plans import groups
from .kernels.plans.grouping import Grouping
from .kernels.plans.partials import Partial
from .parameters import described
from .shape import Shape

FORMAT = 2  # of a pickle. A change to any reducer's fields needs a new one, and a migration.

_NAME, _HISTOGRAM = "Accumulator", "histogram"
_JOINED = -1  # in a batch's shape, for the axis that batches are joined along
_PER_BATCH = ("weights", "where")


@described(
    op='A reduction, its name, one made by ``reducer`` or ``sum_of``, or ``"histogram"``. A list '
    "of "
    "reductions gives a dict.",
    axis="The axis to reduce, or a tuple of them. Batches are joined along the first.",
    options="Keywords for the ops that take them, such as ``skipna`` or ``bins``. With ``size``, "
    "each batch has labels, and there is a result for each of so many groups.",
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
        kept = {key: _kept(key, value) for key, value in options.items()}
        if op is histogram or (isinstance(op, str) and op == _HISTOGRAM):
            self._begin(_HISTOGRAM, frozen_axis(_NAME, axis), _with_edges(kept))
            return
        if kept.get("size") is not None:
            kept["size"] = arrays.whole_number(_NAME, "size", kept["size"], least=0)
        self._begin(op, axis, kept)
        named = list((ops := self._ops(False)).named.values())
        self._begin(named if ops.is_list else named[0], ops.calls[0].over.axis, kept)

    def _begin(self, op: Any, axis: Axis, options: dict[str, Any]) -> None:
        self._op, self._axis, self._options = op, axis, options
        self._parsed: dict[bool, Ops] = {}  # by whether there are weights, if there are no groups
        self._shape: Shape | None = None  # of a batch
        self._so_far: PartialResult | None = None
        size = options.get("size")
        self._has_labels = None if size is None else np.zeros(size, bool)  # for each group

    def __repr__(self) -> str:
        seen = self._so_far.length if self._so_far else 0
        return f"<Accumulator of {self._op!r} over axis={self._axis}, {seen} elements a slice>"

    def _ops(self, is_weighted: bool, labels_shape: Shape = ()) -> Ops:
        """A histogram is the sum of those of its batches."""
        if known := self._parsed.get(is_weighted):
            return known
        options = self._options | ({"weights": True} if is_weighted else {})
        if self._op == _HISTOGRAM:
            ops = Ops.of(_NAME, "sum", {}, Axes, 0, False)
        elif (size := options.pop("size", None)) is None:
            ops = Ops.of(_NAME, self._op, options, Axes, self._axis, options.get("keepdims"))
        else:
            over = (
                self._axis,
                options.pop("keepdims", False),
                labels_shape,
                size,
                options.pop("fill", None),
            )
            return Ops.of(_NAME, self._op, options, Groups, *over)
        return self._parsed.setdefault(is_weighted, ops)

    def _likeness(self) -> list[Any]:
        calls = [call._replace(spec=call.spec.likeness) for call in self._ops(False).calls]
        if self._op != _HISTOGRAM:
            return calls
        flags = (bool(self._options.get(name)) for name in ("density", "keepdims"))
        return [self._axis, self._options["bins"].tolist(), *flags]

    def update(
        self, batch: Any, *, weights: Any = None, where: Any = True, labels: Any = None
    ) -> Accumulator:
        """Take in a batch, or a pair of them for a reduction of two arrays. After an error nothing
        has changed. ``weights`` and ``where`` stand in for any that the constructor was given.
        ``labels`` are shaped like the reduced axes of the batch."""
        options = self._options
        if weights is not None or where is not True:
            given = {"weights": weights, "where": None if where is True else where}
            options = options | {key: value for key, value in given.items() if value is not None}
        by = None if labels is self._has_labels is None else self._grouping(batch, labels, options)
        if self._op == _HISTOGRAM:
            keywords: Any = options | {"density": False, "axis": self._axis}
            counts, _ = histogram(batch, **keywords)
            batch, options = counts[None], {}
        ops = self._ops(options.get("weights") is not None, by.shape if by else ())
        operands = ops.take_in(batch, options)
        if by:
            ops.calls[0].over.check(ops.calls[0], ops.calls[0].align(operands))
        kernels = self._kernels(ops, operands)
        is_first_joined = not by and ops.calls[0].over.axis in (None, 0)
        prepared = Accumulating.of(ops.calls, kernels, operands, is_first_joined)
        shape, axes = prepared.shape, prepared.axes
        if not axes:
            raise ValueError(f"{_NAME}: a batch of shape {shape} has no axis to join batches along")
        for call in ops.calls if "where" in operands else ():
            call.check_slices((1,), (0,), has_where=True)
        shape = (*shape[: axes[0]], _JOINED, *shape[axes[0] + 1 :])
        self._check_fits(shape, operands)
        self._add(shape, prepared.run(kernels, operands, by), by and groups.sizes(by) > 0)
        return self

    def _grouping(self, batch: Any, labels: Any, options: dict[str, Any]) -> Grouping:
        if self._has_labels is None:
            raise TypeError(
                f"{_NAME}: to take labels, it must be made with size=, the number of groups"
            )
        if labels is None:
            raise TypeError(f"{_NAME}: it was made with size=, so each batch needs labels=")
        own = {key: value for key, value in options.items() if key not in ("size", "fill")}
        labels = labels_of(
            _NAME, lined_up(_NAME, batch, frames.codes_of(labels), self._op, self._axis, own)
        )
        if not isinstance(labels, np.ndarray):
            raise TypeError(f"{_NAME}: labels must be in memory; compute them first")
        return grouping_of(_NAME, labels, len(self._has_labels))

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

    def _add(self, shape: Shape, new: PartialResult, has_labels: Any) -> None:
        """``new`` is ours to change, and its dtypes hold those so far."""
        if old := self._so_far:
            if has_labels is not None and old.masked != new.masked:
                old, new = (
                    _with_emptied(old, shape, self._has_labels),
                    _with_emptied(new, shape, has_labels),
                )
            if old.length and new.length and old.kernels.read != new.kernels.read:
                old = widened(old, new.kernels, _NAME)
            new.move_indices(lambda index: index + old.length)
            new = old.joined(new, _NAME)
        self._shape, self._so_far = shape, new
        if has_labels is not None:
            self._has_labels = self._has_labels | has_labels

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
            self._add(other._shape, theirs.mapped(np.asarray), other._has_labels)
        return self

    def result(self) -> Any:
        """The reduction of the batches so far; for a list of ops, a dict in their order."""
        if self._so_far is None:
            raise ValueError(f"{_NAME}: there is no result before the first batch")
        ops = self._ops("weights" in self._so_far.kernels.read)
        by = None if self._has_labels is None else _Seen(np.flatnonzero(self._has_labels))
        results = [self._so_far.result(call, n, by) for n, call in enumerate(ops.calls)]
        if self._op == _HISTOGRAM:
            edges = self._options["bins"].copy()
            return density_of(results[0], edges) if self._options.get("density") else results[
                0
            ], edges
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
                "has_labels": self._has_labels,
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
        self._has_labels = state.get("has_labels")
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


class _Seen(NamedTuple):
    """What ``Groups`` must know, to finish a result."""

    present: Array
    first: int = 0


def _with_emptied(partial: PartialResult, shape: Shape, has_labels: Any) -> PartialResult:
    """Where nothing is masked, only a group with no labels has no element to show."""
    absent = ~has_labels.reshape([-1 if extent == _JOINED else 1 for extent in shape])
    return partial if partial.masked else dataclasses.replace(partial, emptied=absent)


def _with_edges(options: dict[str, Any]) -> dict[str, Any]:
    """A histogram's, in which ``bins`` and any ``range`` have become the edges."""
    if unknown := options.keys() - {"bins", "range", "density", "keepdims", "skipna", *_PER_BATCH}:
        raise TypeError(f"{_NAME}: a histogram takes no {', '.join(sorted(unknown))}")
    bins, span = options.get("bins", 10), options.pop("range", None)
    if isinstance(bins, str) or (span is None and not np.ndim(bins)):
        raise ValueError(
            f"{_NAME}: a histogram's edges must be known before its first batch; pass them as "
            f"bins=, or pass range="
        )
    nothing = np.empty(0, np.asarray(bins).dtype if np.ndim(bins) else FLOAT64)
    return options | {"bins": histogram(nothing, bins, span)[1]}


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
