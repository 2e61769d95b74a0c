"""Units are never converted. Numbers that meet must have the same unit, or none."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from .readers import holds_foreign, lineage


def _of_items(items: Any) -> list[Any]:
    return [unit for item in items for unit in _units(item)] if holds_foreign(items) else []


def _of_attribute(value: Any) -> list[Any]:
    return [] if value.unit is None else [value.unit]


def _of_data(value: Any) -> list[Any]:
    """Asking a variable for its ``data`` would read its whole file."""
    return _units(getattr(value, "variable", value)._data)


_FINDERS: dict[str, Callable[[Any], list[Any]]] = {
    "builtins.list": _of_items,
    "builtins.tuple": _of_items,
    "astropy.BaseColumn": _of_attribute,
    "astropy.NDData": _of_attribute,
    "astropy.Quantity": _of_attribute,
    "dask.Array": lambda value: _units(value._meta),
    "numpy.MaskedArray": lambda value: _units(value.data),
    "pint.PlainQuantity": lambda value: [value.units],
    "xarray.DataArray": _of_data,
    "xarray.NamedArray": _of_data,
}


@functools.lru_cache(256)
def _finder(kind: type) -> Callable[[Any], list[Any]] | None:
    return next((_FINDERS[name] for name in lineage(kind) if name in _FINDERS), None)


def _units(value: Any) -> list[Any]:
    kind: type = type(value)
    finder = _finder(kind)
    return finder(value) if finder else []


def check(caller: str, given: Mapping[str, Any]) -> None:
    """Refuse values, by name, that are in different units."""
    measured = [(name, unit) for name, value in given.items() for unit in _units(value)]
    for name, unit in measured[1:]:
        first_name, first = measured[0]
        libraries = {type(one).__module__.partition(".")[0] for one in (first, unit)}
        if len(libraries) > 1 or unit != first:
            other = "also has" if name == first_name else f"{name} has"
            raise ValueError(
                f"{caller}: {first_name} has the unit '{first}' and {other} '{unit}'; "
                "units are not converted, so convert one with .to()"
            )
