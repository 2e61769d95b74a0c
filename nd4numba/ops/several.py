"""Several reductions in one trip through memory."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays
from nd4numba.arrays import Array, DType, is_float
from nd4numba.kernels.fold import Fold
from nd4numba.kernels.folds import totals
from nd4numba.shape import slice_length

from .reduction import Axis, Reduction, Result, Run, evaluate
from .spellings import FUNCTIONS
from .statistics import Mean, Variance


class Compound(Reduction):
    """A reduction with several outputs, each a reduction of its own."""

    def member(self, cls: type[Reduction], out: Any, **fields: Any) -> Reduction:
        op = cls()
        vars(op).update(
            x=self.x,
            z=out,
            _dimensions=self._dimensions,
            keepDims=self.keepDims,
            isEmptyReduce=self.isEmptyReduce,
            **fields,
        )
        return op


class Moments(Compound, name="moments"):
    """the mean, and the variance over ``n``"""

    output_count = 2

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return super().output_types(dtypes) * 2

    def members(self) -> Sequence[Reduction]:
        mean, variance = self.targets()
        return [
            self.member(Mean, mean),
            self.member(Variance, variance, biasCorrected=False, function=self.label),
        ]


class ShiftedSum(Reduction, name="shifted_sum", listed=False):
    """``sum((x - y)**power)`` in the dtype of ``x``"""

    inputs = ("x", "y")
    operand_names = ("x", "y", "axesInput")
    power = 1

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [dtypes[0]]

    def formula(self) -> str:
        return "squares" if self.power == 2 else ""

    def choose(self, seen: Sequence[DType], result: DType) -> tuple[type[Fold], Sequence[Any]]:
        return (
            (totals.ShiftedSum, ())
            if is_float(seen[0])
            else (totals.IntegerShiftedSum, [np.int64(0)])
        )


class SufficientStatistics(Compound, name="sufficient_statistics"):
    """``n``, ``sum(x - shift)`` and ``sum((x - shift)**2)``"""

    output_count = 3
    operand_names = ("x", "shift", "axesInput")

    def __init__(
        self,
        x: Any = None,
        dimensions: Any = None,
        shift: Any = None,
        *,
        keepDims: bool = False,
        isEmptyReduce: bool = False,
        z: Any = None,
    ) -> None:
        self.shift = shift
        super().__init__(x, dimensions, keepDims=keepDims, isEmptyReduce=isEmptyReduce, z=z)

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        return [dtypes[0]] * 3

    def output_shapes(self) -> list[Any]:
        return [(), *super().output_shapes()[1:]]

    def members(self) -> Sequence[Reduction]:
        shift = 0 if self.shift is None else self.shift
        return [
            self.member(ShiftedSum, out, y=shift, power=power)
            for power, out in enumerate(self.targets())
            if power
        ]

    def count(self) -> Array:
        found, shape, axes = self.resolved().aligned()
        if arrays.masks_of(found.values()):
            raise TypeError(
                f"{self.label}: a mask would need a count for each slice; use Moments instead"
            )
        return np.asarray(
            arrays.cast(self.label, "n", slice_length(shape, axes), self.resultType())
        )

    def reduced(self) -> list[Any]:
        count, run = self.count(), Run(self.resolved().members())
        out = self.checked_target((), count.dtype)
        sums = run.results()
        return [arrays.deliver(count, out), *sums]


def _run(
    caller: str,
    x: Any,
    names: Sequence[str],
    axis: Axis,
    outs: Sequence[Any],
    keywords: Mapping[str, Any],
) -> list[Result]:
    x = arrays.operand(caller, x)
    ops, unused = [], set(keywords)
    for name, out in zip(names, outs, strict=True):
        spelling = FUNCTIONS.get(name)
        if spelling is None or not _is_member(spelling.op):
            known = ", ".join(key for key, value in FUNCTIONS.items() if _is_member(value.op))
            raise ValueError(
                f"{caller}: {name!r} is not a reduction of one array to one output; "
                f"choose from {known}"
            )
        assert issubclass(spelling.op, Reduction)
        taken = inspect.signature(spelling.function).parameters.keys() - {"x", "correction"}
        unused -= taken | spelling.fixed.keys()
        options = {"ddof": 0, "dtype": None, "where": True, **keywords}
        options = {key: value for key, value in options.items() if key in taken} | dict(
            spelling.fixed
        )
        keepdims = bool(options.pop("keepdims", False))
        ops.append(
            spelling.op.of_function(
                f"{caller} ({name})",
                x,
                axis,
                options.pop("dtype", None),
                out,
                options.pop("where"),
                keepDims=keepdims,
                **options,
            )
        )
    if unused - {"skipna"}:
        raise TypeError(f"{caller}: none of {list(names)} takes {', '.join(sorted(unused))}")
    given = [out for out in outs if isinstance(out, np.ndarray)]
    if any(np.shares_memory(a, b) for index, a in enumerate(given) for b in given[:index]):
        raise ValueError(f"{caller}: two of the out arrays share memory; pass separate ones")
    if np.ma.is_masked(keywords.get("weights")) and any(op.weights is None for op in ops):
        raise ValueError(
            f"{caller}: masked weights would hide elements from members that take no weights; "
            "pass weights.filled(0)"
        )
    return evaluate(ops)


def _is_member(op: Any) -> bool:
    return issubclass(op, Reduction) and op.inputs == ("x",)


def _pair(caller: str, out: Any) -> Sequence[Any]:
    if out is not None and (not isinstance(out, tuple | list) or len(out) != 2):
        raise TypeError(f"{caller}: out must be a tuple of two arrays")
    return out or (None, None)


def aggregate(
    x: Any,
    names: Sequence[str],
    axis: Axis = None,
    *,
    out: Mapping[str, Array] | None = None,
    **keywords: Any,
) -> dict[str, Result]:
    """Several reductions by name, reading ``x`` once. Each keyword goes to those that take it.

    >>> aggregate([[1.0, 2.0], [3.0, 6.0]], ["mean", "max"], axis=0)
    {'mean': array([2., 4.]), 'max': array([3., 6.])}
    """
    if isinstance(names, str):
        raise TypeError(f"aggregate: expected a list of names, such as [{names!r}]")
    names = list(dict.fromkeys(names))
    if not names:
        raise ValueError("aggregate: the list of names is empty; name at least one reduction")
    if out is not None and not (isinstance(out, Mapping) and out.keys() <= set(names)):
        raise TypeError(f"aggregate: out must be a dict whose keys are among {names}")
    outs = [(out or {}).get(name) for name in names]
    return dict(zip(names, _run("aggregate", x, names, axis, outs, keywords), strict=True))


def moments(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: tuple[Array, Array] | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    skipna: bool = False,
    weights: Any = None,
) -> tuple[Result, Result]:
    """The :func:`mean` and the :func:`var`, reading ``x`` once."""
    keywords = {
        "dtype": dtype,
        "ddof": ddof,
        "keepdims": keepdims,
        "where": where,
        "skipna": skipna,
        "weights": weights,
    }
    mean, variance = _run("moments", x, ["mean", "var"], axis, _pair("moments", out), keywords)
    return mean, variance


def minmax(
    x: Any,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: tuple[Array, Array] | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> tuple[Result, Result]:
    """The :func:`min` and the :func:`max`, reading ``x`` once."""
    keywords = {
        "dtype": dtype,
        "keepdims": keepdims,
        "initial": initial,
        "where": where,
        "skipna": skipna,
    }
    least, most = _run("minmax", x, ["min", "max"], axis, _pair("minmax", out), keywords)
    return least, most
