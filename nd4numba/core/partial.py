"""Partial results as values: how far some calls have got through the chunks or batches of an array.

Dask's tasks and an ``Accumulator`` both hold a :class:`PartialResult`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array, data_of
from nd4numba.dtypes import DType, element_dtype, is_time, promote
from nd4numba.kernels.plans import partials
from nd4numba.kernels.plans.engine import Bound, Trip, launching
from nd4numba.kernels.plans.partials import Partial
from nd4numba.kernels.runtime.memo import recall, remember
from nd4numba.shape import slice_length

from . import finish, sharing
from .call import Call, Operands, bind_all, leading
from .route import layouts
from .sharing import Envelope

_NOWHERE = np.array(False)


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
    def of(cls, calls: Sequence[Call], read: dict[str, DType], is_empty: bool) -> Kernels:
        operands = {name: np.empty(0 if is_empty else 1, dtype) for name, dtype in read.items()}
        results = [dtype for call in calls for dtype in call.output_types(operands)]
        return cls(read, results, bind_all(calls, results, operands, False))

    @classmethod
    def declared(cls, calls: Sequence[Call], operands: Mapping[str, Any]) -> Kernels:
        read = {name: element_dtype(calls[0].caller, x.dtype) for name, x in operands.items()}
        return cls.of(calls, read, 0 in operands["x"].shape)

    def for_chunk(self, calls: Sequence[Call], operands: Mapping[str, Any]) -> Kernels:
        read = {name: read_as(calls[0].caller, self.read[name], x) for name, x in operands.items()}
        return self if read == self.read else self.of(calls, read, False)

    def require_like(self, other: Kernels, caller: str) -> None:
        for name, dtype in self.read.items() if other is not self else ():
            if dtype != other.read[name]:
                raise TypeError(
                    f"{caller}: some chunks of {name} have dtype {dtype} and others "
                    f"{other.read[name]}; give them one with astype"
                )


@dataclasses.dataclass(slots=True)
class PartialResult:
    """Its arrays have the full shape of a result. It is never changed once it has been shared."""

    kernels: Kernels
    partials: list[Partial]  # one for each call
    emptied: Array  # where masks have hidden everything so far
    masked: bool
    length: int  # of a slice, so far

    def move_indices(self, change: Callable[[Array], Array]) -> None:
        """In place. An index is a float64, and is infinite where there is none."""
        for op, partial in zip(self.kernels.ops, self.partials, strict=True):
            fields = partial.arrays() if op.specialization.arithmetic.indexed else {}
            for indices in (field for name, field in fields.items() if name.endswith("index")):
                indices[...] = change(indices)

    def mapped(self, change: Callable[[Array], Array]) -> PartialResult:
        """A copy, with one change of shape made to each array."""
        fields = (partial.arrays().items() for partial in self.partials)
        changed = [Partial.of({name: change(array) for name, array in one}) for one in fields]
        emptied = change(self.emptied) if self.emptied.ndim else self.emptied
        return PartialResult(self.kernels, changed, emptied, self.masked, self.length)

    def joined(self, other: PartialResult, caller: str) -> PartialResult:
        if not (self.length and other.length):
            return self if self.length else other
        self.kernels.require_like(other.kernels, caller)
        combined = list(map(partials.combine, self.kernels.ops, self.partials, other.partials))
        masked, length = self.masked or other.masked, self.length + other.length
        emptied = np.asarray(self.emptied & other.emptied) if masked else _NOWHERE
        return PartialResult(self.kernels, combined, emptied, masked, length)

    def result(
        self, call: Call, number: int, by: Any = None, expand: Callable[[Array], Array] = np.asarray
    ) -> Any:
        """For the call with that ``number``. Groups ``expand`` each array to their range."""
        op = self.kernels.ops[number]
        partial = self.partials[number]
        dtype = self.kernels.results[number]
        rank, has_where = len(partial.shape), "where" in self.kernels.read
        if not self.length and by is None:  # which unknown chunk sizes may have hidden until now
            axes = call.axes(rank)
            shape = tuple([0 if axis in axes else n for axis, n in enumerate(partial.shape)])
            call.check_slices(shape, axes, has_where)
        full = partials.finalize(call.for_masked_input(op) if self.masked else op, partial)
        with np.errstate(all="ignore"):
            full = expand(full.astype(dtype))
        result = full.reshape(call.laid_out(full.shape))
        emptied = expand(np.broadcast_to(self.emptied, partial.shape)) if self.masked else None
        if call.options.needs_an_element(dtype):
            finish.check_elements(call, expand(partial.arrays()["found"] != 0), emptied, by)
        (mask,) = finish.masks(call, [result], [dtype], rank, emptied, has_where, by)
        return arrays.deliver(result, None, mask)


class Accumulating:
    """Calls that stop before ``finalize``, planned for one layout."""

    def __init__(
        self, calls: Sequence[Call], kernels: Kernels, operands: Operands, envelope: Envelope | None
    ) -> None:
        self.lead, over = leading(calls), calls[0].over
        aligned, self.shape, self.axes = self.lead.align(operands)
        inputs = self.lead.inputs(aligned, self.shape)
        self.is_masked = arrays.is_masked(operands.values())
        self.weighers = [call for call in calls if call.weighted and call.spec.frequencies][:1]
        self.find_emptied = over.emptied(inputs, self.axes, None) if inputs.masks else None
        self.length = slice_length(self.shape, self.axes)
        self.row_length = self.length // self.shape[0] if envelope else 0
        # Only the chunk shows whether there is a mask. It does not change the accumulator's form.
        ops = [op.specialized(masked=inputs.masked) for op in kernels.ops]
        blanks = partials.blanks(ops, over.full_shape(self.shape, self.axes))
        self.forms = [(blank.fields, blank.capacity, blank.memory.size) for blank in blanks]
        self.full_shape = blanks[0].shape
        trip = partials.into(Trip(inputs, self.axes, (), ops), blanks)
        self.step = (
            over.reducers(envelope.stretch(trip) if envelope else trip)
            if blanks[0].capacity
            else None
        )
        self.finds_fields = hasattr(self.step, "job")  # which saves making a view of each
        if job := getattr(self.step, "job", None):
            wholes = [*inputs.arrays(), *(blank.memory for blank in blanks for _ in blank.fields)]
            self.step = launching(job.within(wholes, trip.arrays()), ops)

    @classmethod
    def of(
        cls,
        calls: tuple[Call, ...],
        kernels: Kernels,
        operands: Operands,
        can_stretch: bool = False,
    ) -> Accumulating:
        """``can_stretch`` says that the first axis is reduced, and that its length may vary."""
        envelope = sharing.any_length(operands) if can_stretch else None
        key = (cls, calls, *kernels.read.values(), envelope, *layouts(operands, envelope))
        return recall(key) or remember(key, cls(calls, kernels, operands, envelope))

    def run(self, kernels: Kernels, operands: Operands, by: Any = None) -> PartialResult:
        """Its indices count from the start of these operands."""
        for call in self.weighers:
            finish.check_weights(call, operands)
        given, emptied = list(operands.values()), _NOWHERE
        length = len(given[0]) * self.row_length or self.length
        if self.is_masked:
            given = [*map(data_of, given), *arrays.masks_of(given)]
            emptied = self.find_emptied(given, by) if self.find_emptied else emptied
        made = []
        for fields, capacity, size in self.forms:
            made.append(
                partial := Partial(fields, self.full_shape, capacity, np.zeros(size, np.uint8))
            )
            given += (
                [partial.memory] * len(fields) if self.finds_fields else partial.arrays().values()
            )
        if self.step:
            self.step(tuple(given), by)
        return PartialResult(kernels, made, emptied, self.is_masked, length)
