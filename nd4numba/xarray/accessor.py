"""What ``.nd`` gives, and its weighted form."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

import nd4numba
from nd4numba.dtypes import Duration

from . import steps
from .assembly import coords_without, dims_of, named
from .groupby import GroupBy
from .methods import MAPS, REDUCTIONS, SCANS, described_as_search, with_methods
from .operation import Operation, is_our_op, why_not_of
from .proxy import Proxy
from .windows import Coarsen, Rolling


@with_methods(REDUCTIONS)
@with_methods([*SCANS, *(name for name in MAPS if name != "rank")], "_scan")
@with_methods(["topk", "histogram"], "_several")
class Accessor(Proxy):
    """Every method of xarray's, on our kernels where we have them; and ours, by dimension name."""

    def __init__(self, owner: xr.DataArray | xr.Dataset) -> None:
        super().__init__(owner)
        self._owner: Any = owner

    def _why_not(self, name: str, given: dict[str, Any]) -> str | None:
        return why_not_of(self._owner, name)

    def reduce(self, op: Any = None, dim: Any = None, **options: Any) -> Any:
        """Reduce the dimensions ``dim`` by ``op``, which may be one of your own reductions.

        The ``options`` go to it. The second array of two is ``y=``. Any other function is xarray's
        to apply.
        """
        op = options.pop("func", op)
        if not is_our_op(op):
            return self._by_xarray("reduce", op, dim, **options)
        return steps.reduce(self._owner, op, dim, options)

    @described_as_search
    def idxmax(
        self, dim: Hashable = None, *, skipna: bool | None = None, fill_value: Any = None,
        keep_attrs: bool | None = None,
    ) -> Any:  # fmt: skip
        """The coordinate at which each slice is largest, such as the date of the hottest day."""
        return steps.search(
            self._owner, "max", dim, fill_value, {"skipna": skipna, "keep_attrs": keep_attrs}
        )

    @described_as_search
    def idxmin(
        self, dim: Hashable = None, *, skipna: bool | None = None, fill_value: Any = None,
        keep_attrs: bool | None = None,
    ) -> Any:  # fmt: skip
        """The coordinate at which each slice is smallest."""
        return steps.search(
            self._owner, "min", dim, fill_value, {"skipna": skipna, "keep_attrs": keep_attrs}
        )

    def _scan(self, name: str, dim: Any = None, **options: Any) -> Any:
        return steps.scan(self._owner, name, dim, options)

    def rank(self, dim: Any, **options: Any) -> Any:
        """Ranks along ``dim``, as in xarray. The ``options`` may be those of ``nd.rank`` too."""
        if why_not_of(owner := self._owner, "rank"):
            return self._by_xarray("rank", dim, **options)
        if isinstance(owner, xr.Dataset):
            dims = set(dims_of("rank", dim, owner.dims))
            owner = owner.drop_vars(
                [key for key, one in owner.items() if dims.isdisjoint(one.dims)]
            )
        return steps.scan(owner, "rank", dim, options)

    def running(self, op: Any, dim: Hashable = None, **options: Any) -> Any:
        """``op`` of the elements so far along ``dim``, with the ``options`` of ``nd.running``."""
        return steps.scan(self._owner, op, dim, options, "running")

    def ewm(self, op: Any, dim: Hashable = None, **options: Any) -> Any:
        """``op`` of an exponential window along ``dim``, with the ``options`` of ``nd.ewm``."""
        return steps.scan(self._owner, op, dim, options, "ewm")

    def cov(self, dim: Hashable, **options: Any) -> Any:
        """The covariances of the series along ``dim``, with the ``options`` of ``nd.cov``."""
        return self._matrix("cov", dim, options)

    def corrcoef(self, dim: Hashable, **options: Any) -> Any:
        """Their correlations along ``dim``, with the ``options`` of ``nd.corrcoef``."""
        return self._matrix("corrcoef", dim, options)

    def _matrix(self, name: str, dim: Hashable, options: dict[str, Any]) -> Any:
        owner, dims = self._owner, dims_of(name, dim, self._owner.dims)
        if not isinstance(owner, xr.DataArray) or (owner.ndim, len(dims)) != (2, 1):
            raise ValueError(f"{name}: pass a DataArray of two dimensions, and name one of them")
        (kept,) = (one for one in owner.dims if one not in dims)
        series, other = owner.variable.transpose(kept, ...).data, f"{kept}_other"
        matrix = getattr(nd4numba, name)(series, **{"skipna": True, **options})
        result = named(matrix.reshape(len(series), -1), coords_without(owner, dims), (kept, other))
        return result.assign_coords({other: owner[kept].values}) if kept in owner.coords else result

    def _several(self, name: str, dim: Any = None, **options: Any) -> Any:
        """``topk`` has a dimension ``rank``, and ``histogram`` has ``bin`` and ``edge``."""
        owner, operation = self._owner, Operation(name, self._owner, options)
        if isinstance(owner, xr.Dataset):
            raise TypeError(f"{name}: choose one of the variables {list(owner.data_vars)}")
        dims, applied = dims_of(name, dim, owner.dims), operation.applied(owner)
        axes, left = applied.axes(dims), [one for one in owner.dims if one not in dims]
        if operation.keepdims:
            raise TypeError(f"{name}: its results have a dimension of their own, so no keepdims")
        first, second = applied.plainly(axes)
        left.insert(*((min(axes, default=0), "rank") if name == "topk" else (len(left), "bin")))
        label = functools.partial(named, coords=coords_without(owner, dims), dims=left)
        attrs = owner.attrs if operation.keeps_attrs else None
        if name == "topk":
            return label(first, name=owner.name, attrs=attrs), label(second)
        return label(first), named(second, None, "edge", owner.name, attrs)

    def groupby(self, *arguments: Any, window: Any = None, **keywords: Any) -> GroupBy:
        """Reductions by group. The ``arguments`` and ``keywords`` are those of xarray's own.

        With a ``window``, each element brings the neighbours in a centred one of that length.
        """
        if isinstance(window, xr.groupers.Grouper):  # of a variable with that name
            window, keywords = None, {**keywords, "window": window}
        return GroupBy(self._owner, "groupby", arguments, keywords, window)

    def groupby_bins(self, *arguments: Any, **keywords: Any) -> GroupBy:
        """Reductions by bin. The ``arguments`` and ``keywords`` are those of xarray's own."""
        return GroupBy(self._owner, "groupby_bins", arguments, keywords)

    def resample(self, *arguments: Any, **keywords: Any) -> GroupBy:
        """Reductions by period. The ``arguments`` and ``keywords`` are those of xarray's own."""
        return GroupBy(self._owner, "resample", arguments, keywords)

    def rolling(self, dim: Any = None, *arguments: Any, **keywords: Any) -> Rolling:
        """Moving windows. ``dim``, the ``arguments`` and the ``keywords`` are those of xarray's
        own, but a window along one dimension may be a length of time."""
        given = dict(dim) if isinstance(dim, Mapping) else keywords
        timed = [key for key, window in given.items() if isinstance(window, Duration)]
        duration = given[timed[0]] if timed else None
        given.update(dict.fromkeys(timed, 1))
        theirs = self._owner.rolling(dim if given is keywords else given, *arguments, **keywords)
        if timed and theirs.ndim > 1:
            raise ValueError("rolling: a window by time has one dimension")
        return Rolling(theirs, duration)

    def cumulative(self, *arguments: Any, **keywords: Any) -> Rolling:
        """Windows with no start. The ``arguments`` and ``keywords`` are those of xarray's own."""
        return Rolling(self._owner.cumulative(*arguments, **keywords))

    def rolling_exp(self, *arguments: Any, **keywords: Any) -> Any:
        """Exponential windows. The ``arguments`` and ``keywords`` are those of xarray's own."""
        return Proxy(self._by_xarray("rolling_exp", *arguments, **keywords))

    def coarsen(self, *arguments: Any, **keywords: Any) -> Coarsen:
        """Reductions by block. The ``arguments`` and ``keywords`` are those of xarray's own."""
        return Coarsen(self._owner.coarsen(*arguments, **keywords))

    def weighted(self, weights: xr.DataArray) -> Weighted:
        """Reductions in which each element counts as much as its ``weights``, as in xarray."""
        return Weighted(self, weights)


@with_methods(["sum", "mean", "var", "std"], "_reduce")
class Weighted(Proxy):
    """What ``.nd.weighted`` gives."""

    def __init__(self, accessor: Accessor, weights: xr.DataArray) -> None:
        self._accessor, self._weights = accessor, weights

    @functools.cached_property
    def _theirs(self) -> Any:
        return self._accessor._owner.weighted(self._weights)

    def _why_not(self, name: str, given: dict[str, Any]) -> str | None:
        """Only we take other keywords, weights by name, and variables that are not numbers."""
        owner = self._accessor._owner
        dtypes = owner.dtypes.values() if isinstance(owner, xr.Dataset) else [owner.dtype]
        is_shared = given.keys() <= {"dim", "skipna", "keep_attrs"}
        is_shared &= isinstance(self._weights, xr.DataArray)
        return (
            "it comes back by a seam"
            if is_shared and all(d.kind in "biufc" for d in dtypes)
            else None
        )

    def _reduce(self, name: str, dim: Any = None, **options: Any) -> Any:
        if name != "sum":
            return self._accessor.reduce(name, dim, **options, weights=self._weights)
        Operation(name, self._accessor._owner, {"weights": self._weights})  # which checks them
        return self._accessor.reduce("sum_product", dim, **options, y=self._weights)
