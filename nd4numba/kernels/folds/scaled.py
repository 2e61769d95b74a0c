"""Keeping float64 intermediates in range, by exact powers of two."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence

from ..flow import State, Variables, chosen, when
from ..fold import Block, Fold, Row
from ..maths import exponent_of, power_of_two
from ..vector import F64, I64, Value, constant, larger, smaller

Scale = Value | None

# Data is brought within 2**200 of 1, so that a weight times a square, or a product of two sums
# of squares, can neither overflow nor vanish.
_RANGE = 200
LARGEST_SQUARE = 2.0 ** (2 * _RANGE + 8)


def scaled(x: Value, scale: Scale) -> Value:
    return x if scale is None else x * scale


def unscaled(x: Value, scale: Scale) -> Value:
    return x if scale is None else x * ((2046 << 52) - scale.view(I64)).view(F64)


def moderate(x: Value, power: int = 1) -> Value:
    """Whether ``x`` is the given power of a size that needs no scale."""
    return (abs(x) >= 2.0 ** (-_RANGE * power)) & (abs(x) <= 2.0 ** (_RANGE * power))


class Scaled(Fold):
    """A fold whose float64 operands are each multiplied by a scale that the state carries.

    Narrower operands cannot leave float64's range; their scale is ``None`` and costs nothing.
    """

    @abstractmethod
    def powers(self) -> Sequence[Sequence[int]]:
        """For each field of the state, the power to which it holds each scale."""

    @abstractmethod
    def scaled_part(self, block: Block, scales: Sequence[Scale]) -> Sequence[Value]: ...

    @abstractmethod
    def scaled_merge(self, a: State, b: State) -> Sequence[Value]: ...

    @abstractmethod
    def scaled_finish(self, state: State, scales: Sequence[Scale]) -> Value: ...

    def live(self) -> Sequence[bool]:
        """Which scales exist."""
        return [dtype == F64 for dtype in self.dtypes] + [True] * self.variant.weighted

    def sizes(self, row: Row) -> Sequence[Value]:
        """The value that sets each scale."""
        return [*row.inputs, *([] if row.weight is None else [row.weight])]

    def _spaced(self, scales: Sequence[Value]) -> list[Scale]:
        given = iter(scales)
        return [next(given) if live else None for live in self.live()] + [None]

    def _split(self, state: State) -> tuple[State, State]:
        count = len(state) - sum(self.live())
        return state[:count], state[count:]

    @abstractmethod
    def trusted(self, fields: State) -> Value:
        """The lanes in which an unweighted, unscaled part shows that it stayed in range."""

    def part(self, block: Block) -> Sequence[Value]:
        count = sum(self.live())
        if count and self.variant.weighted:
            return self._careful_part(block)
        quick = tuple(self.scaled_part(block, [None] * (len(self.live()) + 1)))
        if not count:
            return quick
        trusted = self.trusted(quick)
        state = Variables([value.spread() for value in (*quick, *[constant(1, F64)] * count)])
        with when(~trusted.all(), likely=False):
            state.set(chosen(trusted, state.get(), self._careful_part(block)))
        return state.get()

    def _careful_part(self, block: Block) -> Sequence[Value]:
        def step(state: State, row: Row) -> list[Value]:
            sizes = [size for size, live in zip(self.sizes(row), self.live(), strict=False) if live]
            return [larger(abs(size), most) for size, most in zip(sizes, state, strict=True)]

        scales = []
        for most in block.run(step, [constant(0, F64)] * sum(self.live()), ahead=False):
            exponent = exponent_of(most)
            scales.append(power_of_two(larger(smaller(exponent, _RANGE), -_RANGE) - exponent))
        return [*self.scaled_part(block, self._spaced(scales)), *scales]

    def merge(self, a: State, b: State) -> Sequence[Value]:
        (left, left_scales), (right, right_scales) = self._split(a), self._split(b)
        sides = [Variables(left), Variables(right)]
        common = [smaller(*pair) for pair in zip(left_scales, right_scales, strict=True)]
        if common:
            differ = left_scales[0] != right_scales[0]
            for pair in zip(left_scales[1:], right_scales[1:], strict=True):
                differ = differ | (pair[0] != pair[1])
            with when(differ.any(), likely=False):
                for side, own in zip(sides, (left_scales, right_scales), strict=True):
                    ratios = self._spaced(
                        [unscaled(*pair) for pair in zip(common, own, strict=True)]
                    )
                    side.set(
                        [
                            _rescaled(field, ratios, powers)
                            for field, powers in zip(side.get(), self.powers(), strict=True)
                        ]
                    )
        return [*self.scaled_merge(sides[0].get(), sides[1].get()), *common]

    def finish(self, state: State) -> Value:
        fields, scales = self._split(state)
        return self.scaled_finish(fields, self._spaced(scales))


def _rescaled(field: Value, ratios: Sequence[Scale], powers: Sequence[int]) -> Value:
    for ratio, power in zip(ratios, powers, strict=False):
        for _ in range(power):
            field = scaled(field, ratio)
    return field
