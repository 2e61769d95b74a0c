"""A chunk of a grouped result reads only the chunks that hold its groups."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest

import nd4numba as nd

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def watched(x, rows):
    """``x`` in chunks, and a list of those that have been read."""
    read = []

    def note(block, block_id=None):
        read.append(block_id[0])
        return block

    return da.from_array(x, (rows, -1)).map_blocks(note, meta=x[:0]), read


def tasks(lazy):
    return len(dask.optimize(lazy)[0].dask)


@pytest.mark.parametrize("op", ["mean", "argmax", "median"])
@pytest.mark.parametrize("rows", [72, 100])
def test_a_day_reads_only_its_own_hours(op, rows):
    x = np.random.default_rng(0).normal(size=(24 * 50, 2))
    lazy, read = watched(x, rows)
    days = nd.group_reduce(lazy, np.arange(len(x)) // 24, op, 0)
    expected = getattr(np, op)(x.reshape(50, 24, 2), 1)
    expected += 24 * np.arange(50)[:, None] * (op == "argmax")
    for day, chunks in (
        (0, [0]),
        (4, [0, 1] if rows == 100 else [1]),
        (49, [lazy.numblocks[0] - 1]),
    ):
        read.clear()
        np.testing.assert_allclose(days[day].compute(), expected[day])
        assert sorted(read) == chunks
    np.testing.assert_allclose(days.compute(), expected)


LABELS = {
    "runs": lambda n: np.arange(n) // 24,
    "periodic": lambda n: np.arange(n) % 365,
    "months": lambda n: np.arange(n) // 30 % 12,
    "dealt out": lambda n: np.arange(n) // 100 + np.arange(n) % 50 * (n // 100),
    "scattered": lambda n: np.random.default_rng(0).integers(-1, n // 3, n),
}


@pytest.mark.parametrize("pattern", LABELS)
def test_the_graph_grows_with_the_data(pattern):
    sizes = []
    for length in (2000, 16_000):
        x, labels = np.arange(length) % 7.0, LABELS[pattern](length)
        lazy = nd.group_reduce(da.from_array(x, 100), labels, "sum")
        sizes.append(tasks(lazy) / (length // 100))
    assert max(sizes) < 10
    np.testing.assert_array_equal(lazy.compute(), np.bincount(labels[labels >= 0], x[labels >= 0]))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_stray_label_costs_only_its_result(is_lazy):
    x, labels = np.arange(10_000.0), np.arange(10_000) % 5
    labels[-1] = 2_000_000
    by = da.from_array(labels, 1000) if is_lazy else labels
    lazy = nd.group_reduce(da.from_array(x, 1000), by, "var", size=2_000_001)
    lazy[:1].compute()
    tracemalloc.start()
    got = lazy.compute()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * got.nbytes
    assert got[0] == pytest.approx(x[::5].var()) and got[-1] == 0 and np.isnan(got[5:-1]).all()


@pytest.mark.parametrize(
    ("op", "options"), [("argmax", {}), ("quantile", {"q": 0, "method": "lower"})]
)
def test_an_empty_group_is_named_by_its_own_number(op, options):
    labels = np.array([0, 0, 1, 1, 2, 2, 4, 4])
    with pytest.raises(ValueError, match="group 3 is empty"):
        nd.group_reduce(da.arange(8, chunks=2), labels, op, **options).compute()


def test_arrays_with_no_elements():
    x = da.ones((8, 40, 17), chunks=(4, 10, 5))[:0]
    assert np.isnan(nd.median(x, (0, 1)).compute()).tolist() == [True] * 17
    assert nd.median(x, 1).compute().shape == nd.cumsum(x, (0, 1))[:, 0].compute().shape == (0, 17)
    assert (
        nd.rolling(x, 3, "mean", 0).compute().shape == nd.rolling(x, 3, "median", 1).compute().shape
    )
    assert nd.sum(x, 0, where=da.ones((40, 17), chunks=7, dtype=bool)).compute().max() == 0
    assert nd.histogram(x, 2, (0, 1), axis=(0, 1))[0].compute().tolist() == [[0, 0]] * 17
    assert nd.topk(x, 2, 1)[0].compute().shape == (0, 2, 17)
    for labels in (da.zeros((8, 40), dtype=int, chunks=(3, 10))[:0], np.zeros((0, 40), int)):
        got = nd.group_reduce(x, labels, ["sum", "median"], (0, 1), size=2)
        assert got["sum"].compute().tolist() == [[0] * 17] * 2
        assert np.isnan(got["median"].compute()).all()
    assert nd.group_reduce(x, np.arange(40) % 3, "median", 1).compute().shape == (0, 3, 17)
