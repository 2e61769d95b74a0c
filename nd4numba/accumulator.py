"""Reductions of data that arrives in batches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import arrays
from .call import leading
from .dtypes import element_dtype, is_time
from .functions.members import Members
from .functions.registry import Axis
from .kernels.loops.microkernels import kernel
from .parameters import described
from .progress import Kernels, Progress
from .shape import Shape, reduced_shape

FORMAT = 1  # of a pickle. A change to any reducer's fields needs a new one, and a migration.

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
        members = Members.of(_NAME, op, axis, options)
        for call in members.flat:
            if call.order is not None:
                raise ValueError(
                    f"{call.caller}: an order statistic needs all of its data at once; add up "
                    "histograms on fixed bins to estimate it"
                )
        self._op = members.ops if members.is_list else members.ops[0]
        self._axis = members.flat[0].axis
        self._options = {key: _kept(key, value) for key, value in options.items()}
        self._shape: Shape | None = None  # of a batch
        self._progress: Progress | None = None

    def __repr__(self) -> str:
        seen = self._progress.length if self._progress else 0
        return f"<Accumulator of {self._op!r} over axis={self._axis}, {seen} elements a slice>"

    def _members(self, is_weighted: bool) -> Members:
        options = {**self._options, **({"weights": True} if is_weighted else {})}
        return Members.of(_NAME, self._op, self._axis, options)

    def _likeness(self) -> list[Any]:
        return [call._replace(spec=call.spec.likeness) for call in self._members(False).flat]

    def update(self, batch: Any, *, weights: Any = None, where: Any = True) -> Accumulator:
        """Take in a batch, or a pair of them for a reduction of two arrays. After an error nothing
        has changed. ``weights`` and ``where`` stand in for any that the constructor was given."""
        given = {"weights": weights, "where": None if where is True else where}
        options = self._options | {key: value for key, value in given.items() if value is not None}
        members = self._members(options.get("weights") is not None)
        found = members.take_in(batch, options)
        if not all(isinstance(array, np.ndarray) for array in found.values()):
            raise TypeError(f"{_NAME}: a batch must be in memory; compute it first")
        calls = members.flat
        found, shape, axes = leading(calls).align(found)
        if not axes:
            raise ValueError(f"{_NAME}: a batch of shape {shape} has no axis to join batches along")
        for call in calls:
            call.check_slices([1] * len(shape), axes, "where" in found)
        shape = (*shape[: axes[0]], _JOINED, *shape[axes[0] + 1 :])
        self._check_fits(shape, found)
        self._add(shape, Progress.of(calls, self._kernels(members, found), found, axes))
        return self

    def _kernels(self, members: Members, found: Mapping[str, Any]) -> Kernels:
        """The first batch sets the dtypes, and later ones may be of any that those can hold."""
        read = {name: element_dtype(_NAME, array.dtype) for name, array in found.items()}
        if self._progress and self._progress.length:
            before = self._progress.kernels.read
            for name, dtype in read.items():
                if not is_time(dtype) and np.can_cast(dtype, before.get(name, dtype)):
                    read[name] = before.get(name, dtype)
        return Kernels.of(members.flat, {**read, "where": np.dtype(bool)}, False)

    def _check_fits(self, shape: Shape, names: Mapping[str, Any]) -> None:
        if self._shape is not None and shape != self._shape:
            raise ValueError(
                f"{_NAME}: the shape {_described(shape)} does not fit the earlier batches, of "
                f"shape {_described(self._shape)}"
            )
        if self._progress and ("weights" in names) != ("weights" in self._progress.kernels.read):
            raise ValueError(f"{_NAME}: either every batch has weights, or none has")

    def _add(self, shape: Shape, new: Progress) -> None:
        if old := self._progress:
            if old.length and new.length:
                old.kernels.require_like(new.kernels, _NAME, "batches")
            new = old.joined(new.reindexed(lambda index: index + old.length), _NAME)
        self._shape, self._progress = shape, new

    def merge(self, other: Accumulator) -> Accumulator:
        """Take in the batches of another accumulator, after our own. It is left as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"{_NAME}: can merge another Accumulator, not {type(other).__name__}")
        if self._likeness() != other._likeness():
            raise ValueError(f"{_NAME}: cannot merge one that has other ops, axes or options")
        if other._progress and other._shape is not None:
            self._check_fits(other._shape, other._progress.kernels.read)
            self._add(other._shape, other._progress)
        return self

    def result(self) -> Any:
        """The reduction of the batches so far; for a list of ops, a dict in their order."""
        if self._progress is None or self._shape is None:
            raise ValueError(f"{_NAME}: there is no result before the first batch")
        members, results = self._members("weights" in self._progress.kernels.read), []
        for number, call in enumerate(members.flat):
            axes = call.axes(len(self._shape))
            result = self._progress.result(call, number, axes)
            results.append([result.reshape(reduced_shape(result.shape, axes, call.keepdims))])
        return members.packed(results)

    def __getstate__(self) -> dict[str, Any]:
        """Only plain values and arrays, so that it does not depend on our classes or on the CPU."""
        state: dict[str, Any] = {"format": FORMAT}
        state |= {"op": self._op, "axis": self._axis, "options": self._options}
        if progress := self._progress:
            state |= {
                "shape": self._shape,
                "dtypes": {name: dtype.name for name, dtype in progress.kernels.read.items()},
                "partials": progress.partials,
                "emptied": np.asarray(progress.emptied),
                "masked": progress.masked,
                "length": progress.length,
            }
        return state

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state.get("format") != FORMAT:
            raise ValueError(
                f"{_NAME}: this pickle has format {state.get('format')}, and only {FORMAT} is "
                "known; upgrade nd4numba"
            )
        self._op, self._axis, self._options = state["op"], state["axis"], state["options"]
        self._shape, self._progress = state.get("shape"), None
        if self._shape is None:
            return
        read = {name: np.dtype(dtype) for name, dtype in state["dtypes"].items()}
        kernels = Kernels.of(self._members("weights" in read).flat, read, False)
        partials = [
            {
                name: own[name].astype(dtype)
                for name, dtype in kernel(op.specialization).fields.items()
            }
            for op, own in zip(kernels.ops, state["partials"], strict=True)
        ]
        self._progress = Progress(
            kernels, partials, state["emptied"], state["masked"], state["length"]
        )


def _kept(key: str, value: Any) -> Any:
    """An array among the options is copied, since batches come later."""
    if key in _PER_BATCH and value is not None and value is not True:
        return arrays.operand(f"{_NAME}: {key}", value).copy()
    return value


def _described(shape: Shape) -> str:
    return f"({', '.join('n' if extent == _JOINED else str(extent) for extent in shape)})"
