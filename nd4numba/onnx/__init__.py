"""ONNX models in and out. Needs the ``onnx`` extra."""

from nd4numba.samediff.importing import UnsupportedOperatorError, require

if [int(part) for part in require("onnx", "onnx").__version__.split(".")[:2]] < [1, 19]:
    raise ImportError("nd4numba.onnx needs onnx 1.19 or later: earlier ones misread bfloat16")

from .backend import Backend
from .reading import load
from .writing import save

__all__ = ["Backend", "UnsupportedOperatorError", "load", "save"]
