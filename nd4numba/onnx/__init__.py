"""ONNX models in and out. Needs the ``onnx`` extra."""

from nd4numba.importing import UnsupportedOperatorError, require

require("onnx", "onnx")

from .backend import Backend
from .reading import load
from .writing import save

__all__ = ["Backend", "UnsupportedOperatorError", "load", "save"]
