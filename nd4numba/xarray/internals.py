"""All that we read of xarray's objects beyond their documented interface.

Test each new release of xarray against this file before raising the bound on it.
"""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
from collections.abc import Hashable
from typing import Any, NamedTuple

import xarray as xr
from xarray.core import groupby, resample

# An array's operators defer only to one of these. Ours overrides all that it would inherit.
AnyGroupBy: Any = groupby.DataArrayGroupBy

# A ``Weighted`` calls these for each variable.
WEIGHTED = {f"_weighted_{name}": name for name in ("sum", "mean", "var", "std")}


def _module(name: str) -> Any:
    return importlib.import_module(f"xarray.{name}")


@functools.cache
def places() -> dict[str, list[Any]]:
    """The classes and modules that have seams. It tries all else that this file reads, so that an
    ``AttributeError`` or an ``ImportError`` tells of a release that has changed."""
    array = xr.DataArray([0.0], {"t": xr.date_range("2000", periods=1)}, name="a")
    owners = array, array.to_dataset()
    grouped = [made for one in owners for made in (one.groupby("t"), one.resample(t="D"))]
    for one in grouped:
        groupers_of(one), has_levels(one), has_lazy_labels(one)
    with_variable(array, array.variable)
    of_only(grouped[-1], []), array_functions(), parts_of(array.rolling(t=1))
    min_periods_of(owners[1].rolling(t=1), "a"), interpolation_index(array, "t", True)
    return {
        "Variable": [xr.Variable],
        "GroupBy": list(map(type, grouped)),
        "Rolling": [type(one.rolling(t=1)) for one in owners],
        "Weighted": [type(one.weighted(array)) for one in owners],
        "RollingExp": [_module("computation.rolling_exp").RollingExp],
        "missing": [_module("core.missing")],
    }


@functools.cache
def array_functions() -> dict[str, Any]:
    """What xarray's methods hand to ``Variable.reduce`` and ``Variable.coarsen``, by our names."""
    own = ("sum", "prod", "mean", "var", "std", "median", "min", "max", "argmin", "argmax", "count")
    names = {name: name for name in (*own, "cumsum", "cumprod")} | {
        "any": "array_any",
        "all": "array_all",
    }
    return {name: getattr(_module("core.duck_array_ops"), theirs) for name, theirs in names.items()}


def interpolation_index(array: Any, dim: Hashable, use_coordinate: Any) -> Any:
    """As floats, with dates in nanoseconds."""
    return _module("core.missing").get_clean_interp_index(array, dim, use_coordinate)


def within_limit(array: Any, dim: Hashable, limit: int) -> Any:
    return _module("core.missing")._get_valid_fill_mask(array, dim, limit)


def decay_of(theirs: Any) -> tuple[Any, Hashable, float, float]:
    """Of a ``RollingExp``: the array or dataset, the dimension, ``alpha`` and ``min_weight``."""
    return theirs.obj, theirs.dim, theirs.alpha, theirs.min_weight


def begin_decay(theirs: Any, owner: Any, windows: Any, kind: str, min_weight: float) -> None:
    """The other way, for its constructor."""
    theirs.dim, window = next(iter(windows.items()))
    theirs.alpha = _module("computation.rolling_exp")._get_alpha(**{kind: window})
    theirs.obj, theirs.min_weight = owner, min_weight


class Grouper(NamedTuple):
    """One of the things that a ``groupby`` groups by."""

    name: Hashable  # of the result's dimension
    index: Any  # pandas', with an entry for every group
    attrs: Any
    replaces: Hashable | None  # the dimension that its labels lie along, if they have only one


def with_variable(array: Any, variable: xr.Variable) -> Any:
    """With the same name and coordinates, which the public ways would check or copy."""
    return array._replace(variable)


def codes_of(grouped: Any) -> xr.Variable:
    """Each element's group, flat over all the groupers, or -1."""
    return grouped.encoded.codes.variable


def has_lazy_labels(grouped: Any) -> bool:
    return codes_of(grouped).chunks is not None


def has_levels(grouped: Any) -> bool:
    """Whether it groups by a ``MultiIndex``, or by a level of one."""
    indexes = owner_of(grouped).xindexes
    return any(one.name in indexes and indexes.is_multi(one.name) for one in grouped.groupers)


def owner_of(grouped: Any) -> Any:
    return grouped._original_obj


def of_only(grouped: Any, names: list[Hashable]) -> Any:
    """The same groups of only these of a dataset's variables."""
    some, others = copy.copy(grouped), owner_of(grouped).data_vars.keys() - set(names)
    some._original_obj, some._obj = (one.drop_vars(others) for one in (owner_of(some), some._obj))
    return some


def groupers_of(grouped: Any) -> list[Grouper]:
    is_resampled = isinstance(grouped, resample.Resample)
    return [
        Grouper(
            one.codes.dims[0] if is_resampled else one.name,
            one.full_index,
            one.codes.attrs,
            one.group.dims[0] if one.group.ndim == 1 else None,
        )
        for one in grouped.groupers
    ]


def parts_of(rolling: Any) -> tuple[Any, dict[Hashable, int], dict[Hashable, bool]]:
    """The array or dataset; the length of each dimension's window; and whether it is centred."""
    lengths = dict(zip(rolling.dim, rolling.window, strict=True))
    return rolling.obj, lengths, dict(zip(rolling.dim, rolling.center, strict=True))


def min_periods_of(rolling: Any, name: Hashable) -> int:
    """In a dataset, that of the variable with this ``name``."""
    is_array = isinstance(rolling.obj, xr.DataArray)
    return (rolling if is_array else rolling.rollings[name]).min_periods


def public_members(kind: type) -> set[str]:
    """With its operators, but not those of every object."""
    ignored = {"__init__", "__init_subclass__", "__class_getitem__"}
    members = {name: one for base in kind.__mro__[-2::-1] for name, one in vars(base).items()}
    return {
        name
        for name, member in members.items()
        if not name.startswith("_") or (name.endswith("__") and inspect.isfunction(member))
    } - ignored
