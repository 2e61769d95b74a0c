"""Largest and smallest elements, and where they are."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..flow import State, Variables, when
from ..fold import Alarm, Block, Fold, Row
from ..maths import highest, is_nan, lowest, small_to_integer
from ..vector import Value, constant, signed, unsigned, where


class _Ordered(Fold):
    """The option is ``max`` or ``min``, perhaps after ``abs_``."""

    def key(self, x: Value) -> Value:
        return abs(x) if self.variant.option.startswith("abs_") else x

    def exceeds(self, a: Value, b: Value) -> Value:
        return a > b if self.variant.option.endswith("max") else a < b

    def worst(self) -> Value:
        dtype = self.key(constant(0, self.dtypes[0])).dtype
        return constant(
            lowest(dtype) if self.variant.option.endswith("max") else highest(dtype), dtype
        )


class Extreme(_Ordered):
    """Takes ``initial``. With ``skipna``, NaN stands for a slice with nothing in it."""

    def part(self, block: Block) -> Sequence[Value]:
        def step(state: State, row: Row) -> list[Value]:
            x = where(row.valid, self.key(row.x), self.worst())
            return [where(self.exceeds(x, state[0]), x, state[0]), block.flag(state[1], is_nan(x))]

        best, nans = block.run(step, [self.worst(), constant(0, signed(block.dtype))])
        if not best.floating:
            return [best]
        return [where(block.count() == 0 if self.variant.skipna else nans != 0, math.nan, best)]

    def merge(self, a: State, b: State) -> Sequence[Value]:
        nan = is_nan(a[0] if self.variant.skipna else b[0])
        return [where(self.exceeds(b[0], a[0]) | nan, b[0], a[0])]

    def finish(self, state: State) -> Value:
        return self.merge(state, (self.params[0].to(state[0].dtype).spread(),))[0]


class ArgExtreme(_Ordered):
    """The first extreme, or the first NaN. Takes the answer for a slice with nothing in it."""

    indexed = True

    def beats(self, a: Value, b: Value) -> Value:
        not_worse = b >= a if self.variant.option.endswith("max") else b <= a
        return ~not_worse & ~is_nan(b)

    def part(self, block: Block) -> Sequence[Value]:
        narrow = unsigned(block.dtype)

        def step(state: State, row: Row) -> list[Value]:
            best, number = state
            x = self.key(row.x)
            better = self.beats(x, best)
            better = row.valid & (better | (number == 255) if block.has_gaps else better)
            return [where(better, x, best), where(better, row.number.to(narrow), number)]

        def quick_step(state: State, row: Row) -> list[Value]:
            nans.note_nans(row.x)
            x = where(row.valid, self.key(row.x), self.worst())
            better = self.exceeds(x, state[0])
            return [where(better, x, state[0]), where(better, row.number.to(narrow), state[1])]

        start = [self.worst(), constant(255 if block.has_gaps else 0, narrow)]
        if block.has_gaps or block.dtype.kind != "f":
            best, number = block.run(step, start)
        else:
            nans = Alarm(block.dtype)
            state = Variables(block.run(quick_step, start))
            with when(nans.raised(), likely=False):
                state.set(block.run(step, start, ahead=False))
            best, number = state.get()
        return [best, where(block.count() == 0, math.inf, block.index(number))]

    def merge(self, a: State, b: State) -> Sequence[Value]:
        earlier = b[1] < a[1]  # infinity, for none, is last
        take = self.beats(b[0], a[0]) | (earlier & ~self.beats(a[0], b[0]))
        return [where(take, b[0], a[0]), where(take, b[1], a[1])]

    def finish(self, state: State) -> Value:
        return where(state[1] < math.inf, small_to_integer(state[1]), self.params[0])
