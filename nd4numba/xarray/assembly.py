"""Running an operation on each variable, and labelling the results as xarray would."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import xarray as xr

from . import internals
from .methods import SHARED_KEYWORDS
from .operation import Applied, Operation

Dims = tuple[Hashable, ...]
Reduce = Callable[[Applied], list[xr.Variable]]


def dims_of(name: str, dim: Any, known: Iterable[Hashable]) -> Dims:
    known = tuple(known)
    if dim is None or dim is ...:
        return known
    dims = tuple(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else (dim,)
    for one in dims:
        if one not in known:
            raise ValueError(f"{name}: there is no dimension {one!r} among {known}")
    return dims


def coords_without(owner: Any, dims: Collection[Hashable]) -> xr.Coordinates:
    gone = [name for name, coord in owner.coords.variables.items() if set(coord.dims) & set(dims)]
    return (owner.drop_vars(gone) if gone else owner).coords


def named(data: Any, coords: Any, dims: Any, name: Hashable = None, attrs: Any = None) -> Any:
    """A ``DataArray``. Its constructor would take a name of None from a Dask array's key."""
    array = xr.DataArray(data, coords, dims, attrs=attrs)
    array.name = name
    return array


def assemble(
    owner: Any, operation: Operation, reduce: Reduce, dims: Dims, coords: dict[Any, Any],
    theirs: Callable[[list[Hashable]], Any], keeps_coords: bool = False,
) -> Any:  # fmt: skip
    """Like ``owner``, without the coordinates along ``dims``, and with the new ``coords``.

    A dataset may hold strings or cftime bounds beside its numbers. ``theirs`` gives xarray's own
    results for the variables that it is given the names of.
    """
    coords = {**coords, **operation.extra_coords}

    def labelled(x: xr.DataArray) -> list[xr.DataArray]:
        applied, attrs = operation.applied(x), x.attrs if operation.keeps_attrs else None
        results = reduce(applied)
        if (keeps_coords or not dims) and all(one.dims == applied.x.dims for one in results):
            variables = (xr.Variable(one.dims, one.data, attrs) for one in results)
            return [internals.with_variable(applied.x, one) for one in variables]
        kept = coords_without(applied.x, () if keeps_coords else dims)
        return [named(one.data, kept, one.dims, x.name, attrs) for one in results]

    if isinstance(owner, xr.DataArray):
        results: list[Any] = labelled(owner)
    else:
        names = [name for name in owner.data_vars if name not in coords]
        ours = {n: labelled(owner[n]) for n in names if operation.takes(owner.variables[n].dtype)}
        others = [name for name in names if name not in ours]
        rest = theirs(others) if others else {}
        kept, attrs = coords_without(owner, () if keeps_coords else dims), owner.attrs
        results = []
        for index in range(max(map(len, ours.values()), default=1)):
            by_name = {n: ours[n][index] if n in ours else rest.get(n) for n in names}
            arrays = {name: array for name, array in by_name.items() if array is not None}
            variables = {name: array.variable for name, array in arrays.items()}
            gained = {k: v for a in arrays.values() for k, v in a.coords.variables.items()}
            result = xr.Dataset(variables, kept, attrs if operation.keeps_attrs else None)
            results.append(
                result.assign_coords({k: gained[k] for k in gained.keys() - kept.keys()})
            )
    results = [result.assign_coords(coords) if coords else result for result in results]
    return results[0] if len(results) == 1 else tuple(results)


def by_xarray(counterpart: Any, operation: Operation, **keywords: Any) -> Any:
    """What xarray makes of the same call, or nothing if it has no such reduction."""
    is_shared = operation.given.keys() <= SHARED_KEYWORDS
    if not (
        is_shared and hasattr(xr.Dataset, operation.name) and hasattr(counterpart, operation.name)
    ):
        return {}
    return getattr(counterpart, operation.name)(**keywords, **operation.given).data_vars
