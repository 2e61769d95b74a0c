"""From indices along a dimension to its coordinate's own values, for ``idxmax`` and its kin."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import xarray as xr


def located(labels: xr.Variable, index: xr.Variable, can_miss: bool, fill: Any) -> xr.Variable:
    """An index of -1 gives ``fill``, by default NaN or NaT. The dtype widens only to hold that."""
    values, is_lazy = _own_values(labels), index.chunks is not None
    choices = _with_fill(values, fill) if can_miss and (is_lazy or (index < 0).any()) else values
    if not is_lazy:
        return xr.Variable(index.dims, choices[index.data, ...], fastpath=True)
    taken = index.data.map_blocks(functools.partial(_take, choices), meta=choices[:0])
    if choices.dtype != values.dtype:
        taken = _narrowing_array()(taken.dask, taken.name, taken.chunks, meta=choices[:0])
        taken.narrow = values.dtype, fill
    return xr.Variable(index.dims, taken)


def _own_values(labels: xr.Variable) -> Any:
    """Dates with a time zone, and others that only pandas has a dtype for, become objects."""
    return labels.values if isinstance(labels.dtype, np.dtype) else np.array(list(labels.data), "O")


def _with_fill(values: Any, fill: Any) -> Any:
    """Last, so that -1 finds it."""
    if values.dtype.kind in "iu" and max(values.max().item(), -values.min().item()) > 2**53:
        values = values.astype(object)  # floats would round them
    longer = xr.Variable("place", np.append(values, values[:1]), fastpath=True)
    is_given = xr.Variable("place", np.arange(len(values) + 1) < len(values))
    return longer.where(is_given, *(() if fill is None else (fill,))).values


def _take(choices: Any, block: Any) -> Any:
    return choices[block, ...]


@functools.cache
def _narrowing_array() -> Any:
    import dask.array

    class NarrowingArray(dask.array.Array):
        """Its dtype holds the fill, which any chunk may need. Computed whole with none, it has
        the coordinate's, as it would have had in memory."""

        narrow: tuple[Any, Any]  # that dtype, and the fill

        def __dask_postcompute__(self) -> tuple[Any, ...]:
            return _narrowed, (*self.narrow, *super().__dask_postcompute__())  # type: ignore[no-untyped-call]

    return NarrowingArray


def _narrowed(chunks: Any, dtype: Any, fill: Any, finalize: Any, arguments: Any) -> Any:
    whole = np.asarray(finalize(chunks, *arguments))
    return whole.astype(dtype) if np.all((whole == whole) & (whole != fill)) else whole
