"""A user's pieces as a :class:`Reducer`, which every loop of the engine can then run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..reducer import Reducer
from ..reductions.scaled import Scales
from ..reductions.totals import IntegerSum, Terms, Total
from ..rows import Row, Rows, Term
from ..simd.control import Fields, chosen
from ..simd.lanewise import lanewise
from ..simd.vector import BOOL, F64, I64, U64, Value, constant, where
from .pieces import Typed, field_types, stored_type


class _Custom(Reducer):
    formula: Typed
    is_stored = False

    def piece(self, role: str, inputs: Sequence[Value], wanted: Value) -> list[Value]:
        """A piece that only computes is run on every lane, which is quicker than asking."""
        guard = wanted if self.specialization.guarded else None
        return lanewise(self.formula.compiled.scalars[role], inputs, guard)

    def elements(self, row: Row) -> list[Value]:
        return [x.to(dtype) for x, dtype in zip(row.inputs, self.formula.elements, strict=True)]

    def user_term(self, row: Row) -> Value:
        return where(row.valid, self.piece("term", self.elements(row), row.valid)[0], 0)


def _numbered(values: Iterable[Value]) -> Fields:
    return Fields(**{f"field_{number}": value for number, value in enumerate(values)})


def _own(accumulator: Fields) -> list[Value]:
    return list(vars(accumulator.replace(elements=None)).values())


class Stepped(_Custom):
    """For ``nd.reducer``. The accumulator also counts its ``elements``, so that the user's
    ``combine`` never gets an empty side: a textbook merge of two means would divide 0 by 0."""

    def start(self) -> Fields:
        definition = self.formula.definition
        pairs = zip(definition.init, field_types(definition), strict=True)
        return _numbered(constant(value, stored_type(dtype)) for value, dtype in pairs)

    def init(self, rows: Rows) -> Fields:
        def update(before: Fields, row: Row) -> Fields:
            after = self.piece("step", [*_own(before), *self.elements(row)], row.valid)
            return chosen(row.valid, _numbered(after), before)

        return rows.accumulate(update, self.start()).replace(elements=rows.count())

    def combine(self, a: Fields, b: Fields) -> Fields:
        has_left, has_right = a.elements > 0, b.elements > 0
        both = _numbered(self.piece("combine", [*_own(a), *_own(b)], has_left & has_right))
        joined = chosen(has_right, chosen(has_left, both, b), a)
        return joined.replace(elements=a.elements + b.elements)

    def finalize(self, accumulator: Fields) -> Value:
        has_any = accumulator.elements > 0
        fields = chosen(has_any, accumulator.replace(elements=None), self.start())
        result = self.piece("finalize", _own(fields), has_any.like(True))[self.formula.part]
        return result != 0 if self.formula.result == BOOL else result


class SumOfFloats(_Custom, Total):
    """For ``nd.sum_of``. Terms are float64 whatever the elements are."""

    precise = True

    def terms(self, row: Row, scales: Scales) -> Terms:
        return {"sum": self.user_term(row).to(F64)}


class SumOfIntegers(_Custom, IntegerSum):
    def term(self, row: Row) -> Term:
        return self.user_term(row).to(I64)

    def finalize(self, accumulator: Fields) -> Value:
        return accumulator.sum.view(U64 if self.formula.result.kind == "u" else I64)


class HeavyStepped(Stepped):
    compute_bound = True


class Ordered(Stepped):
    commutes = False


class HeavyOrdered(HeavyStepped):
    commutes = False


class HeavySumOfFloats(SumOfFloats):
    compute_bound = True


def reducer_of(typed: Typed) -> type[Reducer]:
    compiled = typed.compiled
    if typed.definition.ordered:
        return HeavyOrdered if compiled.is_heavy else Ordered
    if "step" in compiled.scalars:
        return HeavyStepped if compiled.is_heavy else Stepped
    if typed.result.kind != "f":
        return SumOfIntegers
    return HeavySumOfFloats if compiled.is_heavy else SumOfFloats
