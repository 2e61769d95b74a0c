"""The hot loops are vector code, and right, on other CPUs than this one."""

import platform
import re

import pytest
from support.stock import ROOT, python

IS_X86 = platform.machine() in ("x86_64", "AMD64")
x86 = pytest.mark.skipif(not IS_X86, reason="needs x86-64")
# A register of any width used whole: x86's packed instructions, or Arm's arrangements.
VECTOR = r"\bv?(?:\w+p[sd]|p(?!ush|op\b|refetch)\w+)\s[^\n]*%[xyz]mm|\bv\d+\.(?:2d|4s|8h|16b)"
SCALAR = r"\bv?(?:add|sub|mul|div|max|min|fmadd\d*|cvtss2)s[sd]\b|\bf(?:add|sub|mul|madd)\s+[sd]\d"
LOOPS = """
    import functools, re
    from nd4numba.kernels.compiler import llvm
    from nd4numba.kernels.loops import microkernels
    from nd4numba.kernels.runtime import launch
    launch.serial_entry = lambda: lambda *arguments: launch.DONE  # this CPU may not run the code
    for name in "sum var max argmax anynan entropy logsumexp norm2 nanmean".split():
        for dtype in ("f4", "f8"):
            getattr(nd, name)(np.ones(300, dtype))
            kernel = list(microkernels.kernels.values())[-1]
            for loader in kernel.loaders():
                write = functools.partial(microkernels.write_reduce, kernel, loader)
                text = llvm.assembly(write)
                assert "maskmov" not in text, "a masked store is very slow on AMD"
                # A hot loop jumps back to its own start. Two kinds have branches inside.
                blocks = re.findall(r"(?ms)^(\\.?LBB\\w+):((?:(?!^\\.?LBB).)*?)\\s\\1$", text)
                hot = text if loader.__name__.startswith(("Transposed", "Spaced")) else max(
                    (body for _, body in blocks), key=len
                )
                print(name, dtype, loader.__name__, repr(hot))
"""


def hot_loops(**changes):
    lines = python(LOOPS, **changes).splitlines()
    assert len({line.split()[2] for line in lines}) == 6 and len(lines) >= 3 * 18
    return [line.replace("\\n", "\n").replace("\\t", " ") for line in lines]


@pytest.mark.skipif(IS_X86, reason="the next test reads both of x86's widths")
def test_hot_loops_are_vector_code():
    for loop in hot_loops():
        assert re.search(VECTOR, loop), loop
        assert not re.search(SCALAR, loop), loop


@x86
@pytest.mark.parametrize(
    "cpu, features, register",
    [
        ("haswell", "+avx2,+fma", "ymm"),
        ("skylake-avx512", "+avx512f,+avx512vl,+avx512bw,+avx512dq,+fma", "zmm"),
    ],
)
def test_the_widest_registers_are_used(cpu, features, register):
    for loop in hot_loops(NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features):
        assert register in loop and re.search(VECTOR, loop), loop
        assert not re.search(SCALAR, loop), loop


@x86
@pytest.mark.parametrize("cpu, features", [("x86-64", ""), ("haswell", "+avx2,+fma")])
def test_right_answers_with_fewer_instructions(cpu, features):
    from numpy._core._multiarray_umath import __cpu_features__

    if features and not __cpu_features__["AVX512F"]:
        pytest.skip("this CPU has no more than those, so the other tests cover them")
    chosen = "half_floats or known_fault or each_term or powers_and or logsumexp_keeps or forms"
    files = [
        str(ROOT / "tests" / f"{name}.py")
        for name in ("functions/test_accuracy", "ops/test_classes", "ops/test_sequences")
    ]
    words = ["-q", "-p", "no:cacheprovider", "-k", chosen, *files]
    code = f"import pytest, sys; sys.exit(pytest.main({words!r}))"
    assert "passed" in python(code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)


def test_right_answers_with_the_other_vector_width_s_plans():
    chosen = {
        "functions/test_functions.py": "dtype_sets or one_dimensional_weights",
        "functions/test_accuracy.py": "known_fault or no_drift or cancel or constant_data",
        "functions/test_pairs.py": "second_look or neither_overflow",
        "functions/test_order_properties.py": "float32 and medians or float64 and topk",
        "kernels/test_engine.py": "short_and_narrow or held_before",
    }
    words = ["-q", "-p", "no:cacheprovider", "--other-width", "-k", " or ".join(chosen.values())]
    words += [str(ROOT / "tests" / name) for name in chosen]
    assert "passed" in python(f"import pytest, sys; sys.exit(pytest.main({words!r}))")


ORDER_LOOPS = """
    from nd4numba.kernels.compiler import llvm
    from nd4numba.kernels.order import microkernels
    from nd4numba.kernels.order.keys import key_type
    from nd4numba.kernels.plans.order_job import specialize
    for name in "compact compact_positions partition peaks sort_few rank moments cells".split() + [
        "gather_lanes", "quantile_lanes"
    ]:
        for dtype in ("f4", "f8"):
            key = key_type(np.dtype(dtype), "lanes" in name)
            write = microkernels.writer(name, specialize([np.dtype(dtype)], True), key)
            print(name, repr(llvm.assembly(write)))
"""


@x86
@pytest.mark.parametrize(
    "cpu, features, register, packs",
    [
        ("haswell", "+avx2,+fma", "ymm", "vperm(d|ps)"),
        ("skylake-avx512", "+avx512f,+avx512vl,+avx512bw,+avx512dq,+fma", "zmm", "vpcompress"),
    ],
)
def test_order_statistics_use_the_widest_registers(cpu, features, register, packs):
    lines = python(ORDER_LOOPS, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features).splitlines()
    assert len(lines) == 20
    for name, text in (line.split(" ", 1) for line in lines):
        assert register in text and "maskmov" not in text, name
        assert not re.search(r"vpcompress.\\t%zmm\d+, [^%]", text), "to memory, it is slow on AMD"
        assert re.search(packs, text) or not name.startswith(("compact", "partition")), name


@x86
def test_order_statistics_with_no_packing_instruction():
    chosen = "float32 and (medians or topk or histograms) or float64 and sigma"
    words = ["-q", "-p", "no:cacheprovider", "-k", chosen]
    words.append(str(ROOT / "tests" / "functions" / "test_order_properties.py"))
    code = f"import pytest, sys; sys.exit(pytest.main({words!r}))"
    assert "passed" in python(code, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="")


@x86
@pytest.mark.parametrize(
    "cpu, features",
    [("haswell", "+avx2,+fma"), ("skylake-avx512", "+avx512f,+avx512vl,+avx512bw,+avx512dq,+fma")],
)
def test_a_users_pieces_are_vector_code(cpu, features):
    """A short piece is the harder case, since LLVM is tempted to unroll it."""
    code = """
        import functools
        from nd4numba.kernels.compiler import llvm
        from nd4numba.kernels.loops import microkernels
        from nd4numba.kernels.runtime import launch
        launch.serial_entry = lambda: lambda *arguments: launch.DONE
        step = lambda acc, v: (acc[0] + v,) if v > 1 else acc
        short = nd.reducer((0.0,), step, lambda a, b: (a[0] + b[0],), lambda acc: acc[0])
        for op in (short, nd.sum_of(lambda p: p * nd.math.log(p) if p > 0 else 0.0)):
            op(np.ones(300))
            kernel = list(microkernels.kernels.values())[-1]
            write = functools.partial(microkernels.write_reduce, kernel, kernel.loaders()[0])
            print(llvm.assembly(write))
    """
    text = python(code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)
    assert "vfmadd" in text and re.search(VECTOR, text)
    assert not re.search(SCALAR, text)
