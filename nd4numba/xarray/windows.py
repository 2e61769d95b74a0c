"""What ``.nd.rolling`` and ``.nd.coarsen`` give."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

import nd4numba

from . import internals
from .assembly import assemble
from .methods import REDUCTIONS, with_methods
from .operation import Applied, Operation, is_our_op, times_along, why_not_of
from .proxy import Proxy


@with_methods(REDUCTIONS, has_dim=False)
class Rolling(Proxy):
    """What ``.nd.rolling`` gives. As in xarray, NaN is a gap, and an index counts from the start of
    its window."""

    def __init__(self, theirs: Any, duration: Any = None) -> None:
        """With a ``duration``, that takes the place of the length of the one window."""
        super().__init__(theirs)
        self._owner, self._windows, self._centers = internals.parts_of(theirs)
        self._duration = duration

    def _as_xarray(self) -> Any:
        if self._duration is not None:
            raise AttributeError("a window by time has only nd4numba's reductions")
        return self._theirs

    def _why_not(self, name: str, given: dict[str, Any]) -> str | None:
        return why_not_of(self._owner, name)

    def __iter__(self) -> Any:
        return iter(self._as_xarray())

    def reduce(self, op: Any, **options: Any) -> Any:
        """Reduce each window by ``op``, which may be one of your own. The ``options`` go to it."""
        if not is_our_op(op):
            return self._by_xarray("reduce", op, **options)
        owner, operation = self._owner, Operation(op, self._owner, options, skips_times=True)

        def reduce(applied: Applied) -> list[xr.Variable]:
            dims = [dim for dim in self._windows if dim in applied.x.dims]
            if not dims:
                return [applied.x.variable]
            slid = self._slid(operation, applied, dims)
            return (
                [one.transpose(*applied.x.dims, ...) for one in slid]
                if operation.extra_dims
                else slid
            )

        def theirs(names: list[Hashable]) -> Any:
            return {n: owner[n] for n in names if self._windows.keys().isdisjoint(owner[n].dims)}

        return assemble(owner, operation, reduce, (), {}, theirs)

    def _slid(
        self, operation: Operation, applied: Applied, dims: list[Hashable]
    ) -> list[xr.Variable]:
        x = applied.x
        along = [(self._windows[dim], x.get_axis_num(dim), self._centers[dim]) for dim in dims]
        window, axis, center = along[0] if len(dims) == 1 else zip(*along, strict=True)
        least, times = internals.min_periods_of(self._theirs, x.name), None
        if self._duration is not None:
            window, times = self._duration, times_along(x, dims[0])
        results = applied.through(
            nd4numba.rolling, window, axis=axis, min_count=least, center=center, times=times
        )
        variables = [xr.Variable((*operation.extra_dims, *x.dims), one) for one in results]
        is_counted = operation.gives_indices and self._duration is None
        return [self._in_window(variables[0], dims)] if is_counted else variables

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


@with_methods(REDUCTIONS, has_dim=False)
class Coarsen(Proxy):
    """What ``.nd.coarsen`` gives. xarray cuts the blocks, and an index is flat within its own."""

    def _why_not(self, name: str, given: dict[str, Any]) -> str | None:
        return "it comes back by a seam"

    def reduce(self, op: Any, **options: Any) -> Any:
        """Reduce each block by ``op``, which may be one of your own. The ``options`` go to it."""
        if not is_our_op(op):
            return self._by_xarray("reduce", op, **options)
        operation = Operation(op, self._theirs.obj, options)
        if operation.has_operands or operation.extra_dims or len(operation.entries) > 1:
            raise ValueError(
                f"{operation.name}: coarsen takes one array and gives one; use nd.block_reduce"
            )

        def kernel(data: Any, axis: Any) -> Any:
            return operation.applied(xr.DataArray(data)).plainly(axis)[0]

        return self._by_xarray("reduce", kernel, keep_attrs=operation.keeps_attrs)
