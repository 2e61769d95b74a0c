"""Fast, accurate reductions of N-dimensional arrays.

Only what ``__all__`` lists, here and in :mod:`nd4numba.ops` and :mod:`nd4numba.math`, is public.
"""

import importlib
from typing import Any as _Any

from . import math as math  # not in ``__all__``, where it would hide the standard one
from . import ops
from . import overloads as _overloads
from .accumulator import Accumulator
from .core import route as _route
from .functions.average import average
from .functions.bins import bin_reduce, histogram2d, histogramdd
from .functions.blocks import block_reduce
from .functions.checks import (
    all,
    allfinite,
    allnan,
    any,
    anyinf,
    anynan,
    count,
    count_nonzero,
    count_zero,
    zero_fraction,
)
from .functions.custom import reducer, sum_of
from .functions.elementwise import linspace, scalar_eps
from .functions.extremes import (
    abs_argmax,
    abs_argmin,
    abs_max,
    abs_min,
    amax,
    amin,
    argmax,
    argmin,
    max,
    min,
    nanargmax,
    nanargmin,
    nanmax,
    nanmin,
    norm_max,
    ptp,
)
from .functions.fills import bfill, ffill, interpolate_na
from .functions.grouped import group_reduce
from .functions.histogram import histogram
from .functions.information import entropy, log_entropy, logsumexp, shannon_entropy
from .functions.maps import demean, detrend, log_softmax, rank, softmax, zscore
from .functions.matrices import corrcoef, cov
from .functions.moments import correlation, covariance, kurtosis, linear_fit, skew
from .functions.order import (
    median,
    median_abs_deviation,
    mode,
    nanmedian,
    nanpercentile,
    nanquantile,
    nunique,
    percentile,
    quantile,
    sigma_clipped_stats,
    topk,
)
from .functions.ordered import count_in_runs, count_runs, first, first_run, last, longest_run
from .functions.pairs import (
    cosine_distance,
    cosine_similarity,
    euclidean_distance,
    hamming_distance,
    jaccard_distance,
    manhattan_distance,
    sum_product,
)
from .functions.running import ewm, running
from .functions.scans import (
    cummax,
    cummin,
    cumprod,
    cumsum,
    cumulative_prod,
    cumulative_sum,
    nancumprod,
    nancumsum,
)
from .functions.several import aggregate, minmax, moments
from .functions.statistics import abs_mean, mean, nanmean, nanstd, nanvar, std, var
from .functions.sums import abs_sum, nanprod, nansum, norm1, norm2, prod, squared_norm, sum
from .functions.windows import rolling
from .ops import NoOpNameFoundError
from .samediff import SameDiff, SDVariable, grad, value_and_grad
from .warming import warmup

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "NoOpNameFoundError",
    "SDVariable",
    "SameDiff",
    "abs_argmax",
    "abs_argmin",
    "abs_max",
    "abs_mean",
    "abs_min",
    "abs_sum",
    "aggregate",
    "all",
    "allfinite",
    "allnan",
    "amax",
    "amin",
    "any",
    "anyinf",
    "anynan",
    "argmax",
    "argmin",
    "average",
    "bfill",
    "bin_reduce",
    "block_reduce",
    "corrcoef",
    "correlation",
    "cosine_distance",
    "cosine_similarity",
    "count",
    "count_in_runs",
    "count_nonzero",
    "count_runs",
    "count_zero",
    "cov",
    "covariance",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "demean",
    "detrend",
    "entropy",
    "euclidean_distance",
    "ewm",
    "ffill",
    "first",
    "first_run",
    "grad",
    "group_reduce",
    "hamming_distance",
    "histogram",
    "histogram2d",
    "histogramdd",
    "interpolate_na",
    "jaccard_distance",
    "kurtosis",
    "last",
    "linear_fit",
    "linspace",
    "log_entropy",
    "log_softmax",
    "logsumexp",
    "longest_run",
    "manhattan_distance",
    "max",
    "mean",
    "median",
    "median_abs_deviation",
    "min",
    "minmax",
    "mode",
    "moments",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "norm1",
    "norm2",
    "norm_max",
    "nunique",
    "ops",
    "percentile",
    "prod",
    "ptp",
    "quantile",
    "rank",
    "reducer",
    "rolling",
    "running",
    "scalar_eps",
    "shannon_entropy",
    "sigma_clipped_stats",
    "skew",
    "softmax",
    "squared_norm",
    "std",
    "sum",
    "sum_of",
    "sum_product",
    "topk",
    "value_and_grad",
    "var",
    "warmup",
    "zero_fraction",
    "zscore",
]

_route.ADAPTERS.update(dask="nd4numba.dask", graph="nd4numba.samediff.calls")
_overloads.register({name: globals()[name] for name in __all__})


def __getattr__(name: str) -> _Any:
    """Load the modules that need an extra only when they are asked for."""
    if name in ("onnx", "tensorflow", "xarray"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
