"""A group, a window and a stream equal the plain reduction of the same elements."""

import functools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from support.cases import EVERY, ORDER, VARIED, Case, as_list, in_chunks, seeds, shaken
from support.stock import relaid

import nd4numba as nd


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
    counts = case.counts()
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
