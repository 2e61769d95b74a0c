"""Map the roughness and entropy of terrain in sliding windows, and race NumPy at it."""

import argparse
import time
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import cbook
from matplotlib.colors import ListedColormap
from numpy.lib.stride_tricks import sliding_window_view

import nd4numba as nd

WINDOW = (2, 3)  # the axes of one window, in NumPy's view


def sample():
    """The Jacksboro fault (USGS data, shipped with matplotlib), and its longitudes and
    latitudes."""
    with cbook.get_sample_data("jacksboro_fault_dem.npz") as model:
        heights = model["elevation"].astype("float32")
        edges = [float(model[key]) for key in ("xmin", "xmax", "ymin", "ymax")]
    heights[60:68, 290:330] = np.nan  # the model has no gaps, so cut one as a cloud would
    return heights, edges, ("longitude", "latitude")


def measured(call):
    call()  # the first call compiles, or loads from the cache
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, f"{seconds * 1e3:8.1f} ms {peak / 1e6:7.1f} MB"


def race(name, ours, theirs):
    (result, our_cost), (expected, their_cost) = measured(ours), measured(theirs)
    agree = np.allclose(result, expected, 1e-3, 1e-3, equal_nan=True)
    print(f"{name:14}{our_cost}   {their_cost}   {'agree' if agree else 'DIFFER'}")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heights", nargs="?", help="a .npy file of a 2-D array, with NaN for gaps")
    parser.add_argument("--window", type=int, default=15, help="side of a window, in cells")
    parser.add_argument("--output", default="terrain.png")
    arguments = parser.parse_args()
    if arguments.heights:
        try:
            heights = np.load(arguments.heights, mmap_mode="r")
        except (OSError, ValueError) as error:
            parser.error(f"cannot read {arguments.heights} as a .npy file: {error}")
        if getattr(heights, "ndim", None) != 2:
            parser.error(f"{arguments.heights} must hold one 2-D array")
        edges, labels = [0, heights.shape[1] - 1, heights.shape[0] - 1, 0], ("column", "row")
    else:
        heights, edges, labels = sample()
    side = arguments.window
    if not 2 <= side < min(heights.shape):
        parser.error(f"--window must be from 2 to {min(heights.shape) - 1}")

    def ours(x, op):
        """A window that reaches past the edge of the map is NaN, so cut those off."""
        return nd.rolling(x, (side, side), op)[side - 1 :, side - 1 :]

    windows = sliding_window_view(heights, (side, side))
    print(f"{windows.size:,} elements in {side} x {side} windows over {heights.shape} cells")
    print(f"{'':14}{'nd4numba':>22}   {'NumPy':>22}")
    variance = race("roughness", lambda: ours(heights, "var"), lambda: windows.var(WINDOW))
    gaps = race("gaps", lambda: ours(heights, "anynan"), lambda: np.isnan(windows).any(WINDOW))

    # How evenly steepness is spread over a window: the entropy of p = slope / sum(slope), which
    # is entropy(slope) / total + log(total), so no window needs a normalised copy.
    slope = np.hypot(*np.gradient(heights.astype("float32")))
    slopes = sliding_window_view(slope, (side, side))
    raw = race(
        "entropy",
        lambda: ours(slope, "entropy"),
        lambda: -(slopes * np.log(np.where(slopes > 0, slopes, 1))).sum(WINDOW),
    )
    total = ours(slope, "sum")
    with np.errstate(divide="ignore", invalid="ignore"):
        entropy = raw / total + np.log(total)

    level, width = float(nd.nanmean(heights)), float(nd.nanstd(heights)) / 20
    band = nd.scalar_eps(heights, level, eps=width)
    across, down = (
        nd.linspace(*edges[:2], heights.shape[1]),
        nd.linspace(*edges[2:], heights.shape[0]),
    )
    centres = [
        axis[side // 2 :][:n] for axis, n in zip((across, down), gaps.shape[::-1], strict=True)
    ]
    row, column = np.unravel_index(nd.nanargmax(variance, fill=0), variance.shape)

    figure, panels = plt.subplots(
        1, 3, figsize=(15, 4.2), layout="constrained", sharex=True, sharey=True
    )
    square = f"{side} x {side} cells"
    titles = [
        f"Height of the ground\nblack marks the mean height, {level:.0f} ± {width:.0f}",
        f"Roughness: how much height varies within {square}\nstandard deviation; x marks the most",
        f"How evenly the slope is spread within {square}\nentropy; dark means a lone step or cliff",
    ]
    grids, colour_maps = [(across, down), centres, centres], ["terrain", "magma", "viridis"]
    maps = zip(titles, grids, [heights, np.sqrt(variance), entropy], colour_maps, strict=True)
    for axes, (title, grid, values, colours) in zip(panels, maps, strict=True):
        figure.colorbar(axes.pcolormesh(*grid, values, cmap=colours))
        axes.set(title=title, xlabel=labels[0])
    panels[0].set_ylabel(labels[1])
    panels[0].pcolormesh(across, down, np.ma.masked_equal(band, 0), cmap=ListedColormap(["black"]))
    for axes in panels[1:]:
        axes.pcolormesh(*centres, np.ma.masked_equal(gaps, 0), cmap=ListedColormap(["lightgrey"]))
    panels[1].plot(centres[0][column], centres[1][row], "cx", markersize=12, markeredgewidth=3)
    figure.savefig(arguments.output, dpi=100)
    print(f"{nd.mean(gaps):.1%} of the windows touch a gap (grey). Saved {arguments.output}.")


if __name__ == "__main__":
    main()
