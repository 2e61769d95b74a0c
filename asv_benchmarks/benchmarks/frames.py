"""The cases of pandas' calls, for asv and for the race. Each step takes a frame, or its ``.nd``."""

import numpy as np
import pandas as pd

import nd4numba.pandas  # noqa: F401 - it adds .nd

from .neighbours import ticks
from .orders import noise

ON_A_PANEL = {
    "sum": lambda panel: panel.sum(),
    "mean of each day": lambda panel: panel.mean(axis=1),
    "std": lambda panel: panel.std(),
    "quantile": lambda panel: panel.quantile(0.9),
    "rolling mean": lambda panel: panel.rolling(20, min_periods=5).mean(),
    "rolling std": lambda panel: panel.rolling(20, min_periods=5).std(),
    "rolling median": lambda panel: panel.rolling(20, min_periods=5).median(),
    "ewm std": lambda panel: panel.ewm(halflife=20).std(),
    "ranks in each day": lambda panel: panel.rank(axis=1, pct=True),
    "corr": lambda panel: panel.corr(),
}
ON_TICKS = {
    "mean over 5 minutes": lambda trades: trades.rolling("5min")["price"].mean(),
    "std over 5 minutes": lambda trades: trades.rolling("5min")["price"].std(),
    "last of each minute": lambda trades: trades.resample("1min")["price"].last(),
    "mean of each minute": lambda trades: trades.resample("1min")["price"].mean(),
    "mean by symbol": lambda trades: trades.groupby("symbol")["price"].mean(),
    "quantile by symbol": lambda trades: trades.groupby("symbol")["size"].quantile(0.9),
}


def panel():
    return pd.DataFrame(noise(2500 * 1500, "float64", gaps=True).reshape(2500, -1))


def trades():
    """Three million, of 500 symbols that are strings."""
    prices, times = ticks(48_000_000)
    rng, symbols = np.random.default_rng(0), np.array([f"S{n}" for n in range(500)], object)
    others = {"size": rng.integers(1, 1000, len(times)), "symbol": rng.choice(symbols, len(times))}
    return pd.DataFrame({"price": prices, **others}, times)


CASES = {
    **{name: (panel, step) for name, step in ON_A_PANEL.items()},
    **{name: (trades, step) for name, step in ON_TICKS.items()},
}
