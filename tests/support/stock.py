"""Awkward arrays, and fresh processes, shared by the tests."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st

from nd4numba.functions.registry import FUNCTIONS

ROOT = Path(__file__).resolve().parents[2]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("f8"), np.dtype("f4"), np.dtype("f2"), BFLOAT16]
INTEGERS = [np.dtype(kind + size) for size in "8142" for kind in "iu"]
DTYPES = [*FLOATS, *INTEGERS, np.dtype(bool)]
# The others have rules of their own for axes or weights, and so tests of their own.
OVER_ANY_AXES = sorted(
    {name for name, entry in FUNCTIONS.items() if not entry.is_order_statistic}
    - {"average", "cumulative_prod", "cumulative_sum", "linspace", "scalar_eps"}
    - {"correlation", "covariance", "kurtosis", "linear_fit", "skew"}
    - {"bfill", "ffill", "interpolate_na", "cummax", "cummin", "first", "last", "first_run"}
    - {"longest_run", "count_runs", "count_in_runs"}
    - {"demean", "zscore", "detrend", "softmax", "log_softmax", "cov", "corrcoef"}
)
EXTENTS = [1, 2, 3, 4, 5, 7, 15, 16, 17, 31, 33, 48, 130, 300]
# At Python's default, collecting garbage takes a tenth of the suite's time.
OBJECTS_PER_COLLECTION = 100_000


def is_float(dtype):
    return dtype.kind not in "biu"


def values(rng, shape, dtype, specials=False, positive=False):
    """Small numbers with ties and zeros; with ``specials``, NaN, infinities or integer limits."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.6)
    if dtype.kind == "c":
        parts = values(rng, (*shape, 2), np.finfo(dtype).dtype, specials, positive)
        return parts.view(dtype).reshape(shape)
    if is_float(dtype):
        x = np.where(rng.random(shape) < 0.3, rng.integers(-2, 3, shape), rng.normal(size=shape))
        odd = [np.nan, np.nan, np.nan, np.inf, -np.inf]
    else:
        x = rng.integers(-9 * (dtype.kind == "i"), 10, shape)
        odd = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1]
    x = np.array(abs(x) if positive else x).astype(dtype)
    if specials and x.size:
        count = rng.integers(1, 2 + x.size // 20)
        x.flat[rng.integers(0, x.size, count)] = rng.choice(np.array(odd, dtype), count)
    return x


def relaid(rng, x):
    """The same values, transposed, stepped, reversed, unaligned or byte-swapped at random."""
    if rng.random() < 0.25:
        return x.copy()
    order = rng.permutation(x.ndim)
    steps = rng.choice([1, 1, 1, 1, -1, 2, -2, 3, 5] if x.size < 20_000 else [1, 1, -1, 2], x.ndim)
    pads = rng.choice([0, 0, 3], x.ndim)
    swap = rng.random() < 0.2 and x.dtype != BFLOAT16
    dtype = x.dtype.newbyteorder() if swap else x.dtype
    extents = [x.shape[axis] for axis in order]
    shape = [n * abs(step) + pad for n, step, pad in zip(extents, steps, pads, strict=True)]
    offset = int(rng.random() < 0.2)
    memory = np.full(int(np.prod(shape)) * dtype.itemsize + offset, 0xFF, np.uint8)
    whole = memory[offset:].view(dtype).reshape(shape)
    view = whole[(*(slice(None, None, step) for step in steps), ...)]
    view = view[(*map(slice, extents), ...)].transpose(np.argsort(order))
    view[...] = x
    return view


@st.composite
def shapes_and_axes(draw, most=6000, empty=False):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rank = rng.choice([0, 1, 2, 2, 2, 3, 3, 3, 4, 5])
    shape = []
    for _ in range(rank):
        shape.append(int(rng.choice([n for n in EXTENTS if n * np.prod(shape) <= most])))
    shape = [int(n) for n in rng.permutation(shape)]
    if empty and rank and rng.random() < 0.1:
        shape[rng.integers(rank)] = 0
    axes = tuple(int(a) for a in rng.permutation(rank)[: rng.integers(min(rank, 1), rank + 1)])
    return rng, tuple(shape), axes


def assert_close(got, expected, ulps=4, scale=0):
    """Within some ULP of the larger of ``expected`` and ``scale``; exact unless floating."""
    got = np.asarray(got)
    assert got.shape == np.shape(expected)
    if got.dtype.kind == "c":
        size = np.maximum(np.nan_to_num(abs(expected), posinf=0), scale)
        assert_close(got.real, np.real(expected), ulps, size)
        assert_close(got.imag, np.imag(expected), ulps, size)
        return
    if not is_float(got.dtype):
        np.testing.assert_array_equal(got, expected)
        return
    info = ml_dtypes.finfo(got.dtype.newbyteorder("="))
    with np.errstate(all="ignore"):
        expected = np.asarray(expected, np.longdouble)
        rounded = expected.astype("f8").astype(got.dtype).astype("f8")
        size = np.maximum(abs(expected), np.nan_to_num(scale, posinf=0))
        allowed = ulps * np.maximum(size * float(info.eps), float(info.smallest_subnormal))
        got = got.astype("f8")
        near = np.isfinite(expected) & (abs(got - expected) <= allowed)
        good = near | (got == rounded) | (np.isnan(got) & np.isnan(expected))
    assert good.all(), f"got {got[~good][:5]!r}, expected {expected[~good][:5]!r}"


def shared_file(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} belongs to ND4J and is not in this checkout", allow_module_level=True)
    return path.read_text()


def conformance_cases(gradients):
    cases = map(json.loads, shared_file("nd4j/cases.jsonl").splitlines())
    return [pytest.param(c, id=c["id"]) for c in cases if ("grad_output" in c) == gradients]


def decoded(item):
    if isinstance(item, list):
        return tuple(map(decoded, item))
    if not isinstance(item, dict):
        return item
    data = [float(value) if isinstance(value, str) else value for value in item["data"]]
    array = np.array(data, item["dtype"]).reshape(item["shape"])
    return array.copy(item.get("order", "C"))


def environment(**changes):
    merged = {**os.environ, **changes}
    return {key: str(value) for key, value in merged.items() if value is not None}


def python(code, cwd=None, **changes):
    """Run code in a fresh process, with ``np`` and ``nd`` at hand, and return what it prints."""
    source = textwrap.dedent(code)
    if "import nd4numba" not in source:
        source = "import numpy as np, nd4numba as nd\n" + source
    source = f"import gc; gc.set_threshold({OBJECTS_PER_COLLECTION})\n{source}"
    command = [sys.executable, "-c", source]
    done = subprocess.run(
        command, env=environment(**changes), cwd=cwd, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return done.stdout.strip()
