"""What ``.nd`` gives, and its grouped, moving and weighted forms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

import nd4numba
from nd4numba.dtypes import is_integer

from . import internals
from .assembly import Dims, assemble, by_xarray, coords_without, dims_of, named
from .grouping import Groups, hollow
from .locating import located
from .methods import REDUCTIONS, described_as_search, with_methods
from .operation import Applied, Operation


def _over(operation: Operation, applied: Applied, dims: Dims) -> list[xr.Variable]:
    x, axes = applied.x, applied.axes(dims)
    if not axes and operation.leaves_alone and x.ndim:
        return [x.variable]
    left = (*operation.extra_dims, *(dim for dim in x.dims if dim not in dims))
    return [xr.Variable(left, result) for result in applied.plainly(axes)]


@with_methods(REDUCTIONS)
@with_methods(["cumsum", "cumprod", "nancumsum", "nancumprod"], "_scan")
@with_methods(["topk", "histogram"], "_several")
class Accessor:
    """nd4numba's reductions by dimension name, with xarray's defaults and coordinates."""

    def __init__(self, owner: xr.DataArray | xr.Dataset) -> None:
        self._owner: Any = owner

    def reduce(self, op: Any, dim: Any = None, **options: Any) -> Any:
        """Reduce the dimensions ``dim`` by ``op``, which may be one of your own reductions.

        The ``options`` go to it. The second array of two is ``y=``.
        """
        owner, operation = self._owner, Operation(op, self._owner, options)
        name, dims = operation.name, dims_of(operation.name, dim, owner.dims)
        if name == "quantile":  # xarray's drops these
            owner = owner.drop_vars([key for key, one in owner.coords.items() if not one.ndim])

        def theirs(names: list[Hashable]) -> Any:
            return by_xarray(owner[names], operation, dim=set(dims) & set(owner[names].dims))

        def reduce(applied: Applied) -> list[xr.Variable]:
            results = _over(operation, applied, dims)
            kept = (*operation.extra_dims, *applied.x.dims)
            return [one.set_dims(kept) for one in results] if operation.keepdims else results

        result = assemble(owner, operation, reduce, dims, {}, theirs)
        if not operation.gives_indices or dim is None or isinstance(dim, str):
            return result
        if isinstance(owner, xr.Dataset):
            raise ValueError(f"{name}: a Dataset takes one dimension, not {dim!r}")
        places, inner = {}, 1  # xarray gives an index along each of several dimensions
        for one in reversed([one for one in owner.dims if one in dims]):
            places[one] = (result // inner % owner.sizes[one]).where(result >= 0, result)
            inner *= owner.sizes[one]
        return {one: places[one] for one in dims}

    @described_as_search
    def idxmax(
        self, dim: Hashable = None, *, skipna: bool | None = None, fill_value: Any = None,
        keep_attrs: bool | None = None,
    ) -> Any:  # fmt: skip
        """The coordinate at which each slice is largest, such as the date of the hottest day."""
        return self._search("max", dim, fill_value, skipna=skipna, keep_attrs=keep_attrs)

    @described_as_search
    def idxmin(
        self, dim: Hashable = None, *, skipna: bool | None = None, fill_value: Any = None,
        keep_attrs: bool | None = None,
    ) -> Any:  # fmt: skip
        """The coordinate at which each slice is smallest."""
        return self._search("min", dim, fill_value, skipna=skipna, keep_attrs=keep_attrs)

    def _search(self, extreme: str, dim: Hashable, fill_value: Any, **options: Any) -> Any:
        owner, name = self._owner, f"idx{extreme}"
        operation = Operation(f"arg{extreme}", owner, {**options, "fill": -1})
        dims = dims_of(name, dim, owner.dims)
        if len(dims) != 1 or dims[0] not in owner.coords:
            raise ValueError(f"{name}: name one dimension that has a coordinate, not {dims}")
        labels = owner[dims[0]]
        if not labels.size:
            raise ValueError(f"{name}: the dimension {dims[0]!r} is empty")

        def search(applied: Applied) -> list[xr.Variable]:
            (index,) = _over(operation, applied, dims_of(name, dims, applied.x.dims))
            can_miss = applied.options["skipna"] and not is_integer(applied.x.dtype)
            return [located(labels.variable, index, can_miss, fill_value)]

        result = assemble(owner, operation, search, dims, {}, lambda names: {})
        is_array = isinstance(owner, xr.DataArray)
        for array in [result] if is_array else result.data_vars.values():
            array.attrs = labels.attrs if operation.keeps_attrs else {}
        return result.rename(labels.name) if is_array else result

    def _scan(self, name: str, dim: Any = None, **options: Any) -> Any:
        owner, operation = self._owner, Operation(name, self._owner, options)
        dims = dims_of(name, dim, owner.dims)

        def scan(applied: Applied) -> list[xr.Variable]:
            for axis in applied.axes(dims):
                applied.arrays = applied.plainly(axis)
            return [
                xr.Variable(
                    applied.x.dims, getattr(applied.arrays[0], "variable", applied.arrays[0])
                )
            ]

        def theirs(names: list[Hashable]) -> Any:
            return {one: owner[one] for one in names if set(dims).isdisjoint(owner[one].dims)}

        return assemble(owner, operation, scan, dims, {}, theirs, keeps_coords=True)

    def _several(self, name: str, dim: Any = None, **options: Any) -> Any:
        """``topk`` has a dimension ``rank``, and ``histogram`` has ``bin`` and ``edge``."""
        owner, operation = self._owner, Operation(name, self._owner, options)
        if isinstance(owner, xr.Dataset):
            raise TypeError(f"{name}: choose one of the variables {list(owner.data_vars)}")
        dims, applied = dims_of(name, dim, owner.dims), operation.applied(owner)
        axes, left = applied.axes(dims), [one for one in owner.dims if one not in dims]
        if operation.keepdims:
            raise TypeError(f"{name}: its results have a dimension of their own, so no keepdims")
        first, second = applied.plainly(axes)
        left.insert(*((min(axes, default=0), "rank") if name == "topk" else (len(left), "bin")))
        label = functools.partial(named, coords=coords_without(owner, dims), dims=left)
        attrs = owner.attrs if operation.keeps_attrs else None
        if name == "topk":
            return label(first, name=owner.name, attrs=attrs), label(second)
        return label(first), named(second, None, "edge", owner.name, attrs)

    def groupby(self, *arguments: Any, **keywords: Any) -> GroupBy:
        """Reductions by group. The ``arguments`` and ``keywords`` are those of xarray's own."""
        return GroupBy(self._owner, "groupby", arguments, keywords)

    def groupby_bins(self, *arguments: Any, **keywords: Any) -> GroupBy:
        """Reductions by bin. The ``arguments`` and ``keywords`` are those of xarray's own."""
        return GroupBy(self._owner, "groupby_bins", arguments, keywords)

    def resample(self, *arguments: Any, **keywords: Any) -> GroupBy:
        """Reductions by period. The ``arguments`` and ``keywords`` are those of xarray's own."""
        return GroupBy(self._owner, "resample", arguments, keywords)

    def rolling(self, *arguments: Any, **keywords: Any) -> Rolling:
        """Moving windows. The ``arguments`` and ``keywords`` are those of xarray's own."""
        return Rolling(self._owner.rolling(*arguments, **keywords))

    def weighted(self, weights: xr.DataArray) -> Weighted:
        """Reductions in which each element counts as much as its ``weights``, as in xarray."""
        return Weighted(self, weights)


@with_methods(["sum", "mean", "var", "std"], "_reduce")
class Weighted:
    """What ``.nd.weighted`` gives."""

    def __init__(self, accessor: Accessor, weights: xr.DataArray) -> None:
        self._accessor, self._weights = accessor, weights

    def _reduce(self, name: str, dim: Any = None, **options: Any) -> Any:
        if name != "sum":
            return self._accessor.reduce(name, dim, **options, weights=self._weights)
        Operation(name, self._accessor._owner, {"weights": self._weights})  # which checks them
        return self._accessor.reduce("sum_product", dim, **options, y=self._weights)


@with_methods([name for name in REDUCTIONS if name not in ("first", "last")])
class GroupBy(internals.AnyGroupBy):  # type: ignore[misc]
    """What ``.nd.groupby`` and ``.nd.resample`` give. Its operators are xarray's own."""

    def __init__(
        self, owner: Any, method: str, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> None:
        self._owner = owner
        self._theirs: Callable[[Any], Any] = lambda one: getattr(one, method)(
            *arguments, **keywords
        )
        self._keys = _names_in([*arguments, keywords, *keywords.values()])
        self._labelled = Groups(self._theirs(hollow(owner, self._keys)), method == "resample")

    def reduce(self, op: Any, dim: Any = None, **options: Any) -> Any:
        """Reduce each group by ``op``, which may be one of your own reductions.

        ``dim`` may name more dimensions than those of the groups. The ``options`` go to ``op``.
        """
        owner, groups, operation = self._owner, self._labelled, Operation(op, self._owner, options)
        dims = groups.dims if dim is None else dims_of(operation.name, dim, owner.dims)
        if set(groups.dims).isdisjoint(dims):
            return Accessor(owner).reduce(op, dims, **options)
        if missing := [one for one in groups.dims if one not in dims]:
            raise ValueError(f"{operation.name}: the groups also lie along {missing[0]!r}")

        def reduce(applied: Applied) -> list[xr.Variable]:
            if set(groups.dims).isdisjoint(applied.x.dims):
                results = list(map(groups.repeat, _over(operation, applied, dims)))
            else:
                results = groups.reduce(applied, dims, operation.extra_dims)
            is_array = isinstance(owner, xr.DataArray)
            return [groups.ordered(one, owner.dims if is_array else None) for one in results]

        def theirs(names: list[Hashable]) -> Any:
            some = owner.drop_vars(owner.data_vars.keys() - set(names) - self._keys)
            if set(groups.dims) - set(some.dims):
                return {name: xr.DataArray(groups.repeat(owner[name].variable)) for name in names}
            return by_xarray(self._theirs(some), operation, dim=dim)

        return assemble(owner, operation, reduce, dims, groups.coords, theirs)

    def _as_xarray(self) -> Any:
        return self._theirs(self._owner)

    def __repr__(self) -> str:
        return f"nd4numba's reductions of {self._as_xarray()!r}"


def _xarrays_own(name: str) -> Any:
    """One of the members that :class:`GroupBy` inherits, for xarray's own object to answer."""
    if not callable(getattr(internals.AnyGroupBy, name)):
        return property(lambda self: getattr(self._as_xarray(), name))

    def method(self: GroupBy, *arguments: Any, **keywords: Any) -> Any:
        """xarray's own method of this name, which is given the ``arguments`` and ``keywords``."""
        return getattr(self._as_xarray(), name)(*arguments, **keywords)

    return method


for _name in internals.public_members(internals.AnyGroupBy) - vars(GroupBy).keys():
    setattr(GroupBy, _name, _xarrays_own(_name))


def _names_in(values: Any) -> set[Hashable]:
    """The variables that the arguments of a ``groupby`` could name."""
    if isinstance(values, str):
        return {values, values.partition(".")[0]}
    is_nested = isinstance(values, list | tuple | Mapping)
    return set().union(*map(_names_in, values)) if is_nested else set()


@with_methods(REDUCTIONS, has_dim=False)
class Rolling:
    """What ``.nd.rolling`` gives. As in xarray, NaN is a gap, and an index counts from the start of
    its window."""

    def __init__(self, theirs: Any) -> None:
        self._owner, self._windows, self._centers = internals.parts_of(theirs)
        self._theirs = theirs

    def reduce(self, op: Any, **options: Any) -> Any:
        """Reduce each window by ``op``, which may be one of your own. The ``options`` go to it."""
        owner, operation = self._owner, Operation(op, self._owner, options)

        def reduce(applied: Applied) -> list[xr.Variable]:
            dims = [dim for dim in self._windows if dim in applied.x.dims]
            if not dims:
                return [applied.x.variable]
            slid = self._slid(operation, applied, dims)
            return [one.transpose(*applied.x.dims, ...) for one in slid]

        def theirs(names: list[Hashable]) -> Any:
            return {n: owner[n] for n in names if self._windows.keys().isdisjoint(owner[n].dims)}

        return assemble(owner, operation, reduce, (), {}, theirs)

    def _slid(
        self, operation: Operation, applied: Applied, dims: list[Hashable]
    ) -> list[xr.Variable]:
        x = applied.x
        along = [(self._windows[dim], x.get_axis_num(dim), self._centers[dim]) for dim in dims]
        window, axis, center = along[0] if len(dims) == 1 else zip(*along, strict=True)
        least = internals.min_periods_of(self._theirs, x.name)
        results = applied.through(
            nd4numba.rolling, window, axis=axis, min_count=least, center=center
        )
        variables = [xr.Variable((*operation.extra_dims, *x.dims), one) for one in results]
        return [self._in_window(variables[0], dims)] if operation.gives_indices else variables

    def _in_window(self, index: xr.Variable, dims: list[Hashable]) -> xr.Variable:
        """From an index that is flat within those dimensions of the array."""
        own: Any = 0
        for dim in dims:
            window, extent = self._windows[dim], index.sizes[dim]
            after = index.dims[index.get_axis_num(dim) + 1 :]
            stride = math.prod(index.sizes[one] for one in after if one in dims)
            starts = np.arange(extent) - (window // 2 if self._centers[dim] else window - 1)
            place = index // stride % extent if len(dims) > 1 else index
            own = own * window + (place - xr.Variable((dim,), starts))
        return own
