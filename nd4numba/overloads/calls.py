"""From the types of a call's arguments to the function that Numba compiles in its place.

That function must take just the arguments that were given, by the same names, so it is made from
a line of source: ``def var(x, axis, ddof): return run(x, x, axis, (convert(ddof), nan))``.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numba import TypingError, types

from nd4numba.core.call import Call, bind_all
from nd4numba.core.over.axes import Axes
from nd4numba.dtypes import DType
from nd4numba.functions.named import Reduction, calls_of, is_reduction
from nd4numba.kernels.njit.loader import Routine
from nd4numba.kernels.njit.records import ORDER_PARAMS
from nd4numba.kernels.simd.formats import kernel_type
from nd4numba.options.order import Statistic
from nd4numba.options.reducers import Totalling
from nd4numba.options.series import Picking

from . import bodies
from .keywords import array_dtype, axis_count, constant, converter, is_known, stand_in


def implementation(
    op: Reduction,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Any:
    caller = op if isinstance(op, str) else op.__name__
    if isinstance(op, str) and not is_reduction(op):
        raise TypingError(
            f"{caller} does not reduce a slice to a value, so it is not supported in compiled code"
        )
    signature = inspect.signature(function)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise TypingError(f"{caller}: {error}") from None
    try:
        site = CallSite(caller, op, given)
        result = site.expression()
    except (TypeError, ValueError, OverflowError) as error:
        raise TypingError(str(error)) from None
    names = [*list(signature.parameters)[: len(arguments)], *keywords]
    exec(f"def reduction({', '.join(names)}): return {result}", site.namespace)
    return site.namespace["reduction"]


class CallSite:
    def __init__(self, caller: str, op: Reduction, given: Mapping[str, Any]) -> None:
        self.caller, self.op, self.namespace = caller, op, {"__name__": __name__}
        self.arrays = {name: given[name] for name in ("x", "y") if name in given}
        self.samples = {n: np.empty(1, array_dtype(caller, n, k)) for n, k in self.arrays.items()}
        self.values = {name: constant(k) for name, k in given.items() if name not in self.arrays}
        self.axis = self.values.pop("axis", None)
        self.options = {name: stand_in(caller, name, value) for name, value in self.values.items()}
        if not is_known(self.values.get("ddof")) and self.options.get("correction") is not None:
            self.options["ddof"] = 1  # so that the two are refused together

    def named(self, value: Any) -> str:
        """A name for a value in the source."""
        name = f"value_{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def expression(self) -> str:
        if is_known(self.values.get("skipna")):
            return self._results(self.options)
        either = (self._results({**self.options, "skipna": flag}) for flag in (True, False))
        return "({}) if skipna else ({})".format(*either)

    def _results(self, options: Mapping[str, Any]) -> str:
        over = Axes.of(self.caller, None if self.axis is None else (), options.get("keepdims"))
        calls = calls_of(self.caller, self.op, over, options)
        return ", ".join(
            self._ordered(c) if c.spec.is_order_statistic else self._reduced(c) for c in calls
        )

    def _shapes(self, call: Call) -> bodies.Shapes:
        rank = max(kind.ndim for kind in self.arrays.values())
        return bodies.Shapes(
            call.caller, rank, axis_count(self.caller, self.axis, rank), call.over.keepdims
        )

    def _axes(self) -> str:
        if isinstance(self.axis, types.BaseTuple):
            return "axis"
        if not is_known(self.axis):
            return "(axis,)"
        return repr(() if self.axis is None else tuple(np.ravel(self.axis).tolist()))

    def _parameter(self, name: str | None, default: Any, part: str = "") -> str:
        """A keyword's value if it is known only at run time, and else the call's own."""
        kind = self.values.get(name or "")
        if name is None or is_known(kind):
            return self.named(default)
        convert = converter(self.caller, name, kind, default.dtype, self.samples["x"].dtype)
        return f"{self.named(convert)}({name}{part})"

    def _parameters(self, call: Call, defaults: Sequence[Any]) -> list[str]:
        if isinstance(call.options, Totalling | Picking) and len(defaults) == 2:
            (name,) = call.options.parameter_names()
            parts = zip(defaults, (".real", ".imag"), strict=True)
            return [self._parameter(name, default, part) for default, part in parts]
        spelt = {} if self.options.get("correction") is None else {"ddof": "correction"}
        names = [spelt.get(name or "", name) for name in call.options.parameter_names()]
        return list(map(self._parameter, names, defaults))

    def _reduced(self, call: Call) -> str:
        dtype = call.reducer_type(call.input_types(self.samples))
        ((specialization, defaults, _),) = bind_all([call], [dtype], self.samples, masked=False)
        given = tuple(kernel_type(array.dtype) for array in self.samples.values())
        routine: Any = Routine(specialization, given, kernel_type(dtype))
        advice = call.advice_for_empty
        if call.options.needs_an_element(dtype):
            advice = call.options.advice_for_integers
        run = bodies.reduction(
            self._shapes(call), tuple(self.arrays.values()), routine, dtype,
            advice, call.options.failure(call) if call.can_fail(has_where=False) else None,
        )  # fmt: skip
        params = "".join(f"{one}, " for one in self._parameters(call, defaults))
        return f"{self.named(run)}(x, {list(self.arrays)[-1]}, {self._axes()}, ({params}))"

    def _ordered(self, call: Call) -> str:
        data: DType = call.common_type(call.input_types(self.samples))
        assert isinstance(call.options, Statistic)
        statistic, fields = call.options.statistic()
        params = [self._parameter(n, kind(fields.pop(n, 0))) for n, kind in ORDER_PARAMS.items()]
        fields.pop("q", None)
        q = self.values.get("q", 0.5)
        has_extra_axis, whole = bool(call.options.extra_shape), getattr(call.options, "whole", 1)
        run = bodies.order_statistic(
            self._shapes(call), statistic, tuple(fields.items()), data, call.skipna,
            tuple(call.output_types(self.samples)), has_extra_axis, whole,
        )  # fmt: skip
        qs = self.named(q) if is_known(q) else "q"
        if isinstance(q, types.BaseTuple):  # a loop cannot take one of mixed types
            qs = "(" + "".join(f"float(q[{index}]), " for index in range(len(q))) + ")"
        return f"{self.named(run)}(x, {qs}, {self._axes()}, ({', '.join(params)}))"
