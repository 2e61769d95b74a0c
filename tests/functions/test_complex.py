"""Complex numbers against the reference, over layouts and options, and at the ends of the range."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from support import reference
from support.checks import check_with_options, narrowed
from support.stock import assert_close, relaid, shapes_and_axes, values
from support.variants import complex_variant

import nd4numba as nd
from nd4numba import ops
from nd4numba.functions.registry import FUNCTIONS

NAMES = """sum nansum prod mean nanmean var nanstd abs_sum abs_mean abs_max abs_min abs_argmax
    norm1 norm2 norm_max squared_norm any all anynan anyinf allfinite allnan count count_nonzero
    sum_product euclidean_distance manhattan_distance hamming_distance"""


@pytest.mark.parametrize("name", NAMES.split())
@settings(max_examples=settings().max_examples // 2)
@given(case=shapes_and_axes(empty=True))
def test_reduction(name, case):
    # With an infinite part, a product's parts depend on the order of its factors.
    check_with_options(name, case, complex_variant, 0 if "prod" in name else 0.4)


@pytest.mark.parametrize("name", reference.SCANS)
@settings(max_examples=settings().max_examples // 2)
@given(case=shapes_and_axes(most=100_000, empty=True))
def test_scan(name, case):
    rng, shape, axes = case
    row = complex_variant(rng, name)
    x = values(rng, shape, row.dtype)
    x = np.asarray(1 + x / 256) if name == "cumprod" else x
    options = {key: bool(rng.integers(2)) for key in ("exclusive", "reverse")}
    options["skipna"] = row.skipna
    if row.skipna:
        x.imag[rng.random(shape) < 0.1] = np.nan
    if row.has_gaps:
        options["where"] = values(rng, narrowed(rng, shape), bool)
    got = getattr(nd, name)(relaid(rng, x), axes, **options)
    assert got.dtype == x.dtype
    ulps = 2000 if name == "cumprod" and x.dtype == "c16" else 3
    scale = reference.scan(name, abs(x), axes, **options)
    assert_close(got, reference.scan(name, x, axes, **options), ulps, scale)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "prod", "norm2", "abs_argmax", "cumsum"])
def test_under_dask(name):
    x = values(np.random.default_rng(0), (7, 9), "c16")
    for axis in (None, 0):
        expected = reference.scan if name == "cumsum" else reference.reduce
        expected = expected(name, x if name == "cumsum" else [x], (0,) if axis == 0 else (0, 1))
        lazy = getattr(nd, name)(da.from_array(x, 4), axis)
        assert lazy.dtype == lazy.compute().dtype == reference.result_dtype(name, x.dtype)
        assert_close(lazy.compute().ravel(), expected.ravel().astype(lazy.dtype), 64, 1)


def test_no_step_leaves_the_range():
    for scale in (1e-300, 1e300):
        x = np.array([3 + 4j, -3 - 4j]) * scale
        assert_close(nd.abs_max(x), 5 * scale)
        assert_close(nd.std(x), 5 * scale)
        assert_close(nd.norm2(x), 50**0.5 * scale)
    assert_close(nd.prod([1e200j, 1e200, 1e-200j, 1e-200]), -1)
    assert nd.mean([1.5e308j] * 4) == 1.5e308j


def test_long_and_offset_data():
    x = np.tile(np.complex64([4096 + 4097j, 4097 + 4096j]), 1 << 20)
    assert (nd.mean(x), nd.var(x)) == (4096.5 + 4096.5j, 0.5)


def test_sum_product_does_not_conjugate():
    assert nd.sum_product([1j], [1j]) == ops.Dot([1j], [1j]).exec() == -1


def test_linspace():
    got, step = nd.linspace(1j, 4 - 1j, 5, retstep=True)
    assert (got.tolist(), step) == ([1j, 1 + 0.5j, 2, 3 - 0.5j, 4 - 1j], 1 - 0.5j)


@pytest.mark.parametrize("name", ["max", "nanmin", "argmax", "ptp", "minmax"])
def test_what_needs_an_order_is_refused(name):
    with pytest.raises(TypeError, match="complex numbers have no order"):
        getattr(nd, name)([1j, 2])


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"linspace"}))
def test_no_function_drops_the_imaginary_part(name):
    """The declared dtype is asked for under Dask, so that nothing need be compiled."""
    x = da.from_array(np.array([1j, 2]))
    needed = {key: x if key == "y" else 1 for key in {"y", "q", "k"} & FUNCTIONS[name].parameters}
    try:
        dtype = getattr(nd, name)(x, **needed).dtype
    except TypeError as error:
        assert "complex128" in str(error)
    else:
        assert dtype == reference.result_dtype(name, x.dtype)


def test_a_real_result_is_refused():
    with pytest.raises(TypeError, match="no imaginary part"):
        nd.sum([1j], dtype="f8")
    with pytest.raises(TypeError, match="out has dtype float64"):
        nd.mean([1j], out=np.empty(()))
