"""The graph: naming, shape inference and evaluation."""

from __future__ import annotations

import collections
import contextlib
import math
import operator
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nd4numba import arrays
from nd4numba.arrays import Array, Symbol
from nd4numba.dtypes import checked_dtype, is_float
from nd4numba.ops import Op, Range
from nd4numba.ops.descriptors import LongShapeDescriptor

from . import backward, masks
from .glue import Glue, Var
from .topology import ops_behind
from .variable import ARRAY, CONSTANT, KNOWN_SIZE, PLACEHOLDER, VARIABLE, SDVariable
from .views import is_static


class SameDiff:
    """A graph of ops that can be evaluated, differentiated and saved.

    >>> import nd4numba as nd
    >>> sd = nd.SameDiff()
    >>> p = sd.placeHolder("p", "float64", (None, 2))
    >>> w = sd.var("w", [1.0, 2.0])
    >>> sd.setLossVariables(nd.sum(p * w))
    >>> sd.calculateGradients({"p": [[1, 10], [2, 20]]}, "w")
    {'w': array([ 3., 30.])}
    """

    def __init__(self) -> None:
        self._variables: dict[str, SDVariable] = {}
        self._outputs: dict[str, list[SDVariable]] = {}  # by the name of their op
        self._numbers: collections.Counter[str] = collections.Counter()
        self._losses: list[SDVariable] = []
        self._gradients: dict[SDVariable, SDVariable] = {}
        self._masks_matter = True
        self.same_draws: dict[str, str] = {}  # a random op that must repeat another's numbers
        self.declared_outputs: list[str] = []  # of an imported model

    # Variables

    def placeHolder(
        self, name: str, dataType: Any, shape: Sequence[int | None] | None = None
    ) -> SDVariable:
        """An input. ``None`` or -1 is an unknown extent; no shape at all is an unknown rank."""
        if shape is not None:
            shape = tuple(None if n is None or n == -1 else operator.index(n) for n in shape)
            if any(n is not None and n < 0 for n in shape):
                raise ValueError(f"placeHolder: {name!r} cannot have shape {shape}")
        return self._new(name, PLACEHOLDER, shape, checked_dtype("placeHolder", dataType))

    def var(self, name: str, array: Any) -> SDVariable:
        """A value that may change, by ``setArray`` or in place: the array is not copied."""
        return self._holding(name, VARIABLE, array)

    def constant(self, name: Any, array: Any = None) -> SDVariable:
        """A fixed value, with or without a name: a copy of the array as it is now."""
        name, array = (self.fresh("constant"), name) if array is None else (name, array)
        variable = self.adopt(name, array)
        if variable.known is None and variable.array is not None:
            variable.array = arrays.snapshot(variable.array)
        return variable

    def adopt(self, name: str, array: Any) -> SDVariable:
        """A constant from an array that nothing will change, and so needs no copy."""
        variable = self._holding(name, CONSTANT, array)
        variable.freeze()
        return variable

    def lift(self, value: Any) -> SDVariable:
        if not isinstance(value, SDVariable):
            return self.constant(value)
        if value.sameDiff is not self:
            raise ValueError(
                f"{value.name!r} belongs to another SameDiff; variables of two graphs cannot meet"
            )
        return value

    def _holding(self, name: str, kind: str, value: Any) -> SDVariable:
        array = arrays.operand(str(name), value)
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{name}: a graph holds arrays in memory, not a {type(array).__name__}")
        variable = self._new(name, kind, array.shape, checked_dtype(name, array.dtype))
        variable.array = arrays.data_of(array)
        for mask in arrays.masks_of([array]):
            variable.mask = self.constant(mask)
        return variable

    def _new(self, name: str, kind: str, shape: Any, dtype: Any) -> SDVariable:
        self._check_free(name)
        self._variables[name] = SDVariable(self, name, kind, shape, dtype)
        return self._variables[name]

    def _check_free(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"a variable's name must be a non-empty string, not {name!r}")
        if name in self._variables:
            raise ValueError(f"a variable named {name!r} already exists")

    def fresh(self, base: str) -> str:
        name = base
        while name in self._variables or name in self._outputs:
            self._numbers[base] += 1
            name = f"{base}_{self._numbers[base]}"
        return name

    def renameVariable(self, variable: Any, name: str) -> None:
        variable = self.getVariable(variable)
        if name != variable.name:
            self._check_free(name)
            self._variables[name] = self._variables.pop(variable.name)
            variable.name = name

    def getVariable(self, name: Any) -> SDVariable:
        if isinstance(name, SDVariable):
            return self.lift(name)
        for key in (name, str(name).removesuffix(":0")):  # TensorFlow's name for a first output
            if key in self._variables:
                return self._variables[key]
        raise KeyError(f"no variable is named {name!r}; summary() lists them")

    def hasVariable(self, name: str) -> bool:
        return name in self._variables

    def variables(self) -> list[SDVariable]:
        return list(self._variables.values())

    def size(self) -> int:
        """How many variables there are."""
        return len(self._variables)

    def inputs(self) -> list[str]:
        """The placeholders' names."""
        return [v.name for v in self._variables.values() if v.variableType == PLACEHOLDER]

    def outputs(self) -> list[str]:
        """What an imported model declares; otherwise the results that nothing else reads."""
        read = {argument for op in self.ops() for argument in op.args() or ()}
        return list(self.declared_outputs) or [
            v.name for v in self.variables() if v.op is not None and v not in read
        ]

    # Ops

    def ops(self) -> list[Op]:
        return [outputs[0].op for outputs in self._outputs.values()]

    def outputs_of(self, op: Op) -> list[SDVariable]:
        return list(self._outputs[op.ownName or ""])

    def addOp(self, op: Op) -> list[SDVariable]:
        """Make ``op`` a node and return its outputs. An op built on variables has done this."""
        if op.sameDiff not in (None, self):
            raise ValueError(f"{op.caller}: this op belongs to another SameDiff")
        if op.z is not None:
            raise TypeError(
                f"{op.caller}: a graph's node takes no {op.target_name}; "
                "evaluate its variable instead"
            )
        op._require_input()
        for name, value in op.operands().items():
            if (
                isinstance(value, Symbol)
                or name in ("x", "y", "weights", "where")
                or not np.isscalar(getattr(op, name))
            ):
                setattr(op, name, self.lift(value))
        arguments = [
            self.lift(x)
            for x in (op.args() if isinstance(op, Glue) else map(op.getValue, op.arg_fields()))
        ]
        if op.sameDiff is self:
            self._refresh(op)
            return self.outputs_of(op)
        masked = [x for x in arguments if x.mask is not None and self._masks_matter]
        mask = masks.honour(op, masked) if masked else None
        declared = self._infer(op)
        op.ownNameSetWithDefault = op.ownName is None
        op.sameDiff, op.ownName = self, self.fresh(op.ownName or op.opName())
        names = [
            op.ownName,
            *(self.fresh(f"{op.ownName}:{index}") for index in range(1, len(declared))),
        ]
        outputs = [
            self._new(name, ARRAY, d.shape, d.dataType)
            for name, d in zip(names, declared, strict=True)
        ]
        self._outputs[op.ownName] = outputs
        for output in outputs:
            output.op, output.mask = op, mask
        _fold_constants(outputs[0])
        return list(outputs)

    def _infer(self, op: Op) -> list[LongShapeDescriptor]:
        if isinstance(op, Glue):
            return op.calculateOutputShape()
        # Lining operands up makes views of them, which are nodes that nobody needs.
        sizes = len(self._variables), len(self._outputs)
        constants = {
            name: value.known
            for name in op.arg_fields()
            if (value := getattr(op, name)).known is not None and name in _SETTINGS
        }
        try:
            with self.ignoring_masks():
                return op.detached(**constants).calculateOutputShape()
        finally:
            tables: list[dict[str, Any]] = [self._variables, self._outputs]
            for table, size in zip(tables, sizes, strict=True):
                while len(table) > size:
                    table.popitem()

    def _refresh(self, changed: Op) -> None:
        """Infer everything again after a node was edited; on an error, change nothing."""
        if any(op is changed for op in ops_behind(changed.args() or ())):
            raise ValueError(
                f"{changed.caller}: that input depends on this op, which would make a cycle"
            )
        saved = [(v, v.shape, v.dtype, v.known) for v in self.variables()]
        try:
            for op in ops_behind(self.variables()):
                for output, declared in zip(self.outputs_of(op), self._infer(op), strict=True):
                    output.shape = declared.shape
                    output.dtype = declared.dataType
                    output.known = None
                    _fold_constants(output)
        except Exception:
            for variable, shape, dtype, known in saved:
                variable.shape, variable.dtype, variable.known = shape, dtype, known
            raise
        self._gradients.clear()

    @contextlib.contextmanager
    def ignoring_masks(self) -> Iterator[None]:
        before, self._masks_matter = self._masks_matter, False
        try:
            yield
        finally:
            self._masks_matter = before

    def summary(self) -> str:
        """A table of the variables, each with the op and inputs that make it."""
        rows = [("Name", "Kind", "Dtype", "Shape", "Op")]
        for v in self.variables():
            made = "" if v.op is None else f"{v.op.opName()}({', '.join(v.op.argNames())})"
            if getattr(v.op, "dimensions", None):
                made += f" over {v.op.dimensions}"
            rows.append(
                (
                    v.name,
                    v.variableType.lower(),
                    str(v.dtype),
                    "unknown" if v.shape is None else str(v.shape).replace("None", "?"),
                    made,
                )
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(
            [
                *lines,
                f"{len(self._outputs)} ops; loss: "
                f"{', '.join(self.getLossVariables()) or 'not set'}",
            ]
        )

    # Evaluation

    def _chosen(self, names: Sequence[Any]) -> dict[str, SDVariable]:
        flat = [
            one for name in names for one in (name if isinstance(name, list | tuple) else [name])
        ]
        return {
            name if isinstance(name, str) else name.name: self.getVariable(name) for name in flat
        }

    def checked_value(self, variable: SDVariable, value: Any) -> Array:
        array = arrays.operand(variable.name, value)
        if not isinstance(array, np.ndarray) or np.ma.is_masked(array):
            raise TypeError(
                f"{variable.name}: expected a plain array in memory; "
                "give a mask its own placeholder, for where="
            )
        shape = variable.shape
        if shape is not None and (
            len(shape) != array.ndim
            or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True))
        ):
            raise ValueError(f"{variable.name}: got shape {array.shape}, expected {shape}")
        array = arrays.data_of(array)
        if checked_dtype(variable.name, array.dtype) == variable.dtype:
            return array
        if not is_float(variable.dtype) and (
            is_float(array.dtype) or not np.array_equal(array.astype(variable.dtype), array)
        ):
            raise TypeError(
                f"{variable.name}: values of dtype {array.dtype} do not fit {variable.dtype}; "
                "convert them first"
            )
        return array.astype(variable.dtype)

    def output(self, placeholders: Mapping[Any, Any] | None, *names: Any) -> dict[str, Any]:
        """Evaluate the named variables, or all of ``outputs()``, freeing what is no
        longer needed."""
        wanted = self._chosen(names or self.outputs())
        fed = {}
        for key, value in (placeholders or {}).items():
            variable = self.getVariable(key)
            if variable.variableType not in (PLACEHOLDER, VARIABLE):
                raise ValueError(
                    f"{variable.name!r} cannot be fed: it is neither a placeholder nor a variable"
                )
            fed[variable] = self.checked_value(variable, value)
        targets = [*wanted.values(), *(v.mask for v in wanted.values() if v.mask is not None)]
        values = self._evaluate(targets, fed)
        held = [
            *fed.values(),
            *(v.array for v in self._variables.values() if v.array is not None and v.known is None),
        ]
        results = {}
        for name, variable in wanted.items():
            value = values[variable]
            if (
                variable.known is not None
                or not value.flags.writeable
                or arrays.overlaps(value, held)
            ):
                value = value.copy()
            held.append(value)
            results[name] = (
                value
                if variable.mask is None
                else np.ma.MaskedArray(value, values[variable.mask].copy())
            )
        return results

    def _evaluate(
        self, targets: Sequence[SDVariable], fed: Mapping[SDVariable, Array]
    ) -> dict[SDVariable, Array]:
        ordered = ops_behind(targets, lambda variable: variable.known is not None)
        uses = collections.Counter(
            [*targets, *(argument for op in ordered for argument in op.args())]
        )
        values = {v: fed.get(v, v.array if v.known is None else v.known) for v in uses}
        if missing := [v.name for v, value in values.items() if value is None and v.op is None]:
            raise ValueError(
                f"no value was given for the placeholder(s) {', '.join(map(repr, missing))}"
            )
        seeds: dict[str, int] = collections.defaultdict(lambda: secrets.randbits(63))
        for op in ordered:
            drawn = (
                {"seed": seeds[self.same_draws.get(op.ownName, op.ownName)]}
                if getattr(op, "seed", 0) is None
                else {}
            )
            try:
                with np.errstate(all="ignore"):
                    results = op.run_on([values[argument] for argument in op.args()], **drawn)
            except (ArithmeticError, IndexError, MemoryError, TypeError, ValueError) as error:
                error.add_note(f"while evaluating {op.ownName!r}, of {', '.join(op.argNames())}")
                raise
            values.update(
                (v, r) for v, r in zip(self.outputs_of(op), results, strict=True) if v in uses
            )
            del results
            for argument in op.args():
                uses[argument] -= 1
                if not uses[argument]:
                    del values[argument]
        return values  # type: ignore[return-value]

    # Gradients

    def setLossVariables(self, *losses: Any) -> None:
        """Choose what gradients are of: the sum of all elements of these variables."""
        chosen = list(self._chosen(losses).values())
        for loss in chosen:
            backward.require_float(loss)
        self._losses = chosen
        self._gradients.clear()

    def getLossVariables(self) -> list[str]:
        return [loss.name for loss in self._losses]

    def grad(self, name: Any) -> SDVariable:
        """The gradient of the loss with respect to a variable, as a variable of this graph."""
        return self._gradients_of([self.getVariable(name)])[0]

    def _gradients_of(self, variables: Sequence[SDVariable]) -> list[SDVariable]:
        if not self._losses:
            raise ValueError("there is no loss to differentiate; call setLossVariables() first")
        new = [variable for variable in dict.fromkeys(variables) if variable not in self._gradients]
        for variable, gradient in zip(
            new, backward.gradients(self._losses, new) if new else (), strict=True
        ):
            self._gradients[variable] = variable.gradient = gradient.rename(
                self.fresh(f"{variable.name}-grad")
            )
        return [self._gradients[variable] for variable in variables]

    def calculateGradients(
        self, placeholders: Mapping[Any, Any] | None, *names: Any
    ) -> dict[str, Array]:
        """The loss's gradient for each named variable; by default, for all that ``var`` made."""
        wanted = self._chosen(
            names
            or [v for v in self.variables() if v.variableType == VARIABLE and is_float(v.dtype)]
        )
        gradients = self._gradients_of(list(wanted.values()))
        values = self.output(placeholders, gradients)
        return {
            name: values[gradient.name] for name, gradient in zip(wanted, gradients, strict=True)
        }

    def differentiate(self, op: Op, gradients: Sequence[Var]) -> list[SDVariable]:
        return backward.input_gradients(
            op, [None if g is None else self.lift(g) for g in gradients]
        )

    def accumulate(self, op: Op, gradients: Sequence[SDVariable]) -> list[SDVariable]:
        for variable, gradient in zip(op.args() or (), gradients, strict=True):
            if variable.gradient is None:
                variable.gradient = gradient.rename(self.fresh(f"{variable.name}-grad"))
            else:
                variable.gradient = variable.gradient + gradient
        return [variable.gradient for variable in op.args() or ()]


# Inputs that set an output's shape, and so are put in by value when that is known.
_SETTINGS = ("axesInput", "from_", "to", "length", "step")


def _fold_constants(output: SDVariable) -> None:
    op = output.op
    if not (
        isinstance(op, Glue | Range)
        and is_static(output.shape)
        and math.prod(output.shape) <= KNOWN_SIZE
    ):
        return
    arguments = op.args() or []
    if op.opName() == "shape" and is_static(arguments[0].shape):
        output.known = np.array(arguments[0].shape, np.int64)
    elif all(argument.known is not None for argument in arguments):
        with np.errstate(all="ignore"):
            (output.known,) = op.run_on([argument.known for argument in arguments])
