"""Finding the bin of each position, by exact comparisons with the edges.

A straight line through the edges gives a guess, which for even bins is all but always sure. Only a
vector with a position near an edge is searched for, among the bins that the guess allows.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from llvmlite import ir

from ..compiler import llvm
from ..records import BINS, EXTRA, LABELS, LANES
from ..reducer import ElementwiseOp, Specialization
from ..simd.control import Record, Variable, function, loop, repeat, when
from ..simd.maths import difference, truncated
from ..simd.vector import (
    F64,
    I32,
    I64,
    DType,
    Value,
    constant,
    gather,
    larger,
    load,
    prefetch,
    smaller,
    store,
    where,
)
from .block import Block


def with_bin(label: Value, x: Value, bins: Record) -> Value:
    """A flat label, with one more axis of bins. It is -1 if a position is in none."""
    lowest, highest = (load(bins.edges + 8 * n, x.dtype).splat(x.lanes) for n in (0, bins.count))
    is_inside = (x >= lowest) & (x <= highest) & (label >= 0) & (bins.count > 0)
    along = smaller(larger(difference(x, lowest) * bins.scale, 0), bins.count.to(F64))
    number = Variable(truncated(along))
    is_sure = abs(along - number.to(F64) - 0.5) < 0.5 - bins.margin
    with when((is_inside & ~is_sure).any()):
        last, step = (bins.count - 1).to(I32), Variable(bins.first_step)
        number.set(smaller(larger(number - bins.reach.to(I32), 0), last))
        with repeat(lambda: step > 0):
            later = smaller(number + step.to(I32), last)
            number.set(where(gather(bins.edges, later.to(I64) * 8, x.dtype) <= x, later, number))
            step.set(step >> 1)
    return where(is_inside, label * bins.size.to(label.dtype) + number.to(label.dtype), -1)


class Binned(ElementwiseOp):
    """Of positions and the labels so far. Takes the address of a ``BINS``."""

    def begin(self) -> None:
        self._bins = Record(BINS, self.params[0])

    def value(self, inputs: Sequence[Value], index: Value) -> Value:
        return with_bin(inputs[1], inputs[0], self._bins)


@functools.cache
def prelude_address(dtypes: tuple[DType, ...]) -> int:
    name = " ".join(["bins of", *map(str, dtypes)])
    return llvm.code(name, functools.partial(write_prelude, dtypes)).addresses["prelude"]


def write_prelude(dtypes: Sequence[DType], module: ir.Module) -> None:
    """It makes a block's int32 labels from positions of these dtypes. Its word holds the address of
    a ``BINS`` for each."""
    with function(module, "prelude", 4) as (plan, cursor, word, buffer):
        block, first = Block(Specialization(Binned, ()), plan, cursor), load(word)
        every = [Record(BINS, first + number * BINS.itemsize) for number in range(len(dtypes))]
        block.cursor.element("places", LABELS).set(data=buffer)
        whole = block.reduce & -LANES
        for entry in loop(0, block.batch):
            labels = buffer + entry * block.plan.element("slots", LABELS).batch
            starts = [block.place_of(EXTRA + number, entry) for number in range(len(dtypes))]
            for lanes, begin, end in ((LANES, constant(0), whole), (1, whole, block.reduce)):
                for at in loop(begin, end, lanes):
                    label = constant(0, I32, lanes)
                    for start, dtype, bins in zip(starts, dtypes, every, strict=True):
                        for line in range(0, 8 * lanes, 64):
                            prefetch(start + 8 * at + (2048 + line))
                        label = with_bin(label, load(start + 8 * at, dtype, lanes), bins)
                    store(labels + 4 * at, label)
