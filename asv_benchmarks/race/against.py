"""Race this checkout against another revision, turn by turn in one process.

A ratio is the revision's time over ours. It is the median over pairs of short turns, since a
shared machine changes speed from one second to the next. It needs no peers.
"""

import argparse
import functools
import importlib
import io
import subprocess
import sys
import tarfile
import tempfile
import timeit
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import nd4numba as nd

from ..benchmarks.layouts import DTYPES, LAYOUTS, OPS, data, memory

OTHER = "nd4other"
TURN_SECONDS, CASE_SECONDS = 0.001, 0.2


def load(revision, folder):
    """Import a revision's package under another name."""
    words = ["git", "-C", Path(__file__).parents[2], "archive", revision, "nd4numba"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(words))) as archive:
        for member in archive:
            if member.isfile():
                path = folder / member.name.replace("nd4numba", OTHER)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(
                    archive.extractfile(member).read().replace(b"nd4numba", OTHER.encode())
                )
    sys.path.insert(0, str(folder))
    return importlib.import_module(OTHER)


def grid(size, ops):
    for dtype in DTYPES:
        for name, layout in LAYOUTS.items():
            for op in ops:
                x = layout.view(memory(name, dtype, size, gaps=op == "nanmean"))
                yield f"{op}, {name}, {dtype}", op, x, layout.axis


def tiny(ops):
    for op in ops:
        for axis in (None, 0, 1):
            yield f"{op}, axis {axis}", op, data((10, 10), "float64"), axis


SECTIONS = {
    "large": functools.partial(grid, 105 * 10**6),
    "small": functools.partial(grid, 1 << 20),
    "tiny": tiny,
}


def turns(calls):
    """Times of many short turns, in pairs that alternate in order."""
    timers = [timeit.Timer(call) for call in calls]
    once = min(timers[0].repeat(5, 1))
    number = max(1, round(TURN_SECONDS / once))
    times = np.empty((int(np.clip(CASE_SECONDS / (2 * number * once), 10, 200)), 2))
    for pair, row in enumerate(times):
        for side in (0, 1) if pair % 2 else (1, 0):
            calls[side]()  # its code and its output come back into the cache
            row[side] = timers[side].timeit(number) / number
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("--sections", nargs="+", default=list(SECTIONS), choices=SECTIONS)
    parser.add_argument("--ops", nargs="+", default=OPS, choices=OPS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        other = load(arguments.revision, Path(folder))
        for section in arguments.sections:
            ratios = []
            for name, op, x, axis in SECTIONS[section](arguments.ops):
                calls = [functools.partial(getattr(m, op), x, axis) for m in (nd, other)]
                np.testing.assert_allclose(calls[0](), calls[1](), 1e-6, err_msg=name)
                times = turns(calls)
                ours, theirs = np.median(times, 0)
                ratios.append(np.median(times[:, 1] / times[:, 0]))
                print(f"{name:34}{ours * 1e6:10.1f} µs{theirs * 1e6:10.1f} µs{ratios[-1]:6.2f}")
            print(
                f"{section}: geometric mean {geometric_mean(ratios):.3f}, lowest {min(ratios):.2f}"
            )


if __name__ == "__main__":
    main()
