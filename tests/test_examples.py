"""Every example at a small size, and every snippet of the manual."""

import re
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from astropy.io import fits
from safetensors.numpy import save_file
from support.stock import BFLOAT16, ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def example(folder, name, *words, status=0):
    command = [sys.executable, ROOT / "examples" / f"{name}.py", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_terrain(tmp_path):
    assert example(tmp_path, "terrain", "--window", "5").count("agree") == 3
    assert (tmp_path / "terrain.png").stat().st_size > 10_000
    np.save(tmp_path / "mine.npy", np.random.default_rng(0).integers(0, 900, (40, 50), "i2"))
    assert example(tmp_path, "terrain", "mine.npy").count("agree") == 3
    assert "cannot read" in example(tmp_path, "terrain", "terrain.png", status=2)


def test_stack(tmp_path):
    assert "100.00% of" in example(tmp_path, "stack", "--frames", "15", "--side", "60")
    assert (tmp_path / "stack.png").stat().st_size > 10_000
    frames = np.random.default_rng(0).integers(30_000, 40_000, (4, 20, 30), "u2")
    np.save(tmp_path / "first.npy", frames[:2])
    fits.writeto(tmp_path / "scaled.fits", frames[2])
    assert "100.00% of" in example(tmp_path, "stack", "first.npy", "scaled.fits")
    assert "cannot read" in example(tmp_path, "stack", "stack.png", status=2)


def test_max_entropy(tmp_path):
    wanted, fitted = re.findall(r"moments (.*)", example(tmp_path, "max_entropy"))
    assert wanted == fitted
    assert (tmp_path / "max_entropy.onnx").exists()


def test_climate(tmp_path):
    printed = example(tmp_path, "climate", "--years", "4", "--degrees", "10")
    assert "Cells never seen: 8" in printed
    mean, trend, share = map(float, re.findall(r": (-?[\d.]+)", printed)[:3])
    assert mean == pytest.approx(250 + 50 * np.pi / 4, abs=0.3)
    assert trend == pytest.approx(0.2 + 0.6 / 3, abs=0.15)  # sin² has a mean of 1/3 over a sphere
    assert share == pytest.approx(10, abs=2)  # each percentile is of only 20 days

    time = xr.date_range("2000", periods=720, calendar="360_day")
    coords = {"time": time, "latitude": [0.0, 60], "longitude": [0, 90]}
    cube = xr.DataArray(np.ones((720, 2, 2)) * [[10], [40]], coords)
    xr.Dataset({"tas": cube, "crs": 0, "pr": cube.where(cube.time.dt.day > 7, 0)}).to_netcdf(
        tmp_path / "mine.nc"
    )
    printed = example(tmp_path, "climate", "mine.nc", "--rain", "pr")
    assert "mean: 20.00" in printed and "in days: 7.0" in printed
    assert "cannot read" in example(tmp_path, "climate", "climate.png", status=2)


def test_drawdowns(tmp_path):
    assert re.search(r"\^IXIC +[\d.]+x +75\.0%", example(tmp_path, "drawdowns"))  # by 2002
    assert (tmp_path / "drawdowns.png").stat().st_size > 10_000
    rows = [f"2020-01-0{day},{price},x" for day, price in enumerate([4, 8, "", 2, 6, 12], 1)]
    (tmp_path / "mine.csv").write_text("\n".join(["day,gold,note", *rows[::-1]]))
    assert re.search(r"gold +3\.0x +75\.0% +2\n", example(tmp_path, "drawdowns", "mine.csv"))
    assert "cannot read" in example(tmp_path, "drawdowns", "drawdowns.png", status=2)


def test_prices(tmp_path):
    assert example(tmp_path, "prices", "--stocks", "30").count("agree") == 6


def test_images(tmp_path):
    np.save(tmp_path / "mine.npy", np.tile(np.uint8([[0, 10], [4, 10]]), (3, 5, 1, 1)))
    assert example(tmp_path, "images", "mine.npy").splitlines()[1].split() == [
        "0",
        "2",
        "2",
        "0",
        "4",
        "0.5",
    ]
    assert "on 8 images" in example(tmp_path, "images", "--count", "8")


def test_checkpoint(tmp_path):
    tensors = {
        "fine": np.array([1, -3], BFLOAT16),
        "ids": np.arange(4),
        "broken": np.float16([1, np.nan]),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    printed = example(tmp_path, "checkpoint", "model.safetensors", status=1)
    assert re.search(r"fine +bfloat16 +2 +-1 +2 +3\n", printed)
    assert "1 with NaN or infinity: broken" in printed


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda page: page.name
)
def test_snippets(page, tmp_path):
    code = f"""
        import doctest, pathlib, re  # a page must import nd4numba itself
        names, runner = {{"__name__": "page"}}, doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
        text = pathlib.Path({str(page)!r}).read_text("utf-8")
        for block in re.findall(r"(?s)```python\\n(.*?)```", text):
            if block.startswith(">>>"):
                test = doctest.DocTestParser().get_doctest(block, names, "page", None, 0)
                runner.run(test, clear_globs=False)
                names.update(test.globs)
            else:
                exec(block, names)
        print(runner.failures, "failed")
    """
    assert python(code, cwd=tmp_path) == "0 failed"


def test_the_op_table_is_current():
    table = subprocess.check_output([sys.executable, ROOT / "docs" / "make_op_table.py"], text=True)
    assert (ROOT / "docs" / "ops.md").read_text() == table, (
        "run: python docs/make_op_table.py > docs/ops.md"
    )


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in anchors, f"{page.name}: {name}#{anchor}"
