"""Trying a user's pieces in Python, to see whether the order of the elements matters.

Taking a reducer for ordered costs only speed, so any doubt is settled that way.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

_ROUNDS = 24
_ELEMENTS = (0.0, 1.0, -1.0, 2.0, 0.25, -3.5, 7.0, 40.0, 310.0)


def order_matters(arrays: int, init: Any, pieces: Mapping[str, Callable[..., Any]]) -> bool:
    try:
        with np.errstate(all="ignore"):
            return not all(itertools.starmap(_agree, _both_ways(arrays, init, pieces)))
    except Exception:  # Python cannot run it, or not on these
        return True


def _both_ways(
    arrays: int, init: Any, pieces: Mapping[str, Callable[..., Any]]
) -> Iterator[tuple[Any, Any]]:
    """Pairs of accumulators that would be equal if it did not."""
    rng, step, combine = np.random.default_rng(0), pieces["step"], pieces["combine"]
    make = getattr(init, "_make", tuple)
    start = make(np.asarray(value)[()] for value in init)

    def made_up() -> Any:
        """No sample may pass a threshold of the user's, so the fields are drawn too, with ties."""
        return make(
            type(one)(rng.choice((0, 1) if one.dtype == bool else (1, 2, 3))) for one in start
        )

    def stepped(elements: Any) -> Any:
        accumulator = start
        for element in elements:
            accumulator = step(accumulator, *element)
        return accumulator

    kind = np.int64 if _takes_only_integers(stepped, arrays) else np.float64
    for _ in range(_ROUNDS):
        left, right = (
            rng.choice(_ELEMENTS, (rng.integers(1, 4), arrays)).astype(kind) for _ in "ab"
        )
        yield stepped([*left, *right]), stepped([*right, *left])
        for a, b in (stepped(left), stepped(right)), (made_up(), made_up()):
            yield combine(a, b), combine(b, a)


def _takes_only_integers(stepped: Callable[[Any], Any], arrays: int) -> bool:
    try:
        stepped(np.ones((1, arrays)))
    except (TypeError, IndexError):
        return True
    return False


def _agree(a: Any, b: Any) -> bool:
    pairs = zip(map(float, a), map(float, b), strict=True)
    return all(
        p == q or abs(p - q) <= 1e-9 * max(abs(p), 1) or (p != p and q != q) for p, q in pairs
    )
