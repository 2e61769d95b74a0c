"""The way in to the kernels: reductions and element-wise ops on arrays that have been checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd4numba.shape import Shape, broadcast_strides

from ..loops.copying import Copy
from ..loops.microkernels import kernel
from ..records import AFTER_BLOCK, AFTER_TILE, MASK, OUTPUT, WEIGHTS
from ..reducer import Arithmetic, Mode, Specialization
from ..runtime import memo
from ..runtime.launch import Array
from ..simd.formats import kernel_type
from ..simd.vector import BOOL, F64, DType
from .job import Job
from .work import Operand, Work


class Inputs(NamedTuple):
    """What a job reads: arrays that broadcast to ``shape``."""

    shape: Shape
    data: tuple[Array, ...]
    weights: Array | None = None
    where: Array | None = None  # True where an element counts
    masks: tuple[Array, ...] = ()  # True where it does not

    @property
    def masked(self) -> bool:
        return self.where is not None or bool(self.masks)

    def arrays(self) -> tuple[Array, ...]:
        options = (array for array in (self.weights, self.where) if array is not None)
        return (*self.data, *options, *self.masks)

    def viewed(self, view: Callable[[Array], Array]) -> Inputs:
        """The same inputs, each seen through one change of view."""

        def see(array: Any) -> Any:
            return None if array is None else view(np.broadcast_to(array, self.shape))

        data, masks = tuple(map(see, self.data)), tuple(map(see, self.masks))
        return Inputs(data[0].shape, data, see(self.weights), see(self.where), masks)

    def operands(self, seen: Sequence[DType]) -> list[Operand]:
        """One for each of :meth:`arrays`. The data is read in the dtypes ``seen``."""
        found = [streamed(x, self.shape, slot, seen[slot]) for slot, x in enumerate(self.data)]
        if self.weights is not None:
            found.append(streamed(self.weights, self.shape, WEIGHTS, F64))
        if self.where is not None:
            copy = Copy.CAST if self.masks else None  # the masks are combined in its buffer
            found.append(streamed(self.where, self.shape, MASK, BOOL, copy))
        for mask in self.masks:
            copy = Copy.HIDE if found[-1].slot == MASK else Copy.INVERT
            found.append(streamed(mask, self.shape, MASK, BOOL, copy))
        return found


class Bound(NamedTuple):
    """A specialization, bound to the values of its parameters."""

    specialization: Specialization
    params: tuple[Any, ...]
    cost: int = 1  # how many times as long as usual an element takes

    def specialized(self, **changes: Any) -> Bound:
        if "output" in changes:
            changes["output"] = kernel_type(changes["output"])
        return self._replace(specialization=self.specialization._replace(**changes))


def bind(
    arithmetic: type[Arithmetic],
    inputs: Sequence[DType],
    params: Sequence[Any] = (),
    **options: Any,
) -> Bound:
    """``params`` are NumPy scalars: their dtypes pick the kernel, their values do not.

    The ``options`` are a specialization's. With an ``output`` and no ``mode``, it is element-wise.
    """
    if "output" in options:
        options.setdefault("mode", Mode.ELEMENTWISE)
    if options.get("skipna"):
        options["skipna"] = any(dtype.kind not in "biu" for dtype in inputs)
    dtypes = tuple(value.dtype for value in params)
    seen = tuple(map(kernel_type, inputs))
    return Bound(Specialization(arithmetic, seen, dtypes, **options), tuple(params))


def pack(ops: Sequence[Bound]) -> Array:
    words = (np.asarray(value).tobytes().ljust(8, b"\0") for op in ops for value in op.params)
    return np.frombuffer(b"".join(words), np.uint8)


def streamed(
    array: Array, shape: Shape, slot: int, seen: DType, copy: Copy | None = None
) -> Operand:
    dtype, strides = kernel_type(array.dtype), broadcast_strides(array, len(shape))
    copy = copy or (None if dtype == seen else Copy.CAST)
    return Operand(strides, dtype, slot=slot, seen_as=seen, copy=copy)


def per_slice(
    array: Array, shape: Shape, axes: Shape, stage: int = AFTER_TILE, **role: Any
) -> Operand:
    """``array`` has the shape of a result, with or without the reduced axes kept."""
    strides = list(broadcast_strides(array, array.ndim))
    for axis in axes if array.ndim < len(shape) else ():
        strides.insert(axis, 0)
    assert len(strides) == len(shape)
    return Operand(tuple(strides), kernel_type(array.dtype), stage, **role)


def nearest_axis(x: Array) -> int | None:
    moving = [axis for axis in range(x.ndim) if x.shape[axis] > 1 and x.strides[axis]]
    return min(moving, key=lambda axis: abs(x.strides[axis]), default=None)


def group_result(out: Array, shape: Shape, axes: Shape, **role: Any) -> Operand:
    """``out`` has a ``Grouping.result_shape``, and does not run backwards."""
    first = out[(*[slice(None)] * axes[0], slice(1))]
    return per_slice(first, shape, axes, group_stride=out.strides[axes[0]], **role)


def job_for(
    ops: Sequence[Bound],
    inputs: Inputs,
    axes: Shape,
    others: Sequence[Operand],
    any_length: bool = False,
) -> Job:
    """The job that reads ``inputs`` once for all of ``ops``. The ``others`` follow them."""
    specializations = tuple(op.specialization for op in ops)
    operands = (*inputs.operands(specializations[0].inputs), *others)
    cost = 1 << max(op.cost for op in ops).bit_length() - 1
    key = (Job, inputs.shape, axes, specializations, operands, cost, any_length)
    if not (job := memo.recall(key)):
        work = Work(inputs.shape, axes, list(map(kernel, specializations)), *key[4:])
        job = memo.remember(key, _for_all_pairs(work) or Job.of(work))
    return job


def _for_all_pairs(work: Work) -> Job | None:
    if not getattr(work.kernels[0].specialization.arithmetic, "crossed", None):
        return None
    from . import pairs  # which few programs need

    return pairs.job_for(work)


def reduction_job(
    ops: Sequence[Bound],
    inputs: Inputs,
    axes: Shape,
    outs: Sequence[Array],
    any_length: bool = False,
) -> Job:
    results = [per_slice(out, inputs.shape, axes, kernel=index) for index, out in enumerate(outs)]
    return job_for(ops, inputs, axes, results, any_length)


def streaming_job(
    op: Bound,
    inputs: Inputs,
    axes: Shape,
    out: Array,
    carry: Sequence[Operand] = (),
    any_length: bool = False,
) -> Job:
    """For an op that writes an element for each one read. ``out`` may be one of the inputs
    exactly, but must not overlap them otherwise."""
    assert op.specialization.output is not None and out.shape == inputs.shape
    # In place, overlapping vectors would read what was just written.
    in_place = any(np.may_share_memory(out, array) for array in inputs.arrays())
    copy = Copy.CAST if in_place else None
    output = streamed(out, out.shape, OUTPUT, op.specialization.output, copy)
    return job_for([op], inputs, axes, [output._replace(stage=AFTER_BLOCK), *carry], any_length)


def reduce(ops: Sequence[Bound], inputs: Inputs, axes: Shape, outs: Sequence[Array]) -> None:
    """Run several reducers in one trip through memory. ``outs`` must not overlap the inputs."""
    if outs[0].size:
        reduction_job(ops, inputs, axes, outs).run(pack(ops), (*inputs.arrays(), *outs))


def transform(op: Bound, data: Sequence[Array], out: Array) -> None:
    """Run an element-wise op."""
    if out.size:
        streaming_job(op, Inputs(out.shape, tuple(data)), (), out).run(pack([op]), (*data, out))
