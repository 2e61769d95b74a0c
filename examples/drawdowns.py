"""How far and for how long prices fell below their peaks, and how volatile they were."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import cbook

import nd4numba as nd

# The deepest fall of a log price. A part keeps its highest and lowest, and its own deepest fall;
# in two parts, one may also fall from the earlier's highest to the later's lowest.
deepest_fall = nd.reducer(
    init=(-np.inf, np.inf, 0.0),
    step=lambda a, v: (max(a[0], v), min(a[1], v), max(a[2], a[0] - v)),
    combine=lambda a, b: (max(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2], a[0] - b[1])),
    finalize=lambda a: a[2],
    name="deepest_fall",
)


def read(path):
    """A column for each series, and a row for each date on which any has a price."""
    table = pd.read_csv(path, comment="#", index_col=0).select_dtypes("number")
    table.index = pd.to_datetime(table.index, format="ISO8601")
    table = table.dropna(how="all").dropna(axis=1, how="all").sort_index()
    if table.empty or (table <= 0).any(axis=None):
        raise ValueError("it needs dates in its first column, and prices above 0 in the others")
    return table


def analyse(table, halflife):
    dates, years = table.index.to_numpy("M8[s]"), table.index.year - table.index.year[0]
    prices = nd.ffill(table, axis=0)
    peaks, logs = nd.cummax(prices, 0, skipna=True), np.log(prices)
    returns = np.diff(logs, axis=0, prepend=np.nan)
    by_year = nd.group_reduce(logs, years, deepest_fall, 0, skipna=True, min_count=1)
    return {
        "prices": prices,
        "peaks": peaks,
        "growth": nd.last(prices, 0) / nd.first(prices, 0, skipna=True),
        "deepest": -np.expm1(-deepest_fall(logs, 0, skipna=True)),
        "by year": -np.expm1(-by_year),
        "longest": nd.longest_run(prices < peaks, 0),
        "volatility": nd.ewm(returns, "nanstd", 0, times=dates, halflife=halflife, min_count=6),
    }


def plot(table, results, output):
    figure, panels = plt.subplots(2, 2, figsize=(13, 7), layout="constrained")
    (prices, falls), (volatility, yearly), dates = *panels, table.index
    for column, name in enumerate(table.columns[:3]):
        price, peak = results["prices"][:, column], results["peaks"][:, column]
        (line,) = prices.semilogy(dates, price, label=name)
        prices.fill_between(dates, price, peak, color=line.get_color(), alpha=0.2, linewidth=0)
        falls.plot(dates, 100 * (price / peak - 1))
        volatility.plot(dates, 100 * results["volatility"][:, column])
    prices.set(title="Price, shaded up to its running peak")
    prices.legend()
    falls.set(title="Drawdown: the share of that peak which is lost, in %")
    volatility.set(title="Exponentially weighted deviation of the returns, in %")
    years = dates.year[0] + np.arange(len(results["by year"]))
    figure.colorbar(yearly.pcolormesh(years, table.columns, 100 * results["by year"].T))
    yearly.set(title="Deepest fall within each year, in %")
    figure.savefig(output, dpi=75)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file",
        nargs="?",
        help="a CSV file with ISO dates, and then a column for each series (default: monthly "
        "prices from Yahoo Finance, shipped with matplotlib)",
    )
    parser.add_argument("--halflife", default="365D", help="of the volatility's weights")
    parser.add_argument("--output", default="drawdowns.png")
    given = parser.parse_args()
    try:
        table = read(given.file or cbook.get_sample_data("Stocks.csv", asfileobj=False))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {given.file}: {str(error).splitlines()[0]}")
    try:
        results = analyse(table, given.halflife)
    except ValueError as error:
        parser.error(str(error))

    print(f"{'':10}{'growth':>10}{'deepest fall':>14}{'most rows below a peak':>24}")
    columns = (results[key] for key in ("growth", "deepest", "longest"))
    for name, growth, deepest, longest in zip(table.columns, *columns, strict=True):
        print(f"{name:10}{growth:9.1f}x{deepest:14.1%}{longest:24}")
    plot(table, results, given.output)
    print(f"Saved {given.output}.")


if __name__ == "__main__":
    main()
