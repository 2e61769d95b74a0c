"""Graphs frozen by real TensorFlow (see models/make_tensorflow.py), and damaged ones."""

import numpy as np
import pytest
from google.protobuf import text_format
from support.stock import BFLOAT16, ROOT
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.tensorflow_stub.dtypes import as_dtype

import nd4numba as nd
from nd4numba import tensorflow

FROZEN = ROOT / "tests" / "models" / "frozen.pb"
ANSWERS = dict(np.load(FROZEN.with_suffix(".npz")))
X = ANSWERS.pop("x")


@pytest.mark.parametrize("form", ["path", "message", "text"])
def test_agrees_with_tensorflow(form, tmp_path):
    message = GraphDef.FromString(FROZEN.read_bytes())
    (tmp_path / "frozen.pbtxt").write_text(text_format.MessageToString(message))
    graph = tensorflow.load(
        {"path": FROZEN, "message": message, "text": tmp_path / "frozen.pbtxt"}[form]
    )
    got = graph.output({"x:0": X, "loose": X}, *ANSWERS)
    for name, expected in ANSWERS.items():
        np.testing.assert_allclose(got[name], expected, 2e-6, 1e-6, err_msg=name, strict=True)


def test_an_imported_graph_is_differentiable():
    graph = tensorflow.load(FROZEN)
    graph.setLossVariables("out_logsumexp")
    expected = nd.grad(lambda x: nd.sum(nd.logsumexp(x, 1)))(X)
    np.testing.assert_allclose(graph.calculateGradients({"x": X}, "x")["x"], expected, 1e-5)


def constant(shape, values=""):
    dims = " ".join(f"dim {{ size: {n} }}" for n in shape)
    tensor = f"dtype: DT_FLOAT tensor_shape {{ {dims} }} {values}"
    attribute = f'key: "value" value {{ tensor {{ {tensor} }} }}'
    return f'node {{ name: "c" op: "Const" attr {{ {attribute} }} }}'


def test_a_short_list_of_values_repeats_its_last():
    graph = tensorflow.load(constant([4], "float_val: 1 float_val: 2").encode())
    assert graph.output({}, "c")["c"].tolist() == [1, 2, 2, 2]


@pytest.mark.parametrize(
    "data, message",
    [
        (b"", "no nodes"),
        (FROZEN.read_bytes()[:1001], "truncated"),
        (b"\x89PNG\r\n", "not a frozen"),
        (FROZEN.with_name("pooling.onnx").read_bytes(), "not a frozen"),
        (
            b'node { name: "a" op: "Neg" input: "b" } node { name: "b" op: "Neg" input: "a" }',
            "cycle",
        ),
        (b'node { name: "a" op: "Neg" input: "gone" }', "node 'a'.*gone"),
        (
            b'node { name: "a" op: "PyFunc" } node { name: "b" op: "Conv2D" }',
            "operators: Conv2D, PyFunc",
        ),
        (constant([2**30, 2**30]).encode(), "past the limit"),
        (
            b"library { function { node_def { attr { value { func { "
            + b"attr { value { func { " * 5000,
            "not a frozen",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file(data, message):
    with pytest.raises(ValueError, match=message):
        tensorflow.load(data)


def graph_of(operator, inputs, attributes):
    """One node, ``y``, whose inputs are constants. An attribute's value is in protobuf's text."""
    graph, names = GraphDef(), [f"i{n}" for n in range(len(inputs))]
    for name, x in zip(names, map(np.asarray, inputs), strict=True):
        node = graph.node.add(name=name, op="Const")
        tensor = node.attr["value"].tensor
        tensor.dtype = node.attr["dtype"].type = as_dtype(x.dtype).as_datatype_enum
        tensor.tensor_content = x.tobytes()
        for extent in x.shape:
            tensor.tensor_shape.dim.add(size=extent)
    node = graph.node.add(name="y", op=operator, input=names)
    for name, text in attributes.items():
        text_format.Parse(text, node.attr[name])
    return graph


F4, I4 = np.float32, np.int32
TO_BFLOAT16 = {"DstT": "type: DT_BFLOAT16", "Truncate": "b: true"}
# The answers are those of TensorFlow itself.
CORNERS = [
    ("Round", [I4([3, -5])], {}, I4([3, -5])),
    ("Mean", [[2**60 + 1] * 2, I4(0)], {}, np.int64(2**60 + 1)),
    ("Mean", [I4([-7, -8]), I4(0)], {}, I4(-7)),
    ("ClipByValue", [F4([1, 5]), F4(3), F4(2)], {}, F4([3, 3])),
    ("ArgMax", [F4([1, np.nan, 3]), I4(0)], {}, np.int64(2)),
    ("ArgMin", [F4([3, np.nan, 1]), I4(0)], {}, np.int64(2)),
    ("Cast", [F4(1.0156)], TO_BFLOAT16, np.array(1.0078125, BFLOAT16)),
    ("Div", [I4([-7]), I4([2])], {}, I4([-3])),
    ("FloorDiv", [F4([1]), F4([0.1])], {}, F4([10])),
    ("Slice", [I4([1, 2, 3]), I4([1]), I4([-1])], {}, I4([2, 3])),
    ("Equal", [I4([1, 2]), I4([1, 2, 3])], {"incompatible_shape_error": "b: false"}, False),
]
REFUSED = [
    ("Slice", [I4([1, 2, 3]), I4([1]), I4([5])], {}, "outside the input"),
    ("Slice", [I4([1, 2, 3]), I4([-1]), I4([1])], {}, "outside the input"),
    ("Range", [I4(5), I4(0), I4(1)], {}, "leads away"),
    ("GatherV2", [I4([1, 2]), I4([-1]), I4(0)], {}, "index is negative"),
    ("BroadcastTo", [I4([1, 2]), I4([1])], {}, "larger than the shape"),
    ("MatMul", [F4([1]), F4([[1]])], {}, "takes matrices"),
    ("Neg", [F4([1])], {"saturate": "b: true"}, "attribute 'saturate' is not supported"),
]


def run(operator, inputs, attributes):
    return tensorflow.load(graph_of(operator, inputs, attributes)).output({}, "y")["y"]


@pytest.mark.parametrize("operator, inputs, attributes, expected", CORNERS)
def test_corner(operator, inputs, attributes, expected):
    np.testing.assert_array_equal(run(operator, inputs, attributes), expected, strict=True)


@pytest.mark.parametrize("operator, inputs, attributes, message", REFUSED)
def test_what_tensorflow_refuses(operator, inputs, attributes, message):
    with pytest.raises(ValueError, match=message):
        run(operator, inputs, attributes)


def test_a_range_has_tensorflow_s_length():
    got = run("Range", F4([0, 1, 0.01]), {})
    np.testing.assert_allclose(got, np.arange(100, dtype="f4") / 100, 2e-7, strict=True)


def test_an_old_placeholder_with_an_empty_shape_takes_any():
    attributes = {"dtype": "type: DT_FLOAT", "shape": "shape {}"}
    graph = graph_of("Placeholder", [], attributes)
    for graph.versions.producer, shape in ((21, None), (22, ())):
        assert tensorflow.load(graph).getVariable("y").shape == shape


def test_text_with_a_byte_order_mark():
    graph = tensorflow.load(constant([1], "float_val: 7").encode("utf-8-sig"))
    assert graph.output({}, "c")["c"].tolist() == [7]
