"""One case of the race: checking the answers, and taking turns."""

import math
from typing import NamedTuple

import numpy as np

from .timing import REST_SECONDS, ROUNDS, turn


class Contest(NamedTuple):
    name: tuple
    ours: object
    peers: list  # of (library, call); a call that raises does not take part
    read: int = 0  # bytes
    truth: object = None  # a call that gives the answer in float64, where peers may drift
    checks_peers: bool = True  # unless their answers have other forms


def agrees(got, expected, tolerance):
    if isinstance(expected, tuple | list):
        return all(agrees(*pair, tolerance) for pair in zip(got, expected, strict=True))
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape:
        return False
    step = got.size // 1_000_000 | 1  # of a large answer, a million elements are enough
    got, expected = (x.ravel()[::step].astype("c16") for x in (got, expected))
    close = np.isclose(got, expected, tolerance, tolerance / 10, equal_nan=True)
    return close.mean() > 0.9999  # rounding may move a few elements across a threshold


def run(contest, rounds=ROUNDS, rest=REST_SECONDS):
    """Check the answers, then take turns. A peer that drifts is named, but still races."""
    expected = contest.truth() if contest.truth else contest.peers[0][1]()
    checked = contest.truth is not False
    if checked and not agrees(contest.ours(), expected, 1e-5 if contest.truth else 1e-3):
        raise SystemExit(f"nd4numba disagrees on {contest.name}")
    field, wrong = [], set()
    for library, call in contest.peers:
        try:
            answer = call()
        except (TypeError, ValueError, NotImplementedError):
            continue  # it does not take these axes or this dtype
        field.append([library, call, math.inf])
        if checked and contest.checks_peers and not agrees(answer, expected, 1e-3):
            wrong.add(library)
    answer = expected = None
    ours = math.inf
    for _ in range(rounds):
        ours = min(ours, turn(contest.ours, rest))
        for entry in field:
            entry[2] = min(entry[2], turn(entry[1], rest))
        best = min(entry[2] for entry in field)
        field = [entry for entry in field if entry[2] < 2 * best]
    library, _, best = min(field, key=lambda entry: entry[2])
    return {
        "name": contest.name,
        "ours": ours,
        "peer": library,
        "best": best,
        "ratio": best / ours,
        "wrong": sorted(wrong),
    }
