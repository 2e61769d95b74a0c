"""Carrying a partial result over to wider dtypes, as when floats follow integers in a stream.

A reducer's fields keep their meaning whatever the dtype, so most need only a cast.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from nd4numba.arrays import Array
from nd4numba.dtypes import INT64, UINT64, DType, is_complex, is_time
from nd4numba.kernels.plans import partials
from nd4numba.kernels.plans.engine import Bound
from nd4numba.kernels.plans.partials import Partial

from .partial import Kernels, PartialResult

Fields = Mapping[str, Array]


def widened(old: PartialResult, kernels: Kernels, caller: str) -> PartialResult:
    """The same elements, as the ``kernels`` would have taken them in."""
    changed = []
    for before, after, partial in zip(old.kernels.ops, kernels.ops, old.partials, strict=True):
        fields, was, now = partial.arrays(), partials.identity(before), partials.identity(after)
        if not (fields.keys() == now.keys() or _are_alike(before, after)):
            name, dtype = next(
                one for one in kernels.read.items() if one[1] != old.kernels.read[one[0]]
            )
            raise TypeError(
                f"{caller}: some batches of {name} have dtype {dtype} and others "
                f"{old.kernels.read[name]}; give them one with astype"
            )
        # One field alone may be the identity and still come of elements: a maximum of 0 in uint8.
        is_empty = np.all([field == was[name] for name, field in fields.items()], 0)
        is_empty = (is_empty & (len(fields) > 1)) | old.emptied
        if is_time(source := old.kernels.read["x"]):
            fields = _in_unit(fields, before, source, kernels.read["x"])
        with np.errstate(all="ignore"):
            new = {name: _field(name, fields, before, now) for name in now}
        for name in (
            now.keys() - fields.keys() if hasattr(reducer := _reducer(after), "powers") else ()
        ):
            if name.endswith("_scale"):  # it is 1, unless there were only zeros, which have no size
                held = [
                    n
                    for n, p in reducer.powers().items()
                    if getattr(p, name.removesuffix("_scale"))
                ]
                is_zero = np.all([new[n] == 0 for n in held if n in fields], 0)
                new[name] = np.where(is_zero, now[name], 1.0)
        changed.append(Partial.of({n: np.where(is_empty, now[n], new[n]) for n in now}))
    return PartialResult(kernels, changed, old.emptied, old.masked, old.length)


def _are_alike(before: Bound, after: Bound) -> bool:
    """Complex numbers have reducers of their own, and a user's fields may mean anything."""
    was, now = before.specialization, after.specialization
    return was.arithmetic.is_stored and is_complex(was.inputs[0]) == is_complex(now.inputs[0])


def _reducer(op: Bound) -> Any:
    return op.specialization.arithmetic(op.specialization, ())


def _field(name: str, fields: Fields, op: Bound, identity: Fields) -> Array:
    """A sum may be split otherwise: into ``rest`` for 64-bit integers, and ``_low`` for floats."""
    dtype, whole = identity[name].dtype, name.removesuffix("_low")
    if name == "factor" and "product" in fields:
        fields = {"factor": fields["product"]}
    if whole not in fields:
        return identity[name]
    value = fields[whole]
    if value.dtype == INT64 and op.params and op.params[0].dtype == UINT64:
        value = value.view(UINT64)
    if dtype.kind != "f":
        return value.astype(dtype)
    others = [
        f"{whole}_low",
        *(["rest", "rest_low"] if whole == "sum" and "rest" not in identity else []),
    ]
    exact = sum((fields[other] for other in others if other in fields), value.astype(np.longdouble))
    near = np.where(np.isfinite(value), exact, value).astype(dtype)
    return near if name == whole else np.where(np.isfinite(near), exact - near, 0).astype(dtype)


def _in_unit(fields: Fields, op: Bound, source: DType, target: DType) -> dict[str, Array]:
    """Dates and durations are counts of their unit."""
    offset = getattr(_reducer(op), "offset", 0)
    origin, one = np.array([0, 1]).view(source).astype(target).view(INT64)
    changed = dict(fields)
    for name in fields.keys() & {"best", "least", "most", "value"}:
        changed[name] = (fields[name] + offset).view(source).astype(target).view(INT64) - offset
    if "wraps" in fields:  # in Python's integers, which hold a sum in any unit
        exact = (fields["sum"].astype(object) + fields["wraps"].astype(object) * 2**64) * int(one)
        wraps = (exact + 2**63) // 2**64
        changed |= {"sum": (exact - wraps * 2**64).astype(INT64), "wraps": wraps.astype(INT64)}
    if "total_high" in fields:
        if source.kind == "M" and np.datetime_data(source)[0] in "YM":
            raise TypeError(f"a mean of {source} cannot go on in {target}; convert the batches")
        total = (fields["total_high"].astype(np.longdouble) + fields["total_low"]) * (one - origin)
        changed |= {
            "total_high": total.astype(float),
            "total_low": (total - total.astype(float)).astype(float),
        }
    return changed
