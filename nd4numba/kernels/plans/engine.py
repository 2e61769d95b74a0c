"""The way in to the kernels: reductions and element-wise ops on arrays that have been checked."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from nd4numba.shape import Shape, broadcast_strides, flat_strides

from ..conditions import Test
from ..elementwise.scalars import Same
from ..loops.copying import Copy
from ..loops.maps import map_kernel
from ..loops.microkernels import Kernel, kernel
from ..records import AFTER_BLOCK, AFTER_TILE, BEFORE_TILE, LABELS, MASK, OUTPUT, WEIGHTS
from ..reducer import Arithmetic, Mode, Specialization
from ..reductions.counts import Some, SomeExtreme
from ..reductions.scaled import Scaled
from ..runtime import memo
from ..runtime.launch import Array
from ..simd.formats import kernel_type
from ..simd.vector import BOOL, F64, I32, I64, DType
from .job import Job
from .work import Numbering, Operand, Work

# Planned work. It takes arrays that are laid out as its trip's were, and whatever else its values
# depend on, such as labels. It returns a fault, if it can have one.
Step: TypeAlias = Callable[[tuple[Array, ...], Any], Any]

_MOST_VARIANTS = 16
_FEW = 4096  # elements, that are checked sooner than a job could be found for them


class Inputs(NamedTuple):
    """What a job reads: arrays that broadcast to ``shape``."""

    shape: Shape
    data: tuple[Array, ...]
    weights: Array | None = None
    where: Array | None = None  # True where an element counts
    masks: tuple[Array, ...] = ()  # True where it does not
    labels: Array | None = None  # of each element's group; negative if it is in none
    numbering: Numbering | None = None

    @property
    def masked(self) -> bool:
        return self.where is not None or bool(self.masks)

    @property
    def labels_place(self) -> int:
        """Where the labels stand among the :meth:`arrays`, or would."""
        return len(self.data) + (self.weights is not None) + (self.where is not None)

    def arrays(self) -> tuple[Array, ...]:
        options = (one for one in (self.weights, self.where, self.labels) if one is not None)
        return (*self.data, *options, *self.masks)

    def replaced(self, arrays: Iterator[Array]) -> Inputs:
        """With others in the places of its :meth:`arrays`."""
        data = tuple([next(arrays) for _ in self.data])
        options = self.weights, self.where, self.labels
        weights, where, labels = (None if one is None else next(arrays) for one in options)
        masks = tuple([next(arrays) for _ in self.masks])
        return Inputs(self.shape, data, weights, where, masks, labels, self.numbering)

    def viewed(self, view: Callable[[Array], Array]) -> Inputs:
        """The same inputs, each seen through one change of view, and numbered afresh."""

        def see(array: Any) -> Any:
            return None if array is None else view(np.broadcast_to(array, self.shape))

        data, masks = tuple(map(see, self.data)), tuple(map(see, self.masks))
        return Inputs(
            data[0].shape, data, see(self.weights), see(self.where), masks, see(self.labels)
        )

    def placed(self, axes: Shape, first: int) -> Inputs:
        """As a chunk of longer slices, in which so many elements come before its own."""
        numbering = Numbering(flat_strides(self.shape, axes), first)
        return self._replace(numbering=numbering) if first else self

    def operands(self, seen: Sequence[DType]) -> list[Operand]:
        """One for each of :meth:`arrays`. The data is read in the dtypes ``seen``."""
        operands = [streamed(x, self.shape, slot, seen[slot]) for slot, x in enumerate(self.data)]
        if self.weights is not None:
            operands.append(streamed(self.weights, self.shape, WEIGHTS, F64))
        if self.where is not None:
            copy = Copy.CAST if self.masks else None  # the masks are combined in its buffer
            operands.append(streamed(self.where, self.shape, MASK, BOOL, copy))
        if self.labels is not None:
            is_wide = self.labels.itemsize == 8 or self.labels.dtype.kind == "u"
            operands.append(streamed(self.labels, self.shape, LABELS, I64 if is_wide else I32))
        for mask in self.masks:
            copy = Copy.HIDE if any(one.slot == MASK for one in operands) else Copy.INVERT
            operands.append(streamed(mask, self.shape, MASK, BOOL, copy))
        return operands


class Bound(NamedTuple):
    """A specialization, bound to the values of its parameters."""

    specialization: Specialization
    params: tuple[Any, ...]
    cost: int = 1  # how many times as long as usual an element takes

    def specialized(self, **changes: Any) -> Bound:
        if "output" in changes:
            changes["output"] = kernel_type(changes["output"])
        return self._replace(specialization=self.specialization._replace(**changes))


class Trip(NamedTuple):
    """One trip through memory, as a planner is given it. Its step must keep none of the arrays."""

    inputs: Inputs  # an order statistic's weights are the second of their ``data``
    axes: Shape
    # Each has an axis for each of the inputs'. An order statistic's has one more, first, for the
    # results of one slice.
    results: Sequence[Array]
    ops: Sequence[Bound] = ()
    roles: Sequence[Mapping[str, Any]] = ()  # for each result, if it is not that of its op
    any_length: bool = False
    is_tiny: bool = False  # the step will be given any shape and layout of the same rank
    is_c_ordered: bool = False  # the results will be so, whatever their shape

    def arrays(self) -> tuple[Array, ...]:
        return (*self.inputs.arrays(), *self.results)

    def result_roles(self) -> Iterator[tuple[Array, Mapping[str, Any]]]:
        roles = self.roles or [{"kernel": number} for number in range(len(self.results))]
        return zip(self.results, roles, strict=True)

    def viewer(self) -> Callable[[Sequence[Array]], Trip]:
        """A function that makes the same views of the arrays that a step is given."""
        layouts = [(array.shape, array.strides) for array in self.arrays()]
        blank = self._replace(
            inputs=self.inputs.replaced(iter([np.empty(0)] * len(layouts))), results=()
        )

        def view(arrays: Sequence[Array]) -> Trip:
            views = (as_strided(a, *layout) for a, layout in zip(arrays, layouts, strict=True))
            return blank._replace(inputs=blank.inputs.replaced(views), results=list(views))

        return view


def by_facts(trip: Trip, facts_of: Step, plan: Callable[[Trip, Any], Step]) -> Step:
    """A step whose plan depends on some facts about the values. It keeps one for each that it
    meets."""
    view, variants = trip.viewer(), dict[Any, Step]()

    def step(arrays: tuple[Array, ...], by: Any) -> Any:
        if (chosen := variants.get(facts := facts_of(arrays, by))) is None:
            if len(variants) >= _MOST_VARIANTS:
                variants.clear()
            chosen = variants[facts] = plan(view(arrays), facts)
        return chosen(arrays, by)

    return step


def in_turn(steps: Sequence[Step]) -> Step:
    """It stops at the first fault."""

    def step(arrays: tuple[Array, ...], by: Any) -> Any:
        for one in steps:
            if fault := one(arrays, by):
                return fault
        return None

    return steps[0] if len(steps) == 1 else step


def launching(job: Job, ops: Sequence[Bound]) -> Step:
    run, params = job.run, pack(ops)

    def step(arrays: tuple[Array, ...], _: Any) -> None:
        run(params, arrays)

    vars(step)["job"] = job  # for those who describe it, or move it
    return step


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
    if options.get("skipna") and not options.get("weighted"):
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
    """In ``out`` the groups lie along the first of the reduced axes."""
    first, stride = out[(*[slice(None)] * axes[0], slice(1))], out.strides[axes[0]]
    offset = (out.shape[axes[0]] - 1) * max(0, -stride)
    return per_slice(first, shape, axes, group_stride=stride, offset=offset, **role)


def accumulators(
    fields: Mapping[str, Array], shape: Shape, axes: Shape, size: int, stage: int = AFTER_TILE
) -> list[Operand]:
    """One for each field: of the slices, or of ``size`` groups of each."""
    describe: Any = group_result if size else per_slice
    return [describe(a, shape, axes, stage=stage, field=name) for name, a in fields.items()]


carried = functools.partial(accumulators, stage=BEFORE_TILE)


def kernel_of(specialization: Specialization) -> Kernel:
    return map_kernel(specialization) if specialization.map else kernel(specialization)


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
    rest = operands, cost, any_length, None, inputs.numbering
    if not (job := memo.recall(key := (Job, inputs.shape, axes, specializations, *rest))):
        work = Work(inputs.shape, axes, list(map(kernel_of, specializations)), *rest)
        job = memo.remember(key, _for_all_pairs(work) or Job.of(work))
    return job


def _for_all_pairs(work: Work) -> Job | None:
    if not getattr(work.kernels[0].specialization.arithmetic, "crossed", None):
        return None
    from . import pairs  # which few programs need

    return pairs.job_for(work)


def reducers_job(trip: Trip) -> Job:
    inputs, axes = trip.inputs, trip.axes
    results = [per_slice(out, inputs.shape, axes, **role) for out, role in trip.result_roles()]
    return job_for(trip.ops, inputs, axes, results, trip.any_length)


def reducers(trip: Trip) -> Step:
    """For the trip's ops, over its axes. The results must not overlap the inputs."""
    return launching(reducers_job(trip), trip.ops)


def written(op: Bound, inputs: Inputs, out: Array) -> Operand:
    """For an op that writes an element for each one read. ``out`` may be one of the inputs
    exactly, but must not overlap them otherwise."""
    assert op.specialization.output is not None and out.shape == inputs.shape
    # In place, overlapping vectors would read what was just written.
    in_place = any(np.may_share_memory(out, array) for array in inputs.arrays())
    copy = Copy.CAST if in_place else None
    output = streamed(out, out.shape, OUTPUT, op.specialization.output, copy)
    return output._replace(stage=AFTER_BLOCK)


def elementwise_job(op: Bound, inputs: Inputs, out: Array, any_length: bool = False) -> Job:
    return job_for([op], inputs, (), [written(op, inputs, out)], any_length)


def whole(op: Bound, inputs: Inputs, dtype: DType = BOOL) -> Callable[..., Any]:
    """A function from arrays like the ``inputs`` to one reducer's result for all of them. It serves
    the checks and the planners."""
    layouts = [(array.shape, array.strides, array.dtype) for array in inputs.arrays()]
    key = (whole, op, inputs.shape, inputs.where is None, dtype, *layouts)
    if known := memo.recall(key):
        return known
    step = reducers(Trip(inputs, tuple(range(len(inputs.shape))), [np.empty((), dtype)], [op]))

    def find(*arrays: Array) -> Any:
        step((*arrays, result := np.empty((), dtype)), None)
        return result.item()

    return memo.remember(key, find)


def any_negative(inputs: Inputs, skipna: bool = False) -> bool:
    """In the first of the inputs."""
    if math.prod(inputs.shape) <= _FEW and len(inputs.arrays()) == 1:
        return bool(np.count_nonzero(inputs.data[0] < 0))
    dtypes = [array.dtype.newbyteorder("=") for array in inputs.data]
    params, flags = [dtypes[0].type(0), np.float64(0)], {"masked": inputs.masked, "skipna": skipna}
    return whole(bind(Some, dtypes, params, formula=Test.lessThan, **flags), inputs)(
        *inputs.arrays()
    )


def has_scale(op: Bound) -> bool:
    """For its float64 elements."""
    reducer = op.specialization.arithmetic(op.specialization, ())
    is_scaled = isinstance(reducer, Scaled) and bool(reducer.scaled_operands())
    return is_scaled and F64 in op.specialization.inputs


def moderation(op: Bound, inputs: Inputs) -> Callable[[Sequence[Array]], bool] | None:
    """For an op that scales its operands: a function from a step's arrays to whether none needs it.

    Where elements come one by one, a gap or a zero has a scale of its own, and scales that differ
    make ``combine`` slow. So it pays to look first.
    """
    if not has_scale(op):
        return None
    extreme, floats = (
        bind(SomeExtreme, [F64]),
        enumerate(inputs.data[: len(op.specialization.inputs)]),
    )
    looks = [(n, whole(extreme, Inputs(x.shape, (x,)))) for n, x in floats if x.dtype.kind == "f"]
    return lambda arrays: not any(look(arrays[number]) for number, look in looks)


def moderation_of_all(
    ops: Sequence[Bound], inputs: Inputs
) -> Callable[[Sequence[Array]], bool] | None:
    """The same for any of some ops. Each would look at the same arrays."""
    return next(filter(None, (moderation(op, inputs) for op in ops)), None)


def transform(op: Bound, data: Sequence[Array], out: Array) -> None:
    """Run an element-wise op."""
    if out.size:
        elementwise_job(op, Inputs(out.shape, tuple(data)), out).run(pack([op]), (*data, out))


def copy(source: Array, out: Array) -> None:
    """As ``np.copyto`` does, on every thread."""
    transform(bind(Same, [source.dtype], output=source.dtype), [source], out)
