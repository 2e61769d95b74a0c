"""The labels that xarray's groupers make, as ``group_reduce`` takes them."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import xarray as xr

import nd4numba

from . import internals
from .assembly import Dims
from .operation import Applied

_GROUP = "_group"


def hollow(owner: Any, kept: Collection[Hashable]) -> Any:
    """With no data but that of the variables ``kept``. To group by a map, xarray would copy it."""
    if isinstance(owner, xr.DataArray):
        return owner.copy(deep=False, data=np.broadcast_to(False, owner.shape))
    data = owner.data_vars
    return owner.copy(data={n: a.variable if n in kept else hollow(a, ()) for n, a in data.items()})


class Groups:
    def __init__(self, theirs: Any, is_resampled: bool) -> None:
        """``theirs`` is xarray's ``GroupBy``."""
        codes = internals.codes_of(theirs).compute()
        self.dims: Dims = codes.dims
        self.sizes: dict[Hashable, int] = {}
        self.coords: dict[Hashable, Any] = {}
        self._replaced: dict[Hashable, Hashable] = {}
        for name, index, attrs, replaced in internals.groupers_of(theirs, is_resampled):
            self.sizes[name] = len(index)
            if type(index).__name__ != "RangeIndex":  # which stands for no coordinate
                self.coords[name] = xr.Variable((name,), index, attrs)
            if replaced is not None:
                self._replaced[name] = replaced

        # An empty group is NaN whatever the op, so only the others are reduced.
        counts = np.bincount(
            codes.values[codes.values >= 0], minlength=math.prod(self.sizes.values())
        )
        self._is_present = xr.Variable(_GROUP, counts > 0)
        self._places = np.maximum(np.cumsum(counts > 0) - 1, 0)
        self._labels = codes.copy(data=np.append(self._places, -1)[codes.values])

    def reduce(self, applied: Applied, dims: Dims, extra_dims: Dims) -> list[xr.Variable]:
        if lacking := [dim for dim in self.dims if dim not in applied.x.dims]:
            applied = applied.expanded({dim: self._labels.sizes[dim] for dim in lacking})
        x, axes = applied.x, applied.axes(dims)
        labels = self._labels.set_dims({x.dims[axis]: x.shape[axis] for axis in axes}).values
        size = int(self._places[-1]) + 1
        left = [dim for dim in x.dims if dim not in dims]
        left.insert(axes[0], _GROUP)
        results = applied.through(nd4numba.group_reduce, labels, axis=axes, size=size)
        return [self._unfolded(xr.Variable((*extra_dims, *left), one)) for one in results]

    def repeat(self, variable: xr.Variable) -> xr.Variable:
        """The same values for every group."""
        return self._unfolded(variable.set_dims({_GROUP: self._places[-1] + 1, **variable.sizes}))

    def _unfolded(self, result: xr.Variable) -> xr.Variable:
        """With the empty groups too, and a dimension for each grouper."""
        if not self._is_present.values.all():
            result = result.isel({_GROUP: self._places}).where(self._is_present)
        axis = result.dims.index(_GROUP)
        dims = (*result.dims[:axis], *self.sizes, *result.dims[axis + 1 :])
        shape = (*result.shape[:axis], *self.sizes.values(), *result.shape[axis + 1 :])
        return xr.Variable(dims, result.data.reshape(shape))

    def ordered(self, result: xr.Variable, original: Dims | None) -> xr.Variable:
        """In an array, a group's dimension stands where the ``original`` one did, and any new one
        comes last. In a dataset it comes first."""
        if original is None:
            return result.transpose(*self.sizes, ...)

        def place(dim: Hashable) -> int:
            dim = self._replaced.get(dim, dim)
            return (
                original.index(dim) if dim in original else len(original) + (dim not in self.sizes)
            )

        return result.transpose(*sorted(result.dims, key=place))
