"""How the records of a ``LightForm`` lie in memory, and how they are read and written."""

from __future__ import annotations

from collections.abc import Sequence

from ..simd.control import Fields
from ..simd.vector import (
    I64,
    U64,
    DType,
    Value,
    concatenate,
    gather,
    lane_numbers,
    load,
    shuffle,
    store,
    unsigned,
    widths,
)

RECORD_BYTES = 32  # at most
WORD_BYTES = 8

# Of two vectors that hold four records' first words and second words, these lanes make the two
# that hold records 0 and 2, and records 1 and 3; and the other way round.
_UNPACKED = (0, 4, 2, 6), (1, 5, 3, 7)


def fit_words(dtypes: Sequence[DType], size: int) -> bool:
    """Whether a record of this ``size`` can give each of these fields a word."""
    are_numbers = all(dtype.kind in "iuf" for dtype in dtypes)
    return are_numbers and WORD_BYTES * len(dtypes) <= size


class GroupRecords:
    """Unlike accumulators, each has its fields side by side: a word for each, if there is room."""

    def __init__(self, start: Value, size: int, blank: Fields) -> None:
        self.start, self.size, self.offsets, end = (start + size - 1) & -size, size, {}, 0
        self.dtypes = blank.dtypes()
        self.is_in_words = fit_words(list(self.dtypes.values()), size)
        for name, dtype in self.dtypes.items():
            self.offsets[name] = end
            end += WORD_BYTES if self.is_in_words else dtype.itemsize
        assert end <= size

    def address(self, number: Value) -> Value:
        return self.start + number * self.size

    def load(self, number: Value) -> Fields:
        """A vector of them, from this one on."""
        at, apart = self.address(number), lane_numbers(I64, widths[-1]) * self.size
        return Fields(**{n: gather(at + self.offsets[n], apart, d) for n, d in self.dtypes.items()})

    def store(self, number: Value, record: Fields) -> None:
        at = self.address(number)
        for name, offset in self.offsets.items():
            store(at + offset, record[name][0])

    def load_four(self, numbers: Sequence[Value]) -> Fields:
        """Any four, one in each lane, moved two words at a time."""
        assert self.is_in_words
        words: list[Value] = []
        for first in range(0, len(self.dtypes), 2):
            pairs = [load(self.address(n) + first * WORD_BYTES, U64, 2) for n in numbers]
            even, odd = concatenate(pairs[0::2]), concatenate(pairs[1::2])
            words += [shuffle(even, odd, lanes) for lanes in _UNPACKED]
        fields = zip(self.dtypes.items(), words, strict=False)
        return Fields(**{name: word.to(unsigned(d)).view(d) for (name, d), word in fields})

    def store_four(self, numbers: Sequence[Value], records: Fields) -> None:
        """They must be four different ones."""
        words = [records[name].view(unsigned(d)).to(U64) for name, d in self.dtypes.items()]
        words.append(words[-1].like(0))  # to make up a last pair
        for first in range(0, len(self.dtypes), 2):
            vectors = [shuffle(words[first], words[first + 1], lanes) for lanes in _UNPACKED]
            for lane, number in enumerate(numbers):
                half = shuffle(vectors[lane % 2], None, (0, 1) if lane < 2 else (2, 3))
                store(self.address(number) + first * WORD_BYTES, half)
