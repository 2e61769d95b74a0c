"""Traversal: large and odd layouts, on both sides of every threshold."""

import ctypes
import mmap
import sys
import tracemalloc

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from support.stock import python, relaid, shapes_and_axes

import nd4numba as nd
from nd4numba import ops, shape
from nd4numba.kernels.plans.job import THREAD_BYTES, Job
from nd4numba.kernels.plans.work import BEYOND_CACHE
from nd4numba.kernels.records import CURSOR
from nd4numba.kernels.runtime import launch, memo, threads

INDICES = np.empty(3_000_000, "i4")


def agree(x, axes):
    """Small whole numbers make sums exact, so one element lost or read twice shows."""
    plain = np.array(x, "f8")
    axes = tuple(sorted(axes))
    np.testing.assert_array_equal(nd.sum(x, axes), plain.sum(axes))
    np.testing.assert_array_equal(
        nd.sum_product(x, plain.astype(x.dtype), axes),
        (plain * plain).sum(axes).astype(x.dtype.name),
    )
    np.testing.assert_allclose(nd.var(x, axes), plain.var(axes), rtol=2e-7)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    rows = plain.transpose(*kept, *axes).reshape(*(x.shape[axis] for axis in kept), -1)
    np.testing.assert_array_equal(nd.argmax(x, axes), rows.argmax(-1))
    np.testing.assert_array_equal(nd.all(x, axes), rows.all(-1))
    np.testing.assert_array_equal(nd.scalar_eps(x, 3), plain == 3)


@settings(max_examples=150)
@given(case=shapes_and_axes(most=600_000))
def test_any_layout(any_size, case):
    rng, extents, axes = case
    extents = list(extents)
    if extents and np.prod(extents) < 20_000:
        extents[rng.integers(len(extents))] *= int(rng.integers(1, 600_000 // np.prod(extents)))
    x = rng.integers(-40, 41, extents).astype(rng.choice(["f4", "f8"]))
    agree(relaid(rng, np.asarray(x)), axes)


@pytest.mark.parametrize(
    "side", [*range(1, 36), 47, 48, 49, 63, 64, 65, 127, 129, 255, 257, 2047, 2049, 4097, 4111]
)
def test_short_and_narrow_axes(side):
    rng = np.random.default_rng(side)
    for elements in (side * 19, THREAD_BYTES // 4 - 1, THREAD_BYTES // 4 + side, 300_000):
        x = rng.integers(-9, 10, (max(2, elements // side), side)).astype("f4")
        for axes in ((0,), (1,), (0, 1)):
            agree(x, axes)


@pytest.mark.parametrize("columns", [1, 2, 3, 5, 17, 48, 100, 1031, 5003, 70_001])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_beyond_the_cache(columns, dtype):
    """Large arrays are read in another order."""
    rows = BEYOND_CACHE // np.dtype(dtype).itemsize // columns + 3
    x = np.random.default_rng(0).integers(-2, 1000, (rows, columns)).astype(dtype) // 200
    for axes in ((0,), (1,)):
        agree(x, axes)


@pytest.mark.parametrize("extents", [(300, 17, 5), (9, 1031, 7), (40, 67, 130), (3, 6, 20_001)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_reduced_axes_on_both_sides_of_a_kept_one(any_size, extents, dtype):
    x = np.random.default_rng(0).integers(-9, 10, extents).astype(dtype)
    for view in (x, x[..., ::2]):
        agree(view, (0, 2))


@pytest.mark.parametrize("name", ["entropy", "prod", "var", "norm2", "nanstd", "logsumexp"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_slice_has_the_same_bits_whatever_its_neighbours_hold(name, dtype):
    """Some slices are reduced twice, beside different neighbours, and by different threads."""
    x = np.random.default_rng(0).uniform(0.5, 1.6, (67, 700)).astype(dtype)
    info = np.finfo(dtype)
    for view, axis in ((x, 1), (x[:, :9], 1), (x.T.copy(), 0)):
        expected = getattr(nd, name)(view, axis)[::2]
        for odd in (-1, 0, np.nan, info.max, info.smallest_subnormal):
            np.moveaxis(view, axis, 1)[1::2, 5::3] = odd
            assert getattr(nd, name)(view, axis)[::2].tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [">f4", ">f8"])
def test_what_a_buffer_held_before_does_not_matter(any_size, dtype, monkeypatch):
    """A slice's last block may be shorter than a vector, whose other lanes then hold noise."""
    x = np.random.default_rng(0).uniform(0.9, 1.1, (31, 16 * 4096 + 4)).astype(dtype)
    for name in ("var", "norm2", "sum", "max", "argmax", "entropy", "logsumexp", "prod", "anynan"):
        for view, axis in ((x[0, 1:], None), (x[:, 1:], 1), (x[:, 1:], None)):
            results = set()
            for byte in (0, 0x7F, 0xFF):
                space = launch.new_space(launch.SPARE_WORKERS, launch.SPARE_BYTES)
                for part in space:
                    part.view("u1")[:] = byte
                monkeypatch.setattr(launch, "spare", [space])
                results.add(getattr(nd, name)(view, axis).tobytes())
            assert len(results) == 1, name


def test_overlapping_and_broadcast_views():
    base = np.random.default_rng(0).integers(0, 50, (130, 141)).astype("f4")
    windows = sliding_window_view(base, (5, 7))
    for axes in ((2, 3), (0, 1), (1, 3), (0, 1, 2, 3)):
        agree(windows, axes)
    for axes in ((0,), (1,), (0, 2), (0, 1, 2)):
        agree(np.broadcast_to(base[:, None], (130, 40, 141)), axes)
    agree(as_strided(base, (40, 1, 30), (12, 10**12, 4)), (0, 1))


def test_rank_64():
    x = np.arange(2.0**10).reshape((2,) * 10 + (1,) * 54).T
    np.testing.assert_array_equal(nd.sum(x, range(0, 64, 2)[27:]), x.sum(tuple(range(54, 64, 2))))


@pytest.mark.skipif(sys.platform != "linux", reason="uses mprotect")
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8", "u1"])
def test_nothing_outside_an_array_is_touched(any_size, dtype):
    page, pages = mmap.PAGESIZE, 40
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * page), "u1")
    for edge in (0, pages + 1):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + edge * page), page, 0)
            == 0
        )
    room = memory[page:-page].view(dtype)
    for rows, columns in [
        (1, 1),
        (1, 17),
        (5, 3),
        (37, 2),
        (100, 3),
        (33, 5),
        (17, 19),
        (50, 130),
        (301, 33),
        (1030, 5),
        (2501, 6),
        (21, 601),
    ]:
        for flat in (room[: rows * columns], room[-rows * columns :]):
            flat[:] = 1
            x = flat.reshape(rows, columns)
            for view in (
                x,
                x[::-1, ::-1],
                x[:, ::2],
                x[:, columns - 1 :: -3],
                flat[(flat.size - 1) % 3 :: 3, None],
            ):
                for axis in (0, 1, None):
                    assert np.all(nd.mean(view, axis) == 1)
            ops.ScalarAdd(np.ones(x.shape, dtype), 1, z=x).exec()
            assert (x == 2).all()


def test_an_early_stop_misses_nothing(any_size):
    for extents, axis in [
        ((3_000_000,), None),
        ((600, 5000), 1),
        ((600, 5000), 0),
        ((1_000_000, 3), 0),
        ((5, 600_000), 1),
        ((60, 50, 1000), (0, 2)),
        ((600, 1000, 5), (0, 2)),
    ]:
        for places in ([0], [-1], [0, 1, 2], [1, 1_500_000, -1], slice(5000)):
            x = np.zeros(extents, "f4")
            x.flat[places] = np.nan
            np.testing.assert_array_equal(nd.anynan(x, axis), np.isnan(x).any(axis))


@pytest.mark.skipif(sys.platform != "linux", reason="uses mprotect")
def test_anynan_stops_reading():
    memory = np.frombuffer(mmap.mmap(-1, 64 << 20), "f4")
    memory[10] = np.nan
    later = ctypes.c_void_p(memory.ctypes.data + (1 << 20))
    assert ctypes.CDLL(None).mprotect(later, 63 << 20, 0) == 0
    assert threads.alone(nd.anynan, memory)


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2)])
def test_extra_memory_is_small(axis):
    x = np.ones((300, 400, 300), ">f4")[::-1, ::2, ::-1]
    mask = np.ones(x.shape, bool)
    for call in (
        lambda: nd.var(x, axis),
        lambda: nd.nanmean(x, axis, where=mask, weights=x),
        lambda: nd.cumsum(x, axis),
        lambda: nd.argmax(x, axis),
    ):
        call()
        tracemalloc.start()
        result = call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - result.nbytes <= 4 << 20


@pytest.mark.parametrize(
    "call",
    [
        lambda: nd.cumsum(np.broadcast_to(np.ones(768), (255, 768)), 1),
        lambda: nd.cumsum(np.broadcast_to(np.ones(768), (255, 768))),
        lambda: nd.cumprod(np.broadcast_to(np.ones(255), (768, 255)), 0),
        lambda: nd.nanargmax(np.broadcast_to(np.ones(2), (3_000_000, 2)), 1, out=INDICES)[:0],
    ],
)
def test_extra_memory_is_small_for_few_slices_and_for_checked_indices(call):
    call()
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes <= 4 << 20


def test_a_large_out_is_untouched_if_its_last_slice_is_refused():
    x, out = np.ones((300, 2, 700)), np.full((300, 700), 7, "i2")
    x[-1, :, -1] = np.nan
    with pytest.raises(ValueError, match="All-NaN"):
        nd.nanargmin(x, 1, out=out)
    assert (out == 7).all()
    masked = nd.nanargmin(np.ma.masked_invalid(x), 1, out=out)
    assert (masked.count(), masked.max()) == (out.size - 1, 0)


@pytest.mark.parametrize("extents", [(5000, 5000), (6_250_000, 4), (300, 300, 300), (64, 64, 6100)])
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
def test_64_workers_are_kept_busy_within_the_promised_memory(extents, dtype, monkeypatch, request):
    """These are the jobs that the calls would run on such a machine."""
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    memo.entries.clear()
    request.addfinalizer(memo.entries.clear)
    jobs = []
    monkeypatch.setattr(Job, "run", lambda job, params, views: jobs.append(job))
    x = np.empty(extents, dtype)
    for axis in (None, *range(x.ndim)):
        for function in (nd.sum, nd.var, nd.argmax, nd.nanmean, nd.logsumexp, nd.moments):
            function(x, axis)
            job = jobs.pop()
            extra = job.workspace_bytes + job.workers * CURSOR.itemsize
            assert job.workers == 64 <= job.tables.tasks, f"{function.__name__}\n{job}"
            assert extra <= max(4 << 20, x.nbytes // 50), f"{function.__name__}\n{job}"


def test_the_shape_module_imports_no_numba():
    code = f"""
        import runpy, sys  # not: import nd4numba
        runpy.run_path({shape.__file__!r})
        print("numba" in sys.modules)
    """
    assert python(code) == "False"


def test_counts_and_indices_past_2_to_the_31():
    view = sliding_window_view(np.arange(98304) == 98303, 65536)
    assert nd.argmax(view) == 2147549183
    assert nd.sum(view) == 1
    assert nd.count_zero(view) == view.size - 1
    assert ops.LastIndex(view, ops.Conditions.equals(0)).exec() == view.size - 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(17, 1100), (43, 1031), (101, 531), (30_001, 3)])
def test_rows_that_lie_far_apart(any_size, shape, dtype):
    """Groups of each depth, with a tail of lanes or of rows."""
    x = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    for name in ("sum", "var", "max", "argmax"):
        expected = getattr(np, name)(x.astype("f8"), 0)
        np.testing.assert_allclose(getattr(nd, name)(x, 0), expected, 1e-7, 1e-11)
