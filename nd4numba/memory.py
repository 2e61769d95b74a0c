"""The routes for arrays in memory. Each is checked and planned once, for one layout."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from . import arrays, checks
from .arrays import Array, data_of
from .call import Aligned, Call, bind_all, leading
from .dtypes import element_dtype
from .kernels.plans import engine, scans
from .kernels.plans.engine import Inputs
from .kernels.plans.job import Job
from .kernels.reducer import Mode
from .shape import Shape, reduced_shape, slice_length

_LARGE_RESULT = 1 << 28  # these are allocated where a failure is explained


def prepare(calls: Sequence[Call], found: Mapping[str, Any], outs: Any, longest: int) -> Prepared:
    """With ``longest``, the plan is elastic: it is made for that ``len(x)``, and serves less."""
    aligned = leading(calls).align(found)
    if calls[0].spec.scans:
        return Scan(calls, aligned, outs, longest)
    trivial = slice_length(aligned.shape, aligned.axes) == 1
    return (NoOp if trivial else Reduction)(calls, aligned, outs, longest)


def inputs_of(call: Call, found: Mapping[str, Any], shape: Shape) -> Inputs:
    weights, where = (data_of(found[n]) if n in found else None for n in ("weights", "where"))
    data = tuple(data_of(found[name]) for name in call.spec.inputs)
    return Inputs(shape, data, weights, where, arrays.masks_of(found.values()))


class Launch(NamedTuple):
    job: Job
    params: Array
    results: slice  # which of them it writes


class Prepared:
    """What the three routes share: results, ``out``, masks, and the checks on values."""

    is_trivial = False
    in_step = False  # whether ``out`` may be the very input

    def __init__(self, calls: Sequence[Call], aligned: Aligned, outs: Any, longest: int) -> None:
        found, shape, self.axes = aligned
        self.calls, self.lead = calls, leading(calls)
        self.shape = self.lead.output_shape(aligned)
        outs = outs or (None,) * len(calls)
        self.dtypes, working = [], []
        for call, out in zip(calls, outs, strict=True):
            call.output_shape(aligned)
            declared = call.output_type(call.input_types(found))
            if out is not None:
                call.check_out(out, self.shape, declared, slice_length(shape, self.axes))
            self.dtypes.append(declared)
            working.append(call.working_type(declared, out))
        inputs = inputs_of(self.lead, found, shape)
        self.working, self.ops = working, bind_all(calls, working, found, inputs.masked)
        self.masked = arrays.is_masked(found.values())
        if self.masked:
            self.ops = list(map(checks.marking_exhausted, calls, self.ops))
        self.fallible = [i for i, call in enumerate(calls) if call.may_fail("where" in found)]
        self.weighed = next((c for c in calls if c.refuses_negative_weights), None)
        self.order = self.memory_order(inputs)
        # An elastic result has so many rows for each of those of x, or a fixed shape.
        grows = longest and (self.lead.spec.scans or 0 not in self.axes)
        self.growth = self.shape[0] // shape[0] if grows else 0
        # With an ``out`` the plan is the same, and so are the bits. But it cannot run backwards,
        # nor in place.
        given = [out for out in outs if out is not None]
        fixed = given and (self.in_step or any(min(out.strides, default=0) < 0 for out in given))
        self.longest, self.elastic = longest, bool(longest) and not fixed

        self.is_c_ordered = False
        results = [self.destination(index, out, self.shape) for index, out in enumerate(outs)]
        self.is_c_ordered = all(r.flags.c_contiguous and r.nbytes < _LARGE_RESULT for r in results)
        self.launches = self._planned(inputs, results) if results[0].size else []
        # One job and one result, ``out`` or in C order, with no masks and no checks on values.
        self.is_plain = (
            len(calls) == len(self.launches) == 1
            and not (self.masked or self.fallible or self.weighed)
            and (self.is_c_ordered or outs[0] is not None)
        )
        if inputs.masks:
            self.find_mask = self.masking(inputs)

    def __str__(self) -> str:
        return "\n".join([type(self).__name__, *(str(launch.job) for launch in self.launches)])

    def plan(self, inputs: Inputs, results: Sequence[Array]) -> list[Launch]:
        raise NotImplementedError

    def _planned(self, inputs: Inputs, results: Sequence[Array]) -> list[Launch]:
        def stretched(array: Array, rows: int = 1) -> Array:
            """Only its layout is used; it is never read."""
            return as_strided(array, (rows * self.longest, *array.shape[1:]), array.strides)

        if self.elastic:
            inputs = inputs.viewed(stretched)
            results = [stretched(r, self.growth) if self.growth else r for r in results]
        return self.plan(inputs, results)

    def memory_order(self, inputs: Inputs) -> Sequence[int]:
        """Strides that a new result should follow."""
        x = inputs.data[0]
        whole = x.shape == inputs.shape and self.lead.matrix is None
        return reduced_shape(x.strides, self.axes, self.lead.keepdims) if whole else ()

    def masking(self, inputs: Inputs) -> Callable[[Sequence[Array]], Array]:
        """A function from the inputs' masks to that of the results."""
        shape, aligned = inputs.shape, [mask.shape for mask in inputs.masks]
        return lambda masks: arrays.joined(map(np.reshape, masks, aligned), shape)

    def destination(self, index: int, out: Any, shape: Shape) -> Array:
        """A few indices that may yet be refused are kept out of ``out`` until they are checked."""
        if out is not None and not (self.fallible and out.size <= checks.SLAB):
            return data_of(out)
        dtype = self.dtypes[index] if out is None or index in self.fallible else out.dtype
        if self.is_c_ordered and out is None:
            return np.empty(shape, dtype)
        return arrays.allocate(self.calls[index].caller, shape, dtype, self.order)

    def inputs(self, found: Mapping[str, Any]) -> Inputs:
        return inputs_of(self.lead, *self.lead.align(found)[:2])

    def run(self, found: dict[str, Any], outs: Any) -> list[Any]:
        views, mask = tuple(found.values()), None
        shape = (len(views[0]) * self.growth, *self.shape[1:]) if self.growth else self.shape
        if self.is_plain and outs is None:
            launch, result = self.launches[0], np.empty(shape, self.dtypes[0])
            launch.job.run(launch.params, (*views, result))
            return [result]

        if self.weighed:
            checks.check_weights(self.weighed, found["weights"], lambda: self.inputs(found))
        if self.masked:
            masks = arrays.masks_of(views)
            views = (*map(data_of, views), *masks)
            mask = self.find_mask(masks).reshape(shape) if masks else np.ma.nomask
        results, launches, spoils = [], self.launches, False
        for index, out in enumerate(outs or (None,) * len(self.calls)):
            results.append(self.destination(index, out, shape))
            for view in views if out is not None else ():
                spoils = spoils or np.may_share_memory(results[-1], view)
        if spoils:
            launches = self._around_overlap(self.inputs(found), results)
        unchecked = self.fallible
        if self.fallible and outs and math.prod(shape) > checks.SLAB:
            for index in unchecked:
                call, op = self.calls[index], self.ops[index]
                checks.check_in_slabs(call, op, self.inputs(found), self.axes, mask)
            unchecked = []
        self.write(launches, found, views, results)
        for index in unchecked:
            checks.check_indices(self.calls[index], results[index], mask)
        if outs is None and mask is None:
            return results
        return self._delivered(results, outs or (None,) * len(results), mask)

    def write(
        self, launches: list[Launch], found: Any, views: tuple[Array, ...], results: list[Array]
    ) -> None:
        for job, params, own in launches:
            job.run(params, (*views, *results[own]))

    def _around_overlap(self, inputs: Inputs, results: list[Array]) -> list[Launch]:
        """Replace each result that would spoil an input by a new array, and plan for those."""
        for index, result in enumerate(results):
            whole = result.reshape(inputs.shape) if self.in_step else result
            if arrays.overlaps(whole, inputs.arrays(), self.in_step):
                caller = self.calls[index].caller
                results[index] = arrays.allocate(caller, result.shape, result.dtype, self.order)
        return self._planned(inputs, results)

    def _delivered(self, results: list[Array], outs: Sequence[Any], mask: Any) -> list[Any]:
        for index, (result, out) in enumerate(zip(results, outs, strict=True)):
            if mask is not None:
                own = checks.result_mask(self.calls[index], result, mask.copy() if index else mask)
                results[index] = arrays.deliver(result, out, own)
            elif result is not out:
                results[index] = arrays.deliver(result, out)
        return results


class Reduction(Prepared):
    """All of the calls in one trip through memory."""

    def plan(self, inputs: Inputs, results: Sequence[Array]) -> list[Launch]:
        kept = [result.reshape(reduced_shape(inputs.shape, self.axes, False)) for result in results]
        job = engine.reduction_job(self.ops, inputs, self.axes, kept, self.elastic)
        return [Launch(job, engine.pack(self.ops), slice(None))]

    def masking(self, inputs: Inputs) -> Callable[[Sequence[Array]], Array]:
        return checks.emptied_slices(inputs, self.axes)


class NoOp(Prepared):
    """Every slice has one element, so each result is an element-wise op: the reducer's
    ``finalize`` of its ``init``. Nothing is accumulated or combined."""

    is_trivial = True

    def plan(self, inputs: Inputs, results: Sequence[Array]) -> list[Launch]:
        launches = []
        for index, (op, result) in enumerate(zip(self.ops, results, strict=True)):
            op = op.specialized(mode=Mode.NO_OP, output=element_dtype("", result.dtype))
            job = engine.streaming_job(
                op, inputs, (), result.reshape(inputs.shape), (), self.elastic
            )
            launches.append(Launch(job, engine.pack([op]), slice(index, index + 1)))
        return launches


class Scan(Prepared):
    in_step = True

    def memory_order(self, inputs: Inputs) -> Sequence[int]:
        return () if self.lead.flattens(len(inputs.shape)) else inputs.data[0].strides

    def plan(self, inputs: Inputs, results: Sequence[Array]) -> list[Launch]:
        if scans.is_segmented(self.ops[0], inputs.shape, self.axes):
            return []
        inputs, out = in_scan_order(self.lead, inputs, self.axes, results[0])
        op = scans.as_scan(self.ops[0], self.working[0], self.lead.exclusive)
        job = engine.streaming_job(op, inputs, self.axes, out, (), self.elastic)
        return [Launch(job, engine.pack([op]), slice(None))]

    def write(
        self, launches: list[Launch], found: Any, views: tuple[Array, ...], results: list[Array]
    ) -> None:
        if launches:
            super().write(launches, found, views, results)
        else:  # it takes several jobs, each of which the memo has
            inputs, out = in_scan_order(self.lead, self.inputs(found), self.axes, results[0])
            scans.scan(self.ops[0], inputs, self.axes, out, self.working[0], self.lead.exclusive)


def in_scan_order(call: Call, inputs: Inputs, axes: Shape, out: Array) -> tuple[Inputs, Array]:
    out = out.reshape(inputs.shape)
    if call.reverse and axes:
        return inputs.viewed(lambda array: np.flip(array, axes)), np.flip(out, axes)
    return inputs, out
