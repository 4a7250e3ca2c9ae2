"""User kernels that are paired with their backward kernels."""

import numpy as np
import pytest
from helpers import assert_close, assert_same, normal

from opsmith.kernels import elementwise, reduce

autograd = pytest.importorskip("autograd")

import autograd.numpy as anp  # noqa: E402

from opsmith.autograd import differentiable  # noqa: E402

X, W = normal(3, 4, dtype="float64"), normal(4, seed=1, dtype="float64")
FORWARD = elementwise("T x, T w, T s", "T y, T z", "y = exp(x * w); z = s * x", "both")
BACKWARD = elementwise(
    "T x, T w, T s, T y, T gy, T gz",
    "T gx, T gw, T gs",
    "gx = gy * y * w + gz * s; gw = gy * y * x; gs = gz * x",
    "both_backward",
)


def assert_same_gradients(ours, plain, *args):
    argnums = tuple(range(len(args)))
    pairs = zip(
        autograd.grad(ours, argnums)(*args), autograd.grad(plain, argnums)(*args), strict=True
    )
    for got, want in pairs:
        assert_close(got, want, rtol=1e-13)


def test_broadcast_inputs_a_scalar_and_two_outputs():
    both = differentiable(FORWARD, BACKWARD)
    loss = lambda y, z: anp.sum(y * anp.sin(z))  # noqa: E731
    plain = lambda x, w, s: loss(anp.exp(x * w), s * x)  # noqa: E731
    assert_same_gradients(lambda *args: loss(*both(*args)), plain, X, W, 0.5)
    assert_same(both(X, W, 0.5)[1], X / 2)


@pytest.mark.parametrize("options", [{}, {"axis": 1}, {"axis": 1, "keepdims": True}])
def test_a_reduction(options):
    norm = differentiable(
        reduce("T x", "T y", "x * x", "a + b", "y = sqrt(a)", 0, "norm"),
        elementwise("T x, T y, T gy", "T gx", "gx = gy * x / y", "norm_backward"),
    )
    plain = lambda x: anp.sum(anp.sum(x * x, **options) ** 1.5)  # noqa: E731
    assert_same_gradients(lambda x: anp.sum(norm(x, **options) ** 3), plain, X)


def test_a_raw_input():
    take = differentiable(
        elementwise("raw T x, int64 k", "T y", "y = x[k]", "take"),
        elementwise("int64 k, T gy", "raw T gx", "atomicAdd(&gx[k], gy)", "take_backward"),
    )
    k = np.array([3, 0, 3])
    plain = lambda w: anp.sum(w[k] ** 2)  # noqa: E731
    assert_same_gradients(lambda w: anp.sum(take(w, k) ** 2), plain, W)


def test_what_has_no_gradient_raises():
    with pytest.raises(ValueError, match="has the input g, but its inputs must be among x, w"):
        differentiable(FORWARD, elementwise("T g", "T gx", "", "k"))
    with pytest.raises(ValueError, match="must both be raw"):
        differentiable(FORWARD, elementwise("T gy", "raw T gx", "", "k"))
    only_x = differentiable(FORWARD, elementwise("T gy", "T gx", "", "k"))
    with pytest.raises(TypeError, match="w is traced, but k has no output gw"):
        autograd.grad(lambda w: only_x(X, w, 1)[0].sum())(W)
    both = differentiable(FORWARD, BACKWARD)
    slope = autograd.grad(lambda s: anp.sum(both(X, W, s)[1] ** 2))
    with pytest.raises(NotImplementedError, match="second derivatives"):
        autograd.grad(slope)(1.0)
