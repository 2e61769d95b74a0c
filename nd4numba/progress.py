"""Partial results as values: how far some calls have got through the chunks or batches of an array.

Dask's tasks and an ``Accumulator`` both hold a :class:`Progress`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import arrays, checks, memory
from .arrays import Array
from .call import Call, bind_all
from .dtypes import DType, element_dtype, is_time, promote
from .kernels.plans import partials
from .kernels.plans.engine import Bound, Inputs
from .kernels.plans.groups import Grouping
from .kernels.plans.partials import Partial
from .kernels.runtime import threads
from .shape import Shape, broadcast_shapes, slice_length


def inputs_of(call: Call, found: Mapping[str, Any]) -> Inputs:
    shape = broadcast_shapes(call.caller, [block.shape for block in found.values()])
    return memory.inputs_of(call, found, shape)


def read_as(caller: str, declared: DType, block: Any) -> DType:
    """The declared dtype, unless the chunk's values need another: packed netCDF data declares
    int16, and arrives as floats."""
    real, declared = element_dtype(caller, block.dtype), element_dtype(caller, declared)
    if is_time(real) or is_time(declared):
        return real
    return declared if not block.size else promote(declared, real)


class Kernels(NamedTuple):
    """What some calls make of the dtypes that chunks really have."""

    read: dict[str, DType]
    results: list[DType]
    ops: list[Bound]

    @classmethod
    def of(cls, calls: Sequence[Call], read: dict[str, DType], empty: bool) -> Kernels:
        found = {name: np.empty(int(not empty), dtype) for name, dtype in read.items()}
        results = [call.output_type(call.input_types(found)) for call in calls]
        return cls(read, results, bind_all(calls, results, found, False))

    @classmethod
    def declared(cls, calls: Sequence[Call], found: Mapping[str, Any]) -> Kernels:
        read = {name: element_dtype(calls[0].caller, array.dtype) for name, array in found.items()}
        return cls.of(calls, read, 0 in found["x"].shape)

    def for_chunk(self, calls: Sequence[Call], found: Mapping[str, Any]) -> Kernels:
        read = {name: read_as(calls[0].caller, self.read[name], found[name]) for name in found}
        return self if read == self.read else self.of(calls, read, False)

    def require_like(self, other: Kernels, caller: str, parts: str = "chunks") -> None:
        for name, dtype in self.read.items():
            if dtype != other.read[name]:
                raise TypeError(
                    f"{caller}: some {parts} of {name} have dtype {dtype} and others "
                    f"{other.read[name]}; give them one with astype"
                )


@dataclasses.dataclass(frozen=True)
class Progress:
    """Its arrays have the reduced axes too, with length 1, or with an entry for each group."""

    kernels: Kernels
    partials: list[Partial]  # one for each call
    emptied: Any  # where masks have hidden everything so far
    masked: bool
    length: int  # of a slice, so far

    @classmethod
    def of(
        cls, calls: Sequence[Call], kernels: Kernels, found: Mapping[str, Any], axes: Shape,
        grouping: Grouping | None = None,
    ) -> Progress:  # fmt: skip
        """For one chunk. Its indices count from the chunk's own start."""
        inputs = inputs_of(calls[0], found)
        for call in calls:
            if call.refuses_negative_weights:
                checks.check_weights(call, found["weights"], lambda: inputs)
        # Only the chunk shows whether there is a mask. It does not change the accumulator's form.
        ops = [op.specialized(masked=inputs.masked) for op in kernels.ops]
        emptied = np.array(False)
        if inputs.masks and grouping:
            emptied = checks.emptied_groups(inputs, axes, grouping)
        elif inputs.masks:
            emptied = np.expand_dims(checks.emptied_slices(inputs, axes)(inputs.masks), axes)
        own = (grouping.partials if grouping else partials.reduce)(ops, inputs, axes)
        masked, length = arrays.is_masked(found.values()), slice_length(inputs.shape, axes)
        return cls(kernels, own, emptied, masked, length)

    def reindexed(self, change: Callable[[Array], Array]) -> Progress:
        """An index is a float64, and is infinite where there is none."""
        changed = [
            {**own, "index": change(own["index"])} if op.specialization.arithmetic.indexed else own
            for op, own in zip(self.kernels.ops, self.partials, strict=True)
        ]
        return dataclasses.replace(self, partials=changed)

    def joined(self, other: Progress, caller: str) -> Progress:
        if not (self.length and other.length):
            return self if self.length else other
        self.kernels.require_like(other.kernels, caller)
        combined = list(map(partials.combine, self.kernels.ops, self.partials, other.partials))
        emptied, masked = self.emptied & other.emptied, self.masked or other.masked
        return Progress(self.kernels, combined, emptied, masked, self.length + other.length)

    def raw_result(self, call: Call, member: int) -> tuple[Array, Array]:
        """In its dtype, before any check or mask; and where masks have emptied a slice."""
        op = self.kernels.ops[member]
        op = checks.marking_exhausted(call, op) if self.masked else op
        result, dtype = partials.finalize(op, self.partials[member]), self.kernels.results[member]
        with np.errstate(all="ignore"):
            return result.astype(dtype), np.broadcast_to(self.emptied, result.shape).copy()

    def result(self, call: Call, member: int, axes: Shape) -> Any:
        """For one of the calls, with the reduced axes kept."""
        has_where = "where" in self.kernels.read
        if not self.length:  # which unknown chunk sizes may have hidden until now
            shape = partials.shape_of(self.partials[member])
            shape = tuple(0 if axis in axes else n for axis, n in enumerate(shape))
            call.check_slices(shape, axes, has_where)
        result, emptied = self.raw_result(call, member)
        if call.may_fail(has_where):
            threads.alone(checks.check_indices, call, result, emptied)
        mask = checks.result_mask(call, result, emptied) if self.masked else None
        return arrays.deliver(result, None, mask)
