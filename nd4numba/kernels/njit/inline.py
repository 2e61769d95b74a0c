"""The shortest slices, which take less time than a call: their loop goes into the user's code."""

# mypy: allow-untyped-decorators
from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..compiler.linking import Symbol
from ..simd.control import allocate, when, written_with
from ..simd.vector import I64, Value, llvm_type
from .loader import Routine
from .microkernels import Tier, accumulator_fields, tiers

_LIGHT_FIELDS = 4


def _inlined_tiers(routine: Routine) -> list[Tier]:
    """A heavy reducer gains little, and is slow to compile. A user's needs a module of our own."""
    specialization, arithmetic = routine.specialization, routine.specialization.arithmetic
    if arithmetic.compute_bound or not arithmetic.is_stored:
        return []
    reducer: Any = arithmetic(specialization, ())
    is_light = len(accumulator_fields(reducer)) <= _LIGHT_FIELDS
    return [tier for tier in tiers(routine) if tier.is_one_group and is_light]


def one_slice(routine: Routine, result: Any, find_line: Callable[[Routine], int]) -> Any:
    """``reduce(x, x_stride, y, y_stride, length, params)``, which returns the type ``result``."""
    line, word = Symbol(find_line, routine), llvm_type(I64)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with written_with(builder):
            place = allocate(context.get_data_type(result))
            arguments = [Value(raw, I64) for raw in (*values, builder.ptrtoint(place, word))]
            end = builder.append_basic_block()
            for tier in _inlined_tiers(routine):
                with when(tier.suits(routine, arguments)):
                    tier.write(routine, arguments)
                    builder.branch(end)
            kind = ir.FunctionType(ir.VoidType(), [word] * len(arguments)).as_pointer()
            callee = builder.inttoptr(line.lower(context, builder), kind)
            builder.call(callee, [argument.raw for argument in arguments])
            builder.branch(end)
            builder.position_at_end(end)
        return context.unpack_value(builder, result, place)

    def reduce(
        typing: Any, x: Any, x_step: Any, y: Any, y_step: Any, size: Any, params: Any
    ) -> Any:
        return result(*[types.int64] * 6), generate

    return intrinsic(reduce)
