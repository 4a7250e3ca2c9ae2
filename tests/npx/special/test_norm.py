"""`norm` and `instance_norm`."""

import dask.array as da
import numpy as np
import pytest
from helpers import assert_close, assert_same, check, normal, refuses
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, valid_tuple_axes
from numpy import inf, nan

from opsmith import npx, vjp

every_target = pytest.mark.usefixtures("every_target")


@given(
    st.data(), array_shapes(min_dims=0, max_dims=5, min_side=0), st.integers(1, 2), st.booleans()
)
def test_any_axes(data, shape, ord, keepdims):
    axis = data.draw(st.none() | valid_tuple_axes(len(shape)))
    x, options = np.asarray(normal(*shape)), {"ord": ord, "axis": axis, "keepdims": keepdims}
    got = check(npx.norm, x, **options)
    assert_same(npx.norm(da.from_array(x, 2), **options).compute(scheduler="sync"), got)
    # A norm grows in proportion to its vector, so its slope along that is the norm itself.
    (gradient,) = vjp(npx.norm, x, **options)[1](np.ones_like(got))
    assert_close((gradient * x).sum(dtype=float), got.sum(dtype=float), rtol=1e-5)


@every_target
@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2), (1, 0)], ids=str)
@pytest.mark.parametrize("shape", [(35, 3, 1030), (1100, 67, 2)], ids=str)
def test_axes_that_take_several_passes(dtype, shape, axis):
    for ord in (1, 2):
        check(npx.norm, normal(*shape, dtype=dtype), ord=ord, axis=axis)


@every_target
@pytest.mark.parametrize("axis", [0, 1])
def test_squares_neither_overflow_nor_vanish(dtype, axis):
    info = np.finfo(dtype)
    sizes = np.array([info.smallest_subnormal, info.tiny, 1, 2.0 ** (info.maxexp - 4), 0], dtype)
    x = np.moveaxis(np.outer(np.array([3, -4], dtype), sizes), 0, axis).copy()
    y, pullback = vjp(npx.norm, x, axis=axis)
    assert_same(y, 5 * sizes)
    want = np.moveaxis(np.outer([0.6, -0.8], sizes > 0), 0, axis)
    assert_close(pullback(np.ones(5))[0], want, rtol=2 * info.eps)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_norm_that_overflows_still_has_its_gradient(dtype):
    y, pullback = vjp(npx.norm, np.full(4, np.finfo(dtype).max))
    assert_same(y, np.array([inf], dtype))
    assert_same(pullback([1])[0], np.full(4, 0.5, dtype))


@every_target
@pytest.mark.parametrize("ord", [1, 2])
def test_infinities_and_nan(dtype, ord):
    x, want = np.array([[-inf, 1], [nan, inf], [0, -2]], dtype), np.array([inf, nan, 2], dtype)
    assert_same(npx.norm(x, ord, 1), want)
    assert_same(npx.norm(x.T, ord, 0), want)


@pytest.mark.parametrize("width", [1, 2])
def test_long_sums_do_not_drift(dtype, width):
    x = np.full((2**20, width), 0.1, dtype)
    assert_close(npx.norm(x, 1, 0), x[0] * 2**20, rtol=16 * np.finfo(dtype).eps)


def test_out_dtype():
    assert_same(npx.norm(np.full(4, 60000, "float16"), out_dtype="float32"), np.float32([120000]))
    refuses(TypeError, "out_dtype", npx.norm, normal(3), out_dtype="int32")


def test_bad_arguments():
    refuses(ValueError, "ord", npx.norm, normal(3), 3)
    refuses(ValueError, "axis", npx.norm, normal(3, 4), axis=(1, -1))
    refuses(np.exceptions.AxisError, "axis", npx.norm, normal(3, 4), axis=(0, 2))
    refuses(ValueError, "data", npx.instance_norm, normal(3, 4), normal(4), normal(4))
    refuses(ValueError, "gamma", npx.instance_norm, normal(3, 4, 5), normal(5), normal(4))


@pytest.mark.parametrize("shape", [(2, 3, 7), (1, 2, 3, 4, 5)], ids=str)
def test_instance_norm_is_that_of_pytorch(torch, shape):
    x, (gamma, beta) = normal(*shape, dtype="float64"), normal(2, shape[1], dtype="float64")
    data, weight, bias = map(torch.from_numpy, (x, gamma, beta))
    want = torch.nn.functional.instance_norm(data, weight=weight, bias=bias, eps=1e-3)
    assert_close(npx.instance_norm(x, gamma, beta), want.numpy(), atol=1e-13)
