"""The race's results as text, tables and charts."""

import importlib.metadata
import platform
import re
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt
import numba

from nd4numba.kernels.compiler.numba_internals import target
from nd4numba.kernels.runtime import threads

from .sections import SECTIONS

DOCS = Path(__file__).resolve().parents[2] / "docs"
LIBRARIES = ["numba", "numpy", "torch", "jax", "scipy", "bottleneck", "numbagg", "numkong"]
LIBRARIES += ["astropy", "flox", "pandas", "polars", "xarray", "scikit-learn"]
_VECTORS = {"+avx512f": "AVX-512", "+avx2": "AVX2"}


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


def _losses(rows):
    return sorted((row for row in rows if round(row["ratio"], 2) < 1), key=itemgetter("ratio"))


def _section(section, rows):
    parts = [f"## {section.title}"]
    if section.table == "none":
        return f"{parts[0]}\n\n![Speed against extent and size](cliffs.png)"
    parts.append(f"**Against:** {section.against}. {section.note}".strip())
    if section.table == "worst":
        parts += ["The five slowest:", _list(sorted(rows, key=itemgetter("ratio"))[:5])]
    elif section.table != "losses":
        parts.append({"table": _by_op, "grid": _grid, "list": _list}[section.table](rows))
    if section.has_peers and section.table not in ("list", "worst") and _losses(rows):
        parts += ["The losses:", _list(_losses(rows))]
    if wrong := sorted({library for row in rows for library in row.get("wrong", ())}):
        count = sum(bool(row.get("wrong")) for row in rows)
        parts.append(
            f"In {count} of these cases a peer was off by more than 0.1%: {', '.join(wrong)}."
        )
    return "\n\n".join(parts)


def _families(results):
    return [(section, results[key]) for key, section in SECTIONS.items() if section.has_peers]


def _summary(results):
    cells = []
    for section, rows in _families(results):
        ratios = [row["ratio"] for row in rows]
        anchor = re.sub(r"[^\w -]", "", section.title).lower().replace(" ", "-")
        link, mean = f"[{section.title}](results.md#{anchor})", geometric_mean(ratios)
        cells.append([link, str(len(rows)), f"{mean:.1f}", f"{min(ratios):.2f}"])
    return _table(["Family", "Cases", "Geometric mean", "Lowest"], cells)


def _every_loss(results):
    cells = [
        [section.title, "; ".join(f"{_name(r)} ({r['ratio']:.2f}, {r['peer']})" for r in losses)]
        for section, rows in _families(results)
        if (losses := _losses(rows))
    ]
    return _table(["Family", "Case (ratio, the faster peer)"], cells)


def _ratio_chart(results):
    families = _families(results)
    figure, axes = plt.subplots(figsize=(9, 6.4), layout="constrained")
    for place, (_, rows) in enumerate(families):
        ratios = [row["ratio"] for row in rows]
        cases = axes.scatter(ratios, [place] * len(ratios), s=16, alpha=0.45, color="C0", lw=0)
        mean = axes.scatter(geometric_mean(ratios), place, marker="|", s=150, lw=2, color="C3")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(families)), [section.title for section, _ in families])
    axes.invert_yaxis()
    axes.set_xlabel("Speed over the fastest peer of each case")
    axes.legend([cases, mean], ["A case", "Geometric mean"], loc="lower right")
    figure.savefig(DOCS / "race.png", dpi=100)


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


def _machine(megabytes):
    _, cpu, features = target()
    widths = [name for flag, name in _VECTORS.items() if flag in features]
    return (
        f"Measured on {numba.get_num_threads()} cores of a `{cpu}` CPU "
        f"({widths[0] if widths else platform.machine()}, `{threads.layer()}` layer), "
        f"with large arrays of {megabytes} MB."
    )


def write(results, megabytes):
    """Rewrite docs/results.md, the marked parts of docs/performance.md, and their charts."""
    if missing := SECTIONS.keys() - results.keys():
        raise SystemExit(f"Nothing is written, as there are no results of {', '.join(missing)}")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES)
    parts = [
        "# Results of the race",
        "Generated by `python -m asv_benchmarks.race --write`. A ratio above 1 means that nd4numba "
        "is faster. [Performance](performance.md) has the machine, the method and a summary.",
        f"Python {platform.python_version()}, {versions}.",
        *(_section(section, results[key]) for key, section in SECTIONS.items()),
    ]
    (DOCS / "results.md").write_text("\n\n".join(parts) + "\n")
    text = (page := DOCS / "performance.md").read_text()
    marked = {
        "families": f"{_machine(megabytes)}\n\n{_summary(results)}",
        "losses": _every_loss(results),
    }
    for mark, part in marked.items():
        before, _, rest = text.partition(start := f"<!-- {mark} -->\n")
        text = before + start + part + "\n" + rest[rest.index(f"<!-- /{mark} -->") :]
    page.write_text(text)
    _ratio_chart(results)
    _cliff_chart(results["cliffs"])
