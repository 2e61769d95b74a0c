"""What ``.nd.groupby`` and ``.nd.resample`` give."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from . import internals
from .grouping import Grouped
from .methods import MAPS, REDUCTIONS, SCANS, described_as_search, with_methods
from .operation import is_our_op, why_not_of
from .proxy import Proxy


def _hollow(owner: Any, kept: set[Hashable]) -> Any:
    """With no data but that of the variables ``kept``. To group by a map, xarray would copy it."""
    if isinstance(owner, xr.DataArray):
        return owner.copy(deep=False, data=np.broadcast_to(False, owner.shape))
    data = owner.data_vars
    return owner.copy(
        data={n: a.variable if n in kept else _hollow(a, set()) for n, a in data.items()}
    )


def _names_in(values: Any) -> set[Hashable]:
    """The variables that the arguments of a ``groupby`` could name."""
    if isinstance(values, str):
        return {values, values.partition(".")[0]}
    is_nested = isinstance(values, list | tuple | Mapping)
    return set().union(*map(_names_in, values)) if is_nested else set()


@with_methods([name for name in REDUCTIONS if name not in ("first", "last")])
@with_methods([*SCANS, *MAPS], "_scan")
class GroupBy(Proxy, internals.AnyGroupBy):  # type: ignore[misc]
    """What ``.nd.groupby`` and ``.nd.resample`` give. Its operators are xarray's own."""

    def __init__(
        self, owner: Any, method: str, arguments: tuple[Any, ...], keywords: Mapping[str, Any],
        window: int | None = None,
    ) -> None:  # fmt: skip
        def group(one: Any) -> Any:
            return getattr(one, method)(*arguments, **keywords)

        keys = _names_in([*arguments, keywords, *keywords.values()])

        def of_only(names: list[Hashable]) -> Any:
            return group(owner.drop_vars(owner.data_vars.keys() - set(names) - keys))

        super().__init__(group(_hollow(owner, keys)))
        self._owner, self._group = owner, group
        self._grouped = Grouped(owner, self._theirs, of_only, window)

    def _as_xarray(self) -> Any:
        if self._grouped.window is not None:
            raise AttributeError("groups with a window have only nd4numba's reductions")
        return self._group(self._owner)

    def _why_not(self, name: str, given: dict[str, Any]) -> str | None:
        return why_not_of(self._owner, name) or self._grouped.why_not(name, given.get("dim"))

    def reduce(self, op: Any, dim: Any = None, **options: Any) -> Any:
        """Reduce each group by ``op``, which may be one of your own reductions.

        ``dim`` may name more dimensions than those of the groups. The ``options`` go to ``op``.
        """
        if not is_our_op(op):
            return self._by_xarray("reduce", op, dim, **options)
        return self._grouped.reduce(op, dim, **options)

    def _scan(self, name: str, dim: Any = None, **options: Any) -> Any:
        return self._grouped.scan(name, dim, **options)

    def running(self, op: Any, **options: Any) -> Any:
        """``op`` of each group's elements so far. The ``options`` are those of ``nd.running``."""
        return self._grouped.scan(op, way="running", **options)

    def ewm(self, op: Any, **options: Any) -> Any:
        """``op`` of an exponential window in each group, with the ``options`` of ``nd.ewm``."""
        return self._grouped.scan(op, way="ewm", **options)

    def first(self, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        """The first of each group that ``skipna`` leaves; with ``keep_attrs``, as in xarray."""
        return self._end("first", skipna=skipna, keep_attrs=keep_attrs)

    def last(self, skipna: bool | None = None, keep_attrs: bool | None = None) -> Any:
        """The last of each group that ``skipna`` leaves; with ``keep_attrs``, as in xarray."""
        return self._end("last", skipna=skipna, keep_attrs=keep_attrs)

    def _end(self, name: str, **options: Any) -> Any:
        return (self._by_xarray if self._why_not(name, options) else self.reduce)(name, **options)

    @described_as_search
    def idxmax(
        self, dim: Hashable = None, *, skipna: bool | None = None, fill_value: Any = None,
        keep_attrs: bool | None = None,
    ) -> Any:  # fmt: skip
        """The coordinate at which each group is largest, such as each year's hottest day."""
        return self._grouped.search("max", dim, fill_value, skipna=skipna, keep_attrs=keep_attrs)

    @described_as_search
    def idxmin(
        self, dim: Hashable = None, *, skipna: bool | None = None, fill_value: Any = None,
        keep_attrs: bool | None = None,
    ) -> Any:  # fmt: skip
        """The coordinate at which each group is smallest."""
        return self._grouped.search("min", dim, fill_value, skipna=skipna, keep_attrs=keep_attrs)


def _xarrays_own(name: str) -> Any:
    """One of the members that :class:`GroupBy` inherits, for xarray's own object to answer."""
    if not callable(getattr(internals.AnyGroupBy, name)):
        return property(lambda self: getattr(self._as_xarray(), name))

    def method(self: GroupBy, *arguments: Any, **keywords: Any) -> Any:
        """xarray's own method of this name, which is given the ``arguments`` and ``keywords``."""
        return self._by_xarray(name, *arguments, **keywords)

    return method


for _name in internals.public_members(internals.AnyGroupBy) - {*vars(GroupBy), *vars(Proxy)}:
    setattr(GroupBy, _name, _xarrays_own(_name))
