"""Working a frame by blocks of columns, and giving each result the dtype that pandas would."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from .internals import NULLABLE, Block, blocks_of

_SAMPLE_ROWS = 4


class Result(NamedTuple):
    values: Any  # with a column for each of the block's
    is_missing: Any = False  # which broadcasts to them; NaN, NaT and a mask say so too


class Method(NamedTuple):
    """One of pandas' methods, with its keywords."""

    name: str
    keywords: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, name: str, keywords: dict[str, Any]) -> Method:
        return cls(name, tuple(keywords.items()))

    def __call__(self, target: Any) -> Any:
        """A reduction of a frame gives a frame of one row."""
        result = getattr(target, self.name)(**dict(self.keywords))
        return result.to_frame().T if result.ndim == 1 else result


@functools.lru_cache(1024)
def result_dtype(method: Method, prepare: Callable[[Any], Any], dtype: Any) -> Any:
    """What pandas makes of a few equal values, in the object that ``prepare`` makes of their frame.
    It is None if pandas refuses them, or the keywords."""
    ones = np.ones(_SAMPLE_ROWS, dtype.base if dtype.kind in "mM" else int)
    method = Method.of(method.name, {k: v for k, v in method.keywords if k != "min_count"})
    try:
        return method(prepare(pd.DataFrame({0: pd.array(ones, dtype)}))).dtypes.iloc[0]
    except (TypeError, ValueError, NotImplementedError, pd.errors.DataError):
        return None


def _narrowed(values: Any, is_missing: Any, dtype: Any) -> Any:
    """Integers and bools only if they lose nothing."""
    if dtype.kind not in "biu" or values.dtype == dtype:
        return values.astype(dtype, copy=False)
    with np.errstate(invalid="ignore"):
        narrow = values.astype(dtype)
    return narrow if ((narrow == values) | is_missing).all() else values


def _held(result: Result, dtype: Any) -> Any:
    """As pandas holds a block of that dtype, or of a wider one if that would lose something."""
    values = np.ma.getdata(result.values)
    is_missing = np.ma.getmask(result.values) | result.is_missing
    if not isinstance(dtype, np.dtype | pd.DatetimeTZDtype):
        is_missing = is_missing | (values != values)
        values = _narrowed(values, is_missing, dtype.numpy_dtype)
        return NULLABLE[values.dtype.kind](values[:, 0], is_missing[:, 0])
    if np.any(is_missing):
        values = values if values.dtype.kind in "fmM" else values.astype(float)
        gap = np.array("nan" if values.dtype.kind == "f" else "NaT", values.dtype)
        values = np.where(is_missing, gap, values)
    if isinstance(dtype, np.dtype):
        return _narrowed(values, False, dtype).T
    return pd.array(values[:, 0]).tz_localize("UTC").tz_convert(dtype.tz)


def by_blocks(
    data: Any, index: Any, method: Method, prepare: Callable[[Any], Any],
    ours: Callable[[Any], Result | None], theirs: Callable[[Any], Any] | None,
) -> Any:  # fmt: skip
    """A series or frame like ``data``, with another ``index``; or None if no block is ours.

    ``ours`` is given a block's values. Where it gives None, ``theirs`` makes of those columns the
    object whose ``method`` pandas runs. With no ``theirs`` every block must be ours.
    """
    frame = data.to_frame() if data.ndim == 1 else data
    done, others = list[Block](), list[int]()
    for block in blocks_of(frame):
        values = block.values
        dtype = None if values is None else result_dtype(method, prepare, block.held.dtype)
        is_usual = dtype is not None and dtype.kind in "biufmM"
        if is_usual and (result := ours(values)) is not None:
            done.append(Block(_held(result, dtype), block.places))
        elif theirs is None:
            return None
        else:
            others += block.places.tolist()
    if not done:
        return None
    if others and theirs:
        for place in others:  # one by one, as a row of several would lose their dtypes
            (own,) = blocks_of(method(theirs(frame.iloc[:, [place]])))
            done.append(Block(own.held, np.array([place])))
    whole = create_dataframe_from_blocks(done, index.view(), frame.columns.view())
    return whole if data.ndim == 2 else whole.iloc[:, 0].rename(data.name)
