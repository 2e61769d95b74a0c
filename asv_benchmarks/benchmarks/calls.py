"""Small calls off the plain path, and trivial reductions, each beside NumPy's way to do it."""

import functools
import itertools

import numpy as np

import nd4numba as nd

from .layouts import data

LENGTHS = range(100, 3100)


def _tensor(x):
    import torch

    tensor = torch.from_numpy(x)
    return lambda: nd.sum(tensor, 0), lambda: np.sum(tensor.numpy(), 0)


def _lengths(x):
    """Each call meets another length, so the memo cannot have seen it lately."""
    series = data(LENGTHS.stop, "float64")

    def summing(module):
        pieces = itertools.cycle([series[:length] for length in LENGTHS])
        return lambda: module.sum(next(pieces))

    return summing(nd), summing(np)


def _same(name, *arguments, **keywords):
    return tuple(functools.partial(getattr(m, name), *arguments, **keywords) for m in (nd, np))


def _masked(x):
    masked = np.ma.masked_greater(x, 0.9)
    return lambda: nd.sum(masked, 0), lambda: masked.sum(0)


SMALL_CALLS = {
    "out=": lambda x: _same("sum", x, 0, out=np.empty(len(x))),
    "a masked array": _masked,
    "a tensor": _tensor,
    "a scan": lambda x: _same("cumsum", x, 0),
    "a class, built and run": lambda x: (lambda: nd.ops.Sum(x, 0).exec(), lambda: np.sum(x, 0)),
    "aggregate": lambda x: (
        lambda: tuple(nd.aggregate(x, ["sum", "max"], 0).values()),
        lambda: (np.sum(x, 0), np.max(x, 0)),
    ),
    "3,000 lengths": _lengths,
}


def small_call(name):
    """Ours and NumPy's, on a 10 x 10 array."""
    return SMALL_CALLS[name](data((10, 10), "float64"))


TRIVIAL_OPS = ["sum", "var", "max", "argmax", "norm2", "entropy", "logsumexp"]


def trivial(op, size):
    """A reduction over an axis of length 1, and a copy of its input."""
    x = data((size // 4, 1), "float32")
    return functools.partial(getattr(nd, op), x, 1), x.copy
