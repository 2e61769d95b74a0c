"""Run the installed NumPy's own tests of its reductions, with our functions in place of NumPy's.

    python tests/support/numpy_yardstick.py [--verbose] [pytest's arguments]

A test counts only if it calls one of our functions. NumPy's warnings and the wording of its errors
are not asked for, and a test that stops at a dtype that we refuse is set aside. Every other failure
must have a cause that ``docs/differences.md`` lists, and 98% of the tests must pass.
"""

import ast
import collections
import contextlib
import importlib.util
import re
import sys
import tempfile
import types
import unittest
import warnings
from pathlib import Path

import numpy as np
import pytest

import nd4numba as nd

LEAST_SHARE = 0.98
NAMES = [name for name in nd.__all__ if callable(getattr(np, name, None))]
METHODS = {name for name in NAMES if hasattr(np.ndarray, name)}

# For each module, the pattern of the classes and functions that test reductions.
MODULES = {
    "numpy.lib.tests.test_nanfunctions": r".*",
    "numpy._core.tests.test_multiarray": r"TestStats|TestArgm.*|TestMinMax",
    "numpy.lib.tests.test_function_base": (
        r"Test(Any|All|Average|Amax|Amin|Ptp|Cumsum|Prod|Cumprod|Median|Percentile|Quantile)"
        r"|test_(any_and_all|cumulative).*"
    ),
    "numpy._core.tests.test_numeric": r"Test(NonarrayArgs|BoolArray|Nonzero|StdVar.*|Keepdims)",
    "numpy.lib.tests.test_histograms": r"TestHistogram(OptimBinNums)?",
    "numpy._core.tests.test_function_base": r"TestLinspace",
}

# A failure's cause is the first whose pattern is found in "test: error".
SET_ASIDE = {
    "long double, object, string or structured dtype": (
        r"dtype \S.* is not supported[,;] (only|convert)"
        r"|must be a real number, not array\(.*dtype=object"
    ),
    "an order of complex numbers": r"complex numbers have no order",
}
DIFFERENCES = {
    "a subclass of ndarray gives a plain result": r"::test_subclass(es:|:|2)|TestKeepdims",
    "linspace takes only scalar ends": r"linspace: (start|stop) must be a real number, not array",
    "the last bit of linspace can differ": r"test_limited_variance: AssertionError",
    "weights whose sum overflows are taken": r"test_inf_zeroes_err\[f8-weights3\]",
    "out must have the exact shape": r"out has shape \(1,\), expected \(\)",
    "the last bit of a variance changes with mean=": r"_with_mean_keyword.*Arrays are not equal",
}

calls = collections.Counter()


def counted(function):
    def call(*args, **keywords):
        calls["all"] += 1
        return function(*args, **keywords)

    call.__name__, call.__wrapped__ = function.__name__, function
    return call


OURS = {name: counted(getattr(nd, name)) for name in NAMES}


def method(array, name):
    """``array.sum`` and its kin, for an array of NumPy's own class."""
    if name not in METHODS or type(array) is not np.ndarray:
        return getattr(array, name)
    return lambda *args, **keywords: OURS[name](array, *args, **keywords)


class Overlay(types.ModuleType):
    """A module with some names replaced. Inside NumPy nothing changes."""

    def __init__(self, module, **replaced):
        super().__init__(module.__name__)
        vars(self).update(replaced, _module=module)

    def __getattr__(self, name):
        return getattr(self._module, name)


@contextlib.contextmanager
def no_warning_asked(*_, **__):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield []


def any_wording(error, _pattern, *args, **keywords):
    return unittest.TestCase().assertRaises(error, *args, **keywords)


def raises(error, *args, match=None, **keywords):
    return pytest.raises(error, *args, **keywords)


class Rewriter(ast.NodeTransformer):
    """Send the methods of arrays to our functions, and drop assertions about warnings."""

    def visit_Expr(self, node):
        about_warnings = re.match(
            r"assert.*\b(len\((w|r|rec|sup\.log|_filtered_record)\)|w\[0\])", ast.unparse(node)
        )
        return ast.Pass() if about_warnings else self.generic_visit(node)

    visit_Assert = visit_Expr

    def visit_Call(self, node):
        self.generic_visit(node)
        function = node.func
        if isinstance(function, ast.Name) and function.id == "getattr" and len(node.args) == 2:
            function.id = "nd4numba_method"
        elif isinstance(function, ast.Attribute) and function.attr in METHODS - {"any", "all"}:
            arguments = [function.value, ast.Constant(function.attr)]
            node.func = ast.Call(ast.Name("nd4numba_method", ast.Load()), arguments, [])
        return node


def load(name):
    """One of NumPy's test modules, as a namespace that has only the chosen tests."""
    path = importlib.util.find_spec(name).origin
    space = {"__name__": name, "nd4numba_method": method}
    replaced = {
        **{id(getattr(np, key)): ours for key, ours in OURS.items()},
        id(np): Overlay(np, **OURS),
        id(pytest): Overlay(pytest, warns=no_warning_asked, raises=raises),
        id(np.testing.assert_raises_regex): any_wording,
    }
    for node in ast.parse(Path(path).read_text("utf-8")).body:
        title = getattr(node, "name", "")
        if title.lower().startswith("test") and not re.fullmatch(MODULES[name], title):
            continue
        tree = ast.fix_missing_locations(ast.Module([Rewriter().visit(node)], []))
        exec(compile(tree, path, "exec"), space)
        if isinstance(node, ast.Import | ast.ImportFrom):
            space.update({key: replaced[id(v)] for key, v in space.items() if id(v) in replaced})
    return {key: value for key, value in space.items() if key.lower().startswith("test")}


class Tally:
    """A plugin for pytest."""

    def __init__(self):
        self.passed, self.failed = 0, collections.defaultdict(list)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        is_used = calls.pop("all", 0) or "TestSignatureMatch" in item.nodeid
        if report.failed:
            line = f"{item.nodeid}: {call.excinfo.exconly()}".replace("\n", " ")
            causes = (c for c, p in (SET_ASIDE | DIFFERENCES).items() if re.search(p, line))
            self.failed[next(causes, "unexplained")].append(line[:240])
        elif report.when == "call" and report.passed and is_used:
            self.passed += 1
        return report


def main(arguments):
    verbose, tally = "--verbose" in arguments, Tally()
    with tempfile.TemporaryDirectory() as folder:
        for name in MODULES:
            text = f"import __main__\nglobals().update(__main__.load({name!r}))\n"
            Path(folder, f"test_{name.replace('.', '_')}.py").write_text(text)
        words = [folder, "--rootdir", folder, "-c", folder + "/none.ini", "-W", "ignore"]
        Path(folder, "none.ini").write_text("[pytest]\n")
        words += ["-q", "--tb=no", "--no-summary", "-p", "no:cacheprovider"]
        status = pytest.main([*words, *(a for a in arguments if a != "--verbose")], [tally])
    print(f"\nNumPy {np.__version__}")
    for cause, lines in sorted(tally.failed.items()):
        print(f"{len(lines):5}  {'set aside' if cause in SET_ASIDE else 'failed'}: {cause}")
        for line in lines if verbose or cause == "unexplained" else ():
            print(f"         {line}")
    total = tally.passed + sum(len(v) for c, v in tally.failed.items() if c not in SET_ASIDE)
    print(f"{tally.passed:5}  of {total} pass ({tally.passed / max(total, 1):.1%})")
    ran = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and total
    return not ran or "unexplained" in tally.failed or tally.passed < LEAST_SHARE * total


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
