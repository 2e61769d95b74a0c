"""Race nd4numba against its peers, and print the fastest peer's time over ours."""

import argparse
import functools
import itertools
import json
import warnings
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch

import nd4numba as nd

from ..benchmarks.layouts import LAYOUTS, OPS, data, memory
from . import (
    axes,
    custom,
    grouped,
    labelled,
    maps,
    neighbours,
    njit,
    order,
    registry,
    report,
    series,
)
from .contest import run
from .sections import SECTIONS
from .timing import REST_AFTER_BLAS, ROUNDS, turn


def bandwidth(x):
    """Bytes a second at which any library can read this much memory with every core."""
    flat = x.reshape(-1)
    tensor = torch.from_numpy(flat)
    readers = [tensor.sum, tensor.amax, lambda: torch.dot(tensor, tensor), lambda: nd.max(flat)]
    return x.nbytes / min(turn(reader) for reader in readers)


def share_of_bandwidth(size):
    for dtype in ("float32", "float64"):
        x = memory("rows", dtype, size)
        for op in ("sum", "var", "max", "anynan", "norm2"):
            for layout in ("whole", "rows", "columns"):
                call = functools.partial(getattr(nd, op), x, LAYOUTS[layout].axis)
                call()
                rounds = [(turn(call), bandwidth(x)) for _ in range(ROUNDS)]
                ours, rate = min(r[0] for r in rounds), max(r[1] for r in rounds)
                yield {
                    "name": (op, layout, dtype),
                    "ours": ours,
                    "peer": f"{rate / 1e9:.0f} GB/s",
                    "best": x.nbytes / rate,
                    "ratio": x.nbytes / rate / ours,
                }


def tenfold(size):
    """Ten times our time at one size, over our time at ten times the size."""
    for layout in ("whole", "rows", "columns", "short", "narrow"):
        arrays = [memory(layout, "float32", n) for n in (2 * size, 20 * size)]
        calls = [functools.partial(nd.var, x, LAYOUTS[layout].axis) for x in arrays]
        small, large = np.min([[turn(call) for call in calls] for _ in range(ROUNDS)], 0)
        yield {
            "name": ("var", layout),
            "ours": large,
            "peer": "10 x the smaller",
            "best": 10 * small,
            "ratio": 10 * small / large,
        }


def cliffs(size):
    """Our own speed, in GB/s, as one extent or the size changes."""
    flat = data(size // 4, "float32")
    sides = [
        *range(2, 65),
        *(n + odd for n in (96, 128, 192, 256, 512, 1024, 2048, 4096) for odd in (-1, 0, 1)),
    ]
    sweeps = [
        ("short", side, flat[: flat.size // side * side].reshape(-1, side), 1) for side in sides
    ]
    sweeps += [("narrow", side, x, 0) for _, side, x, _ in sweeps]
    sweeps += [("size", 4 * n, flat[:n], None) for n in (int(2 ** (k / 2)) for k in range(24, 45))]
    for op in ("sum", "var", "max"):
        for sweep, step, x, axis in sweeps:
            call = functools.partial(getattr(nd, op), x, axis)
            call()
            ours = min(turn(call), turn(call))
            yield {"name": (op, sweep, step), "ours": ours, "rate": x.nbytes / ours / 1e9}


def main():
    parser = argparse.ArgumentParser("python -m asv_benchmarks.race", description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"of {', '.join(SECTIONS)} (default: all that the JSON file lacks)",
    )
    parser.add_argument("--megabytes", type=int, default=105, help="of the large arrays")
    parser.add_argument("--ops", nargs="+", default=OPS, choices=OPS)
    parser.add_argument("--layouts", nargs="+", default=list(LAYOUTS), choices=LAYOUTS)
    parser.add_argument(
        "--json", type=Path, help="keep results here, beside those of other sections"
    )
    parser.add_argument(
        "--write", action="store_true", help="rewrite the manual's figures; it needs every section"
    )
    arguments = parser.parse_args()
    size = arguments.megabytes * 10**6
    sections = {
        "large": lambda: map(run, axes.grid(size, arguments.ops, arguments.layouts)),
        "small": lambda: map(run, axes.grid(1 << 20, arguments.ops, arguments.layouts)),
        "jobs": lambda: map(run, axes.jobs(size)),
        "bandwidth": lambda: share_of_bandwidth(size),
        "tiny": lambda: map(run, axes.tiny(size)),
        "calls": lambda: map(run, axes.small_calls()),
        "families": lambda: map(run, axes.small_families()),
        "chunked": lambda: (run(contest, 5) for contest in grouped.chunked()),
        "trivial": lambda: map(run, axes.trivial(size)),
        "tenfold": lambda: tenfold(size),
        "registry": lambda: (run(contest, 3) for contest in registry.registry(size)),
        "random": lambda: map(run, registry.generators(size)),
        "gradients": lambda: (run(contest, 3) for contest in axes.gradients(size)),
        "dask": lambda: (run(contest, 3) for contest in axes.chunked(size)),
        "cliffs": lambda: cliffs(size),
        "kinds": lambda: map(run, axes.kinds(size, arguments.layouts)),
        "order": lambda: (run(contest, 2) for contest in order.against_peers(size)),
        "groups": lambda: (run(contest, 5) for contest in grouped.groups(size)),
        "windows": lambda: (run(contest, 2) for contest in grouped.windows(size)),
        "alone": lambda: (run(contest, 5) for contest in grouped.on_one_thread(size)),
        "series": lambda: (run(contest, 5) for contest in series.in_order(size)),
        "scans": lambda: (run(contest, 5) for contest in series.against_a_copy(size)),
        "maps": lambda: itertools.chain(
            (run(contest, 3) for contest in maps.against_the_slice(size)),
            (run(contest, 3, REST_AFTER_BLAS) for contest in maps.matrices(size)),
        ),
        "neighbours": lambda: (run(contest, 3) for contest in neighbours.contests(size)),
        "custom": lambda: map(run, custom.against_prange(size)),
        "slices": lambda: map(run, njit.one_slice(njit.LONG)),
        "short": lambda: map(run, njit.one_slice(njit.SHORT)),
        "axes": lambda: (run(contest, 3) for contest in njit.with_axis()),
        "xarray": lambda: (run(contest, 5) for contest in labelled.climate()),
        "enabled": lambda: (run(contest, 3) for contest in labelled.enabled()),
        "overhead": lambda: (run(contest, 5) for contest in labelled.small()),
        "pandas": lambda: (run(contest, 3) for contest in labelled.in_pandas()),
        "pairs": lambda: (run(contest, 9, REST_AFTER_BLAS) for contest in registry.all_pairs()),
        "patterns": lambda: (run(contest, 3) for contest in order.against_random(size)),
        "growth": lambda: (run(contest, 3) for contest in order.against_a_tenth(size)),
    }
    if unknown := set(arguments.sections) - sections.keys():
        parser.error(f"no such section: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    results = (
        json.loads(arguments.json.read_text()) if arguments.json and arguments.json.exists() else {}
    )
    for section in arguments.sections or [key for key in SECTIONS if key not in results]:
        print(f"\n{SECTIONS[section].title}")
        results[section] = rows = []
        for row in sections[section]():
            rows.append(row)
            print(report.line(row), flush=True)
        if ratios := [row["ratio"] for row in rows if "ratio" in row]:
            print(
                f"{section}: geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}"
            )
        if arguments.json:
            arguments.json.write_text(json.dumps(results))
    if arguments.write:
        report.write(results, arguments.megabytes)


if __name__ == "__main__":
    main()
