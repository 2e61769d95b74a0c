"""A method for each function in the registry, with dimensions in the place of axes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import xarray as xr

import nd4numba
from nd4numba.functions.named import is_reduction
from nd4numba.parameters import described, meanings_of, with_parameters

from .routing import left_to_xarray

_Class = TypeVar("_Class", bound=type)
_Parameter = inspect.Parameter

REDUCTIONS = list(filter(is_reduction, nd4numba.__all__))

SCANS = ["cumsum", "cumprod", "nancumsum", "nancumprod", "cummax", "cummin"]
MAPS = ["demean", "zscore", "detrend", "softmax", "log_softmax", "rank"]

_DROPPED = ("out", "overwrite_input", "returned", "labels")
# The keywords that xarray's methods have too.
SHARED_KEYWORDS = {"dim", "skipna", "keep_attrs", "keepdims", "min_count", "ddof", "q", "method"}
_MEANINGS = {
    "dim": "The dimension to reduce, or several. By default they are all reduced, or those that "
    "the groups lie along; ``...`` is always all of them.",
    "skipna": "Leave out NaN. By default floats do, as in xarray.",
    "keepdims": "Keep the reduced dimensions, with length 1. Groups and windows ignore it.",
    "keep_attrs": "Copy the attributes to the result. By default xarray's option decides.",
    "min_count": "With fewer elements than this that are not NaN, the result is NaN.",
    "y": "The second array, or the name of a coordinate. It is aligned by dimension name.",
    "weights": "A DataArray of how much each element counts. It is aligned by dimension name.",
    "where": "A DataArray of bools. Only the elements where it is true count.",
    "mean": "A DataArray to measure from, in place of each slice's own mean.",
}
_FITTED_ON = "What to fit this array on, such as years: an array or the name of a coordinate."

described_as_search = described(
    dim="The dimension to search along. It may be left out if there is only one.",
    skipna=_MEANINGS["skipna"],
    fill_value="What to give for a slice in which everything was skipped; by default NaN or NaT.",
    keep_attrs="Give the result the coordinate's attributes. By default xarray's option decides.",
)


def _signature(name: str, has_dim: bool) -> inspect.Signature:
    """The function's own first array is ``self``; but a line is fitted to ``self``, on ``x``."""
    parameters = dict(inspect.signature(getattr(nd4numba, name)).parameters)
    del parameters["y" if name == "linear_fit" else "x"], parameters["axis"]
    if "skipna" in parameters:
        parameters["skipna"] = parameters["skipna"].replace(
            default=parameters["skipna"].default or None
        )
    counts = has_dim and is_reduction(name)
    added = ["min_count"] if counts else []
    needed = ["self", *(key for key, one in parameters.items() if one.default is one.empty)]
    keywords = {k: one.default for k, one in parameters.items() if k not in (*needed, *_DROPPED)}
    keywords |= dict.fromkeys([*added, "keep_attrs"])
    return inspect.Signature(
        [
            *(_Parameter(key, _Parameter.POSITIONAL_OR_KEYWORD) for key in needed),
            *[_Parameter("dim", _Parameter.POSITIONAL_OR_KEYWORD, default=None)] * has_dim,
            *(_Parameter(k, _Parameter.KEYWORD_ONLY, default=v) for k, v in keywords.items()),
        ]
    )


@functools.cache
def _method(name: str, has_dim: bool, runner: str) -> Callable[..., Any]:
    function, signature = getattr(nd4numba, name), _signature(name, has_dim)
    is_shared = hasattr(xr.Dataset, name)

    def method(*arguments: Any, **keywords: Any) -> Any:
        self, *others = arguments
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            if not (is_shared and hasattr(self._theirs, name)):
                raise TypeError(f"{name}: {error}") from None
            reason: Any = str(error)
        else:
            del given["self"]
            reason = is_shared and given.keys() <= SHARED_KEYWORDS and self._why_not(name, given)
        if reason and hasattr(self._theirs, name):
            left_to_xarray(name, reason)
            return self._by_xarray(name, *others, **keywords)
        return getattr(self, runner)(name, **given)

    summary = function.__doc__.partition("\n\nParameters\n")[0]
    meanings = {**(meanings_of(function) or {}), **_MEANINGS, "x": _FITTED_ON}
    method.__doc__ = with_parameters(summary, list(signature.parameters)[1:], meanings)
    method.__name__ = method.__qualname__ = name
    vars(method)["__signature__"] = signature
    return method


def with_methods(
    names: Iterable[str], runner: str = "reduce", has_dim: bool = True
) -> Callable[[_Class], _Class]:
    """Give a class these methods. Each calls its ``runner`` with the name and what it was given."""

    def decorate(cls: _Class) -> _Class:
        for name in names:
            setattr(cls, name, _method(name, has_dim, runner))
        return cls

    return decorate
