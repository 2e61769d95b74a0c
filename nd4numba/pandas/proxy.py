"""Standing in for pandas' objects, so that any call which is not ours is theirs."""

from __future__ import annotations

import functools
import inspect
import numbers
from typing import Any

import numpy as np
import pandas as pd

from . import internals
from .methods import IN_ORDER

_signature = functools.cache(inspect.signature)


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, str | numbers.Real | np.bool_)


def _given(method: Any, arguments: Any, keywords: Any) -> dict[str, Any] | None:
    """By name, without those that are at their defaults; or None if any is no plain value."""
    signature = _signature(method.__func__)
    try:
        given = dict(list(signature.bind(None, *arguments, **keywords).arguments.items())[1:])
    except TypeError:
        return None
    given.update(given.pop("kwargs", {}))
    if np.ndim(given.get("q", 0)) == 1 and not hasattr(given["q"], "name"):
        given["q"] = tuple(given["q"])
    if not all(
        _is_plain(value) or (key, type(value)) == ("q", tuple) for key, value in given.items()
    ):
        return None
    defaults = {key: one.default for key, one in signature.parameters.items()}
    return {
        key: value for key, value in given.items() if value != defaults.get(key, NotImplemented)
    }


class Proxy:
    """It stands for one of pandas' objects, and offers each call of a method to ``_ours`` first."""

    def __init__(self, theirs: Any) -> None:
        self._theirs = theirs

    def _keywords_of(self, name: str) -> tuple[str, ...] | None:
        """Those of pandas' that we take, or None if the method is always pandas' own."""
        raise NotImplementedError

    def _ours(self, name: str, given: dict[str, Any]) -> Any:
        """None leaves the call to pandas."""
        raise NotImplementedError

    def _call(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        method = getattr(self._theirs, name)
        given, result = _given(method, arguments, keywords), None
        if given is not None and given.keys() <= set(self._keywords_of(name) or ()):
            result = self._ours(name, given)
        return method(*arguments, **keywords) if result is None else result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._theirs, name)
        if not inspect.ismethod(member) or self._keywords_of(name) is None:
            return self._wrapped(member)
        return functools.update_wrapper(functools.partial(self._call, name), member)

    def _wrapped(self, member: Any) -> Any:
        """A selection of columns is still ours."""
        return member

    def __getitem__(self, key: Any) -> Any:
        return self._wrapped(self._theirs[key])

    def __iter__(self) -> Any:
        return iter(self._theirs)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *(name for name in dir(self._theirs) if name[0] != "_")})

    def __repr__(self) -> str:
        return f"nd4numba's methods of {self._theirs!r}"

    def _has(self, name: Any) -> bool:
        return isinstance(name, str) and self._keywords_of(name) is not None


class OfColumns(Proxy):
    """Groups or windows, whose ``agg`` sets its results side by side."""

    def _data(self) -> Any:
        raise NotImplementedError

    def _can_join(self) -> bool:
        """Whether a result has only the data's own columns."""
        raise NotImplementedError

    def agg(self, func: Any = None, *arguments: Any, **keywords: Any) -> Any:
        """pandas' own, with its ``arguments`` and ``keywords``. ``func`` is ours if it is a name, a
        list of names or a dict of those, and so are named aggregations."""
        if self._has(func):
            return getattr(self, func)(*arguments, **keywords)
        data, parts = self._data(), None
        is_flat = data.ndim == 1 or (data.columns.is_unique and data.columns.nlevels == 1)
        if (
            is_flat
            and self._can_join()
            and not (data.empty or arguments or (func is not None and keywords))
        ):
            parts = self._parts(data, func, keywords)
        if not parts or not all(
            self._has(name) and name not in IN_ORDER for _, name in parts.values()
        ):
            return self._theirs.agg(func, *arguments, **keywords)
        results = [
            getattr(
                self if data.ndim == 1 else self._wrapped(internals.of_column(self._theirs, key)),
                name,
            )()
            for key, name in parts.values()
        ]
        return pd.concat(results, axis=1, keys=list(parts), sort=False)

    aggregate = agg

    def _parts(
        self, data: Any, func: Any, named: dict[str, Any]
    ) -> dict[Any, tuple[Any, Any]] | None:
        """The column and the method behind each column of the result."""
        if data.ndim == 1:
            names = dict(zip(func, func, strict=True)) if _is_names(func) else named
            return {key: (None, name) for key, name in names.items()}
        if data.columns.name is not None:
            return None
        if _is_names(func):
            func = dict.fromkeys(data.columns, func)
        if func is None and all(type(one) is tuple and len(one) == 2 for one in named.values()):
            parts: dict[Any, Any] = named
        elif isinstance(func, dict) and all(isinstance(one, str) for one in func.values()):
            parts = {key: (key, name) for key, name in func.items()}
        elif isinstance(func, dict):
            lists = {key: [one] if isinstance(one, str) else one for key, one in func.items()}
            if not all(map(_is_names, lists.values())):
                return None
            parts = {(key, name): (key, name) for key, names in lists.items() for name in names}
        else:
            return None
        return parts if all(key in data.columns for key, _ in parts.values()) else None


def _is_names(func: Any) -> bool:
    is_list = isinstance(func, list) and all(isinstance(one, str) for one in func)
    return is_list and 0 < len(func) == len(set(func))
