"""Groups that are bins. A reducer of few slices finds them block by block, and needs no labels."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..loops.bins import Binned
from ..records import BINS, EXTRA, SLOTS
from ..runtime.launch import Array
from ..simd.vector import F64, I32, I64, U64, DType
from . import engine
from .grouping import Grouping

MOST_BINS = 1 << 30  # along one axis
_FEW_LABELS = 1 << 14


def seen_type(dtype: DType) -> DType:
    """In which positions are compared with edges."""
    native = dtype.newbyteorder("=")
    return native if native in (I64, U64) or dtype.kind in "mM" else F64


def _described(edges: Array, size: int) -> tuple[float, ...]:
    """The fields of a ``BINS``. The line is rounded as the kernel rounds it, and so never falls."""
    count = max(len(edges) - 1, 0)
    with np.errstate(all="ignore"):
        bits = edges if edges.dtype == F64 else edges.view(U64)
        along = (bits - bits[:1]).astype(F64)
        scale = count / along[-1] if count else 0.0
        margin = abs(along * scale - np.arange(len(along))).max(initial=0) + count * 2.0**-40
    scale, margin = (scale, margin) if margin < count else (0.0, count + 1.0)
    reach = math.ceil(margin)
    return (
        edges.ctypes.data,
        count,
        size,
        reach,
        1 << min(2 * reach, count).bit_length() >> 1,
        scale,
        margin,
    )


class Binning(Grouping):
    """Its ``positions`` broadcast together. For each, the ``edges`` are as ``bins.as_elements``
    gives them in its :func:`seen_type`, and ``sizes`` has the number of its bins."""

    def __init__(
        self, positions: Sequence[Array], edges: Sequence[Array], sizes: Sequence[int],
        masks: Sequence[Array] = (),
    ) -> None:  # fmt: skip
        shape = np.broadcast_shapes(*(one.shape for one in positions))
        super().__init__(np.broadcast_to(-1, shape), math.prod(sizes))
        self.positions = [
            np.broadcast_to(
                one.view(I64.newbyteorder(one.dtype.byteorder)) if one.dtype.kind in "mM" else one,
                shape,
            )
            for one in positions
        ]
        self._edges = [np.append(one, np.zeros(1, one.dtype))[:-1] for one in edges]
        self.bins = np.array(list(map(_described, self._edges, sizes)), BINS)
        self._masks, self._has_labels = masks, False

    @property
    def needs_labels(self) -> bool:
        is_few = math.prod(self.shape) <= _FEW_LABELS
        return self._has_labels or is_few or bool(self._masks) or len(self.bins) > SLOTS - EXTRA

    @property
    def labels(self) -> Array:
        """Made when they are first asked for."""
        if not self._has_labels:
            dtype = I32 if self.size < 2**31 else I64
            labels, before = np.empty(self.shape, dtype), np.zeros((), dtype)
            for number, positions in enumerate(self.positions):
                address = np.int64(self.bins[number:].ctypes.data)
                op = engine.bind(
                    Binned, [seen_type(positions.dtype), dtype], [address], output=dtype
                )
                engine.transform(op, [positions, labels if number else before], labels)
            for mask in self._masks:
                np.copyto(labels, -1, where=mask)
            self._labels, self._has_labels = labels, True
        return self._labels

    def is_quick_to_index(self) -> bool:
        return self.needs_labels and super().is_quick_to_index()
