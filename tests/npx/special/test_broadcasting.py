"""The leading axes of `batch_dot`, and masks of a lower rank than their data."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from helpers import assert_close, check, normal
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, broadcastable_shapes, mutually_broadcastable_shapes

from opsmith import npx, vjp

FLIPS = st.tuples(st.booleans(), st.booleans())


def summed_to(shape, array):
    array = array.sum(tuple(range(array.ndim - len(shape))))
    return array.sum(tuple(at for at, size in enumerate(shape) if size == 1), keepdims=True)


def stored(array, is_flipped):
    return array.mT.copy() if is_flipped else array


@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3),
    st.tuples(*[st.integers(0, 5)] * 3),
    FLIPS,
)
def test_batch_dot_is_matmul(batches, sizes, flips):
    (of_a, of_b), (m, k, n) = batches.input_shapes, sizes
    a, b = normal(*of_a, m, k, dtype="float64"), normal(*of_b, k, n, dtype="float64", seed=1)
    operands = list(map(stored, (a, b), flips))
    y, pullback = vjp(npx.batch_dot, *operands, *flips)
    assert_close(y, a @ b, atol=1e-13)
    grad = normal(*y.shape, dtype="float64", seed=2)
    wanted = summed_to(a.shape, grad @ b.mT), summed_to(b.shape, a.mT @ grad)
    for got, want, is_flipped in zip(pullback(grad), wanted, flips, strict=False):
        assert_close(got, stored(want, is_flipped), atol=1e-12)
    lazy = npx.batch_dot(*(da.from_array(each, 2) for each in operands), *flips)
    assert_close(lazy.compute(scheduler="sync"), y, atol=1e-13)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(("m", "k", "n"), [(1, 300, 200), (3, 3, 3), (40, 70, 90), (200, 300, 1)])
@pytest.mark.parametrize(
    ("of_a", "of_b"), [((40,), ()), ((), (40,)), ((3, 1), (5,)), ((2, 5), (2, 1))], ids=str
)
def test_batch_dot_at_the_sizes_of_each_method(of_a, of_b, m, k, n):
    a, b = normal(*of_a, m, k + 2), normal(*of_b, k, n, seed=1)
    check(npx.batch_dot, a[..., :k], b)
    check(npx.batch_dot, a[..., :k].copy(), b.mT.copy(), transpose_b=True)
    check(npx.batch_dot, a[..., :k].mT.copy(), b, transpose_a=True)


def test_a_shared_matrix_is_not_repeated_for_its_gradient():
    y, pullback = vjp(npx.batch_dot, normal(200, 1, 128), normal(128, 128))
    tracemalloc.start()
    try:
        pullback(y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * y.nbytes


@pytest.mark.parametrize("op", [npx.masked_softmax, npx.masked_log_softmax])
@given(st.data(), array_shapes(max_dims=4))
def test_a_mask_is_aligned_at_its_last_axis(op, data, shape):
    sizes = data.draw(broadcastable_shapes(shape, max_dims=len(shape)))
    mask = np.asarray(normal(*map(min, sizes, shape[len(shape) - len(sizes) :])) > -0.5)
    x, axis = normal(*shape), data.draw(st.integers(0, len(shape) - 1))
    y, pullback = vjp(op, x, mask, axis)
    want, full_pullback = vjp(op, x, np.broadcast_to(mask, shape), axis)
    assert_close(y, want, atol=1e-6)
    assert_close(pullback(x)[0], full_pullback(x)[0], atol=1e-5)
    lazy = op(da.from_array(x, 2), da.from_array(mask, 3), axis)
    assert_close(lazy.compute(scheduler="sync"), y, atol=1e-6)
