"""Importing this adds ``.nd`` to xarray's ``DataArray`` and ``Dataset``.

>>> import xarray as xr, nd4numba.xarray
>>> rain = xr.DataArray([[1.0, 10.0], [3.0, float("nan")]], dims=("time", "place"))
>>> rain.nd.mean("time").values
array([ 2., 10.])
"""

from nd4numba.samediff.importing import require

_xarray = require("xarray", "xarray")

from .accessor import Accessor, GroupBy, Rolling, Weighted

__all__ = ["Accessor", "GroupBy", "Rolling", "Weighted"]


class _Uncached:
    """xarray's own registration keeps each accessor on its owner. That is a cycle, so the owner's
    memory would wait for the garbage collector."""

    def __get__(self, owner: object, kind: type | None = None) -> object:
        return Accessor if owner is None else Accessor(owner)  # type: ignore[arg-type]


_xarray.DataArray.nd = _xarray.Dataset.nd = _Uncached()
