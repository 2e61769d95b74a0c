"""The descriptor layer, and where the classes follow ND4J rather than NumPy."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from support import reference
from support.checks import check
from support.distributions import DISTRIBUTIONS
from support.stock import assert_close, is_float, python, relaid, shapes_and_axes, values
from support.variants import pick, variant

import nd4numba as nd
from nd4numba import ops
from nd4numba.functions.registry import FUNCTIONS
from nd4numba.warming import examples

FORMULAS = {
    s.op: name
    for name, s in FUNCTIONS.items()
    if name in reference.REDUCTIONS and s.op in ops.REGISTRY.values()
}
# Each of these has a test of its own, here or beside this file, with its formula.
OTHERS = """EqualsWithEps Moments SufficientStatistics NormalizeMoments CumSum CumProd PRelu
    RectifiedLinearDerivative Linspace Range"""


def test_every_op_has_a_reference():
    tables = (
        reference.SEARCHES,
        reference.COMPARISONS,
        reference.ARITHMETIC,
        DISTRIBUTIONS,
        OTHERS.split(),
    )
    covered = {cls.__name__ for cls in FORMULAS}.union(*tables)
    assert covered == {cls.__name__ for cls in ops.REGISTRY.values()}


@pytest.mark.parametrize("cls", FORMULAS, ids=lambda cls: cls.__name__)
@given(case=shapes_and_axes(most=600))
def test_reduction(cls, case):
    rng, shape, axes = case
    name, dtype = FORMULAS[cls], pick(rng, [np.dtype(code) for code in ("f4", "f8", "i2")])
    if rng.random() < 0.3:
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
    positive = "entropy" in name or "jaccard" in name
    inputs = [
        values(rng, shape, dtype, is_float(dtype) and not positive and rng.random() < 0.3, positive)
        for _ in cls.inputs
    ]
    options = {"biasCorrected": False} if name in ("var", "std") else {}
    op = cls(*(relaid(rng, x) for x in inputs), axes, **options)
    (declared,) = op.calculateOutputShape()
    got = op.exec()
    assert got is op.z
    assert (got.shape, got.dtype) == (declared.shape, declared.dataType)
    assert cls().calculateOutputDataTypes([dtype] * len(inputs)) == [got.dtype] == [op.resultType()]
    if op.opType().name == "REDUCE_SAME":
        assert got.dtype == dtype
    check(name, inputs, axes, got)
    if all(shape[axis] == 1 for axis in axes):
        check(name, inputs, axes, op.noOp())
        assert not np.shares_memory(op.noOp(), op.x)


@pytest.mark.parametrize("name", reference.SEARCHES)
@pytest.mark.parametrize("mode", reference.CONDITIONS)
def test_condition(name, mode):
    rng = np.random.default_rng(0)
    for dtype, value in (("f4", 1), ("i1", -1.5)):
        x = values(rng, (5, 40, 33), dtype, specials=True)
        factory = getattr(ops.Conditions, mode)
        condition = factory() if mode.startswith("is") or mode == "notFinite" else factory(value)
        assert condition.conditionNum() == list(reference.CONDITIONS).index(mode)
        for axes in ((0,), (2,), (0, 2), (0, 1, 2)):
            rows, shape = reference.slices(reference.CONDITIONS[mode](x.astype("f8"), value), axes)
            expected = np.reshape([reference.SEARCHES[name](row) for row in rows], shape)
            np.testing.assert_array_equal(
                getattr(ops, name)(relaid(rng, x), condition, axes).exec(), expected
            )


def scalars_for(rng, x):
    """One scalar, or one for each row; and the same as they broadcast."""
    if x.ndim and rng.random() < 0.4:
        each = values(rng, x.shape[:-1], x.dtype, specials=True)
        return each, -1, each[..., None]
    one = values(rng, (), x.dtype, specials=rng.random() < 0.2)
    return one[()], None, one


@pytest.mark.parametrize("name", reference.COMPARISONS)
@given(case=shapes_and_axes(empty=True))
def test_comparison(name, case):
    rng, shape, _ = case
    x = values(rng, shape, variant(rng, name).dtype, specials=True)
    scalar, dimensions, spread = scalars_for(rng, x)
    if not is_float(x.dtype) and dimensions is None and rng.random() < 0.6:
        scalar = spread = pick(rng, [2.5, -0.5, 2**63 - 1, 2**63, -(2**63), 1e30, np.nan, 300])
    got = getattr(ops, name)(relaid(rng, x), scalar, dimensions=dimensions).exec()
    assert got.dtype == (x.dtype if name == "Step" else bool)
    with np.errstate(invalid="ignore"):
        expected = reference.COMPARISONS[name](
            reference.wide(x), reference.wide(np.asarray(spread))
        )
    np.testing.assert_array_equal(got.astype(bool), expected)


@pytest.mark.parametrize("name", reference.ARITHMETIC)
@given(case=shapes_and_axes(most=2000, empty=True))
def test_arithmetic(name, case):
    rng, shape, _ = case
    dtype = variant(rng, name).dtype
    x = values(rng, shape, "u1" if dtype == np.dtype(bool) else dtype, specials=True)
    scalar, dimensions, spread = scalars_for(rng, x)
    in_place = rng.random() < 0.3 and name != "LogX"
    op = getattr(ops, name)(relaid(rng, x), scalar, dimensions=dimensions, inPlace=in_place)
    got = op.exec()
    assert (got is op.x) == in_place
    floating, integer = reference.ARITHMETIC[name]
    if is_float(got.dtype):
        with np.errstate(all="ignore"):
            expected = floating(reference.wide(x), reference.wide(spread))
        assert_close(got, expected, 8 if name == "PowDerivative" else 1)
    else:
        least = np.iinfo(x.dtype).min
        pairs = zip(
            x.ravel().tolist(), np.broadcast_to(spread, shape).ravel().tolist(), strict=True
        )
        wanted = [
            None if name == "PowDerivative" and s == least != 0 else int(integer(a, s)) % 2**64
            for a, s in pairs
        ]
        defined = [value is not None for value in wanted]
        expected = np.array([value or 0 for value in wanted], "u8").astype(x.dtype)
        np.testing.assert_array_equal(got.ravel()[defined], expected[defined])


def test_powers_and_remainders_over_the_whole_range():
    x = np.exp(np.random.default_rng(0).uniform(-740, 709, 20_000))
    x = np.concatenate([x, -x, np.linspace(-3, 3, 20_001)])
    with np.errstate(all="ignore"):
        for s in (3, -2, 0.5, 0.37, -7.3, 31, 100.5):
            assert_close(ops.Pow(x, s).exec(), reference.wide(x) ** s, 1)
        for s in (0.3, -7, 1e-300, 1e300):
            np.testing.assert_array_equal(ops.ScalarFMod(x, s).exec(), np.fmod(x, s))
            np.testing.assert_array_equal(
                ops.ScalarRemainder(x, s).exec(), reference.ARITHMETIC["ScalarRemainder"][0](x, s)
            )
    whole = np.arange(1.0, 2000)
    np.testing.assert_array_equal(ops.Pow(whole, 3).exec(), whole * whole * whole)
    np.testing.assert_array_equal(ops.LogX(10 ** np.arange(19), 10).exec(), np.arange(19))


def test_scalar_eps():
    assert nd.scalar_eps(np.float32([0.1, np.inf, np.nan]), 0.1, eps=0).tolist() == [
        True,
        False,
        False,
    ]
    assert nd.scalar_eps([np.inf], np.inf).all()
    assert nd.scalar_eps(np.uint8([2, 3, 255]), 2.5, eps=0.5).tolist() == [True, True, False]
    x = np.array([[1.0, 2.0], [3.0, 1.0]])
    op = ops.ScalarEps(x, 1)
    first = op.exec()
    op.setDimension(1)
    op.setScalar([2, 3])
    assert (op.getDimension(), op.exec().tolist()) == ((1,), [[False, True], [True, False]])
    assert first.tolist() == [[True, False], [False, True]]
    assert nd.scalar_eps(x, [3, 2], axis=0).tolist() == [[False, True], [True, False]]
    assert nd.scalar_eps(np.ma.masked_equal(x, 2), 1).tolist() == [[True, None], [False, True]]


def test_nd4j_conventions():
    x = np.arange(6.0).reshape(2, 3)
    assert ops.Variance(x, 0).exec().tolist() == [4.5] * 3
    assert ops.Variance(x[:1], 0).exec().tolist() == [0] * 3
    assert np.isnan(ops.Variance([np.nan]).noOp())
    for whole in (None, (), [2**31 - 1]):
        assert ops.Sum(x, whole).exec() == 15
        assert ops.Sum(x, whole).dimensions is None
    assert ops.Sum(x, (-1, 1, 0)).dimensions == (0, 1)
    assert ops.SquaredNorm(x, isEmptyReduce=True).exec().tolist() == (x * x).tolist()
    assert ops.Sum(np.int8([100, 100])).exec() == -56
    assert ops.Max(np.zeros((0, 2)), 0).exec().tolist() == [-np.inf] * 2
    assert [cls(np.zeros(0, "i1")).exec() for cls in (ops.Min, ops.AMin, ops.AMax)] == [127, 127, 0]
    assert ops.CumSum(x, exclusive=True, reverse=True).exec().tolist() == [[15, 14, 12], [9, 5, 0]]
    assert ops.CumProd(x + 1, 1).exec().tolist() == [[1, 2, 6], [4, 20, 120]]
    assert (ops.IsNaN().emptyValue(), ops.All().emptyValue()) == (False, True)


def test_the_three_forms_of_a_pair():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 3, 4)), rng.random((3, 2, 4))
    np.testing.assert_allclose(ops.Dot(x, y, 2).exec(), (x * y.reshape(2, 3, 4)).sum(2))
    np.testing.assert_allclose(ops.Dot(x, y).exec(), x.ravel() @ y.ravel())
    np.testing.assert_allclose(
        ops.Dot(x, y[:, 0, 0], 1, keepDims=True).exec(), (x * y[:, :1, 0]).sum(1, keepdims=True)
    )
    z = np.empty((6, 6), order="F")
    ops.EuclideanDistance(x, y, 2, allDistances=True, z=z).exec()
    np.testing.assert_allclose(z, np.linalg.norm(x.reshape(6, 1, 4) - y.reshape(6, 4), axis=2))
    with pytest.raises(ValueError, match=r"Dot: x of shape .* do not pair up"):
        ops.Dot(x, x[:, :1], 2).exec()
    left, right = [1, 1e9, np.inf, np.inf, np.nan, 0], [1 + 1e-6, 1e9 + 1, np.inf, 5, np.nan, 1e-4]
    assert ops.EqualsWithEps(left, right).exec() == 3


def test_ops_of_several_arrays():
    x = np.random.default_rng(0).normal(size=(5, 3, 4))
    np.testing.assert_allclose(ops.Moments(x, (0, 2)).exec(), (x.mean((0, 2)), x.var((0, 2))))
    count, first, second = ops.SufficientStatistics(x, (0, 2), shift=0.5).exec()
    assert count.shape == () and count == 20
    np.testing.assert_allclose(
        [first, second], [((x - 0.5) ** power).sum((0, 2)) for power in (1, 2)]
    )
    np.testing.assert_allclose(
        ops.NormalizeMoments(count, first, second, 0.5).exec(), (x.mean((0, 2)), x.var((0, 2)))
    )
    assert [part.item() for part in ops.SufficientStatistics(np.int32([1, 5])).exec()] == [2, 6, 26]
    alpha = np.array([[1.0], [2.0], [3.0]])
    np.testing.assert_array_equal(ops.PRelu(x, alpha, [2]).exec(), np.where(x < 0, alpha * x, x))
    np.testing.assert_array_equal(
        ops.RectifiedLinearDerivative(x, x[::-1]).exec(), np.where(x > 0, x[::-1], 0)
    )


@pytest.mark.parametrize("cls", ops.REGISTRY.values(), ids=lambda cls: cls.__name__)
def test_members(cls):
    assert cls().calculateOutputShape() == []
    with pytest.raises(ValueError, match=cls.__name__):
        cls().exec()
    x = np.float32([[0.25, 0.5], [2, 0.125]])
    op = next(examples(cls, x))
    assert op.validateDataTypes()
    twins = [op.dup(), copy.deepcopy(op), pickle.loads(pickle.dumps(op))]
    assert all(twin == op and hash(twin) == hash(op) for twin in twins)
    assert op != cls()
    assert repr(op).startswith(cls.__name__) and str(op) == op.toCustomOp().opName()
    rebuilt = cls()
    rebuilt.x, rebuilt.y = op.x, op.y
    rebuilt.setPropertiesForFunction(op.propertiesForFunction())
    rebuilt.setExtraArgs(op.extraArgs)
    declared, custom = op.calculateOutputShape(), op.toCustomOp()
    results = [
        one.exec() if cls.output_count > 1 else (one.exec(),)
        for one in (op, rebuilt, custom, *twins)
    ]
    assert [(z.shape, z.dtype) for z in results[0]] == [(d.shape, d.dataType) for d in declared]
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])
    assert x.tolist() == [[0.25, 0.5], [2, 0.125]]


def test_a_blank_op_is_filled_in():
    op = ops.Variance()
    op.setDimensions(-1)
    op.setX(np.float32([[1, 3]]))
    op.setBiasCorrected(False)
    assert (op.dimensions, op.isBiasCorrected(), op.exec().tolist(), op.getFinalResult()) == (
        (1,),
        False,
        [1],
        1,
    )
    assert ops.Sum(op.x, 0) != ops.Sum(op.x, 1)
    with pytest.raises(AttributeError, match="no property"):
        op.setValueFor("keepdims", True)
    op.clearArrays()
    with pytest.raises(ValueError, match="no result yet"):
        op.getFinalResult()


def test_names():
    assert (ops.Sum().onnxName(), ops.Norm2().onnxName(), ops.IsNaN().onnxName()) == (
        "ReduceSum",
        "ReduceL2",
        "hasNaNs",
    )
    assert ops.Mean().tensorflowNames() == ["Mean"]
    assert ops.ScalarEps().getOpType() is ops.OpType.SCALAR
    for call in (
        ops.Entropy().onnxName,
        ops.Variance().tensorflowName,
        lambda: ops.lookup("nothing"),
    ):
        with pytest.raises(nd.NoOpNameFoundError):
            call()


def test_describing_compiles_nothing(tmp_path):
    code = """
        from nd4numba.warming import examples
        huge = np.broadcast_to(np.float32(1), (10**6, 10**6))
        made = [next(examples(cls, huge)) for cls in nd.ops.REGISTRY.values()]
        print(all(len(op.calculateOutputShape()) == op.getNumOutputs() for op in made))
    """
    assert python(code, NUMBA_CACHE_DIR=tmp_path) == "True"
    assert not list(tmp_path.iterdir())
