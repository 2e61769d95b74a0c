"""Dask and xarray: lazy results that agree with those in memory."""

import inspect
import time

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from support.stock import OVER_ANY_AXES, assert_close, python, values

import nd4numba as nd
from nd4numba import ops
from nd4numba.warming import examples

SHAPE, CHUNKS = (7, 5, 20), ((2, 0, 4, 1), (3, 2), (17, 3, 0))


def refuse(*args, **keywords):
    raise AssertionError("something was computed before it was asked for")


def lazily(call):
    with dask.config.set(scheduler=refuse):
        return call()


def agree(lazy, eager):
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (np.shape(eager), eager.dtype)
    got = lazy.compute()
    np.testing.assert_array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(eager))
    if eager is not np.ma.masked:
        assert_close(np.ma.filled(got, 0), np.ma.filled(eager, 0), 64, 1)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as local:
        with Client(local, set_as_default=False) as client:
            yield client


@pytest.mark.parametrize("name", OVER_ANY_AXES)
def test_function(name):
    rng, function = np.random.default_rng(0), getattr(nd, name)
    taken = inspect.signature(function).parameters
    x = values(rng, SHAPE, "f8", positive=True)
    x[rng.random(SHAPE) < 0.01] = np.nan
    y = [values(rng, SHAPE[1:], "f8")] * ("y" in taken)
    extras = {
        "initial": 0.5,
        "ddof": 1,
        "fill": -9,
        "skipna": True,
        "keepdims": True,
        "reverse": True,
        "exclusive": True,
    }
    options = {key: value for key, value in extras.items() if key in taken}
    arrays = {
        "where": values(rng, (7, 1, 20), bool),
        **({"weights": rng.random(SHAPE)} if "weights" in taken else {}),
    }
    chunked = {key: da.from_array(value, (4, 3, 9)) for key, value in arrays.items()}
    masked = np.ma.masked_where((x > 1) | (np.arange(20) == 3), np.nan_to_num(x))
    with dask.config.set(scheduler="sync"):
        for axis in (None, 0, (0, 2), ()):
            if axis != () or not name.startswith("nanarg"):
                agree(
                    lazily(lambda axis=axis: function(da.from_array(x, CHUNKS), *y, axis)),
                    function(x, *y, axis),
                )
            lazy = lazily(
                lambda axis=axis: function(da.from_array(x, CHUNKS), *y, axis, **options, **chunked)
            )
            agree(lazy, function(x, *y, axis, **options, **arrays))
        agree(
            function(da.from_array(masked, CHUNKS, asarray=False), *y, 0), function(masked, *y, 0)
        )


def test_every_op_on_a_cluster(cluster):
    x = values(np.random.default_rng(0), SHAPE, "f4", positive=True)
    chunked = da.from_array(x, CHUNKS)
    with dask.config.set(scheduler=cluster):
        for cls in ops.REGISTRY.values():
            taken = inspect.signature(cls).parameters
            if "seed" in taken or "from_" in taken:
                continue
            fields = {"dimensions": (0, 2)} if "dimensions" in taken else {}
            lazy, eager = (
                next(examples(cls, given)).detached(**fields).exec() for given in (chunked, x)
            )
            for pair in zip(lazy, eager, strict=True) if cls.output_count > 1 else [(lazy, eager)]:
                agree(*pair)
        pairs = [
            ops.EuclideanDistance(given, x[:3], 2, allDistances=True).exec()
            for given in (chunked, x)
        ]
        agree(*pairs)
        agree(
            nd.scalar_eps(chunked, x[:, 0, 0], axis=(1, 2)),
            nd.scalar_eps(x, x[:, 0, 0], axis=(1, 2)),
        )


def slowly(block):
    time.sleep(0.02)
    return block


def test_a_run_survives_the_loss_of_a_worker(cluster):
    x = da.arange(200_000, chunks=1000, dtype="f8").map_blocks(slowly, dtype="f8")
    future = cluster.compute(nd.var(x))
    time.sleep(0.7)
    assert not future.done()
    cluster.restart_workers([next(iter(cluster.nthreads()))])
    assert future.result(120) == pytest.approx((200_000**2 - 1) / 12, 1e-15)


def test_known_faults():
    assert nd.var(da.from_array(4e12 + np.arange(1000.0) % 4, 333)).compute() == pytest.approx(
        1.25, 1e-15
    )
    assert nd.var(da.full(1001, 1e15 / 7, chunks=100)).compute() == 0
    assert nd.var(da.from_array(np.tile(np.float16([10, 14]), 20_000), 9000)).compute() == 4
    assert nd.norm2(da.from_array(np.array([5e170, 0, 12e170]), 1)).compute() == pytest.approx(
        1.3e171
    )
    assert nd.cumsum(da.full(2_000_000, 0.1, dtype="f4", chunks=300_000))[-1].compute() == 200_000
    assert nd.nanargmax(da.from_array(np.array([np.nan, -np.inf, -np.inf]), 1)).compute() == 1
    assert nd.argmax(da.ones((4, 4), chunks=(3, 1))).compute() == 0
    assert nd.max(da.zeros((0, 3)), axis=1).compute().shape == (0,)
    assert np.isnan(nd.mean(da.zeros((0, 3)), axis=0).compute()).all()


def test_several_at_once_and_unknown_sizes():
    x = np.random.default_rng(0).normal(size=(30, 4))
    chunked = da.from_array(x, 7)
    for name, lazy in lazily(lambda: nd.aggregate(chunked, ["mean", "std", "argmin"], 0)).items():
        agree(lazy, getattr(x, name)(0))
    assert nd.mean(chunked[chunked > 0]).compute() == pytest.approx(x[x > 0].mean())
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        nd.argmax(chunked[chunked > 0])
    with pytest.raises(TypeError, match="lazy result"):
        nd.sum(chunked, 0, out=np.empty(4))
    with pytest.raises(ValueError, match="All-NaN"):
        nd.nanargmax(chunked * np.nan).compute()


@pytest.mark.parametrize("chunks", [None, {"time": 5}])
def test_xarray(chunks):
    x = np.random.default_rng(0).normal(size=(24, 3, 4))
    plain = xr.DataArray(
        x, dims=("time", "lat", "lon"), coords={"month": ("time", np.arange(24) % 12)}
    )
    for job in (
        lambda a, var: a.reduce(var, ["lon", "time"]),
        lambda a, var: a.reduce(var),
        lambda a, var: a.rolling(time=3).reduce(var),
        lambda a, var: a.coarsen(time=4).reduce(var),
        lambda a, var: a.groupby("month").reduce(var),
        lambda a, var: xr.apply_ufunc(
            var, a, input_core_dims=[["lon", "lat"]], kwargs={"axis": (-2, -1)}, dask="parallelized"
        ),
        lambda a, var: xr.apply_ufunc(
            var, a, input_core_dims=[["time"]], kwargs={"axis": -1}, dask="allowed"
        ),
    ):
        got = lazily(
            lambda job=job: job(
                plain.chunk(chunks).assign_coords(month=plain.month) if chunks else plain, nd.var
            )
        )
        assert (got.chunks is not None) == bool(chunks)
        xr.testing.assert_allclose(got.compute(), job(plain, np.var))


LAZY = da.arange(6, chunks=4)


@pytest.mark.parametrize("function", [nd.sum, nd.cumsum, nd.scalar_eps])
def test_a_chunk_is_read_by_its_real_dtype(function):
    with pytest.raises(TypeError, match="dtype object"):
        function(LAZY.map_blocks(lambda block: block.astype(object), dtype="i8")).compute()
    swapped = LAZY.map_blocks(lambda block: block.astype(">i2"), dtype="i8")
    agree(function(swapped), function(np.arange(6)))


def test_chunks_that_disagree_are_refused():
    mixed = LAZY.map_blocks(lambda block: block / 2 if len(block) == 2 else block, dtype="i8")
    for function in (nd.max, nd.cumsum):
        with pytest.raises(TypeError, match="some chunks of x have dtype"):
            function(mixed).compute()


@pytest.mark.parametrize("function", [nd.max, nd.nanmin, nd.abs_max, nd.ptp])
def test_slices_that_turn_out_empty(function):
    with pytest.raises(ValueError, match="zero-size"):
        function(LAZY[LAZY > 9]).compute()
    assert function(LAZY[LAZY > 3]).compute() == function([4, 5])


def test_the_same_call_has_the_same_key():
    calls = [
        lambda: nd.sum(LAZY, where=np.ones(6, bool)),
        lambda: nd.sum(LAZY, where=np.zeros(6, bool)),
        lambda: nd.var(LAZY, weights=[1] * 6),
        lambda: nd.var(LAZY, weights=[1] * 6, ddof=1),
        lambda: nd.cumsum(LAZY, where=np.ones(6, bool)),
        lambda: nd.scalar_eps(LAZY, 1),
        lambda: nd.scalar_eps(LAZY, 2),
    ]
    first, second = ([call().name for call in calls] for _ in range(2))
    assert first == second and len(set(first)) == len(calls)


def test_a_result_without_axes_is_a_scalar():
    for lazy in (nd.sum(LAZY), nd.argmax(LAZY), nd.scalar_eps(LAZY[0]), *nd.moments(LAZY)):
        assert isinstance(lazy.compute(), np.generic)


def test_query_planning_is_refused_by_name():
    code = "import dask.array as da\ntry: nd.sum(da.ones(2))\nexcept Exception as e: print(e)"
    assert "query-planning is not supported" in python(code, DASK_ARRAY__QUERY_PLANNING=True)
