"""Combine noisy frames that cosmic rays have hit, by median and by sigma clipping."""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import astropy.stats
import matplotlib.pyplot as plt
import numpy as np
from astropy.io import fits

import nd4numba as nd

BAND_BYTES = 64 << 20  # of the stack, at a time: astropy copies what it is given several times


def simulate(path, count, side):
    """Write a cube of a faint galaxy and some stars, with noise and with streaks of cosmic rays."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    radius, angle = np.hypot(x, 1.4 * y), np.arctan2(1.4 * y, x)
    sky = 100 + 70 * np.exp(-3 * radius) * (1.3 + np.cos(2 * angle - 7 * np.log(radius + 0.1)))
    for row, column, flux in zip(*rng.uniform(-1, 1, (2, 60)), rng.pareto(1, 60), strict=True):
        sky += 40 * flux * np.exp(-((x - column) ** 2 + (y - row) ** 2) / 1e-4)
    cube = rng.normal(sky, np.sqrt(sky), (count, side, side)).astype("float32")
    for frame in cube:
        starts, steps = rng.uniform(0, side, (2, side // 6, 1)), rng.normal(size=(2, side // 6, 1))
        frame[tuple((starts + steps * np.arange(side // 50 + 2)).astype(int) % side)] += 2000
    fits.writeto(path, cube)


class Image:
    """A frame or a cube, mapped and not read. FITS stores big-endian numbers, perhaps scaled."""

    def __init__(self, path):
        self.scale, self.zero, self.blank = 1, 0, None
        if Path(path).suffix == ".npy":
            self.data = np.load(path, mmap_mode="r")
        else:
            self.data, header = fits.getdata(path, header=True, do_not_scale_image_data=True)
            self.scale, self.zero = header.get("BSCALE", 1), header.get("BZERO", 0)
            self.blank = header.get("BLANK")
        if self.data.ndim not in (2, 3):
            raise ValueError(f"it has {self.data.ndim} axes, and so is neither a frame nor a cube")
        self.data = self.data.reshape(-1, *self.data.shape[-2:])

    def band(self, rows):
        stored = self.data[:, rows]
        if (self.scale, self.zero, self.blank) == (1, 0, None):
            return stored
        values = stored * np.float32(self.scale) + np.float32(self.zero)
        return np.where(stored == self.blank, np.nan, values)


def bands(images):
    """The stack, some rows at a time. One cube with no scaling is never copied."""
    _, height, width = images[0].data.shape
    step = max(1, BAND_BYTES // (4 * width * sum(len(image.data) for image in images)))
    for first in range(0, height, step):
        parts = [image.band(slice(first, first + step)) for image in images]
        yield parts[0] if len(parts) == 1 else np.concatenate(parts)


def combined(images, combine):
    """The picture, and the milliseconds that ``combine`` took."""
    parts, seconds = [], 0
    for band in bands(images):
        if not parts:
            combine(band)  # compiles, or warms the caches
        start = time.perf_counter()
        parts.append(combine(band))
        seconds += time.perf_counter() - start
    return np.concatenate(parts), seconds * 1e3


def report(images, output):
    def clipped(function):
        return combined(images, lambda band: function(band, axis=0, sigma=3)[0])

    mean, _ = combined(images, lambda band: nd.nanmean(band, axis=0))
    median, median_time = combined(images, lambda band: nd.nanmedian(band, axis=0))
    ours, our_time = clipped(nd.sigma_clipped_stats)
    with warnings.catch_warnings(action="ignore"):  # astropy warns of every NaN
        _, numpy_time = combined(images, lambda band: np.nanmedian(band, axis=0))
        theirs, their_time = clipped(astropy.stats.sigma_clipped_stats)
    same = np.isclose(ours, theirs, rtol=1e-5, atol=1e-5 * nd.nanstd(ours), equal_nan=True).mean()

    count = sum(len(image.data) for image in images)
    panels = {
        f"One frame of {count}": images[0].band(slice(None))[0],
        "Mean\nevery hit is still there": mean,
        f"Median\n{median_time:.0f} ms; NumPy {numpy_time:.0f} ms": median,
        f"Mean after clipping at 3 sigma\n{our_time:.0f} ms; astropy {their_time:.0f} ms": ours,
    }
    low, high = nd.nanpercentile(median, [0.5, 99.5])
    figure, plots = plt.subplots(1, 4, figsize=(14, 4), layout="constrained")
    for plot, (title, picture) in zip(plots, panels.items(), strict=True):
        plot.imshow(picture, "gray", vmin=low, vmax=high, origin="lower")
        plot.set(title=title, xticks=[], yticks=[])
    figure.savefig(output, dpi=100, bbox_inches="tight")
    print(*(title.replace("\n", ": ") for title in list(panels)[2:]), sep="\n")
    print(f"{same:.2%} of the pixels agree with astropy's. The picture is in {output}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="FITS or .npy files: one cube, or some frames")
    parser.add_argument("--frames", type=int, default=25, help="to simulate, if there is no file")
    parser.add_argument("--side", type=int, default=800, help="of each simulated frame")
    parser.add_argument("--output", default="stack.png")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        paths, images = arguments.files or [Path(folder, "simulated.fits")], []
        if not arguments.files:
            simulate(paths[0], arguments.frames, arguments.side)
        for path in paths:
            try:
                images.append(Image(path))
            except (OSError, ValueError, IndexError) as error:
                parser.error(f"cannot read {path}: {error}")
        if len(shapes := {image.data.shape[1:] for image in images}) > 1:
            parser.error(f"the frames have different shapes: {sorted(shapes)}")
        report(images, arguments.output)


if __name__ == "__main__":
    main()
