"""What stands in for xarray's functions. Wherever it can, xarray still makes the labels."""

from __future__ import annotations

import functools
import importlib.util
import math
import numbers
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import nd4numba
from nd4numba.dtypes import Duration

from . import internals, steps
from .assembly import dims_of
from .grouping import Grouped
from .operation import is_plain, keeps_attrs, reduced
from .routing import need, only_here, or_theirs, seam
from .windows import Rolling

_OF_NUMBERS = ("sum", "prod", "var", "std", "median", "mean", "min", "max", "count")
_OF_TIMES = ("min", "max", "mean", "count", "argmin", "argmax", "first", "last", "push")
_NUMBERS, _FLOATS = "?bBhHiIlLqQefdFD", "efd"  # as ``dtype.char`` has them
_DECAYING = {"cov": "covariance", "corr": "correlation"}


def _need_kernel(name: str | None, data: Any, floats_only: bool = False) -> None:
    """For the function of that ``name``, or with None for any that takes only real numbers."""
    need(is_plain(data), "its data is not an array of NumPy's or Dask's")
    need(data.ndim and data.size > 0, "it is a scalar, or empty")
    char = data.dtype.char
    is_number = char in _FLOATS if floats_only else char in _NUMBERS
    is_unordered = char in "FD" and name not in ("sum", "prod", "mean", "var", "std", "count")
    need((is_number and not is_unordered) or (char in "mM" and name in _OF_TIMES), "its dtype")


def _need_only(given: dict[str, Any], *known: str) -> None:
    unknown = [key for key, value in given.items() if value is not None and key not in known]
    need(not unknown, f"it has {unknown[0]}=" if unknown else "")


def _keywords_of(name: str) -> tuple[str, ...]:
    own = {"sum": "min_count", "prod": "min_count", "var": "ddof", "std": "ddof"}
    return (*(() if name in ("count", "any", "all") else ("skipna",)), own.get(name, ""))


def _need_dims(dim: Any, known: Any) -> tuple[Any, ...]:
    try:
        dims = dims_of("", dim, known)
    except ValueError:
        dims = ()
    need(dims and len(set(dims)) == len(dims), "its dimensions are none, unknown or repeated")
    return dims


def _need_quantiles(q: Any, method: Any = "linear") -> None:
    q = np.asarray(q, float)
    need(q.ndim <= 1 and q.size and ((q >= 0) & (q <= 1)).all(), "q is not a list from 0 to 1")
    need(isinstance(method, str), "its method")


def _of_array(name: str, data: Any, axis: Any = None, **options: Any) -> Any:
    """In the place of a function of ``internals.array_functions``."""
    _need_kernel(name, data)
    _need_only(options, *_keywords_of(name))
    need(axis is None or np.size(axis), "it has no axis")
    need(not (name.startswith("arg") and np.ndim(axis)), "an index has one axis")
    options = {key: value for key, value in options.items() if value is not None}
    if not name.startswith("cum"):
        return reduced(name, data, axis, **options)
    for one in range(data.ndim) if axis is None else np.atleast_1d(axis).tolist():
        data = reduced(name, data, one, **options)
    return data


@functools.cache
def _array_functions() -> dict[int, Any]:
    functions = internals.array_functions().items()
    return {id(theirs): or_theirs(name, theirs, _of_array) for name, theirs in functions}


def _in_place_of(func: Any) -> Any:
    need(ours := _array_functions().get(id(func)), "we have no kernel for its function")
    return ours


@seam("Variable", ["reduce"])
def reduce(theirs: Any, _: str, self: Any, func: Any, *others: Any, **keywords: Any) -> Any:
    return theirs(self, _in_place_of(func), *others, **keywords)


@seam("Variable", ["coarsen"])
def coarsen(
    theirs: Any, _: str, self: Any, windows: Any, func: Any, *others: Any, **keywords: Any
) -> Any:
    need(not isinstance(self, xr.IndexVariable), "an index must keep xarray's bits, to align")
    func = internals.array_functions().get(func, func) if isinstance(func, str) else func
    return theirs(self, windows, _in_place_of(func), *others, **keywords)


@seam("Variable", ["quantile"])
def quantile(
    _: Any, name: str, self: Any, q: Any, dim: Any = None, method: Any = "linear",
    keep_attrs: Any = None, skipna: Any = None, *others: Any, **keywords: Any,
) -> Any:  # fmt: skip
    _need_kernel(name, self.data)
    _need_only(keywords | {"interpolation": others[0]} if others else keywords)
    _need_quantiles(q, method)
    need(self.dtype != bool, "its dtype")
    dims, q = _need_dims(dim, self.dims), np.asarray(q, float)
    data = reduced(name, self.data, self.get_axis_num(dims), skipna, q=q, method=method)
    left = ("quantile",) * q.ndim + tuple(one for one in self.dims if one not in dims)
    return xr.Variable(left, data, self.attrs if keeps_attrs(keep_attrs) else None)


@seam("Variable", ["rank"])
def rank(_: Any, name: str, self: Any, dim: Any, pct: bool = False) -> Any:
    _need_kernel(name, self.data)
    ranks = nd4numba.rank(self.data, self.get_axis_num(dim), pct=pct)
    return xr.Variable(self.dims, ranks, self.attrs if keeps_attrs() else None)


@seam("missing", ["push"])
def push(_: Any, name: str, array: Any, n: Any, axis: Any, **__: Any) -> Any:
    """For ``ffill`` and ``bfill``."""
    _need_kernel(name, array, floats_only=True)
    need(n is None or (isinstance(n, numbers.Integral) and int(n) > 0), "its limit")
    need(any(xr.get_options()[key] for key in ("use_bottleneck", "use_numbagg")), "set_options")
    return nd4numba.ffill(array, axis, limit=None if n is None or n >= array.shape[axis] else n)


@seam("missing", ["interp_na"])
def interpolate_na(
    _: Any, name: str, self: Any, dim: Any = None, use_coordinate: Any = True,
    method: Any = "linear", limit: Any = None, max_gap: Any = None, keep_attrs: Any = None,
    **others: Any,
) -> Any:  # fmt: skip
    _need_kernel(name, self.data, floats_only=True)
    need(method == "linear" and not others, "it is not plainly linear")
    need(dim in self.dims, "it has no such dimension")
    if max_gap is not None:
        need(dim in self.indexes and use_coordinate is True, "max_gap has no index to go by")
        is_dated = isinstance(self.indexes[dim], pd.DatetimeIndex | xr.CFTimeIndex)
        is_duration = isinstance(max_gap, Duration)
        need(is_duration if is_dated else isinstance(max_gap, int | float), "its max_gap")
        max_gap = (
            pd.to_timedelta(max_gap, errors="coerce") / pd.Timedelta(1) if is_dated else max_gap
        )
        need(max_gap > 0, "its max_gap")
    times, axis = internals.interpolation_index(self, dim, use_coordinate), self.get_axis_num(dim)
    data = nd4numba.interpolate_na(self.data, axis, times=times, max_gap=max_gap)
    result = self.copy(deep=False, data=data)
    if not keeps_attrs(keep_attrs):
        result.attrs = {}
    return result if limit is None else result.where(internals.within_limit(self, dim, limit))


def _variables_of(owner: Any) -> list[Any]:
    if isinstance(owner, xr.DataArray):
        return [owner.variable]
    return [owner.variables[name] for name in owner.data_vars]


@seam("GroupBy", [*_OF_NUMBERS, "any", "all", "first", "last", "cumsum", "cumprod", "quantile"])
def by_group(_: Any, name: str, self: Any, *arguments: Any, **keywords: Any) -> Any:
    order = {"quantile": ["q", "dim"], "first": ["skipna"], "last": ["skipna"]}.get(name, ["dim"])
    need(len(arguments) <= len(order), "its arguments")
    given = {**dict(zip(order, arguments, strict=False)), **keywords}
    hints = ("engine", "method", "fill_value")
    _need_only(given, *order, *_keywords_of(name), "keep_attrs", *hints)
    if name == "quantile":
        _need_quantiles(given.get("q", math.nan), given.get("method", "linear"))
    need(not internals.has_lazy_labels(self), "its labels are chunked")
    grouped = Grouped.of(self)
    need(not (reason := grouped.why_not(name, given.get("dim"))), str(reason))
    variables = _variables_of(grouped.owner)
    numbers = [one for one in variables if one.dtype.kind not in "OSUT" and one.ndim]
    need(numbers, "it has no numbers")
    for one in numbers:
        is_bystander = len(variables) > 1 and one.dtype.kind in "mM" and name in _OF_NUMBERS
        _need_kernel("max" if is_bystander else name, one.data)
    with only_here(False):
        return (grouped.scan if name.startswith("cum") else grouped.reduce)(name, **given)


@seam("Rolling", [*_OF_NUMBERS, "argmin", "argmax"])
def by_window(_: Any, name: str, self: Any, keep_attrs: Any = None, **others: Any) -> Any:
    owner, windows, _ = internals.parts_of(self)
    _need_only(others, *_keywords_of(name)[1:])
    need(all(isinstance(one, numbers.Integral) for one in windows.values()), "its window")
    arrays = [owner] if isinstance(owner, xr.DataArray) else owner.data_vars.values()
    for one in arrays:
        if own := [window for dim, window in windows.items() if dim in one.dims]:
            _need_kernel(name, one.data)
            need(internals.min_periods_of(self, one.name) <= math.prod(own), "its min_periods")
    return Rolling(self).reduce(name, keep_attrs=keep_attrs, **others)


@seam("Weighted", internals.WEIGHTED)
def weighted(_: Any, name: str, self: Any, da: Any, dim: Any = None, skipna: Any = None) -> Any:
    """For one variable."""
    name, weights = internals.WEIGHTED[name], self.weights
    need(isinstance(weights.data, np.ndarray), "its weights are not in memory")
    x, weights = xr.align(da, weights, join=_join(), copy=False)
    for one in (x, weights):
        _need_kernel(None, one.data)
    least, most = map(float, nd4numba.minmax(weights.data))
    need(name == "sum" or 0 <= least <= most < math.inf, "some weights are negative or infinite")
    dtype = np.result_type(x.dtype, int if weights.dtype == bool else weights.dtype)
    need(name != "sum" or weights.dtype.kind == "f", "its weights are not floats")
    sizes = {**x.sizes, **weights.sizes}
    dims = _need_dims(dim, sizes)
    x, weights = (_spread(one, sizes, along) for one, along in ((x, sizes), (weights, dims)))

    def kernel(data: Any, shares: Any) -> Any:
        axes, wide = tuple(range(-len(dims), 0)), dtype if dtype.kind == "f" else float
        if name == "sum":
            return reduced("sum_product", data, axes, skipna, y=shares, dtype=wide)
        return reduced(name, data, axes, skipna, weights=shares, dtype=wide)

    return xr.apply_ufunc(kernel, x, weights, input_core_dims=[dims, dims], dask="allowed")


def _join() -> Any:
    return "exact" if xr.get_options()["arithmetic_join"] == "exact" else "inner"


def _spread(array: Any, sizes: dict[Any, int], dims: Any) -> Any:
    """A view, with any of these ``dims`` that it lacks coming last."""
    added = {dim: sizes[dim] for dim in dims if dim not in array.dims}
    array = array.drop_vars(added.keys() & array.coords.keys()) if added else array
    return array.expand_dims(added, list(range(-len(added), 0))) if added else array


@seam("RollingExp", ["__init__"])
def begin_decay(
    _: Any, __: str, self: Any, obj: Any, windows: Any, window_type: str = "span",
    min_weight: float = 0.0,
) -> None:  # fmt: skip
    need(not importlib.util.find_spec("numbagg"), "numbagg is installed, which is all it checks")
    internals.begin_decay(self, obj, windows, window_type, min_weight)


@seam("RollingExp", ["mean", "sum", "var", "std", "cov", "corr"])
def decaying(_: Any, name: str, self: Any, *arguments: Any, **keywords: Any) -> Any:
    owner, dim, alpha, min_weight = internals.decay_of(self)
    key = "other" if name in _DECAYING else "keep_attrs"
    given = dict(zip([key], arguments, strict=False)) | keywords
    _need_only(given, key)
    need(not min_weight and 0 < alpha <= 1, "it has a min_weight, or a bad decay")
    need(dim in owner.dims, "it has no such dimension")
    owners = [owner, *([given.get(key)] if name in _DECAYING else [])]
    need(all(isinstance(one, xr.DataArray | xr.Dataset) for one in owners), "its other array")
    for variable in (one for each in owners for one in _variables_of(each) if dim in one.dims):
        _need_kernel(None, variable.data)

    def kernel(*data: Any) -> Any:
        x = data if len(data) > 1 else data[0]
        return nd4numba.ewm(x, _DECAYING.get(name, name), alpha=alpha, skipna=True)

    keeps = name not in ("mean", "sum") or keeps_attrs(given.get("keep_attrs"))
    if len(owners) == 1 and isinstance(owner, xr.DataArray):  # which is quicker on a small array
        options = {"alpha": alpha, "skipna": True, "keep_attrs": keeps}
        return steps.scan(owner, name, dim, options, "ewm")
    return xr.apply_ufunc(
        kernel,
        *owners,
        input_core_dims=[[dim]] * len(owners),
        output_core_dims=[[dim]],
        keep_attrs=keeps,
        on_missing_core_dim="copy",
        dask="allowed",
    ).transpose(*owner.dims, ...)
