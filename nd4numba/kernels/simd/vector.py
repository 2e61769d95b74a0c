"""Numbers and vectors whose Python operators write LLVM instructions.

Microkernels are ordinary Python run once, at compile time, on these values. What they write is
vector code by construction, in strict IEEE arithmetic: no auto-vectoriser, and no fastmath.

A complex value lies as it does in memory, each real part beside its imaginary one. It can be moved,
converted and tested for equality; arithmetic is done on its ``real`` and ``imag``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from ..compiler import llvm
from ..compiler.numba_internals import VolatileLoad
from ..records import LANES

DType: TypeAlias = np.dtype[Any]
ValueLike: TypeAlias = "Value | float"

BOOL, U8, U16, U32, U64 = (np.dtype(code) for code in ("?", "u1", "u2", "u4", "u8"))
I32, I64, F32, F64 = (np.dtype(code) for code in ("i4", "i8", "f4", "f8"))
C128 = np.dtype("c16")

# The function being written is the last. Compiling holds a lock, so one stack is enough.
builders: list[ir.IRBuilder] = []
widths = [LANES]  # the last is the lanes of a plain ``splat``


def unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{min(dtype.itemsize, 8)}")


def signed(dtype: DType) -> DType:
    return np.dtype(f"i{min(dtype.itemsize, 8)}")


def part_type(dtype: DType) -> DType:
    """Of the real part, and of the imaginary one."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


@functools.cache
def llvm_type(dtype: DType, lanes: int = 0) -> ir.Type:
    if dtype.kind == "c":
        return llvm_type(part_type(dtype), 2 * max(lanes, 1))
    if dtype.kind == "f":
        element = ir.DoubleType() if dtype == F64 else ir.FloatType()
    else:
        element = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return ir.VectorType(element, lanes) if lanes else element


def _binary(
    floating: str, integer: str, natural: str = "", swap: bool = False
) -> Callable[[Value, ValueLike], Value]:
    def method(self: Value, other: ValueLike) -> Value:
        a, b = match(other, self) if swap else match(self, other)
        if a.dtype == BOOL and a.lanes == LANES and not llvm.has_mask_registers():
            return _logic(integer, a.get(), b.get())
        name = {"f": floating, "i": integer}.get(a.dtype.kind, natural or integer)
        return Value(getattr(builders[-1], name)(a.raw, b.raw), a.dtype)

    return method


def _comparison(symbol: str) -> Callable[[Value, Any], Any]:
    def method(self: Value, other: ValueLike) -> Value:
        a, b = match(self, other)
        if a.dtype.kind == "c":
            real, imag = method(a.real, b.real), method(a.imag, b.imag)
            return {"==": real & imag, "!=": real | imag}[symbol]
        floating = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": floating, "i": "icmp_signed"}.get(a.dtype.kind, "icmp_unsigned")
        result = Value(getattr(builders[-1], name)(symbol, a.raw, b.raw), BOOL)
        result.compared = a.dtype.itemsize
        return result

    return method


class Value:
    """A scalar or a vector at run time. Python numbers and scalars are broadcast to match."""

    compared = 1  # for bools: the size of the elements that they came from

    def __init__(self, raw: ir.Value, dtype: DType) -> None:
        self._raw, self.dtype = raw, dtype
        self.lanes: int = getattr(raw.type, "count", 0)
        if dtype.kind == "c":
            self.lanes = self.lanes // 2 if self.lanes > 2 else 0

    @property
    def raw(self) -> ir.Value:
        return self._raw

    def get(self) -> Value:
        """The value as it is now, which only a variable can change."""
        return self

    def test(self) -> ir.Value:
        """These bools, in the form that is quickest to use."""
        return self.raw

    def mask(self, size: int) -> Value:
        """These bools as integers, 0 or -1."""
        dtype = np.dtype(f"i{size}")
        return opaque(Value(builders[-1].sext(self.raw, llvm_type(dtype, LANES)), dtype))

    @property
    def floating(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def parts(self) -> Value:
        """A complex value as a real one with twice the lanes."""
        return Value(self.raw, part_type(self.dtype))

    def _part(self, first: int) -> Value:
        if not self.lanes:
            return self.parts[first]
        return shuffle(self.parts, None, range(first, 2 * self.lanes, 2))

    @property
    def real(self) -> Value:
        return self._part(0)

    @property
    def imag(self) -> Value:
        return self._part(1)

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", swap=True)
    __floordiv__ = _binary("", "sdiv", "udiv")  # toward zero, as in C
    __mod__ = _binary("", "srem", "urem")
    __and__, __or__, __xor__ = _binary("", "and_"), _binary("", "or_"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known yet: use where() or when()")

    def __neg__(self) -> Value:
        return Value(builders[-1].fneg(self.raw), self.dtype) if self.floating else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        """The magnitude; unsigned for integers, so that the most negative one fits."""
        if self.floating:
            return intrinsic("fabs", self)
        return where(self < 0, -self, self).view(unsigned(self.dtype))

    def __getitem__(self, lane: Value | int) -> Value:
        index = lane if isinstance(lane, Value) else constant(lane, I32)
        return Value(builders[-1].extract_element(self.raw, index.raw), self.dtype)

    def replace(self, lane: Value | int, value: Value) -> Value:
        if self.dtype.kind == "c":
            parts = self.parts.replace(2 * lane, value.real).replace(2 * lane + 1, value.imag)
            return Value(parts.raw, self.dtype)
        index = lane if isinstance(lane, Value) else constant(lane, I32)
        return Value(builders[-1].insert_element(self.raw, value.raw, index.raw), self.dtype)

    def like(self, number: float, dtype: DType | None = None) -> Value:
        return constant(number, dtype or self.dtype, self.lanes)

    def view(self, dtype: DType) -> Value:
        return Value(builders[-1].bitcast(self.raw, llvm_type(dtype, self.lanes)), dtype)

    def to(self, dtype: DType) -> Value:
        """Convert as NumPy's ``astype`` does; a float out of an integer's range saturates."""
        source, target = self.dtype, llvm_type(dtype, self.lanes)
        if dtype == source:
            return self
        if dtype == BOOL:
            return self != 0
        if source.kind == "c":
            assert dtype.kind == "c", "the imaginary part would be lost"
            return Value(self.parts.to(part_type(dtype)).raw, dtype)
        if dtype.kind == "c":
            return complex_of(self.to(part_type(dtype)), 0)
        if self.floating and dtype.kind != "f":
            name = f"llvm.fpto{'s' if dtype.kind == 'i' else 'u'}i.sat"
            return Value(
                call(f"{name}.{_suffix(target)}.{_suffix(self.raw.type)}", target, [self.raw]),
                dtype,
            )
        wider = source == BOOL or dtype.itemsize > source.itemsize
        if self.floating:
            name = "fpext" if wider else "fptrunc"
        elif dtype.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if wider else "trunc"
        return Value(getattr(builders[-1], name)(self.raw, target), dtype)

    def splat(self, lanes: int | None = None) -> Value:
        lanes = widths[-1] if lanes is None else lanes
        if self.lanes == lanes:
            return self
        is_vector = self.lanes == 1 or self.dtype.kind == "c"
        vector = self if is_vector else constant(0, self.dtype, 1).replace(0, self)
        return shuffle(vector, None, [0] * lanes)

    def any(self) -> Value:
        return self.bits() != 0

    def all(self) -> Value:
        return self.bits() == (1 << self.lanes) - 1

    def bits(self) -> Value:
        """A vector of bools as one integer, the first lane lowest."""
        bits = builders[-1].bitcast(self.test(), ir.IntType(self.lanes))
        return Value(builders[-1].zext(bits, llvm_type(I64)), I64)


class _Logic(Value):
    """Two vectors of bools, combined.

    Without mask registers LLVM would pack both into bytes and unpack the answer, which costs ten
    times the logic. So it is done again where it is used, on integers as wide as the data.
    """

    def __init__(self, name: str, a: Value, b: Value) -> None:
        super().__init__(getattr(builders[-1], name)(a.raw, b.raw), BOOL)
        self.name, self.operands, self.compared = name, (a, b), max(a.compared, b.compared)

    def mask(self, size: int) -> Value:
        a, b = (operand.mask(size) for operand in self.operands)
        return Value(getattr(builders[-1], self.name)(a.raw, b.raw), a.dtype)

    def test(self) -> ir.Value:
        return (self.mask(self.compared) < 0).raw

    def to(self, dtype: DType) -> Value:
        if dtype.kind in "iu" and dtype.itemsize == self.compared:
            return (-self.mask(self.compared)).view(dtype)
        return self if dtype == BOOL else Value(self.test(), BOOL).to(dtype)


def _logic(name: str, a: Value, b: Value) -> Value:
    """Constants, and the negation of a plain comparison, are left for LLVM to fold."""
    for known, other in ((a, b), (b, a)):
        if not isinstance(known.raw, ir.Constant):
            continue
        if bool(known.raw.constant[0].constant) == (name == "and_"):
            return other
        if name != "xor":
            return known
        if isinstance(other.raw, ir.Constant):
            return other.like(not other.raw.constant[0].constant)
        if not isinstance(other, _Logic):
            negated = Value(builders[-1].not_(other.raw), BOOL)
            negated.compared = other.compared
            return negated
    return _Logic(name, a, b)


def constant(number: float, dtype: DType = I64, lanes: int = 0) -> Value:
    if dtype.kind == "c":
        return Value(
            ir.Constant(llvm_type(dtype, lanes), [float(number), 0.0] * (lanes or 1)), dtype
        )
    plain = float(number) if dtype.kind == "f" else int(number)
    return Value(_constant(plain, str(plain), dtype, lanes), dtype)


@functools.lru_cache(4096)
def _constant(number: float, _: str, dtype: DType, lanes: int) -> ir.Constant:
    """llvmlite keeps its text, which is slow to make. The string tells the two zeros apart."""
    scalar = ir.Constant(llvm_type(dtype), number)
    return ir.Constant(llvm_type(dtype, lanes), [scalar] * lanes) if lanes else scalar


def complex_of(real: ValueLike, imag: ValueLike) -> Value:
    real, imag = match(real, imag)
    if lanes := real.lanes:
        parts = shuffle(real, imag, (i + side for i in range(lanes) for side in (0, lanes)))
    else:
        parts = constant(0, real.dtype, 2).replace(0, real).replace(1, imag)
    return Value(parts.raw, np.dtype(f"c{2 * real.dtype.itemsize}"))


def opaque(vector: Value) -> Value:
    """The same vector, but LLVM cannot see where it came from."""
    if vector.lanes == 1:
        return vector
    floats = llvm_type(F32, vector.lanes * vector.dtype.itemsize // 4)
    fenced = intrinsic("arithmetic.fence", Value(builders[-1].bitcast(vector.raw, floats), F32))
    return Value(builders[-1].bitcast(fenced.raw, vector.raw.type), vector.dtype)


def pinned(word: Value) -> Value:
    """The same int64, worked out right here. LLVM would give each address of an inner loop a
    running pointer in every loop around it, and spill most of them."""
    builder, kind = builders[-1], llvm_type(I64)
    same = builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", [word.raw], False)
    same.attributes.add("readnone")
    same.attributes.add("nounwind")
    return Value(same, I64)


def stored(number: float, like: Value) -> Value:
    """A constant that is read from memory where it is used.

    LLVM would sooner keep a long formula's constants in registers and spill its running sums.
    A scalar is left plain, as such a load would keep its loop from being vectorised.
    """
    if not like.lanes:
        return like.like(number)
    builder, value = builders[-1], like.like(number).raw
    place = ir.GlobalVariable(builder.module, value.type, builder.module.get_unique_name("number"))
    place.initializer, place.linkage, place.global_constant = value, "private", True
    place.unnamed_addr = True
    raw = builder.load(place)
    raw.__class__ = VolatileLoad
    return Value(raw, like.dtype)


def lane_numbers(dtype: DType, lanes: int = LANES) -> Value:
    numbers = np.arange(lanes, dtype=dtype).tolist()
    return Value(ir.Constant(llvm_type(dtype, lanes), numbers), dtype)


def match(*operands: ValueLike, lanes: int = 0) -> list[Value]:
    """Give operands one dtype and one width. Values must already agree on the dtype."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    dtype = values[0].dtype if values else I64
    if any(value.dtype != dtype for value in values):
        raise TypeError(f"mixed types in a kernel: {[value.dtype.name for value in values]}")
    lanes = max([lanes, *(value.lanes for value in values)])
    return [x.splat(lanes) if isinstance(x, Value) else constant(x, dtype, lanes) for x in operands]


def where(condition: Value, yes: ValueLike, no: ValueLike) -> Value:
    a, b = match(yes, no, lanes=condition.lanes)
    if a.dtype.kind == "c":
        return complex_of(where(condition, a.real, b.real), where(condition, a.imag, b.imag))
    return Value(builders[-1].select(condition.test(), a.raw, b.raw), a.dtype)


def tied(a: Value, b: Value) -> Value:
    """Neither is less than the other: they are equal, or one is NaN."""
    a, b = match(a, b)
    return Value(builders[-1].fcmp_unordered("==", a.raw, b.raw), BOOL)


def larger(a: ValueLike, b: ValueLike) -> Value:
    """The larger operand, or ``b`` if either is NaN: one instruction on x86."""
    a, b = match(a, b)
    return where(a > b, a, b)


def smaller(a: ValueLike, b: ValueLike) -> Value:
    """The smaller operand, or ``b`` if either is NaN."""
    a, b = match(a, b)
    return where(a < b, a, b)


@functools.cache
def _numbers(picks: tuple[int, ...]) -> ir.Constant:
    return ir.Constant(llvm_type(I32, len(picks)), picks)


def shuffle(a: Value, b: Value | None, lanes: Iterable[int]) -> Value:
    """Pick lanes from ``a`` followed by ``b``."""
    picks = list(lanes)
    if a.dtype.kind == "c":
        picks = [2 * lane + part for lane in picks for part in (0, 1)]
    mask = _numbers(tuple(picks))
    return Value(builders[-1].shuffle_vector(a.raw, (a if b is None else b).raw, mask), a.dtype)


def concatenate(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    left, right = concatenate(parts[:half]), concatenate(parts[half:])
    return shuffle(left, right, range(2 * left.lanes))


def call(name: str, result: ir.Type, arguments: Sequence[ir.Value]) -> ir.Value:
    module = builders[-1].module
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builders[-1].call(
        module.globals.get(name) or ir.Function(module, signature, name), arguments
    )


def intrinsic(name: str, *operands: ValueLike) -> Value:
    values = match(*operands)
    raws = [value.raw for value in values]
    return Value(call(f"llvm.{name}.{_suffix(raws[0].type)}", raws[0].type, raws), values[0].dtype)


def _suffix(kind: ir.Type) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def _pointer(address: Value, kind: ir.Type) -> ir.Value:
    return builders[-1].inttoptr(address.raw, ir.PointerType(kind))


def load(address: Value, dtype: DType = I64, lanes: int = 0) -> Value:
    """Read memory. No alignment is assumed, so unaligned arrays need no path of their own."""
    return Value(builders[-1].load(_pointer(address, llvm_type(dtype, lanes)), align=1), dtype)


def gather(start: Value, offsets: Value, dtype: DType) -> Value:
    """An element from each lane's offset, one at a time: most CPUs' gathers are no faster."""
    gathered = constant(0, dtype, offsets.lanes)
    for lane in range(offsets.lanes):
        gathered = gathered.replace(lane, load(start + offsets[lane], dtype))
    return gathered


def store(address: Value, value: ValueLike) -> None:
    raw = match(value)[0].raw
    builders[-1].store(raw, _pointer(address, raw.type), align=1)


def prefetch(address: Value) -> None:
    read, keep, data = (constant(flag, I32).raw for flag in (0, 3, 1))
    call("llvm.prefetch.p0", ir.VoidType(), [_pointer(address, ir.IntType(8)), read, keep, data])
