"""masked_softmax and masked_log_softmax."""

import itertools

import numpy as np
import pytest
from helpers import LENGTHS, assert_close, assert_same, check, normal, planted, refuses
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from layouts import LAYOUTS
from numpy import inf, nan

from opsmith import npx

pytestmark = pytest.mark.parametrize(
    "op", [npx.masked_softmax, npx.masked_log_softmax], ids=lambda op: op.__name__
)
# Single vectors, long rows, short rows in strips, and an inner axis.
PATHS = [((3, 2), -1), ((3, 77), -1), ((70, 11), -1), ((3, 70, 19), 1)]


def flags(*shape):
    return normal(*shape, seed=5) > -0.4


def left_out(op):
    return 0 if op is npx.masked_softmax else -inf


@pytest.mark.usefixtures("every_target")
class TestValues:
    def test_every_length(self, op, dtype):
        for length, rows in itertools.product([*range(1, 20), 48, 49, *LENGTHS, 1100], [2, 67]):
            x, mask = 4 * normal(rows, length, dtype=dtype), flags(rows, length)
            check(op, x, mask)
            check(op, x, mask, axis=0)

    @pytest.mark.parametrize("shape", [(3, 5, 17, 9), (2, 3, 9, 300)], ids=str)
    def test_every_way_to_broadcast(self, op, dtype, shape):
        x = normal(*shape, dtype=dtype)
        for sizes in itertools.product(*([1, size] for size in shape)):
            for axis in (0, 2, 3):
                check(op, x, flags(*sizes), axis=axis)

    @given(data=st.data(), shape=array_shapes(max_dims=4, max_side=12))
    def test_any_shape(self, op, dtype, data, shape):
        mask = flags(*(data.draw(st.sampled_from([size, 1])) for size in shape))
        axis = data.draw(st.integers(-len(shape), len(shape) - 1))
        temperature = data.draw(st.sampled_from([1.0, 0.5, -2.0, 8.0]))
        check(op, normal(*shape, dtype=dtype), mask, axis=axis, temperature=temperature)

    @pytest.mark.parametrize(("shape", "axis"), PATHS, ids=str)
    def test_special_values(self, op, dtype, shape, axis):
        x, mask = normal(*shape, dtype=dtype), planted(flags(*shape), 1, False)
        for value in [nan, inf, -inf, np.finfo(dtype).max]:
            assert_same(op(np.where(mask, x, value), mask, axis), op(x, mask, axis))
        for value in [nan, inf, -inf]:
            for odd in (planted(x, (..., 0), value), planted(x, (..., -1), value), x * 0 + value):
                assert np.all(check(op, odd, mask, axis=axis)[~mask] == left_out(op))
        assert_same(np.isnan(op(x, mask, axis, temperature=0)), mask)

    @pytest.mark.parametrize(("shape", "axis"), PATHS, ids=str)
    def test_any_byte_but_zero_is_true(self, op, dtype, shape, axis):
        x, mask = normal(*shape, dtype=dtype), flags(*shape)
        assert_same(op(x, (mask * np.uint8(128)).view(bool), axis), op(x, mask, axis))

    def test_long_sum_does_not_drift(self, op):
        mask = np.arange(2**19) % 3 > 0
        check(op, planted(np.full(mask.shape, 0.3, "float32"), 1, 1), mask)

    def test_against_pytorch(self, op, dtype, torch):
        x, mask = normal(2, 3, 40, 70, dtype=dtype), flags(2, 1, 1, 70)
        scores = torch.from_numpy(x).double().masked_fill(torch.from_numpy(~mask), -inf)
        want = scores.softmax(-1) if op is npx.masked_softmax else scores.log_softmax(-1)
        assert_close(op(x, mask), want.numpy(), rtol=64 * np.finfo(dtype).eps)


@pytest.mark.parametrize("layout", [*LAYOUTS, np.ndarray.tolist], ids=lambda f: f.__name__)
def test_mask_in_any_layout(op, layout):
    x, mask = normal(3, 4, 9), flags(3, 1, 9)
    assert_same(op(x, layout(mask)), op(x, mask))


def test_out_overlaps_the_mask(op):
    x, out = normal(4, 40), np.zeros((4, 40), "float32")
    mask = out.view(bool).ravel()[:160].reshape(4, 40)
    mask[...] = flags(4, 40)
    assert_same(op(x, mask, out=out), op(x, flags(4, 40)))


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (2, 0), (2, 0, 3)], ids=str)
@pytest.mark.parametrize("keep", [False, True])
def test_empty_and_zero_dimensions(op, shape, keep):
    for mask_shape in (shape, (1,) * len(shape)):
        check(op, np.ones(shape, "float32"), np.full(mask_shape, keep))


def test_normalize_changes_nothing(op):
    check(op, normal(3, 4) + 1000, flags(3, 4), normalize=False)


def test_bad_arguments(op):
    x, mask = normal(3, 4), flags(3, 4)
    for bad in (mask[:, 0], mask[None], mask[:2], mask.T):
        refuses(ValueError, "mask", op, x, bad)
    refuses(ValueError, "mask", op, x[:1], mask)
    for bad in (np.where(mask, 0, -inf), mask.astype(int), np.ma.masked_array(mask), None):
        refuses(TypeError, "mask", op, x, bad)
    refuses(np.exceptions.AxisError, "axis", op, x, mask, axis=2)
    refuses(TypeError, "temperature", op, x, mask, temperature="hot")
