"""Several reductions in one trip through memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.core import route
from nd4numba.core.over.axes import Axes
from nd4numba.parameters import described

from .named import Ops
from .registry import Axis, Result


def run_together(
    caller: str, x: Any, op: Any, axis: Axis, out: Any, keywords: Mapping[str, Any], y: Any = None
) -> Any:
    is_matrix, keepdims = isinstance(x, np.matrix), keywords.get("keepdims")
    keepdims = route.keeps_two_axes(axis, keepdims) if is_matrix else keepdims
    ops = Ops.of(caller, op, keywords, Axes, axis, keepdims)
    outs = ops.outs(out)
    results = route.run(ops.calls, ops.take_in(x if y is None else (x, y), keywords, outs), outs)
    if is_matrix:
        results = [r if r is o else arrays.as_matrix(r) for r, o in zip(results, outs, strict=True)]
    return ops.packed(results)


@described(
    x="An array, or a pair of them for reductions of two.",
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
) -> dict[str, Any]:
    """Several reductions as a dict, by name. All but order statistics share one reading of ``x``.

    >>> aggregate([[1.0, 2.0], [3.0, 6.0]], ["mean", "max"], axis=0)
    {'mean': array([2., 4.]), 'max': array([3., 6.])}
    """
    if isinstance(names, str):
        raise TypeError(f"aggregate: expected a list of names, such as [{names!r}]")
    return run_together("aggregate", x, list(names), axis, out, keywords)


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
    return run_together("moments", x, "moments", axis, out, keywords)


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
    return run_together("minmax", x, "minmax", axis, out, keywords)
