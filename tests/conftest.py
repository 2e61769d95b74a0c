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

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("ND4NUMBA_EXAMPLES", "15")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Compiling is most of a run. The warm-up's test goes first, and hands on its kernels."""
    items.sort(key=lambda item: item.name != "test_after_the_warm_up_nothing_compiles")


@pytest.fixture(params=["cached", "large"])
def any_size(request):
    """Plans for arrays beyond the cache, tried on small ones too."""
    from nd4numba.kernels.plans import work
    from nd4numba.kernels.runtime import memo

    with pytest.MonkeyPatch.context() as patch:
        if request.param == "large":
            patch.setattr(work, "BEYOND_CACHE", 0)
            patch.setattr("nd4numba.dispatch._LARGEST_ELASTIC", 0)
            memo.entries.clear()
        yield
    memo.entries.clear()
