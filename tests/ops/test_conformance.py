"""ND4J's catalogue and the values that its own tests expect."""

import json

import numpy as np
import pytest
from support.stock import conformance_cases, decoded, shared_file

import nd4numba as nd
from nd4numba import ops

# Where ND4J's name is not that of the standard operator with the same meaning.
STANDARD_NAMES = {
    "Sum": "ReduceSum",
    "Norm": "ReduceL2",
    "DivScalar": "Div",
    "AndScalar": "And",
    "OrScalar": "Or",
    "Xor_scalar": "Xor",
}


@pytest.mark.parametrize("case", conformance_cases(gradients=False))
def test_value(case):
    keywords = {key: decoded(value) for key, value in case["kwargs"].items()}
    got, expected = (
        getattr(nd, case["op"])(*decoded(case["args"]), **keywords),
        decoded(case["expected"]),
    )
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(
        np.asarray(got, "f8"), np.asarray(expected, "f8"), case["rtol"], case["atol"]
    )


def test_the_catalogue_is_complete():
    catalogue = json.loads(shared_file("nd4j/catalogue.json"))
    assert {entry["op_name"] for entry in catalogue} == ops.REGISTRY.keys()
    for entry in catalogue:
        op = getattr(ops, entry["class"])()
        assert ops.lookup(entry["op_name"]) is type(op)
        assert (op.opNum(), op.opType().name) == (entry["op_num"], entry["op_type"])
        if entry["onnx_name"] is not None:
            assert op.onnxName() == STANDARD_NAMES.get(entry["onnx_name"], entry["onnx_name"])
        if entry["tensorflow_name"] is not None:
            given = entry["tensorflow_name"]
            assert op.tensorflowName() == {"DivScalar": "Div"}.get(given, given)


@pytest.mark.parametrize("case", conformance_cases(gradients=True))
def test_gradient(case):
    keywords = {key: decoded(value) for key, value in case["kwargs"].items()}
    function, incoming = getattr(nd, case["op"]), decoded(case["grad_output"])
    got = nd.grad(lambda *args: nd.sum(function(*args, **keywords) * incoming))(
        *decoded(case["args"])
    )
    np.testing.assert_allclose(
        got, decoded(case["expected"]), case["rtol"], case["atol"], strict=False
    )
