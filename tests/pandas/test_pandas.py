"""``.nd`` against pandas' own results: values, index, columns and dtypes."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest

import nd4numba.pandas  # noqa: F401
from nd4numba.pandas import blocks, keys

NUMBERS = ["price", "light", "size", "Size", "Price"]
REDUCTIONS = ["sum()", "mean()", "std()", "var(ddof=2)", "sem()", "min()", "max()", "median()"]
REDUCTIONS += ["count()", "nunique()", "quantile(0.3)", "skew()", "kurt()"]
IN_ORDER = ["cumsum()", "cummax()", "ffill()", "bfill(limit=1)", "rank()"]
IN_ORDER += ["rank(method='dense', ascending=False, pct=True)"]


def trades(seed=0, rows=90):
    rng = np.random.default_rng(seed)

    def gappy(values, dtype):
        return pd.Series(values, dtype=dtype).mask(rng.random(rows) < 0.2).array

    stamps = pd.Timestamp("2024-03-30", tz="Europe/Paris").as_unit("s")
    stamps += pd.to_timedelta(np.cumsum(rng.choice([0, 1, 1, 2, 9], rows)), "h")
    columns = {
        "price": gappy(rng.normal(100, 5, rows), "f8"),
        "light": gappy(rng.normal(0, 1, rows), "f4"),
        "size": rng.permutation(rows).astype("i4"),
        "Size": gappy(rng.permutation(rows), "Int64"),
        "Price": gappy(rng.normal(0, 1, rows), "Float64"),
        "when": gappy(stamps[rng.permutation(rows)], stamps.dtype),
        "symbol": gappy(rng.choice(list("ABC"), rows), "str"),
        "side": rng.integers(0, 2, rows),
        "venue": pd.Categorical(rng.choice(["x", "z"], rows), ["z", "y", "x"]),
    }
    return pd.DataFrame(columns, pd.Index(stamps, name="time"))


@pytest.fixture
def worked(monkeypatch):
    """The blocks that were ours."""
    seen, held = [], blocks._held
    monkeypatch.setattr(blocks, "_held", lambda *given: seen.append(1) or held(*given))
    return seen


def check(data, call):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = eval(f"data.{call}")
    got, close = eval(f"data.nd.{call}"), {"rtol": 1e-4, "atol": 1e-5}
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(got, expected, **close)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(got, expected, **close)
    else:
        assert got == (
            expected if isinstance(expected, pd.Timestamp) else pytest.approx(expected, 1e-5)
        )


@pytest.mark.parametrize(
    "call",
    [
        *REDUCTIONS,
        *IN_ORDER,
        "sum(min_count=80)",
        "mean(skipna=False)",
        "quantile([0.1, 0.9], interpolation='lower')",
        "any()",
        "interpolate()",
    ],
)
def test_down_the_rows(call, worked):
    check(trades()[NUMBERS], call)
    for name in ("price", "Size"):
        if "skipna" not in call and "min_count" not in call:
            check(trades()[name], call)
    assert worked


@pytest.mark.parametrize(
    "call",
    [
        "sum(axis=1)",
        "quantile(0.2, 1)",
        "rank(axis=1, pct=True)",
        "ffill(axis=1)",
        "agg(['min', 'std'])",
        "transform('cumsum')",
        "corr()",
        "cov(min_periods=55)",
    ],
)
def test_a_panel(call):
    check(
        pd.concat(
            [trades(seed).price.reset_index(drop=True) for seed in range(4)],
            axis=1,
            keys=list("abcd"),
        ),
        call,
    )
    check(trades()[["price", "side"]], call)


@pytest.mark.parametrize(
    "call",
    [
        *REDUCTIONS,
        *IN_ORDER,
        "first()",
        "last()",
        "quantile([0.2, 0.5])",
        "sum(min_count=20)",
        "transform('mean')",
        "agg(['min', 'mean'])",
    ],
)
@pytest.mark.parametrize(
    "keys", ["'symbol'", "['venue', 'side'], observed=False", "'symbol', dropna=False, sort=False"]
)
def test_groups(keys, call, worked):
    check(trades(len(call)), f"groupby({keys})[NUMBERS].{call}")
    assert worked or "transform" in call


@pytest.mark.parametrize(
    "call", [*REDUCTIONS[:11], "first()", "last()", "agg({'price': 'max', 'size': ['sum']})"]
)
def test_periods(call, worked):
    check(trades(len(call))[NUMBERS], f"resample('5h').{call}")
    assert worked


@pytest.mark.parametrize("call", [*REDUCTIONS, "rank(pct=True)", "first()", "agg(['sum', 'max'])"])
@pytest.mark.parametrize("window", ["rolling(6, min_periods=2)", "rolling('20h')", "expanding(3)"])
def test_windows(window, call, worked):
    check(trades(len(call))[["price", "size", "Price"]], f"{window}.{call}")
    assert worked


@pytest.mark.parametrize(
    "call",
    [
        "max()",
        "count()",
        "ffill()",
        "mean(numeric_only=True)",
        "when.nd.median()",
        "corr(numeric_only=True)",
        "groupby('symbol').last()",
        "groupby('symbol').count()",
        "groupby(['symbol', 'side'], as_index=False).sum(numeric_only=True)",
        "groupby('side')['when'].max()",
        "groupby('side').price.quantile(0.9)",
        "groupby('side').agg(top=('price', 'max'), total=('Size', 'sum'))",
        "groupby(pd.Grouper(freq='D')).price.mean()",
        "resample('3h')['when'].min()",
        "rolling(5, center=True).mean(numeric_only=True)",
        "rolling('9h', center=True)['light'].max()",
        "ewm(span=5)[NUMBERS].mean()",
        "ewm(halflife=4, min_periods=3, ignore_na=True).price.std()",
        "ewm(alpha=0.3, adjust=False).price.var(bias=True)",
        "ewm(halflife='5h', times=data.index).price.mean()",
    ],
)
def test_a_frame_of_every_dtype(call, worked):
    check(trades().drop(columns="venue"), call)
    assert worked or "corr" in call


@pytest.mark.parametrize(
    "call",
    [
        "describe()",
        "symbol.str.lower()",
        "rolling(3, closed='left').price.sum()",
        "rolling(3, step=2).price.sum()",
        "groupby('side').price.apply(len)",
        "groupby('side').rolling(3).price.mean()",
        "resample('5h').price.ohlc()",
        "price.corr(data['size'], method='spearman')",
    ],
)
def test_anything_else_is_pandas_own(call, worked):
    check(trades(), call)
    assert not worked


@pytest.mark.parametrize(
    "call",
    [
        "sum()",
        "rank()",
        "cov()",
        "groupby('size').max()",
        "rolling(2).sum()",
        "resample('h').sum()",
    ],
)
def test_empty_frames(call):
    check(trades()[NUMBERS][:0], call)
    check(trades()[["size"]].assign(size=np.nan), call)


def test_times_in_a_column_and_infinities():
    data = trades()[["price"]].reset_index()
    data.loc[5, "price"] = np.inf
    for call in ("rolling('9h', on='time').max()", "resample('D', on='time').min()"):
        check(data, call)
    check(data.price, "ewm(com=2).mean()")


def test_it_is_right_where_pandas_drifts():
    spiked = pd.Series([1e17, 1, 2, 4])
    assert spiked.nd.rolling(2).var().tolist()[2:] == [0.5, 2]


def test_errors_are_pandas_own():
    data = trades()
    with pytest.raises(TypeError, match="mean"):
        data.nd.mean()
    with pytest.raises(ValueError, match=r"between 0 and 1|interval"):
        data.price.nd.quantile(2)
    with pytest.raises(pd.errors.DataError):
        data.nd.rolling(2).sum()


def test_a_result_shares_no_memory_and_a_frame_is_not_copied():
    data = pd.DataFrame({"a": np.ones(10**6), "b": np.ones(10**6, "f4"), "c": 1})
    data.nd.std()
    tracemalloc.start()
    data.nd.std()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21
    filled = data[:9].nd.ffill()
    filled.iloc[0] = 5
    assert (data.iloc[0] == 1).all()


@pytest.mark.parametrize("dtype", ["str", "string"])
@pytest.mark.parametrize(
    "by",
    [
        "'symbol'",
        "'symbol', sort=False, dropna=False",
        "['side', 'symbol'], dropna=False",
        "data.symbol, sort=False",
        "pd.Index(data.symbol)",
    ],
)
def test_strings_that_are_numbered_in_pieces_have_the_groups_of_pandas(dtype, by, monkeypatch):
    pytest.importorskip("pyarrow")
    calls, factorize = [], keys.factorize
    monkeypatch.setattr(keys, "_PIECE", 2)
    monkeypatch.setattr(keys.threads, "count", lambda: 2)
    monkeypatch.setattr(keys, "factorize", lambda *given: calls.append(1) or factorize(*given))
    check(trades().astype({"symbol": dtype}), f"groupby({by})['price'].mean()")
    assert calls
