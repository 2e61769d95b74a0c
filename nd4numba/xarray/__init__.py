"""Importing this adds ``.nd`` to xarray's ``DataArray``, ``Dataset`` and ``DataTree``, and changes
nothing else. After :func:`enable`, plain xarray calls run on our kernels too.

>>> import xarray as xr, nd4numba.xarray
>>> rain = xr.DataArray([[1.0, 10.0], [3.0, float("nan")]], dims=("time", "place"))
>>> rain.nd.mean("time").values
array([ 2., 10.])
"""

from nd4numba.samediff.importing import require

_xarray = require("xarray", "xarray")

from . import seams as _seams  # noqa: F401 - which lists them for routing
from .accessor import Accessor, Weighted
from .groupby import GroupBy
from .proxy import Proxy
from .routing import disable, enable
from .windows import Coarsen, Rolling

__all__ = ["Accessor", "Coarsen", "GroupBy", "Rolling", "Weighted", "disable", "enable"]


class _Uncached:
    """xarray's own registration keeps each accessor on its owner. That is a cycle, so the owner's
    memory would wait for the garbage collector."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def __get__(self, owner: object, kind: type | None = None) -> object:
        return self._kind if owner is None else self._kind(owner)


_xarray.DataArray.nd = _xarray.Dataset.nd = _Uncached(Accessor)
_xarray.DataTree.nd = _Uncached(Proxy)
