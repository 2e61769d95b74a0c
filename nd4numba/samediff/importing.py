"""What the ONNX and TensorFlow importers share: limits, node order and naming. Internal."""

from __future__ import annotations

import contextlib
import dataclasses
import graphlib
import importlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nd4numba import ops
from nd4numba.dtypes import DType, is_float

from . import SameDiff, glue, views
from .glue import Var
from .variable import VARIABLE

MOST_FILE_BYTES = 2**31 - 1  # protobuf's own limit
MOST_TEXT_BYTES = 2**28
MOST_NODES = 1_000_000  # with functions expanded
MOST_NESTING = 32
MOST_CONSTANT_BYTES = 2**34  # all together, external data included


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"nd4numba.{extra} needs the `{extra}` extra, as {module} is missing: "
            f'run `pip install "nd4numba[{extra}]"`, or `pip install ".[{extra}]"` in a clone'
        ) from error


def read_file(path: str | os.PathLike[str]) -> bytes:
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder; pass the model's file")
    if Path(path).stat().st_size > MOST_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MOST_FILE_BYTES:,} bytes")
    with open(path, "rb") as file:
        return file.read()


def check_node_count(count: int) -> None:
    if count > MOST_NODES:
        raise ValueError(f"the model would build more nodes than the limit of {MOST_NODES:,}")


def refuse_unsupported(operators: Iterable[str]) -> None:
    if names := sorted(set(operators)):
        raise UnsupportedOperatorError(f"the model uses unsupported operators: {', '.join(names)}")


def refuse_attributes(given: Iterable[str], honoured: Iterable[str]) -> None:
    if names := sorted(set(given) - set(honoured)):
        raise ValueError(f"its attribute {', '.join(map(repr, names))} is not supported")


def matrix(x: Var) -> Var:
    """An input that must have two axes."""
    if x.shape is not None and len(x.shape) != 2:
        raise ValueError(f"it takes matrices, not an input of shape {x.shape}")
    return views.transpose(x, (0, 1)) if x.shape is None else x  # which checks it when it runs


def broadcast_to(x: Var, shape: Var, message: str) -> Var:
    """One way only: ``x`` must not enlarge ``shape``."""
    result = views.broadcast(x, shape)
    return glue.required(result, views.shape_of(result) == shape, message)


def fields_of_result(cls: type[ops.Op], dtype: DType) -> dict[str, Any]:
    """Both formats keep an integer's dtype, and these ops are exact if they are told so."""
    exact = cls in (ops.Mean, ops.Norm1, ops.SquaredNorm) and not is_float(dtype)
    return {"dataType": dtype} if exact else {}


class UnsupportedOperatorError(NotImplementedError, ValueError):
    """A model holds operators that cannot be imported. The message lists them all."""


def constant_bytes(name: str, shape: Sequence[int], itemsize: int) -> int:
    """By its declared shape, so that the limit holds before any constant is made."""
    if len(shape) > 64 or min(shape, default=0) < 0:
        raise ValueError(f"constant {name!r} has an impossible shape")
    size = math.prod(shape) * itemsize
    check_constant_bytes(size, f"constant {name!r}, of shape {tuple(shape)},")
    return size


def check_constant_bytes(size: int, cause: str = "the sum of its constants") -> None:
    if size > MOST_CONSTANT_BYTES:
        raise ValueError(f"{cause} takes the model past the limit of {MOST_CONSTANT_BYTES:,} bytes")


def in_order(needs: Mapping[Any, Iterable[Any]], describe: Callable[[Any], str] = str) -> list[Any]:
    """The keys, each after those that it needs."""
    try:
        return [key for key in graphlib.TopologicalSorter(needs).static_order() if key in needs]
    except graphlib.CycleError as error:
        raise ValueError(
            f"the model has a cycle: {' -> '.join(map(describe, error.args[1][:10]))}"
        ) from None


@contextlib.contextmanager
def blaming(name: str, operator: str) -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if type(error) is KeyError else error
        raise ValueError(f"cannot import node {name!r} ({operator}): {reason}") from error


@dataclasses.dataclass
class Node:
    """A foreign node with its inputs resolved: what ``initFromOnnx`` and its twin are given."""

    operator: str
    inputs: list[Var]
    attributes: dict[str, Any]
    graph: SameDiff

    def input(self, index: int) -> Var:
        return self.inputs[index] if index < len(self.inputs) else None

    def known(self, index: int) -> Any:
        """An input that must be a constant, as Python numbers."""
        if self.inputs[index].variableType == VARIABLE:  # a default, which cannot now be fed
            self.inputs[index].freeze()
        if self.inputs[index].known is None:
            raise ValueError(f"input {index} must be a constant")
        return self.inputs[index].known.tolist()


def axes_fields(axes: Var, empty_is_none: bool) -> dict[str, Any]:
    """An op's fields for axes that are a list, a variable, or absent."""
    if axes is not None and not isinstance(axes, list):
        if axes.known is None and axes.shape != (0,):
            return {"axesInput": axes, "isEmptyReduce": empty_is_none}
        axes = [] if axes.known is None else np.ravel(axes.known).tolist()
    return {"dimensions": axes, "isEmptyReduce": empty_is_none and not axes}


def adopt_names(graph: SameDiff, values: Mapping[str, Var]) -> None:
    """Give variables the model's names, moving aside any generated name that is in the way."""
    named: set[Var] = set()
    for name, variable in values.items():
        if variable in named:
            variable = glue.identity(variable)
        if graph.hasVariable(name) and graph.getVariable(name) is not variable:
            graph.renameVariable(name, graph.fresh(name))
        named.add(variable.rename(name))
