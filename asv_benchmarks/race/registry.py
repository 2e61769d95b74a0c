"""Every op in the registry against its plain NumPy spelling."""

import functools
import inspect

import numpy as np
from sklearn.metrics import pairwise

from nd4numba import ops
from nd4numba.warming import examples

from ..benchmarks.layouts import data, memory
from .contest import Contest

S = 0.375


def _entropy(x, a):
    return -(x * np.log(x)).sum(a)


def _cosine(x, y, a):
    return (x * y).sum(a) / (np.linalg.norm(x, axis=a) * np.linalg.norm(y, axis=a))


def _logsumexp(x, a):
    top = x.max(a, keepdims=True)
    return np.log(np.exp(x - top).sum(a)) + top.squeeze(a)


ALONG = {
    "Sum": np.sum,
    "Prod": np.prod,
    "Mean": np.mean,
    "Max": np.max,
    "Min": np.min,
    "All": np.all,
    "Any": np.any,
    "ArgMax": np.argmax,
    "ArgMin": np.argmin,
    "CumSum": np.cumsum,
    "CumProd": np.cumprod,
    "CountNonZero": np.count_nonzero,
    "ASum": lambda x, a: abs(x).sum(a),
    "AMean": lambda x, a: abs(x).mean(a),
    "AMax": lambda x, a: abs(x).max(a),
    "AMin": lambda x, a: abs(x).min(a),
    "ArgAmax": lambda x, a: abs(x).argmax(a),
    "ArgAmin": lambda x, a: abs(x).argmin(a),
    "Norm1": lambda x, a: np.linalg.norm(x, 1, a),
    "Norm2": lambda x, a: np.linalg.norm(x, 2, a),
    "NormMax": lambda x, a: np.linalg.norm(x, np.inf, a),
    "SquaredNorm": lambda x, a: (x * x).sum(a),
    "Variance": lambda x, a: x.var(a, ddof=1),
    "StandardDeviation": lambda x, a: x.std(a, ddof=1),
    "Entropy": _entropy,
    "LogEntropy": lambda x, a: np.log(_entropy(x, a)),
    "ShannonEntropy": lambda x, a: -(x * np.log2(x)).sum(a),
    "LogSumExp": _logsumexp,
    "IsNaN": lambda x, a: np.isnan(x).any(a),
    "IsInf": lambda x, a: np.isinf(x).any(a),
    "CountZero": lambda x, a: (x == 0).sum(a),
    "ZeroFraction": lambda x, a: (x == 0).mean(a),
    "Moments": lambda x, a: (x.mean(a), x.var(a)),
    "SufficientStatistics": lambda x, a: (x.shape[a], x.sum(a), (x * x).sum(a)),
    "MatchCondition": lambda x, a: (x > S).sum(a),
    "FirstIndex": lambda x, a: (x > S).argmax(a),
    "LastIndex": lambda x, a: x.shape[a] - 1 - np.flip(x > S, a).argmax(a),
}
PAIRS = {
    "Dot": lambda x, y, a: (x * y).sum(a),
    "CosineSimilarity": _cosine,
    "CosineDistance": lambda x, y, a: 1 - _cosine(x, y, a),
    "EuclideanDistance": lambda x, y, a: np.linalg.norm(x - y, axis=a),
    "ManhattanDistance": lambda x, y, a: abs(x - y).sum(a),
    "HammingDistance": lambda x, y, a: (x != y).mean(a),
    "JaccardDistance": lambda x, y, a: 1 - np.minimum(x, y).sum(a) / np.maximum(x, y).sum(a),
    "EqualsWithEps": lambda x, y, a: (abs(x - y) > 1e-5).sum(a),
}
EACH = {
    "ScalarAdd": lambda x: x + S,
    "ScalarSubtraction": lambda x: x - S,
    "ScalarReverseSubtraction": lambda x: S - x,
    "ScalarMultiplication": lambda x: x * S,
    "ScalarDivision": lambda x: x / S,
    "ScalarReverseDivision": lambda x: S / x,
    "ScalarFMod": lambda x: np.fmod(x, S),
    "ScalarRemainder": lambda x: x - S * np.rint(x / S),
    "ScalarMax": lambda x: np.maximum(x, S),
    "ScalarMin": lambda x: np.minimum(x, S),
    "ScalarSet": lambda x: np.full_like(x, S),
    "ScalarSetValue": lambda x: np.maximum(x, S),
    "Pow": lambda x: x**S,
    "PowDerivative": lambda x: S * x ** (S - 1),
    "LogX": lambda x: np.log(x) / x.dtype.type(np.log(S)),
    "Step": lambda x: (x > S).astype(x.dtype),
    "RectifiedLinear": lambda x: np.maximum(x, S),
    "Relu6": lambda x: np.clip(x, S, 6),
    "LeakyReLU": lambda x: np.where(x < 0, S * x, x),
    "ReplaceNans": lambda x: np.where(np.isnan(x), S, x),
    "ScalarEps": lambda x: abs(x - S) <= 1e-5,
    "ScalarEquals": lambda x: x == S,
    "ScalarNot": lambda x: x != S,
    "ScalarNotEquals": lambda x: x != S,
    "ScalarGreaterThan": lambda x: x > S,
    "ScalarGreaterThanOrEqual": lambda x: x >= S,
    "ScalarLessThan": lambda x: x < S,
    "ScalarLessThanOrEqual": lambda x: x <= S,
    "ScalarAnd": lambda x: np.logical_and(x, S),
    "ScalarOr": lambda x: np.logical_or(x, S),
    "ScalarXor": lambda x: np.logical_xor(x, S),
}


def _others(x, y):
    n, dtype = x.size, x.dtype
    return {
        "PRelu": (ops.PRelu(x, y[0]), lambda: np.where(x < 0, y[0] * x, x)),
        "RectifiedLinearDerivative": (
            ops.RectifiedLinearDerivative(x, y),
            lambda: np.where(x > 0, y, 0),
        ),
        "NormalizeMoments": (
            ops.NormalizeMoments(9, x, y),
            lambda: (mean := x / 9, y / 9 - mean * mean),
        ),
        "Linspace": (
            ops.Linspace(0, 1, n, dataType=dtype),
            lambda: np.linspace(0, 1, n, dtype=dtype),
        ),
        "Range": (ops.Range(0, n, dataType=dtype), lambda: np.arange(n, dtype=dtype)),
    }


def _run(op):
    return lambda: op.dup().exec()  # a copy, so that the op does not hold on to its result


def registry(size):
    for dtype in ("float32", "float64"):
        x = memory("rows", dtype, size)
        y, near_one = x[::-1].copy(), 1 + (x - 0.5) / 1024
        others = _others(x, y)
        for cls in ops.REGISTRY.values():
            name = cls.__name__
            if name in EACH or name in others:
                op, plain = others.get(name) or (cls(x, S), lambda name=name, x=x: EACH[name](x))
                yield Contest((name, "each element", dtype), _run(op), [("NumPy", plain)])
            elif cls.opType().name != "RANDOM":
                inputs = (x, y) if name in PAIRS else (near_one if "Prod" in name else x,)
                condition = [ops.Conditions.greaterThan(S)] * (
                    "condition" in inspect.signature(cls).parameters
                )
                for axis, layout in enumerate(("columns", "rows")):
                    plain = functools.partial((ALONG | PAIRS)[name], *inputs, axis)
                    yield Contest(
                        (name, layout, dtype),
                        _run(cls(*inputs, *condition, axis)),
                        [("NumPy", plain)],
                    )


def generators(size):
    """Random generators against NumPy's normal."""
    x = memory("rows", "float32", size // 4)
    normal = ("NumPy's normal", lambda: np.random.default_rng(0).standard_normal(x.shape, "f4"))
    for cls in ops.REGISTRY.values():
        if cls.opType().name == "RANDOM" and cls is not ops.Linspace:
            yield Contest((cls.__name__,), _run(next(examples(cls, x))), [normal], truth=False)


def all_pairs():
    """Against a bare matrix product, and against the libraries that give the distances."""
    for dtype in ("float32", "float64"):
        a, b = data((2, 2000, 384), dtype) - 0.5
        product = ("a @ b.T", functools.partial(np.matmul, a, b.T))
        for cls, metric in [
            (ops.Dot, None),
            (ops.CosineSimilarity, pairwise.cosine_similarity),
            (ops.CosineDistance, pairwise.cosine_distances),
            (ops.EuclideanDistance, pairwise.euclidean_distances),
            (ops.ManhattanDistance, pairwise.manhattan_distances),
        ]:
            ours = _run(cls(a, b, 1, allDistances=True))
            truth = functools.partial(metric or np.inner, a.astype("f8"), b.astype("f8"))
            if cls.__name__.startswith(("Dot", "Cosine")):
                yield Contest((cls.__name__, dtype), ours, [product], 0, truth, checks_peers=False)
            if metric:
                peer = ("scikit-learn", functools.partial(metric, a, b))
                yield Contest((cls.__name__, dtype), ours, [peer], truth=truth)
