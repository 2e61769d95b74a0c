"""What asv tracks: time, memory, error and start-up. Peers are raced by ``race/`` instead."""

import math
import subprocess
import sys
import tracemalloc

import numba
import numpy as np

import nd4numba as nd
from nd4numba.functions.registry import FUNCTIONS
from nd4numba.ops import REGISTRY
from nd4numba.warming import examples

from . import custom, frames, maps, neighbours, njit, series
from .calls import SMALL_CALLS, TRIVIAL_OPS, small_call, trivial
from .chunked import CHUNKED
from .extremes import EXTREMES
from .grouped import GROUPS, WINDOWS
from .layouts import DTYPES, KINDS, LAYOUTS, OPS, data, memory
from .orders import CASES, STATISTICS
from .small import FAMILIES, family

# asv's own hash does not see shared helpers. Raise this when a benchmark's meaning changes.
VERSION = "1"


class Timed:
    """``setup`` makes the call once, so that no timing includes compiling."""

    version = VERSION

    def setup(self, *params):
        self.call = self.prepare(*params)
        self.call()

    def time_call(self, *params):
        self.call()


class Classes(Timed):
    params = (sorted(REGISTRY),)
    param_names = ("op",)

    def prepare(self, name):
        return next(examples(REGISTRY[name], data((1000, 1000), "float32"))).exec


class SkippingNaN(Timed):
    params = (
        sorted(
            name
            for name, entry in FUNCTIONS.items()
            if entry.skipna and "q" not in entry.parameters
        ),
    )
    param_names = ("function",)

    def prepare(self, name):
        x = data((1000, 1000), "float32", gaps=True)
        return lambda: getattr(nd, name)(x, axis=0)


class Layouts(Timed):
    params = (OPS[1:2] + OPS[4:6], list(LAYOUTS), DTYPES)
    param_names = ("op", "layout", "dtype")

    def prepare(self, name, layout, dtype):
        x = LAYOUTS[layout].view(memory(layout, dtype, 100 << 20))
        return lambda: getattr(nd, name)(x, LAYOUTS[layout].axis)


class Kinds(Timed):
    """Complex numbers and dates."""

    params = (list(KINDS), ["rows", "columns"])
    param_names = ("op", "layout")

    def prepare(self, name, layout):
        x = memory(layout, KINDS[name], 100 << 20)
        return lambda: getattr(nd, name)(x, LAYOUTS[layout].axis)


class Orders(Timed):
    params = (list(STATISTICS), ["stack of 33", "30 years of days", "rows of 768", "whole"])
    param_names = ("statistic", "case")

    def prepare(self, name, case):
        x = CASES[case].data(50 << 20)
        return lambda: STATISTICS[name](x, CASES[case].axis)


class Groups(Timed):
    params = (["nanmean", "nanstd", "nanmax", "nanmedian"], list(GROUPS))
    param_names = ("op", "case")

    def prepare(self, name, case):
        x, labels, axis = GROUPS[case](50 << 20)
        return lambda: nd.group_reduce(x, labels, name, axis)


class Windows(Timed):
    params = (["nanmean", "nanstd", "nanmax", "nanmedian"], list(WINDOWS), [5, 1000])
    param_names = ("op", "case", "window")

    def prepare(self, name, case, window):
        x, axis = WINDOWS[case].data(50 << 20, gaps=True), WINDOWS[case].axis or 0
        return lambda: nd.rolling(x, window, name, axis, min_count=1)


class Series(Timed):
    params = (list(series.ALONG_AN_AXIS), list(WINDOWS))
    param_names = ("op", "case")

    def prepare(self, name, case):
        x, axis = series.along_an_axis(name, case, 50 << 20)
        return lambda: series.ALONG_AN_AXIS[name](x, axis)

    def peakmem_call(self, *params):
        self.call()


class SeriesByLabels(Timed):
    params = (list(series.BY_LABELS), series.SCATTERED)
    param_names = ("op", "groups")

    def prepare(self, name, groups):
        x, labels = series.scattered(groups, 50 << 20)
        return lambda: series.BY_LABELS[name](x, labels)


class Maps(Timed):
    params = (maps.MAPS, list(maps.SLICES))
    param_names = ("function", "case")

    def prepare(self, name, case):
        x, axis = maps.slices(case, 50 << 20)
        return lambda: getattr(nd, name)(x, axis)

    def peakmem_call(self, *params):
        self.call()


class Panels(Timed):
    params = (list(maps.ON_A_PANEL),)
    param_names = ("step",)

    def prepare(self, name):
        return maps.on_a_panel(name, 50 << 20)


class Modes(Timed):
    params = ([0, None],)
    param_names = ("axis",)

    def prepare(self, axis):
        x = maps.class_maps(50 << 20)
        return lambda: nd.mode(x, axis)


class Matrices(Timed):
    params = (["cov", "corrcoef"], maps.MATRICES)
    param_names = ("function", "case")

    def prepare(self, name, case):
        x = maps.series(case, 20 << 20)
        return lambda: getattr(nd, name)(x, skipna=True)


class WindowsByTime(Timed):
    params = (neighbours.BY_TIME, list(neighbours.SPANS.values()))
    param_names = ("op", "span")

    def prepare(self, op, span):
        return neighbours.by_time(*neighbours.ticks(50 << 20), op, span)

    def peakmem_call(self, *params):
        self.call()


class Squares(Timed):
    params = (neighbours.SQUARES, ["float32", "float64"])
    param_names = ("op and side", "dtype")

    def prepare(self, case, dtype):
        return neighbours.in_squares(neighbours.image(20 << 20, dtype), *case)

    def peakmem_call(self, *params):
        self.call()


class Blocks(Timed):
    params = (neighbours.BLOCKS, ["float32", "float64"])
    param_names = ("op and side", "dtype")

    def prepare(self, case, dtype):
        x, (op, side) = neighbours.image(50 << 20, dtype), case
        return lambda: nd.block_reduce(x, side, op)


class Bins(Timed):
    params = (["histogram2d", "binned mean"],)
    param_names = ("case",)

    def prepare(self, case):
        return neighbours.by_bin(*neighbours.points(50 << 20))[case]


class Frames(Timed):
    params = (list(frames.CASES),)
    param_names = ("step",)

    def prepare(self, name):
        make, step = frames.CASES[name]
        frame = make()
        return lambda: step(frame.nd)


class Streams(Timed):
    def prepare(self):
        x, accumulator = data((2000, 1000), "float32"), nd.Accumulator(["count", "mean", "var"])
        return lambda: accumulator.update(x)


class Moments(Timed):
    params = (["skew", "kurtosis", "covariance", "correlation", "linear_fit"], [0, 1])
    param_names = ("op", "axis")

    def prepare(self, name, axis):
        given = [data((3000, 3000), "float32")] * (1 + ("y" in FUNCTIONS[name].parameters))
        return lambda: getattr(nd, name)(*given, axis)


class Custom(Timed):
    params = (["divergence", "conditional_mean"], [0, 1])
    param_names = ("reduction", "axis")

    def prepare(self, name, axis):
        given = custom.operands(50 << 20, "float32", 1 + (name == "divergence"))
        return lambda: getattr(custom, name)(*given, axis)


class Inside(Timed):
    params = (["sum", "var", "median"], [10, 100, 10_000])
    param_names = ("op", "length")

    def prepare(self, name, length):
        x, loop = njit.stack((length,), "float64"), njit.each_row(getattr(nd, name))
        return lambda: loop(x)


class Sizes(Timed):
    params = (["sum", "var"], [10, 10**3, 10**5, 10**7, 10**8])
    param_names = ("op", "elements")

    def prepare(self, name, elements):
        x = data(elements, "float32")
        return lambda: getattr(nd, name)(x)


class SmallCalls(Timed):
    params = (list(SMALL_CALLS),)
    param_names = ("call",)

    def prepare(self, name):
        try:
            return small_call(name)[0]
        except ImportError as error:
            raise NotImplementedError("it needs PyTorch") from error


class SmallFamilies(Timed):
    params = (list(FAMILIES),)
    param_names = ("call",)

    def prepare(self, name):
        return family(name)[0]


class ChunkedGroups(Timed):
    params = (list(CHUNKED), [2, 8])
    param_names = ("case", "years")

    def prepare(self, name, years):
        try:
            x, labels = CHUNKED[name](years)
        except ImportError as error:
            raise NotImplementedError("it needs Dask") from error
        return lambda: nd.group_reduce(x, labels, "mean", 0).compute()

    def peakmem_call(self, *params):
        self.call()


class Extremes(Timed):
    params = (list(EXTREMES),)
    param_names = ("case",)

    def prepare(self, name):
        try:
            return EXTREMES[name]()
        except ImportError as error:
            raise NotImplementedError("it needs Polars") from error

    def peakmem_call(self, name):
        self.call()


class Crowded(Timed):
    """While other processes fill every core twice over. A short run would miss the stalls."""

    params = ([1, 2],)
    param_names = ("threads",)

    def prepare(self, threads):
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        spin = [sys.executable, "-c", "import time\nwhile time.process_time() < 60: pass"]
        self.others = [subprocess.Popen(spin) for _ in range(2 * numba.config.NUMBA_NUM_THREADS)]
        x = data(3_750_000, "float64")
        return lambda: [nd.squared_norm(x) for _ in range(100)]

    def teardown(self, threads):
        for other in self.others:
            other.kill()
            other.wait()


class Trivial(Timed):
    params = (TRIVIAL_OPS,)
    param_names = ("op",)

    def prepare(self, name):
        return trivial(name, 100 * 10**6)[0]


class Threads(Timed):
    params = ([1, 2, 8],)
    param_names = ("threads",)

    def prepare(self, threads):
        if threads > numba.config.NUMBA_NUM_THREADS:
            raise NotImplementedError("too few cores")  # asv's way to skip
        numba.set_num_threads(threads)
        x = data(25_000_000, "float32")
        return lambda: nd.entropy(x)


del Timed  # or asv would run it


class Memory:
    """On a reversed, stepped, big-endian view of 100 MB."""

    version = VERSION
    params = ([None, 0, 1],)
    param_names = ("axis",)

    def setup(self, axis):
        self.x = np.ones((5000, 10_000), ">f4")[::-1, ::2]
        nd.var(self.x[:100], axis)

    def peakmem_var(self, axis):
        nd.var(self.x, axis)

    def track_extra_bytes(self, axis):
        tracemalloc.start()
        nd.var(self.x, axis)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    def peakmem_median(self, axis):
        nd.median(self.x, axis)

    track_extra_bytes.unit = "bytes"


class Error:
    version = VERSION
    params = (["sum", "var", "norm2"], DTYPES, [0, 1])
    param_names = ("op", "dtype", "axis")

    def track_ulps(self, name, dtype, axis):
        x = 1000 + data((1_000_000, 3), dtype)
        column = x[:, 0].astype("f8")
        centred = column - math.fsum(column) / column.size
        exact = {
            "sum": math.fsum(column),
            "var": math.fsum(centred**2) / column.size,
            "norm2": math.sqrt(math.fsum(column**2)),
        }[name]
        got = getattr(nd, name)(x.T.copy() if axis else x, axis)[0]
        return abs(float(got) - exact) / float(np.spacing(got))

    track_ulps.unit = "ULP"


class Start:
    """An op's first call in a new process, beyond the import."""

    version = VERSION
    params = (["var", "entropy", "logsumexp"],)
    param_names = ("op",)
    imports = "import numpy as np, nd4numba as nd; x = np.ones((1000, 1000))"

    def setup(self, name):
        getattr(nd, name)(np.ones((1000, 1000)), axis=0)

    def timeraw_cached(self, name):
        return f"nd.{name}(x, axis=0)", self.imports

    def timeraw_cold(self, name):
        empty = "import os, tempfile; folder = tempfile.TemporaryDirectory(); "
        empty += "os.environ['NUMBA_CACHE_DIR'] = folder.name; "
        return f"nd.{name}(x, axis=0)", empty + self.imports
