"""An error's advice is advice that works."""

import datetime

import cftime
import numpy as np
import pandas as pd
import pytest
from support.stock import python

import nd4numba as nd

DATE = cftime.datetime(2000, 1, 1, calendar="noleap")
OWN = nd.sum_of(lambda v: v, name="own")


@pytest.mark.parametrize(
    "call, wanted, unwanted",
    [
        (lambda: nd.group_reduce([1], ["a"], "sum"), "np.unique", "astype"),
        (lambda: nd.group_reduce([1], pd.Series(["a"]), "sum"), "np.unique", "astype"),
        (lambda: nd.group_reduce([1], [DATE], "sum"), "np.unique", "astype"),
        (lambda: nd.max([DATE]), "date2num", "astype"),
        (lambda: nd.max([datetime.date(2000, 1, 1)]), "datetime64", "float64"),
        (lambda: nd.sum(pd.DataFrame({"a": ["x"], "b": [1]})), "select the columns", "astype"),
        (lambda: nd.group_reduce([1], [0], "sum", size=10**12), "size=", "from 0"),
        (lambda: nd.rolling([1], 1, "corr"), "did you mean 'correlation'", "abs_max"),
        (lambda: nd.aggregate([1], ["Mean"]), "did you mean 'mean'", "abs_max"),
        (lambda: nd.group_reduce([1], [0], "meidan"), "did you mean 'median'", "abs_max"),
        (lambda: nd.Accumulator("topk"), "call nd.topk", "abs_max"),
        (lambda: nd.Accumulator("quantile"), "all of its data", "histogram"),
        (lambda: OWN([1], weights=[1]), "own() got an unexpected keyword", "OfOne"),
        (lambda: OWN(), "own() missing", "OfOne"),
    ],
)
def test_advice(call, wanted, unwanted):
    with pytest.raises((TypeError, ValueError, MemoryError)) as caught:
        call()
    assert wanted in str(caught.value) and unwanted not in str(caught.value)


def test_a_piece_that_calls_the_c_library_prints_nothing():
    code = """
        import math, os
        os.dup2(1, 2)
        print(nd.sum_of(lambda v: math.gamma(v) + math.erf(v * 1e3))(np.arange(1.0, 5)))
    """
    assert float(python(code)) == pytest.approx(np.sum([1, 1, 2, 6]) + 4)
