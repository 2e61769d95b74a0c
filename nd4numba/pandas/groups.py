"""What ``.nd.groupby`` and ``.nd.resample`` give. pandas makes the labels."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import pandas as pd

import nd4numba

from . import internals, methods
from .blocks import Method, Result, by_blocks
from .methods import IN_ORDER, REDUCTIONS
from .proxy import OfColumns

_CHOOSING = ("min", "max", "first", "last", "quantile")  # these need a fill for an empty group


def _two_groups(frame: Any) -> Any:
    return frame.groupby(np.arange(len(frame)) % 2)


def _with_level(index: Any, q: tuple[float, ...]) -> Any:
    """A row for each quantile of each group. No level is sorted."""
    if not isinstance(index, pd.MultiIndex):
        codes, level = index.factorize()
        index = pd.MultiIndex([level], [codes], names=[index.name])
    own, level = pd.Index(q, float).factorize()
    codes = [*(one.repeat(len(q)) for one in index.codes), np.tile(own, len(index))]
    return pd.MultiIndex([*index.levels, level], codes, names=[*index.names, None])


def _at_an_end(name: str, ends: Any, values: Any) -> Result | None:
    """The first or last row of each period, which is the answer unless it has a gap."""
    starts = np.append(0, ends[:-1])
    rows = values[np.clip(starts if name == "first" else ends - 1, 0, len(values) - 1)]
    has_gaps = np.ma.is_masked(rows) or (rows != rows).any()
    return None if has_gaps else Result(rows, (starts == ends)[:, None])


class GroupBy(OfColumns):
    """Every method of pandas' groups, on our kernels where we have them."""

    def _keywords_of(self, name: str) -> tuple[str, ...] | None:
        if name in REDUCTIONS:
            return (*REDUCTIONS[name].keywords, "numeric_only")
        is_resampled = isinstance(self._theirs, pd.api.typing.Resampler)  # whose fills upsample
        return None if is_resampled else IN_ORDER.get(name)

    def _wrapped(self, member: Any) -> Any:
        kinds = pd.api.typing.SeriesGroupBy, pd.api.typing.DataFrameGroupBy, pd.api.typing.Resampler
        return GroupBy(member) if isinstance(member, kinds) else member

    def __len__(self) -> int:
        return len(self._theirs)

    def _data(self) -> Any:
        return internals.selected(self._theirs)

    def _can_join(self) -> bool:
        return self._theirs.as_index

    def _taken(self, given: dict[str, Any]) -> Any:
        """The series or frame, if it can be ours."""
        data, numeric_only = self._data(), given.pop("numeric_only", False)
        if type(data) not in (pd.Series, pd.DataFrame) or not isinstance(numeric_only, bool):
            return None
        if numeric_only and data.ndim == 2:
            data = internals.numeric_columns(data)
        is_taken = not data.empty and internals.has_plain_groups(self._theirs)
        return data if is_taken and len(internals.groups_of(self._theirs)[1]) else None

    def _by_blocks(self, name: str, given: dict[str, Any], data: Any, index: Any, ours: Any) -> Any:
        theirs = functools.partial(internals.with_same_groups, self._theirs)
        result = by_blocks(data, index, Method.of(name, given), _two_groups, ours, theirs)
        return None if result is None else result.__finalize__(data, method="groupby")

    def _ours(self, name: str, given: dict[str, Any]) -> Any:
        if (data := self._taken(given)) is None:
            return None
        if name in IN_ORDER:
            ours = functools.partial(
                methods.in_order, name, given, internals.groups_of(self._theirs)[0]
            )
            return self._by_blocks(name, given, data, data.index, ours)
        if self._theirs.as_index:
            return self._reduced(name, given, data)
        if isinstance(given.get("q"), tuple) or data.ndim == 1:
            return None
        result = self._reduced(name, given, data)
        return None if result is None else internals.with_keys_as_columns(self._theirs, result)

    def _reduced(self, name: str, given: dict[str, Any], data: Any) -> Any:
        labels, index = internals.groups_of(self._theirs)
        size, q = len(index), given.get("q")
        if given.get("interpolation") == "nearest" or q == ():  # pandas has another rule for ties
            return None
        ends = internals.ends_of(self._theirs) if name in ("first", "last") and not given else None

        def run(values: Any, ops: list[str], **options: Any) -> Any:
            if name in _CHOOSING and values.dtype.kind not in "mM":
                options["fill"] = 0 if "count" in ops else math.nan  # a count says which are empty
            return nd4numba.group_reduce(values, labels, ops, 0, size=size, **options)

        def ours(values: Any) -> Result | None:
            result = None if ends is None else _at_an_end(name, ends, values)
            result = result or methods.reduced(name, given, run, values)
            if result is None or not isinstance(q, tuple):
                return result
            is_missing = np.broadcast_to(result.is_missing, result.values.shape)
            return Result(
                *(one.swapaxes(0, 1).reshape(len(index), -1) for one in (result.values, is_missing))
            )

        if isinstance(q, tuple):
            index = _with_level(index, q)
        return self._by_blocks(name, given, data, index, ours)

    def transform(self, func: Any, *arguments: Any, **keywords: Any) -> Any:
        """pandas' own, with its ``arguments`` and ``keywords``. ``func`` is ours if it is a
        name."""
        if self._has(func) and func in IN_ORDER:
            return getattr(self, func)(*arguments, **keywords)
        is_plain = self._has(func) and not (arguments or keywords)
        is_plain &= not isinstance(self._theirs, pd.api.typing.Resampler) and self._theirs.observed
        data = self._taken({}) if is_plain else None
        if data is not None and (reduced := self._reduced(func, {}, data)) is not None:
            labels, rows = internals.groups_of(self._theirs)[0], reduced.reset_index(drop=True)
            spread = rows.take(labels) if nd4numba.min(labels) >= 0 else rows.reindex(labels)
            return spread.set_axis(data.index)
        return self._theirs.transform(func, *arguments, **keywords)
