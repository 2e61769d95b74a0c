"""Sending small arrays the ways that large ones go."""

import contextlib
import math

import pytest

from nd4numba.core import sharing
from nd4numba.kernels.plans import (
    buckets,
    huge,
    job,
    order_plan,
    ranking,
    schedule,
    segments,
    within,
)
from nd4numba.kernels.runtime import launch, memo

WAYS = ["as planned", "rows", "windows", "missed windows", "buckets"]


def dirty_space(workers, size, is_cleared=False, new_space=launch.new_space):
    """No kernel may trust what its workspace held before, unless it asked for a cleared one."""
    cursors, workspace = new_space(workers, size, is_cleared)
    if not is_cleared:
        workspace[:] = 0x5A
    return cursors, workspace


@contextlib.contextmanager
def by_way(way, shape=(), axes=()):
    """Take small arrays the way that large ones go, in many blocks and on threads."""
    slices = math.prod(n for axis, n in enumerate(shape) if axis not in axes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "new_space", dirty_space)
        patch.setattr(launch, "spare", [])
        if way != "as planned":
            patch.setattr(sharing, "TINY", 0)
            patch.setattr(order_plan, "suits_lanes", lambda *_: False)
            patch.setattr(order_plan, "RUN", 48)
            patch.setattr(order_plan, "_LONGEST_RUN", 160)
            patch.setattr(schedule, "_TASK_BYTES", 256)
            patch.setattr(job, "THREAD_BYTES", 0)
        if way not in WAYS[:2] and slices <= 20 and axes and math.prod(shape):
            patch.setattr(order_plan, "is_huge", lambda *_: True)
            patch.setattr(huge, "_PIECE", 7)
            patch.setattr(huge, "DEVIATIONS", 0 if way == "missed windows" else 3.5)
            patch.setattr(huge, "_MARGIN", 0 if way == "missed windows" else 4)
            patch.setattr(buckets, "_WINDOWS_SHARE", 4e-6 if way == "buckets" else 0.3)
        memo.entries.clear()
        yield
    memo.entries.clear()


@contextlib.contextmanager
def in_segments(is_wanted=True):
    """The same for what depends on order: small series are cut up as long ones are."""
    with by_way("rows" if is_wanted else "as planned"), pytest.MonkeyPatch.context() as patch:
        if is_wanted:
            patch.setattr(sharing, "LARGEST_STRETCHED", 0)
            patch.setattr(segments, "SHORTEST", 0)
            patch.setattr(segments, "_LEAST_EACH", 1)
            patch.setattr(within, "_SHORTEST_CUT", 4)
            patch.setattr(within, "_BATCH", 256)
            patch.setattr(ranking, "_LONGEST_OF_FEW", 30)
            patch.setattr(ranking, "_PIECE", 16)
        yield
