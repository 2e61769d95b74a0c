"""What each parameter means, said once and added to the docstring of each function with it."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

_Callable = TypeVar("_Callable", bound=Callable[..., Any])

MEANINGS = {
    "x": "An array of any layout, or anything that holds one: a list, a masked or Dask array, a "
    "Series, a DataArray or a tensor.",
    "y": "The second array. It broadcasts with ``x``.",
    "axis": "The axis to reduce, or a tuple of them. ``None`` reduces them all.",
    "dtype": "The result's dtype. It never makes the arithmetic less accurate.",
    "out": "An array of the result's shape to write into, which is then returned.",
    "keepdims": "Keep the reduced axes in the result, with length 1.",
    "where": "Bools that broadcast to ``x``. Only the elements where they are true count.",
    "skipna": "Leave out NaN and NaT; of two arrays, each pair in which either is one.",
    "initial": "A value that counts as one more element of every slice.",
    "weights": "How many times each element counts. They broadcast to ``x``, but 1-D weights "
    "with a single ``axis`` lie along that axis.",
    "ddof": "What to subtract from the count before dividing by it: 1 for a sample's estimate.",
    "correction": "The array API's name for ``ddof``. Pass only one of the two.",
    "mean": "A mean to measure from, in place of each slice's own, shaped as under ``keepdims``.",
    "fill": "The index to give for a slice with nothing to choose from, in place of an error.",
    "bias": "If false, correct the result for a small sample.",
    "fisher": "Subtract 3, so that normal data gives 0.",
    "q": "A share from 0 to 1, or an array of them, whose axes come first in the result.",
    "method": "How to choose or interpolate between two elements: any of NumPy's thirteen names.",
    "overwrite_input": "Accepted as in NumPy, and ignored: ``x`` is never changed.",
    "exclusive": "Leave each element out of its own result.",
    "reverse": "Run from the end of the axis to its start.",
    "include_initial": "Put the result for no elements first, which makes the axis one longer.",
    "op": "A reduction, its name, or one made by ``reducer`` or ``sum_of``. A list gives a dict.",
    "labels": "Integers, bools or a Categorical, which lie along the axis or else broadcast to "
    "``x``. Each group is a series of its own, left where it lies. A negative label is in none.",
    "times": "Dates, durations or numbers along the axis, which never fall within a group.",
    "min_length": "How many elements a run must have.",
    "options": "Keywords for the ops that take them, such as ``skipna``, ``weights`` or ``q``.",
}

OF_SEVERAL = {  # for the functions that are given their ops
    "x": "An array, or a pair of them for a reduction of two.",
    "out": "An array to write into. For several results it is a tuple, and for several ops a dict.",
}


@functools.cache
def _entry(name: str, meaning: str) -> str:
    return name + "\n" + textwrap.fill(meaning, 92, initial_indent="    ", subsequent_indent="    ")


def with_parameters(text: str, names: Iterable[str], meanings: Mapping[str, str]) -> str:
    """A docstring with a section on the parameters before its examples."""
    prose, prompt, examples = inspect.cleandoc(text).partition(">>>")
    entries = "\n".join(_entry(name, meanings.get(name) or MEANINGS[name]) for name in names)
    examples = prompt and f"\n\nExamples\n--------\n{prompt}{examples}"
    return f"{prose.rstrip()}\n\nParameters\n----------\n{entries}{examples}"


def described(**meanings: str) -> Callable[[_Callable], _Callable]:
    """Describe a function's parameters. Give the ``meanings`` that are not the usual ones."""

    def decorate(function: _Callable) -> _Callable:
        names = [name for name in inspect.signature(function).parameters if name != "self"]
        function.__doc__ = with_parameters(function.__doc__ or "", names, meanings)
        function._meanings = meanings  # type: ignore[attr-defined]
        return function

    return decorate


def meanings_of(function: Any) -> Mapping[str, str] | None:
    """Those that it was :func:`described` with."""
    return getattr(function, "_meanings", None)
