"""activation."""

import numpy as np
import pytest
import reference
from helpers import (
    LENGTHS,
    THREADED_LENGTHS,
    assert_close,
    assert_same,
    check,
    normal,
    planted,
    refuses,
)
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy import inf, nan
from samples import ELEMENTWISE

from opsmith import npx

every_type = pytest.mark.parametrize("act_type", list(reference.ACTIVATIONS))


def check_special(x, act_type):
    """Like `check`, but at an infinity take the limit as well as the formula's NaN."""
    limits = {("softsign", inf): 1, ("softsign", -inf): -1}
    limits |= {(name, -inf): 0 for name in ("mish", "gelu", "gelu_tanh", "silu", "hard_swish")}
    for (name, point), limit in limits.items():
        if name == act_type:
            got = npx.activation(x, act_type)[x == point]
            assert np.all(np.isnan(got) | (got == limit))
            x = np.where(x == point, nan, x)
    check(npx.activation, x, act_type=act_type)


@pytest.mark.usefixtures("every_target")
class TestValues:
    @every_type
    def test_every_length(self, act_type, dtype):
        for length in [*range(1, 35), *LENGTHS, *THREADED_LENGTHS]:
            check(npx.activation, 4 * normal(length, dtype=dtype), act_type=act_type)

    @every_type
    def test_relative_error_over_the_whole_range(self, act_type, dtype):
        info = np.finfo(dtype)
        # Down to where exp leaves the normal range, in which alone it keeps its digits.
        edge = -np.log(info.tiny) - 1
        powers = np.geomspace(float(info.tiny), float(info.max) / 2, 4001)
        x = np.concatenate([np.linspace(-edge, edge, 20_001), np.linspace(-3, 3, 6001), powers])
        x = np.concatenate([x, -powers[(powers < edge) | (powers > 2 * edge)]])
        check(npx.activation, x.astype(dtype), act_type=act_type)

    @every_type
    def test_one_odd_value(self, act_type, dtype):
        largest = np.finfo(dtype).max
        for value in [nan, inf, -inf, -800, -30, 0, 95, 500, 800, largest, -largest]:
            for length in LENGTHS:
                x = planted(normal(length, dtype=dtype), [0, -1], value)
                check_special(x, act_type)

    @every_type
    def test_odd_values_in_threaded_calls(self, act_type, dtype):
        x = planted(normal(70_001, dtype=dtype), [0, 1, 35_000, -2, -1], [nan, inf, 95, -800, -inf])
        check_special(x, act_type)

    @every_type
    def test_a_value_does_not_depend_on_its_position(self, act_type, dtype):
        x = 4 * normal(67, dtype=dtype)
        alone = np.concatenate([npx.activation(x[i : i + 1], act_type) for i in range(len(x))])
        assert_same(npx.activation(x, act_type), alone)

    def test_known_results(self, dtype):
        for act_type, x, want in [
            ("softrelu", [-inf, -30, 0, 95, 800], [0, 9.35762e-14, 0.693147, 95, 800]),
            ("sigmoid", [-800, -30, 800], [0, 9.35762e-14, 1]),
            ("tanh", [500, -500], [1, -1]),
            ("relu", [nan, -inf], [nan, 0]),
            ("log_sigmoid", [-1000], [-1000]),
        ]:
            assert_close(npx.activation(np.array(x, dtype), act_type), want, rtol=2e-6)

    def test_tanh_is_odd_bounded_and_within_three_ulp(self, dtype):
        x = np.append(np.linspace(0, 22, 20_001), np.geomspace(1e-44, 1, 2001)).astype(dtype)
        y, want = npx.activation(x, "tanh"), np.tanh(x.astype(np.longdouble))
        want[want < np.finfo(dtype).tiny] = 0
        assert (np.abs(y - want) <= 3 * np.spacing(want.astype(dtype))).all()
        assert y.max() == 1
        assert npx.activation(-x, "tanh").tobytes() == (-y).tobytes()

    def test_relu_of_negative_zero_is_positive(self, dtype):
        for length in LENGTHS:
            assert not np.signbit(npx.activation(np.full(length, -0.0, dtype))).any()

    @every_type
    def test_every_float16(self, act_type):
        x = np.arange(2**16, dtype="uint16").view("float16")
        check_special(x[~np.isnan(x)], act_type)

    @given(
        act_type=st.sampled_from(list(reference.ACTIVATIONS)),
        x=arrays("float32", array_shapes(min_dims=0), elements=st.floats(-80, 80, width=32)),
    )
    def test_any_values(self, act_type, x):
        check(npx.activation, x, act_type=act_type)

    @every_type
    def test_against_pytorch(self, act_type, dtype, torch):
        name = {"softrelu": "softplus", "gelu_tanh": "gelu"}.get(act_type, act_type)
        options = {"approximate": "tanh"} if act_type == "gelu_tanh" else {}
        x, eps = (
            planted(4 * normal(1001, dtype=dtype), np.s_[:5], [-3, 0, 3, 6, nan]),
            np.finfo(dtype).eps,
        )
        function = getattr(torch.nn.functional, name.replace("_", ""))
        want = function(torch.from_numpy(x).double(), **options).numpy()
        cancelled = eps * np.abs(x) if name == "gelu" else 0  # PyTorch adds 1 to erf or tanh.
        assert_close(npx.activation(x, act_type), want, rtol=20 * eps, atol=cancelled)

    def test_infinities_give_the_limits(self, dtype):
        highest = {"relu6": 6, "hard_sigmoid": 1}
        for act_type in ("gelu", "gelu_tanh", "silu", "relu6", "hard_sigmoid", "hard_swish"):
            want = np.array([0, highest.get(act_type, inf)], dtype)
            assert_same(npx.activation(np.array([-inf, inf], dtype), act_type), want)


def test_default_is_relu():
    assert_same(npx.activation(np.array([-1.0, 2.0])), np.array([0.0, 2.0]))


@every_type
@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (2, 0)])
def test_empty_and_zero_dimensions(act_type, shape):
    check(npx.activation, np.full(shape, -0.5, "float32"), act_type=act_type)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_relu_keeps_integers_exact(dtype):
    info = np.iinfo(dtype)
    x = np.array([info.min, 0, 1, info.max - 1, info.max] * 15, dtype)
    assert_same(npx.activation(x, "relu"), np.maximum(x, 0))


@every_type
def test_integers(act_type):
    check(npx.activation, np.arange(-4, 5, dtype="int32"), act_type=act_type)


@pytest.mark.parametrize("act_type", ["selu", "RELU", "", "relu\0", "rëlu"])
def test_unknown_type(act_type):
    refuses(ValueError, "act_type", npx.activation, normal(3), act_type)


@pytest.mark.parametrize("act_type", [None, 1, ["relu"]])
def test_type_that_is_no_string(act_type):
    refuses((TypeError, ValueError), "act_type", npx.activation, normal(3), act_type)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("record", ELEMENTWISE, ids=lambda record: record.name)
def test_every_elementwise_function_over_the_whole_range(record, dtype):
    info = np.finfo(dtype)
    powers = np.geomspace(float(info.tiny), float(info.max) / 2, 2001)
    x = np.concatenate([np.linspace(-8, 8, 16_001), powers, -powers, [nan, inf, -inf]])
    check(record.function, x.astype(dtype))
