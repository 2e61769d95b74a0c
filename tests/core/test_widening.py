"""An ``Accumulator`` whose batches have several dtypes gives the result of joining them."""

import numpy as np
import pytest
from support.stock import assert_close

import nd4numba as nd

SINGLE = ["sum", "prod", "mean", "var", "norm2", "max", "abs_min", "ptp", "argmin", "logsumexp"]
SINGLE += ["skew", "count_nonzero", "entropy"]
TIMES = ["max", "nanmin", "ptp", "argmax", "nanargmin", "nanmean", "count"]


def both_ways(ops, batches, **options):
    """By ``update``; and by ``merge``, into the first and into the last."""
    each = [nd.Accumulator(ops, **options).update(batch) for batch in (*batches, *batches)]
    yield nd.Accumulator(ops, **options).update(batches[0]).update(batches[1]).result(), batches
    yield each[0].merge(each[1]).result(), batches
    yield each[3].merge(each[2]).result(), batches[::-1]


@pytest.mark.parametrize("first", ["u1", "i8", "f4"])
def test_floats_after_narrower_numbers(first):
    batches = (
        np.array([[3, 0, 2], [1, 0, 9]], first),
        np.array([[0.1, 1e-200, 2.5], [7, 3e-200, 4]]),
    )
    ops = SINGLE if first == "i8" else SINGLE[:9]
    for results, order in both_ways(ops, batches):
        for name, got in results.items():
            expected = getattr(nd, name)(np.concatenate(order), 0)
            assert got.dtype == expected.dtype
            # float32 data is accumulated only to float32's accuracy.
            assert_close(got, expected, 2**29 if first == "f4" else 8, 1e-300)


def test_slices_that_were_empty_leave_no_trace():
    first = np.ma.MaskedArray(np.uint8([[0, 0]]), [[True, False]])
    got = nd.Accumulator(["max", "argmax", "ptp"]).update(first).update([[-1.5, -1.5]]).result()
    assert [result.tolist() for result in got.values()] == [[-1.5, 0], [1, 0], [0, 1.5]]


def test_a_large_unsigned_sum_stays_positive():
    assert nd.Accumulator("sum").update(np.uint64([2**63])).update([0.0]).result() == 2.0**63


@pytest.mark.parametrize("kind", "Mm")
def test_days_and_seconds(kind):
    days = np.array([[3, "NaT", -5], [11, 2, -7]], object).astype(f"{kind}8[D]")
    seconds = np.array([[86_401, 5, -600_001]]).astype(f"{kind}8[s]")
    for results, order in both_ways(TIMES + ["sum"] * (kind == "m"), (days, seconds)):
        for name, got in results.items():
            expected = getattr(nd, name)(np.concatenate(order), 0)
            np.testing.assert_array_equal(got, expected, name, strict=True)


def test_what_cannot_be_joined_is_refused_and_changes_nothing():
    accumulator = nd.Accumulator("mean").update([1.0, 3.0])
    for batch in (np.array([1j]), np.array([1], "m8[s]")):
        with pytest.raises(TypeError, match="give them one with astype"):
            accumulator.update(batch)
    assert accumulator.result() == 2
