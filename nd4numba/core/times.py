"""Taking in ``times`` along an axis, and lengths of time."""

from __future__ import annotations

import importlib
import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array
from nd4numba.dtypes import FLOAT64, INT64, UINT64, DType, Duration, is_time
from nd4numba.kernels.plans import engine, segments
from nd4numba.kernels.plans.engine import Inputs
from nd4numba.kernels.reductions.series import Falls

_SECONDS = {"W": 604_800, "D": 86_400, "h": 3_600, "m": 60, "s": 1} | {
    prefix + "s": Fraction(1, 1000 ** (1 + power)) for power, prefix in enumerate("munpfa")
}


class Times(NamedTuple):
    given: Array
    ticks: Array  # the same as numbers
    clock: DType  # in which the kernels read those

    @classmethod
    def of(cls, caller: str, value: Any) -> Times:
        times = arrays.operand(f"{caller}: times", value)
        if not isinstance(times, np.ndarray):
            raise TypeError(f"{caller}: times must be in memory; pass times.compute()")
        if times.ndim != 1 or times.dtype.kind in "bc":
            raise ValueError(
                f"{caller}: times must be dates, durations or real numbers along one axis, not "
                f"{times.dtype} of shape {times.shape}"
            )
        if np.ma.is_masked(times):
            raise ValueError(
                f"{caller}: times is masked at position {np.ma.getmask(times).argmax()}"
            )
        times = arrays.data_of(times)
        if times.dtype.kind == "M" and np.datetime_data(times.dtype)[0] in "YM":
            times = times.astype("M8[D]")  # since months differ in length
        if is_time(times.dtype):
            return cls(times, times.view(INT64.newbyteorder(times.dtype.byteorder)), INT64)
        wide = {"i": INT64, "u": UINT64}.get(times.dtype.kind, FLOAT64)
        return cls(times, times, wide)

    def length(self, caller: str, name: str, value: Any) -> Fraction | None:
        """Exactly, in the unit of these. An infinite one is None."""
        if not is_time(self.given.dtype):
            return number_of_steps(caller, name, value)
        if isinstance(value, str):
            value = _parsed(caller, name, value)
        span = arrays.scalar(caller, name, value)
        if not isinstance(span, np.timedelta64):
            raise TypeError(
                f"{caller}: times has dtype {self.given.dtype}, so {name} must be a duration such "
                f"as np.timedelta64(5, 's'), not {value!r}"
            )
        if np.isnat(span) or span < np.timedelta64(0):
            raise ValueError(f"{caller}: {name} must be 0 or more, not {value!r}")
        (unit, count), (own_unit, own_count) = map(np.datetime_data, (span.dtype, self.given.dtype))
        if unit != own_unit and not {unit, own_unit} <= _SECONDS.keys():
            raise ValueError(
                f"{caller}: {name}={value!r} has no fixed length in {self.given.dtype}; give both "
                "in days or a finer unit"
            )
        ratio = Fraction(_SECONDS.get(unit, 1) * count) / (_SECONDS.get(own_unit, 1) * own_count)
        return int(span.view(INT64)) * ratio

    def check(self, caller: str, labels: Array | None, axis: int, size: int) -> None:
        """The ``labels`` have every axis of ``x``, and ``size`` is more than any of them."""
        shape = (len(self.given),) if labels is None else labels.shape
        axis = 0 if labels is None else axis
        shape = (*shape[:axis], len(self.given), *shape[axis + 1 :])
        times = self.given.reshape([-1 if other == axis else 1 for other in range(len(shape))])
        op = engine.bind(Falls, [times.dtype.newbyteorder("=")])
        if not segments.found(op, Inputs(shape, (times,), labels=labels), (axis,), size).any():
            return
        rows = np.moveaxis(np.broadcast_to(0 if labels is None else labels, shape), axis, -1)
        order = rows.argsort(kind="stable")
        groups, values = np.take_along_axis(rows, order, -1), self.given[order]
        is_wrong = ~np.isfinite(values)
        is_wrong[..., 1:] |= (values[..., 1:] < values[..., :-1]) & (np.diff(groups) == 0)
        position = order[is_wrong & (groups >= 0)].min()
        value, within = self.given[position], " within a group" * (labels is not None)
        problem = f"falls{within}, to {value}," if np.isfinite(value) else f"is {value}"
        raise ValueError(f"{caller}: times {problem} at position {position}; sort by time first")


def number_of_steps(caller: str, name: str, value: Any) -> Fraction | None:
    """A length along an axis that has no dates. An infinite one is None."""
    if isinstance(value, Duration):
        raise TypeError(
            f"{caller}: {name}={value!r} is a duration, so it needs times= of dates or durations"
        )
    if not (number := arrays.number(caller, name, value)) >= 0:
        raise ValueError(f"{caller}: {name} must be 0 or more, not {value!r}")
    return None if number == math.inf else Fraction(number)


def _parsed(caller: str, name: str, text: str) -> Any:
    try:
        return importlib.import_module("pandas").Timedelta(text)
    except (ImportError, ValueError) as error:
        raise ValueError(
            f"{caller}: pandas must be able to read {name}={text!r} as a fixed duration ({error}); "
            "or pass a np.timedelta64"
        ) from None
