"""fully_connected."""

import numpy as np
import pytest
from helpers import LENGTHS, assert_close, assert_same, check, normal, planted, refuses
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy import inf, nan

from opsmith import npx

dense = npx.fully_connected
X, WEIGHT, BIAS = normal(2, 6), normal(4, 6), normal(4)
# Batch and outputs for the plain loops, the dot kernel from either side, and the blocked product
# with its lanes along the batch and along the outputs.
KERNELS = [(1, 2), (1, 70), (70, 3), (32, 50), (99, 32)]


def operands(batch, inputs, outputs, dtype):
    x, weight = normal(batch, inputs, dtype=dtype), normal(outputs, inputs, dtype=dtype, seed=1)
    return x, weight, normal(outputs, dtype=dtype, seed=2)


@pytest.mark.usefixtures("every_target")
class TestValues:
    def test_every_tile_remainder(self, dtype):
        for n in [*range(1, 35), *LENGTHS]:
            check(dense, *operands(n, 131, 37, dtype))
            check(dense, *operands(37, 131, n, dtype))
            check(dense, *operands(3, 1031, n, dtype))

    @pytest.mark.parametrize(("batch", "outputs"), KERNELS)
    def test_every_block_remainder(self, dtype, batch, outputs):
        for inputs in [*LENGTHS, 255, 256, 257, 511, 512, 513, 1023, 1024, 1025, 2500]:
            x, weight, bias = operands(batch, inputs, outputs, dtype)
            check(dense, x, weight, bias)
            check(dense, x, weight)

    @pytest.mark.parametrize(
        "sizes",
        [(1, 700, 1001), (1001, 700, 1), (11, 300, 301), (13, 300, 301), (530, 270, 290)],
        ids=str,
    )
    def test_threaded_shapes(self, dtype, sizes):
        check(dense, *operands(*sizes, dtype))

    def test_extreme_shapes(self, dtype):
        for sizes in [(2, 200_003, 2), (20, 20_001, 20), (20_001, 2, 20), (20, 2, 20_001)]:
            check(dense, *operands(*sizes, dtype))

    @pytest.mark.parametrize(("batch", "outputs"), KERNELS)
    def test_odd_values_reach_only_their_outputs(self, dtype, batch, outputs):
        for inputs in LENGTHS:
            x, weight, bias = operands(batch, inputs, outputs, dtype)
            for corner in [(0, 0), (-1, -1), (-1, 0)]:
                check(dense, planted(x, corner, inf), weight, bias)
                check(dense, x, planted(weight, corner, nan), planted(bias, 0, -inf))

    @pytest.mark.parametrize(("batch", "outputs"), KERNELS)
    def test_zeros_are_not_skipped(self, dtype, batch, outputs):
        for inputs in LENGTHS:
            x, weight, _ = operands(batch, inputs, outputs, dtype)
            for end in [(..., 0), (..., -1)]:
                assert np.isnan(dense(planted(x, end, inf), planted(weight, end, 0))).all()
                assert np.isnan(dense(planted(x, end, 0), planted(weight, end, inf))).all()

    @given(
        shape=array_shapes(max_dims=4, min_side=0, max_side=9),
        outputs=st.integers(1, 40),
        flatten=st.booleans(),
    )
    def test_any_shape(self, dtype, shape, outputs, flatten):
        inputs = int(np.prod(shape[1:])) if flatten else shape[-1]
        _, weight, bias = operands(1, inputs, outputs, dtype)
        check(dense, normal(*shape, dtype=dtype), weight, bias, flatten=flatten)

    def test_against_pytorch(self, dtype, torch):
        args = operands(37, 300, 45, dtype)
        want = torch.nn.functional.linear(*(torch.from_numpy(arg).double() for arg in args))
        assert_close(dense(*args), want.numpy(), atol=4 * 300 * np.finfo(dtype).eps)


def test_no_inputs_gives_the_bias():
    y = dense(np.ones((2, 0)), np.ones((2, 0)), np.array([1.0, 2.0]))
    assert_same(y, np.array([[1.0, 2.0], [1.0, 2.0]]))


@pytest.mark.parametrize("sizes", [(0, 3, 4), (2, 3, 0), (40, 0, 50), (0, 0, 0)], ids=str)
def test_empty(sizes):
    x, weight, _ = operands(*sizes, "float32")
    out = np.full((len(x), len(weight)), nan, "float32")
    assert_same(dense(x, weight, out=out), np.zeros_like(out))


def test_one_dimensional_data():
    assert check(dense, normal(6), normal(4, 1)).shape == (6, 4)
    assert check(dense, normal(6), WEIGHT, flatten=False).shape == (4,)


def test_bias_is_used_unless_no_bias():
    assert_same(dense(X, WEIGHT, BIAS, num_hidden=4, no_bias=False), check(dense, X, WEIGHT, BIAS))
    assert_same(dense(X, WEIGHT, BIAS, no_bias=True), check(dense, X, WEIGHT))


def test_float16_is_summed_in_float32():
    ones = np.ones((1, 5000), "float16")
    assert_same(dense(ones, ones), np.array([[5000]], "float16"))


@pytest.mark.parametrize(
    ("error", "argument", "changes"),
    [
        (ValueError, "weight", {"weight": normal(4, 5)}),
        (ValueError, "weight", {"weight": normal(6)}),
        (ValueError, "weight", {"weight": normal(4, 6, 1)}),
        (TypeError, "weight", {"weight": None}),
        (ValueError, "weight", {"x": normal(2, 2, 3), "flatten": False}),
        (ValueError, "x", {"x": np.array(1.0)}),
        (ValueError, "bias", {"bias": normal(3)}),
        (ValueError, "bias", {"bias": normal(1)}),
        (ValueError, "bias", {"bias": normal(4, 1)}),
        (ValueError, "bias|no_bias", {"no_bias": False}),
        (ValueError, "num_hidden", {"num_hidden": 5}),
        (ValueError, "num_hidden", {"num_hidden": -1}),
        (ValueError, "num_hidden", {"num_hidden": 2**32 + 4}),
        (ValueError, "num_hidden", {"num_hidden": 2**64 + 4}),
        (TypeError, "num_hidden", {"num_hidden": "4"}),
    ],
)
def test_bad_arguments(error, argument, changes):
    refuses(error, argument, dense, **{"x": X, "weight": WEIGHT} | changes)


@pytest.mark.parametrize("rows", [2**29, 2**31, 2**32, 2**40])
def test_result_too_large(rows):
    empty = np.empty((rows, 0), "float32")
    with pytest.raises((ValueError, MemoryError), match=r"^fully_connected"):
        dense(empty, empty)
