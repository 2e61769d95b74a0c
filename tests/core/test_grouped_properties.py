"""A group, a window and a stream equal the plain reduction of the same elements."""

import contextlib
import functools
import math
import pickle

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stock import assert_close, is_float, relaid, values
from support.variants import table, variant
from support.ways import dirty_space

import nd4numba as nd
from nd4numba.functions.named import is_reduction
from nd4numba.functions.registry import FUNCTIONS
from nd4numba.kernels.plans import grouping, groups, job, order_windows, ordering, schedule, windows
from nd4numba.kernels.runtime import launch, memo
from nd4numba.spec import Empty

EVERY = sorted(set(filter(is_reduction, FUNCTIONS)) - {"average"})
ORDER = [name for name in EVERY if FUNCTIONS[name].is_order_statistic]
VARIED = ["sum", "nanmean", "var", "nanmax", "argmin", "nanmedian", "quantile", "correlation"]
seeds = st.integers(0, 2**32)


@contextlib.contextmanager
def shaken(rng):
    """Small arrays by the ways of large ones: in parts, on threads, gathered or scattered."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "new_space", dirty_space)
        patch.setattr(launch, "spare", [])
        if rng.random() < 0.5:
            patch.setattr(schedule, "_TASK_BYTES", 256)
            patch.setattr(job, "THREAD_BYTES", 0)
            patch.setattr(order_windows, "_FEW_ELEMENTS", 0)
            patch.setattr(grouping, "_ONE_BY_ONE", 8)
            patch.setattr(groups, "_SCATTERED_ROWS", 80)
            patch.setattr(ordering, "longest_group", lambda _: 100)
        if rng.random() < 0.2:
            patch.setattr(windows, "_MOST_BYTES", 0)
        if (way := rng.integers(3)) < 2:
            patch.setattr(groups, "_is_scattered", lambda *_: bool(way))
        memo.entries.clear()
        yield
    memo.entries.clear()


class Case:
    """Arrays and options for one reduction. With ``is_varied``, any dtype, masks and weights."""

    def __init__(self, name, seed, is_varied, most=4000, rank=None):
        self.name, self.rng = name, np.random.default_rng(seed)
        rng, taken, shape = self.rng, FUNCTIONS[name].parameters, []
        for _ in range(rank or rng.integers(1, 4)):
            room = most // math.prod(shape)
            shape.append(
                int(rng.choice([n for n in (1, 2, 5, 17, 40, 130, 700, 3000) if n <= room]))
            )
        self.shape = shape = tuple(map(int, rng.permutation(shape)))
        dtype, has_gaps, is_weighted, _ = variant(rng, name) if is_varied else table(name)[0]
        positive, specials = "entropy" in name or "jaccard" in name, rng.random() < 0.3
        count = 1 + ("y" in taken)
        self.data = [
            values(rng, shape, dtype, specials and is_float(dtype), positive) for _ in range(count)
        ]
        self.options, self.arrays = {}, {}
        if "q" in taken:
            self.options = {"q": 0.3, "method": rng.choice(["linear", "higher"]).item()}
        if is_weighted and "weights" in taken:
            self.arrays["weights"] = rng.integers(1, 4, shape).astype("u1")
            self.options |= {"method": "inverted_cdf"} if "q" in taken else {}
        if has_gaps and rng.random() < 0.5 and is_float(dtype):
            self.arrays["where"] = rng.random(shape) < 0.8
            self.options |= (
                {"initial": -5} if FUNCTIONS[name].source.empty is Empty.NEEDS_INITIAL else {}
            )
        if has_gaps and ("where" not in self.arrays or rng.random() < 0.3):
            self.data[0] = np.ma.MaskedArray(self.data[0], rng.random(shape) < 0.2)
        self.is_index = FUNCTIONS[name].source.reducer.indexed

    def laid_out(self, array):
        if np.ma.isMaskedArray(array):
            return np.ma.MaskedArray(relaid(self.rng, array.data), relaid(self.rng, array.mask))
        return relaid(self.rng, array)

    def given(self, view=None):
        view = view or self.laid_out
        data = [view(array) for array in self.data]
        arrays = {key: view(array) for key, array in self.arrays.items()}
        return tuple(data) if len(data) > 1 else data[0], arrays

    def plain(self, view, axis):
        """As a list of results."""
        x, arrays = self.given(view)
        options = {**self.options, **arrays, **({"fill": -1} if self.is_index else {})}
        found = getattr(nd, self.name)(*(x if isinstance(x, tuple) else [x]), axis=axis, **options)
        return list(found) if isinstance(found, tuple) else [found]

    def compare(self, got, expected):
        hidden = np.ma.getmaskarray(expected)
        got, expected = (
            np.ma.getdata(a)[~hidden] for a in (np.asanyarray(got), np.asanyarray(expected))
        )
        ulps = 2 if expected.dtype.itemsize < 8 else 5000 if self.is_touchy else 30
        scale = 1 + 30 * (self.name.removeprefix("nan") in ("sum", "sum_product", "entropy"))
        assert_close(got.astype(expected.dtype), expected, ulps, scale)

    @property
    def is_touchy(self):
        return any(w in self.name for w in ("prod", "log_", "skew", "kurt", "fit", "corr", "cos"))


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def some_labels(rng, shape, size):
    count, kind = math.prod(shape), rng.integers(4)
    labels = [
        rng.integers(-1, size, count),
        np.arange(count) % size,
        np.sort(rng.integers(0, size, count)),
        np.repeat(rng.integers(-1, size, count), 7)[:count],
    ][kind]
    dtype = rng.choice(["i8", "i4", "i2"] + ["u1", "u8"] * bool(labels.min() >= 0 and size < 256))
    return relaid(rng, labels.reshape(shape).astype(dtype))


def check_groups(name, seed, is_varied, lazy=False):
    case = Case(name, seed, is_varied, 300 if lazy else 4000)
    rng, rank = case.rng, len(case.shape)
    axes = tuple(sorted(map(int, rng.permutation(rank)[: rng.integers(1, rank + 1)])))
    size = int(rng.choice([1, 3, 20, 300]))
    labels = some_labels(rng, [case.shape[axis] for axis in axes], size)
    x, arrays = case.given(functools.partial(in_chunks, rng) if lazy else None)
    fill = -1 if case.is_index else 1
    with shaken(rng):
        got = nd.group_reduce(x, labels, name, axes, size=size, fill=fill, **arrays, **case.options)
        got = [result.compute(scheduler="sync") if lazy else result for result in as_list(got)]
    for group in rng.permutation(size)[:6]:
        members = np.flatnonzero(labels == group)
        own = [np.take(result, group, axes[0]) for result in got]
        if not len(members):
            assert all(np.all(result == fill) for result in own)
            continue

        def view(array, members=members):
            moved = np.moveaxis(array, axes, range(-len(axes), 0))
            return moved.reshape(*moved.shape[: rank - len(axes)], -1)[..., members]

        for result, expected in zip(own, case.plain(view, -1), strict=True):
            if case.is_index:
                expected = np.where(expected < 0, -1, members[expected])
            elif expected is not np.ma.masked:
                assert got[0].dtype == expected.dtype
                np.testing.assert_array_equal(
                    np.ma.getmaskarray(result), np.ma.getmaskarray(expected)
                )
            case.compare(result, expected)


def in_chunks(rng, array):
    cuts = [np.diff([0, *sorted(rng.integers(0, n + 1, rng.integers(3))), n]) for n in array.shape]
    return da.from_array(array, tuple(tuple(map(int, cut)) for cut in cuts), asarray=False)


def check_windows(name, seed, is_varied, lazy=False):
    case = Case(name, seed, is_varied, 300 if lazy else 4000)
    rng, axis = case.rng, int(np.argmax(case.shape)) if seed % 3 else 0
    length, center = case.shape[axis], bool(rng.integers(2))
    window = int(rng.choice([1, 2, 3, 6, 25, 60, 200, length + 3]))
    least = int(rng.choice([window, 1, (window + 1) // 2]))
    x, arrays = case.given(functools.partial(in_chunks, rng) if lazy else None)
    options = {"min_count": least, "center": center, "fill": 1, **arrays, **case.options}
    with shaken(rng):
        got = nd.rolling(x, window, name, axis, **options)
        got = [result.compute(scheduler="sync") if lazy else result for result in as_list(got)]
    counts = ~np.ma.getmaskarray(case.data[0]) & case.arrays.get("where", True)
    for data in case.data if name.startswith("nan") else ():
        counts = counts & np.ma.getdata(data == data)
    if "clipped" in name:
        counts = counts & np.isfinite(np.ma.getdata(case.data[0]))
    for place in {0, length - 1, min(window, length - 1), *rng.integers(0, length, 5).tolist()}:
        end = place + 1 + center * ((window - 1) // 2)
        first = max(0, end - window)
        index = (*[slice(None)] * axis, slice(first, end))
        is_enough = counts[index].sum(axis) >= least
        for result, expected in zip(got, case.plain(lambda a, i=index: a[i], axis), strict=True):
            assert result.shape == case.shape
            own = np.take(result, place, axis)
            assert np.all(own[~is_enough] == 1)
            if case.is_index:
                expected = expected + np.where(expected < 0, 2, first)  # the fills are -1 and 1
            case.compare(
                own, np.ma.MaskedArray(expected, ~is_enough | np.ma.getmaskarray(expected))
            )


def check_streams(name, seed, is_varied):
    case = Case(name, seed, is_varied)
    rng, rank = case.rng, len(case.shape)
    axes = tuple(sorted(map(int, rng.permutation(rank)[: rng.integers(1, rank + 1)])))
    cuts = [0, *sorted(rng.integers(0, case.shape[axes[0]] + 1, 3)), case.shape[axes[0]]]
    options = {**case.options, **({"fill": -1} if case.is_index else {})}
    first, second = (nd.Accumulator(name, axes, **options) for _ in range(2))
    for accumulator, start, end in zip(
        [first, first, second, second], cuts, cuts[1:], strict=False
    ):
        index = (*[slice(None)] * axes[0], slice(start, end))
        batch, arrays = case.given(lambda array, index=index: case.laid_out(array[index]))
        accumulator.update(batch, **arrays)
    got = first.merge(pickle.loads(pickle.dumps(second))).result()
    for result, expected in zip(as_list(got), case.plain(np.asanyarray, axes), strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        np.testing.assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
        case.compare(result, expected)


CHECKS = {"groups": check_groups, "windows": check_windows, "streams": check_streams}


def pairs(names):
    return [
        (way, name) for name in names for way in CHECKS if way != "streams" or name not in ORDER
    ]


@pytest.mark.parametrize(("way", "name"), pairs(EVERY))
@settings(max_examples=settings().max_examples // 4)
@given(seed=seeds)
def test_every_reduction(way, name, seed):
    CHECKS[way](name, seed, False)


@pytest.mark.parametrize(("way", "name"), pairs(VARIED))
@given(seed=seeds)
def test_any_dtype_layout_and_gaps(way, name, seed):
    CHECKS[way](name, seed, True)


@pytest.mark.parametrize("way", ["groups", "windows"])
@pytest.mark.parametrize("name", ["nanmean", "max", "argmin", "nanmedian", "linear_fit"])
@settings(max_examples=settings().max_examples // 2)
@given(seed=seeds)
def test_under_dask(way, name, seed):
    CHECKS[way](name, seed, name == "nanmean", lazy=True)
