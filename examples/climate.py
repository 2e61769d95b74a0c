"""The climatology, anomalies, hot days and trend of daily temperatures, and dry spells of rain."""

import argparse

import dask
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import nd4numba.xarray  # noqa: F401 - it adds .nd

OTHER_NAMES = {"latitude": "lat", "longitude": "lon", "valid_time": "time"}


def made_up(years, degrees):
    """Kelvins with seasons, weather, and warming that is fastest at the poles. One reading in
    twenty is missing, and one region is never seen."""
    rng = np.random.default_rng(0)
    time = xr.date_range("2001", f"{2001 + years}", inclusive="left")
    lat, lon = np.arange(-90 + degrees / 2, 90, degrees), np.arange(degrees / 2, 360, degrees)
    grid = xr.Dataset(coords={"time": time, "lat": lat, "lon": lon})
    north, year = np.sin(np.radians(grid.lat)), fractional_year(grid.time)
    inland = 1 + 0.6 * np.sin(np.radians(2 * grid.lon))
    kelvins = (
        -14 * np.cos(2 * np.pi * year) * north * inland
        + (0.02 + 0.06 * north**2) * inland * (year - year.mean())
        + (250 + 50 * np.cos(np.radians(grid.lat)))
    ).astype("float32")
    kelvins += 2 * rng.standard_normal(kelvins.shape, "float32")
    is_seen = (abs(grid.lat + 30) > 8) | (abs(grid.lon - 200) > 20)
    return kelvins.where(is_seen & (kelvins.copy(data=rng.random(kelvins.shape, "float32")) > 0.05))


def made_up_rain(cube):
    """Millimetres a day. It rains least often at 25 degrees north and south."""
    rng = np.random.default_rng(1)
    chance = 0.5 - 0.42 * np.exp(-(((abs(cube.lat) - 25) / 12) ** 2))
    draws = cube.copy(data=rng.random(cube.shape, "float32"))
    return (40 * (chance - draws)).clip(0).astype("float32").transpose(*cube.dims)


def read(path, name):
    """The variable of that name, or else the first that has time, lat and lon. It stays lazy."""
    data = xr.open_dataset(path, chunks="auto")
    data = data.rename({old: new for old, new in OTHER_NAMES.items() if old in data.dims})
    cubes = [key for key, one in data.items() if set(one.squeeze().dims) == {"time", "lat", "lon"}]
    if not cubes or name not in (None, *cubes):
        raise ValueError(f"the variables over time, lat and lon are {cubes}")
    return data[name or cubes[0]].squeeze(drop=True)


def fractional_year(time):
    return time.dt.year + (time.dt.dayofyear - 0.5) / time.dt.days_in_year


def dry_spells(rain):
    """The most days in a row with under a millimetre, in an average year."""
    return (rain < 1).nd.resample(time="YS").longest_run().nd.mean("time")


def analyse(cube):
    area = np.cos(np.radians(cube.lat))
    climatology = cube.nd.groupby("time.dayofyear").mean()
    anomalies = cube.groupby("time.dayofyear") - climatology
    # A day is hot if it is above the 90th percentile of the five days around it, over all years.
    threshold = cube.nd.groupby("time.dayofyear", window=5).quantile(0.9).drop_vars("quantile")
    is_hot = (cube.groupby("time.dayofyear") > threshold).astype("float32").where(cube.notnull())
    # Each day is compared with the same day of other years, so only the year tells them apart.
    slope, _ = anomalies.nd.linear_fit(cube.time.dt.year, "time")
    return {
        "mean": climatology.nd.mean("dayofyear"),
        "threshold": (threshold - climatology).nd.mean("dayofyear"),
        "trend": 10 * slope,
        "series": anomalies.nd.mean(("lat", "lon"), weights=area),
        "hot": 100 * is_hot.nd.resample(time="YS").mean(..., weights=area),
    }


def plot(results, output):
    figure, panels = plt.subplots(2, 3, figsize=(15, 7), layout="constrained")
    titles = {
        "mean": "Mean of the climatology",
        "threshold": "A hot day: how far the 90th percentile is above the mean",
        "trend": "Trend of the anomalies, per decade",
    }
    for axes, (name, title) in zip(panels[0], titles.items(), strict=True):
        results[name].plot(ax=axes, x="lon", y="lat", cbar_kwargs={"label": ""})
        axes.set(title=title, xlabel="longitude", ylabel="latitude")

    series, hot, (left, middle, right) = results["series"], results["hot"], panels[1]
    smooth = series.nd.rolling(time=365, center=True, min_periods=180).mean()
    left.plot(fractional_year(series.time), series, linewidth=0.3, label="daily")
    left.plot(fractional_year(series.time), smooth, label="over a moving year")
    left.set(title="Area-weighted anomaly", xlabel="year")
    left.legend()
    middle.bar(hot.time.dt.year, hot)
    middle.set(title="Share of days that are hot, in %", xlabel="year")
    if "dry" in results:
        results["dry"].plot(ax=right, x="lon", y="lat", cbar_kwargs={"label": ""})
        right.set(
            title="Longest dry spell of a year, in days", xlabel="longitude", ylabel="latitude"
        )
    else:
        right.plot(results["trend"].lat, results["trend"].nd.median("lon"))
        right.set(title="Median trend at each latitude, per decade", xlabel="latitude")
    figure.savefig(output, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="netCDF, with two years or more of daily values")
    parser.add_argument(
        "--variable", help="in the file (default: the first over time, lat and lon)"
    )
    parser.add_argument("--rain", help="a variable in the file, of millimetres a day")
    parser.add_argument(
        "--years", type=int, default=20, help="of the cube that is made up otherwise"
    )
    parser.add_argument("--degrees", type=float, default=4, help="between its cells")
    parser.add_argument("--output", default="climate.png")
    given = parser.parse_args()
    try:
        cube = (
            read(given.file, given.variable) if given.file else made_up(given.years, given.degrees)
        )
        rain = (given.rain and read(given.file, given.rain)) if given.file else made_up_rain(cube)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {given.file}: {str(error).splitlines()[0]}")

    (results,) = dask.compute(analyse(cube) | ({} if rain is None else {"dry": dry_spells(rain)}))
    area = np.cos(np.radians(cube.lat))
    print(f"Area-weighted mean: {results['mean'].nd.mean(weights=area):.2f}")
    print(f"Trend per decade: {results['trend'].nd.mean(weights=area):.2f}")
    print(f"Hot days, in %: {results['hot'].nd.mean():.1f}")
    print(f"Cells never seen: {results['mean'].size - results['mean'].nd.count():d}")
    if "dry" in results:
        print(f"Longest dry spell of a year, in days: {results['dry'].nd.mean(weights=area):.1f}")
    plot(results, given.output)
    print(f"Saved {given.output}.")


if __name__ == "__main__":
    main()
