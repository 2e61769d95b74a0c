"""ND4J's generic form of an op."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from .descriptors import OpType

if TYPE_CHECKING:
    from .base import Op


@dataclasses.dataclass
class CustomOp:
    """An op in ND4J's generic form: a name, arrays, and integer and float arguments."""

    op: Op
    iArgs: list[Any]
    tArgs: list[Any]

    def opName(self) -> str:
        return self.op.opName()

    def opType(self) -> OpType:
        return OpType["CUSTOM"]

    def inputArguments(self) -> list[Any]:
        return [value for value in (self.op.x, self.op.y) if value is not None]

    def outputArguments(self) -> list[Any]:
        z = self.op.z
        return [] if z is None else list(z) if self.op.output_count > 1 else [z]

    def isInplaceCall(self) -> bool:
        return self.op.isInPlace()

    def exec(self) -> Any:
        return self.op.exec()
