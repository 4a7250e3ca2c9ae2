"""batch_norm."""

import numpy as np
import pytest
import reference
from helpers import LENGTHS, assert_close, assert_same, check, normal, planted, positive, refuses
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from layouts import WRITABLE_LAYOUTS
from numpy import inf, nan
from numpy.exceptions import AxisError

from opsmith import npx

both_modes = pytest.mark.parametrize("training", [False, True], ids=["inference", "training"])
X = normal(4, 3, 5)
NAMES = ["gamma", "beta", "running_mean", "running_var"]


def parameters(*shape, dtype="float32"):
    """Return a fresh gamma, beta, running mean and running variance."""
    signed = [normal(*shape, dtype=dtype, seed=seed) for seed in (1, 2, 3)]
    return [*signed, positive(*shape, dtype=dtype)]


def check_norm(x, axis=1, **options):
    """Check the result and, in training, the running statistics."""
    gamma, beta, *running = parameters(x.shape[axis], dtype=x.dtype)
    before = [statistic.astype("float64") for statistic in running]
    check(npx.batch_norm, x, gamma, beta, *running, axis=axis, **options)
    if options.get("training") and not options.get("use_global_stats"):
        momentum, precision = options.get("momentum", 0.9), 8 * np.finfo(x.dtype).eps
        for got, old, new in zip(running, before, reference.batch_statistics(x, axis), strict=True):
            want = momentum * old + (1 - momentum) * new
            assert_close(got, want, rtol=precision, atol=precision)


def identity(channels, dtype="float32"):
    return [np.full(channels, value, dtype) for value in (1, 0, 0, 1)]


@pytest.mark.usefixtures("every_target")
class TestValues:
    @both_modes
    def test_every_length(self, dtype, training):
        for n in LENGTHS:
            for shape in [(2, 3, n), (5, n), (n, 3)]:
                check_norm(normal(*shape, dtype=dtype), training=training)

    @both_modes
    def test_few_channels_and_small_feature_maps(self, dtype, training):
        for shape in [(1001, 1), (333, 5), (67, 63), (131, 3, 2), (19, 70, 3, 3), (33, 5, 16)]:
            x = normal(*shape, dtype=dtype)
            check_norm(x, training=training)
            x[-1, -1] = nan
            check(npx.batch_norm, x, *parameters(shape[1], dtype=dtype), training=training)

    @both_modes
    @pytest.mark.parametrize("axis", [0, 1, -1])
    def test_threaded_shapes(self, dtype, training, axis):
        for shape in [(4, 17, 31, 33), (1, 1, 70_001), (9001, 7), (65, 257, 3)]:
            check_norm(normal(*shape, dtype=dtype), axis, training=training)

    @both_modes
    @pytest.mark.parametrize("value", [nan, inf], ids=str)
    def test_odd_value_stays_in_its_channel(self, dtype, training, value):
        for n in LENGTHS:
            for position in (0, -1):
                for shape in [(2, 3, n), (3, n)]:
                    x = planted(normal(*shape, dtype=dtype), (position,) * len(shape), value)
                    args = [x, *parameters(shape[1], dtype=dtype)]
                    check(npx.batch_norm, *args, training=training)

    def test_known_result(self, dtype):
        x = np.array([[30000], [30001], [30002]], dtype)
        gamma, beta, mean, var = identity(1, dtype)
        y = npx.batch_norm(x, gamma, beta, mean, var, training=True)
        assert_close(y.ravel(), [-1.223827, 0, 1.223827], atol=1e-6)
        assert_close(mean, [3000.1], rtol=1e-6)
        assert_close(var, [0.966667], atol=1e-6)

    @both_modes
    def test_large_mean_does_not_cancel(self, dtype, training):
        for n in [*LENGTHS, 11_001]:
            row = np.tile(np.array([30000, 30001, 30002], dtype), n)
            want = np.tile([-1.223827, 0, 1.223827], n)
            for axis in (0, 1):
                x = np.stack([row] * 3, axis)
                statistics = np.full(3, 30001, dtype), np.full(3, 2 / 3, dtype)
                args = [x, *identity(3, dtype)[:2], *statistics]
                y = npx.batch_norm(*args, axis=axis, training=training)
                assert_close(y, np.stack([want] * 3, axis), atol=2e-6)

    @pytest.mark.parametrize("value", [0.1, 30000.1, -1e20])
    def test_constant_channel_gives_beta(self, dtype, value):
        for n in LENGTHS:
            for shape in [(1, 3, n), (n, 3)]:
                gamma, beta, mean, var = parameters(3, dtype=dtype)
                x = np.full(shape, value, dtype)
                y = npx.batch_norm(x, gamma, beta, mean, var, training=True)
                want = np.broadcast_to(reference.along_channels(beta, x.ndim, 1), shape)
                assert_close(y, want, atol=1e-6)

    def test_outlier_in_first_place(self, dtype):
        # A variance taken about the first sample, instead of the mean, cancels here.
        for shape, axis in [((2, 20_001), 0), ((20_001, 2), 1)]:
            x = planted(normal(*shape, dtype=dtype), (0, 0), 1e4)
            var = np.ones(2, dtype)
            npx.batch_norm(x, *identity(2, dtype)[:3], var, axis=axis, momentum=0, training=True)
            want = reference.batch_statistics(x, axis)[1]
            assert_close(var, want, rtol=1e-5 if dtype == "float32" else 1e-11)

    @given(
        shape=array_shapes(max_dims=5, max_side=6),
        options=st.fixed_dictionaries(
            {},
            optional={
                "eps": st.sampled_from([1e-5, 0.1]),
                "momentum": st.sampled_from([0, 0.5, 1]),
                "fix_gamma": st.booleans(),
                "use_global_stats": st.booleans(),
                "training": st.booleans(),
            },
        ),
        data=st.data(),
    )
    def test_any_shape_and_options(self, dtype, shape, options, data):
        axis = data.draw(st.integers(-len(shape), len(shape) - 1))
        check_norm(normal(*shape, dtype=dtype), axis, **options)

    @pytest.mark.parametrize("shape", [(1, 3, 1), (4, 3, 5), (1, 3, 5), (4, 1, 1), (1, 1, 1)])
    def test_parameters_that_broadcast(self, dtype, shape):
        check(npx.batch_norm, X.astype(dtype), *parameters(*shape, dtype=dtype))

    def test_parameters_of_different_shapes(self):
        x = normal(6, 17, 401)
        check(npx.batch_norm, x, normal(17), normal(6, 1, 1), normal(1, 17, 401), positive(17))

    @both_modes
    def test_against_pytorch(self, dtype, training, torch):
        x, args = normal(4, 9, 7, 11, dtype=dtype), parameters(9, dtype=dtype)
        gamma, beta, mean, var = (torch.tensor(arg, dtype=torch.float64) for arg in args)
        want = torch.nn.functional.batch_norm(
            torch.from_numpy(x).double(), mean, var, gamma, beta, training, momentum=0.1, eps=1e-3
        )
        precision = 32 * np.finfo(dtype).eps
        got = npx.batch_norm(x, *args, training=training)
        assert_close(got, want.numpy(), rtol=precision, atol=precision)
        assert_close(args[2], mean.numpy(), atol=precision)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize(("shape", "axis"), [((1, 2**25), 0), ((2**25, 2), 1)])
def test_mean_of_more_ones_than_float32_can_count(shape, axis):
    x = np.ones(shape, "float32")
    gamma, beta, mean, var = identity(shape[axis])
    npx.batch_norm(x, gamma, beta, mean, var, axis=axis, momentum=0, training=True, out=x)
    assert_same(mean, gamma)
    assert_same(var, beta)


def test_mxnet_example():
    ones = np.ones((2, 2))
    y = npx.batch_norm(np.zeros((2, 2)), ones, ones, ones, ones, fix_gamma=True)
    assert_close(y, np.full((2, 2), 1 - 1.001**-0.5), rtol=1e-10)


@both_modes
def test_fix_gamma_ignores_gamma_and_leaves_it_alone(training):
    gamma = np.full(3, nan, "float32")
    check(npx.batch_norm, X, gamma, *parameters(3)[1:], fix_gamma=True, training=training)


@both_modes
def test_output_mean_var(training):
    wants = reference.batch_norm(X, *parameters(3), output_mean_var=True, training=training)
    args = parameters(3)
    results = npx.batch_norm(X, *args, output_mean_var=True, training=training)
    assert isinstance(results, tuple)
    for got, want in zip(results, wants, strict=True):
        assert got.dtype == "float32"
        assert not any(np.shares_memory(got, arg) for arg in args)
        assert_close(got, want, rtol=1e-6, atol=1e-6)


@both_modes
@pytest.mark.parametrize("shape", [(0, 3, 5), (2, 3, 0), (2, 0, 5)])
def test_empty_batch_leaves_the_statistics_alone(training, shape):
    args = parameters(shape[1])
    assert_same(npx.batch_norm(normal(*shape), *args, training=training), normal(*shape))
    assert_same(np.array(args), np.array(parameters(shape[1])))


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS, ids=lambda layout: layout.__name__)
def test_statistics_are_updated_in_any_layout(layout):
    clean, args = parameters(3), [layout(parameter) for parameter in parameters(3)]
    npx.batch_norm(X, *clean, training=True)
    npx.batch_norm(X, *args, training=True)
    assert_close(np.array(args), np.array(clean), rtol=1e-6)


@pytest.mark.parametrize("data", ["float16", "float32", "float64"])
@pytest.mark.parametrize("statistics", ["float16", "float32", "float64"])
def test_statistics_are_updated_in_any_dtype(data, statistics):
    x, args = X.astype(data), identity(3, statistics)
    check(npx.batch_norm, x, *args, momentum=0, training=True)
    precision = max(np.finfo(statistics).eps, 1e-6)
    assert_close(np.array(args[2:]), reference.batch_statistics(x), rtol=precision, atol=1e-6)


def test_statistics_may_be_columns_of_one_array():
    gamma, beta, mean, var = parameters(3)
    table = np.stack([mean, var], axis=1)
    npx.batch_norm(X, gamma, beta, mean, var, training=True)
    npx.batch_norm(X, gamma, beta, table[:, 0], table[:, 1], training=True)
    assert_close(table, np.stack([mean, var], axis=1), rtol=1e-6)


def test_statistics_may_double_as_gamma_and_beta():
    _, _, mean, var = parameters(3)
    want = reference.batch_norm(X, var, mean, mean, var, training=True)
    assert_close(npx.batch_norm(X, var, mean, mean, var, training=True), want, atol=1e-5)


@pytest.mark.parametrize("position", [2, 3], ids=NAMES[2:])
@pytest.mark.parametrize(
    ("error", "statistic"),
    [
        (TypeError, [1.0, 1.0, 1.0]),
        (TypeError, np.ones(3, "int32")),
        (ValueError, np.frombuffer(bytes(12), "float32")),
        (ValueError, np.ones((1, 3, 1), "float32")),
    ],
    ids=["list", "integer", "read-only", "broadcast"],
)
def test_training_refuses_statistics_it_cannot_update(position, error, statistic):
    args = parameters(3)
    args[position] = statistic
    refuses(error, NAMES[position], npx.batch_norm, X, *args, training=True)
    assert_same(args[5 - position], parameters(3)[5 - position])


@pytest.mark.parametrize("shift", [0, 2])
def test_training_refuses_statistics_that_overlap(shift):
    shared = positive(5)
    args = [*parameters(3)[:2], shared[:3], shared[shift : shift + 3]]
    refuses(ValueError, "running_mean|running_var", npx.batch_norm, X, *args, training=True)


def test_refused_out_leaves_the_statistics_alone():
    args = parameters(3)
    refuses(ValueError, "out", npx.batch_norm, X, *args, training=True, out=normal(2))
    assert_same(np.array(args), np.array(parameters(3)))


@pytest.mark.parametrize("position", range(4), ids=NAMES)
@pytest.mark.parametrize("shape", [(4,), (0,), (3, 1), (1, 2, 1), (1, 1, 3, 1)], ids=str)
def test_bad_parameter_shape(position, shape):
    args = parameters(3)
    args[position] = positive(*shape)
    refuses(ValueError, NAMES[position], npx.batch_norm, X, *args)


@pytest.mark.parametrize(
    ("error", "name", "value"),
    [
        (AxisError, "axis", 3),
        (AxisError, "axis", -4),
        (AxisError, "axis", 2**32 + 1),
        (TypeError, "axis", 1.5),
        (ValueError, "eps", -1e-3),
        (ValueError, "eps", nan),
        (TypeError, "eps", "small"),
        (ValueError, "momentum", -0.1),
        (ValueError, "momentum", 1.1),
        (ValueError, "momentum", nan),
    ],
    ids=str,
)
def test_bad_options(error, name, value):
    refuses(error, name, npx.batch_norm, X, *parameters(3), training=True, **{name: value})
