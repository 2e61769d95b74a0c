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

_xarray.register_dataarray_accessor("nd")(Accessor)
_xarray.register_dataset_accessor("nd")(Accessor)
