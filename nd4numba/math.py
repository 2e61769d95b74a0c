"""Logarithms and exponentials that vectorise, for :func:`nd4numba.reducer` and any ``@njit`` loop.

Numba's own call the C library, one element at a time. These are formulas with no branch and no
call, so LLVM can run them across a vector. They give IEEE's special values, and never raise.
In plain Python they are NumPy's functions, and take arrays too.

>>> import nd4numba as nd
>>> nd.math.log2(8), nd.math.log(0), nd.math.pow(-8, 1 / 3)
(3.0, -inf, nan)
"""

# mypy: allow-untyped-decorators
from __future__ import annotations

from typing import Any

import numpy as np

from .kernels.simd import elementary, maths
from .kernels.simd.scalar import in_numba

__all__ = ["exp", "expm1", "log", "log1p", "log2", "pow"]


def _in_python(ufunc: Any, *arguments: Any) -> Any:
    given = [np.asanyarray(value) for value in arguments]
    floats = [a if a.dtype.kind in "fc" else a.astype(np.float64) for a in given]
    with np.errstate(all="ignore"):
        result = ufunc(*floats)
    return float(result) if type(result) is np.float64 else result


@in_numba(maths.log)
def log(x: Any) -> Any:
    """The natural logarithm of ``x``, within 1.5 ULP."""
    return _in_python(np.log, x)


@in_numba(elementary.log2)
def log2(x: Any) -> Any:
    """The logarithm of ``x`` to base 2, within 2 ULP, and exact for a power of two."""
    return _in_python(np.log2, x)


@in_numba(elementary.log1p)
def log1p(x: Any) -> Any:
    """``log(1 + x)`` within 2 ULP, however small ``x`` is."""
    return _in_python(np.log1p, x)


@in_numba(maths.exp)
def exp(x: Any) -> Any:
    """``e`` to the power of ``x``, within 1 ULP."""
    return _in_python(np.exp, x)


@in_numba(elementary.expm1)
def expm1(x: Any) -> Any:
    """``exp(x) - 1`` within 2 ULP, however small ``x`` is."""
    return _in_python(np.expm1, x)


@in_numba(elementary.power)
def pow(x: Any, y: Any) -> Any:
    """``x`` to the power of ``y``, as a float, within 1 ULP."""
    return _in_python(np.power, x, y)
