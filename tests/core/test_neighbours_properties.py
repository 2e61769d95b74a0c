"""A window by time or over several axes, a block and a bin equal the plain reduction of the same
elements."""

import functools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from support.cases import EVERY, VARIED, Case, as_list, in_chunks, seeds, shaken
from support.stock import relaid

import nd4numba as nd

PADS = {None: "constant", "reflect": "symmetric", "nearest": "edge", "wrap": "wrap"}


def some_axes(rng, rank):
    return tuple(sorted(map(int, rng.permutation(rank)[: rng.integers(1, rank + 1)])))


def results_of(case, function, lazy):
    """``function`` is given the data, and keywords. Any result that lacks elements is 1."""
    x, arrays = case.given(functools.partial(in_chunks, case.rng) if lazy else None)
    with shaken(case.rng):
        got = function(x, fill=1, **arrays, **case.options)
        return [result.compute(scheduler="sync") if lazy else result for result in as_list(got)]


def check_one(case, own, axes, members, least, is_window=True):
    """``own`` are the results for ``members``, which are flat positions within the axes."""
    kept = len(case.shape) - len(axes)

    def view(array):
        moved = np.moveaxis(array, axes, range(kept, len(case.shape)))
        return moved.reshape(*moved.shape[:kept], -1)[..., members]

    is_enough = view(case.counts()).sum(-1) >= least
    for result, expected in zip(own, case.plain(view, -1), strict=True):
        assert np.all(np.ma.getdata(result)[~is_enough] == 1)
        hidden = ~is_enough | np.ma.getmaskarray(expected)
        if case.is_index:
            expected = np.where(expected < 0, 1, members[expected])
        assert is_window or not np.ma.getmaskarray(result)[~hidden].any()
        case.compare(result, np.ma.MaskedArray(expected, hidden))


def at(results, axes, places):
    return [np.moveaxis(result, axes, range(len(axes)))[(*places, ...)] for result in results]


def flat(case, axes, picks):
    return np.ravel_multi_index(np.ix_(*picks), [case.shape[axis] for axis in axes]).ravel()


def some_places(rng, extents):
    ends = [[0] * len(extents), [extent - 1 for extent in extents]]
    return [*ends, *rng.integers(0, extents, (4, len(extents))).tolist()]


def check_times(case, lazy):
    rng = case.rng
    axis = int(np.argmax(case.shape)) if rng.integers(3) else 0
    extent, center, least = case.shape[axis], bool(rng.integers(2)), int(rng.choice([1, 1, 3]))
    ticks = np.cumsum(rng.choice([0, 1, 2, 3, 50], extent, p=[0.2, 0.4, 0.2, 0.19, 0.01]))
    length = int(rng.choice([1, 2, 7, 30, 200, 10**5]))
    times, window = [
        (ticks, length),
        (ticks / 4, length / 4),
        ((ticks + 10**9).astype("M8[s]"), np.timedelta64(length * 1000, "ms")),
    ][rng.integers(3)]
    labels = rng.integers(0, 3, extent) if not lazy and rng.random() < 0.2 else None
    keywords = {"min_count": least, "center": center, "times": times, "labels": labels}
    got = results_of(
        case, lambda x, **more: nd.rolling(x, window, case.name, axis, **keywords, **more), lazy
    )
    for (place,) in some_places(rng, [extent]):
        ago = ticks[place] - ticks
        is_trailing = (ago < length) & (np.arange(extent) <= place)
        is_in = (-length <= 2 * ago) & (2 * ago < length) if center else is_trailing
        members = np.flatnonzero(is_in if labels is None else is_in & (labels == labels[place]))
        check_one(case, at(got, [axis], [place]), [axis], members, least)


def check_boxes(case, lazy):
    rng = case.rng
    axes, windows = some_axes(rng, len(case.shape)), []
    for _ in axes:
        windows.append(
            int(rng.choice([n for n in (1, 2, 3, 4, 7, 19, 45) if n * math.prod(windows) < 400]))
        )
    modes = [list(PADS)[n] for n in rng.integers(0, 4, len(axes))]
    centers = [bool(flag) for flag in rng.integers(0, 2, len(axes))]
    least = int(rng.choice([1, 1, math.prod(windows), (math.prod(windows) + 1) // 2]))
    keywords = {"min_count": least, "center": centers, "mode": modes}
    got = results_of(
        case, lambda x, **more: nd.rolling(x, windows, case.name, axes, **keywords, **more), lazy
    )
    for places in some_places(rng, [case.shape[axis] for axis in axes]):
        picks = []
        for axis, place, window, mode, center in zip(axes, places, windows, modes, centers):  # noqa: B905
            after = center * ((window - 1) // 2)
            padded = np.pad(
                1 + np.arange(case.shape[axis]), (window - 1 - after, after), PADS[mode]
            )
            picks.append([n - 1 for n in padded[place : place + window] if n])
        if "arg" in case.name and not lazy:  # a tie goes to the first in the array, not the window
            picks = list(map(sorted, picks))
        check_one(case, at(got, axes, places), axes, flat(case, axes, picks), least)


def check_blocks(case, lazy):
    rng = case.rng
    axes = some_axes(rng, len(case.shape))
    sizes = [int(rng.choice([1, 2, 3, 8, 20, 150])) for _ in axes]
    boundary, least = rng.choice(["partial", "trim"]).item(), int(rng.choice([1, 1, 4]))
    keywords = {"boundary": boundary, "min_count": least}
    got = results_of(
        case, lambda x, **more: nd.block_reduce(x, sizes, case.name, axes, **keywords, **more), lazy
    )
    rounded = math.floor if boundary == "trim" else math.ceil
    counts = [rounded(case.shape[axis] / size) for axis, size in zip(axes, sizes, strict=True)]
    assert [got[0].shape[axis] for axis in axes] == counts
    for places in some_places(rng, counts) if all(counts) else ():
        picks = [
            np.arange(case.shape[axis])[place * size :][:size]
            for axis, place, size in zip(axes, places, sizes, strict=True)
        ]
        check_one(case, at(got, axes, places), axes, flat(case, axes, picks), least, False)


def check_bins(case, lazy):
    rng = case.rng
    axes = some_axes(rng, len(case.shape))
    shape, dimensions = [case.shape[axis] for axis in axes], int(rng.integers(1, 3))
    by = [rng.integers(-2, 12, shape).astype(rng.choice(["f8", "f4", "i2"])) for _ in range(2)]
    edges = [[np.linspace(0, 9, 4), np.array([0, 0.5, 1, 7, 10])][n] for n in rng.integers(0, 2, 2)]
    by, edges = tuple(relaid(rng, one) for one in by[:dimensions]), edges[:dimensions]
    least = int(rng.choice([0, 2]))

    def binned(x, **more):
        return nd.bin_reduce(x, by, case.name, edges, axis=axes, min_count=least, **more)[0]

    got = results_of(case, binned, lazy)
    for places in some_places(rng, [len(one) - 1 for one in edges]):
        is_in = True
        for place, one, own in zip(places, by, edges, strict=True):
            is_under = one <= own[-1] if place == len(own) - 2 else one < own[place + 1]
            is_in = is_in & (one >= own[place]) & is_under
        results = at(got, range(axes[0], axes[0] + dimensions), places)
        if is_in.any():
            check_one(case, results, axes, np.flatnonzero(is_in), least, False)
        else:
            assert all(np.all(result == 1) for result in results)


CHECKS = {"times": check_times, "boxes": check_boxes, "blocks": check_blocks, "bins": check_bins}


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("way", CHECKS)
@settings(max_examples=settings().max_examples // 8)
@given(seed=seeds)
def test_every_reduction(way, name, seed):
    CHECKS[way](Case(name, (seed, EVERY.index(name)), False), False)


@pytest.mark.parametrize("name", VARIED)
@pytest.mark.parametrize("way", CHECKS)
@settings(max_examples=settings().max_examples // 4)
@given(seed=seeds)
def test_any_dtype_layout_and_gaps(way, name, seed):
    CHECKS[way](Case(name, (seed, VARIED.index(name)), True), False)


@pytest.mark.parametrize("name", ["nanmean", "argmin", "nanmedian", "linear_fit"])
@pytest.mark.parametrize("way", CHECKS)
@settings(max_examples=settings().max_examples // 4)
@given(seed=seeds)
def test_under_dask(way, name, seed):
    CHECKS[way](Case(name, seed, name == "nanmean", 300), True)
