"""NumPy's ``average``: a mean, with stricter rules for its weights."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba import arrays, spec
from nd4numba.arrays import NO_VALUE, Array
from nd4numba.core.route import keeps_two_axes, reduce
from nd4numba.dtypes import is_integer
from nd4numba.foreign import labels
from nd4numba.parameters import described
from nd4numba.shape import normalize_axes, normalize_axis

from .registry import Axis, function


@function(spec.MEAN)
@described(
    weights="How much each element counts, in the shape of ``x`` or of its ``axis``.",
    returned="Give a pair: the average, and the sum of the weights.",
)
def average(
    x: Any,
    axis: Axis = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    where: Any = True,
    skipna: bool = False,
) -> Any:
    """:func:`mean`, by NumPy's rules: the weights have the shape of ``x`` or of its ``axis``, and
    must not add up to 0. ``returned`` gives their sum too.

    >>> average([[1, 2], [3, 6]], axis=0, weights=[3, 1], returned=True)
    (array([1.5, 3. ]), array([4., 4.]))
    """
    given = {"x": x, "weights": weights, "where": None if where is True else where}
    given = {key: value for key, value in given.items() if value is not NO_VALUE}
    operands = arrays.operands("average", given, {"out": out}, axis=axis)
    if "weights" in operands and not labels.is_labelled(weights):
        operands["weights"] = _along_axes(operands["weights"], operands["x"].shape, axis)
    is_matrix = isinstance(x, np.matrix)
    keepdims = keeps_two_axes(axis, keepdims) if is_matrix else keepdims

    def run(source: spec.Spec, dtype: Any, out: Any) -> Any:
        rest = operands.get("where", True), skipna, (), operands.get("weights")
        result = reduce(source, "average", operands["x"], axis, dtype, out, keepdims, *rest)
        return arrays.as_matrix(result) if is_matrix and out is None else result

    # Weights that add up to 0 leave a NaN, so most calls need no pass to look for them. But an
    # error must leave ``out`` untouched.
    checked = "weights" in operands and all(isinstance(a, np.ndarray) for a in operands.values())
    mean = run(spec.MEAN, dtype, None) if out is None else None
    doubtful = checked and (mean is None or is_integer(mean.dtype) or _anywhere(mean != mean))
    if doubtful and _anywhere(run(spec.TOTAL_WEIGHT, np.float64, None) == 0):
        raise ZeroDivisionError("average: the weights of a slice add up to 0; mean gives NaN")
    mean = run(spec.MEAN, dtype, out) if mean is None else mean
    return (mean, run(spec.TOTAL_WEIGHT, None, None)) if returned else mean


def placed_weights(name: str, x: Any, weights: Any, axis: Any) -> Any:
    """Weights that lie along several ``axis`` as NumPy's do. Any others are left to broadcast."""
    if isinstance(axis, tuple | list) and len(axis) > 1 and not labels.is_labelled(weights):
        shape, weights = np.shape(x), arrays.operand(f"{name}: weights", weights)
        normalize_axes(name, axis, len(shape))
        if weights.shape == tuple(shape[one] for one in axis):
            return _along_axes(weights, shape, axis)
    return weights


def _anywhere(test: Any) -> bool:
    return bool(np.ma.filled(test, False).any())


def _along_axes(weights: Any, shape: Any, axis: Any) -> Any:
    """Weights with one axis for each of ``axis``, in that order, as a view that broadcasts."""
    if _agree(weights.shape, shape):
        return weights
    if axis is None:
        raise TypeError(
            f"average: weights of shape {weights.shape} differ from x, of {shape}, so axis= must "
            "say where they lie"
        )
    normalize_axes("average", axis, len(shape))
    axes = [normalize_axis("average", one, len(shape)) for one in np.ravel(axis).tolist()]
    if not _agree(weights.shape, expected := tuple(shape[one] for one in axes)):
        raise ValueError(
            f"average: weights have shape {weights.shape}, expected {shape} or {expected}; "
            "mean takes any that broadcast"
        )
    weights = weights.transpose(np.argsort(axes).tolist())
    return weights[(*(slice(None) if one in axes else None for one in range(len(shape))), ...)]


def _agree(a: Any, b: Any) -> bool:
    """In a graph an extent, or a whole shape, may be unknown."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(m == n or None in (m, n) for m, n in zip(a, b, strict=True))
