"""The ``nd4numba`` command."""

from __future__ import annotations

import argparse
import platform
import sys
import time
from collections.abc import Sequence

import llvmlite
import numba
import numpy as np

from . import __version__
from .kernels.compiler import cache
from .kernels.compiler.numba_internals import target
from .kernels.runtime import threads
from .warming import warm

_VECTOR_FEATURES = ("sse4", "avx", "fma", "f16c", "neon", "sve")


def _names(words: Sequence[str] | None) -> list[str] | None:
    return None if words is None else [name for word in words for name in word.split(",") if name]


def _warmup(arguments: argparse.Namespace) -> None:
    start = time.perf_counter()
    ops, dtypes = _names(arguments.ops), _names(arguments.dtypes)
    report = warm(ops, dtypes, arguments.all, not arguments.quiet, numba.config.NUMBA_NUM_THREADS)
    print(
        f"{report.kernels} kernels are in the cache; {report.compiled} were compiled, in "
        f"{time.perf_counter() - start:.1f} s."
    )


def _info(arguments: argparse.Namespace) -> None:
    triple, cpu, features = target()
    vector = [
        name[1:]
        for name in features.split(",")
        if name[:1] == "+" and name[1:].startswith(_VECTOR_FEATURES)
    ]
    lines = [
        ("nd4numba", __version__),
        ("Python", platform.python_version()),
        ("NumPy", np.__version__),
        ("Numba", f"{numba.__version__} (llvmlite {llvmlite.__version__})"),
        ("CPU", f"{cpu} ({triple})"),
        ("CPU features", " ".join(sorted(vector)) or "no vector extensions named"),
        ("threading layer", threads.layer()),
        (
            "threads",
            f"1: {reason}" if (reason := threads.why_serial()) else numba.get_num_threads(),
        ),
        *(("cache", f"{root}: {cache.describe(root)}") for root in cache.roots()),
    ]
    for label, value in lines:
        print(f"{label:<16}{value}")


def _clear(arguments: argparse.Namespace) -> None:
    removed = sum(
        cache.remove(folder) for root in cache.roots() for folder in cache.generations(root)
    )
    print(f"Removed {removed} cached kernels.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "nd4numba", description="Fast, accurate reductions of N-dimensional arrays."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, dest="command")
    warm = commands.add_parser("warmup", help="compile kernels into the disk cache")
    warm.add_argument(
        "--ops",
        nargs="+",
        action="extend",
        metavar="OP",
        help="functions or classes (default: all)",
    )
    warm.add_argument(
        "--dtypes", nargs="+", action="extend", metavar="DTYPE", help="default: float32 float64"
    )
    warm.add_argument(
        "--all",
        action="store_true",
        help="masks and weights too, and every dtype unless --dtypes is given",
    )
    warm.add_argument("--quiet", action="store_true", help="no progress bar")
    warm.set_defaults(run=_warmup)
    commands.add_parser("info", help="show versions, CPU, threads and the cache").set_defaults(
        run=_info
    )
    actions = commands.add_parser("cache", help="manage the disk cache").add_subparsers(
        required=True, dest="action"
    )
    actions.add_parser("clear", help="remove nd4numba's files, and no others").set_defaults(
        run=_clear
    )
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (OSError, TypeError, ValueError) as error:
        print(f"nd4numba: error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
