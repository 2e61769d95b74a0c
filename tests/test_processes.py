"""Threads, forks and the host program, each in a fresh process."""

import sys

import pytest
from stock import python

LAYERS = ["omp", "workqueue"]
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and Linux's limits")


def on_layer(layer, code, **changes):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    return python(code, NUMBA_THREADING_LAYER=layer, **changes)


def test_the_same_bits_for_any_thread_count():
    code = """
        import hashlib
        digest, rng = hashlib.sha256(), np.random.default_rng(0)
        for shape in [(2_000_003,), (1500, 1501), (700_001, 3), (40, 50, 1001), (401, 6007)]:
            x = rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape)
            for axis in (None, *range(x.ndim)):
                for function in (nd.sum, nd.var, nd.prod, nd.logsumexp, nd.cumsum, nd.argmax):
                    digest.update(function(x, axis).tobytes())
                digest.update(nd.entropy(abs(x).astype("f4").T, axis).tobytes())
        digest.update(nd.ops.GaussianDistribution(shape=10**6, seed=1).exec().tobytes())
        print(digest.hexdigest())
    """
    assert len({python(code, NUMBA_NUM_THREADS=count) for count in (1, 2, 7, 64)}) == 1


def test_large_jobs_use_the_threads():
    code = """
        from nd4numba.kernels.runtime import launch
        launches, entry = [], launch.parallel_entry()
        launch.parallel_entry = lambda: lambda *given: launches.append(given[-1]) or entry(*given)
        print(nd.sum(np.ones(100)), nd.sum(np.ones(10**6)), launches)
    """
    assert python(code, NUMBA_NUM_THREADS=3) == "100.0 1000000.0 [3]"


@pytest.mark.parametrize("layer", LAYERS)
def test_a_thread_pool(layer, tmp_path):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        x = np.arange(1e6).reshape(1000, 1000)
        jobs = [(name, axis) for name in ("sum", "max", "argmin") for axis in (0, 1, None)] * 20
        with ThreadPoolExecutor(8) as pool:
            got = list(pool.map(lambda job: getattr(nd, job[0])(x, job[1]), jobs))
        print(all(np.array_equal(g, getattr(x, name)(axis)) for g, (name, axis) in zip(got, jobs)))
    """
    assert on_layer(layer, code, NUMBA_CACHE_DIR=tmp_path) == "True"


@posix
@pytest.mark.parametrize("layer", LAYERS)
def test_forked_workers(layer):
    code = """
        import multiprocessing
        x = np.ones(2_000_000)
        first = nd.sum(x)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(first, *pool.map_async(nd.sum, [x, x]).get(120), nd.sum(x))
    """
    assert on_layer(layer, code).split() == ["2000000.0"] * 4


@posix
def test_a_fork_made_before_the_import():
    code = """
        import os, numba, numpy as np
        numba.njit(parallel=True)(lambda x: x.sum())(np.ones(10))
        if os.fork() == 0:
            import nd4numba
            os._exit(int(nd4numba.sum(np.ones(2_000_000)) != 2_000_000))
        print(os.wait()[1])
    """
    assert on_layer("omp", code) == "0"


@posix
def test_a_fork_while_another_thread_compiles(tmp_path):
    code = """
        import os, signal, threading, time
        x = np.ones(1_000_000)
        functions = nd.var, nd.std, nd.entropy, nd.prod
        work = threading.Thread(target=lambda: [function(x) for function in functions])
        work.start()
        statuses = set()
        while work.is_alive():
            time.sleep(0.05)
            if os.fork() == 0:
                signal.alarm(100)
                os._exit(int(nd.norm2(x) != 1000))
            statuses.add(os.wait()[1])
        print(statuses)
    """
    assert python(code, NUMBA_CACHE_DIR=tmp_path) == "{0}"


def test_the_host_program_is_left_as_it_was():
    code = """
        import multiprocessing, os, numba, numpy as np
        def state():
            settings = {k: v for k, v in vars(numba.config).items() if k.isupper()}
            return settings, dict(os.environ), np.geterr()
        before = state()
        import nd4numba as nd
        nd.var(np.ones(2_000_000))
        multiprocessing.set_start_method("spawn")
        print(state() == before, numba.njit(lambda x: x + 1)(1))
    """
    assert python(code) == "True 2"


def test_pytorch_keeps_its_thread_count():
    pytest.importorskip("torch")
    code = """
        import torch
        torch.set_num_threads(1)
        nd.var(np.ones(2_000_000))
        print(torch.get_num_threads())
    """
    assert python(code) == "1"


@posix
def test_a_memory_map_larger_than_the_memory_limit(tmp_path):
    code = """
        import resource
        x = np.memmap("data", "f4", "w+", shape=(20_000, 16_000))
        x[123, 456] = 7
        x = np.memmap("data", "f4", "r", shape=x.shape)
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        print(x.nbytes > 1 << 30, nd.sum(x), nd.argmax(nd.max(x, 0)), nd.argmax(nd.var(x, 1)))
    """
    limited = {"NUMBA_NUM_THREADS": 2, "OPENBLAS_NUM_THREADS": 1}  # each thread's stack counts
    assert python(code, cwd=tmp_path, **limited) == "True 7.0 456 123"
    (tmp_path / "data").unlink()
