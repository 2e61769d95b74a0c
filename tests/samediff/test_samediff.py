"""Building, editing and evaluating graphs."""

import tracemalloc

import numpy as np
import pytest
from support.stock import python

import nd4numba as nd
from nd4numba import ops
from nd4numba.warming import examples

X = np.arange(1.0, 13).reshape(4, 3) / 16


@pytest.fixture
def p():
    return nd.SameDiff().placeHolder("p", "float64", (None, 3))


def test_a_loss_and_its_gradient(p):
    sd = p.sameDiff
    w = sd.var("w", np.array([1.0, 2, 0.5]))
    unused = sd.var("unused", np.ones(2, "f4"))
    loss = nd.mean(nd.entropy(p * w, axis=1)).rename("loss")
    sd.setLossVariables("loss")
    for batch in (X, X[:1]):
        q = batch * w.getArr()
        assert loss.eval({"p": batch}) == pytest.approx(-(q * np.log(q)).sum(1).mean())
        got = sd.calculateGradients({p: batch})
        np.testing.assert_allclose(got["w"], (-(np.log(q) + 1) * batch).mean(0))
        np.testing.assert_array_equal(got["unused"], np.zeros(2, unused.dtype), strict=True)
        w.setArray([3, 1, 2])
    assert "entropy(multiply) over (1,)" in sd.summary()
    assert sd.grad("w").name == "w-grad"


@pytest.mark.parametrize("cls", ops.REGISTRY.values(), ids=lambda cls: cls.__name__)
def test_every_class_is_a_node(cls):
    sd = nd.SameDiff()
    eager, op = next(examples(cls, X)), next(examples(cls, sd.var("x", X)))
    outputs = sd.addOp(op)
    assert op.calculateOutputShape() == eager.calculateOutputShape()
    np.testing.assert_equal(list(sd.output({}, outputs).values()), eager.compute())
    gradients = op.doDiff([np.ones(out.shape) for out in outputs])
    assert [g.eval().shape for g in gradients] == [x.shape for x in op.args()]


def test_shapes_are_inferred(p):
    assert nd.var(p, axis=1, keepdims=True).shape == (None, 1)
    assert nd.cosine_similarity(p, np.ones(3), axis=0).shape == (3,)
    assert nd.cumsum(p).shape == (None,)
    assert nd.scalar_eps(p, 1).dtype == bool
    assert [v.shape for v in nd.aggregate(p, ["min", "argmax"], 0).values()] == [(3,), (3,)]
    assert (p.astype("f4") * 2.5).dtype == "f4"
    assert (p[:, None, 1:] @ np.ones((2, 5))).shape == (None, 1, 5)
    assert np.concatenate([p, p], 1).shape == (None, 6)
    flat = p.reshape(np.shape(p)[0] * 3)
    assert (flat.shape, flat.eval({"p": X}).shape) == ((None,), (12,))
    anything = p.sameDiff.placeHolder("anything", "f8")
    assert nd.sum(anything, axis=-1).eval({"anything": X}).tolist() == X.sum(1).tolist()


@pytest.mark.parametrize(
    "mistake, error",
    [
        (lambda p: nd.sum(p, axis=2), np.exceptions.AxisError),
        (lambda p: p + np.ones(4), ValueError),
        (lambda p: p @ np.ones(4), ValueError),
        (lambda p: p[:, 3], IndexError),
        (lambda p: nd.mean(p, dtype="i4"), TypeError),
        (lambda p: nd.sum(p, out=np.empty(())), TypeError),
        (lambda p: p + nd.SameDiff().var("q", 1.0), ValueError),
        (lambda p: p.sameDiff.var("p", 1.0), ValueError),
        (lambda p: bool(p > 0), TypeError),
        (lambda p: nd.sum(p).eval(), ValueError),
        (lambda p: p.eval({"p": X.T}), ValueError),
        (lambda p: p.eval({"q": X}), KeyError),
        (lambda p: p.eval({"p": np.ma.masked_less(X, 0.5)}), TypeError),
        (lambda p: p.sameDiff.calculateGradients({"p": X}, "p"), ValueError),
    ],
)
def test_a_mistake_is_reported_where_it_is_made(p, mistake, error):
    with pytest.raises(error):
        mistake(p)


def test_graph_members(p):
    sd = p.sameDiff
    q = sd.var("q", X)
    op = ops.Dot(p, q, 1)
    assert (op.args(), op.argNames(), op.larg(), op.rarg()) == ([p, q], ["p", "q"], p, q)
    assert (op.xVertexId, op.zVertexId, op.ownName, op.outputVariablesNames()) == (
        "p",
        "dot",
        "dot",
        ["dot"],
    )
    total = nd.sum(op.outputVariable(), axis=0)
    op.replaceArg(0, q)
    assert total.eval() == (X * X).sum()
    with pytest.raises(ValueError, match="cycle"):
        op.replaceArg(0, total)
    op.setDimensions(0)
    assert op.outputVariable()[0].shape == ()
    assert op.outputVariable().shape == (3,)
    with pytest.raises(np.exceptions.AxisError):
        op.setDimensions(0, 1)
    assert (op.dimensions, op.outputVariable().shape) == ((0,), (3,))
    op.diff([np.ones(3)])
    np.testing.assert_array_equal(q.gradient.eval(), 2 * X)
    assert op.dup().ownName == "dot_1"
    (slope,) = ops.Entropy.grad(sd, q, sd.constant(np.ones(4)), (1,))
    np.testing.assert_allclose(slope.eval(), -np.log(X) - 1)
    assert ops.Sum(X).args() is None


def test_results_never_alias_inputs(p):
    assert not np.shares_memory(p.T.eval({"p": X}), X)


def test_intermediates_are_freed(p):
    x, chain = np.ones((300_000, 3)), p
    for _ in range(30):
        chain = chain * 1.01
    tracemalloc.start()
    chain.eval({"p": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * x.nbytes


def test_a_chain_of_100_000_nodes():
    def chain(x):
        for _ in range(50_000):
            x = -x * 1.00001
        return nd.sum(x)

    assert nd.grad(chain)(np.ones(2)) == pytest.approx(1.00001**50_000)


def test_extras_load_on_demand():
    code = """
        import sys, nd4numba as nd  # import nd4numba
        extras = {"onnx", "tensorflow", "tensorboard", "dask", "torch", "xarray"}
        print(sorted(extras & set(sys.modules)))
        sys.modules["onnx"] = sys.modules["tensorboard"] = None
        for name in ("onnx", "tensorflow"):
            try:
                getattr(nd, name)
            except ImportError as error:
                print(f'pip install "nd4numba[{name}]"' in str(error))
    """
    assert python(code).split() == ["[]", "True", "True"]


@pytest.mark.parametrize(
    "step", [lambda v: v[:], lambda v: v[...], lambda v: v.astype("f8"), lambda v: v.reshape(2)]
)
def test_a_step_that_changes_nothing_gives_a_new_variable(step):
    v = nd.SameDiff().var("v", np.ones(2))
    assert (step(v).rename("w").name, v.name) == ("w", "v")
