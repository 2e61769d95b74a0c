"""Lining up xarray's arrays by the names of their dimensions, and by their coordinates."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .readers import lineage, read


@functools.lru_cache(256)
def _is_labelled(kind: type) -> bool:
    return not {"xarray.DataArray", "xarray.NamedArray"}.isdisjoint(lineage(kind))


def is_labelled(value: Any) -> bool:
    kind: type = type(value)
    return _is_labelled(kind)


def lined_up(caller: str, given: Mapping[str, Any], joins: bool) -> dict[str, Any]:
    """The operands, with each labelled one laid along the axes of ``x``.

    With ``joins``, ``y`` may bring dimensions that ``x`` lacks, as in xarray's arithmetic.
    """
    lined = dict(given)
    x, named = given.get("x"), [key for key, value in given.items() if is_labelled(value)]
    if x is None or not set(named) - {"x"}:
        return lined
    if "x" not in named:
        lined["x"] = x if hasattr(x, "shape") else read(x)
        return lined | {key: _beside_bare(caller, key, given[key], lined["x"]) for key in named}
    dims, leaders = x.dims, ["x"]
    if joins and "y" in named:
        more = [dim for dim in given["y"].dims if dim not in dims]
        dims = given["y"].dims if more and set(dims) < set(given["y"].dims) else (*dims, *more)
        leaders.append("y")
    for key in named:
        if extra := [dim for dim in given[key].dims if dim not in dims]:
            raise ValueError(f"{caller}: {key} has the dimension {extra[0]!r}, but x has {x.dims}")
        for leader in itertools.takewhile(key.__ne__, leaders):
            lined[key] = in_order_of(caller, key, lined[key], lined[leader], lined[leader].dims)
    for key in named:
        lined[key] = _placed(lined[key], [dims.index(dim) for dim in lined[key].dims], len(dims))
    return lined


def along(caller: str, key: str, value: Any, x: Any, axes: Sequence[int]) -> Any:
    """``value``, which lies along some ``axes`` of ``x``, in their order if both are labelled."""
    if not (is_labelled(value) and is_labelled(x)):
        return value
    dims = [x.dims[axis] for axis in axes if axis < len(x.dims)]
    if set(dims) != set(value.dims):
        raise ValueError(
            f"{caller}: {key} has dimensions {value.dims}, but x is reduced over {dims}"
        )
    return in_order_of(caller, key, value, x, dims).transpose(*dims)


def in_order_of(caller: str, key: str, value: Any, x: Any, dims: Sequence[Hashable]) -> Any:
    """``value`` with its coordinates along ``dims`` in the order of those of ``x``."""
    for dim in dims:
        if dim not in value.dims:
            continue
        present, wanted = (getattr(one, "indexes", {}).get(dim) for one in (value, x))
        fits = value.sizes[dim] == x.sizes[dim]
        if fits and present is not None and wanted is not None and not present.equals(wanted):
            fits = present.is_unique and wanted.is_unique and wanted.isin(present).all()
            value = value.isel({dim: present.get_indexer(wanted)}) if fits else value
        if not fits:
            raise ValueError(
                f"{caller}: {key} has other coordinates along {dim!r} than the array beside it; "
                "line them up with xarray.align first"
            )
    return value


def _placed(value: Any, axes: Sequence[int], rank: int) -> Any:
    """The data, with its dimensions at ``axes``, and length 1 along the others."""
    data = read(value).transpose(np.argsort(axes).tolist())
    return data[(*(slice(None) if axis in axes else None for axis in range(rank)), ...)]


def _beside_bare(caller: str, key: str, value: Any, x: Any) -> Any:
    """With no names to go by, only the lengths can say where a dimension belongs."""
    long = value.isel({dim: 0 for dim, size in value.sizes.items() if size == 1})
    shape = x.shape or ()
    options = [[axis for axis, n in enumerate(shape) if n in (size, None)] for size in long.shape]
    fitting = (axes for axes in itertools.product(*options) if len(set(axes)) == len(axes))
    places = list(itertools.islice(fitting, 2))
    if len(places) > 1:
        raise ValueError(
            f"{caller}: {key}, with dimensions {value.dims}, could lie along more than one axis of "
            f"the unlabelled x of shape {shape}; pass x as a DataArray, or {key} as an array "
            "that broadcasts"
        )
    return _placed(long, places[0], len(shape)) if places and value.ndim <= len(shape) else value
