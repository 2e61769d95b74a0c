"""The corners of ONNX's operators by their specification, and the limits on what a model builds."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import AttributeProto, ModelProto, TensorProto, helper, numpy_helper
from support.onnx_models import external, model, nested, round_trip
from support.stock import BFLOAT16, python

import nd4numba as nd
from nd4numba.onnx import Backend, load

I4, F4 = np.int32, np.float32


def run(operator, *inputs, **attributes):
    """One node, whose inputs are constants."""
    tensors = [numpy_helper.from_array(np.asarray(x), f"i{n}") for n, x in enumerate(inputs)]
    node = helper.make_node(operator, [tensor.name for tensor in tensors], ["y"], **attributes)
    return load(model([node], tensors)).output({}, "y")["y"]


@pytest.mark.parametrize(
    "operator, inputs, attributes, expected",
    [
        ("Slice", [[0, 1, 2, 3], [-9], [-9], [0], [-1]], {}, [0]),
        ("Slice", [[0, 1, 2, 3], [9], [-9], [0], [-2]], {}, [3, 1]),
        ("Gemm", [[[2.0]], [[3.0]], [np.nan]], {"beta": 0.0}, [[6.0]]),
        ("Gemm", [I4([[2**15 + 1]]), I4([[2**15]]), I4([1])], {}, I4([[2**30 + 2**15 + 1]])),
        ("Gemm", [[[2**60 + 1]], [[1]]], {"alpha": 2.0}, [[2**61 + 2]]),
        ("MatMul", [np.array([[3]], BFLOAT16)] * 2, {}, np.array([[9]], BFLOAT16)),
        ("Pow", [I4([2, 1, -1, -1]), I4([-1, -5, -2, -3])], {}, I4([0, 1, 1, -1])),
        ("Pow", [[3], np.uint64([39])], {}, [3**39]),
        ("ReduceMean", [[2**60 + 1] * 2], {}, [2**60 + 1]),
        ("ReduceL1", [[-(2**60), 1]], {}, [2**60 + 1]),
        ("ReduceSumSquare", [[2**31 + 1]], {}, [(2**31 + 1) ** 2]),
        ("Identity", [np.array([1.5, -3], BFLOAT16)], {}, np.array([1.5, -3], BFLOAT16)),
    ],
)
def test_corner(operator, inputs, attributes, expected):
    np.testing.assert_array_equal(run(operator, *inputs, **attributes), expected, strict=True)


def test_bfloat16_listed_as_integers():
    tensor = TensorProto(name="y", data_type=TensorProto.BFLOAT16, dims=[1], int32_data=[0x3FC0])
    assert load(model([], [tensor])).output({}, "y")["y"] == ml_dtypes.bfloat16(1.5)


@pytest.mark.parametrize(
    "operator, inputs, attributes, message",
    [
        ("Gemm", [[1.0], [[1.0]]], {}, "takes matrices"),
        ("Gemm", [[[1.0]], [[1.0]], [1.0, 2.0]], {}, "C is larger"),
        ("PRelu", [[1.0], [1.0, 2.0]], {}, "slope is larger"),
        ("Add", [F4([1]), I4([1])], {}, "one dtype"),
        ("Add", [[1], [1]], {"broadcast": 1}, "attribute 'broadcast' is not supported"),
        ("Clip", [[1.0]], {"max": 0.0}, "attribute 'max' is not supported"),
        ("Constant", [], {"value_string": "a"}, "attribute 'value_string' is not supported"),
        ("Neg", [[1], [1]], {}, "takes at most 1"),
    ],
)
def test_refusal(operator, inputs, attributes, message):
    with pytest.raises(ValueError, match=message):
        run(operator, *inputs, **attributes)


def test_exported_corners(tmp_path):
    sd = nd.SameDiff()
    x, empty = sd.placeHolder("x", "f4", (None,)), sd.placeHolder("empty", "f4", (2, None))
    outputs = [x[-9:-9:-1], x[-9::-1], x[9:-9:-2], nd.cumprod(empty, 1), nd.cumprod(empty, 0)]
    feeds = {"x": F4([0, 1, 2, 3]), "empty": np.empty((2, 0), "f4")}
    loaded = round_trip(tmp_path / "model.onnx", outputs, feeds)
    assert loaded.output(feeds, outputs[1].name)[outputs[1].name].size == 0


def test_an_initializer_is_the_default_of_its_input():
    given = model([helper.make_node("Cast", ["n"], ["y"], to=TensorProto.FLOAT)])
    given.ir_version = 8
    given.graph.initializer.append(numpy_helper.from_array(np.array([1, 2]), "n"))
    given.graph.input[0].CopyFrom(helper.make_tensor_value_info("n", TensorProto.INT64, [2]))
    session = onnxruntime.InferenceSession(given.SerializeToString())
    for feeds in ({}, {"n": np.array([5, 6])}):
        assert load(given).output(feeds, "y")["y"].tolist() == session.run(None, feeds)[0].tolist()


def test_damage_is_named(tmp_path):
    assert not Backend.is_compatible(ModelProto())
    assert Backend.is_compatible(nested(2, 2)) and not Backend.is_compatible(nested(25, 2))
    data = model([helper.make_node("Neg", ["x"], ["y"], name="name")]).SerializeToString()
    with pytest.raises(ValueError, match="is not UTF-8"):
        load(data.replace(b"name", b"na\xff\xfe"))
    F4([10, 20, 30]).tofile(tmp_path / "w.bin")
    given = external("w.bin")
    given.graph.initializer[0].external_data.add(key="length", value="12")
    (tmp_path / "model.onnx").write_bytes(given.SerializeToString())
    with pytest.raises(ValueError, match="the length 12, but its shape needs 8"):
        load(tmp_path / "model.onnx")


def doubling(depth, *nodes):
    """Functions that each call the next twice, and at last ``nodes``."""
    given = nested(depth, 2)
    del given.functions[-1].node[:]
    given.functions[-1].node.extend(nodes)
    return given


def test_a_model_past_the_limits_is_refused_unbuilt(tmp_path):
    large = numpy_helper.from_array(np.zeros(1 << 20, "f4"))
    by_reference = doubling(15, helper.make_node("Constant", [], ["y"]))
    for function in by_reference.functions:
        function.attribute.append("value")
        for node in function.node:
            node.attribute.add(name="value", ref_attr_name="value", type=AttributeProto.TENSOR)
    by_reference.graph.node[0].attribute.append(helper.make_attribute("value", large))
    models = [
        doubling(10, helper.make_node("Sum", ["x"] * 2000, ["y"])),
        doubling(15, helper.make_node("Constant", [], ["y"], value=large)),
        doubling(16, helper.make_node("Constant", [], ["y"], value_ints=[0] * 100_000)),
        doubling(30),
        by_reference,
    ]
    for index, given in enumerate(models):
        (tmp_path / f"{index}.onnx").write_bytes(given.SerializeToString())
    code = """
        import glob, resource
        from nd4numba.onnx import load
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        nd.SameDiff.addOp = nd.SameDiff.adopt = None
        for path in glob.glob("*.onnx"):
            try:
                load(path)
            except ValueError as error:
                print(error)
    """
    pytest.importorskip("resource")
    assert python(code, tmp_path).count("the limit of") == len(models)
