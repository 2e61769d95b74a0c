"""Calling a scalar function that Numba has compiled, on each lane of some vectors.

The loop over the lanes is a small function of its own, which LLVM's vectoriser turns into vector
code, branches included. Where it cannot, as with an inner loop, the lanes take turns. Either way
the arithmetic is strict IEEE, so the bits are the same.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from ..compiler import llvm
from .control import allocate, body_of, loop, when
from .vector import I64, DType, Value, builders, call, llvm_type, match, widths


class Scalar(NamedTuple):
    """A function that takes its ``inputs`` by value, and then a pointer for each of ``outputs``."""

    name: str
    source: str  # LLVM's text
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]


def lanewise(scalar: Scalar, inputs: Sequence[Value], wanted: Value | None = None) -> list[Value]:
    """Its outputs for every lane; or for the ``wanted`` lanes alone, with noise in the others."""
    builder, lanes = builders[-1], max(widths[-1], *(value.lanes for value in inputs))
    name, source = _lane_loop(scalar, lanes, wanted is not None)
    llvm.include(name, source)
    given = [*inputs] if wanted is None else [wanted.to(I64), *inputs]
    places = []
    for value in given:
        vector = match(value, lanes=lanes)[0].raw
        places.append(allocate(vector.type))
        builder.store(vector, places[-1])
    results = [allocate(llvm_type(dtype, lanes)) for dtype in scalar.outputs]
    call(name, ir.VoidType(), [*places, *results])
    return [Value(builder.load(at), d) for at, d in zip(results, scalar.outputs, strict=True)]


@functools.cache
def _lane_loop(scalar: Scalar, lanes: int, is_guarded: bool) -> tuple[str, str]:
    module, name = ir.Module(), f"{scalar.name}_{lanes}{'_guarded' * is_guarded}"
    dtypes = [*[I64] * is_guarded, *scalar.inputs, *scalar.outputs]
    pointers = [llvm_type(dtype).as_pointer() for dtype in dtypes]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), pointers), name)
    function.attributes.add("alwaysinline")
    for argument in function.args:
        argument.add_attribute("noalias")
    with body_of(function):
        builder = builders[-1]
        for lane in loop(0, lanes):
            places = [builder.gep(start, [lane.raw], inbounds=True) for start in function.args]
            flag = Value(builder.load(places.pop(0)), I64) if is_guarded else lane.like(1)
            with when(flag != 0):
                inputs = map(builder.load, places[: len(scalar.inputs)])
                call(scalar.name, ir.IntType(1), [*inputs, *places[len(scalar.inputs) :]])
            last_block = builder.block
    # LLVM prints a remark when a loop with a width cannot be vectorised, as one with a call cannot.
    calls_out = re.search(r'(?m)^declare [^@]*@"?(?!llvm\.)', scalar.source)
    if not calls_out:
        last_block.terminator.set_metadata("llvm.loop", _as_one_vector(module, lanes))
    return name, str(llvm.fully_optimized(name, [str(module), scalar.source]))


def _as_one_vector(module: ir.Module, lanes: int) -> ir.MDValue:
    """A loop's hints. Without them LLVM unrolls a short body into scalars before it vectorises."""
    hints = [
        module.add_metadata(["llvm.loop.unroll.disable"]),
        module.add_metadata(["llvm.loop.vectorize.width", ir.IntType(32)(lanes)]),
    ]
    node = ir.MDValue(module, hints, name=str(len(module.metadata)))
    node.operands = (node, *hints)  # LLVM wants it to name itself first
    return node
