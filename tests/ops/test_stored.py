"""Pickles and ONNX files that c34dd44 wrote, with the results that it got from them."""

import json
import pickle

import numpy as np
import onnx
import pytest
from models import make_stored
from support.stock import ROOT

import nd4numba as nd
from nd4numba import ops
from nd4numba.onnx import load, save
from nd4numba.ops import schema

MODELS = ROOT / "tests" / "models"


@pytest.fixture
def released():
    return pickle.loads((MODELS / "released.pickle").read_bytes())


def assert_as_released(results):
    with np.load(MODELS / "released.npz") as expected:
        for name, got in results.items():
            got, wanted = np.ma.filled(got, -7), expected[name]
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
            # Another CPU may round the last bit another way.
            np.testing.assert_allclose(
                got, wanted, 1e-6 if got.dtype == "f4" else 1e-14, err_msg=name
            )


def descriptions(path):
    nodes = onnx.load(path).graph.node
    return [json.loads(n.attribute[0].s) for n in nodes if n.domain == "org.nd4numba"]


def test_pickled_ops(released):
    loose, blank, _ = released
    assert len(loose) == 100 and loose["already run"].note == "the user's own"
    assert all(op == type(op)() for op in blank) and len(blank) == 93
    earlier = loose["already run"].z
    results = {name: op.exec() for name, op in loose.items()}
    assert results["already run"] is not earlier
    assert_as_released(
        {n: np.concatenate(r, None) if isinstance(r, tuple) else r for n, r in results.items()}
    )


def test_a_pickled_graph(released):
    sd = released[2]
    assert_as_released(sd.output(None, make_stored.outputs(sd)))


def test_an_onnx_file():
    results = load(MODELS / "released.onnx").output(None)
    assert len(results) > 120
    assert_as_released(results)


def test_today_s_files_are_in_the_same_format(released, tmp_path):
    sd = released[2]
    for graph in (sd, make_stored.graph()):
        save(graph, tmp_path / "model.onnx", make_stored.saved_outputs(sd))
        assert descriptions(tmp_path / "model.onnx") == descriptions(MODELS / "released.onnx")


def test_the_schema_names_every_field():
    made = [*make_stored.loose_ops().values(), *make_stored.graph().ops()]
    made += [cls() for cls in ops.REGISTRY.values()]
    assert {name for op in made for name in op.__getstate__()} - schema.FIELDS.keys() == {"note"}


def test_the_gradient_of_sufficient_statistics_can_be_saved_and_loaded(tmp_path):
    sd = nd.SameDiff()
    x = sd.var("x", make_stored.X)
    sd.setLossVariables(ops.SufficientStatistics(x, 0, 1.5).outputVariables()[2])
    save(sd, tmp_path / "model.onnx", [sd.grad("x")])
    (got,) = load(tmp_path / "model.onnx").output(None).values()
    np.testing.assert_allclose(got, 2 * (make_stored.X - 1.5))
