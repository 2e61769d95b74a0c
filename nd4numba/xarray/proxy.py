"""The base of all that ``.nd`` gives, which leaves to xarray whatever we have no method for."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from .routing import only_here


class Proxy:
    """It stands for one of xarray's objects, whose other methods it runs with the seams on."""

    def __init__(self, theirs: Any) -> None:
        self._theirs = theirs

    def _as_xarray(self) -> Any:
        """The object to compute with, where ``_theirs`` only describes it."""
        return self._theirs

    def _by_xarray(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        theirs = self._as_xarray()
        with only_here(True):  # before the method is looked up, since it may be a seam
            return getattr(theirs, name)(*arguments, **keywords)

    def _why_not(self, name: str, given: dict[str, Any]) -> str | None:
        """Why xarray should take a call that both of us have a method for."""
        return None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not inspect.ismethod(member := getattr(self._as_xarray(), name)):
            return member
        return functools.update_wrapper(functools.partial(self._by_xarray, name), member)

    def __dir__(self) -> list[str]:
        theirs = (name for name in dir(self._theirs) if not name.startswith("_"))
        return sorted({*super().__dir__(), *theirs})

    def __repr__(self) -> str:
        return f"nd4numba's methods of {self._theirs!r}"
