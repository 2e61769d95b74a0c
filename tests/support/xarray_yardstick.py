"""Run the tests that ship with xarray, with ``enable()`` on: ``python xarray_yardstick.py``.

``--cases N`` runs at most so many cases of each test, and ``--quick`` one of some. Other arguments
go to pytest. It fails if a test that is not listed here does. This file is also the plugin that
pytest loads.
"""

import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import pytest
import xarray

WHOLE_FILES = ("groupby", "rolling", "coarsen", "weighted", "missing")
REDUCING = ("dataarray", "dataset", "variable")
WORDS = "reduce Reduce quantile rank cumsum cumprod cumops mean median count argm idxm coarsen"
MOCK, DIGIT = "it looks for a call of a mock", "it compares a last digit"
CHUNKS = "it wants an error for chunks along the dimension, which we take"
KNOWN = {
    "test_dask_da_groupby_median": MOCK,
    "test_dask_da_resample_median": MOCK,
    "test_default_flox_method": MOCK,
    "test_reduce_use_bottleneck[bottleneck]": MOCK,
    "test_reduce_keepdims": DIGIT,
    "test_reduce_keepdims_dask": DIGIT,
    "test_groupby_cumsum": "in older releases it wants a dataset's coordinates to be lost",
    "test_weighted_var_no_nan[weights0-0.24]": DIGIT,
    "test_weighted_std_no_nan[weights0-0.4898979485566356]": DIGIT,
    "test_interpolate_dask_raises_for_invalid_chunk_dim": CHUNKS,
    "test_rank_dask": CHUNKS,
}


def pytest_configure():
    import nd4numba.xarray

    nd4numba.xarray.enable()


def pytest_addoption(parser):
    parser.addoption("--cases", type=int)


def pytest_collection_modifyitems(config, items):
    by_test = {}
    for item in items:
        name = f"{item.cls.__name__ if item.cls else ''} {item.originalname}"
        if item.path.stem[5:] in WHOLE_FILES or any(word in name for word in WORDS.split()):
            by_test.setdefault((item.path, name), []).append(item)
    drawn = (
        sorted(cases, key=lambda one: zlib.crc32(one.name.encode())) for cases in by_test.values()
    )
    items[:] = [item for cases in drawn for item in cases[: config.getoption("cases")]]
    for item in items:
        if reason := KNOWN.get(item.name):
            item.add_marker(pytest.mark.xfail(reason=reason))


def main(arguments):
    folder = Path(xarray.__file__).parent / "tests"
    files = [folder / f"test_{name}.py" for name in WHOLE_FILES + REDUCING]
    if arguments == ["--quick"]:
        files, arguments = (
            files[: len(WHOLE_FILES)],
            ["--cases", "1", "-k", "not dask and not chunk"],
        )
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {"PYTHONPATH": os.pathsep.join(paths)}
    options = ["-q", "-p", Path(__file__).stem, "-p", "no:cacheprovider", "--disable-warnings"]
    with tempfile.TemporaryDirectory() as elsewhere:  # where no settings of ours apply
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--rootdir",
            folder,
            *options,
            *files,
            *arguments,
        ]
        return subprocess.run(command, cwd=elsewhere, env=os.environ | settings).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
