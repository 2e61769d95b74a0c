"""One loader for any strides. It stages nothing, so it needs no memory and no plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..records import LANES
from ..reducer import Specialization
from ..rows import Row, Rows
from ..simd.control import Variable, loop, when
from ..simd.formats import arithmetic_type, bits_type, decode, encode
from ..simd.maths import count_to_float
from ..simd.vector import (
    BOOL,
    F64,
    I32,
    DType,
    Value,
    constant,
    lane_numbers,
    larger,
    load,
    prefetch,
    where,
    widths,
)

_AHEAD = 2048  # bytes


class Routine(NamedTuple):
    """A specialization, with the dtypes of the arrays that it reads and writes."""

    specialization: Specialization
    given: tuple[DType, ...]
    output: DType


class Steps(NamedTuple):
    """Where an operand's first row starts, and the steps to the next lane and to the next row."""

    start: Value
    lane: Value
    row: Value

    def moved(self, rows: Value, lanes: Value | int = 0) -> Steps:
        return self._replace(start=self.start + self.row * rows + self.lane * lanes)


class Strided(Rows):
    """Some whole ``rows``, and then perhaps a ``tail`` of so many lanes, which is moved back to end
    where the data ends.

    If a vector could start before the data does, ``before`` is given: how many elements lie before
    the first row's first lane. It is negative if that lane is itself outside.
    """

    ahead = 0  # bytes to prefetch along each row, if the rows are runs of their own

    def __init__(
        self, routine: Routine, operands: Sequence[Steps], index: Steps, rows: Value,
        tail: Value | None = None, before: Value | None = None,
    ) -> None:  # fmt: skip
        super().__init__(routine.specialization)
        self.given, self.operands, self._index = routine.given, operands, index
        self.rows, self.tail, self.before, self.lanes = rows, tail, before, widths[-1]
        self._outside = None if before is None or tail is not None else -before

    def _ways(self, outside: Value | None) -> Iterator[bool]:
        """Write a branch that loads whole vectors, and one that gathers them."""
        is_dense = constant(True, BOOL) if outside is None else outside <= 0
        for steps, dtype in zip(self.operands, self.given, strict=True):
            is_dense = is_dense & ((steps.lane == dtype.itemsize) | (self.lanes == 1))
        with when(is_dense, likely=True):
            yield True
        with when(~is_dense):
            yield False

    def _read(self, slot: int, start: Value, is_dense: bool, outside: Value | None) -> Value:
        """A vector, of which the first lanes may lie ``outside`` the data."""
        dtype, step = self.given[slot], self.operands[slot].lane
        bits, seen = bits_type(dtype), self.specialization.inputs[slot]
        vector = load(start, bits, self.lanes) if is_dense else constant(0, bits, self.lanes)
        for lane in range(0 if is_dense else self.lanes):
            place = lane if outside is None else larger(outside, lane)
            vector = vector.replace(lane, load(start + step * place, bits))
        x = decode(vector, dtype)
        return x if seen == dtype else decode(encode(x, seen), seen)

    def _inputs(self, row: Value, lane: Value | int, outside: Value | None) -> list[Value]:
        vectors = [
            Variable(constant(0, arithmetic_type(dtype), self.lanes))
            for dtype in self.specialization.inputs
        ]
        for is_dense in self._ways(outside):
            for slot, steps in enumerate(self.operands):
                vectors[slot].set(self._read(slot, steps.moved(row, lane).start, is_dense, outside))
        return [variable.get() for variable in vectors]

    def _unseen(self, tail: Value) -> Value:
        return lane_numbers(I32, self.lanes) >= (self.lanes - tail).to(I32)

    def _tail_row(self, tail: Value) -> Row:
        back = self.lanes - tail
        outside = None if self.before is None else back - self.rows * self.lanes - self.before
        return Row(self._inputs(self.rows, -back, outside), None, self._unseen(tail), self.rows)

    def visit(self, body: Callable[[Row], None], prefetch: bool) -> None:
        for is_dense in self._ways(self._outside):
            for number in loop(0, self.rows):
                if prefetch and is_dense:
                    self._prefetch(number)
                inputs = [
                    self._read(slot, steps.moved(number).start, is_dense, self._outside)
                    for slot, steps in enumerate(self.operands)
                ]
                body(Row(inputs, None, constant(True, BOOL, self.lanes), number))
        if self.tail is not None:
            with when(self.tail > 0):
                body(self._tail_row(self.tail))

    def _prefetch(self, number: Value) -> None:
        """Farther along a run, or the same lanes of the next group of rows."""
        for steps, dtype in zip(self.operands, self.given, strict=True):
            ahead = self.ahead or (self.rows * steps.row if self.tail is None else _AHEAD)
            for line in range(0, self.lanes * dtype.itemsize if self.lanes == LANES else 0, 64):
                prefetch(steps.moved(number).start + ahead + line)

    def first(self) -> Value:
        first = Variable(constant(0, self.dtype, self.lanes))
        with when(self.rows > 0, likely=True):
            first.set(self._inputs(constant(0), 0, self._outside)[0])
        if self.tail is not None:
            with when((self.rows == 0) & (self.tail > 0), likely=False):
                row = self._tail_row(self.tail)
                first.set(where(row.valid, row.x, 0))
        return first.get()

    def extent(self) -> Value:
        whole = self.rows.to(F64).splat()
        return whole if self.tail is None else where(self._unseen(self.tail), whole + 1, whole)

    def index(self, number: Value) -> Value:
        row, lane = count_to_float(number), lane_numbers(F64, self.lanes)
        if self.tail is not None:
            lane = where(row == self.rows.to(F64), lane - (self.lanes - self.tail).to(F64), lane)
        start, along_lanes, along_rows = (step.to(F64) for step in self._index)
        return start + lane * along_lanes + row * along_rows
