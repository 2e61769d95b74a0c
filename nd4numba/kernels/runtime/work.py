"""A job as the planner sees it: operands by their layout, and no memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from nd4numba.shape import Shape, flat_strides

from ..loops.copying import Copy
from ..loops.microkernels import Kernel
from ..records import BEFORE_BLOCK, INDEX
from ..reducer import Mode
from ..simd.vector import I64, DType

BEYOND_CACHE = 16 << 20


class Members(NamedTuple):
    """An order statistic's results for one slice, such as one for each ``q``."""

    first: int  # among the words that ``finalize`` writes
    number: int
    stride: int  # in the array
    dtype: DType  # of the words


class Operand(NamedTuple):
    """An array that a job reads or writes: once per element if it has a ``slot``, and otherwise
    once per slice, as a kernel's result or as one ``field`` of its accumulator."""

    strides: Shape  # along each of the job's axes
    dtype: DType
    moment: int = BEFORE_BLOCK
    slot: int | None = None
    seen_as: DType = I64  # the dtype in which a microkernel finds it in its slot
    copy: Copy | None = None  # how it is staged; with None it is used where it lies, if it can be
    kernel: int = 0
    field: str | None = None
    members: Members | None = None


class Work:
    """Operands with a slot come first. The last is the index, which has no memory."""

    def __init__(
        self,
        shape: Shape,
        axes: Shape,
        kernels: Sequence[Kernel],
        operands: Sequence[Operand],
        cost: int = 1,
        elastic: bool = False,
    ) -> None:
        self.shape, self.axes, self.kernels = shape, axes, kernels
        self.cost = cost  # how many times as long as usual an element takes
        self.elastic = elastic  # axis 0 may be shorter at run time, down to just over a half
        mode = kernels[0].specialization.mode
        arithmetic = [kernel.specialization.arithmetic for kernel in kernels]
        self.indexed = mode is not Mode.NO_OP and any(op.indexed for op in arithmetic)
        streams = mode not in (Mode.REDUCE, Mode.ORDER)
        self.ordered = streams or (mode is Mode.ORDER and self.indexed)  # slices go in C order
        self.elementwise = mode in (Mode.ELEMENTWISE, Mode.NO_OP)
        self.compute_bound = any(op.compute_bound for op in arithmetic)
        self.accumulator_size = sum(kernel.accumulator_size for kernel in kernels)

        counted = range(len(shape)) if streams else axes
        index = Operand(flat_strides(shape, counted if self.indexed else ()), I64, slot=INDEX)
        self.operands = [*operands, index]
        self.streamed = [operand for operand in operands if operand.slot is not None]
        self.widest = max(operand.dtype.itemsize for operand in self.streamed)
        self.input_bytes = math.prod(shape) * self.widest
        self.large = self.input_bytes >= BEYOND_CACHE and not elastic
        # The arithmetic and the combining take only a few instructions.
        self.light = self.accumulator_size <= 16 and not (
            self.indexed or self.compute_bound or self.ordered
        )
        quick = self.light or (self.widest >= 4 and not (self.ordered or self.compute_bound))
        self.memory_bound = quick and self.large and mode is not Mode.ORDER

    @functools.cached_property
    def lead(self) -> int:
        """The operand with the most memory, whose layout the loops follow."""

        def footprint(operand: Operand) -> int:
            extents = zip(self.shape, operand.strides, strict=True)
            return operand.dtype.itemsize * math.prod(n for n, stride in extents if stride)

        return max(range(len(self.streamed)), key=lambda index: footprint(self.streamed[index]))
