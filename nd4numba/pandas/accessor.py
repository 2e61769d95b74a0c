"""What ``.nd`` gives."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pandas as pd

import nd4numba

from . import internals, methods
from .blocks import Method, by_blocks
from .groups import GroupBy
from .methods import IN_ORDER, REDUCTIONS
from .proxy import Proxy
from .windows import Window

_MATRICES = {"corr": nd4numba.corrcoef, "cov": nd4numba.cov}
_ONE_ROW = pd.RangeIndex(1)


def _itself(frame: Any) -> Any:
    return frame


def _down_the_rows(values: Any, ops: list[str], **options: Any) -> dict[str, Any]:
    """There are no empty slices but those of a mask, which give masked results."""
    results = nd4numba.aggregate(values, ops, 0, **options)
    return {name: result.reshape(-1, values.shape[1]) for name, result in results.items()}


class Accessor(Proxy):
    """Every method of pandas', on our kernels where we have them."""

    def _keywords_of(self, name: str) -> tuple[str, ...] | None:
        if name in _MATRICES:
            return ("min_periods", "numeric_only")
        own = REDUCTIONS[name].keywords if name in REDUCTIONS else IN_ORDER.get(name)
        return None if own is None else (*own, "axis", "numeric_only")

    def _ours(self, name: str, given: dict[str, Any]) -> Any:
        data, axis = self._theirs, given.pop("axis", 0)
        if type(data) not in (pd.Series, pd.DataFrame):  # a subclass makes its own results
            return None
        if given.pop("numeric_only", False) and data.ndim == 2:
            data = internals.numeric_columns(data)
        if data.empty:
            return None
        if name in _MATRICES:
            result = _matrix(name, data, given) if data.ndim == 2 else None
        elif axis in (0, "index"):
            result = _of_columns(name, data, given)
        elif axis in (1, "columns") and data.ndim == 2 and _has_one_kind(data, name):
            result = _of_columns(name, data.T, given)
            result = result.T if name in IN_ORDER and result is not None else result
        else:
            return None
        return result.__finalize__(data) if isinstance(result, pd.Series | pd.DataFrame) else result

    def agg(self, func: Any = None, *arguments: Any, **keywords: Any) -> Any:
        """pandas' own, with its ``arguments`` and ``keywords``. ``func`` is ours if it names a
        reduction, or is a list of such names."""
        data = self._theirs
        if self._has(func) and not arguments:
            return getattr(self, func)(**keywords)
        is_plain = isinstance(func, list) and func and not (arguments or keywords or data.empty)
        frame = data.to_frame() if data.ndim == 1 else data
        if (
            is_plain
            and all(self._has(one) and one in REDUCTIONS for one in func)
            and _has_one_kind(frame, "")
        ):
            rows = [_rows(name, frame, {}, pd.Index([name])) for name in func]
            if len(set(func)) == len(func) and all(row is not None for row in rows):
                whole = pd.concat(rows)
                return whole if data.ndim == 2 else whole.iloc[:, 0].rename(data.name)
        return data.agg(func, *arguments, **keywords)

    aggregate = agg

    def transform(self, func: Any, *arguments: Any, **keywords: Any) -> Any:
        """pandas' own, with its ``arguments`` and ``keywords``. ``func`` is ours if it is a
        name."""
        if self._has(func) and func in IN_ORDER and not arguments:
            return getattr(self, func)(**keywords)
        return self._theirs.transform(func, *arguments, **keywords)

    def groupby(self, *arguments: Any, **keywords: Any) -> GroupBy:
        """Groups. The ``arguments`` and ``keywords`` are those of pandas' own."""
        return GroupBy(self._theirs.groupby(*arguments, **keywords))

    def resample(self, *arguments: Any, **keywords: Any) -> GroupBy:
        """Periods. The ``arguments`` and ``keywords`` are those of pandas' own."""
        return GroupBy(self._theirs.resample(*arguments, **keywords))

    def rolling(self, *arguments: Any, **keywords: Any) -> Window:
        """Moving windows. The ``arguments`` and ``keywords`` are those of pandas' own."""
        return Window(self._theirs.rolling(*arguments, **keywords))

    def expanding(self, *arguments: Any, **keywords: Any) -> Window:
        """Windows with no start. The ``arguments`` and ``keywords`` are those of pandas' own."""
        return Window(self._theirs.expanding(*arguments, **keywords))

    def ewm(self, *arguments: Any, **keywords: Any) -> Window:
        """Exponential windows. The ``arguments`` and ``keywords`` are those of pandas' own."""
        return Window(self._theirs.ewm(*arguments, **keywords))


def _has_one_kind(frame: Any, name: str) -> bool:
    """Whether its rows are plain numbers. What keeps the shape needs them to have one dtype."""
    dtypes = {block.held.dtype for block in internals.blocks_of(frame)}
    is_numbers = all(isinstance(one, np.dtype) and one.kind in "iuf" for one in dtypes)
    return is_numbers and (
        len(dtypes) == 1 or (name not in IN_ORDER and dtypes <= {np.dtype(float), np.dtype(int)})
    )


def _rows(name: str, data: Any, given: dict[str, Any], index: Any) -> Any:
    ours = functools.partial(methods.reduced, name, given, _down_the_rows)
    return by_blocks(data, index, Method.of(name, given), _itself, ours, _itself)


def _of_columns(name: str, data: Any, given: dict[str, Any]) -> Any:
    if name in IN_ORDER:
        ours = functools.partial(methods.in_order, name, given, None)
        prepare = _itself if data.ndim == 2 else pd.DataFrame.squeeze  # whose dtypes differ
        return by_blocks(data, data.index, Method.of(name, given), prepare, ours, _itself)
    if isinstance(q := given.get("q", 0.5), tuple):
        return _rows(name, data, given, pd.Index(q, float)) if q else None
    if (row := _rows(name, data, given, _ONE_ROW)) is None:
        return None
    return row.iloc[0].rename(q if name == "quantile" else None) if data.ndim == 2 else row.iloc[0]


def _matrix(name: str, frame: Any, given: dict[str, Any]) -> Any:
    blocks = [block.values for block in internals.blocks_of(frame)]
    if any(one is None or one.dtype.kind in "mM" or nd4numba.anyinf(one) for one in blocks):
        return None
    is_whole = len(blocks) == 1 and not np.ma.isMaskedArray(blocks[0])
    values = frame.to_numpy() if is_whole else frame.to_numpy(float, na_value=np.nan)
    least = max(given.get("min_periods") or 0, 2)
    matrix = _MATRICES[name](values, rowvar=False, skipna=True, min_count=least)
    return pd.DataFrame(
        np.atleast_2d(matrix), frame.columns.copy(), frame.columns.copy(), copy=False
    )
