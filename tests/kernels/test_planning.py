"""The loops follow the arrays' memory, and a new shape needs no Python."""

import itertools

import numpy as np
import pytest
from helpers import assert_same, normal

from opsmith.kernels import ElementwiseKernel, ReductionKernel, _kernels

PRODUCT = ElementwiseKernel("T x, T y", "T z", "z = x * y", "product")
SUM = ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", "total")
ORDERS = list(itertools.permutations(range(3)))


@pytest.mark.parametrize("order", ORDERS)
def test_a_new_output_is_laid_out_as_a_ufuncs(order):
    x = normal(4, 5, 6).transpose(order)
    for y in (x, 2, x[:1, :1, :1]):
        got = PRODUCT(x, y)
        assert_same(got, x * y)
        assert got.strides == (x * y).strides
        assert PRODUCT.source(x, y) == PRODUCT.source(
            normal(1, 1, 9), y if y is not x else normal(9)
        )


@pytest.mark.parametrize("order", ORDERS)
def test_a_transposed_array_is_reduced_as_it_lies(order):
    x = normal(9, 20, 70)
    for axes in [(0,), (2,), (0, 1), (1, 2), (0, 2), (0, 1, 2)]:
        moved = tuple(order.index(axis) for axis in axes)
        want = SUM(x, axis=axes, keepdims=True)
        np.testing.assert_allclose(want, x.sum(axes, "float64", keepdims=True), atol=1e-4)
        # Only the same order of terms gives the same bits.
        assert_same(SUM(x.transpose(order), axis=moved, keepdims=True), want.transpose(order))
        assert_same(SUM(x.transpose(order), axis=moved), want.transpose(order).squeeze(moved))


def test_positions_count_in_c_order_in_any_layout():
    kernel = ReductionKernel("T x", "T y", "x * (_J + 1) + _i", "a + b", "y = a", "0")
    x = np.arange(120).reshape(2, 3, 4, 5).T
    want = (x.reshape(20, 6) * np.arange(1, 7)).sum(1) + 6 * np.arange(20)
    assert_same(kernel(x, axis=(2, 3)), want.reshape(5, 4))


def test_a_new_shape_is_planned_without_python(monkeypatch):
    reverse = ElementwiseKernel("raw T x", "T y", "y = x[x.size() - 1 - i]")

    def run(length):
        x = np.rint(4 * normal(2, length))
        assert_same(PRODUCT(x, x[0]), x * x[0])
        assert_same(PRODUCT(x[0], 3, np.empty(length, "float32")), x[0] * 3)
        assert_same(SUM(x, axis=-1), x.sum(-1))
        assert_same(reverse(x[0], size=length), x[0, ::-1])

    run(8)
    monkeypatch.delattr(_kernels, "run_on")
    for length in range(9, 400):
        run(length)


def test_a_known_plan_refuses_an_output_whose_elements_overlap():
    x = normal(3, 3)
    PRODUCT(x, x, np.empty_like(x))
    with pytest.raises(ValueError, match="overlap"):
        PRODUCT(x, x, np.lib.stride_tricks.as_strided(normal(5), (3, 3), (4, 4)))
