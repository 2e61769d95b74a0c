"""Operations by group, on the labels that xarray's groupers make."""

from __future__ import annotations

import functools
import importlib.util
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr

import nd4numba
from nd4numba import arrays

from . import internals, steps
from .assembly import Dims, assemble, by_xarray, dims_of
from .operation import Applied, Operation

_GROUP, _NEIGHBOUR = "_group", "_neighbour"


def _has_flox() -> bool:
    return bool(xr.get_options()["use_flox"] and importlib.util.find_spec("flox"))


class Groups:
    def __init__(self, theirs: Any, kept: Dims = ()) -> None:
        """``theirs`` is xarray's ``GroupBy``. Each place along the labels' ``kept`` dimensions has
        groups of its own, as if those were groupers too."""
        codes = internals.codes_of(theirs).compute()
        self.dims: Dims = codes.dims
        self.sizes: dict[Hashable, int] = {dim: codes.sizes[dim] for dim in kept}
        self.coords: dict[Hashable, Any] = {}
        self._replaced: dict[Hashable, Hashable] = {}
        for name, index, attrs, replaced in internals.groupers_of(theirs):
            self.sizes[name] = len(index)
            if type(index).__name__ != "RangeIndex":  # which stands for no coordinate
                self.coords[name] = xr.Variable((name,), index, attrs)
            if replaced is not None:
                self._replaced[name] = replaced

        total, self._kept = math.prod(self.sizes.values()), kept
        if kept:
            shape = [codes.sizes[dim] for dim in kept]
            firsts = np.arange(0, total, total // math.prod(shape)).reshape(shape)
            codes = (codes + xr.Variable(kept, firsts)).where(codes >= 0, -1)

        # An empty group is NaN whatever the op, so only the others are reduced.
        counts = np.bincount(codes.values[codes.values >= 0], minlength=total)
        self._is_present = xr.Variable(_GROUP, counts > 0)
        self._places = np.maximum(np.cumsum(counts > 0) - 1, 0)
        self.labels = codes.copy(data=np.append(self._places, -1)[codes.values])
        self.is_any = bool(counts.any())

    def reduce(self, applied: Applied, dims: Dims) -> list[xr.Variable]:
        """Of the groups that have members, along one dimension."""
        if lacking := [dim for dim in self.dims if dim not in applied.x.dims]:
            applied = applied.expanded({dim: self.labels.sizes[dim] for dim in lacking})
        dims = (*dims, *self._kept)
        x, axes = applied.x, applied.axes(dims)
        labels = self.labels.set_dims({x.dims[axis]: x.shape[axis] for axis in axes}).values
        size = int(self._places[-1]) + 1
        left = [dim for dim in x.dims if dim not in dims]
        left.insert(axes[0], _GROUP)
        results = applied.through(nd4numba.group_reduce, labels, axis=axes, size=size)
        return [xr.Variable((*applied.operation.extra_dims, *left), one) for one in results]

    def repeat(self, variable: xr.Variable) -> xr.Variable:
        """The same values for every group."""
        return variable.set_dims({_GROUP: self._places[-1] + 1, **variable.sizes})

    def unfolded(self, result: xr.Variable, fill: Any = None) -> xr.Variable:
        """With the empty groups too, and a dimension for each grouper."""
        if not self._is_present.values.all():
            result = result.isel({_GROUP: self._places}).where(
                self._is_present, *(() if fill is None else (fill,))
            )
        axis = result.dims.index(_GROUP)
        dims = (*result.dims[:axis], *self.sizes, *result.dims[axis + 1 :])
        shape = (*result.shape[:axis], *self.sizes.values(), *result.shape[axis + 1 :])
        return xr.Variable(dims, result.data.reshape(shape))

    def ordered(self, result: xr.Variable, original: Dims | None) -> xr.Variable:
        """In an array, a group's dimension stands where the ``original`` one did, and any new one
        comes last. In a dataset it comes first. Those of several groupers come last, except where
        flox would have reduced an array along one dimension. So do those that keep a dimension."""
        if len(self.sizes) > 1 and not (original and len(self.dims) == 1 and _has_flox()):
            return result.transpose(..., *self.sizes)
        if original is None:
            return result.transpose(*self.sizes, ...)

        def place(dim: Hashable) -> int:
            dim = self._replaced.get(dim, dim)
            return (
                original.index(dim) if dim in original else len(original) + (dim not in self.sizes)
            )

        return result.transpose(*sorted(result.dims, key=place))


class Grouped:
    """An array or a dataset, and its groups."""

    def __init__(
        self, owner: Any, theirs: Any, of_only: Callable[[list[Hashable]], Any], window: Any = None
    ) -> None:
        """``theirs`` is xarray's ``GroupBy``, of which only the labels are read. ``of_only`` gives
        one for some of a dataset's variables."""
        self.owner, self._theirs, self._of_only = owner, theirs, of_only
        self.window = window
        if window is not None:
            self.window = arrays.whole_number("groupby", "window", window, least=1)
            if len(self.groups.dims) != 1:
                raise ValueError(
                    f"groupby: a window needs labels along one dimension, not {self.groups.dims}"
                )

    @classmethod
    def of(cls, theirs: Any) -> Grouped:
        return cls(internals.owner_of(theirs), theirs, functools.partial(internals.of_only, theirs))

    @functools.cached_property
    def groups(self) -> Groups:
        return Groups(self._theirs)

    def why_not(self, name: str, dim: Any) -> str | None:
        """Why xarray should take a call that it has a method for."""
        owner, own = self.owner, set(internals.codes_of(self._theirs).dims)
        if self.window is not None:
            return None
        if not own <= set(owner.dims) or internals.has_levels(self._theirs):
            return "its groups overlap, or are those of a MultiIndex"
        if len(self.groups.sizes) > 1 and not own.isdisjoint(self.groups.sizes):
            return "it groups by several things, and keeps the coordinates along one of them"
        try:
            dims = own if dim is None else set(dims_of(name, dim, owner.dims))
        except ValueError:
            return "it has no such dimension"
        if own.isdisjoint(dims):
            return "it keeps the dimensions of the groups"
        if not (self.groups.is_any and all(owner.sizes.values())):
            return "it is empty"
        is_array = isinstance(owner, xr.DataArray)
        is_in_order = name.startswith("cum") or name in ("first", "last")
        is_everywhere = is_array or all(own <= set(one.dims) for one in owner.values())
        if (is_in_order or not own <= dims) and not is_everywhere:
            return "a variable lacks the groups' dimension"
        if name.startswith("cum") and (len(dims | own) > 1 or self.groups.labels.values.min() < 0):
            return "it runs along several dimensions, or through elements of no group"
        return None

    def _shaped(self, groups: Groups, result: xr.Variable, fill: Any = None) -> xr.Variable:
        original = self.owner.dims if isinstance(self.owner, xr.DataArray) else None
        return groups.ordered(groups.unfolded(result, fill), original)

    def reduce(
        self, op: Any, dim: Any = None, fill_value: Any = None, engine: Any = None, **options: Any
    ) -> Any:
        """``engine`` is advice for flox, and so is any ``method`` but a quantile's."""
        owner, groups = self.owner, self.groups
        options = options if "q" in options else {**options, "method": None}
        operation = Operation(op, owner, options, is_grouped=True, fill_value=fill_value)
        dims = groups.dims if dim is None else dims_of(operation.name, dim, owner.dims)
        if set(groups.dims).isdisjoint(dims):
            return steps.reduce(owner, op, dims, options)
        if kept := tuple(one for one in groups.dims if one not in dims):
            variables = owner.values() if isinstance(owner, xr.Dataset) else ()
            if operation.gives_indices or any(set(groups.dims) - set(x.dims) for x in variables):
                raise ValueError(f"{operation.name}: the groups also lie along {kept[0]!r}")
            groups = Groups(self._theirs, kept)
        if self.window is not None and operation.gives_indices:
            raise ValueError(f"{operation.name}: groups with a window have no index")

        def reduce(applied: Applied) -> list[xr.Variable]:
            if set(groups.dims).isdisjoint(applied.x.dims):
                results = list(map(groups.repeat, steps.over(operation, applied, dims)))
            elif self.window is None:
                results = groups.reduce(applied, dims)
            else:
                windows = applied.x.rolling({groups.dims[0]: self.window}, center=True)
                wide = operation.applied(windows.construct(_NEIGHBOUR))
                results = groups.reduce(wide, (*dims, _NEIGHBOUR))
            return [self._shaped(groups, one, fill_value) for one in results]

        def theirs(names: list[Hashable]) -> Any:
            some = owner.drop_vars(owner.data_vars.keys() - set(names))
            if set(groups.dims) <= set(some.dims):
                along = {} if operation.name in ("first", "last") else {"dim": dim}
                return by_xarray(self._of_only(names), operation, **along)
            same = by_xarray(some, operation, dim=set(dims) & set(some.dims))
            return {
                name: xr.DataArray(
                    self._shaped(groups, groups.repeat(one.variable)), attrs=one.attrs
                )
                for name, one in same.items()
            }

        return assemble(owner, operation, reduce, dims, groups.coords, theirs)

    def _alone(self, name: str, dim: Any) -> Any:
        """The dimensions of a step that takes no window."""
        if self.window is not None:
            raise ValueError(f"{name}: groups with a window have only reductions")
        dims = self.groups.dims if dim is None else dims_of(name, dim, self.owner.dims)
        if missing := [one for one in self.groups.dims if one not in dims]:
            raise ValueError(f"{name}: the groups also lie along {missing[0]!r}")
        return dims

    def scan(self, op: Any, dim: Any = None, way: str | None = None, **options: Any) -> Any:
        for advice in ("engine", "method") if op in ("cumsum", "cumprod") else ():
            options.pop(advice, None)
        dims = self._alone(way or op, dim)
        return steps.scan(self.owner, op, dims, options, way, self.groups.labels)

    def search(self, extreme: str, dim: Any, fill_value: Any, **options: Any) -> Any:
        def reduce(_: Operation, applied: Applied, dims: Dims, locate: Any) -> list[xr.Variable]:
            indices = self.groups.reduce(applied, dims)
            return [self._shaped(self.groups, locate(one), fill_value) for one in indices]

        dims, coords = self._alone(f"idx{extreme}", dim), self.groups.coords
        return steps.search(self.owner, extreme, dims, fill_value, options, reduce, coords)
