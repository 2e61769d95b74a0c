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


class Operation:
    def __init__(self, op: Any, owner: Any, options: Mapping[str, Any]) -> None:
        """The ``owner`` is the array or dataset that is being reduced."""
        ((self.name, self.op),) = by_name("reduce", [op]).items()
        self.options = {key: value for key, value in options.items() if value is not None}
        if "maxiters" in options:  # for which None is no default
            self.options["maxiters"] = options["maxiters"]
        self.given = dict(self.options)
        self.min_count = self.options.pop("min_count", 0)
        self.keepdims = self.options.pop("keepdims", False)
        keeps = self.options.pop("keep_attrs", xr.get_options()["keep_attrs"])
        self.keeps_attrs = keeps == "default" or bool(keeps)
        if "q" in self.options:
            self.options["q"] = np.asarray(self.options["q"], FLOAT64)
        if np.ndim(self.options.get("q", 0)) > 1:
            raise ValueError(f"{self.name}: q must be a number or a flat list of them")
        for key in set(_OPERANDS) & self.options.keys():
            self.options[key] = self._checked(key, self.options[key], owner)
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
        """Checks look at NaN, and of dates only a mean and a count skip NaT."""
        if self._spec.result_type(FLOAT64) == BOOL:
            return False
        return self.name in ("count", "mean") or any(dtype.kind in "fcV" for dtype in dtypes)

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
        arrays = [*second, x] if self.name == "linear_fit" else [x, *second]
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
        skips = options.get("skipna") or operation.entries[0].skipna
        self.min_count = operation.min_count if skips else 0

    def expanded(self, sizes: Mapping[Any, int]) -> Applied:
        return self.operation.applied(self.x.expand_dims(dict(sizes)))

    def axes(self, dims: Any) -> tuple[int, ...]:
        return tuple(axis for axis, dim in enumerate(self.x.dims) if dim in dims)

    def plainly(self, axes: Any) -> list[Any]:
        if self.min_count:
            return self._counted(
                lambda ops, **options: nd4numba.aggregate(self.x, ops, axes, **options)
            )
        function = getattr(nd4numba, self.op) if isinstance(self.op, str) else self.op
        return _listed(function(*self.arrays, axis=axes, **self.options))

    def through(self, function: Callable[..., Any], second: Any, **keywords: Any) -> list[Any]:
        """By ``group_reduce`` or ``rolling``, whose ``second`` argument is given."""
        x = self.arrays[0] if len(self.arrays) == 1 else tuple(self.arrays)
        if self.min_count:
            return self._counted(
                lambda ops, **options: function(x, second, ops, **keywords, **options)
            )
        return _listed(function(x, second, self.op, **keywords, **self.options))

    def _counted(self, run: Callable[..., Any]) -> list[Any]:
        results = run([self.op, "count"], **{**self.options, "skipna": True})
        dims: list[Hashable] = [f"axis_{axis}" for axis in range(results["count"].ndim)]
        value, count = (xr.Variable(dims, one) for one in results.values())
        return [value.where(count >= self.min_count).data]


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple) else [result]
