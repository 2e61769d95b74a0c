"""The race's results as text, tables and charts."""

import importlib.metadata
import platform
import re
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import matplotlib.pyplot as plt
import numba

from nd4numba.kernels.compiler.numba_internals import target
from nd4numba.kernels.runtime import threads

DOCS = Path(__file__).resolve().parents[2] / "docs"
LIBRARIES = ["numba", "numpy", "torch", "jax", "scipy", "bottleneck", "numbagg", "numkong"]
LIBRARIES += ["astropy", "flox", "pandas", "polars", "xarray", "scikit-learn"]


class Section(NamedTuple):
    title: str
    mean: float | None = None  # the targets
    floor: float | None = None
    table: str = "list"
    part: str = "race"  # of the page; each part is measured, and rewritten, as a whole


SECTIONS = {
    "large": Section("Large arrays", 2.5, 0.9, "grid"),
    "small": Section("Arrays of 1 MiB", 2.5, 0.9, "grid"),
    "jobs": Section("Real jobs", 2.5, 0.9),
    "bandwidth": Section("Share of the read bandwidth", None, 0.7, "grid"),
    "tiny": Section("A 10 x 10 array, against NumPy", None, 0.67, part="small"),
    "calls": Section("Other small calls, against NumPy", None, 0.33, part="small"),
    "families": Section(
        "Each family on 100 elements, against NumPy's median", 1, 0.5, part="small"
    ),
    "chunked": Section("Groups of Dask arrays, against flox", None, 1, part="chunked"),
    "trivial": Section("Slices of one element, against a copy", None, 0.9),
    "tenfold": Section("Ten times the size", None, 0.91),
    "registry": Section("Every other op, against plain NumPy", None, 1, "losses"),
    "gradients": Section("Value and gradient, against PyTorch", None, 1),
    "dask": Section("A 2 GB Dask array, against Dask", None, 2),
    "untargeted": Section("Random generators"),
    "cliffs": Section("Extents and sizes", table="none"),
    "kinds": Section("Complex numbers and dates, against NumPy", 2, 1, part="kinds"),
    "order": Section("Order statistics", 4, 1, part="order"),
    "patterns": Section("Data in some order, against random data", None, 0.33, "worst", "order"),
    "growth": Section("Ten times the data", None, 0.8, part="order"),
    "groups": Section("Groups", 3, 0.9, "table", "grouped"),
    "windows": Section("Moving windows", 2, 0.7, "table", "grouped"),
    "series": Section("What depends on order", 2.5, 0.9, part="series"),
    "scans": Section("Scans, against a copy", part="series"),
    "maps": Section("Each element against its slice, and matrices", 4, 0.8, part="maps"),
    "neighbours": Section("Windows, blocks and bins", 4, 1, part="neighbours"),
    "custom": Section("Users' reductions, against a prange loop", 2.5, 1, part="custom"),
    "pairs": Section("2,000 x 2,000 pairs of 384 elements", part="pairs"),
    "xarray": Section("Steps on a climate cube, against xarray", 5, 1.5, part="xarray"),
    "enabled": Section("Plain xarray calls, with enable()", 5, 0.9, part="enabled"),
    "overhead": Section("The same, 50 times on 10 x 10 elements", None, 0.83, part="enabled"),
    "pandas": Section("Calls on frames, against pandas", 5, 1.2, part="pandas"),
    "slices": Section("One slice of 100 elements or more", 2, 1.5, "grid", "njit"),
    "short": Section("A shorter slice", None, 0.5, "grid", "njit"),
    "axes": Section("With an axis", None, 1, "worst", "njit"),
}


def _time(seconds):
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


def _name(row):
    return ", ".join(map(str, row["name"]))


def line(row):
    start = f"{_name(row):44}{_time(row['ours']):>10}"
    if "ratio" not in row:
        return f"{start}{row['rate']:8.1f} GB/s"
    wrong = f"  (off by over 0.1%: {', '.join(row['wrong'])})" if row.get("wrong") else ""
    return f"{start}{_time(row['best']):>10} {row['peer']:12}{row['ratio']:6.2f}{wrong}"


def _table(head, rows):
    return "\n".join(
        "| " + " | ".join(cells) + " |" for cells in [head, ["---"] * len(head), *rows]
    )


def _list(rows):
    cells = [
        [_name(r), _time(r["ours"]), f"{_time(r['best'])} ({r['peer']})", f"{r['ratio']:.2f}"]
        for r in rows
    ]
    return _table(["Case", "nd4numba", "Against", "Ratio"], cells)


def _axes(rows):
    return [list(dict.fromkeys(row["name"][part] for row in rows)) for part in range(3)]


def _grid(rows):
    ops, layouts, dtypes = _axes(rows)
    ratio = {tuple(row["name"]): row["ratio"] for row in rows}
    cells = [
        [
            f"`{op}`",
            *(" / ".join(f"{ratio[op, layout, d]:.2f}" for d in dtypes) for layout in layouts),
        ]
        for op in ops
    ]
    return _table([" / ".join(dtypes), *layouts], cells)


def _by_op(rows):
    ops, cases = (list(dict.fromkeys(row["name"][part] for row in rows)) for part in range(2))
    cell = {tuple(r["name"]): f"{r['ratio']:.1f} ({_time(r['ours'])})" for r in rows}
    cells = [[case, *(cell[op, case] for op in ops)] for case in cases]
    return _table(["Ratio (our time)", *(f"`{op}`" for op in ops)], cells)


def _section(section, rows):
    parts = [f"### {section.title}"]
    losses = [
        row
        for row in rows
        if row.get("ratio", 1) < (section.floor if "GB/s" in row.get("peer", "") else 1)
    ]
    if section.table == "none":
        return f"{parts[0]}\n\n![Speed against extent and size](cliffs.png)"
    if section.table == "worst":
        return (
            f"{parts[0]}\n\nThe five slowest:\n\n{_list(sorted(rows, key=itemgetter('ratio'))[:5])}"
        )
    if section.table == "table":
        parts.append(_by_op(rows))
    elif section.table != "losses":
        parts.append(_grid(rows) if section.table == "grid" else _list(rows))
    if section.table != "list":
        parts += ["Every loss:", _list(losses)] if losses else ["No losses."]
    if wrong := sorted({library for row in rows for library in row.get("wrong", ())}):
        count = sum(bool(row.get("wrong")) for row in rows)
        parts.append(
            f"In {count} of these cases a peer was off by more than 0.1%: {', '.join(wrong)}."
        )
    return "\n\n".join(parts)


def _summary(sections, results):
    cells = []
    for key, section in sections.items():
        if section.floor is not None:
            ratios = [row["ratio"] for row in results[key]]
            mean, below = geometric_mean(ratios), sum(ratio < section.floor for ratio in ratios)
            wanted = (
                f" ({section.mean}{', **missed**' * (mean < section.mean)})" if section.mean else ""
            )
            missed = f", **missed by {below}**" if below else ""
            cells.append(
                [
                    section.title,
                    str(len(ratios)),
                    f"{mean:.2f}{wanted}",
                    f"{min(ratios):.2f} ({section.floor}{missed})",
                ]
            )
    head = ["Measure", "Cases", "Geometric mean (target)", "Lowest (target)"]
    return _table(head, cells) if cells else ""


def _ratio_chart(rows):
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    ops, _, dtypes = _axes(rows)
    for shift, dtype in zip((-0.15, 0.15), dtypes, strict=True):
        points = [
            (row["ratio"], ops.index(row["name"][0]) + shift)
            for row in rows
            if row["name"][2] == dtype
        ]
        axes.scatter(*zip(*points, strict=True), s=22, alpha=0.75, label=dtype)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(ops)), ops)
    axes.invert_yaxis()
    axes.set_xlabel("Speed over the fastest peer of each case; one dot per layout")
    axes.legend(loc="upper right")
    figure.savefig(DOCS / "race.png", dpi=110)


def _cliff_chart(rows):
    labels = {
        "short": "k in (N, k) over axis 1",
        "narrow": "k in (N, k) over axis 0",
        "size": "bytes, whole array",
    }
    figure, panels = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    for axes, (sweep, label) in zip(panels, labels.items(), strict=True):
        for op in _axes(rows)[0]:
            points = [
                (row["name"][2], row["rate"])
                for row in rows
                if tuple(row["name"][:2]) == (op, sweep)
            ]
            axes.plot(*zip(*points, strict=True), ".-", label=op, markersize=3)
        axes.set_xscale("log", base=2)
        axes.set(xlabel=label, ylabel="GB/s of float32 read", ylim=0)
    panels[0].legend()
    figure.savefig(DOCS / "cliffs.png", dpi=90)


def write(results, megabytes):
    """Rewrite each part of docs/performance.md whose sections all have results."""
    for part in dict.fromkeys(SECTIONS[key].part for key in results):
        sections = {key: section for key, section in SECTIONS.items() if section.part == part}
        if missing := sections.keys() - results.keys():
            print(f"The part {part!r} is not rewritten, as it lacks {', '.join(sorted(missing))}")
            continue
        _write_part(part, sections, results, megabytes)
        if part == "race":
            _ratio_chart(results["large"])
            _cliff_chart(results["cliffs"])


def _write_part(part, sections, results, megabytes):
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES)
    _, cpu, features = target()
    vectors = (
        "AVX-512"
        if "+avx512f" in features
        else "AVX2"
        if "+avx2" in features
        else platform.machine()
    )
    parts = [
        f"Measured on {numba.get_num_threads()} cores of a `{cpu}` CPU ({vectors}, "
        f"`{threads.layer()}` layer), with large "
        f"arrays of {megabytes} MB. Python {platform.python_version()}, {versions}.",
        _summary(sections, results),
        *(_section(section, results[key]) for key, section in sections.items()),
    ]
    page = DOCS / "performance.md"
    pattern = rf"(?s)(<!-- {part} -->\n).*(<!-- /{part} -->)"
    page.write_text(
        re.sub(
            pattern,
            lambda found: found[1] + "\n\n".join(filter(None, parts)) + "\n" + found[2],
            page.read_text(),
        )
    )
