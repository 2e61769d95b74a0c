"""Threads, forks and the host program, each in a fresh process."""

import platform
import sys

import pytest
from support.stock import python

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
        shapes = [(2_000_003,), (1500, 1501), (700_001, 3), (40, 50, 1001), (401, 6007)]
        for shape in [*shapes, (130, 33_000)]:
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


# Counts the launches on Numba's threads, and the shares that ran on each Python thread.
COUNTING = """
        import collections, threading
        from nd4numba.kernels.runtime import launch
        seen = collections.Counter()
        parallel, serial = launch.parallel_entry(), launch.serial_entry()
        def counted(entry, name):
            return lambda *given: seen.update([name()]) or entry(*given)
        launch.parallel_entry = lambda: counted(parallel, lambda: "prange")
        launch.serial_entry = lambda: counted(serial, lambda: threading.current_thread().name)
"""


@posix
@pytest.mark.parametrize("layer", LAYERS)
def test_threads_outlast_interrupts(layer):
    code = """
        import signal
        x, interrupts = np.ones(3_000_000), 0
        launch._MOST_DEBT = float("inf")  # or on a busy machine the threads would be given a rest
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        nd.sum(x)
        while interrupts < 300:
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * (interrupts + 1))
                while True:
                    nd.sum(x)
            except KeyboardInterrupt:
                interrupts += 1
        seen.clear()
        print(nd.sum(x), dict(seen), launch._gate)
    """
    assert on_layer(layer, COUNTING + code, NUMBA_NUM_THREADS=2) == "3000000.0 {'prange': 1} [0]"


@posix
@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_stops_a_call_that_would_take_days(count):
    code = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for call in (
            lambda n: nd.entropy(np.broadcast_to(np.ones(1000), (n, 1000))),
            lambda n: nd.ops.BinomialDistributionEx(min(n, 10**7), shape=10**6).exec(),
        ):
            call(100)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.3)
                call(10**12)
            except KeyboardInterrupt:
                print(nd.sum(np.ones(10**6)))
    """
    assert python(code, NUMBA_NUM_THREADS=count).split() == ["1000000.0"] * 2


@posix
def test_ctrl_c_is_heard_within_a_long_block_and_out_is_then_left_alone():
    code = """
        import signal, threading
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.siginterrupt(signal.SIGALRM, False)  # as Polars does to SIGINT
        x = np.random.default_rng(0).random(5_000_000)
        nd.rolling(x[:1000], 100, "median")
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            nd.rolling(x, len(x) // 2, "median", min_count=1, out=(out := np.zeros_like(x)))
        except KeyboardInterrupt:
            workers = [one for one in threading.enumerate() if one.name == "nd4numba"]
            print(len(workers), [one.join() for one in workers], out.any(), nd.sum(np.ones(10**6)))
    """
    assert python(code) == "1 [None] False 1000000.0"


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("beside_a_thread", [False, True])
def test_pausing_changes_no_bit(layer, beside_a_thread):
    code = f"""
        import threading
        from nd4numba.kernels.runtime import memo
        from nd4numba.kernels.plans import tables
        if {beside_a_thread}:
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        x = np.random.default_rng(0).normal(size=(1201, 1301))
        def results():
            memo.entries.clear()
            functions = nd.var, nd.argmax, nd.cumsum, nd.anynan
            return [f(x, axis).tobytes() for f in functions for axis in (None, 0, 1)]
        expected = results()
        tables._ELEMENTS_PER_LAUNCH = 1
        print(results() == expected)
    """
    assert on_layer(layer, code, NUMBA_NUM_THREADS=3) == "True"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86's control register")
@pytest.mark.parametrize("layer", LAYERS)
def test_workers_take_the_caller_s_floating_point_mode(layer):
    code = """
        import ctypes, ctypes.util
        libm, saved = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
        def count(flush):
            libm.fegetenv(saved)
            changed = type(saved)(*saved)
            changed[7] |= 0x8040 * flush  # flush to zero, and read subnormals as zero
            libm.fesetenv(changed)
            found = nd.count_nonzero(x)
            libm.fesetenv(saved)
            return found
        x = np.full(8_000_000, 1e-40, "f4")
        print(*(count(flush) for flush in (True, False, True, False)))
    """
    assert on_layer(layer, code, NUMBA_NUM_THREADS=4) == "0 8000000 0 8000000"


def test_a_notebook_on_workqueue_gets_every_core():
    code = """
        x = np.ones(20_000_000)
        nd.warmup(["sum"], ["f8"])
        nd.entropy(x)
        alone = threading.active_count(), seen["prange"] > 0
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        seen.clear()
        totals = {float(nd.logsumexp(x)) for _ in range(20)}
        right = np.allclose([*totals], 1 + np.log(2e7))
        print(*alone, sorted(seen), threading.active_count(), right)
    """
    printed = on_layer("workqueue", COUNTING + code, NUMBA_NUM_THREADS=3)
    assert printed == "1 True ['MainThread', 'nd4numba'] 4 True"


@pytest.mark.parametrize("size, unit", [(1 << 17, 1e-3), (1 << 21, 4e-3)])
def test_a_job_leaves_the_threads_while_they_stall(size, unit):
    """On a made-up clock: a serial run takes 0.2 units, and a threaded one 0.1 or 4."""
    code = f"""
        clock, stalling = [0.0], [False]
        launch.perf_counter = launch.thread_time = lambda: clock[0]
        def timed(entry, seconds):
            return lambda *given: clock.__setitem__(0, clock[0] + seconds()) or entry(*given)
        parallel = timed(parallel, lambda: {unit} * (4 if stalling[0] else 0.1))
        serial = timed(serial, lambda: {unit} * 0.2)
        x = np.ones({size})
        for stalling[0] in (False, True, False):
            start = clock[0]
            assert all(nd.mean(x) == 1 for _ in range(1500))
            print((clock[0] - start) / 1500 / {unit})
    """
    free, crowded, freed = map(float, python(COUNTING + code, NUMBA_NUM_THREADS=2).split())
    assert free < 0.11 and crowded < 0.25 and freed < 0.14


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


def test_the_host_program_is_left_as_it_was(tmp_path):
    code = """
        import gc, multiprocessing, os, numba, numpy as np
        def state():
            settings = {k: v for k, v in vars(numba.config).items() if k.isupper()}
            return settings, dict(os.environ), np.geterr(), gc.isenabled()
        before = state()
        import nd4numba as nd
        nd.var(np.ones(2_000_000))
        multiprocessing.set_start_method("spawn")
        own = numba.njit(lambda x: len("ab") + np.median(x) + len({1: 2}))
        print(state() == before, own(np.ones(3)))
    """
    assert python(code, NUMBA_CACHE_DIR=tmp_path) == "True 4.0"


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


def test_the_first_kernel_compiles_after_the_hosts_own_numba_code(tmp_path):
    code = """
        import numba
        print(numba.njit(lambda x: x.sum())(np.ones(2)), nd.sum(np.ones(10**6)))
    """
    assert python(code, NUMBA_CACHE_DIR=tmp_path) == "2.0 1000000.0"
