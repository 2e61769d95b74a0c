"""Each op's formula in plain NumPy, on one slice, in extended precision. Shares no code."""

import math
from fractions import Fraction

import numpy as np

LONG = np.longdouble


def wide(x):
    if x.dtype.kind == "c":
        return x.astype(np.clongdouble)
    return x.astype("f8").astype(LONG) if x.dtype.kind == "V" else x.astype(LONG)


def squares(x):
    return x.real**2 + x.imag**2


def entropy(x):
    return -np.where(x == 0, 0, x * np.log(x)).sum()


def logsumexp(x):
    top = x.max(initial=-np.inf)
    return top + np.log(np.exp(x - top).sum()) if np.isfinite(top) else top


def mean(x, weights=None):
    weights = np.ones(x.shape, LONG) if weights is None else weights
    if x.dtype.kind == "c":  # part by part: a real factor is no complex one, for an infinity
        parts = np.array([mean(x.real, weights), mean(x.imag, weights)])
        return parts.view(np.clongdouble)[0]
    return (weights * x).sum() / weights.sum()


def var(x, weights=None, ddof=0):
    weights = np.ones(x.shape, LONG) if weights is None else weights
    if weights.sum() <= max(ddof, 0):
        return np.nan
    x = x - x[weights.argmax()]
    return (weights * squares(x - mean(x, weights))).sum() / (weights.sum() - ddof)


def cosine(x, y):
    return (x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum())


def extreme(pick):
    def reference(x, initial=None):
        x = x if initial is None else np.append(x, initial)
        return pick(x) if x.size else np.nan

    return reference


REDUCTIONS = {
    "sum": lambda x, initial=0: x.sum() + initial,
    "abs_sum": lambda x, initial=0: abs(x).sum() + initial,
    "prod": lambda x, initial=1: x.prod() * initial,
    "norm1": lambda x: abs(x).sum(),
    "norm2": lambda x: np.sqrt(squares(x).sum()),
    "squared_norm": lambda x: squares(x).sum(),
    "mean": mean,
    "abs_mean": lambda x, weights=None: mean(abs(x), weights),
    "var": var,
    "std": lambda x, **options: np.sqrt(var(x, **options)),
    "entropy": entropy,
    "shannon_entropy": lambda x: entropy(x) / np.log(LONG(2)),
    "log_entropy": lambda x: np.log(entropy(x)),
    "logsumexp": logsumexp,
    "max": extreme(np.max),
    "min": extreme(np.min),
    "abs_max": lambda x, **options: extreme(np.max)(abs(x), **options),
    "abs_min": lambda x, **options: extreme(np.min)(abs(x), **options),
    "ptp": extreme(lambda x: x.max() - x.min()),
    "norm_max": lambda x: abs(x).max(initial=0),
    "argmax": np.argmax,
    "argmin": np.argmin,
    "abs_argmax": lambda x: np.argmax(abs(x)),
    "abs_argmin": lambda x: np.argmin(abs(x)),
    "any": lambda x: (x != 0).any(),
    "all": lambda x: (x != 0).all(),
    "anynan": lambda x: (x != x).any(),
    "allnan": lambda x: (x != x).all(),
    "anyinf": lambda x: np.isinf(x).any(),
    "allfinite": lambda x: np.isfinite(x).all(),
    "count": len,
    "count_nonzero": lambda x: (x != 0).sum(),
    "count_zero": lambda x: (x == 0).sum(),
    "zero_fraction": lambda x: mean((x == 0).astype(LONG)),
    "sum_product": lambda x, y, initial=0: (x * y).sum() + initial,
    "cosine_similarity": cosine,
    "cosine_distance": lambda x, y: 1 - cosine(x, y),
    "euclidean_distance": lambda x, y: np.sqrt(squares(x - y).sum()),
    "manhattan_distance": lambda x, y: abs(x - y).sum(),
    "hamming_distance": lambda x, y: mean((x != y).astype(LONG)),
    "jaccard_distance": lambda x, y: abs(x - y).sum() / np.maximum(x, y).sum(),
}
SCANS = {"cumsum": (np.cumsum, 0), "cumprod": (np.cumprod, 1)}
SPELLINGS = {"average": "mean", "cumulative_sum": "cumsum", "cumulative_prod": "cumprod"}


def slices(x, axes):
    """One row per slice, each in C order, and the shape of the result."""
    axes = sorted(axes)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [x.shape[axis] for axis in kept]
    length = math.prod(x.shape[axis] for axis in axes)
    return x.transpose(kept + axes).reshape(math.prod(shape), length), tuple(shape)


def reduce(name, inputs, axes, where=True, skipna=False, weights=None, fill=None, **options):
    """Apply a formula to what counts in each slice. Integer results wrap, as Python's do not."""
    skipna = (skipna or name.startswith("nan")) and any(x.dtype.kind not in "biu" for x in inputs)
    name = name.removeprefix("nan")
    exact = name in ("sum", "abs_sum", "prod", "sum_product", "ptp") and options.pop(
        "integer", False
    )
    options.pop("integer", None)
    inputs = [np.array(x.astype(object) * 1, object) if exact else wide(x) for x in inputs]
    *inputs, where, spread = np.broadcast_arrays(*inputs, where, 1 if weights is None else weights)
    rows = [slices(x, axes)[0] for x in inputs]
    counted, shape = slices(where, axes)
    weight_rows = wide(slices(spread, axes)[0])
    results = []
    with np.errstate(all="ignore"):
        for index, keep in enumerate(counted):
            for row in rows if skipna else ():
                keep = keep & (row[index] == row[index])
            parts = [row[index][keep] for row in rows]
            if weights is not None:
                options["weights"] = weight_rows[index][keep]
            if "arg" in name:
                found = np.flatnonzero(keep)
                results.append(found[REDUCTIONS[name](*parts)] if found.size else fill)
            elif exact and name == "ptp" and not keep.any():
                results.append(0)
            elif name == "norm_max" and skipna and not keep.any():
                results.append(np.nan)
            else:
                results.append(REDUCTIONS[name](*parts, **options))
    if exact:
        return np.array([value % 2**64 for value in results], "u8").reshape(shape)
    is_complex = any(np.iscomplexobj(value) for value in results)
    return np.array(results, np.clongdouble if is_complex else LONG).reshape(shape)


def scan(name, x, axes, where=True, skipna=False, exclusive=False, reverse=False):
    function, identity = SCANS[name]
    x = wide(x) if x.dtype.kind not in "biu" else x.astype("u8" if x.dtype.kind == "u" else "i8")
    x = np.where(where & ((x == x) | (not skipna)), x, x.dtype.type(identity))
    places, _ = slices(np.arange(x.size).reshape(x.shape), axes)
    places = places[:, ::-1] if reverse else places
    rows = x.ravel()[places]
    if exclusive and rows.size:
        rows = np.concatenate([np.full_like(rows[:, :1], identity), rows[:, :-1]], 1)
    result = np.empty(x.size, x.dtype)
    with np.errstate(all="ignore"):
        result[places] = function(rows, 1)
    return result.reshape(x.shape)


def result_dtype(name, *dtypes):
    name = SPELLINGS.get(name, name).removeprefix("nan")
    try:
        dtype = np.result_type(*dtypes)
    except TypeError:
        dtype = np.result_type(*(np.dtype("f4") if d.kind == "V" else d for d in dtypes))
    if "arg" in name or "_run" in name or name.startswith("count"):
        return np.dtype("i8")
    if name in ("first", "last", "ffill", "bfill", "interpolate_na", "cummax", "cummin"):
        return dtype
    if name in ("demean", "zscore") and dtype.kind == "c":
        return dtype
    if name.startswith(("any", "all")):
        return np.dtype(bool)
    if dtype.kind == "c" and name not in ("sum", "prod", "mean", "sum_product", *SCANS):
        return np.finfo(dtype).dtype
    if dtype.kind not in "biu" or name in ("max", "min", "ptp"):
        return dtype
    if name in ("abs_max", "abs_min"):
        return np.dtype(dtype.str.replace("i", "u"))
    if name in ("sum", "abs_sum", "prod", "sum_product", "cumsum", "cumprod"):
        return np.dtype("u8" if dtype.kind == "u" else "i8")
    return np.dtype("f8")


CONDITIONS = {
    "epsEquals": lambda x, c: (x == c) | (abs(x - c) <= 1e-5),
    "epsNotEquals": lambda x, c: abs(x - c) > 1e-5,
    "lessThan": lambda x, c: x < c,
    "greaterThan": lambda x, c: x > c,
    "lessThanOrEqual": lambda x, c: x <= c,
    "greaterThanOrEqual": lambda x, c: x >= c,
    "absLessThan": lambda x, c: abs(x) < c,
    "absGreaterThan": lambda x, c: abs(x) > c,
    "isInfinite": lambda x, c: np.isinf(x),
    "isNan": lambda x, c: np.isnan(x),
    "equals": lambda x, c: x == c,
    "notEquals": lambda x, c: x != c,
    "absGreaterThanOrEqual": lambda x, c: abs(x) >= c,
    "absLessThanOrEqual": lambda x, c: abs(x) <= c,
    "isFinite": lambda x, c: np.isfinite(x),
    "notFinite": lambda x, c: ~np.isfinite(x),
}
SEARCHES = {
    "MatchCondition": lambda passed: passed.sum(),
    "FirstIndex": lambda passed: min(np.flatnonzero(passed), default=-1),
    "LastIndex": lambda passed: max(np.flatnonzero(passed), default=-1),
}
COMPARISONS = {
    "ScalarEps": CONDITIONS["epsEquals"],
    "ScalarEquals": np.equal,
    "ScalarNotEquals": np.not_equal,
    "ScalarNot": np.not_equal,
    "ScalarGreaterThan": np.greater,
    "ScalarGreaterThanOrEqual": np.greater_equal,
    "ScalarLessThan": np.less,
    "ScalarLessThanOrEqual": np.less_equal,
    "ScalarAnd": np.logical_and,
    "ScalarOr": np.logical_or,
    "ScalarXor": np.logical_xor,
    "Step": np.greater,
}


def ieee_remainder(x, s):
    try:
        return math.remainder(x, s)
    except ValueError:
        return math.nan


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integer_power(x, s):
    return pow(x, abs(s), 2**64) if s >= 0 or abs(x) == 1 else 0


def _both(formula):
    return formula, formula


# For floats (on arrays), then for integers (on Python's, before wrapping).
ARITHMETIC = {
    "ScalarAdd": _both(lambda x, s: x + s),
    "ScalarSubtraction": _both(lambda x, s: x - s),
    "ScalarReverseSubtraction": _both(lambda x, s: s - x),
    "ScalarMultiplication": _both(lambda x, s: x * s),
    "ScalarDivision": (np.divide, quotient),
    "ScalarReverseDivision": (lambda x, s: s / x, lambda x, s: quotient(s, x)),
    "ScalarFMod": (np.fmod, lambda x, s: s and x - s * quotient(x, s)),
    "ScalarRemainder": (
        np.vectorize(ieee_remainder, otypes="d"),
        lambda x, s: s and x - s * round(Fraction(x, s)),
    ),
    "ScalarMax": (np.maximum, max),
    "ScalarMin": (np.minimum, min),
    "ScalarSet": _both(lambda x, s: s + np.zeros(np.shape(x), int) if np.ndim(x) else s),
    "ScalarSetValue": (np.maximum, max),
    "Pow": (np.power, integer_power),
    "PowDerivative": (
        lambda x, s: np.where(s == 0, 0, s * x ** (s - 1)),
        lambda x, s: s * integer_power(x, s - 1),
    ),
    "RectifiedLinear": (np.maximum, max),
    "Relu6": (lambda x, s: np.minimum(np.maximum(x, s), 6), lambda x, s: min(max(x, s), 6)),
    "LeakyReLU": (lambda x, s: np.where(x < 0, s * x, x), lambda x, s: s * x if x < 0 else x),
    "ReplaceNans": (lambda x, s: np.where(np.isnan(x), s, x), lambda x, s: x),
    "LogX": (lambda x, s: np.log(x) / np.log(s), None),
}


def on_times(name, x, weights=None, initial=None):
    """One slice of dates or durations, by Python's integers. ``None`` is NaT."""
    ticks = [None if np.isnat(value) else int(value.astype("i8")) for value in x]
    ticks += [] if initial is None else [int(initial.astype("i8"))]
    if name == "count":
        return len(ticks)
    if name in ("anynan", "allnan", "allfinite"):
        found = [tick is None for tick in ticks]
        return {"anynan": any(found), "allnan": all(found), "allfinite": not any(found)}[name]
    if name.startswith("arg"):
        return ticks.index(None if None in ticks else {"argmax": max, "argmin": min}[name](ticks))
    if None in ticks or not (ticks or name == "sum"):
        return None
    if name != "mean":
        return {"sum": sum, "max": max, "min": min, "ptp": lambda t: max(t) - min(t)}[name](ticks)
    weights = [Fraction(w) for w in ([1] * len(ticks) if weights is None else weights.tolist())]
    if not sum(weights):
        return None
    exact = sum(w * tick for w, tick in zip(weights, ticks, strict=True)) / sum(weights)
    return math.floor(exact) if x.dtype.kind == "M" else math.trunc(exact)
