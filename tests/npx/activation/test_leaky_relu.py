"""leaky_relu, and the shorthands relu and sigmoid."""

import itertools

import numpy as np
import pytest
from helpers import LENGTHS, assert_close, assert_same, check, normal, planted, refuses
from numpy import inf, nan

from opsmith import npx

TYPES = ["leaky", "rrelu", "elu", "selu", "gelu", "gelu_erf", "gelu_tanh"]
every_type = pytest.mark.parametrize("act_type", TYPES)


@pytest.mark.usefixtures("every_target")
class TestValues:
    @every_type
    def test_every_length(self, act_type, dtype):
        for length in [*range(1, 35), *LENGTHS, 33_001]:
            check(npx.leaky_relu, 3 * normal(length, dtype=dtype), act_type=act_type)

    @every_type
    def test_relative_error_over_the_whole_range(self, act_type, dtype):
        info = np.finfo(dtype)
        # Down to where the tail leaves the normal range, in which alone it keeps its digits.
        edges = (9.9, 21) if act_type == "gelu_tanh" else (12.9, 37.4)
        powers = np.geomspace(float(info.tiny), float(info.max) / 2, 2001)
        x = np.linspace(-edges[dtype == "float64"], 10, 10_001)
        x = np.concatenate([x, powers, -powers[(powers < 9) | (powers > 40)]])
        check(npx.leaky_relu, x.astype(dtype), act_type=act_type)

    @every_type
    def test_special_values(self, act_type, dtype):
        limit = {"leaky": -inf, "rrelu": -inf, "elu": -0.25, "selu": -1.758099}.get(act_type, 0)
        for length in LENGTHS:
            for value, want in [(nan, nan), (-nan, nan), (inf, inf), (-inf, limit), (0, 0)]:
                x = planted(normal(length, dtype=dtype), [0, -1], value)
                assert_close(npx.leaky_relu(x, act_type=act_type)[[0, -1]], [want] * 2, rtol=1e-6)

    @every_type
    def test_a_value_does_not_depend_on_its_position(self, act_type, dtype):
        x = 3 * normal(67, dtype=dtype)
        alone = np.concatenate([npx.leaky_relu(part, None, act_type) for part in x[:, None]])
        assert_same(npx.leaky_relu(x, None, act_type), alone)

    def test_options(self, dtype):
        x = normal(50, dtype=dtype)
        for act_type, slope in itertools.product(["leaky", "elu"], [0, 0.01, 1.5, -2]):
            check(npx.leaky_relu, x, act_type=act_type, slope=slope)
        check(npx.leaky_relu, x, act_type="rrelu", lower_bound=0.2, upper_bound=0.9)

    @pytest.mark.parametrize(
        "shape", [(9,), (70_001,), (5, 19), (3, 4, 5), (7, 9, 33, 50)], ids=str
    )
    def test_every_shape_of_gamma(self, dtype, shape):
        x = normal(*shape, dtype=dtype)
        shapes = [(), (1,), (shape[:2][-1],), *itertools.product(*([1, size] for size in shape))]
        for sizes in shapes:
            check(npx.leaky_relu, x, normal(*sizes, dtype=dtype, seed=1), act_type="prelu")

    def test_against_pytorch(self, dtype, torch):
        x, f = 3 * normal(1001, dtype=dtype), torch.nn.functional
        wide, eps = torch.from_numpy(x).double(), np.finfo(dtype).eps
        for act_type, want in [
            ("leaky", f.leaky_relu(wide, 0.25)),
            ("rrelu", f.rrelu(wide, 0.125, 0.334)),
            ("elu", f.elu(wide, 0.25)),
            ("selu", f.selu(wide)),
            ("gelu", f.gelu(wide)),
            ("gelu_tanh", f.gelu(wide, approximate="tanh")),
        ]:
            got = npx.leaky_relu(x, act_type=act_type)
            assert_close(got, want.numpy(), atol=4 * eps * np.abs(x))


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (2, 0)], ids=str)
def test_empty_and_zero_dimensions(shape):
    x = np.full(shape, -0.5, "float32")
    for act_type in TYPES:
        check(npx.leaky_relu, x, act_type=act_type)
    check(npx.leaky_relu, x, normal(1), act_type="prelu")
    check(npx.leaky_relu, x, x, act_type="prelu")


def test_bad_arguments():
    x = normal(2, 3, 4)
    refuses(ValueError, "act_type", npx.leaky_relu, x, act_type="relu")
    refuses(ValueError, "gamma", npx.leaky_relu, x, act_type="prelu")
    refuses(ValueError, r"gamma\b.*\bslope", npx.leaky_relu, x, 0.01)
    for shape in [(4,), (0,), (3, 1), (1, 2, 1), (1, 1, 1, 1)]:
        refuses(ValueError, "gamma", npx.leaky_relu, x, normal(*shape), "prelu")
    refuses(ValueError, "lower_bound", npx.leaky_relu, x, act_type="rrelu", lower_bound=0.5)
    refuses(TypeError, "slope", npx.leaky_relu, x, slope=None)


@pytest.mark.parametrize("op", [npx.relu, npx.sigmoid], ids=lambda op: op.__name__)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_shorthand(op, dtype):
    x = (9 * normal(99)).astype(dtype)
    want = npx.activation(x, op.__name__)
    out = np.zeros_like(want)
    assert op(x, out, name="first") is out
    assert_same(out, want)
