"""What depends on order, against slow references: on any layout, with labels, in pieces, on Dask.

Each row of a table is one kernel, so the examples are spent on shapes.
"""

import functools

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from support import reference
from support import series_reference as slow
from support.samples import Sample
from support.stock import assert_close, shapes_and_axes

import nd4numba as nd

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


ORDERED = [
    ("first", "f4", "nan"),
    ("last", "M8[s]", "nan where"),
    ("last", "c8", ""),
    ("longest_run", "?", ""),
    ("count_runs", "f8", "nan"),
    ("count_in_runs", "i2", "where"),
    ("first_run", "?", "where"),
]


def ordered_options(sample, name):
    fill = np.array(7).astype(sample.dtype)[()] if name in ("first", "last") else -7
    lengths = {"min_length": int(sample.rng.choice([1, 2, 5]))}
    return fill, lengths if name in slow.ORDERED[3:] else {}


@pytest.mark.parametrize(("name", "dtype", "gaps"), ORDERED)
@given(drawn=shapes_and_axes())
def test_by_axis_and_by_group(name, dtype, gaps, drawn):
    s = Sample(drawn, dtype, gaps)
    fill, lengths = ordered_options(s, name)
    options = s.options | lengths
    (rows, shape), counts = reference.slices(s.x, s.axes), reference.slices(s.counts, s.axes)[0]

    def expected(row, counts, chosen):
        value = slow.ordered(name, row[chosen], counts[chosen], **lengths)
        if value is None or not len(chosen):
            return fill
        return chosen[value] if name == "first_run" else value

    every = np.arange(rows.shape[1])
    fills = {"fill": fill} if name in ("first", "last", "first_run") else {}
    got = s.run(getattr(nd, name), s.given(), s.axes, **options, **fills)
    wanted = np.reshape([expected(*pair, every) for pair in zip(rows, counts, strict=True)], shape)
    assert_array_equal(np.ma.filled(got, 0), wanted)

    passed, labels = s.labels(s.axes)
    size, label_rows = (
        labels.max() + 2,
        reference.slices(np.broadcast_to(labels, s.shape), s.axes)[0],
    )
    got = s.run(nd.group_reduce, s.given(), passed, name, s.axes, size=size, fill=fill, **options)
    wanted = [
        [expected(row, count, np.flatnonzero(label == group)) for group in range(size)]
        for row, count, label in zip(rows, counts, label_rows, strict=True)
    ]
    assert_array_equal(
        np.ma.filled(got, 0), np.moveaxis(np.reshape(wanted, (*shape, size)), -1, s.axis)
    )


def of_elements(name, x, counts, lengths):
    """Any op's result for some elements, or None. An index counts among them."""
    if name in slow.ORDERED:
        return slow.ordered(name, x, counts, **lengths)
    if not counts.any():
        return None
    if name == "median":
        return np.median(reference.wide(x[counts]))
    return reference.reduce(name, [x], (0,), counts)[()]


def check_each_element(s, name, got, labels, reverse, reach, least, fill, lengths):
    x, counts, wanted = s.x.ravel(), s.counts.ravel(), np.full(s.x.size, fill, object)
    for places, indices in slow.series(s.shape, (s.axis,), labels, reverse):
        for number, place in enumerate(places):
            span = slice(max(0, number - reach[0]), number + 1 + reach[1])
            value = of_elements(name, x[places[span]], counts[places[span]], lengths)
            if value is not None and counts[places[span]].sum() >= least:
                is_index = "arg" in name or name == "first_run"
                wanted[place] = indices[span][int(value)] if is_index else value
    if got.dtype.kind == "f":
        assert_close(got, wanted.astype(np.longdouble).reshape(s.shape), 8, scale=30)
    else:
        assert_array_equal(got, np.array(wanted.tolist()).astype(got.dtype).reshape(s.shape))


EACH_ELEMENT = [
    ("sum", "i4", ""),
    ("mean", "f4", "nan mask"),
    ("std", "f8", "nan"),
    ("argmax", "f8", "nan"),
    ("median", "f8", "nan"),
    ("last", "f4", "nan"),
    ("first_run", "?", "where"),
]


@pytest.mark.parametrize(("name", "dtype", "gaps"), EACH_ELEMENT)
@given(drawn=shapes_and_axes(most=1200))
def test_running(name, dtype, gaps, drawn):
    s = Sample(drawn, dtype, gaps)
    (passed, labels), (fill, lengths) = s.maybe_labels(), ordered_options(s, name)
    reverse, least = bool(s.rng.integers(2)), int(s.rng.choice([1, 3])) if gaps else 1
    keywords = {"labels": passed, "reverse": reverse, "min_count": least, "fill": fill}
    got = s.run(nd.running, s.given(), name, s.axis, **keywords, **s.options, **lengths)
    check_each_element(s, name, got, labels, reverse, (s.x.size, 0), least, fill, lengths)


@pytest.mark.parametrize(("name", "dtype", "gaps"), EACH_ELEMENT[3:])
@given(drawn=shapes_and_axes(most=1200))
def test_rolling(name, dtype, gaps, drawn):
    s = Sample(drawn, dtype, gaps)
    (passed, labels), (fill, lengths) = s.maybe_labels(), ordered_options(s, name)
    window, center = int(s.rng.choice([1, 2, 5, 40])), bool(s.rng.integers(2))
    least, after = int(s.rng.integers(1, min(window, 3) + 1)), (window - 1) // 2 * center
    keywords = {"labels": passed, "center": center, "min_count": least, "fill": fill}
    got = s.run(nd.rolling, s.given(), window, name, s.axis, **keywords, **s.options, **lengths)
    check_each_element(
        s, name, got, labels, False, (window - 1 - after, after), least, fill, lengths
    )


@pytest.mark.parametrize(("name", "dtype"), [("cumsum", "f8"), ("cummax", "f4")])
@given(drawn=shapes_and_axes())
def test_numpy_s_scans_with_labels(name, dtype, drawn):
    s = Sample(drawn, dtype, "")
    (passed, labels), reverse = s.labels(s.axes), bool(s.rng.integers(2))
    got = s.run(getattr(nd, name), s.given(), s.axes, labels=passed, reverse=reverse)
    wanted, ufunc = (
        np.full(s.x.size, np.nan, np.longdouble),
        np.add if name == "cumsum" else np.maximum,
    )
    for places, _ in slow.series(s.shape, s.axes, labels, reverse):
        wanted[places] = ufunc.accumulate(reference.wide(s.x.ravel()[places]))
    assert_close(got, wanted.reshape(s.shape), scale=1)


def assert_left_as_it_was(s, got, left):
    assert isinstance(got, np.ma.MaskedArray) == (s.mask is not None)
    if s.mask is not None:
        assert_array_equal(np.ma.getmaskarray(got).ravel(), left & s.mask.ravel())


@pytest.mark.parametrize(
    ("dtype", "gaps", "has_limit"),
    [("f8", "nan", False), ("f4", "nan mask", True), ("i1", "mask", False)],
)
@given(drawn=shapes_and_axes())
def test_fills(dtype, gaps, has_limit, drawn):
    s = Sample(drawn, dtype, gaps)
    (passed, labels), reverse = s.maybe_labels(), bool(s.rng.integers(2))
    limit = int(s.rng.choice([0, 1, 4])) if has_limit else None
    got = s.run(nd.bfill if reverse else nd.ffill, s.given(), s.axis, limit=limit, labels=passed)
    wanted, left = s.x.flatten(), ~s.counts.flatten()
    for places, _ in slow.series(s.shape, (s.axis,), labels, reverse):
        wanted[places], left[places] = slow.filled(wanted[places], left[places], limit)
    assert got.dtype == s.dtype
    assert_left_as_it_was(s, got, left)
    shown = ~np.ma.getmaskarray(got).ravel()
    assert_array_equal(np.asarray(got).ravel()[shown], wanted[shown])


@pytest.mark.parametrize(
    ("dtype", "gaps", "clock"),
    [("f8", "nan", None), ("f4", "nan mask", "f8"), ("M8[s]", "nan", "i8")],
)
@given(drawn=shapes_and_axes(most=2000))
def test_interpolation(dtype, gaps, clock, drawn):
    s = Sample(drawn, dtype, gaps)
    (passed, labels), max_gap = s.maybe_labels(), s.rng.choice([None, 2, 7])
    times = clock and s.rng.integers(1, 4, s.shape[s.axis]).cumsum().astype(clock)
    got = s.run(nd.interpolate_na, s.given(), s.axis, times=times, max_gap=max_gap, labels=passed)
    x, left, flat = s.x.ravel(), ~s.counts.flatten(), np.asarray(got).ravel()
    for places, indices in slow.series(s.shape, (s.axis,), labels):
        own = np.arange(len(places)) if times is None else times[indices]
        for number, exact in slow.interpolated(x[places], left[places], own, max_gap).items():
            value, left[places[number]] = flat[places[number]], False
            if s.dtype.kind in "fV":
                assert_close(value, float(exact), scale=4)
            else:
                assert abs(int(value.astype("i8")) - exact) <= 0.5
    assert got.dtype == s.dtype
    assert_left_as_it_was(s, got, left)
    is_kept = (left | s.counts.ravel()) & ~np.ma.getmaskarray(got).ravel()
    assert_array_equal(flat[is_kept], x[is_kept])


DECAYING = [
    ("mean", "f8", "nan", "adjust"),
    ("mean", "f4", "nan mask", "ignore_na"),
    ("sum", "i4", "where", "adjust times"),
    ("std", "f8", "nan", "adjust"),
    ("var", "f4", "nan", ""),
    ("covariance", "f4", "nan", "adjust ignore_na times"),
    ("correlation", "f8", "", ""),
]


@pytest.mark.parametrize(("name", "dtype", "gaps", "ways"), DECAYING)
@given(drawn=shapes_and_axes(most=1500))
def test_ewm(name, dtype, gaps, ways, drawn):
    s = Sample(drawn, dtype, gaps)
    (passed, labels), rng = s.maybe_labels(), s.rng
    inputs = [s.x, rng.normal(size=s.shape).astype(dtype)][: 1 + name.startswith("co")]
    alpha, times = float(rng.choice([0.02, 0.3, 0.5])), None
    options = {key: key in ways for key in ("adjust", "ignore_na")}
    options |= {
        "bias": bool(rng.integers(2)),
        "min_count": int(rng.choice([2, 4])) if "mask" in gaps else 1,
    }
    decay = {"alpha": alpha}
    if "times" in ways:
        times = rng.integers(0, 3, s.shape[s.axis]).cumsum()
        decay = {"halflife": -1 / np.log2(1 - alpha), "times": times}
    given = tuple(map(s.given, inputs)) if len(inputs) > 1 else s.given()
    got = s.run(nd.ewm, given, name, s.axis, labels=passed, **decay, **options, **s.options)
    wanted = np.full(s.x.size, np.nan, np.longdouble)
    formula = functools.partial(slow.decaying, name, alpha=alpha, **options)
    for places, indices in slow.series(s.shape, (s.axis,), labels):
        own = [one.ravel()[places] for one in inputs]
        wanted[places] = formula(
            own, s.counts.ravel()[places], times=times if times is None else times[indices]
        )
    assert_close(got, wanted.reshape(s.shape), 64, scale=4)
