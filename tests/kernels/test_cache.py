"""The warm-up, and the right answer whatever has happened to the kernel cache."""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.stock import environment, python

import nd4numba
from nd4numba import warming

COMMAND = [sys.executable, "-m", "nd4numba"]
# Prints the answer, and whether anything had to be compiled.
USE = """
    from nd4numba.kernels.compiler import llvm
    print(nd.var(np.arange(1e6).reshape(-1, 2) % 4, axis=0).tolist(), bool(llvm.compiled))
"""
FROM_CACHE, COMPILED = "[1.0, 1.0] False", "[1.0, 1.0] True"
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions and limits")


def command(cache, *words):
    return subprocess.run(
        [*COMMAND, *words], env=environment(NUMBA_CACHE_DIR=cache), capture_output=True, text=True
    )


def kernels(cache):
    return sorted(cache.rglob("*.nd4k"))


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled")
    assert python(USE, NUMBA_CACHE_DIR=folder) == COMPILED
    return folder


@pytest.fixture
def cache(filled, tmp_path):
    """A warm cache that has been moved."""
    return shutil.copytree(filled, tmp_path / "cache")


def hand_on(cache):
    """Give the rest of the run these kernels. A link appears whole, as a copy would not."""
    for path in kernels(cache):
        target = os.environ["NUMBA_CACHE_DIR"] / path.relative_to(cache)
        target.parent.mkdir(0o755, parents=True, exist_ok=True)
        with contextlib.suppress(OSError):  # it is there already, or is on another disk
            target.hardlink_to(path)


def test_after_the_warm_up_nothing_compiles(tmp_path):
    done = command(tmp_path, "warmup")
    hand_on(tmp_path)
    assert done.returncode == 0
    assert "100%" in done.stderr and len(done.stderr.splitlines()) <= 4
    code = """
        import inspect
        from nd4numba.kernels.compiler import llvm
        from nd4numba.functions.registry import FUNCTIONS
        from nd4numba.warming import examples
        odd = ("linspace", "scalar_eps")
        for dtype in ("f4", "f8", ">f4", ">f8"):
            cube = np.ones((70, 50, 40), dtype)
            views = [cube[::-2, :, :3].T, cube[0, 0], cube[:1, :1], cube[..., :5], cube[0, :9, :9]]
            for x in (cube, *views, cube.reshape(70, -1), cube.reshape(70, -1)[:, ::2]):
                for name, entry in FUNCTIONS.items():
                    taken = inspect.signature(entry.function).parameters
                    if "rowvar" in taken and x.ndim < 3:
                        gappy = np.where(np.arange(len(x)) == 1, np.nan, x.T).astype(dtype)
                        entry.function(x), entry.function(gappy, rowvar=False, skipna=True)
                    for axis in (None, 0, -1) if "axis" in taken and name not in odd else ():
                        has_one = {"include_initial", "limit", "times"} & taken.keys()
                        axis = 0 if axis is None and has_one else axis
                        needed = {"y": x, "q": 0.3, "k": 1}
                        entry.function(x, axis=axis, **{k: needed[k] for k in needed if k in taken})
                for op in ("nanmean", "std", "max", "median"):
                    nd.group_reduce(x, np.arange(len(x)) % 3, op, 0)
                    nd.group_reduce(x, np.arange(x.size).reshape(x.shape) % 3, op)
                    nd.rolling(x, 3, op), nd.rolling(x, 60, op, 0)
                for op in ("nanmean", "max", "median"):
                    nd.rolling(x, 60, op, 0, times=np.arange(len(x))), nd.block_reduce(x, 3, op)
                    nd.rolling(x, (3,) * x.ndim, op, mode="wrap"), nd.bin_reduce(x, x, op)
                nd.histogram2d(x, x)
                nd.ewm(x, ["nanmean", "std"], 0, span=5), nd.ewm(x, "nanstd", alpha=0.1)
                nd.aggregate(x, ["mean", "std", "max", "argmin", "anynan"], 0, skipna=True)
                nd.scalar_eps(x, np.ones(x.shape[1:]), axis=0)
                nd.linspace(0, 1, out=np.empty(9, dtype)[::-2])
            nd.nanargmax(np.ones((2, 9000), dtype), 0)
            nd.cosine_distance(cube[:, :1], cube[0], -1) if cube.dtype.isnative else None
            nd.nanquantile(np.ones(2_000_000, dtype), np.arange(20) / 20)
            nd.rank(np.ones(2_000_000, dtype)), nd.mode(np.arange(2e6).astype(dtype))
            for cls in nd.ops.REGISTRY.values():
                next(examples(cls, cube)).exec()
        print(llvm.compiled, nd.warmup(progress=False).compiled)
    """
    assert python(code, NUMBA_CACHE_DIR=tmp_path) == "[] 0"


def test_choosing_what_to_warm(cache):
    assert (
        command(
            cache, "warmup", "--ops", "mean,ScalarEps,cumprod", "--dtypes", "uint8", "--all"
        ).returncode
        == 0
    )
    code = """
        from nd4numba.kernels.compiler import llvm
        x = np.ones((600, 600), "u1")
        nd.mean(np.ma.masked_equal(x, np.eye(600)), 0, weights=np.ones(600), where=x > 0)
        nd.scalar_eps(x, 0.5), nd.cumprod(x), nd.cumprod(x, 0)
        print(llvm.compiled)
    """
    assert python(code, NUMBA_CACHE_DIR=cache) == "[]"
    for words in (["--ops", "sort"], ["--dtypes", "object"]):
        done = command(cache, "warmup", *words)
        assert (done.returncode, words[1] in done.stderr, "Traceback" in done.stderr) == (
            1,
            True,
            False,
        )


def test_warming_for_compiled_callers(cache):
    words = ["--ops", "njit", "count_zero", "--dtypes", "int32"]
    assert command(cache, "warmup", *words).returncode == 0
    code = """
        import numba
        from nd4numba.kernels.compiler import llvm
        both = numba.njit(lambda x: nd.count_zero(x, 0) + nd.count_zero(x[0]))
        print(both(np.eye(2, dtype="i4")), llvm.compiled)
    """
    assert python(code, NUMBA_CACHE_DIR=cache) == "[2 2] []"


def test_warming_aggregate_compiles_only_its_ops():
    functions, classes = warming._chosen(["aggregate"])
    assert classes == [] and {"nanstd", "argmax", "anynan"} <= set(functions)
    assert not {"cumsum", "cosine_distance", "scalar_eps", "linspace"} & set(functions)


def test_info(cache):
    printed = command(cache, "info").stdout
    assert all(
        word in printed
        for word in ("Numba", "CPU features", "threading layer", "threads", " kernels")
    )


def test_kernels_made_with_the_jit_disabled_are_kept_apart(cache):
    """They have no threads."""
    assert python(USE, NUMBA_CACHE_DIR=cache, NUMBA_DISABLE_JIT=1) == COMPILED
    assert len({path.parent for path in kernels(cache)}) == 2


def test_a_moved_cache_is_used(cache):
    assert python(USE, NUMBA_CACHE_DIR=cache) == FROM_CACHE


DAMAGES = [
    lambda data, other: data[: len(data) // 2],
    lambda data, other: b"",
    lambda data, other: os.urandom(len(data)),
    lambda data, other: data[:900] + bytes(300) + data[1200:],
    lambda data, other: other,
]


def test_damage_heals(cache):
    """One run meets every kind, each in another file."""
    paths = kernels(cache)
    contents = [path.read_bytes() for path in paths]
    assert len(paths) >= len(DAMAGES)
    for index, (path, damage) in enumerate(zip(paths, itertools.cycle(DAMAGES))):
        path.write_bytes(damage(contents[index], contents[index - 1]))
    counted = USE.replace("bool(llvm.compiled)", "len(llvm.compiled)")
    assert python(counted, NUMBA_CACHE_DIR=cache) == f"[1.0, 1.0] {len(paths)}"
    assert python(USE, NUMBA_CACHE_DIR=cache) == FROM_CACHE


@posix
def test_a_read_only_cache_is_used(cache):
    for path in (cache, *cache.rglob("*")):
        path.chmod(0o555)
    # Without its capabilities, root too is bound by permissions.
    code = """
        import ctypes
        ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())
        from nd4numba.kernels.compiler import llvm
        print(nd.var(np.arange(1e6) % 2), bool(llvm.compiled), nd.max([1, 2]))
    """
    before = kernels(cache)
    assert python(code, NUMBA_CACHE_DIR=cache) == "0.25 False 2"
    assert kernels(cache) == before


def test_an_unwritable_cache_fails_only_the_warm_up(tmp_path):
    blocked = tmp_path / "file"
    blocked.touch()
    assert python(USE, NUMBA_CACHE_DIR=blocked / "cache") == COMPILED
    done = command(blocked / "cache", "warmup")
    assert (done.returncode, "cannot store" in done.stderr) == (1, True)


@posix
def test_a_full_disk_leaves_no_broken_file(tmp_path):
    full = "\n    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    # Python would leave its own bytecode files cut short.
    assert python(full + USE, NUMBA_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == COMPILED
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@posix
def test_a_folder_that_anyone_can_write_is_not_trusted(cache):
    kernels(cache)[0].parent.chmod(0o777)
    assert python(USE, NUMBA_CACHE_DIR=cache) == COMPILED


def test_another_version_s_kernels_are_not_run(cache, tmp_path):
    package = shutil.copytree(
        Path(nd4numba.__file__).parent,
        tmp_path / "copy" / "nd4numba",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    assert python(USE, cwd=package.parent, NUMBA_CACHE_DIR=cache) == FROM_CACHE
    source = package / "kernels" / "reductions" / "variance.py"
    source.write_text(source.read_text().replace("m2 / freedom", "3 * m2 / freedom"))
    assert python(USE, cwd=package.parent, NUMBA_CACHE_DIR=cache) == "[3.0, 3.0] True"
    assert python(USE, NUMBA_CACHE_DIR=cache) == FROM_CACHE


def test_several_processes_fill_it_at_once(cache):
    use = """
        from nd4numba.kernels.compiler import llvm
        x = np.ones(10**6, "f4")
        print(nd.ops.ScalarAdd(x, 2).exec()[0], nd.cumprod(x)[-1], llvm.compiled)
    """
    words = [
        [*COMMAND, "warmup", "--quiet", "--dtypes", "f4", "--ops", *order]
        for order in (["ScalarAdd", "cumprod"], ["cumprod", "ScalarAdd"], ["cumprod"])
    ]
    before = kernels(cache)
    running = [subprocess.Popen(line, env=environment(NUMBA_CACHE_DIR=cache)) for line in words]
    assert [process.wait(300) for process in running] == [0] * 3
    assert kernels(cache) != before
    assert python(use, NUMBA_CACHE_DIR=cache) == "3.0 1.0 []"


def test_a_warm_up_killed_half_way(cache):
    before = len(kernels(cache))
    with subprocess.Popen(
        [*COMMAND, "warmup", "--quiet"], env=environment(NUMBA_CACHE_DIR=cache)
    ) as process:
        while len(kernels(cache)) < before + 25:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert python(USE, NUMBA_CACHE_DIR=cache) == FROM_CACHE


def test_pruning_and_clearing_remove_only_our_files(cache):
    root = cache / "nd4numba"
    for number in range(6):
        (root / f"{number:020}").mkdir()
        (root / f"{number:020}" / "old.nd4k").touch()
        os.utime(root / f"{number:020}", (time.time() - number * 1000,) * 2)
    theirs = [cache / "theirs.nbc", root / "notes.txt", root / f"{0:020}" / "notes.txt"]
    for path in theirs:
        path.touch()
    assert command(cache, "warmup", "--ops", "ScalarAdd", "--dtypes", "f8").returncode == 0
    assert sorted(int(path.parent.name) for path in cache.rglob("old.nd4k")) == [0, 1, 2]
    assert command(cache, "cache", "clear").returncode == 0
    assert {path for path in cache.rglob("*") if path.is_file()} == set(theirs)
