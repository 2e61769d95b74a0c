"""What ``.nd.rolling``, ``.nd.expanding`` and ``.nd.ewm`` give."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import Expanding, ExponentialMovingWindow, Rolling
from pandas.tseries.frequencies import to_offset

import nd4numba

from . import internals, methods
from .blocks import Method, Result, by_blocks
from .methods import RANK_KEYWORDS, REDUCTIONS
from .proxy import OfColumns

_DECAYING = {"mean": (), "sum": (), "var": ("bias",), "std": ("bias",)}
_SORTED = ("median", "quantile", "rank", "nunique")


def _in_pairs(frame: Any) -> Any:
    return frame.rolling(2)


def _decaying(frame: Any) -> Any:
    return frame.ewm(1)


def _in_utc(times: Any) -> Any:
    return times.to_numpy(times.dtype.base)


def _finite(values: Any) -> Any:
    """To pandas' windows an infinity is a gap."""
    has_any = values.dtype.kind == "f" and nd4numba.anyinf(values)
    return np.where(np.isinf(values), np.nan, np.ma.filled(values, np.nan)) if has_any else values


class Window(OfColumns):
    """Every method of pandas' windows, on our kernels where we have them."""

    def _keywords_of(self, name: str) -> tuple[str, ...] | None:
        own: tuple[str, ...] | None = None
        if type(self._theirs) is ExponentialMovingWindow:
            own = _DECAYING.get(name)
        elif type(self._theirs) in (Rolling, Expanding):
            own = (
                REDUCTIONS[name].keywords
                if name in REDUCTIONS
                else {"rank": RANK_KEYWORDS}.get(name)
            )
        return None if own is None else (*own, "numeric_only")

    def _wrapped(self, member: Any) -> Any:
        return Window(member) if type(member) is type(self._theirs) else member

    def _data(self) -> Any:
        return internals.windowed(self._theirs, False)[0]

    def _can_join(self) -> bool:
        return self._theirs.on is None

    def _ours(self, name: str, given: dict[str, Any]) -> Any:
        theirs, is_decaying = self._theirs, type(self._theirs) is ExponentialMovingWindow
        data, times = internals.windowed(theirs, given.pop("numeric_only", False))
        if type(data) not in (pd.Series, pd.DataFrame) or data.empty or theirs.method != "single":
            return None
        slide = self._decay(name, given) if is_decaying else self._slide(name, given, times)
        if slide is None:
            return None

        def ours(values: Any) -> Result | None:
            if values.dtype.kind in "mM":
                return None
            return Result(slide(values, out=np.empty_like(np.ma.getdata(values), float)))

        prepare = _decaying if is_decaying else _in_pairs
        result = by_blocks(data, data.index, Method.of(name, given), prepare, ours, None)
        return None if result is None else internals.with_times_column(theirs, result, data)

    def _decay(self, name: str, given: dict[str, Any]) -> Any:
        theirs = self._theirs
        names = ("com", "span", "halflife", "alpha")
        decay = {key: value for key in names if (value := getattr(theirs, key)) is not None}
        if theirs.times is not None:
            times = pd.Index(theirs.times)
            is_plain = name == "mean" and len(decay) == 1 and theirs.adjust and not theirs.ignore_na
            if not (is_plain and times.is_monotonic_increasing):
                return None
            decay["times"] = _in_utc(times)
        if name == "sum" and not theirs.adjust:
            return None
        options = {"adjust": theirs.adjust, "ignore_na": theirs.ignore_na, **decay, **given}

        def slide(values: Any, out: Any) -> Any:
            least = theirs.min_periods
            return nd4numba.ewm(
                _finite(values), name, 0, min_count=least, skipna=True, out=out, **options
            )

        return slide

    def _reach(self, name: str, times: Any) -> dict[str, Any] | None:
        """The keywords of ``nd.rolling`` for pandas' window, if it is one of ours."""
        theirs = self._theirs
        if type(theirs) is Expanding:
            least = theirs.min_periods or 0
            return {"window": max(len(times), least), "min_count": least}
        if theirs.closed not in (None, "right") or theirs.step is not None:
            return None
        if theirs.center and name == "rank":  # pandas ranks the last element
            return None
        window, least = theirs.window, theirs.min_periods
        if pd.api.types.is_integer(window):
            own = {"window": window, "min_count": window if least is None else least}
            return own | {"center": theirs.center} if window else None
        is_timed = isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex)
        if not is_timed or isinstance(window, pd.api.indexers.BaseIndexer):
            return None
        if (nanoseconds := to_offset(window).nanos) <= 0 or not times.is_monotonic_increasing:
            return None
        own = {"window": np.timedelta64(nanoseconds, "ns"), "times": _in_utc(times)}
        return own | {"min_count": least, "center": theirs.center}

    def _slide(self, name: str, given: dict[str, Any], times: Any) -> Any:
        reach, options = self._reach(name, times), methods.options_of(name, given)
        if reach is None or options.get("method") == "nearest":  # pandas breaks its ties otherwise
            return None
        if name not in ("rank", "count"):
            reach["min_count"] = max(reach["min_count"], methods.least_for(name, given))
        if "times" not in reach and reach["min_count"] > reach["window"]:
            return None

        def run(values: Any, op: str, **more: Any) -> Any:
            if type(self._theirs) is Rolling or op in _SORTED:
                return nd4numba.rolling(values, op=op, axis=0, skipna=True, **reach, **more)
            floats = values if values.dtype.kind == "f" else values.astype(float)
            return nd4numba.running(
                floats, op, 0, skipna=True, min_count=reach["min_count"], **more
            )

        def counted(values: Any, out: Any) -> Any:
            """``min_periods`` counts the gaps too."""
            return run(np.ma.filled(values == values, False), "sum", out=out)

        def slide(values: Any, out: Any) -> Any:
            op = REDUCTIONS[name].op if name in REDUCTIONS else name
            result = run(_finite(values), op, out=out, **options)
            return result / np.sqrt(counted(values, None)) if name == "sem" else result

        return counted if name == "count" else slide
