"""Write ``released.pickle``, ``released.onnx`` and ``released.npz`` with the importable nd4numba.

The committed files were written by c34dd44. They stand for what users have saved, so they are
never rewritten: a later format gets files of its own.
"""

import inspect
import pickle
from pathlib import Path

import numpy as np

import nd4numba as nd
from nd4numba import ops
from nd4numba.onnx import save
from nd4numba.warming import examples

WITH_NO_NODE = """moments minmax median nanmedian quantile nanquantile percentile nanpercentile topk
    median_abs_deviation sigma_clipped_stats histogram skew kurtosis covariance correlation
    linear_fit first last longest_run count_runs count_in_runs first_run cummax cummin
    ewm demean zscore detrend softmax log_softmax rank mode nunique""".split()  # noqa: SIM905
X = np.array([[0.5, 2.0, 1.5], [4.0, 0.25, 3.0]])
GAPS = np.where(X == 2, np.nan, X)


def loose_ops():
    found = {}
    for name, cls in ops.REGISTRY.items():
        found[name] = list(examples(cls, X))[-1]
    used = ops.Variance(X, 1, keepDims=True, biasCorrected=False)
    used.exec()
    used.note = "the user's own"
    return found | {
        "already run": used,
        "no axes": ops.Norm2(-X, isEmptyReduce=True),
        "all pairs": ops.EuclideanDistance(X, X, 1, allDistances=True),
        "own z": ops.CumSum(X, 1, exclusive=True, reverse=True, z=np.empty((2, 3), "f4")),
        "per slice": ops.ScalarEps(X, [2, 3], eps=0.5, dimensions=1),
        "own eps": ops.MatchCondition(X, ops.Conditions.epsEquals(2), 0, eps=1),
        "shifted": ops.SufficientStatistics(X, 0, 1.5),
    }


def graph():
    """A node of each class that can be saved, of each function with its options, and gradients."""
    sd = nd.SameDiff()
    x, gaps = sd.var("x", X), sd.var("gaps", GAPS)
    made = {}
    for name, cls in ops.REGISTRY.items():
        if not hasattr(cls, "seed") and "x" in inspect.signature(cls).parameters:
            made[name] = list(examples(cls, x))[-1].outputVariables()[-1]
    options = {"initial": 1, "fill": -2, "ddof": 1, "skipna": True, "keepdims": True}
    options |= {"where": x > 0.3, "weights": x, "dtype": "f4", "reverse": True, "y": x}
    for name in nd.__all__:
        function = getattr(nd, name)
        taken = inspect.signature(function).parameters if inspect.isfunction(function) else {}
        if "where" in taken and name not in WITH_NO_NODE:
            made[f"nd.{name}"] = function(
                gaps, axis=1, **{k: options[k] for k in taken if k in options}
            )
    made |= {
        "flat scan": nd.cumsum(x),
        "no freedom": nd.var(x, (), ddof=1),
        "each": nd.scalar_eps(x, X, axis=()),
        "open end": nd.linspace(nd.min(x), 2, 4, endpoint=False),
        "masked": nd.max(x + np.ma.masked_greater(X, 3), 1),
    }
    squares = ops.SufficientStatistics(x, 0, 1.5).outputVariables()[2]
    sd.setLossVariables(nd.var(x), nd.entropy(x), nd.logsumexp(x), nd.cumprod(x, 1), squares)
    for name, variable in made.items():
        variable.rename(f"out {name}")
    sd.grad("x").rename("out gradient")
    return sd


def outputs(sd):
    return [variable.name for variable in sd.variables() if variable.name.startswith("out ")]


def saved_outputs(sd):
    return [name for name in outputs(sd) if name not in ("out gradient", "out masked")]


if __name__ == "__main__":
    folder, loose, sd = Path(__file__).parent, loose_ops(), graph()
    blank = [cls() for cls in ops.REGISTRY.values()]
    (folder / "released.pickle").write_bytes(pickle.dumps((loose, blank, sd)))
    save(sd, folder / "released.onnx", saved_outputs(sd))
    results = {
        name: np.concatenate(op.exec(), None) if op.getNumOutputs() > 1 else op.exec()
        for name, op in loose.items()
    }
    results |= {
        name: np.ma.filled(value, -7) for name, value in sd.output(None, outputs(sd)).items()
    }
    np.savez_compressed(folder / "released.npz", **results)
