"""The backward pass: one walk that adds gradient nodes to the graph."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nd4numba import ops
from nd4numba.dtypes import is_float
from nd4numba.ops.random import RandomOp
from nd4numba.ops.scans import Scan

from . import glue, views
from .expansions import expand
from .glue import Glue, Var
from .rules import RULES
from .slices import Slices, wide
from .topology import ops_behind


def require_float(variable: Var) -> None:
    if not is_float(variable.dtype):
        raise TypeError(
            f"{variable.name!r} has dtype {variable.dtype}; "
            "gradients need floats, so convert it with astype"
        )


def gradients(losses: Sequence[Var], inputs: Sequence[Var]) -> list[Var]:
    """Of the sum of every element of ``losses``; zeros for an input that they do not depend on."""
    for variable in inputs:
        require_float(variable)
    with losses[0].sameDiff.ignoring_masks():
        seeds = [(loss, _unmasked(np.ones_like(loss), loss)) for loss in losses]
        propagated = _propagate(seeds, inputs, through=True)
        return [
            glue.identity(_unmasked(g, x))
            for g, x in zip(_or_zeros(propagated, inputs), inputs, strict=True)
        ]


def input_gradients(op: Any, incoming: Sequence[Var]) -> list[Var]:
    """What ``doDiff`` returns."""
    outputs = op.outputVariables()
    if len(incoming) != len(outputs):
        raise ValueError(
            f"{op.caller}: expected {len(outputs)} gradient(s), one for each output, got "
            f"{len(incoming)}"
        )
    with op.sameDiff.ignoring_masks():
        incoming = [
            g if g is None else views.broadcast_like(glue.cast(g, out.dtype), out)
            for g, out in zip(incoming, outputs, strict=True)
        ]
        return [glue.identity(g) for g in _or_zeros(_vjp(op, incoming), op.args())]


def _unmasked(gradient: Var, variable: Var) -> Var:
    return gradient if variable.mask is None else np.where(variable.mask, 0, gradient)


def _or_zeros(gradients: Sequence[Var], inputs: Sequence[Var]) -> list[Var]:
    return [np.zeros_like(x) if g is None else g for g, x in zip(gradients, inputs, strict=True)]


def _propagate(
    seeds: Iterable[tuple[Var, Var]], inputs: Sequence[Var], through: bool = False
) -> list[Var]:
    """Carry gradients back to ``inputs``; with ``through``, on past one input to another."""
    terms: dict[Var, list[Var]] = {}

    def add(variable: Var, gradient: Var) -> None:
        terms.setdefault(variable, []).append(gradient)

    def total(variable: Var) -> Var:
        if variable in terms:
            terms[variable] = [_sum(terms[variable])]
        return terms.get(variable, [None])[0]

    for variable, gradient in seeds:
        add(variable, gradient)
    reached = {variable for variable in inputs if is_float(variable.dtype)}
    leaves = set() if through else set(inputs)
    ordered = []
    for op in ops_behind(list(terms), leaves.__contains__):
        if not reached.isdisjoint(op.args()):
            reached.update(out for out in op.outputVariables() if is_float(out.dtype))
            ordered.append(op)
    for op in reversed(ordered):
        incoming = [total(output) for output in op.outputVariables()]
        if any(gradient is not None for gradient in incoming):
            for argument, gradient in zip(op.args(), _vjp(op, incoming, reached), strict=True):
                if gradient is not None and argument in reached:
                    add(argument, gradient)
    return [total(variable) for variable in inputs]


def _sum(terms: Sequence[Var]) -> Var:
    """Rounded once, however often a variable was used."""
    if len(terms) <= 2:
        return functools.reduce(np.add, terms)
    return glue.cast(functools.reduce(np.add, map(wide, terms)), terms[0].dtype)


def _vjp(op: Any, incoming: Sequence[Var], needed: set[Var] | None = None) -> list[Var]:
    """The gradient of each argument, or ``None`` where none passes."""
    arguments, outputs = op.args(), op.outputVariables()
    wanted = [is_float(x.dtype) and (needed is None or x in needed) for x in arguments]
    if not is_float(outputs[0].dtype) or not any(wanted):
        return [None] * len(arguments)
    if isinstance(op, Glue):
        vjp = glue.KINDS[op.kind].vjp
        products = [
            *(vjp(incoming[0], outputs[0], *arguments, **op.settings) if vjp else ()),
            *[None] * len(arguments),
        ]
        return [
            views.fitted(g, x) if want and g is not None else None
            for g, x, want in zip(products, arguments, wanted, strict=False)
        ]

    # Stand-ins keep the arguments apart, even where one depends on another or they are the same.
    stand_ins = [glue.identity(x) if is_float(x.dtype) else x for x in arguments]
    twin = op.detached(**dict(zip(op.arg_fields(), stand_ins, strict=True)))
    if type(op) in RULES:
        seeds = _by_rule(twin, incoming[0])
    elif isinstance(op, RandomOp):
        seeds = _of_dropout(op, twin, incoming[0])
    else:
        pairs = zip(expand(twin), incoming, strict=True)
        seeds = [
            (out, glue.cast(g, out.dtype))
            for out, g in pairs
            if g is not None and is_float(out.dtype)
        ]
    return [
        g if want else None for g, want in zip(_propagate(seeds, stand_ins), wanted, strict=True)
    ]


def _by_rule(op: Any, gradient: Var) -> list[tuple[Var, Var]]:
    s = Slices(op)
    g = (
        views.reshape(gradient, views.shape_of(s.inputs[0]))
        if isinstance(op, Scan)
        else s.restore(gradient)
    )
    by_input = RULES[type(op)](s, wide(g), *map(s.only, s.inputs))
    targets: list[Var] = [*s.inputs, s.operands.get("weights")]
    seeds = []
    for x, slope in zip(targets, by_input, strict=False):
        if is_float(x.dtype):
            # Round first where nothing is left to sum, so that a broadcast stays a view.
            slope = glue.cast(slope, x.dtype) if x is not targets[-1] else slope
            seeds.append((x, views.fitted(s.only(views.broadcast_like(slope, s.inputs[0])), x)))
    return seeds


def _of_dropout(op: Any, twin: Any, g: Var) -> list[tuple[Var, Var]]:
    """Generators pass no gradient, but an op that keeps or drops data passes that of what
    it kept."""
    if not op.data_count:
        return []
    graph = op.sameDiff
    coin = ops.DropOut(np.ones_like(g), twin.p, seed=op.seed)
    graph.same_draws[coin.ownName] = graph.same_draws.get(op.ownName, op.ownName)
    hit = coin.outputVariable() != 0
    if isinstance(op, ops.ProbablisticMerge):
        slopes = [(twin.x, np.where(hit, 0, g)), (twin.y, np.where(hit, g, 0))]
    else:
        factor = (
            1 / glue.stop_gradient(graph.lift(twin.p))
            if isinstance(op, ops.DropOutInverted)
            else float(getattr(op, "a", 1))
        )
        slopes = [(twin.x, np.where(hit, g * factor, 0))]
    return [(x, views.fitted(slope, x)) for x, slope in slopes if is_float(x.dtype)]
