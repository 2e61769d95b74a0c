"""Running sums and products."""

from __future__ import annotations

from typing import Any

from nd4numba import spec as specs

from .reduction import SliceOp


class Scan(SliceOp):
    """Several axes are scanned as one run, in C order."""

    extra_names = ("exclusive", "reverse", "dimensions")

    def __init__(
        self,
        x: Any = None,
        dimensions: Any = None,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        z: Any = None,
    ) -> None:
        self.x, self.z = x, z
        self.dimensions, self.exclusive, self.reverse = dimensions, exclusive, reverse
        self.attach()

    def flattens(self) -> bool:
        return self.axesInput is None and self.call().flattens(self.rank())

    def unknown_shape(self, shape: Any) -> Any:
        return (None,) if self.flattens() else shape


class CumSum(Scan, name="cumsum", onnx="CumSum", tensorflow="Cumsum"):
    """the sum of the elements so far"""

    spec = specs.CUMSUM


class CumProd(Scan, name="cumprod", onnx="CumProd", tensorflow="Cumprod"):
    """the product of the elements so far"""

    spec = specs.CUMPROD
