"""ND4J's getters, setters and small descriptors."""

import numpy as np
import pytest

import nd4numba as nd
from nd4numba import ops

X = np.array([[1.0, 2.0], [3.0, 5.0]])


def test_setters_change_the_result():
    op, z = ops.Dot(X), np.empty((2, 1))
    op.setY(2 * X)
    op.defineDimensions(-1)
    op.setKeepDims(True)
    op.setZ(z)
    assert op.exec() is z and z.tolist() == [[10], [68]]
    assert op.isKeepDims() and not op.isComplexAccumulation()
    assert ops.Dot(X, X, 1, allDistances=True).isComplexAccumulation()
    assert (op.getInputArgument(0) is X, op.getInputArgument(1)[0, 0]) == (True, 2)
    with pytest.raises(IndexError, match="input 2"):
        op.getInputArgument(2)


def test_all_pairs_of_two_scalars():
    got = ops.ManhattanDistance(2.0, 5.0, allDistances=True).exec()
    assert (type(got), got.tolist()) == (np.ndarray, [[3]])


def test_values_by_name():
    assert ops.Variance(X, biasCorrected=False).getValue("biasCorrected") is False
    assert ops.PRelu(X, [1], [1]).getValue("sharedAxes") == (1,)
    assert ops.AlphaDropOut(X, 0, 2, 3, 1).getValue("alphaPrime") == 3
    condition = ops.Conditions.epsEquals(4, 0.5)
    assert (condition.getValue(), condition.epsThreshold()) == (4, 0.5)


def test_conditions_have_nd4j_s_numbers():
    names = """epsEquals epsNotEquals lessThan greaterThan lessThanOrEqual greaterThanOrEqual
        absLessThan absGreaterThan isInfinite isNan equals notEquals absGreaterThanOrEqual
        absLessThanOrEqual isFinite notFinite"""
    assert [getattr(ops.Conditions, name)().conditionNum() for name in names.split()] == [
        *range(16)
    ]


def test_in_place():
    x = X.copy()
    assert not ops.ScalarAdd(x, 1).isInPlace()
    assert ops.ScalarAdd(x, 1, inPlace=True).isInPlace() and ops.ScalarAdd(x, 1, z=x).isInPlace()
    assert ops.UniformDistribution(shape=2).isInPlace()


def test_three_array_generators():
    triples = {c for c in ops.REGISTRY.values() if hasattr(c, "seed") and c().isTripleArgRngOp()}
    assert {cls.__name__.removesuffix("Ex").removesuffix("Distribution") for cls in triples} == {
        "Gaussian",
        "LogNormal",
        "TruncatedNormal",
        "Binomial",
    }


def test_the_generic_form():
    x = X.copy()
    custom = ops.Pow(x, 2.0, inPlace=True).toCustomOp()
    assert (custom.iArgs, custom.tArgs, custom.isInplaceCall()) == ([], [2.0], True)
    assert custom.inputArguments()[0] is x and custom.outputArguments() == []
    custom.exec()
    assert custom.outputArguments()[0] is x and x.tolist() == [[1, 4], [9, 25]]
    assert ops.Pow(x, 3).toCustomOp().iArgs == [3]


def test_shape_descriptors():
    descriptor = ops.LongShapeDescriptor.fromShape([2, 3], "f4")
    assert descriptor.asDataType("i2") == ops.LongShapeDescriptor((2, 3), np.dtype("i2"))
    assert not descriptor.isEmpty() and descriptor.fromShape([2, 0], "f4").isEmpty()


def test_names_in_a_graph():
    sd = nd.SameDiff()
    op = ops.Dot(sd.var("a", X), sd.var("b", X))
    assert (op.xVertexId, op.yVertexId, op.ownName) == ("a", "b", "dot")
    assert op.ownNameSetWithDefault
    assert [variable.name for variable in op.outputVariables("total")] == ["total"]
    assert sd.output(None, "total")["total"] == 39
    assert ops.Sum().onnxNames() == ["ReduceSum"]


def test_an_instance_gets_an_id_once():
    first, second = ops.Sum(), ops.Sum()
    first.setInstanceId(), second.setInstanceId()
    name = first.ownName
    first.setInstanceId()
    assert name == first.ownName != second.ownName and first.ownNameSetWithDefault


def test_members_of_whole_families():
    for cls in (ops.Entropy, ops.Variance, ops.IsNaN, ops.Sum, ops.ArgMax, ops.CountZero):
        op = cls(X)
        assert (op.isComplex, op.isComplexAccumulation(), op.scalarValue) == (False, False, None)
    for op in (ops.Linspace(0, 1, 5), ops.Range(0, 5, 1), ops.UniformDistribution(shape=(5,))):
        assert (op.shape, op.isTripleArgRngOp()) == ((5,), False)
        assert op.dimensions is op.scalarValue is None
        op.defineDimensions(0)
        assert (op.dimensions, op.exec().shape) == ((0,), (5,))


def test_java_s_blank_variance():
    for cls, expected in ((ops.Variance, 4), (ops.StandardDeviation, 2)):
        op = cls(False)
        op.setX([1.0, 5.0])
        assert (op.isBiasCorrected(), op.exec()) == (False, expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda sd, z: ops.Entropy(X, z, 1),
        lambda sd, z: ops.Entropy(X, z),
        lambda sd, z: ops.Entropy(sd, sd.var("v", X)),
        lambda sd, z: ops.Sum(X, True, 1),
        lambda sd, z: ops.Dot(X, X, z, 1),
        lambda sd, z: ops.Linspace(sd, 0, 1, 5),
    ],
)
def test_java_s_overloads_get_the_python_spelling(make):
    with pytest.raises(TypeError, match=r"the Python spelling is \w+\((x|from_), "):
        make(nd.SameDiff(), np.empty(2))


def test_linspace_takes_from_to_and_length():
    assert ops.Linspace(0.0, 5, 2).exec().tolist() == [0, 5]


def test_a_cell_may_be_run_twice():
    def cell(name):
        class Mine(ops.Sum, name=name):
            pass

        return Mine

    cell("mine")
    second = cell("mine")
    assert ops.REGISTRY.pop("mine") is second and second(X).exec() == 11
    with pytest.raises(ValueError, match="already exists"):
        cell("var")


def test_a_shift_keeps_sufficient_statistics_accurate():
    x, shift = np.float32([4096, 4097, 4098]), np.float32(4096)
    sums = ops.SufficientStatistics(x, shift=shift).exec()
    expected = pytest.approx((4097, 2 / 3))
    assert ops.NormalizeMoments(*sums, shift=shift).exec() == nd.moments(x) == expected
