"""Any reduction of the elements so far, with equal weights or with weights that decay."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from nd4numba import arrays, spec
from nd4numba.core import literals
from nd4numba.core.call import describe
from nd4numba.core.over.running import Expanding
from nd4numba.core.times import Times, number_of_steps
from nd4numba.options.series import Decaying
from nd4numba.parameters import OF_SEVERAL, described

from .named import Ops, by_name
from .registry import LAST, chosen_axis

_RANGES = {
    "alpha": "above 0 and at most 1",
    "span": "1 or more, and finite",
    "com": "0 or more, and finite",
    "halflife": "above 0, and finite",
}


@described(
    **OF_SEVERAL,
    axis="The axis to run along.",
    min_count="The fewest elements that must have counted so far.",
    fill="The result where fewer have, and for an element of no group. With none it is NaN or "
    "NaT, and for integers an error.",
)
def running(
    x: Any,
    op: Any,
    axis: int = LAST,
    *,
    labels: Any = None,
    reverse: bool = False,
    min_count: int = 1,
    fill: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """A reduction of the elements so far, in its own dtype. The result has the shape of ``x``.

    >>> running([1, 5, 3, 2], "mean")
    array([1.  , 3.  , 3.  , 2.75])
    >>> running([1, 5, 3, 2], "sum", labels=[0, 1, 0, 1])
    array([1, 5, 4, 7])
    """
    name = "running"
    axis = chosen_axis(name, axis, x)
    ops = Ops.of(name, op, options, Expanding, axis, reverse, min_count, fill)
    return ops.along_axis(x, options, out, labels)


@described(
    **OF_SEVERAL,
    op='``"mean"``, ``"sum"``, ``"var"``, ``"std"``, ``"covariance"`` or ``"correlation"``, '
    'perhaps after ``"nan"``. A list gives a dict.',
    axis="The axis to run along.",
    alpha="What share of its weight an element loses at each step: above 0, and at most 1.",
    span="The same, as ``alpha = 2 / (span + 1)``.",
    com="The same, as ``alpha = 1 / (com + 1)``.",
    halflife="The same, as the steps in which a weight halves. With ``times``, it is a time.",
    adjust="If false, the result is the recursion ``(1 - alpha) * previous + alpha * element``.",
    ignore_na="An element that does not count takes no step either.",
    bias="If false, correct a variance or a covariance for a small sample.",
    min_count="The fewest elements that must have counted so far. Before that it gives NaN.",
)
def ewm(
    x: Any,
    op: Any,
    axis: int = LAST,
    *,
    alpha: float | None = None,
    span: float | None = None,
    com: float | None = None,
    halflife: Any = None,
    times: Any = None,
    adjust: bool = True,
    ignore_na: bool = False,
    bias: bool = False,
    min_count: int = 1,
    labels: Any = None,
    out: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Any:
    """An exponentially weighted statistic of the elements so far, as pandas defines it.

    ``"nanmean"`` is what pandas computes, and a NaN spoils ``"mean"`` from there on.

    >>> ewm([1, 4, 6], "mean", alpha=0.5, adjust=False)
    array([1.  , 2.5 , 4.25])
    """
    name, ways = "ewm", {"alpha": alpha, "span": span, "com": com, "halflife": halflife}
    given = [key for key, value in ways.items() if value is not None]
    if len(given) != 1:
        problem = f"{' and '.join(given)} each give the decay" if given else "it needs a decay"
        raise ValueError(f"{name}: {problem}; pass one of alpha, span, com and halflife")
    if times is not None and (halflife is None or not adjust):
        raise ValueError(f"{name}: times needs halflife= and adjust=True")
    times = None if times is None else Times.of(name, times)
    rates = _by_time(name, times, halflife) if times else _by_step(name, given[0], ways[given[0]])
    flags = bool(adjust), bool(ignore_na), bool(bias), times and times.clock.str
    axis = chosen_axis(name, axis, x)
    ops = literals.parsed(_decaying_ops, name, op, axis, min_count, bool(skipna), *rates, *flags)
    return ops.along_axis(x, {"where": where}, out, labels, times)


def _by_step(caller: str, way: str, value: Any) -> tuple[float, float]:
    """What a weight keeps in one step and what it loses, each with its own accuracy."""
    if way == "halflife":
        if steps := number_of_steps(caller, way, value):
            return 0.5 ** (1 / float(steps)), -math.expm1(-math.log(2) / steps)
    elif way == "alpha":
        if 0 < (alpha := arrays.number(caller, way, value)) <= 1:
            return 1.0 - alpha, float(alpha)
    else:
        number = arrays.number(caller, way, value)
        if 0 <= (com := (number - 1) / 2 if way == "span" else number) < math.inf:
            return com / (1 + com), 1 / (1 + com)
    raise ValueError(f"{caller}: {way} must be {_RANGES[way]}, not {value!r}")


def _by_time(caller: str, times: Times, halflife: Any) -> tuple[float, float]:
    """The logarithm of what it keeps in a unit of the times, and what it loses in a half-life."""
    if not (length := times.length(caller, "halflife", halflife)):
        raise ValueError(f"{caller}: halflife must be {_RANGES['halflife']}, not {halflife!r}")
    return -math.log(2) / length, 0.5


def _decaying_ops(
    caller: str, op: Any, axis: Any, min_count: Any, skipna: bool, *fields: Any
) -> Ops:
    *numbers, clock = fields
    options = dataclasses.replace(Decaying(*numbers), clock=clock and np.dtype(clock))
    # With no element each reducer gives NaN itself, so up to 1 there is nothing to count.
    least = arrays.whole_number(caller, "min_count", min_count, least=0)
    over, calls = Expanding.of(caller, axis, False, least if least > 1 else 0, None), {}
    for name, one in by_name(caller, op if isinstance(op, list | tuple) else [op]).items():
        source = spec.DECAYING.get(name.removeprefix("nan")) if isinstance(one, str) else None
        if source is None:
            raise ValueError(f"{caller}: op must be one of {list(spec.DECAYING)}, not {name!r}")
        if source is spec.DECAYING["sum"] and not options.adjust:
            raise ValueError(f"{caller}: a sum needs adjust=True; without it, it is the mean")
        skips = skipna or name.startswith("nan")
        calls[name] = one, [describe(source, f"{caller} ({name})", options, over, None, skips)]
    return Ops.of_calls(caller, calls, isinstance(op, list | tuple))
