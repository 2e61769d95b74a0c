"""Each op written in simpler ones: glue, and plain sums, products, extremes and running sums.

ONNX export writes these out, and an op with no gradient rule is differentiated through them.
Floats are worked in float64 and integers in int64; the caller casts the results.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd4numba import arrays, ops
from nd4numba.dtypes import BOOL, FLOAT64, INT64, is_float
from nd4numba.kernels.conditions import Test
from nd4numba.kernels.elementwise.derivatives import Curve
from nd4numba.kernels.elementwise.scalars import Formula
from nd4numba.kernels.reductions.extremes import Extremum
from nd4numba.ops.checks import BoolReduction, Count
from nd4numba.ops.conditions import Conditional
from nd4numba.ops.extremes import ArgExtreme, Extreme, PeakToPeak
from nd4numba.ops.reduction import Reduction
from nd4numba.ops.scalars import Comparing, ScalarOp
from nd4numba.ops.scans import Scan
from nd4numba.ops.sequences import Progression
from nd4numba.ops.several import Compound, ShiftedSum
from nd4numba.ops.statistics import DeviationAbout, TotalWeight, VarianceAbout
from nd4numba.options.reducers import Bounding, Spread

from . import glue, views
from .glue import Var, cast, graph_of, power, stop_gradient
from .slices import Slices, Slope, wide


def _roomy(x: Var) -> Var:
    return cast(x, FLOAT64 if is_float(x.dtype) else INT64)


def _gap(a: Var, b: Var) -> Var:
    return (
        wide(a) - wide(b) if is_float(a.dtype) or is_float(b.dtype) else wide(_roomy(a) - _roomy(b))
    )


def scale_for(s: Slices, *inputs: Var) -> Var:
    """A power of two for each slice that brings float64 data far enough from the range's ends."""
    if all(x.dtype != FLOAT64 for x in inputs):
        return 1.0
    tops = [s.along(ops.NormMax, s.only(stop_gradient(x))) for x in inputs]
    top = wide(functools.reduce(np.maximum, tops))
    return np.where(top > 2.0**300, 2.0**-600, np.where(top < 2.0**-300, 2.0**700, 1.0))


TESTS: dict[Test, Callable[[Var, Var, float], Var]] = {
    Test.epsEquals: lambda x, c, eps: (x == c) | (abs(_gap(x, c)) <= eps),
    Test.epsNotEquals: lambda x, c, eps: abs(_gap(x, c)) > eps,
    Test.lessThan: lambda x, c, eps: x < c,
    Test.greaterThan: lambda x, c, eps: x > c,
    Test.lessThanOrEqual: lambda x, c, eps: x <= c,
    Test.greaterThanOrEqual: lambda x, c, eps: x >= c,
    Test.absLessThan: lambda x, c, eps: abs(x) < c,
    Test.absGreaterThan: lambda x, c, eps: abs(x) > c,
    Test.absGreaterThanOrEqual: lambda x, c, eps: abs(x) >= c,
    Test.absLessThanOrEqual: lambda x, c, eps: abs(x) <= c,
    Test.equals: lambda x, c, eps: x == c,
    Test.notEquals: lambda x, c, eps: x != c,
    Test.isInfinite: lambda x, c, eps: np.isinf(x),
    Test.isNan: lambda x, c, eps: np.isnan(x),
    Test.isFinite: lambda x, c, eps: np.isfinite(x),
    Test.notFinite: lambda x, c, eps: ~np.isfinite(x),
    Test.notNan: lambda x, c, eps: ~np.isnan(x),
    Test.zero: lambda x, c, eps: x == 0,
    Test.nonzero: lambda x, c, eps: x != 0,
    Test.both: lambda x, c, eps: (x != 0) & (c != 0),
    Test.either: lambda x, c, eps: (x != 0) | (c != 0),
    Test.differ: lambda x, c, eps: (x != 0) ^ (c != 0),
}


def _divide(a: Var, b: Var) -> Var:
    if is_float(a.dtype):
        return a / b
    return np.where(b == 0, 0, glue.apply("truncated_divide", a, np.where(b == 0, 1, b)))


def _fmod(x: Var, s: Var) -> Var:
    return np.fmod(x, s if is_float(s.dtype) else np.where(s == 0, 1, s))


def _remainder(x: Var, s: Var) -> Var:
    rest = _fmod(x, s)
    odd = abs(_fmod(x, 2 * s)) >= abs(s)
    over = (2 * abs(rest) > abs(s)) | ((2 * abs(rest) == abs(s)) & odd)
    return np.where(over, rest - np.sign(rest) * abs(s), rest)


def _floor_at(x: Var, s: Var) -> Var:
    return np.where((x <= s) | np.isnan(s), s, x)


_FORMULAS: dict[Formula, Callable[[Var, Var], Var]] = {
    Formula.ADD: operator.add,
    Formula.SUBTRACT: operator.sub,
    Formula.REVERSE_SUBTRACT: lambda x, s: s - x,
    Formula.MULTIPLY: operator.mul,
    Formula.DIVIDE: _divide,
    Formula.REVERSE_DIVIDE: lambda x, s: _divide(s, x),
    Formula.FMOD: _fmod,
    Formula.REMAINDER: _remainder,
    Formula.POWER: power,
    Formula.POWER_DERIVATIVE: lambda x, s: s * power(x, np.where((s == 0) & (x == 0), 1, s - 1)),
    Formula.LOGARITHM: lambda x, s: np.log(wide(x)) / np.log(wide(s)),
    Formula.MAXIMUM: _floor_at,
    Formula.MINIMUM: lambda x, s: np.where((x >= s) | np.isnan(s), s, x),
    Formula.RELU6: lambda x, s: np.where(_floor_at(x, s) >= 6, 6, _floor_at(x, s)),
    Formula.LEAKY: lambda x, s: np.where(x < 0, s * x, x),
    Formula.GATE: lambda x, y: np.where(x > 0, y, 0),
    Formula.SET: lambda x, s: views.broadcast_like(s, x),
    Formula.REPLACE_NANS: lambda x, s: np.where(np.isnan(x), s, x),
}


@functools.singledispatch
def expand(op: Any) -> Sequence[Var]:
    """The outputs of ``op``, which is in no graph but has variables for operands."""
    raise ValueError(f"{op.caller} draws random numbers, so it cannot be written in other ops")


def _sources(op: Any) -> list[Var]:
    graph = graph_of([getattr(op, name) for name in op.operand_names])
    return [graph.lift(source) for source in op.sources()]


@expand.register
def _scalar(op: ScalarOp) -> Sequence[Var]:
    sources = _sources(op)
    x, s = (
        _roomy(cast(source, dtype))
        for source, dtype in zip(sources, op.seen_types(sources), strict=True)
    )
    return [
        TESTS[op.formula](x, s, float(op.eps))
        if isinstance(op, Comparing)
        else _FORMULAS[op.formula](x, s)
    ]


@expand.register
def _binary(op: ops.PRelu | ops.RectifiedLinearDerivative) -> Sequence[Var]:
    return [_FORMULAS[op.formula](*(wide(cast(x, op.resultType())) for x in _sources(op)))]


@expand.register
def _normalized(op: ops.NormalizeMoments) -> Sequence[Var]:
    count, first, second = map(wide, _sources(op))
    mean = first / count
    return [views.broadcast_like(mean + float(op.shift), second), second / count - mean * mean]


@expand.register
def _slope(op: Slope) -> Sequence[Var]:
    x, s, a, c = map(wide, _sources(op))
    moved = x * s - a
    if op.formula == Curve.EXP:
        return [np.exp(np.where(np.isinf(a) & (x == a), 0, moved)) * c]
    if op.formula == Curve.ENTROPY:
        return [np.where(moved == 0, 0, (np.log(np.where(moved == 0, 1, moved)) + 1) * c)]
    return [moved * c]


@expand.register
def _progression(op: Progression) -> Sequence[Var]:
    graph = graph_of([getattr(op, name) for name in op.operand_names])

    def field(name: str) -> Var:
        return _roomy(graph.lift(getattr(op, name)).reshape(()))

    start = field("from_")
    by_step = op.step is not None and (op.to is None or not np.isscalar(op.step) or op.step != 0)
    if isinstance(op, ops.Range):
        length = cast(
            np.maximum(np.ceil(wide(field("to") - start) / wide(field("step"))), 0), INT64
        )
    else:
        assert isinstance(op, ops.Linspace)
        length = field("length")
    index = views.positions(length)
    if by_step:
        values = start + index * field("step")
    else:
        assert isinstance(op, ops.Linspace)
        stop, parts = field("to"), np.maximum(length - int(op.endpoint), 1)
        if is_float(op.resultType()) or is_float(start.dtype) or is_float(stop.dtype):
            values = wide(start) * wide(parts - index) / parts + wide(stop) * (index / parts)
        else:
            values = (
                start
                + index * ((stop - start) // parts)
                + index * ((stop - start) % parts) // parts
            )
    return [
        np.floor(values) if is_float(values.dtype) and not is_float(op.resultType()) else values
    ]


@expand.register
def _compound(op: Compound) -> Sequence[Var]:
    results = [part.outputVariable() for part in op.parts()]
    if isinstance(op, ops.Moments):
        return results
    s = Slices(
        ops.Sum().detached(x=op.x, _dimensions=op._dimensions, isEmptyReduce=op.isEmptyReduce)
    )
    return [
        ops.Prod(views.take(views.shape_of(op.x), np.array(s.axes, INT64))).outputVariable(),
        *results,
    ]


@expand.register
def _scan(op: Scan) -> Sequence[Var]:
    s = Slices(op)
    x = s.only(cast(s.inputs[0], FLOAT64 if is_float(op.resultType()) else INT64), op.spec.identity)
    axes = _static_axes(s)
    extremum = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    parts = [value.transpose(extremum) for value in (x, *s.inputs[1:])]
    shape = views.shape_of(parts[0])
    flat = [
        ops.Prod(shape[: len(axes)]).outputVariable(),
        *(shape[axis] for axis in range(len(axes), x.ndim)),
    ]
    plain = type(op)(None, 0, exclusive=op.exclusive, reverse=op.reverse)
    plain.update(**{name: part.reshape(flat) for name, part in zip(op.inputs, parts, strict=True)})
    result = plain.outputVariable().reshape(shape).transpose(np.argsort(extremum).tolist())
    return [result.reshape(-1) if op.flattens() else result]


def _static_axes(s: Slices) -> Sequence[int]:
    if s.axes is None:
        raise ValueError(
            f"{s.op.caller}: its rank or its axes are known only at run time; fix them in the graph"
        )
    return s.axes


@expand.register
def _reduction(op: Reduction) -> Sequence[Var]:
    s = Slices(op)
    result = _kept(op, s, *s.inputs)
    if getattr(op, "allDistances", False):
        split, shape = op.x.ndim - len(s.axes), views.shape_of(result)
        return [
            result.reshape(
                [ops.Prod(part).outputVariable() for part in (shape[:split], shape[split:])]
            )
        ]
    if op.keepDims or s.axes == ():
        return [result]
    return [
        views.squeeze(
            result, op.axesInput if op.axesInput is not None else s.axes or op._dimensions
        )
    ]


def _count(s: Slices, test: Var) -> Var:
    return s.total(wide(test))


def _mean(s: Slices, x: Var) -> Var:
    return s.total(x if s.weights is None else x * s.weights) / s.count()


def _norm(s: Slices, x: Var) -> Var:
    scale = scale_for(s, x)
    return np.sqrt(s.total(np.square(wide(x) * scale))) / scale


def _entropy(s: Slices, x: Var) -> Var:
    return 0 - s.total(wide(x) * np.log(np.where(x == 0, 1, wide(x))))


def _cosine(s: Slices, x: Var, y: Var) -> Var:
    x, y = (wide(v) * scale_for(s, v) for v in (x, y))
    return s.total(x * y) / np.sqrt(s.total(x * x)) / np.sqrt(s.total(y * y))


def _jaccard(s: Slices, x: Var, y: Var) -> Var:
    scale = scale_for(s, x, y)
    x, y = (s.only(wide(v)) * scale for v in (x, y))
    return s.total(abs(x - y)) / s.total(np.maximum(x, y))


def _logsumexp(s: Slices, x: Var) -> Var:
    top = s.along(ops.Max, s.only(wide(x), -math.inf))
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(s.total(np.exp(wide(x) - top)))


def _mismatches(s: Slices, x: Var, y: Var) -> Var:
    size = np.maximum(np.maximum(abs(wide(x)), abs(wide(y))), 1)
    return _count(
        s, ~((x == y) | (np.isfinite(size) & (abs(_gap(x, y)) <= float(s.op.eps) * size)))
    )


def _accumulated(s: Slices, x: Var) -> Var:
    x = x != 0 if s.op.resultType() == BOOL else x
    return cast(x, FLOAT64 if is_float(s.op.resultType()) else INT64)


def _any_mean(s: Slices, x: Var) -> Var:
    """For an integer result, quotients and remainders are summed apart, so that neither wraps."""
    if is_float(s.op.resultType()) or s.weights is not None:
        return _mean(s, wide(x))
    x, count = cast(x, INT64), np.maximum(cast(s.count(), INT64), 1)
    rest = s.total(x % count)
    floor = s.total(x // count) + rest // count
    return floor + cast((floor < 0) & (rest % count != 0), INT64)


def _initial(s: Slices) -> Any:
    value = (
        s.op.spec.identity
        if s.op.initial is None
        else arrays.number(s.op.caller, "initial", s.op.initial)
    )
    return float(value) if is_float(s.op.resultType()) else int(value)


KEPT: dict[type, Callable[..., Var]] = {
    ops.Sum: lambda s, x: s.total(_accumulated(s, x)) + _initial(s),
    ops.ASum: lambda s, x: s.total(abs(_accumulated(s, x))) + _initial(s),
    ops.Dot: lambda s, x, y: s.total(_accumulated(s, x) * _accumulated(s, y)) + _initial(s),
    ops.Prod: lambda s, x: s.along(ops.Prod, s.only(_accumulated(s, x), 1)) * _initial(s),
    ShiftedSum: lambda s, x, y: s.total((_roomy(x) - _roomy(y)) ** s.op.power),
    ops.Mean: _any_mean,
    ops.AMean: lambda s, x: _any_mean(s, abs(_accumulated(s, x))),
    ops.Norm1: lambda s, x: s.total(abs(_accumulated(s, x))),
    ops.Norm2: _norm,
    ops.SquaredNorm: lambda s, x: s.total(np.square(_accumulated(s, x))),
    ops.Entropy: _entropy,
    ops.ShannonEntropy: lambda s, x: _entropy(s, x) / math.log(2),
    ops.LogEntropy: lambda s, x: np.log(_entropy(s, x)),
    ops.LogSumExp: _logsumexp,
    Count: lambda s, x: s.count(),
    TotalWeight: lambda s, x: s.count(),
    ops.CountZero: lambda s, x: _count(s, x == 0),
    ops.CountNonZero: lambda s, x: _count(s, x != 0),
    ops.ZeroFraction: lambda s, x: _count(s, x == 0) / s.count(),
    ops.CosineSimilarity: _cosine,
    ops.CosineDistance: lambda s, x, y: 1 - _cosine(s, x, y),
    ops.EuclideanDistance: lambda s, x, y: _norm(s, _gap(x, y)),
    ops.ManhattanDistance: lambda s, x, y: s.total(abs(_gap(x, y))),
    ops.HammingDistance: lambda s, x, y: _count(s, x != y) / s.count(),
    ops.JaccardDistance: _jaccard,
    ops.EqualsWithEps: _mismatches,
}


@functools.singledispatch
def _kept(op: Reduction, s: Slices, *inputs: Var) -> Var:
    """The result with its axes kept."""
    return KEPT[type(op)](s, *inputs)


@_kept.register
def _variance(op: ops.Variance, s: Slices, x: Var, *given: Var) -> Var:
    scale = scale_for(s, x, *given)
    centred = wide(x) * scale
    if isinstance(op, VarianceAbout):
        centred = s.only(centred - wide(given[0]) * scale)
    for _ in range(0 if given else 2):  # the second pass takes out what rounding left of the mean
        centred = centred - _mean(s, centred)
    freedom = s.count() - op.lost_degrees()
    squares = s.total(centred * centred * (1 if s.weights is None else s.weights))
    variance = np.where(freedom > 0, squares / freedom, squares * 0 + Spread.exhausted(op.call()))
    return (
        np.sqrt(variance) / scale
        if isinstance(op, ops.StandardDeviation | DeviationAbout)
        else variance / scale / scale
    )


@_kept.register
def _check(op: BoolReduction, s: Slices, x: Var) -> Var:
    passed = _count(s, TESTS[op.spec.formula](x, None, 0))
    return passed == 0 if op.emptyValue() else passed > 0


def _best(s: Slices, x: Var, extremum: Extremum) -> tuple[Var, Var]:
    """Each element's key, and each slice's best. Some runtimes skip NaN, so it is put back."""
    key = abs(_roomy(x)) if extremum.absolute else _roomy(x)
    sign = -1 if extremum.largest else 1
    best = s.along(
        ops.Max if sign < 0 else ops.Min,
        s.only(key, sign * (math.inf if is_float(key.dtype) else 2**63 - 1)),
    )
    return key, np.where(_count(s, np.isnan(x)) > 0, math.nan, best) if is_float(x.dtype) else best


@_kept.register
def _extreme(op: Extreme, s: Slices, x: Var) -> Var:
    _, best = _best(s, x, op.spec.formula)
    (seen,) = op.call().seen_types([x.dtype], op.resultType())
    start = _roomy(s.graph.lift(Bounding.start(op.call(), seen, 0 in (x.shape or ()))))
    better = (start > best) if op.spec.formula.largest else (start < best)
    return np.where(better | (s.count() == 0), start, best)


@_kept.register
def _peak_to_peak(op: PeakToPeak, s: Slices, x: Var) -> Var:
    most, least = (_best(s, x, extremum)[1] for extremum in (Extremum.MAX, Extremum.MIN))
    return np.where(s.count() == 0, math.nan if is_float(x.dtype) else 0, most - least)


def _first(s: Slices, test: Var, nothing: int, last: bool = False) -> Var:
    index = s.along(ops.CumSum, np.ones_like(s.inputs[0], FLOAT64), exclusive=True)
    missing = -math.inf if last else math.inf
    place = s.along(ops.Max if last else ops.Min, s.only(np.where(test, index, missing), missing))
    return np.where(np.isinf(place), nothing, cast(np.where(np.isinf(place), 0, place), INT64))


@_kept.register
def _arg_extreme(op: ArgExtreme, s: Slices, x: Var) -> Var:
    key, best = _best(s, x, op.spec.formula)
    return _first(s, (key == best) | np.isnan(key), -1 if op.fill is None else int(op.fill))


@_kept.register
def _conditional(op: Conditional, s: Slices, x: Var) -> Var:
    value, eps, mode = op.extraArgs or []
    test = TESTS[Test(mode)](
        _roomy(x), _roomy(s.graph.lift(arrays.comparand(op.caller, value, x.dtype))), float(eps)
    )
    return (
        _count(s, test)
        if isinstance(op, ops.MatchCondition)
        else _first(s, test, -1, isinstance(op, ops.LastIndex))
    )
