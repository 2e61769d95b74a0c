"""Every function against its formula, over layouts, dtypes and options."""

import inspect
import re

import numpy as np
import pytest
import reference
from hypothesis import given
from stock import (
    DTYPES,
    FLOATS,
    OVER_ANY_AXES,
    assert_close,
    is_float,
    relaid,
    shapes_and_axes,
    values,
)

import nd4numba as nd

REDUCTIONS = [name for name in OVER_ANY_AXES if "cum" not in name]


def pick(rng, items):
    return items[rng.integers(len(items))]


def pick_dtype(rng):
    return pick(rng, DTYPES if rng.random() < 0.6 else FLOATS[:2])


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


@pytest.mark.parametrize("name", REDUCTIONS)
@given(case=shapes_and_axes(empty=True))
def test_reduction(name, case):
    check_with_options(name, case, pick_dtype)


def check_with_options(name, case, pick_dtype, special_share=0.4):
    rng, shape, axes = case
    function = getattr(nd, name)
    taken = inspect.signature(function).parameters
    dtype, specials = pick_dtype(rng), rng.random() < special_share
    positive = ("entropy" in name and rng.random() < 0.9) or "jaccard" in name
    specials = specials and "jaccard" not in name
    inputs = [values(rng, shape, dtype, specials, positive)]
    if "y" in taken:
        other = dtype if rng.random() < 0.7 else pick_dtype(rng)
        inputs.append(values(rng, narrowed(rng, shape), other, specials, positive))
    options, counted = {}, np.True_
    if rng.random() < 0.3:
        counted = options["where"] = relaid(rng, values(rng, narrowed(rng, shape), bool))
    if "skipna" in taken and rng.random() < 0.3:
        options["skipna"] = True
    if "weights" in taken and rng.random() < 0.4:
        weights = values(rng, narrowed(rng, shape), pick(rng, ["f8", "f4", "u1"]), positive=True)
        options["weights"] = relaid(rng, weights)
    if "ddof" in taken:
        options["ddof"] = pick(rng, [0, 1, 2])
        if options["ddof"] and "weights" in options:  # or sum(w) - ddof could cancel
            options["weights"] = np.ceil(options["weights"]).astype(weights.dtype)
    if "fill" in taken:
        options["fill"] = -7
    masked = rng.random() < 0.2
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


@pytest.mark.parametrize("name", reference.SCANS)
@pytest.mark.parametrize("most", [3000, 400_000])
@given(case=shapes_and_axes(empty=True))
def test_scan(name, most, case):
    rng, shape, axes = case
    if shape and 0 not in shape:
        shape = list(shape)
        shape[pick(rng, axes)] *= max(1, most // int(np.prod(shape)))
    x = values(rng, shape, pick_dtype(rng), rng.random() < 0.3)
    if name == "cumprod" and is_float(x.dtype):
        x = np.where(abs(x) < 9, 1 + x / 256, x).astype(x.dtype)
    options = {key: bool(rng.integers(2)) for key in ("exclusive", "reverse", "skipna")}
    if rng.random() < 0.3:
        options["where"] = values(rng, narrowed(rng, shape), bool)
    out = (
        relaid(rng, np.zeros(shape, reference.result_dtype(name, x.dtype)))
        if rng.random() < 0.4
        else None
    )

    got = getattr(nd, name)(relaid(rng, x), axes, out=out, **options)

    assert got is out or (out is None and got.dtype == reference.result_dtype(name, x.dtype))
    scale = reference.scan(name, abs(x), axes, **options) if is_float(x.dtype) else 0
    ulps = 2000 if name == "cumprod" and x.dtype == "f8" else 3
    assert_close(got, reference.scan(name, x, axes, **options), ulps, scale)


@given(case=shapes_and_axes(most=100_000))
def test_aggregate_agrees_with_each_member(case):
    rng, shape, axes = case
    x = values(rng, shape, pick(rng, FLOATS[:2]), rng.random() < 0.3)
    names = [
        "std",
        *rng.choice(
            ["sum", "nanmean", "max", "argmin", "anynan", "norm2", "logsumexp", "count_zero"], 4
        ),
    ]
    weights = values(rng, narrowed(rng, shape), x.dtype, positive=True)
    got = nd.aggregate(relaid(rng, x), names, axes, ddof=1, weights=weights)
    assert list(got) == list(dict.fromkeys(names))
    for name in got:
        options = {"std": {"ddof": 1, "weights": weights}, "nanmean": {"weights": weights}}.get(
            name, {}
        )
        check(name, [x], axes, np.asarray(got[name]), **options)


def test_moments_and_minmax():
    x = np.array([[1.0, np.nan, 3.0], [2.0, 4.0, 9.0]])
    mean, variance = nd.moments(x, 1, ddof=1, skipna=True)
    assert (mean.tolist(), variance.tolist()) == ([2, 5], [2, 13])
    out = (np.empty(2), np.empty(2))
    assert nd.minmax(x, 1, skipna=True, out=out)[1] is out[1]
    assert [part.tolist() for part in out] == [[1, 2], [3, 9]]


def test_one_dimensional_weights_lie_along_the_axis():
    x, weights = np.arange(9.0).reshape(3, 3) ** 2, [1, 2, 5]
    for axis in (0, 1):
        np.testing.assert_allclose(nd.mean(x, axis, weights=weights), np.average(x, axis, weights))
        repeated = np.repeat(x, weights, axis)
        np.testing.assert_allclose(
            nd.var(x, axis, weights=weights, ddof=1), repeated.var(axis, ddof=1)
        )


def test_dtype_sets_the_result_but_not_the_arithmetic():
    assert nd.sum(np.full(70_000, 1, "f2"), dtype="f4") == 70_000
    assert nd.mean(np.array([1e60, -1e60, 3.0]), dtype="f2") == 1
    assert nd.sum(np.full(4, 2**62), dtype="f8") == 2.0**64
    assert nd.sum(np.full(3, 100, "u1"), dtype="u1") == 44
    third = np.float32([1 / 3])
    assert_close(nd.entropy(third, dtype="f8"), reference.reduce("entropy", [third], (0,)))
    assert nd.sum(np.full(70_000, 1, "f2"), out=np.empty((), "f8")) == 70_000


def test_a_python_number_takes_the_array_s_dtype():
    x = np.float32([1, 2])
    assert nd.sum_product(x, 2.0).dtype == nd.sum_product(2.0, x).dtype == x.dtype


def test_a_repeated_call_tells_its_options_apart():
    x = np.array([[1.0, np.nan], [3.0, 5.0]])
    for _ in range(2):
        assert nd.sum(x, 0, skipna=True).tolist() == [4, 5]
        assert nd.sum(x.T, 0, skipna=True, initial=2).tolist() == [3, 10]
        assert nd.var(x, 1, ddof=1)[1] == 2
        assert nd.var(x, 1)[1] == 1
        with pytest.raises(TypeError):
            nd.var(x, True)


def test_help_describes_every_parameter():
    import nd4numba.onnx
    import nd4numba.tensorflow
    import nd4numba.xarray

    modules = [nd, nd.math, nd.ops, nd.samediff, nd4numba.onnx, nd4numba.tensorflow]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    for name in nd4numba.xarray.__all__:
        public += [f for k, f in vars(getattr(nd4numba.xarray, name)).items() if k[0] != "_"]
    for function in [*filter(inspect.isfunction, public), nd.Accumulator, nd.sum_of(abs)]:
        for name in inspect.signature(function).parameters.keys() - {"self"}:
            assert re.search(rf"(?m)^{name}\n    \S|``{name}``", function.__doc__), (function, name)
