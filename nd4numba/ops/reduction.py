"""The base of every reduction, and the one path on which functions and classes run them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import (
    BOOL,
    FLOAT64,
    Array,
    DType,
    Symbol,
    checked_dtype,
    data_of,
    is_float,
    operand,
)
from nd4numba.kernels import engine
from nd4numba.kernels.engine import Operands, Task
from nd4numba.kernels.fold import Fold
from nd4numba.kernels.folds.counts import NoneOf
from nd4numba.shape import Shape, normalize_axes, reduced_shape, slice_length

from .axes import AxisOp
from .base import adapter
from .descriptors import OpType

Axis: TypeAlias = int | Sequence[int] | None
Result: TypeAlias = Any  # a NumPy scalar or array, a masked array, a Dask array or a variable


class Folding(AxisOp):
    """An op that runs a fold over slices: a reduction or a scan."""

    fold: ClassVar[type[Fold]]
    option: ClassVar[str] = ""
    inputs: ClassVar[tuple[str, ...]] = ("x",)
    operand_names: ClassVar[tuple[str, ...]] = ("x", "weights", "where", "axesInput")

    isEmptyReduce = False
    axesInput: Any = None  # a graph may supply the axes at run time
    # Options that the functions set.
    dataType: Any = None
    skipna = False
    where: Any = None
    weights: Any = None
    initial: Any = None

    @classmethod
    def of_function(
        cls, name: str, x: Any, axis: Axis, dtype: Any, out: Any, where: Any, **options: Any
    ) -> Self:
        """The op that a function call stands for, with NumPy's conventions. It is in no
        graph yet."""
        op = cls()
        op.function, op.x, op.z = name, x, out
        if x is None or ("y" in options and options["y"] is None):
            raise TypeError(f"{name}: expected an array, got None")
        vars(op).update(
            {key: value for key, value in options.items() if value is not None and value is not ...}
        )
        if where is not True:
            op.where = where
        if dtype is not None:
            op.dataType = checked_dtype(name, dtype)
        if op.y is not None and type(x) in (bool, int, float):
            op.x = operand(name, x, operand(name, op.y).dtype)
        vars(op).update(op.operands())
        rank = op.rank()
        if axis is not None and not (rank == 0 and type(axis) is int and axis in (0, -1)):
            op._dimensions = (
                (tuple(axis) if isinstance(axis, Sequence) else (axis,))
                if rank is None
                else normalize_axes(name, axis, rank)
            )
            if not op._dimensions:
                op._dimensions, op.isEmptyReduce = None, True
        return op

    def operands(self) -> dict[str, Any]:
        found = {"x": operand(self.label, self.x)} if self.x is not None else {}
        for name in self.operand_names[1:]:
            if (value := getattr(self, name)) is not None:
                beside = found["x"].dtype if name in ("y", "weights") and found else None
                found[name] = operand(
                    self.label if name == "y" else f"{self.label}: {name}", value, beside
                )
        if "where" in found and found["where"].dtype != BOOL:
            raise TypeError(
                f"{self.label}: where has dtype {found['where'].dtype}; pass a bool array"
            )
        return found

    def input_types(self) -> list[DType]:
        found = self.operands()
        return [found[name].dtype for name in (*self.inputs, "weights") if name in found]

    def natural_type(self, dtype: DType) -> DType:
        """The result's dtype for inputs that promote to ``dtype``, unless another is asked for."""
        return arrays.float_type(dtype)

    def output_types(self, dtypes: Sequence[DType]) -> list[DType]:
        count = len(self.inputs) + (self.weights is not None)
        if len(dtypes) > count + 1 or any(map(is_float, dtypes[count:])):
            raise ValueError(
                f"{self.label}: expected {count} input dtype(s) and perhaps an integer one for "
                f"axes, got {dtypes}"
            )
        common = arrays.promote(*dtypes[:count])
        if self.dataType is None:
            return [self.natural_type(common)]
        wanted = checked_dtype(self.label, self.dataType)
        if is_float(common) and not is_float(wanted):
            raise TypeError(
                f"{self.label}: cannot reduce {common} to dtype={wanted}; round the result instead"
            )
        return [wanted]

    def check_target_type(self, given: DType, declared: DType) -> None:
        """A function casts its result as NumPy would, but never from a float to an integer."""
        same = self.function is None and self.op_type is OpType["REDUCE_SAME"]
        if is_float(declared) and is_float(given) and not same:
            return
        if self.function is None or is_float(declared) or (given == BOOL and declared != BOOL):
            super().check_target_type(given, declared)

    def working_type(self, declared: DType) -> DType:
        """What the result will be rounded to, as far as the arithmetic should care."""
        out = self.targets()[0]
        if out is None or self.dataType is not None or not is_float(out.dtype):
            return declared
        return checked_dtype(self.label, out.dtype)

    def axes(self, rank: int) -> Shape:
        if self.isEmptyReduce:
            return ()
        return self.dimensions or tuple(range(rank))

    def resolved(self) -> Self:
        """This op with the value of ``axesInput`` as its dimensions."""
        if self.axesInput is None:
            return self
        axes = np.ravel(self.axesInput).tolist()
        return self.detached(
            axesInput=None, dimensions=axes, isEmptyReduce=self.isEmptyReduce and not axes
        )

    def aligned(self) -> tuple[dict[str, Any], Any, Any]:
        """The operands as views that broadcast, their common shape, and the axes to reduce."""
        found = self.operands()
        found.pop("axesInput", None)
        shape = arrays.broadcast_shapes(self.label, [found[name].shape for name in self.inputs])
        if shape is None or self.axesInput is not None:
            return found, shape, None
        axes = self.axes(len(shape))
        weights = found.get("weights")
        if (
            weights is not None
            and weights.shape is not None
            and len(weights.shape) == len(axes) == 1 < len(shape)
        ):
            found["weights"] = weights[(slice(None), *[None] * (len(shape) - 1 - axes[0]))]
        for name in found.keys() - self.inputs:
            given = found[name].shape
            fits = given is None or (
                len(given) <= len(shape)
                and all(
                    n in (1, m, None) or m is None
                    for n, m in zip(given[::-1], shape[::-1], strict=False)
                )
            )
            if not fits:
                raise ValueError(
                    f"{self.label}: {name} of shape {self.operands()[name].shape} does not "
                    f"broadcast to {shape} with axis={self.dimensions}"
                )
        return found, shape, axes

    def seen_types(self, dtypes: Sequence[DType], result: DType) -> list[DType]:
        """The dtypes in which the kernel reads the inputs."""
        common = arrays.promote(*dtypes)
        if is_float(common) and not any(map(is_float, dtypes)):
            return [arrays.sum_type(dtype) for dtype in dtypes]  # int64 against uint64
        wide = is_float(common) and result == FLOAT64 and self.weights is None
        return [FLOAT64 if wide else common] * len(dtypes)

    def make_task(self, seen: Sequence[DType], result: DType, masked: bool) -> Task:
        fold, params = self.choose(seen, result)
        return engine.task(
            fold,
            seen,
            params,
            option=self.formula(),
            weighted=self.weights is not None,
            masked=masked,
            skipna=bool(self.skipna),
        )

    def formula(self) -> str:
        return self.option

    def choose(self, seen: Sequence[DType], result: DType) -> tuple[type[Fold], Sequence[Any]]:
        """The fold for these dtypes, and its parameters."""
        return self.fold, ()

    def gather(self, found: dict[str, Any], shape: Shape) -> Operands:
        def plain(name: str) -> Array | None:
            return data_of(found[name]) if name in found else None

        inputs = tuple(data_of(found[name]) for name in self.inputs)
        return Operands(
            shape, inputs, plain("weights"), plain("where"), arrays.masks_of(found.values())
        )

    def checked_target(self, shape: Shape, declared: DType, hint: str = "") -> Any:
        out = self.targets()[0]
        if out is not None:
            arrays.check_output(self.label, self.target_label, out, shape, hint)
            self.check_target_type(checked_dtype(self.label, out.dtype), declared)
        return out


class Reduction(Folding):
    """One result per slice."""

    keepDims = False

    def __init__(
        self,
        x: Any = None,
        dimensions: Any = None,
        *,
        keepDims: bool = False,
        isEmptyReduce: bool = False,
        z: Any = None,
    ) -> None:
        self.x, self.z = x, z
        self.dimensions, self.keepDims, self.isEmptyReduce = dimensions, keepDims, isEmptyReduce
        if x is not None:
            self.attach()

    def isKeepDims(self) -> bool:
        return self.keepDims

    def setKeepDims(self, keepDims: bool) -> None:
        self.update(keepDims=keepDims)

    def output_shapes(self) -> list[Any]:
        if self.axesInput is not None and not isinstance(self.axesInput, Symbol):
            return self.resolved().output_shapes()
        _, shape, axes = self.aligned()
        if axes is not None:
            self.check_slices(shape, axes)
            result: Any = reduced_shape(shape, axes, bool(self.keepDims))
        elif self.keepDims:
            result = shape and (None,) * len(shape)
        else:
            whole = self.axesInput is None and self._dimensions is None and not self.isEmptyReduce
            result = () if whole else None
        return [result] * self.output_count

    def check_slices(self, shape: Any, axes: Shape) -> None:
        """Refuse slices that have no result."""

    def check_operands(self, operands: Operands) -> None:
        """Refuse values that have no meaning, before anything is written."""

    def may_fail(self, operands: Operands) -> bool:
        """Whether :meth:`check_result` could refuse the result."""
        return False

    def is_repeatable(self, operands: Operands) -> bool:
        """Whether the job serves any later call with equal options, with no checks on values."""
        return self.initial != 0 and not self.may_fail(operands)  # as keys, -0.0 and 0 are equal

    def check_result(self, result: Array, mask: Any) -> None: ...

    def result_mask(self, emptied: Any) -> Any:
        return emptied

    def members(self) -> Sequence[Reduction]:
        """The one-output reductions that make this one up."""
        return [self]

    def is_trivial(self) -> bool:
        _, shape, axes = self.resolved().aligned()
        return slice_length(shape, axes) == 1

    def noOp(self) -> Any:
        """The result when every slice has one element: the fold of that element, in a new array."""
        self._require_input()
        if self.sameDiff is not None or any(map(arrays.is_chunked, self.operands().values())):
            return self.exec()
        if not self.is_trivial():
            raise ValueError(f"{self.label}: noOp() needs slices of one element; use exec()")
        return self._packed(self.reduced())

    def compute(self) -> list[Any]:
        if not self.is_trivial():
            return self.reduced()
        result = self.noOp()
        return [result] if self.output_count == 1 else list(result)

    def reduced(self) -> list[Any]:
        return Run(self.resolved().members()).results()


def tasks_for(
    ops: Sequence[Reduction], results: Sequence[DType], dtypes: Sequence[DType], masked: bool
) -> list[Task]:
    """Kernels that share their inputs, which are read as wide as any of them needs."""
    dtypes = [checked_dtype(ops[0].label, dtype) for dtype in dtypes]
    pairs = list(zip(ops, results, strict=True))
    seen = max((op.seen_types(dtypes, result) for op, result in pairs), key=lambda d: d[0].itemsize)
    return [op.make_task(seen, result, masked) for op, result in pairs]


class Run:
    """Reductions of the same operands, checked and ready for one trip through memory."""

    def __init__(self, ops: Sequence[Reduction]) -> None:
        self.ops = ops
        lead = max(ops, key=lambda op: op.weights is not None)
        self.found, shape, self.axes = lead.aligned()
        self.operands = lead.gather(self.found, shape)
        self.declared = [op.calculateOutputShape()[0] for op in ops]
        self.outs = [
            op.checked_target(d.shape, d.dataType, f" with keepdims={op.keepDims}")
            for op, d in zip(ops, self.declared, strict=True)
        ]
        results = [op.working_type(d.dataType) for op, d in zip(ops, self.declared, strict=True)]
        self.tasks = tasks_for(
            ops, results, [x.dtype for x in self.operands.inputs], self.operands.masked
        )
        for op in ops:
            op.check_operands(self.operands)

    def _destination(self, op: Reduction, shape: Shape, dtype: DType, out: Any) -> Array:
        if out is not None:
            unsafe = any(member.may_fail(self.operands) for member in self.ops) or arrays.overlaps(
                out, self.operands.arrays()
            )
            if not unsafe:
                return data_of(out)
            dtype = dtype if op.may_fail(self.operands) else out.dtype
        x = self.operands.inputs[0]
        strides = (
            reduced_shape(x.strides, self.axes, bool(op.keepDims))
            if x.shape == self.operands.shape
            else ()
        )
        return arrays.allocate(op.label, shape, dtype, strides)

    def results(self) -> list[Any]:
        operands, axes = self.operands, self.axes
        self.written = [
            self._destination(op, d.shape, d.dataType, out)
            for op, d, out in zip(self.ops, self.declared, self.outs, strict=True)
        ]
        kept = reduced_shape(operands.shape, axes, False)
        emptied = (
            emptied_slices(operands, axes).reshape(self.declared[0].shape)
            if operands.hidden
            else np.ma.nomask
        )
        engine.reduce(self.tasks, operands, axes, [result.reshape(kept) for result in self.written])
        masked = arrays.is_masked(self.found.values())
        for op, result in zip(self.ops, self.written, strict=True):
            if op.may_fail(operands):
                op.check_result(result, emptied)
        masks = [
            op.result_mask(emptied.copy() if index else emptied) if masked else None
            for index, op in enumerate(self.ops)
        ]
        return list(map(arrays.deliver, self.written, self.outs, masks))


def emptied_slices(operands: Operands, axes: Shape) -> Array:
    """Where masks hide a whole slice."""
    first, *others = operands.hidden
    emptied = np.empty(reduced_shape(operands.shape, axes, False), BOOL)
    task = engine.task(NoneOf, [BOOL], option="zero", masked=bool(others))
    engine.reduce([task], Operands(operands.shape, (first,), hidden=tuple(others)), axes, [emptied])
    return emptied


def evaluate(ops: Sequence[Reduction]) -> list[Result]:
    """Run functions' ops on whatever their operands are."""
    operands = [value for op in ops for value in op.operands().values()]
    if any(isinstance(value, Symbol) for value in operands):
        return [op.exec() for op in ops]
    if any(map(arrays.is_chunked, operands)):
        return adapter("dask").reduce(ops)
    return list(map(_returned, ops, Run(ops).results()))


def _returned(op: Reduction, result: Array) -> Result:
    return result[()] if result.ndim == 0 and op.z is None else result


_PREPARED: dict[Any, Any] = {}
_MOST_PREPARED = 512
_LARGE_RESULT = 1 << 28  # these take the path that explains a failure to allocate


def _is_plain_tuple(axis: Any) -> bool:
    return type(axis) is tuple and set(map(type, axis)) <= {int}


def _with_operands(key: Any, where: Any, options: dict[str, Any]) -> tuple[list[Array], Any]:
    """The plain arrays among the options, and the key extended by their layouts and the rest."""
    others = [a for a in (options.get("y"), options.get("weights"), where) if type(a) is np.ndarray]
    for value in (*options.values(), where):
        is_operand = any(value is array for array in others)
        key += ((value.shape, value.strides, value.dtype) if is_operand else value,)
    return others, key


def reduce(
    cls: type[Reduction],
    name: str,
    x: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    where: Any,
    skipna: bool = False,
    initial: Any = None,
    **options: Any,
) -> Result:
    """What a function calls. A call on plain arrays laid out as before goes straight to its job.

    A job on 1 MiB flushes Python's own code from the cache, so every step here shows in its time.
    """
    key: Any = None
    others: Sequence[Array] = ()
    if (
        type(x) is np.ndarray
        and out is None
        and (axis is None or type(axis) is int or _is_plain_tuple(axis))
    ):
        key = (name, x.shape, x.strides, x.dtype, axis, dtype, keepdims, skipna, initial)
        if where is not True or "y" in options or options.get("weights") is not None:
            others, key = _with_operands(key, where, options)
        elif options:
            key += tuple(options.values())
        try:
            job, params, shape, result_type = _PREPARED[key]
        except KeyError:
            pass
        except TypeError:  # some option cannot be a key
            key = None
        else:
            result = np.empty(shape, result_type)
            if others:
                job.run(params, x, *others, result)
            else:
                job.run(params, x, result)
            return result if shape else result[()]

    options.update(keepDims=bool(keepdims), skipna=skipna, initial=initial)
    op = cls.of_function(name, x, axis, dtype, out, where, **options)
    if key is None or len(op.operands()) > 1 + len(others):
        return evaluate([op])[0]
    run = Run([op])
    (result,) = run.results()
    if (
        0 < result.nbytes < _LARGE_RESULT
        and result.flags.c_contiguous
        and op.is_repeatable(run.operands)
    ):
        if len(_PREPARED) >= _MOST_PREPARED:
            _PREPARED.clear()
        job = engine.reduction(run.tasks, run.operands, run.axes, [result])
        _PREPARED[key] = (job, engine.pack(run.tasks), result.shape, result.dtype)
    return _returned(op, result)
