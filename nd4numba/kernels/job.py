"""Turning a plan into the tables that the tile kernel reads, and running them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numba
import numpy as np

from nd4numba import shape as planner
from nd4numba.shape import ROW, Shape, Work

from . import fetching, tables, threads
from .blocks import DenseRows, GatheredRows, QuarteredRows, Rows, TransposedFours, TransposedRows
from .fold import Variant
from .loops import kernel, sweep
from .movers import COPY
from .routes import Array, Flow, Port, Routes
from .tables import AFTER_TILE, BEFORE_TILE, FINISH, JOIN, QUEUE_BYTES, SWEEP, Header
from .vector import U8
from .walk import walker

THREAD_BYTES = 256 << 10  # below this, waking the threads costs more than they save
_SCRATCH_BYTES = 3 << 19  # for all workers together; see the planner's budget

# One work area is kept between calls: allocating it is a tenth of a job that fits the cache.
_SPARE_BYTES = 384 << 10
_spare: list[Array] = []


class Job:
    """A computation on one layout, ready to run on any arrays that have it."""

    def __init__(
        self,
        shape: Shape,
        axes: Shape,
        variants: tuple[Variant, ...],
        flows: tuple[Flow, ...],
        ports: tuple[Port, ...],
    ) -> None:
        work = _work(shape, axes, variants, flows, ports)
        plan = planner.plan(work)
        order = fetching.order(work, plan)  # this sets the bits, so it comes before any threads
        plan = planner.widened(work, plan, numba.config.NUMBA_NUM_THREADS)
        routes = Routes(plan, order, [kernel(variant) for variant in variants])
        header, self._tables = _describe(work, routes, variants, flows, ports), routes.tables
        self._header = np.array(header, np.int64)

        size, tasks = planner.input_bytes(work), header.tiles * header.splits
        affordable = max(2, max(_SCRATCH_BYTES, size // 128) // header.scratch_bytes)
        most = numba.config.NUMBA_NUM_THREADS if size >= THREAD_BYTES else 1
        self._workers = min(tasks, affordable, most)
        partial_bytes = tasks * header.state_bytes if header.splits > 1 else 0
        self._shared = SWEEP | JOIN | FINISH if partial_bytes >= THREAD_BYTES else SWEEP
        self._bytes = header.flag_bytes + 64 + partial_bytes + self._workers * header.scratch_bytes
        self._walk, self._alone = walker()

    def run(self, *arrays: Array) -> None:
        """Takes the parameters, the flows' arrays and the ports'. Layouts are taken on trust."""
        small = self._bytes <= _SPARE_BYTES
        try:
            work = _spare.pop() if small else np.empty(self._bytes, U8)
        except IndexError:
            work = np.empty(_SPARE_BYTES, U8)
        call = (self._header, work) + arrays  # noqa: RUF005 - unpacking would build a list first
        if self._workers == 1 or not threads.spread(
            self._walk, id(call), self._shared, self._workers
        ):
            self._alone(call)
        if small and not _spare:
            _spare.append(work)


def _work(
    shape: Shape,
    axes: Shape,
    variants: Sequence[Variant],
    flows: Sequence[Flow],
    ports: Sequence[Port],
) -> Work:
    streaming = variants[0].output is not None
    indexed = any(variant.kind.indexed for variant in variants)
    counted = range(len(shape)) if streaming else axes
    index = planner.flat_strides(shape, counted if indexed else ())
    streams = tuple(
        planner.Stream(
            f.dtype.itemsize,
            f.seen_as.itemsize,
            f.dtype == f.seen_as and f.mode == COPY and not f.staged,
        )
        for f in flows
    )
    return Work(
        shape,
        axes,
        (*(flow.strides for flow in flows), *(port.strides for port in ports), index),
        streams,
        sum(kernel(variant).state_size for variant in variants),
        len(variants),
        forward=indexed,
        ordered=streaming,
        laborious=any(variant.kind.laborious for variant in variants),
    )


def _reader(work: Work, routes: Routes) -> type[Rows]:
    if routes.order.quartered:
        return GatheredRows if routes.plan.gathered else QuarteredRows
    if not routes.plan.gathered:
        return DenseRows
    fours = work.widest == 4 and routes.plan.block[ROW].dim.extent >= 4
    return TransposedFours if fours else TransposedRows


def _members(
    work: Work, routes: Routes, variants: Sequence[Variant], finished: bool
) -> list[tables.Member]:
    members, state, params, capacity = [], 0, 0, routes.plan.capacity
    rows = _reader(work, routes)
    for variant, made in zip(variants, routes.kernels, strict=True):
        merge = made.addresses.get("merge", 0)
        finish = made.addresses["finish"] if finished else 0
        result = 0 if made.result is None else routes.reserve(capacity * made.result.itemsize)
        members.append(tables.Member(sweep(variant, rows), merge, finish, state, params, result))
        state += capacity * made.state_size
        params += 8 * len(variant.params)
    return members


def _describe(
    work: Work,
    routes: Routes,
    variants: Sequence[Variant],
    flows: Sequence[Flow],
    ports: Sequence[Port],
) -> Header:
    plan, order = routes.plan, routes.order
    members = _members(work, routes, variants, any(port.field is None for port in ports))
    slots = [flow.slot for flow in flows]
    moves = [routes.flow(i, flow, slots.count(flow.slot) == 1) for i, flow in enumerate(flows)]
    moves += [
        routes.port(i, port, members[port.member]) for i, port in enumerate(ports, len(flows))
    ]
    moves += [routes.index()] if work.forward else []
    moves.sort(key=lambda move: move.when)
    routes.reserve(QUEUE_BYTES)

    moments = [sum(move.when < moment for move in moves) for moment in range(AFTER_TILE + 2)]
    loops = [
        tables.LoopRecord(o.trips, o.dim.extent, o.chunk, o.side) for o in plan.kept + plan.reduced
    ]
    tiles = planner.trips(plan.kept)
    stops = plan.splits > 1 and len(variants) == 1 and getattr(variants[0].kind, "stops", False)
    items, rows, lanes = (min(loop.chunk, loop.dim.extent) for loop in plan.block)
    index_type = np.int64 if work.ordered else np.float64
    return Header(
        tiles=tiles,
        splits=plan.splits,
        steps=planner.trips(plan.reduced),
        items=items,
        rows=rows,
        lanes=lanes,
        wrap=plan.wrap,
        dealt=plan.dealt,
        width=plan.width,
        pitch=plan.pitch,
        capacity=plan.capacity,
        depth=order.depth,
        spaced=order.spaced,
        carried=any(port.when == BEFORE_TILE for port in ports),
        stops=stops,
        flag_bytes=tiles if stops else 0,
        state_bytes=routes.state_bytes,
        scratch_bytes=routes.scratch_bytes,
        lane_indices=routes.lane_indices(index_type) if work.forward else 0,
        slots=routes.table(routes.slots),
        loops=routes.table(loops),
        kept_count=len(plan.kept),
        loop_count=len(loops),
        moves=routes.table(moves),
        moments=routes.table(moments),
        members=routes.table(members),
        member_count=len(members),
    )


build: Callable[..., Job] = functools.lru_cache(maxsize=256)(Job)
