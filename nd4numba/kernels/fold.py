"""What an op's arithmetic is written against: :class:`Fold`, :class:`Map` and :class:`Block`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from nd4numba.shape import LANES

from .flow import State, Variable, Variables
from .formats import arithmetic_type
from .maths import count_to_float, is_finite, is_nan, multiply_add
from .movers import label
from .vector import (
    BOOL,
    F64,
    I32,
    I64,
    DType,
    Operand,
    Value,
    constant,
    larger,
    shuffle,
    signed,
    unsigned,
    where,
)

Term = Value | tuple[Value, Value]  # a pair stands for its product


class Variant(NamedTuple):
    """Everything that one compiled kernel is specialised on. Rank and layout are not here."""

    kind: type[Arithmetic]
    inputs: tuple[DType, ...]
    params: tuple[DType, ...] = ()
    option: str = ""  # picks among formulas of one kind
    weighted: bool = False
    masked: bool = False
    skipna: bool = False
    output: DType | None = None  # of a map or a scan, which write an element for each one read

    @property
    def name(self) -> str:
        words = [
            self.kind.__module__.removeprefix("nd4numba.kernels."),
            self.kind.__qualname__,
            self.option,
        ]
        words += [*map(label, self.inputs), "with", *map(label, self.params)]
        words += [flag for flag in ("weighted", "masked", "skipna") if getattr(self, flag)]
        return " ".join(words if self.output is None else [*words, "to", label(self.output)])


class Row(NamedTuple):
    """One vector of each operand. Lanes that do not count hold the pass's ``fill``."""

    inputs: Sequence[Value]
    weight: Value | None
    valid: Value  # which lanes count
    number: Value  # of this row within its block

    @property
    def x(self) -> Value:
        return self.inputs[0]

    @property
    def y(self) -> Value:
        return self.inputs[1]


class Block(ABC):
    """A few rows of ``LANES`` lanes, close at hand, which a fold may pass over more than once."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.dtype = arithmetic_type(variant.inputs[0])
        self.has_gaps = variant.masked or variant.skipna or variant.weighted
        self._counted: Value | None = None

    @abstractmethod
    def visit(self, body: Callable[[Row], None], ahead: bool) -> None:
        """Write ``body`` for every row, unfilled."""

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

    def anywhere(self, test: Value) -> Value:
        """Whether a lane passes. Lanes past the block's edge hold noise, and are left out."""
        return test.any()

    def run(
        self,
        step: Callable[[State, Row], Sequence[Value]],
        start: Sequence[Value],
        fill: Operand = 0,
        ahead: bool = True,
    ) -> State:
        """Fold ``step`` over the rows.

        ``fill`` should be a value that changes nothing. Leave ``ahead`` on in the slowest pass
        only: it fetches the next block meanwhile.
        """
        state = Variables([value.spread() for value in start])
        counter = Variable(constant(0, unsigned(self.dtype), LANES))

        def body(row: Row) -> None:
            valid = row.valid
            if self.variant.skipna:
                for x in row.inputs:
                    valid = valid & ~is_nan(x)
            if row.weight is not None:  # weight 0 removes an element, but hides no NaN
                valid = valid & ((row.weight != 0) | ~is_finite(row.x))
            weight = None if row.weight is None else where(valid, row.weight, 0)
            inputs = [where(valid, x, fill) for x in row.inputs]
            state.set(step(state.get(), Row(inputs, weight, valid, row.number)))
            counter.set(counter + valid.to(counter.dtype))

        self.visit(body, ahead)
        self._counted = counter.get()
        return state.get()

    def count(self) -> Value:
        """How many elements of each lane counted in the last pass."""
        assert self._counted is not None
        return count_to_float(self._counted) if self.has_gaps else self.extent()

    def total(
        self, terms: Callable[[Row], Sequence[Term]], fill: Operand = 0, ahead: bool = True
    ) -> State:
        """Sum each term in a type that is wide enough: float64, int32 or a 64-bit integer."""
        probe = Row(
            [constant(0, arithmetic_type(d), LANES) for d in self.variant.inputs],
            constant(0, F64, LANES) if self.variant.weighted else None,
            constant(1, BOOL, LANES),
            constant(0),
        )
        start = [constant(0, _total_type(term)) for term in terms(probe)]

        def step(state: State, row: Row) -> list[Value]:
            return [_add(total, term) for total, term in zip(state, terms(row), strict=True)]

        return self.run(step, start, fill, ahead)

    def tally(self, test: Callable[[Row], Value]) -> Value:
        """How many elements pass the test, counted in lanes as narrow as the data."""
        narrow = unsigned(self.dtype)
        (found,) = self.run(
            lambda s, row: [s[0] + (test(row) & row.valid).to(narrow)], [constant(0, narrow)]
        )
        return found.to(I64)

    def flag(self, state: Value, test: Value) -> Value:
        """``state | test`` as an integer: a vector of bools would be packed on every row."""
        return state | -test.to(signed(self.dtype))

    def sample(self) -> Value:
        """Some element of each lane that counts, if there is one: the heaviest, given weights."""
        if not self.has_gaps:
            return self.first()

        def step(state: State, row: Row) -> list[Value]:
            if row.weight is None:
                return [where(row.valid, row.x, state[0]), state[1]]
            return [where(row.weight > state[1], row.x, state[0]), larger(row.weight, state[1])]

        return self.run(step, [constant(0, self.dtype), constant(0, F64)], ahead=False)[0]


class Alarm:
    """Whether any element was odd, kept in one register where a flag for each lane would spill."""

    def __init__(self, dtype: DType) -> None:
        self._bits = Variable(constant(0, signed(dtype), 32 // dtype.itemsize))

    def _pieces(self, x: Value) -> list[Value]:
        size = self._bits.lanes
        return [shuffle(x, None, range(start, start + size)) for start in range(0, LANES, size)]

    def note_signs(self, x: Value) -> None:
        for piece in self._pieces(x):
            self._bits.set(self._bits | piece.view(self._bits.dtype))

    def note_nans(self, x: Value) -> None:
        pieces = self._pieces(x)
        for a, b in zip(pieces[::2], pieces[1::2], strict=True):  # one comparison serves two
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


def _add(total: Value, term: Term) -> Value:
    if not isinstance(term, tuple):
        return total + term.to(total.dtype)
    a, b = (factor.to(total.dtype) for factor in term)
    return multiply_add(a, b, total) if total.floating else total + a * b


class Arithmetic:
    """The part of a kernel that belongs to one op. An instance lives only while it is written."""

    indexed: ClassVar[bool] = False  # needs each element's position
    laborious: ClassVar[bool] = False  # so slow that the order of reading memory does not matter

    def __init__(self, variant: Variant, params: Sequence[Value]) -> None:
        self.variant, self.params = variant, params
        self.dtypes = [arithmetic_type(dtype) for dtype in variant.inputs]


class Fold(Arithmetic, ABC):
    """A reduction. Its state is a tuple of vectors, and lanes never meet except in ``merge``.

    The identity is the ``part`` of a block in which nothing counts. A lane's bits must not depend
    on its neighbours: a slow path that one lane calls for is used for that lane alone.
    """

    commutes: ClassVar[bool] = True  # if not, it serves scans only, and they are never split
    stops: ClassVar[bool] = False  # the state is one byte, and final once it is set

    @property
    def precise(self) -> bool:
        """Whether the result is wanted to float64's last bits."""
        return self.variant.weighted or any(d.kind != "f" or d == F64 for d in self.dtypes)

    @property
    def depth(self) -> int:
        """The most rows in a block. Below 255, so that a byte can count them."""
        return 128

    @abstractmethod
    def part(self, block: Block) -> Sequence[Value]:
        """The state of one block."""

    @abstractmethod
    def merge(self, a: State, b: State) -> Sequence[Value]:
        """The state of two parts together, in either order."""

    def extend(self, state: Callable[[], State], block: Block) -> tuple[State, Value] | None:
        """Optionally, a short cut to ``merge(state(), part(block))``, and the lanes in which it
        had to leave the block out. Loading the state again is cheaper than holding it."""
        return None

    @abstractmethod
    def finish(self, state: State) -> Value:
        """The result, before it is rounded to the output's dtype."""


class Map(Arithmetic, ABC):
    """An op that computes each element on its own."""

    def begin(self) -> None:
        """Make any variables that last from one vector to the next."""

    @abstractmethod
    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        """The result for one vector of each input, at the given flat C-order positions."""
