import gc
import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# One cache for the run and its workers, and never the user's own.
if "NUMBA_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="nd4numba-tests-")
    os.environ["NUMBA_CACHE_DIR"] = _cache.name
# Test workers share the cores, so idle threads should sleep rather than spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("ND4NUMBA_EXAMPLES", "15")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption(
        "--other-width",
        action="store_true",
        help="write kernels as for AVX-512 on a CPU with AVX2, and the reverse",
    )


def pytest_configure(config):
    """LLVM splits or joins the vectors to suit this CPU, so the code runs, with the other CPU's
    order of additions, tiles and register loads. It has no tiny route, which would bypass those."""
    if config.getoption("--other-width"):
        from nd4numba.core import sharing
        from nd4numba.kernels.compiler import cache, llvm

        is_wide, load = llvm.has_mask_registers(), cache.load
        llvm.has_mask_registers, sharing.TINY = lambda: not is_wide, 0
        # The cache's key does not see the change. Numba's own kernels do not depend on it.
        cache.load = lambda name: load(name) if len(name.split()) == 2 and "." in name else None
        cache.save = lambda name, body: ""


def pytest_collection_modifyitems(items):
    """Compiling is most of a run. The warm-up's test goes first, and hands on its kernels. Beside
    it go the tests that could not use them."""

    def turn(item):
        is_first = item.name == "test_after_the_warm_up_nothing_compiles"
        return not is_first, item.path.name not in ("test_cache.py", "test_machine_code.py")

    from support.stock import OBJECTS_PER_COLLECTION

    items.sort(key=turn)
    gc.freeze()  # or each full collection would go through every module and every test
    gc.set_threshold(OBJECTS_PER_COLLECTION)


@pytest.fixture(params=["cached", "large"])
def any_size(request):
    """Plans for arrays beyond the cache, tried on small and tiny ones too."""
    from nd4numba.kernels.plans import work
    from nd4numba.kernels.runtime import memo

    with pytest.MonkeyPatch.context() as patch:
        if request.param == "large":
            patch.setattr(work, "BEYOND_CACHE", 0)
            patch.setattr("nd4numba.core.sharing.LARGEST_STRETCHED", 0)
            memo.entries.clear()
        yield
    memo.entries.clear()
