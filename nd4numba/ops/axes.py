"""ND4J's rules for an op's ``dimensions``."""

from __future__ import annotations

from typing import Any

import numpy as np

from nd4numba.arrays import operand
from nd4numba.shape import Shape, normalize_axis

from .base import Op

_WHOLE_ARRAY = 2**31 - 1  # Java's Integer.MAX_VALUE, ND4J's spelling of "all axes"


class AxisOp(Op):
    """An op that cuts its input into slices."""

    _dimensions: Shape | None = None

    def rank(self) -> int | None:
        shape = None if self.x is None else operand(self.label, self.x).shape
        return None if shape is None else len(shape)

    @property
    def dimensions(self) -> Shape | None:
        """The axes, sorted and non-negative; ``None`` for the whole array."""
        return self._normalized(self._dimensions)

    @dimensions.setter
    def dimensions(self, given: Any) -> None:
        axes = (
            ()
            if given is None
            else given
            if isinstance(given, tuple | list | range)
            else np.ravel(given).tolist()
        )
        for axis in axes:
            normalize_axis(self.label, axis, 2**63)
        whole = tuple(axes) in ((), (_WHOLE_ARRAY,))
        raw = None if whole else tuple(map(int, axes))
        self._normalized(raw)
        self._dimensions = raw

    def _normalized(self, axes: Shape | None) -> Shape | None:
        if axes is None:
            return None
        rank = self.rank()
        if rank == 0 and set(axes) == {0}:
            return None
        return tuple(
            sorted(
                {axis if rank is None else normalize_axis(self.label, axis, rank) for axis in axes}
            )
        )

    def setDimensions(self, *dimensions: Any) -> None:
        self.update(dimensions=dimensions[0] if len(dimensions) == 1 else dimensions)

    defineDimensions = setDimensions
