"""One reduction with its keywords, and xarray's defaults for them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

import nd4numba
from nd4numba import spec
from nd4numba.dtypes import BOOL, FLOAT64
from nd4numba.functions.named import by_name, entries_of

_SECOND = ("x", "y")
_OPERANDS = (*_SECOND, "weights", "where", "mean")
# In a Dataset, xarray leaves a variable as it is if it lacks the dimensions of one of these.
_LEAVE_ALONE = (
    spec.MAX,
    spec.MIN,
    spec.SUM,
    spec.PROD,
    spec.MEAN,
    spec.MEDIAN,
    spec.QUANTILE,
    spec.PERCENTILE,
    spec.CUMSUM,
    spec.CUMPROD,
)
_SKIP_ANY_GAP = ("count", "mean", "first", "last")  # the others skip only those of floats


def is_plain(data: Any) -> bool:
    """Not an array of Pint's, sparse's or pandas', whose type a result must keep."""
    return type(getattr(data, "_meta", data)) in (np.ndarray, np.memmap)


def keeps_attrs(given: bool | None = None) -> bool:
    """xarray's option is a bool, or else ``"default"``, which keeps them."""
    return bool(xr.get_options()["keep_attrs"] if given is None else given)


def is_our_op(op: Any) -> bool:
    try:
        return bool(by_name("reduce", [op]))
    except TypeError:
        return False


def why_not_of(owner: Any, name: str) -> str | None:
    """Why an array is xarray's to reduce. A dataset decides for each of its variables."""
    if isinstance(owner, xr.Dataset):
        return None
    is_taken = is_plain(owner.data) and Operation(name, owner, {}).takes(owner.dtype)
    return None if is_taken else "we have no kernel for its data"


def times_along(x: xr.DataArray, dim: Hashable, may_fall: bool = False) -> Any:
    """The coordinate, as ``times=`` takes it. If it ``may_fall``, only its spacing matters."""
    if dim not in x.indexes:
        raise ValueError(f"the dimension {dim!r} has no coordinate to give its times")
    index = x.indexes[dim]
    index = index.tz_convert(None) if getattr(index, "tz", None) else index
    times = index.asi8.view("m8[us]") if isinstance(index, xr.CFTimeIndex) else index.values
    if times.dtype.kind not in "iufmM":
        return None if may_fall else times
    return times[0] - times if may_fall and times.size and times[0] > times[-1] else times


def _as_numbers(x: Any) -> Any:
    """Dates and durations are nanoseconds, since 1970, as in xarray's ``polyfit``."""
    if not isinstance(x, xr.DataArray) or x.dtype.kind not in "mMO":
        return x
    if x.dtype.kind == "O":
        return x.copy(data=1e3 * xr.CFTimeIndex(x.values.ravel()).asi8.reshape(x.shape))
    since = x.variable - np.datetime64(0, "s") if x.dtype.kind == "M" else x.variable
    return x.copy(data=(since / np.timedelta64(1, "s")).data * 1e9)


def _with_enough(value: Any, count: Any, least: int, fill: Any) -> Any:
    dims = [f"axis_{axis}" for axis in range(value.ndim)]
    is_enough = xr.Variable(dims[value.ndim - count.ndim :], count >= least)
    return xr.Variable(dims, value).where(is_enough, *(() if fill is None else (fill,))).data


def reduced(
    name: str, data: Any, axis: Any, skipna: bool | None = None, min_count: int = 0, **options: Any
) -> Any:
    """One of our functions of a bare array, with xarray's defaults."""
    if skipna is None:
        skipna = name not in ("any", "all") and _skips(name, [data.dtype])
    if not (min_count and skipna):
        return getattr(nd4numba, name)(data, axis=axis, skipna=skipna, **options)
    value, count = nd4numba.aggregate(data, [name, "count"], axis, skipna=True).values()
    return _with_enough(value, count, min_count, None)


def _skips(name: str, dtypes: list[Any]) -> bool:
    return name in _SKIP_ANY_GAP or any(dtype.kind in "fcV" for dtype in dtypes)


class Operation:
    def __init__(
        self, op: Any, owner: Any, options: Mapping[str, Any], is_grouped: bool = False,
        skips_times: bool = False, fill_value: Any = None,
    ) -> None:  # fmt: skip
        """The ``owner`` is the array or dataset that is being reduced. As in xarray, a group's
        ``min_count`` holds even if nothing is skipped, and a window skips NaT too."""
        self.is_grouped, self._skips_times, self.fill_value = is_grouped, skips_times, fill_value
        ((self.name, self.op),) = by_name("reduce", [op]).items()
        self.options = {key: value for key, value in options.items() if value is not None}
        if "maxiters" in options:  # for which None is no default
            self.options["maxiters"] = options["maxiters"]
        self.given = dict(self.options)
        self.min_count = self.options.pop("min_count", 0)
        self.keepdims = self.options.pop("keepdims", False)
        self.keeps_attrs = keeps_attrs(self.options.pop("keep_attrs", None))
        if "q" in self.options:
            self.options["q"] = np.asarray(self.options["q"], FLOAT64)
        if np.ndim(self.options.get("q", 0)) > 1:
            raise ValueError(f"{self.name}: q must be a number or a flat list of them")
        for key in set(_OPERANDS) & self.options.keys():
            self.options[key] = self._checked(key, self.options[key], owner)
        if self.name == "linear_fit" and "x" in self.options:
            self.options["x"] = _as_numbers(self.options["x"])
        self.entries = [entry for _, entry in entries_of(self.op)]

    def _checked(self, key: str, value: Any, owner: Any) -> Any:
        value = owner[value] if isinstance(value, str) else value
        if key in _SECOND or not isinstance(value, xr.DataArray):
            return value
        if extra := [dim for dim in value.dims if dim not in owner.dims]:
            raise ValueError(
                f"{self.name}: {key} has the dimension {extra[0]!r}, which is not among "
                f"{tuple(owner.dims)}"
            )
        if key == "weights" and not value.chunks and nd4numba.anynan(value):
            raise ValueError(f"{self.name}: weights have missing values; use weights.fillna(0)")
        return value

    @property
    def extra_coords(self) -> dict[str, Any]:
        """The coordinate that a quantile adds."""
        name = getattr(self._spec.options, "coordinate", None)
        return {name: self.options["q"]} if name and "q" in self.options else {}

    @property
    def extra_dims(self) -> tuple[str, ...]:
        return tuple(name for name, q in self.extra_coords.items() if q.ndim)

    @property
    def has_operands(self) -> bool:
        return not self.options.keys().isdisjoint(_OPERANDS)

    @property
    def gives_indices(self) -> bool:
        return self._spec.reducer.indexed

    @property
    def leaves_alone(self) -> bool:
        return len(self.entries) == 1 and self._spec in _LEAVE_ALONE

    @property
    def _spec(self) -> Any:
        return self.entries[0].source

    def takes(self, dtype: Any) -> bool:
        is_number = isinstance(dtype, np.dtype) and dtype.kind not in "OSUT"
        return is_number and bool(self._spec.reducer_for(dtype, dtype, False))

    def _skips(self, dtypes: list[Any]) -> bool:
        """Checks look at NaN."""
        if self._spec.result_type(FLOAT64) == BOOL:
            return False
        has_times = any(dtype.kind in "mM" for dtype in dtypes)
        return (self._skips_times and has_times) or _skips(self.name, dtypes)

    def applied(self, x: xr.DataArray) -> Applied:
        """With its operands lined up beside one variable, which gains any dimension of theirs."""
        options, name = dict(self.options), x.name
        for key in [key for key in _OPERANDS if key in options]:
            other = options[key]
            other = other[name] if isinstance(other, xr.Dataset) else other
            if isinstance(other, xr.DataArray):
                if added := {dim: size for dim, size in other.sizes.items() if dim not in x.dims}:
                    x = x.expand_dims(added, list(range(-len(added), 0)))
                    x = x.assign_coords({d: other[d].variable for d in added if d in other.coords})
                other = other.transpose(*(dim for dim in x.dims if dim in other.dims))
            options[key] = other
        second = [options.pop(key) for key in _SECOND if key in options]
        first = x if self.has_operands else x.data  # with labels, if others are lined up by them
        arrays = [*second, x] if self.name == "linear_fit" else [first, *second]
        if "skipna" in self.entries[0].parameters and not self.entries[0].skipna:
            dtypes = [array.dtype for array in arrays if hasattr(array, "dtype")]
            options.setdefault("skipna", self._skips(dtypes))
        return Applied(self, x, arrays, options)


class Applied:
    """An operation on one variable. Each way to run it gives a list of bare results."""

    def __init__(
        self, operation: Operation, x: xr.DataArray, arrays: list[Any], options: dict[str, Any]
    ) -> None:
        self.x, self.arrays, self.options = x, arrays, options
        self.operation, self.op = operation, operation.op
        self._skips = bool(options.get("skipna") or operation.entries[0].skipna)
        self.min_count = operation.min_count if self._skips or operation.is_grouped else 0

    @property
    def _data(self) -> Any:
        return self.arrays[0] if len(self.arrays) == 1 else tuple(self.arrays)

    def expanded(self, sizes: Mapping[Any, int]) -> Applied:
        return self.operation.applied(self.x.expand_dims(dict(sizes)))

    def axes(self, dims: Any) -> tuple[int, ...]:
        return tuple(axis for axis, dim in enumerate(self.x.dims) if dim in dims)

    def plainly(self, axes: Any) -> list[Any]:
        if self.min_count:
            return self._counted(
                lambda ops, **options: nd4numba.aggregate(self._data, ops, axes, **options)
            )
        function = getattr(nd4numba, self.op) if isinstance(self.op, str) else self.op
        return _listed(function(*self.arrays, axis=axes, **self.options))

    def through(self, function: Callable[..., Any], second: Any, **keywords: Any) -> list[Any]:
        """By ``group_reduce`` or ``rolling``, whose ``second`` argument is given."""
        if self.min_count:
            return self._counted(
                lambda ops, **options: function(self._data, second, ops, **keywords, **options)
            )
        return _listed(function(self._data, second, self.op, **keywords, **self.options))

    def running(self, function: Callable[..., Any], axis: int) -> list[Any]:
        """By ``running`` or ``ewm``."""
        least = {"min_count": self.operation.min_count} if self.operation.min_count else {}
        return _listed(function(self._data, self.op, axis, **least, **self.options))

    def _counted(self, run: Callable[..., Any]) -> list[Any]:
        results = list(run([self.op, "count"], **{**self.options, "skipna": self._skips}).values())
        least, fill = self.min_count, self.operation.fill_value
        return [_with_enough(value, results[-1], least, fill) for value in _listed(results[0])]


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple) else [result]
