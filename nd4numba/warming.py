"""Compiling ahead of time, by running every op once on a tiny array."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from . import arrays
from .arrays import BOOL, DTYPES, FLOAT32, FLOAT64, INT64, DType
from .kernels import cache, loops, machine, movers, threads
from .kernels.fold import Variant
from .ops import REGISTRY, Condition, Op
from .ops.conditions import MODES
from .ops.scalars import Comparing
from .ops.spellings import FUNCTIONS

Call = Callable[[], object]


@dataclasses.dataclass(frozen=True)
class Report:
    """What a warm-up did."""

    kernels: int  # now in the disk cache, of those that this process has used
    compiled: int  # of which it had to compile


def examples(cls: type[Op], x: Any) -> Iterator[Op]:
    """Instances of any op on the array ``x``, one for each formula that it can run."""
    values = {
        "x": x,
        "y": x,
        "means": x,
        "variances": x,
        "counts": 2,
        "scalar": 1,
        "alpha": x[0],
        "trials": 2,
        "source": x[0],
        "p": 0.5,
        "from_": 0,
        "to": 1,
        "length": x.size,
        "shape": x.shape,
        "dataType": x.dtype,
        "seed": 0,
    }
    taken = inspect.signature(cls).parameters
    if "source" in taken:
        values["p"] = np.full(x[0].shape, 1 / x[0].size)
    if "seed" in taken and not arrays.is_float(x.dtype):
        values["dataType"] = None
    if "from_" in taken and x.dtype == BOOL:
        values["dataType"] = None
    given = {name: value for name, value in values.items() if name in taken}
    for extra in (
        [{"condition": Condition(mode)} for mode in MODES] if "condition" in taken else [{}]
    ):
        yield cls(**given, **extra)


def _class_calls(cls: type[Op], x: Any, everything: bool) -> Iterator[Call]:
    masked = everything and not hasattr(cls, "kind") and cls.opName() != "sufficient_statistics"
    for data in (x, np.ma.MaskedArray(x, np.eye(2, dtype=bool)))[: 1 + masked]:
        for op in examples(cls, data):
            yield op.exec
            # Integers are compared with a fraction, or a number beyond their range, in a wider
            # type.
            for value in (
                (0.5, -(2**62), 2**63) if everything and not arrays.is_float(x.dtype) else ()
            ):
                if isinstance(op, Comparing):
                    yield op.detached(scalarValue=value).exec
                elif value == 0.5 and hasattr(op, "condition"):
                    yield op.detached(condition=Condition(op.condition.name, value)).exec


def _function_calls(name: str, x: Any, everything: bool) -> Iterator[Call]:
    function = FUNCTIONS[name].function
    taken = inspect.signature(function).parameters
    if "x" not in taken:
        return
    if "exclusive" in taken:
        x = np.resize(x, 1 << 17)  # a long scan is cut into segments, whose totals take a kernel
    options: list[list[dict[str, Any]]] = [[{"y": x} if "y" in taken else {}]]
    if "skipna" in taken:
        options.append([{}, {"skipna": True}])
    if everything and "where" in taken:
        options.append([{}, {"where": x != 0, **({"initial": 0} if "initial" in taken else {})}])
    if everything and "weights" in taken:
        options.append([{}, {"weights": x}])
    if everything and "dtype" in taken:
        options.append([{}, {"dtype": FLOAT64}])
    for chosen in itertools.product(*options):
        yield functools.partial(
            function, x, **{key: value for part in chosen for key, value in part.items()}
        )


def _mover_calls(dtypes: Sequence[DType], everything: bool) -> Iterator[Call]:
    """Staging is per dtype, not per op, and covers either byte order."""
    pairs: set[tuple[DType, DType]] = {(BOOL, BOOL), (INT64, INT64), (FLOAT64, FLOAT64)}
    for dtype in dtypes:
        wide = {dtype, FLOAT64, *(arrays.promote(dtype, other) for other in dtypes)}
        pairs |= {(source, target) for source in (dtype, dtype.newbyteorder()) for target in wide}
        pairs |= {(source, dtype.newbyteorder()) for source in (dtype, FLOAT64)}
    for pair in sorted(pairs, key=str):
        yield functools.partial(movers.mover, *pair)
    for mode in (movers.INVERT, movers.HIDE) if everything else ():
        yield functools.partial(movers.mover, BOOL, BOOL, mode)


def _chosen(ops: Iterable[str] | None) -> tuple[list[str], list[type[Op]]]:
    """Names of functions, and classes. Naming either spelling of an op covers both."""
    if ops is None:
        return list(FUNCTIONS), list(REGISTRY.values())
    known: dict[str, list[type[Op]]] = {
        key: [cls] for name, cls in REGISTRY.items() for key in (name, cls.__name__)
    }
    known |= {name: [spelling.op] for name, spelling in FUNCTIONS.items()}
    known |= {
        "moments": [*known["moments"], *known["mean"], *known["var"]],
        "minmax": [*known["min"], *known["max"]],
    }
    known["aggregate"] = [spelling.op for spelling in FUNCTIONS.values()]
    names = [ops] if isinstance(ops, str) else list(ops)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"warmup: no op is named {', '.join(map(repr, unknown))}; "
            "use a function's or a class's name"
        )
    classes = list(dict.fromkeys(cls for name in names for cls in known[name]))
    return [name for name, spelling in FUNCTIONS.items() if spelling.op in classes], classes


def warmup(
    ops: Iterable[str] | None = None,
    dtypes: Iterable[Any] | None = None,
    *,
    all: bool = False,
    progress: bool = True,
) -> Report:
    """Compile kernels into the disk cache, so that later processes compile nothing.

    By default this covers every op for float32 and float64, in any layout. ``ops`` and ``dtypes``
    narrow or change that; ``all`` adds masks and weights, and every dtype unless some are named.
    Raises ``OSError`` if a kernel cannot be stored.
    """
    from tqdm import tqdm

    functions, classes = _chosen(ops)
    default = DTYPES if all else (FLOAT32, FLOAT64)
    given = default if dtypes is None else [dtypes] if isinstance(dtypes, str) else dtypes
    chosen = [arrays.checked_dtype("warmup", dtype) for dtype in given]
    calls: list[Call] = [threads.driver, *_mover_calls(chosen, all)]
    for x in (np.ones((2, 2), dtype) for dtype in chosen):
        calls += [call for name in functions for call in _function_calls(name, x, all)]
        calls += [call for cls in classes for call in _class_calls(cls, x, all)]

    before = len(machine.compiled)
    stored: set[str] = set()
    swept: set[Variant] = set()
    for call in tqdm(calls, "nd4numba warmup", unit="op", disable=not progress):
        call()
        for variant in loops.folds - swept:  # other layouts are read by other loops
            for rows in loops.readers(variant):
                loops.sweep(variant, rows)
            swept.add(variant)
        for name in machine.bodies.keys() - stored:
            if cache.load(name) is None and (failure := cache.save(name, machine.bodies[name])):
                raise OSError(
                    f"warmup: cannot store kernels ({failure}); set NUMBA_CACHE_DIR to a folder "
                    "that only you can write"
                )
            stored.add(name)
    for root in cache.roots():
        cache.prune(root)
    return Report(len(stored), len(machine.compiled) - before)
