"""Several reductions in one trip through memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays, dispatch
from nd4numba.arrays import Array
from nd4numba.call import Call, Convention, describe
from nd4numba.spec import Spec

from .registry import FUNCTIONS, Axis, Result


def _call(caller: str, name: str, axis: Axis, keywords: Mapping[str, Any]) -> Call:
    """What the function ``name`` would make of the keywords that it takes."""
    entry = FUNCTIONS.get(name)
    if entry is None or not entry.aggregates:
        known = ", ".join(key for key, other in FUNCTIONS.items() if other.aggregates)
        raise ValueError(
            f"{caller}: {name!r} is not a reduction of one array to one output; choose from {known}"
        )
    assert isinstance(entry.source, Spec)
    get = (keywords and {k: v for k, v in keywords.items() if k in entry.parameters}).get
    ddof = get("ddof", 0)
    return describe(
        entry.source, f"{caller} ({name})", Convention.NUMPY, axis, get("keepdims"), get("dtype"),
        entry.skipna or get("skipna"), get("weights") is not None, 1 if ddof is None else ddof,
        get("initial"), get("fill"),
    )  # fmt: skip


def _run(
    caller: str,
    x: Any,
    names: Sequence[str],
    axis: Axis,
    outs: Sequence[Any],
    keywords: Mapping[str, Any],
) -> list[Result]:
    keywords = {key: value for key, value in keywords.items() if value is not arrays.NO_VALUE}
    is_matrix = isinstance(x, np.matrix)
    if is_matrix:
        keywords["keepdims"] = dispatch.keeps_two_axes(axis, keywords.get("keepdims"))
    calls = tuple([_call(caller, name, axis, keywords) for name in names])
    if keywords:
        taken = frozenset().union(*(FUNCTIONS[name].parameters for name in names))
        unused = keywords.keys() - (taken - {"x", "correction", "mean"})
        if unused - {"skipna"}:
            raise TypeError(f"{caller}: none of {list(names)} takes {', '.join(sorted(unused))}")
    wanted = dispatch.given(outs)
    weights, where = keywords.get("weights"), keywords.get("where", True)
    found = dispatch.take_in(calls[0], x, None, weights, where, keywords.get("initial"), wanted)
    if np.ma.is_masked(found.get("weights")) and not all(call.weighted for call in calls):
        raise ValueError(
            f"{caller}: masked weights would hide elements from members that take no weights; "
            "pass weights.filled(0)"
        )
    results = dispatch.route(calls, found, wanted).run(found, wanted)
    results = list(map(dispatch.unwrapped, results, outs))
    if is_matrix:
        return [
            r if r is out else arrays.as_matrix(r) for r, out in zip(results, outs, strict=True)
        ]
    return results


def aggregate(
    x: Any,
    names: Sequence[str],
    axis: Axis = None,
    *,
    out: Mapping[str, Array] | None = None,
    **keywords: Any,
) -> dict[str, Result]:
    """Several reductions by name, reading ``x`` once. Each keyword goes to those that take it.

    >>> aggregate([[1.0, 2.0], [3.0, 6.0]], ["mean", "max"], axis=0)
    {'mean': array([2., 4.]), 'max': array([3., 6.])}
    """
    if isinstance(names, str):
        raise TypeError(f"aggregate: expected a list of names, such as [{names!r}]")
    names = list(dict.fromkeys(names))
    if not names:
        raise ValueError("aggregate: the list of names is empty; name at least one reduction")
    if out is not None and not (isinstance(out, Mapping) and out.keys() <= set(names)):
        raise TypeError(f"aggregate: out must be a dict whose keys are among {names}")
    outs = [(out or {}).get(name) for name in names]
    arrays.check_apart("aggregate", outs if out else ())
    return dict(zip(names, _run("aggregate", x, names, axis, outs, keywords), strict=True))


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
    mean, variance = _run("moments", x, ["mean", "var"], axis, outs, keywords)
    return mean, variance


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
    least, most = _run("minmax", x, ["min", "max"], axis, outs, keywords)
    return least, most
