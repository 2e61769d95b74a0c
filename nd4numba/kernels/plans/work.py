"""A job as the planner sees it: operands by their layout, and no memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from nd4numba.shape import Dim, Fused, Shape, flat_strides, fuse

from ..loops.copying import Copy
from ..loops.microkernels import Kernel
from ..records import BEFORE_BLOCK, INDEX
from ..reducer import Mode
from ..simd.vector import I64, DType

BEYOND_CACHE = 16 << 20


class ExtraAxis(NamedTuple):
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
    stage: int = BEFORE_BLOCK
    slot: int | None = None
    seen_as: DType = I64  # the dtype in which a microkernel finds it in its slot
    copy: Copy | None = None  # how it is staged; with None it is used where it lies, if it can be
    kernel: int = 0
    field: str | None = None
    extra_axis: ExtraAxis | None = None
    group_stride: int = 0  # from one group's result to the next's
    offset: int = 0  # of the first group's results, from the lowest address of all
    rows: tuple[int, int] | None = None  # of a window's job, the first that it has, and the end


class Ragged(NamedTuple):
    """Says that a job's rows do not lie evenly in its operands, which are then all staged."""

    length: int  # of a slice; for groups, a typical one or the longest
    groups: int = 0  # or else the slices reach past the ends of the array, as windows do
    is_broken: bool = False  # the rows come in runs too short to be copied as vectors


class Numbering(NamedTuple):
    """The index of each element, where that is not its C-order place within the reduced axes."""

    strides: Shape
    first: int = 0

    def operand(self, shape: Shape) -> Operand:
        """As for memory, its offset is counted from the lowest."""
        lowest = sum((n - 1) * min(0, s) for n, s in zip(shape, self.strides, strict=True))
        return Operand(self.strides, I64, slot=INDEX, offset=self.first + lowest)


class Work:
    """Operands with a slot come first. The last is the index, which has no memory."""

    def __init__(
        self,
        shape: Shape,
        axes: Shape,
        kernels: Sequence[Kernel],
        operands: Sequence[Operand],
        cost: int = 1,
        any_length: bool = False,
        ragged: Ragged | None = None,
        numbering: Numbering | None = None,
    ) -> None:
        self.shape, self.axes, self.kernels = shape, axes, kernels
        self.ragged, self.groups = ragged, ragged.groups if ragged else 0
        self.cost = cost  # how many times as long as usual an element takes
        self.any_length = any_length  # axis 0 may be shorter at run time, down to just over a half
        mode = kernels[0].specialization.mode
        arithmetic = [kernel.specialization.arithmetic for kernel in kernels]
        self.indexed = mode is not Mode.NO_OP and any(op.indexed for op in arithmetic)
        streams = mode not in (Mode.REDUCE, Mode.MAP, Mode.ORDER)
        self.in_c_order = streams or (mode is Mode.ORDER and self.indexed)  # slices go in C order
        # A reducer that does not commute reads them so too, but tasks may share a slice.
        self.keeps_order = self.in_c_order or not all(op.commutes for op in arithmetic)
        self.fetches_in_order = self.keeps_order and mode in (Mode.SCAN, Mode.REDUCE, Mode.WINDOW)
        self.maps = "map" in kernels[0].addresses
        self.is_scan = mode is Mode.SCAN
        self.elementwise = mode in (Mode.ELEMENTWISE, Mode.NO_OP)
        self.compute_bound = any(op.compute_bound for op in arithmetic)
        self.accumulator_size = sum(kernel.accumulator_size for kernel in kernels)

        counted = range(len(shape)) if self.elementwise else axes
        numbering = numbering or Numbering(flat_strides(shape, counted))
        index = (numbering if self.indexed else Numbering((0,) * len(shape))).operand(shape)
        if ragged:
            operands = [one._replace(copy=one.copy or Copy.CAST) for one in operands]
        self.operands = [*operands, index]
        self.streamed = [operand for operand in operands if operand.slot is not None]
        self.widest = max(operand.dtype.itemsize for operand in self.streamed)
        self.input_bytes = math.prod(shape) * self.widest
        self.large = self.input_bytes >= BEYOND_CACHE and not any_length
        # The arithmetic and the combining take only a few instructions.
        self.light = self.accumulator_size <= 16 and not (
            self.indexed or self.compute_bound or self.in_c_order
        )
        quick = self.light or (self.widest >= 4 and not (self.in_c_order or self.compute_bound))
        self.memory_bound = quick and self.large and mode is not Mode.ORDER

    def fused(self, lead: int, flip: bool, sort: bool) -> Fused:
        """The loops over its operands. Ragged rows count as one loop."""
        strides = [operand.strides for operand in self.operands]
        if not self.ragged:
            return fuse(self.shape, self.axes, strides, lead, flip=flip, sort=sort)
        offsets, kept, self.row_dims = fuse(
            self.shape, self.axes, strides, lead, flip=False, sort=False
        )
        steps = self.row_dims[0].strides if self.row_dims else (0,) * len(strides)
        return Fused(offsets, kept, [Dim(self.ragged.length, steps)])

    def group_dim(self) -> Dim:
        return Dim(self.groups, tuple(operand.group_stride for operand in self.operands))

    @functools.cached_property
    def lead(self) -> int:
        """The operand with the most memory, whose layout the loops follow."""

        def footprint(operand: Operand) -> int:
            extents = zip(self.shape, operand.strides, strict=True)
            return operand.dtype.itemsize * math.prod(n for n, stride in extents if stride)

        return max(range(len(self.streamed)), key=lambda index: footprint(self.streamed[index]))
