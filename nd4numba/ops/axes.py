"""ND4J's rules for an op's ``dimensions``."""

from __future__ import annotations

from typing import Any

import numpy as np

from nd4numba.arrays import operand
from nd4numba.shape import Shape, axis_number, normalize_axis

from .base import Op

_WHOLE_ARRAY = 2**31 - 1  # Java's Integer.MAX_VALUE, ND4J's spelling of "all axes"


class AxisOp(Op):
    """An op that cuts its input into slices."""

    _dimensions: Shape | None = None

    def rank(self) -> int | None:
        x = self.x
        if x is not None and not hasattr(type(x), "ndim"):  # a file's variable need not be read
            x = operand(self.caller, x)
        shape = None if x is None else x.shape
        return None if shape is None else len(shape)

    @property
    def dimensions(self) -> Shape | None:
        """The axes, sorted and non-negative; ``None`` for the whole array."""
        return self._normalized(self._dimensions)

    @dimensions.setter
    def dimensions(self, given: Any) -> None:
        if type(given) is int:
            given = (given,)
        elif not isinstance(given, tuple | list | range):
            given = () if given is None else np.ravel(given).tolist()
        given = tuple(
            [axis if type(axis) is int else axis_number(self.caller, axis) for axis in given]
        )
        raw = None if given in ((), (_WHOLE_ARRAY,)) else given
        rank = self.rank() if raw else None
        for axis in raw or ():
            if rank is not None and not -rank <= axis < rank:
                self._normalized(raw)  # which raises, but for a scalar's axis 0
        self._dimensions = raw

    def _normalized(self, axes: Shape | None) -> Shape | None:
        if axes is None:
            return None
        rank = self.rank()
        if rank == 0 and set(axes) == {0}:
            return None
        if rank is not None:
            axes = tuple([normalize_axis(self.caller, axis, rank) for axis in axes])
        return tuple(sorted(set(axes)))

    def setDimensions(self, *dimensions: Any) -> None:
        self.update(dimensions=dimensions[0] if len(dimensions) == 1 else dimensions)

    defineDimensions = setDimensions
