"""The races of groups and of moving windows."""

import functools
import itertools

import bottleneck as bn
import flox
import numbagg
import polars as pl

import nd4numba as nd
from nd4numba.kernels.runtime import threads

from ..benchmarks.chunked import CHUNKED
from ..benchmarks.grouped import GROUPS, WINDOWS
from .contest import Contest


def _polars(x, labels, op):
    """Its frame is built outside the timing, with nulls for the gaps."""
    frame = pl.DataFrame({"x": x, "label": labels}).fill_nan(None)
    column = getattr(pl.col("x"), op.removeprefix("nan"))()
    return lambda: frame.group_by("label").agg(column)


def groups(size):
    for name, make in GROUPS.items():
        x, labels, axis = make(size)
        # The peers reduce the last axes, and put the groups there.
        last = x.transpose(1, 2, 0) if x.ndim == 3 and axis == 0 else x
        axes, count = tuple(range(-labels.ndim, 0)), int(labels.max()) + 1
        for op in ("nanmean", "nanstd", "nanmax"):
            options = {"ddof": 1} if op == "nanstd" else {}
            theirs = functools.partial(getattr(numbagg, f"group_{op}"), last, labels, axis=axes)
            peers = [("numbagg", theirs)]
            for engine in ("flox", "numpy") if count <= 1000 else ("numpy",):
                by_flox = functools.partial(
                    flox.groupby_reduce,
                    last,
                    labels,
                    func=op,
                    engine=engine,
                    finalize_kwargs=options,
                )
                peers.append(("flox", by_flox))
            peers += [("Polars", _polars(x, labels, op))] if x.ndim == 1 else []
            ours = functools.partial(nd.group_reduce, x, labels, op, axis, **options)
            wide = functools.partial(theirs.func, last.astype("f8"), labels, axis=axes)
            back = (2, 0, 1) if last is not x else None
            truth = lambda wide=wide, back=back: wide().transpose(back) if back else wide()  # noqa: E731
            yield Contest((op, name), ours, peers, truth=truth, checks_peers=False)


def chunked():
    """Each side builds its graph and computes it."""
    for name, years in (("daily means", 8), ("monthly climatology", 30)):
        x, labels = CHUNKED[name](years)
        for op in ("mean", "nanmean"):

            def ours(x=x, labels=labels, op=op):
                return nd.group_reduce(x, labels, op, 0).compute().transpose(1, 2, 0)

            def theirs(last=x.transpose(1, 2, 0), labels=labels, op=op):  # noqa: B008
                return flox.groupby_reduce(last, labels, func=op)[0].compute()

            yield Contest((op, f"{name} of {years} years"), ours, [("flox", theirs)])


def windows(size):
    for name, case in WINDOWS.items():
        x, axis = case.data(size, gaps=True), case.axis or 0
        for window in (5, 30, 200, 1000):
            least = window // 2 + 1
            for op in ("mean", "std", "max", "median"):
                options = {"ddof": 1} if op == "std" else {}
                move = functools.partial(
                    getattr(bn, f"move_{op}"), window=window, min_count=least, axis=axis, **options
                )
                peers = [("bottleneck", functools.partial(move, x))]
                if op in ("mean", "std"):
                    theirs = getattr(numbagg, f"move_{op}")
                    peers.append(
                        (
                            "numbagg",
                            functools.partial(theirs, x, window=window, min_count=least, axis=axis),
                        )
                    )
                ours = functools.partial(
                    nd.rolling, x, window, f"nan{op}", axis, min_count=least, **options
                )
                truth = functools.partial(move, x.astype("f8")) if op in ("mean", "std") else None
                yield Contest((f"nan{op}", f"{name}, {window}"), ours, peers, truth=truth)


def on_one_thread(size):
    for (name, case), gaps, window in itertools.product(WINDOWS.items(), (True, False), (5, 200)):
        x, axis, least = case.data(size, gaps=gaps), case.axis or 0, window // 2 + 1
        ours = functools.partial(nd.rolling, x, window, "nanmean", axis, min_count=least)
        move = functools.partial(bn.move_mean, window=window, min_count=least, axis=axis)
        yield Contest(
            (name, window, "with NaN" if gaps else "no NaN"),
            functools.partial(threads.alone, ours),
            [("bottleneck", functools.partial(move, x))],
            truth=functools.partial(move, x.astype("f8")),
        )
