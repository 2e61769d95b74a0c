"""Compiling ahead of time, by running every op once on a small array."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numba
import numpy as np

from .core.sharing import TINY
from .dtypes import (
    BOOL,
    DTYPES,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    element_dtype,
    is_float,
    is_time,
    promote,
)
from .functions.bins import bin_reduce, histogram2d
from .functions.grouped import group_reduce
from .functions.named import is_reduction
from .functions.registry import FUNCTIONS
from .functions.running import ewm, running
from .functions.windows import rolling
from .kernels.compiler import cache, llvm
from .kernels.loops import microkernels
from .kernels.loops.copying import Copy, copy_kernel
from .kernels.plans import order_groups, ordering, ranking
from .kernels.records import LANES
from .kernels.runtime import launch
from .kernels.simd.formats import TIME
from .ops import REGISTRY, Condition, Op
from .ops.conditions import MODES
from .ops.random import RandomOp
from .ops.reduction import Reduction
from .ops.scalars import Comparing
from .parameters import described
from .spec import DECAYING, Spec

Step = Callable[[], object]

# Each of these takes several more kernels by group and by window, so the rest must be asked for.
_USUALLY_GROUPED = ("count", "sum", "mean", "var", "std", "min", "max", "median")
_USUAL_WITH_NEIGHBOURS = ("mean", "nanmean", "max", "median")
_BY_NAME = ("group_reduce", "rolling", "block_reduce", "bin_reduce")  # these take any op
_HISTOGRAMS = ("histogram2d", "histogramdd")
_ROWS = 5000  # too many for any of the ways that are only for few elements or labels
_SERIES = 1 << 17  # so long that it is cut into segments, whose totals take further kernels
_STEPS_PER_PROCESS = 40  # fewer would not repay starting it
_STEPS_IN_A_RUN = 8
_MOST_PROCESSES = 8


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
    if "seed" in taken and not is_float(x.dtype):
        values["dataType"] = None
    if "from_" in taken and x.dtype == BOOL:
        values["dataType"] = None
    given = {name: value for name, value in values.items() if name in taken}
    for extra in (
        [{"condition": Condition(mode)} for mode in MODES] if "condition" in taken else [{}]
    ):
        yield cls(**given, **extra)


def _class_steps(cls: type[Op], x: Any, everything: bool) -> Iterator[Step]:
    masked = (
        everything and not issubclass(cls, RandomOp) and cls.opName() != "sufficient_statistics"
    )
    for data in (x, np.ma.MaskedArray(x, np.eye(len(x), 2, dtype=bool)))[: 1 + masked]:
        for op in examples(cls, data):
            yield op.exec
            if isinstance(op, Reduction):
                yield op.detached(isEmptyReduce=True).exec  # noOp has kernels of its own
            # Integers are compared with a fraction, or a number beyond their range, in a wider
            # type.
            for value in (0.5, -(2**62), 2**63) if everything and not is_float(x.dtype) else ():
                if isinstance(op, Comparing):
                    yield op.detached(scalarValue=value).exec
                elif value == 0.5 and hasattr(op, "condition"):
                    yield op.detached(condition=Condition(op.condition.name, value)).exec


def _function_steps(name: str, x: Any, everything: bool) -> Iterator[Step]:
    function, taken = FUNCTIONS[name].function, FUNCTIONS[name].parameters
    if "x" not in taken or {"include_initial", "returned"} & taken:  # other spellings have these
        return
    if "rowvar" in taken:
        yield from _matrix_steps(function, x.dtype, everything)
        return
    reducer = getattr(FUNCTIONS[name].source, "reducer", None)
    if getattr(reducer, "crossed", None):
        rows = np.ones((LANES, 4), x.dtype)
        yield functools.partial(function, rows[:, None], rows, -1)  # all pairs
    if "labels" in taken or not getattr(reducer, "commutes", True):
        x = np.resize(x, _SERIES) if len(x) == _ROWS else x
    start = x.flat[0] if is_time(x.dtype) else 0
    options: list[list[dict[str, Any]]] = [[{"y": x} if "y" in taken else {}]]
    if {"min_length", "fill"} <= taken:
        options.append([{"fill": -1}])
    if getattr(FUNCTIONS[name].source, "maps", False) and everything:
        labels = np.arange(len(x)) % 2
        options.append(
            [{}, {"labels": labels, "axis": 0}, {"labels": labels.astype(np.int32), "axis": 0}]
        )
        options.append([{}, {"times": np.arange(len(x)), "axis": 0}][: 1 + ("times" in taken)])
    if "limit" in taken:
        options.append([{}, {"limit": 1}])
    if "keepdims" in taken:
        options.append([{}, {"axis": ()}])
    if "skipna" in taken:
        options.append([{}, {"skipna": True}])
    if everything and "mean" in taken:
        options.append([{}, {"mean": x}])
    if everything and "where" in taken:
        options.append(
            [{}, {"where": x == x, **({"initial": start} if "initial" in taken else {})}]
        )
    if everything and "weights" in taken:
        options.append(
            [{}, {"weights": np.ones(x.shape, x.dtype if x.dtype in DTYPES else FLOAT64)}]
        )
    if everything and "dtype" in taken and x.dtype in DTYPES:
        options.append([{}, {"dtype": FLOAT64}])
    for chosen in itertools.product(*options):
        keywords = {key: value for part in chosen for key, value in part.items()}
        yield functools.partial(function, x, **keywords)


def _matrix_steps(function: Callable[..., Any], dtype: DType, everything: bool) -> Iterator[Step]:
    """Of few series and of many, with gaps and without."""
    for count in (2, LANES):
        x, gaps = np.ones((count, _ROWS), dtype), np.eye(count, _ROWS, dtype=bool)
        yield functools.partial(function, x)
        yield functools.partial(
            function, np.where(gaps, np.nan, x) if is_float(dtype) else x, skipna=True
        )
        if everything:
            yield functools.partial(function, np.ma.MaskedArray(x, gaps))


def _order_steps(name: str, dtype: DType, everything: bool) -> Iterator[Step]:
    """Each way to find it: in lanes, along rows, in a tiny array, and by passes if it is huge."""
    function, taken = FUNCTIONS[name].function, FUNCTIONS[name].parameters
    for shape in ((2, TINY), (TINY + 1, 1), (2, 1)):
        x = np.ones(shape, dtype)
        given = {"q": 0.5, "k": 1, "bins": x[:, 0] if is_time(dtype) else 2}
        needed = {"axis": 0, **{key: value for key, value in given.items() if key in taken}}
        for extra in ({}, {"where": x == x})[: 1 + everything]:
            yield functools.partial(function, x, **needed, **extra)
            if everything and "weights" in taken:
                method = {"method": "inverted_cdf"} if "method" in taken else {}
                yield functools.partial(function, x, **needed, **extra, **method, weights=x == x)
    for masked in (False, True)[: 1 + everything] if name not in ("topk", "histogram") else ():
        family = ranking if name == "rank" else ordering
        yield functools.partial(family.compile_passes, dtype, masked)
    if name == "rank":
        for labels in (np.zeros(2, kind) for kind in (np.int32, np.int64) if everything):
            yield functools.partial(function, np.ones(2, dtype), labels=labels)
        yield functools.partial(rolling, np.ones(TINY, dtype), 2, name)


def _grouped_steps(name: str, dtype: DType, everything: bool) -> Iterator[Step]:
    """By group, gathered and scattered, and over a short window and a long one."""
    taken, x = FUNCTIONS[name].parameters, np.ones((_ROWS, LANES), dtype)
    for masked in (False, True)[: 1 + everything]:
        data: Any = np.ma.MaskedArray(x, np.eye(*x.shape, dtype=bool)) if masked else x
        wide, series = ((a, a) if "y" in taken else a for a in (data, data[:, 0]))
        options: dict[str, Any] = {"q": 0.5} if "q" in taken else {}
        labels, fill = np.arange(len(x)) % 2, None if is_time(dtype) else x.flat[0]
        if FUNCTIONS[name].is_order_statistic:
            yield order_groups.deal_address
        yield functools.partial(group_reduce, wide, labels, name, 0, **options)
        for typed in (labels, labels.astype(np.int32)):
            yield functools.partial(group_reduce, series, typed, name, fill=fill, **options)
        for window in (2, 128):
            yield functools.partial(rolling, wide, window, name, 0, **options)


def _neighbour_steps(name: str, dtype: DType, everything: bool) -> Iterator[Step]:
    """By time, over two axes, and by bin."""
    taken, x = FUNCTIONS[name].parameters, np.ones((_ROWS, 4), dtype)
    options: dict[str, Any] = {"q": 0.5} if "q" in taken else {}
    for masked in (False, True)[: 1 + everything]:
        data: Any = np.ma.MaskedArray(x, np.eye(*x.shape, dtype=bool)) if masked else x
        data = (data, data) if "y" in taken else data
        for times in (np.arange(len(x), dtype=kind) for kind in (INT64, FLOAT64)):
            yield functools.partial(rolling, data, 3, name, 0, times=times, **options)
        yield functools.partial(rolling, data, (2, 2), name, min_count=1, **options)
        fill, positions = None if is_time(dtype) else x.flat[0], np.ones(x.shape)
        for by in (positions, (positions, positions)):
            yield functools.partial(bin_reduce, data, by, name, fill=fill, **options)


def _histogram_steps(dtype: DType) -> Iterator[Step]:
    """Of many points, and of so few that they are labelled first."""
    for x in np.ones(_SERIES, dtype), np.ones(2, dtype):
        for weights in (None, x):
            yield functools.partial(histogram2d, x, x, weights=weights)


def _series(name: str, dtype: DType) -> Iterator[tuple[Any, int]]:
    """The function's operands and their length: some that are cut up, and some too short."""
    for x in np.ones(_SERIES, dtype), np.ones(TINY, dtype):
        yield (x, x) if "y" in FUNCTIONS[name].parameters else x, len(x)


def _decaying_steps(name: str, dtype: DType) -> Iterator[Step]:
    for x, _ in _series(name, dtype):
        yield functools.partial(ewm, x, [name, f"nan{name}"], alpha=0.5)


def _running_steps(name: str, dtype: DType) -> Iterator[Step]:
    """With no labels, and with scattered ones."""
    taken, source = FUNCTIONS[name].parameters, FUNCTIONS[name].source
    options: dict[str, Any] = {"q": 0.5} if "q" in taken else {}
    options |= {"fill": 0} if isinstance(source, Spec) and source.reducer.indexed else {}
    for x, length in _series(name, dtype):
        for labels, skipna in itertools.product((None, np.arange(length) % 2), (False, True)):
            yield functools.partial(running, x, name, labels=labels, skipna=skipna, **options)


def _numba_has(dtype: DType) -> bool:
    return dtype.name not in ("float16", "bfloat16")


def _njit_steps(name: str, dtype: DType) -> Iterator[Step]:
    """Typing a call inside ``@njit`` compiles the kernels that it would link to."""
    from .overloads.calls import implementation

    entry, array = FUNCTIONS[name], numba.from_dtype(dtype)[:, :]
    kinds = {"y": array, "q": numba.float64, "axis": numba.int64, "skipna": numba.boolean}
    keywords = {key: kind for key, kind in kinds.items() if key in entry.parameters}
    yield functools.partial(implementation, name, entry.function, [array], keywords)


def _takes(name: str, dtype: DType) -> bool:
    source = FUNCTIONS[name].source
    return (
        bool(source.reducer_for(dtype, dtype, False))
        if isinstance(source, Spec)
        else dtype in DTYPES
    )


def _copy_steps(dtypes: Sequence[DType], everything: bool) -> Iterator[Step]:
    """Staging is per dtype, not per op, and covers either byte order."""
    pairs: set[tuple[DType, DType]] = {(BOOL, BOOL), (INT64, INT64), (FLOAT64, FLOAT64)}
    for dtype in dtypes:
        if is_time(dtype):
            pairs |= {(TIME, TIME), (TIME.newbyteorder(), TIME), (INT64, TIME)}
            continue
        widest = promote(dtype, FLOAT64)
        wide = {dtype, widest, *(promote(dtype, other) for other in dtypes if not is_time(other))}
        pairs |= {(source, target) for source in (dtype, dtype.newbyteorder()) for target in wide}
        pairs |= {(source, dtype.newbyteorder()) for source in (dtype, widest)}
    for pair in sorted(pairs, key=str):
        yield functools.partial(copy_kernel, *pair, Copy.CAST)
    for mode in (Copy.INVERT, Copy.HIDE) if everything else ():
        yield functools.partial(copy_kernel, BOOL, BOOL, mode)


def _aggregates(name: str) -> bool:
    """Whether it is usually one of a list: a reducer of one array."""
    entry = FUNCTIONS[name]
    return is_reduction(name) and not entry.is_order_statistic and "y" not in entry.parameters


def _chosen(ops: Sequence[str] | None) -> tuple[list[str], list[type[Op]]]:
    """Names of functions, and classes. Naming an op's function or its class covers both."""
    if ops is None:
        return list(FUNCTIONS), list(REGISTRY.values())
    known: dict[str, list[Any]] = {
        key: [cls] for name, cls in REGISTRY.items() for key in (name, cls.__name__)
    }
    known |= {name: [entry.op or entry.source] for name, entry in FUNCTIONS.items()}
    known["amax"] += known["max"]  # NumPy's name for one op is ND4J's for another
    known["amin"] += known["min"]
    known["moments"] += [*known["mean"], *known["var"]]
    known |= {"minmax": [*known["min"], *known["max"]], "aggregate": []}
    known |= {
        name: [] for name in (*_BY_NAME, *_HISTOGRAMS, "Accumulator", "njit", "running", "ewm")
    }
    if unknown := [name for name in ops if name not in known]:
        raise ValueError(
            f"warmup: no op is named {', '.join(map(repr, unknown))}; "
            "use a function's or a class's name"
        )
    named = list(dict.fromkeys(source for name in ops for source in known[name]))
    takes_any = bool({"aggregate", "Accumulator"} & set(ops))
    functions = [
        name
        for name, entry in FUNCTIONS.items()
        if (entry.op or entry.source) in named or (takes_any and _aggregates(name))
    ]
    return functions, [cls for cls in named if not isinstance(cls, Spec)]


def _steps(ops: Sequence[str] | None, dtypes: Sequence[str], everything: bool) -> list[Step]:
    functions, classes = _chosen(ops)
    grouped = with_neighbours = functions
    if set(_BY_NAME) & set(ops or ()):
        grouped = with_neighbours = list(FUNCTIONS)
    elif ops is None and not everything:
        grouped = [prefix + name for name in _USUALLY_GROUPED for prefix in ("", "nan")]
        with_neighbours = list(_USUAL_WITH_NEIGHBOURS)
    along = (functions or list(FUNCTIONS)) if "running" in (ops or ()) else []
    decaying = list(DECAYING) if "ewm" in (ops or ()) else [] if ops else ["mean", "std"]
    chosen = [element_dtype("warmup", name) for name in dtypes]
    jitted = (functions or list(FUNCTIONS)) if "njit" in (ops or ()) else []
    steps: list[Step] = [launch.parallel_entry, *_copy_steps(chosen, everything)]
    for x in (np.ones((_ROWS, 2), dtype) for dtype in chosen):
        for name in functions:
            if _takes(name, x.dtype) and FUNCTIONS[name].is_order_statistic:
                steps += _order_steps(name, x.dtype, everything)
            elif _takes(name, x.dtype):
                steps += _function_steps(name, x, everything)
                steps += _function_steps(name, x[:2], everything)  # which is tiny
        for name in filter(is_reduction, FUNCTIONS):
            if name in grouped and _takes(name, x.dtype):
                steps += _grouped_steps(name, x.dtype, everything)
            if name in with_neighbours and _takes(name, x.dtype):
                steps += _neighbour_steps(name, x.dtype, everything)
            if name in along and _takes(name, x.dtype):
                steps += _running_steps(name, x.dtype)
            if name in decaying and x.dtype in DTYPES:
                steps += _decaying_steps(name, x.dtype)
            if name in jitted and _takes(name, x.dtype) and _numba_has(x.dtype):
                steps += _njit_steps(name, x.dtype)
        if set(_HISTOGRAMS) & set(_HISTOGRAMS if ops is None else ops) and x.dtype in DTYPES:
            steps += _histogram_steps(x.dtype)
        for cls in classes if x.dtype in DTYPES else ():  # the others use the functions' kernels
            steps += _class_steps(cls, x, everything)
            steps += _class_steps(cls, x[:2], False) if issubclass(cls, Reduction) else ()
    return steps


def _taken(steps: Iterable[Step]) -> Iterator[None]:
    """Take each step, and compile the other loaders of what it used, for other layouts."""
    done = 0
    for step in steps:
        step()
        for kernel in list(microkernels.kernels.values())[done:]:
            done += 1
            for loader in kernel.loaders():
                kernel.process(loader)
        yield


def _share_of(steps: Sequence[Step], share: int, shares: int) -> list[Step]:
    """Neighbouring steps use the same kernels, which no two processes should compile at once. So
    each takes runs of them, and starts at a place of its own."""
    own = [step for n, step in enumerate(steps) if n // _STEPS_IN_A_RUN % shares == share]
    start = len(own) * share // (2 * shares)  # the second half repeats the first in another dtype
    return own[start:] + own[:start]


def help_with(request: str, share: str, shares: str) -> None:
    """Be a helper process. It writes a byte for each kernel, and so ends if nobody is reading."""
    reported = 0
    for _ in _taken(_share_of(_steps(*json.loads(request)), int(share), int(shares))):
        os.write(1, b"." * (len(llvm.compiled) - reported))
        reported = len(llvm.compiled)


@contextlib.contextmanager
def _helpers(request: str, shares: int) -> Iterator[list[subprocess.Popen[bytes]]]:
    """A helper that fails only leaves its share to the process that started it."""
    code = "import sys; sys.path[:] = sys.argv[4:]; "
    code += f"from {__name__} import help_with; help_with(*sys.argv[1:4])"
    with contextlib.ExitStack() as stack:
        helpers = []
        for share in range(1, shares):
            words = [sys.executable, "-c", code, request, str(share), str(shares), *sys.path]
            with contextlib.suppress(OSError):
                helper = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
                helpers.append(stack.enter_context(helper))
                stack.callback(helper.kill)
        yield helpers


def _progress(steps: Sequence[Step], shown: bool) -> Iterator[Step]:
    """A bar on a terminal, and a line for each quarter in a log."""
    if shown and sys.stderr.isatty():
        from tqdm import tqdm

        class Bar(tqdm):  # type: ignore[misc]
            monitor_interval = 0  # or a thread would outlive the bar

        yield from Bar(steps, "nd4numba warmup", unit="op")
        return
    for done, step in enumerate(steps, start=1):
        yield step
        if shown and 4 * done // len(steps) > 4 * (done - 1) // len(steps):
            print(f"nd4numba warmup: {4 * done // len(steps) * 25}%", file=sys.stderr, flush=True)


def warm(
    ops: Iterable[str] | None, dtypes: Any, everything: bool, progress: bool, processes: int
) -> Report:
    """:func:`warmup`, shared among at most so many processes."""
    names = None if ops is None else [ops] if isinstance(ops, str) else list(ops)
    default = DTYPES if everything else (FLOAT32, FLOAT64)
    given = default if dtypes is None else [dtypes] if isinstance(dtypes, str) else dtypes
    request = names, [element_dtype("warmup", dtype).name for dtype in given], everything
    steps, before, stored = _steps(*request), len(llvm.compiled), set[str]()
    shares = max(1, min(processes, _MOST_PROCESSES, len(steps) // _STEPS_PER_PROCESS))

    def take(chosen: Iterable[Step]) -> None:
        for _ in _taken(chosen):
            for name in llvm.bodies.keys() - stored:
                if cache.load(name) is None and (failure := cache.save(name, llvm.bodies[name])):
                    raise OSError(
                        f"warmup: cannot store kernels ({failure}); set NUMBA_CACHE_DIR to a "
                        "folder that only you can write"
                    )
                stored.add(name)

    take(steps[:1])  # every process needs the tile loop
    with _helpers(json.dumps(request), shares) as helpers:
        take(_progress(_share_of(steps, 0, shares), progress))
        by_helpers = sum(len(helper.communicate()[0]) for helper in helpers)
    take(steps if shares > 1 else ())  # load what they stored, which checks it
    for root in cache.roots():
        cache.prune(root)
    return Report(len(stored), min(len(stored), len(llvm.compiled) - before + by_helpers))


@described(
    ops='Names of functions or classes; by default all. ``"njit"`` adds calls in Numba code.',
    dtypes="Those to compile for; by default float32 and float64.",
    all="Cover masks and weights too, and every dtype unless some are named.",
    progress="Report progress on standard error.",
)
def warmup(
    ops: Iterable[str] | None = None,
    dtypes: Iterable[Any] | None = None,
    *,
    all: bool = False,
    progress: bool = True,
) -> Report:
    """Compile kernels into the disk cache, so that later processes compile nothing.

    Raises ``OSError`` if a kernel cannot be stored.
    """
    return warm(ops, dtypes, all, progress, processes=1)
