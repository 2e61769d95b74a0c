"""``min_count`` and ``fill``, for the loops that give a result for each element."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..reducer import Reducer
from ..rows import Row, Rows
from ..simd.control import Fields, Variable
from ..simd.maths import settle
from ..simd.vector import F64, I32, Value, complex_of, constant, smaller, where, widths

MOST_COUNTED = (1 << 30) - 1  # a count stops here, so that the sum of two fits an int32


class Counted(Reducer):
    """Another reducer, with one more field: how many of its elements have ``counted``."""

    def __init__(self, inner: Reducer) -> None:
        super().__init__(inner.specialization, inner.params)
        self.inner = inner
        vars(self).update(
            right_fields=inner.right_fields, indexed=inner.indexed, commutes=inner.commutes
        )

    @property
    def depth(self) -> int:
        return self.inner.depth

    def _count(self, rows: Rows) -> Value:
        count = Variable(constant(0, I32, widths[-1]))
        rows.visit(lambda row: count.set(count + rows.unskipped(row).to(I32)), prefetch=False)
        return count.get()

    def init(self, rows: Rows) -> Fields:
        return self.inner.init(rows).replace(counted=self._count(rows))

    def single(self, rows: Rows) -> Fields:
        return self.inner.single(rows).replace(counted=self._count(rows))

    def combine(self, a: Fields, b: Fields) -> Fields:
        both = self.inner.combine(a.replace(counted=None), b.replace(counted=None))
        return both.replace(counted=smaller(a.counted + b.counted, MOST_COUNTED))

    def packed(self, accumulator: Fields, is_tree: bool = False) -> Fields:
        """With as few fields as will do, to be held in memory. The rounding errors of a tree are
        dropped, and others are added in. It must have no more than ``MOST_COUNTED`` elements."""
        fields = vars(accumulator.replace(count=None) if self.inner.counted else accumulator).copy()
        for name in self.inner.compensated(accumulator):
            low = fields.pop(f"{name}_low")
            fields[name] = fields[name] if is_tree else settle(fields[name], low)
        return Fields(**fields)

    def unpacked(self, packed: Fields, identity: Fields) -> Fields:
        count = {"count": packed.counted.to(F64)} if self.inner.counted else {}
        return Fields(**vars(identity) | vars(packed) | count)

    def finalize(self, accumulator: Fields) -> Value:
        return self.inner.finalize(accumulator.replace(counted=None))

    def shown(self, accumulator: Fields, row: Row) -> Value:
        return self.inner.shown(accumulator.replace(counted=None), row)


class Filler:
    """Puts the fill where too few elements count, or where there is no index to give."""

    PARAMS = ("min_count", "fill", "imaginary_fill")

    def __init__(self, reducer: Reducer, params: Any) -> None:
        self.reducer, self.output = reducer, reducer.specialization.output
        self.min_count, self.real, self.imaginary = (params[name] for name in self.PARAMS)
        self.origin = vars(params).get("origin")

    def fill(self) -> Value:
        assert self.output is not None
        real = self.real.splat()
        return complex_of(real, self.imaginary.splat()) if self.output.kind == "c" else real

    def shown(self, accumulator: Fields, row: Row) -> Value:
        value, tests = self.reducer.shown(accumulator, row).splat(), []
        if self.reducer.specialization.counted:
            tests.append(accumulator.counted < self.min_count.to(I32))
        if self.reducer.indexed:
            tests.append(value < 0)
            value = value if self.origin is None else abs(value - self.origin.splat())
        if not tests:
            return value
        if value.dtype.kind not in "fc":
            value = value.to(self.real.dtype)
        if (fill := self.fill()).dtype.kind == "c" and value.dtype.kind != "c":
            value = value.to(np.dtype(complex))
        is_short = tests[0] if len(tests) == 1 else tests[0] | tests[1]
        return where(is_short, fill.to(value.dtype), value)
