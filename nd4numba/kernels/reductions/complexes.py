"""Complex numbers. All but the product are real reducers, each shown one part of the elements."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from ..reducer import Reducer, Specialization
from ..rows import Row, Rows
from ..simd.control import Fields, chosen
from ..simd.maths import difference, hypot, is_finite, normalized, power_of_two, times_power_of_two
from ..simd.vector import (
    BOOL,
    C128,
    F64,
    Value,
    complex_of,
    constant,
    larger,
    part_type,
    where,
    widths,
)
from . import extremes, totals, variance, weighted

Part = Callable[..., Sequence[Value]]  # a real reducer's inputs, from the complex ones


class _RowsOfPart(Rows):
    def __init__(self, whole: Rows, part: Part, specialization: Specialization) -> None:
        super().__init__(specialization)
        self.whole, self.part = whole, part

    def visit(self, body: Callable[[Row], None], prefetch: bool) -> None:
        def show(row: Row) -> None:
            body(row._replace(inputs=self.part(*row.inputs), valid=self.whole.unskipped(row)))

        self.whole.visit(show, prefetch)

    def first(self) -> Value:
        return self.part(self.whole.first())[0]

    def extent(self) -> Value:
        return self.whole.extent()

    def index(self, number: Value) -> Value:
        return self.whole.index(number)

    def anywhere(self, test: Value) -> Value:
        return self.whole.anywhere(test)


class _ByParts(Reducer):
    """Each part has its own accumulator. If there are two, fields bear its name: ``real_sum``."""

    reducer: ClassVar[type[Reducer]]
    weighted_reducer: ClassVar[type[Reducer]]
    parts: ClassVar[Mapping[str, Part]] = {
        "real": lambda *inputs: [z.real for z in inputs],
        "imag": lambda *inputs: [z.imag for z in inputs],
    }
    widens: ClassVar[bool] = False  # the parts are one float64, whatever the inputs

    def of_part(self, name: str) -> Reducer:
        specialization = self.specialization
        reducer = self.weighted_reducer if self.weighted else self.reducer
        specialization = specialization._replace(
            arithmetic=reducer,
            inputs=(F64,) if self.widens else tuple(map(part_type, specialization.inputs)),
            masked=specialization.masked or specialization.skipna,
            # A pair may make a NaN of its own.
            skipna=specialization.skipna and len(specialization.inputs) == 1,
        )
        return reducer(specialization, self.params_of(name))

    def params_of(self, name: str) -> Sequence[Value]:
        return self.params

    @abstractmethod
    def result(self, results: Fields) -> Value:
        """From that of each part."""

    @property
    def depth(self) -> int:
        return self.of_part(next(iter(self.parts))).depth

    def _rows(self, rows: Rows, name: str) -> Rows:
        return _RowsOfPart(rows, self.parts[name], self.of_part(name).specialization)

    def fields_of(self, accumulator: Fields, name: str) -> Fields:
        if len(self.parts) == 1:
            return accumulator
        named = (key.partition("_") for key in vars(accumulator))
        return Fields(
            **{key: accumulator[f"{name}_{key}"] for prefix, _, key in named if prefix == name}
        )

    def joined(self, each: Callable[[str], Fields]) -> Fields:
        if len(self.parts) == 1:
            return each(*self.parts)
        return Fields(
            **{f"{name}_{key}": x for name in self.parts for key, x in vars(each(name)).items()}
        )

    def init(self, rows: Rows) -> Fields:
        return self.joined(lambda name: self.of_part(name).init(self._rows(rows, name)))

    def step(self, load: Callable[[], Fields], rows: Rows) -> tuple[Fields, Value] | None:
        stepped, failed = {}, constant(False, BOOL, widths[-1])
        for name in self.parts:
            load_part = functools.partial(lambda name: self.fields_of(load(), name), name)
            if (outcome := self.of_part(name).step(load_part, self._rows(rows, name))) is None:
                return None
            stepped[name], failed = outcome[0], failed | outcome[1]
        return chosen(failed, load(), self.joined(stepped.__getitem__)), failed

    def combine(self, a: Fields, b: Fields) -> Fields:
        return self.joined(
            lambda n: self.of_part(n).combine(self.fields_of(a, n), self.fields_of(b, n))
        )

    def finalize(self, accumulator: Fields) -> Value:
        results = {n: self.of_part(n).finalize(self.fields_of(accumulator, n)) for n in self.parts}
        return self.result(Fields(**results))


class _Componentwise(_ByParts):
    def result(self, results: Fields) -> Value:
        return complex_of(results.real, results.imag)


class Mean(_Componentwise):
    reducer, weighted_reducer = totals.Mean, weighted.Mean


class Sum(_Componentwise):
    """Takes the two parts of ``initial``."""

    reducer = totals.Sum

    def params_of(self, name: str) -> Sequence[Value]:
        return self.params[name == "imag" :]


def _times(a: Value, b: Value) -> tuple[Value, Value]:
    a, b = a.to(C128), b.to(C128)
    return a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real


class Dot(Sum):
    widens = True
    parts: ClassVar = {
        "real": lambda x, y: _times(x, y)[:1],
        "imag": lambda x, y: _times(x, y)[1:],
    }


class _Added(_ByParts):
    def result(self, results: Fields) -> Value:
        return results.real + results.imag


class SquaredNorm(_Added):
    reducer = totals.SquaredNorm


class Variance(_Added):
    reducer, weighted_reducer = variance.Variance, weighted.Variance


class VarianceAbout(_Added):
    reducer = weighted_reducer = weighted.VarianceAbout


class _AddedAsSquares(_ByParts):
    def result(self, results: Fields) -> Value:
        real, imag = results.real, results.imag
        plain = is_finite(real) & is_finite(imag)  # a NaN stays, and so does a variance's -inf
        return where(plain, hypot(real, imag), real + imag)


class Norm2(_AddedAsSquares):
    reducer = totals.Norm2


class Euclidean(_AddedAsSquares):
    reducer = totals.Euclidean


class StandardDeviation(_AddedAsSquares):
    reducer, weighted_reducer = variance.StandardDeviation, weighted.StandardDeviation


class DeviationAbout(_AddedAsSquares):
    reducer = weighted_reducer = weighted.DeviationAbout


class _OfMagnitudes(_ByParts):
    compute_bound = widens = True
    parts: ClassVar[Mapping[str, Part]] = {"size": lambda z: [hypot(z.real, z.imag)]}

    def result(self, results: Fields) -> Value:
        return results.size


class AbsSum(_OfMagnitudes):
    reducer = totals.Sum


class AbsMean(_OfMagnitudes):
    reducer, weighted_reducer = totals.Mean, weighted.Mean


class Extreme(_OfMagnitudes):
    reducer = extremes.Extreme


class ArgExtreme(_OfMagnitudes):
    reducer, indexed = extremes.ArgExtreme, True


class Manhattan(AbsSum):
    parts: ClassVar = {
        "size": lambda x, y: [hypot(difference(x.real, y.real), difference(x.imag, y.imag))]
    }


def _normalized(real: Value, imag: Value, exponent: Value | int = 0) -> Fields:
    """The larger part is brought near 1."""
    _, shift = normalized(larger(abs(real), abs(imag)))
    scale = power_of_two(-shift)
    return Fields(real=real * scale, imag=imag * scale, exponent=shift + exponent)


def _product(a: Fields, b: Fields) -> Fields:
    real, imag = a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real
    return Fields(real=real, imag=imag, exponent=a.exponent + b.exponent)


class Product(Reducer):
    """The exponent is kept apart, as for real factors. Takes the two parts of ``initial``."""

    compute_bound = True

    @property
    def depth(self) -> int:
        return 16  # so many factors of 2**-52 stay in range

    def init(self, rows: Rows) -> Fields:
        def update(old: Fields, row: Row) -> Fields:
            return _product(old, _normalized(row.x.real.to(F64), row.x.imag.to(F64)))

        one = Fields(real=constant(1, F64), imag=constant(0, F64), exponent=constant(0, F64))
        return _normalized(**rows.accumulate(update, one, fill=1))

    def combine(self, a: Fields, b: Fields) -> Fields:
        return _normalized(**_product(a, b))

    def finalize(self, accumulator: Fields) -> Value:
        product = _product(accumulator, _normalized(*(part.splat() for part in self.params[:2])))
        return complex_of(
            *(times_power_of_two(part, product.exponent) for part in (product.real, product.imag))
        )
