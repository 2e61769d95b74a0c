"""Finding the microkernels of ``njit/``, which read a slice wherever it lies."""

from __future__ import annotations

import functools
from typing import Any

from ..compiler import llvm
from ..loops.microkernels import code_for
from ..simd.formats import type_name
from . import microkernels
from .loader import Routine


def routine_code(routine: Routine, write: Any, *arguments: int) -> llvm.Code:
    dtypes = map(type_name, (*routine.given, routine.output))
    part = " ".join(["", write.__name__, *map(str, arguments), *dtypes])
    return code_for(routine.specialization, part, functools.partial(write, routine, *arguments))


def line_address(routine: Routine) -> int:
    return routine_code(routine, microkernels.write_line).addresses["line"]
