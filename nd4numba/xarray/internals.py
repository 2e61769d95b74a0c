"""All that the accessor reads of xarray's objects beyond their documented interface.

Test each new release of xarray against this file before raising the bound on it.
"""

from __future__ import annotations

import inspect
from collections.abc import Hashable
from typing import Any, NamedTuple

import xarray as xr
from xarray.core import groupby

# An array's operators defer only to one of these. Ours overrides all that it would inherit.
AnyGroupBy: Any = groupby.DataArrayGroupBy


class Grouper(NamedTuple):
    """One of the things that a ``groupby`` groups by."""

    name: Hashable  # of the result's dimension
    index: Any  # pandas', with an entry for every group
    attrs: Any
    replaces: Hashable | None  # the dimension that its labels lie along, if they have only one


def codes_of(grouped: Any) -> xr.Variable:
    """Each element's group, flat over all the groupers, or -1."""
    return grouped.encoded.codes.variable


def groupers_of(grouped: Any, is_resampled: bool) -> list[Grouper]:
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
