"""Ranks: of slices that are each one worker's, or of a huge one that all of the threads share."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd4numba.shape import Shape, slice_length

from ..compiler import llvm
from ..order import catalog
from ..order.keys import key_type, kind
from ..order.ranking import DENSE, ORDINAL
from ..order.records import INTEGER, PADDING
from ..records import AFTER_BLOCK, LANES, OUTPUT
from ..reducer import Specialization
from ..runtime import threads
from ..runtime.launch import Array
from ..simd.vector import F64, I64, DType
from . import engine, order_plan
from .buckets import run_pass, sort_on_threads
from .engine import Inputs, Step, Trip
from .order_job import Launch, addresses, remembered_job, specialize
from .ordering import Fields, counted

_LONGEST_OF_FEW, _LONGEST = 1 << 16, 1 << 21  # elements of a slice that one worker takes
_MOST_COMPARED = 320  # bytes of a slice's keys, that are sooner compared in pairs than sorted
_PIECE = 1 << 17  # words of a huge slice, that a thread takes at a time


def ranks(trip: Trip, size: int, fields: Fields) -> Step:
    """``size`` is more than any label, if the inputs have labels."""
    (out,), axes = trip.results[0], trip.axes
    length, order = slice_length(out.shape, axes), list(range(out.ndim))
    if fields["method"] != ORDINAL:  # then the order of a slice is free, and may be that of memory
        strides = trip.inputs.data[0].strides
        for place, axis in zip(axes, sorted(axes, key=lambda a: -abs(strides[a])), strict=True):
            order[place] = axis
    fields |= {"label_bits": max(size - 1, 0).bit_length(), "position_bits": length.bit_length()}
    specialization = specialize([trip.inputs.data[0].dtype], trip.inputs.masked, indexed=True)
    if length > (_LONGEST_OF_FEW if out.size < LANES * length else _LONGEST):
        view, order = trip.viewer(), [a for a in order if a not in axes] + [order[a] for a in axes]

        def step(arrays: tuple[Array, ...], _: None) -> None:
            given = view(arrays)
            inputs = given.inputs.viewed(lambda array: array.transpose(order))
            target = given.results[0][0].transpose(order)
            for index in np.ndindex(target.shape[: -len(axes)]):
                one = inputs.viewed(operator.itemgetter(index))
                _HugeRanking(one, specialization, fields).write(target[index])

        return step

    inputs, out = trip.inputs.viewed(lambda array: array.transpose(order)), out.transpose(order)
    output = engine.streamed(out, out.shape, OUTPUT, F64)._replace(stage=AFTER_BLOCK)
    operands = (*inputs.operands(specialization.inputs), output)
    in_lanes = fields["method"] != DENSE and _suits_lanes(inputs, axes, specialization)
    if in_lanes:
        fields |= counted(specialization, key_type(specialization.inputs[0], True), skipna=True)
    job = remembered_job(
        out.shape, axes, catalog.ranks(length, in_lanes), specialization, operands, None
    )
    return Launch.of(job, fields)


def _suits_lanes(inputs: Inputs, axes: Shape, specialization: Specialization) -> bool:
    dtype, length = specialization.inputs[0], slice_length(inputs.shape, axes)
    size = key_type(dtype, True).itemsize
    if inputs.labels is not None or (inputs.masked and kind(dtype) == INTEGER):
        return False
    strides = [operand.strides for operand in inputs.operands(specialization.inputs)]
    is_short = length * size <= _MOST_COMPARED
    return is_short and order_plan.suits_lanes(inputs.shape, axes, strides, length, size)


def compile_passes(dtype: DType, masked: bool) -> None:
    """For a warm-up, which has no huge slice to try."""
    addresses(catalog.RANKED_KEYS, specialize([dtype], masked, indexed=True))
    engine.copy(np.zeros(1), np.empty(1))


class _HugeRanking:
    """The steps of ``ranking.finalize_ranks``, each shared out in pieces."""

    def __init__(self, inputs: Inputs, specialization: Specialization, fields: Fields) -> None:
        self.length, self.is_dense = math.prod(inputs.shape), fields["method"] == DENSE
        self.label_shift, self.low = 63 - fields["label_bits"], fields["position_bits"] + 1
        room = self.length + PADDING // 8
        self.keys, self.words = np.empty((2, room), I64)
        fields = {**fields, "ranked": self.keys, "length": self.length}
        head, self.request = run_pass(catalog.RANKED_KEYS, specialization, inputs, 0, fields)
        self.size, self.least, self.most = map(int, head)

    def _call(self, name: str, *arguments: Any) -> None:
        llvm.invoke(int(self.request[name][0]), self.request, self.keys, *arguments)

    def write(self, out: Array) -> None:
        room = self.label_shift - self.low
        shift = max(0, (self.most - self.least).bit_length() - room) if self.size else 0
        threads.each(
            lambda start: self._call(
                "pack", self.words, start, min(start + _PIECE, self.length), self.least, shift
            ),
            range(0, self.length, _PIECE),
        )
        sort_on_threads(self.words[: self.length])
        pieces = list(itertools.pairwise(self._edges()))
        if shift:
            threads.each(self._untie, pieces)
        counts = self._counts(pieces)
        threads.each(
            lambda n: self._call(
                "assign", self.words[pieces[n][0] :], pieces[n][1] - pieces[n][0], *counts[n]
            ),
            range(len(pieces)),
        )
        engine.copy(self.keys[: self.length].view(F64).reshape(out.shape), out)

    def _edges(self) -> list[int]:
        """Of pieces that part no ties. Each is whole groups, or a part of one."""
        words = self.words[: self.size]
        cuts, ends = words[_PIECE::_PIECE], words[::_PIECE] | (1 << self.label_shift) - 1
        firsts = [cuts >> bits << bits for bits in (self.low, self.label_shift)]
        edges = [words.searchsorted(np.concatenate(firsts)), words.searchsorted(ends, "right")]
        return np.unique(np.concatenate([*edges, [0, self.size]])).tolist()

    def _untie(self, piece: tuple[int, int]) -> None:
        count = piece[1] - piece[0]
        self._call("untie", self.words[piece[0] :], count, np.empty(2 * count + PADDING, I64))

    def _counts(self, pieces: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
        """For each piece, what ``ranking.assign`` must know of the rest of its group."""
        amounts = [end - start for start, end in pieces]

        def count_distinct(number: int) -> None:
            leading = self.words[slice(*pieces[number])] >> self.low - 1
            amounts[number] -= int(np.count_nonzero(leading[1:] == leading[:-1] & -2))

        threads.each(count_distinct, range(len(pieces) if self.is_dense else 0))
        labels, counts = [self.words.item(start) >> self.label_shift for start, _ in pieces], []
        for _, group in itertools.groupby(
            zip(labels, amounts, strict=True), operator.itemgetter(0)
        ):
            *befores, total = itertools.accumulate((n for _, n in group), initial=0)
            counts += [(before, total if len(befores) > 1 else 0) for before in befores]
        return counts
