"""Write today's format of accumulators. A file stands for what users have saved, so it is never
rewritten: a new format gets a new file. ``accumulators.pickle`` has format 1."""

import pickle
from pathlib import Path

import numpy as np

import nd4numba as nd
from nd4numba.accumulator import FORMAT

DATA = np.array([[3, 1], [1, 8], [4, 2], [9, 6], [2, 7]])
SINGLES = """sum prod mean nanmean var std skew kurtosis min nanmax ptp argmax abs_max norm1 norm2
    entropy logsumexp count count_nonzero zero_fraction any allfinite minmax"""
PAIRS = """sum_product cosine_similarity cosine_distance euclidean_distance hamming_distance
    jaccard_distance manhattan_distance covariance correlation linear_fit"""


def cases(version):
    """Names, a dtype, whether there are weights, and whether the batches are pairs."""
    for dtype in ("f4", "f8", "i8"):
        yield SINGLES.split(), dtype, False, False
        yield PAIRS.split(), dtype, False, True
    yield ["mean", "var", "skew"], "f8", True, False
    yield ["sum", "mean", "var", "prod"], "c16", False, False
    if version >= 2:
        yield ["sum", "mean"], "m8[s]", False, False


def accumulators():
    for names, dtype, is_weighted, is_pair in cases(FORMAT):
        x, weights = DATA[:3].astype(dtype), DATA[:3] if is_weighted else None
        yield nd.Accumulator(names).update((x, x**2) if is_pair else x, weights=weights)


if __name__ == "__main__":
    with Path(__file__).with_name(f"accumulators{FORMAT}.pickle").open("xb") as file:
        pickle.dump(list(accumulators()), file, 4)
