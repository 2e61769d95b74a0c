"""What the route asks of a way of choosing elements."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import NO_VALUE, Array
from nd4numba.dtypes import BOOL, DType
from nd4numba.kernels.conditions import Test
from nd4numba.kernels.plans import engine
from nd4numba.kernels.plans.engine import Bound, Inputs, Step, Trip
from nd4numba.kernels.reductions import counts
from nd4numba.options.base import Number
from nd4numba.shape import Shape, axis_number

if TYPE_CHECKING:
    from ..call import Aligned, Call, Operands

Finder = Callable[[Sequence[Array], Any], Array]  # from a step's inputs, and what it goes by


class Sources(NamedTuple):
    positions: Array  # along the axis, of the elements
    wanted: slice  # of the results that those alone would give


class Result(NamedTuple):
    """One of those of a trip."""

    call: Call
    declared: DType
    working: DType  # what it will be rounded to, as far as the arithmetic cares


class Chunking(enum.Enum):
    """What a chunk of a lazy result needs of the input."""

    MERGE = enum.auto()  # partial results of the chunks along the reduced axes
    BY_GROUP = enum.auto()  # the same, of only those chunks that hold its groups
    HALO = enum.auto()  # the ``sources`` of its own chunk, which may lie in its neighbours
    CARRY = enum.auto()  # its own chunk, and the accumulators of those before it
    PAIRS = enum.auto()  # the whole series of its rows, and of its columns
    TOTAL = enum.auto()  # its own chunk, and the accumulators of its whole slices


class Over:
    """A subclass is a frozen dataclass, and holds no arrays. Those that it depends on, such as
    labels, are given to each run, as what it goes ``by``."""

    chunking: ClassVar[Chunking]
    noun: ClassVar[str] = "slice"  # what errors call the elements of one result
    shares_a_trip: ClassVar[bool] = True  # several reducers can read the input together
    rereads_results: ClassVar[bool] = False  # so an index must not be written in a narrow dtype
    can_rank: ClassVar[bool] = False  # each result has an element of its own, to rank among others
    masks_results: ClassVar[bool] = True  # for masked input

    axis: int | Shape | None
    fill: Number | None = None  # for results that have too few elements
    keepdims: bool = True

    @property
    def is_whole_array(self) -> bool:
        return False

    @property
    def answers_failures(self) -> bool:
        """Whether it has a result for a slice with nothing to choose from."""
        return self.fill is not None

    def can_stretch(self) -> bool:
        """Whether a plan for a small array can serve any length, and tiny ones need none."""
        return False

    def works_in_place(self, call: Call) -> bool:
        """Whether the kernels may write to an ``out`` that is the very input."""
        return False

    # Shapes and dtypes

    def check(self, call: Call, aligned: Aligned) -> None:
        """Refuse a shape that it cannot work on."""

    def full_shape(self, shape: Shape, axes: Shape) -> Shape:
        """Of a result that has an axis for each of the input's."""
        return shape

    def shown(self, rank: int, axes: Shape) -> Shape:
        """Those of the axes that the user gets."""
        return tuple(range(rank))

    def reshaped(self, call: Call, shape: Shape) -> Shape:
        """The final shape, if it joins some of those."""
        return shape

    def result_type(self, call: Call, plain: DType, out: Any, has_gaps: bool) -> DType:
        """From that of the plain reduction."""
        return plain

    # Plans

    def sources(self, axis: int, aligned: Aligned, start: int, end: int) -> Sources:
        """For a ``HALO``: what the results of a chunk need, along one of the reduced axes."""
        raise NotImplementedError

    def of_chunk(self) -> Over:
        """The same way of choosing, among a chunk's :meth:`sources`."""
        return self

    def is_trivial(self, shape: Shape, axes: Shape) -> bool:
        """Whether each result comes of one element alone."""
        return False

    def reducers(self, trip: Trip) -> Step:
        """For the trip's ops. The route's own checks use it too."""
        raise NotImplementedError

    def plan(self, call: Call, trip: Trip, declared: DType, working: DType) -> Step:
        """For ``call`` and any that share its trip. The dtypes are of its first result."""
        raise NotImplementedError

    def plan_together(self, lead: Call, trip: Trip, results: Sequence[Result]) -> Step:
        """For a way of choosing that must know more of each result than its array."""
        return self.plan(lead, trip, results[0].declared, results[0].working)

    def finder(self, op: Bound, inputs: Inputs, axes: Shape) -> Finder:
        """A function that runs a reducer whose results are bools."""
        shape = self.full_shape(inputs.shape, axes)
        trip = Trip(inputs, axes, [np.empty(shape, BOOL)], [op])
        step = self.reducers(trip) if trip.results[0].size else lambda given, by: None

        def find(given: Sequence[Array], by: Any) -> Array:
            step((*given, result := np.empty(shape, BOOL)), by)
            return result

        return find

    def masks_each_element(self, shape: Shape, axes: Shape) -> bool:
        """Whether a result is masked just where its own element is."""
        return self.is_trivial(shape, axes)

    def emptied(self, inputs: Inputs, axes: Shape, op: Bound | None) -> Finder:
        """A function from a step's inputs to where their masks hide every element of a result."""
        shape, aligned = inputs.shape, [mask.shape for mask in inputs.masks]
        masks = slice(-len(aligned), None)
        if self.masks_each_element(shape, axes):
            return lambda given, _: arrays.joined(map(np.reshape, given[masks], aligned), shape)
        first, *others = inputs.masks
        hides = engine.bind(counts.NoneOf, [BOOL], formula=Test.zero, masked=bool(others))
        find = self.finder(hides, Inputs(inputs.shape, (first,), masks=tuple(others)), axes)
        return lambda given, by: find(given[masks], by)

    def guard(self, call: Call, dtype: DType, operands: Operands) -> Callable[..., None] | None:
        """Any function of such operands, and of what a run goes by, that must raise before it."""
        return None

    # Results that have no elements, whatever the values are

    def fills_in(self, call: Call, dtype: DType) -> bool:
        """Whether :meth:`fill_in` has anything to do for input that is not masked."""
        return False

    def can_fail(self, call: Call, dtype: DType) -> bool:
        """Whether it may then raise."""
        return False

    def absent(self, rank: int, axes: Shape, by: Any) -> Any:
        """Which they are, in a shape that broadcasts to the full one."""
        return False

    def fill_in(
        self, call: Call, result: Array, dtype: DType, rank: int, mask: Any, by: Any
    ) -> Any:
        """Give them their values in a result of the declared ``dtype``. Returns its new mask."""
        return mask


@dataclasses.dataclass(frozen=True)
class EachElement(Over):
    """Its results have the shape of ``x``, and any labels are among the operands."""

    shares_a_trip = False

    axis: int | Shape | None
    _: dataclasses.KW_ONLY
    size: int = 0  # more than any label, if there are labels and they are in memory
    # For a chunk of longer slices: how many elements come before it, and how many there are.
    place: tuple[int, int] | None = None

    def works_in_place(self, call: Call) -> bool:
        return True

    def masks_each_element(self, shape: Shape, axes: Shape) -> bool:
        return True

    def taken(self, inputs: Inputs, axes: Shape) -> Inputs:
        """In the order in which the kernels take them, and numbered so."""
        return inputs.placed(axes, self.place[0]) if self.place else inputs

    def carried(self, op: Bound) -> Bound:
        """The op whose accumulators pass from one chunk to another."""
        return op


def frozen_axis(caller: str, axis: Any) -> int | Shape | None:
    """So that two are equal only if they mean the same. ``(True,)`` would pass for ``(1,)``."""
    if axis is None or axis is NO_VALUE or type(axis) is int:
        return None if axis is NO_VALUE else axis
    given = axis if isinstance(axis, tuple | list | range) else (axis,)
    return tuple([axis_number(caller, one) for one in given])


def one_for_each(caller: str, name: str, value: Any, count: int) -> Sequence[Any]:
    """An option that is one value for all of ``count`` axes, or has one for each."""
    if not isinstance(value, tuple | list):
        return [value] * count
    if len(value) != count:
        raise ValueError(
            f"{caller}: {name}={value!r} must be one value, or {count}: one for each axis"
        )
    return value


def by_axis(axes: Sequence[int], values: Sequence[Any], rank: int, otherwise: Any) -> list[Any]:
    """The value for every axis, from those for some ``axes`` that are known to be in range."""
    given = {axis % rank: value for axis, value in zip(axes, values, strict=True)}
    return [given.get(axis, otherwise) for axis in range(rank)]
