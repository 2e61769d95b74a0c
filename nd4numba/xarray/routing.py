"""Putting our functions in the place of xarray's, for every call or for one made through ``.nd``.

A *seam* stands in for one of xarray's functions, and is given that and its name first. It looks
at the arguments before it computes anything, and may leave the call to xarray by :func:`need`.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import logging
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self, TypeVar

from . import internals

_Function = TypeVar("_Function", bound=Callable[..., Any])
_log = logging.getLogger("nd4numba.xarray")


class _NotOurs(Exception):
    """Only :func:`need` raises it, so no error of ours is taken for it."""


def need(condition: Any, otherwise: str) -> None:
    if not condition:
        raise _NotOurs(otherwise)


def left_to_xarray(name: str, reason: object) -> None:
    _log.debug("%s is left to xarray: %s", name, reason)


class _Patch(NamedTuple):
    place: Any  # a class or a module
    name: str
    ours: Any
    theirs: Any  # or None, if it is inherited


_seams: list[tuple[str, str, Callable[..., Any]]] = []
_patches: list[_Patch] = []
_lock = threading.RLock()
_is_enabled = False
_calls_in_progress = 0  # through ``.nd``, on any thread
_is_routed = contextvars.ContextVar[bool | None]("is_routed", default=None)  # overrides enable()


def seam(place: str, names: Iterable[str]) -> Callable[[_Function], _Function]:
    """For each of these functions of one of ``internals.places``."""

    def register(function: _Function) -> _Function:
        _seams.extend((place, name, function) for name in names)
        return function

    return register


def or_theirs(name: str, theirs: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """``ours`` is given the ``name``, and the call's arguments."""

    def function(*arguments: Any, **keywords: Any) -> Any:
        try:
            return ours(name, *arguments, **keywords)
        except _NotOurs as reason:
            left_to_xarray(name, str(reason))
        return theirs(*arguments, **keywords)

    return function


def _standing_in(name: str, theirs: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    either = or_theirs(name, theirs, functools.partial(ours, theirs))

    @functools.wraps(theirs)
    def function(*arguments: Any, **keywords: Any) -> Any:
        is_on = _is_enabled if (is_routed := _is_routed.get()) is None else is_routed
        return (either if is_on else theirs)(*arguments, **keywords)

    return function


@functools.cache
def _check_shape(theirs: Any, ours: Any) -> None:
    """A seam's own parameters, after the first three, must be xarray's and in its order."""
    own = list(inspect.signature(ours).parameters.values())[3:]
    named = [one.name for one in own if one.kind is one.POSITIONAL_OR_KEYWORD]
    if list(inspect.signature(theirs).parameters)[1 : 1 + len(named)] != named:
        raise AttributeError(f"{theirs.__qualname__} does not take {', '.join(named)}")


def _patch() -> None:
    try:
        places, found = internals.places(), []
        for key, name, ours in _seams:
            for place in places[key]:
                _check_shape(theirs := getattr(place, name), ours)
                stand_in = _standing_in(name, theirs, ours)
                found.append(_Patch(place, name, stand_in, vars(place).get(name)))
    except (AttributeError, ImportError) as error:
        warnings.warn(
            f"nd4numba does not know this release of xarray ({error}), so xarray's calls are left "
            "as they are",
            stacklevel=4,
        )
        return
    for patch in found:
        setattr(patch.place, patch.name, patch.ours)
    _patches.extend(found)


def _settle() -> None:
    """The seams are in place for just as long as something needs them."""
    if _is_enabled or _calls_in_progress:
        if not _patches:
            _patch()
        return
    while _patches:
        place, name, ours, theirs = _patches.pop()
        if vars(place).get(name) is ours:  # or else another library has since put its own there
            delattr(place, name) if theirs is None else setattr(place, name, theirs)


def _switch(is_enabled: bool) -> bool:
    global _is_enabled
    with _lock:
        before, _is_enabled = _is_enabled, is_enabled
        _settle()
    return before


class _Enabled:
    def __init__(self, before: bool) -> None:
        self._before = before

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _switch(self._before)

    def __repr__(self) -> str:
        return "<xarray runs on nd4numba>"


def enable() -> contextlib.AbstractContextManager[Any]:
    """Run xarray's own calls on our kernels, on every thread, until :func:`disable`.

    In a ``with`` statement it lasts to the end of the block.
    """
    return _Enabled(_switch(True))


def disable() -> None:
    """Put back all that :func:`enable` replaced."""
    _switch(False)


@contextlib.contextmanager
def only_here(is_routed: bool) -> Iterator[None]:
    """Turn the seams on or off, for this thread or task alone."""
    global _calls_in_progress
    token = _is_routed.set(is_routed)
    try:
        with _lock:
            _calls_in_progress += is_routed
            _settle()
        yield
    finally:
        _is_routed.reset(token)
        with _lock:
            _calls_in_progress -= is_routed
            _settle()
