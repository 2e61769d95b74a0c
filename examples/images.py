"""Per-channel statistics of a stack of uint8 images, as used to normalise a training set."""

import argparse
import time

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import cbook

import nd4numba as nd

PIXELS = (0, 1, 2)  # every axis of NHWC but the channels


def crops(count, side=224):
    """Random crops of the portrait of Grace Hopper that matplotlib ships."""
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        photo = plt.imread(file)
    corners = np.random.default_rng(0).integers(0, np.array(photo.shape[:2]) - side, (count, 2))
    return np.stack([photo[row : row + side, column : column + side] for row, column in corners])


def timed(call):
    start = time.perf_counter()
    return call(), (time.perf_counter() - start) * 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", nargs="?", help="a .npy file of shape (images, height, width, channels)"
    )
    parser.add_argument(
        "--count", type=int, default=500, help="of sample crops, if there is no file"
    )
    arguments = parser.parse_args()
    images = np.load(arguments.file, mmap_mode="r") if arguments.file else crops(arguments.count)
    if images.ndim != 4:
        parser.error(f"expected four axes, got shape {images.shape}")

    names = ["mean", "std", "min", "max", "zero_fraction"]
    nd.aggregate(images[:20], names, PIXELS)  # compiles, unless the cache is warm
    found, ours = timed(lambda: nd.aggregate(images, names, PIXELS))
    print("channel" + "".join(f"{name:>15}" for name in names))
    for channel, row in enumerate(zip(*found.values(), strict=True)):
        print(f"{channel:7}" + "".join(f"{value:15.6g}" for value in row))

    expected, theirs = timed(lambda: images[:500].std(PIXELS))  # NumPy makes a float64 copy
    np.testing.assert_allclose(nd.std(images[:500], PIXELS), expected)
    print(
        f"All five, on {len(images)} images: {ours:.0f} ms. NumPy's std alone, on "
        f"{len(images[:500])}: {theirs:.0f} ms."
    )


if __name__ == "__main__":
    main()
