"""layer_norm and group_norm."""

import numpy as np
import pytest
import reference
from helpers import LENGTHS, assert_close, assert_same, check, normal, planted, refuses
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy import inf, nan

from opsmith import npx


def operands(shape, axis, dtype="float32"):
    gamma, beta = normal(2, shape[axis], dtype=dtype, seed=1)
    return normal(*shape, dtype=dtype), gamma, beta


def along_last_axis(rows, **options):
    ones = np.ones(rows.shape[1], rows.dtype)
    return npx.layer_norm(rows, ones, 0 * ones, **options)


def along_first_axis(rows, **options):
    ones = np.ones(rows.shape[1], rows.dtype)
    # Enough of them that they are not copied back into rows.
    columns = np.tile(rows.T, 12)
    return npx.layer_norm(columns, ones, 0 * ones, axis=0, **options).T[: len(rows)]


def in_groups(rows, **options):
    ones = np.ones(len(rows), rows.dtype)
    return npx.group_norm(rows[None], ones, 0 * ones, len(rows), **options)[0]


every_path = pytest.mark.parametrize("standardize", [along_last_axis, along_first_axis, in_groups])


@pytest.mark.usefixtures("every_target")
class TestValues:
    def test_every_length(self, dtype):
        for length in [*range(1, 20), *LENGTHS, 513, 2049]:
            check(npx.layer_norm, *operands((19, length), 1, dtype))
            check(npx.layer_norm, *operands((length, 19), 0, dtype), axis=0)
            check(npx.layer_norm, *operands((2, 7, length), 1, dtype), axis=1)
            check(npx.group_norm, *operands((3, 6, length), 1, dtype), num_groups=2)

    @pytest.mark.parametrize(
        "shape", [(8, 1, 2), (37, 19, 3), (1001, 40, 7), (2, 3001, 11)], ids=str
    )
    def test_narrow_inner_axis(self, dtype, shape):
        x, gamma, beta = operands(shape, 1, dtype)
        x[-1, -1, -1] = nan
        want = check(npx.layer_norm, x, gamma, beta, axis=1)
        _, mean, deviation = npx.layer_norm(x, gamma, beta, axis=1, output_mean_var=True)
        assert_close(mean, x.mean(1, "float64", keepdims=True), atol=1e-6)
        assert_close(deviation, np.sqrt(x.var(1, "float64", keepdims=True) + 1e-5), rtol=1e-6)
        assert_same(npx.layer_norm(x, gamma, beta, axis=1, out=x), want)

    @given(data=st.data(), shape=array_shapes(min_dims=2, max_dims=4, max_side=12))
    def test_any_shape(self, dtype, data, shape):
        axis = data.draw(st.integers(-len(shape), len(shape) - 1))
        groups = data.draw(st.sampled_from([g for g in range(1, 13) if shape[1] % g == 0]))
        eps = data.draw(st.sampled_from([1e-5, 0.5]))
        for op, args, options in [
            (npx.layer_norm, operands(shape, axis, dtype), {"axis": axis, "eps": eps}),
            (npx.group_norm, operands(shape, 1, dtype), {"num_groups": groups, "eps": eps}),
        ]:
            y, *statistics = op(*args, **options, output_mean_var=True)
            _, *wants = getattr(reference, op.__name__)(*args, **options, output_mean_var=True)
            assert_same(y, op(*args, **options))
            # The reference's own mean is rounded, which shows where the deviation is far smaller.
            wanted = getattr(reference, op.__name__)(*args, **options)
            assert_close(y, wanted, atol=2e-6 if dtype == "float32" else 1e-12)
            for got, want in zip(statistics, wants, strict=True):
                assert got.dtype == dtype
                assert_close(got, want, atol=16 * np.finfo(dtype).eps)

    @every_path
    def test_a_large_mean_costs_no_digits(self, standardize, dtype):
        steps = np.array([[0, 1, 3], [2, 2, 1]])
        want = reference.layer_norm(steps, 1, 0, eps=1e-3)
        for mean in (30_000, 0.5 / np.finfo(dtype).eps):
            got = standardize(steps.astype(dtype) + mean, eps=1e-3)
            assert_close(got, want, atol=4 * np.finfo(dtype).eps)

    @every_path
    def test_constant_rows_give_beta(self, standardize, dtype):
        for length in LENGTHS:
            rows = np.repeat(np.array([[0.1], [1e30], [-7e5]], dtype), length, 1)
            assert not standardize(rows).any()

    @every_path
    @pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
    def test_squares_neither_overflow_nor_vanish(self, standardize, scale):
        rows = normal(3, 70)
        assert_same(standardize(rows * scale, eps=0), standardize(rows, eps=0))

    @every_path
    def test_special_values_stay_in_their_row(self, standardize, dtype):
        for length in LENGTHS:
            rows = normal(3, length, dtype=dtype)
            want = planted(standardize(rows), 1, nan)
            for value in (nan, inf, -inf):
                assert_same(standardize(planted(rows, (1, 0), value)), want)
                assert_same(standardize(planted(rows, (1, -1), value)), want)

    @every_path
    def test_long_rows_with_a_spike_first(self, standardize, dtype):
        rows = planted(normal(2, 300_001, dtype=dtype), (0, 0), 1e4)
        want, eps = reference.layer_norm(rows, 1, 0), np.finfo(dtype).eps
        assert_close(standardize(rows, eps=1e-5), want, rtol=32 * eps, atol=8 * eps)

    def test_against_pytorch(self, dtype, torch):
        f, eps = torch.nn.functional, np.finfo(dtype).eps
        args = operands((5, 24, 9, 24), 1, dtype)
        x, *parameters = (torch.from_numpy(arg).double() for arg in args)
        for got, want in [
            (npx.layer_norm(*args), f.layer_norm(x, [24], *parameters)),
            (npx.group_norm(*args, 4), f.group_norm(x, 4, *parameters, 1e-3)),
        ]:
            assert_close(got, want.numpy(), rtol=8 * eps, atol=16 * eps)


def test_the_mean_of_many_ones_does_not_stall():
    x = planted(np.ones((1, 1, 2**25), "float32"), (0, 0, 0), 0)
    assert_close(npx.group_norm(x, [1], [0], output_mean_var=True, out=x)[1], [[1]], atol=1e-7)


def test_none_means_the_default():
    args = operands((3, 5), 1)
    assert_same(npx.layer_norm(*args, None, None, None), npx.layer_norm(*args))


@pytest.mark.parametrize("shape", [(0, 2, 3), (3, 0, 3), (3, 2, 0)], ids=str)
def test_empty(shape):
    cases = [("layer_norm", axis, {"axis": axis}) for axis in range(3)]
    for name, axis, options in [*cases, ("group_norm", 1, {"num_groups": 2})]:
        args = operands(shape, axis)
        gots, wants = (
            getattr(module, name)(*args, **options, output_mean_var=True)
            for module in (npx, reference)
        )
        for got, want in zip(gots, wants, strict=True):
            assert_same(got, want.astype("float32"))


@pytest.mark.parametrize("op", [npx.layer_norm, npx.group_norm], ids=lambda op: op.__name__)
def test_bad_arguments(op):
    x, gamma, beta = operands((2, 4, 4), 1)
    for bad in (gamma[:3], gamma[:1], gamma[None], 1.0):
        refuses(ValueError, "gamma", op, x, bad, beta)
        refuses(ValueError, "beta", op, x, gamma, bad)
    refuses(TypeError, "gamma", op, x, None, beta)
    for eps in (-1, nan):
        refuses(ValueError, "eps", op, x, gamma, beta, eps=eps)


def test_bad_axis_or_groups():
    x, gamma, beta = operands((2, 4, 4), 1)
    refuses(np.exceptions.AxisError, "axis", npx.layer_norm, x, gamma, beta, axis=3)
    refuses(np.exceptions.AxisError, "axis", npx.layer_norm, 1.0, gamma, beta)
    refuses(ValueError, "data", npx.group_norm, gamma, gamma, beta)
    for groups in (0, -2, 3, 8):
        refuses(ValueError, "num_groups", npx.group_norm, x, gamma, beta, groups)
