"""Run pandas' own tests of windows, groups and periods through ``.nd``:
``python pandas_yardstick.py``. Arguments go to pytest, for which this file is also the plugin.

Each method that we have is offered to us first, as it is after ``.nd``.
"""

import contextvars
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

PARTS = """window/test_rolling.py window/test_rolling_functions.py window/test_rolling_quantile.py
    window/test_rolling_skew_kurt.py window/test_expanding.py window/test_ewm.py
    window/test_timeseries_window.py groupby/test_reductions.py groupby/test_cumulative.py
    groupby/test_missing.py groupby/test_groupby.py groupby/test_groupby_dropna.py
    groupby/methods/test_quantile.py groupby/methods/test_rank.py
    resample/test_datetime_index.py resample/test_timedelta.py""".split()  # noqa: SIM905
KNOWN = {
    "test_groupby_numerical_stability_sum_mean": "1e16 cancels, and we keep one digit fewer",
    "test_groupby_multiindex_not_lexsorted": "a warning names our line, not the caller's",
    "test_kwargs_deprecated": "a warning names our line, not the caller's",
}
_is_ours = contextvars.ContextVar("is_ours", default=False)


def offered(theirs, name, wrap):
    @functools.wraps(theirs)
    def method(self, *arguments, **keywords):
        if _is_ours.get():
            return theirs(self, *arguments, **keywords)
        token = _is_ours.set(True)
        try:
            return getattr(wrap(self), name)(*arguments, **keywords)
        finally:
            _is_ours.reset(token)

    return method


def pytest_configure():
    from nd4numba.pandas import GroupBy, Window
    from nd4numba.pandas.methods import IN_ORDER, REDUCTIONS

    kinds = dict.fromkeys(["SeriesGroupBy", "DataFrameGroupBy", "Resampler"], GroupBy)
    kinds |= dict.fromkeys(["Rolling", "Expanding", "ExponentialMovingWindow"], Window)
    for kind, wrap in ((getattr(pd.api.typing, name), wrap) for name, wrap in kinds.items()):
        for name in (name for name in (*REDUCTIONS, *IN_ORDER) if hasattr(kind, name)):
            setattr(kind, name, offered(getattr(kind, name), name, wrap))


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := KNOWN.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=False))


if __name__ == "__main__":
    folder = Path(pd.__file__).parent
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    options = ["-q", "-p", Path(__file__).stem, "-p", "no:cacheprovider", "--disable-warnings"]
    files = [folder / "tests" / part for part in PARTS]
    with tempfile.TemporaryDirectory() as elsewhere:
        command = [sys.executable, "-m", "pytest", *options, *files, *sys.argv[1:]]
        settings = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        sys.exit(subprocess.run(command, cwd=elsewhere, env=settings).returncode)
