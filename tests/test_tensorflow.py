"""Graphs frozen by real TensorFlow (see models/make_tensorflow.py), and damaged ones."""

import numpy as np
import pytest
from google.protobuf import text_format
from stock import ROOT
from tensorboard.compat.proto.graph_pb2 import GraphDef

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
