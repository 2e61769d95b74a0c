"""Glue nodes that change shapes, pick elements or multiply matrices.

A shape, a list of axes or a slice's bound is an input like any other, so it may be computed at
run time. Where its value is ``known`` as the graph is built, so is more of the result's shape.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba.arrays import Symbol
from nd4numba.dtypes import INT64, DType, promote
from nd4numba.ops import Range, Sum
from nd4numba.shape import broadcast_shapes, normalize_axes, normalize_axis

from .glue import KINDS, Kind, Var, cast, graph_of, node

END = 2**63 - 1


def is_static(shape: Any) -> bool:
    return shape is not None and None not in shape


def _integers(given: Any) -> Var:
    """Several integers, of which some may be variables, as one vector."""
    if isinstance(given, Symbol):
        return given
    items = list(given) if isinstance(given, Sequence) or np.ndim(given) else [given]
    if not any(isinstance(item, Symbol) for item in items):
        return np.array([operator.index(item) for item in items], INT64)
    return concatenate(
        [reshape(cast(i, INT64), 1) if isinstance(i, Symbol) else _integers(i) for i in items]
    )


def entries(vector: Var) -> Any:
    """A vector's values, or ``None`` for each if only their number is known, or ``None``."""
    if vector.known is not None:
        return tuple(np.ravel(vector.known).tolist())
    if not is_static(vector.shape):
        return None
    if math.prod(vector.shape) > 64:
        raise ValueError(
            f"a shape or a list of axes has {math.prod(vector.shape)} entries; at most 64 fit"
        )
    return (None,) * math.prod(vector.shape)


def _tuple(array: Any) -> tuple[int, ...]:
    return tuple(np.ravel(array).tolist())


def shape_of(x: Var) -> Var:
    """The shape of ``x`` at run time, as a vector of int64."""
    return node("shape", x)


def extent(x: Var, axis: int) -> Var:
    return take(shape_of(x), axis)


KINDS["shape"] = Kind(
    lambda x: np.array(x.shape, INT64),
    lambda x: ((None if x.shape is None else len(x.shape),), INT64),
)


def reshape(x: Var, shape: Any, zero_copies: bool = False) -> Var:
    """With ``zero_copies``, as in ONNX, an extent of 0 stands for that of ``x``."""
    return node("reshape", x, _integers(shape), zero_copies=zero_copies)


def _new_shape(old: Any, new: Sequence[Any], zero_copies: bool) -> tuple[Any, ...]:
    if zero_copies and 0 in new:
        if old is not None and 0 in new[len(old) :]:
            raise ValueError(f"reshape: shape {old} has no extent to copy into {new}")
        return tuple((old and old[i]) if n == 0 else n for i, n in enumerate(new))
    return tuple(new)


def _infer_reshape(x: Var, shape: Var, zero_copies: bool) -> tuple[Any, DType]:
    new = entries(shape)
    if new is None:
        return None, x.dtype
    new = _new_shape(x.shape, new, zero_copies)
    if is_static(x.shape) and is_static(new):
        return np.broadcast_to(False, x.shape).reshape(new).shape, x.dtype
    return tuple(None if n is None or n < 0 else n for n in new), x.dtype


def _vjp_shape(g: Var, out: Var, x: Var, *_: Var, **__: Any) -> list[Var]:
    return [reshape(g, shape_of(x))]


KINDS["reshape"] = Kind(
    lambda x, shape, zero_copies: x.reshape(_new_shape(x.shape, _tuple(shape), zero_copies)),
    _infer_reshape,
    _vjp_shape,
)


def transpose(x: Var, axes: Sequence[int] | None = None) -> Var:
    if axes is not None:
        if len(normalize_axes("transpose", tuple(axes), len(axes))) != len(
            axes if x.shape is None else x.shape
        ):
            raise ValueError(f"transpose: axes {tuple(axes)} do not fit shape {x.shape}")
        axes = tuple(int(axis) % len(axes) for axis in axes)
    return node("transpose", x, axes=axes)


def _infer_transpose(x: Var, axes: Any) -> tuple[Any, DType]:
    if axes is None:
        return x.shape and x.shape[::-1], x.dtype
    return tuple(x.shape and x.shape[axis] for axis in axes), x.dtype


KINDS["transpose"] = Kind(
    np.transpose,
    _infer_transpose,
    lambda g, out, x, axes: [transpose(g, axes and np.argsort(axes).tolist())],
)


def squeeze(x: Var, axis: Any = None) -> Var:
    return node("squeeze", x) if axis is None else node("squeeze", x, _integers(axis))


def _infer_squeeze(x: Var, axes: Var = None) -> tuple[Any, DType]:
    if axes is None:
        return (tuple(n for n in x.shape if n != 1) if is_static(x.shape) else None), x.dtype
    listed = entries(axes)
    if x.shape is None or listed is None:
        return None, x.dtype
    if None in listed:
        return (None,) * (len(x.shape) - len(listed)), x.dtype
    gone = normalize_axes("squeeze", listed, len(x.shape))
    if any(x.shape[axis] not in (1, None) for axis in gone):
        raise ValueError(f"squeeze: axes {gone} of shape {x.shape} do not all have length 1")
    return tuple(n for axis, n in enumerate(x.shape) if axis not in gone), x.dtype


KINDS["squeeze"] = Kind(lambda x, *axes: x.squeeze(*map(_tuple, axes)), _infer_squeeze, _vjp_shape)


def unsqueeze(x: Var, axis: Any) -> Var:
    return node("unsqueeze", x, _integers(axis))


def _infer_unsqueeze(x: Var, axes: Var) -> tuple[Any, DType]:
    listed = entries(axes)
    if x.shape is None or listed is None:
        return None, x.dtype
    rank = len(x.shape) + len(listed)
    if None in listed:
        return (None,) * rank, x.dtype
    new, old = normalize_axes("expand_dims", listed, rank), iter(x.shape)
    return tuple(1 if axis in new else next(old) for axis in range(rank)), x.dtype


KINDS["unsqueeze"] = Kind(
    lambda x, axes: np.expand_dims(x, _tuple(axes)), _infer_unsqueeze, _vjp_shape
)


def broadcast(x: Var, shape: Any) -> Var:
    """Broadcast ``x`` and ``shape`` against each other, as ONNX's ``Expand`` does."""
    return node("broadcast", x, _integers(shape))


def broadcast_like(x: Var, *others: Var) -> Var:
    x = graph_of([x, *others]).lift(x)
    for other in others:
        if not (is_static(x.shape) and x.shape == other.shape):
            x = broadcast(x, shape_of(other))
    return x


def _infer_broadcast(x: Var, shape: Var) -> tuple[Any, DType]:
    listed = entries(shape)
    source = shape.op is not None and shape.op.opName() == "shape"
    return broadcast_shapes(
        "broadcast_to", [x.shape, shape.op.arg().shape if source else listed]
    ), x.dtype


KINDS["broadcast"] = Kind(
    lambda x, shape: np.broadcast_to(x, broadcast_shapes("broadcast_to", [x.shape, _tuple(shape)])),
    _infer_broadcast,
    lambda g, out, x, shape: [g],
)


def _stretched_axes(wide: Sequence[int], narrow: Sequence[int]) -> list[int]:
    padded = (1,) * (len(wide) - len(narrow)) + tuple(narrow)
    return [axis for axis, (n, m) in enumerate(zip(wide, padded, strict=True)) if n != m]


KINDS["stretched_axes"] = Kind(
    lambda wide, narrow: np.array(_stretched_axes(wide, narrow), INT64),
    lambda wide, narrow: ((None,), INT64),
)


def fitted(g: Var, x: Var) -> Var:
    """A gradient summed over what was broadcast, with the shape and dtype of ``x``."""
    if not (is_static(g.shape) and is_static(x.shape)):
        total = Sum()
        total.update(
            x=g,
            axesInput=node("stretched_axes", shape_of(g), shape_of(x)),
            isEmptyReduce=True,
            keepDims=True,
        )
        g = node("shaped_as", total.outputVariable(), x)
    elif g.shape != x.shape:
        axes = _stretched_axes(g.shape, x.shape)
        g = reshape(Sum(g, axes).outputVariable() if axes else g, x.shape)
    return cast(g, x.dtype)


KINDS["shaped_as"] = Kind(
    lambda g, x: g.reshape(x.shape), lambda g, x: (x.shape, g.dtype), _vjp_shape
)


def concatenate(parts: Sequence[Var], axis: int = 0) -> Var:
    return node("concatenate", *parts, axis=operator.index(axis))


def stack(parts: Sequence[Var], axis: int = 0) -> Var:
    graph = graph_of(parts)
    return concatenate([unsqueeze(graph.lift(part), axis) for part in parts], axis)


def _infer_concatenate(*parts: Var, axis: int) -> tuple[Any, DType]:
    dtype = promote(*(part.dtype for part in parts))
    shapes = [part.shape for part in parts]
    if None in shapes:
        return None, dtype
    axis = normalize_axis("concatenate", axis, len(shapes[0]))
    columns = list(zip(*shapes, strict=False))
    others = [set(column) - {None} for index, column in enumerate(columns) if index != axis]
    if len(set(map(len, shapes))) > 1 or any(len(extents) > 1 for extents in others):
        raise ValueError(f"concatenate: shapes {shapes} differ off axis {axis}")
    shape = [next(iter(extents), None) for extents in others]
    shape.insert(axis, sum(columns[axis]) if is_static(columns[axis]) else None)
    return tuple(shape), dtype


def _vjp_concatenate(g: Var, out: Var, *parts: Var, axis: int) -> list[Var]:
    pieces, start = [], 0
    for part in parts:
        stop = start + extent(part, axis)
        pieces.append(sliced(g, slice(start, stop), axis))
        start = stop
    return pieces


KINDS["concatenate"] = Kind(
    lambda *parts, axis: np.concatenate(parts, axis), _infer_concatenate, _vjp_concatenate
)


def sliced(x: Var, key: slice, axis: int) -> Var:
    step = 1 if key.step is None else operator.index(key.step)
    if step == 0:
        raise ValueError("a slice's step cannot be 0")
    start, stop = (0, END) if step > 0 else (END, -END)
    bounds = [start if key.start is None else key.start, stop if key.stop is None else key.stop]
    return node("slice", x, *map(_integers, bounds), step=step, axis=axis)


def _replaced(x: Var, axis: int, name: str, new: Any) -> Any:
    """The shape of ``x`` with one axis replaced by ``new(its extent)``."""
    if x.shape is None:
        return None
    axis = normalize_axis(name, axis, len(x.shape))
    middle = new(x.shape[axis])
    return None if middle is None else (*x.shape[:axis], *middle, *x.shape[axis + 1 :])


def _infer_slice(x: Var, start: Var, stop: Var, step: int, axis: int) -> tuple[Any, DType]:
    def length(n: int | None) -> tuple[int | None]:
        if n is None or start.known is None or stop.known is None:
            return (None,)
        return (len(range(n)[start.known.item() : stop.known.item() : step]),)

    return _replaced(x, axis, "slice", length), x.dtype


def _along(array: Any, axis: int, key: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * normalize_axis("index", axis, array.ndim), key)


def positions(length: Var) -> Var:
    return Range(0, length, dataType=INT64).outputVariable()


def _vjp_slice(g: Var, out: Var, x: Var, start: Var, stop: Var, step: int, axis: int) -> list[Var]:
    taken = sliced(positions(extent(x, axis)), slice(start, stop, step), 0)
    return [node("untake", g, taken, x, axis=axis)]


KINDS["slice"] = Kind(
    lambda x, start, stop, step, axis: x[_along(x, axis, slice(start.item(), stop.item(), step))],
    _infer_slice,
    _vjp_slice,
)


def take(x: Var, indices: Var, axis: int = 0) -> Var:
    return node("take", x, indices, axis=operator.index(axis))


def _infer_take(x: Var, indices: Var, axis: int) -> tuple[Any, DType]:
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {indices.dtype}")

    def shape(n: int | None) -> Any:
        if (
            n is not None
            and indices.known is not None
            and ((indices.known >= n) | (indices.known < -n)).any()
        ):
            raise IndexError(
                f"index {indices.known} is out of bounds for axis {axis} with size {n}"
            )
        return indices.shape

    return _replaced(x, axis, "take", shape), x.dtype


def _untake(g: Any, indices: Any, like: Any, axis: int) -> Any:
    """Repeated indices add up in float64, as any sum does."""
    total = np.zeros(like.shape)
    np.add.at(total, _along(total, axis, indices), g.astype(total.dtype, copy=False))
    return total.astype(g.dtype, copy=False)


KINDS["take"] = Kind(
    np.take,
    _infer_take,
    lambda g, out, x, indices, axis: [node("untake", g, indices, x, axis=axis)],
)
KINDS["untake"] = Kind(
    _untake,
    lambda g, indices, like, axis: (like.shape, g.dtype),
    lambda g, out, given, indices, like, axis: [take(g, indices, axis)],
)


def index(x: Var, key: Any) -> Var:
    """NumPy's indexing, as a chain of slices and takes."""
    items = [
        np.asarray(k) if isinstance(k, list) else k
        for k in (key if isinstance(key, tuple) else (key,))
    ]
    picks = [k for k in items if k is not None and k is not ... and not isinstance(k, slice)]
    lists = [k for k in picks if getattr(k, "shape", ()) != ()]
    if (lists and len(picks) > 1) or any(
        isinstance(k, bool) or getattr(k, "dtype", INT64).kind == "b" for k in picks
    ):
        if not is_static(x.shape) or any(isinstance(k, Symbol) for k in picks):
            raise IndexError(
                "a mask, or an index array beside other indices, needs a known shape and "
                "constant indices; use where= or np.where"
            )
        return take(reshape(x, -1), np.arange(math.prod(x.shape)).reshape(x.shape)[key])
    dots = [place for place, k in enumerate(items) if k is ...]
    if len(dots) > 1 or (
        x.shape is not None and sum(k is not None for k in items) - len(dots) > len(x.shape)
    ):
        raise IndexError(f"too many indices for a variable of shape {x.shape}")
    # Axes are counted from the end after an ellipsis, so the rank need not be known. Working
    # outward from it leaves the places of the others as they were.
    split = dots[0] if dots else len(items)
    for side, sign in ((items[:split], 1), (items[:split:-1], -1)):
        for place, k in reversed(list(enumerate(side))):
            before = sum(other is not None for other in side[:place])
            axis = before if sign > 0 else -1 - before
            if k is None:
                x = unsqueeze(x, axis)
            elif not isinstance(k, slice):
                x = take(x, k, axis)
            elif any(bound is not None for bound in (k.start, k.stop, k.step)):
                x = sliced(x, k, axis)
    return x


def matmul(a: Var, b: Var) -> Var:
    return node("matmul", a, b)


def _infer_matmul(a: Var, b: Var) -> tuple[Any, DType]:
    dtype = np.matmul(np.ones(1, a.dtype), np.ones(1, b.dtype)).dtype
    if a.shape is None or b.shape is None:
        return None, dtype
    inner = {*a.shape[-1:], *b.shape[-2:][:1]} - {None}
    if not a.shape or not b.shape or len(inner) > 1:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} do not align")
    batch = broadcast_shapes("matmul", [a.shape[:-2], b.shape[:-2]])
    return (*batch, *a.shape[-2:-1], *b.shape[1:][-1:]), dtype


def swap_last(x: Var) -> Var:
    return transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def _vjp_matmul(g: Var, out: Var, a: Var, b: Var) -> list[Var]:
    left, right = a, b
    if b.ndim == 1:
        g, right = unsqueeze(g, -1), unsqueeze(b, -1)
    if a.ndim == 1:
        g, left = unsqueeze(g, -2), unsqueeze(a, 0)
    of_right = matmul(swap_last(left), g)
    return [matmul(g, swap_last(right)), squeeze(of_right, -1) if b.ndim == 1 else of_right]


KINDS["matmul"] = Kind(np.matmul, _infer_matmul, _vjp_matmul)
