"""The sums behind a matrix of covariances or correlations, of series that have been centred."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import ClassVar

from ..reducer import Arithmetic
from ..rows import Row, Term
from ..simd.control import Fields, Record
from ..simd.maths import sqrt
from ..simd.vector import Value, larger, smaller, where

DOUBTFUL = -math.inf  # the result of a pair that must be reduced again, on its own
_TINY = 2.0**-500  # a sum of squares, of which the product with another is still in range
_MOST_CANCELLED = 8


class Whole(Arithmetic):
    """For series with no gaps. Each element is staged as its :meth:`planes`, and a row has those of
    ``x`` and then those of ``y``."""

    crossed: ClassVar[tuple[str, ...]] = ("xy",)
    uncrossed: ClassVar[tuple[str, ...]] = ("xx", "yy")
    plane_count: ClassVar[int] = 1
    precise, depth = True, 16

    def planes(self, centred: Value, counts: Value) -> list[Value]:
        return [where(counts, centred, 0)]

    def plain_terms(self, row: Row) -> Mapping[str, Term]:
        return {"xx": (row.x, row.x), "xy": (row.x, row.y), "yy": (row.y, row.y)}

    def result(self, sums: Fields, options: Record) -> Value:
        return self._statistic(sums, options.length.to(sums.xy.dtype).splat(), options)

    def _statistic(self, sums: Fields, count: Value, options: Record) -> Value:
        """The roundings are the same for ``x`` against ``y`` as for ``y`` against ``x``."""
        correlation = smaller(1, larger(-1, sums.xy / sqrt(sums.xx * sums.yy)))
        covariance = where(count > options.ddof, sums.xy / (count - options.ddof), math.nan)
        result = where(options.is_correlation != 0, correlation, covariance)
        return where((count >= options.min_count) & (count > 0), result, math.nan)


class Gapped(Whole):
    """Each pair has its own elements, and so its own means, which are taken out at the end."""

    crossed, uncrossed, plane_count = ("xy", "count", "x", "y", "xx", "yy"), (), 3

    def planes(self, centred: Value, counts: Value) -> list[Value]:
        """A square is 0 only if its element is."""
        x = where(counts, centred, 0)
        square = larger(where(x != 0, x.like(2.0**-1000), 0), x * x)
        return [x, where(counts, x.like(1), 0), square]

    def plain_terms(self, row: Row) -> Mapping[str, Term]:
        x, has_x, xx, y, has_y, yy = row.inputs
        firsts = {"count": (has_x, has_y), "x": (x, has_y), "y": (has_x, y)}
        return {**firsts, "xx": (xx, has_y), "xy": (x, y), "yy": (has_x, yy)}

    def result(self, sums: Fields, options: Record) -> Value:
        count = sums.count
        central = Fields(
            **{a + b: sums[a + b] - sums[a] * sums[b] / count for a, b in ("xx", "xy", "yy")}
        )
        x, y = (
            (sums[name] == 0)
            | (sums[name] > _TINY) & (central[name] * _MOST_CANCELLED >= sums[name])
            for name in ("xx", "yy")
        )
        is_known = (x & y) | (count < larger(options.min_count, 1))
        is_known = is_known | where(options.is_correlation != 0, count < 2, count <= options.ddof)
        result = where(
            (count < 2) & (options.is_correlation != 0),
            math.nan,
            self._statistic(central, count, options),
        )
        return where(is_known, result, DOUBTFUL)
