"""Print ops.md from the registry: ``python docs/make_op_table.py > docs/ops.md``."""

import inspect

import numpy as np

import nd4numba as nd
from nd4numba.functions.registry import FUNCTIONS
from nd4numba.ops import REGISTRY, NoOpNameFoundError
from nd4numba.warming import examples

OPTIONS = ("dtype", "initial", "skipna", "weights", "ddof", "mean", "fill", "exclusive", "reverse")
OPTIONS += ("method", "scale", "sigma", "maxiters", "largest", "bins", "range", "density")
OPTIONS += ("bias", "fisher", "min_length", "labels", "limit", "times", "max_gap")
OPTIONS += ("pct", "descending", "rowvar", "min_count")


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


print("# Ops\n\nGenerated from the registry by `docs/make_op_table.py`.\n\n## Functions\n")
print(
    "Reductions also take `axis`, `keepdims`, `out` and `where`. [Functions](functions.md) explains"
)
print("the keywords, and `aggregate`, `moments` and `minmax`.")
print("[`group_reduce`](groups.md), [`rolling`](windows.md), [`running`](series.md),")
print("[`block_reduce`](blocks.md), [`bin_reduce`](blocks.md#bins) and")
print("[`Accumulator`](streams.md) take these by name, and [`ewm`](series.md) some of them.")
print("There are also [`histogram2d` and `histogramdd`](blocks.md#bins).")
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
