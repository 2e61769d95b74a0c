"""What an op's arithmetic is written against: :class:`Reducer` and :class:`ElementwiseOp`."""

from __future__ import annotations

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from .rows import OneRow, Row, Rows, blank_row
from .simd.control import Fields, Variables
from .simd.formats import arithmetic_type, type_name
from .simd.vector import F64, DType, Value


class Mode(enum.Enum):
    """What a kernel makes of its op's arithmetic."""

    REDUCE = enum.auto()  # one result for each slice
    SCAN = enum.auto()  # a reducer's running result at each element
    MAP = enum.auto()  # a result for each element, from the accumulator of its whole slice
    WINDOW = enum.auto()  # its result over the last so many elements
    NO_OP = enum.auto()  # a reducer's result for each element on its own
    ELEMENTWISE = enum.auto()
    ORDER = enum.auto()  # results that depend on the order of each slice's values


class Specialization(NamedTuple):
    """Everything that one kernel is compiled for. Rank and layout are not here."""

    arithmetic: type[Arithmetic]
    inputs: tuple[DType, ...]
    params: tuple[DType, ...] = ()
    formula: Any = None  # a member of the enum, if any, that the arithmetic names
    weighted: bool = False
    masked: bool = False
    skipna: bool = False
    moderate: bool = False  # no element is large or small enough to need a scale
    guarded: bool = False  # the arithmetic must never be given the noise in unused lanes
    counted: bool = False  # the accumulator also counts its elements, for a ``min_count``
    shows_mask: bool = False  # a fill writes which elements stay masked, and not their values
    mode: Mode = Mode.REDUCE
    output: DType | None = None  # in the modes that write an element for each one read
    map: type[SliceMap] | None = None

    @property
    def name(self) -> str:
        words = [self.arithmetic.__qualname__, self.mode.name.lower()]
        words += [] if self.formula is None else [self.formula.name]
        words += [] if self.map is None else [self.map.__qualname__]
        words += [*map(type_name, self.inputs), "with", *map(type_name, self.params)]
        flags = "weighted", "masked", "skipna", "moderate", "counted", "shows_mask"
        words += [flag for flag in flags if getattr(self, flag)]
        words += [] if self.output is None else ["to", type_name(self.output)]
        return " ".join([*words, self.arithmetic.__module__])


class Arithmetic:
    """The part of a kernel that belongs to one op. An instance lives only while it is written."""

    indexed: ClassVar[bool] = False  # needs each element's position
    # If not, each slice is read in C order, and ``combine`` has the earlier part on its left.
    commutes: ClassVar[bool] = True
    can_be_cut: ClassVar[bool] = True  # a scan may start from the totals of segments
    compute_bound: ClassVar[bool] = False  # the order of reading memory does not matter
    is_stored: ClassVar[bool] = True  # on disk, provided that it is a part of this package

    def __init__(self, specialization: Specialization, params: Sequence[Value]) -> None:
        self.specialization, self.params = specialization, params
        self.formula, self.weighted = specialization.formula, specialization.weighted
        self.dtypes = [arithmetic_type(dtype) for dtype in specialization.inputs]


class Reducer(Arithmetic, ABC):
    """A reduction: ``init``, perhaps ``step``, ``combine`` and ``finalize``.

    An accumulator is a few named vectors, and its lanes never meet except in ``combine``. The
    identity is the ``init`` of rows that are all padding. A lane's bits must not depend on its
    neighbours: a slow path that one lane calls for is used for that lane alone. Each field whose
    name ends in ``index`` is a position, and is infinite where there is none.
    """

    sees_gaps: ClassVar[bool] = False  # an element that does not count still takes up its place
    counted: ClassVar[bool] = False  # the field ``count`` is the number of its elements
    # A field that is negative if nothing before the part could change its accumulator.
    forgets: ClassVar[str | None] = None
    # Fields that ``combine`` needs only of its right side, so that a scan need not keep them.
    right_fields: ClassVar[tuple[str, ...]] = ()
    short_circuits: ClassVar[bool] = False  # the accumulator is ``found``: a byte, final once set

    @property
    def precise(self) -> bool:
        """Whether the result is wanted to float64's last bits."""
        return self.weighted or any(d.kind != "f" or d == F64 for d in self.dtypes)

    @property
    def depth(self) -> int:
        """The most rows in a group. Below 255, so that a byte can count them."""
        return 128

    @abstractmethod
    def init(self, rows: Rows) -> Fields:
        """The accumulator of one group of rows."""

    def step(self, load: Callable[[], Fields], rows: Rows) -> tuple[Fields, Value] | None:
        """Optionally, a short cut to ``combine(load(), init(rows))``, and the lanes in which it
        had to leave the rows out. Loading the accumulator again is cheaper than holding it."""
        return None

    @abstractmethod
    def combine(self, a: Fields, b: Fields) -> Fields:
        """The accumulator of two parts of a slice together. It must be associative."""

    @abstractmethod
    def finalize(self, accumulator: Fields) -> Value:
        """The result, before it is rounded to the output's dtype."""

    def compensated(self, accumulator: Fields) -> Sequence[str]:
        """The fields that have another, such as ``sum_low``, only for the rounding errors of a long
        chain of additions. A tree of them can do without."""
        return ()

    def single(self, rows: Rows) -> Fields:
        """``init`` for one row. A reducer may know a quicker way to it."""
        return self.init(rows)

    def light_form(self) -> LightForm:
        return LightForm(self)

    def no_op(self, rows: Rows) -> Value:
        """The result for a single row. A reducer may know a quicker way to the same bits."""
        return self.finalize(self.init(rows).map(Value.splat))

    def shown(self, accumulator: Fields, row: Row) -> Value:
        """What a scan writes in the place of the ``row``."""
        return self.finalize(accumulator)

    def outside(self, row: Row) -> Value | None:
        """What it writes for an element that is in no group, if not the call's ``fill``."""
        return None


class LightForm:
    """How a reducer takes scattered elements one by one, into a small *record* for each group.

    By default the record is the accumulator.
    """

    # A record is full once its ``count`` is so large, and is then combined into the accumulator.
    most: ClassVar[int | None] = None

    def __init__(self, reducer: Reducer) -> None:
        self.reducer = reducer  # whose accumulators the records are

    def blank(self) -> Fields:
        specialization = self.reducer.specialization
        nothing = OneRow(specialization, blank_row(specialization, valid=False))
        return self.reducer.init(nothing).map(Value.splat)

    def with_one(self, record: Fields, element: Rows) -> Fields:
        return self.reducer.combine(record, self.reducer.init(element).map(Value.splat))

    def is_odd(self, row: Row) -> Value | None:
        """Which elements no record can take."""
        return None

    def accumulator(self, record: Fields, identity: Fields) -> Fields:
        return Fields(**vars(identity) | vars(record))


class Stepwise(Reducer):
    """An ordered reducer that says only what one element is, and how two parts are combined."""

    commutes, sees_gaps = False, True

    @abstractmethod
    def element(self, row: Row) -> Fields:
        """Its accumulator. Lanes that do not count keep their values."""

    def single(self, rows: Rows) -> Fields:
        return self.element(rows.only())

    def init(self, rows: Rows) -> Fields:
        def of(row: Row) -> Fields:
            return self.single(OneRow(rows.specialization, row)).map(Value.splat)

        total = Variables(of(blank_row(self.specialization, valid=False)))
        rows.visit(lambda row: total.set(self.combine(total.get(), of(row))), prefetch=True)
        return total.get()


class SliceMap(ABC):
    """What becomes of each element, once the ``reducer`` has been through its slice."""

    absent: ClassVar[float] = math.nan  # the result for an element that does not count

    def __init__(self, reducer: Any) -> None:
        self.reducer = reducer

    @abstractmethod
    def fit(self, accumulator: Fields) -> Fields:
        """All that :meth:`mapped` needs, worked out once for a slice."""

    @abstractmethod
    def mapped(self, fit: Fields, row: Row) -> Value:
        """If the reducer is ``indexed``, the row's positions are its last input."""


class ElementwiseOp(Arithmetic, ABC):
    """An op that computes each element on its own."""

    def begin(self) -> None:
        """Make any variables that last from one vector to the next."""

    @abstractmethod
    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        """The result for one vector of each input, at the given flat C-order positions."""
