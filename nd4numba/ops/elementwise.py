"""The base of ops that compute each element on its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nd4numba import arrays
from nd4numba.arrays import data_of
from nd4numba.core import route
from nd4numba.dtypes import DType, checked_dtype
from nd4numba.kernels.plans import engine
from nd4numba.kernels.plans.engine import Bound
from nd4numba.shape import Shape, broadcast_shapes

from .base import Op


class Elementwise(Op):
    def sources(self) -> list[Any]:
        """The kernel's inputs, as arrays that broadcast to the output."""
        return list(self.operands().values())

    def bind(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Bound]:
        """One kernel for each output."""
        raise NotImplementedError

    def output_shapes(self) -> list[Any]:
        return [
            broadcast_shapes(self.caller, [source.shape for source in self.sources()])
        ] * self.output_count

    def compute(self) -> list[Any]:
        lazy = any(map(arrays.is_chunked, self.operands().values()))
        return route.adapter("dask").transform(self) if lazy else self.compute_in_memory()

    def compute_in_memory(self) -> list[Any]:
        declared, outs, sources = self.calculateOutputShape(), self.targets(), self.sources()
        shape, dtype = declared[0].shape, declared[0].dataType
        for out in outs:
            if out is not None:
                arrays.check_output(self.caller, self.target_name, out, shape)
                self.check_target_type(checked_dtype(self.caller, out.dtype), dtype)
        inputs = [data_of(source) for source in sources]
        bound = self.bind(inputs, shape, dtype)
        masks = [arrays.joined_masks(sources, shape) for _ in outs]
        written = []
        for op, out in zip(bound, outs, strict=True):
            if out is None or arrays.overlaps(data_of(out), inputs, in_step=len(outs) == 1):
                written.append(
                    arrays.allocate(self.caller, shape, dtype, inputs[0].strides if inputs else ())
                )
            else:
                written.append(data_of(out))
            engine.transform(op, inputs, written[-1])
        return list(map(arrays.deliver, written, outs, masks))
