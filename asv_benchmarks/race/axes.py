"""The races by axis: each case's data, and every library's best spellings of it."""

import functools
import math
import tempfile

import bottleneck as bn
import dask.array as da
import jax
import jax.numpy as jnp
import ml_dtypes
import numba
import numbagg
import numkong
import numpy as np
import scipy.special
import torch
from numpy.lib.stride_tricks import sliding_window_view

import nd4numba as nd

from ..benchmarks import calls, small
from ..benchmarks.layouts import DTYPES, KINDS, LAYOUTS, OPS, data, memory
from .contest import Contest

jax.config.update("jax_enable_x64", True)


def jitted(function, *arrays):
    """Compile, and copy the arrays to JAX, outside the timing."""
    compiled, placed = jax.jit(function), functools.cache(lambda: [jnp.asarray(a) for a in arrays])
    return "JAX", lambda: jax.block_until_ready(compiled(*placed()))


def _last(x, axis):
    """``x`` with several axes made into one, for functions that take only one."""
    if not isinstance(axis, tuple):
        return x, axis
    move = torch.movedim if isinstance(x, torch.Tensor) else x.__array_namespace__().moveaxis
    x = move(x, axis, tuple(range(-len(axis), 0)))
    return x.reshape(*x.shape[: -len(axis)], -1), -1


def _einsum_squares(x, axis):
    every = list(range(x.ndim))
    return np.einsum(x, every, x, every, [] if axis is None else np.delete(every, axis).tolist())


def _dims(t, axis):
    return tuple(range(t.ndim)) if axis is None else axis


# Keyed by op, then by the kind of array that the spelling takes.
SPELLINGS = {
    "sum": {
        "NumPy": [np.sum],
        "PyTorch": [torch.sum],
        "JAX": [jnp.sum],
        "bottleneck": [bn.nansum],
        "numbagg": [numbagg.nansum],
    },
    "var": {
        "NumPy": [np.var],
        "PyTorch": [functools.partial(torch.var, correction=0)],
        "JAX": [jnp.var],
        "bottleneck": [bn.nanvar],
        "numbagg": [functools.partial(numbagg.nanvar, ddof=0)],
    },
    "max": {
        "NumPy": [np.max],
        "PyTorch": [lambda t, axis: t.amax(_dims(t, axis))],
        "JAX": [jnp.max],
        "bottleneck": [bn.nanmax],
        "numbagg": [numbagg.nanmax],
    },
    "argmax": {
        library: [
            lambda x, axis, f=f: (
                f(_last(x, axis)[0], axis=_last(x, axis)[1])
                if isinstance(axis, tuple)
                else f(x, axis=axis)
            )
        ]
        for library, f in [
            ("NumPy", np.argmax),
            ("PyTorch", torch.argmax),
            ("JAX", jnp.argmax),
            ("bottleneck", bn.nanargmax),
        ]
    }
    | {"numbagg": [numbagg.nanargmax]},
    "anynan": {
        "NumPy": [lambda x, axis: np.isnan(x).any(axis), lambda x, axis: np.isnan(x.max(axis))],
        "PyTorch": [
            lambda t, axis: t.isnan().any(axis),
            lambda t, axis: t.amax(_dims(t, axis)).isnan(),
        ],
        "JAX": [lambda x, axis: jnp.isnan(x).any(axis)],
        "bottleneck": [bn.anynan],
        "numbagg": [numbagg.anynan],
    },
    "entropy": {
        "NumPy": [lambda x, axis: -(x * np.log(x)).sum(axis)],
        "SciPy": [lambda x, axis: scipy.special.entr(x).sum(axis)],
        "PyTorch": [
            lambda t, axis: torch.special.entr(t).sum(axis),
            lambda t, axis: -t.log().mul_(t).sum(axis),
        ],
        "JAX": [
            lambda x, axis: jax.scipy.special.entr(x).sum(axis),
            lambda x, axis: -(x * jnp.log(x)).sum(axis),
        ],
    },
    "logsumexp": {
        "SciPy": [scipy.special.logsumexp],
        "JAX": [jax.scipy.special.logsumexp],
        "PyTorch": [lambda t, axis: t.logsumexp(_dims(t, axis))],
    },
    "norm2": {
        "NumPy": [lambda x, axis: np.sqrt(_einsum_squares(x, axis)), np.linalg.vector_norm],
        "PyTorch": [lambda t, axis: torch.linalg.vector_norm(t, dim=axis)],
        "JAX": [jnp.linalg.vector_norm],
        "bottleneck": [lambda x, axis: np.sqrt(bn.ss(x, axis))],
    },
    "nanmean": {
        "NumPy": [np.nanmean],
        "PyTorch": [torch.nanmean],
        "JAX": [jnp.nanmean],
        "bottleneck": [bn.nanmean],
        "numbagg": [numbagg.nanmean],
    },
}


@numba.njit(parallel=True, fastmath=True)
def _whole_sum(x):
    total = 0.0
    for i in numba.prange(len(x)):
        total += x[i]
    return total


@numba.njit(parallel=True, fastmath=True)
def _row_sums(x):
    sums = np.empty(len(x), x.dtype)
    for i in numba.prange(len(x)):
        total = 0.0
        for j in range(x.shape[1]):
            total += x[i, j]
        sums[i] = total
    return sums


_LOOPS = {("sum", "whole"): _whole_sum, ("sum", "rows"): _row_sums}


def reduction(name, op, base, axis, view=lambda x: x):
    """JAX has no views, so it gets the same memory and takes the view under ``jit``."""
    x, peers = view(base), []
    for library, spellings in SPELLINGS[op].items():
        for f in spellings:
            if library == "JAX":
                peers.append(jitted(lambda a, f=f: f(view(a), axis=axis), base))
            else:
                given = torch.from_numpy(x) if library == "PyTorch" else x
                peers.append((library, functools.partial(f, given, axis=axis)))
    if loop := _LOOPS.get(name[:2]):
        peers.append(("prange", functools.partial(loop, x)))
    plain = next(iter(SPELLINGS[op].values()))[0]
    return Contest(
        name,
        functools.partial(getattr(nd, op), x, axis),
        peers,
        x.nbytes,
        lambda: plain(x.astype("f8"), axis=axis),
    )


def grid(size, ops=OPS, layouts=LAYOUTS):
    for dtype in DTYPES:
        for layout in layouts:
            plain = memory(layout, dtype, size)
            for op in ops:
                base = memory(layout, dtype, size, gaps=True) if op == "nanmean" else plain
                yield reduction((op, layout, dtype), op, base, *LAYOUTS[layout][1:])


def kinds(size, layouts=LAYOUTS):
    for op, dtype in KINDS.items():
        for layout in layouts:
            x, axis = LAYOUTS[layout].view(memory(layout, dtype, size)), LAYOUTS[layout].axis
            ours, theirs = (functools.partial(getattr(m, op), x, axis) for m in (nd, np))
            wide = x.astype("c16") if x.dtype.kind == "c" else x
            truth = functools.partial(getattr(np, op), wide, axis)
            yield Contest((op, layout, dtype), ours, [("NumPy", theirs)], truth=truth)


def tiny(size):
    x = data((10, 10), "float64")
    for op in ("sum", "mean", "max", "var"):
        for axis in (0, 1):
            ours, theirs = (functools.partial(getattr(m, op), x, axis=axis) for m in (nd, np))
            yield Contest((f"{op}, axis {axis}",), ours, [("NumPy", theirs)])


def small_calls():
    for name in calls.SMALL_CALLS:
        ours, theirs = calls.small_call(name)
        yield Contest((name,), ours, [("NumPy", theirs)], truth=calls.small_call(name)[1])


def small_families():
    for name in small.FAMILIES:
        ours, median = small.family(name)
        yield Contest((name,), ours, [("np.median", median)], truth=False)


def trivial(size):
    for op in calls.TRIVIAL_OPS:
        ours, copy = calls.trivial(op, size)
        yield Contest((op,), ours, [("a copy", copy)], truth=False)


def _both(name, ours, spelling, *arrays, torch_spelling=None, more=()):
    """A job that NumPy and JAX spell alike, given the module."""
    peers = [
        ("NumPy", lambda: spelling(np, *arrays)),
        jitted(functools.partial(spelling, jnp), *arrays),
        *more,
    ]
    if torch_spelling:
        tensors = [torch.from_numpy(a) for a in arrays]
        peers.append(("PyTorch", lambda: torch_spelling(*tensors)))
    return Contest(
        (name,),
        ours,
        peers,
        truth=lambda: spelling(np, *(a.astype("f8") if a.dtype == "f4" else a for a in arrays)),
    )


def _images(size):
    x = np.random.default_rng(0).integers(0, 256, (size // (224 * 224 * 3) + 1, 224, 224, 3), "u1")
    axes = (0, 1, 2)
    return _both(
        "mean and std per channel, uint8 NHWC",
        lambda: tuple(nd.aggregate(x, ["mean", "std"], axes).values()),
        lambda xp, a: (a.mean(axes), a.std(axes)),
        x,
        torch_spelling=lambda t: torch.std_mean(t.float(), axes, correction=0)[::-1],
    )


def _cube(size, op):
    x = data((size // (180 * 360 * 4) + 1, 180, 360), "float32", gaps=True)
    options = {"ddof": 0} if op == "nanstd" else {}
    return _both(
        f"{op} over time, 5% NaN",
        lambda: getattr(nd, op)(x, 0),
        lambda xp, a: getattr(xp, op)(a, 0),
        x,
        torch_spelling=(lambda t: t.nanmean(0)) if op == "nanmean" else None,
        more=[
            (m.__name__, functools.partial(getattr(m, op), x, axis=0, **options))
            for m in (bn, numbagg)
        ],
    )


def _memory_map(size):
    with tempfile.NamedTemporaryFile() as file:
        data(size // 4, ">f4").tofile(file)
        x = np.memmap(file.name, ">f4", "r")
        # PyTorch and JAX cannot read it, so swapping the bytes is part of their job.
        std = jax.jit(jnp.std)
        yield Contest(
            ("std of a big-endian memory map",),
            lambda: nd.std(x),
            [
                ("NumPy", lambda: np.std(x)),
                ("PyTorch", lambda: torch.from_numpy(x.astype("f4")).std(correction=0)),
                ("JAX", lambda: std(x.astype("f4")).block_until_ready()),
                ("numbagg", lambda: numbagg.nanstd(x, ddof=0)),
            ],
        )


def _halves(size, dtype):
    x = data(size // 2, dtype)
    t = torch.from_numpy(x.view("i2")).view(getattr(torch, x.dtype.name))
    more = [("PyTorch", lambda: t.isnan().any()), ("PyTorch", lambda: t.amax().isnan())]
    return _both(
        f"anynan of {x.dtype}", lambda: nd.anynan(x), lambda xp, a: xp.isnan(a).any(), x, more=more
    )


def _embeddings(size):
    x, y = data((2, size // (384 * 4), 384), "float32")

    def cosine(xp, a, b):
        dots = [xp.einsum("ij,ij->i", *pair) for pair in ((a, b), (a, a), (b, b))]
        return dots[0] / xp.sqrt(dots[1] * dots[2])

    return _both(
        "row-by-row cosine of embeddings",
        lambda: nd.cosine_similarity(x, y, 1),
        cosine,
        x,
        y,
        torch_spelling=torch.cosine_similarity,
        more=[("NumKong", lambda: 1 - np.asarray(numkong.angular(x, y)))],
    )


def _windows(size):
    base = data((math.isqrt(size // (4 * 225)) + 14,) * 2, "float32")
    x = sliding_window_view(base, (15, 15))
    t = torch.from_numpy(base).unfold(0, 15, 1).unfold(1, 15, 1)

    def shifted(a):
        rows, columns = x.shape[:2]
        parts = [a[i : i + rows, j : j + columns] for i in range(15) for j in range(15)]
        mean = sum(parts) / 225
        return sum((part - mean) ** 2 for part in parts) / 225

    peers = [
        ("NumPy", lambda: x.var((2, 3))),
        ("PyTorch", lambda: t.var((2, 3), correction=0)),
        ("numbagg", lambda: numbagg.nanvar(x, axis=(2, 3), ddof=0)),
        jitted(shifted, base),
    ]
    return Contest(("variance of 15 x 15 windows",), lambda: nd.var(x, (2, 3)), peers)


def jobs(size):
    yield _images(size)
    yield from (_cube(size, op) for op in ("nanmean", "nanstd"))
    yield from _memory_map(size)
    yield from (_halves(size, dtype) for dtype in ("float16", ml_dtypes.bfloat16))
    yield _embeddings(size)
    yield _windows(size)
    x = memory("rows", "float32", size)
    mask = x[::-1] > 0.5
    yield _both(
        "sum with where=",
        lambda: nd.sum(x, 1, where=mask),
        lambda xp, a, m: a.sum(1, where=m),
        x,
        mask,
        torch_spelling=lambda t, m: torch.where(m, t, 0).sum(1),
    )
    names = ["mean", "std", "min", "max"]
    yield _both(
        "aggregate of mean, std, min and max",
        lambda: tuple(nd.aggregate(x, names, 0).values()),
        lambda xp, a: tuple(getattr(a, name)(0) for name in names),
        x,
        torch_spelling=lambda t: (t.mean(0), t.std(0, correction=0), t.amin(0), t.amax(0)),
    )
    for axis in (0, 1):
        yield _both(
            f"cumsum on axis {axis}",
            functools.partial(nd.cumsum, x, axis),
            lambda xp, a, axis=axis: a.cumsum(axis),
            x,
            torch_spelling=lambda t, axis=axis: t.cumsum(axis),
        )
    n = size // 8
    yield _both(
        "linspace",
        lambda: nd.linspace(0, 1, n),
        lambda xp, ends: xp.linspace(ends[0], ends[1], n),
        np.array([0.0, 1.0]),
        torch_spelling=lambda ends: torch.linspace(0, 1, n, dtype=torch.float64),
    )
    eps = 2.0**-10
    yield _both(
        "scalar_eps",
        lambda: nd.scalar_eps(x, 0.5, eps),
        lambda xp, a: abs(a - 0.5) <= eps,
        x,
        torch_spelling=lambda t: (t - 0.5).abs_() <= eps,
    )


def gradients(size):
    """Value and gradient, against PyTorch's autograd."""
    spellings = {
        "var": [functools.partial(torch.var, correction=0)],
        "entropy": [SPELLINGS["entropy"]["PyTorch"][0], lambda t, axis: -(t * t.log()).sum(axis)],
        "logsumexp": SPELLINGS["logsumexp"]["PyTorch"],
    }

    def autograd(function, x, axis):
        t = torch.from_numpy(x).requires_grad_()
        value = function(t, axis=axis).sum()
        return value.detach(), torch.autograd.grad(value, t)[0]

    for dtype in DTYPES:
        x = memory("rows", dtype, size)
        for op, functions in spellings.items():
            for layout in ("whole", "rows"):
                axis = LAYOUTS[layout].axis
                ours = nd.value_and_grad(
                    lambda v, op=op, axis=axis: nd.sum(getattr(nd, op)(v, axis))
                )
                peers = [("PyTorch", functools.partial(autograd, f, x, axis)) for f in functions]
                yield Contest((op, layout, dtype), functools.partial(ours, x), peers)


def chunked(size):
    """A 2 GB array held in memory as chunks, against Dask's own spelling."""
    chunk = data((500, 32_000), "float32")
    for op, own in [
        ("var", da.var),
        ("nanmean", da.nanmean),
        ("entropy", lambda a, axis: -(a * da.log(a)).sum(axis)),
    ]:
        base = data(chunk.shape, "float32", gaps=True) if op == "nanmean" else chunk
        x = da.concatenate([da.from_array(base.copy(), -1, name=False) for _ in range(32)])
        for axis in (None, 0, 1):
            yield Contest(
                (op, f"axis={axis}"),
                getattr(nd, op)(x, axis).compute,
                [("Dask", own(x, axis).compute)],
            )
