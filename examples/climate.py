"""Statistics over time of a temperature cube with gaps, through xarray and Dask."""

import argparse
import time

import dask
import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import nd4numba as nd


def made_up(days):
    """Daily kelvins on a 2-degree grid: seasons, noise, 5% missing and one region never seen."""
    rng = da.random.default_rng(0)
    lat, lon = np.arange(-89, 90, 2), np.arange(1, 360, 2)
    season = np.sin(da.arange(days, chunks=365) * (2 * np.pi / 365))[:, None, None]
    north = np.radians(lat)[:, None]
    noise = rng.standard_normal((days, lat.size, lon.size), chunks=(365, -1, -1))
    kelvins = (
        250
        + 50 * np.cos(north)
        + season * np.sin(north) * (14 + 8 * np.sin(np.radians(2 * lon)))
        + 2 * noise
    )
    unseen = (abs(lat[:, None] + 30) < 8) & (abs(lon - 200) < 20)
    gaps = (rng.random(kelvins.shape, chunks=kelvins.chunks) < 0.05) | unseen
    cube = da.where(gaps, np.nan, kelvins).astype("float32").persist()
    return xr.DataArray(cube, dims=("time", "lat", "lon"), coords={"lat": lat, "lon": lon})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", nargs="?", help="a file of one variable with time, lat and lon that xarray can open"
    )
    parser.add_argument(
        "--days", type=int, default=3650, help="of the made-up cube, if there is no file"
    )
    parser.add_argument("--output", default="climate.png")
    arguments = parser.parse_args()
    cube = (
        xr.open_dataarray(arguments.file, chunks="auto")
        if arguments.file
        else made_up(arguments.days)
    )
    cube = cube.transpose("time", "lat", "lon")

    # Everything is lazy until compute(). The first two read each chunk once between them.
    over_time = nd.aggregate(cube.data, ["nanmean", "nanstd"], axis=0)
    area = np.cos(np.radians(cube.lat.values))[:, None]
    series = cube.reduce(nd.nanmean, ["lat", "lon"], weights=area)
    start = time.perf_counter()
    over_time, series = dask.compute(over_time, series)
    print(
        f"{cube.nbytes / 1e6:.0f} MB of {cube.dtype} in {time.perf_counter() - start:.2f} s, any "
        "compiling included"
    )
    print(
        f"area-weighted mean {nd.nanmean(series):.3f}; "
        f"cells never seen: {np.isnan(over_time['nanmean']).sum()}"
    )

    figure, panels = plt.subplots(1, 3, figsize=(15, 3.8), layout="constrained")
    for axes, values, title in zip(
        panels, over_time.values(), ("Mean", "Standard deviation"), strict=False
    ):
        figure.colorbar(axes.pcolormesh(cube.lon, cube.lat, values))
        axes.set(title=f"{title} over time", xlabel="longitude", ylabel="latitude")
    series.plot(ax=panels[2], linewidth=0.5)
    panels[2].set(title="Area-weighted mean", ylabel="")
    figure.savefig(arguments.output, dpi=100)
    print(f"Saved {arguments.output}.")


if __name__ == "__main__":
    main()
