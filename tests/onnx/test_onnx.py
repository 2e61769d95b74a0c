"""ONNX's own cases, export against onnxruntime, and damaged files."""

import inspect
import warnings

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from support.onnx_models import external, model, nested, round_trip
from support.stock import OVER_ANY_AXES, ROOT, values

import nd4numba as nd
from nd4numba import ops
from nd4numba.onnx import Backend, load, save
from nd4numba.onnx.operators import HANDLERS
from nd4numba.onnx.survey import Survey
from nd4numba.samediff import importing
from nd4numba.warming import examples

MODELS = ROOT / "tests" / "models"
NAMED = ("Reduce", "ArgMax", "ArgMin", "CumSum", "CumProd", "IsNaN", "IsInf", "Range")


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def test_onnx_node_cases():
    """All cases of the operators that we run ourselves, and those of the glue that have
    our dtypes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]
    named = 0
    for case in cases:
        graph = case.model.graph
        operator = graph.node[0].op_type
        types = {given.type.tensor_type.elem_type for given in (*graph.input, *graph.output)}
        ordinary = (
            types <= {*range(1, 8), *range(9, 14), 16} and case.model.opset_import[0].version >= 11
        )
        ordinary &= operator != "Slice" or len(graph.input) == 3  # axes and steps must be constants
        if operator.startswith(NAMED) or (operator in HANDLERS and ordinary):
            named += operator.startswith(NAMED)
            assert load(case.model).size() - len(graph.input) <= Survey(case.model).check().nodes
            for inputs, expected in case.data_sets:
                got = Backend.run_model(case.model, list(map(as_array, inputs)))
                for a, b in zip(got, map(as_array, expected), strict=True):
                    assert (a.dtype, a.shape) == (b.dtype, b.shape), case.name
                    np.testing.assert_allclose(
                        a.astype("f8"), b.astype("f8"), case.rtol, case.atol, err_msg=case.name
                    )
    assert named >= 120


def test_run_node():
    node = helper.make_node("ReduceL2", ["x"], ["y"], axes=[1], keepdims=0)
    assert Backend.run_node(node, [np.float32([[3, 4]])], opset_version=11).y.tolist() == [5]


def test_a_model_that_pytorch_wrote():
    answers = dict(np.load(MODELS / "pooling.npz"))
    expected = answers.pop("pooled")
    got = load(MODELS / "pooling.onnx").output(answers, "pooled")["pooled"]
    np.testing.assert_allclose(got, expected, 1e-5, 1e-7, strict=True)


DETERMINISTIC = [
    cls for cls in ops.REGISTRY.values() if "seed" not in inspect.signature(cls).parameters
]


@pytest.mark.parametrize("cls", DETERMINISTIC, ids=lambda cls: cls.__name__)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_export_a_class(cls, dtype, tmp_path):
    sd, rng = nd.SameDiff(), np.random.default_rng(0)
    feeds = {
        name: values(rng, (3, 4, 2), dtype, positive="Entropy" in cls.__name__) for name in "xy"
    }
    x, y = (sd.placeHolder(name, dtype, (3, 4, 2)) for name in "xy")
    taken = inspect.signature(cls).parameters
    forms = [{}]
    if "keepDims" in taken:
        forms += [
            {"dimensions": 1, "keepDims": True},
            {"dimensions": (0, 2)},
            {"isEmptyReduce": True},
        ]
    if "allDistances" in taken:
        forms += [{"dimensions": 2, "allDistances": True}]
    if "exclusive" in taken:
        forms += [{"dimensions": 1, "reverse": True}, {"dimensions": (0, 2), "exclusive": True}]
    if "scalar" in taken:
        forms = [{"scalarValue": 2}, {"scalarValue": y[0, :, 0], "dimensions": (0, 2)}]
    if cls is ops.Linspace:
        forms += [{"to": 50, "from_": -3}, {"step": 2}]
    if cls is ops.Range:
        forms += [{"to": -9, "step": -2}]
    if "y" in taken:
        forms = [{"y": y, **form} for form in forms]
    nodes = [op.detached(**form) for op in examples(cls, x) for form in forms]
    outputs = [output for op in nodes for output in sd.addOp(op)]
    loaded = round_trip(tmp_path / "model.onnx", outputs, feeds)
    assert all(type(loaded.getVariable(output.name).op) is cls for output in outputs)


@pytest.mark.parametrize("name", OVER_ANY_AXES)
def test_export_a_function_with_options(name, tmp_path):
    sd, rng, function = nd.SameDiff(), np.random.default_rng(0), getattr(nd, name)
    taken = inspect.signature(function).parameters
    x, keep = sd.placeHolder("x", "f4", (None, 4, 3)), sd.placeHolder("keep", bool, (None, 4, 1))
    feeds = {"x": values(rng, (5, 4, 3), "f4", positive=True), "keep": values(rng, (5, 4, 1), bool)}
    feeds["x"][1, :, 0] = feeds["x"][3, 2, 1] = np.nan
    inputs = [x, *[sd.var("y", np.float32([1, -2, 0.5]))] * ("y" in taken)]
    extras = {"initial": 0.5, "ddof": 1, "fill": -9, "weights": [1.0, 2, 0, 3]}
    options = {key: value for key, value in extras.items() if key in taken}
    outputs = [function(*inputs, 1, where=keep, **options)]
    if "skipna" in taken:
        options.pop("weights", None)
        outputs += [function(*inputs, axis, skipna=True, **options) for axis in (None, (0, 1))]
    round_trip(tmp_path / "model.onnx", outputs, feeds)


def test_export_glue_and_gradients(tmp_path):
    sd = nd.SameDiff()
    x, w = sd.placeHolder("x", "f8", (4, 3)), sd.var("w", np.array([1.0, 2, 0.5]))
    sd.setLossVariables(
        nd.std(x * w) + nd.logsumexp(x @ w) + nd.sum(nd.cumprod(x * w, 1)) + nd.entropy(w)
    )
    n = sd.placeHolder("n", "i1", (None,))
    glue = [
        np.concatenate([x[::-1, 1:], np.clip(x.T.reshape(-1, 2), 0, 1)])[None, ..., 0],
        np.where(np.isfinite(np.log(x)) & (x != 1), x**2 % 0.3, x // 0.4).astype("f2"),
        np.maximum(n // 2, n % 3) - abs(n),
        nd.scalar_eps(x, 1, 0.5),
        nd.linspace(0, nd.max(x), 4, endpoint=False),
        x,
        sd.constant("two", 2.0),
    ]
    feeds = {"x": values(np.random.default_rng(0), (4, 3), "f8"), "n": np.int8([-7, 0, 5])}
    loaded = round_trip(tmp_path / "model.onnx", [sd.grad("w"), *glue], feeds)
    assert loaded.getVariable("w").variableType == "VARIABLE"


def test_the_file_of_format_1_still_loads():
    """Never rewrite this file: it stands for what users have saved."""
    x = np.array([[1.0, 2, np.nan], [4, 8, 6]])
    graph = load(MODELS / "format1.onnx")
    got = graph.output({"x": x})
    q = np.array([2, 4, 1.5])
    expected = {
        "spread": [0.5, 4],
        "entropy": -(q * np.log(q)).sum(),
        "above": [1, 1, 1],
        "near": [[False, True, False], [False, False, False]],
        "total": [5, 10, np.nan],
    }
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(got[name], value)
    assert type(graph.getVariable("spread").op) is ops.Variance


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    sd, path = nd.SameDiff(), tmp_path / "model.onnx"
    path.write_text("old")
    x = sd.placeHolder("x", "f4", (2,))
    with pytest.raises(ValueError, match="random"):
        save(sd, path, [ops.DropOut(x).exec()])

    def full_disk(handle):
        raise OSError("no space left")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        save(sd, path, [nd.sum(x)])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def described(text):
    return model([helper.make_node("F", ["x"], ["y"], domain="org.nd4numba", op=text)])


def test_other_people_s_functions_are_expanded():
    assert load(nested(2, 3)).output({"x": [1, 2]}, "y")["y"].tolist() == [-1, -2]


@pytest.mark.parametrize(
    "given, message",
    [
        (b"", "not an ONNX model"),
        ((MODELS / "pooling.onnx").read_bytes()[:300], "truncated"),
        (b"\x89PNG\r\n", "not an ONNX model"),
        (model([helper.make_node("Neg", ["x"], ["y"])], opset=9), "opset 9"),
        (
            model([helper.make_node("Conv", ["x"], ["t"]), helper.make_node("If", ["t"], ["y"])]),
            "operators: Conv, If",
        ),
        (
            model([helper.make_node("Neg", ["y"], ["t"]), helper.make_node("Neg", ["t"], ["y"])]),
            "cycle",
        ),
        (model([helper.make_node("Neg", ["gone"], ["y"])]), "lacks 'gone'"),
        (model([helper.make_node("ArgMax", ["x"], ["y"], axis=3)]), "node 'y'.*axis 3"),
        (model([], [TensorProto(name="y", data_type=1, dims=[2**30, 2**30])]), "past the limit"),
        (
            model([], [TensorProto(name="y", data_type=1, dims=[5], raw_data=b"1234")]),
            "cannot read constant",
        ),
        (nested(25, 2), "more nodes than the limit"),
        (nested(importing.MOST_NESTING + 1, 1), "nested deeper"),
        (nested(2, 1, last="F0"), "cycle"),
        (external("w.bin"), "load the model by its path"),
        (
            described('{"name": "var", "inputs": ["x"], "settings": {"fold": "os.system"}}'),
            "no field named fold",
        ),
        (described('{"name": "eval", "inputs": [], "settings": {}}'), "no op is named"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model(given, message):
    with pytest.raises(ValueError, match=message):
        load(given)


def test_external_data_stays_inside_the_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for place in (tmp_path, folder):
        np.float32([10, 20]).tofile(place / "w.bin")
    (folder / "link.bin").symlink_to(tmp_path / "w.bin")
    path = folder / "model.onnx"
    for location in ("../w.bin", tmp_path / "w.bin", "link.bin"):
        path.write_bytes(external(location).SerializeToString())
        with pytest.raises(ValueError, match="outside the model's folder"):
            load(path)
    path.write_bytes(external("w.bin").SerializeToString())
    assert load(path).output({"x": [1, 2]}, "y")["y"].tolist() == [11, 22]


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(importing.MOST_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="larger than the limit"):
        load(tmp_path / "huge.onnx")
