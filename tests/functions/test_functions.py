"""Every function against its formula, over layouts, dtypes and options."""

import inspect
import re

import numpy as np
import pytest
from hypothesis import given
from support import reference
from support.checks import check, check_with_options, narrowed
from support.stock import (
    FLOATS,
    OVER_ANY_AXES,
    assert_close,
    is_float,
    relaid,
    shapes_and_axes,
    values,
)
from support.variants import pick, variant

import nd4numba as nd

REDUCTIONS = [name for name in OVER_ANY_AXES if "cum" not in name]


@pytest.mark.parametrize("name", REDUCTIONS)
@given(case=shapes_and_axes(empty=True))
def test_reduction(name, case):
    check_with_options(name, case, variant)


@pytest.mark.parametrize("name", reference.SCANS)
@pytest.mark.parametrize("most", [3000, 400_000])
@given(case=shapes_and_axes(empty=True))
def test_scan(name, most, case):
    rng, shape, axes = case
    if shape and 0 not in shape:
        shape = list(shape)
        shape[pick(rng, axes)] *= max(1, most // int(np.prod(shape)))
    row = variant(rng, name)
    x = values(rng, shape, row.dtype, rng.random() < 0.3)
    if name == "cumprod" and is_float(x.dtype):
        x = np.where(abs(x) < 9, 1 + x / 256, x).astype(x.dtype)
    options = {key: bool(rng.integers(2)) for key in ("exclusive", "reverse")}
    options["skipna"] = row.skipna
    if row.has_gaps:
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
def test_aggregate_agrees_with_each_op(case):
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
    for repeats in (1, 1000):  # float16 ends at 65,504, and these sums are exact in any order
        assert nd.mean(np.tile([1e9, -1e9, 3.0], repeats), dtype="f2") == 1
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
    import nd4numba.pandas
    import nd4numba.tensorflow
    import nd4numba.xarray

    modules = [nd, nd.math, nd.ops, nd.samediff, nd4numba.onnx, nd4numba.tensorflow]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    for module in (nd4numba.xarray, nd4numba.pandas):
        for name in module.__all__:
            public += [f for k, f in vars(getattr(module, name)).items() if k[0] != "_"]
    for function in [*filter(inspect.isfunction, public), nd.Accumulator, nd.sum_of(abs)]:
        for name in inspect.signature(function).parameters.keys() - {"self"}:
            assert re.search(rf"(?m)^{name}\n    \S|``{name}``", function.__doc__), (function, name)
