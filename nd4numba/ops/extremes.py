"""Largest and smallest elements, and their indices."""

from __future__ import annotations

from nd4numba import spec as specs

from .descriptors import OpType
from .reduction import Reduction


class Extreme(Reduction):
    op_type = OpType["REDUCE_SAME"]


class Max(Extreme, name="reduce_max", num=1, onnx="ReduceMax", tensorflow="Max"):
    """``max(x)``"""

    spec = specs.MAX


class Min(Extreme, name="reduce_min", num=2, onnx="ReduceMin", tensorflow="Min"):
    """``min(x)``"""

    spec = specs.MIN


class AMax(Extreme, name="amax", num=5):
    """``max(abs(x))``"""

    spec = specs.ABS_MAX


class AMin(Extreme, name="amin", num=6):
    """``min(abs(x))``"""

    spec = specs.ABS_MIN


class NormMax(Extreme, name="reduce_normmax", num=4):
    """``max(abs(x))``, as a float"""

    op_type = OpType["REDUCE_FLOAT"]
    spec = specs.NORM_MAX


class PeakToPeak(Reduction, name="ptp", listed=False):
    """``max(x) - min(x)``"""

    spec = specs.PTP


class ArgExtreme(Reduction):
    """The result is a flat C-order index within the reduced axes."""


class ArgMax(ArgExtreme, name="argmax", onnx="ArgMax", tensorflow="ArgMax"):
    """the index of the first largest ``x``"""

    spec = specs.ARGMAX


class ArgMin(ArgExtreme, name="argmin", onnx="ArgMin", tensorflow="ArgMin"):
    """the index of the first smallest ``x``"""

    spec = specs.ARGMIN


class ArgAmax(ArgExtreme, name="argamax"):
    """the index of the first largest ``abs(x)``"""

    spec = specs.ABS_ARGMAX


class ArgAmin(ArgExtreme, name="argamin"):
    """the index of the first smallest ``abs(x)``"""

    spec = specs.ABS_ARGMIN
