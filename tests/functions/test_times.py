"""Dates and durations against Python's integers, over layouts and options."""

import datetime
import inspect

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from support import reference
from support.checks import narrowed
from support.stock import relaid, shapes_and_axes, values
from support.variants import pick

import nd4numba as nd

NAT = np.iinfo("i8").min
NAMES = "max nanmin argmax nanargmin ptp mean nanmean sum count anynan allnan allfinite"


def times(rng, shape, dtype, most):
    ticks = np.asarray(rng.integers(-most, most, shape) + rng.integers(-most, most))
    ticks[rng.random(shape) < pick(rng, [0, 0.02, 0.5])] = NAT
    return ticks.view(dtype)


@pytest.mark.parametrize("name", NAMES.split())
@settings(max_examples=settings().max_examples * 2 // 3)
@given(case=shapes_and_axes(most=2000))
def test_reduction(name, case):
    rng, shape, axes = case
    base, function = name.removeprefix("nan"), getattr(nd, name)
    taken = inspect.signature(function).parameters
    dtype = np.dtype(f"{pick(rng, 'm' if base == 'sum' else 'mM')}8[{pick(rng, ['ns', 'D'])}]")
    x = times(rng, shape, dtype, pick(rng, [5, 2**50 if base == "sum" else 2**62]))
    options, counted, weights = {}, np.ones(shape, bool), None
    if rng.random() < 0.3:
        options["where"] = values(rng, narrowed(rng, shape), bool)
        counted &= options["where"]
    if base != name or ("skipna" in taken and rng.random() < 0.3):
        options["skipna"] = True
        counted &= ~np.isnat(x)
    if "weights" in taken and rng.random() < 0.4:
        options["weights"] = weights = values(rng, shape, "u1")
    if "initial" in taken and ("where" in options or rng.random() < 0.3):
        options["initial"] = np.array(3).astype(dtype)[()]
    if "fill" in taken:
        options["fill"] = -7
    given_x, mask = relaid(rng, x), np.zeros(shape, bool)
    if rng.random() < 0.2:
        mask = ~values(rng, shape, bool)
        given_x = np.ma.MaskedArray(given_x, mask)
    if shape and rng.random() < 0.3:
        given_x = da.from_array(given_x, [-(-n // 2) for n in shape], asarray=False)

    (got,) = da.compute(function(given_x, axes, **options))

    rows, keep, hidden = (reference.slices(a, axes)[0] for a in (x, counted & ~mask, mask))
    spread = [None] * len(rows) if weights is None else reference.slices(weights, axes)[0]
    for one, row, kept, w, gone in zip(np.ravel(got), rows, keep, spread, hidden, strict=True):
        if gone.all() and base != "count" and "fill" not in options:
            assert one is np.ma.masked
        elif "arg" in base:
            places = np.flatnonzero(kept)
            assert one == (places[reference.on_times(base, row[kept])] if kept.any() else -7)
        else:
            w = None if w is None else w[kept]
            expected = reference.on_times(base, row[kept], w, options.get("initial"))
            assert one.astype("i8") == (NAT if expected is None else expected)
            if one.dtype.kind in "mM":
                assert one.dtype == ((row[0] - row[0]).dtype if base == "ptp" else dtype)


def test_a_running_sum_of_durations():
    x = np.array([[1, 2], [NAT, 3], [4, 5]]).view("m8[s]")
    for given_x in (x, da.from_array(x, 1)):
        np.testing.assert_array_equal(nd.cumsum(given_x, 0), np.cumsum(x, 0), strict=True)
        assert np.asarray(nd.nancumsum(given_x, 0)).view("i8").tolist() == [[1, 2], [1, 5], [5, 10]]


def test_a_mean_is_exact_to_the_unit():
    x = np.datetime64("2262-01-01", "ns") + np.arange(3_000_001)
    assert nd.mean(x) == x[1_500_000]
    assert nd.mean(np.array([-1, -2], "m8[s]")) == np.mean(np.array([-1, -2], "m8[s]"))


def test_initial_is_converted_only_if_it_fits():
    days = np.array(["2020-01-01"], "M8[D]")
    assert nd.max(days, initial=datetime.date(2021, 2, 3)) == np.datetime64("2021-02-03")
    with pytest.raises(ValueError, match="does not fit"):
        nd.max(days, initial=np.datetime64("2021-02-03T12"))
    with pytest.raises(TypeError, match="initial must be a datetime64"):
        nd.max(days, initial=5)


@pytest.mark.parametrize(
    "call",
    [
        nd.sum,
        nd.var,
        nd.prod,
        nd.entropy,
        nd.scalar_eps,
        lambda x: nd.sum_product(x, x),
        lambda x: nd.max(x, dtype="M8[s]"),
        lambda x: nd.max(x, out=np.empty((), "M8[s]")),
        lambda x: nd.mean([1.0], weights=x),
    ],
)
def test_what_has_no_meaning_is_refused(call):
    with pytest.raises(TypeError, match="datetime64"):
        call(np.array(["2020-01-01"], "M8[D]"))


@pytest.mark.parametrize("length", [4, 400, 100_000])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_total_that_does_not_fit_is_nat(length, sign):
    long, x = np.timedelta64(sign * 200 * 365, "D").astype("m8[ns]"), np.zeros(length, "m8[ns]")
    x[:3], x[-1] = [long, long, -long], long
    assert np.isnat(nd.sum(x)) and np.isnat(nd.sum(x[:1], initial=long))
    assert nd.sum(x[:-1]) == long  # it fits, whatever came on the way
    assert np.isnat(nd.cumsum(x)).tolist() == [False, True, *[False] * (length - 3), True]
    assert np.isnat(nd.rolling(x, 2, "sum")[1:3]).tolist() == [True, False]
    assert np.isnat(nd.group_reduce(x, np.arange(length) // 2, "sum")[0])
    assert np.isnat(nd.sum(np.full(length, long)))
    stream = nd.Accumulator("sum").update(x[:2])
    assert np.isnat(stream.result()) and stream.update(x[2:3]).result() == long


def test_a_range_or_a_stream_that_does_not_fit_is_nat():
    assert np.isnat(nd.ptp(np.array(["1700", "2200"], "M8[ns]")))
    stream = nd.Accumulator("sum").update(np.array([73_000] * 2, "m8[D]"))
    assert np.isnat(stream.update(np.zeros(1, "m8[ns]")).result())
    assert stream.update(np.array([-73_000], "m8[D]")).result() == np.timedelta64(73_000, "D")


def test_a_sum_of_durations_that_was_saved_in_format_1():
    state = nd.Accumulator("sum").update(np.array([3, 4], "m8[s]")).__getstate__()
    del state["partials"][0]["wraps"]
    stream = nd.Accumulator.__new__(nd.Accumulator)
    stream.__setstate__(state | {"format": 1})
    assert stream.update(np.array([5], "m8[s]")).result() == np.timedelta64(12, "s")
