"""Small ONNX models, and a check of what we export against onnxruntime."""

import itertools

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from nd4numba.onnx import load, save


def round_trip(path, outputs, feeds):
    graph, names = outputs[0].sameDiff, [output.name for output in outputs]
    expected = graph.output(feeds, names)
    save(graph, path, outputs=names)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feeds = {given.name: feeds[given.name] for given in session.get_inputs()}
    loaded = load(path)
    for got in (session.run(names, feeds), loaded.output(feeds, names).values()):
        for output, value in zip(outputs, got, strict=True):
            tolerance = {2: 2e-3, 4: 1e-5}.get(value.dtype.itemsize, 1e-11)
            np.testing.assert_allclose(
                value,
                expected[output.name],
                tolerance,
                tolerance,
                err_msg=repr(output.op),
                strict=True,
            )
    return loaded


def model(nodes, initializers=(), functions=(), opset=18):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy")
    graph = helper.make_graph(nodes, "test", [x], [y], initializers)
    opsets = [
        helper.make_opsetid("", opset),
        helper.make_opsetid("local", 1),
        helper.make_opsetid("org.nd4numba", 1),
    ]
    return helper.make_model(graph, opset_imports=opsets, functions=functions)


def nested(depth, calls, last="Neg"):
    """Functions that each call the next one ``calls`` times."""

    def call(level, source, target):
        return helper.make_node(
            f"F{level}" if level < depth else last,
            [source],
            [target],
            domain="local" * (level < depth or last != "Neg"),
        )

    names = ["x", *(f"t{i}" for i in range(calls - 1)), "y"]
    bodies = [
        [call(level + 1, *pair) for pair in itertools.pairwise(names)] for level in range(depth)
    ]
    functions = [
        helper.make_function("local", f"F{level}", ["x"], ["y"], body, [])
        for level, body in enumerate(bodies)
    ]
    return model([call(0, "x", "y")], functions=functions)


def external(location):
    tensor = TensorProto(
        name="w", data_type=TensorProto.FLOAT, dims=[2], data_location=TensorProto.EXTERNAL
    )
    tensor.external_data.add(key="location", value=str(location))
    return model([helper.make_node("Add", ["x", "w"], ["y"])], [tensor])
