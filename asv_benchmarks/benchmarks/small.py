"""Calls of every family on about 100 elements, where the time is Python's and not the kernels'."""

import functools
import itertools

import numpy as np

import nd4numba as nd

from .layouts import data


def _repeated(name, *arguments, **keywords):
    return lambda x: functools.partial(getattr(nd, name), x, *arguments, **keywords)


def _unseen(name):
    """The calls go round some thousands of layouts, which is more than the memo holds."""

    def make(x):
        memory = data(1000, "float64")
        shapes = [(a, b) for a in range(2, 70) for b in range(2, 70) if 60 <= a * b <= 140]
        views = [
            memory[: a * (b + gap)].reshape(a, -1)[::step, :b]
            for (a, b), gap, step in itertools.product(shapes, range(6), (1, -1))
        ]
        function, cycle = getattr(nd, name), itertools.cycle(views)
        return lambda: function(next(cycle), 0)

    return make


def _update(x):
    return functools.partial(nd.Accumulator(["mean", "var"]).update, x)


LABELS = np.arange(100) * 7 % 5

FAMILIES = {
    "median": _repeated("median"),
    "quantile": _repeated("quantile", [0.1, 0.9]),
    "histogram": _repeated("histogram"),
    "mean by group": _repeated("group_reduce", LABELS, "mean"),
    "median by group": _repeated("group_reduce", LABELS, "median"),
    "moving mean": _repeated("rolling", 10, "mean"),
    "moving median": _repeated("rolling", 10, "median", min_count=1),
    "aggregate": _repeated("aggregate", ["mean", "std", "max"]),
    "Accumulator.update": _update,
    "sum of a new shape": _unseen("sum"),
    "median of a new shape": _unseen("median"),
}


def family(name):
    """Ours, and the yardstick: NumPy's median of 100 elements."""
    x = data(100, "float64")
    return FAMILIES[name](x), functools.partial(np.median, x)
