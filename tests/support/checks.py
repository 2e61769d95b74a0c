"""Holding any function to its reference."""

import inspect

import numpy as np

import nd4numba as nd

from . import reference
from .stock import assert_close, is_float, relaid, values
from .variants import pick


def narrowed(rng, shape):
    """A shape that broadcasts to ``shape``."""
    return tuple(1 if rng.random() < 0.3 else n for n in shape)


def check(name, inputs, axes, got, where=True, **options):
    """Compare with the reference, allowing for what cancels in the data."""
    with np.errstate(all="ignore"):
        widest = "sum" if any(x.dtype.kind == "c" for x in inputs) else "max"
        common = reference.result_dtype(widest, *(x.dtype for x in inputs))
        if any(is_float(x.dtype) for x in inputs):
            inputs = [x.astype(common) for x in inputs]
        integer = not is_float(got.dtype)
        expected = reference.reduce(name, inputs, axes, where, integer=integer, **options)
        base, scale = name.removeprefix("nan"), 0
        if base in ("sum", "mean", "sum_product") and not integer:
            # One part of a complex number may cancel while the other is not finite.
            sizes = [abs(np.nan_to_num(x, posinf=0, neginf=0)) for x in map(reference.wide, inputs)]
            scale = reference.reduce(name, sizes, axes, where, **options) + 2 * (
                "initial" in options
            )
        elif base in ("entropy", "shannon_entropy"):
            x = reference.wide(inputs[0])
            scale = 2 * reference.reduce("nansum", [abs(x * np.log(x))], axes, where)
        elif base.startswith("cosine") or base == "logsumexp":
            scale = 1
        ulps = {"prod": 100, "log_entropy": 2000, "jaccard_distance": 8}.get(base, 4)
        if base == "log_entropy":
            got, expected = (
                np.where(expected < -1, -1, got).astype(got.dtype),
                np.maximum(expected, -1),
            )
            scale = 1
        assert_close(got, expected.astype(got.dtype) if integer else expected, ulps, scale)


def check_with_options(name, case, variant, special_share=0.4):
    rng, shape, axes = case
    function = getattr(nd, name)
    if name == "ptp":  # which has no answer for an empty slice
        shape = tuple(n or 1 for n in shape)
    taken = inspect.signature(function).parameters
    (dtype, has_gaps, is_weighted, skipna), specials = (
        variant(rng, name),
        rng.random() < special_share,
    )
    positive = ("entropy" in name and rng.random() < 0.9) or "jaccard" in name
    specials = specials and "jaccard" not in name
    inputs = [values(rng, shape, dtype, specials, positive)]
    if "y" in taken:
        other = dtype if rng.random() < 0.8 else variant(rng, name).dtype
        inputs.append(values(rng, narrowed(rng, shape), other, specials, positive))
    options, counted = {}, np.True_
    masked = has_gaps and rng.random() < 0.5
    if has_gaps and not (masked and rng.random() < 0.6):
        counted = options["where"] = relaid(rng, values(rng, narrowed(rng, shape), bool))
    if "skipna" in taken and skipna:
        options["skipna"] = True
    if "weights" in taken and is_weighted:
        weights = values(
            rng,
            narrowed(rng, shape),
            pick(rng, [dtype if dtype.kind == "f" else "f8", "u1"]),
            positive=True,
        )
        options["weights"] = relaid(rng, weights)
    if "ddof" in taken:
        options["ddof"] = pick(rng, [0, 1, 2])
        if options["ddof"] and "weights" in options:  # or sum(w) - ddof could cancel
            options["weights"] = np.ceil(options["weights"]).astype(weights.dtype)
    if "fill" in taken:
        options["fill"] = -7
    if "initial" in taken and ("where" in options or 0 in shape or masked or rng.random() < 0.2):
        options["initial"] = 1
    given_inputs = [relaid(rng, x) for x in inputs]
    if masked:
        mask = ~values(rng, shape, bool)
        given_inputs[0] = np.ma.MaskedArray(given_inputs[0], relaid(rng, mask))
        counted = counted & ~mask
    keepdims = bool(rng.integers(2))

    got = function(
        *given_inputs, tuple(a - len(shape) * (a % 2) for a in axes), keepdims=keepdims, **options
    )

    kept = tuple(n for axis, n in enumerate(shape) if axis not in axes)
    assert got.shape == (np.empty(shape, bool).any(axes, keepdims=True).shape if keepdims else kept)
    if masked and "fill" not in options and name != "count" and "ddof" not in taken:
        np.testing.assert_array_equal(np.ma.getmaskarray(got).reshape(kept), mask.all(axes))
    if masked and "ddof" in taken:  # it is also masked where no degrees of freedom remain
        hidden = np.ma.getmaskarray(got).reshape(kept)
        assert (hidden >= mask.all(axes)).all()
        assert got is np.ma.masked or np.isnan(np.asarray(got).reshape(kept)[hidden]).all()
    if got is np.ma.masked:
        return
    types = [x.dtype for x in inputs] + ([weights.dtype] if "weights" in options else [])
    assert got.dtype == reference.result_dtype(name, *types)
    assert isinstance(got, np.ndarray if got.shape else np.generic)
    options.pop("where", None)
    check(name, inputs, axes, np.asarray(got).reshape(kept), counted, **options)
