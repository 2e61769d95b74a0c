"""The parts of the race, as the manual presents them."""

from typing import NamedTuple


class Section(NamedTuple):
    title: str
    against: str
    note: str = ""
    table: str = "list"
    has_peers: bool = True  # or else a yardstick that does other work, so that 1 is no tie


_LAYOUTS = """| Layout | Shape and axes |
|---|---|
| whole | 1-D, all |
| rows, columns | Nearly square, over axis 1 and over axis 0 |
| short, narrow | `(N, 4)` over axis 1; `(N, 3)` over axis 0 |
| middle | Nearly a cube, over axis 1 |
| nchw | `(N, 64, 56, 56)`, or `(N, 16, 28, 28)` at 1 MiB, over all but the channels |
| transposed, stepped | `x.T` and `x[:, ::2]`, over axis 1 |"""
_BY_AXIS = "NumPy, PyTorch, JAX, SciPy, bottleneck, numbagg"
_XARRAY = "xarray with flox, numbagg and bottleneck"
_IN_NUMBA = (
    "Each side runs on one thread, in a compiled loop over enough arrays to hold 32,768 elements. "
    "A float32 sum is carried in float64 here, and in float32 by Numba."
)

SECTIONS = {
    "large": Section(
        "Large arrays, by axis",
        _BY_AXIS,
        "Sums of whole arrays and of rows also race a plain `prange` loop with a float64 total. "
        "JAX has no views, so it gets the whole buffer and takes the view under `jit`.\n\n"
        + _LAYOUTS,
        "grid",
    ),
    "small": Section("Arrays of 1 MiB, by axis", _BY_AXIS, "The cases are the same.", "grid"),
    "jobs": Section("Real jobs", f"{_BY_AXIS}, NumKong"),
    "registry": Section("Every other op", "NumPy", table="losses"),
    "kinds": Section("Complex numbers and dates", "NumPy"),
    "order": Section(
        "Order statistics",
        "NumPy, bottleneck, numbagg, PyTorch, astropy",
        "A plain `np.sort` or `np.partition` races too. PyTorch's median is the lower of the "
        "middle two, and so is named as off. The `nan*` cases have one NaN in twenty. A stack is "
        "reduced over its first axis, and so are days.",
    ),
    "groups": Section(
        "Groups",
        "numbagg, flox, Polars",
        "The cubes are float32, and a series is float64 with int64 labels. One element in twenty "
        "is NaN.",
        "table",
    ),
    "windows": Section(
        "Moving windows",
        "bottleneck, numbagg",
        "A series is float64, and the others are float32. One element in twenty is NaN.",
        "table",
    ),
    "alone": Section(
        "Moving means on one thread",
        "bottleneck",
        "This is what a Dask worker gets. The data is that of the moving windows, with and "
        "without its NaNs.",
    ),
    "neighbours": Section(
        "Windows by time and over images, blocks and bins",
        "pandas, Polars, SciPy, NumPy, PyTorch",
        "The series by time is float64, with stamps at random gaps, and the image is 3,000 wide. "
        "Windows over two axes are centred, and reflect at the edges; their median takes an "
        "eighth of the image.",
    ),
    "series": Section(
        "Fills, runs and running results",
        "numbagg, bottleneck, NumPy, pandas, Polars",
        "Run lengths race a `prange` loop. Frames are built outside the timing. The data is that "
        "of the moving windows, or bools of which seven in ten are true.",
    ),
    "maps": Section(
        "Ranks, scores and matrices",
        "bottleneck, SciPy, NumPy, PyTorch, pandas, Polars, numbagg",
        "PyTorch has `layer_norm` and `batch_norm` for scores. Data is float32 unless a case says "
        "otherwise, but the one series is float64. Long rows have 3,000 elements, or 1,400 in "
        "float64, and short ones 12. With gaps, one element in twenty is NaN.",
    ),
    "pairs": Section(
        "All pairs",
        "A matrix product, scikit-learn",
        "There are 2,000 x 2,000 pairs of 384 elements. Contenders rest 0.2 s between turns, as "
        "BLAS's idle threads spin. Straight after a matrix product, those make our call take up "
        "to twice as long.",
    ),
    "enabled": Section(
        "xarray with enable",
        _XARRAY,
        "Both sides make the very same call, on ten years of days: 50 MB of float32, of which one "
        "value in twenty is NaN. The time includes making the labels and the coordinates.",
    ),
    "xarray": Section("xarray with the accessor", _XARRAY, "On the same cube."),
    "overhead": Section("xarray on 10 x 10 elements", _XARRAY, "Each time is of 50 calls."),
    "pandas": Section(
        "pandas",
        "pandas",
        "Each step is the same call with and without `.nd`, and includes making the labels. The "
        "panel is 2,500 days of 1,500 float64 series, with one value in twenty missing. The ticks "
        "are three million, of 500 symbols that are strings.",
    ),
    "dask": Section("A 2 GB Dask array", "Dask"),
    "chunked": Section(
        "Groups of Dask arrays",
        "flox",
        "The daily means are of 45 MB of hourly data in chunks of a month, and the climatology of "
        "180 MB of daily data in chunks of a year. Each side builds its graph and computes it on "
        "Dask's threads.",
    ),
    "gradients": Section("Value and gradient", "PyTorch"),
    "custom": Section(
        "Your own reductions",
        "A `prange` loop",
        "The loop reads memory in order and has no `fastmath`. Down columns, its conditional mean "
        "keeps a branch that random data defeats, which is why that ratio is so large.",
    ),
    "slices": Section("Inside Numba code, 100 elements or more", "Numba", _IN_NUMBA, "grid"),
    "short": Section("Inside Numba code, fewer elements", "Numba", table="grid"),
    "axes": Section(
        "Inside Numba code, with an axis", "Numba", "It takes `axis` only in `sum`.", "worst"
    ),
    "tiny": Section("A 10 x 10 array", "NumPy"),
    "calls": Section("Other small calls", "NumPy"),
    "families": Section("Each family on 100 elements", "NumPy's median", has_peers=False),
    "bandwidth": Section(
        "Share of the read bandwidth",
        "The best rate at which any contender reads the same array, between our turns",
        table="grid",
        has_peers=False,
    ),
    "trivial": Section("Slices of one element", "A copy", has_peers=False),
    "scans": Section("Scans", "A copy", has_peers=False),
    "patterns": Section("Data in some order", "Random data", table="worst", has_peers=False),
    "tenfold": Section("Variances of ten times the data", "Ten small calls", has_peers=False),
    "growth": Section("Medians of ten times the data", "Ten small calls", has_peers=False),
    "random": Section("Random generators", "NumPy's normal", has_peers=False),
    "cliffs": Section("Extents and sizes", "", table="none", has_peers=False),
}
