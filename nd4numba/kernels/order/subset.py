"""Some of a run of sorted keys, as a bit for each, which a moving window sets and clears.

A key is found by counting bits from the place of the last one, which for a quantile of most data is
near. Once such walks have grown long, a binary tree of counts is kept, and is descended instead.
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..compiler.intrinsics import bit_count, highest_bit, nth_bit, pointer, record_at
from ..compiler.numba_internals import helper, inlined
from ..records import Record
from .records import PRESENT
from .selection import read

_NEAR = 3  # words, that are quicker to walk than the tree is to descend


class Subset(NamedTuple):
    keys: int  # an address
    size: int
    bits: int  # the address of the bits, with room for four times as many bytes after them
    present: int  # the address of a PRESENT


@inlined
def clear(bits: int, present: Record, count: int) -> None:
    """Start with none of ``count`` keys."""
    present.word = present.before = present.leaves = 0
    present.words = (count >> 6) + 1
    present.patience = 2 * present.words + _NEAR
    for word in range(present.words):
        pointer(bits, np.int64)[word] = 0


@inlined
def _tree(bits: int, present: Record) -> Any:
    """Node ``n`` counts the bits under nodes ``2 * n`` and ``2 * n + 1``. A leaf is a word."""
    return pointer(bits + 8 * present.words, np.int64)


@inlined
def toggle(bits: int, present: Record, rank: int, change: int) -> None:
    """Let a rank in with a ``change`` of 1, or out with -1."""
    pointer(bits, np.int64)[rank >> 6] ^= 1 << (rank & 63)
    present.before += change * (rank >> 6 < present.word)
    if present.leaves:
        tree, node = _tree(bits, present), present.leaves + (rank >> 6)
        while node > 1:
            tree[node] += change
            node >>= 1


@helper
def _descend(bits: int, present: Record, rank: int) -> None:
    tree = _tree(bits, present)
    if not present.leaves:
        present.leaves, present.patience = 2 << highest_bit(present.words), _NEAR
        for word in range(present.leaves):
            is_word = word < present.words
            tree[present.leaves + word] = bit_count(pointer(bits, np.int64)[word]) * is_word
        for node in range(present.leaves - 1, 0, -1):
            tree[node] = tree[2 * node] + tree[2 * node + 1]
    node, left_over = 1, rank
    while node < present.leaves:
        count = tree[2 * node]
        goes_right = (count - left_over - 1) >> 63  # all ones or none, so that there is no branch
        node, left_over = 2 * node - goes_right, left_over - (count & goes_right)
    present.word, present.before = node - present.leaves, rank - left_over


@inlined
def key_at(request: Record, row: Subset, rank: int) -> int:
    bits, present = pointer(row.bits, np.int64), record_at(row.present, PRESENT)
    word, before, steps = present.word, present.before, 0
    while rank < before or rank >= before + bit_count(bits[word]):
        if steps + (abs(rank - before) >> 5) > present.patience:
            _descend(row.bits, present, rank)
            word, before = present.word, present.before
        elif rank < before:
            word -= 1
            before -= bit_count(bits[word])
        else:
            before += bit_count(bits[word])
            word += 1
        steps += 1
    if steps > _NEAR and not present.leaves:
        present.patience -= steps - _NEAR
    present.word, present.before = word, before
    place = 64 * word + nth_bit(bits[word], rank - before)
    return read(request, row.keys + place * request.key_size)
