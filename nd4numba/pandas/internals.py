"""All that we read of pandas' objects beyond their documented interface.

Test each new release of pandas against this file before raising the bound on it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.arrays import BooleanArray, FloatingArray, IntegerArray

import nd4numba

from . import keys

NULLABLE = {"b": BooleanArray, "i": IntegerArray, "u": IntegerArray, "f": FloatingArray}


class Block(NamedTuple):
    """Columns of one dtype that lie together in memory."""

    held: Any  # as pandas holds them, with a row for each column
    places: Any  # of the columns in the frame

    @property
    def values(self) -> Any:
        """A view with a column for each, which may be masked; or None if we have no such dtype, or
        there is NaN as well as a mask."""
        if isinstance(held := self.held, BooleanArray | IntegerArray | FloatingArray):
            values = np.ma.MaskedArray(held._data[:, None], held._mask[:, None])
            return None if values.dtype.kind == "f" and nd4numba.anynan(values) else values
        if isinstance(held, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray):
            return held._ndarray.T
        return (
            held.T if isinstance(held, np.ndarray) and held.dtype.char in "?bBhHiIlLqQfd" else None
        )


def blocks_of(frame: Any) -> list[Block]:
    return [Block(one.values, one.mgr_locs.as_array) for one in frame._mgr.blocks]


def numeric_columns(frame: Any) -> Any:
    """With no copy."""
    return frame._get_numeric_data()


def selected(grouped: Any) -> Any:
    """The series or frame that a ``GroupBy`` or a ``Resampler`` reduces."""
    return grouped._obj_with_exclusions


def of_column(theirs: Any, key: Any) -> Any:
    """The same groups or windows of one column, even if several were selected before."""
    return theirs._gotitem(key, ndim=1)


def groups_of(grouped: Any) -> tuple[Any, Any]:
    """Each row's group, or -1; and the index of the groups."""
    grouper = grouped._grouper
    for one in () if hasattr(grouper, "bins") else grouper.groupings:
        known = vars(one).setdefault("_cache", {})
        if "_codes_and_uniques" not in known and one._uniques is None:
            given = getattr(one.grouping_vector, "array", one.grouping_vector)
            if keys.is_worth_sharing(given):
                known["_codes_and_uniques"] = keys.factorize(given, one._sort, one._dropna)
    return grouper.ids, grouper.result_index


def ends_of(grouped: Any) -> Any:
    """Where each group's rows end, if the groups are periods and every row has one; or None."""
    ends = getattr(grouped._grouper, "bins", None)
    is_whole = ends is not None and len(ends) == len(grouped._grouper.result_index)
    return ends if is_whole else None


def has_plain_groups(grouped: Any) -> bool:
    """Not periods that may be upsampled, nor rows that were sorted to be binned."""
    if isinstance(grouped, pd.api.typing.Resampler):
        is_plain = type(grouped).__name__ in ("DatetimeIndexResampler", "TimedeltaIndexResampler")
        if not is_plain or grouped._timegrouper._arrow_dtype is not None:
            return False
    return getattr(grouped._grouper, "indexer", None) is None


def with_same_groups(grouped: Any, frame: Any) -> Any:
    return frame.groupby(grouped._grouper, observed=getattr(grouped, "observed", True))


def with_keys_as_columns(grouped: Any, frame: Any) -> Any:
    """For ``as_index=False``. The frame has a row for each group, and is changed."""
    return grouped._insert_inaxis_grouper(frame).reset_index(drop=True)


def windowed(window: Any, numeric_only: bool) -> tuple[Any, Any]:
    """The series or frame that a window moves over, and the index that it goes by."""
    return window._create_data(window._selected_obj, numeric_only), window._on


def with_times_column(window: Any, result: Any, data: Any) -> Any:
    """For ``on=``. The result is changed."""
    if result.ndim == 2:
        window._insert_on_column(result, data)
    return result
