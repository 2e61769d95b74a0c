"""Momentum on a panel of prices, in pandas with ``.nd``: each step is timed with and without it."""

import argparse
import time

import numpy as np
import pandas as pd

import nd4numba.pandas  # noqa: F401 - it adds .nd

# Each takes a frame of daily returns, or its ``.nd``.
STEPS = {
    "momentum": lambda returns: returns.rolling(120, min_periods=100).mean(),
    "volatility": lambda returns: returns.ewm(halflife=20, min_periods=20).std(),
    "daily ranks": lambda returns: returns.rank(axis=1, pct=True),
    "worst days": lambda returns: returns.quantile(0.01),
    "monthly sums": lambda returns: returns.resample("ME").sum(),
    "correlations": lambda returns: returns.corr(min_periods=60),
}


def made_up(days, stocks):
    """Random walks with a market in common, and each with a drift. Some are listed late."""
    rng = np.random.default_rng(0)
    steps = rng.normal(rng.normal(0, 0.001, stocks), 0.02, (days, stocks))
    prices = 100 * np.exp(np.cumsum(steps + rng.normal(0, 0.01, (days, 1)), 0))
    prices[np.arange(days)[:, None] < rng.integers(-days, days // 2, stocks)] = np.nan
    return pd.DataFrame(prices, pd.bdate_range("2015", periods=days)).add_prefix("S")


def read(path):
    table = pd.read_csv(path, comment="#", index_col=0).select_dtypes("number")
    if table.empty:
        raise ValueError("it needs dates in its first column, and prices in the others")
    return table.set_axis(pd.to_datetime(table.index, format="ISO8601")).sort_index()


def timed(step, returns):
    start = time.perf_counter()
    return step(returns), f"{(time.perf_counter() - start) * 1e3:9.1f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", nargs="?", help="a CSV file: ISO dates, and a column for each stock"
    )
    parser.add_argument("--stocks", type=int, default=500, help="in the panel made up otherwise")
    given = parser.parse_args()
    try:
        prices = read(given.file) if given.file else made_up(2500, given.stocks)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {given.file}: {str(error).splitlines()[0]}")

    returns, results = prices.nd.ffill().pct_change(), {}
    print(f"{len(prices):,} days of {prices.shape[1]:,} stocks\n{'':14}{'.nd':>12}{'pandas':>12}")
    for name, step in STEPS.items():
        step(returns.nd)  # the first call compiles, or loads from the cache
        (results[name], ours), (expected, theirs) = timed(step, returns.nd), timed(step, returns)
        agree = np.allclose(results[name], expected, equal_nan=True)
        print(f"{name:14}{ours}{theirs}   {'agree' if agree else 'DIFFER'}")

    # Hold the tenth of the stocks whose momentum was best yesterday, for its volatility.
    score = (results["momentum"] / results["volatility"]).nd.rank(axis=1, pct=True).shift()
    for label, held in (("All stocks", returns), ("The best tenth", returns.where(score > 0.9))):
        print(f"{label}: {252 * held.nd.mean(axis=1).nd.mean():.1%} a year")


if __name__ == "__main__":
    main()
