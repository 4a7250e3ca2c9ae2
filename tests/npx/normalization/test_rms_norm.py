"""rms_norm and its gradient."""

import numpy as np
import pytest
import reference
from helpers import LENGTHS, assert_close, assert_same, check, normal, planted, refuses
from numpy import inf, nan

import opsmith
from opsmith import npx, vjp

# Rows that are contiguous, that lie side by side, and that are too few abreast to fill a vector.
every_path = pytest.mark.parametrize("inner", [1, 19, 3])


def operands(dtype, *shape):
    return normal(*shape, dtype=dtype), normal(shape[1], dtype=dtype, seed=1)


def with_gradients(x, gamma, **options):
    y, pullback = vjp(npx.rms_norm, x, gamma, axis=1, **options)
    return y, *pullback(normal(*x.shape, dtype=x.dtype, seed=2))


@every_path
@pytest.mark.usefixtures("every_isa")
class TestValues:
    def test_every_length(self, dtype, inner):
        for length in [*LENGTHS, 513, 2049]:
            check(npx.rms_norm, *operands(dtype, 9, length, inner), axis=1, eps=0.1)

    def test_huge_and_tiny_rows(self, dtype, inner):
        info, (x, gamma) = np.finfo(dtype), operands(dtype, 7, 37, inner)
        x = np.round(8 * x).clip(-31, 31)  # So that even subnormal multiples are exact.
        powers = [info.maxexp - 5, info.maxexp // 2, 0, info.minexp // 2, info.minexp - info.nmant]
        scaled = np.ldexp(x, np.resize(powers, (7, 1, inner)))
        want = reference.rms_norm(x, gamma, 1, 0)
        assert_close(npx.rms_norm(scaled, gamma, 1, 0), want, rtol=4 * info.eps)

    def test_gradients_of_huge_and_tiny_rows(self, dtype, inner):
        info, (x, gamma) = np.finfo(dtype), operands(dtype, 5, 37, inner)
        _, dx, dgamma = with_gradients(x, gamma, eps=0)
        for power in (info.maxexp - 16, info.minexp + 16):
            _, scaled, same = with_gradients(np.ldexp(x, power), gamma, eps=0)
            assert_close(np.ldexp(scaled, power), dx, atol=32 * info.eps)
            assert_close(same, dgamma, atol=256 * info.eps)

    def test_faint_rows_keep_their_digits(self, inner):
        x, gamma = operands("float32", 5, 37, inner)
        x *= np.float32(1e-38)
        wants = with_gradients(x.astype("float64"), gamma, eps=1e-12)
        for got, want in zip(with_gradients(x, gamma, eps=1e-12), wants, strict=True):
            assert_close(got, want, atol=1e-6 * np.abs(want).max())

    def test_special_values_stay_in_their_row(self, dtype, inner):
        x, gamma = operands(dtype, 3, 37, inner)
        for value in (nan, inf, -inf):
            check(npx.rms_norm, planted(x, (1, -1, 0), value), gamma, axis=1)
        for eps in (0, 1e-6):
            check(npx.rms_norm, planted(x, 1, 0), gamma, axis=1, eps=eps)

    def test_against_pytorch(self, dtype, inner, torch):
        x, gamma = operands(dtype, 11, 67, inner)
        leaves = [torch.from_numpy(each).double().requires_grad_() for each in (x, gamma)]
        y = torch.rms_norm(leaves[0].mT, [67], leaves[1], 0.1).mT
        y.backward(torch.from_numpy(normal(*x.shape, dtype=dtype, seed=2)).double())
        wants = (each.detach().numpy() for each in (y, *(leaf.grad for leaf in leaves)))
        for got, want in zip(with_gradients(x, gamma, eps=0.1), wants, strict=True):
            assert_close(got, want, atol=8 * np.finfo(dtype).eps * np.abs(want).max())

    def test_same_bits_at_any_thread_count(self, dtype, inner):
        args, results = operands(dtype, 1200 // inner, 131, inner), set()
        for threads in (1, 2, 3):
            opsmith.set_num_threads(threads)
            results.add(b"".join(each.tobytes() for each in with_gradients(*args)))
        assert len(results) == 1


def test_either_gradient_alone():
    args, grad = operands("float32", 5, 37), normal(5, 37, seed=2)
    both = vjp(npx.rms_norm, *args)[1](grad)
    for at in (0, 1):
        assert_same(vjp(npx.rms_norm, *args, argnums=at)[1](grad)[at], both[at])


@pytest.mark.parametrize("shape", [(0, 2, 3), (3, 0, 3), (3, 2, 0)], ids=str)
def test_empty(shape):
    x, gamma = operands("float32", *shape)
    for got, like in zip(with_gradients(x, gamma), (x, x, gamma), strict=True):
        assert_same(got, np.zeros_like(like))


def test_bad_arguments():
    x, gamma = operands("float32", 2, 4)
    for bad in (gamma[:3], gamma[None], 1.0):
        refuses(ValueError, "gamma", npx.rms_norm, x, bad)
    for eps in (-1, nan):
        refuses(ValueError, "eps", npx.rms_norm, x, gamma, eps=eps)
    refuses(np.exceptions.AxisError, "axis", npx.rms_norm, x, gamma, axis=2)
