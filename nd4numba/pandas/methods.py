"""pandas' methods and keywords, as calls of our functions on one block's values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import nd4numba

from .blocks import Result


class Reduction(NamedTuple):
    op: str
    keywords: tuple[str, ...] = ("skipna",)  # of pandas', that we take
    identity: int | None = None  # its result of no elements, if that is not missing
    least: int = 1  # elements, for any other result
    takes_times: bool = False


REDUCTIONS = {
    "sum": Reduction("sum", ("skipna", "min_count"), 0),
    "prod": Reduction("prod", ("skipna", "min_count"), 1),
    "any": Reduction("any", identity=0),
    "all": Reduction("all", identity=1),
    "count": Reduction("count", (), 0, takes_times=True),
    "nunique": Reduction("nunique", (), 0, takes_times=True),
    "quantile": Reduction("quantile", ("q", "interpolation")),
    "skew": Reduction("skew", least=3),
    "kurt": Reduction("kurtosis", least=4),
    "var": Reduction("var", ("skipna", "ddof")),
    **{name: Reduction("std", ("skipna", "ddof")) for name in ("std", "sem")},
    **{name: Reduction(name, takes_times=True) for name in ("mean", "median")},
    **{
        name: Reduction(name, ("skipna", "min_count"), takes_times=True)
        for name in ("min", "max", "first", "last")
    },
}
RANK_KEYWORDS = ("method", "ascending", "pct")
# Those that keep the shape, and the keywords that we take.
IN_ORDER = {
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin"), ("skipna",)),
    **dict.fromkeys(("ffill", "bfill"), ("limit",)),
    "interpolate": (),
    "rank": RANK_KEYWORDS,
}


def options_of(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """For our op of one of the ``REDUCTIONS``, or for ``rank``."""
    if name in ("var", "std", "sem"):
        return {"ddof": given.get("ddof", 1)}
    if name == "quantile":
        return {"q": given.get("q", 0.5), "method": given.get("interpolation", "linear")}
    if name == "rank":
        method, pct = given.get("method", "average"), bool(given.get("pct"))
        method = "ordinal" if method == "first" else method
        return {"method": method, "pct": pct, "descending": not given.get("ascending", True)}
    return {"bias": False} if name in ("skew", "kurt") else {}


def least_for(name: str, given: dict[str, Any]) -> int:
    """The fewest elements that give a result."""
    own = REDUCTIONS[name]
    least = int(given.get("ddof", 1)) + 1 if "ddof" in own.keywords else own.least
    return max(given.get("min_count", 0), least if own.identity is None else 0)


def reduced(
    name: str, given: dict[str, Any], run: Callable[..., Any], values: Any
) -> Result | None:
    """``run`` is given the values, a list of ops and keywords. Its results have two dimensions, or
    those of ``q`` before them."""
    own, skipna, kind = REDUCTIONS[name], given.get("skipna", True), values.dtype.kind
    is_float = kind == "f" and not np.ma.isMaskedArray(values)
    if (kind in "mM" and not own.takes_times) or not (skipna or is_float):
        return None
    if kind == "b" and own.op in ("quantile", "median", "skew", "kurtosis"):
        return None
    least = least_for(name, given)
    is_sure = least == 0 or (kind in "fmM" and least <= 1 + (own.op in ("var", "std")))
    is_counted = name == "sem" or not is_sure or (least > 0 and own.identity is not None)
    ops = [own.op, "count"] if is_counted else [own.op]
    results = run(values, ops, skipna=bool(skipna), **options_of(name, given))
    value = results[own.op] if own.identity is None else np.ma.filled(results[own.op], own.identity)
    if not is_counted:
        return Result(value)
    count = np.ma.filled(results["count"], 0)
    with np.errstate(all="ignore"):
        return Result(value / np.sqrt(count) if name == "sem" else value, count < least)


def in_order(name: str, given: dict[str, Any], labels: Any, values: Any) -> Result | None:
    """For one of ``IN_ORDER``. A row of no group is missing."""
    kind, is_masked = values.dtype.kind, np.ma.isMaskedArray(values)
    is_float, is_apart = kind == "f" and not is_masked, False
    if labels is not None and nd4numba.min(labels) < 0:
        is_apart = labels[:, None] < 0
    if name in ("ffill", "bfill"):
        if kind == "b" and is_apart is not False:  # pandas makes objects of them
            return None
        function = getattr(nd4numba, name)
        return Result(function(values, 0, limit=given.get("limit"), labels=labels), is_apart)
    if name == "rank":
        return Result(nd4numba.rank(values, 0, labels=labels, **options_of(name, given)))
    if name == "interpolate":
        filled = nd4numba.interpolate_na(values, 0) if is_float else None
        return None if filled is None else Result(nd4numba.ffill(filled, 0, out=filled))
    skipna = bool(given.get("skipna", True))
    if kind in "bmM" or not (is_float or (skipna and is_apart is False)):
        return None
    if not skipna and name in ("cummax", "cummin") and labels is not None:
        return None  # pandas does not spread a group's NaN
    result = getattr(nd4numba, name)(values, 0, labels=labels, skipna=skipna)
    if is_float and nd4numba.anynan(values):
        np.copyto(result, values, where=values != values)
    return Result(result, np.ma.getmask(values))
