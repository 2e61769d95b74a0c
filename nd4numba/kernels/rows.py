"""The elements as an op's arithmetic sees them: rows of lanes, and the passes over those."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .compiler import llvm
from .simd.control import Fields, Variable, Variables
from .simd.formats import arithmetic_type, is_missing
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

if TYPE_CHECKING:
    from .reducer import Specialization

Term = Value | tuple[Value, Value]  # a pair stands for its product
_Carried = TypeVar("_Carried", Value, Fields)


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
