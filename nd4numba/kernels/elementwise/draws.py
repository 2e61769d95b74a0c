"""Random numbers from a counter-based generator: an element's depend on its index alone.

The generator is Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Its key is the seed, and
its counter is the element's flat C-order index and the number of the draw.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence

from ..reducer import ElementwiseOp
from ..simd.control import Variable, loop, repeat
from ..simd.maths import exp, finite_log, multiply_add, polynomial, small_to_float, sqrt
from ..simd.vector import F64, I64, U64, Value, constant, gather, larger, load, smaller, where

_LOW = 0xFFFFFFFF
_SINE = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11)]


def philox(counter: Sequence[Value], key: Sequence[Value]) -> Sequence[Value]:
    """Four 32-bit words from four and two, each held in the low half of a uint64."""
    a, b, c, d = counter
    for turn in range(10):
        left, right = (a & _LOW) * 0xD2511F53, (c & _LOW) * 0xCD9E8D57
        a = (right >> 32) ^ b ^ (key[0] + turn * 0x9E3779B9)
        c = (left >> 32) ^ d ^ (key[1] + turn * 0xBB67AE85)
        b, d = right, left
    return [word & _LOW for word in (a, b, c, d)]


class Random(ElementwiseOp):
    """Takes the seed."""

    indexed = True

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        self._index = index.view(U64)
        return self.draw(*inputs)

    @abstractmethod
    def draw(self, *inputs: Value) -> Value: ...

    def uniforms(self, number: Value | None = None) -> tuple[Value, Value]:
        """Two numbers in [0, 1) with 52 random bits each."""
        seed, index = self.params[0], self._index
        draw = index.like(0) if number is None else number.view(U64).splat()
        a, b, c, d = philox([index, index >> 32, draw, draw >> 32], [seed, seed >> 32])
        return small_to_float((a << 20) | (b >> 12)) * 2.0**-52, small_to_float(
            (c << 20) | (d >> 12)
        ) * 2.0**-52

    def chance(self, p: Value) -> Value:
        return self.uniforms()[0] < p

    def normal(self, number: Value | None = None) -> Value:
        """Box and Muller's transform; it reaches 8.5 standard deviations."""
        u, v = self.uniforms(number)
        angle = v - 0.5
        return sqrt(-2 * finite_log(1 - u)) * angle * polynomial(angle * angle, _SINE)


class Uniform(Random):
    def draw(self, *inputs: Value) -> Value:
        start, stop, least, most = inputs  # the last two keep rounding inside the interval
        u = self.uniforms()[0]
        return larger(least, smaller(most, multiply_add(u, stop, (1 - u) * start)))


class Gaussian(Random):
    def draw(self, *inputs: Value) -> Value:
        return multiply_add(self.normal(), inputs[1], inputs[0])


class LogNormal(Gaussian):
    def draw(self, *inputs: Value) -> Value:
        return exp(super().draw(*inputs))


class TruncatedNormal(Random):
    def draw(self, *inputs: Value) -> Value:
        drawn, number = Variable(inputs[0].like(math.inf)), Variable(0)
        with repeat(lambda: (abs(drawn) > 2).any()):
            drawn.set(where(abs(drawn) > 2, self.normal(number), drawn))
            number.set(number + 1)
        return multiply_add(drawn, inputs[1], inputs[0])


class Bernoulli(Random):
    def draw(self, *inputs: Value) -> Value:
        return self.chance(inputs[0])


class Binomial(Random):
    """Also takes the trials, and the address and stride of a factor of ``p`` for each."""

    def draw(self, *inputs: Value) -> Value:
        _, trials, factors, stride = self.params
        count = Variable(inputs[0].like(0))
        for trial in loop(0, trials):
            p = inputs[0] * load(factors + trial * stride, F64)
            count.set(count + (self.uniforms(trial)[0] < p).to(F64))
        return count.get()


class Choice(Random):
    """Also takes the number of choices, and the addresses of them and of their running ``p``."""

    def draw(self, *inputs: Value) -> Value:
        _, count, source, totals = self.params
        u = self.uniforms()[0]
        # The lanes bisect together, which hides each one's wait for memory.
        first, size = Variable(constant(0, I64, u.lanes)), Variable(count)
        with repeat(lambda: size > 1):
            half = size >> 1
            is_past = gather(totals + (half - 1) * 8, first * 8, F64) <= u
            first.set(first + where(is_past, half, 0))
            size.set(size - half)
        return gather(source, first * 8, F64)


class DropOut(Random):
    def draw(self, *inputs: Value) -> Value:
        x, p = inputs
        return where(self.chance(p), x, 0)


class InvertedDropOut(Random):
    def draw(self, *inputs: Value) -> Value:
        x, p = inputs
        return where(self.chance(p), x.to(F64) / p, 0)


class AlphaDropOut(Random):
    """Also takes ``a``, ``b`` and the value that stands for a dropped element."""

    def draw(self, *inputs: Value) -> Value:
        (x, p), (_, a, b, dropped) = inputs, self.params
        return multiply_add(a, where(self.chance(p), x.to(F64), dropped), b)


class Merge(Random):
    def draw(self, *inputs: Value) -> Value:
        x, y, p = inputs
        return where(self.chance(p), y, x)
