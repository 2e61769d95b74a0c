"""The base of ops that compute each element on its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nd4numba import arrays
from nd4numba.arrays import DType, data_of
from nd4numba.kernels import engine
from nd4numba.kernels.engine import Task
from nd4numba.shape import Shape

from .base import Op


class Elementwise(Op):
    def sources(self) -> list[Any]:
        """The kernel's inputs, as arrays that broadcast to the output."""
        return list(self.operands().values())

    def tasks(self, sources: Sequence[Any], shape: Shape, result: DType) -> Sequence[Task]:
        """One kernel for each output."""
        raise NotImplementedError

    def output_shapes(self) -> list[Any]:
        return [
            arrays.broadcast_shapes(self.label, [source.shape for source in self.sources()])
        ] * self.output_count

    def compute(self) -> list[Any]:
        declared, outs, sources = self.calculateOutputShape(), self.targets(), self.sources()
        shape, dtype = declared[0].shape, declared[0].dataType
        for out in outs:
            if out is not None:
                arrays.check_output(self.label, self.target_label, out, shape)
                self.check_target_type(arrays.checked_dtype(self.label, out.dtype), dtype)
        inputs = [data_of(source) for source in sources]
        tasks = self.tasks(inputs, shape, dtype)
        masks = [arrays.joined_masks(sources, shape, shape) for _ in outs]
        written = []
        for task, out in zip(tasks, outs, strict=True):
            if out is None or arrays.overlaps(data_of(out), inputs, in_step=len(outs) == 1):
                written.append(
                    arrays.allocate(self.label, shape, dtype, inputs[0].strides if inputs else ())
                )
            else:
                written.append(data_of(out))
            engine.transform(task, inputs, written[-1])
        return list(map(arrays.deliver, written, outs, masks))
