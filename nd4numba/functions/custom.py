"""Users' own reductions, from a few lines of Python."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nd4numba.arrays import Array
from nd4numba.core.route import reduce
from nd4numba.kernels.custom.definition import Definition, frozen
from nd4numba.kernels.custom.probing import order_matters
from nd4numba.parameters import described, with_parameters
from nd4numba.spec import custom_spec

from .registry import Axis, Function

_FIELD_TYPES = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")


class CustomReduction:
    """What :func:`reducer` and :func:`sum_of` return: a function like the built-in ones."""

    _reduce: Callable[..., Any]

    def __init__(self, definition: Definition) -> None:
        self._spec, self.__name__ = custom_spec(definition), definition.name
        self.__signature__ = inspect.signature(self._reduce)
        names = self.__signature__.parameters
        self.entry = Function(self, self._spec, frozenset(names), False)
        self.__doc__ = with_parameters(f"The user's reduction ``{self.__name__}``.", names, {})

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self._reduce(*arguments, **keywords)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            problem = str(error).partition("() ")[2]  # Python's words, without our method's name
            taken = ", ".join(self.__signature__.parameters)
            raise TypeError(f"{self.__name__}() {problem}; it takes {taken}") from None

    @functools.cached_property
    def _gives_tuple(self) -> bool:
        return bool(self._spec.other_parts())

    def _run(
        self,
        x: Any,
        y: Any,
        axis: Any,
        dtype: Any,
        out: Any,
        keepdims: Any,
        where: Any,
        skipna: Any,
    ) -> Any:
        name = self.__name__
        if not self._gives_tuple:
            return reduce(self._spec, name, x, axis, dtype, out, keepdims, where, skipna, y=y)
        from .several import run_together  # which imports this module

        keywords = {"dtype": dtype, "keepdims": keepdims, "where": where, "skipna": skipna}
        return run_together(name, x, self, axis, out, keywords, y)

    def __repr__(self) -> str:
        return f"<reduction {self.__name__}{inspect.signature(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._spec.definition,)


class OfOneArray(CustomReduction):
    def _reduce(
        self, x: Any, axis: Axis = None, dtype: DTypeLike | None = None, out: Array | None = None,
        keepdims: bool = False, *, where: Any = True, skipna: bool = False,
    ) -> Any:  # fmt: skip
        return self._run(x, None, axis, dtype, out, keepdims, where, skipna)


class OfTwoArrays(CustomReduction):
    def _reduce(
        self, x: Any, y: Any, axis: Axis = None, *, dtype: DTypeLike | None = None,
        out: Array | None = None, keepdims: bool = False, where: Any = True, skipna: bool = False,
    ) -> Any:  # fmt: skip
        return self._run(x, y, axis, dtype, out, keepdims, where, skipna)


@described(
    init="The accumulator of no elements: a tuple of numbers.",
    step="``step(acc, v)`` takes an element in. ``step(acc, u, v)`` reduces two arrays.",
    combine="``combine(a, b)`` joins two accumulators. It must be associative.",
    finalize="``finalize(acc)`` gives the result, or a tuple of them, and so the dtypes.",
    ordered="Whether ``step`` must get the elements in order, and ``combine`` the earlier side as "
    "``a``. By default they do, unless that makes no difference on some samples.",
    name="Its key in a dict of results, and what errors call it.",
)
def reducer(
    init: tuple[Any, ...],
    step: Callable[..., Any],
    combine: Callable[..., Any],
    finalize: Callable[..., Any],
    ordered: bool | None = None,
    *,
    name: str | None = None,
) -> CustomReduction:
    """Make a reduction from functions that Numba can compile, plain or jitted.

    Elements arrive as float64 or int64, or as uint64 if they are that. Outside variables are read
    now, so later changes to them have no effect.

    >>> above = reducer(
    ...     init=(0.0, 0),
    ...     step=lambda acc, v: (acc[0] + v, acc[1] + 1) if v > 0 else acc,
    ...     combine=lambda a, b: (a[0] + b[0], a[1] + b[1]),
    ...     finalize=lambda acc: acc[0] / acc[1],
    ... )
    >>> above([[1, -5, 3], [-1, -2, 0]], axis=1)
    array([ 2., nan])
    """
    name = _name("reducer", name, None)
    if not (isinstance(init, tuple) and init and all(map(_is_field, init))):
        raise TypeError(
            f"{name}: init must be a tuple of real numbers, such as (0.0, 0), not {init!r}"
        )
    arrays = _arity(name, "step", step, {2: "(acc, v)", 3: "(acc, u, v)"}) - 1
    _arity(name, "combine", combine, {2: "(a, b)"})
    _arity(name, "finalize", finalize, {1: "(acc)"})
    pieces = {"step": frozen(step), "combine": frozen(combine), "finalize": frozen(finalize)}
    _check_identity(name, init, pieces["combine"])
    ordered = order_matters(arrays, init, pieces) if ordered is None else bool(ordered)
    return _reduction(Definition(name, arrays, init, pieces, ordered=ordered))


@described(
    term="``term(v)``, or ``term(u, v)`` of two arrays. It follows the rules of ``reducer``.",
    name="Its key in a dict of results, and what errors call it.",
)
def sum_of(term: Callable[..., Any], *, name: str | None = None) -> CustomReduction:
    """Make a reduction that adds up a term for each element, as accurately as :func:`sum` does.

    >>> degree_days = sum_of(lambda t: max(t - 10, 0))
    >>> degree_days([[8.0, 14.5], [21.0, 12.0]], axis=0)
    array([11. ,  6.5])
    """
    name = _name("sum_of", name, term)
    arrays = _arity(name, "term", term, {1: "(v)", 2: "(u, v)"})
    return _reduction(Definition(name, arrays, (), {"term": frozen(term)}))


def _reduction(definition: Definition) -> CustomReduction:
    return (OfOneArray if definition.arrays == 1 else OfTwoArrays)(definition)


def _name(caller: str, given: Any, piece: Any) -> str:
    if given is None:
        piece_name = getattr(piece, "__name__", "")
        return piece_name if piece_name.isidentifier() else caller
    if not (isinstance(given, str) and given):
        raise TypeError(f"{caller}: name must be a string, not {given!r}")
    return given


def _is_field(value: Any) -> bool:
    return isinstance(value, int | float | np.generic) and np.asarray(value).dtype in _FIELD_TYPES


def _arity(name: str, role: str, piece: Any, forms: dict[int, str]) -> int:
    """How many arguments it needs. A built-in that does not say is taken to need the fewest."""
    wanted = " or ".join(role + form for form in forms.values())
    if not callable(piece):
        raise TypeError(f"{name}: {role} must be a function, {wanted}, not {piece!r}")
    try:
        taken = inspect.signature(getattr(piece, "py_func", piece)).parameters.values()
    except ValueError:
        return getattr(piece, "nin", min(forms))
    count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in taken)
    if count not in forms:
        code = getattr(piece, "__code__", None)
        place = f' ("{code.co_filename}", line {code.co_firstlineno})' if code else ""
        raise TypeError(f"{name}: {role}{place} takes {count} arguments; write it as {wanted}")
    return count


def _check_identity(name: str, init: tuple[Any, ...], combine: Callable[..., Any]) -> None:
    """Each lane and thread starts from ``init``, so any other start would count many times."""
    changes = False
    with contextlib.suppress(Exception), np.errstate(all="ignore"):  # Numba will say what is wrong
        both = combine(init, init)
        changes = any(new != old and new == new for new, old in zip(both, init, strict=True))
    if changes:
        raise ValueError(
            f"{name}: init must be the identity of combine, but combine(init, init) is {both}; "
            "add any starting value in finalize"
        )
