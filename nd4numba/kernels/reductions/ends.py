"""The first and the last element that counts."""

from __future__ import annotations

from typing import ClassVar

from ..reducer import Reducer
from ..rows import Row, Rows
from ..simd.control import Fields, chosen
from ..simd.vector import Value, complex_of, constant, part_type, signed


def held(x: Value) -> Fields:
    """An element as fields, which are never complex."""
    return Fields(value=x.real, imag=x.imag) if x.dtype.kind == "c" else Fields(value=x)


def released(fields: Fields) -> Value:
    return complex_of(fields.value, fields.imag) if "imag" in vars(fields) else fields.value


def as_flag(test: Value, x: Value) -> Value:
    """Bools as -1 and 0, in lanes as wide as those of ``x``, so that they choose among them."""
    return -test.to(signed(part_type(x.dtype)))


class Last(Reducer):
    """Takes the answer for a slice with nothing in it: one number, or a complex one's two parts."""

    commutes = False
    forgets: ClassVar[str | None] = "found"

    def init(self, rows: Rows) -> Fields:
        def update(seen: Fields, row: Row) -> Fields:
            return self.combine(seen, held(row.x).replace(found=as_flag(row.valid, row.x)))

        nothing = constant(0, rows.dtype)
        start = held(nothing).replace(found=constant(0, signed(part_type(rows.dtype))))
        return rows.accumulate(update, start)

    def combine(self, a: Fields, b: Fields) -> Fields:
        return chosen(b.found < 0, b, a).replace(found=a.found | b.found)

    def finalize(self, accumulator: Fields) -> Value:
        parts = (param.to(accumulator.value.dtype).splat() for param in self.params)
        fill = Fields(**dict(zip(("value", "imag"), parts, strict=False)))
        return released(chosen(accumulator.found < 0, accumulator.replace(found=None), fill))


class First(Last):
    forgets = None

    def combine(self, a: Fields, b: Fields) -> Fields:
        return super().combine(b, a)
