"""Reductions that are passed by name or as functions: to ``aggregate``, a group, a window or a
stream. They may be ours or a user's."""

from __future__ import annotations

import dataclasses
import difflib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nd4numba import arrays, spec
from nd4numba.arrays import NO_VALUE
from nd4numba.core import literals, route
from nd4numba.core.call import Aligned, Call, Operands, describe
from nd4numba.core.labels import labels_of, numbered
from nd4numba.core.over.base import Over
from nd4numba.core.times import Times
from nd4numba.foreign import frames
from nd4numba.spec import Spec

from .custom import CustomReduction, OfOneArray, OfTwoArrays
from .registry import FUNCTIONS, Function

Reduction: TypeAlias = str | CustomReduction

literals.EXACT.update((OfOneArray, OfTwoArrays))

_MADE_OF = {
    "moments": ("mean", "var"),
    "minmax": ("min", "max"),
    "amin": ("min",),
    "amax": ("max",),
}
_NOT_ONE_VALUE = (spec.TOPK, spec.HISTOGRAM, spec.COV, spec.CORRCOEF)
_NOT_PASSED_ON = frozenset({"x", "y", "axis", "out", "labels", "mean", "returned"})


def _plain(name: str) -> str:
    """Without a "nan" that stands for ``skipna=True``, unless a function has the whole name."""
    return name if name in FUNCTIONS else name.removeprefix("nan")


def is_reduction(name: str) -> bool:
    """Whether it reduces each slice to one value, or to a few."""
    name = _plain(name)
    source = FUNCTIONS[name].source if name in FUNCTIONS else None
    if not isinstance(source, Spec):
        return name in _MADE_OF
    return not (source.scans or source.maps or source in _NOT_ONE_VALUE) or name in _MADE_OF


def entries_of(op: Reduction) -> list[tuple[str, Function]]:
    """Each function that it is made of, with its name."""
    if isinstance(op, CustomReduction):
        return [(op.__name__, op.entry)]
    entries = [(one, FUNCTIONS[one]) for one in _MADE_OF.get(_plain(op), (_plain(op),))]
    if _plain(op) == op:
        return entries
    return [(f"nan{name}", dataclasses.replace(entry, skipna=True)) for name, entry in entries]


def calls_of(caller: str, op: Reduction, over: Over, keywords: Mapping[str, Any]) -> list[Call]:
    """What the function would make of the keywords that it takes."""
    calls = []
    for name, entry in entries_of(op):
        source, prefix = entry.source, caller if caller == name else f"{caller} ({name})"
        assert isinstance(source, Spec)
        taken = {key: value for key, value in keywords.items() if key in entry.parameters}
        # ``rank`` has no such keyword of its own, but in a window a NaN would spoil it.
        skipna = entry.skipna or (keywords if source.maps else taken).get("skipna")
        is_weighted = taken.get("weights") is not None
        options = source.options.among(prefix, taken)
        calls.append(
            describe(source, prefix, options, over, taken.get("dtype"), skipna, is_weighted)
        )
        calls += [calls[-1]._replace(spec=other) for other in source.other_parts()]
    return calls


class Ops(NamedTuple):
    """What was asked for as ``op``: one reduction, or a list of them."""

    caller: str
    named: dict[str, Reduction]
    calls: tuple[Call, ...]
    spans: dict[str, slice]  # of each one's outputs, among those of all
    no_outs: tuple[None, ...]
    is_list: bool

    @staticmethod
    def of(
        caller: str, op: Any, keywords: Mapping[str, Any], over: type[Over], *values: Any
    ) -> Ops:
        """``over.of(caller, *values)`` says which elements make each result."""
        # Of the keywords that are arrays, it matters here only that they are given.
        pairs = [
            (key, True if key in ("weights", "where") and value is not None else value)
            for key, value in keywords.items()
            if value is not NO_VALUE
        ]
        return literals.parsed(_parse, caller, op, pairs, over, *values)

    @staticmethod
    def of_calls(
        caller: str, each: Mapping[str, tuple[Reduction, Sequence[Call]]], is_list: bool
    ) -> Ops:
        if not each:
            raise ValueError(f"{caller}: the list of ops is empty; name at least one reduction")
        named = {name: op for name, (op, _) in each.items()}
        calls = tuple(call for _, some in each.values() for call in some)
        if len({call.spec.inputs for call in calls}) > 1:
            raise ValueError(
                f"{caller}: some of {list(named)} take one array and some two; call it twice"
            )
        counts = (sum(call.options.outputs for call in some) for _, some in each.values())
        ends = list(itertools.accumulate(counts))
        spans = dict(zip(named, map(slice, [0, *ends], ends), strict=True))
        return Ops(caller, named, calls, spans, (None,) * ends[-1], is_list)

    def along_axis(
        self, x: Any, keywords: Mapping[str, Any], out: Any, labels: Any, times: Times | None = None
    ) -> Any:
        """Run calls whose results have the shape of ``x``."""
        if "keepdims" in keywords:
            raise TypeError(
                f"{self.caller}: the result has the shape of x, so there is no keepdims"
            )
        operands = self.take_in(x, keywords, outs := self.outs(out), times and times.ticks, labels)
        return self.packed(route.run(*taken_along(self.calls, operands, times), outs))

    def take_in(
        self, x: Any, keywords: Mapping[str, Any], outs: Sequence[Any] = (), times: Any = None,
        labels: Any = None,
    ) -> Operands:  # fmt: skip
        lead, y = self.calls[0], None
        if len(lead.spec.inputs) > 1:
            if not isinstance(x, tuple | list) or len(x) != 2:
                raise TypeError(f"{lead.caller}: it takes two arrays, so pass a pair (x, y)")
            x, y = x
        if type(x) is not np.ndarray and any(call.spec.compares for call in self.calls):
            frames.check_order(self.caller, x)
        weights, where = keywords.get("weights"), keywords.get("where", True)
        weights = None if weights is NO_VALUE else weights
        initial = keywords.get("initial")
        given = None if outs is self.no_outs else route.given(outs)
        operands = route.take_in(lead, x, y, weights, where, initial, given, times, labels)
        is_hiding = "weights" in operands and np.ma.is_masked(operands["weights"])
        if is_hiding and not all(call.weighted for call in self.calls):
            raise ValueError(
                f"{self.caller}: masked weights would hide elements from ops that take no weights; "
                "pass weights.filled(0)"
            )
        return operands

    def outs(self, out: Any) -> Sequence[Any]:
        """An array or None for each output. ``out`` has the form of the result, or of a part."""
        if out is None or out is NO_VALUE:
            return self.no_outs
        if self.is_list and not (isinstance(out, Mapping) and out.keys() <= self.spans.keys()):
            raise TypeError(
                f"{self.caller}: out must be a dict whose keys are among {list(self.spans)}"
            )
        outs: list[Any] = []
        for name, span in self.spans.items():
            given, count = out.get(name) if self.is_list else out, span.stop - span.start
            outs += [given] if count == 1 else arrays.several_outs(self.caller, given, count)
        arrays.check_apart(self.caller, outs)
        return outs

    def packed(self, results: Sequence[Any]) -> Any:
        """A tuple where a reduction has several outputs, and a dict for a list."""
        if len(results) == 1 and not self.is_list:
            return results[0]
        named = {
            name: results[span.start] if span.stop - span.start == 1 else tuple(results[span])
            for name, span in self.spans.items()
        }
        return named if self.is_list else tuple(results)


def taken_along(
    calls: tuple[Call, ...], operands: Operands, times: Times | None = None
) -> tuple[tuple[Call, ...], Operands]:
    """With any labels ready for a run, and any times checked."""
    caller, labels = calls[0].caller, operands.get("labels")
    if isinstance(labels, np.ndarray):
        calls, operands = numbered(calls, operands)
    elif labels is not None:
        operands["labels"] = labels_of(caller, labels)
        if times:
            raise TypeError(
                f"{caller}: with times, labels must be in memory; pass labels.compute()"
            )
    if times:
        aligned, shape, axes = calls[0].align(operands)
        calls[0].over.check(calls[0], Aligned(aligned, shape, axes))
        times.check(caller, aligned.get("labels"), axes[0], getattr(calls[0].over, "size", 0))
    return calls, operands


def _parse(caller: str, op: Any, pairs: Any, kind: Any, *values: Any) -> Ops:
    keywords, over, is_list = dict(pairs), kind.of(caller, *values), isinstance(op, list | tuple)
    named = by_name(caller, op if is_list else [op])
    for one in named.values():
        if isinstance(one, str) and not (
            is_reduction(one) or (over.can_rank and _plain(one) == "rank")
        ):
            raise ValueError(f"{caller}: {_why_not(one)}")
    entries = [pair for one in named.values() for pair in entries_of(one)]
    taken = frozenset().union(*(entry.parameters for _, entry in entries))
    if unused := keywords.keys() - (taken - _NOT_PASSED_ON) - {"skipna"} if named else None:
        names = [name for name, _ in entries]
        raise TypeError(f"{caller}: none of {names} takes {', '.join(sorted(unused))}")

    each = {name: (one, calls_of(caller, one, over, keywords)) for name, one in named.items()}
    return Ops.of_calls(caller, each, is_list)


def _why_not(name: str) -> str:
    if name in FUNCTIONS:
        return f"{name!r} does not reduce a slice to a value; call nd.{name} itself"
    known, wanted = sorted(filter(is_reduction, {*FUNCTIONS, *_MADE_OF})), name.lower()
    near = [one for one in known if wanted and one.startswith(wanted)]
    near = (near or difflib.get_close_matches(wanted, known))[:3]
    advice = f"did you mean {' or '.join(map(repr, near))}?" if near else "docs/ops.md lists them"
    return f"{name!r} is not the name of a reduction; {advice}"


def by_name(caller: str, ops: Iterable[Any]) -> dict[str, Reduction]:
    """The keys of a dict of results. A user's reduction whose name is taken gets a number."""
    distinct = list(dict.fromkeys([_reduction(caller, op) for op in ops]))
    named: dict[str, Reduction] = {}
    for op in distinct:
        name, number = op if isinstance(op, str) else op.__name__, 1
        while isinstance(op, CustomReduction) and (name in named or name in distinct):
            number += 1
            name = f"{op.__name__}_{number}"
        named[name] = op
    return named


def _reduction(caller: str, op: Any) -> Reduction:
    if isinstance(op, str | CustomReduction):
        return op
    name = getattr(op, "__name__", "")
    is_ours = getattr(op, "__module__", "").startswith("nd4numba.")
    if not (is_ours or (name in FUNCTIONS and FUNCTIONS[name].function is op)):
        raise TypeError(
            f"{caller}: op must be one of nd4numba's reductions or its name, not {op!r}; "
            "nd.reducer and nd.sum_of make others"
        )
    return name
