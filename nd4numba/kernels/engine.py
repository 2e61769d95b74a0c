"""What the ops call: :func:`reduce`, :func:`scan` and :func:`transform` on checked arrays."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd4numba.shape import LANES, Shape, reduced_shape, round_up, slice_length

from .fold import Arithmetic, Variant
from .job import Job, build
from .loops import kernel
from .movers import COPY, HIDE, INVERT
from .routes import Array, Flow, Port
from .tables import AFTER_TILE, BEFORE_TILE, MASK, OUTPUT, WEIGHTS
from .vector import BOOL, F64, DType

States = list[Array]  # one array per field of a fold's state

# A scan of fewer slices than this is cut into segments, to fill the lanes and the threads.
_SEGMENTS = 256
_SEGMENT_ELEMENTS = 1 << 16


class Operands(NamedTuple):
    """Arrays that broadcast to ``shape``."""

    shape: Shape
    inputs: tuple[Array, ...]
    weights: Array | None = None
    where: Array | None = None  # True where an element counts
    hidden: tuple[Array, ...] = ()  # True where it does not

    @property
    def masked(self) -> bool:
        return self.where is not None or bool(self.hidden)

    def arrays(self) -> list[Array]:
        return [
            *self.inputs,
            *(a for a in (self.weights, self.where) if a is not None),
            *self.hidden,
        ]

    def viewed(self, view: Callable[[Array], Array]) -> Operands:
        """The same operands, each seen through one change of view."""

        def see(array: Any) -> Any:
            return None if array is None else view(np.broadcast_to(array, self.shape))

        inputs = tuple(map(see, self.inputs))
        return Operands(
            inputs[0].shape,
            inputs,
            see(self.weights),
            see(self.where),
            tuple(map(see, self.hidden)),
        )


class Task(NamedTuple):
    """A kernel and the values of its parameters."""

    variant: Variant
    params: tuple[Any, ...]


def task(
    kind: type[Arithmetic], inputs: Sequence[DType], params: Sequence[Any] = (), **options: Any
) -> Task:
    """``params`` are NumPy scalars: their dtypes pick the kernel, their values do not."""
    if options.get("skipna"):
        options["skipna"] = any(dtype.kind not in "biu" for dtype in inputs)
    return Task(
        Variant(kind, tuple(inputs), tuple(p.dtype for p in params), **options), tuple(params)
    )


def pack(tasks: Sequence[Task]) -> Array:
    words = (np.asarray(value).tobytes().ljust(8, b"\0") for one in tasks for value in one.params)
    return np.frombuffer(b"".join(words), np.uint8)


def _strides(array: Array, shape: Shape) -> Shape:
    own = (stride if n > 1 else 0 for n, stride in zip(array.shape, array.strides, strict=True))
    return (0,) * (len(shape) - array.ndim) + tuple(own)


def _flows(operands: Operands, variant: Variant) -> list[Flow]:
    def flow(
        array: Array, slot: int, seen_as: DType, mode: str = COPY, staged: bool = False
    ) -> Flow:
        return Flow(_strides(array, operands.shape), array.dtype, slot, seen_as, mode, staged)

    flows = [flow(x, slot, variant.inputs[slot]) for slot, x in enumerate(operands.inputs)]
    if operands.weights is not None:
        flows.append(flow(operands.weights, WEIGHTS, F64))
    if operands.where is not None:
        flows.append(flow(operands.where, MASK, BOOL, staged=bool(operands.hidden)))
    for index, mask in enumerate(operands.hidden):
        flows.append(
            flow(mask, MASK, BOOL, HIDE if index or operands.where is not None else INVERT)
        )
    return flows


def _port(
    array: Array, shape: Shape, axes: Shape, when: int, member: int, field: int | None = None
) -> Port:
    """``array`` has the shape of a result, with or without the reduced axes kept."""
    assert array.shape in (reduced_shape(shape, axes, False), reduced_shape(shape, axes, True))
    strides = list(_strides(array, array.shape))
    for axis in axes if array.ndim < len(shape) else ():
        strides.insert(axis, 0)
    return Port(tuple(strides), array.dtype, when, member, field)


def reduction(
    tasks: Sequence[Task], operands: Operands, axes: Shape, outputs: Sequence[Array]
) -> Job:
    """The job behind :func:`reduce`, for a caller that will run it again."""
    ports = tuple(_port(out, operands.shape, axes, AFTER_TILE, i) for i, out in enumerate(outputs))
    variants = tuple(one.variant for one in tasks)
    return build(operands.shape, axes, variants, tuple(_flows(operands, variants[0])), ports)


def reduce(
    tasks: Sequence[Task], operands: Operands, axes: Shape, outputs: Sequence[Array]
) -> None:
    """Run several folds in one trip through memory. Outputs must not overlap the operands."""
    if outputs[0].size:
        reduction(tasks, operands, axes, outputs).run(pack(tasks), *operands.arrays(), *outputs)


def partial_states(tasks: Sequence[Task], operands: Operands, axes: Shape) -> list[States]:
    """Like :func:`reduce` with the axes kept, but stop before ``finish``."""
    shape = reduced_shape(operands.shape, axes, True)
    states = [[np.empty(shape, field) for field in kernel(one.variant).fields] for one in tasks]
    if math.prod(shape):
        ports = tuple(
            _port(array, operands.shape, axes, AFTER_TILE, i, j)
            for i, state in enumerate(states)
            for j, array in enumerate(state)
        )
        variants = tuple(one.variant for one in tasks)
        job = build(operands.shape, axes, variants, tuple(_flows(operands, variants[0])), ports)
        job.run(pack(tasks), *operands.arrays(), *(array for state in states for array in state))
    return states


def _laid_out(state: States) -> tuple[Array, States, int]:
    """Copy a state into the form that kernels read: its fields end to end, each padded."""
    size, shape = state[0].size, state[0].shape
    capacity = round_up(size, LANES)
    memory = np.zeros(capacity * sum(field.itemsize for field in state), np.uint8)
    views, start = [], 0
    for field in state:
        views.append(memory[start : start + size * field.itemsize].view(field.dtype).reshape(shape))
        views[-1][...] = field
        start += capacity * field.itemsize
    return memory, views, capacity


def _invoke(address: int, *arguments: int) -> None:
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(arguments))(address)(*arguments)


def merge_states(variant: Variant, a: States, b: States) -> States:
    (left, merged, capacity), (right, _, _) = (
        _laid_out(a),
        _laid_out([np.broadcast_to(f, a[0].shape) for f in b]),
    )
    _invoke(
        kernel(variant).addresses["merge"],
        left.ctypes.data,
        right.ctypes.data,
        capacity,
        0,
        0,
        0,
        a[0].size,
        0,
    )
    return merged


def finish_states(one: Task, state: States) -> Array:
    """The result of a state, not yet rounded to the output's dtype."""
    made, params = kernel(one.variant), pack([one])
    memory, _, capacity = _laid_out(state)
    result = np.empty(capacity, made.result)
    _invoke(
        made.addresses["finish"],
        memory.ctypes.data,
        capacity,
        state[0].size,
        params.ctypes.data,
        result.ctypes.data,
    )
    return result[: state[0].size].reshape(state[0].shape)


def _stream(
    one: Task, operands: Operands, axes: Shape, out: Array, carry: States | None = None
) -> None:
    assert one.variant.output is not None and out.shape == operands.shape
    if not out.size:
        return
    arrays = operands.arrays()
    # In place, overlapping vectors would read what was just written.
    in_place = any(np.may_share_memory(out, array) for array in arrays)
    output = Flow(_strides(out, out.shape), out.dtype, OUTPUT, one.variant.output, staged=in_place)
    ports = tuple(
        _port(array, out.shape, axes, BEFORE_TILE, 0, i) for i, array in enumerate(carry or ())
    )
    job = build(out.shape, axes, (one.variant,), (*_flows(operands, one.variant), output), ports)
    job.run(pack([one]), *arrays, out, *(carry or ()))


def transform(one: Task, inputs: Sequence[Array], out: Array) -> None:
    """Run a map. ``out`` may be one of the inputs exactly, but must not overlap otherwise."""
    _stream(one, Operands(out.shape, tuple(inputs)), (), out)


def scan(
    fold: Task,
    operands: Operands,
    axes: Shape,
    out: Array,
    dtype: DType,
    exclusive: bool,
    carry: States | None = None,
) -> None:
    """Write a fold's running result along ``axes``, in C order, starting from ``carry``."""
    shape = operands.shape
    length = slice_length(shape, axes)
    few = out.size >= _SEGMENT_ELEMENTS and length >= _SEGMENTS > out.size // length
    if not (few and getattr(fold.variant.kind, "commutes", False)):
        variant = fold.variant._replace(output=dtype, params=(*fold.variant.params, BOOL))
        _stream(Task(variant, (*fold.params, np.bool_(exclusive))), operands, axes, out, carry)
        return

    # Segments of the outermost axis become slices of their own, each starting from the merged
    # totals of those before it. An odd length keeps them out of each other's cache sets.
    axis = next(axis for axis in axes if shape[axis] > 1)
    each = (shape[axis] - 1) // _SEGMENTS + 1 | 1
    count = shape[axis] // each
    before: Any = (slice(None),) * axis

    def head(array: Array) -> Array:
        return array[(*before, slice(count * each))].reshape(
            *shape[:axis], count, each, *shape[axis + 1 :]
        )

    def rest(array: Array) -> Array:
        return array[(*before, slice(count * each, None))]

    inner = tuple(other + (other >= axis) for other in axes)
    segments = operands.viewed(head)
    if carry is None:
        carry = partial_states([fold], operands.viewed(lambda a: a[(*before, slice(0))]), axes)[0]
    totals = partial_states([fold], segments, inner)[0]
    running = running_states(
        fold.variant,
        [
            np.concatenate([np.expand_dims(c, axis), t], axis)
            for c, t in zip(carry, totals, strict=True)
        ],
        axis,
    )
    scan(
        fold,
        segments,
        inner,
        head(out),
        dtype,
        exclusive,
        [f[(*before, slice(count))] for f in running],
    )
    scan(
        fold,
        operands.viewed(rest),
        axes,
        rest(out),
        dtype,
        exclusive,
        [f[(*before, count)] for f in running],
    )


def running_states(variant: Variant, state: States, axis: int) -> States:
    """Merge each state with all before it along ``axis``, in place, in doubling strides."""
    fields = [np.moveaxis(field, axis, 0) for field in state]
    stride = 1
    while stride < len(fields[0]):
        merged = merge_states(variant, [f[:-stride] for f in fields], [f[stride:] for f in fields])
        for field, new in zip(fields, merged, strict=True):
            field[stride:] = new
        stride *= 2
    return state
