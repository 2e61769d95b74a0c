"""A matrix of covariances or correlations: each series of ``x`` against each of ``y``.

A variance finds each series' centre, and a job for all pairs adds up the products about those. A
pair whose sums cannot be trusted is then reduced again, as ``covariance`` would reduce it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nd4numba.shape import Dim, Shape, ceil_div, round_up

from ..conditions import Test
from ..loops import pairs as loops
from ..loops.copying import Copy
from ..loops.matrices import CENTRES, write_matrix
from ..loops.microkernels import Kernel, code_for
from ..records import BATCH, INNER, KERNEL, LANES, MATRIX, REDUCE
from ..reducer import Specialization
from ..reductions.counts import Count
from ..reductions.matrices import DOUBTFUL, Gapped, Whole
from ..reductions.variance import Variance
from ..runtime.launch import Array
from ..simd.vector import BOOL, F64, I64, U8, U64, DType
from . import engine, partials, schedule
from .access import AccessPattern
from .engine import Bound, Inputs, Step, Trip
from .job import Job, promised_bytes
from .pairs import PairPlan, PairTables, even
from .schedule import Loop, Plan
from .work import Work

_MOST_SERIES = {Whole: 192, Gapped: 96}  # along each side of a tile
_FEW_PAIRS = 9  # that would leave most of a patch idle
_ENOUGH_TASKS = 16
_GATHERED_BYTES = 1 << 20  # of the series that are copied together, for a second look
_AXES = (2,)  # ``x`` has its series along the first axis, and ``y`` along the second


class _Side(NamedTuple):
    """The series of ``x``, or of ``y``, along the first of two axes."""

    data: Array
    masks: tuple[Array, ...]

    def inputs(self) -> Inputs:
        return Inputs(self.data.shape, (self.data,), masks=self.masks)


def _sides(inputs: Inputs) -> tuple[_Side, _Side]:
    """Either both have a mask, or neither has."""
    x, y = inputs.data
    masks = tuple(mask[:, 0] for mask in inputs.masks[:1]), tuple(m[0] for m in inputs.masks[1:])
    return _Side(x[:, 0], masks[0]), _Side(y[0], masks[1])


def _seen(dtype: DType) -> DType:
    """Only 64-bit integers must be centred before they are converted."""
    return native if (native := dtype.newbyteorder("=")) in (I64, U64) else F64


def _variances(side: _Side, skipna: bool) -> Callable[[_Side], dict[str, Array]]:
    """A function from such series to the fields of their accumulators."""
    dtype, shape = side.data.dtype.newbyteorder("="), side.data.shape[:1]
    op = engine.bind(Variance, [dtype], [np.float64(0)] * 2, masked=bool(side.masks), skipna=skipna)
    step = engine.reducers(
        partials.into(Trip(side.inputs(), (1,), (), [op]), partials.blanks([op], shape))
    )

    def find(side: _Side) -> dict[str, Array]:
        fields = partials.blanks([op], shape)[0].arrays()
        step((side.data, *side.masks, *fields.values()), None)
        return fields

    return find


def _centres(fields: Mapping[str, Array], room: int) -> Array:
    """A row of the centres, and one of what they lack of the means. A float lies as near to its
    mean as it can, in case its shift is an outlier that a pair does not share."""
    table, shift, mean = np.zeros((2, room)), fields["shift"], fields["mean"]
    if (seen := _seen(shift.dtype)) == F64:
        with np.errstate(all="ignore"):
            shift = np.where(fields["m2"] == 0, shift / fields.get("x_scale", 1), shift).astype(F64)
            shift, mean = (near := shift + mean), mean - (near - shift)
    table[0].view(seen)[: len(shift)], table[1, : len(shift)] = shift, mean
    return table


def matrix(trip: Trip, fields: Mapping[str, Any], is_symmetric: bool) -> Step:
    """The trip's op reduces one pair. The ``fields`` are those of a ``MATRIX`` that say what to."""
    (op,), (*counts, length), view = trip.ops, trip.inputs.shape, trip.viewer()
    if math.prod(counts) <= _FEW_PAIRS and fields["min_count"] <= 1:
        return _pair_by_pair(trip, is_symmetric)
    skipna, room = op.specialization.skipna, max(counts) + 2 * LANES
    finders = [_variances(side, skipna) for side in _sides(trip.inputs)[: 2 - is_symmetric]]
    fields = {**fields, "length": length, "skipna": skipna, "lows": 8 * room}
    jobs: dict[type[Whole], tuple[Job, Array]] = {}

    def step(arrays: tuple[Array, ...], _: None) -> None:
        given = view(arrays)
        sides, out = _sides(given.inputs), given.results[0][..., 0]
        found = [find(side) for find, side in zip(finders, sides, strict=False)]
        centres = [_centres(one, room) for one in found]
        arithmetic = Gapped if any((one["count"] < length).any() for one in found) else Whole
        masks = (given.inputs.masks or [np.zeros((), BOOL)] * 2) if arithmetic is Gapped else ()
        read = (
            *given.inputs.data,
            *masks,
            centres[0][0, : counts[0], None, None],
            centres[-1][0, None, : counts[1], None],
        )
        written = (out, out.T) if is_symmetric else (out,)
        if arithmetic not in jobs:
            jobs[arithmetic] = _job(arithmetic, trip.inputs.shape, read, written, fields)
        job, params = jobs[arithmetic]
        job.run(params, (*read, *written))
        # The sums have no scale, which only series near the ends of float64's range need.
        x, y = ((one.get("x_scale", 1) != 1) & (one["m2"] != 0) for one in (found[0], found[-1]))
        out[x], out[:, y] = DOUBTFUL, DOUBTFUL
        if is_symmetric and fields["is_correlation"]:  # a square and a product may round apart
            np.fill_diagonal(out, np.where(out.diagonal() > 0, 1, out.diagonal()))
        if arithmetic is Gapped or x.any() or y.any():
            _look_again(op, sides, out, fields["min_count"], is_symmetric)

    return step


def _pair_by_pair(trip: Trip, is_symmetric: bool) -> Step:
    reduce, below = engine.reducers(trip), np.tri(trip.inputs.shape[0], k=-1, dtype=bool)

    def step(arrays: tuple[Array, ...], _: None) -> None:
        reduce(arrays, None)
        if is_symmetric:
            np.copyto(arrays[-1], arrays[-1].T, where=below)

    return step


def _look_again(
    op: Bound, sides: tuple[_Side, _Side], out: Array, min_count: float, is_symmetric: bool
) -> None:
    (x, y), length = sides, sides[0].data.shape[1]
    most = 1 << max(0, (_GATHERED_BYTES // max(length * y.data.itemsize, 1)).bit_length() - 1)
    for row in np.flatnonzero(np.fmin.reduce(out, 1) == DOUBTFUL).tolist():
        columns = np.flatnonzero(out[row] == DOUBTFUL)
        for start in range(0, len(columns), most):
            these = columns[start : start + most]
            # Batches of few sizes share few plans, and one series needs no copy.
            padded = np.resize(these, 1 << (len(these) - 1).bit_length())
            index = padded if len(these) > 1 else slice(these[0], these[0] + 1)
            data = x.data[row], y.data[index]
            masks = (*(mask[row] for mask in x.masks), *(mask[index] for mask in y.masks))
            inputs = Inputs((len(padded), length), data, masks=masks)
            values = _each_row(op, inputs, F64)
            if min_count > 1:
                flags: Any = {"masked": inputs.masked, "skipna": op.specialization.skipna}
                count = engine.bind(Count, op.specialization.inputs, formula=Test.always, **flags)
                values[_each_row(count, inputs, I64) < min_count] = math.nan
            out[row, these] = values[: len(these)]
            if is_symmetric:
                out[these, row] = values[: len(these)]


def _each_row(op: Bound, inputs: Inputs, dtype: DType) -> Array:
    trip = Trip(inputs, (1,), [np.empty(inputs.shape[0], dtype)], [op])
    engine.reducers(trip)(trip.arrays(), None)
    return trip.results[0]


class _MatrixPlan(PairPlan):
    """Its tiles are square, and keep their size."""

    __slots__ = ()

    def with_chunk(self, dimension: int, most: int) -> Plan:
        return self


class _MatrixTables(PairTables):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        if len(plan.work.operands) - len(plan.work.streamed) > 2:  # the result is mirrored
            side = plan.block[BATCH].trips
            self.list_tiles(np.flatnonzero(np.tri(side, dtype=bool)))

    def _kernels(self) -> Any:
        parts = self.plan.work.kernels[0].addresses
        steps = (parts[name] for name in ("process", "combine", "finalize"))
        return np.array([(*steps, 0, 0, 0, 0)], KERNEL)


def _job(
    arithmetic: type[Whole], shape: Shape, read: tuple[Array, ...], written: tuple[Array, ...],
    fields: Mapping[str, Any],
) -> tuple[Job, Array]:  # fmt: skip
    """And its params. It reads ``x`` and ``y``, any masks of both, and the centres of both."""
    seen = (*(_seen(array.dtype) for array in read[:2]), *[BOOL] * (len(read) - 4))
    slots = [*range(len(seen)), CENTRES, CENTRES + 1]
    operands = [
        engine.streamed(array, shape, slot, dtype, Copy.CAST if slot < CENTRES else None)
        for array, slot, dtype in zip(read, slots, (*seen, F64, F64), strict=True)
    ]
    operands += [engine.per_slice(out, shape, _AXES, field="sum") for out in written]
    strides = zip(*(one.strides for one in operands), (0, 0, 0), strict=True)
    batch, inner, reduce = map(Dim, shape, strides)
    most, multiple = _MOST_SERIES[arithmetic], math.lcm(loops.patch()[0], LANES)
    block = (
        Loop(batch, even(batch, most, multiple), BATCH),
        Loop(reduce, max(1, even(reduce, loops.MOST_ROWS, LANES)), REDUCE),
        Loop(inner, even(inner, most, multiple), INNER),
    )
    entries, width = block[BATCH].chunk, round_up(block[INNER].chunk, LANES)
    size = loops.sums_bytes(arithmetic, entries, width)

    specialization = Specialization(arithmetic, seen)
    code = code_for(specialization, "", functools.partial(write_matrix, specialization))
    rest = np.dtype((np.void, ceil_div(size, entries * width) - 8))
    work = Work(
        shape,
        _AXES,
        [Kernel(specialization, code.addresses, {"sum": F64, "rest": rest}, None, 1)],
        operands,
    )
    offsets = tuple(
        sum((n - 1) * max(0, -s) for n, s in zip(shape, one.strides, strict=True))
        for one in work.operands
    )
    direct = tuple(slot >= CENTRES for slot in slots)
    plan = _MatrixPlan(work, AccessPattern(reduce, inner), offsets, direct, block, [], [])
    tiles = plan.tiles if len(written) == 1 else (plan.tiles + block[BATCH].trips) // 2
    room = promised_bytes(sum(array.nbytes for array in read[:2])) // (plan.tiles * size)
    shared = min(min(_ENOUGH_TASKS, schedule.wanted_tasks(work)) // tiles, plan.blocks_per_tile)
    plan = plan._replace(partials=max(1, min(shared, max(2, room))))
    params = np.zeros(1, MATRIX)
    for name, value in {**fields, "batch": entries, "width": width}.items():
        params[name] = value
    return Job(plan, _MatrixTables, promised_bytes(work.input_bytes)), params.view(U8)
