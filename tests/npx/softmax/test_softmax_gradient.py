"""The gradients of the four softmaxes."""

import itertools

import numpy as np
import pytest
from helpers import LENGTHS, assert_close, assert_same, normal, planted
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy import inf, nan
from pullbacks import check_by_differences, check_by_pytorch, pull_back

from opsmith import npx, vjp

PLAIN = [npx.softmax, npx.log_softmax]
MASKED = [npx.masked_softmax, npx.masked_log_softmax]
every_plain = pytest.mark.parametrize("op", PLAIN, ids=lambda op: op.__name__)
every_masked = pytest.mark.parametrize("op", MASKED, ids=lambda op: op.__name__)
every_path = pytest.mark.parametrize(
    ("shape", "axis"), [((3, 2), 1), ((3, 77), 1), ((3, 70, 19), 1)], ids=str
)


@pytest.mark.usefixtures("every_target")
class TestValues:
    @given(data=st.data(), shape=array_shapes(max_dims=4, max_side=12))
    def test_finite_differences(self, dtype, data, shape):
        axis = data.draw(st.integers(-len(shape), len(shape) - 1))
        options = {"axis": axis, "temperature": data.draw(st.sampled_from([1.0, 0.7, -2.0]))}
        mask = normal(*(data.draw(st.sampled_from([size, 1])) for size in shape), seed=1) > -0.4
        length = np.random.default_rng(0).integers(-1, shape[axis] + 2, np.delete(shape, axis))
        x = normal(*shape, dtype=dtype)
        for op, masked in zip(PLAIN, MASKED, strict=True):
            check_by_differences(op, [x], options)
            check_by_differences(op, [x], options | {"length": length})
            check_by_differences(masked, [x, mask], options)

    @pytest.mark.parametrize("name", ["softmax", "log_softmax"])
    def test_against_pytorch(self, name, dtype):
        for length, axis in itertools.product([*range(1, 18), *LENGTHS, 2100], [0, 1]):
            x = 2 * normal(35, length, dtype=dtype)
            mask = planted(planted(normal(35, length, seed=1) > 0, 0, True), (..., 0), True)

            def plain(scores, axis=axis):
                return getattr(scores / 2, name)(axis)

            def masked(scores, keep):
                return plain(scores.masked_fill(keep == 0, -inf)).masked_fill(keep == 0, 0)

            options = {"axis": axis, "temperature": 2}
            check_by_pytorch(getattr(npx, name), [x], options, plain)
            check_by_pytorch(getattr(npx, f"masked_{name}"), [x, mask], options, masked)

    @every_plain
    def test_narrow_inner_axis(self, op, dtype):
        def function(scores):
            return getattr(scores / 2, op.__name__)(1)

        for inner in [1, 2, 3, 17, 27, 63]:
            for outer, count in [(75, 5), (9, 127), (2, 131)]:
                x = normal(outer, count, inner, dtype=dtype)
                check_by_pytorch(op, [x], {"axis": 1, "temperature": 2}, function)

    @every_masked
    @every_path
    def test_masked_positions_neither_give_nor_get(self, op, shape, axis, dtype):
        x, mask = normal(*shape, dtype=dtype), planted(normal(*shape, seed=1) > 0, 1, False)
        grad, (want, _) = pull_back(op, [x, mask], {"axis": axis})
        assert not want[~mask].any()
        for value in (nan, inf):
            spoiled, spoiled_grad = np.where(mask, x, value), np.where(mask, grad, value)
            assert_same(pull_back(op, [spoiled, mask], {"axis": axis}, spoiled_grad)[1][0], want)
        _, (dx, _) = pull_back(op, [x * nan, mask], {"axis": axis})
        assert_same(dx, np.where(mask, nan, 0).astype(dtype))

    @every_plain
    @every_path
    def test_nothing_flows_from_past_the_length(self, op, shape, axis, dtype):
        x = normal(*shape, dtype=dtype)
        options = {"axis": axis, "length": np.full(np.delete(shape, axis), shape[axis] - 1)}
        grad, (want,) = pull_back(op, [x], options)
        assert not want[:, -1].any()
        assert_same(pull_back(op, [x], options, planted(grad, np.s_[:, -1], nan))[1][0], want)

    @every_plain
    @pytest.mark.parametrize("shape", [(2**20,), (2**18, 2)], ids=str)
    def test_long_sums_do_not_drift(self, op, shape):
        x = np.zeros(shape, "float32")
        _, (dx,) = pull_back(op, [x], {"axis": 0}, x + np.float32(0.1))
        assert_close(dx, x, atol=1e-6 / (shape[0] if op is npx.softmax else 1))


@every_plain
@pytest.mark.parametrize(
    ("dtype", "result"), list(itertools.permutations(["float16", "float32", "float64"], 2))
)
def test_the_result_dtype_costs_the_gradient_no_digits(op, dtype, result):
    x, grad = 6 * normal(5, 30, dtype=dtype), normal(5, 30, dtype="float16", seed=1)
    y, pullback = vjp(op, x, dtype=result)
    assert_same(y, op(x, dtype=result))
    (dx,), (want,) = pullback(grad), vjp(op, x.astype("float64"))[1](grad)
    assert dx.dtype == dtype
    assert_close(dx, want, atol=32 * np.finfo(dtype).eps)


def test_an_infinite_gradient_is_the_same_on_every_axis():
    x, grad = normal(200, 3), planted(normal(200, 3, seed=1), (0, 1), inf)
    _, (across,) = pull_back(npx.log_softmax, [x], {"axis": 0}, grad)
    _, (along,) = pull_back(npx.log_softmax, [x.T], {}, grad.T)
    assert_close(across, along.T, atol=1e-5)
