"""What is checked of a series before a scan runs along it."""

from __future__ import annotations

from ..reducer import Stepwise
from ..rows import OneRow, Row
from ..simd.control import Fields, chosen
from ..simd.formats import is_missing
from ..simd.maths import is_finite
from ..simd.vector import I32, Value, where
from .ends import as_flag


class OpensWithGap(Stepwise):
    """Whether the first element does not count. ``opening`` is then -1, and 0 if there is none."""

    def element(self, row: Row) -> Fields:
        counts = OneRow(self.specialization, row).unskipped(row)
        return Fields(opening=where(counts, counts.like(1, I32), -row.present.to(I32)))

    def combine(self, a: Fields, b: Fields) -> Fields:
        return chosen(a.opening != 0, a, b)

    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.opening < 0


class Falls(Stepwise):
    """Whether a time is less than the one before it, or is NaT, NaN or infinite."""

    def element(self, row: Row) -> Fields:
        x = row.x
        is_odd = ~is_finite(x) if x.floating else is_missing(x, self.specialization.inputs[0])
        flags = as_flag(row.valid, x), as_flag(row.valid & is_odd, x)
        return Fields(first=x, last=x, found=flags[0], falls=flags[1])

    def combine(self, a: Fields, b: Fields) -> Fields:
        return Fields(
            first=where(a.found < 0, a.first, b.first),
            last=where(b.found < 0, b.last, a.last),
            found=a.found | b.found,
            falls=a.falls | b.falls | where(b.first < a.last, a.found & b.found, 0),
        )

    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.falls < 0
