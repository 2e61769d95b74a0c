"""Calls on arrays in memory, checked and planned once for a layout. Dtypes, ``out``, masks and
checks are decided here, whatever the op and the way of choosing its elements."""

from __future__ import annotations

import enum
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array, data_of
from nd4numba.dtypes import DType, element_dtype, is_float, is_integer
from nd4numba.kernels.plans.engine import Bound, Step, Trip
from nd4numba.options.order import Statistic
from nd4numba.shape import Shape, slabs, slice_length

from . import finish
from .call import Aligned, Call, Operands, bind_all, leading
from .over.base import Finder, Result
from .sharing import Envelope, shape_rule

SLAB = 1 << 16  # results that are held back from ``out`` at a time, until they have been checked
_LARGE_RESULT = 1 << 28  # these are allocated where a failure is explained


class Place(enum.Enum):
    """Where the kernels write an output."""

    NEW = enum.auto()  # which is copied to ``out`` at the end, if there is one
    OUT = enum.auto()
    INPUT = enum.auto()  # ``out``, which is the very input


class Output(NamedTuple):
    call: Call
    shape_for: Callable[[Shape], Shape]  # from that of ``x``
    declared: DType
    working: DType  # what it will be rounded to, as far as the arithmetic cares
    new_type: DType  # of an array that is made for it
    can_use_out: bool


class Team(NamedTuple):
    """Calls that make one trip through memory."""

    lead: Call
    outputs: list[int]
    ops: list[Bound]


class Prepared:
    """With an ``envelope``, it serves every shape that has the same one."""

    def __init__(
        self, calls: Sequence[Call], operands: Operands, outs: Any, envelope: Envelope | None = None
    ) -> None:
        self.calls, self.lead, self.over = calls, leading(calls), calls[0].over
        aligned = self.lead.align(operands)
        self.rank, self.has_where = len(aligned.shape), "where" in operands
        self.envelope, self.is_trivial = envelope, self.over.is_trivial(*aligned[1:])
        self.follows_x = operands["x"].shape == aligned.shape  # in the layout of new results
        self.is_masked = arrays.is_masked(operands.values())
        # One call stands for all of those whose weights must not be negative.
        self.weighers = [call for call in calls if call.weighted and call.spec.frequencies][:1]

        ends = list(itertools.accumulate(call.options.outputs for call in calls))
        self.spans = list(map(slice, [0, *ends], ends))  # of each call's outputs
        outs = outs or (None,) * ends[-1]
        pairs = list(zip(calls, self.spans, strict=True))
        shapes = [call.output_shape(aligned) for call in calls]
        dtypes = [call.output_types(operands, outs[span]) for call, span in pairs]
        can_be_empty = self.has_where or not slice_length(aligned.shape, aligned.axes)
        if any(call.weighted and call.skipna for call in calls):
            can_be_empty |= is_float(operands["weights"].dtype)
        self.needy = [  # those whose slices must be searched for an element
            call
            for call, (dtype, *_) in zip(calls, dtypes, strict=True)
            if can_be_empty and self.over.masks_results and call.options.needs_an_element(dtype)
        ]
        self.can_fail = bool(self.needy) or any(map(self._can_fail, calls, dtypes))
        self.outputs = [
            self._output(call, aligned, shape, dtype, out)
            for (call, span), shape, declared in zip(pairs, shapes, dtypes, strict=True)
            for dtype, out in zip(declared, outs[span], strict=True)
        ]
        self.teams = self._teams(aligned)
        guards = (self.over.guard(one.call, one.declared, operands) for one in self.outputs)
        self.guards = [guard for guard in guards if guard]
        self.rehearses = self.can_fail and any(out is not None and out.size > SLAB for out in outs)

        fills_in = any(self.over.fills_in(one.call, one.declared) for one in self.outputs)
        masks = self.is_masked and self.over.masks_results
        self.needs_finish = self.can_fail or fills_in or masks
        self.find_emptied: Finder | None = None
        self.find_elements: Finder | None = None
        self.plans: dict[tuple[Place, ...], Step] = {}
        # The step, once a run has shown that it needs only ``out``, or new arrays in C order.
        self.plain: Step | None = None

    def _can_fail(self, call: Call, dtypes: Sequence[DType]) -> bool:
        """Whether only a run can show an error, which must then leave ``out`` as it was."""
        checks_weights = call.weighted and isinstance(call.options, Statistic)
        is_unsure = call.can_fail(self.has_where) or self.over.can_fail(call, dtypes[0])
        return checks_weights or is_unsure

    def _output(self, call: Call, aligned: Aligned, shape: Shape, dtype: DType, out: Any) -> Output:
        shape_for = shape_rule(call, aligned, shape, self.envelope)
        if out is None:
            return Output(call, shape_for, dtype, dtype, dtype, False)
        call.check_out(out, shape, dtype, slice_length(aligned.shape, aligned.axes))
        is_held_back = self.can_fail and out.size <= SLAB
        is_reread = self.over.rereads_results and call.spec.reducer.indexed and out.dtype != dtype
        is_joined = len(call.options.extra_shape) < 2 or out.flags.c_contiguous
        new_type = dtype if is_integer(out.dtype) else element_dtype(call.caller, out.dtype)
        can_use_out = is_joined and not (is_held_back or is_reread)
        return Output(call, shape_for, dtype, call.working_type(dtype, out), new_type, can_use_out)

    def _teams(self, aligned: Aligned) -> list[Team]:
        is_tiny = self.envelope is not None and self.envelope.is_tiny
        shares = self.over.shares_a_trip and not (self.is_trivial or is_tiny)
        teams: dict[int | str, list[int]] = {}
        for number, call in enumerate(self.calls):
            # Reading in order would slow the others down, and change their last bits.
            together = "in any order" if call.spec.reducer.commutes else "in order"
            is_alone = call.spec.is_order_statistic or not shares
            teams.setdefault(number if is_alone else together, []).append(number)
        return [self._team(numbers, aligned) for numbers in teams.values()]

    def _team(self, numbers: Sequence[int], aligned: Aligned) -> Team:
        calls, every = [self.calls[number] for number in numbers], range(len(self.outputs))
        outputs = [output for number in numbers for output in every[self.spans[number]]]
        if calls[0].spec.is_order_statistic:
            return Team(calls[0], outputs, [])
        operands = leading(calls).align(aligned.operands).operands
        has_gaps = self.has_where or bool(arrays.masks_of(operands.values()))
        pairs = zip(calls, outputs, strict=True)
        results = [call.arithmetic_type(operands, self.outputs[n].working) for call, n in pairs]
        ops = bind_all(calls, results, operands, has_gaps)
        if self.is_masked:
            ops = [call.for_masked_input(op) for call, op in zip(calls, ops, strict=True)]
        return Team(leading(calls), outputs, ops)

    def __str__(self) -> str:
        jobs = [str(step.job) for step in self.plans.values() if hasattr(step, "job")]
        return "\n".join(["NoOp" if self.is_trivial else type(self.over).__name__, *jobs])

    def run(self, operands: Operands, outs: Any = None, by: Any = None) -> list[Any]:
        """Each output of each call. ``outs`` is None, or has an array or None for each."""
        given = tuple(operands.values())
        if self.plain and outs is None:
            shape = given[0].shape
            results = [np.empty(one.shape_for(shape), one.declared) for one in self.outputs]
            self.plain((*given, *results), by)
            return results

        for call in self.weighers:
            finish.check_weights(call, operands)
        for guard in self.guards:
            guard(operands, by)
        if self.rehearses:
            self._rehearse(operands, by)
        masks = arrays.masks_of(given) if self.is_masked else ()
        inputs = (*map(data_of, given), *masks) if self.is_masked else given
        targets = outs or (None,) * len(self.outputs)
        pairs = list(zip(self.outputs, targets, strict=True))
        places = tuple([self._place(output, out, inputs) for output, out in pairs])
        results = [
            self._new(output, inputs[0]) if place is Place.NEW else data_of(out)
            for (output, out), place in zip(pairs, places, strict=True)
        ]
        step = self.plans.get(places) or self._plan(places, operands, results, outs)
        emptied = None
        if self.is_masked and self.over.masks_results:
            emptied = self.find_emptied(inputs, by) if self.find_emptied else np.ma.nomask
        if fault := step((*inputs, *results), by):
            finish.refuse_weights(self.lead, fault)
        if self.find_elements:
            finish.check_elements(self.needy[0], self.find_elements(inputs, by), emptied, by)
        return list(map(arrays.deliver, results, targets, self._masks(results, emptied, by)))

    def _masks(self, results: Sequence[Array], emptied: Any, by: Any) -> list[Any]:
        if not self.needs_finish:
            return [None] * len(results)
        if len(results) > 1 and isinstance(emptied, np.ndarray):
            emptied.flags.writeable = False  # so that each result gets a copy
        masks = []
        for call, span in zip(self.calls, self.spans, strict=True):
            dtypes = [output.declared for output in self.outputs[span]]
            masks += finish.masks(
                call, results[span], dtypes, self.rank, emptied, self.has_where, by
            )
        return masks

    def _place(self, output: Output, out: Any, inputs: Sequence[Array]) -> Place:
        if not output.can_use_out:
            return Place.NEW
        if not arrays.overlaps(out := data_of(out), inputs):
            return Place.OUT
        is_alike = out.size == inputs[0].size and len(self.calls) == 1
        is_alike = is_alike and self.over.works_in_place(self.lead)
        if is_alike and not arrays.overlaps(out.reshape(inputs[0].shape), inputs, in_step=True):
            return Place.INPUT
        return Place.NEW

    def _new(self, output: Output, x: Array) -> Array:
        """The axes of ``q`` lie outermost in memory, and any other extra axis innermost."""
        call, shape, strides = output.call, output.shape_for(x.shape), Shape()
        if len(shape) > 1 and self.follows_x:
            stride = math.inf if isinstance(call.options, Statistic) else 1
            strides = call.laid_out(x.strides, [stride] * len(call.options.extra_shape))
        return arrays.allocate(call.caller, shape, output.new_type, strides)

    # Planning, at the first run

    def _plan(
        self, places: tuple[Place, ...], operands: Operands, results: Sequence[Array], outs: Any
    ) -> Step:
        aligned = self.lead.align(operands)
        inputs = self.lead.inputs(*aligned[:2])
        if inputs.masks and self.over.masks_results:
            op = next(iter(self.teams[0].ops), None)
            self.find_emptied = self.over.emptied(inputs, aligned.axes, op)
        if self.needy:
            self.find_elements = finish.element_finder(self.needy[0], inputs, aligned.axes)
        # Any shape in a tiny envelope gives results in C order, or else none is trusted to.
        is_c_ordered = all(r.flags.c_contiguous and r.nbytes < _LARGE_RESULT for r in results)
        is_c_ordered &= self.envelope is None or self.envelope.is_c_ordered
        names, parts = _array_names(operands), []
        for team in self.teams:
            if results[team.outputs[0]].size:
                trip = self._trip(team, operands, results, places)._replace(
                    is_c_ordered=is_c_ordered
                )
                outputs = (self.outputs[number] for number in team.outputs)
                planned = [Result(one.call, one.declared, one.working) for one in outputs]
                step = self.over.plan_together(team.lead, trip, planned)
                used = map(names.index, _array_names(team.lead.align(operands).operands))
                parts.append((step, [*used, *(len(names) + output for output in team.outputs)]))
        step = self.plans[places] = _in_turn(parts, len(names) + len(results))
        is_direct = is_c_ordered if outs is None else set(places) == {Place.OUT}
        if is_direct and not (self.needs_finish or self.is_masked or self.weighers or self.guards):
            self.plain = step
        return step

    def _trip(
        self, team: Team, operands: Operands, results: Sequence[Array], places: Sequence[Place]
    ) -> Trip:
        call, envelope = team.lead, self.envelope
        operands, shape, axes = call.align(operands)
        inputs, full = call.inputs(operands, shape), self.over.full_shape(shape, axes)
        views = [results[output] for output in team.outputs]
        if call.spec.is_order_statistic:
            order = np.argsort(call.result_axes(self.rank))  # the extra axes first
            views = [view.transpose(order).reshape(-1, *full) for view in views]
        else:
            views = [view.reshape(full) for view in views]
        trip = Trip(inputs, axes, views, team.ops, is_tiny=bool(envelope and envelope.is_tiny))
        if envelope is None or envelope.is_tiny:
            return trip
        # With an ``out`` the plan is the same, and so are the bits. But it cannot run backwards,
        # nor in place.
        is_backwards = any(min(view.strides, default=0) < 0 for view in views)
        is_fixed = is_backwards or Place.INPUT in places
        return trip if is_fixed else envelope.stretch(trip)

    def _rehearse(self, operands: Operands, by: Any) -> None:
        """Find any error before ``out`` is written, without room for all of the results."""
        operands, shape, axes = self.lead.align(operands)
        whole = {name: arrays.broadcast(operand, shape) for name, operand in operands.items()}
        each = math.prod(self.over.full_shape(shape, axes)[axis] for axis in axes)
        for index in slabs(shape, axes, max(1, SLAB // max(each, 1))):
            slab = {name: operand[(*index, ...)] for name, operand in whole.items()}
            Prepared(self.calls, slab, None).run(slab, None, by)


def _array_names(operands: Operands) -> list[str]:
    """One for each of the inputs that a step is given."""
    masks = [f"mask of {name}" for name, x in operands.items() if arrays.masks_of([x])]
    return [*operands, *masks]


def _in_turn(parts: Sequence[tuple[Step, list[int]]], count: int) -> Step:
    """One step from several, each of which is given some of the ``count`` arrays."""
    if len(parts) == 1 and len(parts[0][1]) == count:
        return parts[0][0]
    pickers = [(step, operator.itemgetter(*numbers)) for step, numbers in parts]

    def step(given: tuple[Array, ...], by: Any) -> Any:
        for one, pick in pickers:
            if fault := one(pick(given), by):
                return fault
        return None

    return step
