"""The gradients of activation, relu, sigmoid and leaky_relu."""

import itertools
import math

import numpy as np
import pytest
import reference
from helpers import LENGTHS, assert_close, assert_same, normal, planted
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy import inf, nan
from pullbacks import check_by_differences, check_by_pytorch, pull_back

from opsmith import npx

# The slopes at -inf, 0 and inf, then PyTorch's name and options.
CURVES = {
    "relu": ([0, 0, 1], "relu", {}),
    "sigmoid": ([0, 0.25, 0], "sigmoid", {}),
    "tanh": ([0, 1, 0], "tanh", {}),
    "softrelu": ([0, 0.5, 1], "softplus", {"threshold": 50}),
    "softsign": ([0, 1, 0], "softsign", {}),
    "log_sigmoid": ([1, 0.5, 0], "logsigmoid", {}),
    "mish": ([0, 0.6, 1], "mish", {}),
    "silu": ([0, 0.5, 1], "silu", {}),
    "relu6": ([0, 0, 0], "relu6", {}),
    "hard_sigmoid": ([0, 1 / 6, 0], "hardsigmoid", {}),
    "hard_swish": ([0, 0.5, 1], "hardswish", {}),
    "leaky": ([0.25, 0.25, 1], "leaky_relu", {"negative_slope": 0.25}),
    "rrelu": ([0.2295, 0.2295, 1], "rrelu", {"lower": 0.125, "upper": 0.334}),
    "elu": ([0, 0.25, 1], "elu", {"alpha": 0.25}),
    "selu": ([0, 1.7580993, 1.050701], "selu", {}),
    "gelu": ([0, 0.5, 1], "gelu", {}),
    "gelu_tanh": ([0, 0.5, 1], "gelu", {"approximate": "tanh"}),
}
every_type = pytest.mark.parametrize("act_type", CURVES)


def operator(act_type):
    is_leaky = act_type.startswith("gelu") or act_type not in reference.ACTIVATIONS
    return npx.leaky_relu if is_leaky else npx.activation


def in_pytorch(act_type, torch):
    _, name, options = CURVES[act_type]
    # Its slope for hardsigmoid is float32's 1 / 6, in float64 too.
    scale = 1 / 6 / float(np.float32(1 / 6)) if name == "hardsigmoid" else 1
    return lambda x: scale * getattr(torch.nn.functional, name)(x, **options)


def slope(act_type, x):
    return pull_back(operator(act_type), [x], {"act_type": act_type}, np.ones_like(x))[1][0]


def off_the_kink(*shape, dtype):
    x = 3 * normal(*shape, dtype=dtype)
    return np.asarray(x + np.copysign(x.dtype.type(1e-3), x))


@pytest.mark.usefixtures("every_target")
class TestValues:
    @given(data=st.data(), shape=array_shapes(min_dims=0, max_dims=4, max_side=9))
    def test_finite_differences(self, dtype, data, shape):
        x = off_the_kink(*shape, dtype=dtype)
        for act_type in data.draw(st.permutations(list(CURVES)))[:4]:
            check_by_differences(operator(act_type), [x], {"act_type": act_type})
        for op in (npx.relu, npx.sigmoid):
            check_by_differences(op, [x], {})
        gamma = normal(*(data.draw(st.sampled_from([size, 1])) for size in shape), dtype=dtype)
        check_by_differences(npx.leaky_relu, [x, gamma], {"act_type": "prelu"})

    @every_type
    def test_against_pytorch(self, act_type, dtype, torch):
        for length in [*LENGTHS, 70_001]:
            check_by_pytorch(
                operator(act_type),
                [3 * normal(length, dtype=dtype)],
                {"act_type": act_type},
                in_pytorch(act_type, torch),
            )

    @pytest.mark.parametrize("act_type", ["relu6", "hard_sigmoid", "hard_swish"])
    def test_kinks_against_pytorch(self, act_type, dtype, torch):
        kinks = np.array([-3, 0, 3, 6], dtype)
        x = np.concatenate([kinks, kinks - 2**-20, kinks + 2**-20])
        check_by_pytorch(npx.activation, [x], {"act_type": act_type}, in_pytorch(act_type, torch))

    @pytest.mark.parametrize("act_type", ["gelu", "gelu_tanh"])
    def test_both_operators_have_the_same_gelu(self, act_type, dtype):
        x, options = (
            np.append(5 * normal(99), [-inf, inf, nan]).astype(dtype),
            {"act_type": act_type},
        )
        got = pull_back(npx.activation, [x], options, np.ones_like(x))[1][0]
        assert_same(got, slope(act_type, x))

    @pytest.mark.parametrize("shape", [(70_001,), (2100, 19), (7, 9, 33, 20)], ids=str)
    def test_prelu_against_pytorch(self, shape, dtype):
        for sizes in itertools.product(*([1, size] for size in shape)):
            args = [normal(*shape, dtype=dtype), normal(*sizes, dtype=dtype, seed=1)]
            options = {"act_type": "prelu"}
            check_by_pytorch(npx.leaky_relu, args, options, lambda x, g: x.where(x > 0, g * x))

    @every_type
    def test_special_values(self, act_type, dtype):
        low, middle, high = CURVES[act_type][0]
        largest = np.finfo(dtype).max
        x = np.array([-inf, -largest, -0.0, 0, largest, inf, nan, -nan] * 5, dtype)
        want = [low, low, middle, middle, high, high, nan, nan] * 5
        assert_close(slope(act_type, x), want, rtol=1e-6)

    def test_tails_keep_their_digits(self, dtype):
        x, e = np.array([-30, 30], dtype), math.exp(-30)
        normal_tail = math.erfc(10 / math.sqrt(2)) / 2 - 10 * math.exp(-50) / math.sqrt(2 * math.pi)
        for act_type, at, want in [
            ("sigmoid", x, [e, e]),
            ("tanh", x, [4 * e * e, 4 * e * e]),
            ("softrelu", x, [e, 1]),
            ("log_sigmoid", x, [1, e]),
            ("mish", x, [-29 * e, 1]),
            ("elu", x, [e / 4, 1]),
            ("gelu", x / 3, [normal_tail, 1]),
        ]:
            assert_close(slope(act_type, at), want, rtol=1e-6)

    def test_a_closed_side_blocks_an_infinite_gradient(self, dtype):
        x, grad = np.array([-1, 2], dtype), np.array([inf, 3], dtype)
        assert_same(pull_back(npx.relu, [x], {}, grad)[1][0], np.array([0, 3], dtype))
        _, (_, dgamma) = pull_back(npx.leaky_relu, [-x, x[:1]], {"act_type": "prelu"}, grad)
        assert_same(dgamma, np.array([-6], dtype))


def test_nan_reaches_only_its_own_gamma():
    x = planted(normal(4, 3, 9), (2, 1, 8), nan)
    _, (_, dgamma) = pull_back(npx.leaky_relu, [x, normal(3)], {"act_type": "prelu"})
    assert np.isnan(dgamma).tolist() == [False, True, False]
