"""Several reductions in one trip through memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays, dispatch
from nd4numba.arrays import Array
from nd4numba.parameters import described

from .members import Member, by_name, calls_of, check_keywords, check_weights_hide_nothing
from .registry import FUNCTIONS, Axis, Result


def run_together(
    caller: str,
    x: Any,
    y: Any,
    members: Sequence[Member],
    axis: Axis,
    outs: Sequence[Any],
    keywords: Mapping[str, Any],
) -> list[Result]:
    keywords = {key: value for key, value in keywords.items() if value is not arrays.NO_VALUE}
    is_matrix = isinstance(x, np.matrix)
    if is_matrix:
        keywords["keepdims"] = dispatch.keeps_two_axes(axis, keywords.get("keepdims"))
    calls = tuple([call for one in members for call in calls_of(caller, one, axis, keywords)])
    if keywords:
        check_keywords(caller, members, keywords)
    wanted = dispatch.given(outs)
    weights, where = keywords.get("weights"), keywords.get("where", True)
    found = dispatch.take_in(calls[0], x, y, weights, where, keywords.get("initial"), wanted)
    check_weights_hide_nothing(caller, calls, found.get("weights"))
    results = dispatch.route(calls, found, wanted).run(found, wanted)
    results = list(map(dispatch.unwrapped, results, outs))
    if is_matrix:
        return [
            r if r is out else arrays.as_matrix(r) for r, out in zip(results, outs, strict=True)
        ]
    return results


@described(
    names="A list of reductions: names, functions, or those made by ``reducer`` and ``sum_of``.",
    out="A dict of arrays, by name, to write some or all of the results into.",
    keywords="Such as ``skipna`` or ``ddof``. Each goes to the reductions that take it.",
)
def aggregate(
    x: Any,
    names: Sequence[Any],
    axis: Axis = None,
    *,
    out: Mapping[str, Array] | None = None,
    **keywords: Any,
) -> dict[str, Result]:
    """Several reductions, reading ``x`` once. The result is a dict, by name.

    >>> aggregate([[1.0, 2.0], [3.0, 6.0]], ["mean", "max"], axis=0)
    {'mean': array([2., 4.]), 'max': array([3., 6.])}
    """
    if isinstance(names, str):
        raise TypeError(f"aggregate: expected a list of names, such as [{names!r}]")
    named = by_name("aggregate", names)
    names, members = list(named), list(named.values())
    if not names:
        raise ValueError("aggregate: the list of names is empty; name at least one reduction")
    for name, member in named.items():
        entry = FUNCTIONS.get(member) if isinstance(member, str) else member.entry
        if entry is None or not entry.aggregates:
            known = ", ".join(key for key, other in FUNCTIONS.items() if other.aggregates)
            raise ValueError(
                f"aggregate: {name!r} is not a reduction of one array to one output; "
                f"choose from {known}"
            )
    if out is not None and not (isinstance(out, Mapping) and out.keys() <= set(names)):
        raise TypeError(f"aggregate: out must be a dict whose keys are among {names}")
    outs = [(out or {}).get(name) for name in names]
    arrays.check_apart("aggregate", outs if out else ())
    return dict(
        zip(names, run_together("aggregate", x, None, members, axis, outs, keywords), strict=True)
    )


@described(out="A pair of arrays to write the two results into.")
def moments(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: tuple[Array, Array] | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> tuple[Result, Result]:
    """The :func:`mean` and the :func:`var`, reading ``x`` once."""
    keywords = {
        "dtype": dtype,
        "ddof": ddof,
        "keepdims": keepdims,
        "where": where,
        "skipna": skipna,
        "weights": weights,
    }
    outs = arrays.several_outs("moments", out, 2)
    mean, variance = run_together("moments", x, None, ["mean", "var"], axis, outs, keywords)
    return mean, variance


@described(out="A pair of arrays to write the two results into.")
def minmax(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: tuple[Array, Array] | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> tuple[Result, Result]:
    """The :func:`min` and the :func:`max`, reading ``x`` once."""
    keywords = {
        "dtype": dtype,
        "keepdims": keepdims,
        "initial": initial,
        "where": where,
        "skipna": skipna,
    }
    outs = arrays.several_outs("minmax", out, 2)
    least, most = run_together("minmax", x, None, ["min", "max"], axis, outs, keywords)
    return least, most
