"""The steps along whole dimensions, which groups build on: reductions, what keeps the shape, and
the search for an extreme's coordinate."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import xarray as xr

import nd4numba
from nd4numba.dtypes import Duration, is_integer

from .assembly import Dims, assemble, by_xarray, dims_of
from .locating import located
from .methods import MAPS
from .operation import Applied, Operation, times_along

Locate = Callable[[xr.Variable], xr.Variable]


def over(operation: Operation, applied: Applied, dims: Dims) -> list[xr.Variable]:
    """The plain reduction of one variable."""
    x, axes = applied.x, applied.axes(dims)
    if not axes and operation.leaves_alone and x.ndim:
        return [x.variable]
    left = (*operation.extra_dims, *(dim for dim in x.dims if dim not in dims))
    return [xr.Variable(left, result) for result in applied.plainly(axes)]


def scan(
    owner: Any, op: Any, dim: Any, options: dict[str, Any], way: str | None = None,
    labels: xr.Variable | None = None,
) -> Any:  # fmt: skip
    """A scan or a map. Or a reduction, if the ``way`` is ``"running"`` or ``"ewm"``."""
    operation = Operation(op, owner, options)
    name, dims = operation.name, dims_of(operation.name, dim, owner.dims)
    takes_one = way or name == "detrend" or (labels is not None and name not in MAPS)
    if takes_one and len(dims) != 1:
        raise ValueError(f"{way or name}: name one dimension, not {dims}")
    is_timed = isinstance(options.get("halflife"), Duration)
    is_timed |= name == "detrend" and dims[0] in owner.coords

    def run(applied: Applied) -> list[xr.Variable]:
        x, axes = applied.x, applied.axes(dims)
        if not axes:
            return [x.variable]
        if is_timed:
            applied.options.setdefault("times", times_along(x, dims[0], name == "detrend"))
        if labels is not None:
            sizes = {x.dims[axis]: x.shape[axis] for axis in axes}
            applied.options["labels"] = labels.set_dims(sizes).values
        if way:
            results = applied.running(getattr(nd4numba, way), axes[0])
            return [xr.Variable((*operation.extra_dims, *x.dims), one) for one in results]
        for axis in [axes] if name in MAPS and not takes_one else axes:
            applied.arrays = applied.plainly(axis)
        return [xr.Variable(x.dims, applied.arrays[0])]

    def theirs(names: list[Hashable]) -> Any:
        return {one: owner[one] for one in names if set(dims).isdisjoint(owner[one].dims)}

    return assemble(owner, operation, run, dims, {}, theirs, keeps_coords=True)


def search(
    owner: Any, extreme: str, dim: Any, fill_value: Any, options: dict[str, Any],
    reduce: Callable[[Operation, Applied, Dims, Locate], list[xr.Variable]] | None = None,
    coords: dict[Any, Any] | None = None,
) -> Any:  # fmt: skip
    """For groups, ``reduce`` finds the indices and has them located, and there are new
    ``coords``."""
    name, operation = f"idx{extreme}", Operation(f"arg{extreme}", owner, {**options, "fill": -1})
    dims = dims_of(name, dim, owner.dims)
    if len(dims) != 1 or dims[0] not in owner.coords:
        raise ValueError(f"{name}: name one dimension that has a coordinate, not {dims}")
    labels = owner[dims[0]]
    if not labels.size:
        raise ValueError(f"{name}: the dimension {dims[0]!r} is empty")

    def run(applied: Applied) -> list[xr.Variable]:
        can_miss = applied.options["skipna"] and not is_integer(applied.x.dtype)

        def locate(index: xr.Variable) -> xr.Variable:
            return located(labels.variable, index, can_miss, fill_value)

        own = dims_of(name, dims, applied.x.dims)
        if reduce:
            return reduce(operation, applied, own, locate)
        return list(map(locate, over(operation, applied, own)))

    result = assemble(owner, operation, run, dims, coords or {}, lambda names: {})
    is_array = isinstance(owner, xr.DataArray)
    for array in [result] if is_array else result.data_vars.values():
        array.attrs = labels.attrs if operation.keeps_attrs else {}
    return result.rename(labels.name) if is_array and not coords else result


def reduce(owner: Any, op: Any, dim: Any, options: dict[str, Any]) -> Any:
    operation = Operation(op, owner, options)
    name, dims = operation.name, dims_of(operation.name, dim, owner.dims)
    if name == "quantile":  # xarray's drops these
        owner = owner.drop_vars([key for key, one in owner.coords.items() if not one.ndim])

    def theirs(names: list[Hashable]) -> Any:
        return by_xarray(owner[names], operation, dim=set(dims) & set(owner[names].dims))

    def run(applied: Applied) -> list[xr.Variable]:
        results = over(operation, applied, dims)
        kept = (*operation.extra_dims, *applied.x.dims)
        return [one.set_dims(kept) for one in results] if operation.keepdims else results

    result = assemble(owner, operation, run, dims, {}, theirs)
    if not operation.gives_indices or dim is None or isinstance(dim, str):
        return result
    if isinstance(owner, xr.Dataset):
        raise ValueError(f"{name}: a Dataset takes one dimension, not {dim!r}")
    places, inner = {}, 1  # xarray gives an index along each of several dimensions
    for one in reversed([one for one in owner.dims if one in dims]):
        places[one] = (result // inner % owner.sizes[one]).where(result >= 0, result)
        inner *= owner.sizes[one]
    return {one: places[one] for one in dims}
