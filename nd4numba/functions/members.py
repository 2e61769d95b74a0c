"""Reductions, ours or a user's, as members of ``aggregate``, a group, a window or a stream."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nd4numba import arrays, dispatch, spec
from nd4numba.call import Call, Convention, describe
from nd4numba.order.options import Clipping, Deviation, Median, Options, Quantiles
from nd4numba.spec import Spec, Takes

from .custom import CustomReduction
from .registry import FUNCTIONS, Axis, Function

Member: TypeAlias = str | CustomReduction

_MADE_OF = {
    "moments": ("mean", "var"),
    "minmax": ("min", "max"),
    "amin": ("min",),
    "amax": ("max",),
}
_SECOND_RESULTS = {spec.SLOPE: spec.INTERCEPT}
_NOT_PASSED_ON = frozenset({"x", "y", "axis", "out", "mean", "returned"})


def is_member(name: str) -> bool:
    """Whether it reduces each slice to one value, or to a few."""
    source = FUNCTIONS[name].source if name in FUNCTIONS else None
    reduces = isinstance(source, Spec) and source not in (spec.TOPK, spec.HISTOGRAM)
    return name in _MADE_OF or (reduces and not getattr(source, "scans", True))


def entries_of(member: Member) -> list[tuple[str, Function]]:
    """Each reduction that it is made of, with its name."""
    if isinstance(member, CustomReduction):
        return [(member.__name__, member.entry)]
    return [(one, FUNCTIONS[one]) for one in _MADE_OF.get(member, (member,))]


def _order_options(caller: str, name: str, get: Any) -> Options:
    if "median_abs" in name:
        return Deviation.of(caller, get("scale", 1.0))
    if "clipped" in name:
        return Clipping.of(caller, get("sigma", 3), get("maxiters", 5), readmits=True)
    if "median" in name:
        return Median()
    if get("q") is None:
        raise TypeError(f"{caller}: pass q=")
    whole, is_weighted = 100 if "percentile" in name else 1, get("weights") is not None
    return Quantiles.of(caller, get("q"), whole, get("method", "linear"), is_weighted)


@functools.cache
def _switches(entry: Function) -> tuple[tuple[str, bool], ...]:
    taken = inspect.signature(entry.function).parameters
    return tuple((key, taken[key].default) for key in ("bias", "fisher") if key in taken)


def calls_of(caller: str, member: Member, axis: Axis, keywords: Mapping[str, Any]) -> list[Call]:
    """What the function would make of the keywords that it takes."""
    calls = []
    for own, entry in entries_of(member):
        source, caller = entry.source, caller if caller == own else f"{caller} ({own})"
        assert isinstance(source, Spec)
        get = (keywords and {k: v for k, v in keywords.items() if k in entry.parameters}).get
        ddof = variance_ddof(caller, get("ddof", 0), get("correction"))
        skipna = entry.skipna or get("skipna") or source is spec.SIGMA_CLIPPED_STATS
        call = describe(
            source, caller, Convention.NUMPY, axis, get("keepdims"), get("dtype"), skipna,
            get("weights") is not None, ddof, get("initial"), get("fill"),
            order=_order_options(caller, own, get) if source.takes is Takes.ORDER else None,
            switches=[get(*switch) for switch in _switches(entry)],
        )  # fmt: skip
        calls.append(call)
        if source in _SECOND_RESULTS:
            calls.append(call._replace(spec=_SECOND_RESULTS[source]))
    return calls


def variance_ddof(name: str, ddof: float | None, correction: float | None) -> float:
    if correction is None or correction is arrays.NO_VALUE:
        return 1 if ddof is None else ddof  # None asks for the class's default
    if ddof != 0 and ddof is not arrays.NO_VALUE:
        raise ValueError(f"{name}: ddof and correction mean the same; pass only one")
    return correction


def check_keywords(caller: str, members: Iterable[Member], keywords: Iterable[str]) -> None:
    entries = [pair for member in members for pair in entries_of(member)]
    taken = frozenset().union(*(entry.parameters for _, entry in entries))
    if unused := set(keywords) - (taken - _NOT_PASSED_ON) - {"skipna"}:
        names = [name for name, _ in entries]
        raise TypeError(f"{caller}: none of {names} takes {', '.join(sorted(unused))}")


def check_weights_hide_nothing(caller: str, calls: Iterable[Call], weights: Any) -> None:
    if np.ma.is_masked(weights) and not all(call.weighted for call in calls):
        raise ValueError(
            f"{caller}: masked weights would hide elements from members that take no weights; "
            "pass weights.filled(0)"
        )


class Members(NamedTuple):
    """What was asked for as ``op``: one reduction, or a list of them."""

    caller: str
    ops: list[Member]
    calls: dict[str, list[Call]]  # by name
    is_list: bool

    @classmethod
    def of(cls, caller: str, op: Any, axis: Axis, keywords: Mapping[str, Any]) -> Members:
        is_list = isinstance(op, list | tuple)
        named = by_name(caller, op if is_list else [op])
        if not named:
            raise ValueError(f"{caller}: the list of ops is empty; name at least one reduction")
        for member in named.values():
            _check_is_member(caller, member)
        check_keywords(caller, named.values(), keywords)
        calls = {name: calls_of(caller, member, axis, keywords) for name, member in named.items()}
        members = cls(caller, list(named.values()), calls, is_list)
        if len({call.spec.inputs for call in members.flat}) > 1:
            raise ValueError(
                f"{caller}: some of {list(named)} take one array and some two; call it twice"
            )
        return members

    @property
    def flat(self) -> list[Call]:
        return [call for calls in self.calls.values() for call in calls]

    def take_in(self, x: Any, keywords: Mapping[str, Any]) -> dispatch.Found:
        lead, y = self.flat[0], None
        if "y" in lead.spec.inputs:
            if not isinstance(x, tuple | list) or len(x) != 2:
                raise TypeError(f"{lead.caller}: it takes two arrays, so pass a pair (x, y)")
            x, y = x
        weights, where = keywords.get("weights"), keywords.get("where", True)
        found = dispatch.take_in(lead, x, y, weights, where, keywords.get("initial"), None)
        check_weights_hide_nothing(self.caller, self.flat, found.get("weights"))
        return found

    def packed(self, results: Sequence[Sequence[Any]]) -> Any:
        """From each call's results: a tuple where a reduction has several; a dict for a list."""
        in_turn, named = iter(results), {}
        for name, calls in self.calls.items():
            own = [dispatch.unwrapped(result, None) for _ in calls for result in next(in_turn)]
            named[name] = own[0] if len(own) == 1 else tuple(own)
        return named if self.is_list else next(iter(named.values()))


def by_name(caller: str, ops: Iterable[Any]) -> dict[str, Member]:
    """The keys of a dict of results. A user's reduction whose name is taken gets a number."""
    members = list(dict.fromkeys([op if type(op) is str else _member(caller, op) for op in ops]))
    named: dict[str, Member] = {}
    for member in members:
        name, number = member if isinstance(member, str) else member.__name__, 1
        while isinstance(member, CustomReduction) and (name in named or name in members):
            number += 1
            name = f"{member.__name__}_{number}"
        named[name] = member
    return named


def _member(caller: str, op: Any) -> Member:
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


def _check_is_member(caller: str, member: Member) -> None:
    if isinstance(member, str) and not is_member(member):
        known = ", ".join(sorted(filter(is_member, [*FUNCTIONS, *_MADE_OF])))
        raise ValueError(
            f"{caller}: {member!r} does not reduce a slice to a value; choose from {known}"
        )
