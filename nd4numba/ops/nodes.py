"""An op's place in a graph. The graph itself is in ``samediff``, which ops never import."""

from __future__ import annotations

import copy
import uuid
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from nd4numba.arrays import Symbol


class Node:
    """The part of every op that joins a graph when its inputs are variables."""

    operand_names: ClassVar[tuple[str, ...]] = ("x",)  # attributes that hold arrays or variables

    x: Any = None
    y: Any = None
    sameDiff: Any = None
    ownName: str | None = None
    ownNameSetWithDefault = False

    @property
    def caller(self) -> str:
        """What errors call this op."""
        return type(self).__name__

    def compute(self) -> list[Any]:
        """Run on arrays, in memory or lazy."""
        raise NotImplementedError

    def is_blank(self) -> bool:
        return self.x is None

    def update(self, **fields: Any) -> None:
        """Set attributes, and keep a graph that holds this op in step with them."""
        before = dict(vars(self))
        try:
            for name, value in fields.items():
                setattr(self, name, value)
            self.attach()
        except Exception:
            self.__dict__ = before
            raise

    def detached(self, **fields: Any) -> Self:
        """A copy with some attributes replaced, that is in no graph and shares its arrays."""
        twin = copy.copy(self)
        for name in ("sameDiff", "ownName", "ownNameSetWithDefault"):
            vars(twin).pop(name, None)
        for name, value in fields.items():
            setattr(twin, name, value)
        return twin

    def dup(self) -> Self:
        """A copy that shares its arrays; in a graph, a new node with the same inputs."""
        twin = self.detached()
        twin.attach()
        return twin

    def attach(self) -> None:
        """Join the graph that the inputs belong to, if they are variables."""
        graph = self.sameDiff
        for name in self.operand_names:
            if graph is None and isinstance(value := getattr(self, name), Symbol):
                graph = value.sameDiff
        if graph is not None and not self.is_blank():
            graph.addOp(self)

    def _graph(self) -> Any:
        if self.sameDiff is None:
            raise ValueError(f"{self.caller} is not in a graph; build it on an SDVariable")
        return self.sameDiff

    def run_on(self, values: Sequence[Any], **fields: Any) -> list[Any]:
        """The outputs of a graph's node, given the values of ``args()``."""
        twin = self.detached(
            inPlace=False, **dict(zip(self.arg_fields(), values, strict=True)), **fields
        )
        return twin.compute()

    def arg_fields(self) -> list[str]:
        return [name for name in self.operand_names if isinstance(getattr(self, name), Symbol)]

    def args(self) -> list[Any] | None:
        return (
            None if self.sameDiff is None else [getattr(self, name) for name in self.arg_fields()]
        )

    def arg(self, index: int | None = None) -> Any:
        args = self.args() or []
        if index is None:
            return args[0] if args else None
        if not 0 <= index < len(args):
            raise IndexError(f"{self.caller}: input {index} does not exist; it has {len(args)}")
        return args[index]

    def argNames(self) -> list[str]:
        return [variable.name for variable in self.args() or ()]

    def larg(self) -> Any:
        return self.arg(0)

    def rarg(self) -> Any:
        if len(self.args() or ()) != 2:
            raise ValueError(
                f"{self.caller}: rarg() needs exactly two inputs; it has {len(self.args() or ())}"
            )
        return self.arg(1)

    def replaceArg(self, index: int, variable: Any) -> None:
        if self.sameDiff is not None:
            self.arg(index)
            self.update(**{self.arg_fields()[index]: variable})

    def outputVariables(self, baseName: str | None = None) -> list[Any]:
        if self.sameDiff is None:
            self.attach()
        variables: list[Any] = self._graph().outputs_of(self)
        if baseName is not None:
            for index, variable in enumerate(variables):
                variable.rename(f"{baseName}:{index}" if index else baseName)
        return variables

    def outputVariable(self) -> Any:
        return self.outputVariables()[0]

    def outputs(self) -> list[Any]:
        return self.outputVariables()

    def outputVariablesNames(self) -> list[str]:
        return [variable.name for variable in self.outputVariables()]

    def _vertex(self, value: Any) -> str | None:
        return value.name if isinstance(value, Symbol) else None  # type: ignore[attr-defined]

    @property
    def xVertexId(self) -> str | None:
        return self._vertex(self.x)

    @property
    def yVertexId(self) -> str | None:
        return self._vertex(self.y)

    @property
    def zVertexId(self) -> str | None:
        return self._vertex(self.sameDiff and self.outputVariable())

    def setInstanceId(self) -> None:
        """Give the op a name if it has none. A graph's nodes always have one."""
        if self.ownName is None:
            self.ownName, self.ownNameSetWithDefault = str(uuid.uuid4()), True

    def doDiff(self, gradients: Sequence[Any]) -> list[Any]:
        """From one gradient per output, a variable for the gradient of each of ``args()``."""
        return self._graph().differentiate(self, gradients)

    def diff(self, gradients: Sequence[Any]) -> list[Any]:
        """``doDiff``, with each result added to the gradient that its input already has."""
        return self._graph().accumulate(self, self.doDiff(gradients))

    def initFromOnnx(self, node: Any) -> None:
        """Take inputs and settings from a node that an importer has read."""
        self._init_from(node)

    def initFromTensorFlow(self, node: Any) -> None:
        """Take inputs and settings from a node that an importer has read."""
        self._init_from(node)

    def _init_from(self, node: Any) -> None:
        self.update(**node.fields_for(self))
