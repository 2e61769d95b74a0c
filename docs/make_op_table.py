"""Print ops.md from the registry: ``python docs/make_op_table.py > docs/ops.md``."""

import collections
import inspect

import numpy as np

import nd4numba as nd
from nd4numba.functions.named import is_reduction
from nd4numba.functions.registry import FUNCTIONS
from nd4numba.ops import REGISTRY, NoOpNameFoundError
from nd4numba.spec import DECAYING, Spec
from nd4numba.warming import examples

OPTIONS = ("dtype", "initial", "skipna", "weights", "ddof", "mean", "fill", "exclusive", "reverse")
OPTIONS += ("method", "scale", "sigma", "maxiters", "largest", "bins", "range", "density")
OPTIONS += ("bias", "fisher", "min_length", "labels", "limit", "times", "max_gap")
OPTIONS += ("pct", "descending", "rowvar", "min_count")
WAYS = {
    "Axes": "functions.md",
    "Groups": "groups.md",
    "Windows": "windows.md",
    "Blocks": "groups.md#blocks",
    "Bins": "groups.md#bins",
    "Running": "series.md#running-results",
    "Streams": "dask.md#streams",
    "Dask": "dask.md",
    "`@njit`": "njit.md",
}


def foreign(method):
    try:
        return method()
    except NoOpNameFoundError:
        return ""


def passes_gradient(cls):
    sd = nd.SameDiff()
    x = sd.var("x", np.array([[0.2, 0.1, 0.3], [0.7, 3.0, 0.05], [-0.5, 0.4, 2.0]]))
    op = next(examples(cls, x))
    if hasattr(op, "setScalar"):
        op.setScalar(1.5)
    elif op.opType().name == "REDUCE3":
        op.setY(x[::-1])
    gradients = op.doDiff([np.ones(out.shape) for out in sd.addOp(op)])
    return any(gradient.eval().any() for gradient in gradients)


def summary(thing):
    return (
        inspect.getdoc(thing)
        .partition("\n\n")[0]
        .replace("\n", " ")
        .replace("``", "`")
        .replace(":func:", "")
    )


def row(*cells):
    print("| " + " | ".join(cells) + " |")


def cells_of(name):
    """By the rules with which each way of choosing elements takes or refuses an op."""
    entry = FUNCTIONS[name]
    by_name, has_labels = is_reduction(name), "labels" in entry.parameters
    streams = (by_name and not entry.is_order_statistic) or name == "histogram"
    slides = by_name or name == "rank"
    groups = "yes" if by_name else "`labels=`" if has_labels else ""
    flags = slides, by_name, by_name, slides, streams, True, by_name
    return "yes", groups, *("yes" * flag for flag in flags)


print(
    "# Ops\n\nGenerated from the registry by `docs/make_op_table.py`.\n\n## What works with what\n"
)
print("A reduction works by name in each of these, with `nan` before it to skip NaN. So does")
print("[one of your own](custom.md). [`ewm`](series.md#exponential-windows) takes", end=" ")
print(", ".join(f"`{name}`" for name in DECAYING) + ".\n")
row("Functions", *(f"[{title}]({page})" for title, page in WAYS.items()))
row(*["---"] * (1 + len(WAYS)))
alike = collections.defaultdict(list)
for name, entry in sorted(FUNCTIONS.items()):
    if isinstance(entry.source, Spec) and not entry.skipna:
        alike[cells_of(name)].append(f"`{name}`")
for cells, names in sorted(alike.items(), key=lambda pair: -pair[0].count("yes")):
    row(", ".join(names), *cells)

print("\n## Functions\n")
print(
    "Reductions also take `axis`, `keepdims`, `out` and `where`. [Functions](functions.md) explains"
)
print("the keywords, and `aggregate`, `moments` and `minmax`.")
print("There are also [`histogram2d` and `histogramdd`](groups.md#bins).")
print("`amax` and `amin` are other names for `max` and `min`.\n")
row("Function", "Result", "Further keywords", "Class")
row(*["---"] * 4)
for name, entry in sorted(FUNCTIONS.items()):
    taken = inspect.signature(entry.function).parameters
    listed = f"`{entry.op.__name__}`" if entry.op in REGISTRY.values() else ""
    row(
        f"`{name}`",
        summary(entry.function),
        ", ".join(key for key in OPTIONS if key in taken),
        listed,
    )

print(
    "\n## Classes\n\n`s` is the scalar, and `n` the length of a slice. The last two columns are "
    "what `onnxName()` and"
)
print("`tensorflowName()` answer; [ONNX and TensorFlow](onnx.md) says what is read and written.\n")
row("Class", "`opName`", "Type", "Result", "Gradient", "ONNX", "TensorFlow")
row(*["---"] * 7)
for cls in sorted(REGISTRY.values(), key=lambda cls: (cls.opType().name, cls.__name__)):
    gradient = "yes" if passes_gradient(cls) else ""
    row(
        f"`{cls.__name__}`",
        f"`{cls.opName()}`",
        cls.opType().name,
        summary(cls),
        gradient,
        foreign(cls.onnxName),
        foreign(cls.tensorflowName),
    )
