"""What an op's arithmetic is written against: :class:`Reducer` and :class:`ElementwiseOp`."""

from __future__ import annotations

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

from .compiler import llvm
from .simd.control import Fields, Variable, Variables
from .simd.formats import arithmetic_type, is_missing, type_name
from .simd.maths import count_to_float, is_finite, is_nan, multiply_add
from .simd.vector import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    DType,
    Value,
    ValueLike,
    constant,
    larger,
    opaque,
    shuffle,
    signed,
    unsigned,
    where,
    widths,
)

Term = Value | tuple[Value, Value]  # a pair stands for its product
_Carried = TypeVar("_Carried", Value, Fields)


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


class Row(NamedTuple):
    """One vector of each operand. Lanes that do not count hold the pass's ``fill``."""

    inputs: Sequence[Value]
    weight: Value | None
    valid: Value  # which lanes count
    number: Value  # of this row within its group
    padding: Value | None = None  # lanes with no element at all, as against one that is left out

    @property
    def present(self) -> Value:
        return self.valid.like(True) if self.padding is None else ~self.padding

    def padded(self, present: Value) -> Row:
        """The same, with no element in the other lanes."""
        return self._replace(valid=self.valid & present, padding=~present)

    @property
    def x(self) -> Value:
        return self.inputs[0]

    @property
    def y(self) -> Value:
        return self.inputs[1]


Body = Callable[[Row], None]


class Rows(ABC):
    """A group of rows of ``LANES`` lanes, close at hand, that a reducer may pass over again."""

    has_pairs = False  # whether it has ``visit_pairs``

    def __init__(self, specialization: Specialization) -> None:
        self.specialization = specialization
        self.dtype = arithmetic_type(specialization.inputs[0])
        is_partial = specialization.masked or specialization.skipna or specialization.weighted
        self.has_gaps = is_partial or specialization.guarded
        self._counted: Value | None = None

    @abstractmethod
    def visit(self, body: Callable[[Row], None], prefetch: bool) -> None:
        """Write ``body`` for every row, unfilled."""

    def visit_pairs(self, one: Body, other: Body) -> None:
        """Share the elements of each pair of rows between two bodies, in any lanes."""
        raise NotImplementedError

    def joined(self, one: Value, other: Value) -> Value:
        """Add up the sums that those bodies have made, each term in the lane that it came from."""
        return one + other

    def visit_unpaired(self, body: Body) -> None:
        """The rows that :meth:`visit_pairs` leaves."""
        raise NotImplementedError

    @abstractmethod
    def first(self) -> Value:
        """The first row of ``x``, whether or not it counts."""

    @abstractmethod
    def extent(self) -> Value:
        """The rows in each lane, whether or not they count."""

    @abstractmethod
    def index(self, number: Value) -> Value:
        """The flat C-order index, within the reduced axes, of the given row of each lane.

        It is a float64, which is exact here and far cheaper than int64 on most vector units.
        """

    def only(self) -> Row:
        """For a group that is known to have one row."""
        raise NotImplementedError

    def anywhere(self, test: Value) -> Value:
        """Whether a lane passes. Lanes past the block's edge hold noise, and are left out."""
        return test.any()

    def decided(self, found: Value) -> Value:
        """Whether every slice with a part in these lanes has one that was ``found``."""
        return found.all()

    def unskipped(self, row: Row) -> Value:
        """The valid lanes that ``skipna`` leaves."""
        valid = row.valid
        if self.specialization.skipna:
            for x, dtype in zip(row.inputs, self.specialization.inputs, strict=True):
                valid = valid & ~is_missing(x, dtype)
            valid = valid if row.weight is None else valid & ~is_nan(row.weight)
        return valid

    def accumulate(
        self,
        update: Callable[[_Carried, Row], _Carried],
        start: _Carried,
        fill: ValueLike = 0,
        prefetch: bool = True,
    ) -> _Carried:
        """One pass over the rows, carrying a vector, or several fields, from row to row.

        ``fill`` should be a value that changes nothing. Leave ``prefetch`` on in the slowest pass
        only: it fetches the next rows meanwhile.
        """
        carried: Any = Variables(start) if isinstance(start, Fields) else Variable(start.splat())
        counter = Variable(constant(0, unsigned(self.dtype), widths[-1]))
        self.visit(self._body(update, carried, counter, fill), prefetch)
        self._counted = counter.get()
        return carried.get()

    def _body(self, update: Any, carried: Any, counter: Variable, fill: ValueLike) -> Body:
        def body(row: Row) -> None:
            valid = self.unskipped(row)
            if row.weight is not None:  # weight 0 removes an element, but hides no NaN
                dtype = self.specialization.inputs[0]
                odd = ~is_finite(row.x) if row.x.floating else is_missing(row.x, dtype)
                valid = valid & ((row.weight != 0) | odd)
            weight = None if row.weight is None else where(valid, row.weight, 0)
            inputs = [where(valid, x, fill) for x in row.inputs]
            carried.set(
                update(carried.get(), row._replace(inputs=inputs, weight=weight, valid=valid))
            )
            counter.set(counter + valid.to(counter.dtype))

        return body

    def count(self) -> Value:
        """How many elements of each lane counted in the last pass."""
        assert self._counted is not None
        return count_to_float(self._counted) if self.has_gaps else self.extent()

    def total(
        self,
        terms: Callable[[Row], Mapping[str, Term]],
        fill: ValueLike = 0,
        prefetch: bool = True,
        is_uniform: bool = False,
    ) -> Fields:
        """Sum each term in a type that is wide enough: float64, int32 or a 64-bit integer.

        The terms are uniform if they use nothing but the row that differs from lane to lane.
        """
        probe = terms(blank_row(self.specialization, valid=True))
        start = Fields(**{name: constant(0, _total_type(term)) for name, term in probe.items()})

        def update(totals: Fields, row: Row) -> Fields:
            return Fields(
                **{name: add_term(totals[name], term) for name, term in terms(row).items()}
            )

        (term, *others), specialization = probe.values(), self.specialization
        is_light = not (others or self.has_gaps or specialization.arithmetic.compute_bound)
        # Wide registers leave a single sum too few chains of additions to hide their latency.
        waits = self.dtype == F32 or (self.dtype == F64 and llvm.has_mask_registers())
        if not (is_uniform and is_light and waits and self.has_pairs and _total_type(term) == F64):
            return self.accumulate(update, start, fill, prefetch)

        one = opaque(constant(1, F64, widths[-1]))

        def update_by_product(totals: Fields, row: Row) -> Fields:
            """The same sum. On some CPUs the multipliers are idle while the adders convert."""
            pairs = {n: t if isinstance(t, tuple) else (t, one) for n, t in terms(row).items()}
            return Fields(**{name: add_term(totals[name], pair) for name, pair in pairs.items()})

        counter = Variable(constant(0, unsigned(self.dtype), widths[-1]))
        even, odd = Variables(start), Variables(start)
        self.visit_pairs(
            self._body(update, even, counter, fill),
            self._body(update_by_product, odd, counter, fill),
        )
        even.set(even.get().map(self.joined, odd.get()))
        self.visit_unpaired(self._body(update, even, counter, fill))
        self._counted = counter.get()
        return even.get()

    def tally(self, test: Callable[[Row], Value]) -> Value:
        """How many elements pass the test, counted in lanes as narrow as the data."""
        narrow = unsigned(self.dtype)
        return self.accumulate(
            lambda passed, row: passed + (test(row) & row.valid).to(narrow), constant(0, narrow)
        ).to(I64)

    def flag(self, flags: Value, test: Value) -> Value:
        """``flags | test`` as an integer: a vector of bools would be packed on every row."""
        return flags | -test.to(signed(self.dtype))

    def sample(self) -> Value:
        """Some element of each lane that counts, if there is one: the heaviest, given weights."""
        if not self.has_gaps:
            return self.first()

        def update(best: Fields, row: Row) -> Fields:
            if row.weight is None:
                return best.replace(x=where(row.valid, row.x, best.x))
            heavier = row.weight > best.weight
            return Fields(x=where(heavier, row.x, best.x), weight=larger(row.weight, best.weight))

        start = Fields(x=constant(0, self.dtype), weight=constant(0, F64))
        return self.accumulate(update, start, prefetch=False).x


class OneRow(Rows):
    def __init__(
        self, specialization: Specialization, row: Row, index: Value | None = None
    ) -> None:
        super().__init__(specialization)
        self.row, self._index = row, index

    def visit(self, body: Callable[[Row], None], prefetch: bool) -> None:
        body(self.row)

    def only(self) -> Row:
        return self.row

    def first(self) -> Value:
        return self.row.x

    def extent(self) -> Value:
        return self.row.valid.to(F64)

    def count(self) -> Value:
        """A choice between 0 and 1 is cheaper than a conversion."""
        assert self._counted is not None
        one = constant(1, F64, self._counted.lanes)
        return where(self._counted != 0, one, 0) if self.has_gaps else self.extent()

    def index(self, number: Value) -> Value:
        return number.to(F64) if self._index is None else self._index


def blank_row(specialization: Specialization, valid: bool) -> Row:
    return Row(
        [constant(0, arithmetic_type(dtype), widths[-1]) for dtype in specialization.inputs],
        constant(0, F64, widths[-1]) if specialization.weighted else None,
        constant(valid, BOOL, widths[-1]),
        constant(0),
        None if valid else constant(True, BOOL, widths[-1]),
    )


class Alarm:
    """Whether any element was odd, kept in one register where a flag for each lane would spill."""

    def __init__(self, dtype: DType) -> None:
        self._bits = Variable(constant(0, signed(dtype), min(32 // dtype.itemsize, widths[-1])))

    def _pieces(self, x: Value) -> list[Value]:
        size = self._bits.lanes
        return [shuffle(x, None, range(start, start + size)) for start in range(0, x.lanes, size)]

    def note_signs(self, x: Value) -> None:
        for piece in self._pieces(x):
            self._bits.set(self._bits | piece.view(self._bits.dtype))

    def note_nans(self, x: Value) -> None:
        pieces = self._pieces(x)
        for a, b in zip(pieces[::2], pieces[1::2] or pieces, strict=True):  # one test serves two
            self._bits.set(self._bits | -(is_nan(a) | is_nan(b)).to(self._bits.dtype))

    def raised(self) -> Value:
        return (self._bits < 0).any()


def _total_type(term: Term) -> DType:
    first = term[0] if isinstance(term, tuple) else term
    if first.floating:
        return F64
    if first.dtype.itemsize <= (1 if isinstance(term, tuple) else 2):
        return I32
    return first.dtype if first.dtype.itemsize == 8 else I64


def add_term(total: Value, term: Term) -> Value:
    if not isinstance(term, tuple):
        return total + term.to(total.dtype)
    a, b = (factor.to(total.dtype) for factor in term)
    return multiply_add(a, b, total) if total.floating else total + a * b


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
