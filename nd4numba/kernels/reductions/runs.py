"""Runs of neighbours that are true. Zero, NaN and an element that does not count all end one."""

from __future__ import annotations

import math
from abc import abstractmethod

from ..reducer import Reducer
from ..rows import Row, Rows
from ..simd.control import Fields
from ..simd.formats import is_missing
from ..simd.maths import count_to_float, small_to_integer
from ..simd.vector import F64, Value, constant, larger, smaller, unsigned, where


class _Runs(Reducer):
    """``head`` and ``tail`` are the lengths of the runs at a part's two ends, and ``is_broken`` is
    0 if they are one run. Its other fields count these runs as they stand.

    A group of rows is gone through in lanes as narrow as the data.
    """

    commutes, sees_gaps = False, True
    right_fields = ("head", "is_broken")

    @property
    def depth(self) -> int:
        return 240

    @abstractmethod
    def start(self, zero: Value) -> Fields:
        """What it notes of a group, before the first row."""

    @abstractmethod
    def noted(self, notes: Fields, run: Value, row: Row) -> Fields:
        """After a row, whose element makes the ``run`` that long. It is 0 if there is none."""

    def widened(self, notes: Fields, rows: Rows) -> Fields:
        return notes.map(count_to_float)

    @abstractmethod
    def joined(self, a: Fields, b: Fields, middle: Value) -> Fields:
        """The other fields of two parts, where the run across their border is so long."""

    def least(self, like: Value) -> Value:
        """``min_length``, to compare with the runs within a group."""
        return smaller(self.params[0], 255).to(like.dtype).splat()

    def init(self, rows: Rows) -> Fields:
        zero = constant(0, unsigned(rows.dtype))

        def update(seen: Fields, row: Row) -> Fields:
            is_true = row.valid & (row.x != 0) & ~is_missing(row.x, self.specialization.inputs[0])
            run = where(is_true, seen.tail + 1, 0)
            is_broken = where(is_true | ~row.present, seen.is_broken, 1)
            return self.noted(seen, run, row).replace(
                head=where(is_broken == 0, larger(run, seen.head), seen.head),
                tail=where(row.present, run, seen.tail),
                is_broken=is_broken,
            )

        ends = Fields(head=zero, tail=zero, is_broken=zero)
        seen = rows.accumulate(update, self.start(zero).replace(**ends))
        notes = self.widened(seen.replace(**dict.fromkeys(ends.keys())), rows)
        return notes.replace(**{name: count_to_float(seen[name]) for name in vars(ends)})

    def combine(self, a: Fields, b: Fields) -> Fields:
        middle = a.tail + b.head
        return self.joined(a, b, middle).replace(
            head=where(a.is_broken == 0, middle, a.head),
            tail=where(b.is_broken == 0, middle, b.tail),
            is_broken=larger(a.is_broken, b.is_broken),
        )


class Longest(_Runs):
    def start(self, zero: Value) -> Fields:
        return Fields(longest=zero)

    def noted(self, notes: Fields, run: Value, row: Row) -> Fields:
        return Fields(longest=larger(run, notes.longest))

    def joined(self, a: Fields, b: Fields, middle: Value) -> Fields:
        return Fields(longest=larger(larger(a.longest, b.longest), middle))

    def finalize(self, accumulator: Fields) -> Value:
        return small_to_integer(accumulator.longest)


class Count(_Runs):
    """Of the runs that are long enough. Takes ``min_length``."""

    def score(self, run: Value, least: Value) -> Value:
        """What a run adds to the total."""
        return where(run >= least, run.like(1), 0)

    def start(self, zero: Value) -> Fields:
        return Fields(total=zero)

    def gain(self, run: Value, least: Value) -> Value:
        """What its last element has added to that."""
        return (run == least).to(run.dtype)

    def noted(self, notes: Fields, run: Value, row: Row) -> Fields:
        return Fields(total=notes.total + self.gain(run, self.least(run)))

    def joined(self, a: Fields, b: Fields, middle: Value) -> Fields:
        least = self.params[0].to(F64).splat()
        whole, left, right = (self.score(run, least) for run in (middle, a.tail, b.head))
        return Fields(total=a.total + b.total + (whole - left - right))

    def finalize(self, accumulator: Fields) -> Value:
        return small_to_integer(accumulator.total)


class Elements(Count):
    """The elements in them."""

    def score(self, run: Value, least: Value) -> Value:
        return where(run >= least, run, 0)

    def gain(self, run: Value, least: Value) -> Value:
        return where(run == least, least, (run > least).to(run.dtype))


class FirstStart(_Runs):
    """Where the first of them starts. Takes ``min_length``, and the answer if there is none."""

    indexed = True

    def start(self, zero: Value) -> Fields:
        return Fields(index=zero.like(255), tail_index=zero.like(255))

    def noted(self, notes: Fields, run: Value, row: Row) -> Fields:
        start = where(run == 1, row.number.to(run.dtype), notes.tail_index)
        is_first = (run == self.least(run)) & (notes.index == 255)
        return Fields(index=where(is_first, start, notes.index), tail_index=start)

    def widened(self, notes: Fields, rows: Rows) -> Fields:
        return notes.map(lambda number: where(number == 255, math.inf, rows.index(number)))

    def joined(self, a: Fields, b: Fields, middle: Value) -> Fields:
        goes_on = a.tail > 0
        later = where(goes_on & (middle >= self.params[0].to(F64)), a.tail_index, b.index)
        return Fields(
            index=where(a.index < math.inf, a.index, later),
            tail_index=where(goes_on & (b.is_broken == 0), a.tail_index, b.tail_index),
        )

    def finalize(self, accumulator: Fields) -> Value:
        index = accumulator.index
        return where(index < math.inf, small_to_integer(index), self.params[1])
